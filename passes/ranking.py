"""A short sort, or the start of a long one as in `topk`, becomes an op that native code runs without calling back."""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Op
from jitgraph.ir.ops.sorting import ArgSort, FirstSorted
from jitgraph.ir.replay import Replay

_MOST_KEPT = 64  # each new one is inserted among the others


def _wanted(op: Op, inputs: Sequence[Value]) -> tuple[ArgSort, Value, int] | None:
    """The sort that this op is or slices, what that sorts, and how many of its first positions are needed."""
    match op, [x.node for x in inputs]:
        case ArgSort(axis) as sort, _:
            x, count = inputs[0], inputs[0].shape[axis]
        case ops.Slice(starts, sizes, steps), [Node(ArgSort(axis) as sort, [x])] if steps[axis] == 1:
            count = starts[axis] + sizes[axis]
        case _:
            return None
    if isinstance(count, int) and 0 < count <= _MOST_KEPT and dims.at_most(count, x.shape[axis]):
        return (sort, x, count) if x.dtype.itemsize >= 4 else None
    return None


class _Rewriter(Replay):
    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if node.op.regions or (wanted := _wanted(op := node.op.sized(self), inputs)) is None:
            return super().visit(node, inputs)
        sort, x, count = wanted
        first = FirstSorted(count, sort.descending)(ops.move_axis(x, sort.axis, x.rank - 1))
        order = ops.move_axis(first, x.rank - 1, sort.axis)
        return [order if isinstance(op, ArgSort) else op(order)]


def rank_natively(program: Region) -> Region:
    applies = any(_wanted(node.op, node.inputs) for node in program.walk())
    return _Rewriter().rebuild(program) if applies else program
