"""The automatic names of what a trace makes. They only stand in: each call takes its own, as eager code does."""

from __future__ import annotations

import re
from typing import NamedTuple

from jitgraph._core import names
from jitgraph._core.scalar import Scalar
from jitgraph.ir.builder import Builder, context
from jitgraph.jit._trace.tensors import Tensors


class Request(NamedTuple):
    """The arguments of `unique_name`, and what they gave."""

    stem: str
    suffix: str
    series: str
    name: str
    place: int | Scalar | None  # how many names of its series the call took before it, if that can be told
    builder: Builder | None


class Tally:
    """How many names of one series the path has taken. As a field, branches and loops carry it."""

    count: int | Scalar = 0


class Names:
    def __init__(self, tensors: Tensors) -> None:
        self._tensors = tensors
        self.tallies: dict[str, Tally] = {}
        self.requests: dict[int, Request] = {}  # by the id of the name, in order
        self._counts = names.Counts()
        self._places = names.Counts()  # in the series of new layers
        self._uneven: set[str] = set()  # those of them to which only some paths add
        self._given: dict[str, str] = {}  # each name, by its text
        self._shown: set[str] = set()

    def stand_in(self, stem: str, suffix: str, series: str) -> str:
        key = series or stem + suffix
        self._counts[key] = max(self._counts[key], names.counts[key])
        name = names.next_name(self._counts, stem, suffix, series)
        self._given[name] = name
        if stem in self._given and not series:  # the series of a new layer's parameters ends with that layer
            is_with_layer = self.requests[id(self._given[stem])].builder is context.builder
            self._uneven |= set() if is_with_layer else {key}
            place: int | Scalar | None = None if key in self._uneven else self._places[key]
            self._places[key] += 1
        else:
            place = self._count(key)
        self.requests[id(name)] = Request(stem, suffix, series, name, place, context.builder)
        return name

    def _count(self, series: str) -> int | Scalar:
        if series not in self.tallies:
            self.tallies[series] = Tally()
            self._tensors.adopt(self.tallies[series])
        field = self._tensors.field(self.tallies[series], "count")
        count: int | Scalar = field.read()
        field.write(count + 1)
        return count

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
