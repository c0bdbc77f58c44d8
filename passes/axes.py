"""Which axes of which values run together, so that an op on part of one gives that part of the others."""

from __future__ import annotations

from collections.abc import Iterator

from jitgraph.ir import dims
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import AxisGroup
from jitgraph.ir.ops.loop import Loop
from jitgraph.passes.disjoint import DisjointSets

Axis = tuple[Value, int]

_LONGEST_LOOP = 4096  # a loop in a tile does not look for Ctrl-C


def links(node: Node) -> list[list[Axis]]:
    """The sets of axes along which the node can be done in parts. One without the output is summed over."""
    groups = ([(x, axis) for x, axis in group if x.shape[axis] != 1] for group in _links(node))
    return [group for group in groups if group]


def _links(node: Node) -> Iterator[list[Axis]]:
    op, inputs = node.op, node.inputs
    if isinstance(op, Loop):
        yield from _loop_links(op, node)
    if len(node.outputs) != 1:
        return
    for result, operands in op.axis_groups(*[x.type for x in inputs]):
        yield [(x, axis) for x, axis in zip((*node.outputs, *inputs), (result, *operands)) if axis is not None]


def _loop_links(op: Loop, node: Node) -> Iterator[list[Axis]]:
    if not isinstance(op.length, int) or op.length > _LONGEST_LOOP:
        return
    body = op.body
    pairs = [*zip(node.inputs, body.params[1:]), *zip(node.outputs[1:], body.results)]
    for outer, inner in [*pairs, *zip(body.params[1 : 1 + op.carries], body.results)]:
        yield from ([(outer, axis + outer.rank - inner.rank), (inner, axis)] for axis in range(inner.rank))


class BatchAxes:
    """The classes of axes that run together, in a program and its loops."""

    def __init__(self, program: Region) -> None:
        self.links = {node: links(node) for node in program.walk()}
        self.classes = DisjointSets[Axis]()
        for groups in self.links.values():
            for group in groups:
                self.classes.join(group)

    def axes_of(self, value: Value, batch: Axis) -> list[int]:
        size = batch[0].shape[batch[1]]
        return [axis for axis in range(value.rank) if value.shape[axis] == size and self.classes[value, axis] == batch]

    def can_split(self, node: Node, batch: Axis) -> bool:
        """Whether the node treats each position along the batch by itself, apart from perhaps summing over them."""
        values = [*node.inputs, *node.outputs]
        found = {(value, axis) for value in values for axis in self.axes_of(value, batch)}
        others = [size for x in values for axis, size in enumerate(x.shape) if (x, axis) not in found]
        if dims.symbols(others) or len(found) != len(dict(found)):
            return False
        if isinstance(node.op, Loop):
            return bool(self.links[node]) and self._can_split_loop(node.op, node, batch)
        group = self.group_of(node, batch)
        return group is not None and not node.op.resized(group, 1).symbols()

    def group_of(self, node: Node, batch: Axis) -> AxisGroup | None:
        """The node's group of axes that are all the batch, and all of its axes that are."""
        values = [*node.outputs, *node.inputs]
        found = {(value, axis) for value in values for axis in self.axes_of(value, batch)}
        for group in node.op.axis_groups(*[x.type for x in node.inputs]) if found and len(node.outputs) == 1 else ():
            pairs = zip(values, (group.result, *group.operands))
            if {(x, axis) for x, axis in pairs if axis is not None and x.shape[axis] != 1} == found:
                return group
        return None

    def _can_split_loop(self, op: Loop, node: Node, batch: Axis) -> bool:
        for inner in op.body.nodes:
            if inner.op.regions or inner.op.has_effect or inner.op.is_host:
                return False
            if any(self.axes_of(value, batch) for value in (*inner.inputs, *inner.outputs)):
                if not (self.can_split(inner, batch) and self.axes_of(inner.outputs[0], batch)):
                    return False
            elif inner.op.symbols() or not all(out.type.is_static for out in inner.outputs):
                return False
        pairs = [*zip(node.inputs, op.body.params[1:]), *zip(node.outputs[1:], op.body.results)]
        is_along_trips = any(len(self.axes_of(a, batch)) != len(self.axes_of(b, batch)) for a, b in pairs)
        return not is_along_trips and all(self.axes_of(out, batch) for out in node.outputs[1:])
