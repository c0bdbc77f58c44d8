"""Elementwise mathematics. Functions with real results cast integers to the default float dtype."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph._core import arithmetic
from jitgraph._core.arithmetic import number_as, promote, to_float, to_value
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor, wrap, wrap_copy
from jitgraph._tensor.calling import choose, fresh, method, require_kind, to_values
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import rare
from jitgraph.ir.types import FLOAT64, NUMBERS

__all__ = [
    "abs", "acos", "acosh", "add", "add_n", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "clip", "copysign",
    "cos", "cosh", "deg2rad", "digamma", "divide", "erf", "erfinv", "exp", "expm1", "floor", "floor_divide",
    "floor_mod", "fmax", "fmin", "frac", "heaviside", "hypot", "lerp", "lgamma", "log", "log10", "log1p", "log2",
    "logaddexp", "logit", "maximum", "minimum", "mod", "multiply", "nan_to_num", "neg", "polygamma", "pow",
    "rad2deg", "reciprocal", "remainder", "round", "rsqrt", "scale", "sigmoid", "sign", "sin", "sinh", "sqrt",
    "square", "stanh", "subtract", "tan", "tanh", "trunc",
]  # fmt: skip

Function = Callable[..., Tensor]


def unary(name: str, compute: Callable[[Value], Value], doc: str) -> Function:
    def apply(x: Any) -> Tensor:
        return wrap(compute(to_value(x)))

    apply.__name__, apply.__qualname__, apply.__doc__ = name, name, doc
    return method(apply)


def binary(name: str, compute: Callable[[Any, Any], Tensor], doc: str) -> Function:
    def apply(x: Any, y: Any) -> Tensor:
        return compute(x, y)

    apply.__name__, apply.__qualname__, apply.__doc__ = name, name, doc
    return method(apply)


def _real(name: str, op: Callable[[Value], Value], doc: str) -> Function:
    return unary(name, lambda x: op(to_float(x)), doc)


def _numeric(name: str, op: Callable[[Value], Value], doc: str) -> Function:
    return unary(name, lambda x: op(require_kind(x, NUMBERS, name)), doc)


def _rounding(op: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: op(x) if x.dtype.kind == "f" else ops.identity(x)


def _numeric_pair(name: str, op: Callable[[Value, Value], Value], doc: str) -> Function:
    return binary(name, lambda x, y: wrap(op(*[require_kind(v, NUMBERS, name) for v in promote(x, y, name)])), doc)


def _real_pair(name: str, op: Callable[[Value, Value], Value], doc: str) -> Function:
    return binary(name, lambda x, y: wrap(op(*map(to_float, promote(x, y, name)))), doc)


def is_nan(x: Value) -> Value:
    return ops.not_equal(x, x)


def is_zero(x: Value) -> Value:
    return ops.equal(x, ops.like(x, 0))


def _truncate(x: Value) -> Value:
    return ops.where(x < 0, ops.ceil(x), ops.floor(x))


def _has_sign_bit(x: Value) -> Value:
    return (x < 0) | (1 / x < 0) if x.dtype.kind == "f" else x < 0


def _hypot(x: Value, y: Value) -> Value:
    # Scaling by the larger side keeps the squares from overflowing, and cancels exactly.
    size = ops.stop_gradient(ops.maximum(ops.abs(x), ops.abs(y)))
    unit = ops.where((size > 0) & (size < math.inf), size, ops.like(x, 1))
    return safe_root(ops.power(x / unit, 2) + ops.power(y / unit, 2), 2) * unit


def safe_root(total: Value, degree: float) -> Value:
    """The root that ends a norm. Its slope at 0 is 0, as a norm's is taken to be."""
    zero = is_zero(total)
    positive = ops.where(zero, ops.like(total, 1), total)
    return ops.mask(~zero, ops.sqrt(positive) if degree == 2 else ops.power(positive, 1 / degree))


