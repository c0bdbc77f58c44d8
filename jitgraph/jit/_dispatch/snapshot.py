"""The state that a call can reach: saving it, putting it back, and describing it for a comparison."""

from __future__ import annotations

import collections
import copy
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jitgraph._core.gradients import GradSlot
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir.graph import Value
from jitgraph.jit._host.reach import is_users, variables_of
from jitgraph.jit._host.record import overwrite
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.registry import MUTABLE_CONTAINERS, Kind, has_python_state, kind_of
from jitgraph.jit._trace.slots import get_attribute, set_attribute
from jitgraph.jit._trace.sources import brief
from jitgraph.jit._trace.tensors import TENSOR_FIELDS


def _attribute_names(value: object) -> list[str]:
    if isinstance(value, types.CellType):
        return ["cell_contents"]
    if not (has_python_state(type(value)) or isinstance(value, Tensor | GradSlot | type)):
        return []
    bases = () if isinstance(value, type) else type(value).__mro__[:-1]
    slots = [name for base in bases for name, x in vars(base).items() if isinstance(x, types.MemberDescriptorType)]
    return [name for name in (*getattr(value, "__dict__", ()), *slots) if not name.startswith("__")]


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    """What `value` holds, each with the step that leads there."""
    if isinstance(value, Tensor):
        yield ".grad", getattr(value._slot, "grad", None)
        return
    if isinstance(value, dict):
        hidden = TENSOR_FIELDS if type(dict.get(value, "_value")) is Value else ()  # the namespace of a tensor
        yield from ((f"[{brief(key)}]", item) for key, item in dict.items(value) if key not in hidden)
    elif isinstance(value, list | tuple | collections.deque):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    for name in sorted(_attribute_names(value)):
        yield "" if name == "cell_contents" else f".{name}", get_attribute(value, name)


class Snapshot:
    """Everything that can be reached from `roots`; of `namespaces`, only their own entries."""

    def __init__(self, roots: Iterable[tuple[str, object]], namespaces: Iterable[tuple[str, object]] = ()) -> None:
        self.objects: dict[int, tuple[str, Any]] = {id(value): (label, value) for label, value in namespaces}
        pending = collections.deque(roots)
        while pending:
            label, value = pending.popleft()
            if id(value) in self.objects or kind_of(type(value)) in (Kind.VALUE, Kind.CONSTANT, Kind.FOREIGN):
                continue
            self.objects[id(value)] = label, value
            pending += [(label + step, part) for step, part in _parts(value)]
            if isinstance(value, Tensor):
                pending += [(label, value._slot), (f"the base of {label}", value._view and value._view.root)]
            elif isinstance(value, types.MethodType):
                pending += [("self", value.__self__), (label, value.__func__)]
            elif isinstance(value, types.FunctionType) and is_users(value):
                pending += [*zip(value.__code__.co_freevars, value.__closure__ or ()), *variables_of(value)]
        self.save()

    def save(self) -> None:
        self._saved = {key: _content(value) for key, (_, value) in self.objects.items()}

    def restore(self, keys: Iterable[int] | None = None) -> None:
        for key in self._saved if keys is None else self._saved.keys() & keys:
            value, (items, attributes, overwritten) = self.objects[key][1], self._saved[key]
            if items is not None:
                overwrite(value, items)
            for name in {*_attribute_names(value), *attributes}:
                if get_attribute(value, name) is not attributes.get(name, UNBOUND):
                    set_attribute(value, name, attributes.get(name, UNBOUND))
            if isinstance(value, Tensor) and value._value.overwritten is not overwritten:
                value._value.overwritten = overwritten

    def describe(self, result: object) -> dict[str, object]:
        """The present state, and `result`, as a value or an array for each path."""
        found: dict[str, object] = {}
        seen = {key: label for key, (label, _) in self.objects.items()}

        def visit(label: str, value: Any, is_root: bool = False) -> None:
            kind = kind_of(type(value))
            if isinstance(value, float | complex | np.number):
                found[label], found[f"the type of {label}"] = np.asarray(value), type(value)
            elif kind in (Kind.VALUE, Kind.CONSTANT) or value is UNBOUND:
                found[label] = Text(value) if type(value) is str else value
            elif id(value) in seen and not is_root and not isinstance(value, tuple):
                found[f"which object {label} is"] = seen[id(value)]
            else:
                seen[id(value)], found[f"the type of {label}"] = label, type(value)
                if isinstance(value, Tensor):
                    found[label], found[f"{label}.stop_gradient"] = value_of(value).array.copy(), value.stop_gradient
                elif isinstance(value, np.ndarray | set):
                    found[label] = value.copy() if isinstance(value, set) else np.array(value)  # of no subclass
                    if isinstance(value, np.ma.MaskedArray):
                        found[f"{label}.mask"] = np.ma.getmaskarray(value).copy()
                for step, part in _parts(value) if not isinstance(value, GradSlot) else ():
                    visit(label + step if step else f"the variable {label}", part)

        for label, value in self.objects.values():
            visit(label, value, is_root=True)
        visit("the result", result)
        return found


class Text(NamedTuple):
    """A string, in which numbers may have been rounded differently."""

    text: str


def _content(value: Any) -> tuple[Any, dict[str, object], Any]:
    attributes = {name: get_attribute(value, name) for name in _attribute_names(value)}
    return _items(value), attributes, value._value.overwritten if isinstance(value, Tensor) else None


def _items(value: object) -> object:
    """A copy of a container, made without any method of a subclass; None for anything else."""
    if isinstance(value, dict):
        return dict(dict.items(value))
    if isinstance(value, list):
        return list.copy(value)
    return copy.copy(value) if isinstance(value, MUTABLE_CONTAINERS) else None
