"""Models of what asks about an object rather than computes with it."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import functools
import inspect
import logging
import types
import typing
from collections.abc import Callable
from typing import Any

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph._tensor.creation import is_tensor
from jitgraph.jit._control.branch import split, splitting
from jitgraph.jit._errors import refuse
from jitgraph.jit._host.callbacks import call_back
from jitgraph.jit._python import (
    attributes,
    conditions,
    construction,
    iteration,
    prelude,
)
from jitgraph.jit._python.classes import class_member, overrides, special
from jitgraph.jit._python.using import constant, pinned, use
from jitgraph.jit._trace.guards import Truth
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.registry import Kind, kind_of, models
from jitgraph.jit._trace.sources import Known, computed, fixed
from jitgraph.jit._trace.stand_ins import Either, Host, Indexed, StandIn, Text
from jitgraph.jit._trace.state import current

_MODELLED_ITERATORS: dict[Any, type] = {prelude.map_: map, prelude.filter_: filter}


def _python_type(value: Any) -> type | None:
    """None if only a run can tell."""
    if isinstance(value, Scalar):
        return value.numpy_type or value.kind
    if type(value) is Host:
        return value.kind if isinstance(value.place, Known) else None
    if type(value) is Indexed:
        return value.one_shot or range
    if type(value) is types.GeneratorType and (call := current().iterators.generators.get(value)):
        return _MODELLED_ITERATORS.get(call.original, types.GeneratorType)
    return str if type(value) is Text else type(iter([])) if _is_any_iterator(value) else type(value)


def _is_any_iterator(value: Any) -> bool:
    """Whether `value` may stand for an iterator of another class, such as that of a dict."""
    if type(value) is types.GeneratorType:
        return value.gi_code.co_filename == iteration.__file__
    return type(value) is type(reversed([]))


def _require_known_class(value: object) -> None:
    for candidate in current().paths.may_be(value):
        if type(candidate) is not type(value):
            current().paths.rule_out(value, candidate, "the class is needed of")


@models(isinstance, takes_staged=True)
def _is_instance(value: Any, kinds: Any) -> Any:
    if type(value) is Either:
        return splitting(_is_instance, (value, kinds), {})
    if (kind := _python_type(value)) is None or type(kinds) is Host:
        return call_back(isinstance, [value, kinds], gives=bool)
    if isinstance(kinds, tuple) or typing.get_origin(kinds) in (types.UnionType, typing.Union):
        parts = kinds if isinstance(kinds, tuple) else typing.get_args(kinds)
        return any(conditions.decide(conditions.truth(_is_instance(value, part))) for part in parts)
    if isinstance(kinds, type) and issubclass(kinds, Tensor) and kinds is not Tensor:
        _require_known_class(value)
    if getattr(kinds, "_is_protocol", False) and kind is type(value):
        for name in {*dir(kinds), *getattr(kinds, "__annotations__", ())} - set(dir(typing.Protocol)):
            if not name.startswith(("_abc_", "_is_")) and name not in ("__dict__", "__weakref__", "__annotations__"):
                _get_attribute(value, name, None)  # for its guard
        return isinstance(value, kinds)
    if kind_of(kind) is Kind.RECORD and any("__class__" in vars(base) for base in kind.__mro__[:-1]):  # a proxy
        if not special(kinds, "__instancecheck__"):
            return _is_subclass(kind, kinds) or _is_subclass(attributes.attribute(value, "__class__"), kinds)
    if isinstance(kinds, abc.ABCMeta) and not overrides(type(kinds), "__instancecheck__"):
        return _is_subclass(kind, kinds)  # a class may be registered later
    if override := special(kinds, "__instancecheck__"):
        return conditions.truth(override(value))
    return isinstance(value, kinds) if kind is type(value) else issubclass(kind, kinds)


models(is_tensor, takes_staged=True)(lambda x: _is_instance(x, Tensor))


@models(issubclass)
def _is_subclass(kind: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple) or typing.get_origin(kinds) in (types.UnionType, typing.Union):
        return any(_is_subclass(kind, part) for part in (kinds if isinstance(kinds, tuple) else typing.get_args(kinds)))
    holds = issubclass(kind, kinds)
    is_open = isinstance(kinds, abc.ABCMeta) and not holds and kinds.__module__ != "collections.abc"
    if (is_open or overrides(type(kinds), "__subclasscheck__")) and kind not in current().own_classes:
        current().guards.require(Truth(computed(issubclass, fixed(kind), fixed(kinds)), str(holds), holds))
    return holds


@models(type, takes_staged=True)
def _type(value: Any, *definition: Any) -> Any:
    if definition:
        refuse("a class is made with `type`")
    if type(value) is map or _is_any_iterator(value):
        refuse("`type` is applied to an iterator")
    _require_known_class(value)
    return splitting(_type, (value,), {}) if type(value) is Either else _python_type(value) or call_back(type, [value])


models(abc.ABCMeta.__instancecheck__)(lambda kinds, value: _is_subclass(_type(value), kinds))


@models(callable, takes_staged=True)
def _is_callable(value: Any) -> Any:
    if type(value) is Either:
        return splitting(_is_callable, (value,), {})
    kind = _python_type(value)
    return call_back(callable, [value], gives=bool) if kind is None else class_member(kind, "__call__") is not UNBOUND


@models(id, takes_staged=True)
def _identity(value: Any) -> Any:
    trace = current()
    if type(value) is Host and isinstance(value.place, Known):
        value = value.place.example
    if isinstance(value, StandIn | Scalar) or _may_have_another_id(value):
        refuse("`id` is applied to an object that is known only when the program runs")
    if trace.outside.source(value):
        trace.outside.pin(value)
    elif kind_of(type(value)) not in (Kind.VALUE, Kind.CONSTANT):
        trace.containers.identified[id(value)] = value
    return id(value)


def _may_have_another_id(value: object) -> bool:
    """A tensor that a condition chose has an `id` of its own, which serves while none that it may be is asked."""
    trace = current()
    if origins := trace.aliases.origins_of(value):
        if not isinstance(value, Tensor) or trace.sweeps.loops or any(map(trace.outside.source, origins)):
            return True
    others = (other for other in trace.containers.identified.values() if other is not value)
    return any(trace.aliases.may_be_one(value, other) for other in others)


@models(getattr)
def _get_attribute(owner: Any, name: Any, *default: Any) -> Any:
    if default and type(owner) is Host:
        return conditions.choose(
            call_back(hasattr, [owner, name], gives=bool),
            lambda: attributes.attribute(owner, constant(name)),
            lambda: default[0],
        )
    if not default:
        return attributes.attribute(owner, constant(name))
    return _look_up(owner, constant(name), lambda value: default[0] if value is UNBOUND else value)


def _look_up(owner: Any, name: str, action: Callable[[Any], Any]) -> Any:
    """`action` of an attribute, or of UNBOUND on the paths that lack it."""

    def attempt(read: Callable[[Any, str], Any]) -> Any:
        trace, before = current(), current().callbacks.count
        try:
            return read(owner, name)
        except AttributeError:
            return UNBOUND
        finally:  # a `__getattr__` may ask a callback, whose AttributeError must be caught too
            trace.handlers.cover_a_fault |= trace.callbacks.count > before

    if (optional := attributes.optional_attribute(owner, name)) is None:
        return action(attempt(attributes.attribute))
    return split(optional, lambda value: action(attempt(attributes.unset_attribute) if value is UNBOUND else value))


models(hasattr)(lambda owner, name: _look_up(owner, constant(name), lambda value: value is not UNBOUND))
models(delattr)(lambda owner, name: attributes.set_attribute(owner, constant(name), UNBOUND))
models(setattr, takes_staged=True)(lambda owner, name, value: attributes.set_attribute(owner, constant(name), value))


def _special_method(owner: Any, name: str, default: Any) -> Any:
    if (kind := _python_type(owner)) is None or type(owner) is Host:
        return _get_attribute(owner, name, default)
    return default if (member := class_member(kind, name)) is UNBOUND else attributes.bind(member, owner, kind)


if _look_up_special := vars(contextlib).get("_lookup_special"):  # how `ExitStack` finds methods, from Python 3.15
    models(_look_up_special, takes_staged=True)(_special_method)


@models(vars)
def _variables(*owner: Any) -> Any:
    return attributes.attribute(owner[0], "__dict__") if owner else refuse("`vars()` looks at the local variables")


def _inspection(original: Callable[..., Any], function: Any, **options: Any) -> Any:
    _guard_signature(function)
    return original(function, **options)


def _guard_signature(function: Any) -> None:
    """Read whatever `inspect` will. A function's code was guarded when the function was found."""
    if isinstance(function, StandIn):
        function.explain()
    if isinstance(function, types.MethodType | functools.partial):
        inner = "__func__" if isinstance(function, types.MethodType) else "func"
        constant([attributes.attribute(function, name) for name in ("args", "keywords") if inner == "func"])
        return _guard_signature(attributes.attribute(function, inner))
    if isinstance(function, types.FunctionType):
        use([attributes.attribute(function, name) for name in ("__defaults__", "__kwdefaults__")], pinned)
    elif kind_of(type(function)) is Kind.RECORD or isinstance(function, type):
        kind, names = (
            (function, ("__init__", "__new__")) if isinstance(function, type) else (type(function), ["__call__"])
        )
        for name in names:
            if isinstance(member := class_member(kind, name), types.FunctionType):
                _guard_signature(member)
    if (
        _get_attribute(function, "__signature__", None) is None
        and (wrapped := _get_attribute(function, "__wrapped__", None)) is not None
    ):
        _guard_signature(wrapped)


