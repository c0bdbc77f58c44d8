"""A loop that runs in the program. Its body is traced again until the set and the tree specs of its carries settle."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from jitgraph._core.scalar import Scalar
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import Builder, context
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Value, scalar
from jitgraph.ir.ops.loop import close_loop, generalize
from jitgraph.ir.ops.regions import used_symbols
from jitgraph.ir.types import BOOL, INT64, TensorType
from jitgraph.jit._control import layout, merging
from jitgraph.jit._control.arm import Arm, Variables, next_symbol_number
from jitgraph.jit._errors import Deopt, Refusal, refuse, user_line
from jitgraph.jit._trace.journal import UNBOUND, Slot
from jitgraph.jit._trace.slots import KeySlot, may_be_unbound
from jitgraph.jit._trace.state import current
from jitgraph.jit._trace.tree_specs import Choice, Group, Leaf, Rows, TreeSpec, leaves, signature, walk

_MAX_PASSES = 24

Trip = Callable[[Scalar], Value | None]
"""Runs one trip, given its index. In a `while` loop, returns whether there is another."""


@dataclass
class _Carry:
    slot: Slot
    initial: TreeSpec
    spec: TreeSpec
    laid_out: bool = False
    given: object = None  # what the last trip began with


@contextmanager
def sketching(is_wanted: bool = True) -> Iterator[None]:
    """If each pass over a loop settled those inside it, the work would double with every level of nesting."""
    regions = current().regions
    before, regions.is_sketching = regions.is_sketching, is_wanted
    try:
        yield
    finally:
        regions.is_sketching = before


class StagedLoop:
    """A counted loop if `length` is given, else one that starts if `enter` holds."""

    def __init__(
        self, step: Trip, variables: Variables, *, length: Dim | None = None, enter: Value | None = None
    ) -> None:
        self.step, self.variables, self.length = step, variables, length
        self.flag = [] if enter is None else [enter]
        self._flattener = layout.Flattener()
        self._first_symbol = next_symbol_number()
        self.carries: dict[Hashable, _Carry] = {}
        self._dropped: set[Hashable] = set()
        self._line = user_line()

    def run(self, *, allow_choices: bool = True) -> None:
        trace = current()
        initial = list(self.flag)
        types = [value.type for value in initial]
        if trace.regions.is_sketching:
            return self._sketch(types)
        may_sketch, guessed, recalled = True, False, types
        for _ in range(_MAX_PASSES):
            overwritten, sketches = trace.aliases.overwritten(), trace.regions.sketches
            try:
                with sketching(may_sketch):
                    arm, params = self._trace_trip(types)
                frozen, widened = self._widen(arm)
            except Refusal:
                if trace.regions.sketches == sketches or not may_sketch:
                    raise
                may_sketch = False
                continue
            if may_sketch and trace.regions.sketches > sketches:
                may_sketch, widened, guessed = self._forget_lists() and widened, True, True
            elif guessed:
                widened, guessed = not self._forget_lists() or widened, False
            if widened:
                if not allow_choices and any(map(_has_choice, self.carries.values())):
                    refuse("a variable changes its kind in the first trip of this loop")
                initial = [*self.flag, *self._flatten([carry.initial for carry in self.carries.values()])]
                types = recalled = self._recall([value.type for value in initial], guessed)
                continue
            with arm.builder:
                flag = [scalar(False, BOOL) if arm.fails else arm.result] if self.flag else []
                results = params if arm.fails else [*flag, *self._flatten(frozen)]
            first, last = [value.type for value in initial], [value.type for value in results]
            if types is recalled and types != first and _is_too_wide(first, types, last):
                types = first
                continue
            wider = generalize(first, types, last)
            # A write through an alias may spoil a read that comes before it in the body: look again.
            if wider is None and trace.aliases.overwritten() <= overwritten:
                self._remember(first, types)
                trace.sweeps.check_loop(arm.builder, params, initial, results)
                if runs := not arm.fails and self._surely_runs():
                    for carry, after in zip(self.carries.values(), frozen):
                        _take_paths_from(carry.spec, after)
                with layout.passing(results if runs else [*initial, *results]):
                    finals = _close(arm.builder, params, initial, results, self.length)
                return self._finish(finals)
            types = wider or types
        refuse("what this loop changes does not settle into a fixed set of tensors and numbers")

    def _sketch(self, types: Sequence[TensorType]) -> None:
        """One trip, which shows an outer loop what this one changes, though not to which sizes."""
        assert context.builder
        current().regions.sketches += 1
        self._widen(self._trace_trip(types)[0])
        initial = [*self.flag, *self._flatten([carry.initial for carry in self.carries.values()])]
        results = list(map(Value, self._with_open_lists([value.type for value in initial])))
        for value in results:
            value.depth = context.builder.depth
        self._finish(results)

    def _forget_lists(self) -> bool:
        """That a list's items differ in size must not come from a sketch. Gives True if none seemed to."""
        uneven = [key for key, carry in self.carries.items() if _has_uneven_items(carry.spec)]
        for key in uneven:
            del self.carries[key]
        return not uneven

    def _with_open_lists(self, types: Sequence[TensorType]) -> list[TensorType]:
        lengths = [None] * len(self.flag) + [n for carry in self.carries.values() for n in _lengths(carry.spec)]
        return [x if n is None else x.with_shape((n, *x.shape[1:])) for x, n in zip(types, lengths, strict=True)]

    def _key(self, types: Sequence[TensorType]) -> Hashable:
        return self._line, *((x.dtype, x.rank) for x in types)

    def _remember(self, first: Sequence[TensorType], settled: Sequence[TensorType]) -> None:
        shapes: list[list[Hashable]] = [
            [None if start == size else size for start, size in zip(a.shape, b.shape)] for a, b in zip(first, settled)
        ]
        current().regions.varying[self._key(first)] = shapes

    def _recall(self, first: list[TensorType], holds_loops: bool) -> list[TensorType]:
        """Sizes vary that did when an outer loop last traced this one. Finding that again would double the work."""
        if (shapes := current().regions.varying.get(self._key(first))) is None:
            return self._with_open_lists(first) if holds_loops else first
        symbols = defaultdict[Hashable, Dim](dims.fresh)
        return [
            x.with_shape(start if size is None else symbols[start, size] for start, size in zip(x.shape, shape))
            for x, shape in zip(first, shapes)
        ]

    def _surely_runs(self) -> bool:
        if self.length is not None:
            return dims.at_most(1, self.length)
        known = ops.known_array(self.flag[0])
        return known is not None and bool(known)

    def _trace_trip(self, types: Sequence[TensorType]) -> tuple[Arm, list[Value]]:
        builder = Builder()
        index = builder.param(TensorType(INT64, ()))
        params = [builder.param(type) for type in types]
        current().paths.trips[builder] = index

        def trip() -> Value | None:
            self._finish(params)
            return self.step(Scalar(index))

        current().sweeps.loops.append(builder)
        try:
            arm = Arm(trip, self.variables, builder, self._first_symbol)
        finally:
            current().sweeps.loops.pop()
        if current().sweeps.frees_on_every_trip(builder, arm.freed) and not current().sizes.are_examples:
            with builder:  # a second trip would sweep what the first has freed, and eager code raises
                ops.check(index < 1, Deopt, "")
        return arm, params

    def _finish(self, values: Sequence[Value]) -> None:
        """Give the carried slots the Python values that are laid out over `values`."""
        remaining = iter(values[len(self.flag) :])
        for carry in self.carries.values():
            carry.given = layout.build(carry.spec, remaining, carry.slot.describe())
            self.variables.settle(carry.slot, carry.given)
        self.variables.forget_dead()

    def _widen(self, arm: Arm) -> tuple[list[TreeSpec], bool]:
        """The frozen value of each carry after the trip, and whether any no longer fits its spec."""
        if arm.fails:
            return [], False
        # An earlier pass wrote to a dict that the loop replaces; the writes now go to what is carried in its place.
        with arm.resumed():
            stale = {
                key
                for key, carry in self.carries.items()
                if isinstance(carry.slot, KeySlot) and carry.slot.peek() is carry.given and may_be_unbound(carry.given)
            }
        stale -= self._dropped
        self._dropped |= stale
        self.carries = {key: carry for key, carry in self.carries.items() if key not in stale}
        for key, slot in arm.slots.items():
            if key not in self.carries and key not in stale:
                initial = merging.freeze(slot.read(), inside=False)
                self.carries[key] = _Carry(slot, initial, initial)
        with arm.resumed():
            frozen = [merging.freeze(carry.slot.read()) for carry in self.carries.values()]
        widened = bool(stale)
        for carry, after in zip(self.carries.values(), frozen):
            spec = merging.join(carry.spec, after)
            widened |= signature(spec) != signature(carry.spec)
            widened |= not carry.laid_out and bool(leaves(spec))
            carry.spec, carry.laid_out = spec, True
        return frozen, widened

    def _flatten(self, frozen: Sequence[TreeSpec]) -> list[Value]:
        pairs = zip(self.carries.values(), frozen)
        return [value for carry, spec in pairs for value in self._flattener.flatten(carry.spec, spec)]


