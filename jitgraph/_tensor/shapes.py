"""Asking for a shape, and views that have another shape or order of axes. A change of dtype gives a copy."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import AnyTensor, Axis, Count, DTypeLike, Integers, as_list, require_rank, spread, to_axis
from jitgraph._core.arithmetic import as_value, to_dim, to_integer, to_value
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.scalar import Scalar, from_dim
from jitgraph._core.state import expect
from jitgraph._core.storage import permuted_view, reshaped_view
from jitgraph._core.tensor import Tensor, value_of, wrap, wrap_copy
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim, Shape
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.rare import Bitcast
from jitgraph.ir.types import INT64, ShapeError, replace_axis

api = Section("Shapes", "jitgraph")


@api(method=True, in_place="rebinding")
def cast(x: AnyTensor, dtype: DTypeLike) -> Tensor:
    """A copy in another dtype. Floats are truncated to make integers."""
    value = value_of(x)
    return wrap_copy(ops.cast(value, to_numpy_dtype(dtype)), value)


@api
def shape(input: AnyTensor) -> Tensor:
    """The sizes, as an int64 vector."""
    sizes = [ops.dim_value(size) for size in value_of(input).shape]
    return wrap(ops.stack(sizes) if sizes else ops.full([0], 0, INT64))


@api(method=True)
def numel(x: AnyTensor) -> Tensor:
    """The number of elements, as a 0-d int64 tensor."""
    return wrap(ops.dim_value(value_of(x).type.size))


@api(method=True)
def is_empty(x: AnyTensor) -> Tensor:
    """Whether there are no elements, as a 0-d tensor."""
    return wrap(ops.dim_value(value_of(x).type.size) < 1)


@api(method=True)
def rank(input: AnyTensor) -> Tensor:
    """The number of axes, as a 0-d int32 tensor."""
    return cast(wrap(ops.dim_value(value_of(input).rank)), "int32")


def _resolved_at_run_time(old: Shape, given: list[Dim | Value]) -> list[Dim | Value]:
    """What `_resolve` does, in ops: a size that only a run knows may be 0 or -1 as well."""
    zero, one, total = ops.dim_value(0), ops.dim_value(1), ops.dim_value(dims.product(old))

    def without_zeros(sizes: list[Value]) -> Value:
        return functools.reduce(ops.mul, [ops.maximum(size, one) for size in sizes], one)

    sizes = [as_value(size) for size in given]
    before = list(map(ops.dim_value, old))
    sizes[: len(old)] = [ops.where(ops.equal(x, zero) & (total > 0), size, x) for x, size in zip(sizes, before)]
    has_zero = functools.reduce(ops.or_, [ops.equal(size, zero) for size in sizes])
    rest = ops.floor_div(ops.where(has_zero, without_zeros(before), total), without_zeros(sizes))
    are_open = [ops.equal(size, -one) for size in sizes]
    is_sound = functools.reduce(ops.and_, [size >= -1 for size in sizes])
    is_sound &= functools.reduce(ops.add, [ops.cast(flag, INT64) for flag in are_open]) <= 1
    ops.check(is_sound, ShapeError, "reshape: only one size may be negative, and that must be -1")
    return [
        ops.where(is_open, rest, size) if isinstance(first, Value) or first == -1 else first
        for first, size, is_open in zip(given, sizes, are_open)
    ]


def _is_empty_at_run_time(old: Shape, sizes: list[Dim]) -> bool:
    """Whether an open size is 0, if a 0 among `sizes` would then mean something else than a copy of its axis."""
    open_axes = [axis for axis, size in enumerate(old) if not dims.at_most(1, size)]
    if (
        dims.product(old) == 0
        or not open_axes
        or ([a for a, size in enumerate(sizes) if size == 0] == open_axes[:1] == open_axes)
    ):
        return False
    has_elements = ops.dim_value(dims.product(old)) > 0
    if not expect(has_elements, "`reshape` is given a 0 for an empty tensor"):
        return True
    # Only a saved program fails here: it has no eager code to go back to.
    ops.check(has_elements, ShapeError, "reshape: a saved program cannot take a size of 0 for an empty tensor")
    return False


def _resolve(old: Shape, given: list[Any]) -> Shape:
    """Fill in the sizes given as 0 and -1."""
    total = dims.product(old)
    read = [size if type(size) is int else to_integer(size) for size in given]
    if Value in map(type, read):
        read = _resolved_at_run_time(old, read)
    sizes = [size if isinstance(size, int) else to_dim(Scalar(size)) for size in read]
    if 0 in sizes:
        if _is_empty_at_run_time(old, sizes):
            old, total = tuple(operator.index(from_dim(size)) for size in old), 0
        if total == 0:  # here 0 means 0, and -1 is worked out from the other axes
            total = dims.product(size for size in old if size != 0) if -1 in sizes else 0
        else:
            sizes = [old[axis] if size == 0 and axis < len(old) else size for axis, size in enumerate(sizes)]
    if sizes.count(-1) == 1:
        known = dims.product(size for size in sizes if size not in (0, -1))
        sizes[sizes.index(-1)] = total // known
    if any(isinstance(size, int) and size < 0 for size in sizes) or (
        (count := dims.product(sizes)) != dims.product(old) and dims.differ(count, dims.product(old))
    ):
        wanted = [size if isinstance(size, int) else resolved for size, resolved in zip(given, sizes)]
        raise ShapeError(f"reshape: a tensor of shape {list(old)} does not fit the shape {wanted}")
    # A check of its own outlives the reshape, which may be merged with the next one or be dead code.
    ops.check_equal(dims.product(old), count, "reshape: {0} elements do not fit a shape of {1}")
    return tuple(sizes)


@api(method=True, in_place="rebinding")
def reshape(x: AnyTensor, shape: Integers, *more: Count) -> Tensor:
    """The same elements in another shape, where 0 copies that axis and one -1 takes what is left."""
    return reshaped_view(x, _resolve(value_of(x).shape, spread(shape, more)))


@api(method=True)
def view(x: AnyTensor, shape_or_dtype: Any, *more: Count) -> Tensor:
    """`reshape` to `shape_or_dtype`; or, if that is a dtype, a copy of the bytes read as that dtype."""
    if more or isinstance(shape_or_dtype, list | tuple | int | np.integer | Scalar | Tensor):
        return reshape(x, shape_or_dtype, *more)
    value, dtype = value_of(x), to_numpy_dtype(shape_or_dtype)
    if dtype == value.dtype:
        return reshaped_view(x, value.shape)
    Bitcast(dtype).infer(value.type)
    return wrap(Bitcast(dtype)(value))


@api(method=True)
def view_as(x: AnyTensor, other: Tensor) -> Tensor:
    """`x` in the shape of `other`."""
    return reshaped_view(x, to_value(other).shape)


@api(method=True, in_place="rebinding")
def flatten(x: AnyTensor, start_axis: int = 0, stop_axis: int = -1) -> Tensor:
    """Merge the axes from `start_axis` to `stop_axis`, both included."""
    old = value_of(x).shape
    first, last = to_axis(start_axis, len(old)), to_axis(stop_axis, len(old))
    if first > last:
        raise ShapeError(f"flatten: start_axis {start_axis} comes after stop_axis {stop_axis}")
    return reshaped_view(x, (*old[:first], dims.product(old[first : last + 1]), *old[last + 1 :]))


@api(method=True)
def unflatten(x: AnyTensor, axis: Axis, shape: Integers) -> Tensor:
    """Split one axis into several, of which one may be -1."""
    old = require_rank(value_of(x), "unflatten", 1).shape
    axis = to_axis(axis, len(old))
    return reshaped_view(x, replace_axis(old, axis, *_resolve((old[axis],), as_list(shape))))


@api(method=True, in_place="rebinding")
def squeeze(x: AnyTensor, axis: Integers | None = None) -> Tensor:
    """Remove those of the given axes, by default of all, whose size is 1."""
    old = value_of(x).shape
    axes = [to_axis(item, len(old)) for item in ([] if axis is None else as_list(axis))] or range(len(old))
    return reshaped_view(x, [size for at, size in enumerate(old) if not (at in axes and from_dim(size) == 1)])


@api(method=True, in_place="rebinding")
def unsqueeze(x: AnyTensor, axis: Integers) -> Tensor:
    """Insert an axis of size 1 at each given position in turn."""
    sizes = list(value_of(x).shape)
    for item in as_list(axis):
        sizes.insert(to_axis(item, len(sizes) + 1), 1)
    return reshaped_view(x, sizes)


@api(method=True)
def permute(input: AnyTensor, dims: Integers, *more: Count) -> Tensor:
    """Axis i of the result is axis `dims[i]` of the input."""
    value = value_of(input)
    perm = [to_axis(axis, value.rank) for axis in spread(dims, more)]
    if sorted(perm) != list(range(value.rank)):
        raise ShapeError(f"transpose: perm {perm} must name each axis of {value.type} once")
    return permuted_view(input, perm)


@api(method=True, in_place="rebinding")
def transpose(x: AnyTensor, perm: Any = None, dim1: Count | None = None, *, dim0: Count | None = None) -> Tensor:
    """Axis i of the result is axis `perm[i]` of `x`; or, given the two axes `dim0` and `dim1`, swap them."""
    if dim1 is None:
        return permute(x, perm)
    order = list(range(value_of(x).rank))
    first, second = (to_axis(axis, len(order)) for axis in (perm if dim0 is None else dim0, dim1))
    if order:
        order[first], order[second] = second, first
    return permuted_view(x, order)


@api(method=True, aliases="swapdims")
def swapaxes(x: AnyTensor, axis0: Axis, axis1: Axis) -> Tensor:
    """Swap `axis0` and `axis1`."""
    return transpose(x, axis0, axis1)


@api(method=True, in_place="rebinding")
def t(input: AnyTensor) -> Tensor:
    """The transpose of a matrix; a vector or a 0-d tensor is unchanged."""
    return permuted_view(input, range(require_rank(value_of(input), "t", 0, 2).rank)[::-1])


@api(method=True, also_in="jitgraph.linalg")
def matrix_transpose(x: AnyTensor) -> Tensor:
    """Swap the last two axes."""
    require_rank(value_of(x), "matrix_transpose", 2)
    return transpose(x, -2, -1)


@api(method=True)
def moveaxis(x: AnyTensor, source: Integers, destination: Integers) -> Tensor:
    """Move each axis of `source` to its position in `destination`; the others keep their order."""
    count = value_of(x).rank
    sources, places = ([to_axis(axis, count) for axis in as_list(axes)] for axes in (source, destination))
    if not len(sources) == len(places) == len(set(places)):
        raise ShapeError(f"moveaxis needs a distinct destination for each source, but got {source} and {destination}")
    order = [axis for axis in range(count) if axis not in sources]
    for place, axis in sorted(zip(places, sources)):
        order.insert(place, axis)
    return permute(x, order)


@api(method=True)
def unbind(input: AnyTensor, axis: int = 0) -> list[Tensor]:
    """The slices along an axis, each without that axis."""
    axis = to_axis(axis, require_rank(value_of(input), "unbind", 1).rank)
    return [input[(*[slice(None)] * axis, index)] for index in range(operator.index(input.shape[axis]))]
