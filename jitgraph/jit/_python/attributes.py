"""Attribute access, spelled out so that each step of the lookup is guarded and each write is journaled."""

from __future__ import annotations

import dataclasses
import enum
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.autograd import PyLayerContext
from jitgraph.jit._control.branch import defined, defined_or, split
from jitgraph.jit._errors import refuse
from jitgraph.jit._host.callbacks import call_back, call_method
from jitgraph.jit._python.classes import class_member, defines, special
from jitgraph.jit._python.foreign import foreign_call
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import concrete, is_hosted, require_mutable
from jitgraph.jit._python.variables import module_slot
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.context import suspended
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.registry import ATOMS, Kind, is_foreign_module, is_frozen, is_library, is_traced, kind_of
from jitgraph.jit._trace.slots import AttributeSlot, ClassSlot, KeySlot, PythonSlot, entries, may_be_unbound
from jitgraph.jit._trace.sources import Known, attribute_of, computed, fixed
from jitgraph.jit._trace.speculation import Guess
from jitgraph.jit._trace.stand_ins import Either, Host, StandIn
from jitgraph.jit._trace.state import current

_PARTIAL = ("func", "args", "keywords")
_ARRAY_LAYOUT = frozenset({"shape", "dtype", "ndim", "size"})


def method(owner: Any, name: str) -> Callable[..., Any]:
    """What to call for `owner.name(...)`. On a host object, looking it up and calling it are one callback."""
    if type(owner) is Either and any(is_hosted(x) or isinstance(x, Scalar) for x in owner.options):
        return lambda *args, **kwargs: split(owner, lambda option: method(option, name)(*args, **kwargs))
    if isinstance(owner, Scalar) and name == "item" and owner.numpy_type:
        return lambda: Scalar(owner.source)
    if is_hosted(owner) or (isinstance(owner, Scalar) and not current().numbers.known(owner)):
        return lambda *args, **kwargs: call_method(owner, name, args, kwargs)
    return callee(attribute(owner, name))


def attribute(owner: Any, name: str) -> Any:
    kind = type(owner)
    if kind in ATOMS:
        return getattr(owner, name)
    if kind is Either:
        return split(owner, lambda option: attribute(option, name))
    if isinstance(owner, Scalar) and not hasattr(owner.numpy_type or owner.kind, name):
        raise AttributeError(f"{(owner.numpy_type or owner.kind).__name__!r} object has no attribute {name!r}")
    if isinstance(owner, Scalar) and current().numbers.known(owner):
        return getattr(concrete(owner), name)
    if is_hosted(owner) or isinstance(owner, Scalar):
        return _hosted_attribute(owner, name)
    if isinstance(owner, Tensor) and (found := _tensor_attribute(owner, name)) is not None:
        return found
    if kind is super:
        member = class_member(owner.__self_class__, name, owner.__thisclass__)
        instance = None if owner.__self__ is owner.__self_class__ else owner.__self__
        return getattr(owner, name) if member is UNBOUND else bind(member, instance, owner.__self_class__)
    if isinstance(owner, types.ModuleType):
        return _module_attribute(owner, name)
    if isinstance(owner, type):
        return _class_attribute(owner, name)
    if isinstance(owner, StandIn):
        owner.explain()
    try:
        override = special(owner, "__getattribute__")
        return override(name) if override else plain_attribute(owner, name)
    except AttributeError:
        if not defines(owner, "__getattr__"):
            raise
    # A compiled method asks its compiled function, which asks the plain one. Each step needs its guard.
    if is_library(kind) and not name.startswith("_"):
        if isinstance(owner, functools.partial) or getattr(kind, "_inlined_when_traced", False):
            return attribute(attribute(owner, "func" if isinstance(owner, functools.partial) else "__wrapped__"), name)
    try:
        return (special(owner, "__getattr__") or owner.__getattr__)(name)
    except AttributeError as error:
        if error.name is None and error.obj is None:  # Python fills them in
            error.name, error.obj = name, owner
        raise


