"""Lets a loop append or write a few rows of a table without copying the rest."""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph.ir import ops
from jitgraph.ir.autodiff.tables import is_large, is_row
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.growth import Preallocate, growing_carries
from jitgraph.ir.ops.cond import Cond
from jitgraph.ir.ops.loop import Loop, loop
from jitgraph.ir.types import INT64
from jitgraph.passes.simplify import Simplify, simplify


def _written(value: Value) -> Value:
    """The earliest value of its region that `value` is, apart from writes to parts of it."""
    while (node := value.node) is not None:
        op = node.op
        if op.writes_part or isinstance(op, ops.Reshape):
            value = node.inputs[0]
        elif isinstance(op, Loop) and 0 < value.index <= op.carries:
            value = node.inputs[value.index - 1]
        elif isinstance(op, Cond) and (operand := _tables(op).get(value.index)) is not None:
            value = node.inputs[1 + operand]
        else:
            break
    return value


def _tables(op: Cond) -> dict[int, int]:
    """For each large result that a branch makes by writing to an operand, which operand that is."""
    found: dict[int, int] = {}
    for region in op.regions:
        for index, result in enumerate(region.results):
            if is_large(result) and (source := _written(result)) is not result and source in region.params:
                if source.type == result.type and region.params.index(source) not in found.values():
                    found.setdefault(index, region.params.index(source))
    return found


class _AsLoops(Simplify):
    """A loop updates its carries in place. So a branch that writes becomes two loops, of which one runs once."""

    def __init__(self, branches: dict[Node, dict[int, int]]) -> None:
        super().__init__()
        self._branches = branches

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if not (tables := self._branches.get(node)):
            return super().visit(node, inputs)
        test, *args = inputs
        results: Sequence[Value] = [
            args[tables[out.index]] if out.index in tables else ops.full(map(self.size, out.shape), 0, out.dtype)
            for out in node.outputs
        ]
        for region, runs in zip(node.op.regions, (test, ~test)):

            def body(_: Value, carries: Sequence[Value], rows: Sequence[Value], region: Region = region) -> list[Value]:
                carried = {operand: carries[result] for result, operand in tables.items()}
                return self.run(region, [carried.get(place, x) for place, x in enumerate(args)])

            results = loop(body, results, length=ops.BindDim()(ops.cast(runs, INT64)).shape[0])[1:]
        return results


def rows_read_early(region: Region) -> set[Node]:
    """The reads of a row whose table is also written. Left as views, they would keep the table from being reused."""
    written = {node.inputs[0] for node in region.nodes if node.op.writes_part}
    written.update(x for node in region.nodes if isinstance(op := node.op, Loop) for x in node.inputs[: op.carries])
    return {
        node
        for node in region.nodes
        if node.op.reads_part and node.inputs[0] in written and (node.op.symbols() or len(node.inputs) > 1)
        if node.outputs[0].type.is_static and is_large(node.inputs[0]) and is_row(node.outputs[0], node.inputs[0])
    }


def preallocate(program: Region) -> Region:
    """Appending a row to a carry then costs that row."""
    return simplify(Preallocate().rebuild(program)) if any(map(growing_carries, program.walk())) else program


def write_in_place(program: Region) -> Region:
    repeated = (inner for node in program.walk() if isinstance(node.op, Loop) for inner in node.op.body.walk())
    branches = {
        node: tables
        for node in dict.fromkeys(repeated)
        if isinstance(op := node.op, Cond)
        and [x.type for x in op.then.results] == [x.type for x in op.otherwise.results]
        and (tables := _tables(op))
    }
    return _AsLoops(branches).simplified(program) if branches else program