def _logaddexp(x: Value, y: Value) -> Value:
    larger = x > y
    high, low = ops.where(larger, x, y), ops.where(larger, y, x)
    return high + ops.log1p(ops.exp(ops.mask(~(ops.equal(x, y) & (ops.abs(x) >= math.inf)), low - high)))


abs = _numeric("abs", ops.abs, "The absolute value. Its slope at 0 is 0.")
neg = _numeric("neg", ops.neg, "-x.")
sign = _numeric("sign", ops.sign, "-1, 0 or 1.")
square = _numeric("square", lambda x: x * x, "x * x.")
floor = _numeric("floor", _rounding(ops.floor), "Round down.")
ceil = _numeric("ceil", _rounding(ops.ceil), "Round up.")
trunc = _numeric("trunc", _rounding(_truncate), "Round towards zero.")
frac = _numeric("frac", lambda x: x - _rounding(_truncate)(x), "x - trunc(x).")

reciprocal = _real("reciprocal", lambda x: 1 / x, "1 / x.")
sqrt = _real("sqrt", ops.sqrt, "The square root.")
rsqrt = _real("rsqrt", lambda x: 1 / ops.sqrt(x), "1 / sqrt(x).")
exp = _real("exp", ops.exp, "e to the power x.")
expm1 = _real("expm1", ops.expm1, "exp(x) - 1, accurate near 0.")
log = _real("log", ops.log, "The natural logarithm.")
log1p = _real("log1p", ops.log1p, "log(1 + x), accurate near 0.")
log2 = _real("log2", ops.log2, "The logarithm to base 2.")
log10 = _real("log10", ops.log10, "The logarithm to base 10.")
sin = _real("sin", ops.sin, "The sine, of radians.")
cos = _real("cos", ops.cos, "The cosine, of radians.")
tan = _real("tan", ops.tan, "The tangent, of radians.")
asin = _real("asin", ops.asin, "The inverse sine.")
acos = _real("acos", ops.acos, "The inverse cosine.")
atan = _real("atan", ops.atan, "The inverse tangent.")
sinh = _real("sinh", ops.sinh, "The hyperbolic sine.")
cosh = _real("cosh", ops.cosh, "The hyperbolic cosine.")
tanh = _real("tanh", ops.tanh, "The hyperbolic tangent.")
asinh = _real("asinh", ops.asinh, "The inverse hyperbolic sine.")
acosh = _real("acosh", ops.acosh, "The inverse hyperbolic cosine.")
atanh = _real("atanh", ops.atanh, "The inverse hyperbolic tangent.")
sigmoid = _real("sigmoid", ops.sigmoid, "1 / (1 + exp(-x)).")
erf = _real("erf", ops.erf, "The error function.")
erfinv = _real("erfinv", rare.ErfInv(), "The inverse of the error function.")
lgamma = _real("lgamma", rare.LogGamma(0), "The logarithm of the gamma function's magnitude.")
digamma = _real("digamma", rare.LogGamma(1), "The derivative of `lgamma`.")
deg2rad = _real("deg2rad", lambda x: x * (math.pi / 180), "Degrees as radians.")
rad2deg = _real("rad2deg", lambda x: x * (180 / math.pi), "Radians as degrees.")

