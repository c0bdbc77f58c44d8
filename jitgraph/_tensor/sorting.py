"""Sorting, order statistics and counting. Every sort is stable, and NaN counts as the largest number."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import (
    AsFloat,
    Axis,
    Count,
    DTypeLike,
    Integers,
    IntegerTensor,
    Numbers,
    RealTensor,
    along,
    choose,
    flat,
    happen_to_match,
    index_dtype,
    require_rank,
    to_axes,
)
from jitgraph._core.arithmetic import number_as, to_dim, to_float, to_value
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.formulas import is_nan, size_to_hold
from jitgraph._tensor.reductions import drop_axes
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.along_axis import take_along
from jitgraph.ir.ops.sorting import ArgSort, SearchSorted, UniqueRows
from jitgraph.ir.types import FLOAT64, INT32, INT64, replace_axis

api = Section("Sorting and searching", "jitgraph")


class Selection(NamedTuple):
    """Chosen elements, and their positions along the axis."""

    values: Tensor
    indices: Tensor


def _ranked(x: Value, axis: int, start: Dim, count: Dim, descending: bool = False) -> tuple[Value, Value]:
    """The elements that sorting would put at those places, and where they are now."""
    order = ops.slice_axis(ArgSort(axis, bool(descending))(x), axis, start, count)
    return take_along(x, order, axis), order


@api(method=True)
def argsort(x: RealTensor, axis: Axis = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The positions that sort `x`, in ascending or `descending` order. The sort is stable whatever `stable` says."""
    value, chosen = along(x, axis)
    order = ArgSort(chosen, bool(descending))(value)
    return wrap(order if value_of(x).rank else ops.reshape(order, ()))


