"""The automatic names of what a trace makes. They only stand in: each call takes its own, as eager code does."""

from __future__ import annotations

import re
from typing import NamedTuple

from jitgraph._core import names
from jitgraph._core.scalar import Scalar
from jitgraph.jit._trace.tensors import Tensors


class Request(NamedTuple):
    """The arguments of `unique_name`, and what they gave."""

    arguments: tuple[str, str, str]
    name: str
    is_on_every_path: bool


class Tally:
    """How many names of one series the path has taken. As a field, branches and loops carry it."""

    count: int | Scalar = 0


class Names:
    def __init__(self, tensors: Tensors) -> None:
        self._tensors = tensors
        self.tallies: dict[str, Tally] = {}
        self.requests: dict[int, Request] = {}  # by the id of the name, in order
        self._counts = names.Counts()
        self._given: dict[str, str] = {}  # each name, by its text
        self._shown: set[str] = set()

    def stand_in(self, stem: str, suffix: str, series: str) -> str:
        key = series or stem + suffix
        self._counts[key] = max(self._counts[key], names.counts[key])
        name = names.next_name(self._counts, stem, suffix, series)
        self._given[name] = name
        self.requests[id(name)] = Request((stem, suffix, series), name, not self._tensors.journal.depth)
        if stem not in self._given or series:  # the series of a new layer's parameters ends with that layer
            self._count(key)
        return name

    def _count(self, series: str) -> None:
        if series not in self.tallies:
            self.tallies[series] = Tally()
            self._tensors.adopt(self.tallies[series])
        field = self._tensors.field(self.tallies[series], "count")
        field.write(field.read() + 1)

    def show(self, name: str) -> bool:
        if name in self._given:
            self._shown.add(name)
        return name in self._given

    def pieces(self, text: object) -> list[str]:
        """If `text` is a string that was made of names, those and what lies between them."""
        if type(text) is not str or not (found := [name for name in self._shown if name in text]):
            return []
        options = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
        pieces = re.split(rf"(?<![a-z])({options})(?!\d)", text)
        return [self._given[x] if index % 2 else x for index, x in enumerate(pieces)] if len(pieces) > 1 else []
