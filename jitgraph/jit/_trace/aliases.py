"""Objects that may be one and the same at run time.

After `y = x if c else z`, the trace holds a new object for `y`, whereas eager code holds `x` or `z` itself. That only
matters if one is changed in place and another is read afterwards, and then the trace is refused.

If the change is only `stop_gradient = False`, the others are stale. Their data can still be read: see `leaves`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from jitgraph.jit._errors import Line, Refusal, refuse, user_line


class Write(NamedTuple):
    """Among the origins of a tensor, it says that the tensor was already stale when it went into a region."""

    when: int
    line: Line
    makes_leaf: bool = False
    is_in_loop: bool = False

    def refuse(self) -> NoReturn:
        if self.makes_leaf:
            problem = "`stop_gradient` is set on a tensor that, on some paths, another variable or a list holds too"
            raise Refusal(problem, "Keep `x.detach()` there", self.line)
        problem = "an object is changed in place, and which object that is depends on a tensor condition or loop"
        raise Refusal(problem, "Change a copy of it", self.line)


class Aliases:
    def __init__(self, is_outside: Callable[[object], bool]) -> None:
        self._is_outside = is_outside
        self._tick = itertools.count(1).__next__
        self._merged: dict[int, tuple[object, int, list[object]]] = {}  # (the object, when made, what it may be)
        self._origins: set[int] = set()
        self.writes: dict[int, dict[int, Write]] = {}  # by origin, then by the object written through
        self.overlooks_leaves = False

    def merge(self, result: object, origins: Iterable[object]) -> None:
        """`result` stands for one of `origins`."""
        roots = {id(root): root for origin in origins for root in (origin, *self.origins_of(origin))}
        self._merged[id(result)] = result, self._tick(), list(roots.values())
        self._origins.update(roots)

    def origins_of(self, value: object) -> list[object]:
        return self._merged[id(value)][2] if id(value) in self._merged else []

    def heirs_of(self, origin: object) -> list[object]:
        """Those that are `origin` on some path."""
        return [value for value, _, origins in self._merged.values() if any(x is origin for x in origins)]

    def writing(self, value: object) -> None:
        if id(value) not in self._merged and id(value) not in self._origins:
            return
        if any(map(self._is_outside, self.origins_of(value))):
            Write(self._tick(), user_line()).refuse()
        self.note_write(value, (value, *self.origins_of(value)))

    def note_write(
        self, value: object, roots: Iterable[object], makes_leaf: bool = False, is_in_loop: bool = False
    ) -> None:
        for root in roots:
            writers = self.writes.setdefault(id(root), {})
            is_all = makes_leaf and (id(value) not in writers or writers[id(value)].makes_leaf)
            writers[id(value)] = Write(self._tick(), user_line(), is_all, is_in_loop)

    def reading(self, value: object) -> None:
        if (write := self.reading_data(value)) and not self.overlooks_leaves:
            write.refuse()

    def reading_data(self, value: object) -> Write | None:
        """Gives the write that has left `value` stale, if any. One outside all loops comes first."""
        if not self.writes:
            return None
        missed = sorted(self._missed(value), key=lambda write: (write.makes_leaf, write.is_in_loop))
        if missed and not missed[0].makes_leaf:
            missed[0].refuse()
        return missed[0] if missed else None

    def _missed(self, value: object) -> Iterator[Write]:
        made = self._merged[id(value)][1] if id(value) in self._merged else 0
        for root in (value, *self.origins_of(value)):
            if type(root) is Write:
                yield root
            writers = self.writes.get(id(root), {}).items()
            yield from (write for writer, write in writers if writer != id(value) and write.when > made)

    @contextmanager
    def overlooking_leaves(self, overlooks: bool = True) -> Iterator[None]:
        """Inside, a stale tensor is read as the trace has it."""
        before, self.overlooks_leaves = self.overlooks_leaves, overlooks
        try:
            yield
        finally:
            self.overlooks_leaves = before

    def was_written(self, value: object) -> bool:
        return id(value) in self.writes.get(id(value), ())

    def was_made_leaf(self, value: object) -> bool:
        writes = (self.writes.get(id(root), {}).get(id(value)) for root in self.origins_of(value))
        return any(write and write.makes_leaf for write in writes)

    def forget_leaf(self, value: object) -> None:
        for root in self.origins_of(value):
            if (write := self.writes.get(id(root), {}).get(id(value))) and write.makes_leaf:
                del self.writes[id(root)][id(value)]

    def may_be_one(self, a: object, b: object) -> bool:
        return not {id(root) for root in (a, *self.origins_of(a))}.isdisjoint(map(id, (b, *self.origins_of(b))))

    def comparing(self, a: object, b: object) -> None:
        """The traced code asks whether `a is b`."""
        if self.may_be_one(a, b):
            refuse("`is` compares objects whose identity depends on a tensor condition or loop")

    def copy_writes(self) -> dict[int, dict[int, Write]]:
        return {origin: dict(writers) for origin, writers in self.writes.items()}

    def overwritten(self) -> set[Line]:
        """The lines that have written to an object with aliases."""
        return {write.line for writers in self.writes.values() for write in writers.values()}
