"""Moving between images and their windows, and undoing max pooling."""

from __future__ import annotations

from jitgraph._api import Section
from jitgraph._arguments import (
    AnyTensor,
    Integers,
    IntegerTensor,
    NumericTensor,
    RealTensor,
    as_list,
    choose,
    flat,
    require_rank,
)
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.reading import checked_shape
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Shape
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.along_axis import flat_positions
from jitgraph.ir.ops.sliding import Sliding
from jitgraph.nn.functional import _windows as windows

api = Section("Patches", "jitgraph.nn.functional")


def _taps(
    sizes: Shape, kernel_sizes: Integers, strides: Integers, paddings: Integers, dilations: Integers
) -> tuple[Sliding, Value]:
    """The window, and for each of its taps and places, [taps, places], the position in the flat padded image."""
    kernel = windows.per_axis("kernel_sizes", kernel_sizes, 2)
    count = 4 if len(as_list(paddings)) == 4 else 2
    top, left, *rest = windows.per_axis("paddings", paddings, count, 0)
    bottom, right = rest or (top, left)
    steps, gaps = windows.per_axis("strides", strides, 2), windows.per_axis("dilations", dilations, 2)
    window = Sliding(steps, ((top, bottom), (left, right)), gaps)
    for span, size in zip(window.spans(kernel), window.padded(sizes)):
        ops.check_at_most(span, size, "a window of {0} does not fit an axis of {1}, padding included")
    grid = (*kernel, *window.counts(sizes, kernel))
    row, column = (
        ops.positions(grid, axis) * gaps[axis] + ops.positions(grid, axis + 2) * steps[axis] for axis in (0, 1)
    )
    places = ops.broadcast_to(row * ops.dim_value(window.padded(sizes)[1]) + column, grid)
    return window, ops.reshape(places, (grid[0] * grid[1], grid[2] * grid[3]))


@api
def unfold(
    x: AnyTensor, kernel_sizes: Integers, strides: Integers = 1, paddings: Integers = 0, dilations: Integers = 1
) -> Tensor:
    """The windows of images [N, C, H, W] as columns, [N, C * window size, windows].

    `kernel_sizes`, `strides`, `paddings` and `dilations` are one number or two; `paddings` may also be
    [top, left, bottom, right].
    """
    image = require_rank(value_of(x), "unfold", 4, 4)
    batch, channels = image.shape[:2]
    window, places = _taps(image.shape[2:], kernel_sizes, strides, paddings, dilations)
    padded = ops.pad(image, *[[0, 0, *side] for side in zip(*window.padding)])
    columns = ops.Gather(2)(ops.reshape(padded, (batch, channels, dims.product(padded.shape[2:]))), places)
    return wrap(ops.reshape(columns, (batch, channels * places.shape[0], places.shape[1])))


@api
def fold(
    x: NumericTensor,
    output_sizes: Integers,
    kernel_sizes: Integers,
    strides: Integers = 1,
    paddings: Integers = 0,
    dilations: Integers = 1,
) -> Tensor:
    """Images of `output_sizes` that are the sums of the windows in the columns of `x`: the adjoint of `unfold`.

    `kernel_sizes`, `strides`, `paddings` and `dilations` are as in `unfold`.
    """
    columns = require_rank(value_of(x), "fold", 3, 3)
    sizes = checked_shape(windows.each_axis("output_sizes", output_sizes, 2))
    window, places = _taps(sizes, kernel_sizes, strides, paddings, dilations)
    leading, padded = (columns.shape[0], columns.shape[1] // places.shape[0]), window.padded(sizes)
    ops.check_equal(columns.shape[1], leading[1] * places.shape[0], "fold: {0} rows do not hold whole windows")
    ops.check_equal(columns.shape[2], places.shape[1], "fold: there are {0} columns, but the images have {1} windows")
    zeros = ops.full((*leading, dims.product(padded)), 0, columns.dtype)
    image = ops.reshape(
        ops.Scatter(2, True)(zeros, places, ops.reshape(columns, (*leading, *places.shape))), (*leading, *padded)
    )
    for axis, ((before, _), size) in enumerate(zip(window.padding, sizes), 2):
        image = ops.slice_axis(image, axis, before, size)
    return wrap(image)


def _max_unpool(
    rank: int,
    x: Tensor,
    indices: Tensor,
    window: tuple[Integers, Integers | None, Integers],
    data_format: str,
    output_size: Integers | None,
) -> Tensor:
    op, (kernel_size, stride, padding) = f"max_unpool{rank}d", window
    choose(data_format, windows.FORMATS[rank][:1], "data_format")
    peaks = require_rank(value_of(x), op, rank + 2, rank + 2)
    kernel = windows.per_axis("kernel_size", kernel_size, rank)
    steps = kernel if stride is None else windows.per_axis("stride", stride, rank)
    axes = zip(peaks.shape[2:], steps, kernel, windows.per_axis("padding", padding, rank, 0))
    sizes = usual = tuple((count - 1) * step + size - 2 * margin for count, step, size, margin in axes)
    if output_size is not None:
        given = as_list(output_size)
        sizes = checked_shape(windows.each_axis("output_size", given[2:] if len(given) == rank + 2 else given, rank))
    for size, middle, step in zip(sizes, usual, steps):
        ops.check_at_most(
            dims.maximum(middle - step + 1, 1), size, f"{op}: a size must be at least {{0}}, but is {{1}}"
        )
        ops.check_at_most(size, middle + step - 1, f"{op}: output_size is {{0}}, but can be at most {{1}}")
    planes, area = dims.product(peaks.shape[:2]), dims.product(sizes)
    places = ops.checked_index(
        ops.conform(value_of(indices), peaks.shape, f"the indices of {op}"), area, negative=False
    )
    places = flat_positions((planes, area), ops.reshape(places, (planes, dims.product(peaks.shape[2:]))), 1)
    spread_out = ops.Scatter(0, False)(ops.full([planes * area], 0, peaks.dtype), flat(places), flat(peaks))
    return wrap(ops.reshape(spread_out, (*peaks.shape[:2], *sizes)))


@api
def max_unpool1d(
    x: RealTensor,
    indices: IntegerTensor,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Integers = 0,
    data_format: str = "NCL",
    output_size: Integers | None = None,
) -> Tensor:
    """Zeros, with the maxima `x` at the `indices` that `max_pool1d` gave for the same window and `padding`."""
    return _max_unpool(1, x, indices, (kernel_size, stride, padding), data_format, output_size)


@api
def max_unpool2d(
    x: RealTensor,
    indices: IntegerTensor,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Integers = 0,
    data_format: str = "NCHW",
    output_size: Integers | None = None,
) -> Tensor:
    """Zeros, with the maxima `x` at the `indices` that `max_pool2d` gave for the same window and `padding`."""
    return _max_unpool(2, x, indices, (kernel_size, stride, padding), data_format, output_size)


@api
def max_unpool3d(
    x: RealTensor,
    indices: IntegerTensor,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Integers = 0,
    data_format: str = "NCDHW",
    output_size: Integers | None = None,
) -> Tensor:
    """Zeros, with the maxima `x` at the `indices` that `max_pool3d` gave for the same window and `padding`."""
    return _max_unpool(3, x, indices, (kernel_size, stride, padding), data_format, output_size)
