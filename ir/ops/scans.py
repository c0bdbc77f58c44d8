"""Running sums and products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.op import AxisGroup, LinearOp, Op, Order, Tangents, aligned_axes
from jitgraph.ir.ops.elementwise import conj, equal, mask
from jitgraph.ir.ops.shape import full, or_zeros, positions
from jitgraph.ir.ops.windows import concat, flip, slice_axis
from jitgraph.ir.types import (
    INT64,
    NUMBERS,
    Array,
    ShapeError,
    TensorType,
    common_dtype,
    replace_axis,
    require_axis,
)


@dataclass(frozen=True)
class CumSum(LinearOp):
    """Floats are accumulated in float64."""

    axis: int
    reverse: bool = False
    name = "cumsum"

    def infer(self, x: TensorType) -> TensorType:
        require_axis(self.name, self.axis, x)
        common_dtype(self.name, [x], NUMBERS)
        return x

    def evaluate(self, x: Array) -> Array:
        flipped = (self.axis,) if self.reverse else ()
        total = np.cumsum(
            np.flip(x, flipped), self.axis, {"f": "float64", "c": "complex128"}.get(x.dtype.kind, x.dtype)
        )
        return np.flip(total.astype(x.dtype, copy=False), flipped)

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        return CumSum(self.axis, not self.reverse)(grad)

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return aligned_axes(x.rank, [x], [self.axis])

    def rearranged(self, order: Order, size: Dim = 1) -> Op:
        return CumSum(order.index(self.axis), self.reverse)


@dataclass(frozen=True)
class Recurrence(Op):
    """y[0] = b[0] and y[i] = a[i] * y[i - 1] + b[i]: the closure of `cumprod` under differentiation."""

    axis: int
    reverse: bool = False
    name = "recurrence"

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        require_axis(self.name, self.axis, a)
        common_dtype(self.name, [a, b], NUMBERS)
        if a != b:
            raise ShapeError(f"recurrence: {a} and {b} must have one shape")
        return a

    def evaluate(self, a: Array, b: Array) -> Array:
        out = b.copy()
        factors, rows = (np.moveaxis(array, self.axis, 0)[:: -1 if self.reverse else 1] for array in (a, out))
        for i in range(1, len(rows)):
            rows[i] += factors[i] * rows[i - 1]
        return out

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        back = Recurrence(self.axis, not self.reverse)(shifted(conj(inputs[0]), self.axis, not self.reverse, 0), grad)
        return back * shifted(conj(out), self.axis, self.reverse, 0) if needs[0] else None, back

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value:
        (driven,) = or_zeros(tangents[1:], inputs[1:])
        if tangents[0] is not None:
            driven = driven + tangents[0] * shifted(out, self.axis, self.reverse, 0)
        return self(inputs[0], driven)

    def axis_groups(self, a: TensorType, b: TensorType) -> Sequence[AxisGroup]:
        return aligned_axes(a.rank, [a, b], [self.axis])

    def rearranged(self, order: Order, size: Dim = 1) -> Op:
        return Recurrence(order.index(self.axis), self.reverse)


def cumprod(x: Value, axis: int, reverse: bool = False) -> Value:
    if reverse:
        return flip(cumprod(flip(x, axis), axis), axis)
    return Recurrence(axis)(x, mask(equal(positions(x.shape, axis), scalar(0, INT64)), x))


def shifted(x: Value, axis: int, reverse: bool, fill: float) -> Value:
    """`x` one step later in the direction of a scan."""
    edge = full(replace_axis(x.shape, axis, 1), fill, x.dtype)
    return slice_axis(concat([x, edge] if reverse else [edge, x], axis), axis, int(reverse), x.shape[axis])
