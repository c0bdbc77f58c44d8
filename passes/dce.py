"""Dead code elimination: nodes, and the results, carries and operands of branches and loops."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from jitgraph.ir import dims
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops.cond import Cond
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.ops.regions import used_symbols


class _Liveness:
    """What some results of a region need. A size needs the value that binds it."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self._binders: dict[dims.Symbol, Value] = {}
        for value in itertools.chain(region.params, *(node.outputs for node in region.nodes)):
            for size in value.shape:
                if not isinstance(size, int) and (symbol := dims.as_symbol(size)) is not None:
                    self._binders.setdefault(symbol, value)

    def slim(self, results: Sequence[Value], deep: bool) -> tuple[list[Node], set[Value]]:
        """The live nodes, and the live values. With `deep`, nodes with regions are replaced by trimmed copies."""
        live, nodes = set(results), []
        for node in reversed(self.region.nodes):
            if live.isdisjoint(node.outputs) and not node.must_run:
                continue
            if deep and isinstance(node.op, Cond | Loop):
                node = _trim(node, [value in live for value in node.outputs])
            nodes.append(node)
            live.update(node.inputs)
            if self._binders:
                live.update(self._binders[symbol] for symbol in used_symbols(node) if symbol in self._binders)
        return nodes[::-1], live


def _pick(values: Iterable[Value], keep: Iterable[bool]) -> list[Value]:
    return list(itertools.compress(values, keep))


def _trim(node: Node, used: list[bool]) -> Node:
    op = node.op
    if isinstance(op, Cond):
        slimmed = [_Liveness(region).slim(_pick(region.results, used), True) for region in op.regions]
        read = [a in slimmed[0][1] or b in slimmed[1][1] for a, b in zip(op.then.params, op.otherwise.params)]
        op = Cond(*(Region(_pick(r.params, read), s[0], _pick(r.results, used)) for r, s in zip(op.regions, slimmed)))
        read = [True, *read]
    else:
        assert isinstance(op, Loop)
        body, count, liveness = op.body, op.carries, _Liveness(op.body)
        kept = used[1:]
        if op.length is None:
            kept[0] = True
        while True:
            nodes, live = liveness.slim(_pick(body.results, kept), True)
            read = [param in live for param in body.params[1:]]
            if all(kept[carry] for carry in range(count) if read[carry]):
                break
            kept[:count] = [a or b for a, b in zip(kept[:count], read)]
        read[:count], used = kept[:count], [True, *kept]
        body = Region(_pick(body.params, [True, *read]), nodes, _pick(body.results, kept))
        op = Loop(body, sum(read[:count]), sum(op.split(read)[1]), op.length, op.reverse, op.role)
    trimmed = Node(op, _pick(node.inputs, read))
    trimmed.outputs, trimmed.location, trimmed.frozen = tuple(_pick(node.outputs, used)), node.location, node.frozen
    trimmed.is_rerun = node.is_rerun
    return trimmed


def prune(program: Region) -> Region:
    """Drop dead nodes at the top level only. The result shares the rest with `program`, which is unchanged."""
    return Region(program.params, _Liveness(program).slim(program.results, False)[0], program.results)


def dce(program: Region) -> Region:
    """Takes `program` apart: pass it a copy of your own."""
    result = Region(program.params, _Liveness(program).slim(program.results, True)[0], program.results)
    for node in result.walk():
        for index, value in enumerate(node.outputs):
            value.node, value.index = node, index
    return result
