"""Sorting, order statistics and counting. Every sort is stable, and NaN counts as the largest number."""

from __future__ import annotations

from typing import Any, NamedTuple

from jitgraph._core.arithmetic import number_as, promote, to_dim, to_float, to_value
from jitgraph._core.tensor import Tensor, wrap
from jitgraph._tensor.calling import (
    along,
    choose,
    flat,
    function,
    index_dtype,
    method,
    require_kind,
    require_rank,
    to_axes,
)
from jitgraph._tensor.elementwise import is_nan
from jitgraph._tensor.reductions import drop_axes
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.along_axis import take_along
from jitgraph.ir.ops.sorting import ArgSort, SearchSorted, UniqueRows
from jitgraph.ir.types import FLOAT64, INT32, INT64, INTEGERS, replace_axis

__all__ = [
    "argsort", "bincount", "bucketize", "kthvalue", "median", "quantile", "searchsorted", "sort", "topk", "unique",
    "unique_consecutive",
]  # fmt: skip


class Selection(NamedTuple):
    """Chosen elements, and their positions along the axis."""

    values: Tensor
    indices: Tensor


def _ranked(x: Value, axis: int, start: Dim, count: Dim, descending: bool = False) -> tuple[Value, Value]:
    """The elements that sorting would put at those places, and where they are now."""
    order = ops.slice_axis(ArgSort(axis, bool(descending))(x), axis, start, count)
    return take_along(x, order, axis), order


