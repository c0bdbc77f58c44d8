"""Factorisations of batches of matrices, evaluated by NumPy's LAPACK. Their derivatives are written in ops.

`passes/factorise.py` makes real solves, determinants and Cholesky factors native. The others run on the host.
A complex eigenvector or singular vector has an arbitrary phase. The rules assume that the loss does not depend on it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.op import AxisGroup, Grad, MultiOp, Op, Order, Tangents, VjpRequest, keeps_matrices, leading_axes
from jitgraph.ir.ops.complex import adjoint, imag, make_complex, real
from jitgraph.ir.ops.elementwise import cast, conj, equal, mask
from jitgraph.ir.ops.maybe import any_present, dense, guarded
from jitgraph.ir.ops.products import matmul
from jitgraph.ir.ops.reduce import reduce_sum
from jitgraph.ir.ops.shape import (
    Broadcast,
    broadcast_to,
    or_zeros,
    positions,
    reshape,
    transpose,
    unsqueeze,
    zeros_like,
)
from jitgraph.ir.ops.source import dim_value, known_array
from jitgraph.ir.ops.windows import concat, pad, slice_axis
from jitgraph.ir.types import (
    FLOAT32,
    FLOAT64,
    Array,
    DType,
    ShapeError,
    TensorType,
    complex_dtype,
    real_dtype,
)

SINGULAR = "the matrix is singular, so it has no inverse"
INDEFINITE = "cholesky: the matrix is not positive definite"

_FEWEST_BANDED_ROWS = 256


def diagonal_offsets(rows: Dim, columns: Dim) -> Value:
    """Column minus row, for each element of a matrix."""
    return positions((rows, columns), 1) - positions((rows, columns), 0)


def eye(rows: Dim, columns: Dim, dtype: DType) -> Value:
    return cast(equal(diagonal_offsets(rows, columns), dim_value(0)), dtype)


def inverse(a: Value) -> Value:
    return Solve()(a, broadcast_to(eye(a.shape[-1], a.shape[-1], a.dtype), a.shape))


def require_matrices(op: str, a: TensorType, square: bool = True) -> None:
    if real_dtype(a.dtype) not in (FLOAT32, FLOAT64):
        raise TypeError(f"{op} needs float32, float64 or a complex dtype, but got {a}")
    if a.rank < 2 or (square and a.shape[-1] != a.shape[-2]):
        raise ShapeError(f"{op} needs {'square ' * square}matrices, but got {a}")


def _per_matrix(x: Value) -> Value:
    return reshape(x, (*x.shape, 1, 1))


def per_column(x: Value) -> Value:
    return unsqueeze(x, x.rank - 1)


def _hermitian_part(x: Value) -> Value:
    return (x + adjoint(x)) * 0.5


def _lower_half(x: Value) -> Value:
    """The lower triangle with its diagonal halved."""
    size = x.shape[-1]
    return mask(diagonal_offsets(size, size) <= 0, x) * (1 - eye(size, size, x.dtype) * 0.5)


def _lower_product(upper: Value, x: Value) -> Value:
    """A matrix with the lower triangle of `upper @ x`. For a large one, a third of the products give that."""
    *batch, size, _ = x.shape
    if not isinstance(size, int) or size < _FEWEST_BANDED_ROWS:
        return matmul(upper, x)

    def block(a: Value, top: int, bottom: int, left: int, right: int) -> Value:
        return slice_axis(slice_axis(a, a.rank - 2, top, bottom - top), a.rank - 1, left, right - left)

    bands = []
    for top in range(0, size, height := -(-size // 64) * 16):
        end = min(top + height, size)
        band = matmul(block(upper, top, end, top, size), block(x, top, size, 0, end))
        bands.append(pad(band, [0] * x.rank, [0] * (x.rank - 1) + [size - end]))
    return concat(bands, len(batch))


def _inverse_gaps(values: Value) -> Value:
    """1 / (values[j] - values[i]) at [i, j], and 0 on the diagonal."""
    unit = eye(values.shape[-1], values.shape[-1], values.dtype)
    return (1 - unit) / (per_column(values) - unsqueeze(values, values.rank) + unit)


class _MatrixOp(Op):
    """Works on each matrix of a batch by itself."""

    is_host = is_expensive = True

    def axis_groups(self, *types: TensorType) -> Sequence[AxisGroup]:
        return leading_axes(types[0].rank - 2, types)

    def rearranged(self, order: Order, size: Dim = 1) -> Op | None:
        return self if keeps_matrices(order) else None


@dataclass(frozen=True)
class Solve(_MatrixOp):
    """x such that a @ x = b, with equal leading axes."""

    name = "solve"
    may_raise = True

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        require_matrices(self.name, a)
        if a.dtype != b.dtype or a.shape[:-1] != b.shape[:-1]:
            raise ShapeError(f"solve: the right-hand side {b} does not fit {a}")
        return b

    def evaluate(self, a: Array, b: Array) -> Any:
        try:
            return np.linalg.solve(a, b)
        except np.linalg.LinAlgError:
            raise ValueError(SINGULAR) from None

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        back = matmul(adjoint(out), grad) if self._inverts(inputs[1]) else self.for_transpose(adjoint(inputs[0]), grad)
        return self.part_read(-matmul(back, adjoint(out))) if needs[0] else None, back

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value:
        (right,) = or_zeros(tangents[1:], inputs[1:])
        if tangents[0] is not None:
            right = right - matmul(self.part_read(tangents[0]), out)
        return matmul(out, right) if self._inverts(inputs[1]) else self(inputs[0], right)

    def _inverts(self, b: Value) -> bool:
        """Whether `b` is known to be the identity. A product with the result then spares a second factorisation."""
        while b.node is not None and isinstance(b.node.op, Broadcast) and b.node.inputs[0].shape[-2:] == b.shape[-2:]:
            b = b.node.inputs[0]
        array = known_array(b) if b.data is None and b.rank == 2 else None
        return array is not None and np.array_equal(array, np.eye(len(array)))

    def axis_groups(self, *types: TensorType) -> Sequence[AxisGroup]:
        column = types[1].rank - 1
        return [*super().axis_groups(*types), AxisGroup(column, (None, column))]

    def is_linear_in(self, inputs: Sequence[Value], moving: Sequence[bool]) -> bool:
        return not moving[0]

    @property
    def for_transpose(self) -> Solve:
        return self

    def part_read(self, a: Value) -> Value:
        return a


@dataclass(frozen=True)
class TriangularSolve(Solve):
    """It reads one triangle of a."""

    upper: bool
    name = "triangular_solve"

    def evaluate(self, a: Array, b: Array) -> Any:
        # LAPACK finds nothing to eliminate in an upper triangle, which a lower one is in reverse.
        if self.upper:
            return super().evaluate(np.triu(a), b)
        return super().evaluate(np.tril(a)[..., ::-1, ::-1], b[..., ::-1, :])[..., ::-1, :].copy()

    @property
    def for_transpose(self) -> Solve:
        return TriangularSolve(not self.upper)

    def part_read(self, a: Value) -> Value:
        offsets = diagonal_offsets(*a.shape[-2:])
        return mask(offsets >= 0 if self.upper else offsets <= 0, a)


class _SquareOp(_MatrixOp):
    def infer(self, a: TensorType) -> TensorType:
        require_matrices(self.name, a)
        return a


@dataclass(frozen=True)
class Cholesky(_SquareOp):
    """The lower factor. It reads the lower triangle, and its gradient is symmetric."""

    name = "cholesky"
    may_raise = True

    def evaluate(self, a: Array) -> Any:
        try:
            return np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            raise ValueError(INDEFINITE) from None

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        upper, solve = adjoint(out), TriangularSolve(upper=True)
        return (_hermitian_part(solve(upper, adjoint(solve(upper, _lower_half(_lower_product(upper, grad)))))),)


@dataclass(frozen=True)
class Det(_SquareOp):
    name = "det"

    def infer(self, a: TensorType) -> TensorType:
        return super().infer(a).with_shape(a.shape[:-2])

    def evaluate(self, a: Array) -> Any:
        return np.linalg.det(a)

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        return (_per_matrix(grad) * conj(Cofactors()(inputs[0])),)


@dataclass(frozen=True)
class Cofactors(_SquareOp):
    """The gradient of the determinant, which a singular matrix has too. Its own gradient needs the inverse."""

    name = "cofactors"

    def evaluate(self, a: Array) -> Any:
        finite = np.isfinite(a).all((-2, -1), keepdims=True)
        u, singular, vh = np.linalg.svd(np.where(finite, a, 0).astype(np.result_type(a, np.float64)))
        others = np.where(np.eye(a.shape[-1], dtype=bool), 1, singular[..., None, :]).prod(-1)
        cofactors = np.asarray(np.linalg.det(u @ vh))[..., None, None] * ((u * others[..., None, :]) @ vh).conj()
        return np.where(finite, cofactors, np.nan).astype(a.dtype)

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        back, out = adjoint(inverse(inputs[0])), conj(out)
        return (reduce_sum(grad * back, (-2, -1), True) * out - matmul(matmul(out, transpose(grad)), back),)


class Factorization(_MatrixOp, MultiOp):
    def pull(self, a: Value, factors: Sequence[Value], grads: dict[int, Value]) -> Value:
        """The gradient of `a`, given those of some of its `factors`."""
        raise NotImplementedError

    def backward(self, request: VjpRequest) -> Sequence[Grad]:
        (a,) = request.node.inputs
        grads = {index: dense(grad) for index, grad in request.grads.items()}
        # A node on the eager tape does not keep its results.
        return [
            guarded(self.pull(a, request.node.outputs or self.apply(a), grads), any_present(request.grads.values()))
        ]


@dataclass(frozen=True)
class SlogDet(Factorization):
    """The determinant's sign, and the log of its magnitude."""

    name = "slogdet"

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        (a,) = types
        require_matrices(self.name, a)
        return a.with_shape(a.shape[:-2]), TensorType(real_dtype(a.dtype), a.shape[:-2])

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        return [np.asarray(part) for part in np.linalg.slogdet(arrays[0])]

    def pull(self, a: Value, factors: Sequence[Value], grads: dict[int, Value]) -> Value:
        weight = grads.get(1)
        if 0 in grads and a.dtype.kind == "c":  # a complex sign turns smoothly
            weight = make_complex(weight or zeros_like(factors[1]), imag(grads[0] * conj(factors[0])))
        return zeros_like(a) if weight is None else _per_matrix(cast(weight, a.dtype)) * adjoint(inverse(a))


