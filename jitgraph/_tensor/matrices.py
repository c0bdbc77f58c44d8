"""Solving and factorising. Each function takes a matrix or a batch of them."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from jitgraph._core.arithmetic import number_as, promote, to_value
from jitgraph._core.tensor import Tensor, wrap
from jitgraph._tensor.calling import choose, fresh, function, method, require_kind, require_rank, to_values
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import lapack
from jitgraph.ir.types import FLOAT32, FLOAT64, INT64, NUMBERS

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


@method
def inverse(x: Any) -> Tensor:
    """The inverse. A singular matrix is a ValueError."""
    return wrap(lapack.inverse(_square(to_value(x), "inverse")))


@method
def solve(x: Any, y: Any, left: bool = True) -> Tensor:
    """The solution of `x @ out = y`, or without `left` of `out @ x = y`. `y` may be a vector or a batch of them."""
    a, b = promote(x, y, "solve")
    a = _square(a, "solve")
    if not left:
        return wrap(ops.transpose(_solve(ops.transpose(a), ops.transpose(require_rank(b, "solve", 2)), "solve")))
    if b.rank > 1 and b.shape == a.shape[:-1]:
        return wrap(ops.reshape(_solve(a, ops.unsqueeze(b, b.rank), "solve"), b.shape))
    return wrap(_solve(a, b, "solve"))


@function
def triangular_solve(
    x: Any, y: Any, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Tensor:
    """`solve` with one triangle of `x`, transposed on request; `unitriangular` takes its diagonal as ones."""
    a, b = promote(x, y, "triangular_solve")
    a = _triangle(_square(a, "triangular_solve"), upper, unitriangular)
    if unitriangular:
        a = a + lapack.eye(a.shape[-1], a.shape[-1], a.dtype)
    return wrap(_solve(ops.transpose(a) if transpose else a, b, "triangular_solve"))


@method
def cholesky(x: Any, upper: bool = False) -> Tensor:
    """The triangular factor L with `L @ L.T = x`, or its transpose; `x` is symmetric and positive definite."""
    a = _square(to_value(x), "cholesky")
    return wrap(ops.transpose(lapack.Cholesky()(ops.transpose(a))) if upper else lapack.Cholesky()(a))


@method
def cholesky_solve(x: Any, y: Any, upper: bool = False) -> Tensor:
    """The solution of `a @ out = x`, given the Cholesky factor `y` of `a`."""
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


@function
def det(x: Any) -> Tensor:
    """The determinant."""
    a = _square(to_value(x), "det")
    size = a.shape[-1]
    if isinstance(size, int) and 0 < size <= _LARGEST_EXPANDED_DET:  # a polynomial fuses, and is smooth everywhere
        return wrap(ops.cast(_expand_det(ops.cast(a, FLOAT64), range(size), list(range(size))), a.dtype))
    return wrap(lapack.Det()(a))


@method
def slogdet(x: Any) -> Tensor:
    """The determinant's sign and the logarithm of its magnitude, stacked along a new first axis."""
    return wrap(ops.stack(lapack.SlogDet().apply(_square(to_value(x), "slogdet"))))


@method
def qr(x: Any, mode: str = "reduced") -> Any:
    """(q, r) with orthonormal columns in q and r upper triangular. q is square if "complete"; "r" gives r alone."""
    a = _matrices(to_value(x), "qr")
    rows, columns = a.shape[-2:]
    inner = dims.minimum(rows, columns)
    complete = choose(mode, ("reduced", "complete", "r"), "mode") == "complete" and inner != rows
    q, r = lapack.Qr(complete).apply(ops.slice_axis(a, a.rank - 1, 0, inner))
    if inner != columns:
        rest = ops.matmul(ops.transpose(q), ops.slice_axis(a, a.rank - 1, inner, columns - inner))
        r = ops.concat([r, rest], a.rank - 1)
    return wrap(r) if mode == "r" else (wrap(q), wrap(r))


@function
def eigh(x: Any, UPLO: str = "L") -> tuple[Tensor, Tensor]:
    """The ascending eigenvalues of a symmetric matrix, of which one triangle is read, and its vectors as columns."""
    a = _square(to_value(x), "eigh")
    values, vectors = lapack.Eigh().apply(a if choose(UPLO, ("L", "U"), "UPLO") == "L" else ops.transpose(a))
    return wrap(values), wrap(vectors)


@method
def eigvalsh(x: Any, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues of a symmetric matrix."""
    return eigh(x, UPLO)[0]


@function
def svd(x: Any, full_matrices: bool = False) -> tuple[Tensor, ...]:
    """(u, s, vh) with `u @ diag(s) @ vh = x` and descending s. With `full_matrices`, u and vh are square."""
    a = _matrices(to_value(x), "svd")
    return tuple(map(wrap, lapack.Svd(bool(full_matrices) and a.shape[-1] != a.shape[-2]).apply(a)))


@function
def svdvals(x: Any) -> Tensor:
    """The singular values, in descending order."""
    return svd(x)[1]


@method
def pinv(x: Any, rcond: Any = 1e-15, hermitian: bool = False) -> Tensor:
    """The pseudo-inverse, without singular values under `rcond` times the largest. `hermitian` reads one triangle."""
    a = _matrices(to_value(x), "pinv")
    if hermitian:
        values, u = lapack.Eigh().apply(_square(a, "pinv"))
        vh = ops.transpose(u)
    else:
        u, values, vh = lapack.Svd().apply(a)
    size = ops.abs(values)
    kept = size > ops.Reduce("max", (size.rank - 1,))(size) * number_as(rcond, a.dtype)
    inverted = ops.mask(kept, 1 / ops.where(kept, values, ops.like(values, 1)))
    return wrap(ops.matmul(ops.transpose(vh) * ops.unsqueeze(inverted, inverted.rank - 1), ops.transpose(u)))


@function
def matrix_rank(x: Any, tol: Any = None, hermitian: bool = False) -> Tensor:
    """How many singular values exceed `tol`, by default the rounding error of the largest."""
    a = _matrices(to_value(x), "matrix_rank")
    values = ops.abs(to_value(eigvalsh(x) if hermitian else svdvals(x)))
    if tol is None:
        longest = ops.cast(ops.dim_value(dims.maximum(*a.shape[-2:])), a.dtype)
        limit = ops.Reduce("max", (values.rank - 1,))(values) * (longest * float(np.finfo(a.dtype).eps))
    else:
        limit = number_as(tol, a.dtype)
        limit = ops.unsqueeze(limit, limit.rank)
    return wrap(ops.reduce_sum(ops.cast(values > limit, INT64), -1))


@method
def matrix_power(x: Any, n: int) -> Tensor:
    """The n-th power; a negative one is a power of the inverse."""
    a, n = _square(to_value(x), "matrix_power"), operator.index(n)
    if n == 0:
        return wrap(ops.broadcast_to(lapack.eye(a.shape[-1], a.shape[-1], a.dtype), a.shape))
    result = base = a if n > 0 else lapack.inverse(a)
    for bit in f"{abs(n):b}"[1:]:
        result = ops.matmul(result, result)
        if bit == "1":
            result = ops.matmul(result, base)
    return fresh(result)


@function
def multi_dot(x: Any) -> Tensor:
    """The product of a list of matrices, from left to right."""
    factors = [require_kind(value, NUMBERS, "multi_dot") for value in to_values(x, "multi_dot")]
    return fresh(functools.reduce(ops.matmul, factors))
