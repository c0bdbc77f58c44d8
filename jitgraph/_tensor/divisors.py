"""Common divisors and multiples of integers."""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph._api import Section
from jitgraph._arguments import Operand, common_shape, require_kind
from jitgraph._core.arithmetic import promote
from jitgraph._core.tensor import Tensor, wrap
from jitgraph._tensor.formulas import is_zero
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.types import INTEGERS

api = Section("Elementwise", "jitgraph")


def _euclid(x: Operand, y: Operand, what: str) -> tuple[Value, Value, Value]:
    """The magnitudes of the operands, and their greatest common divisor."""
    a, b = common_shape(what, *[ops.abs(require_kind(value, INTEGERS, what)) for value in promote(x, y, what)])

    def state(larger: Value, smaller: Value) -> list[Value]:
        return [ops.reduce_any(~is_zero(smaller)), larger, smaller]

    def divide(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
        _, larger, smaller = carries
        return state(ops.where(is_zero(smaller), larger, smaller), ops.mod(larger, smaller))  # x mod 0 is 0

    return a, b, ops.abs(loop(divide, state(a, b))[2])


@api(method=True, in_place=True)
def gcd(x: Operand, y: Operand) -> Tensor:
    """The greatest common divisor of the integers `x` and `y`, which is 0 if both are."""
    return wrap(_euclid(x, y, "gcd")[2])


@api(method=True, in_place=True)
def lcm(x: Operand, y: Operand) -> Tensor:
    """The least common multiple of the integers `x` and `y`, which is 0 if either is."""
    a, b, divisor = _euclid(x, y, "lcm")
    return wrap(ops.floor_div(a, divisor) * b)
