"""Solving and factorising. Each function takes a matrix or a batch of them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import (
    AnyTensor,
    IntegerTensor,
    Number,
    choose,
    fresh,
    happen_to_match,
    matching,
    require_kind,
    require_rank,
    to_values,
)
from jitgraph._core.arithmetic import number_as, promote, to_value
from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import lapack
from jitgraph.ir.ops.complex import adjoint, squared_magnitude
from jitgraph.ir.ops.lu import Lu, lu_permutation, lu_triangles
from jitgraph.ir.types import FLOAT32, FLOAT64, INT32, INT64, NUMBERS, real_dtype

api = Section("Solving and factorising", "jitgraph.linalg")
matrices = Section("Solving and factorising", "jitgraph")

_LARGEST_EXPANDED_DET = 3


def _matrices(x: Value, what: str) -> Value:
    if real_dtype(x.dtype) not in (FLOAT32, FLOAT64):
        raise TypeError(f"{what} needs float32, float64 or a complex dtype, but got {x.type}")
    return require_rank(x, what, 2)


def square_matrices(x: Value, what: str) -> Value:
    *batch, rows, columns = _matrices(x, what).shape
    ops.check_equal(rows, columns, f"{what} needs square matrices, but got {{0}} rows and {{1}} columns")
    size = columns if isinstance(columns, int) else rows
    return ops.reshape(x, (*batch, size, size))


def _solve(a: Value, b: Value, what: str, op: lapack.Solve | None = None) -> Value:
    a, size = square_matrices(a, what), a.shape[-1]
    if b.rank == 1:
        solved = _solve(a, ops.unsqueeze(b, 1), what, op)
        return ops.reshape(solved, solved.shape[:-1])
    b = ops.conform(require_rank(b, what, 2), (*b.shape[:-2], size, b.shape[-1]), f"the right-hand side of {what}")
    batch = ops.broadcast_shapes(what, [x.type.with_shape(x.shape[:-2]) for x in (a, b)])
    return (op or lapack.Solve())(*[ops.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b)])


def _strict_triangle(a: Value, upper: bool) -> Value:
    offsets = lapack.diagonal_offsets(*a.shape[-2:])
    return ops.mask((offsets if upper else -offsets) >= 1, a)


@matrices(method=True, aliases="jitgraph.linalg.inv")
def inverse(x: AnyTensor) -> Tensor:
    """The inverse. A singular matrix is a ValueError."""
    return wrap(lapack.inverse(square_matrices(value_of(x), "inverse")))


@api(method=True)
def solve(x: Tensor, y: Tensor, left: bool = True) -> Tensor:
    """The solution of `x @ out = y`, or without `left` of `out @ x = y`. `y` may be a vector or a batch of them."""
    a, b = promote(x, y, "solve")
    a = square_matrices(a, "solve")
    if not left:
        return wrap(ops.transpose(_solve(ops.transpose(a), ops.transpose(require_rank(b, "solve", 2)), "solve")))
    if b.rank > 1 and happen_to_match(b.shape, a.shape[:-1], "`solve` is given a batch of vectors"):
        return wrap(ops.reshape(_solve(a, ops.unsqueeze(b, b.rank), "solve"), b.shape))
    return wrap(_solve(a, b, "solve"))


@api
def triangular_solve(
    x: Tensor, y: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Tensor:
    """`solve` with the lower or `upper` triangle of `x`, or its `transpose`; `unitriangular` has a unit diagonal."""
    a, b = promote(x, y, "triangular_solve")
    a = square_matrices(a, "triangular_solve")
    if unitriangular:
        a = _strict_triangle(a, upper) + lapack.eye(a.shape[-1], a.shape[-1], a.dtype)
    op = lapack.TriangularSolve(bool(upper) != bool(transpose))
    return wrap(_solve(ops.transpose(a) if transpose else a, b, "triangular_solve", op))


@api(method=True, also_in="jitgraph")
def cholesky(x: AnyTensor, upper: bool = False) -> Tensor:
    """The lower factor L with `L @ L.T = x`, or with `upper` its transpose; `x` is symmetric and positive definite."""
    a = square_matrices(value_of(x), "cholesky")
    return wrap(ops.transpose(lapack.Cholesky()(ops.transpose(a))) if upper else lapack.Cholesky()(a))


@api(method=True)
def cholesky_solve(x: Tensor, y: Tensor, upper: bool = False) -> Tensor:
    """The solution of `a @ out = x`, given the lower or `upper` Cholesky factor `y` of `a`."""
    factor = square_matrices(to_value(y), "cholesky_solve")
    lower = adjoint(factor) if upper else factor
    return triangular_solve(wrap(adjoint(lower)), triangular_solve(fresh(lower), x, upper=False))


@api(method=True)
def cholesky_inverse(x: AnyTensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose lower or `upper` Cholesky factor is `x`."""
    a = square_matrices(value_of(x), "cholesky_inverse")
    unit = lapack.eye(a.shape[-1], a.shape[-1], a.dtype)
    factor = _solve(a, unit, "cholesky_inverse", lapack.TriangularSolve(bool(upper)))
    return wrap(ops.matmul(factor, adjoint(factor)) if upper else ops.matmul(adjoint(factor), factor))


