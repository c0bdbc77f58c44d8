"""Padding, and moving elements between the channel and the spatial axes."""

from __future__ import annotations

import operator
from typing import Any

from jitgraph._api import Section
from jitgraph._arguments import AnyTensor, Integers, Number, channel_axis, choose, positive, require_rank
from jitgraph._core.arithmetic import number_as, to_shape, to_value
from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Tensor, value_of, wrap, wrap_copy
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.types import replace_axis

api = Section("Padding and resizing", "jitgraph.nn.functional")


PAD_MODES = ("constant", "reflect", "replicate", "circular")


def _margin(x: Value, axis: int, width: Dim, is_before: bool, mode: str, fill: Any) -> Value:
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


def _pad_axis(x: Value, axis: int, before: Dim, after: Dim, mode: str, fill: Any) -> Value:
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
    given, widths = value_of(x), to_shape(pad)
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


def _rearranged(op: str, x: Tensor, factor: int, data_format: str) -> tuple[Value, int, int]:
    """An image with its channels first, the axis where they were, and the factor."""
    value = to_value(x)
    require_rank(value, op, 4, 4)
    positive(factor=factor)
    axis = channel_axis(data_format, value, op)
    return ops.move_axis(value, axis, 1), axis, operator.index(factor)


def _divided(op: str, size: Dim, factor: int) -> Dim:
    ops.check_equal(size, size // factor * factor, f"{op}: the size {{0}} is not a multiple of {factor}")
    return size // factor


@api
def pixel_shuffle(x: AnyTensor, upscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Turn each `upscale_factor ** 2` channels into a square of pixels."""
    value, axis, factor = _rearranged("pixel_shuffle", x, upscale_factor, data_format)
    batch, channels, height, width = value.shape
    channels = _divided("pixel_shuffle", channels, factor * factor)
    value = ops.permute(ops.reshape(value, (batch, channels, factor, factor, height, width)), (0, 1, 4, 2, 5, 3))
    return wrap(ops.move_axis(ops.reshape(value, (batch, channels, height * factor, width * factor)), 1, axis))


@api
def pixel_unshuffle(x: AnyTensor, downscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Turn each square of `downscale_factor` pixels a side into channels: the inverse of `pixel_shuffle`."""
    value, axis, factor = _rearranged("pixel_unshuffle", x, downscale_factor, data_format)
    batch, channels = value.shape[:2]
    height, width = (_divided("pixel_unshuffle", size, factor) for size in value.shape[2:])
    value = ops.permute(ops.reshape(value, (batch, channels, height, factor, width, factor)), (0, 1, 3, 5, 2, 4))
    return wrap(ops.move_axis(ops.reshape(value, (batch, channels * factor * factor, height, width)), 1, axis))


@api
def channel_shuffle(x: AnyTensor, groups: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Split the channels into `groups`, and interleave those."""
    value, axis, groups = _rearranged("channel_shuffle", x, groups, data_format)
    grouped = ops.reshape(
        value, replace_axis(value.shape, 1, groups, _divided("channel_shuffle", value.shape[1], groups))
    )
    return wrap(ops.move_axis(ops.reshape(ops.move_axis(grouped, 1, 2), value.shape), 1, axis))


@api
def temporal_shift(
    x: AnyTensor, seg_num: int, shift_ratio: float = 0.25, name: str | None = None, data_format: str = "NCHW"
) -> Tensor:
    """In each clip of `seg_num` frames, delay a share `shift_ratio` of the channels by a frame, and advance as many."""
    value, axis, frames = _rearranged("temporal_shift", x, seg_num, data_format)
    if not 0 <= shift_ratio <= 0.5:
        raise ValueError(f"temporal_shift: shift_ratio must be from 0 to 0.5, but is {shift_ratio}")
    channels = operator.index(from_dim(value.shape[1]))
    clips = ops.reshape(value, (_divided("temporal_shift", value.shape[0], frames), frames, *value.shape[1:]))
    padded = ops.pad(clips, (0, 1, 0, 0, 0), (0, 1, 0, 0, 0))
    ends = 0, int(channels * shift_ratio), int(channels * 2 * shift_ratio), channels
    parts = [
        ops.slice_axis(ops.slice_axis(padded, 1, first, frames), 2, start, end - start)
        for first, start, end in zip((0, 2, 1), ends, ends[1:])
    ]
    return wrap(ops.move_axis(ops.reshape(ops.concat(parts, 2), value.shape), 1, axis))
