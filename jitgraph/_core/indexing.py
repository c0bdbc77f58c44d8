"""`x[key]` and `x[key] = value`. Ints, slices, None and `...` give a view; arrays and masks then gather from it."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jitgraph._core import arithmetic, storage
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim, Shape
from jitgraph.ir.graph import Value
from jitgraph.ir.types import BOOL, INT64, replace_axis


def _position(item: object, size: Dim) -> Dim:
    index = item if type(item) is int else arithmetic.to_integer(item)
    if isinstance(index, int) and isinstance(size, int):
        if not -size <= index < size:
            raise IndexError(f"index {index} is out of range for an axis of size {size}")
        return index % size
    checked = ops.checked_index(arithmetic.as_value(index), size)
    if not isinstance(index, Value) and (dims.at_most(0, index) or dims.at_most(index, -1)):
        return index if dims.at_most(0, index) else size + index
    return ops.as_dim(checked)


def _bound(item: object, size: Dim, shift: int) -> Dim:
    """A slice's start or stop plus `shift`, counted from the front; not negative, but maybe past the end."""
    bound = arithmetic.to_integer(item)
    if not isinstance(bound, Value):
        if dims.at_most(0, bound):
            return bound + shift
        if dims.at_most(bound, -1):
            return dims.maximum(size + bound + shift, 0)
        bound = ops.dim_value(bound)
    limit = ops.dim_value(size)
    return ops.as_dim(ops.where(bound < 0, bound + limit, ops.minimum(bound, limit)) + shift)


class FixedSpan(NamedTuple):
    """As the stop of a slice, from a trace: `length` positions from `start`. Past the axis, it raises `error`."""

    start: Value
    length: int
    error: type[Exception]


def span(item: slice, size: Dim) -> tuple[Dim, Dim, int]:
    """The (start, count, step) that a slice selects on an axis of `size`."""
    if isinstance(item.stop, FixedSpan):
        start, count, error = item.stop
        ops.check((start >= 0) & (start + count <= ops.dim_value(size)), error, "a slice runs off its axis")
        return ops.as_dim(start), count, 1
    step = 1 if item.step is None else operator.index(item.step)
    if step == 0:
        raise ValueError("a slice step cannot be zero")
    if isinstance(size, int) and all(end is None or type(end) is int for end in (item.start, item.stop)):
        chosen = range(size)[item.start : item.stop : step]
        return max(chosen.start, 0), len(chosen), step
    first, last = (item.start, item.stop) if step > 0 else (item.stop, item.start)
    low = 0 if first is None else _bound(first, size, int(step < 0))
    high = size if last is None else dims.minimum(_bound(last, size, int(step < 0)), size)
    return low if step > 0 else high - 1, (dims.maximum(high - low, 0) + abs(step) - 1) // abs(step), step


