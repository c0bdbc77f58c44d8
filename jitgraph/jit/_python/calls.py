"""What a call becomes. The registry says which kind of callee it has."""

from __future__ import annotations

import functools
import operator
import os
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.jit._control.branch import split, splitting
from jitgraph.jit._host.callbacks import call_back
from jitgraph.jit._python import attributes, caches, construction, functions, methods, operators, prelude, scalars
from jitgraph.jit._python.classes import BUILTIN_DESCRIPTORS, special
from jitgraph.jit._python.foreign import foreign_call
from jitgraph.jit._python.library import library_call
from jitgraph.jit._python.using import is_hosted, private
from jitgraph.jit._trace.outside import is_plain_data
from jitgraph.jit._trace.registry import MODELS, Kind, Model, changes_settings, is_library, is_traced, kind_of
from jitgraph.jit._trace.stand_ins import Either, Host
from jitgraph.jit._trace.state import current

_CACHED = type(functools.cache(len))


def callee(function: Any) -> Callable[..., Any]:
    """What to call in place of `function`."""
    kind = type(function)
    if model := MODELS.get(id(function)):
        return functools.partial(_modelled, function, model)
    if kind is types.FunctionType and is_traced(function):
        return functions.python_function(function)
    if kind is types.MethodType:
        return _method(function)
    if kind is functions.Consumer:
        return function.take  # type: ignore[no-any-return]
    if kind is Either:
        return lambda *args, **kwargs: split(function, lambda option: callee(option)(*args, **kwargs))
    if kind is Host:
        return lambda *args, **kwargs: call_back(function, args, kwargs)
    if kind is types.GenericAlias:  # list[int]()
        return callee(function.__origin__)
    if isinstance(function, type):
        return special(function, "__call__") or functools.partial(construction.construct, function)
    if kind in BUILTIN_DESCRIPTORS:
        return functools.partial(methods.call, function.__objclass__, function.__name__)
    if kind in (types.BuiltinMethodType, types.MethodWrapperType):
        if type(function.__self__) is _CACHED and function.__name__ == "cache_clear":
            current().cleared_caches.add(function.__self__)
        if not isinstance(function.__self__, types.ModuleType | np.ufunc | None):
            return methods.bound(function)
    elif kind is functools.partial or (isinstance(function, functools.partial) and is_library(kind)):
        return functions.partial_function(function)
    elif kind in (operator.itemgetter, operator.attrgetter, operator.methodcaller):
        return callee(operators.getter_from_outside(function))
    elif kind is _CACHED and not is_library(function):
        return functools.partial(caches.cached_call, function)
    elif kind is staticmethod or getattr(kind, "_inlined_when_traced", False):
        return callee(attributes.attribute(function, "__wrapped__"))
    elif override := special(function, "__call__"):
        return override
    if not callable(function):
        return function  # type: ignore[no-any-return]  # calling it raises the usual error
    if is_library(function) and not changes_settings(function):
        return functools.partial(library_call, function)
    return functools.partial(_unmodelled, function)


def _method(method: types.MethodType) -> Callable[..., Any]:
    owner, function = method.__self__, method.__func__
    is_foreign = type(function) is types.FunctionType and not is_traced(function) and not is_library(function)
    has_foreign_owner = owner is os.environ or (kind_of(type(owner)) is Kind.FOREIGN and type(owner) is not Host)
    if has_foreign_owner or (is_foreign and id(function) not in MODELS):
        return functools.partial(foreign_call, method)
    return functools.partial(callee(function), owner)


def _modelled(original: Any, model: Model, /, *args: Any, **kwargs: Any) -> Any:
    replacement, operands = model.replacement, (*args, *kwargs.values())
    if not model.takes_staged:
        if any(map(is_hosted, operands)) and not is_library(original) and all(map(_is_data, operands)):
            return foreign_call(original, *args, **kwargs)
        if Either in map(type, operands) and getattr(replacement, "__module__", None) != prelude.__name__:
            return splitting(functools.partial(_modelled, original, model), args, kwargs)
    if getattr(replacement, "__module__", None) == prelude.__name__:
        replacement = callee(replacement)
    return private(replacement(*args, **kwargs))


def _is_data(value: object) -> bool:
    return is_hosted(value) or isinstance(value, Scalar) or is_plain_data(value)


def _unmodelled(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Arithmetic on numbers that only the program knows stays in the program."""
    is_staged = any(isinstance(x, Tensor) or (isinstance(x, Scalar) and not current().numbers.known(x)) for x in args)
    if is_staged and not kwargs and (result := scalars.staged_math(function, args)) is not None:
        return result
    return foreign_call(function, *args, **kwargs)
