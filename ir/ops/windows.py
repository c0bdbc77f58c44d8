"""Ops that read, write and join regularly spaced parts of tensors."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim, Shape
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.op import AxisGroup, LinearOp, Op, Order, Tangents, aligned_axes, reordered
from jitgraph.ir.ops.indexing import Gather, Scatter
from jitgraph.ir.ops.shape import as_ints, conform, full, or_zeros, permute, reshape, unsqueeze, with_size, zeros_like
from jitgraph.ir.ops.source import Iota, dim_value
from jitgraph.ir.types import INT64, Array, ShapeError, TensorType, common_dtype, replace_axis, require_axis


@lru_cache(maxsize=4096)
def _window_key(starts: Any, sizes: Any, steps: tuple[int, ...]) -> Any:
    axes = zip(starts, sizes, steps)
    spans = [(start, start + size * step, step) if size else (0, 0, 1) for start, size, step in axes]
    return (*[slice(start, stop if stop >= 0 else None, step) for start, stop, step in spans], ...)


@dataclass(frozen=True)
class Window:
    """Along each axis, the positions `start + i * step` for i below `size`. They must all be in range."""

    starts: Shape
    sizes: Shape
    steps: tuple[int, ...]

    @property
    def key(self) -> Any:
        return _window_key(self.starts, self.sizes, self.steps)

    def validate(self, op: str, whole: Shape, part: Shape) -> None:
        fits = len(whole) == len(self.starts) == len(self.steps) == len(part) and part == self.sizes
        for start, size, step, limit in zip(self.starts, self.sizes, self.steps, whole):
            fits = fits and step != 0 and not dims.at_most(size, -1)
            for end in (start, start + (size - 1) * step) if dims.at_most(1, size) else ():
                fits = fits and not dims.at_most(end, -1) and not dims.at_most(limit, end)
        if not fits:
            raise ShapeError(f"{op}: {self} does not place the shape {list(part)} inside {list(whole)}")


class _WindowOp(Window, Op):
    def whole_shape(self, first: Value | TensorType) -> Shape:
        """The shape that the window lies in, given the first operand."""
        return first.shape

    def at_positions(self, inputs: Sequence[Value], spread: _Spread) -> Value:
        raise NotImplementedError

    def axis_groups(self, *types: TensorType) -> Sequence[AxisGroup]:
        axes = enumerate(zip(self.sizes, self.whole_shape(types[0]), self.steps))
        return [AxisGroup(k, (k,) * len(types)) for k, (size, whole, step) in axes if size == whole and step == 1]

    def resized(self, group: AxisGroup, size: Dim) -> Op:
        shapes: dict[str, Any] = {
            key: with_size(item, group, size) for key, item in vars(self).items() if key in ("sizes", "shape")
        }
        return dataclasses.replace(self, **shapes)

    def rearranged(self, order: Order, size: Dim = 1) -> Op:
        new = {"starts": 0, "steps": 1}
        fields: dict[str, Any] = {
            key: reordered(item, order, new.get(key, size)) for key, item in self.attributes.items()
        }
        return type(self)(**fields)

    def by_index(self, inputs: Sequence[Value], position: Callable[[Dim], Value | None]) -> Value | None:
        starts = {axis: start for axis, size in enumerate(self.starts) if (start := position(size)) is not None}
        return self.at_positions(inputs, _Spread(self, self.whole_shape(inputs[0]), starts))


class _Spread:
    """A window whose `starts` on some axes are values: those axes become one, and the window a list of positions."""

    def __init__(self, window: Window, whole: Shape, starts: dict[int, Value]) -> None:
        self.axes, self.axis = list(starts), min(starts)
        others = [axis for axis in range(len(whole)) if axis not in starts]
        self.perm = (*others[: self.axis], *starts, *others[self.axis :])
        self.index = scalar(0, INT64)
        for axis, start in starts.items():
            steps = Iota(window.sizes[axis])() * window.steps[axis] if window.sizes[axis] != 1 else None
            along = reshape(start if steps is None else start + steps, (window.sizes[axis],))
            outer = axis != self.axis
            self.index = unsqueeze(self.index * dim_value(whole[axis]), self.index.rank) + along if outer else along

        def kept(entries: Sequence[Any], moved: Sequence[Any]) -> Any:
            return tuple(moved[axis] if axis in starts else entry for axis, entry in enumerate(entries))

        # What is left to do on the other axes once the positions are taken, and the shape that it is done in.
        self.outer = Window(kept(window.starts, [0] * len(whole)), window.sizes, kept(window.steps, [1] * len(whole)))
        self.picked = kept(whole, window.sizes)

    def merged(self, x: Value) -> Value:
        x, end = permute(x, self.perm), self.axis + len(self.axes)
        return reshape(x, (*x.shape[: self.axis], dims.product(x.shape[self.axis : end]), *x.shape[end:]))

    def restored(self, x: Value, shape: Shape) -> Value:
        return permute(reshape(x, (shape[axis] for axis in self.perm)), map(self.perm.index, range(len(shape))))

    def write(self, x: Value, part: Value, add: bool) -> Value:
        """`part` is whole on the other axes."""
        written = Scatter(self.axis, add)(self.merged(x), self.index, permute(part, self.perm))
        return self.restored(written, x.shape)


@dataclass(frozen=True)
class Slice(_WindowOp, LinearOp):
    """The window's elements."""

    name = "slice"
    is_view = reads_part = True

    def at_positions(self, inputs: Sequence[Value], spread: _Spread) -> Value:
        (x,) = inputs
        picked = spread.restored(Gather(spread.axis)(spread.merged(x), spread.index), spread.picked)
        return Slice(spread.outer.starts, self.sizes, spread.outer.steps)(picked)

    def infer(self, x: TensorType) -> TensorType:
        self.validate(self.name, x.shape, self.sizes)
        return x.with_shape(self.sizes)

    def evaluate(self, x: Array) -> Any:
        return x[self.key]

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        return Embed(self.starts, self.sizes, self.steps, x.shape)(grad)


