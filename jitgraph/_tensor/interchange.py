"""How tensors meet the rest of Python: printing, NumPy, DLPack, pickle and copy."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from jitgraph._api import Section
from jitgraph._core.names import unique_name
from jitgraph._core.state import concrete, load
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir.types import Array

api = Section("Printing and interchange", "jitgraph")

_DLPACK_CPU = (1, 0)
_print_options: dict[str, Any] = {"precision": 8, "threshold": 1000, "edgeitems": 3, "max_line_width": 80}


@api.plain
def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Set how tensors print: with `precision` digits, with exponents if `sci_mode`, and in lines of `linewidth`.

    Of one with more than `threshold` elements, only `edgeitems` show at each end of an axis.
    """
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "max_line_width": linewidth}
    _print_options.update((key, int(item)) for key, item in given.items() if item is not None)
    if sci_mode is not None:
        notation = {"float_kind": lambda number: f"{number:.{_print_options['precision']}e}"}
        _print_options.update(formatter=notation if sci_mode else None, suppress_small=not sci_mode)


def describe(x: Tensor) -> str:
    array, indent = concrete(value_of(x), "`repr`"), " " * len("Tensor(")
    data = np.array2string(array, separator=", ", prefix=indent, **_print_options)
    head = f"shape={list(array.shape)}, dtype={array.dtype.name}, place=Place(cpu), stop_gradient={x.stop_gradient}"
    title = "Parameter containing:\n" if hasattr(x, "trainable") else ""
    return f"{title}Tensor({head},\n{indent}{data})"


def to_array(x: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    """A copy, as others may hold the same array; with `copy=False`, a read-only view."""
    array = concrete(value_of(x), "conversion to a NumPy array")
    if copy is not False:
        return np.array(array, dtype, order="C")
    view = np.asarray(array, dtype, copy=False).view()
    view.flags.writeable = False
    return view


def call_numpy(x: Tensor, func: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """NumPy's functions see arrays, unless that would drop a gradient: then `np.sum(x)` is `x.sum()`."""

    def convert(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(convert, item))
        return to_array(item, copy=False) if isinstance(item, Tensor) and not value_of(item).requires_grad else item

    # The wrapped function is the one that does not dispatch again.
    result = getattr(func, "__wrapped__", func)(*convert(args), **{key: convert(item) for key, item in kwargs.items()})
    return result.copy() if isinstance(result, np.ndarray) and not result.flags.writeable else result


@api.plain
def to_dlpack(x: Tensor, **options: Any) -> Any:
    """A DLPack capsule that holds a copy of the data. Of DLPack's `options`, `copy=False` is an error."""
    # Other tensors may hold the same array, and PyTorch writes to one that is marked read-only.
    if options.get("copy") is False:
        raise BufferError("to_dlpack must copy: a tensor does not share memory with other libraries")
    return to_array(x).__dlpack__(**options)


def dlpack_device(x: object) -> tuple[int, int]:
    return _DLPACK_CPU


class _Capsule:
    """A bare DLPack capsule, as the exporter that NumPy expects."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    __dlpack_device__ = dlpack_device


@api
def from_dlpack(dlpack: Any, *, copy: bool | None = None) -> Tensor:
    """A copy of `dlpack`, which is an object with `__dlpack__` or a capsule. `copy=False` is an error."""
    if copy is False:
        raise BufferError("from_dlpack must copy: a tensor does not share memory with other libraries")
    return Tensor(np.from_dlpack(dlpack if hasattr(dlpack, "__dlpack__") else _Capsule(dlpack)))


def _own_attributes(x: Tensor) -> dict[str, Any]:
    """What the user or a subclass added. Views, hooks and the gradient stay behind."""
    return {key: item for key, item in vars(x).items() if key not in ("_value", "_heir") and not hasattr(Tensor, key)}


def restore(kind: type[Tensor], data: Any, stop_gradient: bool, name: str | None) -> Tensor:
    """Pickles name this function, so it must keep its place and its parameters."""
    tensor = object.__new__(kind)
    Tensor.__init__(tensor, data, stop_gradient=stop_gradient)
    tensor._name = name
    return tensor


def reduce_for_pickle(x: Tensor) -> tuple[Any, ...]:
    return restore, (type(x), x.numpy(), x.stop_gradient, x._name), _own_attributes(x) or None


def duplicate(x: Tensor, memo: dict[int, Any] | None = None) -> Tensor:
    """A new leaf with the same data. It gets a name of its own, since optimizers key their state by name."""
    name = load(x, "_name")
    twin = restore(type(x), x, x.stop_gradient, name and unique_name(name, "_deepcopy", series="_deepcopy"))
    if memo is not None:
        memo[id(x)] = twin
    vars(twin).update(_own_attributes(x) if memo is None else copy.deepcopy(_own_attributes(x), memo))
    return twin
