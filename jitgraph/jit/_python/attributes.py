"""Attribute access, spelled out so that each step of the lookup is guarded and each write is journaled."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.autograd import PyLayerContext
from jitgraph.ir.builder import eagerly
from jitgraph.jit._control.branch import defined, split
from jitgraph.jit._errors import refuse
from jitgraph.jit._python import calls
from jitgraph.jit._python.using import ATOMS, concrete, require_mutable, use
from jitgraph.jit._python.variables import module_slot
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.policy import is_rewritten
from jitgraph.jit._trace.slots import AttributeSlot, ClassSlot, KeySlot, PythonSlot
from jitgraph.jit._trace.stand_ins import Either, StandIn
from jitgraph.jit._trace.state import active, current

_IMMUTABLE_TYPE = 1 << 8
_ARRAY_LAYOUT = frozenset({"shape", "dtype", "ndim", "size"})


def class_member(kind: type, name: str, after: type | None = None) -> Any:
    """What the classes in `kind`'s order, or those after `after`, hold under `name`; UNBOUND if none has it."""
    order = kind.__mro__
    holder = next((base for base in order[order.index(after) + 1 if after else 0 :] if name in vars(base)), None)
    if holder is None:
        return UNBOUND
    member, trace = vars(holder)[name], current()
    if holder.__flags__ & _IMMUTABLE_TYPE or trace.journal.was_written(ClassSlot(holder, name)):
        return member
    if holder in trace.own_classes:
        return member
    if type(member) is types.FunctionType or not hasattr(type(member), "__get__"):
        expression = (
            f"{trace.guards.constant(holder if after else kind)}.{name}"  # this also sees an override added later
        )
    else:
        expression = f"{trace.guards.constant(holder)}.__dict__[{name!r}]"
    return trace.outside.admit(member, trace.guards.derive(expression, f"{kind.__name__}.{name}"))


def guard_absence(kind: type, name: str) -> None:
    """The traced code has found no such attribute, so none may be added to the class later."""
    trace = current()
    if not (kind.__flags__ & _IMMUTABLE_TYPE or kind in trace.own_classes or hasattr(kind, name)):
        source = trace.outside.fixed(kind, kind.__name__)
        trace.guards.require(f"not hasattr({source}, {name!r})", source, f"without `{name}`", "")


def new_class(kind: type) -> type:
    """Note a class that the traced code defines, whose members therefore need no guard."""
    current().own_classes.add(kind)
    return kind


def special(value: Any, name: str) -> Callable[..., Any] | None:
    """The special method `name` of `value`, rewritten and bound, if Python code that needs rewriting defines it."""
    kind = type(value)
    if kind.__flags__ & _IMMUTABLE_TYPE or kind is Tensor or kind is Scalar:
        return None
    member: Any = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
    is_borrowed = type(member) in calls.BUILTIN_DESCRIPTORS and member.__name__ != name  # __getattr__ = dict.get
    if is_borrowed or (type(member) is types.FunctionType and is_rewritten(member)):
        return functools.partial(calls.callee(class_member(kind, name)), value)
    return None


def attribute(owner: Any, name: str) -> Any:
    kind = type(owner)
    if kind in ATOMS:
        return getattr(owner, name)
    if kind is Either:
        return split(owner, lambda option: attribute(option, name))
    if isinstance(owner, Scalar):
        return getattr(concrete(owner), name)
    if name == "inplace_version" and isinstance(owner, Tensor):
        refuse("`inplace_version` counts writes that a compiled program does not make")
    if kind is super:
        member = class_member(owner.__self_class__, name, owner.__thisclass__)
        instance = None if isinstance(owner.__self__, type) else owner.__self__
        return getattr(owner, name) if member is UNBOUND else _bind(member, instance, owner.__self_class__)
    if isinstance(owner, types.ModuleType):
        return _module_attribute(owner, name)
    if isinstance(owner, type):
        member = (
            UNBOUND if name in vars(type) and name != "__call__" and name != "__init__" else class_member(owner, name)
        )
        return getattr(owner, name) if member is UNBOUND else _bind(member, None, owner)
    if isinstance(owner, StandIn):
        owner.explain()
    try:
        override = special(owner, "__getattribute__")
        return override(name) if override else plain_attribute(owner, name)
    except AttributeError:
        if not hasattr(kind, "__getattr__"):
            raise
    return (special(owner, "__getattr__") or owner.__getattr__)(name)


def _module_attribute(module: types.ModuleType, name: str) -> Any:
    slot, lazy = module_slot(vars(module), name, f"{module.__name__}."), UNBOUND
    if name not in vars(module):
        with active(None), eagerly():  # the module may import it now
            lazy = getattr(module, name, UNBOUND)
    value = slot.read()
    if value is UNBOUND and lazy is UNBOUND:
        return getattr(module, name)  # raises
    return lazy if value is UNBOUND else defined(value)


