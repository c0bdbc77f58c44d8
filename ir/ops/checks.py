"""Run-time checks, by which a program raises the user's errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import OPS, Value
from jitgraph.ir.op import MultiOp
from jitgraph.ir.ops.source import dim_value
from jitgraph.ir.types import BOOL, INT64, Array, ShapeError, TensorType


@dataclass(frozen=True)
class Check(MultiOp):
    """Raises unless its first operand holds. The others, int64 scalars, replace `{0}`, `{1}`... in the message."""

    error: type[Exception]
    message: str
    name = "check"
    differentiable = False
    has_effect = True

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        if list(types) != [TensorType(BOOL, ()), *[TensorType(INT64, ())] * (len(types) - 1)]:
            raise TypeError(f"check takes a bool scalar and int64 scalars, but got {list(types)}")
        return ()

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        if not arrays[0]:
            raise self.exception([int(array) for array in arrays[1:]])
        return ()

    def exception(self, numbers: Sequence[int]) -> Exception:
        message = self.message  # not str.format: the text may be the user's
        for index, number in enumerate(numbers):
            message = message.replace(f"{{{index}}}", str(number))
        return self.error(message)


def check(holds: Value, error: type[Exception], message: str, *numbers: Value | Dim) -> None:
    """Raise `error` unless the bool scalar `holds` is true."""
    Check(error, message).apply(holds, *[n if isinstance(n, Value) else dim_value(n) for n in numbers])


def sizes_equal(a: Dim, b: Dim) -> Value:
    return OPS["equal"]()(dim_value(a), dim_value(b))


def check_equal(a: Dim, b: Dim, message: str, error: type[Exception] = ShapeError) -> None:
    """Require `a == b`: now if that can be decided, else at run time. They are `{0}` and `{1}` in `message`."""
    if dims.differ(a, b):
        raise error(message.replace("{0}", str(a)).replace("{1}", str(b)))
    if a != b:
        check(sizes_equal(a, b), error, message, a, b)


def check_at_most(a: Dim, b: Dim, message: str, error: type[Exception] = ShapeError) -> None:
    """Require `a <= b`, like `check_equal`."""
    if dims.at_most(b + 1, a):
        raise error(message.replace("{0}", str(a)).replace("{1}", str(b)))
    if not dims.at_most(a, b):
        check(dim_value(a) <= dim_value(b), error, message, a, b)
