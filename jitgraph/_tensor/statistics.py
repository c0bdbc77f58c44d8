"""Histograms and covariances."""

from __future__ import annotations

import math

from jitgraph._api import Section
from jitgraph._arguments import AsFloat, Count, Number, RealTensor, flat, require_rank
from jitgraph._core.arithmetic import to_dim
from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.reading import single
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import lapack
from jitgraph.ir.types import FLOAT32, FLOAT64, INT64

api = Section("Statistics", "jitgraph")
linalg = Section("Statistics", "jitgraph.linalg")


@api(method=True)
def histogram(
    input: RealTensor,
    bins: Count = 100,
    min: Number = 0.0,
    max: Number = 0.0,
    weight: RealTensor | None = None,
    density: bool = False,
) -> Tensor:
    """How many elements fall in each of `bins` equal bins from `min` to `max`, or if those are equal, over all.

    `weight` has one for each element. With `density` the result integrates to 1. With either it is float32.
    """
    x, count = ops.cast(ops.stop_gradient(flat(value_of(input))), FLOAT64), to_dim(bins)
    ops.check_at_most(1, count, "histogram: bins must be positive, but is {1}", ValueError)
    low, high = single(min, FLOAT64), single(max, FLOAT64)
    spans_data = ops.equal(low, high) & (ops.dim_value(x.shape[0]) > 0)
    low, high = (
        ops.where(spans_data, ops.reshape(ops.Reduce(kind, (0,))(x), ()), end)
        for kind, end in (("min", low), ("max", high))
    )
    margin = ops.cast(ops.equal(low, high), FLOAT64)
    low, width = low - margin, high - low + 2 * margin
    ops.check((width > 0) & (width < math.inf), ValueError, "histogram needs a finite range, with min below max")
    scaled = (x - low) * ops.cast(ops.dim_value(count), FLOAT64)
    amounts = ops.ones_like(x.type.with_dtype(INT64))
    if weight is not None:
        amounts = ops.cast(
            flat(ops.conform(value_of(weight), value_of(input).shape, "the weight of histogram")), FLOAT64
        )
    # Scatter clamps its positions, which closes the last bin.
    amounts = ops.mask((x >= low) & (x <= high + margin), amounts)
    totals = ops.Scatter(0, True)(ops.full([count], 0, amounts.dtype), ops.cast(scaled / width, INT64), amounts)
    if density:
        totals = ops.cast(totals, FLOAT64)
        totals = totals / (ops.reduce_mean(totals) * width)
    return wrap(ops.cast(totals, FLOAT32) if totals.dtype == FLOAT64 else totals)


def _observation_weights(given: Tensor, x: Value, what: str) -> Value:
    weights = ops.conform(ops.cast(value_of(given), x.dtype), x.shape[1:], f"the {what} of cov")
    ops.check(ops.reduce_all(weights >= 0), ValueError, f"cov: {what} must not be negative")
    return weights


def _covariances(x: Tensor, rowvar: bool, ddof: bool, fweights: Tensor | None, aweights: Tensor | None) -> Value:
    data = require_rank(value_of(x), "cov", 1, 2)
    if data.rank == 1:
        data = ops.unsqueeze(data, 0)
    elif not rowvar and from_dim(data.shape[0]) != 1:
        data = ops.transpose(data)
    weights, accuracies = ops.full(data.shape[1:], 1, data.dtype), ops.like(data, 1)
    if fweights is not None:
        weights = _observation_weights(fweights, data, "fweights")
        ops.check(ops.reduce_all(ops.equal(weights, ops.round(weights))), ValueError, "cov: fweights must be whole")
    if aweights is not None:
        accuracies = _observation_weights(aweights, data, "aweights")
        weights = weights * accuracies
    total = ops.reduce_sum(weights)
    if fweights is not None or aweights is not None:
        ops.check(total > 0, ValueError, "cov: the weights must not all be zero")
    centred = data - ops.reduce_sum(data * weights, 1, keepdim=True) / total
    freedom = total - ops.reduce_sum(weights * accuracies) / total if ddof else total
    return ops.matmul(centred, ops.transpose(centred * weights)) / ops.maximum(freedom, ops.like(data, 0))


def _squeezed(matrix: Value) -> Tensor:
    return wrap(ops.reshape(matrix, ()) if from_dim(matrix.shape[0]) == 1 else matrix)


@linalg(method=True)
def cov(
    x: AsFloat,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: RealTensor | None = None,
    aweights: RealTensor | None = None,
) -> Tensor:
    """The covariances of the rows of `x`, or without `rowvar` of its columns. With `ddof` they are unbiased.

    For each observation, `fweights` says how often it was made, and `aweights` how much it counts.
    """
    return _squeezed(_covariances(x, rowvar, ddof, fweights, aweights))


@linalg(method=True)
def corrcoef(x: AsFloat, rowvar: bool = True) -> Tensor:
    """The correlation coefficients of the rows of `x`, or without `rowvar` of its columns."""
    matrix = _covariances(x, rowvar, True, None, None)
    deviations = ops.sqrt(ops.reduce_sum(matrix * lapack.eye(matrix.shape[0], matrix.shape[1], matrix.dtype), 1))
    ratios = matrix / deviations / ops.unsqueeze(deviations, 1)
    # Only rounding can take a ratio past 1, so the limit has no bearing on the gradient.
    return _squeezed(ops.overlay(ratios, ops.minimum(ops.maximum(ratios, ops.like(ratios, -1)), ops.like(ratios, 1))))
