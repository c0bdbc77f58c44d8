"""Running the statement that was refused eagerly, while those around it, and what it calls, are still compiled."""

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
from jitgraph.jit._errors import BLOCK_SUFFIX, Refusal, is_standard, user_frames
from jitgraph.jit._rewrite import Unconvertible, rewritten
from jitgraph.jit._rewrite.eager import Split
from jitgraph.jit._trace.registry import is_library, is_traced

# By the id of a code object, so that a closure which is made anew on every call finds its programs again.
_caches: dict[int, Cache] = {}
_FRAME_READERS = ("sys._getframe", "inspect.currentframe", "inspect.stack", "traceback.extract_stack")


def fall_back(call: Call, refusal: Refusal | None) -> Any:
    function, plain = call.function, call.plain
    reads_frames = refusal is not None and refusal.reason.startswith(tuple(f"`{name}`" for name in _FRAME_READERS))
    if type(plain) is types.FunctionType and is_traced(plain) and not reads_frames:
        path = refusal.path if refusal and not is_library(plain) else None
        cuts = None if path is None else frozenset(line for file, line in path if file == plain.__code__.co_filename)
        try:
            eager = rewritten(plain, _OPERATORS, Split(cuts))
        except Unconvertible:
            return function(*call.args, **call.kwargs)
        function = eager if plain is function else types.MethodType(eager, function.__self__)
    return function(*call.args, **call.kwargs)


def _callee(function: Any) -> Callable[..., Any]:
    if current.capture is not None or _is_deep():
        return function  # type: ignore[no-any-return]
    plain = function.__func__ if type(function) is types.MethodType else function
    if type(plain) is types.FunctionType:
        is_wanted = plain.__name__ == "forward" if is_library(plain) else not _looks_at_its_caller(plain.__code__)
        if is_wanted and is_traced(plain) and not is_standard(plain.__code__.co_filename):
            return functools.partial(_compiled, function, plain)
    elif is_library(call := type(function).__call__) and type(call) is types.FunctionType and is_traced(call):
        return lambda *args, **kwargs: fall_back(Call(types.MethodType(call, function), args, kwargs), None)  # a layer
    return function  # type: ignore[no-any-return]


def _is_deep() -> bool:
    """Each call that is intercepted takes several frames, which a recursion may not have to spare."""
    try:
        return bool(sys._getframe(sys.getrecursionlimit() // 4))
    except ValueError:
        return False


def _looks_at_its_caller(code: types.CodeType) -> bool:
    """It would find our frames."""
    names = {*code.co_names, *(x for names in code.co_consts if type(names) is tuple for x in names if type(x) is str)}
    return bool(names & {"_getframe", "extract_stack", "f_back", "stacklevel"}) or names >= {"inspect", "stack"}


def _compiled(function: Any, plain: types.FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    call = Call(function, args, kwargs, is_shared=True)
    if getattr(plain, "_not_to_static", False):
        return function(*args, **kwargs)
    if not _holds_tensor((args, kwargs)):
        return fall_back(call, None)
    # One `forward` of ours serves every layer of its class, so each layer keeps its own programs.
    owner = getattr(function, "__self__", args[0] if args else None) if is_library(plain) else plain.__code__
    return _cache_of(owner).call(call)


def _cache_of(owner: object) -> Cache:
    if id(owner) not in _caches:
        _caches[id(owner)] = Cache(fall_back, full_graph=False, quiet=True)
        weakref.finalize(owner, _caches.pop, id(owner), None)
    return _caches[id(owner)]


def _part(function: types.FunctionType) -> Callable[[], Any]:
    if current.capture is not None:
        return function
    return functools.partial(_run_part, function)


def _run_part(function: types.FunctionType) -> Any:
    try:
        return _cache_of(function.__code__).call(Call(function, (), {}, is_shared=True))
    except NameError as error:  # what was a local variable is a free one in a part
        frames = user_frames(error.__traceback__)
        is_in_part = frames and frames[-1].tb_frame.f_code.co_qualname.endswith(BLOCK_SUFFIX)
        if not (is_in_part and error.name in sys._getframe(1).f_code.co_cellvars):
            raise
        unbound = UnboundLocalError(
            f"cannot access local variable {error.name!r} where it is not associated with a value"
        )
        raise unbound.with_traceback(error.__traceback__) from None


def _holds_tensor(value: object, depth: int = 4) -> bool:
    if isinstance(value, list | tuple | dict) and depth:
        return any(_holds_tensor(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, Tensor)


_OPERATORS = types.ModuleType("_jg")
vars(_OPERATORS).update(callee=_callee, part=_part)
