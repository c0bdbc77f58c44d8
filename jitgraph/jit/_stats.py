"""Process-wide counters."""

from __future__ import annotations

from dataclasses import dataclass

NATIVE_CALLS, COMPILES, FALLBACKS = range(3)

counters = [0, 0, 0]
"""A list, since generated code adds to its first item on every call."""


@dataclass(frozen=True)
class Stats:
    """What `stats` returns.

    It counts `compiles` of specialisations, `disk_hits` in the cache, `native_calls`, and `fallbacks` to eager code.
    """

    __module__ = "jitgraph.jit"

    compiles: int
    disk_hits: int
    native_calls: int
    fallbacks: int


def stats() -> Stats:
    """This process's counts of compiled specialisations, objects found in the disk cache, calls of compiled
    programs, and calls that ran eagerly instead."""
    from jitgraph.codegen import cache

    return Stats(counters[COMPILES], cache.counters.hits, counters[NATIVE_CALLS], counters[FALLBACKS])
