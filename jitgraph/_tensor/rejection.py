"""Poisson and gamma draws. They take a varying number of uniform ones, so each element has a stream of its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import FloatTensor
from jitgraph._core import random
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.composites.definition import composite
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.ops.rare import LogGamma
from jitgraph.ir.types import BOOL, FLOAT64

api = Section("Random numbers", "jitgraph")

Uniforms: TypeAlias = Callable[[int], Value]  # the k-th of an attempt's draws from (0, 1), for each element
_SMALL_RATE = 10


def _until_accepted(like: Value, attempt: Callable[[Uniforms], tuple[Value, Value]]) -> Value:
    """For each element of `like`, the first candidate that `attempt` accepts."""
    keys = random.random_bits(like.shape)

    def body(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
        _, done, result = carries
        candidate, accepted = attempt(lambda k: random.open_uniform(keys, index * 8 + k))
        return [~ops.reduce_all(done | accepted), done | accepted, ops.where(done, result, candidate)]

    return loop(body, [scalar(True, BOOL), ops.full(like.shape, False, BOOL), ops.zeros_like(like)])[3]


def _poisson_by_inversion(rate: Value) -> Value:
    """Walk up the probabilities until their sum passes a uniform draw."""

    def state(count: Value, chance: Value, left: Value) -> list[Value]:
        return [ops.reduce_any((left > chance) & (chance > 1e-17)), count, chance, left]

    def body(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
        _, count, chance, left = carries
        goes_on = ops.cast((left > chance) & (chance > 1e-17), FLOAT64)
        return state(count + goes_on, chance * rate / (count + 1) * goes_on, left - chance)

    return loop(body, state(ops.zeros_like(rate), ops.exp(-rate), random.uniform(rate.shape, FLOAT64)))[2]


def _poisson_by_rejection(rate: Value) -> Value:
    """Hörmann's transformed rejection (1993), for rates of 10 and more."""
    b = 0.931 + 2.53 * ops.sqrt(rate)
    a, hat = 0.02483 * b - 0.059, 1.1239 + 1.1328 / (b - 3.4)

    def attempt(uniform: Uniforms) -> tuple[Value, Value]:
        centred, height = uniform(0) - 0.5, uniform(1)
        edge = 0.5 - ops.abs(centred)
        count = ops.floor((2 * a / edge + b) * centred + rate + 0.43)
        is_inside = (edge >= 0.07) & (height <= 0.9277 - 3.6224 / (b - 2))
        log_chance = count * ops.log(rate) - rate - LogGamma(0)(count + 1)
        return count, is_inside | ((count >= 0) & (ops.log(height * hat / (a / (edge * edge) + b)) <= log_chance))

    return _until_accepted(rate, attempt)


@api
def poisson(x: FloatTensor) -> Tensor:
    """Poisson draws with the means `x`. They are whole numbers, so their gradient is zero."""
    given = value_of(x)
    rate = ops.cast(ops.stop_gradient(given), FLOAT64)
    ops.check(ops.reduce_all((rate >= 0) & (rate < 2.0**63)), ValueError, "poisson: the means must be in [0, 2**63)")
    is_small = rate < _SMALL_RATE
    small = _poisson_by_inversion(ops.mask(is_small, rate))
    large = _poisson_by_rejection(ops.maximum(rate, ops.like(rate, _SMALL_RATE)))
    return wrap(ops.overlay(ops.floor(given), ops.cast(ops.where(is_small, small, large), given.dtype)))


def _log_gamma_draws(shape: Value) -> Value:
    """Marsaglia and Tsang's method (2000) for `shape + 1`, then scaled down. Logarithms keep tiny draws apart."""
    d = shape + 2 / 3
    spread = 1 / ops.sqrt(9 * d)

    def attempt(uniform: Uniforms) -> tuple[Value, Value]:
        normal = ops.sqrt(ops.log(uniform(0)) * -2) * ops.cos(uniform(1) * math.tau)
        log_cube = ops.log1p(spread * normal) * 3  # NaN, and so rejected, where the cube is negative
        accepted = ops.log(uniform(2)) < normal * normal * 0.5 + d * (log_cube - ops.expm1(log_cube))
        return ops.log(d) + log_cube + ops.log(uniform(3)) / shape, accepted

    return _until_accepted(shape, attempt)


def _quantile_slope(shape: Value, log_x: Value) -> Value:
    """How fast log x moves with `shape` at a fixed quantile: the derivative of the CDF over the density.

    That is an integral over the nearer tail, in s = |log t - log x|, which a double-exponential rule takes.
    """
    steps = np.arange(-3.75, 4.5, 0.125)
    nodes = np.exp(steps - np.exp(-steps))
    shape, log_x = (ops.unsqueeze(value, value.rank) for value in (shape, log_x))
    x = ops.exp(log_x)
    side = ops.where((x > shape) & (x > 1), ops.like(x, 1), ops.like(x, -1))
    is_small, offset = x <= 1, side * (log_x - LogGamma(1)(shape))
    width = ops.stop_gradient(1 / ops.where(is_small, shape + 1, ops.abs(shape - x) + ops.sqrt(x)))
    s = width * ops.constant(nodes)
    # For a small x the tail may be very long. It is then an exponential, whose integral is known.
    height = ops.mask(is_small, ops.exp(ops.mask(is_small, x)))
    density = ops.exp(side * shape * s - x * ops.expm1(side * s)) - height * ops.exp(-shape * s)
    terms = (offset + s) * density * s * ops.constant(0.125 * (1 + np.exp(-steps)))
    return ops.reduce_sum(terms, -1) + ops.reduce_sum(height * (offset + 1 / shape) / shape, -1)


@composite
def gamma_quantile(shape: Value, log_x: Value) -> Value:
    """The logarithm of a gamma draw, as the function of `shape` that keeps its quantile."""
    return ops.identity(log_x)


@gamma_quantile.vjp
def _gamma_quantile_vjp(
    grad: Value, out: Value, needs: Sequence[bool], shape: Value, log_x: Value
) -> list[Value | None]:
    return [grad * _quantile_slope(shape, out), None]


def log_standard_gamma(x: Tensor) -> Tensor:
    """The logarithms of gamma draws with the shapes `x`, in float64."""
    shape = ops.cast(value_of(x), FLOAT64)
    is_valid = ops.reduce_all((shape > 0) & (shape < math.inf))
    ops.check(is_valid, ValueError, "the concentration of a gamma distribution must be positive and finite")
    return wrap(gamma_quantile(shape, _log_gamma_draws(ops.stop_gradient(shape))))


@api
def standard_gamma(x: FloatTensor) -> Tensor:
    """Gamma draws of scale 1 with the shapes `x`, to which gradients flow."""
    dtype = value_of(x).dtype
    draws = ops.cast(ops.exp(value_of(log_standard_gamma(x))), dtype)
    return wrap(ops.maximum(draws, scalar(float(np.finfo(dtype).tiny), dtype)))
