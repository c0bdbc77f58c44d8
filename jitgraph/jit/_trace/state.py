"""One trace: its parts, and what the eager library sees of it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar, cast

from jitgraph._core import random, state
from jitgraph._core.scalar import Scalar
from jitgraph._core.storage import root_of
from jitgraph._core.tensor import Tensor
from jitgraph.ir import ops
from jitgraph.ir.builder import Builder, context, eagerly
from jitgraph.ir.graph import Value
from jitgraph.ir.types import INT64, Array
from jitgraph.jit._errors import DeadEnd, Deopt, Refusal, refuse, user_line
from jitgraph.jit._trace.aliases import Aliases
from jitgraph.jit._trace.constructs import Callbacks, Handlers, Iterators, Regions
from jitgraph.jit._trace.containers import Containers
from jitgraph.jit._trace.context import suspended
from jitgraph.jit._trace.guards import Guards
from jitgraph.jit._trace.journal import Journal
from jitgraph.jit._trace.leaves import Leaves
from jitgraph.jit._trace.names import Names, Tally
from jitgraph.jit._trace.numbers import Numbers
from jitgraph.jit._trace.outside import Outside
from jitgraph.jit._trace.paths import Paths
from jitgraph.jit._trace.sizes import Sizes
from jitgraph.jit._trace.speculation import Guess, Speculation
from jitgraph.jit._trace.stand_ins import Either
from jitgraph.jit._trace.sweeps import Sweeps
from jitgraph.jit._trace.tensors import SWITCH, Tensors

T = TypeVar("T")

MAX_NODES = 200_000


class Trace(state.Capture):
    """The layers above add `callee` and `keep`."""

    def __init__(self, speculation: Speculation) -> None:
        self.speculation, self.has_had_gradients = speculation, context.grad_enabled
        with eagerly():
            self.builder = Builder()
        self.guards, self.journal, self.paths = Guards(), Journal(), Paths(speculation)
        self.sizes = Sizes(self.guards, speculation)
        self.numbers = Numbers(self.builder, self.guards, speculation, self.sizes)
        self.outside = Outside(self.guards, speculation, self.numbers)
        self.containers = Containers(self.guards, speculation, self.outside)
        self.aliases = Aliases(lambda value: self.outside.source(value) is not None)
        self.tensors = Tensors(
            self.builder, self.guards, self.journal, self.outside, self.aliases, self.sizes, speculation
        )
        self.sweeps = Sweeps(self.guards, self.tensors, self.aliases)
        self.leaves = Leaves(self.tensors, self.paths, self.sweeps)
        self.names = Names(self.tensors)
        self.regions, self.handlers, self.iterators, self.callbacks = Regions(), Handlers(), Iterators(), Callbacks()
        self.cached_calls: dict[tuple[object, ...], Any] = {}  # on objects that the trace made, which it keeps
        self.cleared_caches: set[object] = set()  # the functions whose `cache_clear` the program calls
        self.unfilled_caches: set[object] = set()  # those for which a guard says that an entry is missing
        self.last_checks: list[Callable[[], None]] = []  # made once the function has returned
        self._unswitched: dict[Value, Value] = {}  # what a tensor held before its `stop_gradient` was first set
        self.own_classes: set[type] = set()
        self.read_classes: set[type] = set()

    def callee(self, function: Any) -> Callable[..., Any]:
        """What to call in place of `function`."""
        raise NotImplementedError

    def attempt(self, stage: Callable[[], object], *, probe: bool = False) -> bool:
        """Try to stage a loop that could also stay in Python. A failed attempt leaves nothing behind but guards."""
        if not self.speculation.assume(Guess.ROLL, user_line()):
            return False
        assert context.builder
        nodes, count, writes = context.builder.nodes, len(context.builder.nodes), self.aliases.copy_writes()
        unobserved = len(self.callbacks.unobserved)
        self.speculation.attempts += 1
        try:
            stage()
        except (Refusal, Exception):
            del nodes[count:], self.callbacks.unobserved[unobserved:]
            self.aliases.writes = writes
            return False
        finally:
            self.speculation.attempts -= 1
        if probe:
            self.aliases.writes = writes
        else:
            self.regions.has_rolled = True
        return True

    def check_size(self) -> None:
        if context.builder and len(context.builder.nodes) > MAX_NODES:
            refuse(
                f"unrolling this loop makes a program of more than {MAX_NODES:,} operations",
                "Loop over a range or a tensor, and keep the body free of Python lists indexed by the counter",
            )

    # What the eager library calls

    def load(self, owner: Any, field: str) -> Any:
        return self.tensors.load(owner, field)

    def store(self, owner: Any, field: str, value: Any) -> None:
        self.aliases.reading(owner)
        if field == "_value" and value.node and value.node.op is ops.stop_gradient:
            if value.node.inputs[0] is (old := self.tensors.peek(owner)) and old.requires_grad != value.requires_grad:
                self.switch(owner, value.requires_grad)
                self.tensors.store(owner, field, value)
                self.note_same_data(self.tensors.field(owner, field).peek(), old)
                return
        self.tensors.store(owner, field, value)

    def unswitched(self, value: Value) -> Value:
        return self._unswitched.get(value, value)

    def note_same_data(self, value: Value, earlier: Value) -> None:
        self._unswitched[value] = self.unswitched(earlier)

    def is_same_data(self, value: Value, earlier: Value) -> bool:
        return self.unswitched(value) is self.unswitched(earlier)

    def switch(self, tensor: Tensor, requires_grad: bool) -> None:
        """Eager code sets `stop_gradient` only on the path taken, and on the very tensor that the path chose."""

        def is_switched(other: object) -> bool:
            held = self.tensors.peek(other) if isinstance(other, Tensor) else None
            return held is not None and (held.requires_grad != requires_grad or not self.paths.is_certain(held))

        if not self.tensors.is_own(tensor):
            self.tensors.field(tensor, SWITCH).write(requires_grad)
        chosen = () if self.sizes.are_examples else filter(self.outside.source, self.paths.may_be(tensor))
        for candidate in filter(is_switched, chosen):
            if self.sweeps.loops:
                refuse("`stop_gradient` is set in a loop on a tensor that may come from outside", "Detach it first")
            self.paths.rule_out(tensor, candidate, "`stop_gradient` is set on")
        origins = [x for x in self.aliases.origins_of(tensor) if is_switched(x) and not self.outside.source(x)]
        if requires_grad and origins:
            self.aliases.note_write(tensor, origins, True, bool(self.sweeps.loops))
            self.leaves.note(tensor, True)
        elif not requires_grad and self.aliases.was_made_leaf(tensor) and not origins:
            self._undo_leaf(tensor)
        else:
            self.aliases.note_write(tensor, origins)

    def _undo_leaf(self, tensor: Tensor) -> None:
        assert context.builder
        leaf = tensor._value
        if not leaf.is_leaf:  # it is one on only some paths
            return self.aliases.note_write(tensor, self.aliases.origins_of(tensor))
        self.leaves.note(tensor, False)
        is_as_before = self.tensors.load(leaf.owner, "grad") is None and not self.tensors.load(leaf.owner, "hooks")
        if is_as_before and leaf.depth == context.builder.depth:
            self.aliases.forget_leaf(tensor)

    def as_seen(self, tensor: Tensor, value: Value) -> Value:
        if self.aliases.overlooks_leaves or not (write := self.aliases.reading_data(tensor)):
            return value
        return self.leaves.as_seen(value, self.paths.every_code(tensor) if self.paths.are_tracked else None, write)

    def born(self, owner: Any) -> None:
        self.has_had_gradients |= context.grad_enabled
        self.tensors.born(owner)
        self.paths.note_birth(owner)

    def stand_in_name(self, stem: str, suffix: str, series: str) -> str:
        return self.names.stand_in(stem, suffix, series)

    def shows_stand_in(self, name: str) -> bool:
        return self.names.show(name)

    def concretize(self, value: Value, reason: str) -> Array:
        return self.numbers.concretize(value, reason)

    def expect(self, flag: Value, what: str) -> bool:
        if self.numbers.known(Scalar(flag)):
            return bool(self.concretize(flag, what))
        if not self.sizes.are_examples:  # a saved program has no eager code to go back to
            ops.check(flag, Deopt, f"{what}\n{user_line()}")
        return True

    def optional(self, present: Value, item: Any, name: str) -> Any:
        return Either(ops.cast(present, INT64), (None, item), name)

    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        if context.builder is None or context.builder.depth <= self.journal.depth + 1:
            return cast(T, self.callee(function)(*args, **kwargs))
        # This is the gradient of a branch or loop, which can carry no Python state.
        with self._unchanging(what := "a hook or PyLayer that runs as often as a tensor says"), suppress(DeadEnd):
            return cast(T, self.callee(function)(*args, **kwargs))
        refuse(f"{what} computes with the result of a call to Python, or always fails")

    @contextmanager
    def isolated(self, what: str) -> Iterator[None]:
        staged = self.callbacks.count
        try:
            with self._unchanging(what):
                yield
        except DeadEnd:  # the region is dropped, so no rehearsal would come to a callback in it
            if self.callbacks.count == staged:
                raise
        if self.callbacks.count > staged:
            refuse(f"{what} calls Python, which eager code would do only once")

    @contextmanager
    def _unchanging(self, what: str) -> Iterator[None]:
        self.journal.begin()
        try:
            yield
            for slot in self.journal.written():
                if slot.owner is not random.counter and type(slot.owner) is not Tally:  # each user answers for these
                    refuse(f"{what} changes {slot.describe()}")
        finally:
            self.journal.roll_back()

    def differentiate(self, outputs: Sequence[Value], targets: Sequence[Value] | None) -> None:
        self.regions.freed += self.sweeps.check(outputs, targets)
        if targets is None and not self.sizes.are_examples:
            for is_freed in self.sweeps.freed_inside(outputs):
                ops.check(~is_freed, Deopt, "")  # eager code raises its own error
        for output in outputs if targets is not None else ():
            for candidate in self.paths.may_be(chosen := self.sweeps.merged.get(output)):
                if self.tensors.peek(candidate) in outputs and not self.sizes.are_examples:
                    self.paths.rule_out(chosen, candidate, "`grad` was given twice")
        for group in () if targets is None or self.sizes.are_examples else (outputs, targets):
            merged = [self.sweeps.merged[x] for x in group if x in self.sweeps.merged]
            for first, second in itertools.combinations(merged, 2):
                if first is not second and self.aliases.may_be_one(first, second):
                    self.paths.rule_out_one(first, second, "`grad` was given twice")
        for tensor, others in self.sweeps.bypassed_marks(outputs):
            for candidate in self.paths.may_be(tensor):
                if self.tensors.peek(candidate) in others:
                    self.paths.rule_out(tensor, candidate, "`register_hook` or `retain_grads` was called on")

    def writing_in_place(self, tensor: Tensor) -> None:
        self.tensors.recorded |= {id(tensor), id(root_of(tensor))}
        if not (self.tensors.is_own(tensor) and tensor._value.requires_grad):
            return
        origins = (x for x in self.aliases.origins_of(tensor) if isinstance(x, Tensor) and x._value.is_leaf)
        is_lost = any(x._value.depth > tensor._value.depth for x in origins)  # made in a region, so it has no code
        if is_lost or type(tensor._slot) is Either or tensor._value in self.paths.half_leaves:
            refuse("a tensor that a condition or loop may have made a leaf is changed in place", "Change a copy")
        for candidate in () if self.sizes.are_examples else self.paths.may_be(tensor):
            if self.tensors.is_own(candidate) and candidate._value.is_leaf:
                self.paths.rule_out(tensor, candidate, "a leaf is changed in place as")

    def needs_gradient(self, value: Value) -> Value | None:
        return None if self.paths.is_certain(value) else self.paths.flag(value)

    def suspended(self) -> AbstractContextManager[None]:
        return suspended()


def current() -> Trace:
    trace = state.current.capture
    if not isinstance(trace, Trace):
        raise RuntimeError("a generator or function made while compiling was used after its compiled function returned")
    return trace
