"""Other shapes and orders of axes for the same memory: all of these but `cast` give views."""

from __future__ import annotations

import operator
from typing import Any

from jitgraph._core.arithmetic import to_dim, to_value
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.scalar import Scalar, from_dim
from jitgraph._core.storage import permuted_view, reshaped_view
from jitgraph._core.tensor import Tensor, value_of, wrap, wrap_copy
from jitgraph._tensor.calling import as_list, as_tensor, function, method, require_rank, spread, to_axis
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim, Shape
from jitgraph.ir.ops.rare import Bitcast
from jitgraph.ir.types import INT64, ShapeError, replace_axis

__all__ = [
    "cast", "flatten", "matrix_transpose", "moveaxis", "numel", "permute", "rank", "reshape", "shape", "squeeze",
    "swapaxes", "t", "transpose", "unbind", "unflatten", "unsqueeze", "view", "view_as",
]  # fmt: skip


@method
def cast(x: Any, dtype: Any) -> Tensor:
    """A copy in another dtype. Floats are truncated to make integers."""
    value = to_value(x)
    return wrap_copy(ops.cast(value, to_numpy_dtype(dtype)), value)


@function
def shape(input: Any) -> Tensor:
    """The sizes, as an int64 vector."""
    sizes = [ops.dim_value(size) for size in to_value(input).shape]
    return wrap(ops.stack(sizes) if sizes else ops.full([0], 0, INT64))


@method
def numel(x: Any) -> Tensor:
    """The number of elements, as a 0-d int64 tensor."""
    return wrap(ops.dim_value(to_value(x).type.size))


@method
def rank(input: Any) -> Tensor:
    """The number of axes, as a 0-d int32 tensor."""
    return cast(wrap(ops.dim_value(to_value(input).rank)), "int32")


def _resolve(old: Shape, given: list[Any]) -> Shape:
    """Fill in the sizes given as 0 and -1."""
    sizes: list[Dim] = [size if type(size) is int else to_dim(size) for size in given]
    total = dims.product(old)
    if 0 in sizes:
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
        wanted = [size if isinstance(size, int) else to_dim(size) for size in given]
        raise ShapeError(f"reshape: a tensor of shape {list(old)} does not fit the shape {wanted}")
    # A check of its own outlives the reshape, which may be merged with the next one or be dead code.
    ops.check_equal(dims.product(old), count, "reshape: {0} elements do not fit a shape of {1}")
    return tuple(sizes)


@method
def reshape(x: Any, shape: Any, *more: Any) -> Tensor:
    """The same elements in another shape, where 0 copies that axis and one -1 takes what is left."""
    x = as_tensor(x)
    return reshaped_view(x, _resolve(value_of(x).shape, spread(shape, more)))


@method
def view(x: Any, shape_or_dtype: Any, *more: Any) -> Tensor:
    """`reshape`; or, given a dtype, a copy of the bytes read as that dtype."""
    if more or isinstance(shape_or_dtype, list | tuple | int | Scalar | Tensor):
        return reshape(x, shape_or_dtype, *more)
    value, dtype = to_value(x), to_numpy_dtype(shape_or_dtype)
    if dtype == value.dtype:
        return reshaped_view(as_tensor(x), value.shape)
    Bitcast(dtype).infer(value.type)
    return wrap(Bitcast(dtype)(value))


@method
def view_as(x: Any, other: Any) -> Tensor:
    """`x` in the shape of `other`."""
    return reshaped_view(as_tensor(x), to_value(other).shape)


@method
def flatten(x: Any, start_axis: Any = 0, stop_axis: Any = -1) -> Tensor:
    """Merge the axes from `start_axis` to `stop_axis`, both included."""
    x = as_tensor(x)
    old = value_of(x).shape
    first, last = to_axis(start_axis, len(old)), to_axis(stop_axis, len(old))
    if first > last:
        raise ShapeError(f"flatten: start_axis {start_axis} comes after stop_axis {stop_axis}")
    return reshaped_view(x, (*old[:first], dims.product(old[first : last + 1]), *old[last + 1 :]))


