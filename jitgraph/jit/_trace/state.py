"""The state of one trace."""

from __future__ import annotations

import enum
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from jitgraph._core import state
from jitgraph.ir import ops
from jitgraph.ir.builder import Builder, context, eagerly
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.types import INT64
from jitgraph.jit._errors import Refusal, refuse
from jitgraph.jit._trace.aliases import Aliases
from jitgraph.jit._trace.guards import Guards
from jitgraph.jit._trace.journal import Journal
from jitgraph.jit._trace.outside import Outside
from jitgraph.jit._trace.stand_ins import Either

T = TypeVar("T")

MAX_NODES = 200_000
_MAX_REMEMBERED = 10_000


class Daring(enum.IntEnum):
    """How far a trace goes beyond what it has seen. If it fails, the next lower level is tried."""

    EXACT = 0
    FLOATS = 1  # floats that keep changing become inputs
    SIZES = 2  # and so do such ints and sizes
    ROLLED = 3  # and long Python loops become loops of the program
    WINDOWS = 4  # and `x[t : t + k]` is taken to have k items


@dataclass
class History:
    """What the traces of one function have learnt."""

    daring: Daring = Daring.WINDOWS
    follows_views: bool = False  # inputs that are views are read from their roots, as some share written memory
    pushes_items: bool = False  # generators run the bodies of the loops over them, as a trace without that failed
    lifts_conditions: bool | None = None  # out of a `try` that catches what they raise; False once that has failed
    seen: dict[Hashable, set[Any]] = field(default_factory=dict)

    def variety(self, place: Hashable, value: Any) -> int:
        """How many different values have been found at `place`, `value` included; at most 3."""
        if len(self.seen) > _MAX_REMEMBERED:
            self.seen.clear()
        values = self.seen.setdefault(place, set())
        if len(values) < 3:
            values.add(value)
        return len(values)


@dataclass(frozen=True)
class DictView:
    """A result of `keys`, `values` or `items`. Each use reads `owner` again, as it may have changed since."""

    snapshot: Any
    owner: dict[Any, Any]
    name: str


class Trace:
    def __init__(self, history: History, daring: Daring, *, is_eager: bool = False) -> None:
        from jitgraph.jit._trace.numbers import Numbers  # these two are written in terms of the trace
        from jitgraph.jit._trace.tensors import Tensors

        self.history, self.daring, self.is_eager = history, daring, is_eager
        self.dared = Daring.EXACT  # the highest level that was put to use
        with eagerly():
            self.builder = Builder()
        self.guards = Guards()
        self.journal = Journal()
        self.numbers = Numbers(self)
        self.outside = Outside(self.guards, self.numbers.stage)
        self.aliases = Aliases(lambda value: self.outside.source(value) is not None)
        self.tensors = Tensors(self)
        self.refusal: Refusal | None = None
        self.must_repeat = False
        self.has_effects = self.has_rolled = False
        self.freed: list[Node] = []  # by `backward` inside a region
        self.speculating = 0
        self.first_inner_symbol = 0  # symbols from this number on belong to the innermost region
        self.original_keys: dict[int, tuple[dict[Any, Any], list[Any]]] = {}
        self.original_lengths: dict[int, int | None] = {}
        self.dict_views: dict[int, DictView] = {}  # by the id of the snapshot that the traced code holds
        self.own_classes: set[type] = set()
        self.deleted: set[Hashable] = set()
        self.spent_iterators: list[object] = []
        self.generators: dict[object, Any] = {}  # the function and arguments that made each
        self.loops_over_generator = False
        self.handlers: list[Callable[[], Any]] = []  # each gives the types that an open `try` catches
        self.handled = 0  # how many exceptions were staged that one of them would catch
        self.route: Any = None
        self.raised: list[BaseException] = []
        self.caught: list[Any] = []  # exception types that a `try` would catch if the program raised them
        self.warnings: list[tuple[Any, Any]] = []

    def generalises(self, place: Hashable, value: Any) -> bool:
        """Whether `place` has changed so often that this trace takes it as an input: once for a float, else twice."""
        needed, variety = (Daring.FLOATS, 2) if isinstance(value, float) else (Daring.SIZES, 3)
        return self.history.variety(place, repr(value)) >= variety and self.dares(needed)

    def dares(self, level: Daring) -> bool:
        """Whether the trace may go as far as `level`, which it is then taken to do."""
        if self.daring >= level:
            self.dared = max(self.dared, level)
        return self.daring >= level

    def speculate(self, attempt: Callable[[], object], *, probe: bool = False) -> bool:
        """Try to stage what could also stay in Python. A failed attempt leaves nothing behind but guards."""
        if self.daring < Daring.ROLLED:
            return False
        assert context.builder
        nodes, count, writes = context.builder.nodes, len(context.builder.nodes), self.aliases.copy_writes()
        self.speculating += 1
        try:
            attempt()
        except (Refusal, Exception):
            del nodes[count:]
            self.refusal, self.aliases.writes = None, writes
            return False
        finally:
            self.speculating -= 1
        if probe:
            self.aliases.writes = writes
        else:
            self.has_rolled = self.dares(Daring.ROLLED)
        return True

    def check_size(self) -> None:
        if context.builder and len(context.builder.nodes) > MAX_NODES:
            refuse(
                f"unrolling this loop makes a program of more than {MAX_NODES:,} operations",
                "Loop over a range or a tensor, and keep the body free of Python lists indexed by the counter",
            )


class _Active(threading.local):
    trace: Trace | None = None


_active = _Active()


def current() -> Trace:
    trace = _active.trace
    if trace is None:
        raise RuntimeError("a generator or function made while compiling was used after its compiled function returned")
    return trace


class _Capture:
    """A trace as the eager library sees it."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.load, self.store, self.born = trace.tensors.load, trace.tensors.store, trace.tensors.born
        self.concretize = trace.numbers.concretize

    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        from jitgraph.jit._python import callee

        journal = self._trace.journal
        if context.builder is None or context.builder.depth <= journal.depth + 1:
            return cast(T, callee(function)(*args, **kwargs))
        # This is the gradient of a branch or loop: it may run any number of times, and can carry no Python state.
        journal.begin()
        try:
            result = callee(function)(*args, **kwargs)
            for slot in journal.written():
                refuse(f"a hook or PyLayer changes {slot.describe()}, and how often it runs depends on a tensor")
        finally:
            journal.roll_back()
        return cast(T, result)

    def optional(self, present: Value, item: Any, name: str) -> Any:
        return Either(ops.cast(present, INT64), (None, item), name)

    def differentiate(self, outputs: Sequence[Value], targets: Sequence[Value] | None) -> None:
        from jitgraph.jit._trace.sweeps import check_sweep

        check_sweep(self._trace, outputs, targets)

    @contextmanager
    def outside(self) -> Iterator[None]:
        # The block may change what was read so far, so this trace only serves to reach every such block.
        self._trace.must_repeat = True
        with eagerly(), active(Trace(History(), Daring.EXACT, is_eager=True)):
            yield


@contextmanager
def active(trace: Trace | None) -> Iterator[None]:
    """Make `trace` this thread's trace. With None, or an eager one, tensors compute at once."""
    before = _active.trace, state.current.capture
    capture: Any = _Capture(trace) if trace and not trace.is_eager else None
    _active.trace, state.current.capture = trace, capture
    try:
        yield
    finally:
        _active.trace, state.current.capture = before
