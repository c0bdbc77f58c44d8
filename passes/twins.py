"""Batches the trips of a Python loop that was unrolled, where each multiplies a few rows by the same matrix.

Twins are nodes that are computed in the same way from the same values, but for constants and the places of windows.
They are equally deep in the graph, so none reads another, and all can run where the first does.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Sequence

from jitgraph.ir import ops
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Op
from jitgraph.ir.types import FLOAT16
from jitgraph.passes.disjoint import DisjointSets
from jitgraph.passes.rules.constants import is_free
from jitgraph.passes.simplify import Rearrange
from jitgraph.passes.vectorize import batched_op, is_thin_product

_FEWEST_TWINS = 4
_LEAST_SHARE = 8  # the thin products must be one part in so many of the cost of what is batched with them


class _Together(Op):
    """Stands for twins. Its operands and results are those of each in turn."""

    def __init__(self, op: Op) -> None:
        self.op = op


class _Total(Op):
    """Stands for a sum whose first terms are the results of twins, in groups of these sizes."""

    def __init__(self, counts: Sequence[int]) -> None:
        self.counts = counts


def _stand_in(op: Op, inputs: Iterable[Value], nodes: Sequence[Node]) -> Node:
    node = Node(op, list(inputs))
    node.outputs, node.location = tuple(twin.outputs[0] for twin in nodes), nodes[0].location
    return node


def _can_move(node: Node) -> bool:
    op = node.op
    is_pure = not (op.has_effect or op.may_raise or op.is_host or op.regions or op.symbols())
    return is_pure and len(node.outputs) == 1 and all(x.type.is_static for x in (*node.inputs, *node.outputs))


def _first_twins(region: Region) -> dict[Node, Node]:
    """For each node, the first of its twins."""
    firsts: dict[Node, Node] = {}
    by_form: dict[Hashable, Node] = {}
    for node in region.nodes:
        op = node.op
        if not _can_move(node):
            firsts[node] = node
            continue
        sources = [(firsts[x.node], x.index) if x.node in firsts else x for x in node.inputs]
        kind = op.name if isinstance(op, ops.Constant | ops.Window) else op
        firsts[node] = by_form.setdefault((kind, node.outputs[0].type, *sources), node)
    return firsts


def _worth_batching(firsts: dict[Node, Node]) -> list[list[Node]]:
    """Sets of twins. Those that feed each other are batched together, or not at all."""
    alike: dict[tuple[Node, Op], list[Node]] = {}
    for node, first in firsts.items():
        if _can_move(node) and not is_free(node.outputs[0]):
            alike.setdefault((first, node.op), []).append(node)
    sets = [twins for twins in alike.values() if len(twins) >= _FEWEST_TWINS]
    leaders, classes = {twin: twins[0] for twins in sets for twin in twins}, DisjointSets[Node]()
    for twins in sets:
        classes.join([twins[0], *(leaders[x.node] for x in twins[0].inputs if x.node in leaders)])
    surplus: dict[Node, int] = {}
    for twins in sets:
        mapped = [len(set(column)) > 1 for column in zip(*(twin.inputs for twin in twins))]
        cost, root = twins[0].cost * len(twins), classes[twins[0]]
        surplus[root] = surplus.get(root, 0) + cost * (_LEAST_SHARE * is_thin_product(twins[0], mapped) - 1)
    return [twins for twins in sets if surplus[classes[twins[0]]] > 0]


def _totals(region: Region, leaders: dict[Node, Node]) -> dict[Node, Node]:
    """Stand-ins for the last additions of the sums over twins."""
    uses, found, inner = region.uses(), {}, set[Node]()

    def adds(node: Node | None) -> bool:
        return node is not None and node.op is ops.add and node not in leaders

    for node in reversed(region.nodes):
        if node in inner or not adds(node) or node.outputs[0].dtype == FLOAT16:  # there each rounding shows
            continue
        pending, terms = [*node.inputs[::-1]], dict[Node | Value, list[Value]]()
        while pending:
            x = pending.pop()
            if x.node is not None and adds(x.node) and len(uses[x]) == 1 and x.type == node.outputs[0].type:
                inner.add(x.node)
                pending += x.node.inputs[::-1]
            else:
                terms.setdefault(x.node and leaders.get(x.node) or x, []).append(x)
        if groups := [group for group in terms.values() if len(group) >= _FEWEST_TWINS]:
            order = [*groups, *(group for group in terms.values() if len(group) < _FEWEST_TWINS)]
            found[node] = _stand_in(_Total(list(map(len, groups))), (x for group in order for x in group), [node])
    return found


def _merged(region: Region) -> Region | None:
    if sum(isinstance(node.op, ops.MatMul) for node in region.nodes) < _FEWEST_TWINS:
        return None
    firsts = _first_twins(region)
    if not (sets := _worth_batching(firsts)):
        return None
    leaders = {twin: twins[0] for twins in sets for twin in twins}
    stand_ins = _totals(region, leaders)
    for twins in sets:
        stand_ins[twins[0]] = _stand_in(_Together(twins[0].op), (x for twin in twins for x in twin.inputs), twins)
    early = set(leaders)
    for node in reversed(region.nodes):
        if node in early:
            early.update(x.node for x in node.inputs if x.node in firsts)
    places = {node: place for place, node in enumerate(region.nodes)}
    nodes = sorted(region.nodes, key=lambda node: places[firsts[node] if node in early else node])
    return Region(region.params, [stand_ins.get(n, n) for n in nodes if leaders.get(n, n) is n], region.results)


class _Merge(Rearrange):
    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        # The stack of the rows of a value simplifies to that value.
        if isinstance(op := node.op, _Together):
            count = len(node.outputs)
            columns = [inputs[place :: len(inputs) // count] for place in range(len(inputs) // count)]
            mapped = [len(set(column)) > 1 for column in columns]
            if not any(mapped):
                return [op.op(*(column[0] for column in columns))] * count
            operands = [ops.stack(column) if flag else column[0] for column, flag in zip(columns, mapped)]
            (result,) = batched_op(op.op, operands, mapped, count)
            return [ops.row(result, index) for index in range(count)]
        if isinstance(op, _Total):
            sums = []
            for count in op.counts:
                sums.append(ops.reduce_sum(ops.stack(inputs[:count]), 0))
                inputs = inputs[count:]
            return [functools.reduce(ops.add, [*inputs, *sums])]
        return super().visit(node, inputs)


def batch_twins(program: Region) -> Region:
    return _Merge.apply(_merged, program)
