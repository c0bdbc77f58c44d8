"""Ops that give a tensor another shape without computing.

Broadcasting and summing are each other's adjoints, and a run-time broadcast is a gather, whose gradient broadcasts.
So this file, which those build on, finds these two by name, as the operators of a value do.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim, Shape
from jitgraph.ir.graph import OPS, Value, scalar
from jitgraph.ir.op import AxisGroup, LinearOp, Op, Order, Tangents, aligned_axes, reordered
from jitgraph.ir.ops.checks import check, check_equal, sizes_equal
from jitgraph.ir.ops.source import Iota
from jitgraph.ir.types import Array, DType, ShapeError, TensorType, replace_axis


def as_ints(shape: Shape) -> Any:
    """Sizes are ints whenever an op is evaluated; this tells the type checker."""
    return shape


@dataclass(frozen=True)
class Reshape(LinearOp):
    """The same elements in row-major order. Counts that cannot be compared now are compared at run time."""

    shape: Shape
    name = "reshape"
    is_view = True

    def infer(self, x: TensorType) -> TensorType:
        if dims.differ(x.size, dims.product(self.shape)) or any(dims.at_most(size, -1) for size in self.shape):
            raise ShapeError(f"reshape: {x} does not fit the shape {list(self.shape)}")
        return x.with_shape(self.shape)

    def evaluate(self, x: Array) -> Any:
        return x.reshape(as_ints(self.shape))

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        return reshape(grad, x.shape)

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        old, new = ({(dims.product(s[:k]), s[k]): k for k in range(len(s))} for s in (x.shape, self.shape))
        return [AxisGroup(new[span], (old[span],)) for span in new if span in old]

    def resized(self, group: AxisGroup, size: Dim) -> Op:
        return Reshape(with_size(self.shape, group, size))

    def batch(self, inputs: Sequence[Value], mapped: Sequence[bool], size: Dim) -> Sequence[Value]:
        return [reshape(inputs[0], (size, *self.shape))]


@dataclass(frozen=True)
class Permute(LinearOp):
    """Axis i of the result is axis `perm[i]` of the operand."""

    perm: tuple[int, ...]
    name = "permute"
    is_view = True

    def infer(self, x: TensorType) -> TensorType:
        if sorted(self.perm) != list(range(x.rank)):
            raise ShapeError(f"transpose: perm {list(self.perm)} must name each axis of {x} once")
        return x.with_shape(x.shape[axis] for axis in self.perm)

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.perm)

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        return Permute(tuple(map(self.perm.index, range(x.rank))))(grad)

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return [AxisGroup(axis, (source,)) for axis, source in enumerate(self.perm)]

    def batch(self, inputs: Sequence[Value], mapped: Sequence[bool], size: Dim) -> Sequence[Value]:
        return [permute(inputs[0], (0, *(axis + 1 for axis in self.perm)))]


@dataclass(frozen=True)
class Broadcast(LinearOp):
    """Adds leading axes, and repeats along axes whose size is the constant 1."""

    shape: Shape
    name = "broadcast"
    is_view = True

    def infer(self, x: TensorType) -> TensorType:
        fits = all(size in (1, wanted) for size, wanted in zip(x.shape[::-1], self.shape[::-1]))
        if x.rank > len(self.shape) or not fits or any(dims.at_most(size, -1) for size in self.shape):
            raise ShapeError(f"{x} cannot be broadcast to the shape {list(self.shape)}")
        return x.with_shape(self.shape)

    def evaluate(self, x: Array) -> Any:
        if x.ndim == 0:  # a third of the cost of np.broadcast_to
            return np.ndarray(as_ints(self.shape), x.dtype, x, 0, (0,) * len(self.shape))
        return np.broadcast_to(x, as_ints(self.shape))

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        return sum_to(grad, x.shape)

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return aligned_axes(len(self.shape), [x])

    def resized(self, group: AxisGroup, size: Dim) -> Op:
        return Broadcast(with_size(self.shape, group, size))

    def rearranged(self, order: Order, size: Dim = 1) -> Op:
        return Broadcast(reordered(self.shape, order, size))

    def batch(self, inputs: Sequence[Value], mapped: Sequence[bool], size: Dim) -> Sequence[Value]:
        return [broadcast_to(with_sample_rank(inputs[0], len(self.shape)), (size, *self.shape))]


def with_size(shape: Shape, group: AxisGroup, size: Dim) -> Shape:
    assert group.result is not None
    return replace_axis(shape, group.result, size)


def reshape(x: Value, shape: Iterable[Dim]) -> Value:
    shape = tuple(shape)
    return x if x.shape == shape else Reshape(shape)(x)


def conform(x: Value, shape: Sequence[Dim], op: str) -> Value:
    """`x` typed as `shape`, after checking that its sizes are those."""
    if x.shape == tuple(shape):
        return x
    if x.rank != len(shape) or any(map(dims.differ, x.shape, shape)):
        raise ShapeError(f"{op}: expected the shape {list(shape)}, but got {x.type}")
    for axis, (size, wanted) in enumerate(zip(x.shape, shape)):
        check_equal(size, wanted, f"{op}: axis {axis} has size {{0}}, but {{1}} is needed")
    return reshape(x, shape)


def permute(x: Value, perm: Iterable[int]) -> Value:
    perm = tuple(perm)
    return x if perm == tuple(range(x.rank)) else Permute(perm)(x)


def move_axis(x: Value, source: int, destination: int) -> Value:
    perm = list(range(x.rank))
    perm.insert(destination % x.rank, perm.pop(source))
    return permute(x, perm)


def transpose(x: Value) -> Value:
    """Swap the last two axes."""
    return _transposition(len(x.shape))(x)


@lru_cache
def _transposition(rank: int) -> Permute:
    return Permute((*range(rank - 2), rank - 1, rank - 2))


def unsqueeze(x: Value, axis: int) -> Value:
    """A new axis of size 1 at the non-negative position `axis`."""
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def broadcast_shapes(op: str, types: Sequence[TensorType]) -> Shape:
    """The shape that `types` broadcast to; `stretch` checks what only the run can tell."""
    shape = []
    for sizes in itertools.zip_longest(*[type.shape[::-1] for type in types], fillvalue=1):
        if len({size for size in sizes if isinstance(size, int) and size != 1}) > 1:
            raise ShapeError(f"{op}: {' and '.join(map(str, types))} cannot be broadcast together")
        shape.append(dims.broadcast(*sizes))
    return tuple(shape[::-1])


def stretch(x: Value, shape: Shape) -> Value:
    """`x` with each symbolic size that may be 1 at run time broadcast to the size in `shape`."""
    for axis, wanted in zip(reversed(range(x.rank)), shape[::-1]):
        size = x.shape[axis]
        if size not in (1, wanted) and not (isinstance(size, int) and isinstance(wanted, int)):
            fits = sizes_equal(size, wanted) | sizes_equal(size, 1)
            check(fits, ShapeError, "sizes {0} and {1} cannot be broadcast together", size, wanted)
            x = OPS["gather"](axis=axis)(x, Iota(wanted)())  # indices are clamped, so a size of 1 repeats
    return x


def broadcast_to(x: Value, shape: Iterable[Dim]) -> Value:
    shape = tuple(shape)
    if x.data is None or not all(isinstance(size, int) for size in shape):
        x = stretch(x, shape)
    return x if x.shape == shape else Broadcast(shape)(x)


def full(shape: Iterable[Dim], fill: float, dtype: DType) -> Value:
    return Broadcast(tuple(shape))(scalar(fill, dtype))


def zeros_like(x: Value | TensorType) -> Value:
    return full(x.shape, 0, x.dtype)


def or_zeros(tangents: Tangents, primals: Sequence[Value]) -> list[Value]:
    return [zeros_like(x) if tangent is None else tangent for tangent, x in zip(tangents, primals)]


def with_sample_rank(batch: Value, rank: int) -> Value:
    """`batch` with axes of size 1 after the first, so that each sample has that rank."""
    return reshape(batch, (batch.shape[0], *[1] * (rank + 1 - batch.rank), *batch.shape[1:]))


def ones_like(x: Value | TensorType) -> Value:
    return full(x.shape, 1, x.dtype)


def sum_to(x: Value, shape: Shape) -> Value:
    """The adjoint of broadcasting from `shape`."""
    extra = len(x.shape) - len(shape)
    axes = [axis for axis, size in enumerate(x.shape) if size != 1 and (axis < extra or shape[axis - extra] == 1)]
    return reshape(OPS["reduce"](kind="sum", axes=tuple(axes))(x) if axes else x, shape)


def positions(shape: Shape, axis: int) -> Value:
    """The int64 positions along `axis`, shaped to broadcast against `shape`."""
    return reshape(Iota(shape[axis])(), (shape[axis], *[1] * (len(shape) - axis - 1)))
