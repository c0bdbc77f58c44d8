"""Branches and loops, as Python's `with` and `for` blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from jitgraph.codegen.llvm.instructions import Instructions
from jitgraph.codegen.llvm.registers import I1, Index, Reg


class ControlFlow(Instructions):
    def _jump(self, label: str) -> None:
        self.scope.lines.append(f"  br label %{label}")

    def _fork(self, condition: Reg | bool, if_true: str, if_false: str) -> None:
        self.statement(f"br {{}}, label %{if_true}, label %{if_false}", self.coerce(condition, I1))

    def _place(self, label: str) -> None:
        self.scope.lines.append(f"{label}:")

    @contextmanager
    def _arm(self, label: str, after: str, following: str) -> Iterator[None]:
        self._place(label)
        yield
        self._jump(after)
        if following:
            self._place(following)

    def when(self, condition: Reg | bool) -> AbstractContextManager[None]:
        body, after = self.scope.fresh("then"), self.scope.fresh("end")
        self._fork(condition, body, after)
        return self._arm(body, after, after)

    def only_if(self, condition: Reg | bool) -> AbstractContextManager[None]:
        """Like `when`, but keeps the block whole if the condition is known to hold."""
        return nullcontext() if condition is True else self.when(condition)

    def branch(self, condition: Reg | bool) -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
        """`then, otherwise = e.branch(c)`. Enter both, in that order, with nothing emitted between them."""
        then, otherwise, after = (self.scope.fresh(name) for name in ("then", "else", "end"))
        self._fork(condition, then, otherwise)
        return self._arm(then, after, ""), self._arm(otherwise, after, after)

    @contextmanager
    def forever(self) -> Iterator[Callable[[Reg | bool], None]]:
        """`with e.forever() as leave_if:` repeats its body until a `leave_if(condition)` in it holds."""
        head, after = self.scope.fresh("loop"), self.scope.fresh("end")

        def leave_if(condition: Reg | bool) -> None:
            rest = self.scope.fresh("stay")
            self._fork(condition, after, rest)
            self._place(rest)

        self._jump(head)
        with self._arm(head, head, after):
            yield leave_if

    @contextmanager
    def loop(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Index]:
        """Like `for i in range(start, stop, step)` with a positive step. A single known trip yields an int."""
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and 0 < stop - start <= step:
            yield start
            return
        body, after = self.scope.fresh("loop"), self.scope.fresh("end")
        counter = self.variable(start)
        self._fork(start < stop, body, after)
        self._place(body)
        index = counter.get()
        yield index
        following = self.binary("add nsw", index, step)
        counter.set(following)
        self._fork(following < stop, body, after)
        self._place(after)

    def spans(self, start: Index, stop: Index, size: Index, steps: Sequence[int]) -> Iterator[tuple[Index, int]]:
        """Cover a part of range(size) that starts at a multiple of steps[0] with pieces of known length.

        The `for` body is emitted once for each length. What is left of a known size is one shorter piece, and what is
        left of an unknown size takes the smaller steps.
        """
        if not isinstance(size, int):
            for step in dict.fromkeys(steps):
                whole = stop if step == 1 else stop - (stop - start) % step
                with self.loop(start, whole, step) as index:
                    yield index, step
                start = whole
            return
        rest = size % steps[0]
        if size > rest:
            with self.loop(start, self.minimum(stop, size - rest) if rest else stop, steps[0]) as index:
                yield index, steps[0]
        if rest:
            with self.only_if(stop > size - rest):
                yield size - rest, rest

    def vectors(self, start: Index, stop: Index, lanes: int) -> Iterator[tuple[Index, Reg | None]]:
        """Cover a range with vectors: `spans` of whole ones, and then a masked tail."""
        length = stop - start
        if isinstance(length, int):
            for index, count in self.spans(0, length, length, [lanes]):
                yield start + index, self.first_lanes(count, lanes)
            return
        yield from ((index, None) for index, _ in self.spans(start, stop, length, [lanes]))
        if lanes > 1:
            with self.when((rest := length % lanes) > 0):
                yield stop - rest, self.first_lanes(rest, lanes)

    def leave(self, value: Reg | None = None) -> None:
        """Return from the current function."""
        self.scope.lines.append("  ret void" if value is None else f"  ret {self.typed(value)}")
        self._place(self.scope.fresh("dead"))
