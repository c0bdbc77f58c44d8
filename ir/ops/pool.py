"""Pooling of [batch, channels, *sizes]. Only the maximum needs primitives: an average is a convolution with ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.op import AxisGroup, Op, Tangents, leading_axes
from jitgraph.ir.ops.conv import Conv
from jitgraph.ir.ops.elementwise import cast, equal, floor_div, mask, maximum, minimum, stop_gradient
from jitgraph.ir.ops.indexing import Gather
from jitgraph.ir.ops.reduce import Reduce, arg_extreme, reduce_mean, reduce_sum
from jitgraph.ir.ops.shape import broadcast_to, full, or_zeros, permute, positions, reshape
from jitgraph.ir.ops.sliding import Sliding
from jitgraph.ir.ops.source import Iota, constant, dim_value
from jitgraph.ir.ops.windows import concat, slice_axis
from jitgraph.ir.types import FLOAT64, FLOATS, INT32, INT64, Array, ShapeError, TensorType, common_dtype

_FEW_WINDOWS = 8  # up to this many, a slice for each costs less than gathering them


@dataclass(frozen=True)
class Pooling(Sliding, Op):
    """The winner of a window is its first largest element; NaN beats any number, and padding never wins."""

    kernel: tuple[int, ...]

    def pooled(self, x: TensorType) -> TensorType:
        common_dtype(self.name, [x], FLOATS)
        self.validate(self.name, x)
        if len(self.kernel) != len(self.strides) or min(self.kernel) < 1:
            raise ShapeError(f"{self.name}: the kernel {list(self.kernel)} does not fit {x}")
        return x.with_shape((*x.shape[:2], *self.counts(x.shape[2:], self.kernel)))

    @property
    def overlaps(self) -> bool:
        return not all(map(dims.at_most, self.spans(self.kernel), self.strides))

    def axis_groups(self, *types: TensorType) -> Sequence[AxisGroup]:
        return leading_axes(1, types)

    def _require(self, got: Sequence[TensorType], wanted: Sequence[TensorType]) -> None:
        if list(got) != list(wanted):
            raise ShapeError(f"{self.name}: the last operands must be {list(wanted)}, but got {list(got)}")

    def _winners(self, x: Array, peaks: Array) -> Iterator[tuple[Any, Array]]:
        """For each tap, what it reads of the padded image, and in which windows it wins."""
        padded, undecided = self.pad(x, np.nan), np.ones_like(peaks, bool)
        is_nan = self.pad(np.isnan(x), False) if np.isnan(peaks).any() else None
        for key in self.taps(self.kernel, peaks.shape[2:]):
            wins = padded[key] == peaks
            if is_nan is not None:
                wins |= is_nan[key]
            wins &= undecided
            undecided ^= wins
            yield key, wins


def _bits(x: Array) -> Array:
    """Multiplying these by a mask selects exactly, and several times faster than `np.where`."""
    return x.view(f"i{x.itemsize}")


@dataclass(frozen=True)
class MaxPool(Pooling):
    """The winner of each window, or -inf where a window holds only padding."""

    name = "max_pool"
    is_expensive = selects = True

    def infer(self, x: TensorType) -> TensorType:
        return self.pooled(x)

    def evaluate(self, x: Array) -> Any:
        counts: Any = self.counts(x.shape[2:], self.kernel)
        padded = self.pad(x, -np.inf)
        first, *rest = (padded[tap] for tap in self.taps(self.kernel, counts))
        out = np.maximum(rest[0], first) if rest else first
        for tap in rest[1:]:
            np.maximum(tap, out, out=out)
        return out

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        return (MaxPoolScatter(**self.attributes)(stop_gradient(inputs[0]), stop_gradient(out), grad),)

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value:
        (tangent,) = or_zeros(tangents, inputs)
        return MaxPoolGather(**self.attributes)(stop_gradient(inputs[0]), stop_gradient(out), tangent)


@dataclass(frozen=True)
class MaxPoolScatter(Pooling):
    """Given an image, its `MaxPool` and a value for each window: zeros, with each value added at the winner."""

    name = "max_pool_scatter"

    def infer(self, x: TensorType, peaks: TensorType, values: TensorType) -> TensorType:
        self._require([peaks, values], [self.pooled(x)] * 2)
        return x

    def evaluate(self, x: Array, peaks: Array, values: Array) -> Any:
        shape: Any = (*x.shape[:2], *self.padded(x.shape[2:]))
        out, ordered = np.zeros_like(x, shape=shape), np.empty_like(peaks)
        ordered[...] = values
        for key, wins in self._winners(x, peaks):
            if self.overlaps:
                out[key] += (_bits(ordered) * wins).view(x.dtype)
            else:
                np.multiply(_bits(ordered), wins, out=_bits(out)[key])
        return out[self.interior(x.shape[2:])]

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        return None, None, MaxPoolGather(**self.attributes)(*inputs[:2], grad) if needs[2] else None


@dataclass(frozen=True)
class MaxPoolGather(Pooling):
    """Given an image, its `MaxPool` and a second image: the second's element at each winner, or 0 if there is none."""

    name = "max_pool_gather"

    def infer(self, x: TensorType, peaks: TensorType, values: TensorType) -> TensorType:
        self._require([peaks, values], [self.pooled(x), x])
        return peaks

    def evaluate(self, x: Array, peaks: Array, values: Array) -> Array:
        out, padded = np.zeros_like(peaks), self.pad(values, 0)
        for key, wins in self._winners(x, peaks):
            np.copyto(out, padded[key], where=wins)
        return out

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        return None, None, MaxPoolScatter(**self.attributes)(*inputs[:2], grad) if needs[2] else None


