"""Reading the arguments that are one number or a shape."""

from __future__ import annotations

from typing import Any

import numpy as np

from jitgraph._arguments import DTypeLike, spread
from jitgraph._core.arithmetic import number_as, to_shape, to_value
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Shape
from jitgraph.ir.graph import Value
from jitgraph.ir.types import DType, ShapeError


def is_number(item: object, number: float) -> bool:
    """Whether `item` is this very Python number, and so needs no op."""
    return isinstance(item, int | float) and item == number


def is_float(number: object) -> bool:
    """Whether a Python number, staged number or tensor is a float."""
    if isinstance(number, Scalar):
        return number.kind is float
    return to_value(number).dtype.kind == "f" if isinstance(number, Tensor) else isinstance(number, float | np.floating)


def single(number: object, dtype: DType) -> Value:
    """A number, or a tensor of one element, as a scalar without a gradient."""
    value = number_as(float(number) if isinstance(number, str) else number, dtype)
    if value.rank and dims.differ(value.type.size, 1):
        raise ShapeError(f"expected one number, but got {value.type}")
    value = ops.reshape(value, ())
    return ops.stop_gradient(value) if isinstance(number, Tensor) else value


def checked_shape(shape: object) -> Shape:
    """`to_shape`, where no size may be negative."""
    chosen = to_shape(shape)
    if any(isinstance(size, int) and size < 0 for size in chosen):
        raise ShapeError(f"sizes must not be negative, but got {list(chosen)}")
    return chosen


def shape_and_dtype(shape: object, more: tuple[Any, ...], dtype: DTypeLike | None) -> tuple[Shape, Any]:
    """The shape and dtype in `f([2, 3], dtype)` or `f(2, 3, dtype=dtype)`."""
    if more and not isinstance(more[0], int | np.integer | Scalar | Tensor):
        if dtype is not None or len(more) > 2:
            raise TypeError("expected a shape, a dtype and a name at most")
        return checked_shape(shape), more[0]
    return checked_shape(spread(shape, more)), dtype