def widened(a: Value) -> Value:
    """`a` in float64 or complex128."""
    return ops.cast(a, np.promote_types(a.dtype, FLOAT64))


def _expand_det(a: Value, rows: range, columns: list[int]) -> Value:
    total = None
    for index, column in enumerate(columns):
        term = ops.row(ops.row(a, rows[0], a.rank - 2), column, a.rank - 2)
        if len(columns) > 1:
            term = term * _expand_det(a, rows[1:], [other for other in columns if other != column])
        total = term if total is None else total - term if index % 2 else total + term
    assert total is not None
    return total


@api
def det(x: AnyTensor) -> Tensor:
    """The determinant."""
    a = square_matrices(value_of(x), "det")
    size = a.shape[-1]
    if isinstance(size, int) and 0 < size <= _LARGEST_EXPANDED_DET:  # a polynomial fuses, and is smooth everywhere
        return wrap(ops.cast(_expand_det(widened(a), range(size), list(range(size))), a.dtype))
    return wrap(lapack.Det()(a))


@api(method=True)
def slogdet(x: AnyTensor) -> Tensor:
    """The determinant's sign and the logarithm of its magnitude, stacked along a new first axis."""
    sign, size = lapack.SlogDet().apply(square_matrices(value_of(x), "slogdet"))
    return wrap(ops.stack([sign, ops.cast(size, sign.dtype)]))


@api(method=True)
def qr(x: AnyTensor, mode: str = "reduced") -> Any:
    """(q, r) with orthonormal columns in q and r upper triangular.

    With `mode` "complete" q is square, and "r" gives r alone.
    """
    a = _matrices(value_of(x), "qr")
    rows, columns = a.shape[-2:]
    inner = dims.minimum(rows, columns)
    complete = choose(mode, ("reduced", "complete", "r"), "mode") == "complete" and inner != rows
    q, r = lapack.Qr(complete).apply(ops.slice_axis(a, a.rank - 1, 0, inner))
    if inner != columns:
        rest = ops.matmul(adjoint(q), ops.slice_axis(a, a.rank - 1, inner, columns - inner))
        r = ops.concat([r, rest], a.rank - 1)
    return wrap(r) if mode == "r" else (wrap(q), wrap(r))


@api
def eigh(x: AnyTensor, UPLO: str = "L") -> tuple[Tensor, Tensor]:
    """The ascending eigenvalues of a symmetric matrix, and its vectors as columns.

    Only the lower or the upper triangle is read, as `UPLO` is "L" or "U".
    """
    a = square_matrices(value_of(x), "eigh")
    values, vectors = lapack.Eigh().apply(a if choose(UPLO, ("L", "U"), "UPLO") == "L" else adjoint(a))
    return wrap(values), wrap(vectors)


