"""Elementwise primitives. Operands have one dtype, and broadcast as in NumPy."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph.ir import special
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import OPS, Replayer, Value, ValueOrNumber, scalar
from jitgraph.ir.op import AxisGroup, LinearOp, Op, Order, Tangents, aligned_axes
from jitgraph.ir.ops.shape import broadcast_shapes, broadcast_to, stretch, sum_to, with_sample_rank, zeros_like
from jitgraph.ir.ops.source import known_array
from jitgraph.ir.types import (
    ANY,
    BITS,
    BOOL,
    FLOATS,
    INEXACT,
    INT64,
    INTEGERS,
    NUMBERS,
    REAL_NUMBERS,
    REALS,
    Array,
    DType,
    ShapeError,
    TensorType,
    common_dtype,
)

Partial = Callable[..., Value]


class Elementwise(Op):
    """`partials[i](d, out, *operands)` is d times the derivative by operand i; it serves both modes.

    `reads` says what the partials look at: "operands", "others" (than the one differentiated), "result" or "nothing".
    """

    is_elementwise = True

    def __init__(
        self,
        name: str,
        evaluate: Callable[..., Any],
        kinds: str,
        *partials: Partial | None,
        reads: str = "operands",
        result: DType | None = None,
    ) -> None:
        self.name, self.kinds, self.partials, self.reads, self.result = name, kinds, partials, reads, result
        self.evaluate = evaluate  # type: ignore[method-assign]
        self.differentiable = any(partials)
        self.is_linear = reads == "nothing" and _flat not in partials
        OPS[name] = lambda: self

    def __repr__(self) -> str:
        return self.name

    def prepare(self, inputs: Sequence[Value]) -> Sequence[Value]:
        if all(isinstance(size, int) for x in inputs for size in x.shape):
            return inputs
        shape = broadcast_shapes(self.name, [x.type for x in inputs])
        return [stretch(x, shape) for x in inputs]

    def result_dtype(self, types: Sequence[TensorType]) -> DType:
        dtype = common_dtype(self.name, types, self.kinds)
        return dtype if self.result is None else self.result

    def infer(self, *types: TensorType) -> TensorType:
        if len(types) != len(self.partials):
            raise TypeError(f"{self.name} takes {len(self.partials)} operands, but got {len(types)}")
        shape = types[0].shape
        if any(type.shape != shape and type.shape for type in types):
            shape = broadcast_shapes(self.name, types)
            if any(size not in (1, full) for type in types for size, full in zip(type.shape[::-1], shape[::-1])):
                raise ShapeError(f"{self.name}: the sizes of {list(types)} are not known to agree")
        return TensorType(self.result_dtype(types), shape)

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        if out.dtype.kind not in INEXACT:
            return ()
        is_conjugated = out.dtype.kind == "c" and self.reads != "nothing"  # the others have real slopes
        if is_conjugated:
            grad = conjugate(grad)
        grads: list[Value | None] = []
        for x, need, partial in zip(inputs, needs, self.partials):
            result = partial(grad, out, *inputs) if need and partial else None
            grads.append(result if result is None or result.shape == x.shape else sum_to(result, x.shape))
        return [part and conjugate(part) for part in grads] if is_conjugated else grads

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value | None:
        terms = [partial(d, out, *inputs) for d, partial in zip(tangents, self.partials) if d is not None and partial]
        return broadcast_to(functools.reduce(add, terms), out.shape) if terms else None

    def is_linear_in(self, inputs: Sequence[Value], moving: Sequence[bool]) -> bool:
        if self is mul or self is div:
            return inputs[0].dtype.kind in "fc" and not moving[1] or (self is mul and not moving[0])
        if self is where:  # with zeros on one side
            zeros = [x.node is not None and (a := known_array(x)) is not None and not a.any() for x in inputs[1:]]
            return not moving[0] and all(flag or zero for flag, zero in zip(moving[1:], zeros))
        return super().is_linear_in(inputs, moving)

    def has_finite_slopes(self, types: Sequence[TensorType], moving: Sequence[bool]) -> bool:
        return self.reads in ("nothing", "others") or self in _GENTLE or (self is div and not moving[1])

    def axis_groups(self, *types: TensorType) -> Sequence[AxisGroup]:
        return aligned_axes(max(x.rank for x in types), types)

    def rearranged(self, order: Order, size: Dim = 1) -> Op:
        return self

    def batch(self, inputs: Sequence[Value], mapped: Sequence[bool], size: Dim) -> Sequence[Value]:
        rank = max(x.rank - flag for x, flag in zip(inputs, mapped))
        return [self(*[with_sample_rank(x, rank) if flag else x for x, flag in zip(inputs, mapped)])]

    def saved(self, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value]:
        if self.reads == "others":
            return [x for x, need in zip(inputs, needs[::-1]) if need]
        return inputs if self.reads == "operands" else (out,) if self.reads == "result" else ()


class Marker(Elementwise):
    """Gives its last operand, and tells derivatives something."""

    def batch(self, inputs: Sequence[Value], mapped: Sequence[bool], size: Dim) -> Sequence[Value]:
        last = inputs[-1] if mapped[-1] else broadcast_to(inputs[-1], (size, *inputs[-1].shape))
        return super().batch([*inputs[:-1], last], [*mapped[:-1], True], size)


class Note(Marker):
    """A marker that is gone once the derivatives have been built."""

    def result_dtype(self, types: Sequence[TensorType]) -> DType:
        return types[-1].dtype

    def expand(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        return inputs[-1:]


class _Where(Elementwise):
    def result_dtype(self, types: Sequence[TensorType]) -> DType:
        common_dtype("the condition of where", types[:1], "b")
        return common_dtype(self.name, types[1:])


@dataclass(frozen=True)
class Cast(LinearOp):
    """To an integer: truncates, saturates at the ends of int64, then wraps; NaN gives 0.

    From complex to a real number: the real part.
    """

    dtype: DType
    name = "cast"
    is_elementwise = True

    def infer(self, x: TensorType) -> TensorType:
        return x.with_dtype(self.dtype)

    def evaluate(self, x: Array) -> Array:
        if x.dtype.kind == "c" and self.dtype.kind in REAL_NUMBERS:
            x = x.real
        if x.dtype.kind == "f" and self.dtype.kind in INTEGERS:
            x = special.saturate(x)
        return x.astype(self.dtype)

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        return cast(grad, x.dtype)

    def is_linear_in(self, inputs: Sequence[Value], moving: Sequence[bool]) -> bool:
        return False  # it rounds

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return aligned_axes(x.rank, [x])

    def rearranged(self, order: Order, size: Dim = 1) -> Op:
        return self


def cast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else Cast(dtype)(x)


def conj(x: Value) -> Value:
    return conjugate(x) if x.dtype.kind == "c" else x


def like(x: Value, operand: ValueOrNumber) -> Value:
    """`operand`, as a scalar of x's dtype if it is a number."""
    return operand if isinstance(operand, Value) else scalar(operand, x.dtype)


