"""Instances of Python classes as plain records: their namespaces, their fields, and how to make them again."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import Any, TypeVar

from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.policy import has_python_state
from jitgraph.jit._trace.slots import AttributeSlot, entries
from jitgraph.jit._trace.state import current

T = TypeVar("T")


def is_record(value: object) -> bool:
    """Whether `value` is nothing but its class and its attributes."""
    kind = type(value)
    return kind is types.SimpleNamespace or (has_python_state(kind) and _builtin_base(kind) is object)


def _builtin_base(kind: type) -> Any:
    return next(base for base in kind.__mro__ if not base.__flags__ & (1 << 9) or base.__flags__ & (1 << 8))


def namespace(value: object) -> dict[str, Any] | None:
    """The `__dict__` of `value`, known to come from outside if `value` does."""
    if not type(value).__dictoffset__:
        return None
    mapping: dict[str, Any] = object.__getattribute__(value, "__dict__")
    trace = current()
    if source := trace.outside.source(value):
        prefix = f"{source.label}." if source.label else ""
        trace.outside.register(mapping, trace.guards.derive(f"{source}.__dict__", prefix))
    return mapping


def fields(value: object) -> dict[str, Any]:
    """Every attribute of `value`, guarded."""
    mapping = namespace(value)
    found = {} if mapping is None else entries(mapping)
    for kind in type(value).__mro__:
        for name, member in vars(kind).items() if "__slots__" in vars(kind) else ():
            if (
                isinstance(member, types.MemberDescriptorType)
                and (item := AttributeSlot(value, name).read()) is not UNBOUND
            ):
                found[name] = item
    return found


def assemble(kind: type, names: Sequence[str], values: Sequence[Any]) -> Any:
    """An instance with these attributes, made without running any of the class's code."""
    return fill(_builtin_base(kind).__new__(kind), names, values)


def fill(instance: T, names: Sequence[str], values: Sequence[Any]) -> T:
    for name, value in zip(names, values):
        if isinstance(getattr(type(instance), name, None), types.MemberDescriptorType):
            object.__setattr__(instance, name, value)
        else:
            object.__getattribute__(instance, "__dict__")[name] = value
    return instance


def born(value: T) -> T:
    """Note that the traced code has just made `value`."""
    journal = current().journal
    if journal.depth:
        journal.note_birth(value)
        if has_python_state(type(value)) or type(value) is types.SimpleNamespace:
            journal.note_birth(namespace(value) if type(value).__dictoffset__ else value)
    return value
