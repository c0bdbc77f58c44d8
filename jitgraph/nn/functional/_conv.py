"""Convolutions and transposed convolutions."""

from __future__ import annotations

from jitgraph._api import Section
from jitgraph._arguments import FloatTensor, Integers, is_single, matching, per_channel, require_rank
from jitgraph._core.arithmetic import to_dim
from jitgraph._core.tensor import Tensor
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.conv import Conv, ConvTranspose
from jitgraph.nn.functional import _windows as windows
from jitgraph.nn.functional._windows import PaddingLike

api = Section("[Convolution](convolution.md)", "jitgraph.nn.functional")


def _operands(op: str, rank: int, x: Tensor, weight: Tensor, groups: int, data_format: str) -> tuple[Value, Value, int]:
    image = windows.channels_first(op, x, rank, data_format)
    filters = matching(weight, image, op)
    require_rank(filters, f"the weight of {op}", rank + 2, rank + 2)
    (count,) = windows.per_axis("groups", groups, 1)
    ops.check_equal(filters.shape[0] % count, 0, f"{op}: groups={count} must divide the first axis of the weight")
    for size in filters.shape[2:]:
        ops.check_at_most(1, size, f"{op}: the kernel is empty")
    return image, filters, count


def _with_channels(op: str, image: Value, channels: dims.Dim) -> Value:
    ops.check_equal(image.shape[1], channels, f"{op}: the input has {{0}} channels, but the weight is for {{1}}")
    return ops.reshape(image, (image.shape[0], channels, *image.shape[2:]))


def _with_bias(op: str, result: Value, bias: Tensor | None, data_format: str) -> Tensor:
    if bias is None:
        return windows.in_format(result, data_format)
    shift = matching(bias, result, op)
    if shift.rank == 1 and shift.shape[0] != result.shape[1] and is_single(shift.shape[0], f"{op} has one bias"):
        return windows.in_format(result + ops.reshape(shift, ()), data_format)
    return windows.in_format(result + per_channel(bias, result, 1, op), data_format)


def convolve(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Integers,
    padding: PaddingLike,
    dilation: Integers,
    groups: int,
    data_format: str,
) -> Tensor:
    op = f"conv{rank}d"
    image, filters, groups = _operands(op, rank, x, weight, groups, data_format)
    image = _with_channels(op, image, filters.shape[1] * groups)
    window = windows.sliding(image, filters.shape[2:], stride, padding, dilation, data_format)
    windows.require_a_window(op, window, image, filters.shape[2:])
    result = Conv(window.strides, window.padding, window.dilations, groups)(image, filters)
    return _with_bias(op, result, bias, data_format)


def convolve_transposed(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Integers,
    padding: PaddingLike,
    output_padding: Integers,
    dilation: Integers,
    groups: int,
    output_size: Integers | None,
    data_format: str,
) -> Tensor:
    op = f"conv{rank}d_transpose"
    image, filters, groups = _operands(op, rank, x, weight, groups, data_format)
    image = _with_channels(op, image, filters.shape[0])
    window = windows.sliding(image, filters.shape[2:], stride, padding, dilation, data_format)
    axes = zip(image.shape[2:], window.strides, window.spans(filters.shape[2:]), window.padding)
    least = [(count - 1) * step + span - before - after for count, step, span, (before, after) in axes]
    extras = windows.per_axis("output_padding", output_padding, rank, 0)
    if any(extra >= step for extra, step in zip(extras, window.strides)):
        raise ValueError(f"{op}: output_padding {list(extras)} must be less than the stride {list(window.strides)}")
    if output_size is None:
        sizes = [size + extra for size, extra in zip(least, extras)]
    elif any(extras):
        raise ValueError(f"{op} takes output_padding or output_size, but not both")
    else:
        sizes = [to_dim(size) for size in windows.each_axis("output_size", output_size, rank)]
    for size, low, step in zip(sizes, least, window.strides):
        ops.check_at_most(low, size, f"{op}: output_size must be at least {{0}}, but is {{1}}")
        ops.check_at_most(size, low + step - 1, f"{op}: output_size is {{0}}, but can be at most {{1}}")
        ops.check_at_most(1, size, f"{op}: the padding leaves an axis of size {{1}}")
    shape = tuple(dims.maximum(size, 0) for size in sizes)
    result = ConvTranspose(window.strides, window.padding, window.dilations, groups, shape)(image, filters)
    return _with_bias(op, result, bias, data_format)


@api
def conv1d(
    x: FloatTensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Integers = 1,
    padding: PaddingLike = 0,
    dilation: Integers = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """Convolve with a weight of shape [out, in / groups, length]. See `conv2d`."""
    return convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format)


@api
def conv2d(
    x: FloatTensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Integers = 1,
    padding: PaddingLike = 0,
    dilation: Integers = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Convolve with a weight of shape [out, in / groups, height, width].

    `padding` is "same", "valid", one amount, one for each axis, or a before and an after for each.
    """
    return convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format)


@api
def conv3d(
    x: FloatTensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Integers = 1,
    padding: PaddingLike = 0,
    dilation: Integers = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Convolve with a weight of shape [out, in / groups, depth, height, width]. See `conv2d`."""
    return convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format)


@api
def conv1d_transpose(
    x: FloatTensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Integers = 1,
    padding: PaddingLike = 0,
    output_padding: Integers = 0,
    groups: int = 1,
    dilation: Integers = 1,
    output_size: Integers | None = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv1d`, with a weight of shape [in, out / groups, length]."""
    return convolve_transposed(
        1, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format
    )


@api
def conv2d_transpose(
    x: FloatTensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Integers = 1,
    padding: PaddingLike = 0,
    output_padding: Integers = 0,
    dilation: Integers = 1,
    groups: int = 1,
    output_size: Integers | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv2d`, with a weight of shape [in, out / groups, height, width].

    With a stride, several sizes of result are possible: choose one by `output_padding` or `output_size`.
    """
    return convolve_transposed(
        2, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format
    )


@api
def conv3d_transpose(
    x: FloatTensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Integers = 1,
    padding: PaddingLike = 0,
    output_padding: Integers = 0,
    groups: int = 1,
    dilation: Integers = 1,
    output_size: Integers | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv3d`, with a weight of shape [in, out / groups, depth, height, width]."""
    return convolve_transposed(
        3, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format
    )
