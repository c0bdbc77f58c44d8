"""Elementwise mathematics on one tensor. Functions with real results cast integers to the default float dtype."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import (
    AsFloat,
    AsInexact,
    Integer,
    Number,
    NumericTensor,
    RealNumericTensor,
    RealTensor,
    fresh,
    is_single,
)
from jitgraph._core import arithmetic
from jitgraph._core.arithmetic import number_as, to_float, widened
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor, value_of, wrap, wrap_copy
from jitgraph._tensor.formulas import is_nan, is_zero, truncate
from jitgraph._tensor.reading import is_float, is_number
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import complex as parts
from jitgraph.ir.types import FLOAT64, INEXACT, INT64

api = Section("Elementwise", "jitgraph")


def _rounded(op: Callable[[Value], Value], x: Value) -> Value:
    return op(x) if x.dtype.kind == "f" else ops.identity(x)


@api(method=True, in_place=True)
def abs(x: NumericTensor) -> Tensor:
    """The magnitude of each element of `x`. Its slope at 0 is 0."""
    return wrap(parts.magnitude(value_of(x)))


@api(method=True, in_place=True)
def neg(x: NumericTensor) -> Tensor:
    """`-x`."""
    return wrap(ops.neg(value_of(x)))


@api(method=True, aliases="sgn")
def sign(x: NumericTensor) -> Tensor:
    """`x / abs(x)`, and 0 at 0: for a real number, -1, 0 or 1."""
    return wrap(parts.direction(value_of(x)))


@api(method=True, in_place=True)
def square(x: NumericTensor) -> Tensor:
    """`x * x`."""
    value = value_of(x)
    return wrap(value * value)


@api(method=True, in_place=True)
def floor(x: RealNumericTensor) -> Tensor:
    """`x` rounded down."""
    return wrap(_rounded(ops.floor, value_of(x)))


@api(method=True, in_place=True)
def ceil(x: RealNumericTensor) -> Tensor:
    """`x` rounded up."""
    return wrap(_rounded(ops.ceil, value_of(x)))


@api(method=True, in_place=True)
def trunc(x: RealNumericTensor) -> Tensor:
    """`x` rounded towards zero."""
    return wrap(_rounded(truncate, value_of(x)))


@api(method=True, in_place=True)
def frac(x: RealNumericTensor) -> Tensor:
    """`x - trunc(x)`."""
    value = value_of(x)
    return wrap(value - _rounded(truncate, value))


@api(method=True, in_place=True)
def reciprocal(x: AsInexact) -> Tensor:
    """`1 / x`."""
    return wrap(1 / value_of(x))


@api(method=True, in_place=True)
def rsqrt(x: AsInexact) -> Tensor:
    """`1 / sqrt(x)`."""
    return wrap(1 / ops.sqrt(value_of(x)))


@api(method=True, in_place=True)
def sqrt(x: AsInexact) -> Tensor:
    """The square root of `x`."""
    return wrap(ops.sqrt(value_of(x)))


@api(method=True, in_place=True)
def exp(x: AsInexact) -> Tensor:
    """e to the power `x`."""
    return wrap(ops.exp(value_of(x)))


@api(method=True, in_place=True)
def expm1(x: AsInexact) -> Tensor:
    """`exp(x) - 1`, accurate near 0."""
    return wrap(ops.expm1(value_of(x)))


@api(method=True, in_place=True)
def log(x: AsInexact) -> Tensor:
    """The natural logarithm of `x`."""
    return wrap(ops.log(value_of(x)))


@api(method=True, in_place=True)
def log1p(x: AsInexact) -> Tensor:
    """`log(1 + x)`, accurate near 0."""
    return wrap(ops.log1p(value_of(x)))


@api(method=True, in_place=True)
def log2(x: AsInexact) -> Tensor:
    """The logarithm of `x` to base 2."""
    return wrap(ops.log2(value_of(x)))


@api(method=True, in_place=True)
def log10(x: AsInexact) -> Tensor:
    """The logarithm of `x` to base 10."""
    return wrap(ops.log10(value_of(x)))


@api(method=True, in_place=True)
def sin(x: AsInexact) -> Tensor:
    """The sine of `x`, which is in radians."""
    return wrap(ops.sin(value_of(x)))


@api(method=True, in_place=True)
def cos(x: AsInexact) -> Tensor:
    """The cosine of `x`, which is in radians."""
    return wrap(ops.cos(value_of(x)))


@api(method=True, in_place=True)
def tan(x: AsInexact) -> Tensor:
    """The tangent of `x`, which is in radians."""
    return wrap(ops.tan(value_of(x)))


@api(method=True, in_place=True)
def asin(x: AsInexact) -> Tensor:
    """The angle whose sine is `x`."""
    return wrap(ops.asin(value_of(x)))


@api(method=True, in_place=True)
def acos(x: AsInexact) -> Tensor:
    """The angle whose cosine is `x`."""
    return wrap(ops.acos(value_of(x)))


@api(method=True, in_place=True)
def atan(x: AsInexact) -> Tensor:
    """The angle whose tangent is `x`."""
    return wrap(ops.atan(value_of(x)))


@api(method=True, in_place=True)
def sinh(x: AsInexact) -> Tensor:
    """The hyperbolic sine of `x`."""
    return wrap(ops.sinh(value_of(x)))


@api(method=True, in_place=True)
def cosh(x: AsInexact) -> Tensor:
    """The hyperbolic cosine of `x`."""
    return wrap(ops.cosh(value_of(x)))


@api(method=True, in_place=True)
def tanh(x: AsInexact) -> Tensor:
    """The hyperbolic tangent of `x`."""
    return wrap(ops.tanh(value_of(x)))


@api(method=True, in_place=True)
def asinh(x: AsInexact) -> Tensor:
    """The inverse hyperbolic sine of `x`."""
    return wrap(ops.asinh(value_of(x)))


@api(method=True, in_place=True)
def acosh(x: AsInexact) -> Tensor:
    """The inverse hyperbolic cosine of `x`."""
    return wrap(ops.acosh(value_of(x)))


@api(method=True, in_place=True)
def atanh(x: AsInexact) -> Tensor:
    """The inverse hyperbolic tangent of `x`."""
    return wrap(ops.atanh(value_of(x)))


@api(method=True, in_place=True)
def sigmoid(x: AsInexact) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return wrap(ops.sigmoid(value_of(x)))


@api(method=True)
def deg2rad(x: AsFloat) -> Tensor:
    """The degrees `x` as radians."""
    return wrap(value_of(x) * (math.pi / 180))


@api(method=True)
def rad2deg(x: AsFloat) -> Tensor:
    """The radians `x` as degrees."""
    return wrap(value_of(x) * (180 / math.pi))


def _within_range(bound: Any, x: Value) -> Any:
    """An integer that the dtype of `x` cannot hold would wrap around."""
    limits = np.iinfo(x.dtype)
    if isinstance(bound, Scalar | Tensor) and x.dtype != INT64:
        held, low, high = (number_as(number, INT64) for number in (bound, limits.min, limits.max))
        return wrap(ops.minimum(ops.maximum(held, low), high))
    return sorted([limits.min, int(bound), limits.max])[1] if isinstance(bound, int | np.integer) else bound


def _operand(number: object, x: Value) -> Value:
    """A number or tensor in the dtype of `x`; one element stands for a number."""
    value = number_as(number, x.dtype)
    if value.rank > x.rank and is_single(value.type.size, "one element stands for a number"):
        return ops.reshape(value, ())
    return ops.reshape(value, ()) if value.rank and value.type.size == 1 else value


@api(method=True, in_place=True)
def scale(
    x: NumericTensor,
    scale: Number = 1.0,
    bias: Number = 0.0,
    bias_after_scale: bool = True,
    act: Literal["tanh", "sigmoid", "relu"] | None = None,
) -> Tensor:
    """`x * scale + bias`, or without `bias_after_scale` `(x + bias) * scale`, in the dtype of `x`; then `act`."""
    source = value = value_of(x)
    if source.dtype.kind not in INEXACT and any(
        is_float(n) and not (isinstance(n, float) and n.is_integer()) for n in (scale, bias)
    ):
        value = ops.cast(source, FLOAT64)
    factor = _operand(scale, value)
    if is_number(bias, 0):
        value = value * factor
    else:
        value = value * factor + _operand(bias, value) if bias_after_scale else (value + _operand(bias, value)) * factor
    value = ops.cast(value, source.dtype)
    if act == "relu":
        return wrap(ops.mask(~(value <= 0), value))
    return wrap(value if act is None else (ops.tanh if act == "tanh" else ops.sigmoid)(to_float(value)))


@api(method=True, in_place=True, aliases="clamp")
def clip(x: RealNumericTensor, min: Number | None = None, max: Number | None = None) -> Tensor:
    """`x` limited to [min, max]. NaN stays, and on a bound the slope is 1."""
    source = value = value_of(x)
    if value.dtype.kind != "f":
        if is_float(min) or is_float(max):
            value = to_float(value)
        else:
            min, max = (_within_range(bound, value) for bound in (min, max))
    low, high = (None if bound is None else _operand(bound, value) for bound in (min, max))
    if low is not None and high is not None and not (type(min) is type(max) is float and min <= max):
        ops.check(ops.reduce_all(~(low > high)), ValueError, "clip: max must not be less than min")
    if low is not None:
        value = ops.where(value < low, low, value)
    if high is not None:
        value = ops.where(value > high, high, value)
    return wrap_copy(value, source)


def _nearest_multiple(x: Value, unit: int) -> Value:
    """The integers `x` rounded exactly to multiples of the even `unit`. One that the dtype cannot hold saturates."""
    limits, wide, half = np.iinfo(x.dtype), ops.cast(x, INT64), unit // 2
    if half > limits.max:
        return ops.zeros_like(x)
    halves = ops.floor_div(wide, ops.like(wide, half))
    count = ops.floor_div(halves + 1, ops.like(wide, 2))
    is_tie = is_zero(wide - halves * half) & ~is_zero(halves & 1)
    count = ops.where(is_tie, count - (count & 1), count)
    rounded = ops.where(count > limits.max // unit, ops.like(wide, limits.max), count * 2 * half)
    return ops.cast(ops.where(count < -(-limits.min // unit), ops.like(wide, limits.min), rounded), x.dtype)


@api(method=True, in_place=True)
def round(x: NumericTensor, decimals: Integer = 0) -> Tensor:
    """`x` rounded to that many `decimals`; halves go to the even side. A complex number's parts are each rounded."""
    value = value_of(x)
    if value.dtype.kind == "c":
        return wrap(parts.as_complex(value_of(round(wrap(parts.as_real(value)), decimals))))
    if decimals == 0 or (decimals > 0 and value.dtype.kind != "f"):
        return wrap(_rounded(ops.round, value))
    if value.dtype.kind != "f":
        return wrap(_nearest_multiple(value, 10 ** min(-decimals, 20)))
    wide = widened(value)
    rounded = (
        ops.round(wide * 10.0**decimals) / 10.0**decimals
        if decimals > 0
        else ops.round(wide / 10.0**-decimals) * 10.0**-decimals
    )
    return wrap(ops.cast(rounded, value.dtype))


