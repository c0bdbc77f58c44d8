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


def next_name(given: Counts, stem: str, suffix: str, series: str) -> str:
    series = series or stem + suffix
    given[series] = (number := given[series]) + 1
    return f"{stem}{suffix}_{number}"
