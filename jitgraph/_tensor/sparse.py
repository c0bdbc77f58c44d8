"""Sparse tensors in coordinate form. They are pairs of dense tensors, so they compile and differentiate as those do."""

from __future__ import annotations

import operator
from typing import Any

from jitgraph._api import Section
from jitgraph._api.declarations import TENSOR
from jitgraph._arguments import AnyTensor, DTypeLike, Integers, as_list, require_kind, require_rank, to_axis
from jitgraph._core import dtypes
from jitgraph._core.arithmetic import promote_values, to_value
from jitgraph._core.places import Device, require_cpu
from jitgraph._core.scalar import from_dim
from jitgraph._core.state import load
from jitgraph._core.tensor import Size, Tensor, value_of, wrap
from jitgraph._tensor.formulas import size_to_hold, truth
from jitgraph._tensor.indexing import gather_nd, scatter_nd
from jitgraph._tensor.logic import nonzero
from jitgraph._tensor.reading import checked_shape
from jitgraph.ir import ops
from jitgraph.ir.dims import Shape
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.sorting import UniqueRows
from jitgraph.ir.types import BOOL, INT64, INTEGERS, NUMBERS, ShapeError

api = Section("Sparse tensors", "jitgraph.sparse")
conversion = Section("Conversion", TENSOR)


class SparseTensor:
    """A tensor that is zero but for `values()` at the coordinates `indices()`. See `sparse_coo_tensor`."""

    def __init__(self, indices: Tensor, values: Tensor, shape: Shape, is_coalesced: bool = False) -> None:
        self._indices, self._values, self._shape, self._is_coalesced = indices, values, shape, is_coalesced

    def indices(self) -> Tensor:
        """The coordinates, as [sparse axes, count]."""
        indices: Tensor = load(self, "_indices")
        return indices

    def values(self) -> Tensor:
        """The element, or the dense slice, at each coordinate."""
        values: Tensor = load(self, "_values")
        return values

    @property
    def shape(self) -> Size:
        """The size of each axis."""
        return Size(map(from_dim, load(self, "_shape")))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self.values().dtype

    @property
    def stop_gradient(self) -> bool:
        """Whether gradients stop at the values."""
        return self.values().stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self.values().stop_gradient = stop

    @property
    def grad(self) -> SparseTensor | None:
        """The gradient of the values, at their coordinates, or None."""
        grad = self.values().grad
        return None if grad is None else SparseTensor(self.indices(), grad, load(self, "_shape"))

    def nnz(self) -> Any:
        """How many coordinates are stored."""
        return self.values().shape[0]

    def is_coalesced(self) -> bool:
        """Whether the coordinates are known to be distinct and in order."""
        return bool(load(self, "_is_coalesced"))

    def is_sparse(self) -> bool:
        """True."""
        return True

    is_sparse_coo = is_sparse

    def to_dense(self) -> Tensor:
        """An ordinary tensor. Values with one coordinate add up; booleans are joined by `or`."""
        places, values = wrap(ops.transpose(value_of(self.indices()))), self.values()
        if value_of(values).dtype == BOOL:
            return wrap(truth(value_of(scatter_nd(places, wrap(_addable(value_of(values))), self.shape))))
        return scatter_nd(places, values, self.shape)

    def coalesce(self) -> SparseTensor:
        """`sparse.coalesce`."""
        return coalesce(self)

    def __matmul__(self, other: Tensor) -> Tensor:
        return matmul(self, other)

    def __repr__(self) -> str:
        return f"SparseTensor(shape={self.shape},\nindices={self.indices()!r},\nvalues={self.values()!r})"


def _parts(x: SparseTensor, what: str) -> tuple[Value, Value, Shape]:
    if not isinstance(x, SparseTensor):
        raise TypeError(f"sparse.{what} takes a sparse tensor, but got {type(x).__name__}; see sparse_coo_tensor")
    return value_of(x.indices()), value_of(x.values()), load(x, "_shape")


def _addable(values: Value) -> Value:
    return ops.cast(values, INT64) if values.dtype == BOOL else values


def _coordinates(indices: Value) -> list[Value]:
    return [ops.row(indices, axis) for axis in range(operator.index(from_dim(indices.shape[0])))]


