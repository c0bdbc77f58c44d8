"""Deformable convolution."""

from __future__ import annotations

import math

from jitgraph._api import Section
from jitgraph._arguments import FloatTensor, Integer, Integers, matching, per_channel, positive, require_rank
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.nn._initializers import Normal
from jitgraph.nn._layer import Layer
from jitgraph.nn._parameters import Attr
from jitgraph.nn.functional import _windows as windows
from jitgraph.nn.functional._warping import sample_at

api = Section("Deformable convolution", "jitgraph.vision.ops")


@api
def deform_conv2d(
    x: FloatTensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Integers = 1,
    padding: Integers = 0,
    dilation: Integers = 1,
    deformable_groups: Integer = 1,
    groups: Integer = 1,
    mask: Tensor | None = None,
) -> Tensor:
    """`conv2d` in which each tap is moved by `offset`, read bilinearly, and scaled by `mask`.

    For each of `deformable_groups` groups of channels and each tap, `mask` has a channel, and `offset` two: y and x.
    Both have the height and width of the result.
    """
    op = "deform_conv2d"
    positive(deformable_groups=deformable_groups, groups=groups)
    image = require_rank(value_of(x), op, 4, 4)
    filters = require_rank(matching(weight, image, op), f"the weight of {op}", 4, 4)
    (batch, _, *sizes), (outputs, inputs, *kernel) = image.shape, filters.shape
    channels, taps = inputs * groups, kernel[0] * kernel[1]
    ops.check_equal(image.shape[1], channels, f"{op}: the input has {{0}} channels, but the weight is for {{1}}")
    for count, parts in (channels, deformable_groups), (outputs, groups):
        ops.check_equal(count, count // parts * parts, f"{op}: {{0}} channels do not split into {parts} groups")
    window = windows.sliding(image, kernel, stride, padding, dilation, "NCHW")
    windows.require_a_window(op, window, image, kernel)
    counts = window.counts(sizes, kernel)

    grid = (batch * deformable_groups, *kernel, *counts)
    shifts = ops.conform(matching(offset, image, op), (batch, 2 * deformable_groups * taps, *counts), "the offset")
    shifts = ops.reshape(shifts, (*grid[:3], 2, *counts))
    places = []
    for axis, (step, gap, (before, _)) in enumerate(zip(window.strides, window.dilations, window.padding)):
        usual = ops.positions(grid, axis + 1) * gap + ops.positions(grid, axis + 3) * step - ops.dim_value(before)
        places.append(ops.cast(usual, image.dtype) + ops.row(shifts, axis, 3))
    planes = ops.reshape(image, (grid[0], channels // deformable_groups, *sizes))
    read = sample_at(planes, ops.positions(grid, 0), places)
    if mask is not None:
        scales = ops.conform(matching(mask, image, op), (batch, deformable_groups * taps, *counts), "the mask")
        read = read * ops.reshape(scales, (*grid, 1))
    columns = ops.reshape(ops.move_axis(read, -1, 1), (batch, groups, inputs * taps, counts[0] * counts[1]))
    product = ops.matmul(ops.reshape(filters, (groups, outputs // groups, inputs * taps)), columns)
    result = ops.reshape(product, (batch, outputs, *counts))
    return wrap(result if bias is None else result + per_channel(bias, result, 1, op))


@api
class DeformConv2D(Layer):
    """`deform_conv2d`, which explains `deformable_groups`, with a learned weight and bias."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Integers,
        stride: Integers = 1,
        padding: Integers = 0,
        dilation: Integers = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
    ) -> None:
        super().__init__()
        positive(in_channels=in_channels, out_channels=out_channels, groups=groups)
        if weight_attr is False or in_channels % groups:
            raise ValueError(f"DeformConv2D needs a weight, and groups={groups} that divides in_channels={in_channels}")
        kernel = windows.per_axis("kernel_size", kernel_size, 2)
        self._settings = stride, padding, dilation, deformable_groups, groups
        start = Normal(0.0, math.sqrt(2 / (in_channels * math.prod(kernel))))
        shape = [out_channels, in_channels // groups, *kernel]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=start)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        return deform_conv2d(x, offset, self.weight, self.bias, *self._settings, mask)
