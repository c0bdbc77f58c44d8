"""Python numbers whose value a trace cannot know: loop counters, dynamic sizes, floats that keep changing."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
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


def number_dtype(kind: type) -> DType:
    """The dtype that holds a Python or NumPy number of this class."""
    return BOOL if kind in (bool, np.bool_) else FLOAT64 if issubclass(kind, float | np.floating) else INT64


def from_dim(size: Dim) -> Any:
    """A size as Python code sees it: an int, or a Scalar that stands for one."""
    return size if isinstance(size, int) else Scalar(size)


def is_instance(item: object, kinds: type | tuple[type, ...]) -> bool:
    """`isinstance`, which takes a Scalar for the number that it stands for."""
    return issubclass(item.numpy_type or item.kind, kinds) if isinstance(item, Scalar) else isinstance(item, kinds)


def _size_of(number: Number) -> Dim | None:
    return number.dim if isinstance(number, Scalar) else number if isinstance(number, int) else None


def _common(a: Number, b: Number, at_least: DType) -> tuple[Value, Value]:
    x, y = number_value(a), number_value(b)
    dtype = max(x.dtype, y.dtype, at_least, key=list(_DTYPES.values()).index)
    return ops.cast(x, dtype), ops.cast(y, dtype)


def _numpy_result(ufunc: np.ufunc, *numbers: Any) -> tuple[type, type] | None:
    """If one of `numbers` is NumPy's: the class in which it computes `ufunc` of them, and that of the result."""
    kinds = [x.numpy_type or x.kind if isinstance(x, Scalar) else type(x) for x in numbers]
    if not any(issubclass(kind, np.generic) for kind in kinds):
        return None
    weak = [kind if kind in (int, float) else np.dtype(kind) for kind in kinds]
    operand, _, result = ufunc.resolve_dtypes((*weak, None))
    return operand.type, result.type


def _binary(
    ufunc: np.ufunc,
    on_values: Callable[[Value, Value], Value],
    on_sizes: Callable[[Dim, Dim], Any] = lambda a, b: None,
    at_least: DType = INT64,
) -> tuple[Callable[[Scalar, Any], Any], Callable[[Scalar, Any], Any]]:
    """An operator and its reflection. `on_sizes` gives a size or a bool, or None to leave it to the run."""

    def apply(a: Any, b: Any) -> Any:
        if not all(isinstance(x, int | float | Scalar | np.integer | np.floating | np.bool_) for x in (a, b)):
            return NotImplemented
        kind = _numpy_result(ufunc, a, b)
        a, b = (x.item() if isinstance(x, np.generic) else x for x in (a, b))
        if kind is not None:
            left, right = (_size_of(number) if issubclass(kind[0], np.int64) else None for number in (a, b))
            if left is not None and right is not None and (known := on_sizes(left, right)) is not None:
                return kind[1](known) if isinstance(known, int) else Scalar(known, kind[1])
            x, y = (ops.cast(number_value(number), np.dtype(kind[0])) for number in (a, b))
            return Scalar(ops.cast(getattr(on_values, "unchecked", on_values)(x, y), number_dtype(kind[1])), kind[1])
        if at_least == FLOAT64 or any(getattr(x, "kind", type(x)) is float for x in (a, b)):
            a, b = (float(x) if type(x) is int else x for x in (a, b))  # it may not fit 64 bits
        left, right = _size_of(a), _size_of(b)
        if left is not None and right is not None and (known := on_sizes(left, right)) is not None:
            return from_dim(known)
        return Scalar(on_values(*_common(a, b, at_least)))

    return apply, lambda self, other: apply(other, self)


@dataclass(frozen=True)
class _Checked:
    """An operator on which Python raises for some operands, though NumPy does not."""

    unchecked: Callable[[Value, Value], Value]
    check: Callable[[Value, Value], None]

    def __call__(self, a: Value, b: Value) -> Value:
        self.check(a, b)
        return self.unchecked(a, b)


def _check_divisor(a: Value, b: Value) -> None:
    ops.check(ops.not_equal(b, ops.like(b, 0)), ZeroDivisionError, "division by zero")


def _by_positive(divide: Callable[[Dim, Dim], Dim]) -> Callable[[Dim, Dim], Dim | None]:
    return lambda a, b: divide(a, b) if dims.at_most(1, b) else None


def _check_power(a: Value, b: Value) -> None:
    if a.dtype == INT64:
        return ops.check(b >= 0, ValueError, "a compiled int ** int needs an exponent that is not negative")
    ops.check(
        ops.not_equal(a, ops.like(a, 0)) | ~(b < 0), ZeroDivisionError, "0.0 cannot be raised to a negative power"
    )
    is_finite = ops.abs(ops.pow(a, b)) < math.inf
    ops.check(is_finite | ~(ops.abs(a) + ops.abs(b) < math.inf), OverflowError, "this power is complex or too large")


def _at_most(a: Dim, b: Dim) -> bool | None:
    return True if dims.at_most(a, b) else False if dims.at_most(b + 1, a) else None


def _equal(a: Dim, b: Dim) -> bool | None:
    return True if a == b else False if dims.differ(a, b) else None


class Scalar:
    """Stands for a Python bool, int or float, or for a NumPy number of `numpy_type`, and computes like one."""

    __array_ufunc__ = None

    def __init__(self, source: Value | dims.SymDim, numpy_type: type | None = None) -> None:
        self.source, self.numpy_type = source, numpy_type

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

    __add__, __radd__ = _binary(np.add, ops.add, operator.add)
    __sub__, __rsub__ = _binary(np.subtract, ops.sub, operator.sub)
    __mul__, __rmul__ = _binary(np.multiply, ops.mul, operator.mul)
    __truediv__, __rtruediv__ = _binary(np.divide, _Checked(ops.div, _check_divisor), at_least=FLOAT64)
    __floordiv__, __rfloordiv__ = _binary(
        np.floor_divide, _Checked(ops.floor_div, _check_divisor), _by_positive(operator.floordiv)
    )
    __mod__, __rmod__ = _binary(np.remainder, _Checked(ops.mod, _check_divisor), _by_positive(operator.mod))
    __pow__, __rpow__ = _binary(np.power, _Checked(ops.pow, _check_power))
    __and__, __rand__ = _binary(np.bitwise_and, ops.and_, at_least=BOOL)
    __or__, __ror__ = _binary(np.bitwise_or, ops.or_, at_least=BOOL)
    __xor__, __rxor__ = _binary(np.bitwise_xor, ops.xor, at_least=BOOL)
    __le__, __ge__ = _binary(np.less_equal, ops.less_equal, _at_most)
    __lt__, __gt__ = _binary(np.less, ops.less, lambda a, b: _at_most(a + 1, b))
    __eq__ = _binary(np.equal, ops.equal, _equal)[0]
    __ne__ = _binary(np.not_equal, ops.not_equal, lambda a, b: None if (same := _equal(a, b)) is None else not same)[0]

    def __lshift__(self, places: Any) -> Any:
        return self * 2**places

    def __rlshift__(self, number: Any) -> Any:
        return number * 2**self

    def __rshift__(self, places: Any) -> Any:
        return self // 2**places

    def __rrshift__(self, number: Any) -> Any:
        return number // 2**self

    def __invert__(self) -> Any:
        return self ^ True if self.numpy_type is np.bool_ else -1 - self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self * 1

    def __abs__(self) -> Any:
        if self.dim is not None and dims.at_most(0, self.dim):
            return self
        return Scalar(ops.abs((self * 1).value), self.numpy_type)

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
        number = concrete(self.value, reason).item()
        return self.numpy_type(number) if self.numpy_type else number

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
