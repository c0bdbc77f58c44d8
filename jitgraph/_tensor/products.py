"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import (
    Axis,
    Number,
    Operand,
    as_list,
    common_shape,
    flat,
    fresh,
    require_kind,
    require_rank,
    to_axis,
)
from jitgraph._core.arithmetic import number_as, promote
from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Tensor, wrap
from jitgraph._tensor.einsum import contract
from jitgraph._tensor.formulas import truth
from jitgraph._tensor.reading import is_number
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import NUMBERS, ShapeError

api = Section("Products", "jitgraph")


_FIRST_AXIS_OF_THREE = 9  # Paddle's default for `cross`


def _factors(x: Operand, y: Operand, what: str) -> tuple[Value, Value]:
    a, b = promote(x, y, what)
    return require_kind(a, NUMBERS, what), b


@api(method=True, also_in="jitgraph.linalg")
def matmul(x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False) -> Tensor:
    """The matrix product. Leading axes broadcast, and a vector acts as a row on the left or a column on the right.

    `transpose_x` and `transpose_y` first swap the last two axes of that factor.
    """
    a, b = _factors(x, y, "matmul")
    a = ops.transpose(a) if transpose_x and a.rank > 1 else a
    return wrap(ops.matmul(a, ops.transpose(b) if transpose_y and b.rank > 1 else b))


@api(method=True)
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The matrix product of `input` and `mat2`, as `matmul`."""
    return matmul(input, mat2)


@api(method=True)
def bmm(x: Tensor, y: Tensor) -> Tensor:
    """[batch, m, k] times [batch, k, n]."""
    a, b = (require_rank(value, "bmm", 3, 3) for value in _factors(x, y, "bmm"))
    return wrap(ops.matmul(a, ops.conform(b, (a.shape[0], *b.shape[1:]), "bmm")))


@api(method=True)
def mv(x: Tensor, vec: Tensor) -> Tensor:
    """The matrix `x` times the vector `vec`."""
    a, b = _factors(x, vec, "mv")
    return wrap(ops.matmul(require_rank(a, "mv", 2, 2), require_rank(b, "mv", 1, 1)))


@api(method=True, in_place=True)
def addmm(input: Operand, x: Tensor, y: Tensor, beta: Number = 1.0, alpha: Number = 1.0) -> Tensor:
    """beta * input + alpha * (x @ y), for matrices. If `beta` is the number 0, not even a NaN in `input` counts."""
    product = ops.matmul(*[require_rank(value, "addmm", 2, 2) for value in _factors(x, y, "addmm")])
    start = ops.broadcast_to(number_as(input, product.dtype), product.shape)
    if not isinstance(beta, Tensor) and not (isinstance(beta, int | float) and beta):
        start = ops.mask(truth(number_as(beta, start.dtype)), start)
    terms = (start, beta), (product, alpha)
    return wrap(ops.add(*[term if is_number(k, 1) else term * number_as(k, term.dtype) for term, k in terms]))


@api(method=True)
def dot(x: Tensor, y: Tensor) -> Tensor:
    """The dot product of two vectors, or of each pair of rows of two matrices."""
    a, b = _factors(x, y, "dot")
    return wrap(ops.reduce_sum(require_rank(a, "dot", 1, 2) * ops.conform(b, a.shape, "dot"), -1))


@api(method=True, also_in="jitgraph.linalg")
def vecdot(x: Tensor, y: Tensor, axis: Axis = -1) -> Tensor:
    """The sum of `conj(x) * y` along `axis`."""
    a, b = _factors(x, y, "vecdot")
    return fresh(ops.reduce_sum(ops.conj(a) * b, axis))


@api(method=True)
def outer(x: Tensor, y: Tensor) -> Tensor:
    """The product of each element of `x` with each of `y`, as a matrix."""
    a, b = map(flat, _factors(x, y, "outer"))
    return wrap(ops.unsqueeze(a, 1) * b)


@api(method=True)
def inner(x: Operand, y: Operand) -> Tensor:
    """Sum products over the last axis of each."""
    a, b = _factors(x, y, "inner")
    return tensordot(fresh(a), fresh(b), [[-1], [-1]]) if a.rank and b.rank else wrap(a * b)


@api(method=True)
def tensordot(x: Tensor, y: Tensor, axes: Any = 2) -> Tensor:
    """Sum products over the last `axes` axes of `x` and the first of `y`, a list of axes, or a list for each."""
    a, b = _factors(x, y, "tensordot")
    if isinstance(axes, Tensor | np.ndarray) and axes.ndim:
        axes = axes.tolist()
    if not isinstance(axes, list | tuple):
        if not 0 <= (count := operator.index(axes)) <= min(a.rank, b.rank):
            raise ShapeError(f"tensordot cannot sum over {count} axes of {a.type} and {b.type}")
        axes = [range(a.rank - count, a.rank), range(count)]
    nested = any(isinstance(item, list | tuple | range) for item in axes)
    left, right = (as_list(axes[0]), as_list(axes[:2][-1])) if nested else (list(axes), list(axes))
    left, right = left + right[len(left) :], right + left[len(right) :]
    left, right = [to_axis(axis, a.rank) for axis in left], [to_axis(axis, b.rank) for axis in right]
    if len(set(left)) < len(left) or len(set(right)) < len(right):
        raise ShapeError(f"tensordot: the axes {left} and {right} must be distinct")
    labels = [left[right.index(axis)] if axis in right else a.rank + axis for axis in range(b.rank)]
    kept = [label for label in (*range(a.rank), *labels) if label not in left]
    return wrap(contract([(a, list(range(a.rank))), (b, labels)], kept))


@api(method=True)
def kron(x: Operand, y: Operand) -> Tensor:
    """The Kronecker product: a copy of `y` for each element of `x`, scaled by it."""
    a, b = _factors(x, y, "kron")
    left, right = ((*[1] * (max(a.rank, b.rank) - value.rank), *value.shape) for value in (a, b))
    scales = ops.reshape(a, [n for size in left for n in (size, 1)])
    blocks = scales * ops.reshape(b, [n for size in right for n in (1, size)])
    return wrap(ops.reshape(blocks, map(operator.mul, left, right)))


@api(method=True, also_in="jitgraph.linalg")
def cross(x: Tensor, y: Tensor, axis: int | None = _FIRST_AXIS_OF_THREE) -> Tensor:
    """The cross product along `axis`, by default the first of size 3."""
    a, b = common_shape("cross", *_factors(x, y, "cross"))
    if axis is None or is_number(axis, _FIRST_AXIS_OF_THREE):
        axis = next((at for at, size in enumerate(a.shape) if from_dim(size) == 3), -1)
    axis = to_axis(axis, require_rank(a, "cross", 1).rank)
    ops.check_equal(a.shape[axis], 3, "cross needs an axis of size 3, but got {0}")
    u, v = ([ops.slice_axis(value, axis, index, 1) for index in range(3)] for value in (a, b))
    return wrap(ops.concat([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis))
