"""Instances of Python classes as plain records: their namespaces, their fields, and how to make them again."""

from __future__ import annotations

import enum
import threading
import types
from collections.abc import Sequence
from typing import Any, TypeVar

from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.registry import MUTABLE_CONTAINERS, Kind, has_python_state, is_frozen, kind_of
from jitgraph.jit._trace.slots import AttributeSlot, entries
from jitgraph.jit._trace.sources import attribute_of, computed
from jitgraph.jit._trace.state import current

T = TypeVar("T")


def is_record(value: object) -> bool:
    """Whether `value` is nothing but its class and its attributes."""
    kind = type(value)
    return has_python_state(kind) and _builtin_base(kind) in (object, types.SimpleNamespace)


def _builtin_base(kind: type) -> Any:
    return next(base for base in kind.__mro__ if is_frozen(base))


def namespace(value: object) -> dict[str, Any] | None:
    """The `__dict__` of `value`, known to come from outside if `value` does."""
    if not (type(value).__dictoffset__ or isinstance(value, threading.local)):
        return None
    mapping, outside = _namespace(value), current().outside
    if isinstance(value, enum.Enum):
        outside.fixed(mapping, f"{type(value).__name__}.{mapping.get('_name_')}.")
    elif source := outside.source(value):
        prefix = f"{source.label}." if source.label else ""
        is_plain = type(value).__getattribute__ is _builtin_base(type(value)).__getattribute__
        place = attribute_of(source, "__dict__", prefix) if is_plain else computed(_namespace, source, label=prefix)
        outside.register(mapping, place)
    return mapping


def _namespace(value: object) -> dict[str, Any]:
    base = threading.local if isinstance(value, threading.local) else object
    mapping: dict[str, Any] = base.__getattribute__(value, "__dict__")
    return mapping


def is_own_namespace(value: object) -> bool:
    """Whether a dict's keys are its attributes, after `self.__dict__ = self`."""
    return isinstance(value, dict) and bool(type(value).__dictoffset__) and _namespace(value) is value


def fields(value: object) -> dict[str, Any]:
    """Every attribute of `value`, guarded."""
    mapping = namespace(value)
    found = {} if mapping is None else entries(mapping, in_order=False)
    for kind in type(value).__mro__:
        for name, member in vars(kind).items() if "__slots__" in vars(kind) else ():
            if (
                isinstance(member, types.MemberDescriptorType)
                and (item := AttributeSlot(value, name).read()) is not UNBOUND
            ):
                found[name] = item
    return found


def error_fields(error: BaseException) -> list[str]:
    """Those that are set, of the attributes that Python's own errors keep outside their `__dict__`."""
    names = "errno strerror filename filename2 value code name path".split()
    members = (name for name in names if isinstance(getattr(type(error), name, None), types.MemberDescriptorType))
    return [name for name in members if getattr(error, name, None) is not None]


def assemble(kind: type, names: Sequence[str], values: Sequence[Any]) -> Any:
    """An instance with these attributes, made without running any of the class's code."""
    return fill(_builtin_base(kind).__new__(kind), names, values)


def fill(instance: T, names: Sequence[str], values: Sequence[Any]) -> T:
    for name, value in zip(names, values):
        if value is UNBOUND:  # only some paths set it
            continue
        if isinstance(getattr(type(instance), name, None), types.MemberDescriptorType):
            object.__setattr__(instance, name, value)
        else:
            object.__getattribute__(instance, "__dict__")[name] = value
    return instance


def born(value: T) -> T:
    """Note that the traced code has just made `value`."""
    journal = current().journal
    if kind_of(type(value)) is Kind.FOREIGN or isinstance(value, MUTABLE_CONTAINERS):
        current().containers.note_birth(value)
    current().paths.note_birth(value)
    if journal.depth:
        journal.note_birth(value)
        if has_python_state(type(value)):
            journal.note_birth(namespace(value))
    return value