multiply = binary("multiply", arithmetic.multiply, "x * y.")
floor_divide = binary("floor_divide", arithmetic.floor_divide, "x // y, rounded down as in Python.")
remainder = binary("remainder", arithmetic.remainder, "x % y, with the sign of y as in Python.")
pow = binary("pow", arithmetic.power, "x ** y.")
mod = floor_mod = remainder
maximum = _numeric_pair("maximum", ops.maximum, "The larger, or NaN if either is. A tie shares the gradient.")
minimum = _numeric_pair("minimum", ops.minimum, "The smaller, or NaN if either is. A tie shares the gradient.")
fmax = _numeric_pair("fmax", lambda x, y: ops.where((x >= y) | is_nan(y), x, y), "The larger, passing over NaN.")
fmin = _numeric_pair("fmin", lambda x, y: ops.where((x <= y) | is_nan(y), x, y), "The smaller, passing over NaN.")
heaviside = _numeric_pair(
    "heaviside",
    lambda x, y: ops.where(is_zero(x), y, ops.where(x < 0, ops.like(x, 0), ops.sign(x))),
    "0 where x < 0, y where x = 0, and 1 where x > 0.",
)
atan2 = _real_pair("atan2", ops.atan2, "The angle of the point whose ordinate is x and whose abscissa is y.")
hypot = _real_pair("hypot", _hypot, "sqrt(x * x + y * y), without overflow.")
logaddexp = _real_pair("logaddexp", _logaddexp, "log(exp(x) + exp(y)), without overflow.")
copysign = _numeric_pair(
    "copysign",
    lambda x, y: ops.where(_has_sign_bit(y), -ops.abs(x), ops.abs(x)),
    "The magnitude of x with the sign of y.",
)


def is_number(item: Any, number: float) -> bool:
    """Whether `item` is this very Python number, and so needs no op."""
    return isinstance(item, int | float) and item == number


@method
def add(x: Any, y: Any, *, alpha: Any = 1) -> Tensor:
    """x + alpha * y."""
    return arithmetic.add(x, y if is_number(alpha, 1) else y * alpha)


@method
def subtract(x: Any, y: Any, *, alpha: Any = 1) -> Tensor:
    """x - alpha * y."""
    return arithmetic.subtract(x, y if is_number(alpha, 1) else y * alpha)


@method
def divide(x: Any, y: Any, *, rounding_mode: str | None = None) -> Tensor:
    """x / y, which is a float for integers too; `rounding_mode` is "floor" or "trunc" for a whole quotient."""
    if choose(rounding_mode, (None, "floor", "trunc"), "rounding_mode") != "trunc":
        return (arithmetic.floor_divide if rounding_mode else arithmetic.divide)(x, y)
    a, b = (require_kind(value, NUMBERS, "divide") for value in promote(x, y, "divide"))
    if a.dtype.kind == "f":
        return wrap(_truncate(a / b))
    down = ops.floor_divide(a, b)
    return wrap(down + ops.cast(((a < 0) ^ (b < 0)) & ~is_zero(ops.mod(a, b)), a.dtype))


@method
def add_n(inputs: Any) -> Tensor:
    """The sum of a list of tensors of one shape."""
    total, *rest = to_values([inputs] if isinstance(inputs, Tensor) else inputs, "add_n")
    for value in rest:
        total = require_kind(total, NUMBERS, "add_n") + ops.conform(value, total.shape, "add_n")
    return fresh(total)


def is_float(number: Any) -> bool:
    """Whether a Python number, staged number or tensor is a float."""
    if isinstance(number, Scalar):
        return number.kind is float
    return to_value(number).dtype.kind == "f" if isinstance(number, Tensor) else isinstance(number, float | np.floating)


def _operand(number: Any, x: Value) -> Value:
    """A number or tensor in the dtype of `x`; one element stands for a number."""
    value = number_as(number, x.dtype)
    return ops.reshape(value, ()) if value.rank and value.type.size == 1 else value


@method
def scale(x: Any, scale: Any = 1.0, bias: Any = 0.0, bias_after_scale: bool = True, act: str | None = None) -> Tensor:
    """x * scale + bias, or (x + bias) * scale, in the dtype of `x`; then "tanh", "sigmoid" or "relu" as `act`."""
    source = value = require_kind(to_value(x), NUMBERS, "scale")
    if source.dtype.kind != "f" and any(
        is_float(n) and not (isinstance(n, float) and n.is_integer()) for n in (scale, bias)
    ):
        value = ops.cast(source, FLOAT64)
    factor = _operand(scale, value)
    if is_number(bias, 0):
        value = value * factor
    else:
        value = value * factor + _operand(bias, value) if bias_after_scale else (value + _operand(bias, value)) * factor
    value = ops.cast(value, source.dtype)
    if choose(act, (None, "tanh", "sigmoid", "relu"), "act") == "relu":
        return wrap(ops.mask(~(value <= 0), value))
    return wrap(value if act is None else (ops.tanh if act == "tanh" else ops.sigmoid)(to_float(value)))


