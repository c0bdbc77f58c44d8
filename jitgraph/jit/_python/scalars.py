"""`int`, `float` and the functions of `math`, on numbers that only the program can compute."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar, number_dtype, number_value
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir import integers, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import FLOAT64, INT64
from jitgraph.jit._errors import Deopt, user_line
from jitgraph.jit._python.classes import special
from jitgraph.jit._python.foreign import foreign_call
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.stand_ins import Either
from jitgraph.jit._trace.state import current

_REAL: dict[Any, Callable[..., Value]] = {
    getattr(module, name): getattr(ops, name)
    for module in (math, np)
    for name in "sqrt exp expm1 log log1p log2 log10 sin cos tan tanh".split()
} | {math.pow: ops.pow, math.fabs: ops.abs, math.erf: ops.erf, math.atan: ops.atan}
SHARED_INTS = range(-5, 257)  # Python has one object for each
_EXACT_INTS = 2.0**53  # a float holds every int below it
_ROUNDINGS = (math.floor, math.ceil, math.trunc, round)
_TESTS: dict[Any, Callable[[Value], Value]] = {
    math.isnan: lambda x: ops.not_equal(x, x),
    math.isinf: lambda x: ops.abs(x) >= math.inf,
    math.isfinite: lambda x: ops.abs(x) < math.inf,
}


def convert(kind: type, value: Any = 0, *base: Any) -> Any:
    """`int(value)` or `float(value)`."""
    if override := special(value, f"__{kind.__name__}__"):
        if isinstance(result := override(), Tensor) and kind is float:
            raise TypeError(f"{type(value).__name__}.__float__ returned non-float (type {type(result).__name__})")
        return result if type_of(result) is kind else callee(kind)(result)
    if isinstance(value, Tensor) or (isinstance(value, Scalar) and not current().numbers.is_input(value)):
        held = value_of(value) if isinstance(value, Tensor) else value.value
        dtype = INT64 if kind is int else FLOAT64
        if isinstance(value, Scalar) and held.dtype == dtype:
            return Scalar(value.source)
        if held.dtype.kind == "c":
            return foreign_call(kind, value)
        if (known := ops.known_array(held)) is not None and known.size == 1:
            return kind(known.item())
        ops.check_equal(held.type.size, 1, f"{kind.__name__}() needs a tensor of one element, not {{0}}", ValueError)
        held = ops.reshape(ops.stop_gradient(held), ())
        if kind is int and held.dtype.kind == "f":
            ops.check(ops.abs(ops.cast(held, FLOAT64)) < 2.0**63, Deopt, "")
        return Scalar(ops.cast(held, dtype))
    return foreign_call(kind, value, *base)


def type_of(number: Any) -> type:
    return number.numpy_type or number.kind if isinstance(number, Scalar) else type(number)


def identical(left: Any, right: Any) -> Any:
    """`left is right`, where one is a staged number."""
    trace, kind, sides = current(), type_of(left), (left, right)
    if kind is not type_of(right):
        return False
    if kind in (bool, np.bool_) or any(type(side) is int and side in SHARED_INTS for side in sides):
        return callee(bool)(callee(operator.eq)(left, right))
    if all(trace.numbers.is_input(side) for side in sides if isinstance(side, Scalar)):
        return trace.outside.are_one_value(left, right)
    a, b = (side.value if isinstance(side, Scalar) else ops.scalar(side, number_dtype(kind)) for side in sides)
    differ = ops.not_equal(a, b) & (ops.equal(a, a) | ops.equal(b, b))
    is_certain = differ | ((a >= SHARED_INTS.start) & (a < SHARED_INTS.stop)) if kind is int else differ
    ops.check(is_certain, Deopt, f"`is` compares two equal numbers, which may or may not be one object\n{user_line()}")
    return kind is int and Scalar(~differ)


def require_ordered(rank: Any, depth: int = 2) -> None:
    """Where a NaN ends up depends on the steps that a sort takes, so a call that sorts one runs eagerly."""
    if isinstance(rank, Tensor | Scalar | float):
        value = value_of(rank) if isinstance(rank, Tensor) else number_value(rank)
        if value.dtype.kind == "f" and value.type.size == 1:
            ops.check(ops.reshape(ops.equal(value, value), ()), Deopt, "")
    elif type(rank) is Either:
        for option in rank.options:
            require_ordered(option, depth)
    elif depth and (isinstance(rank, list | tuple) or special(rank, "__lt__")):
        for part in callee(list)(rank) if isinstance(rank, list | tuple) else objects.fields(rank).values():
            require_ordered(part, depth - 1)


def as_choice(number: Any) -> Any:
    """A staged number that can only be one of a few constants as a choice among them; anything else as it is."""
    found = (
        integers.possible_values(number.source)
        if isinstance(number, Scalar) and isinstance(number.source, Value)
        else None
    )
    if not found:
        return number
    options, selector = tuple(dict.fromkeys(found)), ops.dim_value(0)
    for index, option in enumerate(options):
        selector = ops.where(ops.equal(number.value, ops.like(number.value, option)), ops.dim_value(index), selector)
    return Either(selector, options, "this number")


def may_leave_the_machine(name: str, left: Any, right: Any) -> bool:
    """Whether Python's result may be no number of 64 bits, or one of another kind than the operands'."""
    return name in ("pow", "lshift", "rshift") or _may_overflow(name, left, right)


def _may_overflow(name: str, left: Any, right: Any) -> bool:
    if not all(type(x) in (int, bool) or (isinstance(x, Scalar) and x.kind is not float) for x in (left, right)):
        return False
    counters = [loop.params[0] for loop in current().sweeps.loops]
    large = [
        x.source not in counters and x.dim is None if isinstance(x, Scalar) else abs(x) >= 2**31 for x in (left, right)
    ]
    return name == "pow" or (name == "mul" and any(large)) or (name in ("add", "sub") and all(large))


def check_overflow(name: str, left: Any, right: Any) -> None:
    """Python's ints do not wrap, so a program stops where a staged one would."""
    if name in ("lshift", "rshift"):
        check_overflow("pow", 2, right)
        return check_overflow("mul", left, 2**right) if name == "lshift" else None
    if _may_overflow(name, left, right):
        estimate = getattr(ops, name)(*(number_value(convert(float, x)) for x in (left, right)))
        ops.check(ops.abs(estimate) < 2.0**63, Deopt, f"an integer needs more than 64 bits\n{user_line()}")


