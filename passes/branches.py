"""Joins branches on one condition, such as an `if` and its derivatives, so that they share what they compute."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jitgraph.ir import ops
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Op
from jitgraph.ir.ops.cond import Cond, cond
from jitgraph.ir.ops.regions import bound_symbols, used_symbols
from jitgraph.passes.simplify import Rearrange

_MOST_BETWEEN = 400  # nodes, which both sides get a copy of


class _Joined(Op):
    """Stands for the nodes of `region`, whose first parameter is the condition."""

    def __init__(self, region: Region) -> None:
        self.region = region


def _is_costly(node: Node) -> bool:
    return any(inner.op.is_expensive for inner in Region([], [node], []).walk())


def _joined(region: Region, branches: Sequence[Node]) -> Region | None:
    """`region` with one stand-in for the `branches` and for what lies on the way from one of them to another."""
    first, last = region.nodes.index(branches[0]), region.nodes.index(branches[-1])
    span, later, needed = region.nodes[first : last + 1], set(branches), set(branches)
    for node in span:
        if any(x.node in later for x in node.inputs):
            later.add(node)
    for node in reversed(span):
        if node in needed:
            needed.update(x.node for x in node.inputs if x.node in later)
    inside = [node for node in span if node in needed]
    between = [node for node in inside if node not in branches]
    if len(between) > _MOST_BETWEEN or any(node.op.regions or node.op.is_expensive for node in between):
        return None
    if any(node.must_run or bound_symbols(node.outputs, used_symbols(node)) for node in later):
        return None
    read = {*region.results, *(x for node in region.nodes if node not in needed for x in node.inputs)}
    params = list(dict.fromkeys(x for node in inside for x in node.inputs if x.node not in needed))
    results = [out for node in inside for out in node.outputs if out in read]
    stand_in = Node(_Joined(Region(params, inside, results)), params)
    stand_in.outputs, stand_in.location = tuple(results), branches[0].location
    middle = [*(n for n in span if n not in later), stand_in, *(n for n in span if n in later and n not in needed)]
    return Region(region.params, [*region.nodes[:first], *middle, *region.nodes[last + 1 :]], region.results)


def _with_joined_branches(region: Region) -> Region | None:
    """Only one condition's branches are joined: others between them would double the code."""
    by_test: dict[Value, list[Node]] = {}
    for node in region.nodes:
        if isinstance(node.op, Cond):
            by_test.setdefault(node.inputs[0], []).append(node)
    options = (_joined(region, nodes) for nodes in by_test.values() if sum(map(_is_costly, nodes)) > 1)
    return next(filter(None, options), None)


class _Join(Rearrange):
    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if not isinstance(op := node.op, _Joined):
            return super().visit(node, inputs)

        def side(holds: bool) -> list[Value]:
            return self.run(op.region, [ops.constant(np.array(holds)), *inputs[1:]])

        return cond(inputs[0], lambda: side(True), lambda: side(False))


def join_branches(program: Region) -> Region:
    return _Join.apply(_with_joined_branches, program)