@dataclass(frozen=True)
class Qr(Factorization):
    """(q, r) of a matrix that is not wide. A `complete` q is square, and has no derivative."""

    complete: bool = False
    name = "qr"

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        (a,) = types
        require_matrices(self.name, a, square=False)
        *batch, rows, columns = a.shape
        inner = rows if self.complete else columns
        return a.with_shape((*batch, rows, inner)), a.with_shape((*batch, inner, columns))

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        if arrays[0].shape[-2] < arrays[0].shape[-1]:
            raise ShapeError(f"the op qr takes no wide matrix, but got the shape {list(arrays[0].shape)}")
        return np.linalg.qr(arrays[0], "complete" if self.complete else "reduced")

    def pull(self, a: Value, factors: Sequence[Value], grads: dict[int, Value]) -> Value:
        if self.complete:
            raise ValueError("qr(mode='complete') of a tall matrix has no derivative; use mode='reduced'")
        q, r = factors
        dq, dr = (grads[index] if index in grads else zeros_like(factor) for index, factor in enumerate(factors))
        half = _lower_half(matmul(r, adjoint(dr)) - matmul(adjoint(dq), q))
        return adjoint(Solve()(r, adjoint(dq + matmul(q, half + adjoint(half)))))


@dataclass(frozen=True)
class Eigh(Factorization):
    """Ascending eigenvalues, and eigenvectors as columns. It reads the lower triangle; its gradient is symmetric."""

    name = "eigh"
    may_raise = True  # if it does not converge

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        (a,) = types
        require_matrices(self.name, a)
        return TensorType(real_dtype(a.dtype), a.shape[:-1]), a

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        return np.linalg.eigh(arrays[0])

    def pull(self, a: Value, factors: Sequence[Value], grads: dict[int, Value]) -> Value:
        values, vectors = factors
        left = vectors * per_column(cast(grads[0], a.dtype)) if 0 in grads else zeros_like(a)
        if 1 in grads:
            left = left + matmul(vectors, cast(_inverse_gaps(values), a.dtype) * matmul(adjoint(vectors), grads[1]))
        return _hermitian_part(matmul(left, adjoint(vectors)))


