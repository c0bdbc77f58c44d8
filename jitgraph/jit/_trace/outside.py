"""The objects that a trace has reached from outside, and the guard that each one needs.

A number or a string is guarded by value. Any other object is guarded by type, and what is inside it only when the
traced code looks there, so two objects that read alike share a program.
"""

from __future__ import annotations

import enum
import functools
import math
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph._core.tensor import Tensor
from jitgraph.jit._trace.guards import Guards, Source, brief
from jitgraph.jit._trace.policy import has_python_state, is_library, is_rewritten

_BY_VALUE = frozenset({int, str, bytes, complex, range, frozenset})
_DESCRIPTORS = (property, classmethod, staticmethod, functools.cached_property)
_BY_IDENTITY = (type, types.ModuleType, enum.Enum, np.dtype, np.ufunc, types.EllipsisType, *_DESCRIPTORS)


class Outside:
    def __init__(self, guards: Guards, stage: Callable[[Any, Source], Any]) -> None:
        """`stage` gives a run-time stand-in for a number that keeps changing, or None."""
        self.guards = guards
        self._stage = stage
        self._known: dict[int, tuple[Any, Source]] = {}
        self._pinned: set[int] = set()

    def source(self, value: object) -> Source | None:
        """Where `value` came from, or None if the trace made it."""
        known = self._known.get(id(value))
        return known[1] if known else None

    def objects(self) -> list[tuple[Any, Source]]:
        return list(self._known.values())

    def register(self, value: object, source: Source) -> None:
        """Note where `value` is found. If it was seen elsewhere, the two places must go on holding one object."""
        first = self._known.setdefault(id(value), (value, source))[1]
        if first.variable != source.variable:
            self.guards.require(f"{source} is {first}", source, f"the same object as `{first.label}`", "")

    def fixed(self, value: object, label: str) -> Source:
        """The source of an object that needs no path, such as a module or a class."""
        if id(value) not in self._known:
            self._known[id(value)] = value, Source(self.guards.constant(value), label)
            self._pinned.add(id(value))
        return self._known[id(value)][1]

    def pin(self, value: object) -> None:
        """The traced code depends on the identity of `value`."""
        source = self.source(value)
        if source and id(value) not in self._pinned:
            self._pinned.add(id(value))
            self._same(value, source)

    def _same(self, value: object, source: Source) -> None:
        self.guards.require(f"{source} is {self.guards.constant(value)}", source, brief(value), "brief({})")

    def admit(self, value: Any, source: Source) -> Any:
        """Guard a value read from outside, and return what the traced code should see."""
        guards, kind = self.guards, type(value)
        if value is None or kind is bool or (kind is tuple and not value) or _is_constant(value):
            self._same(value, source)
        elif (kind is int or isinstance(value, float)) and (staged := self._stage(value, source)) is not None:
            self._of_type(kind, source)
            return staged
        elif kind in _BY_VALUE or kind is float or isinstance(value, np.generic):
            self.equal(value, source)
        elif isinstance(value, tuple):
            return self._tuple(value, source)
        elif kind is slice:
            self._of_type(kind, source)
            return slice(*(self.attribute(value, source, name) for name in ("start", "stop", "step")))
        elif kind in (types.MethodType, types.BuiltinMethodType):
            self._of_type(kind, source)
            self.attribute(value, source, "__func__" if kind is types.MethodType else "__name__")
            self.admit(value.__self__, guards.derive(f"{source}.__self__", "self"))
        else:
            if id(value) not in self._known:
                self._function(value, source) if kind is types.FunctionType else self._of_type(kind, source)
            self.register(value, source)
            if is_library(kind) and not has_python_state(kind) and not _is_guarded_inside(value):
                self.pin(value)  # its methods are not rewritten, so what they read in it has no guard
        return value

    def attribute(self, owner: object, source: Source, name: str) -> Any:
        return self.admit(getattr(owner, name), self.guards.derive(f"{source}.{name}", f"{source.label}.{name}"))

    def equal(self, value: Any, source: Source) -> None:
        constant, kind = self.guards.constant(value), self.guards.constant(type(value))
        if isinstance(value, float | np.floating) and (value == 0 or math.isnan(value)):
            same = f"repr({source}) == {repr(value)!r}"  # == cannot see the sign of zero, or NaN
        else:
            same = f"{source} == {constant}"
        condition = f"type({source}) is {kind} and {same}"
        if isinstance(value, float):
            condition = f"{source} is {constant} or {condition}"
        self.guards.require(condition, source, brief(value), "brief({})")

    def _of_type(self, kind: type, source: Source) -> None:
        self.guards.require(
            f"type({source}) is {self.guards.constant(kind)}", source, f"a {kind.__name__}", "brief({})"
        )

    def length(self, source: Source, length: int) -> None:
        self.guards.require(f"len({source}) == {length}", source, f"of length {length}", "'of length %d' % len({})")

    def item(self, value: object, source: Source, index: int) -> Any:
        return self.admit(value, self.guards.derive(f"{source}[{index}]", f"{source.label}[{index}]"))

    def _tuple(self, value: tuple[Any, ...], source: Source) -> tuple[Any, ...]:
        self._of_type(type(value), source)
        self.length(source, len(value))
        items = [self.item(item, source, index) for index, item in enumerate(value)]
        return value if all(a is b for a, b in zip(items, value)) else tuple.__new__(type(value), items)

    def _function(self, function: types.FunctionType, source: Source) -> None:
        # By code, not identity: a closure or a lambda may be made anew for every call.
        condition = f"{source}.__code__ is {self.guards.constant(function.__code__)}"
        condition += f" and {source}.__globals__ is {self.guards.constant(function.__globals__)}"
        condition += f" and type({source}) is {self.guards.constant(types.FunctionType)}"
        self.guards.require(condition, source, brief(function), "brief({})")


def _is_guarded_inside(value: object) -> bool:
    return isinstance(value, Tensor | list | functools.partial) or type(value).__module__ == "jitgraph._core.gradients"


def _is_constant(value: object) -> bool:
    """Whether `value` is a module, a class, or a function whose behaviour is fixed by its identity."""
    if type(value) is types.FunctionType:
        return not is_rewritten(value) or (is_library(value) and value.__closure__ is None)
    if type(value) is types.BuiltinFunctionType:
        return value.__self__ is None or isinstance(value.__self__, types.ModuleType)
    return isinstance(value, _BY_IDENTITY) or (callable(value) and type(value).__module__ == "numpy")
