"""Running sums, products and extremes, and what else works on neighbours along an axis: `mode`, `diff`, integrals."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitgraph._api import Section
from jitgraph._arguments import (
    AnyTensor,
    AsFloat,
    AsInexact,
    Axis,
    DTypeLike,
    Integer,
    Number,
    RealTensor,
    along,
    flat,
    fresh,
    index_dtype,
    to_axis,
)
from jitgraph._core.arithmetic import number_as, promote_values, to_float, to_value
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.formulas import is_nan, log_add_exp
from jitgraph._tensor.reductions import drop_axes, factor, summand
from jitgraph._tensor.sorting import Selection
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.along_axis import take_along
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.ops.sorting import ArgSort
from jitgraph.ir.types import BOOL

api = Section("Reductions and scans", "jitgraph")


def _scan(
    combine: Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]], parts: Sequence[Value], axis: int
) -> Sequence[Value]:
    """The running results of an associative `combine(earlier, later)`, in log2(n) rounds over the whole axis."""
    size, places = ops.dim_value(parts[0].shape[axis]), ops.positions(parts[0].shape, axis)

    def double(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
        _, reach, *later = carries
        combined = combine([ops.Gather(axis)(part, flat(places) - reach) for part in later], later)
        return [reach * 2 < size, reach * 2, *(ops.where(places >= reach, *pair) for pair in zip(combined, later))]

    return loop(double, [size > 1, ops.dim_value(1), *parts])[3:]


def _running_extreme(x: Value, axis: int, largest: bool) -> Value:
    """The last position so far of the largest or smallest element; NaN beats any number."""

    def combine(earlier: Sequence[Value], later: Sequence[Value]) -> Sequence[Value]:
        wins = is_nan(later[0]) | (later[0] >= earlier[0] if largest else later[0] <= earlier[0])
        return [ops.where(wins, *pair) for pair in zip(later, earlier)]

    return _scan(combine, [ops.stop_gradient(x), ops.broadcast_to(ops.positions(x.shape, axis), x.shape)], axis)[1]


def _cumulative_extreme(x: Tensor, axis: int | None, dtype: DTypeLike, largest: bool) -> Selection:
    value, chosen = along(x, axis)
    places, shape = _running_extreme(value, chosen, largest), value.shape if axis is None else value_of(x).shape
    parts = take_along(value, places, chosen), ops.cast(places, index_dtype(dtype))
    return Selection(*[wrap(ops.reshape(part, shape)) for part in parts])


@api(method=True)
def cummax(x: RealTensor, axis: Axis | None = None, dtype: DTypeLike = "int64") -> Selection:
    """The largest element so far, and the last position that holds it, as `dtype`. NaN beats any number."""
    return _cumulative_extreme(x, axis, dtype, largest=True)


@api(method=True)
def cummin(x: RealTensor, axis: Axis | None = None, dtype: DTypeLike = "int64") -> Selection:
    """The smallest element so far, and the last position that holds it, as `dtype`. NaN beats any number."""
    return _cumulative_extreme(x, axis, dtype, largest=False)


@api(method=True)
def logcumsumexp(x: RealTensor, axis: Axis | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """`log(cumsum(exp(x)))`, without overflow."""
    value, chosen = along(x, axis)
    value = to_float(value if dtype is None else ops.cast(value, to_numpy_dtype(dtype)))
    (totals,) = _scan(lambda earlier, later: [log_add_exp(earlier[0], later[0])], [value], chosen)
    return fresh(totals if axis is None else ops.reshape(totals, value_of(x).shape))


@api(method=True)
def mode(x: RealTensor, axis: Axis = -1, keepdim: bool = False) -> Selection:
    """The most frequent element along `axis`, the smallest if several are, and the last position that holds it."""
    value, chosen = along(x, axis)
    order, places = ArgSort(chosen)(value), ops.positions(value.shape, chosen)
    # In sorted order, a run of equal elements starts where their running maximum first appears.
    ordered = take_along(ops.stop_gradient(value), order, chosen)
    is_first = ops.not_equal(ordered, ops.Gather(chosen)(ordered, flat(places) - 1))
    (starts,) = _scan(lambda earlier, later: [ops.maximum(earlier[0], later[0])], [ops.mask(is_first, places)], chosen)
    found = take_along(order, ops.arg_extreme("max", places - starts, chosen, keepdim=True), chosen)
    parts = take_along(value, found, chosen), found
    return Selection(*[wrap(drop_axes(part, (chosen,), keepdim and x.ndim > 0)) for part in parts])


def _running(x: Tensor, axis: int | None, scan: Callable[[Value, int], Value]) -> Tensor:
    scanned = scan(*along(x, axis))
    return wrap(scanned if axis is None else ops.reshape(scanned, to_value(x).shape))


@api(method=True, in_place=True)
def cumsum(x: AnyTensor, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Running sums; with no axis, of the flattened tensor."""
    return _running(x, axis, lambda value, chosen: ops.CumSum(chosen)(summand(value, dtype)))


