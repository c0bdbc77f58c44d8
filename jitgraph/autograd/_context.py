"""What the forward of a PyLayer leaves for its backward."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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


@dataclass(eq=False)
class Loan:
    """An object on the `ctx` of a traced call, which other code may hold and change too.

    `backward` gets the object itself, or what stands for it in a compiled call. A replay has other tensors, so a
    tensor, list or dict is made from its `form` instead, for as long as nothing else touches it.
    """

    item: Any
    form: Any = None
    content: Sequence[object] | None = None  # as `forward` left it; None if nothing can change it any more

    def has_changed(self) -> bool:
        if self.content is None or (now := _traced_content(self.item)) is None:
            return False
        return not _are_same(self.content, now)


class PackedContext:
    """A context whose tensors are operands of the PyLayer's node, so that it serves every replay of that node.

    Eagerly there is no replay, so only the saved tensors are packed; that keeps them as `forward` left them.
    """

    def __init__(self, ctx: PyLayerContext, operands: list[Value], everything: bool) -> None:
        self._ctx = copy.copy(ctx) if everything else ctx
        fields = vars(self._ctx)
        fields.pop("_not_in_place", None)
        fields.pop("_not_differentiable", None)
        self.loans: list[Loan] = []
        self._fields = {"_saved": self._pack(fields.pop("_saved", ()), operands, None)}
        packed: dict[int, Any] = {}
        if everything:
            self._fields |= {key: self._pack(fields.pop(key), operands, packed) for key in list(fields)}

    def _pack(self, item: Any, operands: list[Value], packed: dict[int, Any] | None) -> Any:
        """With `packed`, the results so far by id, objects keep their identity. Without, only their content counts."""
        if packed and id(item) in packed:
            return packed[id(item)]
        if current.capture is not None and (kept := current.capture.keep(item, operands)):
            return kept
        if isinstance(item, Tensor | Scalar):
            form: Any = _operand(item, operands)
        else:
            form = map_items(lambda part: self._pack(part, operands, packed), item)
        if not isinstance(item, Tensor | list | dict):
            loan = None if _traced_content(item) is None else Loan(item)
        else:
            loan = None if packed is None else Loan(item, form, _traced_content(item))
        if loan is None:
            return form
        self.loans.append(loan)
        if packed is not None:
            packed[id(item)] = loan
        return loan

    def adopt(self, tensor: Tensor, output: Tensor) -> None:
        """As an attribute of `ctx`, a tensor that `forward` returned is the output, and so is differentiable."""
        vars(self._ctx).update({key: output for key, item in vars(self._ctx).items() if item is tensor})
        for loan in self._fields.values():
            if type(loan) is Loan and loan.item is tensor:
                loan.item, loan.content = output, _traced_content(output)

    def unpack(self, operands: Sequence[Value], is_replay: bool) -> tuple[PyLayerContext, dict[Loan, Any]]:
        """A context that holds `operands`, and the copies that it has of what `forward` stored as attributes."""
        capture, ctx = current.capture, copy.copy(self._ctx)
        earlier = capture and capture.borrowed(self)
        copies: dict[Loan, Any] = earlier if isinstance(earlier, dict) else {}
        for loan, tensor in copies.items():
            if isinstance(tensor, Tensor):  # each sweep has computed it again
                tensor._value = operands[loan.form.position]

        def restore(item: Any) -> Any:
            if isinstance(item, Kept):
                return item.restore(operands)
            if isinstance(item, _Operand):
                value = operands[item.position]
                return _number(value, item.numpy_type) if item.is_number else wrap(value)
            if not isinstance(item, Loan):
                mapped = map_items(restore, item)
                return copy.copy(item) if mapped is item and isinstance(item, list | dict) else mapped
            if capture and isinstance(changed := capture.borrowed(item), Tensor):
                return changed
            if not is_replay or item.form is None or item.has_changed():
                found = capture and capture.borrowed(item.item)
                return item.item if found is None else found
            if item not in copies:
                copies[item] = restore(item.form)
                if capture is not None:
                    capture.copied(copies[item])
            return copies[item]

        vars(ctx).update({key: restore(item) for key, item in self._fields.items()})
        return ctx, copies


def watch(copies: dict[Loan, Any]) -> Callable[[], bool]:
    """The result tells whether one of these containers has been changed since."""
    before = [(item, content_of(item)) for item in copies.values() if not isinstance(item, Tensor)]
    return lambda: not all(_are_same(content, content_of(item)) for item, content in before)


def content_of(container: list[Any] | dict[Any, Any]) -> list[object]:
    return list.copy(container) if isinstance(container, list) else [*dict.keys(container), *dict.values(container)]


def _traced_content(item: object) -> Sequence[object] | None:
    return current.capture.content(item) if current.capture else None


def _are_same(first: Sequence[object], second: Sequence[object]) -> bool:
    return [*map(id, first)] == [*map(id, second)]


def _operand(item: Tensor | Scalar, operands: list[Value]) -> _Operand:
    value = value_of(item) if isinstance(item, Tensor) else item.value
    if value not in operands:
        operands.append(value)
    return _Operand(operands.index(value), isinstance(item, Scalar), getattr(item, "numpy_type", None))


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
