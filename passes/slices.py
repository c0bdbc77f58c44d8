"""Move slices above the cheap op that feeds them, so that `split(x + bias)` needs no kernel of its own."""

from __future__ import annotations

from jitgraph.ir import ops
from jitgraph.ir.builder import attach_outputs
from jitgraph.ir.graph import Node, Region, Value

_CHEAP = {ops.add, ops.sub, ops.mul, ops.neg}


def slices_first(region: Region) -> Region:
    """Changes `region`, and those inside it, in place."""
    users: dict[Value, list[Node | None]] = {value: [None] for value in region.results}
    for node in region.nodes:
        for inner in node.op.regions:
            slices_first(inner)
        for value in node.inputs:
            users.setdefault(value, []).append(node)

    def feeds_kernels_only(user: Node | None) -> bool:
        if user is None or not isinstance(user.op, ops.Slice) or user.op.symbols():
            return False
        return all(reader and isinstance(reader.op, ops.Elementwise) for reader in users.get(user.outputs[0], ()))

    moved: dict[Value, Node] = {}
    nodes = []
    for node in region.nodes:
        if isinstance(node.op, ops.Slice) and (source := moved.get(node.inputs[0])):
            nodes += _on_window(source, node.op, node.outputs)
        elif (
            node.op in _CHEAP
            and node.outputs[0].type.is_static
            and all(map(feeds_kernels_only, users.get(node.outputs[0], [None])))
        ):
            moved[node.outputs[0]] = node
        else:
            nodes.append(node)
    region.nodes = nodes
    return region


def _on_window(source: Node, window: ops.Slice, outputs: tuple[Value, ...]) -> list[Node]:
    nodes, operands = [], []
    for value in source.inputs:
        for op in ops.Broadcast(source.outputs[0].shape), window:
            nodes.append(Node(op, [value]))
            attach_outputs(nodes[-1], [op.infer(value.type)], value.depth)
            (value,) = nodes[-1].outputs
        operands.append(value)
    nodes.append(Node(source.op, operands))
    nodes[-1].outputs, outputs[0].node = outputs, nodes[-1]
    for node in nodes:
        node.location = source.location
    return nodes
