"""Paddle's data types, and the default one."""

from __future__ import annotations

import builtins
import enum
from typing import TypeAlias

import numpy as np

from jitgraph._core.state import load, store
from jitgraph.ir.types import DTYPES, FLOAT32, DType


class dtype(enum.Enum):
    """The type of a tensor's elements."""

    BOOL = 1
    UINT8 = 2
    INT8 = 3
    INT16 = 5
    INT32 = 7
    INT64 = 9
    FLOAT32 = 10
    FLOAT64 = 11
    COMPLEX64 = 12
    COMPLEX128 = 13
    FLOAT16 = 15

    def __str__(self) -> str:
        return f"paddle.{self.name.lower()}"

    __repr__ = __str__


DTypeLike: TypeAlias = dtype | str | DType | type

PUBLIC: dict[DType, dtype] = {numpy: dtype[numpy.name.upper()] for numpy in DTYPES}
_NUMPY: dict[object, DType] = {
    spelling: numpy for numpy, public in PUBLIC.items() for spelling in (numpy, numpy.name, numpy.type, public)
}
_NUMPY |= {builtins.bool: _NUMPY["bool"], int: _NUMPY["int64"], float: _NUMPY["float64"], complex: _NUMPY["complex128"]}
_NUMPY |= {"float": FLOAT32, "double": _NUMPY["float64"], "int": _NUMPY["int32"], "long": _NUMPY["int64"]}
_NUMPY |= {"cfloat": _NUMPY["complex64"], "cdouble": _NUMPY["complex128"]}


def to_numpy_dtype(spelling: object) -> DType:
    """The NumPy dtype for a `dtype`, a name, or a NumPy or Python type."""
    try:
        return _NUMPY[spelling]
    except (KeyError, TypeError):
        shown = spelling.name if isinstance(spelling, np.dtype) else spelling
        raise TypeError(f"unsupported dtype {shown!r}; choose from {', '.join(d.name for d in DTYPES)}") from None


class _Defaults:
    float_dtype: DType = FLOAT32


defaults = _Defaults()


def default_float() -> DType:
    result: DType = load(defaults, "float_dtype")
    return result


def get_default_dtype() -> str:
    """The name of the dtype that floats get when none is given."""
    return default_float().name


def set_default_dtype(d: DTypeLike) -> None:
    """Make `d` the dtype that floats get when none is given."""
    chosen = to_numpy_dtype(d)
    if chosen.kind != "f":
        raise TypeError(f"the default dtype must be float16, float32 or float64, but got {chosen.name}")
    store(defaults, "float_dtype", chosen)
