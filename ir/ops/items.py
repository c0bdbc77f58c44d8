"""The items of a list that a loop filled lie stacked in one tensor. One that nothing reads has no gradient.

That differs from a gradient of zeros, which would turn an infinite slope into NaN, and would make an optimizer step.
So each item has a tally, a tensor of its shape that goes wherever it goes. The tally's value is never used. Its
gradient counts the reads of the item, and finds the way back through branches and loops as any gradient does.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Replayer, Value, scalar
from jitgraph.ir.op import AxisGroup, Grad, MultiOp, Op, Order, VjpRequest, aligned_axes
from jitgraph.ir.ops.elementwise import Elementwise, Note, add, cast, identity, not_equal
from jitgraph.ir.ops.maybe import dense, guarded
from jitgraph.ir.ops.reduce import reduce_any
from jitgraph.ir.ops.shape import Reshape, broadcast_to, full, sum_to, zeros_like
from jitgraph.ir.ops.windows import Slice
from jitgraph.ir.types import ANY, Array, TensorType

_DEEPEST = 16


@dataclass(frozen=True)
class Item(MultiOp):
    """Gives its operand, which is going into a list, and a tally for it."""

    name = "item"

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        return types[0], types[0]

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        return arrays[0], np.zeros_like(arrays[0])

    def expand(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        return inputs[0], zeros_like(inputs[0])

    def backward(self, request: VjpRequest) -> Sequence[Grad]:
        grad, reads = request.grads.get(0), request.grads.get(1)
        if grad is None or reads is None or (isinstance(reads, Value) and is_all_read(reads)):
            return [grad]
        # A derivative of a derivative may reach an item through the history of a loop, and so without a read.
        grad, zero = dense(grad), scalar(0, request.node.inputs[0].dtype)
        return [guarded(grad, reduce_any(not_equal(dense(reads), zero) | not_equal(grad, zero)), zeroed=True)]

    def has_finite_slopes(self, types: Sequence[TensorType], moving: Sequence[bool]) -> bool:
        return True

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return aligned_axes(x.rank, [x])

    def rearranged(self, order: Order, size: Dim = 1) -> Op:
        return self

    def cost(self, operands: Sequence[TensorType], results: Sequence[TensorType]) -> int:
        return 0


class _Read(Note):
    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        at = _presence_in(grad)
        reads = all_read(out) if at is None else cast(at, out.dtype)
        return sum_to(reads, inputs[0].shape), grad


# Its second operand, items that leave a list; the first is their tally.
read: Elementwise = _Read("read_items", lambda tally, x: x, ANY, None, lambda d, *_: d, reads="nothing")
read.is_linear = False
_everywhere = Note("all_read", lambda x: x, ANY, None)
# Its second operand: the gradient that a caller has for the items of a list, which exists where the first holds.
only_at: Elementwise = Note("only_at", lambda at, x: x, ANY, None, lambda d, *_: d, reads="nothing")


def all_read(tally: Value) -> Value:
    """The gradient of a tally whose items are all read."""
    return _everywhere(full(tally.shape, 1, tally.dtype))


def is_all_read(grad: Value, reach: int = _DEEPEST) -> bool:
    """Whether this is known while tracing, which spares the gradient of each item a flag."""
    match grad.node:
        case Node(op, inputs) if reach and (op in (identity, add) or isinstance(op, Reshape | Slice)):
            return any(is_all_read(x, reach // len(inputs) - (len(inputs) == 1)) for x in inputs)
    return grad.node is not None and grad.node.op is _everywhere


def _presence_in(grad: Value) -> Value | None:
    match grad.node:
        case Node(op, [at, _]) if op is only_at:
            return broadcast_to(at, grad.shape)
        case Node(Reshape() as op, [source]) if grad.data is None:
            return (found := _presence_in(source)) and op(found)
    return None
