"""Norms and distances. Their slope at zero is zero."""

from __future__ import annotations

import math

from jitgraph._api import Section
from jitgraph._arguments import (
    AnyTensor,
    AsInexact,
    Axis,
    DTypeLike,
    FloatTensor,
    Integers,
    Number,
    Operand,
    as_list,
    choose,
    fresh,
    positive,
    require_kind,
    require_rank,
    to_axes,
    to_axis,
)
from jitgraph._core.arithmetic import number_as, promote, to_float, to_value
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.formulas import is_nan, is_zero
from jitgraph._tensor.matrices import inverse, svdvals
from jitgraph._tensor.reductions import drop_axes
from jitgraph.ir import ops
from jitgraph.ir.composites.definition import Definition
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.complex import magnitude, safe_root, squared_magnitude
from jitgraph.ir.ops.lapack import Svd
from jitgraph.ir.types import FLOATS, ShapeError

api = Section("Norms and distances", "jitgraph")
linalg = Section("Norms and distances", "jitgraph.linalg")


def p_norm(x: Value, p: float | str, axes: tuple[int, ...], keepdim: bool) -> Value:
    if isinstance(p, str):
        raise ValueError(f"the order of a vector norm must be a number, but got {p!r}")
    p = float(p)
    if p == 2:
        return safe_root(ops.reduce_sum(squared_magnitude(x), axes, keepdim), 2)
    if x.dtype.kind == "c":
        x = magnitude(x)
    if math.isinf(p):
        return (ops.reduce_max if p > 0 else ops.reduce_min)(ops.abs(x), axes, keepdim)
    if p == 1:
        return ops.reduce_sum(ops.abs(x), axes, keepdim)
    if p == 0:  # a count, which `sign` keeps on the graph
        return ops.reduce_sum(ops.where(is_nan(x), ops.like(x, 1), ops.abs(ops.sign(x))), axes, keepdim)
    if 0 < p < 1:  # the power's slope at 0 is infinite
        powers = ops.mask(~is_zero(x), ops.power(ops.where(is_zero(x), ops.like(x, 1), ops.abs(x)), p))
    else:
        powers = ops.power(ops.abs(x), p)
    total = ops.reduce_sum(powers, axes, keepdim)
    return safe_root(total, p) if p > 0 else ops.power(total, 1 / p)


@linalg
def vector_norm(
    x: AnyTensor, p: float = 2.0, axis: Integers | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """sum(|x| ** p) ** (1 / p) over the axes; an infinite `p` gives an extreme, and 0 counts what is not zero."""
    value = to_float(to_value(x, dtype))
    return wrap(p_norm(value, p, to_axes(axis, value.rank), keepdim))


@linalg
def matrix_norm(x: AsInexact, p: float | str = "fro", axis: Integers = (-2, -1), keepdim: bool = False) -> Tensor:
    """The norm of the matrices over two axes. `p` is "fro", "nuc", or ±1, ±2 or ±inf for the norm that it induces."""
    value = require_rank(value_of(x), "matrix_norm", 2)
    pair = [to_axis(item, value.rank) for item in as_list(axis)]
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ShapeError(f"a matrix norm needs two different axes, but got {axis}")
    axes = tuple(sorted(pair))
    if choose(p, ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf), "the order of a matrix norm") == "fro":
        return wrap(p_norm(value, 2, axes, keepdim))
    extreme = ops.reduce_sum if isinstance(p, str) else ops.reduce_max if p > 0 else ops.reduce_min
    if p in ("nuc", 2, -2):
        matrices = ops.permute(value, (*(other for other in range(value.rank) if other not in pair), *pair))
        kept = [1 if other in pair else size for other, size in enumerate(value.shape)]
        found = ops.reshape(extreme(Svd().apply(matrices)[1], -1), kept)
    else:
        summed, compared = pair if p in (1, -1) else pair[::-1]
        found = extreme(ops.reduce_sum(magnitude(value), summed, True), compared, True)
    return wrap(drop_axes(found, axes, keepdim))


@api(method=True, also_in="jitgraph.linalg")
def norm(
    x: AnyTensor,
    p: float | str | None = None,
    axis: Integers | None = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """`matrix_norm` over two axes, and otherwise `vector_norm`. `p` defaults to 2; "fro" takes any axes."""
    if p == "nuc" or (p != "fro" and axis is not None and len(as_list(axis)) == 2):
        pair = (-2, -1) if axis is None else axis
        return matrix_norm(fresh(to_value(x, dtype)), 2 if p is None else p, pair, keepdim)
    value = to_float(to_value(x, dtype))
    return wrap(p_norm(value, 2 if p is None or p == "fro" else p, to_axes(axis, value.rank), keepdim))


@api(method=True)
def dist(x: Operand, y: Operand, p: float = 2) -> Tensor:
    """The p-norm of `x - y`."""
    return vector_norm(wrap(ops.sub(*map(to_float, promote(x, y, "dist")))), p)


@api(method=True)
def cdist(x: Tensor, y: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Tensor:
    """The p-norm distance from each row of `x` to each of `y`. Every `compute_mode` takes exact differences."""
    modes = "use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"
    choose(compute_mode, modes, "compute_mode")
    a, b = (require_rank(to_float(value), "cdist", 2) for value in promote(x, y, "cdist"))
    b = ops.conform(b, (*b.shape[:-1], a.shape[-1]), "cdist")
    gaps = ops.unsqueeze(a, a.rank - 1) - ops.unsqueeze(b, b.rank - 2)
    return wrap(p_norm(gaps, p, (gaps.rank - 1,), False))


@api(method=True, in_place=True)
def renorm(x: FloatTensor, p: float, axis: Axis, max_norm: Number) -> Tensor:
    """`x` with each slice along `axis` whose `p`-norm exceeds `max_norm` scaled down to that."""
    value = require_rank(value_of(x), "renorm", 1)
    positive(p=p)
    others = tuple(other for other in range(value.rank) if other != to_axis(axis, value.rank))
    size, limit = p_norm(value, p, others, True), number_as(max_norm, value.dtype)
    is_long = size > limit
    return wrap(ops.where(is_long, value * (limit / ops.where(is_long, size, ops.like(size, 1))), value))


@linalg(method=True)
def cond(x: Tensor, p: float | str | None = None) -> Tensor:
    """The condition number of each matrix: its `matrix_norm` of order `p`, by default 2, times its inverse's."""
    if p in (None, 2, -2):
        values = value_of(svdvals(x))
        extremes = ops.reduce_max(values, -1), ops.reduce_min(values, -1)
        return wrap(ops.div(*extremes[:: -1 if p == -2 else 1]))
    return matrix_norm(x, p) * matrix_norm(inverse(x), p)


def along_axis(op: Definition, x: Tensor, axis: int, dtype: DTypeLike | None) -> Value:
    """Softmax or the like, which normalises `x` along `axis`, after a cast to `dtype`."""
    if dtype is not None:
        x = wrap(ops.identity(ops.cast(to_value(x), to_numpy_dtype(dtype))))
    value = require_kind(to_value(x), FLOATS, op.name)
    return ops.reshape(op(ops.reshape(value, value.shape or (1,)), axis=to_axis(axis, value.rank)), value.shape)
