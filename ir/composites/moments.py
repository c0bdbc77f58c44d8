"""Variance and normalisation. All subtract the mean before squaring, which stays accurate far from zero."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitgraph.ir import ops
from jitgraph.ir.composites.definition import composite
from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array

__all__ = ["layer_norm", "standardize", "var"]

Axes = tuple[int, ...]


def _mean(x: Value, axes: Axes) -> Value:
    return ops.reduce_mean(x, axes, keepdim=True)


def sum_of_products(x: Array, y: Array, axes: Axes) -> Any:
    """Keeps the axes. Along rows it needs no temporary array."""
    if axes == (x.ndim - 1,) and x.itemsize > 2 and 32 <= x.shape[-1] <= 4096:
        return np.vecdot(x, y)[..., None]
    return ops.Reduce("sum", axes).evaluate(x * y)


def _array_mean(axes: Axes, x: Array, factor: Array | None = None) -> Any:
    total = ops.Reduce("sum", axes).evaluate(x) if factor is None else sum_of_products(x, factor, axes)
    return total / math.prod([x.shape[axis] for axis in axes])


def _degrees_of_freedom(x: Value, axes: Axes, correction: float) -> Value:
    count = ops.reduced_count(x, axes)
    return ops.maximum(count - correction, ops.like(x, 0)) if correction else count


@composite
def var(x: Value, *, axes: Axes, correction: float) -> Value:
    """Divides by the count less `correction`. The reduced axes stay, with size 1."""
    centered = x - _mean(x, axes)
    return ops.reduce_sum(centered * centered, axes, keepdim=True) / _degrees_of_freedom(x, axes, correction)


@var.vjp
def _var_vjp(
    grad: Value, out: Value, needs: Sequence[bool], x: Value, *, axes: Axes, correction: float
) -> Sequence[Value]:
    return ((x - _mean(x, axes)) * (grad * (2 / _degrees_of_freedom(x, axes, correction))),)


def _inverse_deviation(x: Value, axes: Axes, epsilon: float) -> Value:
    return 1 / ops.sqrt(var(x, axes=axes, correction=0) + epsilon)


def _center_and_scale(x: Array, axes: Axes, epsilon: float) -> tuple[Any, Any]:
    """A new array holding `x` less its mean, and the inverse deviation."""
    centered = x - _array_mean(axes, x)
    return centered, 1 / np.sqrt(_array_mean(axes, centered, centered) + epsilon)


@composite
def standardize(x: Value, *, axes: Axes, epsilon: float) -> Value:
    """Zero mean and unit variance over `axes`, of which there is at least one."""
    return (x - _mean(x, axes)) * _inverse_deviation(x, axes, epsilon)


@standardize.evaluation
def _evaluate_standardize(x: Array, *, axes: Axes, epsilon: float) -> Any:
    out, scale = _center_and_scale(x, axes, epsilon)
    out *= scale
    return out


@standardize.vjp
def _standardize_vjp(
    grad: Value, out: Value, needs: Sequence[bool], x: Value, *, axes: Axes, epsilon: float
) -> Sequence[Value]:
    return (standardize_grad(grad, out, x, axes=axes, epsilon=epsilon),)


@composite
def standardize_grad(grad: Value, out: Value, x: Value, *, axes: Axes, epsilon: float) -> Value:
    return (grad - out * _mean(grad * out, axes) - _mean(grad, axes)) * _inverse_deviation(x, axes, epsilon)


@standardize_grad.evaluation
def _evaluate_standardize_grad(grad: Array, out: Array, x: Array, *, axes: Axes, epsilon: float) -> Any:
    result, scale = _center_and_scale(x, axes, epsilon)
    np.multiply(out, _array_mean(axes, grad, out), out=result)
    np.subtract(grad, result, out=result)
    result -= _array_mean(axes, grad)
    result *= scale
    return result


@composite
def layer_norm(x: Value, weight: Value, bias: Value, *, epsilon: float) -> Value:
    """Standardises the trailing axes that `weight` and `bias` span."""
    return standardize(x, axes=tuple(range(x.rank - weight.rank, x.rank)), epsilon=epsilon) * weight + bias
