"""Sorting and searching, mostly on the host. These give positions; values and their gradients come from a gather."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.op import AxisGroup, MultiOp, Op, Order, aligned_axes, leading_axes
from jitgraph.ir.types import INT64, REALS, Array, ShapeError, TensorType, common_dtype, require_axis


@dataclass(frozen=True)
class ArgSort(Op):
    """The stable order along `axis`. NaN counts as the largest number."""

    axis: int
    descending: bool = False
    name = "argsort"
    differentiable = False
    is_host = True

    def infer(self, x: TensorType) -> TensorType:
        require_axis(self.name, self.axis, x)
        common_dtype("sorting", [x], REALS)
        return x.with_dtype(INT64)

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return aligned_axes(x.rank, [x], [self.axis])

    def rearranged(self, order: Order, size: dims.Dim = 1) -> Op:
        return ArgSort(order.index(self.axis), self.descending)

    def evaluate(self, x: Array) -> Any:
        if not self.descending:
            return np.argsort(x, self.axis, kind="stable")
        # Negating would misplace NaN and overflow integers; flipping twice keeps equal elements in order.
        return np.flip(x.shape[self.axis] - 1 - np.argsort(np.flip(x, self.axis), self.axis, kind="stable"), self.axis)


@dataclass(frozen=True)
class FirstSorted(Op):
    """The first `count` positions of `ArgSort` along the last axis. Only a pass makes it, and it is native."""

    count: int
    descending: bool
    name = "first_sorted"
    differentiable = False

    def infer(self, x: TensorType) -> TensorType:
        common_dtype("sorting", [x], REALS)
        if not (x.rank and x.dtype.itemsize >= 4 and 0 < self.count and dims.at_most(self.count, x.shape[-1])):
            raise ShapeError(f"first_sorted: {x} must have at least {self.count} columns, of 32 or 64 bits")
        return TensorType(INT64, (*x.shape[:-1], self.count))

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return leading_axes(x.rank - 1, [x])

    def evaluate(self, x: Array) -> Any:
        return ArgSort(x.ndim - 1, self.descending).evaluate(x)[..., : self.count]


@dataclass(frozen=True)
class SearchSorted(Op):
    """Where each of [rows, m] values belongs in its sorted row of [rows, n]: after its equals if `right`."""

    right: bool = False
    name = "searchsorted"
    differentiable = False
    is_host = True

    def infer(self, rows: TensorType, values: TensorType) -> TensorType:
        common_dtype(self.name, (rows, values), REALS)
        if rows.rank != 2 or values.rank != 2 or rows.shape[0] != values.shape[0]:
            raise ShapeError(f"searchsorted: {rows} and {values} must be matrices with equally many rows")
        return values.with_dtype(INT64)

    def axis_groups(self, rows: TensorType, values: TensorType) -> Sequence[AxisGroup]:
        return [*leading_axes(1, [rows, values]), AxisGroup(1, (None, 1))]

    def evaluate(self, rows: Array, values: Array) -> Array:
        found = [np.searchsorted(row, wanted, "right" if self.right else "left") for row, wanted in zip(rows, values)]
        return np.array(found, INT64).reshape(values.shape)


@dataclass(frozen=True)
class UniqueRows(MultiOp):
    """For a matrix's distinct rows in sorted order: (their first positions, each row's rank, their counts)."""

    name = "unique_rows"
    differentiable = False
    is_host = True

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        if len(types) != 1 or types[0].rank != 2:
            raise ShapeError(f"unique_rows takes one matrix, but got {list(types)}")
        per_distinct_row = TensorType(INT64, (dims.fresh(),))
        return per_distinct_row, TensorType(INT64, types[0].shape[:1]), per_distinct_row

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        (rows,) = arrays
        order = np.lexsort(rows.T[::-1]) if rows.shape[1] else np.arange(len(rows))
        is_new = np.ones(len(rows), bool)
        is_new[1:] = (rows[order[1:]] != rows[order[:-1]]).any(1)
        ranks = np.empty(len(rows), INT64)
        ranks[order] = np.cumsum(is_new) - 1
        return order[is_new], ranks, np.bincount(ranks)