def mask(keep: Value, x: Value) -> Value:
    """`x` where `keep` holds, and zero elsewhere."""
    return where(keep, x, scalar(0, x.dtype))


def _same(d: Value, *_: Value) -> Value:
    return d


def _negated(d: Value, *_: Value) -> Value:
    return -d


def _flat(d: Value, *_: Value) -> Value:
    return zeros_like(d)


def _share(d: Value, wins: Value, ties: Value) -> Value:
    return where(ties, d * 0.5, mask(wins, d))


def _pow_by_base(d: Value, out: Value, x: Value, y: Value) -> Value:
    # With y = 0 the slope is 0 everywhere; y - 1 there would make it 0 * inf at x = 0.
    is_zero = equal(y, like(y, 0))
    return d * (y * pow(x, where(is_zero & equal(x, like(x, 0)), y, y - 1)))


def _pow_by_exponent(d: Value, out: Value, x: Value, y: Value) -> Value:
    return d * (out * log(where(equal(x, like(x, 0)), like(x, 1), x)))


identity = Elementwise("identity", lambda x: x, ANY, _same, reads="nothing")
stop_gradient = Elementwise("stop_gradient", lambda x: x, ANY, None)
# The second operand, with its gradient sent to the first: a write that autograd does not see.
overlay = Marker("overlay", lambda x, data: data, ANY, _same, None, reads="nothing")
# Marks a result of a region that is there for the backward pass.
residual = Elementwise("residual", lambda x: x, ANY, _same, reads="nothing")
# No pass looks through it, so what is computed from it is computed again rather than kept.
opaque = Elementwise("opaque", lambda x: x, ANY, _same, reads="nothing")
MARKERS = (identity, stop_gradient, overlay, residual, opaque)  # each gives its last operand

