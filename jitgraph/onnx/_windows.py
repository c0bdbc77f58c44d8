"""Convolution and pooling in ONNX, which has only the forward ones, and those with fixed padding."""

from __future__ import annotations

import dataclasses
import itertools
import math
from typing import Any

from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.ops.conv import Conv, ConvTranspose, ConvWeightGrad
from jitgraph.ir.ops.pool import MaxPool, Pooling
from jitgraph.ir.ops.sliding import Sliding
from jitgraph.ir.types import BOOL, INT64
from jitgraph.onnx._convert import rule
from jitgraph.onnx._expand import expansion
from jitgraph.onnx._graph import Graph
from jitgraph.onnx._rules import op_of, widened


@rule("conv", "conv_transpose", "max_pool")
@widened
def _slide(graph: Graph, node: Node, *operands: str) -> str:
    op = op_of(node)
    pads = [pair[side] for side in (0, 1) for pair in op.padding]
    own = {"kernel_shape": op.kernel} if isinstance(op, MaxPool) else {"group": op.groups}
    return graph(type(op).__name__, *operands, strides=op.strides, dilations=op.dilations, pads=pads, **own)


def _padded(op: Sliding, x: Value) -> Value:
    return ops.pad(x, *([0, 0, *(pair[side] for pair in op.padding)] for side in (0, 1)))


def _unpadded(op: Sliding, **changes: Any) -> Any:
    return dataclasses.replace(op, padding=((0, 0),) * len(op.padding), **changes)


@expansion("conv")
def _conv(op: Conv, x: Value, w: Value) -> Value:
    is_fixed = all(isinstance(size, int) for pair in op.padding for size in pair)
    return op(x, w) if is_fixed else _unpadded(op)(_padded(op, x), w)


@expansion("conv_transpose")
def _conv_transpose(op: ConvTranspose, y: Value, w: Value) -> Value:
    """All that the windows reach, then the part of it that the image is."""
    axes = zip(y.shape[2:], op.strides, op.spans(w.shape[2:]))
    reach = tuple((count - 1) * stride + span for count, stride, span in axes)
    starts = (0, 0, *(before for before, _ in op.padding))
    reached = _unpadded(op, sizes=reach)(y, w)
    shape = (*reached.shape[:2], *op.sizes)
    short = [dims.maximum(start + size - whole, 0) for start, size, whole in zip(starts, shape, reached.shape)]
    return ops.Slice(starts, shape, (1,) * y.rank)(ops.pad(reached, [0] * y.rank, short))


@expansion("conv_weight_grad")
def _conv_weight_grad(op: ConvWeightGrad, x: Value, y: Value) -> Value:
    """A convolution of the image by the gradient, in which batch and channels change places."""
    batch, channels, sizes = x.shape[0], x.shape[1] // op.groups, x.shape[2:]
    split = ops.reshape(x, (batch, op.groups, channels, *sizes))
    images = ops.reshape(ops.permute(split, (2, 1, 0, *range(3, split.rank))), (channels, op.groups * batch, *sizes))
    taps = _conv(Conv(op.dilations, op.padding, op.strides, op.groups), images, ops.move_axis(y, 0, 1))
    return ops.move_axis(ops.crop(taps, (*taps.shape[:2], *op.kernel)), 0, 1)


@expansion("max_pool")
def _max_pool(op: MaxPool, x: Value) -> Value:
    if all(isinstance(size, int) and size < limit for pair, limit in zip(op.padding, op.kernel) for size in pair):
        return op(x)
    inside = _padded(op, ops.full((1, 1, *x.shape[2:]), True, BOOL))
    peaks: Value = _unpadded(op)(ops.where(inside, _padded(op, x), ops.like(x, -math.inf)))
    return peaks


def _winners(op: Pooling, x: Value, peaks: Value) -> Value:
    """The row-major position in `x` of each window's winner, counted from 1; 0 where there is none."""
    image, places = _padded(op, x), _padded(op, ops.reshape(ops.Iota(x.type.size)() + 1, x.shape))
    winners = ops.full(peaks.shape, 0, INT64)
    for tap in reversed(list(itertools.product(*map(range, op.kernel)))):
        window = ops.Slice((0, 0, *map(int.__mul__, tap, op.dilations)), peaks.shape, (1, 1, *op.strides))
        seen, place = window(image), window(places)
        winners = ops.where((ops.equal(seen, peaks) | ops.not_equal(seen, seen)) & (place > 0), place, winners)
    return winners


@expansion("max_pool_gather")
def _max_pool_gather(op: Pooling, x: Value, peaks: Value, values: Value) -> Value:
    return ops.Gather(0)(ops.pad(ops.reshape(values, [x.type.size]), [1], [0]), _winners(op, x, peaks))


@expansion("max_pool_scatter")
def _max_pool_scatter(op: Pooling, x: Value, peaks: Value, values: Value) -> Value:
    sums = ops.Scatter(0, True)(ops.full([x.type.size + 1], 0, x.dtype), _winners(op, x, peaks), values)
    return ops.reshape(ops.slice_axis(sums, 0, 1, x.type.size), x.shape)
