"""Calls. What a call becomes depends on the callee: see `_policy`."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitgraph._core.tensor import Tensor, wrap
from jitgraph.ir import ops
from jitgraph.jit._control.branch import split, splitting
from jitgraph.jit._errors import Refusal, refuse
from jitgraph.jit._python import attributes, builtins, iteration, methods, prelude, scalars, sequences
from jitgraph.jit._python.using import foreign, use
from jitgraph.jit._rewrite import CONSUMER, Unconvertible, is_nested_in_rewritten, rewritten
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.guards import brief
from jitgraph.jit._trace.policy import acts_outside, has_python_state, is_library, is_pure, is_rewritten, module_of
from jitgraph.jit._trace.stand_ins import Either
from jitgraph.jit._trace.state import current

_BUILTIN_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
BUILTIN_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_CACHED = type(functools.cache(len))


def callee(function: Any) -> Callable[..., Any]:
    """What to call in place of `function`."""
    kind = type(function)
    if current().is_eager:
        return function  # type: ignore[no-any-return]
    if kind is types.MethodType:
        return functools.partial(callee(function.__func__), function.__self__)
    if kind is types.FunctionType and is_rewritten(function) and id(function) not in builtins.REPLACEMENTS:
        return python_function(function)
    if replacement := builtins.REPLACEMENTS.get(id(function)):
        return builtins.bind(replacement)
    if kind is types.GenericAlias:  # list[int]()
        return callee(function.__origin__)
    if kind is Consumer:
        return function.take  # type: ignore[no-any-return]
    if kind is Either:
        return lambda *args, **kwargs: split(function, lambda option: callee(option)(*args, **kwargs))
    if isinstance(function, type):
        return attributes.special(function, "__call__") or functools.partial(construct, function)
    if kind in BUILTIN_DESCRIPTORS:
        return functools.partial(methods.call, function.__objclass__, function.__name__)
    if kind in _BUILTIN_METHODS and not isinstance(function.__self__, types.ModuleType | None):
        return methods.bound(function)
    if kind is functools.partial:
        return _partial(function)
    if isinstance(function, functools.partial) and is_library(kind):  # a method under `to_static`
        return _partial(function)
    if kind is _CACHED or getattr(kind, "_inlined_when_traced", False):
        outside, source = current().outside, current().outside.source(function)
        return callee(outside.attribute(function, source, "__wrapped__") if source else function.__wrapped__)
    if override := attributes.special(function, "__call__"):
        return override
    if not callable(function):
        return function  # type: ignore[no-any-return]  # calling it raises the usual error
    if is_library(function) and not acts_outside(function):
        return functools.partial(library_call, function)
    return functools.partial(foreign_call, function)


def python_function(function: types.FunctionType) -> Callable[..., Any]:
    from jitgraph.jit import _python

    try:
        result = rewritten(function, _python)
    except Unconvertible as problem:
        refuse(f"`{function.__qualname__}` cannot be compiled: {problem}")
    trace = current()
    if not (is_library(function) or is_nested_in_rewritten(function.__code__)):
        trace.outside.fixed(function, function.__name__)  # it was reached through a descriptor, or by our own code
    if source := trace.outside.source(function):
        for index, (name, cell) in enumerate(zip(function.__code__.co_freevars, function.__closure__ or ())):
            if name != "__class__":
                trace.outside.register(cell, trace.guards.derive(f"{source}.__closure__[{index}]", name))
        if function.__defaults__:
            result.__defaults__ = trace.outside.attribute(function, source, "__defaults__")
        if function.__kwdefaults__:
            result.__kwdefaults__ = dict(use(trace.outside.attribute(function, source, "__kwdefaults__")))
    if function.__code__.co_flags & inspect.CO_GENERATOR:
        return functools.partial(_start_generator, function, result)
    return result


def _start_generator(original: types.FunctionType, function: types.FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    generator = objects.born(function(*args, **kwargs))
    current().generators[generator] = original, function, args, kwargs
    return generator


class Consumer(NamedTuple):
    """The body of a loop, which is already rewritten."""

    take: Callable[[Any], Any]


def push_items(generator: Any, take: Callable[[Any], Any]) -> bool:
    """Run a generator that has not started as a function which calls `take`. Gives False if it cannot be run so."""
    from jitgraph.jit import _python

    trace = current()
    if generator not in trace.generators or inspect.getgeneratorstate(generator) != inspect.GEN_CREATED:
        return False
    trace.loops_over_generator = True
    if not trace.history.pushes_items:
        return False
    original, guarded, args, kwargs = trace.generators[generator]
    try:
        function = rewritten(original, _python, pushing=True)
    except Unconvertible:
        return False
    function.__defaults__, function.__kwdefaults__ = guarded.__defaults__, guarded.__kwdefaults__
    iteration.advance(generator)
    trace.spent_iterators.append(generator)
    function(*args, **kwargs, **{CONSUMER: Consumer(take)})
    return True


def _partial(function: functools.partial[Any]) -> Callable[..., Any]:
    from jitgraph.jit._python.iteration import mapping

    inner, args, keywords = (attributes.attribute(function, name) for name in ("func", "args", "keywords"))
    return functools.partial(callee(inner), *args, **mapping(keywords))


def library_call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """One of our functions, which reaches outside state only through the trace."""
    everything = (*args, *kwargs.values())
    if Either in map(type, everything):
        return splitting(functools.partial(library_call, function), args, kwargs)
    name = getattr(function, "__name__", "")
    if everything and sequences.has_run(everything[0]) and name in ("stack", "concat", "add_n"):
        if name == "add_n":
            return callee(prelude.sum_)(everything[0])
        return sequences.joined(function, everything[0], *args[1:], **dict([*kwargs.items()][0 if args else 1 :]))
    if type(function) is types.FunctionType and _reads_python_state(function, everything):
        return python_function(function)(*args, **kwargs)
    tensors = current().tensors
    if name == "to_tensor" and args and sequences.has_run(args[0]):
        args = sequences.as_tensor(args[0], exact=len(args) > 1 or "dtype" in kwargs), *args[1:]
    elif name == "to_tensor" and args:
        args = tensors.operand(args[0], use), *args[1:]
        if current().numbers.is_outside(data := args[0]) and isinstance(
            current().numbers.inputs[data.source][0], np.generic
        ):
            args = wrap(ops.identity(data.value)), *args[1:]  # a NumPy scalar keeps its dtype
    try:
        return made(function(*map(use, args), **{key: use(value) for key, value in kwargs.items()}))
    except Refusal:
        # It may need a number, such as an axis or a flag, that a branch chose among constants.
        options = [scalars.as_choice(item) for item in (*args, *kwargs.values())]
        if Either not in map(type, options):
            raise
    current().refusal = None
    return library_call(function, *options[: len(args)], **dict(zip(kwargs, options[len(args) :])))


def _reads_python_state(function: types.FunctionType, arguments: tuple[Any, ...]) -> bool:
    """Whether one of our functions is handed a layer or a like object, other than to call it."""
    if module_of(function).startswith(("jitgraph._core", "jitgraph.autograd", "jitgraph.incubate", "jitgraph.ir")):
        return False
    return any(has_python_state(type(argument)) for argument in arguments)


def made(result: Any) -> Any:
    """The result of code that was not rewritten, noted as new if nothing else refers to it."""
    if not isinstance(result, Tensor) and sys.getrefcount(result) <= _UNSHARED:
        objects.born(result)
    return result


_UNSHARED = (lambda result: sys.getrefcount(result))([])


def foreign_call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    name = getattr(function, "__name__", None) or brief(function)
    module = module_of(function).partition(".")[0].lstrip("_")
    name = name if module == "builtins" else f"{module}.{name}"
    if not is_pure(function) or kwargs.get("out") is not None:
        refuse(f"`{name}` is not known to be free of side effects, so it must run on every call")
    if Either in map(type, args):
        return splitting(functools.partial(foreign_call, function), args, kwargs)
    if not kwargs and (result := current().numbers.call(function, args)) is not None:
        return result
    if not kwargs and (result := scalars.staged_math(function, args)) is not None:
        return result
    return made(function(*foreign(args, name), **foreign(kwargs, name)))


def construct(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    if issubclass(kind, BaseException):
        return kind(*args, **kwargs)
    if not has_python_state(kind) and not issubclass(kind, tuple):
        if is_library(kind):
            return library_call(kind, *args, **kwargs)
        return (
            foreign_call(kind, *args, **kwargs) if not hasattr(kind, "_member_map_") else kind(*foreign(args, "Enum"))
        )
    allocate: Any = kind.__new__
    if type(allocate) is types.FunctionType and _has_source(allocate):
        instance = callee(allocate)(kind, *args, **kwargs)
    else:
        instance = allocate(kind, *args, **kwargs) if issubclass(kind, tuple) else allocate(kind)
    if isinstance(instance, kind):
        objects.born(instance)
        initialize = attributes.class_member(type(instance), "__init__")
        if dataclasses.is_dataclass(kind) and type(initialize) is types.FunctionType and not _has_source(initialize):
            _initialize_dataclass(instance, initialize, args, kwargs)
        elif not issubclass(kind, tuple) or initialize is not object.__init__:
            callee(initialize)(instance, *args, **kwargs)
    return instance


def _has_source(function: types.FunctionType) -> bool:
    return function.__code__.co_filename != "<string>"


def _initialize_dataclass(instance: Any, generated: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """What the generated `__init__`, which has no source, does."""
    given = inspect.signature(generated).bind(instance, *args, **kwargs).arguments
    stored = {field.name for field in dataclasses.fields(instance)}
    assign = attributes.plain_set if instance.__dataclass_params__.frozen else attributes.set_attribute
    extra = []
    for name, field in instance.__dataclass_fields__.items():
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
    if finish := attributes.special(instance, "__post_init__"):
        finish(*extra)


def _admitted(value: Any, label: str) -> Any:
    trace = current()
    if value is dataclasses.MISSING:
        return value
    return trace.outside.admit(value, trace.guards.derive(trace.guards.constant(value), label))