@method
def argsort(x: Any, axis: Any = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The positions that sort `x`. The sort is stable whatever `stable` says."""
    value, chosen = along(x, axis)
    order = ArgSort(chosen, bool(descending))(value)
    return wrap(order if to_value(x).rank else ops.reshape(order, ()))


@method
def sort(x: Any, axis: Any = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The sorted values. The sort is stable whatever `stable` says."""
    value, chosen = along(x, axis)
    ordered, _ = _ranked(value, chosen, 0, value.shape[chosen], descending)
    return wrap(ordered if to_value(x).rank else ops.reshape(ordered, ()))


@method
def topk(x: Any, k: Any, axis: Any = None, largest: bool = True, sorted: bool = True) -> Selection:
    """The `k` largest or smallest along `axis`, by default the last. They are in order whatever `sorted` says."""
    (value, chosen), count = along(x, -1 if axis is None else axis), to_dim(k)
    ops.check_at_most(0, count, "topk: k must not be negative, but is {1}")
    ops.check_at_most(count, value.shape[chosen], "topk: k is {0}, but the axis has only {1} elements")
    parts = _ranked(value, chosen, 0, count, largest)
    return Selection(*[wrap(part if to_value(x).rank else ops.reshape(part, ())) for part in parts])


@method
def kthvalue(x: Any, k: Any, axis: Any = None, keepdim: bool = False) -> Selection:
    """The k-th smallest, counting from 1, along `axis`, by default the last."""
    (value, chosen), place = along(x, -1 if axis is None else axis), to_dim(k)
    ops.check_at_most(1, place, "kthvalue: k counts from 1, but is {1}")
    ops.check_at_most(place, value.shape[chosen], "kthvalue: k is {0}, but the axis has only {1} elements")
    return Selection(*[wrap(drop_axes(part, (chosen,), keepdim)) for part in _ranked(value, chosen, place - 1, 1)])


class _Rows:
    """A tensor with the axes of an order statistic merged into one last axis, which is sorted."""

    def __init__(self, x: Value, axis: Any, keepdim: bool, what: str) -> None:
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


@method
def median(x: Any, axis: Any = None, keepdim: bool = False, mode: str = "avg") -> Any:
    """The middle value. Of two, "avg" gives their mean and "min" the lower; with an axis, also its position."""
    rows = _Rows(to_value(x), axis, keepdim, "median")
    lower = rows.at((rows.count - 1) // 2, rows.sorted)
    if choose(mode, ("avg", "min"), "mode") == "avg":
        return wrap(to_float(lower) * 0.5 + to_float(rows.at(rows.count // 2, rows.sorted)) * 0.5)
    return wrap(lower) if axis is None else Selection(wrap(lower), wrap(rows.at((rows.count - 1) // 2, rows.order)))


@method
def quantile(x: Any, q: Any, axis: Any = None, keepdim: bool = False, interpolation: str = "linear") -> Tensor:
    """The value that a share `q` of the elements lie below. Several shares add a first axis."""
    choose(interpolation, ("linear", "lower", "higher", "midpoint", "nearest"), "interpolation")
    rows = _Rows(to_float(to_value(x)), axis, keepdim, "quantile")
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
    return wrap(ops.reshape(found, rows.shape if shares.shape == (1,) else (*shares.shape, *rows.shape)))


def _slices_as_rows(x: Value, axis: int) -> Value:
    return ops.reshape(ops.move_axis(x, axis, 0), (x.shape[axis], dims.product(replace_axis(x.shape, axis))))


def _with_extras(values: Value, extras: list[tuple[bool, Value]], dtype: Any) -> Any:
    wanted = [wrap(ops.cast(extra, index_dtype(dtype))) for asked, extra in extras if asked]
    return (wrap(values), *wanted) if wanted else wrap(values)


@method
def unique(
    x: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    dtype: Any = "int64",
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along `axis`, in order whatever `sorted` says.

    On request also: where each first occurs, which of them each element is, and how often each occurs.
    """
    value, chosen = along(x, axis)
    first, ranks, counts = UniqueRows().apply(_slices_as_rows(value, chosen))
    extras = [(return_index, first), (return_inverse, ranks), (return_counts, counts)]
    return _with_extras(ops.Gather(chosen)(value, first), extras, dtype)


@method
def unique_consecutive(
    x: Any, return_inverse: bool = False, return_counts: bool = False, axis: Any = None, dtype: Any = "int64"
) -> Any:
    """The first of each run of equal elements; on request, the run of each element and the runs' lengths."""
    value, chosen = along(x, axis)
    rows, index = _slices_as_rows(value, chosen), ops.Iota(value.shape[chosen])()
    is_first = ops.reduce_any(ops.not_equal(rows, ops.Gather(0)(rows, index - 1)), 1) | (index < 1)
    first, runs = ops.flat_nonzero(is_first), ops.CumSum(0)(ops.cast(is_first, INT64)) - 1
    counts = ops.Scatter(0, True)(ops.zeros_like(first), runs, ops.ones_like(runs))
    return _with_extras(ops.Gather(chosen)(value, first), [(return_inverse, runs), (return_counts, counts)], dtype)


@method
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Tensor:
    """How often each of 0, 1, ..., max(x) occurs in a vector, or the sum of its `weights`."""
    index = ops.cast(require_kind(require_rank(to_value(x), "bincount", 1, 1), INTEGERS, "bincount"), INT64)
    ops.check(ops.reduce_all(index >= 0), ValueError, "bincount: the values must not be negative")
    least = to_dim(minlength)
    ops.check_at_most(0, least, "bincount: minlength must not be negative, but is {1}")
    amounts = ops.ones_like(index) if weights is None else ops.conform(to_value(weights), index.shape, "bincount")
    if weights is not None and amounts.dtype.kind != "f":
        amounts = ops.cast(amounts, FLOAT64)
    size = ops.as_dim(ops.maximum(ops.reshape(ops.Reduce("max", (0,))(index), ()) + 1, ops.dim_value(least)))
    return wrap(ops.Scatter(0, True)(ops.full([size], 0, amounts.dtype), index, amounts))


@function
def searchsorted(
    sorted_sequence: Any, values: Any, out_int32: bool = False, right: bool = False, *, side: str | None = None
) -> Tensor:
    """Where each value would go in a sorted vector, or in its own sorted row: after its equals if `right`."""
    right = bool(right) or choose(side, (None, "left", "right"), "side") == "right"
    rows, wanted = promote(sorted_sequence, values, "searchsorted")
    batch = require_rank(rows, "searchsorted", 1).shape[:-1]
    if batch:
        wanted = ops.conform(wanted, (*batch, *wanted.shape[-1:]), "searchsorted")
    count, each = dims.product(batch), wanted.shape[-1] if batch else wanted.type.size
    found = SearchSorted(right)(ops.reshape(rows, (count, rows.shape[-1])), ops.reshape(wanted, (count, each)))
    return wrap(ops.cast(ops.reshape(found, wanted.shape), INT32 if out_int32 else INT64))


@method
def bucketize(x: Any, sorted_sequence: Any, out_int32: bool = False, right: bool = False) -> Tensor:
    """The bucket of each element, given the buckets' sorted edges."""
    require_rank(to_value(sorted_sequence), "bucketize", 1, 1)
    return searchsorted(sorted_sequence, x, out_int32, right)
