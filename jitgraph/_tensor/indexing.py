"""Reading and writing at given positions. Negative ones count from the end; one out of range is an IndexError."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Sequence
from typing import Any

from jitgraph._api import Section
from jitgraph._arguments import (
    AnyTensor,
    Axis,
    Count,
    Integer,
    Integers,
    IntegerTensor,
    Number,
    Operand,
    RealTensor,
    along,
    as_list,
    choose,
    common_shape,
    flat,
    fresh,
    require_kind,
    require_rank,
    to_axis,
    to_values,
)
from jitgraph._core.arithmetic import number_as, to_dim_or, to_integer, to_value
from jitgraph._core.scalar import from_dim, is_instance
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.formulas import in_reverse_order, truth
from jitgraph._tensor.logic import to_mask
from jitgraph._tensor.reading import checked_shape, is_number
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Shape
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.along_axis import flat_positions, take_along
from jitgraph.ir.ops.sorting import ArgSort
from jitgraph.ir.types import INEXACT, INT64, INTEGERS, NUMBERS, ShapeError, replace_axis

api = Section("Indexing", "jitgraph")


def _row_index(index: object, x: Value, axis: int, what: str) -> Value:
    """A 0-d index, a vector, or a column, which stands for a vector."""
    value = require_rank(to_value(index), f"the index of {what}", 0, 2)
    if value.rank == 2:
        value = flat(ops.conform(value, (value.shape[0], 1), f"the index of {what}"))
    return ops.checked_index(value, x.shape[axis])


@api(method=True)
def gather(x: AnyTensor, index: Tensor | int, axis: Count | None = None) -> Tensor:
    """The slices at `index` along `axis`, by default the first. `gather(x, axis, index)` is `take_along_axis`."""
    if is_instance(index, int) and isinstance(axis, Tensor):
        return take_along_axis(x, axis, operator.index(index), False)
    value, chosen = along(x, 0 if axis is None else axis)
    return wrap(ops.Gather(chosen)(value, _row_index(index, value, chosen, "gather")))


@api(method=True)
def index_select(x: AnyTensor, index: Tensor | int, axis: Count = 0) -> Tensor:
    """The slices along `axis` at the vector of positions `index`."""
    if is_instance(index, int) and isinstance(axis, Tensor):  # PyTorch's order
        index, axis = axis, index
    value, chosen = along(x, axis)
    return wrap(ops.Gather(chosen)(value, flat(_row_index(index, value, chosen, "index_select"))))


@api(method=True)
def take(x: AnyTensor, index: Tensor, mode: str = "raise") -> Tensor:
    """The elements of the flattened tensor at `index`. By `mode`, one out of range may "raise", "wrap" or "clip"."""
    value, places = flat(value_of(x)), ops.cast(require_kind(to_value(index), INTEGERS, "the index of take"), INT64)
    if choose(mode, ("raise", "wrap", "clip"), "mode") == "raise":
        places = ops.checked_index(places, value.shape[0])
    elif mode == "wrap":
        places = ops.remainder(places, ops.dim_value(value.shape[0]))
    else:  # Gather clips its positions
        ops.check_at_most(dims.minimum(places.type.size, 1), value.shape[0], "take: the tensor is empty", IndexError)
    return wrap(ops.Gather(0)(value, places))


def _nd_rows(x: Value, index: Tensor, what: str) -> tuple[Value, Value]:
    """`x` with the axes that the coordinates in `index` cover merged, and the position of each in that axis."""
    coordinates = require_rank(to_value(index), f"the index of {what}", 1)
    depth = operator.index(from_dim(coordinates.shape[-1]))
    if depth > x.rank:
        raise ShapeError(f"{what}: {x.type} cannot be indexed by {depth} coordinates")
    places = ops.full(coordinates.shape[:-1], 0, INT64)
    for axis in range(depth):
        column = ops.checked_index(ops.row(coordinates, axis, coordinates.rank - 1), x.shape[axis])
        places = places * ops.dim_value(x.shape[axis]) + column if axis else column
    return ops.reshape(x, (dims.product(x.shape[:depth]), *x.shape[depth:])), places


@api(method=True)
def gather_nd(x: AnyTensor, index: Tensor) -> Tensor:
    """The elements or slices whose leading coordinates lie along the last axis of `index`."""
    return wrap(ops.Gather(0)(*_nd_rows(value_of(x), index, "gather_nd")))


def _scatter(x: Value, axis: int, index: Value, updates: Value, add: bool, what: str) -> Value:
    if updates.dtype != x.dtype:
        raise ValueError(f"{what}: the tensor is {x.type}, but the new values are {updates.type}")
    return ops.Scatter(axis, add)(x, index, ops.conform(updates, replace_axis(x.shape, axis, *index.shape), what))


@api(method=True)
def scatter_nd_add(x: AnyTensor, index: Tensor, updates: Tensor) -> Tensor:
    """`x` with `updates` added to what `gather_nd` would read at `index`."""
    value = value_of(x)
    rows, places = _nd_rows(value, index, "scatter_nd_add")
    return wrap(ops.reshape(_scatter(rows, 0, places, to_value(updates), True, "scatter_nd_add"), value.shape))


@api
def scatter_nd(index: Tensor, updates: Tensor, shape: Integers) -> Tensor:
    """Zeros of `shape`, with `updates` added to what `gather_nd` would read at `index`."""
    return scatter_nd_add(wrap(ops.full(checked_shape(shape), 0, to_value(updates).dtype)), index, updates)


@api(method=True, in_place=True)
def scatter(x: AnyTensor, index: Any, updates: Any, overwrite: Any = True) -> Tensor:
    """`x` with the rows at `index` replaced: by the last of their `updates`, or without `overwrite` by the sum.

    `scatter(x, axis, index, values)` is `put_along_axis`.
    """
    if is_instance(index, int):
        return put_along_axis(x, updates, overwrite, index, broadcast=False)
    value, rows = require_rank(value_of(x), "scatter", 1), to_value(updates)
    places = _row_index(index, value, 0, "scatter")
    if places.rank and rows.rank:
        ops.check_at_most(places.shape[0], rows.shape[0], "scatter: {0} indices need as many rows, but got {1}")
        rows = ops.slice_axis(rows, 0, 0, places.shape[0])
    if not overwrite:
        value = _scatter(value, 0, places, ops.zeros_like(rows), False, "scatter")
    return wrap(_scatter(value, 0, places, rows, not overwrite, "scatter"))


@api(method=True, in_place=True)
def index_add(x: AnyTensor, index: Tensor | int, axis: Count, value: Tensor, alpha: Number = 1) -> Tensor:
    """`x` with `alpha * value` added to the slices at `index` along `axis`."""
    if is_instance(index, int) and isinstance(axis, Tensor):  # PyTorch's order
        index, axis = axis, index
    (target, chosen), amounts = along(x, axis), to_value(value if is_number(alpha, 1) else value * alpha)
    return wrap(
        _scatter(target, chosen, flat(_row_index(index, target, chosen, "index_add")), amounts, True, "index_add")
    )


@api(method=True, in_place=True)
def index_fill(x: AnyTensor, index: Tensor, axis: Axis, value: Operand) -> Tensor:
    """`x` with the slices at `index` along `axis` set to one value."""
    target, chosen = along(x, axis)
    places = flat(_row_index(index, target, chosen, "index_fill"))
    fill = ops.broadcast_to(number_as(value, target.dtype), replace_axis(target.shape, chosen, *places.shape))
    return wrap(ops.Scatter(chosen, False)(target, places, fill))


@api(method=True, in_place=True)
def index_put(x: AnyTensor, indices: Sequence[Tensor], value: Operand, accumulate: bool = False) -> Tensor:
    """`x` after `x[indices] = value`; with `accumulate` the values are added, once for each mention."""
    target = value_of(x)
    places = to_value(wrap(ops.reshape(ops.Iota(target.type.size)(), target.shape))[tuple(indices)])
    updates = ops.broadcast_to(number_as(value, target.dtype), places.shape)
    return wrap(ops.reshape(ops.Scatter(0, bool(accumulate))(flat(target), places, updates), target.shape))


def _along_index(x: Value, indices: Tensor, axis: int, broadcast: bool, what: str) -> Value:
    """Checked positions along `axis`, in a shape that fits inside `x` along the other axes."""
    index = ops.checked_index(require_rank(to_value(indices), f"the indices of {what}", x.rank, x.rank), x.shape[axis])
    if broadcast:
        return ops.broadcast_to(index, replace_axis(x.shape, axis, index.shape[axis]))
    for size, limit in zip(replace_axis(index.shape, axis), replace_axis(x.shape, axis)):
        ops.check_at_most(size, limit, f"{what}: the indices have an axis of size {{0}} where the tensor has {{1}}")
    return index


@api(method=True)
def take_along_axis(arr: AnyTensor, indices: Tensor, axis: Axis, broadcast: bool = True) -> Tensor:
    """For each of `indices`, the element of `arr` at that position along `axis` and at its own along the others.

    With `broadcast`, the two are first broadcast along those others.
    """
    value, chosen = along(arr, axis)
    index = to_value(indices)
    if broadcast and index.rank == value.rank:  # the tensor may be the smaller of the two
        others = [x.type.with_shape(replace_axis(x.shape, chosen, 1)) for x in (value, index)]
        shape = ops.broadcast_shapes("take_along_axis", others)
        value = ops.broadcast_to(value, replace_axis(shape, chosen, value.shape[chosen]))
    return wrap(take_along(value, _along_index(value, indices, chosen, broadcast, "take_along_axis"), chosen))


@api(method=True)
def index_sample(x: AnyTensor, index: Tensor) -> Tensor:
    """For each row of a matrix, its elements at that row of `index`."""
    value, places = (require_rank(to_value(item), "index_sample", 2, 2) for item in (x, index))
    ops.check_equal(value.shape[0], places.shape[0], "index_sample: the tensor has {0} rows, but the index has {1}")
    return take_along_axis(x, index, 1, False)


@api
def multiplex(inputs: Sequence[Tensor], index: IntegerTensor) -> Tensor:
    """For each entry i of `index`, row i of the one of `inputs` that it names."""
    first, *rest = to_values(inputs, "multiplex")
    shape = require_rank(first, "multiplex", 1).shape
    stacked = ops.stack([first, *(ops.conform(value, shape, "multiplex") for value in rest)])
    chosen = flat(_row_index(index, stacked, 0, "multiplex"))
    ops.check_at_most(chosen.shape[0], shape[0], "multiplex: the index has {0} entries, but the inputs have {1} rows")
    rows = ops.reshape(stacked, (len(inputs) * shape[0], *shape[1:]))
    return wrap(ops.Gather(0)(rows, chosen * ops.dim_value(shape[0]) + ops.Iota(chosen.shape[0])()))


def _combine(reduce: str, x: Value, places: Value, updates: Value) -> Value:
    """The flat `x`, with the combination of the updates for each place in it."""
    write, add = ops.Scatter(0, False), ops.Scatter(0, True)
    if reduce in ("add", "mean"):
        return add(write(x, places, ops.zeros_like(updates)), places, updates)
    # The last write wins, so put last the extreme, or the end of a running product.
    order = ArgSort(0)(places if reduce == "mul" else updates if reduce == "amax" else in_reverse_order(updates))
    places, updates = ops.Gather(0)(places, order), ops.Gather(0)(updates, order)
    if reduce == "mul":
        index = ops.Iota(places.shape[0])()
        is_first = ops.not_equal(places, ops.Gather(0)(places, index - 1)) | (index < 1)
        updates = ops.Recurrence(0)(ops.mask(~is_first, updates), ops.mask(is_first, updates))
    return write(x, places, updates)


@api(method=True, in_place=True)
def put_along_axis(
    arr: AnyTensor,
    indices: Tensor,
    values: Operand,
    axis: Axis,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """`arr` with `values` where `take_along_axis` would read for `indices` and `broadcast`.

    `reduce` combines those for one place, the old one too with `include_self`: "add", "mul", "mean", "amax", "amin".
    """
    choose(reduce, ("assign", "add", "mul", "multiply", "mean", "amax", "amin"), "reduce")
    source, chosen = along(arr, axis)
    index, updates = _along_index(source, indices, chosen, broadcast, "put_along_axis"), number_as(values, source.dtype)
    if not broadcast and updates.rank == index.rank and updates.type.size != 1:
        updates = _corner(updates, index.shape)
    x, updates = flat(source), flat(ops.broadcast_to(updates, index.shape))
    places = flat(flat_positions(source.shape, index, chosen))
    if reduce == "assign":
        return wrap(ops.reshape(ops.Scatter(0, False)(x, places, updates), source.shape))
    require_kind(x, NUMBERS, f"put_along_axis with {reduce!r}")
    if include_self:
        places, updates = ops.concat([ops.Iota(x.shape[0])(), places], 0), ops.concat([x, updates], 0)
    result = _combine("mul" if reduce == "multiply" else reduce, x, places, updates)
    if reduce == "mean":
        counts = _combine("add", ops.ones_like(x), places, ops.ones_like(updates))
        result = result / counts if x.dtype.kind in INEXACT else ops.floor_div(result, counts)
    return wrap(ops.reshape(result, source.shape))


def _corner(x: Value, shape: Shape) -> Value:
    for size, limit in zip(shape, x.shape):
        ops.check_at_most(size, limit, "put_along_axis: the indices have an axis of size {0} where the values have {1}")
    return ops.crop(x, shape)


@api(method=True, in_place=True)
def masked_fill(x: AnyTensor, mask: RealTensor, value: Operand) -> Tensor:
    """`x` with `value` wherever the mask is true."""
    source = value_of(x)
    return wrap(ops.where(truth(value_of(mask)), number_as(value, source.dtype), source))


@api(method=True)
def masked_select(x: AnyTensor, mask: Tensor) -> Tensor:
    """The elements at which a bool mask is true, as a vector."""
    value, keep = common_shape("masked_select", value_of(x), to_mask(mask, "the mask of masked_select"))
    return wrap(ops.Gather(0)(flat(value), ops.flat_nonzero(keep)))


@api(method=True, in_place=True)
def masked_scatter(x: AnyTensor, mask: Tensor, value: Operand) -> Tensor:
    """`x` with the places where the mask is true filled, in order, from the elements of `value`."""
    source = value_of(x)
    keep = flat(ops.broadcast_to(to_mask(mask, "the mask of masked_scatter"), source.shape))
    supply, counts = flat(number_as(value, source.dtype)), ops.cast(keep, INT64)
    needed, given = ops.reduce_sum(counts), ops.dim_value(supply.shape[0])
    ops.check(needed <= given, ValueError, "masked_scatter: the mask needs {0} values, but got {1}", needed, given)
    filled = ops.where(keep, ops.Gather(0)(supply, ops.CumSum(0)(counts) - 1), flat(source))
    return wrap(ops.reshape(filled, source.shape))


@api(method=True)
def strided_slice(x: AnyTensor, axes: Integers, starts: Integers, ends: Integers, strides: Integers) -> Tensor:
    """The view `x[start:end:stride]` along each of `axes`, with one each of `starts`, `ends` and `strides`."""
    groups = [as_list(group) for group in (axes, starts, ends, strides)]
    if len({len(group) for group in groups}) > 1:
        raise ValueError(f"a slice needs a start and an end for each of its {len(groups[0])} axes")
    key = [builtins.slice(None)] * require_rank(value_of(x), "slice", 1).rank
    for axis, *span in zip(*groups):
        key[to_axis(axis, len(key))] = builtins.slice(*span)
    return x[tuple(key)]


@api(method=True)
def slice(input: AnyTensor, axes: Integers, starts: Integers, ends: Integers) -> Tensor:
    """The view `input[start:end]` along each of `axes`, with one each of `starts` and `ends`."""
    return strided_slice(input, axes, starts, ends, [1] * len(as_list(axes)))


@api
def crop(x: AnyTensor, shape: Integers | None = None, offsets: Integers | None = None) -> Tensor:
    """A copy of the block of that shape at those offsets; a size of -1 runs to the end."""
    value = value_of(x)
    starts = (0,) * value.rank if offsets is None else checked_shape(offsets)
    sizes = [-1] * value.rank if shape is None else as_list(shape)
    if not len(starts) == len(sizes) == value.rank:
        raise ShapeError(f"crop needs a size and an offset for each axis of {value.type}")
    for axis, (start, size) in enumerate(zip(starts, sizes)):
        rest = dims.maximum(value.shape[axis] - start, 0)
        count = -1 if is_number(size, -1) else to_dim_or(to_integer(size), rest)
        count = rest if count == -1 else count
        ops.check_at_most(0, count, "crop: a size must be -1 or not negative, but is {1}")
        ops.check_at_most(start + count, value.shape[axis], "crop: the block ends at {0} on an axis of size {1}")
        value = ops.slice_axis(value, axis, start, count)
    return fresh(value)


@api(method=True)
def shard_index(
    input: IntegerTensor, index_num: Integer, nshards: Integer, shard_id: Integer, ignore_value: Integer = -1
) -> Tensor:
    """Each index's place in the shard `shard_id` of `nshards` that divide `index_num` indices, or `ignore_value`."""
    if not 0 <= shard_id < nshards:
        raise ValueError(f"shard_index: shard_id must be in [0, {nshards}), but is {shard_id}")
    given, size = value_of(input), -(-index_num // nshards)
    place = ops.checked_index(given, index_num, negative=False, error=ValueError) - shard_id * size
    return wrap(ops.cast(ops.where((place >= 0) & (place < size), place, ops.like(place, ignore_value)), given.dtype))
