"""Special functions."""

from __future__ import annotations

from jitgraph._api import Section
from jitgraph._arguments import AsFloat, Integer
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.ops import rare

api = Section("Special functions", "jitgraph")


@api(method=True, in_place=True)
def erf(x: AsFloat) -> Tensor:
    """The error function of `x`."""
    return wrap(ops.erf(value_of(x)))


@api(method=True, in_place=True)
def erfinv(x: AsFloat) -> Tensor:
    """The number whose error function is `x`."""
    return wrap(rare.ErfInv()(value_of(x)))


@api(method=True, in_place=True)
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
