"""NumPy aligns arrays to 16 bytes, so most vector loads of a weight would straddle two cache lines."""

from __future__ import annotations

import numpy as np

from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array

_LINE = 64
_FEWEST_BYTES = 16 << 10


def dense_copy(array: Array) -> Array:
    """In row-major order, and starting on a cache line if it is large."""
    if array.nbytes < _FEWEST_BYTES or array.dtype.hasobject:
        return np.array(array, order="C")
    room = np.empty(array.nbytes + _LINE, np.uint8)
    copy: Array = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % _LINE)
    copy[...] = array
    return copy


def settled(value: Value) -> Value:
    """The data of `value`, placed to be read many times, as a weight is."""
    array = value.data
    if array is None or array.nbytes < _FEWEST_BYTES or (array.flags.c_contiguous and array.ctypes.data % _LINE == 0):
        return value
    return Value(dense_copy(array))
