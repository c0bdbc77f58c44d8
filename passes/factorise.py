"""Turns solves and determinants into native factorisations, which those of one matrix then share.

Rounding decides whether a matrix that is nearly singular fails. So when a pivot is that small, the op also runs on the
host, and does just what it does in eager mode.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.builder import context
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Op
from jitgraph.ir.ops import lapack
from jitgraph.ir.ops.cond import cond
from jitgraph.ir.ops.elimination import FactorCholesky, FactorLu, Substitute
from jitgraph.ir.types import FLOAT32, FLOAT64, INT64
from jitgraph.passes.simplify import Simplify

_DOUBTFUL = 1e-11  # of the entries' size; rounding in float64 leaves less than this of a pivot that should be 0
_TINY = 1e-290  # below this, elimination rounds to subnormal numbers
_REWRITTEN = lapack.Solve | lapack.Cholesky | lapack.Det | lapack.SlogDet | lapack.Cofactors


def _diagonal(a: Value) -> Value:
    *batch, size, _ = a.shape
    return ops.Gather(len(batch))(
        ops.reshape(a, (*batch, size * size)), ops.Iota(size, INT64)() * ops.dim_value(size + 1)
    )


def _all(holds: Value) -> Value:
    return ops.reshape(ops.Reduce("min", tuple(range(holds.rank)))(holds), ())


def _rows(x: Value, order: Value) -> Value:
    """Row `order[..., i]` of each matrix as its row i."""
    *batch, size, columns = x.shape
    starts = ops.reshape(ops.Iota(dims.product(batch), INT64)() * ops.dim_value(size), (*batch, 1))
    return ops.Gather(0)(ops.reshape(x, (dims.product(batch) * size, columns)), starts + order)


class _Lu:
    """`a` by way of the factors of the matrix that it is, or that it is the transpose of."""

    def __init__(self, a: Value) -> None:
        self.is_transposed = _is_transpose(a)
        source = ops.transpose(a) if self.is_transposed else a
        self.packed, self.order, self.parity = FactorLu().apply(source)
        self.pivots = _diagonal(self.packed)
        largest = ops.cast(ops.Reduce("max", (a.rank - 2, a.rank - 1))(ops.abs(source)), FLOAT64)
        self.is_regular = _all(ops.abs(self.pivots) > ops.reshape(largest, largest.shape[:-1]) * _DOUBTFUL + _TINY)

    def solve(self, b: Value) -> Value:
        """In float64."""
        if not self.is_transposed:
            x = Substitute(upper=False, unit=True)(self.packed, ops.cast(_rows(b, self.order), FLOAT64))
            return Substitute(upper=True)(self.packed, x)
        packed = ops.transpose(self.packed)
        x = Substitute(upper=True, unit=True)(packed, Substitute(upper=False)(packed, ops.cast(b, FLOAT64)))
        rows, columns = (ops.positions(packed.shape, x.rank + axis) for axis in (-2, -1))
        is_source = ops.equal(ops.unsqueeze(self.order, x.rank - 2), rows)
        return _rows(x, ops.reduce_sum(ops.mask(is_source, columns), -1))

    def sign_and_log(self) -> tuple[Value, Value]:
        """Of the determinant of a regular matrix, in float64."""
        return self.parity * ops.reduce_prod(ops.sign(self.pivots), -1), ops.reduce_sum(
            ops.log(ops.abs(self.pivots)), -1
        )

    def determinant(self) -> Value:
        sign, log = self.sign_and_log()
        return sign * ops.exp(log)


def _is_transpose(a: Value) -> bool:
    return a.node is not None and a.node.op == ops.Permute((*range(a.rank - 2), a.rank - 1, a.rank - 2))


def _applies(node: Node) -> bool:
    return (
        isinstance(node.op, _REWRITTEN) and node.inputs[0].dtype in (FLOAT32, FLOAT64) and 0 not in node.inputs[0].shape
    )


def _if_finite(solution: Value, op: Op, inputs: Sequence[Value], is_regular: Value | None = None) -> Sequence[Value]:
    """Which elements a NaN or an infinity spoils depends on the order of elimination, so then the host solves."""
    is_sound = _all(ops.abs(solution) < math.inf)
    return cond(
        is_sound if is_regular is None else is_sound & is_regular, lambda: [solution], lambda: op.apply(*inputs)
    )


class _Factorise(Simplify):
    def __init__(self) -> None:
        super().__init__()
        self._confirmed: set[object] = set()

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if not _applies(node):
            return super().visit(node, inputs)
        op, a = node.op, inputs[0]
        if isinstance(op, lapack.TriangularSolve):
            ops.check(_all(ops.not_equal(_diagonal(a), ops.like(a, 0))), ValueError, lapack.SINGULAR)
            return _if_finite(Substitute(op.upper)(*inputs), op, inputs)
        if isinstance(op, lapack.Cholesky):
            upper = FactorCholesky()(ops.transpose(a))
            roots = _diagonal(upper)
            is_regular = _all(roots > ops.sqrt(ops.abs(_diagonal(a))) * math.sqrt(_DOUBTFUL))
            self._confirm(is_regular, op, [a], roots <= 0, lapack.INDEFINITE)
            return [ops.transpose(upper)]
        lu = _Lu(a)
        if isinstance(op, lapack.Solve):
            column = ops.full((*a.shape[:-1], 1), 0, a.dtype)
            self._confirm(lu.is_regular, op, [a, column], ops.equal(lu.pivots, ops.like(lu.pivots, 0)), lapack.SINGULAR)
            return _if_finite(ops.cast(lu.solve(inputs[1]), a.dtype), op, inputs, lu.is_regular)

        def native() -> Sequence[Value]:
            if isinstance(op, lapack.Cofactors):
                inverse = lu.solve(ops.broadcast_to(lapack.eye(a.shape[-1], a.shape[-1], FLOAT64), a.shape))
                return [ops.reshape(lu.determinant(), (*a.shape[:-2], 1, 1)) * ops.transpose(inverse)]
            return [lu.determinant()] if isinstance(op, lapack.Det) else lu.sign_and_log()

        return cond(lu.is_regular, lambda: [ops.cast(x, a.dtype) for x in native()], lambda: op.apply(a))

    def _confirm(self, is_regular: Value, op: Op, inputs: Sequence[Value], fails: Value, message: str) -> None:
        def on_host() -> Sequence[Value]:
            op.apply(*inputs)
            ops.check(_all(~fails), ValueError, message)
            return []

        if (key := (context.builder, op, inputs[0])) not in self._confirmed:
            self._confirmed.add(key)
            cond(is_regular, lambda: [], on_host)


def factorise(program: Region) -> Region:
    return _Factorise().simplified(program) if any(map(_applies, program.walk())) else program
