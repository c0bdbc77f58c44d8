"""Joining, splitting, repeating and reordering. These give copies."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import (
    AnyTensor,
    Axis,
    Count,
    Integers,
    along,
    as_list,
    common_shape,
    flat,
    fresh,
    require_kind,
    require_rank,
    spread,
    to_axis,
    to_values,
)
from jitgraph._core.arithmetic import as_value, to_dim, to_dim_or, to_integer, to_value
from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Tensor, value_of, wrap, wrap_copy
from jitgraph._tensor.reading import checked_shape
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.sorting import SearchSorted
from jitgraph.ir.types import INT64, INTEGERS, ShapeError, TensorType, replace_axis

api = Section("Joining, splitting and repeating", "jitgraph")


@api(aliases="cat concatenate")
def concat(x: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join a list of tensors of one dtype along an axis that they have."""
    parts = to_values(x, "concat")
    return wrap_copy(ops.concat(parts, to_axis(axis, require_rank(parts[0], "concat", 1).rank)), parts[0])


@api
def stack(x: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join a list of tensors of one shape and dtype along a new axis."""
    parts = to_values(x, "stack")
    shape = parts[0].shape
    return wrap(ops.stack([ops.conform(part, shape, "stack") for part in parts], to_axis(axis, len(shape) + 1)))


def _at_least(rank: int, x: Sequence[Tensor], what: str) -> list[Value]:
    return [ops.reshape(part, (*[1] * (rank - part.rank), *part.shape)) for part in to_values(x, what)]


@api
def hstack(x: Sequence[Tensor]) -> Tensor:
    """Join along the second axis, or vectors along their only one."""
    parts = _at_least(1, x, "hstack")
    return fresh(ops.concat(parts, min(parts[0].rank - 1, 1)))


@api(aliases="row_stack")
def vstack(x: Sequence[Tensor]) -> Tensor:
    """Join along the first axis, with vectors as rows."""
    return fresh(ops.concat(_at_least(2, x, "vstack"), 0))


@api
def column_stack(x: Sequence[Tensor]) -> Tensor:
    """Join along the second axis, with vectors as columns."""
    parts = [part if part.rank > 1 else ops.reshape(part, (part.type.size, 1)) for part in to_values(x, "column_stack")]
    return fresh(ops.concat(parts, 1))


def _part_count(given: Count, what: str) -> int:
    if (count := operator.index(given)) < 1:
        raise ValueError(f"{what}: the number of parts must be positive, but is {count}")
    return count


def _pieces(x: Value, axis: int, sizes: list[Dim]) -> list[Tensor]:
    starts = itertools.accumulate([0, *sizes])
    return [wrap_copy(ops.slice_axis(x, axis, start, size), x) for start, size in zip(starts, sizes)]


@api(method=True)
def split(x: AnyTensor, num_or_sections: Integers, axis: int = 0) -> list[Tensor]:
    """Cut `axis` into `num_or_sections` equal parts, or into parts of those sizes, of which one may be -1."""
    value = require_rank(value_of(x), "split", 1)
    axis = to_axis(axis, value.rank)
    total = value.shape[axis]
    if not isinstance(num_or_sections, Sequence | np.ndarray):
        count = _part_count(num_or_sections, "split")
        ops.check_equal(total // count * count, total, f"split: an axis of size {{1}} has no {count} equal parts")
        return _pieces(value, axis, [total // count] * count)
    read = [size if type(size) is int else to_integer(size) for size in num_or_sections]
    rest = functools.reduce(ops.sub, map(as_value, read), as_value(total - 1)) if Value in map(type, read) else 0
    sizes = [size if type(size) is int else to_dim_or(size, rest) for size in read]
    if sizes.count(-1) == 1:
        others = sum(sizes) + 1
        ops.check_at_most(others, total, "split: the sections add up to {0}, but the axis has size {1}")
        sizes[sizes.index(-1)] = total - others
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise ShapeError(f"split: only one section may be negative, and it must be -1, but got {sizes}")
    ops.check_equal(sum(sizes), total, "split: the sections add up to {0}, but the axis has size {1}")
    return _pieces(value, axis, sizes)


@api(method=True)
def chunk(x: AnyTensor, chunks: Count, axis: int = 0) -> list[Tensor]:
    """Cut `axis` into `chunks` equal parts."""
    return split(x, chunks, axis)


@api(method=True)
def tensor_split(x: AnyTensor, num_or_indices: Integers, axis: Axis = 0) -> list[Tensor]:
    """Cut `axis` into `num_or_indices` nearly equal parts, or at those positions."""
    value = require_rank(value_of(x), "tensor_split", 1)
    axis = to_axis(axis, value.rank)
    if isinstance(num_or_indices, Sequence):
        spans = itertools.pairwise([0, *num_or_indices, None])
        return [fresh(to_value(x[(*[slice(None)] * axis, slice(*span))])) for span in spans]
    count = _part_count(num_or_indices, "tensor_split")
    return _pieces(value, axis, [(value.shape[axis] + count - 1 - part) // count for part in range(count)])


@api(method=True)
def unstack(x: AnyTensor, axis: Axis = 0, num: int | None = None) -> list[Tensor]:
    """Copies of the slices along an axis, each without that axis. `num`, if given, must be its size."""
    value = require_rank(value_of(x), "unstack", 1)
    axis = to_axis(axis, value.rank)
    count = operator.index(from_dim(value.shape[axis]) if num is None else num)
    if num is not None:
        ops.check_equal(count, value.shape[axis], "unstack: num is {0}, but the axis has size {1}")
    return [wrap(ops.row(value, index, axis)) for index in range(count)]


@api(method=True, aliases="broadcast_to")
def expand(x: AnyTensor, shape: Integers, *more: Count) -> Tensor:
    """Broadcast to `shape`, where -1 keeps that axis."""
    value, given = value_of(x), spread(shape, more)
    added = len(given) - value.rank
    kept = (*[-1] * added, *value.shape) if added >= 0 else (-1,) * len(given)
    read = [size if type(size) is int else to_dim_or(to_integer(size), old) for size, old in zip(given, kept)]
    sizes = [old if size == -1 else size for size, old in zip(read, kept)]
    return wrap_copy(ops.broadcast_to(value, sizes), value)


@api(method=True)
def expand_as(x: AnyTensor, y: Tensor) -> Tensor:
    """Broadcast to the shape of `y`."""
    value = value_of(x)
    return wrap_copy(ops.broadcast_to(value, to_value(y).shape), value)


@api
def broadcast_tensors(input: Sequence[Tensor]) -> list[Tensor]:
    """Each of a list of tensors, broadcast to their common shape."""
    return [fresh(value) for value in common_shape("broadcast_tensors", *map(to_value, input))]


@api
def broadcast_shape(x_shape: Integers, y_shape: Integers) -> list[Any]:
    """The shape that `x_shape` and `y_shape` broadcast to."""
    types = [TensorType(INT64, checked_shape(shape)) for shape in (x_shape, y_shape)]
    shape = ops.broadcast_shapes("broadcast_shape", types)
    for given in types:
        for size, wanted in zip(given.shape[::-1], shape[::-1]):
            if size not in (1, wanted):
                fits = ops.equal(as_value(size), as_value(wanted)) | ops.equal(as_value(size), as_value(1))
                ops.check(fits, ShapeError, "sizes {0} and {1} cannot be broadcast together", size, wanted)
    return [from_dim(size) for size in shape]


@api(method=True, aliases="jitgraph.Tensor.repeat")
def tile(x: AnyTensor, repeat_times: Integers, *more: Count) -> Tensor:
    """Repeat the whole tensor along each of its last axes, as often as `repeat_times` says."""
    value, times = value_of(x), checked_shape(spread(repeat_times, more))
    sizes, times = (*[1] * (len(times) - value.rank), *value.shape), (*[1] * (value.rank - len(times)), *times)
    spaced = ops.reshape(value, [part for size in sizes for part in (1, size)])
    copies = ops.broadcast_to(spaced, [part for pair in zip(times, sizes) for part in pair])
    return wrap_copy(ops.reshape(copies, map(operator.mul, times, sizes)), value)


@api(method=True)
def repeat_interleave(
    x: AnyTensor, repeats: Integers, axis: Axis | None = None, *, output_size: Count | None = None
) -> Tensor:
    """Repeat each element along `axis`, or of the flattened tensor, `repeats` times: one count, or one for each.

    `output_size`, if given, must be the size of that axis afterwards.
    """
    value, axis = along(x, axis)
    size = value.shape[axis]
    counts = to_value(repeats) if isinstance(repeats, Tensor | list | tuple | np.ndarray) else None
    if counts is None or counts.type.size == 1:
        (times,) = checked_shape([repeats if counts is None else wrap(counts)])
        copies = ops.broadcast_to(ops.unsqueeze(value, axis + 1), replace_axis(value.shape, axis, size, times))
        result = ops.reshape(copies, replace_axis(value.shape, axis, size * times))
    else:
        counts = ops.broadcast_to(ops.cast(require_kind(counts, INTEGERS, "repeats"), INT64), [size])
        ops.check(ops.reduce_all(counts >= 0), ValueError, "repeat_interleave: the counts must not be negative")
        places = ops.Iota(ops.as_dim(ops.reduce_sum(counts)))()
        sources = SearchSorted(right=True)(ops.unsqueeze(ops.CumSum(0)(counts), 0), ops.unsqueeze(places, 0))
        result = ops.Gather(axis)(value, flat(sources))
    if output_size is not None:
        result = ops.conform(result, replace_axis(result.shape, axis, to_dim(output_size)), "repeat_interleave")
    return wrap(result)


@api(method=True)
def flip(x: AnyTensor, axis: Integers) -> Tensor:
    """Reverse the order along each given axis."""
    source = value = value_of(x)
    for item in ops.normalize_axes([operator.index(item) for item in as_list(axis)], value.rank):
        value = ops.flip(value, item)
    return wrap_copy(value, source)


def _roll(x: Value, shift: Dim | Value, axis: int) -> Value:
    size = x.shape[axis]
    if isinstance(size, int) and isinstance(shift, int):
        moved = shift % size if size else 0
        ends = [ops.slice_axis(x, axis, size - moved, moved), ops.slice_axis(x, axis, 0, size - moved)]
        return ops.concat(ends, axis) if moved else x
    places = ops.Iota(size)() - as_value(shift)
    return ops.Gather(axis)(x, ops.mod(places, ops.dim_value(dims.maximum(size, 1))))


@api(method=True)
def roll(x: AnyTensor, shifts: Integers, axis: Integers | None = None) -> Tensor:
    """Move elements by `shifts` along `axis`, or along the flattened tensor; those that fall off come round."""
    source, shifts = value_of(x), as_list(shifts)
    value, axes = (flat(source), [0]) if axis is None or not source.rank else (source, as_list(axis))
    if len(shifts) != len(axes):
        raise ValueError(f"roll needs one shift for each axis, but got {len(shifts)} for {len(axes)}")
    for shift, item in zip(shifts, axes):
        value = _roll(value, to_integer(shift), to_axis(item, value.rank))
    return wrap_copy(ops.reshape(value, source.shape), source)


@api(method=True)
def rot90(x: AnyTensor, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """Turn by `k` right angles, from the first of two axes towards the second."""
    value = require_rank(value_of(x), "rot90", 2)
    first, second = (to_axis(axis, value.rank) for axis in axes)
    if first == second:
        raise ShapeError(f"rot90 needs two different axes, but got {list(axes)}")
    swap = [{first: second, second: first}.get(axis, axis) for axis in range(value.rank)]
    for _ in range(operator.index(k) % 4):
        value = ops.permute(ops.flip(value, second), swap)
    return fresh(value)


@api(method=True)
def unfold(x: AnyTensor, axis: Axis, size: Count, step: int) -> Tensor:
    """The windows of `size` elements, `step` apart, along an axis. A new last axis runs over each window."""
    (value, axis), (width,), step = along(x, axis), checked_shape([size]), operator.index(step)
    if step < 1:
        raise ValueError(f"unfold: the step must be positive, but is {step}")
    ops.check_at_most(width, value.shape[axis], "unfold: a window of {0} does not fit an axis of size {1}")
    shape = (value.shape[axis] - width) // step + 1, width
    windows = ops.Gather(axis)(value, ops.positions(shape, 0) * step + ops.positions(shape, 1))
    return wrap(ops.move_axis(windows, axis + 1, -1))