def check_comparison(left: Any, right: Any) -> None:
    """Python compares an int with a float exactly, where a program rounds the int first."""
    sides = {
        x.kind if isinstance(x, Scalar) else type(x): x for x in (left, right) if not getattr(x, "numpy_type", None)
    }
    if sides.keys() == {int, float} and all(map(_may_be_huge, sides.values())):
        a, b = (number_value(convert(float, x)) for x in (left, right))
        ops.check((ops.abs(a) < _EXACT_INTS) | ops.not_equal(a, b), Deopt, f"a huge int meets a float\n{user_line()}")


def _may_be_huge(number: Any) -> bool:
    if not isinstance(number, Scalar):
        return bool(abs(number) >= _EXACT_INTS)
    return number.dim is None and number.source not in [loop.params[0] for loop in current().sweeps.loops]


def staged_math(function: Any, operands: Sequence[Any]) -> Any:
    """`function(*operands)` as ops, or None if there are none for it."""
    kinds = {x.numpy_type or x.kind for x in operands if isinstance(x, Scalar)}
    if isinstance(function, np.ufunc) and not kinds <= {int, float, np.float64}:
        return None
    takes = Scalar if isinstance(function, np.ufunc) else Scalar | Tensor
    if not any(isinstance(x, takes) for x in operands) or not all(isinstance(x, takes | int | float) for x in operands):
        return None
    if len(operands) != 1 + (function is math.pow) or not (
        function in _REAL or function in _TESTS or function in _ROUNDINGS
    ):
        return None
    if function in _ROUNDINGS:
        return function(operands[0]) if isinstance(operands[0], Scalar) else None
    values = [number_value(convert(float, x)) for x in operands]
    if function in _TESTS:
        return Scalar(_TESTS[function](*values))
    result, finite = _REAL[function](*values), _TESTS[math.isfinite]
    # Python raises, and NumPy warns, where the op makes a NaN, or an infinity of finite numbers.
    keeps_infinity = ~functools.reduce(operator.and_, map(finite, values)) & ops.equal(result, result)
    keeps_nan = functools.reduce(operator.or_, map(_TESTS[math.isnan], values))
    ops.check(finite(result) | keeps_infinity | keeps_nan, Deopt, "")
    return Scalar(result, np.float64 if isinstance(function, np.ufunc) else None)