def _hosted_attribute(owner: Any, name: str) -> Any:
    trace = current()
    if type(owner) is Host and isinstance(owner.place, Known):
        example, source = owner.place
        if trace.sizes.are_examples:  # a saved program holds what it read
            return trace.outside.attribute(example, source, name)
    return call_back(getattr, [owner, name])


def _tensor_attribute(tensor: Tensor, name: str) -> Any:
    if name == "__class__":
        return callee(type)(tensor)
    if name in ("name", "__dict__") or not hasattr(Tensor, name):
        for candidate in current().paths.may_be(tensor):
            if name == "name" or callee(hasattr)(candidate, name):
                current().paths.rule_out(tensor, candidate, f"`{name}` is read from")
    if name == "grad" and tensor._value in current().paths.half_leaves:
        refuse("`.grad` is used on a tensor that is a leaf on only some paths of a tensor condition or loop")
    if name in ("grad", "gradient", "is_leaf", "register_hook", "retain_grads"):
        current().aliases.reading(tensor)
    if name == "inplace_version":
        refuse("`inplace_version` counts writes that a compiled program does not make")
    if name in ("stop_gradient", "requires_grad", "is_leaf") and not current().paths.is_certain(value_of(tensor)):
        flag = current().paths.flag(value_of(tensor))
        return Scalar(flag if name == "requires_grad" else ~flag)
    return None


def _class_attribute(kind: type, name: str) -> Any:
    meta = class_member(type(kind), name)
    if hasattr(type(meta), "__set__"):
        return _type_field(kind, name) if name in vars(type) else bind(meta, kind, type(kind))
    if (member := class_member(kind, name)) is not UNBOUND:
        return bind(member, None, kind)
    if meta is not UNBOUND:
        return bind(meta, kind, type(kind))
    fallback = special(kind, "__getattr__")
    return fallback(name) if fallback else getattr(kind, name)


def _type_field(kind: type, name: str) -> Any:
    """What `type` itself keeps for a class, such as its name or its namespace."""
    trace = current()
    if is_frozen(kind) or is_library(kind) or kind in trace.own_classes:
        return getattr(kind, name)
    if name != "__dict__":
        return trace.outside.attribute(kind, fixed(kind), name)
    if any(slot.owner is kind for slot in trace.journal.all_written()):
        refuse(f"the namespace of `{kind.__name__}` is read after the class was changed")
    trace.outside.equal(list(vars(kind)), computed(list, attribute_of(fixed(kind), name)), "of other attributes")
    return types.MappingProxyType({key: class_member(kind, key) for key in vars(kind)})


def _module_attribute(module: types.ModuleType, name: str) -> Any:
    slot = module_slot(vars(module), name, f"{module.__name__}.")
    if type(module) is not types.ModuleType and hasattr(type(class_member(type(module), name)), "__get__"):
        return plain_attribute(module, name)
    lookup = vars(module).get("__getattr__")
    if name in vars(module) or (type(lookup) is types.FunctionType and is_traced(lookup) and not _imports(lookup)):
        value = slot.read()
        return callee(_module_attribute(module, "__getattr__"))(name) if value is UNBOUND else defined(value)
    if special(module, "__setattr__") and (fallback := special(module, "__getattr__")):  # it keeps them elsewhere
        if not _imports(class_member(type(module), "__getattr__")):
            return fallback(name) if (value := slot.read()) is UNBOUND else defined(value)
    with suspended():  # the module may import it now
        lazy = getattr(module, name, UNBOUND)
    if (value := slot.read()) is not UNBOUND:
        return defined(value)
    if lazy is UNBOUND:
        return getattr(module, name)  # raises
    outside = current().outside
    return outside.attribute(module, outside.fixed(module, module.__name__), name)


def _imports(function: types.FunctionType) -> bool:
    return not {"import_module", "__import__"}.isdisjoint(function.__code__.co_names)


