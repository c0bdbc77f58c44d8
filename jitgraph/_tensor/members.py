"""The attributes of Tensor that are not the method form of a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jitgraph._api import Section
from jitgraph._api.declarations import TENSOR
from jitgraph._arguments import Count, DTypeLike, Integers, Number
from jitgraph._core import storage
from jitgraph._core.arithmetic import to_value
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.places import CPUPlace, require_cpu
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor import creation, interchange, norms, shapes
from jitgraph.ir import composites
from jitgraph.ir.types import DTYPES

attributes, gradients = Section("Attributes", TENSOR), Section("Gradients", TENSOR)
conversion, new_tensors = Section("Conversion", TENSOR), Section("New tensors", TENSOR)
queries, activations = Section("Tensors and parameters", "jitgraph"), Section("Activations", TENSOR)

_CASTS = {"half": "float16", "float": "float32", "double": "float64", "int": "int32", "long": "int64"}


@conversion
def astype(x: Tensor, dtype: DTypeLike) -> Tensor:
    """This tensor if it has that dtype, and otherwise `cast`."""
    return x if value_of(x).dtype == to_numpy_dtype(dtype) else shapes.cast(x, dtype)


@conversion
def type_as(x: Tensor, other: Tensor) -> Tensor:
    """`astype` to the dtype of `other`."""
    return astype(x, other.dtype)


@conversion
def to(
    x: Tensor,
    *targets: Any,
    dtype: DTypeLike | None = None,
    other: Tensor | None = None,
    blocking: bool | None = None,
    copy: bool = False,
) -> Tensor:
    """This tensor on a device, which must be the CPU, and in `dtype` or that of the tensor `other`.

    `targets` gives any of these by position. With `copy` the result is always a new tensor. `blocking` changes nothing.
    """
    for target in (*targets, other):
        if isinstance(target, Tensor):
            dtype = target.dtype
        elif isinstance(target, CPUPlace) or (isinstance(target, str) and target[:3] in ("cpu", "gpu", "cud", "xpu")):
            require_cpu(target)
        elif not isinstance(target, bool | None):  # a bool is `blocking`, and on the CPU everything blocks
            dtype = target
    return (shapes.cast if copy else astype)(x, x.dtype if dtype is None else dtype)


@conversion
def cpu(x: Tensor) -> Tensor:
    """This tensor, which is on the CPU already."""
    return x


@conversion
def cuda(x: Tensor, *args: object, **kwargs: object) -> None:
    """An error: jitgraph runs on the CPU only."""
    require_cpu("gpu")


@conversion
def contiguous(x: Tensor) -> Tensor:
    """This tensor: every operation accepts any layout."""
    return x


@attributes
def is_contiguous(x: Tensor) -> bool:
    """True: no operation can tell a tensor's layout."""
    return True


@attributes(aliases="ndimension")
def dim(x: Tensor) -> int:
    """The number of axes."""
    return x.ndim


@attributes
def element_size(x: Tensor) -> int:
    """The bytes that one element takes."""
    return value_of(x).dtype.itemsize


@queries(method=True)
def is_floating_point(x: Tensor) -> bool:
    """Whether the dtype is a float one."""
    return value_of(x).dtype.kind == "f"


@queries(method=True)
def is_integer(x: Tensor) -> bool:
    """Whether the dtype is an integer one."""
    return value_of(x).dtype.kind in "iu"


@queries(method=True)
def is_complex(x: Tensor) -> bool:
    """Whether the dtype is a complex one."""
    return value_of(x).dtype.kind == "c"


@queries.plain
def tolist(x: Tensor) -> Any:
    """The data as nested lists."""
    return x.tolist()


@gradients
def requires_grad_(x: Tensor, requires_grad: bool = True) -> Tensor:
    """Set `stop_gradient` to the opposite of `requires_grad`."""
    _set_requires_grad(x, requires_grad)
    return x


@gradients
def detach_(x: Tensor) -> Tensor:
    """Stop gradients at this tensor."""
    return requires_grad_(x, False)


@new_tensors
def new_full(x: Tensor, size: Integers, fill_value: Number, dtype: DTypeLike | None = None) -> Tensor:
    """`full(size, fill_value)`, by default in this tensor's dtype."""
    return creation.full(size, fill_value, dtype or x.dtype)


@new_tensors
def new_zeros(x: Tensor, size: Integers, *more: Count, dtype: DTypeLike | None = None) -> Tensor:
    """`zeros(size)`, by default in this tensor's dtype."""
    return creation.zeros(size, *more, dtype=dtype or x.dtype)


@new_tensors
def new_ones(x: Tensor, size: Integers, *more: Count, dtype: DTypeLike | None = None) -> Tensor:
    """`ones(size)`, by default in this tensor's dtype."""
    return creation.ones(size, *more, dtype=dtype or x.dtype)


@activations
def softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None) -> Tensor:
    """`nn.functional.softmax`."""
    return wrap(norms.along_axis(composites.softmax, x, axis, dtype))


def _set_requires_grad(x: Tensor, required: bool) -> None:
    x.stop_gradient = not required


def _set_data(x: Tensor, data: object) -> None:
    value, trainable = to_value(data), not x.stop_gradient
    if value.type == value_of(x).type:
        storage.set_data(x, value)
    else:
        x.stop_gradient = True
        storage.rebind(x, value_of(Tensor(data)), "`data`")
        x.stop_gradient = not trainable


def _caster(name: str, dtype: str) -> Callable[[Tensor], Tensor]:
    def convert(x: Tensor) -> Tensor:
        return astype(x, dtype)

    convert.__name__, convert.__doc__ = name, f'`x.astype("{dtype}")`.'
    return convert


def _reversed_axes(x: Tensor) -> Tensor:
    """A view with the axes reversed."""
    return storage.permuted_view(x, range(x.ndim)[::-1])


def _place(x: Tensor) -> CPUPlace:
    """The device: the CPU."""
    return CPUPlace()


def _requires_grad(x: Tensor) -> bool:
    """The opposite of `stop_gradient`."""
    return not x.stop_gradient


attributes.add(
    T=property(_reversed_axes),
    mT=property(shapes.matrix_transpose),
    place=property(_place),
    device=property(_place),
    data=property(storage.detach, _set_data, doc="`detach()`. Assigning to it replaces the data."),
)
gradients.add(requires_grad=property(_requires_grad, _set_requires_grad))
conversion.add(*(_caster(name, dtype) for name, dtype in (_CASTS | {d.name: d.name for d in DTYPES}).items()))
Section("Protocols", TENSOR).add(
    __repr__=interchange.describe,
    __array__=interchange.to_array,
    __array_function__=interchange.call_numpy,
    __dlpack__=interchange.to_dlpack,
    __dlpack_device__=interchange.dlpack_device,
    __reduce__=interchange.reduce_for_pickle,
    __copy__=interchange.duplicate,
    __deepcopy__=interchange.duplicate,
)