def _as_item(item: object) -> Any:
    """Arrays of indices and masks as values; everything else as it is."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if isinstance(item, Tensor | Scalar | list | tuple | range | np.ndarray | np.generic | bool):
        if isinstance(item, Scalar) and item.kind is int:
            return item
        value = arithmetic.to_value(item)
        if value.dtype.kind not in "fc" or value.type.size == 0:
            is_array = value.rank or value.dtype == BOOL
            return (value if value.dtype == BOOL else ops.cast(value, INT64)) if is_array else item
        raise IndexError(f"indices must be integers or bools, but got {value.type}")
    if hasattr(item, "__index__"):
        return operator.index(item)
    raise IndexError(f"a tensor cannot be indexed by {type(item).__name__}")


def _axes_taken(item: object) -> int:
    if isinstance(item, Value) and item.dtype == BOOL:
        return item.rank
    return 0 if item is None or item is ... else 1


@dataclass
class _Key:
    """A window of the tensor, reshaped, and the arrays that index that, each with its first axis."""

    window: ops.Slice
    shape: Shape
    arrays: list[tuple[int, Value]]

    def read(self, x: Value) -> Value:
        return ops.reshape(x if self._covers(x) else self.window(x), self.shape)

    def write(self, x: Value, part: Value) -> Value:
        window = self.window
        part = ops.reshape(part, window.sizes)
        return part if self._covers(x) else ops.Update(window.starts, window.sizes, window.steps)(x, part)

    def _covers(self, x: Value) -> bool:
        window = self.window
        return window.sizes == x.shape and all(a == 0 and b == 1 for a, b in zip(window.starts, window.steps))


def _parse(key: object, whole: Shape) -> _Key:
    items = [_as_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    free = len(whole) - sum(map(_axes_taken, items))
    ellipses = [position for position, item in enumerate(items) if item is ...]
    if free < 0 or len(ellipses) > 1:
        raise IndexError(f"too many indices for a tensor of shape {list(whole)}")
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [...] * free

    spans: list[tuple[Dim, Dim, int]] = []
    shape: list[Dim] = []
    arrays = []
    for item in items:
        if item is None:
            shape.append(1)
        elif item is ... or isinstance(item, Value):
            sizes = whole[len(spans) :][: 1 if item is ... else _axes_taken(item)]
            if item is not ...:
                arrays.append((len(shape), item if item.rank else ops.reshape(item, [1])))
            spans += [(0, size, 1) for size in sizes]
            shape += sizes or [1]
        elif isinstance(item, slice):
            spans.append(span(item, whole[len(spans)]))
            shape.append(spans[-1][1])
        else:
            spans.append((_position(item, whole[len(spans)]), 1, 1))
    starts, counts, steps = zip(*spans) if spans else ((), (), ())
    return _Key(ops.Slice(starts, counts, steps), tuple(shape), arrays)


def _checked_mask(mask: Value, sizes: Shape) -> Value:
    for size, wanted in zip(mask.shape, sizes):
        ops.check_equal(size, wanted, "a mask of size {0} cannot index an axis of size {1}", IndexError)
    return ops.reshape(mask, sizes)


class _Arrays:
    """Index arrays as one flat index into one merged axis."""

    def __init__(self, key: _Key) -> None:
        axes: list[int] = []
        flat: Value | None = None
        for axis, array in key.arrays:
            taken = range(axis, axis + _axes_taken(array))
            sizes = key.shape[taken.start : taken.stop]
            if array.dtype == BOOL:
                index = ops.flat_nonzero(_checked_mask(array, sizes))
            else:
                index = ops.checked_index(array, sizes[0])
            flat = index if flat is None else flat * ops.dim_value(dims.product(sizes)) + index
            axes += taken
        assert flat is not None
        self.index = flat
        # As in NumPy, the result's axes replace adjacent indexed axes, and otherwise come first.
        self.axis = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        others = [axis for axis in range(len(key.shape)) if axis not in axes]
        self.perm = (*others[: self.axis], *axes, *others[self.axis :])
        sizes = tuple(key.shape[axis] for axis in others)
        self.merged = (*sizes[: self.axis], dims.product(key.shape[axis] for axis in axes), *sizes[self.axis :])

    def read(self, x: Value) -> Value:
        return ops.Gather(self.axis)(ops.reshape(ops.permute(x, self.perm), self.merged), self.index)

    def write(self, x: Value, part: Value) -> Value:
        moved = ops.permute(x, self.perm)
        part = _fit(part, replace_axis(self.merged, self.axis, *self.index.shape))
        written = ops.Scatter(self.axis, False)(ops.reshape(moved, self.merged), self.index, part)
        return ops.permute(ops.reshape(written, moved.shape), map(self.perm.index, range(x.rank)))


def _fit(part: Value, shape: Shape) -> Value:
    while part.rank > len(shape) and not dims.differ(part.shape[0], 1):
        ops.check_equal(part.shape[0], 1, "item assignment: the value has an extra axis of size {0}, which must be {1}")
        part = ops.reshape(part, part.shape[1:])
    return ops.broadcast_to(part, shape)


def get_item(tensor: Tensor, key: object) -> Tensor:
    x = value_of(tensor)
    parsed = _parse(key, x.shape)
    if parsed.arrays:
        return wrap(_Arrays(parsed).read(parsed.read(x)))
    return storage.make_view(tensor, parsed.read, parsed.write)


def set_item(tensor: Tensor, key: object, value: object) -> None:
    def compute(x: Value) -> Value:
        parsed, part = _parse(key, x.shape), arithmetic.number_as(value, x.dtype)
        match parsed.arrays:
            case []:
                return parsed.write(x, _fit(part, parsed.shape))
            case [(axis, mask)] if mask.dtype == BOOL and part.type.size == 1:  # needs no data-dependent size
                mask = _checked_mask(mask, parsed.shape[axis : axis + mask.rank])
                mask = ops.reshape(mask, (*mask.shape, *[1] * (len(parsed.shape) - axis - mask.rank)))
                return parsed.write(x, ops.where(mask, ops.reshape(part, ()), parsed.read(x)))
        return parsed.write(x, _Arrays(parsed).write(parsed.read(x), part))

    storage.write_in_place(tensor, compute, "item assignment")
