"""The steps of linear algebra that have native kernels. None raises, and `passes/factorise.py` alone makes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.op import AxisGroup, MultiOp, Op, Order, keeps_matrices, leading_axes
from jitgraph.ir.types import FLOAT32, FLOAT64, INT64, Array, ShapeError, TensorType


class _Elimination(Op):
    differentiable = False
    is_expensive = True

    def axis_groups(self, *types: TensorType) -> Sequence[AxisGroup]:
        return leading_axes(types[0].rank - 2, types)

    def rearranged(self, order: Order, size: dims.Dim = 1) -> Op | None:
        return self if keeps_matrices(order) else None

    def _square(self, a: TensorType) -> TensorType:
        if a.dtype not in (FLOAT32, FLOAT64) or a.rank < 2 or a.shape[-1] != a.shape[-2]:
            raise ShapeError(f"{self.name} needs square matrices of float32 or float64, but got {a}")
        return a


@dataclass(frozen=True)
class FactorLu(_Elimination, MultiOp):
    """In float64: both triangles in one matrix, where each of its rows came from, and the sign of that permutation."""

    name = "factor_lu"

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        shape = self._square(types[0]).shape
        return TensorType(FLOAT64, shape), TensorType(INT64, shape[:-1]), TensorType(FLOAT64, shape[:-2])

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        packed, size = arrays[0].astype(FLOAT64), arrays[0].shape[-1]
        order, sign = (
            np.broadcast_to(np.arange(size, dtype=INT64), packed.shape[:-1]).copy(),
            np.ones(packed.shape[:-2]),
        )
        for at in np.ndindex(sign.shape):
            a = packed[at]
            for k in range(size):
                if (pivot := k + int(np.abs(a[k:, k]).argmax())) != k:
                    a[[k, pivot]], order[at][[k, pivot]], sign[at] = a[[pivot, k]], order[at][[pivot, k]], -sign[at]
                a[k + 1 :, k] /= a[k, k] or 1
                a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
        return packed, order, sign


@dataclass(frozen=True)
class FactorCholesky(_Elimination):
    """The upper factor, computed in float64 from the upper triangle. A pivot that has no root stays as it is."""

    name = "factor_cholesky"

    def infer(self, a: TensorType) -> TensorType:
        return self._square(a)

    def evaluate(self, a: Array) -> Any:
        u = np.triu(a).astype(FLOAT64)
        for k in range(a.shape[-1]):
            row = u[..., k, k:] - (u[..., :k, k, None] * u[..., :k, k:]).sum(-2)
            u[..., k, k:] = row / np.sqrt(np.where(row[..., :1] > 0, row[..., :1], 1))
        return u.astype(a.dtype)


@dataclass(frozen=True)
class Substitute(_Elimination):
    """x such that t @ x = b, reading one triangle of t. A `unit` diagonal is not read."""

    upper: bool
    unit: bool = False
    name = "substitute"

    def infer(self, t: TensorType, b: TensorType) -> TensorType:
        if self._square(t).dtype != b.dtype or t.shape[:-1] != b.shape[:-1]:
            raise ShapeError(f"substitute: the right-hand side {b} does not fit {t}")
        return b

    def evaluate(self, t: Array, b: Array) -> Any:
        x, size = b.copy(), t.shape[-1]
        for k in reversed(range(size)) if self.upper else range(size):
            known = slice(k + 1, size) if self.upper else slice(0, k)
            x[..., k, :] -= (t[..., k, known, None] * x[..., known, :]).sum(-2)
            x[..., k, :] /= 1 if self.unit else t[..., k, k, None]
        return x

    def axis_groups(self, *types: TensorType) -> Sequence[AxisGroup]:
        column = types[1].rank - 1
        return [*super().axis_groups(*types), AxisGroup(column, (None, column))]
