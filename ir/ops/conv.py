"""Convolution and its two adjoints, which are closed under differentiation.

Images are [batch, channels, *sizes], and weights [output channels, channels / groups, *kernel].
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.dims import Shape
from jitgraph.ir.graph import Value
from jitgraph.ir.op import AxisGroup
from jitgraph.ir.ops.products import BilinearOp, MatMul
from jitgraph.ir.ops.shape import broadcast_to, move_axis, reshape
from jitgraph.ir.ops.sliding import Sliding
from jitgraph.ir.types import FLOATS, Array, ShapeError, TensorType, common_dtype, replace_axis

_BAND_BYTES = 1 << 19  # NumPy unrolls this much of an image at a time, so that it stays in cache
_FEWEST_INTERLEAVED = 8  # from this batch size on, NumPy's inner loops run faster along the batch than along a row


@dataclass(frozen=True)
class Convolution(Sliding, BilinearOp):
    """One of the three bilinear maps between an image, a weight and their convolution."""

    groups: int

    def roles(self, first: Any, second: Any, result: Any) -> tuple[Any, Any, Any]:
        """The two operands and the result, in the order image, weight, convolution."""
        raise NotImplementedError

    def result_shape(self, first: Shape, second: Shape) -> Shape:
        raise NotImplementedError

    def compute(self, first: Array, second: Array, shape: tuple[int, ...]) -> Array:
        """The result, where no operand is empty."""
        raise NotImplementedError

    def infer(self, first: TensorType, second: TensorType) -> TensorType:
        common_dtype(self.name, (first, second), FLOATS)
        self.validate(self.name, first, second)
        if self.groups < 1:
            raise ShapeError(f"{self.name}: groups must be positive, but got {self.groups}")
        result = first.with_shape(self.result_shape(first.shape, second.shape))
        self.validate(self.name, result)
        x, w, y = (type.shape for type in self.roles(first, second, result))
        wanted = (x[0], w[0], *self.counts(x[2:], w[2:]))
        fits = x[1] == w[1] * self.groups and y[:2] == wanted[:2] and not dims.differ(w[0] % self.groups, 0)
        if not fits or any(map(dims.differ, y, wanted)) or any(dims.at_most(size, -1) for size in result.shape):
            raise ShapeError(f"{self.name}: {first} and {second} do not fit each other with groups={self.groups}")
        return result

    def evaluate(self, first: Array, second: Array) -> Array:
        shape: Any = self.result_shape(first.shape, second.shape)
        if not (first.size and second.size and math.prod(shape)):
            return np.zeros(shape, first.dtype)
        if first.itemsize == 2:
            return self.compute(first.astype(np.float32), second.astype(np.float32), shape).astype(first.dtype)
        return self.compute(first, second, shape)

    def cost(self, operands: Sequence[TensorType], results: Sequence[TensorType]) -> int:
        _, w, y = self.roles(operands[0], operands[1], results[0])
        return 2 * dims.estimate(y.size * dims.product(w.shape[1:]))

    def axis_groups(self, first: TensorType, second: TensorType) -> Sequence[AxisGroup]:
        # The axes of (image, weight, convolution) that count the images, and the filters.
        shared = [(0, None, 0), (None, 0, 1)][: 2 if self.groups == 1 else 1]
        by_place = (dict(zip(self.roles(0, 1, 2), axes)) for axes in shared)
        return [AxisGroup(axes[2], (axes[0], axes[1])) for axes in by_place]

    def batch(self, inputs: Sequence[Value], mapped: Sequence[bool], size: dims.Dim) -> Sequence[Value] | None:
        """Where each sample has a weight, each is a group of channels."""
        weight = self.roles(0, 1, 2)[1]
        if not isinstance(size, int) or not size or (weight < 2 and not mapped[weight]):
            return None

        def joined(x: Value, axis: int) -> Value:
            x = move_axis(x, 0, axis)
            return reshape(x, (*x.shape[:axis], size * x.shape[axis + 1], *x.shape[axis + 2 :]))

        full = [x if flag else broadcast_to(x, (size, *x.shape)) for x, flag in zip(inputs, mapped)]
        op = dataclasses.replace(self, groups=self.groups * size)
        out, axis = op(*[joined(x, int(place != weight)) for place, x in enumerate(full)]), int(weight != 2)
        return [move_axis(reshape(out, replace_axis(out.shape, axis, size, out.shape[axis] // size)), axis, 0)]

    def forward(self, x: Value, w: Value, like: Value) -> Value:
        return reshape(Conv(self.strides, self.padding, self.dilations, self.groups)(x, w), like.shape)

    def to_image(self, y: Value, w: Value, like: Value) -> Value:
        return ConvTranspose(self.strides, self.padding, self.dilations, self.groups, like.shape[2:])(y, w)

    def to_weight(self, x: Value, y: Value, like: Value) -> Value:
        return ConvWeightGrad(self.strides, self.padding, self.dilations, self.groups, like.shape[2:])(x, y)

    def _bands(self, w: Sequence[int], y: Sequence[int], itemsize: int) -> Iterator[tuple[slice, slice]]:
        """Split the work into (images, rows of the convolution)."""
        images = y[0] if y[0] >= _FEWEST_INTERLEAVED else 1
        row_bytes = self.groups * math.prod(w[1:]) * math.prod(y[3:]) * images * itemsize
        rows = max(1, max(_BAND_BYTES, 2 * math.prod(w) * itemsize) // row_bytes)
        for image in range(0, y[0], images):
            for row in range(0, y[2], rows):
                yield slice(image, image + images), slice(row, min(row + rows, y[2]))

    def _unrolled(self, x: Array, w: Sequence[int], y: Sequence[int]) -> Iterator[tuple[slice, slice, Array]]:
        """Each band, with its windows as the columns of one matrix for each group."""
        x = self.pad(_as_work_array(x), 0)
        batch, channel, *steps = x.strides
        strides = (channel, *map(int.__mul__, steps, self.dilations), *map(int.__mul__, steps, self.strides), batch)
        windows: Any = np.lib.stride_tricks.as_strided(x, (x.shape[1], *w[2:], *y[2:], y[0]), strides)
        for images, rows in self._bands(w, y, x.itemsize):
            band = windows[*[slice(None)] * (len(w) - 1), rows, ..., images]
            yield images, rows, band.reshape(self.groups, math.prod(w[1:]), -1)

    def _matrices(self, y: Array, images: slice, rows: slice) -> Array:
        """A band of a work array as one matrix for each group, without a copy."""
        return _batch_last(y[images, :, rows]).reshape(self.groups, y.shape[1] // self.groups, -1)


def _batch_last(x: Array) -> Array:
    return x.transpose(*range(1, x.ndim), 0)


def _work_array(shape: Sequence[int], dtype: Any) -> Array:
    """An image whose batch axis, if it is long, is the innermost in memory. NumPy's ufuncs keep that order."""
    if shape[0] < _FEWEST_INTERLEAVED:
        return np.empty(shape, dtype)
    return np.empty((*shape[1:], shape[0]), dtype).transpose(-1, *range(len(shape) - 1))


