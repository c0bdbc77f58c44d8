"""Comparisons, logic and selection."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, overload

from jitgraph._api import Section
from jitgraph._arguments import AnyTensor, BitsTensor, Number, Operand, flat, require_rank
from jitgraph._core import arithmetic
from jitgraph._core.arithmetic import number_as, promote, to_value
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.formulas import is_nan, truth
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.complex import imag, magnitude, real
from jitgraph.ir.types import BOOL, FLOAT64, INEXACT

api = Section("Comparison and logic", "jitgraph")


def _float_test(x: Tensor, test: Callable[[Value], Value], otherwise: bool) -> Tensor:
    """A complex number passes a test for what is `otherwise` true if both parts do, and any other if either does."""
    value = value_of(x)
    if value.dtype.kind == "c":
        return wrap((ops.and_ if otherwise else ops.or_)(test(real(value)), test(imag(value))))
    return wrap(test(value) if value.dtype.kind == "f" else ops.full(value.shape, otherwise, BOOL))


@api(method=True, aliases="eq")
def equal(x: Operand, y: Operand) -> Tensor:
    """`x == y`, element by element."""
    return arithmetic.equal(x, y)


@api(method=True, aliases="ne")
def not_equal(x: Operand, y: Operand) -> Tensor:
    """`x != y`, element by element."""
    return arithmetic.not_equal(x, y)


@api(method=True, aliases="lt less")
def less_than(x: Operand, y: Operand) -> Tensor:
    """`x < y`, element by element."""
    return arithmetic.less(x, y)


@api(method=True, aliases="le")
def less_equal(x: Operand, y: Operand) -> Tensor:
    """`x <= y`, element by element."""
    return arithmetic.less_equal(x, y)


@api(method=True, aliases="gt greater")
def greater_than(x: Operand, y: Operand) -> Tensor:
    """`x > y`, element by element."""
    return arithmetic.less(y, x)


@api(method=True, aliases="ge")
def greater_equal(x: Operand, y: Operand) -> Tensor:
    """`x >= y`, element by element."""
    return arithmetic.less_equal(y, x)


@api(method=True, in_place=True)
def logical_and(x: Operand, y: Operand) -> Tensor:
    """Where both `x` and `y` are not zero."""
    return wrap(ops.and_(truth(to_value(x)), truth(to_value(y))))


@api(method=True, in_place=True)
def logical_or(x: Operand, y: Operand) -> Tensor:
    """Where `x` or `y` is not zero."""
    return wrap(ops.or_(truth(to_value(x)), truth(to_value(y))))


@api(method=True, in_place=True)
def logical_xor(x: Operand, y: Operand) -> Tensor:
    """Where exactly one of `x` and `y` is not zero."""
    return wrap(ops.xor(truth(to_value(x)), truth(to_value(y))))


@api(method=True, in_place=True)
def logical_not(x: AnyTensor) -> Tensor:
    """Where `x` is zero."""
    return wrap(~truth(value_of(x)))


@api(method=True, in_place=True)
def bitwise_and(x: Operand, y: Operand) -> Tensor:
    """`x & y`."""
    return arithmetic.bitwise_and(x, y)


@api(method=True, in_place=True)
def bitwise_or(x: Operand, y: Operand) -> Tensor:
    """`x | y`."""
    return arithmetic.bitwise_or(x, y)


@api(method=True, in_place=True)
def bitwise_xor(x: Operand, y: Operand) -> Tensor:
    """`x ^ y`."""
    return arithmetic.bitwise_xor(x, y)


@api(method=True, in_place=True)
def bitwise_not(x: BitsTensor) -> Tensor:
    """`~x`."""
    return wrap(~value_of(x))


@api(method=True)
def isnan(x: AnyTensor) -> Tensor:
    """Where `x` is NaN."""
    return _float_test(x, is_nan, False)


@api(method=True)
def isinf(x: AnyTensor) -> Tensor:
    """Where `x` is infinite."""
    return _float_test(x, lambda value: ops.abs(value) >= math.inf, False)


@api(method=True)
def isfinite(x: AnyTensor) -> Tensor:
    """Where `x` is neither NaN nor infinite."""
    return _float_test(x, lambda value: ops.abs(value) < math.inf, True)


@api(method=True)
def isclose(x: Operand, y: Operand, rtol: Number = 1e-05, atol: Number = 1e-08, equal_nan: bool = False) -> Tensor:
    """Where `|x - y| <= atol + rtol * |y|`; with `equal_nan`, also where both are NaN."""
    a, b = promote(x, y, "isclose")
    if a.dtype.kind not in INEXACT:  # float32 would take large neighbours for equal
        a, b = ops.cast(a, FLOAT64), ops.cast(b, FLOAT64)
    gap = magnitude(a - b)
    near = (gap <= number_as(atol, gap.dtype) + number_as(rtol, gap.dtype) * magnitude(b)) & (gap < math.inf)
    close = near | ops.equal(a, b)
    return wrap(close | (is_nan(a) & is_nan(b)) if equal_nan else close)


@api(method=True)
def allclose(x: Operand, y: Operand, rtol: Number = 1e-05, atol: Number = 1e-08, equal_nan: bool = False) -> Tensor:
    """Whether `isclose(x, y, rtol, atol, equal_nan)` holds everywhere, as a 0-d tensor."""
    return wrap(ops.reduce_all(to_value(isclose(x, y, rtol, atol, equal_nan))))


@api(method=True)
def equal_all(x: Operand, y: Operand) -> Tensor:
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


@api(method=True)
def isin(x: Operand, test_x: Operand, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Where `x` is one of the elements of `test_x`, or with `invert` is not. `assume_unique` changes nothing."""
    value, candidates = promote(x, test_x, "isin")
    found = ops.reduce_any(ops.equal(ops.unsqueeze(value, value.rank), flat(candidates)), -1)
    return wrap(~found if invert else found)


@api(method=True)
def nonzero(x: AnyTensor, as_tuple: bool = False) -> Any:
    """The coordinates of the elements that are not zero: [count, rank], or with `as_tuple` a vector for each axis."""
    value = require_rank(value_of(x), "nonzero", 1)
    rest, columns = ops.flat_nonzero(truth(value)), []
    for size in map(ops.dim_value, value.shape[:0:-1]):
        columns.append(ops.mod(rest, size))
        rest = ops.floor_div(rest, size)
    columns = [rest, *columns[::-1]]
    return tuple(map(wrap, columns)) if as_tuple else wrap(ops.stack(columns, 1))


def to_mask(mask: Tensor, what: str) -> Value:
    value = to_value(mask)
    if value.dtype != BOOL:
        raise ValueError(f"{what} must be a bool tensor, but got {value.type}")
    return value


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...


@overload
def where(condition: Tensor, x: Operand, y: Operand) -> Tensor: ...


@api(method=True)
def where(condition: Tensor, x: Operand | None = None, y: Operand | None = None) -> Any:
    """`x` where the condition holds and `y` elsewhere. With neither, `nonzero(condition, as_tuple=True)`."""
    if x is None and y is None:
        return nonzero(condition, as_tuple=True)
    if x is None or y is None:
        raise ValueError("where takes both x and y, or neither")
    return wrap(ops.where(to_mask(condition, "the condition of where"), *promote(x, y, "where")))
