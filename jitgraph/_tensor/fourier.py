"""Discrete Fourier transforms."""

from __future__ import annotations

from typing import Any

from jitgraph._api import Section
from jitgraph._arguments import AnyTensor, Count, DTypeLike, Integers, Number, as_list, float_dtype, to_axis
from jitgraph._core.arithmetic import to_dim, to_value
from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Tensor, wrap
from jitgraph._tensor.creation import single
from jitgraph._tensor.joining import roll
from jitgraph.ir import ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.types import FLOAT64

api = Section("Fourier transforms", "jitgraph.fft")


def _frequencies(cycles: Value, count: Dim, spacing: Any, dtype: Any) -> Tensor:
    ops.check_at_most(1, count, "the number of samples must be positive, but is {1}", ValueError)
    duration = ops.cast(ops.dim_value(count), FLOAT64) * single(spacing, FLOAT64)
    ops.check(ops.not_equal(duration, ops.like(duration, 0)), ValueError, "the spacing of the samples must not be 0")
    return wrap(ops.cast(ops.cast(cycles, FLOAT64) / duration, float_dtype(dtype)))


@api
def fftfreq(n: Count, d: Number = 1.0, dtype: DTypeLike | None = None) -> Tensor:
    """The frequency of each element of the `fft` of `n` samples that are `d` apart: 0, the positive, the negative."""
    count = to_dim(n)
    index = ops.Iota(count)()
    cycles = ops.where(index < ops.dim_value((count + 1) // 2), index, index - ops.dim_value(count))
    return _frequencies(cycles, count, d, dtype)


@api
def rfftfreq(n: Count, d: Number = 1.0, dtype: DTypeLike | None = None) -> Tensor:
    """The frequency of each element of the `rfft` of `n` samples that are `d` apart."""
    count = to_dim(n)
    return _frequencies(ops.Iota(count // 2 + 1)(), count, d, dtype)


def _shifted(x: Any, axes: Any, direction: int) -> Tensor:
    shape = to_value(x).shape
    chosen = [to_axis(axis, len(shape)) for axis in (range(len(shape)) if axes is None else as_list(axes))]
    return roll(x, [from_dim(shape[axis] // 2 * direction) for axis in chosen], chosen) if shape else roll(x, 0)


@api
def fftshift(x: AnyTensor, axes: Integers | None = None) -> Tensor:
    """The spectrum `x` with frequency 0 moved to the middle of `axes`, by default of all."""
    return _shifted(x, axes, 1)


@api
def ifftshift(x: AnyTensor, axes: Integers | None = None) -> Tensor:
    """The spectrum `x` with frequency 0 moved back from the middle of `axes`, by default of all."""
    return _shifted(x, axes, -1)
