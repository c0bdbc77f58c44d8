"""Running a function eagerly, while the layers and functions that it calls are still compiled."""

from __future__ import annotations

import functools
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from jitgraph._core.state import current
from jitgraph._core.tensor import Tensor
from jitgraph.jit._dispatch.cache import Cache
from jitgraph.jit._dispatch.call import Call
from jitgraph.jit._errors import is_standard
from jitgraph.jit._rewrite import Unconvertible, rewritten
from jitgraph.jit._trace.policy import is_library, is_rewritten

# By the id of a code object, so that a closure which is made anew on every call finds its programs again.
_caches: dict[int, Cache] = {}


def run_eagerly(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    plain = getattr(function, "__func__", function)
    if type(plain) is types.FunctionType and is_rewritten(plain):
        try:
            eager = rewritten(plain, sys.modules[__name__], calls_only=True)
        except Unconvertible:
            return function(*args, **kwargs)
        function = eager if plain is function else types.MethodType(eager, function.__self__)
    return function(*args, **kwargs)


def callee(function: Any) -> Callable[..., Any]:
    """The one operator of the eager rewrite."""
    if current.capture is not None:
        return function  # type: ignore[no-any-return]
    plain = function.__func__ if type(function) is types.MethodType else function
    if type(plain) is types.FunctionType:
        wanted = not is_library(plain) or plain.__name__ == "forward"
        if wanted and is_rewritten(plain) and not is_standard(plain.__code__.co_filename):
            return functools.partial(_compiled, function, plain)
    elif is_library(call := type(function).__call__) and type(call) is types.FunctionType and is_rewritten(call):
        return lambda *args, **kwargs: run_eagerly(types.MethodType(call, function), args, kwargs)  # a layer
    return function  # type: ignore[no-any-return]


def _compiled(function: Any, plain: types.FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    if getattr(plain, "_not_to_static", False):
        return function(*args, **kwargs)
    if not _holds_tensor((args, kwargs)):
        return run_eagerly(function, args, kwargs)
    code = plain.__code__
    if is_library(plain):  # one `forward` serves every layer of its class, so each layer keeps its own programs
        cache = _layer_caches.setdefault(function.__self__, Cache(full_graph=False, quiet=True))
    else:
        if id(code) not in _caches:
            _caches[id(code)] = Cache(full_graph=False, quiet=True)
            weakref.finalize(code, _caches.pop, id(code), None)
        cache = _caches[id(code)]
    return cache.call(Call(function, args, kwargs, is_shared=True))


_layer_caches: weakref.WeakKeyDictionary[Any, Cache] = weakref.WeakKeyDictionary()


def _holds_tensor(value: Any, depth: int = 4) -> bool:
    if isinstance(value, list | tuple | dict) and depth:
        return any(_holds_tensor(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, Tensor)