@api(method=True, also_in="jitgraph")
def eigvalsh(x: AnyTensor, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues of a symmetric matrix, whose lower or upper triangle `UPLO`, "L" or "U", is read."""
    return eigh(x, UPLO)[0]


@api(method=True)
def eig(x: AnyTensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues of any square matrix, in no set order, and its unit vectors as columns. Both are complex."""
    values, vectors = lapack.Eig().apply(square_matrices(value_of(x), "eig"))
    return wrap(values), wrap(vectors)


@api(method=True)
def eigvals(x: AnyTensor) -> Tensor:
    """The complex eigenvalues of any square matrix, in no set order."""
    return eig(x)[0]


@api(method=True)
def lu(x: AnyTensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """The two triangles of `x = p @ l @ u` in one matrix, and the row that each was swapped with, counted from 1.

    `get_infos` adds the position of the first zero on the diagonal of u, or 0. `pivot` must be true. It needs SciPy.
    """
    if not pivot:
        raise ValueError("lu without pivoting is not available on the CPU")
    return tuple(map(wrap, Lu().apply(_matrices(value_of(x), "lu"))[: 3 if get_infos else 2]))


def _permutation(packed: Value, pivots: Tensor, what: str) -> Value:
    *batch, rows, columns = packed.shape
    swaps = ops.conform(value_of(pivots), (*batch, dims.minimum(rows, columns)), f"the pivots of {what}")
    return lu_permutation(ops.cast(swaps, INT32), rows, packed.dtype)


@api(method=True)
def lu_unpack(
    x: AnyTensor, y: IntegerTensor, unpack_ludata: bool = True, unpack_pivots: bool = True
) -> tuple[Tensor | None, ...]:
    """(p, l, u) from the matrix `x` and the pivots `y` that `lu` gave.

    Without `unpack_pivots` p is None, and without `unpack_ludata` l and u are.
    """
    packed = _matrices(value_of(x), "lu_unpack")
    triangles = map(wrap, lu_triangles(packed)) if unpack_ludata else (None, None)
    return wrap(_permutation(packed, y, "lu_unpack")) if unpack_pivots else None, *triangles


@api
def lu_solve(b: AnyTensor, lu: AnyTensor, pivots: IntegerTensor, trans: Literal["N", "T", "C"] = "N") -> Tensor:
    """The solution of `a @ out = b`, given the `lu` and `pivots` of a.

    With `trans` "T" it solves with the transpose of a, and with "C" with the conjugate transpose.
    """
    packed = square_matrices(value_of(lu), "lu_solve")
    right = require_rank(matching(b, packed, "lu_solve"), "lu_solve", 2)
    order = _permutation(packed, pivots, "lu_solve")
    triangles: Sequence[Value] = lu_triangles(packed)
    if trans == "N":
        right = ops.matmul(ops.transpose(order), right)
    else:
        triangles = tuple(map(ops.transpose if trans == "T" else adjoint, triangles[::-1]))
    for triangle, upper in zip(triangles, (False, True)):
        right = _solve(triangle, right, "lu_solve", lapack.TriangularSolve(upper))
    return wrap(right if trans == "N" else ops.matmul(order, right))


@api
def svd(x: AnyTensor, full_matrices: bool = False) -> tuple[Tensor, ...]:
    """(u, s, vh) with `u @ diag(s) @ vh = x` and descending s. With `full_matrices`, u and vh are square."""
    a = _matrices(value_of(x), "svd")
    return tuple(map(wrap, lapack.Svd(bool(full_matrices) and a.shape[-1] != a.shape[-2]).apply(a)))


@api
def svdvals(x: AnyTensor) -> Tensor:
    """The singular values, in descending order."""
    return svd(x)[1]


def _pseudo_inverse(a: Value, rcond: Number, hermitian: bool) -> tuple[Value, Value, Value]:
    """The pseudo-inverse, the singular values, and which of those count."""
    if hermitian:
        values, u = lapack.Eigh().apply(square_matrices(a, "pinv"))
        vh = adjoint(u)
    else:
        u, values, vh = lapack.Svd().apply(a)
    size = ops.abs(values)
    kept = size > ops.Reduce("max", (size.rank - 1,))(size) * number_as(rcond, size.dtype)
    inverted = ops.cast(ops.mask(kept, 1 / ops.where(kept, values, ops.like(values, 1))), a.dtype)
    return ops.matmul(adjoint(vh) * ops.unsqueeze(inverted, inverted.rank - 1), adjoint(u)), values, kept


@api(method=True)
def pinv(x: AnyTensor, rcond: Number = 1e-15, hermitian: bool = False) -> Tensor:
    """The pseudo-inverse, without singular values under `rcond` times the largest. `hermitian` reads one triangle."""
    return wrap(_pseudo_inverse(_matrices(value_of(x), "pinv"), rcond, hermitian)[0])


@api
def matrix_rank(x: AnyTensor, tol: Number | None = None, hermitian: bool = False) -> Tensor:
    """How many singular values exceed `tol`, by default the rounding error of the largest.

    With `hermitian`, only the lower triangle is read.
    """
    a = _matrices(value_of(x), "matrix_rank")
    values = ops.abs(to_value(eigvalsh(x) if hermitian else svdvals(x)))
    if tol is None:
        longest = ops.cast(ops.dim_value(dims.maximum(*a.shape[-2:])), values.dtype)
        limit = ops.Reduce("max", (values.rank - 1,))(values) * (longest * float(np.finfo(a.dtype).eps))
    else:
        limit = number_as(tol, values.dtype)
        limit = ops.unsqueeze(limit, limit.rank)
    return wrap(ops.reduce_sum(ops.cast(values > limit, INT64), -1))


@api(method=True)
def lstsq(
    x: AnyTensor,
    y: AnyTensor,
    rcond: Number | None = None,
    driver: Literal["gels", "gelsy", "gelsd", "gelss"] | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest `out` that brings `x @ out` closest to `y`; the squared residuals; the rank; the singular values.

    Those under `rcond` times the largest count as 0. `driver` only says which of the last three results are empty, as
    in LAPACK: "gelsy", the default, has a rank, "gels" residuals, and the others all. Only a tall `x` has residuals.
    """
    a = _matrices(value_of(x), "lstsq")
    b = require_rank(matching(y, a, "lstsq"), "lstsq", 2)
    b, (rows, columns) = ops.conform(b, (*b.shape[:-2], a.shape[-2], b.shape[-1]), "lstsq"), a.shape[-2:]
    share = (
        from_dim(dims.maximum(rows, columns)) * (1e-7 if real_dtype(a.dtype) == FLOAT32 else 1e-15)
        if rcond is None
        else rcond
    )
    pseudo_inverse, values, kept = _pseudo_inverse(a, share, hermitian=False)
    solution, nothing = ops.matmul(pseudo_inverse, b), ops.full([0], 0, values.dtype)
    has_residuals = driver not in (None, "gelsy") and from_dim(rows) > from_dim(columns)
    residuals = ops.reduce_sum(squared_magnitude(ops.matmul(a, solution) - b), -2) if has_residuals else nothing
    rank = ops.full([0], 0, INT64) if driver == "gels" else ops.reduce_sum(ops.cast(kept, INT32), -1)
    return wrap(solution), fresh(residuals), wrap(rank), fresh(values if driver in ("gelsd", "gelss") else nothing)


@api
def multi_dot(x: Sequence[Tensor]) -> Tensor:
    """The product of a list of matrices, from left to right."""
    factors = [require_kind(value, NUMBERS, "multi_dot") for value in to_values(x, "multi_dot")]
    return fresh(functools.reduce(ops.matmul, factors))
