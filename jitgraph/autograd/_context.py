"""What the forward of a PyLayer leaves for its backward."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from jitgraph._core.scalar import Scalar, from_dim
from jitgraph._core.state import Kept, current
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.graph import Value


class PyLayerContext:
    """The `ctx` of a PyLayer. `backward` sees any attribute that `forward` sets on it."""

    _saved: tuple[Any, ...] = ()
    _not_in_place: tuple[Tensor, ...] = ()
    _not_differentiable: tuple[Tensor, ...] = ()
    _materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors, or None, for `saved_tensor`."""
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return self._saved

    saved_tensors = property(saved_tensor)

    def mark_not_inplace(self, *args: Tensor) -> None:
        """Returning these inputs gives new tensors on the same memory, and does not count as writing to them."""
        self._not_in_place += args

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """No gradient flows through these outputs."""
        self._not_differentiable += args

    def set_materialize_grads(self, value: bool) -> None:
        """Whether an output without a gradient gives `backward` zeros, as by default, or None."""
        self._materialize = bool(value)


class _Operand(NamedTuple):
    """Stands for a tensor or a staged number in a packed context."""

    position: int
    is_number: bool
    numpy_type: type | None = None


class PackedContext:
    """A context whose tensors are operands of the PyLayer's node, so that it serves every replay of that node.

    Eagerly there is no replay, so only the saved tensors are packed; that keeps them as `forward` left them.
    """

    def __init__(
        self,
        ctx: PyLayerContext,
        arguments: Sequence[Any],
        operands: list[Value],
        everything: bool,
        lent: dict[int, Kept],
    ) -> None:
        self._ctx = copy.copy(ctx) if everything else ctx
        fields = vars(self._ctx)
        fields.pop("_not_in_place", None)
        fields.pop("_not_differentiable", None)
        taken = {key: fields.pop(key) for key in list(fields) if everything or key == "_saved"}
        packed: dict[int, Any] = dict(lent)
        self._fields = {key: _pack(item, operands, packed) for key, item in taken.items()}
        # The objects among the arguments, which other code may hold too, by the id of their packed form.
        found = _objects_in(arguments) if everything and current.capture else ()
        self.given = {id(packed[id(x)]): x for x in found if id(x) in packed and id(x) not in lent}

    def unpack(self, operands: Sequence[Value], is_replay: bool) -> tuple[PyLayerContext, Copies]:
        """A context that holds `operands`, and the copies that it has of what `forward` stored as attributes."""
        originals = {} if is_replay else self.given
        ctx, made = copy.copy(self._ctx), dict(originals)
        for key, item in self._fields.items():
            setattr(ctx, key, _unpack(item, operands, {} if key == "_saved" else made))
        copies = {key: item for key, item in made.items() if id(item) != key and key not in originals}
        if current.capture is not None:
            for item in copies.values():
                current.capture.copied(item)
        return ctx, Copies(copies)


class Copies:
    """What one run of `backward` has in place of the objects that eager code shares between all runs."""

    def __init__(self, items: dict[int, Any]) -> None:
        self._items, self._contents = items, {key: _content(item) for key, item in items.items()}

    def has_written_tensor(self) -> bool:
        return any(item.inplace_version for item in self._items.values() if isinstance(item, Tensor))

    def changed(self) -> set[int]:
        """The containers that have been changed, by the id of their packed form."""
        return {key for key, x in self._items.items() if [*map(id, _content(x))] != [*map(id, self._contents[key])]}


def _objects_in(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if not isinstance(item, Tensor | Scalar | tuple):
            yield item
        if isinstance(item, list | tuple | dict):
            yield from _objects_in(item.values() if isinstance(item, dict) else item)


def _content(item: object) -> list[object]:
    if isinstance(item, Tensor | Scalar):
        return []
    if isinstance(item, list | set):
        return list(item)
    entries = item if isinstance(item, dict) else getattr(item, "__dict__", {})
    return [*entries, *entries.values()]


def _pack(item: Any, operands: list[Value], packed: dict[int, Any]) -> Any:
    """`packed` has the results so far by id, so that an object with two names stays one object."""
    if id(item) in packed:
        return packed[id(item)]
    if current.capture is not None and (kept := current.capture.keep(item, operands)):
        packed[id(item)] = kept
    elif isinstance(item, Tensor | Scalar):
        value = value_of(item) if isinstance(item, Tensor) else item.value
        if value not in operands:
            operands.append(value)
        packed[id(item)] = _Operand(operands.index(value), isinstance(item, Scalar), getattr(item, "numpy_type", None))
    else:
        packed[id(item)] = map_items(lambda part: _pack(part, operands, packed), item)
    return packed[id(item)]


def _unpack(item: Any, operands: Sequence[Value], made: dict[int, Any]) -> Any:
    """The inverse of `_pack`. Each run of `backward` gets containers of its own."""
    if id(item) in made:
        return made[id(item)]
    if isinstance(item, Kept):
        if (restored := item.restore(operands)) is item.restore(operands):  # not a copy, but the object itself
            return restored
        made[id(item)] = restored
    elif isinstance(item, _Operand):
        value = operands[item.position]
        made[id(item)] = _number(value, item.numpy_type) if item.is_number else wrap(value)
    else:
        mapped = map_items(lambda part: _unpack(part, operands, made), item)
        made[id(item)] = copy.copy(item) if mapped is item and isinstance(item, list | dict | set) else mapped
    return made[id(item)]


def map_items(function: Callable[[Any], Any], item: Any) -> Any:
    """A container of the same class with `function` applied to its items; the very same one if that changes none."""
    if not isinstance(item, list | tuple | dict):
        return item
    old = list(item.values() if isinstance(item, dict) else item)
    new = [function(part) for part in old]
    if all(a is b for a, b in zip(old, new)):
        return item
    if isinstance(item, dict):
        mapped = copy.copy(item)
        for key, part in zip(item, new):
            mapped[key] = part
        return mapped
    return type(item)(*new) if hasattr(item, "_fields") else type(item)(new)


def _number(value: Value, numpy_type: type | None) -> Any:
    if value.data is not None:
        return numpy_type(value.data.item()) if numpy_type else value.data.item()
    if numpy_type:
        return Scalar(value, numpy_type)
    size = ops.known_dim(value) if value.dtype.kind == "i" else None
    return Scalar(value) if size is None else from_dim(size)
