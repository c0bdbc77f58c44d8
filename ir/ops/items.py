"""The items of a list that a loop filled lie stacked in one tensor. One that nothing reads has no gradient.

That differs from a gradient of zeros, which would turn an infinite slope into NaN, and would make an optimizer step.
"""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph.ir.graph import Node, Replayer, Value
from jitgraph.ir.ops.elementwise import Elementwise, Marker, add, identity
from jitgraph.ir.ops.indexing import Scatter
from jitgraph.ir.ops.shape import Broadcast, Reshape, broadcast_to, full
from jitgraph.ir.ops.windows import Embed, Slice
from jitgraph.ir.types import ANY, BOOL, DType, TensorType

_DEEPEST = 64


class _Marker(Marker):
    def result_dtype(self, types: Sequence[TensorType]) -> DType:
        return types[-1].dtype

    def expand(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        return inputs[-1:]


def _gradient_of_items(grad: Value, *_: Value) -> Value:
    match grad.node:
        case Node(Embed() as op, [part]):
            return only_at(op(presence_in(part) or full(part.shape, True, BOOL)), grad)
        case Node(Scatter(axis), [Value(node=Node(Broadcast())), index, part]):
            return only_at(
                Scatter(axis, False)(full(grad.shape, False, BOOL), index, full(part.shape, True, BOOL)), grad
            )
    return grad


# Its operand, for one `slice` or `gather` that takes items of a list rather than rows of a tensor.
items = _Marker("items", lambda x: x, ANY, _gradient_of_items, reads="nothing")
# Its second operand: a gradient that exists where the first holds, and is zeros elsewhere.
only_at: Elementwise = _Marker("only_at", lambda at, x: x, ANY, None, lambda d, *_: d, reads="nothing")


def presence_in(grad: Value, reach: int = _DEEPEST) -> Value | None:
    """Which elements of a traced gradient exist; None if all do, or may."""
    node = grad.node
    if node is None or grad.data is not None or not reach:
        return None
    if node.op is only_at:
        return broadcast_to(node.inputs[0], grad.shape)
    if node.op is identity or isinstance(node.op, Reshape | Slice | Embed):
        return (found := presence_in(node.inputs[0], reach - 1)) and node.op(found)
    if node.op is add and (second := presence_in(node.inputs[1], reach // 2)):
        return (first := presence_in(node.inputs[0], reach - 1)) and first | second
    return None
