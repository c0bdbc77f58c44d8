"""Objects that may be one and the same at run time.

After `y = x if c else z`, the trace holds a new object for `y`, whereas eager code holds `x` or `z` itself. That only
matters if one is changed in place and another is read afterwards, and then the trace is refused.

One such change is common: each trip of a sampler or an integrator sets `stop_gradient = False` on what the trip before
has appended to a list. That list is then stale. It can still be carried and joined, but its items cannot be read.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from jitgraph.jit._errors import Line, Refusal, refuse, user_line


class Write(NamedTuple):
    when: int
    line: Line
    makes_leaf: bool  # on each trip of a loop


class Aliases:
    def __init__(self, is_outside: Callable[[object], bool]) -> None:
        self._is_outside = is_outside
        self._tick = itertools.count(1).__next__
        self._merged: dict[int, tuple[object, int, list[object]]] = {}  # (the object, when made, what it may be)
        self._origins: set[int] = set()
        self._overlooks_leaves = False
        self.writes: dict[int, dict[int, Write]] = {}  # by origin, then by the object written through

    def merge(self, result: object, origins: Iterable[object]) -> None:
        """`result` stands for one of `origins`."""
        roots = {id(root): root for origin in origins for root in (origin, *self.origins_of(origin))}
        self._merged[id(result)] = result, self._tick(), list(roots.values())
        self._origins.update(roots)

    def origins_of(self, value: object) -> list[object]:
        return self._merged[id(value)][2] if id(value) in self._merged else []

    def writing(self, value: object) -> None:
        if id(value) not in self._merged and id(value) not in self._origins:
            return
        if any(map(self._is_outside, self.origins_of(value))):
            self._refuse(user_line())
        self.note_write(value, (value, *self.origins_of(value)))

    def note_write(self, value: object, roots: Iterable[object], makes_leaf: bool = False) -> None:
        for root in roots:
            writers = self.writes.setdefault(id(root), {})
            is_all = makes_leaf and (id(value) not in writers or writers[id(value)].makes_leaf)
            writers[id(value)] = Write(self._tick(), user_line(), is_all)

    def reading(self, value: object) -> None:
        for write in self._missed(value) if self.writes else ():
            if not (write.makes_leaf and self._overlooks_leaves):
                self._refuse(write.line)

    @contextmanager
    def overlooking_leaves(self, overlooks: bool = True) -> Iterator[None]:
        before, self._overlooks_leaves = self._overlooks_leaves, overlooks
        try:
            yield
        finally:
            self._overlooks_leaves = before

    def staleness(self, value: object) -> Write | None:
        """Read a tensor or list that may be stale. What is made from a stale one has the write among its origins."""
        with self.overlooking_leaves():
            self.reading(value)
        return next(self._missed(value), None)

    def _missed(self, value: object) -> Iterator[Write]:
        made = self._merged[id(value)][1] if id(value) in self._merged else 0
        for root in (value, *self.origins_of(value)):
            if type(root) is Write:
                yield root
            writers = self.writes.get(id(root), {}).items()
            yield from (write for writer, write in writers if writer != id(value) and write.when > made)

    def was_written(self, value: object) -> bool:
        return id(value) in self.writes.get(id(value), ())

    def comparing(self, a: object, b: object) -> None:
        """The traced code asks whether `a is b`."""
        if {id(root) for root in (a, *self.origins_of(a))} & {id(root) for root in (b, *self.origins_of(b))}:
            refuse("`is` compares objects whose identity depends on a tensor condition or loop")

    def copy_writes(self) -> dict[int, dict[int, Write]]:
        return {origin: dict(writers) for origin, writers in self.writes.items()}

    def overwritten(self) -> set[Line]:
        """The lines that have written to an object with aliases."""
        return {write.line for writers in self.writes.values() for write in writers.values()}

    def _refuse(self, line: Line) -> None:
        raise Refusal(
            "an object is changed in place, and which object that is depends on a tensor condition or loop",
            "Change a copy of it",
            line,
        )
