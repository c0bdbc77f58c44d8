"""Elementwise composites.

Each derivative is `grad * slope`, with a slope that does not depend on `grad`: nested gradients then share it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitgraph.ir import ops
from jitgraph.ir.composites.definition import composite
from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array

__all__ = ["gelu", "gelu_tanh", "relu", "silu", "softplus"]

_TANH_SCALE, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715


@composite
def relu(x: Value) -> Value:
    return ops.where(x <= 0, ops.like(x, 0), x)  # in this direction NaN survives


@relu.evaluation
def _evaluate_relu(x: Array) -> Any:
    return np.maximum(x, np.zeros(x.shape[-1:], x.dtype))  # NumPy has no vector loop for a scalar here


@relu.vjp
def _relu_vjp(grad: Value, out: Value, needs: Sequence[bool], x: Value) -> Sequence[Value]:
    return (ops.mask(out > 0, grad),)  # the next layer keeps `out` anyway, so `x` need not be stored


@composite
def softplus(x: Value) -> Value:
    return relu(x) + ops.log1p(ops.exp(-ops.abs(x)))


@softplus.vjp
def _softplus_vjp(grad: Value, out: Value, needs: Sequence[bool], x: Value) -> Sequence[Value]:
    return (grad * ops.sigmoid(x),)  # the stable form has a kink at 0 that softplus lacks


@composite
def silu(x: Value) -> Value:
    return x * ops.sigmoid(x)


@silu.vjp
def _silu_vjp(grad: Value, out: Value, needs: Sequence[bool], x: Value) -> Sequence[Value]:
    gate = ops.sigmoid(x)
    return (grad * (gate + out * (1 - gate)),)


def _normal_cdf(x: Value) -> Value:
    return 0.5 * ops.erf(x * math.sqrt(0.5)) + 0.5


@composite
def gelu(x: Value) -> Value:
    return x * _normal_cdf(x)


@gelu.vjp
def _gelu_vjp(grad: Value, out: Value, needs: Sequence[bool], x: Value) -> Sequence[Value]:
    density = ops.exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    return (grad * (_normal_cdf(x) + x * density),)


def _tanh_gate(x: Value) -> Value:
    return 0.5 * ops.tanh((x * x * (_TANH_SCALE * _TANH_CUBIC) + _TANH_SCALE) * x) + 0.5


@composite
def gelu_tanh(x: Value) -> Value:
    """GELU with the normal distribution function approximated by a tanh."""
    return x * _tanh_gate(x)


@gelu_tanh.evaluation
def _evaluate_gelu_tanh(x: Array) -> Array:
    out = np.multiply(x, x, out=np.empty_like(x))
    out *= _TANH_SCALE * _TANH_CUBIC
    out += _TANH_SCALE
    out *= x
    np.tanh(out, out=out)
    out *= 0.5
    out += 0.5
    out *= x
    return out


@gelu_tanh.vjp
def _gelu_tanh_vjp(grad: Value, out: Value, needs: Sequence[bool], x: Value) -> Sequence[Value]:
    gate = _tanh_gate(x)
    tail = out * (1 - gate) * (2 * _TANH_SCALE)  # zero far from 0, so it goes first: x * x may overflow there
    return (grad * (gate + tail + tail * x * x * (3 * _TANH_CUBIC)),)
