"""Small formulas on values, which several families of functions share."""

from __future__ import annotations

import math

from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import BOOL


def is_nan(x: Value) -> Value:
    return ops.not_equal(x, x)


def is_zero(x: Value) -> Value:
    return ops.equal(x, ops.like(x, 0))


def truth(x: Value) -> Value:
    """Where `x` is not zero."""
    return x if x.dtype == BOOL else ops.not_equal(x, ops.like(x, 0))


def has_sign_bit(x: Value) -> Value:
    return (x < 0) | (1 / x < 0) if x.dtype.kind == "f" else x < 0


def truncate(x: Value) -> Value:
    return ops.where(x < 0, ops.ceil(x), ops.floor(x))


def in_reverse_order(x: Value) -> Value:
    """Keys that sort the other way. Negating the least integer would overflow."""
    return -x if x.dtype.kind == "f" else ~x


def log_add_exp(x: Value, y: Value) -> Value:
    larger = x > y
    high, low = ops.where(larger, x, y), ops.where(larger, y, x)
    return high + ops.log1p(ops.exp(ops.mask(~(ops.equal(x, y) & (ops.abs(x) >= math.inf)), low - high)))


def size_to_hold(indices: Value) -> Value:
    """One more than the largest of a vector of int64 `indices`."""
    return ops.reshape(ops.Reduce("max", (0,))(indices), ()) + 1