@api
def sparse_coo_tensor(
    indices: object,
    values: object,
    shape: Integers | None = None,
    dtype: DTypeLike | None = None,
    place: Device = None,
    stop_gradient: bool = True,
) -> SparseTensor:
    """A sparse tensor with `values[i]` at the coordinates `indices[:, i]`. A value may be a dense slice.

    `shape` is by default the smallest that holds them. Without `stop_gradient`, gradients flow to `values`.
    """
    require_cpu(place)
    places = require_kind(require_rank(to_value(indices), "the indices of a sparse tensor", 2, 2), INTEGERS, "indices")
    places, data = ops.cast(places, INT64), require_rank(to_value(values, dtype), "the values of a sparse tensor", 1)
    ops.check_equal(places.shape[1], data.shape[0], "sparse_coo_tensor: there are {0} coordinates, but {1} values")
    columns = _coordinates(places)
    if shape is None:
        sizes = (*(ops.as_dim(size_to_hold(column)) for column in columns), *data.shape[1:])
    else:
        sizes = checked_shape(shape)
    if len(sizes) != len(columns) + data.rank - 1:
        raise ShapeError(f"sparse_coo_tensor: indices {places.type} and values {data.type} do not fit {list(sizes)}")
    for column, size in zip(columns, sizes):
        ops.checked_index(column, size, negative=False, error=ValueError, what="the sparse coordinate")
    fitted = ops.conform(data, (places.shape[1], *sizes[len(columns) :]), "the values of a sparse tensor")
    if stop_gradient:
        held = wrap(ops.stop_gradient(fitted))
    else:
        held = values if isinstance(values, Tensor) and fitted is value_of(values) else wrap(ops.identity(fitted))
        if held.stop_gradient:
            held.stop_gradient = False
    return SparseTensor(wrap(ops.identity(places)), held, sizes)


@conversion
def to_sparse_coo(x: AnyTensor, sparse_dim: int) -> SparseTensor:
    """`x` as a sparse tensor whose first `sparse_dim` axes have coordinates. Slices of zeros are left out."""
    value = value_of(x)
    if not 1 <= sparse_dim <= value.rank:
        raise ValueError(f"to_sparse_coo: sparse_dim must be from 1 to {value.rank}, but is {sparse_dim}")
    places = nonzero(wrap(ops.identity(ops.reduce_any(truth(value), range(sparse_dim, value.rank)))))
    return SparseTensor(wrap(ops.transpose(value_of(places))), gather_nd(x, places), value.shape, True)


@api
def coalesce(x: SparseTensor) -> SparseTensor:
    """`x` with its coordinates in order, and the values of each added up."""
    indices, values, shape = _parts(x, "coalesce")
    first, ranks, _ = UniqueRows().apply(ops.transpose(indices))
    terms = _addable(values)
    zeros = ops.full((*first.shape, *values.shape[1:]), 0, terms.dtype)
    totals = ops.cast(ops.Scatter(0, True)(zeros, ranks, terms), values.dtype)
    return SparseTensor(wrap(ops.Gather(1)(indices, first)), wrap(totals), shape, True)


@api
def transpose(x: SparseTensor, perm: Integers) -> SparseTensor:
    """Axis i of the result is axis `perm[i]` of `x`. The axes with coordinates must stay before the dense ones."""
    indices, values, shape = _parts(x, "transpose")
    columns, order = _coordinates(indices), [to_axis(axis, len(shape)) for axis in as_list(perm)]
    sparse, dense = order[: len(columns)], order[len(columns) :]
    if sorted(sparse) + sorted(dense) != list(range(len(shape))):
        raise ShapeError(f"sparse.transpose: {order} must name each axis once, the {len(columns)} sparse ones first")
    values = ops.identity(ops.permute(values, [0, *(axis - len(columns) + 1 for axis in dense)]))
    moved = ops.stack([columns[axis] for axis in sparse])
    return SparseTensor(wrap(moved), wrap(values), tuple(shape[axis] for axis in order))


@api
def matmul(x: SparseTensor, y: Tensor) -> Tensor:
    """The dense product of the sparse `x`, [..., m, k], and the dense `y`, [..., k, n], with equal leading axes."""
    indices, values, shape = _parts(x, "matmul")
    if isinstance(y, SparseTensor):
        raise TypeError("sparse.matmul takes a dense second factor; convert it with to_dense")
    values, dense = promote_values(require_kind(values, NUMBERS, "sparse.matmul"), to_value(y), "sparse.matmul")
    if len(shape) < 2 or values.rank != 1 or dense.rank != len(shape):
        raise ShapeError(f"sparse.matmul needs sparse matrices and dense ones, but got {list(shape)} and {dense.type}")
    dense = ops.conform(dense, (*shape[:-2], shape[-1], dense.shape[-1]), "sparse.matmul")
    *batch, rows, columns = _coordinates(indices)
    terms = value_of(gather_nd(wrap(ops.identity(dense)), wrap(ops.stack([*batch, columns], 1))))
    terms = terms * ops.unsqueeze(values, 1)
    sizes = [from_dim(size) for size in (*shape[:-1], dense.shape[-1])]
    return scatter_nd(wrap(ops.stack([*batch, rows], 1)), wrap(terms), sizes)
