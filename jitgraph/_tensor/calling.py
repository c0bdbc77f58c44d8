"""The calling conventions that all tensor functions share, and the reading of their common arguments."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from jitgraph._core import storage
from jitgraph._core.arithmetic import to_value
from jitgraph._core.dtypes import default_float, to_numpy_dtype
from jitgraph._core.places import require_cpu
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import DType, ShapeError

Result = TypeVar("Result")

# Paddle also takes PyTorch's keywords. Each stands for the first of these that the function has.
_ALIASES = {
    "input": ("x", "arr", "values"),
    "other": ("y",),
    "tensor": ("y",),
    "tensors": ("x",),
    "obj": ("x",),
    "A": ("x",),
    "B": ("y",),
    "mat2": ("y",),
    "vec2": ("y",),
    "exponent": ("y",),
    "source": ("value",),
    "boundaries": ("sorted_sequence",),
    "dim": ("axis",),
    "dimension": ("axis",),
    "axis": ("dim",),
    "dims": ("axis", "repeat_times", "axes"),
    "dim1": ("axis1",),
    "dim2": ("axis2",),
    "start_dim": ("start_axis",),
    "end_dim": ("stop_axis",),
    "keepdims": ("keepdim",),
    "size": ("shape", "shape_or_dtype"),
    "sizes": ("shape",),
    "dtype": ("shape_or_dtype",),
    "ord": ("p",),
    "n": ("num_rows",),
    "m": ("num_columns",),
    "end": ("stop",),
    "steps": ("num",),
    "from": ("min",),
    "to": ("max",),
    "lambd": ("lam",),
    "eps": ("epsilon",),
    "target": ("label",),
}
_COMMON = ("name", "out", "device", "requires_grad", "pin_memory")


def function(body: Callable[..., Result]) -> Callable[..., Result]:
    """Give `body` Paddle's keyword aliases, and the keywords `name`, `out`, `device` and `requires_grad`."""
    code = body.__code__
    own = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    variadic = bool(code.co_flags & 4)  # CO_VARARGS
    most = 2**31 if variadic else code.co_argcount

    @functools.wraps(body)
    def call(*args: Any, **kwargs: Any) -> Result:
        if len(args) <= most and (not kwargs or own.issuperset(kwargs)):
            return body(*args, **kwargs)
        if len(args) == most + 1 and isinstance(args[-1], str | None):
            args, kwargs["name"] = args[:-1], args[-1]
        common = {key: kwargs.pop(key) for key in _COMMON if key in kwargs and key not in own}
        for key in [key for key in kwargs if key not in own]:
            if (meant := next((name for name in _ALIASES.get(key, ()) if name in own), None)) is not None:
                if meant in kwargs:
                    raise ValueError(f"{body.__name__} got both `{meant}` and its alias `{key}`")
                kwargs[meant] = kwargs.pop(key)
        require_cpu(common.pop("device", None))
        if common.pop("pin_memory", False):
            raise ValueError("pin_memory=True needs a GPU, and jitgraph runs on the CPU only")
        result: Result = _deliver(body(*args, **kwargs), **common)
        return result

    return call


def _deliver(result: Any, name: str | None = None, out: Any = None, requires_grad: bool = False) -> Any:
    if out is not None and isinstance(result, tuple):
        for part, place in zip(result, out, strict=True):
            overwrite(place, value_of(part), "`out`")
    elif out is not None:
        result = overwrite(out, value_of(result), "`out`")
    if requires_grad:
        result.stop_gradient = False
    if name is not None and isinstance(result, Tensor):
        result.name = name
    return result


def method(body: Callable[..., Result]) -> Callable[..., Result]:
    """A `function` that is also a method of Tensor."""
    call = function(body)
    setattr(Tensor, body.__name__, call)
    return call


def overwrite(tensor: Tensor, value: Value, what: str) -> Tensor:
    """Make `tensor` hold `value`. With another shape or dtype, it stops sharing memory with its views."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{what} must be a tensor, but got {type(tensor).__name__}")
    if value_of(tensor).type == value.type:
        return storage.write_in_place(tensor, lambda _: value, what)
    return storage.rebind(tensor, value, what)


def as_tensor(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else wrap(to_value(x))


def to_values(tensors: Any, what: str) -> list[Value]:
    """A list or tuple of at least one tensor, all of one dtype."""
    if not isinstance(tensors, list | tuple) or not tensors:
        raise ValueError(f"{what} takes a list or tuple of at least one tensor, but got {type(tensors).__name__}")
    values = [to_value(tensor) for tensor in tensors]
    for value in values:
        if value.dtype != values[0].dtype:
            raise ValueError(f"{what} needs tensors of one dtype, but got {values[0].type} and {value.type}")
    return values


def require_kind(x: Value, kinds: str, what: str) -> Value:
    """NumPy accepts more dtypes than the ops do, and eager mode must refuse what compiled code would."""
    if x.dtype.kind not in kinds:
        raise TypeError(f"{what} is not defined for {x.dtype.name} tensors")
    return x


def require_rank(x: Value, what: str, least: int, most: int | None = None) -> Value:
    if x.rank < least or (most is not None and x.rank > most):
        wanted = f"at least {least}" if most is None else least if least == most else f"{least} to {most}"
        raise ShapeError(f"{what} needs a tensor of rank {wanted}, but got {x.type}")
    return x


def choose(option: Any, choices: tuple[Any, ...], what: str) -> Any:
    if option not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, but got {option!r}")
    return option


def float_dtype(dtype: Any) -> DType:
    return default_float() if dtype is None else to_numpy_dtype(dtype)


def index_dtype(dtype: Any) -> DType:
    return to_numpy_dtype(choose(to_numpy_dtype(dtype).name, ("int32", "int64"), "the dtype of indices"))


def as_list(items: Any) -> list[Any]:
    """One item, or a sequence, array or tensor of them."""
    if isinstance(items, list | tuple | range) or (isinstance(items, Tensor | np.ndarray) and items.ndim):
        return list(items)
    return [items]


def spread(first: Any, more: tuple[Any, ...]) -> list[Any]:
    """Sizes or axes, given as one sequence or as separate arguments."""
    return [first, *more] if more else as_list(first)


def to_axis(axis: Any, rank: int) -> int:
    """A non-negative axis. A 0-d tensor accepts 0 and -1."""
    axis, limit = operator.index(axis), rank or 1
    if not -limit <= axis < limit:
        raise ShapeError(f"axis {axis} is out of range for a tensor of rank {rank}")
    return int(axis % limit)


def to_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """The sorted axes of a reduction; None and [] mean all of them."""
    if axis is not None and type(axis) is not int:
        axis = [operator.index(item) for item in as_list(axis)] or None
    return ops.normalize_axes(axis, rank)


def flat(x: Value) -> Value:
    return ops.reshape(x, [x.type.size])


def along(x: Any, axis: Any) -> tuple[Value, int]:
    """`x` and an axis that it has: with no axis, or no axes, it is flattened."""
    value = to_value(x)
    chosen = 0 if axis is None else to_axis(axis, value.rank)
    return flat(value) if axis is None or not value.rank else value, chosen


def fresh(value: Value) -> Tensor:
    """`value` as a new tensor, where another tensor may hold that very value."""
    return wrap(ops.identity(value))


def common_shape(what: str, *values: Value) -> list[Value]:
    shape = ops.broadcast_shapes(what, [value.type for value in values])
    return [ops.broadcast_to(value, shape) for value in values]