for _original in (inspect.signature, inspect.getfullargspec):
    models(_original, takes_staged=True)(functools.partial(_inspection, _original))
for _test in (
    inspect.isclass,
    inspect.isfunction,
    inspect.ismethod,
    inspect.ismodule,
    inspect.isbuiltin,
    inspect.isgeneratorfunction,
):
    models(_test)(_test)


@models(functools.update_wrapper)
def _update_wrapper(
    wrapper: Any, wrapped: Any, assigned: Any = functools.WRAPPER_ASSIGNMENTS, updated: Any = functools.WRAPPER_UPDATES
) -> Any:
    if current().outside.source(wrapper):
        refuse("`update_wrapper` changes a function from outside")
    if not current().outside.source(wrapped) and type(wrapped) is not types.MethodType:
        return functools.update_wrapper(wrapper, wrapped, constant(assigned), constant(updated))
    for name in constant(assigned):
        _get_attribute(wrapped, name, None)  # for its guard
    for name in constant(updated):
        getattr(wrapper, name).update(iteration.mapping(_get_attribute(wrapped, name, {})))
    return functools.update_wrapper(wrapper, wrapped, assigned, ())


@models(dataclasses.replace, takes_staged=True)
def _replace(instance: Any, /, **changes: Any) -> Any:
    dataclasses.fields(instance)  # raises for any other object
    fields = [x for x in type(instance).__dataclass_fields__.values() if x._field_type.name != "_FIELD_CLASSVAR"]
    names = [field.name for field in fields if field.init and field.name not in changes]  # each `InitVar` too
    return construction.construct(
        type(instance), **{name: attributes.attribute(instance, name) for name in names}, **changes
    )


models(dataclasses.fields)(dataclasses.fields)
models(dataclasses.is_dataclass)(dataclasses.is_dataclass)


@models(logging.getLogger)
def _logger(name: Any = None) -> Any:
    """A name gives one logger for ever, whose handlers the trace must see."""
    logger = logging.getLogger(constant(name))
    return current().outside.admit(logger, fixed(logger, "logger"))
