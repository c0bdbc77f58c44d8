"""Padding."""

from __future__ import annotations

from jitgraph._api import Section
from jitgraph._arguments import AnyTensor, Integers, Number, channel_axis, choose
from jitgraph._core.arithmetic import as_value, number_as, to_dim, to_integer, to_shape
from jitgraph._core.state import concrete, expect
from jitgraph._core.tensor import Tensor, value_of, wrap_copy
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.types import replace_axis

api = Section("Padding and resizing", "jitgraph.nn.functional")


PAD_MODES = ("constant", "reflect", "replicate", "circular")


def _width(count: object) -> Dim:
    """One count of `pad`. A negative one removes elements, which is another program."""
    size = count if type(count) is int else to_integer(count)
    if isinstance(size, int) or (not isinstance(size, Value) and dims.at_most(0, size)):
        return size
    value, what = as_value(size), "a count of `pad` is negative"
    return to_dim(count) if expect(value >= 0, what) else int(concrete(value, what))


def _margin(x: Value, axis: int, width: Dim, is_before: bool, mode: str, fill: Number) -> Value:
    size, shape = x.shape[axis], replace_axis(x.shape, axis, width)
    if mode == "constant":
        return ops.broadcast_to(ops.reshape(number_as(fill, x.dtype), ()), shape)
    if mode == "reflect":
        ops.check_at_most(width, size - 1, "pad: a reflection of {0} elements needs an axis that is longer than that")
        return ops.slice_axis(x, axis, width if is_before else size - 2, width, -1)
    ops.check_at_most(1, size, "pad: an empty axis can only be padded with a constant")
    if mode == "replicate":
        return ops.broadcast_to(ops.slice_axis(x, axis, 0 if is_before else size - 1, 1), shape)
    if dims.at_most(width, size):
        return ops.slice_axis(x, axis, size - width if is_before else 0, width)
    places = ops.Iota(width)() - ops.dim_value(width if is_before else 0)
    return ops.Gather(axis)(x, ops.mod(places, ops.dim_value(size)))


def _pad_axis(x: Value, axis: int, before: Dim, after: Dim, mode: str, fill: Number) -> Value:
    start, end = (-width if isinstance(width, int) and width < 0 else 0 for width in (before, after))
    ops.check_at_most(start + end, x.shape[axis], "pad: cannot remove {0} elements from an axis of {1}")
    inside = ops.slice_axis(x, axis, start, x.shape[axis] - start - end)
    before, after = before + start, after + end
    if mode == "constant" and isinstance(fill, int | float) and fill == 0:
        nothing = (0,) * x.rank
        return ops.pad(inside, replace_axis(nothing, axis, before), replace_axis(nothing, axis, after))
    low = [] if before == 0 else [_margin(x, axis, before, True, mode, fill)]
    high = [] if after == 0 else [_margin(x, axis, after, False, mode, fill)]
    return ops.concat([*low, inside, *high], axis)


@api
def pad(
    x: AnyTensor,
    pad: Integers,
    mode: str = "constant",
    value: Number = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """Add elements before and after axes; a negative count removes them. `pad` holds a pair of counts for each.

    With a pair for every axis, they start at the first, or without `pad_from_left_axis` at the last. With fewer they
    start at the last, or at the last spatial one if there is a pair for each of those. `mode` is "constant", for
    `value`, or "reflect", "replicate" or "circular".
    """
    given, widths = value_of(x), to_shape(pad, _width)
    choose(mode, PAD_MODES, "mode")
    pairs = len(widths) // 2
    if len(widths) % 2 or pairs > given.rank:
        raise ValueError(f"pad takes at most one pair of counts for each axis of {given.type}, but got {list(widths)}")
    axes = list(reversed(range(given.rank)))
    if pairs == given.rank and pad_from_left_axis:
        axes.reverse()
    elif pairs == given.rank - 2 and data_format is not None:
        axes.remove(channel_axis(data_format, given, "pad"))
    result = given
    for axis, before, after in zip(axes, widths[::2], widths[1::2]):
        result = _pad_axis(result, axis, before, after, mode, value)
    return wrap_copy(result, given)
