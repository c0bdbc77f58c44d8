"""Comparisons, logic and selection."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from jitgraph._core import arithmetic
from jitgraph._core.arithmetic import number_as, promote, to_float, to_value
from jitgraph._core.tensor import Tensor, wrap
from jitgraph._tensor.calling import flat, method, require_kind, require_rank
from jitgraph._tensor.elementwise import Function, binary, is_nan, unary
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import BITS, BOOL

__all__ = [
    "allclose", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "equal", "equal_all", "greater_equal",
    "greater_than", "isclose", "isfinite", "isin", "isinf", "isnan", "less_equal", "less_than", "logical_and",
    "logical_not", "logical_or", "logical_xor", "nonzero", "not_equal", "where",
]  # fmt: skip


def truth(x: Value) -> Value:
    return x if x.dtype == BOOL else ops.not_equal(x, ops.like(x, 0))


def _logical(name: str, op: Callable[[Value, Value], Value], doc: str) -> Function:
    return binary(name, lambda x, y: wrap(op(truth(to_value(x)), truth(to_value(y)))), doc)


def _float_test(name: str, test: Callable[[Value], Value], otherwise: bool, doc: str) -> Function:
    return unary(name, lambda x: test(x) if x.dtype.kind == "f" else ops.full(x.shape, otherwise, BOOL), doc)


equal = binary("equal", arithmetic.equal, "x == y, element by element.")
not_equal = binary("not_equal", arithmetic.not_equal, "x != y.")
less_than = binary("less_than", arithmetic.less, "x < y.")
less_equal = binary("less_equal", arithmetic.less_equal, "x <= y.")
greater_than = binary("greater_than", lambda x, y: arithmetic.less(y, x), "x > y.")
greater_equal = binary("greater_equal", lambda x, y: arithmetic.less_equal(y, x), "x >= y.")

logical_and = _logical("logical_and", ops.and_, "Where both are not zero.")
logical_or = _logical("logical_or", ops.or_, "Where either is not zero.")
logical_xor = _logical("logical_xor", ops.xor, "Where exactly one is not zero.")
logical_not = unary("logical_not", lambda x: ~truth(x), "Where x is zero.")
bitwise_and = binary("bitwise_and", arithmetic.bitwise_and, "x & y.")
bitwise_or = binary("bitwise_or", arithmetic.bitwise_or, "x | y.")
bitwise_xor = binary("bitwise_xor", arithmetic.bitwise_xor, "x ^ y.")
bitwise_not = unary("bitwise_not", lambda x: ~require_kind(x, BITS, "bitwise_not"), "~x.")

isnan = _float_test("isnan", is_nan, False, "Where x is NaN.")
isinf = _float_test("isinf", lambda x: ops.abs(x) >= math.inf, False, "Where x is infinite.")
isfinite = _float_test("isfinite", lambda x: ops.abs(x) < math.inf, True, "Where x is neither NaN nor infinite.")


@method
def isclose(x: Any, y: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Tensor:
    """Where |x - y| <= atol + rtol * |y|."""
    a, b = map(to_float, promote(x, y, "isclose"))
    gap = ops.abs(a - b)
    near = (gap <= number_as(atol, a.dtype) + number_as(rtol, a.dtype) * ops.abs(b)) & (gap < math.inf)
    close = near | ops.equal(a, b)
    return wrap(close | (is_nan(a) & is_nan(b)) if equal_nan else close)


@method
def allclose(x: Any, y: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Tensor:
    """Whether `isclose` holds everywhere, as a 0-d tensor."""
    return wrap(ops.reduce_all(to_value(isclose(x, y, rtol, atol, equal_nan))))


@method
def equal_all(x: Any, y: Any) -> Tensor:
    """Whether the shapes and all elements are equal, as a 0-d tensor."""
    a, b = promote(x, y, "equal_all")
    if a.rank != b.rank or any(map(dims.differ, a.shape, b.shape)):
        return wrap(ops.full((), False, BOOL))
    shared = tuple(map(dims.minimum, a.shape, b.shape))
    same = ops.reduce_all(ops.equal(ops.crop(a, shared), ops.crop(b, shared)))
    for left, right in zip(a.shape, b.shape):
        if left != right:
            same = same & ops.equal(ops.dim_value(left), ops.dim_value(right))
    return wrap(same)


@method
def isin(x: Any, test_x: Any, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Where `x` is one of the elements of `test_x`. The result is the same with and without `assume_unique`."""
    value, candidates = promote(x, test_x, "isin")
    found = ops.reduce_any(ops.equal(ops.unsqueeze(value, value.rank), flat(candidates)), -1)
    return wrap(~found if invert else found)


@method
def nonzero(x: Any, as_tuple: bool = False) -> Any:
    """The coordinates of the elements that are not zero: [count, rank], or a vector for each axis."""
    value = require_rank(to_value(x), "nonzero", 1)
    rest, columns = ops.flat_nonzero(truth(value)), []
    for size in map(ops.dim_value, value.shape[:0:-1]):
        columns.append(ops.mod(rest, size))
        rest = ops.floor_div(rest, size)
    columns = [rest, *columns[::-1]]
    return tuple(map(wrap, columns)) if as_tuple else wrap(ops.stack(columns, 1))


def to_mask(mask: Any, what: str) -> Value:
    value = to_value(mask)
    if value.dtype != BOOL:
        raise ValueError(f"{what} must be a bool tensor, but got {value.type}")
    return value


@method
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """`x` where the condition holds and `y` elsewhere. With neither, `nonzero(condition, as_tuple=True)`."""
    if x is None and y is None:
        return nonzero(condition, as_tuple=True)
    if x is None or y is None:
        raise ValueError("where takes both x and y, or neither")
    return wrap(ops.where(to_mask(condition, "the condition of where"), *promote(x, y, "where")))
