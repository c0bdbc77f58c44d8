"""Calling a class."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import types
from typing import Any

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.jit._errors import refuse
from jitgraph.jit._host.callbacks import call_back
from jitgraph.jit._python import attributes
from jitgraph.jit._python.classes import class_member, has_source, overrides, special
from jitgraph.jit._python.foreign import foreign_call
from jitgraph.jit._python.library import library_call
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import constant
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.registry import ATOMS, Kind, has_python_state, is_library, is_traced, kind_of
from jitgraph.jit._trace.sources import fixed
from jitgraph.jit._trace.state import current


def _is_traced(member: object) -> bool:
    return type(member) is types.FunctionType and is_traced(member) and has_source(member)


def _is_computed(value: object) -> bool:
    return isinstance(value, Scalar) and not current().numbers.known(value)


def construct(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    if issubclass(kind, enum.Enum):
        if any(map(_is_computed, args)):
            return call_back(kind, args)
        return _member(kind, *constant(args), **constant(kwargs))
    if overrides(kind, "__del__"):
        refuse(f"a {kind.__name__} is made, and a program cannot tell when to run its `__del__`")
    is_value = issubclass(kind, tuple | BaseException)
    if not (is_value or has_python_state(kind)):
        if is_library(kind):
            return library_call(kind, *args, **kwargs)
        is_traced_through = issubclass(kind, Tensor) or any(
            _is_traced(getattr(kind, x)) for x in ("__new__", "__init__")
        )
        if kind_of(kind) is Kind.FOREIGN or not is_traced_through:
            return foreign_call(kind, *args, **kwargs)
    allocate = attributes.attribute(kind, "__new__")
    if _is_traced(allocate):
        instance = callee(allocate)(kind, *args, **kwargs)
    elif has_python_state(kind):
        instance = allocate(kind)
    elif type(allocate) is types.FunctionType:
        instance = _with_guarded_defaults(allocate, kind)(kind, *args, **kwargs)
    elif issubclass(kind, tuple):
        instance = allocate(kind, *map(callee(tuple), args))
    else:
        instance = (callee(allocate) if kind_of(kind) is Kind.VALUE else allocate)(kind, *args, **kwargs)
    if not isinstance(instance, kind):
        return instance
    if not current().outside.source(instance):
        objects.born(instance)
    initialize = class_member(type(instance), "__init__")
    if dataclasses.is_dataclass(kind) and type(initialize) is types.FunctionType and not has_source(initialize):
        _initialize_dataclass(instance, initialize, args, kwargs)
    elif initialize is not object.__init__ or not (is_value or _is_traced(allocate)):
        callee(initialize)(instance, *args, **kwargs)
    return instance


def _member(kind: type[enum.Enum], /, *args: Any, **kwargs: Any) -> Any:
    """Python would run the user's `_missing_` by itself."""
    if len(args) != 1 or kwargs or not overrides(kind, "_missing_"):
        return kind(*args, **kwargs)
    if isinstance(value := args[0], kind) or any(member.value == value for member in kind.__members__.values()):
        return kind(value)
    if (found := attributes.method(kind, "_missing_")(value)) is None:
        raise ValueError(f"{value!r} is not a valid {kind.__qualname__}")
    return found


def _with_guarded_defaults(generated: types.FunctionType, kind: type) -> types.FunctionType:
    """The `__new__` of a named tuple has no source, and its defaults are objects from outside."""
    if not generated.__defaults__ or has_source(generated) or kind in current().own_classes:
        return generated
    defaults = tuple(_admitted(value, f"a default of {kind.__name__}") for value in generated.__defaults__)
    return types.FunctionType(generated.__code__, generated.__globals__, None, defaults, generated.__closure__)


def _initialize_dataclass(instance: Any, generated: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """What the generated `__init__`, which has no source, does."""
    given = inspect.signature(generated).bind(instance, *args, **kwargs).arguments
    kind: Any = next(base for base in type(instance).__mro__ if vars(base).get("__init__") is generated)
    stored = {
        field.name
        for field in dataclasses.fields(kind)
        if field.init or field.default_factory is not dataclasses.MISSING or "__slots__" in vars(kind)
    }
    assign = attributes.plain_set if kind.__dataclass_params__.frozen else attributes.set_attribute
    extra = []
    for name, field in kind.__dataclass_fields__.items():
        if name in given:
            value = given[name]
        elif field.default_factory is not dataclasses.MISSING:
            value = callee(_admitted(field.default_factory, name))()
        else:
            value = _admitted(field.default, name)
        if name in stored and value is not dataclasses.MISSING:
            assign(instance, name, value)
        elif name in inspect.signature(generated).parameters:
            extra.append(value)
    if "__post_init__" in generated.__code__.co_names and (finish := special(instance, "__post_init__")):
        finish(*extra)


def _admitted(value: Any, label: str) -> Any:
    is_settled = value is dataclasses.MISSING or type(value) in ATOMS
    return value if is_settled else current().outside.admit(value, fixed(value, label))