@api(method=True)
def sort(x: RealTensor, axis: Axis = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The values in ascending or `descending` order. The sort is stable whatever `stable` says."""
    value, chosen = along(x, axis)
    ordered, _ = _ranked(value, chosen, 0, value.shape[chosen], descending)
    return wrap(ordered if value_of(x).rank else ops.reshape(ordered, ()))


@api(method=True)
def topk(x: RealTensor, k: Count, axis: Axis | None = None, largest: bool = True, sorted: bool = True) -> Selection:
    """The `k` largest or smallest along `axis`, by default the last. They are in order whatever `sorted` says."""
    (value, chosen), count = along(x, -1 if axis is None else axis), to_dim(k)
    ops.check_at_most(0, count, "topk: k must not be negative, but is {1}")
    ops.check_at_most(count, value.shape[chosen], "topk: k is {0}, but the axis has only {1} elements")
    parts = _ranked(value, chosen, 0, count, largest)
    return Selection(*[wrap(part if value_of(x).rank else ops.reshape(part, ())) for part in parts])


@api(method=True)
def kthvalue(x: RealTensor, k: Count, axis: Axis | None = None, keepdim: bool = False) -> Selection:
    """The k-th smallest, counting from 1, along `axis`, by default the last."""
    (value, chosen), place = along(x, -1 if axis is None else axis), to_dim(k)
    ops.check_at_most(1, place, "kthvalue: k counts from 1, but is {1}")
    ops.check_at_most(place, value.shape[chosen], "kthvalue: k is {0}, but the axis has only {1} elements")
    parts = _ranked(value, chosen, place - 1, 1)
    return Selection(*[wrap(drop_axes(part, (chosen,), keepdim and x.ndim > 0)) for part in parts])


class _Rows:
    """A tensor with the axes of an order statistic merged into one last axis, which is sorted."""

    def __init__(self, x: Value, axis: Integers | None, keepdim: bool, what: str) -> None:
        axes = to_axes(axis, x.rank)
        kept = [other for other in range(x.rank) if other not in axes]
        self.count = dims.product(x.shape[other] for other in axes)
        ops.check_at_most(1, self.count, f"{what} needs at least one element")
        rows = ops.reshape(ops.permute(x, (*kept, *axes)), (dims.product(x.shape[other] for other in kept), self.count))
        self.sorted, self.order = _ranked(rows, 1, 0, self.count)
        self.shape = [1 if other in axes else size for other, size in enumerate(x.shape) if keepdim or other in kept]
        self.has_nan = is_nan(ops.slice_axis(self.sorted, 1, self.count - 1, 1))

    def at(self, place: Dim, source: Value) -> Value:
        """A column of `source`; the last one, which is NaN's, for rows that have a NaN."""
        chosen, last = (ops.slice_axis(source, 1, column, 1) for column in (place, self.count - 1))
        return ops.reshape(ops.where(self.has_nan, last, chosen), self.shape)


@api(method=True)
def median(x: RealTensor, axis: Integers | None = None, keepdim: bool = False, mode: str = "avg") -> Any:
    """The middle value. Of two, `mode` "avg" gives their mean, and "min" the lower and, with an axis, its position."""
    rows = _Rows(value_of(x), axis, keepdim, "median")
    lower = rows.at((rows.count - 1) // 2, rows.sorted)
    if choose(mode, ("avg", "min"), "mode") == "avg":
        return wrap(to_float(lower) * 0.5 + to_float(rows.at(rows.count // 2, rows.sorted)) * 0.5)
    return wrap(lower) if axis is None else Selection(wrap(lower), wrap(rows.at((rows.count - 1) // 2, rows.order)))


@api(method=True)
def quantile(
    x: AsFloat, q: Numbers, axis: Integers | None = None, keepdim: bool = False, interpolation: str = "linear"
) -> Tensor:
    """The value that a share `q` of the elements lie below. Several shares add a first axis.

    Between two elements, `interpolation` is "linear", "lower", "higher", "midpoint" or "nearest".
    """
    choose(interpolation, ("linear", "lower", "higher", "midpoint", "nearest"), "interpolation")
    rows = _Rows(value_of(x), axis, keepdim, "quantile")
    shares = ops.stop_gradient(flat(require_rank(number_as(q, FLOAT64), "the q of quantile", 0, 1)))
    ops.check(ops.reduce_all((shares >= 0) & (shares <= 1)), ValueError, "quantile: q must be in [0, 1]")
    place = shares * ops.cast(ops.dim_value(rows.count - 1), FLOAT64)

    def pick(places: Value) -> Value:
        return ops.Gather(1)(rows.sorted, ops.cast(places, INT64))

    if interpolation in ("linear", "midpoint"):
        low, high = pick(ops.floor(place)), pick(ops.ceil(place))
        weight = ops.cast(place - ops.floor(place), low.dtype) if interpolation == "linear" else 0.5
        found = low + ops.mask(ops.not_equal(low, high) | (ops.abs(low) < float("inf")), high - low) * weight
    else:
        found = pick({"lower": ops.floor, "higher": ops.ceil, "nearest": ops.round}[interpolation](place))
    found = ops.transpose(ops.where(rows.has_nan, ops.like(found, float("nan")), found))
    is_single = happen_to_match(shares.shape, (1,), "`quantile` is given a single share")
    return wrap(ops.reshape(found, rows.shape if is_single else (*shares.shape, *rows.shape)))


def _slices_as_rows(x: Value, axis: int) -> Value:
    return ops.reshape(ops.move_axis(x, axis, 0), (x.shape[axis], dims.product(replace_axis(x.shape, axis))))


def _with_extras(values: Value, extras: list[tuple[bool, Value]], dtype: DTypeLike) -> Any:
    wanted = [wrap(ops.cast(extra, index_dtype(dtype))) for asked, extra in extras if asked]
    return (wrap(values), *wanted) if wanted else wrap(values)


@api(method=True)
def unique(
    x: RealTensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axis | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along `axis`, in order whatever `sorted` says.

    On request also: where each first occurs, which of them each element is, and how often each occurs. Those are
    `return_index`, `return_inverse` and `return_counts`.
    """
    value, chosen = along(x, axis)
    first, ranks, counts = UniqueRows().apply(_slices_as_rows(value, chosen))
    extras = [(return_index, first), (return_inverse, ranks), (return_counts, counts)]
    return _with_extras(ops.Gather(chosen)(value, first), extras, dtype)


@api(method=True)
def unique_consecutive(
    x: RealTensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axis | None = None,
    dtype: DTypeLike = "int64",
) -> Any:
    """The first of each run of equal elements.

    `return_inverse` adds the run of each element, and `return_counts` the lengths of the runs.
    """
    value, chosen = along(x, axis)
    rows, index = _slices_as_rows(value, chosen), ops.Iota(value.shape[chosen])()
    is_first = ops.reduce_any(ops.not_equal(rows, ops.Gather(0)(rows, index - 1)), 1) | (index < 1)
    first, runs = ops.flat_nonzero(is_first), ops.CumSum(0)(ops.cast(is_first, INT64)) - 1
    counts = ops.Scatter(0, True)(ops.zeros_like(first), runs, ops.ones_like(runs))
    return _with_extras(ops.Gather(chosen)(value, first), [(return_inverse, runs), (return_counts, counts)], dtype)


@api(method=True)
def bincount(x: IntegerTensor, weights: RealTensor | None = None, minlength: Count = 0) -> Tensor:
    """How often each of 0, 1, ..., max(x) occurs in a vector, or the sum of its `weights`.

    The result has at least `minlength` elements.
    """
    index = ops.cast(require_rank(value_of(x), "bincount", 1, 1), INT64)
    ops.check(ops.reduce_all(index >= 0), ValueError, "bincount: the values must not be negative")
    least = to_dim(minlength)
    ops.check_at_most(0, least, "bincount: minlength must not be negative, but is {1}")
    amounts = ops.ones_like(index) if weights is None else ops.conform(to_value(weights), index.shape, "bincount")
    if weights is not None and amounts.dtype.kind != "f":
        amounts = ops.cast(amounts, FLOAT64)
    size = ops.as_dim(ops.maximum(size_to_hold(index), ops.dim_value(least)))
    return wrap(ops.Scatter(0, True)(ops.full([size], 0, amounts.dtype), index, amounts))


@api
def searchsorted(
    sorted_sequence: RealTensor,
    values: RealTensor,
    out_int32: bool = False,
    right: bool = False,
    *,
    side: str | None = None,
) -> Tensor:
    """Where each of `values` would go in `sorted_sequence`: a vector, or a row for each row of `values`.

    That is after its equals with `right`, or a `side` of "right". The positions are int64 unless `out_int32`.
    """
    right = bool(right) or choose(side, (None, "left", "right"), "side") == "right"
    dtype = np.promote_types(value_of(sorted_sequence).dtype, value_of(values).dtype)
    rows, wanted = to_value(sorted_sequence, dtype), to_value(values, dtype)
    batch = require_rank(rows, "searchsorted", 1).shape[:-1]
    if batch:
        wanted = ops.conform(wanted, (*batch, *wanted.shape[-1:]), "searchsorted")
    count, each = dims.product(batch), wanted.shape[-1] if batch else wanted.type.size
    found = SearchSorted(right)(ops.reshape(rows, (count, rows.shape[-1])), ops.reshape(wanted, (count, each)))
    return wrap(ops.cast(ops.reshape(found, wanted.shape), INT32 if out_int32 else INT64))


@api(method=True)
def bucketize(x: RealTensor, sorted_sequence: RealTensor, out_int32: bool = False, right: bool = False) -> Tensor:
    """The bucket of each element of `x`, given their edges `sorted_sequence`; an edge opens its bucket if `right`.

    The positions are int64 unless `out_int32`.
    """
    require_rank(value_of(sorted_sequence), "bucketize", 1, 1)
    return searchsorted(sorted_sequence, x, out_int32, right)