@method
def clip(x: Any, min: Any = None, max: Any = None) -> Tensor:
    """`x` limited to [min, max]. NaN stays, and on a bound the slope is 1."""
    source = value = require_kind(to_value(x), NUMBERS, "clip")
    if value.dtype.kind != "f":
        if is_float(min) or is_float(max):
            value = to_float(value)
        else:  # a bound that the dtype cannot hold would wrap around
            limits = np.iinfo(value.dtype)
            min, max = (sorted([limits.min, n, limits.max])[1] if isinstance(n, int) else n for n in (min, max))
    low, high = (None if bound is None else _operand(bound, value) for bound in (min, max))
    if low is not None and high is not None and not (type(min) is type(max) is float and min <= max):
        ops.check(ops.reduce_all(~(low > high)), ValueError, "clip: max must not be less than min")
    if low is not None:
        value = ops.where(value < low, low, value)
    if high is not None:
        value = ops.where(value > high, high, value)
    return wrap_copy(value, source)


@method
def round(x: Any, decimals: int = 0) -> Tensor:
    """Round to that many decimals; halves go to the even side."""
    value, decimals = require_kind(to_value(x), NUMBERS, "round"), operator.index(decimals)
    if decimals == 0 or (decimals > 0 and value.dtype.kind != "f"):
        return wrap(_rounding(ops.round)(value))
    wide = value if value.dtype.kind == "f" else ops.cast(value, FLOAT64)
    rounded = (
        ops.round(wide * 10.0**decimals) / 10.0**decimals
        if decimals > 0
        else ops.round(wide / 10.0**-decimals) * 10.0**-decimals
    )
    return wrap(ops.cast(rounded, value.dtype))


@method
def nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    """Replace NaN and the infinities; by default these become the largest and the smallest finite number."""
    value = to_value(x)
    if value.dtype.kind != "f":
        return fresh(value)
    largest = float(np.finfo(value.dtype).max)
    finite = ops.where(value > largest, _operand(largest if posinf is None else posinf, value), value)
    finite = ops.where(value < -largest, _operand(-largest if neginf is None else neginf, value), finite)
    return wrap(ops.where(is_nan(value), _operand(nan, value), finite))


@method
def lerp(x: Any, y: Any, weight: Any) -> Tensor:
    """x + weight * (y - x)."""
    start, end = map(to_float, promote(x, y, "lerp"))
    return wrap(start + number_as(weight, start.dtype) * (end - start))


@method
def logit(x: Any, eps: float | None = None) -> Tensor:
    """log(x / (1 - x)), after clipping `x` to [eps, 1 - eps] if `eps` is given."""
    value = to_float(to_value(x if eps is None else clip(x, eps, 1 - eps)))
    return wrap(ops.log(value / (1 - value)))


@method
def stanh(x: Any, scale_a: Any = 0.67, scale_b: Any = 1.7159) -> Tensor:
    """scale_b * tanh(scale_a * x)."""
    return arithmetic.multiply(tanh(arithmetic.multiply(x, scale_a)), scale_b)


@method
def polygamma(x: Any, n: int) -> Tensor:
    """The n-th derivative of `digamma`."""
    if operator.index(n) < 0:
        raise ValueError(f"polygamma: n must not be negative, but is {n}")
    return wrap(rare.LogGamma(operator.index(n) + 1)(to_float(to_value(x))))
