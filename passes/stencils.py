"""Folds pads, rolls and slices of them into the elementwise work that reads them, so that a stencil is one kernel."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops.paste import Paste
from jitgraph.ir.types import replace_axis
from jitgraph.passes.machine import Machine
from jitgraph.passes.rules.constants import fill_of
from jitgraph.passes.simplify import Simplify

_MOST_PARTS = 3
_FEWEST_VECTORS = 16


def _corners(node: Node) -> list[tuple[dims.Dim, ...]]:
    """Where each part lies, if the node lays out parts and is not better done in place."""
    op = node.op
    if isinstance(op, ops.Embed) or (isinstance(op, ops.Update) and fill_of(node.inputs[0]) is not None):
        return [op.starts] if set(op.steps) == {1} else []
    # Parts that are computed can be written straight into a concatenation, but views have to be copied.
    if isinstance(op, ops.Concat) and len(node.inputs) <= _MOST_PARTS:
        if any(part.node is not None and isinstance(part.node.op, ops.Slice) for part in node.inputs):
            offsets = itertools.accumulate([0, *(part.shape[op.axis] for part in node.inputs[:-1])])
            return [replace_axis((0,) * node.inputs[0].rank, op.axis, offset) for offset in offsets]
    return []


def _is_plain_slice(op: object) -> bool:
    return isinstance(op, ops.Slice) and set(op.steps) == {1} and all(isinstance(at, int) for at in op.starts)


class _Plan:
    """The layouts that only elementwise ops read, and the elementwise ops of them that only one slice reads."""

    def __init__(self, program: Region, machine: Machine) -> None:
        self.layouts: set[Node] = set()
        self.cropped: set[Node] = set()
        self._lanes = machine.lanes(4)
        for region in [program, *(region for node in program.walk() for region in node.op.regions)]:
            self._add(region)

    def _add(self, region: Region) -> None:
        users = region.uses()
        fusing: set[Node | None] = set()
        for node in reversed(region.nodes):
            readers = users.get(node.outputs[0], []) if len(node.outputs) == 1 else []
            if node.op.is_elementwise or isinstance(node.op, ops.Reduce):
                fusing.add(node)
            elif _is_plain_slice(node.op) and fusing.issuperset(readers):
                fusing.add(node)
            elif self._is_suitable(node) and all(user in fusing for user in readers):
                self.layouts.add(node)
                if isinstance(node.op, ops.Embed):  # a pad of a pad is one
                    fusing.add(node)
        padded = {node.outputs[0] for node in self.layouts}
        for node in region.nodes:
            if isinstance(node.op, ops.Elementwise) and not padded.isdisjoint(node.inputs):
                padded.update(node.outputs)
        for node in reversed(region.nodes):
            if isinstance(node.op, ops.Elementwise) and node.outputs[0] in padded:
                match list(dict.fromkeys(users.get(node.outputs[0], []))):
                    case [Node() as user] if _is_plain_slice(user.op) or user in self.cropped:
                        self.cropped.add(node)

    def _is_suitable(self, node: Node) -> bool:
        if not (corners := _corners(node)):
            return False
        (out,), parts = node.outputs, node.inputs[-len(corners) :]
        for corner, part in zip(corners, parts):
            for at, size, whole in zip(corner, part.shape, out.shape):
                is_known = isinstance(at, int) and isinstance(size, int) and isinstance(whole, int)
                if 0 in (size, whole) or not (is_known or (at == 0 and size == whole)):
                    return False
        is_large = dims.estimate(out.type.size) >= _FEWEST_VECTORS * self._lanes
        return is_large and dims.estimate(out.shape[-1]) >= self._lanes


def _paste(base: Value, part: Value, corner: Sequence[dims.Dim]) -> Value:
    starts = tuple(map(int, corner))  # type: ignore[arg-type]
    spans = list(zip(starts, part.shape, base.shape))
    if any(dims.at_most(size, at) or dims.at_most(at + length, 0) for at, length, size in spans):
        return base
    if all(at <= 0 and dims.at_most(size, at + length) for at, length, size in spans):
        return ops.Slice(tuple(-at for at in starts), base.shape, (1,) * base.rank)(part)
    return Paste(starts)(base, part)


class _Fold(Simplify):
    def __init__(self, plan: _Plan) -> None:
        super().__init__()
        self._plan = plan
        self._croppable: set[Value] = set()
        self._pads: dict[Value, tuple[Value, tuple[dims.Dim, ...]]] = {}  # the part, and its corner

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if node in self._plan.layouts:
            return [self._laid_out(node, inputs)]
        if _is_plain_slice(node.op) and isinstance(window := node.op.sized(self), ops.Slice):
            return [self._cropped(window, inputs[0])]
        results = super().visit(node, inputs)
        if node in self._plan.cropped:
            self._croppable.update(results)
        return results

    def _laid_out(self, node: Node, inputs: Sequence[Value]) -> Value:
        corners, shape = _corners(node), tuple(map(self.size, node.outputs[0].shape))
        result = inputs[0] if isinstance(node.op, ops.Update) else ops.full(shape, 0, inputs[0].dtype)
        for corner, part in zip(corners, inputs[-len(corners) :]):
            if isinstance(node.op, ops.Embed) and part in self._pads:
                part, inner = self._pads[part]
                corner = tuple(a + b for a, b in zip(corner, inner))
            result = _paste(result, part, corner)
            if isinstance(node.op, ops.Embed):
                self._pads[result] = part, corner
        return result

    def _cropped(self, window: ops.Slice, x: Value) -> Value:
        match x.node:
            case Node(Paste(starts) as paste, [base, part]):
                corner = [a - b for a, b in zip(starts, window.starts)]
                # Only a known size can guard a load, so along the other axes the part is cut too.
                for axis in sorted(set(range(x.rank)) - set(paste.shifted_axes(base.type, part.type))):
                    part, corner[axis] = ops.slice_axis(part, axis, window.starts[axis], window.sizes[axis]), 0
                return _paste(self._cropped(window, base), part, corner)
            case Node(ops.Elementwise() as op, operands) if x in self._croppable:
                return op(*[self._cropped(window, ops.broadcast_to(y, x.shape)) if y.rank else y for y in operands])
        return window(x)


def fold_stencils(program: Region, machine: Machine) -> Region:
    if not any(map(_corners, program.walk())):
        return program
    plan = _Plan(program, machine)
    return _Fold(plan).simplified(program) if plan.layouts else program