@api(method=True, in_place=True)
def nan_to_num(x: RealTensor, nan: Number = 0.0, posinf: Number | None = None, neginf: Number | None = None) -> Tensor:
    """`x` with `nan` for NaN, and `posinf` and `neginf` for the infinities: by default the extreme finite numbers."""
    value = value_of(x)
    if value.dtype.kind != "f":
        return fresh(value)
    largest = float(np.finfo(value.dtype).max)
    finite = ops.where(value > largest, _operand(largest if posinf is None else posinf, value), value)
    finite = ops.where(value < -largest, _operand(-largest if neginf is None else neginf, value), finite)
    return wrap(ops.where(is_nan(value), _operand(nan, value), finite))


@api(method=True, in_place=True)
def logit(x: AsFloat, eps: float | None = None) -> Tensor:
    """log(x / (1 - x)), after clipping `x` to [eps, 1 - eps] if `eps` is given. Above 0.5, `eps` replaces `x`."""
    value = value_of(x if eps is None else clip(clip(x, max=1 - eps), min=eps))
    return wrap(ops.log(value / (1 - value)))


@api(method=True)
def stanh(x: AsInexact, scale_a: Number = 0.67, scale_b: Number = 1.7159) -> Tensor:
    """scale_b * tanh(scale_a * x)."""
    return arithmetic.multiply(tanh(arithmetic.multiply(x, scale_a)), scale_b)
