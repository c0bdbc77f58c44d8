"""Elementwise mathematics. Functions with real results cast integers to the default float dtype."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import (
    AsFloat,
    AsInexact,
    Integer,
    Number,
    NumericTensor,
    Operand,
    RealNumericTensor,
    RealTensor,
    fresh,
    is_single,
    require_kind,
    to_values,
)
from jitgraph._core import arithmetic
from jitgraph._core.arithmetic import number_as, promote, to_float, to_value
from jitgraph._core.scalar import Scalar, is_instance
from jitgraph._core.state import expect
from jitgraph._core.tensor import Tensor, value_of, wrap, wrap_copy
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import complex as parts
from jitgraph.ir.types import FLOAT64, FLOATS, INEXACT, INT64, NUMBERS, REAL_NUMBERS

api = Section("Elementwise", "jitgraph")


def _numbers(x: Operand, y: Operand, what: str) -> tuple[Value, Value]:
    a, b = promote(x, y, what)
    return require_kind(a, REAL_NUMBERS, what), b


def _floats(x: Operand, y: Operand, what: str) -> tuple[Value, Value]:
    a, b = promote(x, y, what)
    return require_kind(to_float(a), FLOATS, what), to_float(b)


def _rounded(op: Callable[[Value], Value], x: Value) -> Value:
    return op(x) if x.dtype.kind == "f" else ops.identity(x)


def is_nan(x: Value) -> Value:
    return ops.not_equal(x, x)


def is_zero(x: Value) -> Value:
    return ops.equal(x, ops.like(x, 0))


def _truncate(x: Value) -> Value:
    return ops.where(x < 0, ops.ceil(x), ops.floor(x))


def has_sign_bit(x: Value) -> Value:
    return (x < 0) | (1 / x < 0) if x.dtype.kind == "f" else x < 0


def in_reverse_order(x: Value) -> Value:
    """Keys that sort the other way. Negating the least integer would overflow."""
    return -x if x.dtype.kind == "f" else ~x


def log_add_exp(x: Value, y: Value) -> Value:
    larger = x > y
    high, low = ops.where(larger, x, y), ops.where(larger, y, x)
    return high + ops.log1p(ops.exp(ops.mask(~(ops.equal(x, y) & (ops.abs(x) >= math.inf)), low - high)))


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
    return wrap(_rounded(_truncate, value_of(x)))


@api(method=True, in_place=True)
def frac(x: RealNumericTensor) -> Tensor:
    """`x - trunc(x)`."""
    value = value_of(x)
    return wrap(value - _rounded(_truncate, value))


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


@api(method=True, in_place=True, aliases="mul")
def multiply(x: Operand, y: Operand) -> Tensor:
    """`x * y`."""
    return arithmetic.multiply(x, y)


@api(method=True, in_place=True)
def floor_divide(x: Operand, y: Operand) -> Tensor:
    """`x // y`, rounded down as in Python."""
    return arithmetic.floor_divide(x, y)


@api(method=True, in_place=True, aliases="mod floor_mod")
def remainder(x: Operand, y: Operand) -> Tensor:
    """`x % y`, with the sign of `y` as in Python."""
    return arithmetic.remainder(x, y)


@api(method=True, in_place=True)
def pow(x: Operand, y: Operand) -> Tensor:
    """`x ** y`."""
    return arithmetic.power(x, y)


@api(method=True)
def maximum(x: Operand, y: Operand) -> Tensor:
    """The larger of `x` and `y`, or NaN if either is. A tie shares the gradient."""
    return wrap(ops.maximum(*_numbers(x, y, "maximum")))


@api(method=True)
def minimum(x: Operand, y: Operand) -> Tensor:
    """The smaller of `x` and `y`, or NaN if either is. A tie shares the gradient."""
    return wrap(ops.minimum(*_numbers(x, y, "minimum")))


@api(method=True)
def fmax(x: Operand, y: Operand) -> Tensor:
    """The larger of `x` and `y`, passing over NaN."""
    a, b = _numbers(x, y, "fmax")
    return wrap(ops.where((a >= b) | is_nan(b), a, b))


@api(method=True)
def fmin(x: Operand, y: Operand) -> Tensor:
    """The smaller of `x` and `y`, passing over NaN."""
    a, b = _numbers(x, y, "fmin")
    return wrap(ops.where((a <= b) | is_nan(b), a, b))


@api(method=True)
def heaviside(x: Operand, y: Operand) -> Tensor:
    """0 where `x < 0`, `y` where `x == 0`, and 1 where `x > 0`."""
    a, b = _numbers(x, y, "heaviside")
    return wrap(ops.where(is_zero(a), b, ops.where(a < 0, ops.like(a, 0), ops.sign(a))))


@api(method=True)
def atan2(x: Operand, y: Operand) -> Tensor:
    """The angle of the point whose ordinate is `x` and whose abscissa is `y`."""
    return wrap(ops.atan2(*_floats(x, y, "atan2")))


@api(method=True, in_place=True)
def hypot(x: Operand, y: Operand) -> Tensor:
    """`sqrt(x * x + y * y)`, without overflow."""
    return wrap(parts.hypot(*_floats(x, y, "hypot")))


@api(method=True)
def logaddexp(x: Operand, y: Operand) -> Tensor:
    """`log(exp(x) + exp(y))`, without overflow."""
    return wrap(log_add_exp(*_floats(x, y, "logaddexp")))


@api(method=True, in_place=True)
def copysign(x: Operand, y: Operand) -> Tensor:
    """The magnitude of `x` with the sign of `y`."""
    a, b = _numbers(x, y, "copysign")
    return wrap(ops.where(has_sign_bit(b), -ops.abs(a), ops.abs(a)))


def is_number(item: object, number: float) -> bool:
    """Whether `item` is this very Python number, and so needs no op."""
    return isinstance(item, int | float) and item == number


def _with_alpha(combine: Callable[[object, object], Tensor], x: Operand, y: Operand, alpha: Any) -> Tensor:
    """`combine(x, alpha * y)`. An `alpha` of 1 is left out, and so does not widen the dtype of integers."""
    if is_number(alpha, 1):
        return combine(x, y)
    result = combine(x, arithmetic.multiply(y, alpha))
    if isinstance(alpha, Scalar) and is_instance(alpha, (int, float)):
        dtype = to_value(x).dtype
        is_widened = dtype.kind not in INEXACT and dtype != value_of(result).dtype
        if is_widened and not expect(ops.not_equal(alpha.value, ops.like(alpha.value, 1)), "`alpha` is 1"):
            return combine(x, y)
    return result


@api(method=True, in_place=True)
def add(x: Operand, y: Operand, *, alpha: Number = 1) -> Tensor:
    """x + alpha * y."""
    return _with_alpha(arithmetic.add, x, y, alpha)


@api(method=True, in_place=True, aliases="sub")
def subtract(x: Operand, y: Operand, *, alpha: Number = 1) -> Tensor:
    """x - alpha * y."""
    return _with_alpha(arithmetic.subtract, x, y, alpha)


@api(method=True, in_place=True, aliases="div")
def divide(x: Operand, y: Operand, *, rounding_mode: Literal["floor", "trunc"] | None = None) -> Tensor:
    """x / y, which is a float for integers too; `rounding_mode` is "floor" or "trunc" for a whole quotient."""
    if rounding_mode != "trunc":
        return (arithmetic.floor_divide if rounding_mode else arithmetic.divide)(x, y)
    a, b = _numbers(x, y, "divide")
    if a.dtype.kind == "f":
        return wrap(_truncate(a / b))
    down = ops.floor_divide(a, b)
    return wrap(down + ops.cast(((a < 0) ^ (b < 0)) & ~is_zero(ops.mod(a, b)), a.dtype))


@api(method=True)
def add_n(inputs: Tensor | Sequence[Tensor]) -> Tensor:
    """The sum of `inputs`, a list of tensors of one shape."""
    total, *rest = to_values([inputs] if isinstance(inputs, Tensor) else inputs, "add_n")
    for value in rest:
        total = require_kind(total, NUMBERS, "add_n") + ops.conform(value, total.shape, "add_n")
    return fresh(total)


def is_float(number: object) -> bool:
    """Whether a Python number, staged number or tensor is a float."""
    if isinstance(number, Scalar):
        return number.kind is float
    return to_value(number).dtype.kind == "f" if isinstance(number, Tensor) else isinstance(number, float | np.floating)


def _within_range(bound: Any, x: Value) -> Any:
    """An integer that the dtype of `x` cannot hold would wrap around."""
    limits = np.iinfo(x.dtype)
    if isinstance(bound, Scalar) and x.dtype != INT64:
        held, low, high = (number_as(number, INT64) for number in (bound, limits.min, limits.max))
        return Scalar(ops.minimum(ops.maximum(held, low), high))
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


@api(method=True, in_place=True)
def round(x: NumericTensor, decimals: Integer = 0) -> Tensor:
    """`x` rounded to that many `decimals`; halves go to the even side. A complex number's parts are each rounded."""
    value = value_of(x)
    if value.dtype.kind == "c":
        return wrap(parts.as_complex(value_of(round(wrap(parts.as_real(value)), decimals))))
    if decimals == 0 or (decimals > 0 and value.dtype.kind != "f"):
        return wrap(_rounded(ops.round, value))
    wide = value if value.dtype.kind == "f" else ops.cast(value, FLOAT64)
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
def lerp(x: Operand, y: Operand, weight: Operand) -> Tensor:
    """x + weight * (y - x)."""
    start, end = map(to_float, promote(x, y, "lerp"))
    return wrap(start + number_as(weight, start.dtype) * (end - start))


@api(method=True, in_place=True)
def logit(x: AsFloat, eps: float | None = None) -> Tensor:
    """log(x / (1 - x)), after clipping `x` to [eps, 1 - eps] if `eps` is given."""
    value = value_of(x if eps is None else clip(x, eps, 1 - eps))
    return wrap(ops.log(value / (1 - value)))


@api(method=True)
def stanh(x: AsInexact, scale_a: Number = 0.67, scale_b: Number = 1.7159) -> Tensor:
    """scale_b * tanh(scale_a * x)."""
    return arithmetic.multiply(tanh(arithmetic.multiply(x, scale_a)), scale_b)
