"""Softmax and its relatives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitgraph.ir import ops
from jitgraph.ir.composites.definition import composite
from jitgraph.ir.composites.moments import sum_of_products
from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array

__all__ = ["binary_cross_entropy", "is_class", "log_softmax", "logsumexp", "pick", "softmax", "softmax_cross_entropy"]


def _sum(axis: int) -> ops.Reduce:
    return ops.Reduce("sum", (axis,))


def _shifted(x: Value, axis: int) -> Value:
    # The shift cancels exactly, so no derivative needs to flow through the maximum.
    return x - ops.Reduce("max", (axis,))(ops.stop_gradient(x))


@composite
def softmax(x: Value, *, axis: int) -> Value:
    weights = ops.exp(_shifted(x, axis))
    return weights * (1 / _sum(axis)(weights))


@softmax.evaluation
def _evaluate_softmax(x: Array, *, axis: int) -> Any:
    out = x - ops.Reduce("max", (axis,)).evaluate(x)
    np.exp(out, out=out)
    out *= 1 / _sum(axis).evaluate(out)
    return out


@softmax.vjp
def _softmax_vjp(grad: Value, out: Value, needs: Sequence[bool], x: Value, *, axis: int) -> Sequence[Value]:
    return (softmax_grad(grad, out, axis=axis),)


@composite
def softmax_grad(grad: Value, out: Value, *, axis: int) -> Value:
    return (grad - _sum(axis)(grad * out)) * out


@softmax_grad.evaluation
def _evaluate_softmax_grad(grad: Array, out: Array, *, axis: int) -> Any:
    result = grad - sum_of_products(grad, out, (axis,))
    result *= out
    return result


@composite
def log_softmax(x: Value, *, axis: int) -> Value:
    shifted = _shifted(x, axis)
    return shifted - ops.log(_sum(axis)(ops.exp(shifted)))


@log_softmax.vjp
def _log_softmax_vjp(grad: Value, out: Value, needs: Sequence[bool], x: Value, *, axis: int) -> Sequence[Value]:
    return (grad - ops.exp(out) * _sum(axis)(grad),)


@composite
def logsumexp(x: Value, *, axes: tuple[int, ...]) -> Value:
    """The reduced axes stay, with size 1."""
    top = ops.Reduce("max", axes)(ops.stop_gradient(x))
    shift = ops.mask(ops.abs(top) < math.inf, top)  # inf - inf would turn an infinite result into NaN
    return ops.log(ops.Reduce("sum", axes)(ops.exp(x - shift))) + shift


def is_class(x: Value, label: Value, axis: int) -> Value:
    """Where the position along `axis` of `x` is the int64 `label`, which has size 1 there."""
    return ops.equal(ops.positions(x.shape, axis), label)


@composite
def pick(x: Value, label: Value, *, axis: int) -> Value:
    """The element at `label` along `axis`, or 0 if there is none. Unlike a gather, this fuses with its row."""
    return _sum(axis)(ops.mask(is_class(x, label, axis), x))


@pick.evaluation
def _evaluate_pick(x: Array, label: Array, *, axis: int) -> Any:
    if not x.size:
        return np.zeros(label.shape, x.dtype)
    inside = np.minimum(np.maximum(label, 0), x.shape[axis] - 1)
    return np.where(inside == label, np.take_along_axis(x, inside, axis), x.dtype.type(0))


@pick.vjp
def _pick_vjp(grad: Value, out: Value, needs: Sequence[bool], x: Value, label: Value, *, axis: int) -> Sequence[Value]:
    return (ops.mask(is_class(x, label, axis), grad),)


@composite
def softmax_cross_entropy(x: Value, label: Value, *, axis: int) -> Value:
    """Minus the `log_softmax` at `label`, which has size 1 along `axis`, as the result has."""
    shifted = _shifted(x, axis)
    return ops.log(_sum(axis)(ops.exp(shifted))) - pick(shifted, label, axis=axis)


@softmax_cross_entropy.vjp
def _softmax_cross_entropy_vjp(
    grad: Value, out: Value, needs: Sequence[bool], x: Value, label: Value, *, axis: int
) -> Sequence[Value]:
    return (grad * (softmax(x, axis=axis) - ops.cast(is_class(x, label, axis), x.dtype)),)


def _bounded_log(log: Value) -> Value:
    return ops.where(log < -100, ops.like(log, -100), log)


@composite
def binary_cross_entropy(x: Value, label: Value) -> Value:
    """Of probabilities `x` and labels of the same shape. The value and the slope stay finite at 0 and 1."""
    return (label - 1) * _bounded_log(ops.log1p(-x)) - label * _bounded_log(ops.log(x))


@binary_cross_entropy.vjp
def _binary_cross_entropy_vjp(
    grad: Value, out: Value, needs: Sequence[bool], x: Value, label: Value
) -> Sequence[Value | None]:
    return (
        grad * ((x - label) / ops.maximum(x * (1 - x), ops.like(x, 1e-12))) if needs[0] else None,
        grad * (_bounded_log(ops.log1p(-x)) - _bounded_log(ops.log(x))) if needs[1] else None,
    )
