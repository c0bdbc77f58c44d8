"""Elementwise functions too rare to deserve vector code; native programs call back to NumPy for them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.op import AxisGroup, Op, Order, aligned_axes
from jitgraph.ir.ops.elementwise import exp
from jitgraph.ir.types import FLOATS, Array, DType, ShapeError, TensorType, common_dtype

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B2, B4, ...
_SERIES_START = 16  # from here on, the asymptotic series of polygamma is exact in float64 at low orders


class _FloatFunction(Op):
    is_host = True

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(self.name, [x], FLOATS)
        return x

    def evaluate(self, x: Array) -> Any:
        return np.asarray(self.in_float64(x.astype(np.float64))).astype(x.dtype)

    def in_float64(self, x: Array) -> Any:
        raise NotImplementedError

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return aligned_axes(x.rank, [x])

    def rearranged(self, order: Order, size: Dim = 1) -> Op:
        return self


@dataclass(frozen=True)
class LogGamma(_FloatFunction):
    """The derivative of log|gamma(x)| of that `order`: 0 is lgamma, and 1 is digamma."""

    order: int = 0
    name = "log_gamma"

    def in_float64(self, x: Array) -> Any:
        if self.order == 0:
            return np.vectorize(_lgamma, [np.float64])(x)
        n = self.order - 1
        direct = _polygamma(n, np.where(x < 0, 1 - x, x))
        if not (x < 0).any():
            return direct
        # The reflection formula; each derivative of cot is a polynomial in cot.
        cotangent = np.polynomial.Polynomial([0, 1])
        for _ in range(n):
            cotangent = cotangent.deriv() * np.polynomial.Polynomial([-1, 0, -1])
        reflected = (-1) ** n * direct - math.pi ** (n + 1) * cotangent(1 / np.tan(math.pi * (x - np.rint(x))))
        return np.where(x < 0, np.where(x == np.rint(x), np.inf if n % 2 else np.nan, reflected), direct)

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        return (grad * LogGamma(self.order + 1)(inputs[0]),)


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # a pole, or too large
        return math.inf


def _polygamma(n: int, x: Array) -> Any:
    """For x >= 0: step up by the recurrence, then sum the asymptotic series."""
    steps = _SERIES_START + n
    far = x + steps
    total = math.factorial(n - 1) / far**n if n else -np.log(far)
    total = total + math.factorial(n) / (2 * far ** (n + 1))
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        total = total + bernoulli * math.factorial(2 * k + n - 1) / math.factorial(2 * k) / far ** (2 * k + n)
    for step in reversed(range(steps)):
        total = total + math.factorial(n) / (x + step) ** (n + 1)
    return total if n % 2 else -total


@dataclass(frozen=True)
class ErfInv(_FloatFunction):
    name = "erfinv"

    def in_float64(self, x: Array) -> Any:
        from statistics import NormalDist  # slow to import

        quantile = NormalDist().inv_cdf

        def invert(y: float) -> float:
            if not abs(y) < 1:
                return y * math.inf if abs(y) == 1 else math.nan
            root = math.copysign(quantile((1 - abs(y)) / 2), y) / math.sqrt(2)
            if abs(y) < 0.5:  # 1 - |y| lost the low bits, and one Newton step restores them
                root -= (math.erf(root) - y) * math.exp(root * root) * math.sqrt(math.pi) / 2
            return root

        return np.vectorize(invert, [np.float64])(x)

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        return (grad * (exp(out * out) * (math.sqrt(math.pi) / 2)),)


@dataclass(frozen=True)
class Bitcast(Op):
    """The same bytes as another dtype. The last axis makes up for a change of width."""

    dtype: DType
    name = "bitcast"
    differentiable = False
    is_host = True

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype.itemsize == self.dtype.itemsize:
            return x.with_dtype(self.dtype)
        if not x.rank or x.shape[-1] * x.dtype.itemsize % self.dtype.itemsize != 0:
            raise ShapeError(f"view: the last axis of {x} does not hold a whole number of {self.dtype.name} values")
        return TensorType(self.dtype, (*x.shape[:-1], x.shape[-1] * x.dtype.itemsize // self.dtype.itemsize))

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return aligned_axes(x.rank, [x], [x.rank - 1])

    def evaluate(self, x: Array) -> Any:
        dense = x.copy()
        return dense.view(np.uint8) != 0 if self.dtype.kind == "b" else dense.view(self.dtype)
