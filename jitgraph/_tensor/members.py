"""The attributes of Tensor that are not the method form of a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jitgraph._core import storage
from jitgraph._core.arithmetic import to_value
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.places import CPUPlace, require_cpu
from jitgraph._core.tensor import Tensor, value_of
from jitgraph._tensor import creation, in_place, interchange, shapes
from jitgraph._tensor.calling import method
from jitgraph.ir.types import DTYPES

_SYNONYMS = {
    "amax": "max",
    "amin": "min",
    "broadcast_to": "expand",
    "clamp": "clip",
    "div": "divide",
    "eq": "equal",
    "floor_mod": "remainder",
    "ge": "greater_equal",
    "gt": "greater_than",
    "le": "less_equal",
    "lt": "less_than",
    "mod": "remainder",
    "mul": "multiply",
    "ndimension": "dim",
    "ne": "not_equal",
    "repeat": "tile",
    "sub": "subtract",
}
_CASTS = {"half": "float16", "float": "float32", "double": "float64", "int": "int32", "long": "int64"}


@method
def astype(x: Tensor, dtype: Any) -> Tensor:
    """This tensor if it has that dtype, and otherwise `cast`."""
    return x if value_of(x).dtype == to_numpy_dtype(dtype) else shapes.cast(x, dtype)


@method
def type_as(x: Tensor, other: Tensor) -> Tensor:
    """`astype` to the dtype of `other`."""
    return astype(x, other.dtype)


@method
def to(
    x: Tensor, *targets: Any, dtype: Any = None, other: Any = None, blocking: Any = None, copy: bool = False
) -> Tensor:
    """This tensor on a device, which must be the CPU, and in a dtype or that of another tensor."""
    for target in (*targets, other):
        if isinstance(target, Tensor):
            dtype = target.dtype
        elif isinstance(target, CPUPlace) or (isinstance(target, str) and target[:3] in ("cpu", "gpu", "cud", "xpu")):
            require_cpu(target)
        elif not isinstance(target, bool | None):  # a bool is `blocking`, and on the CPU everything blocks
            dtype = target
    return (shapes.cast if copy else astype)(x, x.dtype if dtype is None else dtype)


@method
def cpu(x: Tensor) -> Tensor:
    """This tensor, which is on the CPU already."""
    return x


@method
def cuda(x: Tensor, *args: Any, **kwargs: Any) -> None:
    """An error: jitgraph runs on the CPU only."""
    require_cpu("gpu")


@method
def contiguous(x: Tensor) -> Tensor:
    """This tensor: every operation accepts any layout."""
    return x


@method
def is_contiguous(x: Tensor) -> bool:
    """True: no operation can tell a tensor's layout."""
    return True


@method
def dim(x: Tensor) -> int:
    """The number of axes."""
    return x.ndim


@method
def element_size(x: Tensor) -> int:
    """The bytes that one element takes."""
    return value_of(x).dtype.itemsize


@method
def is_floating_point(x: Tensor) -> bool:
    """Whether the dtype is a float one."""
    return value_of(x).dtype.kind == "f"


@method
def is_integer(x: Tensor) -> bool:
    """Whether the dtype is an integer one."""
    return value_of(x).dtype.kind in "iu"


@method
def is_complex(x: Tensor) -> bool:
    """False: there are no complex dtypes."""
    return False


def tolist(x: Tensor) -> Any:
    """The data as nested lists."""
    return x.tolist()


@method
def requires_grad_(x: Tensor, requires_grad: bool = True) -> Tensor:
    """Set `stop_gradient` to the opposite."""
    _set_requires_grad(x, requires_grad)
    return x


@method
def detach_(x: Tensor) -> Tensor:
    """Stop gradients at this tensor."""
    return requires_grad_(x, False)


@method
def new_full(x: Tensor, size: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """`full`, by default in this tensor's dtype."""
    return creation.full(size, fill_value, dtype or x.dtype)


@method
def new_zeros(x: Tensor, size: Any, *more: Any, dtype: Any = None) -> Tensor:
    """`zeros`, by default in this tensor's dtype."""
    return creation.zeros(size, *more, dtype=dtype or x.dtype)


@method
def new_ones(x: Tensor, size: Any, *more: Any, dtype: Any = None) -> Tensor:
    """`ones`, by default in this tensor's dtype."""
    return creation.ones(size, *more, dtype=dtype or x.dtype)


@method
def softmax(x: Tensor, axis: Any = -1, dtype: Any = None) -> Any:
    """`nn.functional.softmax`."""
    from jitgraph.nn import functional  # it is written in terms of this package

    return functional.softmax(x, axis, dtype)


def _set_requires_grad(x: Tensor, required: bool) -> None:
    x.stop_gradient = not required


def _set_data(x: Tensor, data: Any) -> None:
    value, trainable = to_value(data), not x.stop_gradient
    if value.type == value_of(x).type:
        storage.set_data(x, value)
    else:
        x.stop_gradient = True
        storage.rebind(x, value_of(Tensor(data)), "`data`")
        x.stop_gradient = not trainable


def _caster(dtype: str) -> Callable[[Tensor], Tensor]:
    def convert(x: Tensor) -> Tensor:
        return astype(x, dtype)

    convert.__doc__ = f'`astype("{dtype}")`.'
    return convert


def _members() -> dict[str, Any]:
    return {
        "T": property(lambda x: storage.permuted_view(x, range(x.ndim)[::-1]), doc="A view with the axes reversed."),
        "mT": property(shapes.matrix_transpose),
        "place": property(lambda x: CPUPlace(), doc="The device: the CPU."),
        "device": property(lambda x: CPUPlace(), doc="The device: the CPU."),
        "data": property(Tensor.detach, _set_data, doc="`detach()`. Assigning to it replaces the data."),
        "requires_grad": property(lambda x: not x.stop_gradient, _set_requires_grad, doc="Not `stop_gradient`."),
        "__repr__": interchange.describe,
        "__array__": interchange.to_array,
        "__array_function__": interchange.call_numpy,
        "__dlpack__": interchange.to_dlpack,
        "__dlpack_device__": interchange.dlpack_device,
        "__reduce__": interchange.reduce_for_pickle,
        "__copy__": interchange.duplicate,
        "__deepcopy__": interchange.duplicate,
        **{name: _caster(dtype) for name, dtype in (_CASTS | {dtype.name: dtype.name for dtype in DTYPES}).items()},
        **{name: getattr(Tensor, original) for name, original in _SYNONYMS.items()},
    }


def attach() -> None:
    """Give Tensor the rest of its attributes. Every family of functions must be imported first."""
    for name, member in _members().items():
        setattr(Tensor, name, member)
    for name in (*in_place.SAME_SHAPE, *in_place.NEW_SHAPE):
        setattr(Tensor, f"{name}_", in_place.writing_form(name))
