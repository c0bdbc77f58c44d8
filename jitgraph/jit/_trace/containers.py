"""What a trace knows about lists, dicts and arrays, beyond their content."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from jitgraph.jit._errors import Line, instruction, refuse
from jitgraph.jit._trace.guards import Guards, Truth
from jitgraph.jit._trace.outside import Outside
from jitgraph.jit._trace.sources import Fixed, Known, Source, computed, fixed
from jitgraph.jit._trace.speculation import Guess, Speculation


@dataclass(frozen=True)
class DictView:
    """A result of `keys`, `values` or `items`. Each use reads `owner` again, as it may have changed since."""

    snapshot: object
    owner: dict[Any, Any]
    name: str


class Containers:
    def __init__(self, guards: Guards, speculation: Speculation, outside: Outside) -> None:
        self._guards, self._speculation, self._outside = guards, speculation, outside
        self.original_keys: dict[int, tuple[dict[Any, Any], list[Any]]] = {}  # of the outside dicts that were changed
        self.unread_lengths: dict[int, int | None] = {}  # see `ListSlot`
        self.rewritten: set[int] = set()  # the lists that some path has changed other than by appending
        self.views: dict[int, DictView] = {}  # by the id of the snapshot that the traced code holds
        self.moved: set[Hashable] = set()  # the keys that were deleted, and so go to the end if they are set again
        self.unordered: dict[int, tuple[object, Line]] = {}  # the dicts whose order depends on the path taken
        self.context_values: dict[int, object] = {}
        self.unset: list[object] = []  # the optional attributes that the path being traced is known to lack
        self.listed: set[int] = set()  # the outside dicts of which every key was seen
        self.identified: dict[int, object] = {}  # the trace's own objects whose `id` was taken
        self.rivals: dict[int, list[object]] = {}  # by hash, the keys that have an `__eq__` of the user's
        self._keys: dict[int, dict[Source, Hashable]] = {}  # for each outside dict, those that were looked up
        self._changing_keys: dict[tuple[int, Hashable], Source] = {}
        self._births: dict[int, tuple[object, Hashable]] = {}

    def use_changing_key(self, mapping: object, key: Known) -> None:
        """`key` is about to be looked up, and is another on each call."""
        self._changing_keys[id(mapping), key.example] = key.source
        self._keys.setdefault(id(mapping), {})[key.source] = key.example

    def changing_key(self, mapping: object, key: Hashable) -> Source | None:
        return self._changing_keys.get((id(mapping), key))

    def key_source(self, mapping: object, key: Hashable) -> Source:
        source = self.changing_key(mapping, key) or self._outside.find(key)
        self._keys.setdefault(id(mapping), {})[source] = key
        return source

    def use_constant_key(self, mapping: object, key: Hashable) -> None:
        if self._outside.source(mapping):
            self._keys.setdefault(id(mapping), {})[self._outside.find(key)] = key

    def was_looked_up(self, mapping: object, key: Hashable) -> bool:
        return fixed(key) in self._keys.get(id(mapping), ())

    def guard_keys(self, written: Iterable[object]) -> None:
        """In a dict that was written, two keys that were equal must be equal again, and others must not."""
        changing = {owner for owner, _ in self._changing_keys}
        for owner in changing.intersection(map(id, written)):
            keys = self._keys[owner]
            for a, b in itertools.combinations(keys, 2):
                if not (isinstance(a, Fixed) and isinstance(b, Fixed)):
                    holds = bool(keys[a] == keys[b])
                    self._guards.require(Truth(computed(operator.eq, a, b), str(holds), holds))
            for source, key in keys.items() if owner in self.listed else ():
                if self._changing_keys.get((owner, key)) == source:
                    self._outside.equal(key, source)

    def require_order(self, mapping: object) -> None:
        if id(mapping) in self.unordered:
            line = self.unordered[id(mapping)][1]
            problem = f"the order of a dict's keys depends on a tensor condition\nat {line}"
            self.hand_over(mapping, problem, "Set the keys in one order")

    def note_birth(self, value: object) -> None:
        if id(value) not in self._births:
            self._births[id(value)] = value, instruction()

    def was_born(self, value: object) -> bool:
        return id(value) in self._births

    def is_for_callbacks(self, value: object) -> bool:
        """Whether `value` was made by the call or display that is being traced, and that is known to feed callbacks."""
        place = self._births.get(id(value), (None, None))[1]
        return place is not None and not self._speculation.assume(Guess.PRIVATE, place) and place == instruction()

    def hand_over(self, value: object, problem: str, advice: str = "") -> NoReturn:
        """Trace again with `value` left to callbacks; if that cannot be, refuse because of `problem`."""
        source = self._outside.source(value)
        while isinstance(value, np.ndarray) and not source and id(value.base) in self._births:
            value = value.base
        if isinstance(value, np.ndarray) and id(value) in self._outside.viewed:
            source = self._outside.viewed[id(value)]
        place = source.label if source else self._births.get(id(value), (None, None))[1]
        is_possible = place and not isinstance(source, Fixed) and not self._speculation.attempts
        if is_possible and self._speculation.assume(Guess.PRIVATE, place):
            self._speculation.fail(Guess.PRIVATE, place)
        refuse(problem, advice)
