"""Diagonals and triangles. A positive offset is above the main diagonal."""

from __future__ import annotations

import operator

from jitgraph._api import Section
from jitgraph._arguments import AnyTensor, Axis, Count, Number, NumericTensor, flat, matching, require_rank, to_axis
from jitgraph._core import storage
from jitgraph._core.arithmetic import number_as
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.reading import single
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.lapack import diagonal_offsets
from jitgraph.ir.types import INT64, ShapeError

api = Section("Diagonals and triangles", "jitgraph")


@api(method=True, in_place=True)
def tril(x: AnyTensor, diagonal: Count = 0) -> Tensor:
    """Each matrix of `x` with zeros above the one `diagonal` places above the main one."""
    value = require_rank(value_of(x), "tril", 2)
    return wrap(ops.mask(diagonal_offsets(*value.shape[-2:]) <= single(diagonal, INT64), value))


@api(method=True, in_place=True)
def triu(x: AnyTensor, diagonal: Count = 0) -> Tensor:
    """Each matrix of `x` with zeros below the one `diagonal` places above the main one."""
    value = require_rank(value_of(x), "triu", 2)
    return wrap(ops.mask(diagonal_offsets(*value.shape[-2:]) >= single(diagonal, INT64), value))


class Diagonal:
    """Reads and writes a diagonal of two axes, which becomes the last axis."""

    def __init__(self, rank: int, offset: int, axis1: int, axis2: int) -> None:
        pair = to_axis(axis1, rank), to_axis(axis2, rank)
        if pair[0] == pair[1]:
            raise ShapeError(f"a diagonal needs two different axes, but got {axis1} and {axis2} of {rank}")
        self.perm = (*(axis for axis in range(rank) if axis not in pair), *pair)
        self.offset = operator.index(offset)

    def _locate(self, x: Value) -> tuple[Value, Value]:
        *batch, rows, columns = (x.shape[axis] for axis in self.perm)
        row, column = max(-self.offset, 0), max(self.offset, 0)
        count = dims.maximum(dims.minimum(rows - row, columns - column), 0)
        places = ops.Iota(count)() * ops.dim_value(columns + 1) + ops.dim_value(row * columns + column)
        return ops.reshape(ops.permute(x, self.perm), (*batch, rows * columns)), places

    def read(self, x: Value) -> Value:
        return ops.Gather(x.rank - 2)(*self._locate(x))

    def write(self, x: Value, part: Value) -> Value:
        written = ops.Scatter(x.rank - 2, False)(*self._locate(x), part)
        return self.restore(ops.reshape(written, [x.shape[axis] for axis in self.perm]))

    def restore(self, x: Value) -> Value:
        """Move the last two axes to where the diagonal's are."""
        return ops.permute(x, map(self.perm.index, range(x.rank)))


@api(method=True, also_in="jitgraph.linalg")
def diagonal(x: AnyTensor, offset: int = 0, axis1: Axis = 0, axis2: Axis = 1) -> Tensor:
    """A view of a diagonal of `axis1` and `axis2`, as the last axis."""
    chosen = Diagonal(value_of(x).rank, offset, axis1, axis2)
    return storage.make_view(x, chosen.read, chosen.write)


@api(method=True)
def trace(x: NumericTensor, offset: int = 0, axis1: Axis = 0, axis2: Axis = 1) -> Tensor:
    """The sum of a diagonal of `axis1` and `axis2`."""
    value = value_of(x)
    return wrap(ops.reduce_sum(Diagonal(value.rank, offset, axis1, axis2).read(value), -1))


def _embed(vectors: Value, offset: int, padding: Value) -> Value:
    others, offset = [0] * (vectors.rank - 1), operator.index(offset)
    by_row = ops.pad(vectors, [*others, max(-offset, 0)], [*others, max(offset, 0)])
    chosen = ops.equal(diagonal_offsets(by_row.shape[-1], by_row.shape[-1]), ops.dim_value(offset))
    return ops.where(chosen, ops.unsqueeze(by_row, by_row.rank), padding)


@api(method=True)
def diag(x: AnyTensor, offset: int = 0, padding_value: Number = 0) -> Tensor:
    """A matrix with a vector as that diagonal and `padding_value` elsewhere; or that diagonal of a matrix."""
    value = require_rank(value_of(x), "diag", 0, 2)
    if value.rank == 2:
        return wrap(Diagonal(2, offset, 0, 1).read(value))
    return wrap(_embed(flat(value), offset, number_as(padding_value, value.dtype)))


@api(method=True)
def diagflat(x: AnyTensor, offset: int = 0) -> Tensor:
    """A matrix with the flattened tensor as that diagonal."""
    value = value_of(x)
    return wrap(_embed(flat(value), offset, ops.like(value, 0)))


@api(method=True, also_in="jitgraph.nn.functional")
def diag_embed(input: AnyTensor, offset: int = 0, dim1: Axis = -2, dim2: Axis = -1) -> Tensor:
    """Matrices, over the axes `dim1` and `dim2`, with the vectors along the last axis as that diagonal."""
    value = require_rank(value_of(input), "diag_embed", 1)
    return wrap(Diagonal(value.rank + 1, offset, dim1, dim2).restore(_embed(value, offset, ops.like(value, 0))))


@api(method=True, in_place=True)
def fill_diagonal_tensor(x: AnyTensor, y: AnyTensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """`x` with `y` on a diagonal of the axes `dim1` and `dim2`. `y` has the shape that `diagonal` gives."""
    value = require_rank(value_of(x), "fill_diagonal_tensor", 2)
    place, part = Diagonal(value.rank, offset, dim1, dim2), matching(y, value, "fill_diagonal_tensor")
    return wrap(place.write(value, ops.broadcast_to(part, place.read(value).shape)))
