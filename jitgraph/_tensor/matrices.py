"""Solving and factorising. Each function takes a matrix or a batch of them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import AnyTensor, Integer, Number, choose, fresh, require_kind, require_rank, to_values
from jitgraph._core.arithmetic import number_as, promote, to_value
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import lapack
from jitgraph.ir.types import FLOAT32, FLOAT64, INT64, NUMBERS

api = Section("Solving and factorising", "jitgraph.linalg")
matrices = Section("Solving and factorising", "jitgraph")

_LARGEST_EXPANDED_DET = 3


def _matrices(x: Value, what: str) -> Value:
    if x.dtype not in (FLOAT32, FLOAT64):
        raise TypeError(f"{what} needs float32 or float64, but got {x.type}")
    return require_rank(x, what, 2)


def _square(x: Value, what: str) -> Value:
    *batch, rows, columns = _matrices(x, what).shape
    ops.check_equal(rows, columns, f"{what} needs square matrices, but got {{0}} rows and {{1}} columns")
    size = columns if isinstance(columns, int) else rows
    return ops.reshape(x, (*batch, size, size))


def _solve(a: Value, b: Value, what: str) -> Value:
    a, size = _square(a, what), a.shape[-1]
    if b.rank == 1:
        solved = _solve(a, ops.unsqueeze(b, 1), what)
        return ops.reshape(solved, solved.shape[:-1])
    b = ops.conform(require_rank(b, what, 2), (*b.shape[:-2], size, b.shape[-1]), f"the right-hand side of {what}")
    batch = ops.broadcast_shapes(what, [x.type.with_shape(x.shape[:-2]) for x in (a, b)])
    return lapack.Solve()(*[ops.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b)])


def _triangle(a: Value, upper: bool, strict: bool = False) -> Value:
    offsets = lapack.diagonal_offsets(*a.shape[-2:])
    return ops.mask((offsets if upper else -offsets) >= int(strict), a)


@matrices(method=True, aliases="jitgraph.linalg.inv")
def inverse(x: AnyTensor) -> Tensor:
    """The inverse. A singular matrix is a ValueError."""
    return wrap(lapack.inverse(_square(value_of(x), "inverse")))


@api(method=True)
def solve(x: Tensor, y: Tensor, left: bool = True) -> Tensor:
    """The solution of `x @ out = y`, or without `left` of `out @ x = y`. `y` may be a vector or a batch of them."""
    a, b = promote(x, y, "solve")
    a = _square(a, "solve")
    if not left:
        return wrap(ops.transpose(_solve(ops.transpose(a), ops.transpose(require_rank(b, "solve", 2)), "solve")))
    if b.rank > 1 and b.shape == a.shape[:-1]:
        return wrap(ops.reshape(_solve(a, ops.unsqueeze(b, b.rank), "solve"), b.shape))
    return wrap(_solve(a, b, "solve"))


@api
def triangular_solve(
    x: Tensor, y: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Tensor:
    """`solve` with the lower or `upper` triangle of `x`, or its `transpose`; `unitriangular` has a unit diagonal."""
    a, b = promote(x, y, "triangular_solve")
    a = _triangle(_square(a, "triangular_solve"), upper, unitriangular)
    if unitriangular:
        a = a + lapack.eye(a.shape[-1], a.shape[-1], a.dtype)
    return wrap(_solve(ops.transpose(a) if transpose else a, b, "triangular_solve"))


@api(method=True, also_in="jitgraph")
def cholesky(x: AnyTensor, upper: bool = False) -> Tensor:
    """The lower factor L with `L @ L.T = x`, or with `upper` its transpose; `x` is symmetric and positive definite."""
    a = _square(value_of(x), "cholesky")
    return wrap(ops.transpose(lapack.Cholesky()(ops.transpose(a))) if upper else lapack.Cholesky()(a))


@api(method=True)
def cholesky_solve(x: Tensor, y: Tensor, upper: bool = False) -> Tensor:
    """The solution of `a @ out = x`, given the lower or `upper` Cholesky factor `y` of `a`."""
    return triangular_solve(y, triangular_solve(y, x, upper, transpose=upper), upper, transpose=not upper)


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
    a = _square(value_of(x), "det")
    size = a.shape[-1]
    if isinstance(size, int) and 0 < size <= _LARGEST_EXPANDED_DET:  # a polynomial fuses, and is smooth everywhere
        return wrap(ops.cast(_expand_det(ops.cast(a, FLOAT64), range(size), list(range(size))), a.dtype))
    return wrap(lapack.Det()(a))


@api(method=True)
def slogdet(x: AnyTensor) -> Tensor:
    """The determinant's sign and the logarithm of its magnitude, stacked along a new first axis."""
    return wrap(ops.stack(lapack.SlogDet().apply(_square(value_of(x), "slogdet"))))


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
        rest = ops.matmul(ops.transpose(q), ops.slice_axis(a, a.rank - 1, inner, columns - inner))
        r = ops.concat([r, rest], a.rank - 1)
    return wrap(r) if mode == "r" else (wrap(q), wrap(r))


