"""Pickling a compiled function wherever the plain one could be pickled. Its programs stay behind.

`pickle` stores a function as its name, which under a decorator leads to the compiled function, not the plain one.
cloudpickle, which joblib uses, stores a script's functions whole, since its workers do not import the script. So we
hand either one a copy of the plain function, named `f._plain`, and each does with that what it always does.
"""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from jitgraph.ir.caching import cached_property

_SUFFIX = "._plain"


class Picklable:
    """A base for a class whose instances are made by `cls(__wrapped__, *settings)`."""

    __wrapped__: Callable[..., Any]

    def _settings(self) -> tuple[Any, ...]:
        raise NotImplementedError

    @cached_property
    def _plain(self) -> types.FunctionType:
        function: Any = self.__wrapped__
        code, defaults, closure = function.__code__, function.__defaults__, function.__closure__
        copy = types.FunctionType(code, function.__globals__, function.__name__, defaults, closure)
        copy.__kwdefaults__, copy.__module__, copy.__doc__ = (
            function.__kwdefaults__,
            function.__module__,
            function.__doc__,
        )
        copy.__qualname__ = function.__qualname__ + _SUFFIX
        vars(copy).update(vars(function))
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        function: Any = self.__wrapped__
        owner = None
        # By its name, a layer's compiled `forward` would be found again as this very object.
        if isinstance(function, types.MethodType) and not isinstance(function.__self__, type):
            owner, function = function.__self__, function.__func__
        holder = _holder_of_name(function)
        if holder is not None and holder.__wrapped__ is function:
            function = holder._plain
        return _unpickled, (type(self), function, owner, self._settings(), holder is self)


def _holder_of_name(function: Any) -> Picklable | None:
    """The compiled function that has taken the place of `function` in its module or class."""
    if not isinstance(function, types.FunctionType):
        return None
    path = function.__qualname__.removesuffix(_SUFFIX).split(".")
    found: Any = functools.reduce(
        lambda owner, name: getattr(owner, name, None), path, sys.modules.get(function.__module__)
    )
    if isinstance(found, functools.partial | types.MethodType):  # a class method
        found = found.func if isinstance(found, functools.partial) else found.__func__
    return found if isinstance(found, Picklable) and isinstance(found.__wrapped__, types.FunctionType) else None


def _unpickled(
    kind: Callable[..., Picklable], function: Any, owner: object, settings: tuple[Any, ...], holds_name: bool
) -> Picklable:
    holder = _holder_of_name(function)
    if holder is not None and holder._plain is function:
        if holds_name:
            return holder
        function = holder.__wrapped__
    elif isinstance(function, types.FunctionType):
        function.__qualname__ = function.__qualname__.removesuffix(_SUFFIX)
    return kind(function if owner is None else types.MethodType(function, owner), *settings)
