"""Making tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import (
    AnyTensor,
    Count,
    DTypeLike,
    Integers,
    Number,
    NumericTensor,
    Operand,
    choose,
    float_dtype,
    fresh,
    overwrite,
    require_rank,
    to_values,
)
from jitgraph._core.arithmetic import as_value, to_dim, to_integer, to_value
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.places import Device
from jitgraph._core.scalar import Scalar, is_instance
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.reading import checked_shape, is_float, is_number, shape_and_dtype, single
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.dims import Dim, Shape
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import lapack
from jitgraph.ir.types import BOOL, FLOAT32, FLOAT64, INT64, DType, real_dtype

api = Section("Creation", "jitgraph")


@api
def to_tensor(data: Any, dtype: DTypeLike | None = None, place: Device = None, stop_gradient: bool = True) -> Tensor:
    """A copy of `data`. Python floats get the default dtype and ints int64; NumPy arrays keep their dtype.

    >>> jitgraph.to_tensor([[1, 2]], "float32").shape
    [1, 2]
    """
    return Tensor(data, dtype, place, stop_gradient)


@api.plain
def is_tensor(x: object) -> bool:
    """Whether `x` is a Tensor."""
    return isinstance(x, Tensor)


@api
def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of `x` that gradients flow through, written into `output` if that is given.

    An `output` that is a leaf stays one, unless `x` needs a gradient.
    """
    if isinstance(x, Scalar) and is_instance(x, (int, float)):
        value = ops.reshape(x.value, (1,))
    else:
        value = to_value(np.array([x]) if isinstance(x, int | float) else x)
    if output is None:
        return fresh(value)
    is_leaf = isinstance(output, Tensor) and value_of(output).is_leaf
    follows_x = value.requires_grad and context.grad_enabled
    if is_leaf and follows_x:
        output.stop_gradient = True
    with grad_mode(context.grad_enabled and (follows_x or not is_leaf)):
        return overwrite(output, value, "assign")


@api(method=True)
def clone(x: AnyTensor) -> Tensor:
    """A copy that gradients flow through."""
    return fresh(value_of(x))


def _filled(shape: Shape, fill: object, dtype: DType) -> Tensor:
    return wrap(ops.Broadcast(shape)(single(fill, dtype)))


