"""Reads and writes at computed positions. The primitives clamp their indices; `checked_index` raises."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import OPS, Value, scalar
from jitgraph.ir.op import AxisGroup, MultiOp, Op, Tangents
from jitgraph.ir.ops.elementwise import equal, mask, maximum, minimum
from jitgraph.ir.ops.shape import broadcast_to, conform, full, move_axis, or_zeros, positions, reshape, zeros_like
from jitgraph.ir.ops.source import Iota, dim_value
from jitgraph.ir.types import (
    ANY,
    BOOL,
    INT64,
    NUMBERS,
    Array,
    ShapeError,
    TensorType,
    common_dtype,
    replace_axis,
    require_axis,
)

_FEW_PAIRS = 1024


@dataclass(frozen=True)
class Gather(Op):
    """`np.take(x, index, axis)` with int64 indices clamped into range; zeros if the axis is empty."""

    axis: int
    name = "gather"
    is_linear = reads_part = True

    def infer(self, x: TensorType, index: TensorType) -> TensorType:
        require_axis(self.name, self.axis, x)
        if index.dtype != INT64:
            raise TypeError(f"indices must be int64, but got {index}")
        return x.with_shape(replace_axis(x.shape, self.axis, *index.shape))

    def evaluate(self, x: Array, index: Array) -> Any:
        if x.shape[self.axis] == 0:
            return np.zeros((*x.shape[: self.axis], *index.shape, *x.shape[self.axis + 1 :]), x.dtype)
        return x.take(index, self.axis, mode="clip")

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        x, index = inputs
        return (Scatter(self.axis, grad.dtype != BOOL)(zeros_like(x), index, grad),) if needs[0] else ()

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value | None:
        return None if tangents[0] is None else self(tangents[0], inputs[1])

    def axis_groups(self, x: TensorType, index: TensorType) -> Sequence[AxisGroup]:
        shift = [0 if axis < self.axis else index.rank - 1 for axis in range(x.rank)]
        others = [AxisGroup(axis + shift[axis], (axis, None)) for axis in range(x.rank) if axis != self.axis]
        return [*others, *(AxisGroup(self.axis + axis, (None, axis)) for axis in range(index.rank))]

    def batch(self, inputs: Sequence[Value], mapped: Sequence[bool], size: Dim) -> Sequence[Value]:
        x, index = inputs
        if not mapped[1]:
            return [Gather(self.axis + 1)(x, index)]
        if mapped[0]:
            x, index = _joined_samples(x, index, self.axis)
        elif index.node is not None and index.node.op == Iota(x.shape[self.axis]):  # so that rows are seen to be apart
            return [move_axis(x, self.axis, 0)]
        return [move_axis(self(x, index), self.axis, 0)]

    def saved(self, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value]:
        return ()


@dataclass(frozen=True)
class Scatter(Op):
    """`x` with `updates` added to, or written over, what `Gather` would read. The last write wins."""

    axis: int
    add: bool
    name = "scatter"
    is_linear = writes_part = True

    def prepare(self, inputs: Sequence[Value]) -> Sequence[Value]:
        x, index, updates = inputs
        return x, index, conform(updates, Gather(self.axis).infer(x.type, index.type).shape, self.name)

    def infer(self, x: TensorType, index: TensorType, updates: TensorType) -> TensorType:
        common_dtype(self.name, (x, updates), NUMBERS if self.add else ANY)
        if updates != (wanted := Gather(self.axis).infer(x, index)):
            raise ShapeError(f"scatter: the updates must be {wanted}, but got {updates}")
        return x

    def evaluate(self, x: Array, index: Array, updates: Array) -> Array:
        self.infer(*(TensorType(array.dtype, array.shape) for array in (x, index, updates)))
        out = x.copy()
        if out.size:
            key: Any = (*[slice(None)] * self.axis, index.clip(0, x.shape[self.axis] - 1))
            if self.add:
                np.add.at(out, key, updates)
            else:
                out[key] = updates
        return out

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        x, index, updates = inputs
        picked = Gather(self.axis)(grad, index) if needs[2] else None
        if self.add:
            return grad, None, picked
        if picked is not None and index.type.size != 1:  # a write that a later one covers has no effect
            is_last = _is_last(reshape(index, [index.type.size]), x.shape[self.axis])
            picked = mask(reshape(is_last, (*index.shape, *[1] * (x.rank - self.axis - 1))), picked)
        return self(grad, index, zeros_like(updates)) if needs[0] else None, None, picked

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value:
        x, updates = or_zeros(tangents[::2], inputs[::2])
        return self(x, inputs[1], updates)

    def axis_groups(self, x: TensorType, index: TensorType, updates: TensorType) -> Sequence[AxisGroup]:
        reads = Gather(self.axis).axis_groups(x, index)
        return [AxisGroup(axis, (axis, None, read)) for read, (axis, _) in reads if axis is not None]

    def batch(self, inputs: Sequence[Value], mapped: Sequence[bool], size: Dim) -> Sequence[Value]:
        x, updates = (v if flag else broadcast_to(v, (size, *v.shape)) for v, flag in zip(inputs[::2], mapped[::2]))
        if not mapped[1]:
            return [Scatter(self.axis + 1, self.add)(x, inputs[1], updates)]
        written = self(*_joined_samples(x, inputs[1], self.axis), move_axis(updates, 0, self.axis))
        return [
            move_axis(
                reshape(written, replace_axis(x.shape[1:], self.axis, size, x.shape[self.axis + 1])), self.axis, 0
            )
        ]

    def saved(self, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value]:
        return ()


def _is_last(index: Value, size: Dim) -> Value:
    """For each entry of a vector of indices into `size` places, whether no later one names the same place."""
    (count,) = index.shape
    ordinal = Iota(count)()
    if not (isinstance(count, int) and 0 < count * count <= max(dims.estimate(size), _FEW_PAIRS)):
        return equal(Gather(0)(Scatter(0, False)(full([size], 0, INT64), index, ordinal), index), ordinal)
    # A few writes must not cost as much as the whole table.
    place = maximum(minimum(index, dim_value(size - 1)), scalar(0, INT64))
    is_covered = equal(reshape(place, (count, 1)), place) & (reshape(ordinal, (count, 1)) < ordinal)
    return ~OPS["reduce"](kind="max", axes=(1,))(is_covered)


def _joined_samples(x: Value, index: Value, axis: int) -> tuple[Value, Value]:
    """Every sample of `x` end to end along `axis`, and each sample's `index` into its own part."""
    count, size = x.shape[0], x.shape[axis + 1]
    inside = maximum(minimum(index, dim_value(size - 1)), scalar(0, INT64))
    joined = reshape(move_axis(x, 0, axis), replace_axis(x.shape[1:], axis, count * size))
    return joined, inside + positions(index.shape, 0) * dim_value(size)


@dataclass(frozen=True)
class Nonzero(MultiOp):
    """The positions of the true elements of a bool vector."""

    name = "nonzero"
    differentiable = False
    is_host = True

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        if len(types) != 1 or types[0].dtype != BOOL or types[0].rank != 1:
            raise TypeError(f"nonzero takes one bool vector, but got {list(types)}")
        return (TensorType(INT64, (dims.fresh(),)),)

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        return (np.flatnonzero(arrays[0]).astype(INT64, copy=False),)


def flat_nonzero(keep: Value) -> Value:
    """The row-major positions at which a bool tensor is true."""
    return Nonzero().apply(reshape(keep, [keep.type.size]))[0]
