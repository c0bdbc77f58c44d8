"""Python numbers whose value a trace cannot know: loop counters, dynamic sizes, floats that keep changing."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from jitgraph._core.state import concrete
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.types import BOOL, FLOAT64, INT64, DType

Number: TypeAlias = "bool | int | float | Scalar"
_DTYPES = {bool: BOOL, int: INT64, float: FLOAT64}


def number_value(number: Number) -> Value:
    """A Python or staged number as a bool, int64 or float64 scalar."""
    if isinstance(number, Scalar):
        return number.value
    return scalar(number, next(dtype for kind, dtype in _DTYPES.items() if isinstance(number, kind)))


def from_dim(size: Dim) -> Any:
    """A size as Python code sees it: an int, or a Scalar that stands for one."""
    return size if isinstance(size, int) else Scalar(size)


def _size_of(number: Number) -> Dim | None:
    return number.dim if isinstance(number, Scalar) else number if isinstance(number, int) else None


def _common(a: Number, b: Number, at_least: DType) -> tuple[Value, Value]:
    x, y = number_value(a), number_value(b)
    dtype = max(x.dtype, y.dtype, at_least, key=list(_DTYPES.values()).index)
    return ops.cast(x, dtype), ops.cast(y, dtype)


def _binary(
    on_values: Callable[[Value, Value], Value],
    on_sizes: Callable[[Dim, Dim], Any] = lambda a, b: None,
    at_least: DType = INT64,
) -> tuple[Callable[[Scalar, Any], Any], Callable[[Scalar, Any], Any]]:
    """An operator and its reflection. `on_sizes` gives a size or a bool, or None to leave it to the run."""

    def apply(a: Any, b: Any) -> Any:
        a, b = (x.item() if isinstance(x, np.generic) else x for x in (a, b))
        if not all(isinstance(x, int | float | Scalar) for x in (a, b)):
            return NotImplemented
        if at_least == FLOAT64 or any(getattr(x, "kind", type(x)) is float for x in (a, b)):
            a, b = (float(x) if type(x) is int else x for x in (a, b))  # it may not fit 64 bits
        left, right = _size_of(a), _size_of(b)
        if left is not None and right is not None and (known := on_sizes(left, right)) is not None:
            return from_dim(known)
        return Scalar(on_values(*_common(a, b, at_least)))

    return apply, lambda self, other: apply(other, self)


def _dividing(divide: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    def apply(a: Value, b: Value) -> Value:
        ops.check(ops.not_equal(b, ops.like(b, 0)), ZeroDivisionError, "division by zero")
        return divide(a, b)

    return apply


def _by_positive(divide: Callable[[Dim, Dim], Dim]) -> Callable[[Dim, Dim], Dim | None]:
    return lambda a, b: divide(a, b) if dims.at_most(1, b) else None


def _power(a: Value, b: Value) -> Value:
    if a.dtype == INT64:
        ops.check(b >= 0, ValueError, "a compiled int ** int needs an exponent that is not negative; use a float base")
    else:
        ops.check(
            ops.not_equal(a, ops.like(a, 0)) | ~(b < 0), ZeroDivisionError, "0.0 cannot be raised to a negative power"
        )
    return ops.pow(a, b)


def _at_most(a: Dim, b: Dim) -> bool | None:
    return True if dims.at_most(a, b) else False if dims.at_most(b + 1, a) else None


def _equal(a: Dim, b: Dim) -> bool | None:
    return True if a == b else False if dims.differ(a, b) else None


class Scalar:
    """Stands for a Python bool, int or float, and computes like one (ints wrap at 64 bits)."""

    __array_ufunc__ = None

    def __init__(self, source: Value | dims.SymDim) -> None:
        self.source = source

    @property
    def dim(self) -> dims.SymDim | None:
        return None if isinstance(self.source, Value) else self.source

    @property
    def value(self) -> Value:
        return self.source if isinstance(self.source, Value) else ops.dim_value(self.source)

    @property
    def kind(self) -> type:
        """The Python type that it stands for."""
        dtype = self.source.dtype if isinstance(self.source, Value) else INT64
        return next(kind for kind, candidate in _DTYPES.items() if candidate == dtype)

    __add__, __radd__ = _binary(ops.add, operator.add)
    __sub__, __rsub__ = _binary(ops.sub, operator.sub)
    __mul__, __rmul__ = _binary(ops.mul, operator.mul)
    __truediv__, __rtruediv__ = _binary(_dividing(ops.div), at_least=FLOAT64)
    __floordiv__, __rfloordiv__ = _binary(_dividing(ops.floor_div), _by_positive(operator.floordiv))
    __mod__, __rmod__ = _binary(_dividing(ops.mod), _by_positive(operator.mod))
    __pow__, __rpow__ = _binary(_power)
    __and__, __rand__ = _binary(ops.and_, at_least=BOOL)
    __or__, __ror__ = _binary(ops.or_, at_least=BOOL)
    __xor__, __rxor__ = _binary(ops.xor, at_least=BOOL)
    __le__, __ge__ = _binary(ops.less_equal, _at_most)
    __lt__, __gt__ = _binary(ops.less, lambda a, b: _at_most(a + 1, b))
    __eq__ = _binary(ops.equal, _equal)[0]
    __ne__ = _binary(ops.not_equal, lambda a, b: None if (same := _equal(a, b)) is None else not same)[0]

    def __lshift__(self, places: Any) -> Any:
        return self * 2**places

    def __rlshift__(self, number: Any) -> Any:
        return number * 2**self

    def __rshift__(self, places: Any) -> Any:
        return self // 2**places

    def __rrshift__(self, number: Any) -> Any:
        return number // 2**self

    def __invert__(self) -> Any:
        return -1 - self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self * 1

    def __abs__(self) -> Any:
        return self if self.dim is not None and dims.at_most(0, self.dim) else Scalar(ops.abs((self * 1).value))

    def _whole(self, rounding: Callable[[Value], Value]) -> Any:
        if self.kind is not float:
            return self * 1
        ops.check(ops.abs(self.value) < 2.0**63, OverflowError, "cannot convert an infinite, NaN or huge float to int")
        return Scalar(ops.cast(rounding(self.value), INT64))

    def __trunc__(self) -> Any:
        return self._whole(ops.identity)

    def __floor__(self) -> Any:
        return self._whole(ops.floor)

    def __ceil__(self) -> Any:
        return self._whole(ops.ceil)

    def __round__(self, digits: int | None = None) -> Any:
        return self._whole(ops.round) if digits is None else round(self.known("`round`"), digits)

    def known(self, reason: str) -> Any:
        """The Python number itself, which makes the trace specialise on it, or give up."""
        return concrete(self.value, reason).item()

    def __bool__(self) -> bool:
        return bool(self.known("a Python condition"))

    def __index__(self) -> int:
        return operator.index(self.known("an argument that must be a Python int"))

    def __int__(self) -> int:
        return int(self.known("`int()`"))

    def __float__(self) -> float:
        return float(self.known("`float()`"))

    def __hash__(self) -> int:
        return hash(self.known("a dict key or set member"))

    def __format__(self, spec: str) -> str:
        return format(self.known("string formatting"), spec)

    def __repr__(self) -> str:
        return repr(self.known("string formatting"))
