"""Reductions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.op import AxisGroup, Op, Order, Tangents, aligned_axes
from jitgraph.ir.ops.checks import check_at_most
from jitgraph.ir.ops.elementwise import cast, conj, equal, mask, not_equal, stop_gradient, where
from jitgraph.ir.ops.scans import cumprod, shifted
from jitgraph.ir.ops.shape import broadcast_to, or_zeros, positions, reshape
from jitgraph.ir.ops.source import Iota, dim_value
from jitgraph.ir.types import (
    INEXACT,
    NUMBERS,
    REALS,
    Array,
    ShapeError,
    TensorType,
    common_dtype,
    require_axis,
)

Axes = int | Iterable[int] | None
_LONGEST_NARROW_SUM = 4096  # beyond this many terms, float32 needs a wider accumulator


@dataclass(frozen=True)
class Reduce(Op):
    """The "sum", "prod", "max" or "min" over sorted `axes`, which stay with size 1.

    Max and min propagate NaN, and on bool are any and all. With no elements the result is the `neutral` one.
    """

    kind: str
    axes: tuple[int, ...]
    name = "reduce"

    def infer(self, x: TensorType) -> TensorType:
        if self.kind not in ("sum", "prod", "max", "min") or list(self.axes) != sorted(set(self.axes)):
            raise ShapeError(f"there is no reduction {self.kind!r} over the axes {list(self.axes)}")
        common_dtype(self.kind, [x], NUMBERS if self.kind in ("sum", "prod") else REALS)
        for axis in self.axes:
            require_axis(self.kind, axis, x)
        return x.with_shape(1 if axis in self.axes else size for axis, size in enumerate(x.shape))

    def neutral(self, dtype: np.dtype[Any]) -> float:
        if self.kind in ("sum", "prod") or dtype.kind == "b":
            return int(self.kind in ("prod", "min"))
        low, high = (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return low if self.kind == "max" else high

    def evaluate(self, x: Array) -> Any:
        if self.kind == "sum":
            return _sum(x, self.axes)
        function: Any = {"prod": np.multiply, "max": np.maximum, "min": np.minimum}[self.kind]
        if self.axes == (x.ndim - 1,) and x.shape[-1] <= 64 and x.size >= 256 * x.shape[-1] > 0:
            # NumPy is slow on short rows; as columns they are reduced a vector at a time.
            return function.reduce(x.reshape(-1, x.shape[-1]).T.copy(), 0, x.dtype).reshape(*x.shape[:-1], 1)
        return function.reduce(x, self.axes, x.dtype, keepdims=True, initial=self.neutral(x.dtype))

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        (x,) = inputs
        if self.kind == "sum":
            return (broadcast_to(grad, x.shape),)
        if x.dtype.kind not in INEXACT:
            return ()
        if self.kind == "prod":
            return (conj(_product_of_others(x, self.axes)) * grad,)
        chosen = equal(x, out)
        return (mask(chosen, grad / Reduce("sum", self.axes)(cast(chosen, x.dtype))),)

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value | None:
        (tangent,), total = or_zeros(tangents, inputs), Reduce("sum", self.axes)
        if self.kind == "sum":
            return total(tangent)
        if self.kind == "prod":
            return total(_product_of_others(inputs[0], self.axes) * tangent)
        chosen = equal(inputs[0], out)
        return total(mask(chosen, tangent)) / total(cast(chosen, out.dtype))

    def has_finite_slopes(self, types: Sequence[TensorType], moving: Sequence[bool]) -> bool:
        return True

    def is_linear_in(self, inputs: Sequence[Value], moving: Sequence[bool]) -> bool:
        return self.kind == "sum"

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        summed = [AxisGroup(None, (axis,)) for axis in self.axes if self.kind == "sum"]
        return [*aligned_axes(x.rank, [x], self.axes), *summed]

    def rearranged(self, order: Order, size: Dim = 1) -> Op:
        return Reduce(self.kind, tuple(sorted(map(order.index, self.axes))))

    def saved(self, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value]:
        return () if self.kind == "sum" else inputs


def _sum(x: Array, axes: tuple[int, ...]) -> Any:
    if x.dtype.kind == "c":
        return np.add.reduce(x, axes, np.complex128, keepdims=True).astype(x.dtype)
    count = math.prod([x.shape[axis] for axis in axes])
    if x.dtype.kind == "f" and 1 < count < x.size and x.itemsize > 2 and x.flags.c_contiguous:
        # NumPy reduces short rows slowly, and columns inaccurately; a product with ones does neither.
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        if count <= _LONGEST_NARROW_SUM and axes[-1] == len(axes) - 1:
            return (np.ones(count, x.dtype) @ x.reshape(count, -1)).reshape(shape)
        if axes[0] == x.ndim - len(axes):
            rows = x.reshape(-1, count)
            return (rows @ np.ones(count, x.dtype) if count <= _LONGEST_NARROW_SUM else rows.sum(1)).reshape(shape)
    pairwise = count == x.size and x.flags.c_contiguous and x.itemsize > 2
    if x.dtype.kind == "f" and (count > _LONGEST_NARROW_SUM or x.itemsize == 2) and not pairwise:
        return np.add.reduce(x, axes, np.float64, keepdims=True).astype(x.dtype)
    return np.add.reduce(x, axes, x.dtype, keepdims=True)


def _product_of_others(x: Value, axes: Sequence[int]) -> Value:
    """Without dividing, so that it is right where a factor is zero."""
    axis, *rest = axes
    before, after = (shifted(cumprod(x, axis, reverse), axis, reverse, 1) for reverse in (False, True))
    return before * after * _product_of_others(Reduce("prod", (axis,))(x), rest) if rest else before * after


def normalize_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    """Sorted non-negative axes; None means all. A 0-d tensor accepts 0 and -1, and has nothing to reduce."""
    if axes is None:
        return tuple(range(rank))
    given, limit = [axes] if isinstance(axes, int) else list(axes), max(rank, 1)
    if not all(-limit <= axis < limit for axis in given) or len({axis % limit for axis in given}) < len(given):
        raise ShapeError(f"axes {given} must be distinct and in [{-limit}, {limit}) for a tensor of rank {rank}")
    return tuple(sorted([axis % rank for axis in given])) if rank else ()


def _reduce(kind: str, x: Value, axes: Axes, keepdim: bool) -> Value:
    axes = normalize_axes(axes, x.rank)
    if not axes:
        return x
    if kind in ("max", "min") and x.dtype.kind != "b":
        for axis in axes:
            check_at_most(1, x.shape[axis], f"{kind}: axis {axis} is empty")
    out = Reduce(kind, axes)(x)
    return out if keepdim else reshape(out, [size for axis, size in enumerate(x.shape) if axis not in axes])


def reduce_sum(x: Value, axes: Axes = None, keepdim: bool = False) -> Value:
    return _reduce("sum", x, axes, keepdim)


def reduce_prod(x: Value, axes: Axes = None, keepdim: bool = False) -> Value:
    return _reduce("prod", x, axes, keepdim)


def reduce_max(x: Value, axes: Axes = None, keepdim: bool = False) -> Value:
    return _reduce("max", x, axes, keepdim)


def reduce_min(x: Value, axes: Axes = None, keepdim: bool = False) -> Value:
    return _reduce("min", x, axes, keepdim)


reduce_any, reduce_all = reduce_max, reduce_min  # for bool


def reduced_count(x: Value, axes: Axes) -> Value:
    """How many elements a reduction over `axes` takes, as a scalar of x's dtype."""
    count = dims.product(x.shape[axis] for axis in normalize_axes(axes, x.rank))
    return scalar(count, x.dtype) if isinstance(count, int) else cast(dim_value(count), x.dtype)


def reduce_mean(x: Value, axes: Axes = None, keepdim: bool = False) -> Value:
    axes = normalize_axes(axes, x.rank)
    return reduce_sum(x, axes, keepdim) / reduced_count(x, axes)


def arg_extreme(kind: str, x: Value, axis: int, keepdim: bool = False) -> Value:
    """The first position of the "max" or "min" along a non-negative `axis`; NaN beats any number."""
    x = stop_gradient(x)
    chosen = equal(x, _reduce(kind, x, axis, True)) | not_equal(x, x)
    return reduce_min(where(chosen, positions(x.shape, axis), dim_value(x.shape[axis])), axis, keepdim)


def first_true(flags: Value, reverse: bool = False) -> Value:
    """The first position at which a bool vector holds, or the last; out of range if there is none."""
    found = where(flags, Iota(flags.shape[0])(), dim_value(-1 if reverse else flags.shape[0]))
    return reshape(Reduce("max" if reverse else "min", (0,))(found), ())
