"""Tracing one region: a branch, or one trip of a loop."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from jitgraph.ir import dims
from jitgraph.ir.builder import Builder, context, located
from jitgraph.ir.graph import Location, Node, Region, scalar
from jitgraph.ir.ops import check
from jitgraph.ir.types import BOOL, CompileError
from jitgraph.jit._errors import DeadEnd, Deopt, Refusal, raised_at, refuse, user_line
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.journal import UNBOUND, Slot
from jitgraph.jit._trace.names import Tally
from jitgraph.jit._trace.slots import CellSlot
from jitgraph.jit._trace.state import current

MAX_NESTING = 48


def next_symbol_number() -> int:
    """Every symbol made after this call has a higher number."""
    return min(symbol.number for symbol in dims.symbols([dims.fresh()]))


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
        grad_enabled, freed = context.grad_enabled, len(trace.regions.freed)
        with self.resumed():
            for slot in variables.slots:
                trace.journal.touch(slot)
            try:
                self.result = run()
            except DeadEnd:
                self.fails = True
            except (Exception, SystemExit) as error:
                _stage_exception(error)
                self.fails = True
            if context.grad_enabled != grad_enabled:
                refuse("the gradient mode is switched under a tensor condition", "Use a `with` block")
            self._contents = [(slot, slot.peek()) for slot in trace.journal.written()]
        # Another path, or another trace of this one, may run `backward` over the same nodes.
        self.freed, trace.regions.freed[freed:] = [node for node in trace.regions.freed[freed:] if node.released], []
        for node in self.freed:
            node.released = False
        if self.fails and any(trace.outside.source(slot.owner) for slot, _ in self._contents):
            trace.regions.write_and_raise = True
        for node in self.nodes() if self.fails else ():  # the paths that go on have not made its writes in place
            node.overwrites = None
        dead = variables.dead()
        self.slots = {slot.key: slot for slot, _ in self._contents if slot.key not in dead and not self.fails}

    def nodes(self) -> list[Node]:
        """All that it has emitted, at any depth."""
        return list(Region([], self.builder.nodes, []).walk())

    def acts_on_the_world(self) -> bool:
        return any(node.op.is_host and node.op.has_effect for node in self.nodes())

    @contextmanager
    def resumed(self) -> Iterator[None]:
        trace = current()
        journal, outer_symbol = trace.journal, trace.regions.first_inner_symbol
        trace.regions.first_inner_symbol = self._first_symbol
        self._start = journal.begin(self._start)
        try:
            with self.builder:
                for slot, content in self._contents:
                    journal.write(slot, content)
                yield
        finally:
            journal.roll_back()
            trace.regions.first_inner_symbol = outer_symbol


def has_effects(run: Callable[[], Any]) -> bool:
    """Whether it would show how often `run` is called, as when it counts, prints or draws random numbers."""
    arms: list[Arm] = []
    if not current().attempt(lambda: arms.append(Arm(run, Variables())), probe=True):
        return True
    return any(type(slot.owner) is not Tally for slot in arms[0].slots.values()) or arms[0].acts_on_the_world()


def _stage_exception(error: BaseException) -> None:
    """Eager code raises `error` only if it takes this path, so the program does the same."""
    trace = current()
    line, deliberate = raised_at(error, user_line()), trace.handlers.is_deliberate(error)
    if isinstance(error, CompileError | RecursionError) or (trace.speculation.attempts and not deliberate):
        raise Refusal(str(error), line=line) from error
    if deliberate and any(isinstance(error, caught()) for caught in trace.handlers.open):
        trace.handlers.handled += 1
    if isinstance(error, StopIteration | IndexError | AttributeError):  # `for`, `next` and `getattr` catch these
        trace.handlers.cover_a_fault = True
    with located(Location(line.file, line.number, line.function, context.layer)):
        if deliberate and isinstance(error, Exception) and _is_its_message(error) and not trace.outside.source(error):
            check(scalar(False, BOOL), type(error), "".join(error.args))
        elif deliberate:
            check(scalar(False, BOOL), Deopt, "")
        else:
            check(scalar(False, BOOL), Deopt, f"tracing this path raised {type(error).__name__}: {error}\n{line}")


def _is_its_message(error: Exception) -> bool:
    """Whether the class and the text are all there is to `error`."""
    is_plain = not any("__init__" in vars(base) for base in type(error).__mro__ if base.__module__ != "builtins")
    is_linked = error.__cause__ is not None or error.__context__ is not None or error.__suppress_context__
    has_fields = vars(error) or objects.error_fields(error)
    return is_plain and not is_linked and not has_fields and [type(arg) for arg in error.args] in ([], [str])
