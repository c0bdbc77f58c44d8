"""Run the part of a program that treats samples independently on one tile of the batch at a time.

A tile's activations stay in L2 from the forward pass to the backward one, and the threads meet once rather than after
every kernel. Sums over the batch, such as weight gradients, build up in each task and are added afterwards.
"""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from jitgraph.ir import dims, ops
from jitgraph.ir.builder import Builder, apart, context, located
from jitgraph.ir.dims import Dim, estimate
from jitgraph.ir.graph import Location, Node, Region, Value
from jitgraph.ir.op import MultiOp, Op
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.types import FLOAT16, FLOAT32, FLOAT64, TensorType, replace_axis
from jitgraph.passes.axes import Axis, BatchAxes
from jitgraph.passes.machine import Machine

_CLASSES_TRIED = 3
_FEWEST_PRODUCTS = 4
_FEWEST_ROWS = 8  # in a tile, or twice the lanes if the batch runs along them
_MOST_FLOAT32_TILES = 256  # with more, sums are kept in float64


@dataclass(frozen=True, eq=False)
class Tiled(MultiOp):
    """Runs `body` on each of `count` tiles of `size`, or `last` on a last tile that is shorter.

    The axes say where each operand and result has the batch. An operand without it is passed whole. A result without
    it is [tasks, ...]: the bodies take each such sum so far, before the operands, and give it back increased.
    """

    body: Region
    last: Region | None
    count: Dim
    size: int
    tasks: int
    input_axes: tuple[int | None, ...]
    output_axes: tuple[int | None, ...]
    name = "tiled"
    differentiable = False

    @property
    def regions(self) -> Sequence[Region]:
        return (self.body, self.last) if self.last else (self.body,)

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        return [
            x.type.with_shape(
                (self.tasks, *x.shape)
                if axis is None
                else replace_axis(x.shape, axis, (self.count - 1) * self.size + x.shape[axis])
            )
            for x, axis in zip(self.regions[-1].results, self.output_axes)
        ]


def tile(program: Region, machine: Machine) -> Region:
    """`program`, or if that pays an equal one with a `Tiled` node."""
    products = [node for node in program.nodes if _is_heavy(node)]
    if sum(map(_product_count, products)) < _FEWEST_PRODUCTS:
        return program
    axes = BatchAxes(program)
    weights = Counter[Axis]()
    for value in (value for node in products for value in (*node.inputs, *node.outputs)):
        for axis, size in enumerate(value.shape):
            if estimate(size) >= 2 * _FEWEST_ROWS and _is_static_but_for(value, axis):
                weights[axes.classes[value, axis]] += _bytes(value)
    for batch, _ in weights.most_common(_CLASSES_TRIED):
        split = _Split(program, axes, batch)
        if (samples := split.tile_size(machine)) is not None:
            return split.rewrite(samples, machine)
    return program


def _is_static_but_for(value: Value, axis: int) -> bool:
    return not dims.symbols(replace_axis(value.shape, axis))


def _is_barrier(node: Node) -> bool:
    """These keep their order, and what involves the run-time sizes that they bind or vouch for stays behind them."""
    return node.op.has_effect or node.op.is_host or bool(node.op.regions) or isinstance(node.op, ops.BindDim)


def _has_unknown_sizes(node: Node) -> bool:
    return bool(node.op.symbols()) or not all(x.type.is_static for x in (*node.inputs, *node.outputs))


def _is_heavy(node: Node) -> bool:
    return _product_count(node) > 0 and not node.op.is_host


def _product_count(node: Node) -> int:
    if isinstance(node.op, Loop) and isinstance(node.op.length, int):
        return node.op.length * sum(map(_product_count, node.op.body.nodes))
    return int(node.op.is_expensive)


def _bytes(value: Value) -> int:
    return estimate(value.type.size) * value.dtype.itemsize


def _stored(value: Value) -> Value:
    while value.node is not None and value.node.op.is_view:
        value = value.node.inputs[0]
    return value


