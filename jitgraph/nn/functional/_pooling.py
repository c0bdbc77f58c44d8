"""Max and average pooling, by a window or to a given size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jitgraph._api import Section
from jitgraph._arguments import Count, FloatTensor, Integers, positive
from jitgraph._core.arithmetic import number_as, to_dim
from jitgraph._core.tensor import Tensor, wrap
from jitgraph.ir import ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import pool
from jitgraph.ir.ops.sliding import Sliding
from jitgraph.nn.functional import _windows as windows
from jitgraph.nn.functional._windows import PaddingLike

api = Section("Pooling", "jitgraph.nn.functional")


def _window(
    op: str,
    image: Value,
    kernel: tuple[int, ...],
    stride: Integers | None,
    padding: PaddingLike,
    ceil_mode: bool,
    data_format: str,
) -> tuple[Sliding, Sliding]:
    """The window as it was asked for, and with the further padding that rounds the number of windows up."""
    asked = window = windows.sliding(image, kernel, kernel if stride is None else stride, padding, 1, data_format)
    if ceil_mode and isinstance(padding, str):
        if padding.upper() == "VALID":
            raise ValueError(f'{op}: padding="valid" cannot be combined with ceil_mode')
    elif ceil_mode:
        padded = tuple((before, after + step - 1) for (before, after), step in zip(asked.padding, asked.strides))
        window = Sliding(asked.strides, padded, asked.dilations)
    windows.require_a_window(op, window, image, kernel)
    return asked, window


def _max_pool(
    rank: int,
    x: Tensor,
    kernel_size: Integers,
    stride: Integers | None,
    padding: PaddingLike,
    return_mask: bool,
    ceil_mode: bool,
    data_format: str,
) -> Any:
    op, kernel = f"max_pool{rank}d", windows.per_axis("kernel_size", kernel_size, rank)
    image = windows.channels_first(op, x, rank, data_format)
    _, window = _window(op, image, kernel, stride, padding, ceil_mode, data_format)
    pooling = pool.MaxPool(window.strides, window.padding, window.dilations, kernel)
    peaks = pooling(image)
    result = windows.in_format(peaks, data_format)
    if return_mask:
        return result, windows.in_format(pool.winner_positions(pooling, image, peaks), data_format)
    return result


def _avg_pool(
    rank: int,
    x: Tensor,
    kernel_size: Integers,
    stride: Integers | None,
    padding: PaddingLike,
    ceil_mode: bool,
    exclusive: bool,
    divisor_override: float | None,
    data_format: str,
) -> Tensor:
    op, kernel = f"avg_pool{rank}d", windows.per_axis("kernel_size", kernel_size, rank)
    image = windows.channels_first(op, x, rank, data_format)
    asked, window = _window(op, image, kernel, stride, padding, ceil_mode, data_format)
    sums = pool.sum_pool(image, window, kernel)
    if divisor_override is not None:
        positive(divisor_override=divisor_override)
        return windows.in_format(sums / number_as(divisor_override, sums.dtype), data_format)
    margins = [(0, 0)] * rank if exclusive else asked.padding
    spans = [(-before, size + after) for size, (before, after) in zip(image.shape[2:], margins)]
    sizes = pool.window_sizes(sums, window, kernel, spans)
    # A window beyond the padding has the mean 0 if padding counts, and none if it does not.
    return windows.in_format(sums / (sizes if exclusive else ops.maximum(sizes, ops.like(sizes, 1))), data_format)


def _output_sizes(op: str, image: Value, output_size: Count | Sequence[Count | None]) -> list[Dim]:
    given = windows.each_axis("output_size", output_size, image.rank - 2)
    counts = [size if count is None else to_dim(count) for size, count in zip(image.shape[2:], given)]
    for size, count in zip(image.shape[2:], counts):
        ops.check_at_most(1, size, f"{op}: an axis of the input is empty")
        ops.check_at_most(1, count, f"{op}: output_size must be positive, but got {{1}}")
    return counts


def _adaptive_avg_pool(rank: int, x: Tensor, output_size: Count | Sequence[Count | None], data_format: str) -> Tensor:
    op = f"adaptive_avg_pool{rank}d"
    image = windows.channels_first(op, x, rank, data_format)
    return windows.in_format(pool.adaptive_average(image, _output_sizes(op, image, output_size)), data_format, image)


def _adaptive_max_pool(rank: int, x: Tensor, output_size: Count | Sequence[Count | None], return_mask: bool) -> Any:
    op = f"adaptive_max_pool{rank}d"
    image = windows.channels_first(op, x, rank, windows.FORMATS[rank][0])
    peaks, positions = pool.adaptive_maximum(image, _output_sizes(op, image, output_size))
    return (wrap(peaks), wrap(positions)) if return_mask else wrap(peaks)


@api
def max_pool1d(
    x: FloatTensor,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: PaddingLike = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """The maximum of each window. See `max_pool2d`."""
    return _max_pool(1, x, kernel_size, stride, padding, return_mask, ceil_mode, "NCL")


@api
def max_pool2d(
    x: FloatTensor,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: PaddingLike = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """The maximum of each window. The stride defaults to the kernel's size.

    With `return_mask`, also the int32 position of each maximum within its channel.
    """
    return _max_pool(2, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


@api
def max_pool3d(
    x: FloatTensor,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: PaddingLike = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """The maximum of each window. See `max_pool2d`."""
    return _max_pool(3, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


@api
def avg_pool1d(
    x: FloatTensor,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: PaddingLike = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Tensor:
    """The mean of each window. Padding counts unless `exclusive`."""
    return _avg_pool(1, x, kernel_size, stride, padding, ceil_mode, exclusive, None, "NCL")


@api
def avg_pool2d(
    x: FloatTensor,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: PaddingLike = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window. Padding counts unless `exclusive`. `divisor_override` replaces the count."""
    return _avg_pool(2, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format)


@api
def avg_pool3d(
    x: FloatTensor,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: PaddingLike = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window. Padding counts unless `exclusive`. `divisor_override` replaces the count."""
    return _avg_pool(3, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format)


@api
def adaptive_avg_pool1d(x: FloatTensor, output_size: Count | Sequence[Count | None], name: str | None = None) -> Tensor:
    """The means of `output_size` evenly spread windows."""
    return _adaptive_avg_pool(1, x, output_size, "NCL")


@api
def adaptive_avg_pool2d(
    x: FloatTensor, output_size: Count | Sequence[Count | None], data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """The means of `output_size` evenly spread windows along each axis; None keeps an axis as it is."""
    return _adaptive_avg_pool(2, x, output_size, data_format)


@api
def adaptive_avg_pool3d(
    x: FloatTensor, output_size: Count | Sequence[Count | None], data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """The means of `output_size` evenly spread windows along each axis; None keeps an axis as it is."""
    return _adaptive_avg_pool(3, x, output_size, data_format)


@api
def adaptive_max_pool1d(
    x: FloatTensor, output_size: Count | Sequence[Count | None], return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of the windows of `adaptive_avg_pool1d`, and with `return_mask` their positions."""
    return _adaptive_max_pool(1, x, output_size, return_mask)


@api
def adaptive_max_pool2d(
    x: FloatTensor, output_size: Count | Sequence[Count | None], return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of the windows of `adaptive_avg_pool2d`, and with `return_mask` their positions."""
    return _adaptive_max_pool(2, x, output_size, return_mask)


@api
def adaptive_max_pool3d(
    x: FloatTensor, output_size: Count | Sequence[Count | None], return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of the windows of `adaptive_avg_pool3d`, and with `return_mask` their positions."""
    return _adaptive_max_pool(3, x, output_size, return_mask)
