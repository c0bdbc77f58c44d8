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
from typing import Any

from jitgraph.ir import ops
from jitgraph.ir.builder import attach_outputs
from jitgraph.ir.dims import estimate
from jitgraph.ir.graph import Node, Region, Value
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
    """Runs `bodies[0]` on each of `count` tiles of `size`; a last tile that is shorter has `bodies[1]`.

    The axes say where each operand and result has the batch. An operand without it is passed whole. A result without
    it is [tasks, ...]: the bodies take each such sum so far, before the operands, and give it back increased.
    """

    bodies: tuple[Region, ...]
    count: int
    size: int
    tasks: int
    input_axes: tuple[int | None, ...]
    output_axes: tuple[int | None, ...]


def tile(program: Region, machine: Machine) -> Region:
    """`program`, or if that pays an equal one with a `Tiled` node. It shares the other nodes and their values."""
    products = [node for node in program.nodes if _is_heavy(node)]
    if (
        not all(param.type.is_static for param in program.params)
        or sum(map(_product_count, products)) < _FEWEST_PRODUCTS
    ):
        return program
    axes = BatchAxes(program)
    weights = Counter[Axis]()
    for value in (value for node in products for value in (*node.inputs, *node.outputs) if value.type.is_static):
        for axis, size in enumerate(value.shape):
            if estimate(size) >= 2 * _FEWEST_ROWS:
                weights[axes.classes[value, axis]] += _bytes(value)
    ordered = set(filter(_is_ordered, program.nodes))
    for batch, _ in weights.most_common(_CLASSES_TRIED):
        split = _Split(program, axes, batch, ordered)
        if (samples := split.tile_size(machine)) is not None:
            return split.rewrite(samples, machine.threads)
    return program


def _is_ordered(node: Node) -> bool:
    """Effects, and whatever involves the run-time sizes that they vouch for, keep their order."""
    op, is_static = node.op, all(x.type.is_static for x in (*node.inputs, *node.outputs))
    return op.has_effect or op.is_host or not is_static or bool(op.regions or op.symbols())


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

    def __init__(self, program: Region, axes: BatchAxes, batch: Axis, ordered: set[Node]) -> None:
        self.program, self.axes, self.batch = program, axes, batch
        self.total = estimate(batch[0].shape[batch[1]])
        self.before: list[Node] = []
        self.inside: list[Node] = []
        self.after: list[Node] = []
        self.sums: set[Value] = set()
        self._partition(ordered)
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

    def _partition(self, ordered: set[Node]) -> None:
        tiled: set[Value] = set()
        late: set[Value] = set()
        must_wait = False
        for node in self.program.nodes:
            is_ordered = node in ordered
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
                is_late = not tiled.isdisjoint(node.inputs) or (is_ordered and must_wait)
                (self.after if is_late else self.before).append(node)
            if self.after and self.after[-1] is node:
                late.update(node.outputs)
                must_wait |= is_ordered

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
        if shared > 0.6 * machine.l2_bytes or traffic < max(3 * machine.l1_bytes, 1.5 * shared) * machine.threads:
            return None
        if 2 * exported > traffic and not has_loop:
            return None

        along_lanes = 2 * sum(self.axis(value) == value.rank - 1 for value in activations) > len(activations)
        multiple, least = (machine.lanes(4), 2 * machine.lanes(4)) if along_lanes else (1, _FEWEST_ROWS)
        # About half of the activations are live at once. Those of a loop stream through the cache whatever we do.
        room = max(2 * (0.7 * machine.l2_bytes - shared), 4 * shared) * self.total / traffic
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

    def rewrite(self, size: int, threads: int) -> Region:
        count = -(-self.total // size)
        tasks = min(threads, count)
        sums = {x: x.type for x in self.outputs if x in self.sums}
        if count > _MOST_FLOAT32_TILES:
            sums = {x: type.with_dtype(FLOAT64) if type.dtype == FLOAT32 else type for x, type in sums.items()}
        outputs = [x for x in self.outputs if x not in sums]
        bodies = tuple(self._body(n, sums, outputs) for n in (size, self.total % size) if n)
        input_axes, output_axes = tuple(map(self.axis, self.inputs)), (*[None] * len(sums), *map(self.axis, outputs))
        tiled = Node(Tiled(bodies, count, size, tasks, input_axes, output_axes), self.inputs)
        attach_outputs(tiled, [type.with_shape((tasks, *type.shape)) for type in sums.values()], 0)
        totals: list[Node] = []
        for partial, value in zip(tiled.outputs, sums):
            total = _append(totals, ops.Reduce("sum", (0,)), [partial], value)
            if total.dtype != value.dtype:
                total = _append(totals, ops.Cast(value.dtype), [total], value)
            _append(totals, ops.Reshape(value.shape), [total], value)
            totals[-1].outputs = (value,)
        tiled.outputs = (*tiled.outputs, *outputs)
        return Region(self.program.params, [*self.before, tiled, *totals, *self.after], self.program.results)

    def _body(self, size: int, sums: dict[Value, TensorType], outputs: Sequence[Value]) -> Region:
        body, so_far = self._resized(Region(self.inputs, self.inside, [*sums, *outputs]), size), []
        for index, (value, type) in enumerate(sums.items()):
            part = body.results[index]
            if part.dtype != type.dtype:
                part = _append(body.nodes, ops.Cast(type.dtype), [part], value)
            so_far.append(Value(type))
            body.results[index] = _append(body.nodes, ops.add, [so_far[-1], part], value)
        # Each sum takes its part as soon as that is there.
        position = {out: index for index, node in enumerate(body.nodes) for out in node.outputs}
        for node in body.nodes[len(self.inside) :]:
            position[node.outputs[0]] = position[node.inputs[-1]]
        return Region(
            [*so_far, *body.params], sorted(body.nodes, key=lambda node: position[node.outputs[0]]), body.results
        )

    def _resized(self, region: Region, size: int) -> Region:
        def shrunk(shape: Any, like: Value) -> Any:
            axis = self.axis(like)
            return shape if axis is None else replace_axis(shape, axis, size)

        values = {param: Value(param.type.with_shape(shrunk(param.shape, param))) for param in region.params}
        nodes = []
        for node in region.nodes:
            op: Any = node.op
            if isinstance(op, Loop):
                op = dataclasses.replace(op, body=self._resized(op.body, size))
            elif fields := [
                name for name in ("shape", "sizes") if (op.is_view or isinstance(op, ops.Window)) and hasattr(op, name)
            ]:
                op = dataclasses.replace(op, **{name: shrunk(getattr(op, name), node.outputs[0]) for name in fields})
            nodes.append(copy := Node(op, [values[value] for value in node.inputs]))
            copy.location = node.location
            attach_outputs(copy, [out.type.with_shape(shrunk(out.shape, out)) for out in node.outputs], 0)
            values.update(zip(node.outputs, copy.outputs))
        return Region([values[param] for param in region.params], nodes, [values[value] for value in region.results])


def _append(nodes: list[Node], op: Op, inputs: Sequence[Value], origin: Value) -> Value:
    nodes.append(node := Node(op, inputs))
    node.location = origin.node.location if origin.node else None
    attach_outputs(node, op.result_types([value.type for value in inputs]), 0)
    return node.outputs[0]
