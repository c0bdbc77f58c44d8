"""Running extremes and running log-sums. With no axis, each runs over the flattened tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitgraph._api import Section
from jitgraph._arguments import Axis, DTypeLike, RealTensor, along, flat, fresh, index_dtype
from jitgraph._core.arithmetic import to_float
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.elementwise import is_nan, log_add_exp
from jitgraph._tensor.reductions import drop_axes
from jitgraph._tensor.sorting import Selection
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.along_axis import take_along
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.ops.sorting import ArgSort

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