def _as_work_array(x: Array) -> Array:
    if (x if len(x) < _FEWEST_INTERLEAVED else _batch_last(x)).flags.c_contiguous:
        return x
    out = _work_array(x.shape, x.dtype)
    out[...] = x
    return out


@dataclass(frozen=True)
class Conv(Convolution):
    """The cross-correlation of an image, padded with zeros, and a weight."""

    name = "conv"

    def roles(self, first: Any, second: Any, result: Any) -> tuple[Any, Any, Any]:
        return first, second, result

    def result_shape(self, x: Shape, w: Shape) -> Shape:
        return (x[0], w[0], *self.counts(x[2:], w[2:]))

    def compute(self, x: Array, w: Array, shape: tuple[int, ...]) -> Array:
        y = _work_array(shape, x.dtype)
        filters = w.reshape(self.groups, len(w) // self.groups, -1)
        for images, rows, columns in self._unrolled(x, w.shape, shape):
            np.matmul(filters, columns, out=self._matrices(y, images, rows))
        return y

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        x, w = inputs
        return self.to_image(grad, w, x) if needs[0] else None, self.to_weight(x, grad, w) if needs[1] else None


@dataclass(frozen=True)
class ConvTranspose(Convolution):
    """From a convolution's gradient and its weight, the gradient of its image, which has these `sizes`."""

    sizes: Shape
    name = "conv_transpose"

    def roles(self, first: Any, second: Any, result: Any) -> tuple[Any, Any, Any]:
        return result, second, first

    def result_shape(self, y: Shape, w: Shape) -> Shape:
        return (y[0], w[1] * self.groups, *self.sizes)

    def compute(self, y: Array, w: Array, shape: tuple[int, ...]) -> Any:
        y = _as_work_array(y)
        padded: Any = (*shape[:2], *self.padded(shape[2:]))
        x = _work_array(padded, y.dtype)
        x.fill(0)
        filters = w.reshape(self.groups, len(w) // self.groups, -1).swapaxes(1, 2)
        for images, rows in self._bands(w.shape, y.shape, y.itemsize):
            counts = (rows.stop - rows.start, *y.shape[3:])
            columns = MatMul().evaluate(filters, self._matrices(y, images, rows))
            columns = columns.reshape(shape[1], math.prod(w.shape[2:]), *counts, -1)
            band = _batch_last(x[images, :, rows.start * self.strides[0] :])
            for tap, key in enumerate(self.taps(w.shape[2:], counts)):
                target = band[*key, :]
                target += columns[:, tap]
        return x[self.interior(shape[2:])]

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        y, w = inputs
        return self.forward(grad, w, y) if needs[0] else None, self.to_weight(grad, y, w) if needs[1] else None


@dataclass(frozen=True)
class ConvWeightGrad(Convolution):
    """From an image and the gradient of its convolution, the gradient of the weight, which has this `kernel`."""

    kernel: Shape
    name = "conv_weight_grad"

    def roles(self, first: Any, second: Any, result: Any) -> tuple[Any, Any, Any]:
        return first, result, second

    def result_shape(self, x: Shape, y: Shape) -> Shape:
        return (y[1], x[1] // self.groups, *self.kernel)

    def compute(self, x: Array, y: Array, shape: tuple[int, ...]) -> Array:
        y = _as_work_array(y)
        total = np.zeros((self.groups, shape[0] // self.groups, math.prod(shape[1:])), x.dtype)
        for images, rows, columns in self._unrolled(x, shape, y.shape):
            total += self._matrices(y, images, rows) @ columns.swapaxes(1, 2)
        return total.reshape(shape)

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        x, y = inputs
        return self.to_image(y, grad, x) if needs[0] else None, self.forward(x, grad, y) if needs[1] else None