class _Split:
    """The program in three parts: before the tiles, inside them, and after."""

    def __init__(self, program: Region, axes: BatchAxes, batch: Axis) -> None:
        self.program, self.axes, self.batch = program, axes, batch
        self.length = batch[0].shape[batch[1]]
        self.total = estimate(self.length)
        self.before: list[Node] = []
        self.inside: list[Node] = []
        self.after: list[Node] = []
        self.sums: set[Value] = set()
        self._partition()
        made = {out for node in self.inside for out in node.outputs}
        self.inputs = list(dict.fromkeys(x for node in self.inside for x in node.inputs if x not in made))

        # A view is taken again outside, so that what leaves the tiles keeps its layout.
        wanted = dict.fromkeys([*(x for node in self.after for x in node.inputs), *program.results])
        for node in reversed(self.inside):
            if node.op.is_view and node.outputs[0] in wanted:
                self.after.insert(0, node)
                del wanted[node.outputs[0]]
                wanted[node.inputs[0]] = None
        self.outputs = [value for value in wanted if value in made]

    def axis(self, value: Value) -> int | None:
        return next(iter(self.axes.axes_of(value, self.batch)), None)

    def _partition(self) -> None:
        tiled: set[Value] = set()
        late: set[Value] = set()
        must_wait = False
        for node in self.program.nodes:
            summed = [x in self.sums for x in node.inputs]
            if node.op is ops.add and all(summed) and node.inputs[0].type == node.inputs[1].type:
                self.inside.append(node)
                self.sums.update(node.outputs)
            elif any(summed) or not late.isdisjoint(node.inputs):
                self.after.append(node)
            elif (_is_heavy(node) or not tiled.isdisjoint(node.inputs)) and self._fits(node):
                self.inside.append(node)
                (self.sums if self.axis(node.outputs[-1]) is None else tiled).update(node.outputs)
            else:
                is_late = not tiled.isdisjoint(node.inputs) or (
                    must_wait and (_is_barrier(node) or _has_unknown_sizes(node))
                )
                (self.after if is_late else self.before).append(node)
            if self.after and self.after[-1] is node:
                late.update(node.outputs)
                must_wait |= _is_barrier(node)

    def _fits(self, node: Node) -> bool:
        return node.outputs[-1:] != () and node.outputs[-1].dtype != FLOAT16 and self.axes.can_split(node, self.batch)

    def tile_size(self, machine: Machine) -> int | None:
        """None if tiles would not pay."""
        heavy = [node for node in self.inside if _is_heavy(node)]
        if sum(map(_product_count, heavy)) < _FEWEST_PRODUCTS or any(0 in value.shape for value in self.outputs):
            return None
        touched = [x for node in heavy for x in (*node.inputs, *node.outputs) if self.axis(x) is not None]
        activations = {_stored(value): None for value in touched}
        traffic = sum(map(_bytes, activations))
        # Every tile reads the weights and adds to their gradients.
        shared = sum(map(_bytes, {_stored(x) for x in (*self.inputs, *self.outputs) if self.axis(x) is None}))
        exported = sum(_bytes(x) for x in self.outputs if self.axis(x) is not None)
        has_loop = any(isinstance(node.op, Loop) for node in heavy)
        if shared > 0.6 * machine.l2_bytes or (2 * exported > traffic and not has_loop):
            return None

        along_lanes = 2 * sum(self.axis(value) == value.rank - 1 for value in activations) > len(activations)
        multiple, least = (machine.lanes(4), 2 * machine.lanes(4)) if along_lanes else (1, _FEWEST_ROWS)
        # About half of the activations are live at once. Those of a loop stream through the cache whatever we do.
        room = max(2 * (0.7 * machine.l2_bytes - shared), 4 * shared) * self.total / traffic
        enough = max(3 * machine.l1_bytes, 1.5 * shared) * self.total / traffic  # samples, to repay a tile
        if not isinstance(self.length, int):
            # What is left over runs more slowly, so tiles stay small even where larger ones would fit.
            wanted = max(enough, 2 * least, 0 if has_loop else min(room, 8 * least) - least)
            size = math.ceil(wanted / least) * least
            return size if has_loop or size <= 1.5 * room else None
        if self.total < enough * machine.threads:
            return None
        fewest = max(machine.threads, 1 if has_loop else math.ceil(self.total / max(least, room)))
        sizes = {
            -(-self.total // (count * step)) * step
            for count in range(fewest, 2 * fewest + 1)[:64]
            for step in (1, multiple)
        }

        def cost(size: int) -> float:
            """Of the busiest task, in samples. Each tile has a fixed cost, and a second body must repay compiling."""
            whole, rest = divmod(self.total, size)
            full, last = (-(-n // multiple) * multiple + least / 2 for n in (size, rest))
            count = whole + (rest > 0)
            most = -(-count // machine.threads)
            is_evened_out = rest and (count % machine.threads == 1 or machine.threads == 1)
            return (most * full - (full - last if is_evened_out else 0)) * (1.03 if rest else 1)

        size = min(sorted(size for size in sizes if size >= least), key=cost, default=self.total)
        is_balanced = cost(size) * machine.threads <= 2 * self.total
        return size if size < self.total and is_balanced else None

    def rewrite(self, size: int, machine: Machine) -> Region:
        with apart(), Builder() as builder:
            values = {param: builder.param(param.type, param.name) for param in self.program.params}
            _copy(self.before, values)
            values |= self._in_tiles([values[x] for x in self.inputs], size, machine)
            _copy(self.after, values)
        return builder.close([values[x] for x in self.program.results])

    def _in_tiles(self, inputs: Sequence[Value], size: int, machine: Machine) -> dict[Value, Value]:
        """Of a batch whose size is unknown, the tiles take what the threads can share evenly; the rest runs whole."""
        length, threads = self.length, machine.threads
        if isinstance(length, int):
            count: Dim = -(-length // size)
            tasks, sizes = min(threads, estimate(count)), [n for n in (size, length % size) if n]
        else:
            count, tasks, sizes = dims.floordiv(length, size * threads) * threads, threads, [size]
        sums = {x: x.type for x in self.outputs if x in self.sums}
        if isinstance(count, int) and 1 < threads <= count:
            # More tasks than threads let a fast core take over from a slow one. Each has sums to clear and to add.
            nanoseconds = sum(node.cost for node in self.inside) // machine.flops_per_nanosecond // threads
            spent = 3 * threads * sum(map(_bytes, sums)) // machine.bytes_per_nanosecond
            tasks *= machine.chunks_per_task(nanoseconds, min(count // threads, nanoseconds // (64 * spent + 1)))
        if not dims.at_most(count, _MOST_FLOAT32_TILES):
            sums = {x: type.with_dtype(FLOAT64) if type.dtype == FLOAT32 else type for x, type in sums.items()}
        outputs = [*sums, *(x for x in self.outputs if x not in sums)]
        body, *last = (self._body(n, sums, outputs) for n in sizes)
        input_axes, output_axes = (tuple(map(self.axis, values)) for values in (self.inputs, outputs))
        tiled = Tiled(body, last[0] if last else None, count, size, tasks, input_axes, output_axes)
        results = {}
        for value, result in zip(outputs, tiled.apply(*inputs)):
            with located(_location(value)):
                results[value] = ops.cast(ops.reduce_sum(result, 0), value.dtype) if value in sums else result
        if not isinstance(length, int):
            done, rest = count * size, dims.maximum(length - count * size, 0)
            parts = [x if axis is None else ops.slice_axis(x, axis, done, rest) for x, axis in zip(inputs, input_axes)]
            remainder = dict(zip(self.inputs, parts))
            self._copy_resized(self.inside, remainder, rest)
            for value, axis in zip(outputs, output_axes):
                pair = results[value], remainder[value]
                with located(_location(value)):
                    results[value] = (
                        ops.add(*pair)
                        if axis is None
                        else ops.reshape(ops.concat(pair, axis), replace_axis(value.shape, axis, length))
                    )
        return results

    def _body(self, size: int, sums: dict[Value, TensorType], outputs: Sequence[Value]) -> Region:
        with apart(), Builder() as builder:
            totals = {value: builder.param(type) for value, type in sums.items()}
            values = {x: builder.param(self._resized(x, size)) for x in self.inputs}
            for node in self.inside:
                self._copy_resized([node], values, size)
                for out in filter(sums.__contains__, node.outputs):  # at once, so that the product can add in place
                    with located(node.location):
                        totals[out] += ops.cast(values[out], totals[out].dtype)
        return builder.close([totals.get(x, values[x]) for x in outputs])

    def _resized(self, value: Value, size: Dim) -> TensorType:
        axis = self.axis(value)
        return value.type if axis is None else value.type.with_shape(replace_axis(value.shape, axis, size))

    def _copy_resized(self, nodes: Sequence[Node], values: dict[Value, Value], size: Dim) -> None:
        for node in nodes:
            op = node.op
            if isinstance(op, Loop):
                with apart(), Builder() as builder:
                    inner = {x: builder.param(self._resized(x, size)) for x in op.body.params}
                    self._copy_resized(op.body.nodes, inner, size)
                op = dataclasses.replace(op, body=builder.close([inner[x] for x in op.body.results]))
            elif (group := self.axes.group_of(node, self.batch)) is not None:
                op = op.resized(group, size)
            _append(node, op, values, [self._resized(out, size) for out in node.outputs])


def _location(value: Value) -> Location | None:
    return value.node.location if value.node else None


def _append(node: Node, op: Op, values: dict[Value, Value], types: Sequence[TensorType]) -> None:
    assert context.builder is not None
    with located(node.location or Location("", 0)):
        values.update(zip(node.outputs, context.builder.append(op, [values[x] for x in node.inputs], types)))


def _copy(nodes: Sequence[Node], values: dict[Value, Value]) -> None:
    for node in nodes:
        _append(node, node.op, values, [out.type for out in node.outputs])