add = Elementwise("add", np.add, NUMBERS, _same, _same, reads="nothing")
sub = Elementwise("sub", np.subtract, NUMBERS, _same, _negated, reads="nothing")
neg = Elementwise("neg", np.negative, NUMBERS, _negated, reads="nothing")


def _multiply(x: Array, y: Array) -> Any:
    product = np.multiply(x, y)
    if product.dtype.kind != "c" or (is_finite := np.isfinite(product)).all():
        return product
    # Where terms overflow, NumPy's result depends on whether the CPU fuses them into the sums.
    plain = np.empty(product.shape, product.dtype)
    plain.real, plain.imag = x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real
    return np.where(is_finite, product, plain)


conjugate: Elementwise = Elementwise("conj", np.conj, "c", lambda d, out, x: conjugate(d), reads="nothing")
mul = Elementwise("mul", _multiply, NUMBERS, lambda d, out, x, y: d * y, lambda d, out, x, y: d * x, reads="others")
div = Elementwise("div", np.divide, INEXACT, lambda d, out, x, y: d / y, lambda d, out, x, y: -d * (out / y))
# These two follow Python's signs. An integer divisor of 0 gives 0: `floor_divide` and `remainder` check for it.
floor_div = Elementwise("floor_div", np.floor_divide, REAL_NUMBERS, _flat, _flat, reads="nothing")
mod = Elementwise("mod", np.mod, REAL_NUMBERS, _same, lambda d, out, x, y: -d * floor_div(x, y))
pow = Elementwise("pow", special.power, NUMBERS, _pow_by_base, _pow_by_exponent)
# These two propagate NaN, and give the second operand on a tie such as (0.0, -0.0).
maximum = Elementwise(
    "maximum",
    np.maximum,
    REAL_NUMBERS,
    lambda d, out, x, y: _share(d, x > y, equal(x, y)),
    lambda d, out, x, y: _share(d, y > x, equal(x, y)),
)
minimum = Elementwise(
    "minimum",
    np.minimum,
    REAL_NUMBERS,
    lambda d, out, x, y: _share(d, x < y, equal(x, y)),
    lambda d, out, x, y: _share(d, y < x, equal(x, y)),
)
abs = Elementwise("abs", np.abs, REAL_NUMBERS, lambda d, out, x: d * sign(x))
sign: Elementwise = Elementwise("sign", np.sign, REAL_NUMBERS, _flat, reads="nothing")
floor = Elementwise("floor", np.floor, FLOATS, _flat, reads="nothing")
ceil = Elementwise("ceil", np.ceil, FLOATS, _flat, reads="nothing")
round = Elementwise("round", np.rint, FLOATS, _flat, reads="nothing")

