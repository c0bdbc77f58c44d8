"""Moving elements between the channels and the other axes of an image."""

from __future__ import annotations

import operator

from jitgraph._api import Section
from jitgraph._arguments import AnyTensor, channel_axis, positive, require_rank
from jitgraph._core.arithmetic import to_value
from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Tensor, wrap
from jitgraph.ir import ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.types import replace_axis

api = Section("Padding and resizing", "jitgraph.nn.functional")


def _operands(op: str, x: Tensor, factor: int, data_format: str) -> tuple[Value, int, int]:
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
    value, axis, factor = _operands("pixel_shuffle", x, upscale_factor, data_format)
    batch, channels, height, width = value.shape
    channels = _divided("pixel_shuffle", channels, factor * factor)
    value = ops.permute(ops.reshape(value, (batch, channels, factor, factor, height, width)), (0, 1, 4, 2, 5, 3))
    return wrap(ops.move_axis(ops.reshape(value, (batch, channels, height * factor, width * factor)), 1, axis))


@api
def pixel_unshuffle(x: AnyTensor, downscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Turn each square of `downscale_factor` pixels a side into channels: the inverse of `pixel_shuffle`."""
    value, axis, factor = _operands("pixel_unshuffle", x, downscale_factor, data_format)
    batch, channels = value.shape[:2]
    height, width = (_divided("pixel_unshuffle", size, factor) for size in value.shape[2:])
    value = ops.permute(ops.reshape(value, (batch, channels, height, factor, width, factor)), (0, 1, 3, 5, 2, 4))
    return wrap(ops.move_axis(ops.reshape(value, (batch, channels * factor * factor, height, width)), 1, axis))


@api
def channel_shuffle(x: AnyTensor, groups: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Split the channels into `groups`, and interleave those."""
    value, axis, groups = _operands("channel_shuffle", x, groups, data_format)
    grouped = ops.reshape(
        value, replace_axis(value.shape, 1, groups, _divided("channel_shuffle", value.shape[1], groups))
    )
    return wrap(ops.move_axis(ops.reshape(ops.move_axis(grouped, 1, 2), value.shape), 1, axis))


@api
def temporal_shift(
    x: AnyTensor, seg_num: int, shift_ratio: float = 0.25, name: str | None = None, data_format: str = "NCHW"
) -> Tensor:
    """In each clip of `seg_num` frames, delay a share `shift_ratio` of the channels by a frame, and advance as many."""
    value, axis, frames = _operands("temporal_shift", x, seg_num, data_format)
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