def plain_attribute(owner: Any, name: str) -> Any:
    """`object.__getattribute__`."""
    kind = type(owner)
    if name == "__dict__" and kind.__dictoffset__:
        return objects.namespace(owner)
    member = class_member(kind, name)
    overrides_instance = hasattr(type(member), "__set__") or (member is not UNBOUND and isinstance(owner, Tensor))
    if not overrides_instance and (namespace := objects.namespace(owner)) is not None:
        if (value := KeySlot(namespace, name).read()) is not UNBOUND:
            return defined(value)
    if member is not UNBOUND:
        return _bind(member, owner, kind)
    if kind is types.MethodType:
        return attribute(owner.__func__, name)
    raise _missing(owner, name)


def _missing(owner: Any, name: str) -> AttributeError:
    return AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}")


def _bind(member: Any, instance: Any, kind: type) -> Any:
    descriptor = type(member)
    if not hasattr(descriptor, "__get__"):
        return defined(member)
    if instance is None or descriptor is types.FunctionType:
        return member.__get__(instance, kind)
    if descriptor is property and member.fget:
        return calls.callee(member.fget)(instance)
    if descriptor is functools.cached_property:
        value = calls.callee(member.func)(instance)
        plain_set(instance, member.attrname, value)
        return value
    if getter := special(member, "__get__"):
        return getter(instance, kind)
    if descriptor is types.MemberDescriptorType and not member.__objclass__.__flags__ & _IMMUTABLE_TYPE:
        value = AttributeSlot(instance, member.__name__).read()
        if value is UNBOUND:
            raise _missing(instance, member.__name__)
        return defined(value)
    if descriptor in (types.MemberDescriptorType, types.GetSetDescriptorType):
        return _builtin_field(instance, member.__name__)
    return member.__get__(instance, kind)


def _builtin_field(instance: Any, name: str) -> Any:
    outside = current().outside
    if isinstance(instance, np.ndarray) and name not in _ARRAY_LAYOUT:
        instance = use(instance)
    source = outside.source(instance)
    return outside.attribute(instance, source, name) if source else getattr(instance, name)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    """`owner.name = value`, or `del owner.name` if `value` is UNBOUND."""
    if type(owner) is Either:
        split(owner, lambda option: set_attribute(option, name, value))
    elif isinstance(owner, types.ModuleType):
        module_slot(vars(owner), name, f"{owner.__name__}.").write(value)
    elif isinstance(owner, type):
        ClassSlot(owner, name).write(value)
    elif value is UNBOUND and (remover := special(owner, "__delattr__")):
        remover(name)
    elif value is not UNBOUND and getattr(getattr(type(owner), "__dataclass_params__", None), "frozen", False):
        setattr(owner, name, value)  # raises
    elif value is not UNBOUND and (setter := special(owner, "__setattr__")):
        setter(name, value)
    else:
        plain_set(owner, name, value)


def plain_set(owner: Any, name: str, value: Any = UNBOUND) -> None:
    """`object.__setattr__`, or `object.__delattr__` without a value."""
    member = class_member(type(owner), name)
    slot: PythonSlot
    if type(member) is types.MemberDescriptorType and not member.__objclass__.__flags__ & _IMMUTABLE_TYPE:
        slot = AttributeSlot(owner, name)
    elif hasattr(type(member), "__set__"):
        return _set_through(member, owner, name, value)
    elif (namespace := objects.namespace(owner)) is not None:
        slot = KeySlot(namespace, name)
        if type(owner) is PyLayerContext:  # it lives for one call of `forward`, and its PyLayer packs what it holds
            return slot.poke(value)
    else:
        raise _missing(owner, name)
    if value is UNBOUND and slot.read() is UNBOUND:
        raise _missing(owner, name)
    slot.write(value)


def _set_through(descriptor: Any, owner: Any, name: str, value: Any) -> None:
    if value is UNBOUND:
        refuse(f"the attribute `{name}` is deleted through a descriptor")
    if type(descriptor) is property and descriptor.fset:
        calls.callee(descriptor.fset)(owner, value)
    elif setter := special(descriptor, "__set__"):
        setter(owner, value)
    else:
        if type(descriptor) is not property:
            require_mutable(owner, f"setting `{name}`")
        descriptor.__set__(owner, value)


class Attributes:
    """The attributes of `owner` as items, which any kind of assignment can target."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        return attribute(self._owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        set_attribute(self._owner, name, value)

    def __delitem__(self, name: str) -> None:
        set_attribute(self._owner, name, UNBOUND)
