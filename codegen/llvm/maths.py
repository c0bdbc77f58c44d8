"""Transcendental functions of float32 and float64 scalars and vectors.

The common ones are inline polynomials; `benchmarks/ulp.py` measures their error. The rest call libm for each lane.
A lane's result never depends on its neighbours or on the vector's width.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

import numpy as np

from jitgraph.codegen.llvm import polynomials
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.polynomials import LN2, PI, PRECISE, fit
from jitgraph.codegen.llvm.registers import F32, F64, I32, Operand, Reg, Type


@dataclass(frozen=True)
class _Format:
    round_to: Callable[[float], float]
    mantissa: int  # stored bits
    bias: int
    exp_range: tuple[float, float]  # outside it exp is 0 or infinite
    saturation: float  # exp(-saturation) is lost beside 1
    exp_degree: int
    log_degree: int
    trig_degree: int
    trig_limit: float  # up to here, three parts of pi/2 reduce the argument exactly enough
    erf_degrees: tuple[int, int]
    erf_limit: float  # erf rounds to 1 from here on

    @property
    def rounder(self) -> float:
        """Adding this rounds to an integer, and leaves that integer in the low bits."""
        return 1.5 * 2.0**self.mantissa

    def split(self, constant: Decimal, parts: int) -> list[float]:
        """Floats whose exact sum is nearly `constant`."""
        pieces = []
        for _ in range(parts):
            pieces.append(self.round_to(float(constant)))
            constant = PRECISE.subtract(constant, Decimal(pieces[-1]))
        return pieces


_FORMATS = {
    32: _Format(lambda x: float(np.float32(x)), 23, 127, (-104.0, 89.0), 20.0, 4, 2, 3, 1e5, (6, 6), 4.0),
    64: _Format(float, 52, 1023, (-746.0, 710.0), 40.0, 10, 6, 6, 1e9, (12, 16), 6.0),
}
_EXP_RADIUS = 0.3467  # ln(2) / 2, with room for rounding
_LOG_RADIUS_SQUARED = 0.02944  # of s = (m - 1) / (m + 1), for m between 1/sqrt(2) and sqrt(2)
_TRIG_RADIUS_SQUARED = 0.64
_LN2_HIGH = 0.693145751953125  # so few bits that its product with any exponent is exact
_LN2_LOW = float(PRECISE.subtract(LN2, Decimal(_LN2_HIGH)))


def _format(x: Reg) -> _Format:
    return _FORMATS[x.type.bits]


def _bits(e: Emitter, x: Reg) -> Reg:
    return e.cast("bitcast", x, x.type.as_integer)


def _horner(e: Emitter, x: Reg, coefficients: Sequence[float]) -> Reg:
    total = e.constant(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = e.multiply_add(total, x, coefficient)
    return total


def _at_most(e: Emitter, x: Reg, bound: float) -> Reg:
    return e.select(x > bound, bound, x)  # unlike minnum, this keeps NaN


def _at_least(e: Emitter, x: Reg, bound: float) -> Reg:
    return e.select(x < bound, bound, x)


# exp and its relatives


def _reduce_by_ln2(e: Emitter, x: Reg) -> tuple[Reg, Reg, Reg]:
    """n plus the rounder, n itself, and x - n * _LN2_HIGH, which is exact."""
    shifted = e.multiply_add(x, 1 / math.log(2), _format(x).rounder)
    n = shifted - _format(x).rounder
    return shifted, n, e.multiply_add(n, -_LN2_HIGH, x)


def _exp_tail(e: Emitter, r: Reg, degree: int | None = None) -> Reg:
    return _horner(e, r, fit(polynomials.exp_tail, -_EXP_RADIUS, _EXP_RADIUS, degree or _format(r).exp_degree))


def _expm1_near_zero(e: Emitter, r: Reg, degree: int | None = None) -> Reg:
    return e.multiply_add(r * r, _exp_tail(e, r, degree), r)


def _power_of_two(e: Emitter, exponent: Reg, type: Type, offset: int = 0) -> Reg:
    """2 ** (exponent + offset). Only the low bits of the integer `exponent` count."""
    format = _FORMATS[type.bits]
    return e.cast("bitcast", (exponent + (format.bias + offset)) << format.mantissa, type)


def _scale(e: Emitter, x: Reg, shifted: Reg, n: Reg) -> Reg:
    """x * 2**n, overflowing and underflowing as the exact product would."""
    type = x.type
    if e.target.has("avx512f") and type.lanes * type.bits > 512 and type.lanes.bit_count() == 1:
        halves = range(type.lanes // 2), range(type.lanes // 2, type.lanes)
        low, high = (_scale(e, *[e.shuffle(v, v, lanes) for v in (x, shifted, n)]) for lanes in halves)
        return e.shuffle(low, high, range(type.lanes))
    if e.target.has("avx512f") and type.lanes * type.bits == 512:
        name = f"llvm.x86.avx512.mask.scalef.{'ps' if type.bits == 32 else 'pd'}.512"
        return e.instruction(type, f"call {type} @{name}({{}}, {{}}, {type} poison, i{type.lanes} -1, i32 4)", x, n)
    whole = _bits(e, shifted)
    half = e.binary("lshr", whole, 1)
    return x * _power_of_two(e, half, type) * _power_of_two(e, whole - half, type)


def _exp_in_range(e: Emitter, x: Reg, degree: int | None = None) -> Reg:
    shifted, n, high = _reduce_by_ln2(e, x)
    return _scale(e, _expm1_near_zero(e, e.multiply_add(n, -_LN2_LOW, high), degree) + 1.0, shifted, n)


def _clamp_for_exp(e: Emitter, x: Reg) -> Reg:
    low, high = _format(x).exp_range
    return _at_least(e, _at_most(e, x, high), low)


def exp(e: Emitter, x: Reg) -> Reg:
    return _exp_in_range(e, _clamp_for_exp(e, x))


def expm1(e: Emitter, x: Reg) -> Reg:
    format = _format(x)
    shifted, n, high = _reduce_by_ln2(e, _at_least(e, _at_most(e, x, format.exp_range[1]), -format.saturation))
    small = _expm1_near_zero(e, e.multiply_add(n, -_LN2_LOW, high), format.exp_degree + 1)
    half = _power_of_two(e, _bits(e, shifted), x.type, -1)  # 2**n itself may overflow when the result does not
    return e.select(e.intrinsic("fabs", x) < 1e-20, x, e.multiply_add(half, small, half - 0.5) * 2.0)


def tanh(e: Emitter, x: Reg) -> Reg:
    """h / (h + 1), where h = expm1(2|x|) / 2. The factors of two and the exponent's bias hide in the constants."""
    format = _format(x)
    size = _at_most(e, e.intrinsic("fabs", x), format.saturation / 2)
    shifted = e.multiply_add(size, 2 / math.log(2), format.rounder + format.bias)
    n = shifted - (format.rounder + format.bias)
    # One part of ln 2 is enough with FMA: its error grows with n, but the quotient's sensitivity shrinks faster.
    r = size
    for part in [math.log(2)] if e.target.has_fma else [_LN2_HIGH, _LN2_LOW]:
        r = e.multiply_add(n, -part / 2, r)
    coefficients = fit(polynomials.exp_tail, -_EXP_RADIUS, _EXP_RADIUS, format.exp_degree)
    tail = _horner(e, r, [coefficient * 2 ** (power + 1) for power, coefficient in enumerate(coefficients)])
    scale = _power_of_two(e, _bits(e, shifted), x.type, -format.bias)
    h = e.multiply_add(scale, e.multiply_add(r * r, tail, r), e.multiply_add(scale, 0.5, -0.5))
    return e.intrinsic("copysign", h / (h + 1.0), x)


