"""Tracing one region: a branch, or one trip of a loop."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from jitgraph.ir import dims
from jitgraph.ir.builder import Builder, context, located
from jitgraph.ir.graph import Location, scalar
from jitgraph.ir.ops import check
from jitgraph.ir.types import BOOL, CompileError
from jitgraph.jit._errors import Misjudged, Refusal, raised_at, refuse, user_line
from jitgraph.jit._trace.journal import UNBOUND, Slot
from jitgraph.jit._trace.slots import CellSlot
from jitgraph.jit._trace.state import current

MAX_NESTING = 48


def next_symbol_number() -> int:
    """Every symbol made after this call has a higher number."""
    return min(symbol.number for symbol in dims.symbols([dims.fresh()]))


class DeadEnd(BaseException):
    """The path being traced always raises at run time, so nothing after this point is traced."""


@dataclass(frozen=True)
class Variables:
    """The local variables that a statement assigns, and the names of those that are read afterwards."""

    slots: Sequence[CellSlot] = ()
    live: Sequence[str] = ()

    @classmethod
    def of(cls, holder: Any, live: Sequence[str]) -> Variables:
        """From the lambda whose closure holds them."""
        if holder is None:
            return cls()
        return cls([CellSlot(*pair) for pair in zip(holder.__closure__ or (), holder.__code__.co_freevars)], live)

    def dead(self) -> dict[Hashable, CellSlot]:
        return {slot.key: slot for slot in self.slots if slot.variable not in self.live}

    def settle(self, slot: Slot, value: Any) -> None:
        # An enclosing region of the same function watches these variables itself; a caller's must not see them.
        if any(slot.key == own.key for own in self.slots):
            slot.poke(value)
        else:
            slot.settle(value)

    def forget_dead(self) -> None:
        for slot in self.dead().values():
            slot.poke(UNBOUND)


class Arm:
    """What `run` emits and writes. Its writes are undone at once, and are back in force inside `resumed`."""

    def __init__(
        self, run: Callable[[], Any], variables: Variables, builder: Builder | None = None, first_symbol: int = 0
    ) -> None:
        trace = current()
        if trace.journal.depth >= MAX_NESTING:
            refuse(
                f"conditions and loops on tensors are nested more than {MAX_NESTING} deep",
                "If a recursion ends on a tensor condition, write it as a `while` loop",
            )
        self.builder = builder or Builder()
        self._first_symbol = first_symbol or next_symbol_number()
        self.result: Any = None
        self.fails = False
        self._start: int | None = None
        self._contents: list[tuple[Slot, Any]] = []
        grad_enabled, freed = context.grad_enabled, len(trace.freed)
        with self.resumed():
            for slot in variables.slots:
                trace.journal.touch(slot)
            try:
                self.result = run()
            except DeadEnd:
                self.fails = True
            except Exception as error:
                _stage_exception(error)
                self.fails = True
            if context.grad_enabled != grad_enabled:
                refuse("the gradient mode is switched under a tensor condition", "Use a `with` block")
            self._contents = [(slot, slot.peek()) for slot in trace.journal.written()]
        # Another path, or another trace of this one, may run `backward` over the same nodes.
        self.freed, trace.freed[freed:] = [node for node in trace.freed[freed:] if node.released], []
        for node in self.freed:
            node.released = False
        dead = variables.dead()
        self.slots = {slot.key: slot for slot, _ in self._contents if slot.key not in dead and not self.fails}

    @contextmanager
    def resumed(self) -> Iterator[None]:
        trace = current()
        journal, outer_symbol = trace.journal, trace.first_inner_symbol
        trace.first_inner_symbol = self._first_symbol
        self._start = journal.begin(self._start)
        try:
            with self.builder:
                for slot, content in self._contents:
                    journal.write(slot, content)
                yield
        finally:
            journal.roll_back()
            trace.first_inner_symbol = outer_symbol


def _stage_exception(error: Exception) -> None:
    """Eager code raises `error` only if it takes this path, so the program does the same."""
    trace = current()
    line = raised_at(error, user_line())
    deliberate = any(error is raised for raised in trace.raised)
    if isinstance(error, CompileError | RecursionError) or (trace.speculating and not deliberate):
        trace.refusal = Refusal(str(error), line=line)
        raise trace.refusal from error
    if deliberate and any(isinstance(error, caught()) for caught in trace.handlers):
        trace.handled += 1
    kind = type(error)
    plain = not any("__init__" in vars(base) for base in kind.__mro__ if base.__module__ != "builtins")
    with located(Location(line.file, line.number, line.function)):
        if deliberate and plain and [type(arg) for arg in error.args] in ([], [str]):
            check(scalar(False, BOOL), kind, "".join(error.args))
        else:
            detail = "" if deliberate else f": {error}"
            check(scalar(False, BOOL), Misjudged, f"tracing this path raised {kind.__name__}{detail}\n{line}")
