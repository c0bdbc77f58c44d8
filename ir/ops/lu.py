"""The LU factorisation as users see it, in LAPACK's packed form."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.op import AxisGroup, Op, leading_axes
from jitgraph.ir.ops.complex import adjoint
from jitgraph.ir.ops.elementwise import add, cast, equal, mask, where
from jitgraph.ir.ops.lapack import Factorization, TriangularSolve, diagonal_offsets, eye, per_column, require_matrices
from jitgraph.ir.ops.products import matmul
from jitgraph.ir.ops.shape import positions, transpose
from jitgraph.ir.ops.windows import Embed, crop, slice_axis
from jitgraph.ir.types import (
    INT32,
    INT64,
    Array,
    DType,
    TensorType,
    replace_axis,
)


@dataclass(frozen=True)
class Lu(Factorization):
    """LAPACK's `getrf`: both triangles in one matrix, the rows swapped, and the first zero pivot, counted from 1."""

    name = "lu"

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        (a,) = types
        require_matrices(self.name, a, square=False)
        return a, TensorType(INT32, (*a.shape[:-2], dims.minimum(*a.shape[-2:]))), TensorType(INT32, a.shape[:-2])

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        try:
            from scipy.linalg import get_lapack_funcs
        except ImportError:
            raise ImportError("lu needs SciPy: pip install 'jitgraph[scipy]'") from None
        (a,) = arrays
        batch, factorize = a.shape[:-2], get_lapack_funcs("getrf", dtype=a.dtype)
        packed, pivots, infos = a.copy(), np.zeros((*batch, min(a.shape[-2:])), INT32), np.zeros(batch, INT32)
        for at in np.ndindex(batch) if a.size else ():
            packed[at], pivots[at], infos[at] = factorize(a[at])
        return packed, pivots + 1, infos

    def sources(self, masks: Sequence[int], results: int, surely: bool = False) -> Sequence[int]:
        return masks[0], 0, 0

    def pull(self, a: Value, factors: Sequence[Value], grads: dict[int, Value]) -> Value:
        (*batch, rows, columns), inner = a.shape, factors[1].shape[-1]
        square, offsets = (*batch, inner, inner), diagonal_offsets(inner, inner)
        lower_h, upper_h = map(adjoint, lu_triangles(crop(factors[0], square)))
        corner, rests = crop(grads[0], square), list[tuple[Value, tuple[Dim, Dim]]]()
        if columns != inner:
            rest, grad = (_beyond(x, a.rank - 1, inner) for x in (factors[0], grads[0]))
            back = TriangularSolve(upper=True)(lower_h, grad)
            corner = corner - mask(offsets < 0, matmul(back, adjoint(rest)))
            rests.append((back, (0, inner)))
        if rows != inner:
            rest, grad = (_beyond(x, a.rank - 2, inner) for x in (factors[0], grads[0]))
            back = _solve_from_right(upper_h, grad)
            corner = corner - mask(offsets >= 0, matmul(adjoint(rest), back))
            rests.append((back, (inner, 0)))
        middle = where(
            offsets < 0, matmul(lower_h, mask(offsets < 0, corner)), matmul(mask(offsets >= 0, corner), upper_h)
        )
        blocks = [(_solve_from_right(upper_h, TriangularSolve(upper=True)(lower_h, middle)), (0, 0)), *rests]
        placed = [Embed((*[0] * len(batch), *at), x.shape, (1,) * a.rank, a.shape)(x) for x, at in blocks]
        return matmul(lu_permutation(factors[1], rows, a.dtype), functools.reduce(add, placed))


@dataclass(frozen=True)
class RowOrder(Op):
    """Where each of `rows` rows came from, after the swaps that the pivots of `Lu` stand for."""

    rows: Dim
    name = "row_order"
    differentiable = False
    is_host = may_raise = True

    def infer(self, pivots: TensorType) -> TensorType:
        if pivots.dtype != INT32 or not pivots.rank:
            raise TypeError(f"pivots must be int32, with at least one axis, but got {pivots}")
        return TensorType(INT64, (*pivots.shape[:-1], self.rows))

    def evaluate(self, pivots: Array) -> Any:
        assert isinstance(self.rows, int)
        if pivots.shape[-1] > self.rows or ((pivots < 1) | (pivots > self.rows)).any():
            raise ValueError(f"each pivot must name one of the {self.rows} rows, counted from 1")
        order = np.broadcast_to(np.arange(self.rows, dtype=INT64), (*pivots.shape[:-1], self.rows)).copy()
        for step in range(pivots.shape[-1]):
            other = pivots[..., step, None] - 1
            taken = np.take_along_axis(order, other, -1)
            np.put_along_axis(order, other, order[..., step, None].copy(), -1)
            order[..., step, None] = taken
        return order

    def axis_groups(self, pivots: TensorType) -> Sequence[AxisGroup]:
        return leading_axes(pivots.rank - 1, [pivots])


def lu_permutation(pivots: Value, rows: Dim, dtype: DType) -> Value:
    """p such that `p @ lower @ upper` is the matrix that was factorised."""
    return cast(equal(per_column(RowOrder(rows)(pivots)), positions((rows, rows), 0)), dtype)


def lu_triangles(packed: Value) -> tuple[Value, Value]:
    *batch, rows, columns = packed.shape
    inner = dims.minimum(rows, columns)
    lower = mask(diagonal_offsets(rows, inner) < 0, crop(packed, (*batch, rows, inner)))
    upper = mask(diagonal_offsets(inner, columns) >= 0, crop(packed, (*batch, inner, columns)))
    return lower + eye(rows, inner, packed.dtype), upper


def _solve_from_right(lower: Value, b: Value) -> Value:
    return transpose(TriangularSolve(upper=True)(transpose(lower), transpose(b)))


def _beyond(x: Value, axis: int, inner: Dim) -> Value:
    """The block of each matrix that adjoins its leading square along `axis`."""
    band = crop(x, replace_axis((*x.shape[:-2], inner, inner), axis, x.shape[axis]))
    return slice_axis(band, axis, inner, x.shape[axis] - inner)
