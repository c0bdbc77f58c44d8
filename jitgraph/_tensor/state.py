"""The members of Tensor that make it, replace its data, and keep its gradient."""

from __future__ import annotations

from collections.abc import Callable

from jitgraph._api import Section
from jitgraph._api.declarations import TENSOR
from jitgraph._arguments import DTypeLike
from jitgraph._core import arithmetic, gradients, storage
from jitgraph._core.alignment import settled
from jitgraph._core.gradients import Hook
from jitgraph._core.places import Device, require_cpu
from jitgraph._core.state import current, load
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir import ops
from jitgraph.ir.types import Array

api = Section("Data and gradients", TENSOR)


def __init__(
    x: Tensor, data: object = (), dtype: DTypeLike | None = None, place: Device = None, stop_gradient: bool = True
) -> None:
    require_cpu(place)
    if current.capture is not None:
        current.capture.born(x)
    x._value = ops.stop_gradient(arithmetic.to_value(data, dtype))
    if not stop_gradient:
        x.stop_gradient = False


def inplace_version(x: Tensor) -> int:
    """How often the memory that this tensor shares has been written in place."""
    version: int = load(storage.root_of(x), "_version")
    return version


def stop_gradient(x: Tensor) -> bool:
    """Whether gradients stop here. Setting it affects later uses only."""
    return not (value_of(x).requires_grad or load(x, "_is_gradient"))


def _set_stop_gradient(x: Tensor, stop: bool) -> None:
    gradients.set_requires_grad(x, not stop)


def _grad(x: Tensor) -> Tensor | None:
    """The gradient that `backward` has accumulated, or None."""
    return gradients.gradient_of(x)


def _set_grad(x: Tensor, grad: Tensor | None) -> None:
    gradients.set_gradient(x, grad)


@api.plain
def backward(x: Tensor, grad_tensor: Tensor | None = None, retain_graph: bool = False) -> None:
    """Add the gradient of this tensor, weighted by `grad_tensor` or ones, to the `grad` of each leaf.

    The graph is then freed, unless `retain_graph`.
    """
    gradients.backward([x], [grad_tensor], retain_graph)


@api.plain
def gradient(x: Tensor) -> Array | None:
    """`grad` as a NumPy array, or None."""
    grad = gradients.gradient_of(x)
    return None if grad is None else grad.numpy()


@api.plain
def clear_gradient(x: Tensor, set_to_zero: bool = True) -> None:
    """Zero the gradient, if there is one; with `set_to_zero=False`, make it None."""
    gradients.clear_gradient(x, set_to_zero)


@api.plain
def retain_grads(x: Tensor) -> None:
    """Make `backward` fill `grad` although this tensor is not a leaf."""
    gradients.retain_gradient(x)


@api.plain
def register_hook(x: Tensor, hook: Callable[[Tensor], Tensor | None]) -> Hook:
    """Call `hook` on this tensor's gradient, which a returned tensor replaces. The handle has `remove()`."""
    return gradients.register_hook(x, hook)


@api.plain
def detach(x: Tensor) -> Tensor:
    """A tensor on the same memory that no gradient flows through."""
    return storage.detach(x)


@api.plain
def set_value(x: Tensor, value: object) -> None:
    """Replace the data by `value`, a tensor or array of the same shape and dtype, unseen by gradients."""
    old, new = value_of(x), arithmetic.to_value(value)
    if old.dtype != new.dtype:
        raise ValueError(f"set_value: the tensor is {old.type}, but the new value is {new.type}; cast it first")
    storage.set_data(x, settled(ops.conform(new, old.shape, "set_value")))


api.add(
    __init__,
    clear_grad=clear_gradient,
    retain_grad=retain_grads,
    grad=property(_grad, _set_grad),
    inplace_version=property(inplace_version),
    stop_gradient=property(stop_gradient, _set_stop_gradient),
)
