"""Discrete Fourier transforms."""

from __future__ import annotations

import dataclasses
from typing import Literal

from jitgraph._api import Section
from jitgraph._arguments import (
    AnyTensor,
    AsFloat,
    AsInexact,
    Axis,
    Count,
    DTypeLike,
    Integers,
    Number,
    as_list,
    float_dtype,
    require_rank,
    to_axis,
)
from jitgraph._core.arithmetic import to_dim, to_value
from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.joining import roll
from jitgraph._tensor.reading import single
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.fourier import Fourier, Norm
from jitgraph.ir.types import FLOAT16, FLOAT64, ShapeError, complex_dtype, replace_axis

api = Section("Fourier transforms", "jitgraph.fft")


_RealSide = Literal["operand", "result", None]


def _resized(x: Value, axis: int, size: Dim) -> Value:
    """`x` cut or padded with zeros at the end of `axis`."""
    kept, whole = ops.slice_axis(x, axis, 0, dims.minimum(x.shape[axis], size)), replace_axis(x.shape, axis, size)
    return kept if kept.shape == whole else ops.Embed((0,) * x.rank, kept.shape, (1,) * x.rank, whole)(kept)


def _chosen_axes(what: str, rank: int, sizes: list[Count] | None, axes: Integers | None) -> list[int]:
    given = range(-(rank if sizes is None else len(sizes)), 0) if axes is None else as_list(axes)
    chosen = [to_axis(axis, rank) for axis in given]
    if not chosen or len(set(chosen)) < len(chosen):
        raise ShapeError(f"{what} needs at least one axis, and each only once, but got {list(given)}")
    if sizes is not None and len(sizes) != len(chosen):
        raise ShapeError(f"{what} needs one size for each of its {len(chosen)} axes, but got {len(sizes)}")
    return chosen