def _take_paths_from(spec: TreeSpec, last: TreeSpec) -> None:
    """What leaves a loop that has run is what a trip left, and not also what it began with."""
    last = merging.opened(last)
    if isinstance(spec, Leaf) and isinstance(last, Leaf):
        spec.is_certain = last.is_certain and last.requires_grad == spec.requires_grad
        spec.candidates = spec.candidates if last.candidates else ()
    elif isinstance(spec, Group) and isinstance(last, Group) and len(spec.parts) == len(last.parts):
        for pair in zip(spec.parts, last.parts):
            _take_paths_from(*pair)


def _is_too_wide(first: Sequence[TensorType], carried: Sequence[TensorType], last: Sequence[TensorType]) -> bool:
    """Whether a size that was taken to vary would be the same after the first trip."""
    sizes = [size for types in zip(first, carried, last) for size in zip(*(x.shape for x in types))]
    starts = {symbol: start for start, size, _ in sizes if start != size and (symbol := dims.as_symbol(size))}
    return any(start != size and dims.substitute(end, starts) == start for start, size, end in sizes)


def _has_uneven_items(spec: TreeSpec) -> bool:
    parts = (part for rows in walk(spec) if isinstance(rows, Rows) for part in walk(rows.element))
    return any(isinstance(part, Rows) or (isinstance(part, Leaf) and bool(part.varying)) for part in parts)