def _plane_positions(x: Value) -> Value:
    """The row-major position of each element within its channel."""
    return reshape(Iota(dims.product(x.shape[2:]))(), (1, 1, *x.shape[2:]))


def winner_positions(pool: MaxPool, x: Value, peaks: Value) -> Value:
    """Where in its channel each window's winner lies, as int32; -1 if there is none."""
    image, peaks = (cast(stop_gradient(value), FLOAT64) for value in (x, peaks))
    numbers = broadcast_to(cast(_plane_positions(x) + 1, FLOAT64), x.shape)
    return cast(MaxPoolGather(**pool.attributes)(image, peaks, numbers), INT32) - 1


def sum_pool(x: Value, window: Sliding, kernel: Sequence[Dim]) -> Value:
    planes = reshape(x, (x.shape[0] * x.shape[1], 1, *x.shape[2:]))
    sums = Conv(window.strides, window.padding, window.dilations, 1)(planes, full((1, 1, *kernel), 1, x.dtype))
    return reshape(sums, (*x.shape[:2], *sums.shape[2:]))


def window_sizes(pooled: Value, window: Sliding, kernel: Sequence[int], spans: Sequence[tuple[Dim, Dim]]) -> Value:
    """How many taps of each undilated window lie in the half-open `spans`, shaped to broadcast against `pooled`."""
    total = scalar(1, INT64)
    for axis, (low, high) in enumerate(spans):
        size, stride, before = kernel[axis], window.strides[axis], window.padding[axis][0]
        last_end = (pooled.shape[axis + 2] - 1) * stride - before + size
        if dims.at_most(low, -before) and dims.at_most(last_end, high):
            total = total * size
        else:
            starts = positions(pooled.shape, axis + 2) * stride - dim_value(before)
            inside = minimum(starts + size, dim_value(high)) - maximum(starts, dim_value(low))
            total = total * maximum(inside, scalar(0, INT64))
    return cast(total, pooled.dtype)


def _adaptive_windows(x: Value, axis: int, count: Dim) -> tuple[Value, Value]:
    """`axis` split into [count, longest window], short windows repeating their end; and which taps are not repeats."""
    size, windows = x.shape[axis], reshape(Iota(count)(), (count, 1))
    starts = floor_div(windows * dim_value(size), dim_value(count))
    lasts = floor_div((windows + 1) * dim_value(size) - 1, dim_value(count))
    taps = starts + Iota((size + count - 1) // count + 1)()
    return Gather(axis)(x, minimum(taps, lasts)), taps <= lasts


def adaptive_average(x: Value, counts: Sequence[Dim]) -> Value:
    """Window i of n along an axis spans [floor(i * size / n), ceil((i + 1) * size / n))."""
    sizes = x.shape[2:]
    if all(count in (1, size) for count, size in zip(counts, sizes)):
        return reduce_mean(x, [axis for axis, count in enumerate(counts, 2) if count == 1], keepdim=True)
    for axis, count in enumerate(counts, 2):
        if x.shape[axis] % count == 0:
            split = (*x.shape[:axis], count, x.shape[axis] // count, *x.shape[axis + 1 :])
            x = reduce_mean(reshape(x, split), axis + 1)
        elif isinstance(size := x.shape[axis], int) and isinstance(count, int) and count <= _FEW_WINDOWS:
            spans = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
            sums = [Reduce("sum", (axis,))(slice_axis(x, axis, start, end - start)) for start, end in spans]
            lengths = np.array([end - start for start, end in spans], x.dtype)
            x = concat(sums, axis) / constant(lengths.reshape(-1, *[1] * (x.rank - axis - 1)))
        else:
            windows, real = _adaptive_windows(x, axis, count)
            real = reshape(real, (*real.shape, *[1] * (x.rank - axis - 1)))
            x = reduce_sum(mask(real, windows), axis + 1) / reduce_sum(cast(real, x.dtype), 1)
    return x


def adaptive_maximum(x: Value, counts: Sequence[Dim]) -> tuple[Value, Value]:
    """The winners of the windows of `adaptive_average`, and their positions as in `winner_positions`."""
    rank = len(counts)

    def windows_of(image: Value) -> Value:
        for axis in reversed(range(rank)):
            image = _adaptive_windows(image, axis + 2, counts[axis])[0]
        image = permute(image, (0, 1, *range(2, image.rank, 2), *range(3, image.rank, 2)))
        return reshape(image, (*image.shape[:-rank], dims.product(image.shape[-rank:])))

    windows = windows_of(x)
    wins = equal(Iota(windows.shape[-1])(), arg_extreme("max", windows, rank + 2, keepdim=True))
    return reduce_sum(mask(wins, windows), -1), cast(reduce_sum(mask(wins, windows_of(_plane_positions(x))), -1), INT32)
