"""What users pass where a tensor or a size is expected, Paddle's type promotion, and the binary operators."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph._core.alignment import dense_copy
from jitgraph._core.dtypes import PUBLIC, DTypeLike, default_float, to_numpy_dtype
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.types import BOOL, FLOAT16, FLOAT32, FLOAT64, INEXACT, INT64, INTEGERS, DType, complex_dtype

_LEVELS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_NUMBERS = (int, float, complex, np.generic, Scalar)


def is_operand(item: object) -> bool:
    return isinstance(item, (Tensor, *_NUMBERS, np.ndarray))


def _holds(data: object, kinds: tuple[type, ...]) -> bool:
    if isinstance(data, list | tuple):
        return any(isinstance(item, kinds) or _holds(item, kinds) for item in data if type(item) is not float)
    return False


def _default_dtype(like: DType) -> DType:
    """For Python numbers of this kind, and for lists of any numbers."""
    return {"f": default_float(), "c": complex_dtype(default_float()), "b": BOOL}.get(like.kind, INT64)


def _holding(given: DType, wanted: DType) -> DType:
    """`wanted`. Only a cast that the user asks for drops an imaginary part."""
    if given.kind == "c" and wanted.kind not in "bc":
        raise TypeError(f"{wanted.name} cannot hold a complex number; take its real part first")
    return wanted


def to_value(data: object, dtype: DTypeLike | None = None) -> Value:
    """A tensor's own value, or a copy of an array, a number or nested lists of them, typed as by `to_tensor`."""
    if isinstance(data, Tensor):
        value = value_of(data)
        return value if dtype is None else ops.cast(value, _holding(value.dtype, to_numpy_dtype(dtype)))
    wanted = None if dtype is None else to_numpy_dtype(dtype)
    if isinstance(data, Scalar):
        value = data.value
        if wanted is None and data.numpy_type:
            wanted = to_numpy_dtype(np.dtype(data.numpy_type))
        elif wanted is None and data.kind is float:
            wanted = default_float()
    elif isinstance(data, list | tuple) and _holds(data, (Tensor, Scalar)):
        items = [to_value(item, wanted) for item in data]
        widest = max((item.dtype for item in items), key=lambda dtype: (_LEVELS[dtype.kind], dtype.itemsize))
        widest = complex_dtype(*(item.dtype for item in items)) if widest.kind == "c" else widest
        if wanted is None and not _holds(data, (Tensor,)):
            widest = _default_dtype(widest)
        value = ops.stack([ops.cast(item, widest) for item in items])
    else:
        array = dense_copy(data) if type(data) is np.ndarray else np.array(data, order="C")
        if array.dtype.kind not in _LEVELS:
            raise TypeError(f"cannot make a tensor from {type(data).__name__}, which NumPy reads as {array.dtype}")
        if wanted is None and not isinstance(data, np.ndarray | np.generic) and not hasattr(data, "__array__"):
            wanted = _default_dtype(array.dtype)
        native = array.dtype.newbyteorder("=")
        wanted = to_numpy_dtype(native) if wanted is None else _holding(native, wanted)
        if wanted.kind in INTEGERS and native.kind == "f" and not isinstance(data, np.ndarray):
            return ops.cast(ops.constant(array.astype(FLOAT64)), wanted)  # NumPy leaves NaN to the processor
        with np.errstate(all="ignore"):
            return ops.constant(array.astype(wanted, copy=False))
    return value if wanted is None else ops.cast(value, wanted)


def to_float(value: Value) -> Value:
    """`value`, cast to the default float dtype unless it has a float or complex one."""
    return value if value.dtype.kind in INEXACT else ops.cast(value, default_float())


def widened(value: Value) -> Value:
    """`value`, cast to float32 if it is float16, in which intermediate results overflow early."""
    return ops.cast(value, FLOAT32) if value.dtype == FLOAT16 else value


def number_as(number: object, dtype: DType) -> Value:
    """A Python number, staged number, array or tensor as a value of `dtype`."""
    if dtype.kind in INTEGERS and isinstance(number, float | np.floating):  # one out of range saturates, as in a cast
        return ops.cast(scalar(float(number), FLOAT64), dtype)
    if isinstance(number, int | float) or (type(number) is complex and dtype.kind == "c"):
        return scalar(number, dtype)
    return ops.cast(number.value, dtype) if isinstance(number, Scalar) else to_value(number, dtype)


def _with_number(x: Value, number: object) -> tuple[Value, Value]:
    """A number keeps the tensor's dtype, unless its kind is higher."""
    if isinstance(number, np.generic):
        number = number.item()
    if isinstance(number, complex):
        x = ops.cast(x, complex_dtype(to_float(x).dtype))
    elif x.dtype.kind not in INEXACT:
        kind = number.kind if isinstance(number, Scalar) else type(number)
        if issubclass(kind, float):
            x = to_float(x)
        elif x.dtype == BOOL and kind is not bool:
            x = ops.cast(x, INT64)
    return x, number_as(number, x.dtype)


