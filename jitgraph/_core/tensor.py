"""Tensor: a mutable box around an immutable value. The tensor functions add most of its methods."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import jitgraph._core.arithmetic as arithmetic  # these four are written in terms of Tensor
import jitgraph._core.gradients as gradients
import jitgraph._core.indexing as indexing
import jitgraph._core.storage as storage
from jitgraph._core import dtypes
from jitgraph._core.alignment import settled
from jitgraph._core.places import require_cpu
from jitgraph._core.scalar import Scalar, from_dim
from jitgraph._core.state import concrete, current, load, store
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.ops.complex import magnitude
from jitgraph.ir.types import Array

if TYPE_CHECKING:
    from jitgraph._core.methods import Methods
else:
    Methods = object  # `@api` adds the methods that the stub lists

_tensor_numbers = itertools.count()


class Size(list[Any]):
    """A shape: a list that also equals tuples."""

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getitem__(self, index: Any) -> Any:
        item = list.__getitem__(self, index)
        return Size(item) if isinstance(index, slice) else item

    def __add__(self, other: Any) -> Size:
        return Size([*self, *other]) if isinstance(other, list | tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return type(other)([*other, *self]) if type(other) in (list, tuple) else NotImplemented

    def numel(self) -> Any:
        """The number of elements of a tensor of this shape."""
        count: Any = 1
        for size in self:
            count = count * size
        return count


class _Count(int):
    """`x.size` is the number of elements, and `x.size(axis)` is a size."""

    shape: Size

    def __call__(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]


class _StagedCount(Scalar):
    shape: Size
    __call__ = _Count.__call__


_Operator: TypeAlias = "Callable[[Tensor, Any], Tensor]"


def _operators(name: str, op: Callable[[Value, Value], Value] | None = None) -> tuple[_Operator, _Operator]:
    """An operator and its reflection. `op` is what it comes to for floats of one dtype, the usual case."""

    def general(a: Any, b: Any) -> Any:
        if not (arithmetic.is_operand(a) and arithmetic.is_operand(b)):
            return NotImplemented
        return getattr(arithmetic, name)(a, b)

    def forward(self: Tensor, other: Any) -> Any:
        if op is not None and isinstance(other, Tensor):
            a, b = value_of(self), value_of(other)
            if a.dtype is b.dtype and a.dtype.kind == "f":
                return wrap(op(a, b))
        elif op is not None and type(other) in (float, int) and (a := value_of(self)).dtype.kind == "f":
            return wrap(op(a, scalar(other, a.dtype)))
        return general(self, other)

    def reflected(self: Tensor, other: Any) -> Any:
        if op is not None and type(other) in (float, int) and (b := value_of(self)).dtype.kind == "f":
            return wrap(op(scalar(other, b.dtype), b))
        return general(other, self)

    return forward, reflected


class Tensor(Methods):
    """An n-dimensional array that records the operations applied to it, for gradients. See `to_tensor`.

    `data`, `dtype`, `place` and `stop_gradient` are as in `to_tensor`.
    """

    # Reach these through `value_of`, `load` and `store`.
    _value: Value
    _view: storage.View | None = None
    _version = 0
    _slot: gradients.GradSlot | None = None
    _name: str | None = None
    _is_gradient = False  # Paddle reports `stop_gradient=False` for these

    __array_priority__ = 100

    def __init__(self, data: Any = (), dtype: Any = None, place: Any = None, stop_gradient: bool = True) -> None:
        require_cpu(place)
        if current.capture is not None:
            current.capture.born(self)
        self._value = ops.stop_gradient(arithmetic.to_value(data, dtype))
        if not stop_gradient:
            self.stop_gradient = False

    @property
    def shape(self) -> Size:
        """The size of each axis, as a list."""
        value = value_of(self)
        return Size(value.shape if value.data is not None else map(from_dim, value.shape))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(value_of(self).shape)

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return dtypes.PUBLIC[value_of(self).dtype]

    @property
    def size(self) -> Any:
        """The number of elements. Calling it gives the shape, or the size of one axis."""
        total = dims.product(value_of(self).shape)
        count = _Count(total) if isinstance(total, int) else _StagedCount(total)
        count.shape = self.shape
        return count

    @property
    def name(self) -> str:
        """A name that is unique in this process, unless one was assigned."""
        if self._name is None:
            self._name = f"generated_tensor_{next(_tensor_numbers)}"
        name: str = load(self, "_name")
        return name

    @name.setter
    def name(self, name: str) -> None:
        store(self, "_name", name)

    @property
    def inplace_version(self) -> int:
        """How often the memory that this tensor shares has been written in place."""
        version: int = load(storage.root_of(self), "_version")
        return version

    @property
    def stop_gradient(self) -> bool:
        """Whether gradients stop here. Setting it affects later uses only."""
        return not (value_of(self).requires_grad or self._is_gradient)

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        gradients.set_requires_grad(self, not stop)

    @property
    def is_leaf(self) -> bool:
        """Whether it is not the result of a recorded operation."""
        value = value_of(self)
        return value.is_leaf or not value.requires_grad

    @property
    def grad(self) -> Tensor | None:
        """The gradient that `backward` has accumulated, or None."""
        return gradients.gradient_of(self)

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        gradients.set_gradient(self, grad)

    def backward(self, grad_tensor: Tensor | None = None, retain_graph: bool = False) -> None:
        """Add the gradient of this tensor, weighted by `grad_tensor` or ones, to the `grad` of each leaf.

        The graph is then freed, unless `retain_graph`.
        """
        gradients.backward([self], [grad_tensor], retain_graph)

    def gradient(self) -> Array | None:
        """`grad` as a NumPy array, or None."""
        grad = self.grad
        return None if grad is None else grad.numpy()

    def clear_gradient(self, set_to_zero: bool = True) -> None:
        """Zero the gradient, if there is one; with `set_to_zero=False`, make it None."""
        gradients.clear_gradient(self, set_to_zero)

    clear_grad = clear_gradient

    def retain_grads(self) -> None:
        """Make `backward` fill `grad` although this tensor is not a leaf."""
        gradients.retain_gradient(self)

    retain_grad = retain_grads

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> gradients.Hook:
        """Call `hook` on this tensor's gradient, which a returned tensor replaces. The handle has `remove()`."""
        return gradients.register_hook(self, hook)

    def detach(self) -> Tensor:
        """A tensor on the same memory that no gradient flows through."""
        return storage.detach(self)

    def set_value(self, value: Any) -> None:
        """Replace the data by a tensor or array of the same shape and dtype, unseen by gradients.

        `value` is the new data.
        """
        old, new = value_of(self), arithmetic.to_value(value)
        if old.dtype != new.dtype:
            raise ValueError(f"set_value: the tensor is {old.type}, but the new value is {new.type}; cast it first")
        storage.set_data(self, settled(ops.conform(new, old.shape, "set_value")))

    def numpy(self, use_zero_dim: bool = True) -> Array:
        """A copy of the data. `use_zero_dim` is ignored, as in Paddle 3: a 0-d tensor gives a 0-d array."""
        return concrete(value_of(self), "`.numpy()`").copy()

    def item(self, *position: int) -> Any:
        """The only element, or the one at a flat or full position, as a Python number."""
        return concrete(value_of(self), "`.item()`").item(*position)

    def tolist(self) -> Any:
        """The data as nested lists."""
        return concrete(value_of(self), "`.tolist()`").tolist()

    def _only_element(self, reason: str) -> Any:
        value = value_of(self)
        if dims.differ(value.type.size, 1) or (array := concrete(value, reason)).size != 1:
            raise AssertionError(f"{reason} needs a tensor of one element, but got {value.type}")
        return array.item()

    def __bool__(self) -> bool:
        return bool(self._only_element("a Python condition"))

    def __float__(self) -> float:
        return float(self._only_element("`float()`"))

    def __complex__(self) -> complex:
        return complex(self._only_element("`complex()`"))

    def __int__(self) -> int:
        return int(self._only_element("`int()`"))

    def __index__(self) -> int:
        return operator.index(self._only_element("an argument that must be a Python int"))

    def __format__(self, spec: str) -> str:
        return format(self._only_element("string formatting"), spec) if spec or not self.ndim else str(self)

    def __len__(self) -> int:
        if not self.ndim:
            raise AssertionError("a 0-d tensor has no length")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Tensor:
        return indexing.get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        indexing.set_item(self, key, value)

    __add__, __radd__ = _operators("add", ops.add)
    __sub__, __rsub__ = _operators("subtract", ops.sub)
    __mul__, __rmul__ = _operators("multiply", ops.mul)
    __truediv__, __rtruediv__ = _operators("divide", ops.div)
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("power")
    __matmul__, __rmatmul__ = _operators("matmul", ops.matmul)
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lt__, __gt__ = _operators("less")
    __le__, __ge__ = _operators("less_equal")
    __eq__, __ne__ = _operators("equal")[0], _operators("not_equal")[0]  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Tensor:
        return wrap(-value_of(self))

    def __pos__(self) -> Tensor:
        return self

    def __abs__(self) -> Tensor:
        return wrap(magnitude(value_of(self)))

    def __invert__(self) -> Tensor:
        return wrap(~value_of(self))


_new = object.__new__


def wrap(value: Value) -> Tensor:
    """A new tensor holding `value`, which no other tensor may hold: see `wrap_copy`."""
    tensor = _new(Tensor)
    tensor._value = value
    if (capture := current.capture) is not None and (value.data is None or capture.sees_all_births):
        capture.born(tensor)
    return tensor


def wrap_copy(value: Value, *sources: Value) -> Tensor:
    """Like `wrap`, for a result that may be one of its `sources`, as a reshape to the same shape is."""
    return wrap(ops.identity(value) if value in sources else value)


def value_of(tensor: Tensor) -> Value:
    """What `tensor` holds now."""
    capture = current.capture
    if capture is None:
        return tensor._value if tensor._view is None else storage.refreshed(tensor, tensor._view, tensor._value)
    view, value = capture.load(tensor, "_view"), capture.load(tensor, "_value")
    return storage.refreshed(tensor, view, value) if view else value
