"""Automatic names, such as `linear_0` and `linear_0.w_0`. Optimizers key their checkpoints by them."""

from __future__ import annotations

import collections
from typing import TypeAlias

from jitgraph._core.state import current

Counts: TypeAlias = collections.Counter[str]

counts: Counts = collections.Counter()
"""How many names each series has given."""


def unique_name(stem: str, suffix: str = "", series: str = "") -> str:
    """`stem + suffix` with the next number of `series`, which by default is that of the text itself."""
    name = None if current.capture is None else current.capture.stand_in_name(stem, suffix, series)
    return name or next_name(counts, stem, suffix, series)


def lasting_name(stem: str) -> str:
    """A name for what outlives a trace, which must not be taken for one that only stands in."""
    name = next_name(counts, stem, "", "")
    while current.capture is not None and current.capture.shows_stand_in(name):
        name = next_name(counts, stem, "", "")
    return name


def shown(name: str) -> str:
    """`name`, of which the user's code may make other strings."""
    if current.capture is not None:
        current.capture.shows_stand_in(name)
    return name


def reserve(series: str, count: int) -> int:
    """Take the next `count` numbers of `series`, and give the first."""
    counts[series] = (first := counts[series]) + count
    return first


def name_at(series: str, number: int) -> str:
    """That name of `series`, whose later names come after it."""
    counts[series] = max(counts[series], number + 1)
    return f"{series}_{number}"


def next_name(given: Counts, stem: str, suffix: str, series: str) -> str:
    series = series or stem + suffix
    given[series] = (number := given[series]) + 1
    return f"{stem}{suffix}_{number}"
