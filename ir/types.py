"""Tensor types, and the errors that type inference raises."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jitgraph.ir.dims import Dim, Shape, product

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]

BOOL, UINT8, INT8, INT16, INT32, INT64, FLOAT16, FLOAT32, FLOAT64 = REAL_DTYPES = tuple[DType, ...](
    map(np.dtype, ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"))
)
COMPLEX64, COMPLEX128 = np.dtype("complex64"), np.dtype("complex128")
DTYPES: tuple[DType, ...] = (*REAL_DTYPES, COMPLEX64, COMPLEX128)

# Sets of dtypes, as NumPy kind letters.
FLOATS, INEXACT, INTEGERS, BITS = "f", "fc", "iu", "biu"
REAL_NUMBERS, NUMBERS, REALS, ANY = "fiu", "fiuc", "bfiu", "bfiuc"


class ShapeError(ValueError):
    """An op does not accept the shapes of its operands."""


class CompileError(Exception):
    """A program that runs eagerly cannot be compiled without changing its meaning."""


class TensorType(NamedTuple):
    dtype: DType
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def is_static(self) -> bool:
        return all(isinstance(dim, int) for dim in self.shape)

    def with_shape(self, shape: Iterable[Dim]) -> TensorType:
        return TensorType(self.dtype, tuple(shape))

    def with_dtype(self, dtype: DType) -> TensorType:
        return TensorType(dtype, self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"


def extent_type(size: Dim) -> TensorType:
    """The type of a value that holds no data, and exists to bind `size`."""
    return TensorType(BOOL, (size, 0))


def real_dtype(dtype: DType) -> DType:
    """The dtype of each part of a complex number; any other dtype stays."""
    return dtype if dtype.kind != "c" else FLOAT32 if dtype == COMPLEX64 else FLOAT64


def complex_dtype(*dtypes: DType) -> DType:
    """The narrowest complex dtype that is as precise as the inexact ones among `dtypes`."""
    return COMPLEX128 if FLOAT64 in dtypes or COMPLEX128 in dtypes else COMPLEX64


def common_dtype(op: str, types: Iterable[TensorType], kinds: str = ANY) -> DType:
    """The dtype that all `types` have, which must be of one of `kinds`."""
    first, *rest = types
    for other in rest:
        if other.dtype != first.dtype:
            raise TypeError(f"{op}: operands must have one dtype, but got {first} and {other}")
    if first.dtype.kind not in kinds:
        raise TypeError(f"{op} is not defined for {first.dtype.name} tensors")
    return first.dtype


def require_axis(op: str, axis: int, x: TensorType) -> None:
    if not 0 <= axis < x.rank:
        raise ShapeError(f"{op}: {x} has no axis {axis}")


def replace_axis(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
