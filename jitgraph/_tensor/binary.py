"""Elementwise mathematics on two or more operands, which are broadcast together and promoted to one dtype."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

from jitgraph._api import Section
from jitgraph._arguments import (
    Number,
    Operand,
    fresh,
    require_kind,
    to_values,
)
from jitgraph._core import arithmetic
from jitgraph._core.arithmetic import number_as, promote, to_float, to_value
from jitgraph._core.scalar import Scalar, is_instance
from jitgraph._core.state import expect
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.formulas import has_sign_bit, is_nan, is_zero, log_add_exp, truncate
from jitgraph._tensor.reading import is_number
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import complex as parts
from jitgraph.ir.types import FLOATS, INEXACT, NUMBERS, REAL_NUMBERS

api = Section("Elementwise", "jitgraph")


def _numbers(x: Operand, y: Operand, what: str) -> tuple[Value, Value]:
    a, b = promote(x, y, what)
    return require_kind(a, REAL_NUMBERS, what), b


def _floats(x: Operand, y: Operand, what: str) -> tuple[Value, Value]:
    a, b = promote(x, y, what)
    return require_kind(to_float(a), FLOATS, what), to_float(b)


def _with_alpha(combine: Callable[[object, object], Tensor], x: Operand, y: Operand, alpha: Number) -> Tensor:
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


@api(method=True, in_place=True, aliases="mul")
def multiply(x: Operand, y: Operand) -> Tensor:
    """`x * y`."""
    return arithmetic.multiply(x, y)


@api(method=True, in_place=True, aliases="div")
def divide(x: Operand, y: Operand, *, rounding_mode: Literal["floor", "trunc"] | None = None) -> Tensor:
    """x / y, which is a float for integers too; `rounding_mode` is "floor" or "trunc" for a whole quotient."""
    if rounding_mode != "trunc":
        return (arithmetic.floor_divide if rounding_mode else arithmetic.divide)(x, y)
    a, b = _numbers(x, y, "divide")
    if a.dtype.kind == "f":
        return wrap(truncate(a / b))
    down = ops.floor_divide(a, b)
    return wrap(down + ops.cast(((a < 0) ^ (b < 0)) & ~is_zero(ops.mod(a, b)), a.dtype))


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


@api(method=True, in_place=True)
def lerp(x: Operand, y: Operand, weight: Operand) -> Tensor:
    """x + weight * (y - x)."""
    start, end = map(to_float, promote(x, y, "lerp"))
    return wrap(start + number_as(weight, start.dtype) * (end - start))


@api(method=True)
def add_n(inputs: Tensor | Sequence[Tensor]) -> Tensor:
    """The sum of `inputs`, a list of tensors of one shape."""
    total, *rest = to_values([inputs] if isinstance(inputs, Tensor) else inputs, "add_n")
    for value in rest:
        total = require_kind(total, NUMBERS, "add_n") + ops.conform(value, total.shape, "add_n")
    return fresh(total)