@api(method=True, in_place=True)
def cumprod(x: AnyTensor, dim: Axis | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Running products; with no axis, of the flattened tensor."""
    return _running(x, dim, lambda value, chosen: ops.cumprod(factor(value, dtype), chosen))


def _neighbours(x: Value, axis: int) -> tuple[Value, Value]:
    """All but the last along `axis`, and all but the first."""
    count = dims.maximum(x.shape[axis] - 1, 0)
    return ops.slice_axis(x, axis, 0, count), ops.slice_axis(x, axis, 1, count)


@api(method=True)
def diff(
    x: AnyTensor, n: Integer = 1, axis: Axis = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """The n-th differences along `axis`, after joining `prepend` and `append` to the ends."""
    if n < 1:
        raise ValueError(f"diff: n must be at least 1, but is {n}")
    value, chosen = along(x, axis)
    before, after = ([] if part is None else [number_as(part, value.dtype)] for part in (prepend, append))
    value = ops.concat([*before, value, *after], chosen)
    for _ in range(n):
        earlier, later = _neighbours(value, chosen)
        value = later ^ earlier if value.dtype == BOOL else later - earlier
    return wrap(value)


def _trapezoids(y: Tensor, x: Tensor | None, dx: Number | None, axis: int, what: str) -> tuple[Value, int]:
    """Twice the area between each two neighbouring samples, and their axis."""
    if x is not None and dx is not None:
        raise ValueError(f"{what} takes x or dx, but not both")
    heights, chosen = along(y, axis)
    if x is None:
        widths = number_as(1 if dx is None else dx, heights.dtype)
    else:
        heights, points = promote_values(heights, value_of(x), what)
        if points.rank == 1:
            points = ops.reshape(points, (*points.shape, *[1] * (heights.rank - chosen - 1)))
        earlier, later = _neighbours(points, to_axis(chosen - heights.rank, points.rank))
        widths = later - earlier
    return ops.add(*_neighbours(heights, chosen)) * widths, chosen


@api(method=True)
def trapezoid(y: AsInexact, x: AsFloat | None = None, dx: Number | None = None, axis: Axis = -1) -> Tensor:
    """The integral of samples `y` by the trapezoid rule, at the points `x` or with the spacing `dx` (1)."""
    return wrap(ops.reduce_sum(*_trapezoids(y, x, dx, axis, "trapezoid")) * 0.5)


@api(method=True)
def cumulative_trapezoid(y: AsInexact, x: AsFloat | None = None, dx: Number | None = None, axis: Axis = -1) -> Tensor:
    """The integral up to each sample `y` but the first, at the points `x` or with the spacing `dx` (1)."""
    areas, chosen = _trapezoids(y, x, dx, axis, "cumulative_trapezoid")
    return wrap(ops.CumSum(chosen)(areas) * 0.5)
