"""Stores tall, narrow matrices transposed, so that the long axis lies along the vector lanes.

A short row leaves part of its last vector empty, and a column of thousands does not.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.passes.disjoint import DisjointSets
from jitgraph.passes.machine import Machine
from jitgraph.passes.simplify import Simplify

_MOST_VECTORS = 6  # in a row that counts as narrow
_FEWEST_VECTORS = 4  # in a column that counts as tall
_MIN_ASPECT = 4
_TRANSPOSE_COST = 3  # of an element, in idle lanes


def _is_transposable(node: Node) -> bool:
    op = node.op
    if [out.rank for out in node.outputs] != [2] or op.is_host or op.writes_part:
        return False
    return isinstance(op, ops.MatMul) or op.rearranged((1, 0)) is not None


def _tall_operands(node: Node) -> list[Value]:
    """The matrices at a node that share their long first axis."""
    inputs = node.inputs[:1] if isinstance(node.op, ops.MatMul) else node.inputs
    return [x for x in (*node.outputs, *inputs) if x.rank == 2 and x.shape[0] != 1]


def _pays(nodes: Sequence[Node], lanes: int) -> bool:
    # A lone product would spend more on the transposes around it than it gains.
    if sum(isinstance(node.op, ops.MatMul) for node in nodes) < 2:
        return False
    if not any(isinstance(node.op, ops.Elementwise) for node in nodes):
        return False
    shapes = {x.shape for node in nodes for x in _tall_operands(node)}
    widths = [width for _, width in shapes if isinstance(width, int)]
    if len(widths) < len(shapes) or max(widths) > _MOST_VECTORS * lanes:
        return False
    # With an unknown number of rows, which may be few, transpose only what wastes lanes anyway.
    needed = max(_FEWEST_VECTORS * lanes, _MIN_ASPECT * max(widths))
    return all(rows >= needed if isinstance(rows, int) else max(widths) % lanes for rows, _ in shapes)


def _repays_its_edges(nodes: Sequence[Node], lanes: int, users: Mapping[Value, list[Node]]) -> bool:
    """Whether more lanes are saved than elements are transposed for ops that need whole rows, such as gathers."""
    inside, saved, moved = set(nodes), 0, 0
    for x in {x for node in nodes for x in _tall_operands(node)}:
        rows, width = map(dims.estimate, x.shape)
        saved += rows * (-width % lanes)
        outsiders = [node for node in (x.node, *users.get(x, ())) if node is not None and node not in inside]
        moved += rows * width * any(isinstance(node.op, ops.Gather | ops.Scatter) for node in outsiders)
    return saved >= _TRANSPOSE_COST * moved


def _narrow_nodes(program: Region, lanes: int) -> set[Node]:
    """Whole connected groups change together, so that transposes remain only at their edges."""
    classes = DisjointSets[Value]()
    candidates = [(node, tall) for node in program.walk() if _is_transposable(node) and (tall := _tall_operands(node))]
    for _, tall in candidates:
        classes.join(tall)
    groups: dict[Value, list[Node]] = {}
    for node, tall in candidates:
        groups.setdefault(classes[tall[0]], []).append(node)
    users = Region([], list(program.walk()), []).users()
    chosen = [nodes for nodes in groups.values() if _pays(nodes, lanes) and _repays_its_edges(nodes, lanes, users)]
    return {node for nodes in chosen for node in nodes}


def _transposed(x: Value) -> Value:
    """An operand of a matrix op, which may broadcast from a lower rank."""
    return ops.transpose(x) if x.rank == 2 else ops.reshape(x, (*x.shape, 1)) if x.rank else x


class _Transpose(Simplify):
    def __init__(self, nodes: set[Node]) -> None:
        super().__init__()
        self._nodes = nodes

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if node not in self._nodes:
            return super().visit(node, inputs)
        inputs = [_transposed(x) for x in inputs]
        if (op := node.op.rearranged((1, 0))) is None:  # the transpose of a product
            op, inputs = node.op, inputs[::-1]
        return [ops.transpose(op.replay(inputs, self)[0])]


def assign_layouts(program: Region, machine: Machine) -> Region:
    nodes = _narrow_nodes(program, machine.lanes(4))
    return _Transpose(nodes).simplified(program) if nodes else program