@dataclass(frozen=True)
class Embed(_WindowOp, LinearOp):
    """Zeros of `shape`, with the operand in the window."""

    shape: Shape
    name = "embed"

    def whole_shape(self, first: Value | TensorType) -> Shape:
        return self.shape

    def at_positions(self, inputs: Sequence[Value], spread: _Spread) -> Value:
        part = Embed(spread.outer.starts, self.sizes, spread.outer.steps, spread.picked)(inputs[0])
        return spread.write(full(self.shape, 0, part.dtype), part, add=False)

    def infer(self, x: TensorType) -> TensorType:
        self.validate(self.name, self.shape, x.shape)
        return x.with_shape(self.shape)

    def evaluate(self, x: Array) -> Array:
        out = np.zeros(as_ints(self.shape), x.dtype)
        out[self.key] = x
        return out

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        return Slice(self.starts, self.sizes, self.steps)(grad)


@dataclass(frozen=True)
class Update(_WindowOp):
    """The first operand, with the second in the window."""

    name = "update"
    is_linear = writes_part = True

    def at_positions(self, inputs: Sequence[Value], spread: _Spread) -> Value:
        x, part = inputs
        old = spread.restored(Gather(spread.axis)(spread.merged(x), spread.index), spread.picked)
        return spread.write(x, Update(spread.outer.starts, self.sizes, spread.outer.steps)(old, part), add=False)

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value:
        return self(*or_zeros(tangents, inputs))

    def infer(self, x: TensorType, part: TensorType) -> TensorType:
        common_dtype(self.name, (x, part))
        self.validate(self.name, x.shape, part.shape)
        return x

    def evaluate(self, x: Array, part: Array) -> Array:
        out = x.copy()
        out[self.key] = part
        return out

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        return (
            self(grad, zeros_like(inputs[1])) if needs[0] else None,
            Slice(self.starts, self.sizes, self.steps)(grad) if needs[1] else None,
        )

    saved = LinearOp.saved


@dataclass(frozen=True)
class Concat(Op):
    axis: int
    name = "concat"
    is_linear = True

    def prepare(self, inputs: Sequence[Value]) -> Sequence[Value]:
        first = inputs[0]
        if all(x.type.is_static for x in inputs) or any(x.rank != first.rank for x in inputs):
            return inputs
        shared = [next((size for size in sizes if isinstance(size, int)), sizes[0]) for sizes in zip(*_shapes(inputs))]
        return [conform(x, replace_axis(tuple(shared), self.axis, x.shape[self.axis]), self.name) for x in inputs]

    def infer(self, first: TensorType, *rest: TensorType) -> TensorType:
        require_axis(self.name, self.axis, first)
        common_dtype(self.name, (first, *rest))
        for x in rest:
            if x.rank != first.rank or replace_axis(x.shape, self.axis) != replace_axis(first.shape, self.axis):
                raise ShapeError(f"concat: {first} and {x} may differ only along axis {self.axis}")
        return first.with_shape(replace_axis(first.shape, self.axis, sum(x.shape[self.axis] for x in (first, *rest))))

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        sizes = [x.shape[self.axis] for x in inputs]
        spans = zip(itertools.accumulate([0, *sizes]), sizes, needs)
        return [slice_axis(grad, self.axis, start, size) if need else None for start, size, need in spans]

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value:
        return self(*or_zeros(tangents, inputs))

    def axis_groups(self, *types: TensorType) -> Sequence[AxisGroup]:
        return aligned_axes(types[0].rank, types, [self.axis])

    def rearranged(self, order: Order, size: Dim = 1) -> Op:
        return Concat(order.index(self.axis))

    saved = LinearOp.saved


def _shapes(values: Iterable[Value]) -> list[Shape]:
    return [value.shape for value in values]


def slice_axis(x: Value, axis: int, start: Dim, size: Dim, step: int = 1) -> Value:
    if start == 0 and step == 1 and size == x.shape[axis]:
        return x
    return _axis_slice(x.shape, axis, start, size, step)(x)


@lru_cache(maxsize=4096)
def _axis_slice(shape: Shape, axis: int, start: Dim, size: Dim, step: int) -> Slice:
    steps = tuple(step if other == axis else 1 for other in range(len(shape)))
    return Slice(replace_axis((0,) * len(shape), axis, start), replace_axis(shape, axis, size), steps)


def flip(x: Value, axis: int) -> Value:
    return slice_axis(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def pad(x: Value, before: Sequence[Dim], after: Sequence[Dim]) -> Value:
    """`x` with that many zeros around each axis; the counts are not negative."""
    shape = tuple(low + size + high for low, size, high in zip(before, x.shape, after, strict=True))
    return x if shape == x.shape else Embed(tuple(before), x.shape, (1,) * x.rank, shape)(x)


def crop(x: Value, shape: Shape) -> Value:
    """The leading corner of `x`."""
    return x if shape == x.shape else Slice((0,) * x.rank, shape, (1,) * x.rank)(x)


def concat(parts: Sequence[Value], axis: int) -> Value:
    return parts[0] if len(parts) == 1 else Concat(axis)(*parts)


def stack(parts: Sequence[Value], axis: int = 0) -> Value:
    return concat([unsqueeze(part, axis) for part in parts], axis)


def row(x: Value, index: Dim, axis: int = 0) -> Value:
    """`x` at one position of `axis`, without that axis."""
    return reshape(slice_axis(x, axis, index, 1), replace_axis(x.shape, axis))