def _lengths(spec: TreeSpec) -> list[Dim | None]:
    """For each value that is laid out for `spec`, a new symbol for the list that it is a column of, if it is."""
    if isinstance(spec, Group):
        return [length for part in spec.parts for length in _lengths(part)]
    return [dims.fresh() if isinstance(spec, Rows) else None] * len(leaves(spec))


def _has_choice(carry: _Carry) -> bool:
    choices = (part for part in walk(carry.spec) if isinstance(part, Choice))
    return any(sum(getattr(option, "value", None) is not UNBOUND for option in c.options) > 1 for c in choices)


def _close(
    builder: Builder, params: list[Value], initial: list[Value], results: list[Value], length: Dim | None
) -> list[Value]:
    """Emit the loop. A carry that is only ever appended to becomes a stacked output, which is linear in the trips."""
    appended = _append_only(builder, params, results)
    kept = [index for index in range(len(params)) if index not in appended]
    additions = []
    with builder:
        for index in appended:
            node = results[index].node
            assert node
            builder.nodes.remove(node)
            builder.params.remove(params[index])
            additions.append(ops.concat(node.inputs[1:], 0))
    _, *outputs = close_loop(builder, [*(results[i] for i in kept), *additions], [initial[i] for i in kept], (), length)
    finals = dict(zip(kept, outputs))
    for index, stacked in zip(appended, outputs[len(kept) :]):
        trips, rows, *rest = stacked.shape
        flat = ops.reshape(stacked, (trips * rows, *rest))
        is_idle = initial[index].shape[0] == 0 and not initial[index].requires_grad
        finals[index] = flat if is_idle else ops.concat([initial[index], flat], 0)
    return [finals[index] for index in range(len(params))]


def _alters_gradient(node: Node) -> bool:
    """Whether it has a hook or a `no_grad` of its own, which one `concat` after the loop would miss."""
    is_cut = node.frozen and context.grad_enabled and any(x.requires_grad for x in node.inputs)
    return is_cut or bool(node.outputs[0].hooks)


def _append_only(builder: Builder, params: list[Value], results: list[Value]) -> list[int]:
    """The carries that grow along axis 0 by a fixed amount, and whose content and length the body never reads."""
    candidates = {}
    for index, (param, result) in enumerate(zip(params, results)):
        node = result.node
        if node and node.op == ops.Concat(0) and node.inputs[0] is param and dims.as_symbol(param.shape[0]):
            is_fixed = all(isinstance(part.shape[0], int) for part in node.inputs[1:])
            if is_fixed and node in builder.nodes and not _alters_gradient(node):
                candidates[index] = node
    if not candidates:
        return []
    others = [node for node in builder.nodes if node not in candidates.values()]
    rest = [value for index, value in enumerate(results) if index not in candidates]
    rest += [value for index, value in enumerate(params) if index not in candidates]
    rest += [part for node in candidates.values() for part in node.inputs[1:]]
    needed = dims.symbols(size for value in rest for size in value.shape).union(*map(used_symbols, others))
    varying = dims.symbols(size for value in params for size in value.shape) - set(current().sizes.symbols)
    if any(
        dims.symbols(params[i].shape[:1]) & needed or dims.symbols(params[i].shape[1:]) & varying for i in candidates
    ):
        return []
    return list(candidates)
