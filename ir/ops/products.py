"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.op import AxisGroup, Op, Order, Tangents, keeps_matrices, leading_axes
from jitgraph.ir.ops.checks import check_equal
from jitgraph.ir.ops.elementwise import conj
from jitgraph.ir.ops.shape import broadcast_shapes, broadcast_to, reshape, transpose
from jitgraph.ir.types import NUMBERS, Array, ShapeError, TensorType, common_dtype


class BilinearOp(Op):
    """Linear in each of its two operands."""

    is_expensive = True

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value | None:
        (a, b), (da, db) = inputs, tangents
        if da is None:
            return None if db is None else self(a, db)
        return self(da, b) if db is None else self(da, b) + self(a, db)

    def is_linear_in(self, inputs: Sequence[Value], moving: Sequence[bool]) -> bool:
        return not all(moving) and inputs[0].dtype.kind in "fc"

    def has_finite_slopes(self, types: Sequence[TensorType], moving: Sequence[bool]) -> bool:
        return True

    def saved(self, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value]:
        return [x for x, need in zip(inputs, needs[::-1]) if need]


_LONG = 1 << 12  # what a length that is not yet known may well be
_SHORTEST = 512
_LEAST_GROWTH = 8
_PAIRWISE_BYTES = 16 << 20


@dataclass(frozen=True)
class MatMul(BilinearOp):
    """[..., M, K] times [..., K, N], with equal leading axes.

    A complex element that is not finite is NaN in both parts. Otherwise the BLAS library would decide which are.
    """

    name = "matmul"

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        common_dtype(self.name, (a, b), NUMBERS)
        if min(a.rank, b.rank) < 2 or a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-2]:
            raise ShapeError(f"matmul: cannot multiply {a} by {b}")
        return a.with_shape((*a.shape[:-1], b.shape[-1]))

    def evaluate(self, a: Array, b: Array) -> Any:
        if a.shape[-1] == 1 == b.shape[-2]:  # NumPy's matmul has no fast path for an outer product
            product = a * b + a.dtype.type(0)
        else:  # BLAS refuses the zero strides of a broadcast operand, and NumPy's own loop is slow
            product = (a.copy() if 0 in a.strides[-2:] else a) @ (b.copy() if 0 in b.strides[-2:] else b)
        if product.dtype.kind == "c":
            product[~np.isfinite(product)] = complex(np.nan, np.nan)
        return product

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        a, b = inputs
        by_a = self(grad, conj(transpose(b))) if needs[0] else None
        return by_a, self(conj(transpose(a)), grad) if needs[1] else None

    def axis_groups(self, a: TensorType, b: TensorType) -> Sequence[AxisGroup]:
        row, column = a.rank - 2, a.rank - 1
        matrices = AxisGroup(row, (row, None)), AxisGroup(column, (None, column)), AxisGroup(None, (column, row))
        return [*leading_axes(row, [a, b]), *matrices]

    def rearranged(self, order: Order, size: dims.Dim = 1) -> Op | None:
        return self if keeps_matrices(order) else None

    def cost(self, operands: Sequence[TensorType], results: Sequence[TensorType]) -> int:
        return 2 * dims.estimate(results[0].size * operands[0].shape[-1])


_matmul = MatMul()


def matmul(a: Value, b: Value) -> Value:
    """As `np.matmul`: vectors are accepted, and leading axes broadcast."""
    if len(a.shape) == 2 == len(b.shape) and a.shape[1] == b.shape[0]:
        return _matmul(a, b)
    if not a.rank or not b.rank or dims.differ(a.shape[-1], inner := b.shape[-min(b.rank, 2)]):
        raise ShapeError(f"matmul: cannot multiply {a.type} by {b.type}: their inner sizes must be equal")
    check_equal(a.shape[-1], inner, "matmul: the inner sizes {0} and {1} must be equal")
    inner = inner if isinstance(inner, int) else a.shape[-1]
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.rank > 1 else ()
    if b.rank <= 2:  # one tall product beats many short ones
        tall = reshape(a, (dims.product(a.shape[:-1]), inner))
        return reshape(_matmul(tall, reshape(b, (inner, *(columns or [1])))), (*a.shape[:-1], *columns))
    a, b = reshape(a, (*a.shape[:-2], *(rows or [1]), inner)), reshape(b, (*b.shape[:-2], inner, *columns))
    batch = broadcast_shapes("matmul: the leading axes", [x.type.with_shape(x.shape[:-2]) for x in (a, b)])
    out = _matmul(*[broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b)])
    return reshape(out, (*batch, *rows, *columns))


def is_pairwise(node: Node) -> bool:
    """Whether it is a product whose result dwarfs its operands and any cache, so that it is better made than kept."""
    if not isinstance(node.op, MatMul):
        return False
    (out,), depth = node.outputs, node.inputs[0].shape[-1]
    rows, columns = out.shape[-2:]
    if not isinstance(rows, int) and not isinstance(columns, int):
        rows = columns = _LONG
    rows, columns = dims.estimate(rows), dims.estimate(columns)
    size = dims.estimate(dims.product(out.shape[:-2])) * rows * columns * out.dtype.itemsize
    return (
        isinstance(depth, int)
        and depth > 0
        and min(rows, columns) >= max(_LEAST_GROWTH * depth, _SHORTEST)
        and size >= _PAIRWISE_BYTES
    )
