"""Runs a region once for many samples, which lie along a new first axis of each value that differs between them.

Where the samples part ways, at a branch or at the end of a loop, those that stay out borrow the operands of one that
goes in. So nothing is computed, checked or differentiated on values that no sample would have reached.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.builder import Builder, apart
from jitgraph.ir.dims import Dim, Symbol
from jitgraph.ir.graph import Node, Region, Value, scalar
from jitgraph.ir.op import AxisGroup, Op
from jitgraph.ir.ops.checkpoint import checkpoint
from jitgraph.ir.ops.cond import Cond, cond
from jitgraph.ir.ops.loop import Loop, loop
from jitgraph.ir.ops.regions import RegionOp, bound_symbols, used_symbols
from jitgraph.ir.replay import Replay
from jitgraph.ir.types import INT64, TensorType, replace_axis

Flags = tuple[bool, ...]

_THIN = 4


class Unbatchable(Exception):
    """The samples differ in a shape, or each must have its effects."""


class Variation:
    """Which values of a region differ between samples. `positions` are the symbols that do: indices, but no sizes."""

    def __init__(self, region: Region, flags: Sequence[bool], positions: frozenset[Symbol] = frozenset()) -> None:
        self.region, self.positions = region, positions
        self.values = {param for param, flag in zip(region.params, flags) if flag}
        self.nodes: set[Node] = set()
        self.inner: dict[Node, list[Variation]] = {}
        for node in region.nodes:
            self._add(node)

    def flags(self, values: Sequence[Value]) -> Flags:
        return tuple(value in self.values for value in values)

    def parts_ways(self, node: Node) -> bool:
        """Whether the samples may take different sides of this branch, or numbers of trips of this loop."""
        if isinstance(op := node.op, Loop) and op.length is not None:
            return not self.positions.isdisjoint(dims.symbols([op.length]))
        if isinstance(op, Loop):
            return op.body.params[1] in self.inner[node][0].values
        return isinstance(op, Cond) and node.inputs[0] in self.values

    def _add(self, node: Node) -> None:
        op, flags = node.op, self.flags(node.inputs)
        if op.has_effect and not all(isinstance(n.op, ops.Check | RegionOp) for n in _effects(node)):
            raise Unbatchable
        if not any(flags) and (not self.positions or self.positions.isdisjoint(op.symbols())):
            return
        self.nodes.add(node)
        mapped = self._through(op, node, flags) if isinstance(op, RegionOp) else [True] * len(node.outputs)
        self.values.update(out for out, flag in zip(node.outputs, mapped) if flag)
        # The first result of these is there only to bind a size.
        counts = isinstance(op, ops.BindDim) or (isinstance(op, Loop) and self.parts_ways(node))
        if counts or not isinstance(op, RegionOp) or self.parts_ways(node):
            self.positions |= bound_symbols(node.outputs, used_symbols(node))
        shaped = [*node.inputs, *node.outputs[counts:]]
        if not self.positions.isdisjoint(dims.symbols(size for value in shaped for size in value.shape)):
            raise Unbatchable
        if op.symbols() & self.positions and not op.regions and _by_index(node, self.positions) is None:
            raise Unbatchable

    def _through(self, op: RegionOp, node: Node, flags: Flags) -> list[bool]:
        given = list(flags[op.first_operand :])
        while True:
            inner = [Variation(region, [False] * op.first_param + given, self.positions) for region in op.regions]
            self.inner[node] = inner
            parted = self.parts_ways(node)
            results = [parted or any(sides) for sides in zip(*(each.flags(each.region.results) for each in inner))]
            carried = [a or b for a, b in zip(given[: op.carries], results)]
            if carried == given[: op.carries]:
                break
            given[: op.carries] = carried
        if parted and isinstance(op, Loop) and (op.reverse or op.scanned or len(results) > op.carries):
            raise Unbatchable
        return [*[parted] * op.first_result, *carried, *results[op.carries :]]


def _effects(node: Node) -> list[Node]:
    return [inner for inner in Region([], [node], []).walk() if inner.op.has_effect]


def _traced(types: Sequence[TensorType], function: Callable[..., Sequence[Value] | None]) -> Region | None:
    with apart(), Builder() as builder:
        results = function(*map(builder.param, types))
        region = None if results is None else builder.close(results)
    for node in builder.nodes:
        node.location = None  # so that its copies take that of the node which they stand for
    return region


_ARITHMETIC = {"add": ops.add, "mul": ops.mul, "floordiv": ops.floor_div, "min": ops.minimum, "max": ops.maximum}


def _value_of(size: Dim, positions: Mapping[Symbol, Value]) -> Value:
    return dims.fold(
        size,
        ops.dim_value,
        lambda symbol: positions.get(symbol) or ops.dim_value(dims.of(symbol)),
        lambda name, a, b: _ARITHMETIC[name](a, b),
    )


def _by_index(node: Node, positions: frozenset[Symbol]) -> Region | None:
    """The node as a region that takes the positions which it names as further operands."""
    named, count = dims.in_order(node.op.symbols() & positions), len(node.inputs)

    def compute(*args: Value) -> list[Value] | None:
        given = dict(zip(named, args[count:]))
        result = node.op.by_index(
            args[:count], lambda n: _value_of(n, given) if dims.symbols([n]) & positions else None
        )
        return None if result is None else [result]

    return _traced([*(x.type for x in node.inputs), *[TensorType(INT64, ())] * len(named)], compute)


class Vectorize(Replay):
    def __init__(
        self, variation: Variation, count: Dim, sizes: Mapping[Symbol, Dim], positions: Mapping[Symbol, Value] = {}
    ) -> None:
        super().__init__()
        self._variation, self._count, self.sizes, self._positions = variation, count, dict(sizes), dict(positions)

    def results(self, args: Sequence[Value], wanted: Sequence[bool] | None = None) -> list[Value]:
        """The region's results, with the samples' axis on those `wanted`: by default all."""
        results = self._variation.region.results
        found = zip(
            self.run(self._variation.region, args), self._variation.flags(results), wanted or [True] * len(results)
        )
        return [self._repeated(x) if want and not has else x for x, has, want in found]

    def _repeated(self, x: Value) -> Value:
        return ops.broadcast_to(x, (self._count, *x.shape))

    def shape_of(self, old: Value, new: Value) -> dims.Shape:
        if old not in self._variation.values:
            return new.shape
        return () if dims.symbols(old.shape) & self._variation.positions else new.shape[1:]

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        op, flags = node.op, self._variation.flags(node.inputs)
        if node not in self._variation.nodes:
            return super().visit(node, inputs)
        if isinstance(op, ops.BindDim):
            return [self._count_in(node.outputs[0], ops.maximum(inputs[0], scalar(0, INT64)))]
        if isinstance(op, RegionOp):
            if self._variation.parts_ways(node):
                return self._parted_loop(op, node, inputs) if isinstance(op, Loop) else self._parted_cond(node, inputs)
            return self._loop(op, node, inputs) if isinstance(op, Loop) else self._together(op, node, inputs)
        if named := dims.in_order(op.symbols() & self._variation.positions):
            region = _by_index(node, self._variation.positions)
            assert region is not None
            given = [*inputs, *map(self._positions.__getitem__, named)]
            return self._child(Variation(region, [*flags, *[True] * len(named)])).results(given)
        return batched_op(op.sized(self), inputs, flags, self._count)

    def _count_in(self, extent: Value, counts: Value) -> Value:
        """Note each sample's value for the symbol that `extent` binds."""
        if (symbol := dims.as_symbol(extent.shape[0])) is not None:
            self._positions.setdefault(symbol, counts)
        return counts

    def _child(self, variation: Variation, positions: Mapping[Symbol, Value] | None = None) -> Vectorize:
        return Vectorize(variation, self._count, self.sizes, self._positions if positions is None else positions)

    def _together(self, op: RegionOp, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        wanted, args = self._variation.flags(node.outputs), inputs[op.first_operand :]
        sides = [functools.partial(self._child(inner).results, args, wanted) for inner in self._variation.inner[node]]
        return cond(inputs[0], *sides) if isinstance(op, Cond) else checkpoint(*sides)

    def _loop(self, op: Loop, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        (inner,), wanted = self._variation.inner[node], self._variation.flags(node.outputs[1:])
        (carries, scanned, captures), (had, by_row, _) = op.split(inputs), op.split(self._variation.flags(node.inputs))

        def body(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
            return self._child(inner).results([index, *carries, *rows, *captures], wanted)

        extent, *results = loop(
            body,
            [self._repeated(x) if want and not has else x for x, has, want in zip(carries, had, wanted)],
            [ops.move_axis(x, 0, 1) if flag else x for x, flag in zip(scanned, by_row)],
            None if op.length is None else self.size(op.length),
            op.reverse,
            op.role,
        )
        if len(results) < len(wanted):  # an eager loop of no trips
            raise Unbatchable
        stacked = zip(results[op.carries :], wanted[op.carries :])
        return [extent, *results[: op.carries], *(ops.move_axis(x, 1, 0) if flag else x for x, flag in stacked)]

    def _on_some(self, active: Value, inner: Variation, args: Sequence[Value]) -> list[Value]:
        """The results of a region for the `active` samples, of which there is one at least."""
        source = ops.where(active, ops.Iota(self._count)(), ops.first_true(active))
        flags = inner.flags(inner.region.params)
        positions = {symbol: ops.Gather(0)(x, source) for symbol, x in self._positions.items()}
        return self._child(inner, positions).results(
            [ops.Gather(0)(x, source) if f else x for x, f in zip(args, flags)]
        )

    def _parted_cond(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        test, *args = inputs

        def nothing() -> list[Value]:
            return [ops.full((self._count, *map(self.size, out.shape)), 0, out.dtype) for out in node.outputs]

        then, otherwise = (
            cond(ops.reduce_any(active), functools.partial(self._on_some, active, inner, args), nothing)
            for active, inner in zip((test, ~test), self._variation.inner[node])
        )
        return _chosen(test, then, otherwise)

    def _parted_loop(self, op: Loop, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        (inner,), (carries, _, captures) = self._variation.inner[node], op.split(inputs)
        carries = [x if has else self._repeated(x) for x, has in zip(carries, self._variation.flags(node.inputs))]
        known = {symbol: ops.dim_value(size) for symbol, size in self.sizes.items()}
        length = None if op.length is None else _value_of(op.length, known | self._positions)

        def going(trips: Value, carries: Sequence[Value]) -> Value:
            return carries[0] if length is None else trips < length

        def body(index: Value, state: Sequence[Value], _: Sequence[Value]) -> Sequence[Value]:
            trips, carries = state[1], state[2:]
            active = going(trips, carries)
            carries = _chosen(active, self._on_some(active, inner, [index, *carries, *captures]), carries)
            trips = trips + ops.cast(active, INT64)
            return [ops.reduce_any(going(trips, carries)), trips, *carries]

        none = ops.full([self._count], 0, INT64)
        _, _, trips, *finals = loop(body, [ops.reduce_any(going(none, carries)), none, *carries])
        return [self._count_in(node.outputs[0], trips), *finals]


def _chosen(test: Value, then: Sequence[Value], otherwise: Sequence[Value]) -> list[Value]:
    return [ops.where(ops.with_sample_rank(test, a.rank - 1), a, b) for a, b in zip(then, otherwise)]


def is_thin_product(node: Node, mapped: Sequence[bool]) -> bool:
    """Whether it multiplies a shared matrix by so few rows or columns of each sample that loading it takes the time."""
    if not isinstance(node.op, ops.MatMul) or mapped[0] == mapped[1]:
        return False
    return dims.at_most(node.outputs[0].shape[-2 if mapped[0] else -1], _THIN)


def batched_op(op: Op, inputs: Sequence[Value], mapped: Sequence[bool], count: Dim) -> Sequence[Value]:
    """By the op's own rule; or by what it says of its axes; or by its parts; or else a sample at a time."""
    if isinstance(op, ops.Check):
        return _first_failure(op, inputs, mapped, count)
    if (results := op.batch(inputs, mapped, count)) is not None:
        return results
    types = [x.type.with_shape(x.shape[flag:]) for x, flag in zip(inputs, mapped)]
    groups = [
        group
        for group in op.axis_groups(*types)
        if group.result is not None and all(axis is not None for axis, flag in zip(group.operands, mapped) if flag)
    ]
    # A group that leaves the shared operands whole saves repeating them: it makes one tall product, say.
    exact = [group for group in groups if sum(axis is not None for axis in group.operands) == sum(mapped)]
    wider = op.rearranged([None, *range(types[0].rank)], count)
    if wider is not None and (all(mapped) or not exact):
        return wider.apply(*[x if flag else ops.broadcast_to(x, (count, *x.shape)) for x, flag in zip(inputs, mapped)])
    if groups:
        return _along(op, (exact or groups)[0], inputs, mapped, count)
    if (parts := _traced(types, lambda *args: op.expand(args, Replay()))) is not None:
        sizes = {symbol: dims.of(symbol) for x in types for symbol in dims.symbols(x.shape)}
        return Vectorize(Variation(parts, mapped), count, sizes).results(inputs)
    if count == 0:
        return [ops.full((0, *x.shape), 0, x.dtype) for x in op.result_types(types)]

    def one(_: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
        remaining = iter(rows)
        return op.apply(*[next(remaining) if flag else x for x, flag in zip(inputs, mapped)])

    return loop(one, [], [x for x, flag in zip(inputs, mapped) if flag], count, role="map")[1:]


def _first_failure(op: ops.Check, inputs: Sequence[Value], mapped: Sequence[bool], count: Dim) -> Sequence[Value]:
    failed = ops.broadcast_to(~inputs[0], [count])
    first = ops.first_true(failed)
    numbers = [ops.Gather(0)(x, first) if flag else x for x, flag in zip(inputs[1:], mapped[1:])]
    return op.apply(~ops.reduce_any(failed), *numbers)


def _along(op: Op, group: AxisGroup, inputs: Sequence[Value], mapped: Sequence[bool], count: Dim) -> list[Value]:
    """Lay the samples end to end along the axes of `group`."""
    joined, size = [], None
    for x, flag, axis in zip(inputs, mapped, group.operands):
        if axis is not None:
            x = ops.move_axis(x if flag else ops.broadcast_to(x, (count, *x.shape)), 0, axis)
            size = x.shape[axis + 1]
            x = ops.reshape(x, (*x.shape[:axis], count * size, *x.shape[axis + 2 :]))
        joined.append(x)
    at = group.result
    assert size is not None and at is not None
    results = op.resized(group, count * size).apply(*joined)
    return [ops.move_axis(ops.reshape(x, replace_axis(x.shape, at, count, size)), at, 0) for x in results]
