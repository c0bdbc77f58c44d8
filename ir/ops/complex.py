"""Between complex numbers and real ones.

The gradient of a complex value is that of its real part plus i times that of its imaginary part, as in Paddle. So the
reverse rule of a holomorphic op multiplies by the conjugate of its derivative.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Replayer, Value
from jitgraph.ir.op import AxisGroup, LinearOp, Op, Order, aligned_axes, leading_axes
from jitgraph.ir.ops import elementwise
from jitgraph.ir.ops.elementwise import cast, conj, equal, like, mask, maximum, power, sqrt, stop_gradient, where
from jitgraph.ir.ops.shape import broadcast_shapes, broadcast_to, transpose, zeros_like
from jitgraph.ir.ops.windows import row, stack
from jitgraph.ir.types import (
    FLOAT32,
    FLOAT64,
    Array,
    DType,
    ShapeError,
    TensorType,
    common_dtype,
    complex_dtype,
    real_dtype,
)


@dataclass(frozen=True)
class AsReal(LinearOp):
    """The real and the imaginary part of each element, along a new last axis."""

    name = "as_real"

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(real_dtype(common_dtype(self.name, [x], "c")), (*x.shape, 2))

    def evaluate(self, x: Array) -> Any:
        return x[..., None].view(real_dtype(x.dtype))

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        return as_complex(grad)

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return leading_axes(x.rank, [x])

    def batch(self, inputs: Sequence[Value], mapped: Sequence[bool], size: Dim) -> Sequence[Value]:
        return self.apply(*inputs)


@dataclass(frozen=True)
class AsComplex(LinearOp):
    """The inverse of `AsReal`."""

    name = "as_complex"

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype not in (FLOAT32, FLOAT64):
            raise TypeError(f"the parts of a complex tensor must be float32 or float64, but got {x}")
        if x.shape[-1:] != (2,):
            raise ShapeError(f"as_complex needs a last axis of size 2, but got {x}")
        return TensorType(complex_dtype(x.dtype), x.shape[:-1])

    def evaluate(self, x: Array) -> Any:
        dtype = self.infer(TensorType(x.dtype, x.shape)).dtype
        return (x if x.strides[-1] == x.itemsize else x.copy()).view(dtype)[..., 0]

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        return as_real(grad)

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return leading_axes(x.rank - 1, [x])

    def batch(self, inputs: Sequence[Value], mapped: Sequence[bool], size: Dim) -> Sequence[Value]:
        return self.apply(*inputs)


as_real, as_complex = AsReal(), AsComplex()


@dataclass(frozen=True)
class Modulus(Op):
    """The distance of each complex number from 0, where its slope is taken to be 0."""

    name = "modulus"

    def infer(self, x: TensorType) -> TensorType:
        return x.with_dtype(real_dtype(common_dtype(self.name, [x], "c")))

    def evaluate(self, x: Array) -> Any:
        return np.abs(x)

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        return (cast(grad, inputs[0].dtype) * _direction(inputs[0], out),)

    def expand(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        re, im = real(inputs[0]), imag(inputs[0])
        is_infinite = (elementwise.abs(re) >= math.inf) | (elementwise.abs(im) >= math.inf)  # even beside a NaN
        return [where(is_infinite, like(re, math.inf), hypot(re, im))]

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return aligned_axes(x.rank, [x])

    def rearranged(self, order: Order, size: Dim = 1) -> Op:
        return self


def make_complex(re: Value, im: Value) -> Value:
    shape = broadcast_shapes("complex", [re.type, im.type])
    return as_complex(stack([broadcast_to(re, shape), broadcast_to(im, shape)], len(shape)))


def safe_root(total: Value, degree: float) -> Value:
    """The root that ends a norm. Its slope at 0 is 0, as a norm's is taken to be."""
    zero = equal(total, like(total, 0))
    positive = where(zero, like(total, 1), total)
    return mask(~zero, sqrt(positive) if degree == 2 else power(positive, 1 / degree))


def hypot(x: Value, y: Value) -> Value:
    # Scaling by the larger side keeps the squares from overflowing, and cancels exactly.
    size = stop_gradient(maximum(elementwise.abs(x), elementwise.abs(y)))
    unit = where((size > 0) & (size < math.inf), size, like(x, 1))
    return safe_root(power(x / unit, 2) + power(y / unit, 2), 2) * unit


# The rest take real values too.


def as_parts(x: Value) -> Value:
    """The real numbers that `x` consists of."""
    return as_real(x) if x.dtype.kind == "c" else x


def from_parts(parts: Value, dtype: DType) -> Value:
    """The inverse of `as_parts`, for a value of `dtype`."""
    return as_complex(parts) if dtype.kind == "c" else parts


def real(x: Value) -> Value:
    return row(as_real(x), 0, x.rank) if x.dtype.kind == "c" else x


def imag(x: Value) -> Value:
    return row(as_real(x), 1, x.rank) if x.dtype.kind == "c" else zeros_like(x)


def adjoint(x: Value) -> Value:
    """The conjugate transpose of each matrix."""
    return conj(transpose(x))


def magnitude(x: Value) -> Value:
    return Modulus()(x) if x.dtype.kind == "c" else elementwise.abs(x)


def squared_magnitude(x: Value) -> Value:
    return power(real(x), 2) + power(imag(x), 2) if x.dtype.kind == "c" else x * x


def direction(x: Value) -> Value:
    """x / |x|, and 0 at 0."""
    return _direction(x, magnitude(x)) if x.dtype.kind == "c" else elementwise.sign(x)


def _direction(x: Value, size: Value) -> Value:
    is_zero = equal(size, like(size, 0))
    divisor = where(is_zero, like(size, 1), size)
    return mask(~is_zero, make_complex(real(x) / divisor, imag(x) / divisor))