def sigmoid(e: Emitter, x: Reg) -> Reg:
    small = _exp_in_range(e, _at_least(e, -e.intrinsic("fabs", x), _format(x).exp_range[0]))
    return e.select(x < 0.0, small, 1.0) / (small + 1.0)


def erf(e: Emitter, x: Reg) -> Reg:
    format = _format(x)
    size = _at_most(e, e.intrinsic("fabs", x), format.erf_limit)
    near_degree, far_degree = format.erf_degrees
    near = e.multiply_add(size, _horner(e, size * size, fit(polynomials.erf_tail, 0, 1, near_degree)), size)
    coefficients = fit(polynomials.scaled_erfc, 1 / (1 + format.erf_limit) - 1 / 3, 1 / 6, far_degree)
    far = e.multiply_add(-_exp_in_range(e, -size * size), _horner(e, 1.0 / (size + 1.0) - 1 / 3, coefficients), 1.0)
    return e.intrinsic("copysign", e.select(size < 1.0, near, far), x)


# log and its relatives


def _decompose(e: Emitter, x: Reg) -> tuple[Reg, Reg]:
    """k and f such that a positive, finite x is 2**k * (1 + f), with 1 + f between 1/sqrt(2) and sqrt(2)."""
    format = _format(x)
    is_subnormal = x < 2.0 ** (1 - format.bias)
    bits = _bits(e, e.select(is_subnormal, x * 2.0**format.mantissa, x))
    lowest = _bits(e, e.constant(x.type, math.sqrt(0.5)))
    exponent = (bits - lowest) >> format.mantissa
    mantissa = e.cast("bitcast", bits - (exponent << format.mantissa), x.type)
    k = e.cast("sitofp", e.cast("trunc", exponent, I32), x.type)
    return e.select(is_subnormal, k - format.mantissa, k), mantissa - 1.0


