"""The automatic names of what a trace makes. They only stand in: each call takes its own, as eager code does."""

from __future__ import annotations

from typing import NamedTuple

from jitgraph._core import names
from jitgraph.ir.caching import cached_property
from jitgraph.jit._trace.journal import Journal


class Request(NamedTuple):
    """The arguments of `unique_name`, and what they gave."""

    arguments: tuple[str, str, str]
    name: str
    is_on_every_path: bool


class Names:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.requests: dict[int, Request] = {}  # by the id of the name, in order

    @cached_property
    def _counts(self) -> names.Counts:
        return names.counts.copy()

    def stand_in(self, stem: str, suffix: str, series: str) -> str:
        name = names.next_name(self._counts, stem, suffix, series)
        self.requests[id(name)] = Request((stem, suffix, series), name, not self._journal.depth)
        return name