@api
def full(shape: Integers, fill_value: Operand | str, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor that holds `fill_value` everywhere: of the default float dtype, unless that is a bool or complex."""
    if dtype is None and isinstance(fill_value, complex | np.complexfloating):
        dtype = "complex128"
    is_bool = isinstance(fill_value, bool | np.bool_) or (isinstance(fill_value, Scalar) and fill_value.kind is bool)
    return _filled(checked_shape(shape), fill_value, BOOL if dtype is None and is_bool else float_dtype(dtype))


@api(aliases="empty")
def zeros(shape: Integers, *more: Count | DTypeLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of zeros: `zeros([2, 3], dtype)` or `zeros(2, 3)`."""
    chosen, dtype = shape_and_dtype(shape, more, dtype)
    return _filled(chosen, 0, float_dtype(dtype))


@api
def ones(shape: Integers, *more: Count | DTypeLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of ones: `ones([2, 3], dtype)` or `ones(2, 3)`."""
    chosen, dtype = shape_and_dtype(shape, more, dtype)
    return _filled(chosen, 1, float_dtype(dtype))


@api
def full_like(x: AnyTensor, fill_value: Operand | str, dtype: DTypeLike | None = None) -> Tensor:
    """`fill_value` everywhere, in the shape of `x` and by default its dtype."""
    value = value_of(x)
    return _filled(value.shape, fill_value, value.dtype if dtype is None else to_numpy_dtype(dtype))


@api(aliases="empty_like")
def zeros_like(x: AnyTensor, dtype: DTypeLike | None = None) -> Tensor:
    """Zeros, in the shape of `x` and by default its dtype."""
    return full_like(x, 0, dtype)


@api
def ones_like(x: AnyTensor, dtype: DTypeLike | None = None) -> Tensor:
    """Ones, in the shape of `x` and by default its dtype."""
    return full_like(x, 1, dtype)


@api
def eye(num_rows: Count, num_columns: Count | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """A matrix of `num_rows` by `num_columns`, by default square, with ones on its diagonal and zeros elsewhere."""
    rows, columns = checked_shape([num_rows, num_rows if num_columns is None else num_columns])
    return wrap(lapack.eye(rows, columns, float_dtype(dtype)))


def _integer_count(start: Dim | Value, end: Dim | Value, step: Dim | Value) -> Dim:
    if isinstance(step, int) and step and not isinstance(start, Value) and not isinstance(end, Value):
        return (dims.maximum(end - start if step > 0 else start - end, 0) + abs(step) - 1) // abs(step)
    first, last, stride = (as_value(item) for item in (start, end, step))
    ops.check(ops.not_equal(stride, ops.like(stride, 0)), ValueError, "arange: the step must not be zero")
    span = first - last
    fits = ops.equal(span < 0, first < last) & (span > -(2**63))
    ops.check(fits, ValueError, "arange: the distance from {0} to {1} is too big for int64", first, last)
    return ops.as_dim(-ops.floor_div(span, stride))


@api
def arange(start: Number = 0, end: Number | None = None, step: Number = 1, dtype: DTypeLike | None = None) -> Tensor:
    """start, start + step, ... up to but without `end`: int64, or the default float dtype given a float."""
    given = (0, start, step) if end is None else (start, end, step)
    floats = any(map(is_float, given))
    wanted = INT64 if dtype is None and not floats else float_dtype(dtype)
    wide = FLOAT64 if floats and wanted.kind in "fc" else INT64
    first, last, stride = (single(item, wide) for item in given)
    if wide == INT64:
        count = _integer_count(*[to_integer(wrap(single(x, wide)) if is_float(x) else x) for x in given])
    else:
        narrow = FLOAT64 if real_dtype(wanted) == FLOAT64 else FLOAT32  # as Paddle counts
        steps = ops.ceil((ops.cast(last, narrow) - ops.cast(first, narrow)) / ops.cast(stride, narrow))
        ops.check(ops.abs(steps) < math.inf, ValueError, "arange needs finite ends and a step that is not zero")
        count = ops.as_dim(ops.cast(steps, INT64))
    values = ops.Iota(count, wide)()
    if end is not None or not is_number(step, 1):
        values = values * stride + first
    return wrap(ops.cast(values, wanted))


def _evenly_spaced(start: Number, stop: Number, num: Count) -> Value:
    (count,), first, last = checked_shape([num]), single(start, FLOAT64), single(stop, FLOAT64)
    index, gaps = ops.Iota(count, FLOAT64)(), ops.cast(ops.dim_value(dims.maximum(count - 1, 1)), FLOAT64)
    return ops.where(ops.equal(index, gaps), last, index * ((last - first) / gaps) + first)


@api
def linspace(start: Number, stop: Number, num: Count, dtype: DTypeLike | None = None) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, both included."""
    return wrap(ops.cast(_evenly_spaced(start, stop, num), float_dtype(dtype)))


@api
def logspace(start: Number, stop: Number, num: Count, base: Number = 10.0, dtype: DTypeLike | None = None) -> Tensor:
    """`base` to the powers `linspace(start, stop, num)`."""
    return wrap(ops.cast(ops.pow(single(base, FLOAT64), _evenly_spaced(start, stop, num)), float_dtype(dtype)))


@api
def meshgrid(*args: Tensor | Sequence[Tensor], indexing: str | None = None) -> list[Tensor]:
    """A grid for each vector, with an axis for each. `indexing="xy"` swaps the first two axes."""
    vectors = to_values(args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args, "meshgrid")
    axes = list(range(len(vectors)))
    if choose(indexing, (None, "ij", "xy"), "indexing") == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [require_rank(vectors[axis], "meshgrid", 0, 1).type.size for axis in axes]
    columns = [ops.reshape(x, [x.type.size, *[1] * (len(axes) - axis - 1)]) for x, axis in zip(vectors, axes)]
    return [fresh(ops.broadcast_to(column, shape)) for column in columns]


def _triangle_indices(
    row: Count, col: Count | None, offset: int, dtype: DTypeLike, compare: Callable[[Value, int], Value]
) -> Tensor:
    rows, columns = to_dim(row), to_dim(row if col is None else col)
    found, width = ops.flat_nonzero(compare(lapack.diagonal_offsets(rows, columns), offset)), ops.dim_value(columns)
    return wrap(ops.cast(ops.stack([ops.floor_div(found, width), ops.mod(found, width)]), to_numpy_dtype(dtype)))


@api
def tril_indices(row: Count, col: Count | None = None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The coordinates, as [2, count], of the elements on and below a diagonal of a `row` by `col` matrix."""
    return _triangle_indices(row, col, offset, dtype, operator.le)


@api
def triu_indices(row: Count, col: Count | None = None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The coordinates, as [2, count], of the elements on and above a diagonal of a `row` by `col` matrix."""
    return _triangle_indices(row, col, offset, dtype, operator.ge)


@api(method=True)
def vander(x: NumericTensor, n: Count | None = None, increasing: bool = False) -> Tensor:
    """The powers of the vector `x` below `n`, by default its size, as columns in descending or `increasing` order."""
    vector = require_rank(value_of(x), "vander", 1, 1)
    (count,) = vector.shape if n is None else checked_shape([n])
    powers = ops.cumprod(ops.where(ops.Iota(count)() > 0, ops.unsqueeze(vector, 1), ops.like(vector, 1)), 1)
    return wrap(powers if increasing else ops.flip(powers, 1))