def _log1p_beyond_linear(e: Emitter, f: Reg, degree: int | None = None) -> Reg:
    """log(1 + f) - f. Keeping the exact f apart leaves rounding errors only in this much smaller term."""
    s = f / (f + 2.0)
    square = s * s
    tail = _horner(e, square, fit(polynomials.atanh_tail, 0, _LOG_RADIUS_SQUARED, degree or _format(f).log_degree))
    half_square = f * f * 0.5
    return e.multiply_add(s, e.multiply_add(square, tail, half_square), -half_square)


def _with_log_limits(e: Emitter, x: Reg, result: Reg) -> Reg:
    outside = e.select(x.equals(0.0), e.constant(x.type, -math.inf), math.nan)
    return e.select(x > 0.0, e.select(x < math.inf, result, x), outside)


def _log_plus(e: Emitter, x: Reg, correction: Reg | None, degree: int | None = None) -> Reg:
    k, f = _decompose(e, x)
    small = _log1p_beyond_linear(e, f, degree)
    small = e.multiply_add(k, _LN2_LOW, small if correction is None else small + correction)
    return _with_log_limits(e, x, e.multiply_add(k, _LN2_HIGH, f + small))


def log(e: Emitter, x: Reg) -> Reg:
    return _log_plus(e, x, None)


def log1p(e: Emitter, x: Reg) -> Reg:
    rounded = x + 1.0
    return e.select(x.equals(0.0), x, _log_plus(e, rounded, (x - (rounded - 1.0)) / rounded))


def log2(e: Emitter, x: Reg) -> Reg:
    k, f = _decompose(e, x)
    return _with_log_limits(e, x, e.multiply_add(f + _log1p_beyond_linear(e, f), 1 / math.log(2), k))


def _add_exactly(a: Reg, b: Reg) -> tuple[Reg, Reg]:
    """The rounded sum and its error. `a` must be zero or the larger."""
    total = a + b
    return total, (a - total) + b


def _multiply_exactly(e: Emitter, a: Reg, b: Operand) -> tuple[Reg, Reg]:
    product = a * b
    return product, e.intrinsic("fma", a, b, -product)


def _log_in_two_parts(e: Emitter, x: Reg) -> tuple[Reg, Reg]:
    """log(x) of a float64 to about 64 bits, since pow multiplies its error by up to 700."""
    k, f = _decompose(e, x)
    divisor, divisor_low = _add_exactly(e.constant(x.type, 2.0), f)
    s = f / divisor
    s_low = (e.intrinsic("fma", -s, divisor, f) - s * divisor_low) / divisor
    square, square_low = _multiply_exactly(e, s, s)
    cube, cube_low = _multiply_exactly(e, square, s)
    two_thirds, two_thirds_low = _format(x).split(PRECISE.divide(2, 3), 2)
    cubic, cubic_low = _multiply_exactly(e, cube, two_thirds)
    far_tail = _horner(e, square, fit(polynomials.atanh_far_tail, 0, _LOG_RADIUS_SQUARED, 7))
    low = cubic_low + (cube_low + square_low * s) * two_thirds + cube * (two_thirds_low + square * far_tail)
    low = low + s_low * 2.0 / (1.0 - square)
    total = k * _LN2_HIGH
    ln2_middle, ln2_last = _format(x).split(PRECISE.subtract(LN2, Decimal(_LN2_HIGH)), 2)
    for term in (s + s, cubic):
        total, error = _add_exactly(total, term)
        low = low + error
    middle, middle_low = _multiply_exactly(e, k, ln2_middle)
    total, error = _add_exactly(total, middle)
    total, low = _add_exactly(total, low + (error + (middle_low + k * ln2_last)))
    return _with_log_limits(e, x, total), low