def plain_attribute(owner: Any, name: str) -> Any:
    """`object.__getattribute__`."""
    kind = type(owner)
    if name == "__dict__" and kind.__dictoffset__:
        return objects.namespace(owner)
    if kind_of(kind) is Kind.FOREIGN:  # a pure call made it while tracing
        return getattr(owner, name)
    member = class_member(kind, name)
    overrides_instance = hasattr(type(member), "__set__") or (member is not UNBOUND and isinstance(owner, Tensor))
    if not overrides_instance and (namespace := objects.namespace(owner)) is not None:
        value = KeySlot(namespace, name).read()
        if value is not UNBOUND and not any(value is other for other in current().containers.unset):
            return defined(value) if member is UNBOUND else defined_or(value, lambda: bind(member, owner, kind))
    if member is not UNBOUND:
        return bind(member, owner, kind)
    if kind is types.MethodType:
        return attribute(owner.__func__, name)
    raise _missing(owner, name)


def optional_attribute(owner: Any, name: str) -> Any:
    """The `Either` under `name`, if only some paths set that attribute and the class has no default; else None."""
    if kind_of(type(owner)) is not Kind.RECORD or isinstance(owner, Tensor | StandIn):
        return None
    if (namespace := objects.namespace(owner)) is None or not may_be_unbound(KeySlot(namespace, name).peek()):
        return None
    is_plain = class_member(type(owner), name) is UNBOUND and not special(owner, "__getattribute__")
    return KeySlot(namespace, name).read() if is_plain else None


def unset_attribute(owner: Any, name: str) -> Any:
    """`owner.name` on a path that did not set this `optional_attribute`. `__getattr__` may look for it again."""
    unset = current().containers.unset
    unset.append(optional_attribute(owner, name))
    try:
        return attribute(owner, name)
    finally:
        unset.pop()


def _missing(owner: Any, name: str) -> AttributeError:
    return AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}", name=name, obj=owner)


def bind(member: Any, instance: Any, kind: type) -> Any:
    descriptor = type(member)
    if descriptor is Host and hasattr(member.kind, "__get__"):
        refuse(f"the attribute `{member.place.source.label}` is a {member.kind.__name__}, which is not modelled")
    if not hasattr(descriptor, "__get__"):
        return defined(member)
    if descriptor is functools.partialmethod and instance is not None:
        function, args, named = (current().outside.attribute(member, fixed(member), name) for name in _PARTIAL)
        return functools.partial(bind(function, instance, kind), *args, **entries(named))
    if descriptor is classmethod and isinstance(member.__func__, property) and sys.version_info < (3, 13):
        return bind(member.__func__, kind, type(kind))
    if descriptor is not functools.cached_property and (getter := special(member, "__get__")):
        return getter(instance, kind)
    if instance is None or descriptor is types.FunctionType:
        return member.__get__(instance, kind)
    is_plain = kind_of(kind) in (Kind.VALUE, Kind.CONSTANT)
    getter = member.fget if issubclass(descriptor, property | types.DynamicClassAttribute) else None
    if getter and (not is_plain or (type(getter) is types.FunctionType and is_traced(getter))):
        return callee(getter)(instance)
    if member is vars(enum.Enum)["value"] and type(instance._value_) not in ATOMS:
        return plain_attribute(instance, "_value_")
    if kind is dataclasses.Field and getattr(member, "__name__", None) in ("default", "metadata"):
        return _field_setting(instance, member.__name__)
    if descriptor is functools.cached_property:
        value = callee(member.func)(instance)
        plain_set(instance, member.attrname, value)
        return value
    if descriptor is types.MemberDescriptorType and not is_frozen(member.__objclass__):
        value = AttributeSlot(instance, member.__name__).read()
        if value is UNBOUND:
            raise _missing(instance, member.__name__)
        return defined(value)
    if descriptor in (types.MemberDescriptorType, types.GetSetDescriptorType):
        return _builtin_field(instance, member.__name__)
    return member.__get__(instance, kind)


def _field_setting(field: dataclasses.Field[Any], name: str) -> Any:
    """A field is a constant, but what the user gave it is not."""
    outside, source = current().outside, fixed(field, str(field.name))
    if name == "default":
        return outside.attribute(field, source, name)
    content = outside.admit(dict(field.metadata), computed(dict, attribute_of(source, name)))
    return types.MappingProxyType(entries(content))


