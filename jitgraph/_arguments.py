"""What public functions accept, and how they read it.

A parameter of an `@api` function that is annotated with one of the `Annotated` types here, or with a `Literal`, is
converted and checked before the function runs. Eager ops skip type inference, so this is where eager mode refuses the
dtypes that compiled code would. The plain aliases only tell type checkers what a function reads by itself.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import numpy as np

from jitgraph._core import dtypes, storage
from jitgraph._core.arithmetic import to_float, to_value
from jitgraph._core.dtypes import default_float, to_numpy_dtype
from jitgraph._core.state import expect
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array, DType, ShapeError

Option = TypeVar("Option")


@dataclass(frozen=True)
class Kinds:
    """Reads a tensor, array, list or number as a tensor whose dtype is of one of these NumPy kinds.

    Those of the kinds `to_float` are first cast to the default float dtype.
    """

    kinds: str
    to_float: str = ""

    def __call__(self, given: object, function: str, parameter: str) -> Tensor:
        try:
            tensor = as_tensor(given)
        except TypeError as error:
            raise TypeError(f"{function} takes a tensor as `{parameter}`: {error}") from None
        value = value_of(tensor)
        if value.dtype.kind in self.to_float:
            return wrap(to_float(value))
        require_kind(value, self.kinds, function, parameter)
        return tensor


@dataclass(frozen=True)
class Choices:
    """Reads one of a few options."""

    options: tuple[object, ...]

    def __call__(self, given: Option, function: str, parameter: str) -> Option:
        return choose(given, self.options, f"the {parameter} of {function}")


def read_integer(given: Any, function: str, parameter: str) -> int:
    """A Python or NumPy integer, or an integer tensor of one element."""
    try:
        return operator.index(given)
    except TypeError:
        raise TypeError(f"{function} takes an integer as `{parameter}`, but got {type(given).__name__}") from None


Reader: TypeAlias = Callable[[Any, str, str], Any]

AnyTensor: TypeAlias = Annotated[Tensor, Kinds("bfiuc")]
RealTensor: TypeAlias = Annotated[Tensor, Kinds("bfiu")]
NumericTensor: TypeAlias = Annotated[Tensor, Kinds("fiuc")]
RealNumericTensor: TypeAlias = Annotated[Tensor, Kinds("fiu")]
InexactTensor: TypeAlias = Annotated[Tensor, Kinds("fc")]
FloatTensor: TypeAlias = Annotated[Tensor, Kinds("f")]
ComplexTensor: TypeAlias = Annotated[Tensor, Kinds("c")]
IntegerTensor: TypeAlias = Annotated[Tensor, Kinds("iu")]
BitsTensor: TypeAlias = Annotated[Tensor, Kinds("biu")]
AsFloat: TypeAlias = Annotated[Tensor, Kinds("f", to_float="biu")]
AsInexact: TypeAlias = Annotated[Tensor, Kinds("fc", to_float="biu")]
Integer: TypeAlias = Annotated[int, read_integer]
Axis: TypeAlias = Integer
Reduction: TypeAlias = Literal["mean", "sum", "none"]

Operand: TypeAlias = Tensor | Array | complex  # `promote` reads these in pairs
Number: TypeAlias = float | Tensor
Count: TypeAlias = int | Tensor  # which compiled code may learn only as it runs
Integers: TypeAlias = Count | Sequence[Count]
DTypeLike: TypeAlias = dtypes.DTypeLike
Numbers: TypeAlias = Number | Array | Sequence[Number]

_KIND_NAMES = {"b": "bool", "i": "integer", "f": "float", "c": "complex"}
_CHANNELS_FIRST, _CHANNELS_LAST = ("NC", "NCL", "NCW", "NCHW", "NCDHW"), ("NLC", "NWC", "NHWC", "NDHWC")


def as_tensor(x: object) -> Tensor:
    return x if isinstance(x, Tensor) else wrap(to_value(x))


def to_values(tensors: object, what: str) -> list[Value]:
    """A list or tuple of at least one tensor, all of one dtype."""
    if not isinstance(tensors, list | tuple) or not tensors:
        raise ValueError(f"{what} takes a list or tuple of at least one tensor, but got {type(tensors).__name__}")
    values = [to_value(tensor) for tensor in tensors]
    for value in values:
        if value.dtype != values[0].dtype:
            raise ValueError(f"{what} needs tensors of one dtype, but got {values[0].type} and {value.type}")
    return values


def matching(tensor: object, first: Value, what: str) -> Value:
    """The value of a tensor that must have the dtype of `first`."""
    value = value_of(tensor) if isinstance(tensor, Tensor) else to_value(tensor)
    if value.dtype != first.dtype:
        raise ValueError(f"{what}: {first.type} and {value.type} must have one dtype; cast one with astype")
    return value


def require_kind(x: Value, kinds: str, what: str, parameter: str = "") -> Value:
    """`x`, whose dtype must be of one of the NumPy `kinds`."""
    if x.dtype.kind not in kinds:
        wanted = " or ".join(name for kind, name in _KIND_NAMES.items() if kind in kinds)
        place = f" as `{parameter}`" if parameter else ""
        raise TypeError(f"{what} is not defined for {x.dtype.name} tensors: it takes {wanted} tensors{place}")
    return x


def require_rank(x: Value, what: str, least: int, most: int | None = None) -> Value:
    """`x`, which must have from `least` to `most` axes."""
    if x.rank < least or (most is not None and x.rank > most):
        wanted = f"at least {least}" if most is None else least if least == most else f"{least} to {most}"
        raise ShapeError(f"{what} needs a tensor of rank {wanted}, but got {x.type}")
    return x


def choose(option: Option, choices: tuple[object, ...], what: str) -> Option:
    """`option`, which must be one of `choices`."""
    if option not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, but got {option!r}")
    return option


def positive(**sizes: Any) -> None:
    for name, size in sizes.items():
        if not size > 0:
            raise ValueError(f"{name} must be positive, but got {size}")


def float_dtype(dtype: DTypeLike | None) -> DType:
    return default_float() if dtype is None else to_numpy_dtype(dtype)


def index_dtype(dtype: DTypeLike) -> DType:
    return to_numpy_dtype(choose(to_numpy_dtype(dtype).name, ("int32", "int64"), "the dtype of indices"))


def as_list(items: Any) -> list[Any]:
    """One item, or a sequence, array or tensor of them."""
    if isinstance(items, list | tuple | range) or (isinstance(items, Tensor | np.ndarray) and items.ndim):
        return list(items)
    return [items]


def spread(first: Any, more: tuple[Any, ...]) -> list[Any]:
    """Sizes or axes, given as one sequence or as separate arguments."""
    return [first, *more] if more else as_list(first)


def to_axis(axis: Count, rank: int) -> int:
    """A non-negative axis. A 0-d tensor accepts 0 and -1."""
    chosen, limit = operator.index(axis), rank or 1
    if not -limit <= chosen < limit:
        raise ShapeError(f"axis {chosen} is out of range for a tensor of rank {rank}")
    return chosen % limit


def to_axes(axis: Integers | None, rank: int) -> tuple[int, ...]:
    """The sorted axes of a reduction; None and [] mean all of them."""
    if axis is not None and type(axis) is not int:
        axis = [operator.index(item) for item in as_list(axis)] or None
    return ops.normalize_axes(axis, rank)


def along(x: Tensor, axis: Count | None) -> tuple[Value, int]:
    """The value of `x` and an axis that it has: with no axis, or no axes, it is flattened."""
    value = value_of(x)
    chosen = 0 if axis is None else to_axis(axis, value.rank)
    return flat(value) if axis is None or not value.rank else value, chosen


def channel_axis(data_format: str, x: Value, what: str) -> int:
    """Where `data_format` puts the channels of `x`."""
    if x.rank < 2:
        raise ShapeError(f"{what} takes a tensor with a batch and a channel axis, but got {x.type}")
    return 1 if choose(data_format, _CHANNELS_FIRST + _CHANNELS_LAST, "data_format") in _CHANNELS_FIRST else x.rank - 1


def per_channel(tensor: object, x: Value, axis: int, what: str) -> Value:
    """A vector with an element for each position along `axis` of `x`, shaped to broadcast against it."""
    vector = matching(tensor, x, what)
    if vector.shape != (x.shape[axis],):
        vector = ops.conform(vector, [x.shape[axis]], f"{what} of {x.type}")
    return ops.reshape(vector, (*vector.shape, *[1] * (x.rank - axis - 1)))


def is_single(size: dims.Dim, what: str) -> bool:
    """Whether a size is 1, where that changes what an argument means. `what` says in words that it is."""
    return happen_to_match((size,), (1,), what)


def flat(x: Value) -> Value:
    return ops.reshape(x, [x.type.size])


def common_shape(what: str, *values: Value) -> list[Value]:
    shape = ops.broadcast_shapes(what, [value.type for value in values])
    return [ops.broadcast_to(value, shape) for value in values]


def happen_to_match(a: dims.Shape, b: dims.Shape, what: str) -> bool:
    """`a == b`, where that changes the rank of a result. Open sizes are expected to differ; `what` says they do not."""
    if len(a) != len(b):
        return False
    unlike = [(x, y) for x, y in zip(a, b) if x != y]
    if not unlike or any(type(x) is type(y) is int or dims.differ(x, y) for x, y in unlike):
        return not unlike
    differ = functools.reduce(ops.or_, [ops.not_equal(ops.dim_value(x), ops.dim_value(y)) for x, y in unlike])
    if not expect(differ, what):
        return True
    ops.check(differ, ShapeError, f"{what}, which a saved program with open sizes cannot take")
    return False


def fresh(value: Value) -> Tensor:
    """`value` as a new tensor, where another tensor may hold that very value."""
    return wrap(ops.identity(value))


def overwrite(tensor: Tensor, value: Value, what: str) -> Tensor:
    """Make an output argument hold `value`. With another shape or dtype, it stops sharing memory with its views."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{what} must be a tensor, but got {type(tensor).__name__}")
    if value_of(tensor).type == value.type:
        return storage.write_in_place(tensor, lambda _: value, what)
    return storage.rebind(tensor, value, what)
