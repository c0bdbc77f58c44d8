"""Globals and closure cells."""

from __future__ import annotations

import sys
import types
from typing import Any

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.ir.graph import Value
from jitgraph.jit._control.branch import defined
from jitgraph.jit._errors import is_ours
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.slots import CellSlot, KeySlot, PythonSlot
from jitgraph.jit._trace.state import current

_DEFINITIONS = (types.FunctionType, types.ModuleType, type, tuple, str)


def module_slot(namespace: dict[str, Any], name: str, label: str = "") -> KeySlot:
    current().outside.fixed(namespace, label)
    return KeySlot(namespace, name)


class _Scope:
    def slot(self, name: str) -> PythonSlot:
        raise NotImplementedError

    def __setitem__(self, name: str, value: Any) -> None:
        self.slot(name).write(value)

    def __delitem__(self, name: str) -> None:
        self[name]
        self.slot(name).write(UNBOUND)

    def __getitem__(self, name: str) -> Any:
        value = self.slot(name).read()
        if value is UNBOUND:
            raise NameError(f"name {name!r} is not defined")
        return defined(value)


class Globals(_Scope):
    """The globals of the calling function."""

    def __init__(self) -> None:
        frame = sys._getframe(1)
        self._globals, self._builtins = frame.f_globals, frame.f_builtins

    def slot(self, name: str) -> KeySlot:
        return module_slot(self._globals, name)

    def __getitem__(self, name: str) -> Any:
        value = self._globals.get(name, UNBOUND)
        is_ours = self._globals.get("__name__", "").startswith("jitgraph.")
        if value is UNBOUND and name in self._builtins:
            if is_ours:
                return self._builtins[name]
            self.slot(name).is_present()
            return module_slot(self._builtins, name).read()
        return value if is_ours and isinstance(value, _DEFINITIONS) else super().__getitem__(name)


class Cell(_Scope):
    """The one variable that `holder`, a lambda, closes over."""

    def __init__(self, holder: Any) -> None:
        (self._cell,) = holder.__closure__

    def slot(self, name: str) -> PythonSlot:
        return CellSlot(self._cell, name)


def assign(scope: _Scope, name: str, value: Any) -> Any:
    scope[name] = named(value, name)
    return value


def new_cells(holder: Any) -> None:
    for cell in holder.__closure__:
        current().journal.note_birth(cell)


def named(value: Any, name: str) -> Any:
    """Give the IR value of a tensor or number the name of the user's variable."""
    held = value._value if type(value) is Tensor else value.source if type(value) is Scalar else None
    if isinstance(held, Value) and held.data is None and held.name is None and not is_ours(sys._getframe(1)):
        held.name = name
    return value