def _positive_power(e: Emitter, x: Reg, y: Reg) -> Reg:
    if x.type.bits == 32:
        exponent = e.cast("fpext", y, F64) * _log_plus(e, e.cast("fpext", x, F64), None, degree=4)
        return e.cast("fptrunc", _exp_in_range(e, _clamp_for_exp(e, exponent), degree=6), F32)
    logarithm, logarithm_low = _log_in_two_parts(e, x)
    exponent, low = _multiply_exactly(e, y, logarithm)
    low = e.select(e.intrinsic("fabs", exponent) < 1000.0, e.multiply_add(y, logarithm_low, low), 0.0)
    shifted, n, high = _reduce_by_ln2(e, _clamp_for_exp(e, exponent))
    r, r_low = _add_exactly(high, e.multiply_add(n, -_LN2_LOW, low))
    # Rounding only once, at the end, makes powers such as 3 ** 2 exact.
    linear, error = _add_exactly(e.constant(x.type, 1.0), r)
    rest = e.multiply_add(r * r, _exp_tail(e, r), e.multiply_add(r_low, linear, error))
    return _scale(e, linear + rest, shifted, n)


def power(e: Emitter, base: Reg, exponent: Reg) -> Reg:
    x, y = e.unify(base, exponent)
    if x.type.bits == 64 and not e.target.has_fma:
        return _by_libm("pow", e, x, y)
    size = e.intrinsic("fabs", x)
    result = _positive_power(e, size, y)
    result = e.select(y.equals(0.0) | x.equals(1.0) | (size.equals(1.0) & y.equals(y)), 1.0, result)
    is_integer = e.intrinsic("trunc", y).equals(y)
    is_odd = is_integer & e.intrinsic("trunc", y * 0.5).differs(y * 0.5)
    result = e.select(is_odd, e.intrinsic("copysign", result, x), result)
    return e.select((x < 0.0) & (x > -math.inf) & ~is_integer, math.nan, result)


# Trigonometry, and the rest


def _sine(name: str, quarter_turns: int, e: Emitter, x: Reg) -> Reg:
    """sin(x + quarter_turns * pi/2)"""
    if not e.target.has_fma:
        return _by_libm(name, e, x)
    format = _format(x)
    shifted = e.multiply_add(x, 2 / math.pi, format.rounder)
    n, r = shifted - format.rounder, x
    for part in format.split(PRECISE.divide(PI, 2), 3):
        r = e.intrinsic("fma", n, -part, r)
    square = r * r
    sin_tail, cos_tail = (
        _horner(e, square, fit(tail, 0, _TRIG_RADIUS_SQUARED, format.trig_degree))
        for tail in (polynomials.sin_tail, polynomials.cos_tail)
    )
    quadrant = _bits(e, shifted) + quarter_turns
    sine = e.select(x.equals(0.0), x, e.multiply_add(r * square, sin_tail, r))
    value = e.select((quadrant & 1).equals(0), sine, e.multiply_add(square, cos_tail, 1.0))
    result = e.variable(e.select((quadrant & 2).equals(0), value, -value))
    is_huge = e.intrinsic("fabs", x) > format.trig_limit
    with e.when(e.any_lane(is_huge)):
        result.set(e.select(is_huge, _by_libm(name, e, x), result.get()))
    return result.get()


def _by_libm(name: str, e: Emitter, *operands: Reg) -> Reg:
    values = e.unify(*operands)
    type = values[0].type
    helper = f"{name}.lanes.{type.suffix}"
    if not e.has_function(helper):
        with e.function(helper, [type] * len(values), type) as vectors:
            result = e.variable(vectors[0])
            with e.loop(0, type.lanes) as lane:
                scalars = [e.extract(vector, lane) for vector in vectors]
                value = e.call(type.scalar, name + "f" if type.bits == 32 else name, *scalars)
                result.set(e.insert(result.get(), lane, value))
            e.leave(result.get())
    return e.call(type, helper, *values)


_LIBM = ("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh", "log10", "fmod")

FUNCTIONS: dict[str, Callable[..., Reg]] = {
    **{function.__name__: function for function in (exp, expm1, tanh, sigmoid, erf, log, log1p, log2)},
    "pow": power,
    "sin": partial(_sine, "sin", 0),
    "cos": partial(_sine, "cos", 1),
    **{name: partial(_by_libm, name) for name in _LIBM},
}

# Roughly how many vector instructions each one is worth, for cost models.
COSTS = {
    **{"exp": 14, "expm1": 20, "tanh": 20, "sigmoid": 20, "erf": 36, "log": 30, "log1p": 36, "log2": 28},
    **{"pow": 110, "sin": 28, "cos": 28},
    **dict.fromkeys(_LIBM, 800),
}
