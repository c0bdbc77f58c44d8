"""Special functions."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence

from jitgraph._api import Section
from jitgraph._arguments import AsFloat, Integer
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import rare
from jitgraph.ir.types import FLOAT64

api = Section("Special functions", "jitgraph")


@api(method=True, in_place=True)
def erf(x: AsFloat) -> Tensor:
    """The error function of `x`."""
    return wrap(ops.erf(value_of(x)))


@api(method=True, in_place=True)
def erfinv(x: AsFloat) -> Tensor:
    """The number whose error function is `x`."""
    return wrap(rare.ErfInv()(value_of(x)))


@api(method=True, in_place=True, aliases="gammaln")
def lgamma(x: AsFloat) -> Tensor:
    """The logarithm of the magnitude of the gamma function of `x`."""
    return wrap(rare.LogGamma(0)(value_of(x)))


@api(method=True, in_place=True)
def digamma(x: AsFloat) -> Tensor:
    """The derivative of `lgamma` at `x`."""
    return wrap(rare.LogGamma(1)(value_of(x)))


@api(method=True, in_place=True)
def polygamma(x: AsFloat, n: Integer) -> Tensor:
    """The `n`-th derivative of `digamma` at `x`."""
    if n < 0:
        raise ValueError(f"polygamma: n must not be negative, but is {n}")
    return wrap(rare.LogGamma(n + 1)(value_of(x)))


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """By Horner's rule; the constant comes first."""
    total = ops.like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


@api(method=True, in_place=True)
def sinc(x: AsFloat) -> Tensor:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""
    angle = value_of(x) * math.pi
    # Near 0 the derivatives of the quotient cancel, and those of the series do not.
    is_small = ops.abs(angle) < 1
    small, large = ops.mask(is_small, angle), ops.where(is_small, ops.like(angle, 1), angle)
    series = _polynomial(small * small, [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)])
    return wrap(ops.where(is_small, series, ops.sin(large) / large))


def _bessel(x: Tensor, order: int, scaled: bool) -> Tensor:
    """The power series below 20 and the asymptotic one above; there, each is exact in float64."""
    given = value_of(x)
    wide = ops.cast(given, FLOAT64)
    is_small = ops.abs(wide) < 20
    small, size = ops.mask(is_small, wide), ops.where(is_small, ops.like(wide, 20), ops.abs(wide))
    near = _polynomial(small * small, [1 / (4**k * math.factorial(k) * math.factorial(k + order)) for k in range(36)])
    ratios = [((2 * k - 1) ** 2 - 4 * order**2) / (8 * k) for k in range(1, 21)]
    coefficients = list(itertools.accumulate(ratios, operator.mul, initial=1.0))
    far = _polynomial(1 / size, coefficients) / ops.sqrt(size * math.tau)
    if order:
        near, far = near * small * 0.5, far * ops.sign(wide)
    if scaled:
        near = near * ops.exp(-ops.abs(small))
    else:  # exp(size) alone would overflow before the result does
        far = ops.where(size < math.inf, far * ops.exp(size * 0.5) * ops.exp(size * 0.5), wide if order else size)
    return wrap(ops.cast(ops.where(is_small, near, far), given.dtype))


@api(method=True, in_place=True)
def i0(x: AsFloat) -> Tensor:
    """The modified Bessel function of the first kind and order 0, at `x`."""
    return _bessel(x, 0, scaled=False)


@api(method=True)
def i0e(x: AsFloat) -> Tensor:
    """`i0(x) * exp(-|x|)`, without overflow."""
    return _bessel(x, 0, scaled=True)


@api(method=True)
def i1(x: AsFloat) -> Tensor:
    """The modified Bessel function of the first kind and order 1, at `x`."""
    return _bessel(x, 1, scaled=False)


@api(method=True)
def i1e(x: AsFloat) -> Tensor:
    """`i1(x) * exp(-|x|)`, without overflow."""
    return _bessel(x, 1, scaled=True)