@dataclass(frozen=True)
class Eig(Factorization):
    """Complex eigenvalues in no set order, and eigenvectors of length 1 as columns."""

    name = "eig"
    may_raise = True  # if it does not converge

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        (a,) = types
        require_matrices(self.name, a)
        return TensorType(complex_dtype(a.dtype), a.shape[:-1]), a.with_dtype(complex_dtype(a.dtype))

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        return [part.astype(complex_dtype(arrays[0].dtype), copy=False) for part in np.linalg.eig(arrays[0])]

    def pull(self, a: Value, factors: Sequence[Value], grads: dict[int, Value]) -> Value:
        values, vectors = factors
        inner = eye(a.shape[-1], a.shape[-1], values.dtype) * per_column(grads.get(0) or zeros_like(values))
        if 1 in grads:
            stretch = cast(real(reduce_sum(conj(vectors) * grads[1], -2, True)), values.dtype)  # the length is fixed
            inner = inner + conj(_inverse_gaps(values)) * matmul(adjoint(vectors), grads[1] - vectors * stretch)
        return cast(Solve()(adjoint(vectors), matmul(inner, adjoint(vectors))), a.dtype)


@dataclass(frozen=True)
class Svd(Factorization):
    """(u, singular values, v transposed). With `full` both are square, and there is no derivative."""

    full: bool = False
    name = "svd"
    may_raise = True  # if it does not converge

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        (a,) = types
        require_matrices(self.name, a, square=False)
        *batch, rows, columns = a.shape
        inner = dims.minimum(rows, columns)
        shapes = (rows, rows if self.full else inner), (inner,), (columns if self.full else inner, columns)
        u, singular, vh = (a.with_shape((*batch, *shape)) for shape in shapes)
        return u, singular.with_dtype(real_dtype(a.dtype)), vh

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        return np.linalg.svd(arrays[0], full_matrices=self.full)

    def pull(self, a: Value, factors: Sequence[Value], grads: dict[int, Value]) -> Value:
        if self.full:
            raise ValueError("svd(full_matrices=True) of a matrix that is not square has no derivative")
        u, singular, vh = (cast(factor, a.dtype) for factor in factors)
        total = matmul(u * per_column(cast(grads[1], a.dtype)), vh) if 1 in grads else zeros_like(a)
        if 0 in grads:
            total = total + matmul(_pull_singular_vectors(u, singular, grads[0]), vh)
        if 2 in grads:
            total = total + matmul(u, adjoint(_pull_singular_vectors(adjoint(vh), singular, adjoint(grads[2]))))
        return total


def _pull_singular_vectors(u: Value, singular: Value, grad: Value) -> Value:
    """What the gradient of the left vectors adds to that of the matrix, before the product with the right ones."""
    overlap = matmul(adjoint(u), grad)
    weights = _inverse_gaps(singular * singular) * per_column(singular)
    if u.dtype.kind == "c":  # each side takes half of the change in the phase between them
        weights = weights + eye(u.shape[-1], u.shape[-1], u.dtype) / per_column(singular * 4)
    turned = matmul(u, weights * (overlap - adjoint(overlap)))
    if u.shape[-1] == u.shape[-2]:
        return turned
    return turned + (grad - matmul(u, overlap)) / per_column(singular)
