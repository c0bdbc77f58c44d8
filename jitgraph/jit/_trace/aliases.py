"""Objects that may be one and the same at run time.

After `y = x if c else z`, the trace holds a new object for `y`, whereas eager code holds `x` or `z` itself. That only
matters if one is changed in place and another is read afterwards, and then the trace is refused.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable

from jitgraph.jit._errors import Line, Refusal, refuse, user_line


class Aliases:
    def __init__(self, is_outside: Callable[[object], bool]) -> None:
        self._is_outside = is_outside
        self._tick = itertools.count(1).__next__
        self._merged: dict[int, tuple[object, int, list[object]]] = {}  # (the object, when made, what it may be)
        self._origins: set[int] = set()
        self.writes: dict[int, dict[int, tuple[int, Line]]] = {}  # by origin, then by the object written through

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

    def note_write(self, value: object, roots: Iterable[object]) -> None:
        for root in roots:
            self.writes.setdefault(id(root), {})[id(value)] = self._tick(), user_line()

    def reading(self, value: object) -> None:
        if not self.writes:
            return
        made = self._merged[id(value)][1] if id(value) in self._merged else 0
        for root in (value, *self.origins_of(value)):
            for writer, (when, line) in self.writes.get(id(root), {}).items():
                if writer != id(value) and when > made:
                    self._refuse(line)

    def was_written(self, value: object) -> bool:
        return id(value) in self.writes.get(id(value), ())

    def comparing(self, a: object, b: object) -> None:
        """The traced code asks whether `a is b`."""
        if {id(root) for root in (a, *self.origins_of(a))} & {id(root) for root in (b, *self.origins_of(b))}:
            refuse("`is` compares objects whose identity depends on a tensor condition or loop")

    def copy_writes(self) -> dict[int, dict[int, tuple[int, Line]]]:
        return {origin: dict(writers) for origin, writers in self.writes.items()}

    def overwritten(self) -> set[Line]:
        """The lines that have written to an object with aliases."""
        return {line for writers in self.writes.values() for _, line in writers.values()}

    def _refuse(self, line: Line) -> None:
        raise Refusal(
            "an object is changed in place, and which object that is depends on a tensor condition or loop",
            "Change a copy of it",
            line,
        )