@api
def eigh(x: AnyTensor, UPLO: str = "L") -> tuple[Tensor, Tensor]:
    """The ascending eigenvalues of a symmetric matrix, and its vectors as columns.

    Only the lower or the upper triangle is read, as `UPLO` is "L" or "U".
    """
    a = _square(value_of(x), "eigh")
    values, vectors = lapack.Eigh().apply(a if choose(UPLO, ("L", "U"), "UPLO") == "L" else ops.transpose(a))
    return wrap(values), wrap(vectors)


@api(method=True)
def eigvalsh(x: AnyTensor, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues of a symmetric matrix, whose lower or upper triangle `UPLO`, "L" or "U", is read."""
    return eigh(x, UPLO)[0]


@api
def svd(x: AnyTensor, full_matrices: bool = False) -> tuple[Tensor, ...]:
    """(u, s, vh) with `u @ diag(s) @ vh = x` and descending s. With `full_matrices`, u and vh are square."""
    a = _matrices(value_of(x), "svd")
    return tuple(map(wrap, lapack.Svd(bool(full_matrices) and a.shape[-1] != a.shape[-2]).apply(a)))


@api
def svdvals(x: AnyTensor) -> Tensor:
    """The singular values, in descending order."""
    return svd(x)[1]


@api(method=True)
def pinv(x: AnyTensor, rcond: Number = 1e-15, hermitian: bool = False) -> Tensor:
    """The pseudo-inverse, without singular values under `rcond` times the largest. `hermitian` reads one triangle."""
    a = _matrices(value_of(x), "pinv")
    if hermitian:
        values, u = lapack.Eigh().apply(_square(a, "pinv"))
        vh = ops.transpose(u)
    else:
        u, values, vh = lapack.Svd().apply(a)
    size = ops.abs(values)
    kept = size > ops.Reduce("max", (size.rank - 1,))(size) * number_as(rcond, a.dtype)
    inverted = ops.mask(kept, 1 / ops.where(kept, values, ops.like(values, 1)))
    return wrap(ops.matmul(ops.transpose(vh) * ops.unsqueeze(inverted, inverted.rank - 1), ops.transpose(u)))


@api
def matrix_rank(x: AnyTensor, tol: Number | None = None, hermitian: bool = False) -> Tensor:
    """How many singular values exceed `tol`, by default the rounding error of the largest.

    With `hermitian`, only the lower triangle is read.
    """
    a = _matrices(value_of(x), "matrix_rank")
    values = ops.abs(to_value(eigvalsh(x) if hermitian else svdvals(x)))
    if tol is None:
        longest = ops.cast(ops.dim_value(dims.maximum(*a.shape[-2:])), a.dtype)
        limit = ops.Reduce("max", (values.rank - 1,))(values) * (longest * float(np.finfo(a.dtype).eps))
    else:
        limit = number_as(tol, a.dtype)
        limit = ops.unsqueeze(limit, limit.rank)
    return wrap(ops.reduce_sum(ops.cast(values > limit, INT64), -1))


@api(method=True)
def matrix_power(x: AnyTensor, n: Integer) -> Tensor:
    """The n-th power; a negative one is a power of the inverse."""
    a, n = _square(value_of(x), "matrix_power"), operator.index(n)
    if n == 0:
        return wrap(ops.broadcast_to(lapack.eye(a.shape[-1], a.shape[-1], a.dtype), a.shape))
    result = base = a if n > 0 else lapack.inverse(a)
    for bit in f"{abs(n):b}"[1:]:
        result = ops.matmul(result, result)
        if bit == "1":
            result = ops.matmul(result, base)
    return fresh(result)


@api
def multi_dot(x: Sequence[Tensor]) -> Tensor:
    """The product of a list of matrices, from left to right."""
    factors = [require_kind(value, NUMBERS, "multi_dot") for value in to_values(x, "multi_dot")]
    return fresh(functools.reduce(ops.matmul, factors))