def promote_values(a: Value, b: Value, op: str) -> tuple[Value, Value]:
    if a.dtype == b.dtype:
        return a, b
    if "c" in (a.dtype.kind, b.dtype.kind):
        dtype = complex_dtype(a.dtype, b.dtype)
        return ops.cast(a, dtype), ops.cast(b, dtype)
    if a.rank and b.rank and not a.dtype.kind == b.dtype.kind == "f":
        raise TypeError(f"{op}: {a.type} and {b.type} have different dtypes; cast one with astype")
    # A 0-d float beside a float tensor with axes acts as a number.
    dtype = max(
        (a, b), key=lambda x: (_LEVELS[x.dtype.kind], x.dtype.kind == "f" and x.rank > 0, x.dtype.itemsize)
    ).dtype
    return ops.cast(a, dtype), ops.cast(b, dtype)


def promote(a: object, b: object, op: str) -> tuple[Value, Value]:
    """Two tensors, arrays or numbers as values of one dtype."""
    if isinstance(b, _NUMBERS):
        return _with_number(to_value(a), b)
    if isinstance(a, _NUMBERS):
        return _with_number(to_value(b), a)[::-1]
    if not (is_operand(a) and is_operand(b)):
        raise TypeError(f"{op} takes tensors or numbers, but got {type(a).__name__} and {type(b).__name__}")
    return promote_values(to_value(a), to_value(b), op)


def _binary(
    name: str, op: Callable[[Value, Value], Value], on_bool: Callable[[Value, Value], Value] | None = None
) -> Callable[[object, object], Tensor]:
    def apply(x: object, y: object) -> Tensor:
        a, b = promote(x, y, name)
        return wrap(on_bool(a, b) if on_bool is not None and a.dtype == BOOL else op(a, b))

    return apply


def _numeric(name: str, op: Callable[[Value, Value], Value]) -> Callable[[object, object], Tensor]:
    """NumPy would accept bools, which compiled code refuses."""

    def refuse(a: Value, b: Value) -> Value:
        raise TypeError(f"{name} is not defined for bool tensors")

    return _binary(name, op, refuse)


add = _binary("add", ops.add, ops.or_)
subtract = _numeric("subtract", ops.sub)
multiply = _binary("multiply", ops.mul, ops.and_)
divide = _binary("divide", lambda a, b: to_float(a) / to_float(b))
floor_divide = _numeric("floor_divide", ops.floor_divide)
remainder = _numeric("remainder", ops.remainder)
matmul = _numeric("matmul", ops.matmul)
bitwise_and = _binary("bitwise_and", ops.and_)
bitwise_or = _binary("bitwise_or", ops.or_)
bitwise_xor = _binary("bitwise_xor", ops.xor)
less = _binary("less_than", ops.less)
less_equal = _binary("less_equal", ops.less_equal)
equal = _binary("equal", ops.equal)
not_equal = _binary("not_equal", ops.not_equal)


def power(x: object, y: object) -> Tensor:
    base, exponent = promote(x, y, "pow")
    if base.dtype == BOOL:
        raise TypeError("pow is not defined for bool tensors")
    return wrap(ops.power(base, y) if isinstance(y, int | float) else ops.pow(base, exponent))


def to_integer(item: Any) -> Dim | Value:
    """An int, a staged int or an integer tensor of one element: as a size if it is one, else an int64 scalar."""
    if isinstance(item, Scalar) and item.dim is not None:
        return item.dim
    if not isinstance(item, Scalar | Tensor):
        return operator.index(item)
    value = to_value(item)
    if value.dtype.kind not in "b" + INTEGERS or (value.type.size != 1 and dims.differ(value.type.size, 1)):
        raise TypeError(f"expected an integer, but got {PUBLIC[value.dtype]} of shape {list(value.shape)}")
    if value.type.size != 1:
        ops.check_equal(value.type.size, 1, "expected an integer, but got {0} of them", TypeError)
    value = ops.stop_gradient(ops.cast(ops.reshape(value, ()), INT64))
    known = ops.known_dim(value)
    return value if known is None else known


def to_dim(item: Any) -> Dim:
    """A size given by the user. A negative one is passed on if it is known now, and raises at run time if not."""
    size = item if type(item) is int else to_integer(item)
    if isinstance(size, int) or (isinstance(size, dims.SymDim) and dims.at_most(0, size)):
        return size
    value = as_value(size)
    ops.check(value >= 0, ValueError, "a size computed at run time must not be negative, but is {0}", value)
    return ops.as_dim(value) if isinstance(size, Value) else size


def to_dim_or(size: Dim | Value, rest: Dim | Value) -> Dim:
    """`to_dim` of what `to_integer` gave, where a -1 that only a run knows stands for `rest`."""
    if isinstance(size, Value):
        size = ops.where(ops.equal(size, ops.like(size, -1)), as_value(rest), size)
    return to_dim(size if isinstance(size, int) else Scalar(size))


def as_value(size: Dim | Value) -> Value:
    return size if isinstance(size, Value) else ops.dim_value(size)


def to_shape(shape: Any, read: Callable[[Any], Dim] = to_dim) -> tuple[Dim, ...]:
    """A shape given as one size, a sequence of sizes, or an integer tensor."""
    if isinstance(shape, Tensor) and shape.ndim:
        return tuple(map(read, shape))
    if isinstance(shape, int | np.integer | Scalar | Tensor):
        return (read(shape),)
    return tuple(map(read, shape))