sqrt = Elementwise("sqrt", np.sqrt, INEXACT, lambda d, out, x: d * (0.5 / out), reads="result")
exp = Elementwise("exp", np.exp, INEXACT, lambda d, out, x: d * out, reads="result")
expm1 = Elementwise("expm1", np.expm1, INEXACT, lambda d, out, x: d * exp(x))
log = Elementwise("log", np.log, INEXACT, lambda d, out, x: d / x)
log1p = Elementwise("log1p", np.log1p, INEXACT, lambda d, out, x: d / (1 + x))
log2 = Elementwise("log2", np.log2, INEXACT, lambda d, out, x: d / (x * math.log(2)))
log10 = Elementwise("log10", np.log10, INEXACT, lambda d, out, x: d / (x * math.log(10)))
tanh = Elementwise("tanh", np.tanh, INEXACT, lambda d, out, x: d * (1 - out * out), reads="result")
sigmoid = Elementwise("sigmoid", special.sigmoid, INEXACT, lambda d, out, x: d * (out * (1 - out)), reads="result")
erf = Elementwise("erf", special.erf, FLOATS, lambda d, out, x: d * (exp(-(x * x)) * (2 / math.sqrt(math.pi))))
sin = Elementwise("sin", np.sin, INEXACT, lambda d, out, x: d * cos(x))
cos: Elementwise = Elementwise("cos", np.cos, INEXACT, lambda d, out, x: d * -sin(x))
tan = Elementwise("tan", np.tan, INEXACT, lambda d, out, x: d * (1 + out * out), reads="result")
asin = Elementwise("asin", np.arcsin, INEXACT, lambda d, out, x: d / sqrt((1 - x) * (1 + x)))
acos = Elementwise("acos", np.arccos, INEXACT, lambda d, out, x: -d / sqrt((1 - x) * (1 + x)))
atan = Elementwise("atan", np.arctan, INEXACT, lambda d, out, x: d / (1 + x * x))
atan2 = Elementwise(
    "atan2",
    np.arctan2,
    FLOATS,
    lambda d, out, y, x: d * (x / (x * x + y * y)),
    lambda d, out, y, x: d * (-y / (x * x + y * y)),
)
sinh = Elementwise("sinh", np.sinh, INEXACT, lambda d, out, x: d * cosh(x))
cosh: Elementwise = Elementwise("cosh", np.cosh, INEXACT, lambda d, out, x: d * sinh(x))
asinh = Elementwise("asinh", np.arcsinh, INEXACT, lambda d, out, x: d / sqrt(x * x + 1))
acosh = Elementwise("acosh", np.arccosh, INEXACT, lambda d, out, x: d / (sqrt(x - 1) * sqrt(x + 1)))
atanh = Elementwise("atanh", np.arctanh, INEXACT, lambda d, out, x: d / ((1 - x) * (1 + x)))

equal: Elementwise = Elementwise("equal", np.equal, ANY, None, None, result=BOOL)
not_equal = Elementwise("not_equal", np.not_equal, ANY, None, None, result=BOOL)
less = Elementwise("less", np.less, REALS, None, None, result=BOOL)
less_equal = Elementwise("less_equal", np.less_equal, REALS, None, None, result=BOOL)

# Bitwise on integers, logical on bool.
and_ = Elementwise("and", np.bitwise_and, BITS, None, None)
or_ = Elementwise("or", np.bitwise_or, BITS, None, None)
xor = Elementwise("xor", np.bitwise_xor, BITS, None, None)
not_ = Elementwise("not", np.invert, BITS, None)
mix64 = Elementwise("mix64", special.mix64, "i", None, result=INT64)

where: Elementwise = _Where(
    "where",
    special.select,
    ANY,
    None,
    lambda d, out, keep, x, y: mask(keep, d),
    lambda d, out, keep, x, y: where(keep, scalar(0, d.dtype), d),
    reads="nothing",
)

# Their slopes are bounded. An op that is missing here costs a nested gradient one more sweep.
_GENTLE = {maximum, minimum, abs, tanh, sigmoid, erf, sin, cos, atan, asinh}


def power(x: Value, exponent: complex) -> Value:
    """`x ** exponent`, as products where that is as accurate."""
    match exponent:
        case 1:
            return identity(x)
        case 2:
            return x * x
        case 3:
            return x * x * x
        case 4:
            square = x * x
            return square * square
        case -1 if x.dtype.kind in INEXACT:
            return 1 / x
    return pow(x, like(x, exponent))
