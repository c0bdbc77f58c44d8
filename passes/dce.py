"""Dead code elimination: nodes, and the results, carries and operands of branches and loops."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence, Set

from jitgraph.ir import dims
from jitgraph.ir.builder import attach_outputs
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Op
from jitgraph.ir.ops.cond import Cond
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.ops.regions import RegionOp, bound_symbols, used_symbols

# By node and used results. Without it, the rounds of nested loops would multiply.
_Trimmed = dict[tuple[Node, tuple[bool, ...]], Node]


class _Liveness:
    """What some results of a region need. A size that is not `outer` needs one of the values that bind it."""

    def __init__(self, region: Region, outer: Set[dims.Symbol], trimmed: _Trimmed) -> None:
        self.region, self._scope, self._trimmed = region, set(outer), trimmed
        self._binds: dict[Node | None, set[dims.Symbol]] = {}  # None stands for the parameters
        for node, values in (None, region.params), *((node, node.outputs) for node in region.nodes):
            if symbols := bound_symbols(values, self._scope):
                self._binds[node] = symbols
                self._scope |= symbols

    def slim(self, results: Sequence[Value], deep: bool) -> tuple[list[Node], set[Value]]:
        """The live nodes, and the live values. With `deep`, nodes with regions are replaced by trimmed stand-ins."""
        live, nodes, named = set(results), [], set[dims.Symbol]()
        for node in reversed(self.region.nodes):
            if node in self._binds:
                _keep_binders(node.outputs, self._binds[node] & named, live)
            if live.isdisjoint(node.outputs) and not node.must_run:
                continue
            if deep and isinstance(node.op, Cond | Loop):
                key = node, tuple(value in live for value in node.outputs)
                if key not in self._trimmed:
                    self._trimmed[key] = _trim(node, list(key[1]), self._scope, self._trimmed)
                node = self._trimmed[key]
            nodes.append(node)
            live.update(node.inputs)
            if self._binds:
                named |= used_symbols(node)
        _keep_binders(self.region.params, self._binds.get(None, set()) & named, live)
        return nodes[::-1], live


def _keep_binders(values: Sequence[Value], symbols: set[dims.Symbol], live: set[Value]) -> None:
    for symbol in dims.in_order(symbols):
        binders = [value for value in values if dims.of(symbol) in value.shape]
        if live.isdisjoint(binders):
            live.add(min(binders, key=lambda value: dims.estimate(value.type.size)))


def _pick(values: Iterable[Value], keep: Iterable[bool]) -> list[Value]:
    return list(itertools.compress(values, keep))


def _trim(node: Node, used: list[bool], scope: Set[dims.Symbol], trimmed: _Trimmed) -> Node:
    op = node.op
    if isinstance(op, Cond):
        slimmed = [_Liveness(region, scope, trimmed).slim(_pick(region.results, used), True) for region in op.regions]
        read = [a in slimmed[0][1] or b in slimmed[1][1] for a, b in zip(op.then.params, op.otherwise.params)]
        op = Cond(*(Region(_pick(r.params, read), s[0], _pick(r.results, used)) for r, s in zip(op.regions, slimmed)))
        read = [True, *read]
    else:
        assert isinstance(op, Loop)
        body, count, liveness = op.body, op.carries, _Liveness(op.body, scope, trimmed)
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
    return _like(node, op, _pick(node.inputs, read), _pick(node.outputs, used))


def _like(node: Node, op: Op, inputs: Sequence[Value], outputs: Sequence[Value] = ()) -> Node:
    copy = Node(op, inputs)
    copy.outputs, copy.location, copy.frozen, copy.is_rerun = tuple(outputs), node.location, node.frozen, node.is_rerun
    return copy


def _renewed(region: Region, depth: int) -> Region:
    """`region` with nodes and values of its own."""
    values = {param: param for param in region.params}
    nodes = []
    for node in region.nodes:
        op = node.op
        if isinstance(op, RegionOp):
            op = op.with_regions([_renewed(inner, depth + 1) for inner in op.regions])
        nodes.append(copy := _like(node, op, [values[x] for x in node.inputs]))
        attach_outputs(copy, [out.type for out in node.outputs], depth)
        for old, new in zip(node.outputs, copy.outputs):
            values[old], new.name = new, old.name
    return Region(region.params, nodes, [values[x] for x in region.results])


def prune(program: Region) -> Region:
    """Drop dead nodes at the top level only. The result shares the rest with `program`."""
    return Region(program.params, _Liveness(program, set(), {}).slim(program.results, False)[0], program.results)


def dce(program: Region) -> Region:
    return _renewed(
        Region(program.params, _Liveness(program, set(), {}).slim(program.results, True)[0], program.results), 1
    )
