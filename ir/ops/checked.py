"""Indices and divisions that raise as Python does, where the primitives clamp or give 0."""

from __future__ import annotations

from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.ops.checks import check
from jitgraph.ir.ops.elementwise import cast, floor_div, like, mod, not_equal, where
from jitgraph.ir.ops.reduce import Reduce, reduce_all
from jitgraph.ir.ops.shape import reshape
from jitgraph.ir.ops.source import dim_value
from jitgraph.ir.types import (
    INT64,
    INTEGERS,
    common_dtype,
)


def checked_index(
    index: Value, size: Dim, *, negative: bool = True, error: type[Exception] = IndexError, what: str = "index"
) -> Value:
    """`index` as int64 in [0, size). With `negative`, indices count from the end as in Python."""
    common_dtype(what, [index.type], INTEGERS)
    index, limit = cast(index, INT64), dim_value(size)
    if index.data is not None and isinstance(size, int):
        if not index.data.size or (index.data.min() >= 0 and index.data.max() < size):
            return index
    low = high = index
    if index.rank:
        low, high = (reshape(Reduce(kind, tuple(range(index.rank)))(index), ()) for kind in ("min", "max"))
    low_fits = low >= (-limit if negative else scalar(0, INT64))
    message = f"{what} {{0}} is out of range for an axis of size {{1}}"
    check(low_fits & (high < limit), error, message, where(low_fits, high, low), limit)
    return where(index < 0, index + limit, index) if negative else index


def _require_divisor(y: Value) -> None:
    if y.dtype.kind != "f":
        nonzero = reduce_all(not_equal(y, like(y, 0)))
        check(nonzero, ZeroDivisionError, "integer division or modulo by zero")


def floor_divide(x: Value, y: Value) -> Value:
    _require_divisor(y)
    return floor_div(x, y)


def remainder(x: Value, y: Value) -> Value:
    _require_divisor(y)
    return mod(x, y)
