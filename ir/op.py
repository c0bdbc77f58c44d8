"""What ops are written with: `Op` and its kinds, the types that their rules exchange, and helpers for their axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from jitgraph.ir.builder import context
from jitgraph.ir.graph import AxisGroup as AxisGroup
from jitgraph.ir.graph import Node, Value, quiet
from jitgraph.ir.graph import Op as Op
from jitgraph.ir.graph import Order as Order
from jitgraph.ir.graph import Tangents as Tangents
from jitgraph.ir.types import TensorType

T = TypeVar("T")


class Maybe(NamedTuple):
    """A gradient that exists only if `present` holds at run time. Otherwise `value` is garbage, unless `zeroed`."""

    value: Value
    present: Value
    zeroed: bool = False


Grad: TypeAlias = Value | Maybe | None


class VjpRequest(NamedTuple):
    """What the reverse sweep hands to a `MultiOp`."""

    node: Node
    grads: dict[int, Value | Maybe]  # by result index; a result without a gradient is left out
    needs: Sequence[bool]  # by operand
    taps: Sequence[int]  # results whose total gradient is wanted, and which other results are computed from
    totals: dict[Value, Value | Maybe]  # the gradients so far; a rule may take an operand's out, and add to it


class LinearOp(Op):
    """Linear in its one operand, so it is its own forward derivative."""

    is_linear = True

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        raise NotImplementedError

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        return (self.adjoint(grad, inputs[0].type),)

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value | None:
        return None if tangents[0] is None else self(tangents[0])

    def saved(self, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value]:
        return ()


class MultiOp(Op):
    """An op with any number of results: it overrides `result_types`, `evaluate_all` and `backward`."""

    def backward(self, request: VjpRequest) -> Sequence[Grad]:
        """The gradient of each operand, then the total gradient of each tapped result."""
        raise NotImplementedError(f"{self.name} has no derivative")

    def feeds(self, result: int) -> set[int]:
        """The other results that are computed from this one inside the op."""
        return set()

    def apply(self, *inputs: Value) -> Sequence[Value]:
        if context.builder is not None:
            return context.builder.emit(self, self.prepare(inputs))
        if inputs and inputs[0].dtype.kind == "c":
            self.result_types([value.type for value in inputs])
        arrays = quiet.copy().run(self.evaluate_all, [value.array for value in inputs])
        return self.record(inputs, [Value(np.asarray(array)) for array in arrays])

    def record(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Sequence[Value]:
        """Put new concrete `outputs` on the eager tape as the results of this op."""
        flags = [value.requires_grad for value in inputs]
        if context.grad_enabled and any(flags):
            node = Node(self, inputs)
            for index, (value, flows) in enumerate(zip(outputs, self.flow(flags, len(outputs)))):
                if flows:
                    value.node, value.index, value.requires_grad = node, index, True
        return outputs


def aligned_axes(rank: int, types: Sequence[TensorType], skip: Sequence[int] = ()) -> list[AxisGroup]:
    """A group for each axis of a result of `rank` that is not in `skip`, where the operands broadcast to it."""

    def own(x: TensorType, axis: int) -> int | None:
        axis += x.rank - rank
        return axis if axis >= 0 and x.shape[axis] != 1 else None

    return [AxisGroup(axis, tuple(own(x, axis) for x in types)) for axis in range(rank) if axis not in skip]


def leading_axes(count: int, types: Sequence[TensorType]) -> list[AxisGroup]:
    """A group for each of the first `count` axes, which all operands and results share."""
    return [AxisGroup(axis, (axis,) * len(types)) for axis in range(count)]


def reordered(entries: Sequence[T], order: Order, new: T) -> tuple[T, ...]:
    """An attribute with an entry for each axis, for `Op.rearranged`."""
    return tuple(new if axis is None else entries[axis] for axis in order)


def keeps_matrices(order: Order) -> bool:
    """Whether the last two axes stay the last two."""
    rank = sum(axis is not None for axis in order)
    return list(order[-2:]) == [rank - 2, rank - 1]