def _transform(
    what: str, x: Tensor, s: Integers | None, axes: Integers | None, norm: Norm, inverse: bool, real: _RealSide = None
) -> Tensor:
    """The half spectrum that goes with a `real` side lies along the last of `axes`."""
    value, sizes = require_rank(value_of(x), what, 1), None if s is None else as_list(s)
    if value.dtype == FLOAT16:
        raise TypeError(f"{what} is not defined for float16 tensors; cast to float32")
    if real != "operand":
        value = ops.cast(value, complex_dtype(value.dtype))
    chosen = _chosen_axes(what, value.rank, sizes, axes)
    lengths = [value.shape[axis] for axis in chosen] if sizes is None else list(map(to_dim, sizes))
    if sizes is None and real == "result":
        lengths[-1] = 2 * (lengths[-1] - 1)
    for length in lengths:
        ops.check_at_most(1, length, f"{what}: the length of a transform must be positive, but is {{1}}", ValueError)
    steps = [Fourier(axis, length, inverse, norm) for axis, length in zip(chosen, lengths)]
    if real == "result":
        steps[-1] = dataclasses.replace(steps[-1], real=True, doubled=True)
    for step in steps if real == "result" else steps[::-1]:
        value = step(_resized(value, step.axis, step.length // 2 + 1 if step.real else step.length))
    return wrap(value)


def _one(n: Count | None) -> list[Count] | None:
    return None if n is None else [n]


def _two(what: str, s: Integers | None, axes: Integers | None) -> tuple[Integers | None, Integers]:
    if any(given is not None and len(as_list(given)) != 2 for given in (s, axes)):
        raise ShapeError(f"{what} takes two sizes and two axes, but got s={s} and axes={axes}")
    return s, (-2, -1) if axes is None else axes


@api
def fft(x: AsInexact, n: Count | None = None, axis: Axis = -1, norm: Norm = "backward") -> Tensor:
    """The discrete Fourier transform of `x`, cut or padded with zeros to the length `n`."""
    return _transform("fft", x, _one(n), axis, norm, inverse=False)


@api
def fft2(x: AsInexact, s: Integers | None = None, axes: Integers | None = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`fftn` over two axes, with the lengths `s`."""
    return _transform("fft2", x, *_two("fft2", s, axes), norm, inverse=False)


@api
def fftn(x: AsInexact, s: Integers | None = None, axes: Integers | None = None, norm: Norm = "backward") -> Tensor:
    """`fft` over `axes`, with the lengths `s`. The default axes are all, or the last `len(s)`."""
    return _transform("fftn", x, s, axes, norm, inverse=False)


@api
def ifft(x: AsInexact, n: Count | None = None, axis: Axis = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`, at the length `n`."""
    return _transform("ifft", x, _one(n), axis, norm, inverse=True)


@api
def ifft2(x: AsInexact, s: Integers | None = None, axes: Integers | None = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`ifftn` over two axes, with the lengths `s`."""
    return _transform("ifft2", x, *_two("ifft2", s, axes), norm, inverse=True)


@api
def ifftn(x: AsInexact, s: Integers | None = None, axes: Integers | None = None, norm: Norm = "backward") -> Tensor:
    """`ifft` over `axes`, with the lengths `s`. See `fftn`."""
    return _transform("ifftn", x, s, axes, norm, inverse=True)


@api
def rfft(x: AsFloat, n: Count | None = None, axis: Axis = -1, norm: Norm = "backward") -> Tensor:
    """The half of `fft` that determines the rest for a real `x`: `n // 2 + 1` elements."""
    return _transform("rfft", x, _one(n), axis, norm, inverse=False, real="operand")


@api
def rfft2(x: AsFloat, s: Integers | None = None, axes: Integers | None = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`rfftn` over two axes, with the lengths `s`."""
    return _transform("rfft2", x, *_two("rfft2", s, axes), norm, inverse=False, real="operand")


@api
def rfftn(x: AsFloat, s: Integers | None = None, axes: Integers | None = None, norm: Norm = "backward") -> Tensor:
    """`rfft` on the last of `axes` and `fft` on the others, with the lengths `s`. See `fftn`."""
    return _transform("rfftn", x, s, axes, norm, inverse=False, real="operand")


@api
def irfft(x: AsInexact, n: Count | None = None, axis: Axis = -1, norm: Norm = "backward") -> Tensor:
    """The real signal whose `rfft` is `x`, of length `n`; by default an even one."""
    return _transform("irfft", x, _one(n), axis, norm, inverse=True, real="result")


@api
def irfft2(
    x: AsInexact, s: Integers | None = None, axes: Integers | None = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`irfftn` over two axes, with the lengths `s`."""
    return _transform("irfft2", x, *_two("irfft2", s, axes), norm, inverse=True, real="result")


@api
def irfftn(x: AsInexact, s: Integers | None = None, axes: Integers | None = None, norm: Norm = "backward") -> Tensor:
    """`irfft` on the last of `axes` and `ifft` on the others, with the lengths `s`. See `fftn`."""
    return _transform("irfftn", x, s, axes, norm, inverse=True, real="result")


@api
def hfft(x: AsInexact, n: Count | None = None, axis: Axis = -1, norm: Norm = "backward") -> Tensor:
    """The real `fft` of the Hermitian signal whose first half is `x`, of length `n`; by default an even one."""
    return _transform("hfft", x, _one(n), axis, norm, inverse=False, real="result")


@api
def hfft2(x: AsInexact, s: Integers | None = None, axes: Integers | None = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`hfftn` over two axes, with the lengths `s`."""
    return _transform("hfft2", x, *_two("hfft2", s, axes), norm, inverse=False, real="result")


@api
def hfftn(x: AsInexact, s: Integers | None = None, axes: Integers | None = None, norm: Norm = "backward") -> Tensor:
    """`hfft` on the last of `axes` and `fft` on the others, with the lengths `s`. See `fftn`."""
    return _transform("hfftn", x, s, axes, norm, inverse=False, real="result")


@api
def ihfft(x: AsFloat, n: Count | None = None, axis: Axis = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `hfft`, for a real `x` of length `n`."""
    return _transform("ihfft", x, _one(n), axis, norm, inverse=True, real="operand")


@api
def ihfft2(x: AsFloat, s: Integers | None = None, axes: Integers | None = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`ihfftn` over two axes, with the lengths `s`."""
    return _transform("ihfft2", x, *_two("ihfft2", s, axes), norm, inverse=True, real="operand")


@api
def ihfftn(x: AsFloat, s: Integers | None = None, axes: Integers | None = None, norm: Norm = "backward") -> Tensor:
    """`ihfft` on the last of `axes` and `ifft` on the others, with the lengths `s`. See `fftn`."""
    return _transform("ihfftn", x, s, axes, norm, inverse=True, real="operand")


def _frequencies(cycles: Value, count: Dim, spacing: Number, dtype: DTypeLike | None) -> Tensor:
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


def _shifted(x: Tensor, axes: Integers | None, direction: int) -> Tensor:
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