def _builtin_field(instance: Any, name: str) -> Any:
    outside = current().outside
    if isinstance(instance, np.ndarray) and name not in _ARRAY_LAYOUT:
        return foreign_call(getattr, instance, name)
    source = outside.source(instance)
    return outside.attribute(instance, source, name) if source else getattr(instance, name)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    """`owner.name = value`, or `del owner.name` if `value` is UNBOUND."""
    if type(owner) is Either:
        split(owner, lambda option: set_attribute(option, name, value))
    elif type(owner) is Host:
        call_back(
            delattr if value is UNBOUND else setattr, [owner, name, value][: 2 + (value is not UNBOUND)], gives=None
        )
    elif value is UNBOUND and (remover := special(owner, "__delattr__")):
        remover(name)
    elif value is not UNBOUND and (setter := special(owner, "__setattr__")):
        setter(name, value)
    elif _is_frozen_field(type(owner), name):
        raise dataclasses.FrozenInstanceError(f"cannot {'delete' if value is UNBOUND else 'assign to'} field {name!r}")
    else:
        plain_set(owner, name, value)


def _is_frozen_field(kind: Any, name: str) -> bool:
    """A plain subclass of a frozen dataclass may have attributes of its own."""
    if not getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
        return False
    return "__dataclass_params__" in vars(kind) or any(field.name == name for field in dataclasses.fields(kind))


def plain_set(owner: Any, name: str, value: Any = UNBOUND) -> None:
    """`object.__setattr__`, or `object.__delattr__` without a value."""
    member = class_member(type(owner), name)
    if isinstance(owner, type | types.ModuleType) and type(member) is not property:
        return ClassSlot(owner, name).write(value) if isinstance(owner, type) else _set_in_module(owner, name, value)
    slot: PythonSlot
    for candidate in current().paths.may_be(owner) if name == "name" or member is UNBOUND else ():
        current().paths.rule_out(owner, candidate, f"`{name}` is set on")
    if kind_of(type(owner)) is Kind.FOREIGN:
        current().containers.hand_over(owner, f"an attribute of a {type(owner).__name__} is set")
    if type(member) is types.MemberDescriptorType and not is_frozen(member.__objclass__):
        slot = AttributeSlot(owner, name)
    elif hasattr(type(member), "__set__"):
        return _set_through(member, owner, name, value)
    elif (namespace := objects.namespace(owner)) is not None:
        slot = KeySlot(namespace, name)
        if type(owner) is PyLayerContext:  # it lives for one call of `forward`, and its PyLayer packs what it holds
            return slot.poke(value)
    else:
        raise _missing(owner, name)
    if value is UNBOUND and defined(slot.read()) is UNBOUND:
        raise _missing(owner, name)
    slot.write(value)


def _set_in_module(module: types.ModuleType, name: str, value: Any) -> None:
    if is_foreign_module(module):  # its own code, which runs in callbacks, must see this at once
        if not current().speculation.assume(Guess.PRIVATE, module.__name__):
            refuse(f"`{module.__name__}.{name}` is set")
        current().speculation.fail(Guess.PRIVATE, module.__name__)
    module_slot(vars(module), name, f"{module.__name__}.").write(value)


def _set_through(descriptor: Any, owner: Any, name: str, value: Any) -> None:
    if type(value) is Either and isinstance(owner, Tensor):
        split(value, lambda option: _set_through(descriptor, owner, name, option))
        return
    if value is UNBOUND:
        refuse(f"the attribute `{name}` is deleted through a descriptor")
    if name == "stop_gradient" and value is False and isinstance(owner, Tensor) and current().tensors.is_own(owner):
        if not current().paths.is_certain(held := value_of(owner)):
            current().switch(owner, True)
            current().tensors.field(owner, "_value").write(twin := current().paths.certain(held))
            current().note_same_data(twin, held)
    if setter := special(descriptor, "__set__"):
        setter(owner, value)
    elif isinstance(descriptor, property) and descriptor.fset:
        callee(descriptor.fset)(owner, value)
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
