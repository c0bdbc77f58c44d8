"""Tensor: a mutable box around an immutable value, which may be a view of another's.

This file only reads tensors. `_tensor/` adds the constructor, the operators and every other method.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from jitgraph._core import dtypes
from jitgraph._core.names import lasting_name, shown, unique_name
from jitgraph._core.scalar import Scalar, from_dim
from jitgraph._core.state import concrete, current, load, store
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import grad_mode
from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array

if TYPE_CHECKING:
    from jitgraph._core.methods import Methods
else:
    Methods = object  # `@api` adds the methods that the stub lists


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


class Tensor(Methods):
    """An n-dimensional array that records the operations applied to it, for gradients. See `to_tensor`.

    `data`, `dtype`, `place` and `stop_gradient` are as in `to_tensor`.
    """

    # Reach these through `value_of`, `load` and `store`.
    _value: Value
    _view: View | None = None
    _version = 0
    _slot: object = None  # see `gradients.slot_of`
    _name: str | None = None
    _is_gradient = False  # Paddle reports `stop_gradient=False` for these

    __array_priority__ = 100
    __hash__ = object.__hash__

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
            self._name = (unique_name if self._value.data is None else lasting_name)("generated_tensor")
        return shown(load(self, "_name"))

    @name.setter
    def name(self, name: str) -> None:
        store(self, "_name", name)

    @property
    def is_leaf(self) -> bool:
        """Whether it is not the result of a recorded operation."""
        value = value_of(self)
        return value.is_leaf or not value.requires_grad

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
        return tensor._value if tensor._view is None else refreshed(tensor, tensor._view, tensor._value)
    view, value = capture.load(tensor, "_view"), capture.load(tensor, "_value")
    return capture.as_seen(tensor, refreshed(tensor, view, value) if view else value)


Read = Callable[[Value], Value]
Write = Callable[[Value, Value], Value]  # (whole, new part) -> new whole


class Heir:
    """Stands for a root without keeping it alive, so that `loss.detach()` does not hold the graph of `loss`."""

    def __init__(self, root: Tensor) -> None:
        self._fields: dict[str, Any] = vars(root)
        self._root = weakref.ref(root, self._inherit)

    def _inherit(self, _: object) -> None:
        self._successor = wrap(Value(self._fields["_value"].array))
        self._successor._version = self._fields.get("_version", 0)
        self._fields.clear()

    def __call__(self) -> Tensor:
        root = self._root()
        return self._successor if root is None else root


class View(NamedTuple):
    """How a tensor's elements are read from those of its root, and written back."""

    base: Tensor | Heir
    steps: tuple[tuple[Read, Write], ...]
    tracked: bool  # whether gradients flow between the view and its root
    seen: object  # the root's contents when the view's value was read

    @property
    def root(self) -> Tensor:
        return self.base() if isinstance(self.base, Heir) else self.base

    def read(self, whole: Value) -> Value:
        for read, _ in self.steps:
            whole = read(whole)
        return whole

    def write(self, whole: Value, part: Value) -> Value:
        wholes = [whole]
        for read, _ in self.steps[:-1]:
            wholes.append(read(wholes[-1]))
        for (_, write), whole in zip(self.steps[::-1], wholes[::-1]):
            part = write(whole, part)
        return part


def contents(value: Value) -> object:
    """What stays the same object until a tensor is written to: its array, or in a trace its value."""
    return value if value.data is None else value.data


def refreshed(tensor: Tensor, view: View, value: Value) -> Value:
    """The value of a view, read again if the root has changed since `value` was."""
    whole: Value = load(view.root, "_value")
    if contents(whole) is view.seen:
        return value
    seen: Any = view.seen
    if current.capture is not None and isinstance(seen, Value) and current.capture.is_same_data(whole, seen):
        return value
    if (whole.dtype, whole.rank) != (seen.dtype, len(seen.shape)) or any(map(dims.differ, whole.shape, seen.shape)):
        raise RuntimeError(f"this tensor is a view of one whose shape or dtype has since changed to {whole.type}")
    with grad_mode(view.tracked):
        part = ops.identity(view.read(whole))
    value = part if view.tracked else with_data(value, part)
    if current.capture is None:  # in a trace, a cache would count as a write
        tensor._value, tensor._view = value, view._replace(seen=contents(whole))
    return value


def with_data(old: Value, data: Value) -> Value:
    """`data` in the place that `old` has in the graph."""
    if old.data is not None and (old.is_leaf or not old.requires_grad):
        new = Value(data.array)
    elif not old.requires_grad:
        return ops.stop_gradient(data)
    else:
        with grad_mode(True):
            new = ops.overlay(old, data)
    if old.is_leaf:
        new.succeed(old)
    return new