@method
def unflatten(x: Any, axis: Any, shape: Any) -> Tensor:
    """Split one axis into several, of which one may be -1."""
    x = as_tensor(x)
    old = require_rank(value_of(x), "unflatten", 1).shape
    axis = to_axis(axis, len(old))
    return reshaped_view(x, replace_axis(old, axis, *_resolve((old[axis],), as_list(shape))))


@method
def squeeze(x: Any, axis: Any = None) -> Tensor:
    """Remove those of the given axes, by default of all, whose size is 1."""
    x = as_tensor(x)
    old = value_of(x).shape
    axes = [to_axis(item, len(old)) for item in ([] if axis is None else as_list(axis))] or range(len(old))
    return reshaped_view(x, [size for at, size in enumerate(old) if not (at in axes and from_dim(size) == 1)])


@method
def unsqueeze(x: Any, axis: Any) -> Tensor:
    """Insert an axis of size 1 at each given position in turn."""
    x = as_tensor(x)
    sizes = list(value_of(x).shape)
    for item in as_list(axis):
        sizes.insert(to_axis(item, len(sizes) + 1), 1)
    return reshaped_view(x, sizes)


@method
def permute(input: Any, dims: Any, *more: Any) -> Tensor:
    """Axis i of the result is axis `dims[i]` of the input."""
    x, given = as_tensor(input), spread(dims, more)
    value = value_of(x)
    perm = [to_axis(axis, value.rank) for axis in given]
    if sorted(perm) != list(range(value.rank)):
        raise ShapeError(f"transpose: perm {perm} must name each axis of {value.type} once")
    return permuted_view(x, perm)


@method
def transpose(x: Any, perm: Any = None, dim1: Any = None, *, dim0: Any = None) -> Tensor:
    """Reorder the axes by a permutation; or, given two axes, swap them."""
    if dim1 is None:
        return permute(x, perm)
    order = list(range(to_value(x).rank))
    first, second = (to_axis(axis, len(order)) for axis in (perm if dim0 is None else dim0, dim1))
    if order:
        order[first], order[second] = second, first
    return permuted_view(as_tensor(x), order)


@method
def swapaxes(x: Any, axis0: Any, axis1: Any) -> Tensor:
    """Swap two axes."""
    return transpose(x, axis0, axis1)


@method
def t(input: Any) -> Tensor:
    """The transpose of a matrix; a vector or a 0-d tensor is unchanged."""
    return permuted_view(as_tensor(input), range(require_rank(to_value(input), "t", 0, 2).rank)[::-1])


@method
def matrix_transpose(x: Any) -> Tensor:
    """Swap the last two axes."""
    require_rank(to_value(x), "matrix_transpose", 2)
    return transpose(x, -2, -1)


@method
def moveaxis(x: Any, source: Any, destination: Any) -> Tensor:
    """Move axes to new positions; the others keep their order."""
    count = to_value(x).rank
    sources, places = ([to_axis(axis, count) for axis in as_list(axes)] for axes in (source, destination))
    if not len(sources) == len(places) == len(set(places)):
        raise ShapeError(f"moveaxis needs a distinct destination for each source, but got {source} and {destination}")
    order = [axis for axis in range(count) if axis not in sources]
    for place, axis in sorted(zip(places, sources)):
        order.insert(place, axis)
    return permute(x, order)


@method
def unbind(input: Any, axis: Any = 0) -> list[Tensor]:
    """The slices along an axis, each without that axis."""
    x = as_tensor(input)
    axis = to_axis(axis, require_rank(value_of(x), "unbind", 1).rank)
    return [x[(*[slice(None)] * axis, index)] for index in range(operator.index(x.shape[axis]))]
