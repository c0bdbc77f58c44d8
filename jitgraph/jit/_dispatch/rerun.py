"""Running a call again, eagerly, after its program has stopped. What its callbacks did is taken from their record."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import inspect
import itertools
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from jitgraph._core import state
from jitgraph.codegen.system import process
from jitgraph.ir.types import CompileError
from jitgraph.jit._dispatch.call import Call
from jitgraph.jit._errors import is_standard
from jitgraph.jit._host.record import END, Record, caller_of, is_code
from jitgraph.jit._host.site import trampoline
from jitgraph.jit._python.classes import has_source
from jitgraph.jit._python.functions import TRACED
from jitgraph.jit._rewrite import Unconvertible, rewritten
from jitgraph.jit._rewrite.eager import for_rerunning
from jitgraph.jit._trace import effects, registry
from jitgraph.jit._trace.registry import has_python_state, is_library, is_traced

T = TypeVar("T")
_MAPPERS = (filter, functools.reduce, map)  # their first argument is a function
_CONSUMERS = (*_MAPPERS, all, any, enumerate, itertools.islice, list, sorted, sum, tuple, zip)


_restored = 0


def restored() -> int:
    """How often a function has got its own code back. Until then, guards on it fail in other threads."""
    return _restored


def _restore(function: types.FunctionType, code: types.CodeType) -> None:
    global _restored
    function.__code__ = code
    _restored += 1


class _Rerun(state.Capture):
    """The thread's capture until this run has caught up with the record."""

    def __init__(self, record: Record) -> None:
        self.record, self.diversions = record, contextlib.ExitStack()
        self._callers = record.callers

    def divert(self, function: types.FunctionType) -> None:
        """Python makes some calls by itself, as of a property or of `__iter__`. So a function that has made one of
        the recorded calls holds its rewritten code until this run has caught up."""
        file, name = caller_of(code := function.__code__)
        if is_standard(file):  # our own code uses it
            return
        if any(file == other and f"{inner}.".startswith(f"{name}.") for other, inner in self._callers):
            eager = getattr(_callee(function), "__code__", code)
            if eager.co_freevars == code.co_freevars:
                self.diversions.callback(_restore, function, code)
                function.__code__ = eager

    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        return _callee(function)(*args, **kwargs)  # type: ignore[no-any-return]


def rerun(call: Call, record: Record | None) -> Any:
    if record is None or not record.is_ahead:
        return call.function(*call.args, **call.kwargs)
    state.current.capture = capture = _Rerun(record)
    try:
        capture.diversions.enter_context(process.tracing)  # no trace may see rewritten code
        for function in list(TRACED):
            capture.divert(function)
        result = _callee(call.function)(*call.args, **call.kwargs)
    finally:
        state.current.capture = None
        capture.diversions.close()
    require_matched(call, record)
    if record.has_stale_array:
        raise CompileError(
            f"this call had to start again, and an object that it made holds an array that is changed.\n  {call.line}"
        )
    return result


def require_matched(call: Call, record: Record) -> None:
    record.update_kept()
    if left := record.unmatched():
        raise CompileError(
            f"this call had to start again, and then did not come back to `{left[0]}`, which had run.\n  {call.line}"
        )


def _record() -> Record | None:
    capture = state.current.capture
    if isinstance(capture, _Rerun) and not capture.record.is_ahead:
        state.current.capture = None
        capture.diversions.close()
    return capture.record if isinstance(capture, _Rerun) and capture.record.is_ahead else None


def _defined(function: types.FunctionType) -> types.FunctionType:
    if _record() and isinstance(capture := state.current.capture, _Rerun):
        capture.divert(function)
    return function


def _callee(function: Any) -> Callable[..., Any]:
    record, kind = _record(), type(function)
    plain = function.__func__ if kind is types.MethodType else function
    if record is None or function is super or not callable(function) or effects.cannot_be_called_back(function):
        return function  # type: ignore[no-any-return]
    if type(plain) is types.FunctionType and is_traced(plain):
        try:
            eager = rewritten(plain, _OPERATORS, for_rerunning)
        except Unconvertible:
            return function  # type: ignore[no-any-return]
        return eager if plain is function else types.MethodType(eager, function.__self__)
    if isinstance(function, functools.partial) and kind.__call__ is functools.partial.__call__:
        return functools.partial(_callee(function.func), *function.args, **function.keywords)
    if kind in (operator.attrgetter, operator.itemgetter, operator.methodcaller):
        return functools.partial(_apply_getter, function)
    if isinstance(function, type) and has_python_state(function) and kind.__call__ is type.__call__:
        return functools.partial(_construct, function)
    if has_python_state(kind):
        return _callee(function.__call__)
    if is_library(plain) or (isinstance(function, type) and has_python_state(function)):
        return function  # type: ignore[no-any-return]
    return functools.partial(_perform, record, function)


def _apply_getter(getter: Any, owner: object) -> Any:
    if type(getter) is not operator.methodcaller:
        return getter(_watched(owner))
    recipe: Any = getter.__reduce__()
    call = functools.partial(recipe[0], *recipe[1])  # with keywords, the first is a partial already
    return _callee(getattr(owner, call.args[0]))(*call.args[1:], **call.keywords)


def _perform(record: Record, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_modelled = id(function) in registry.MODELS and not record.awaits(function.__name__)
    if is_modelled and not any(id(arg) in record.externals for arg in args):
        # A trace follows these into the user's code, and so must this run.
        if function in _CONSUMERS or (function in (max, min) and len(args) == 1):
            data = 2 if function is functools.reduce else 1 if function is sum else len(args)  # where a start value is
            given = [
                _followed(x) if function in _MAPPERS and not at else _iterated(x) for at, x in enumerate(args[:data])
            ]
            return function(
                *given, *args[data:], **{key: _followed(x) if key == "key" else x for key, x in kwargs.items()}
            )
    effect = effects.effect_of_call(function, args, kwargs)
    if effect.is_repeatable and not record.awaits(getattr(function, "__name__", "")) and function is not dict:
        # A trace has made this call itself, and followed the code that it is given.
        calls = effects.calls_arguments(function)
        args = tuple(_followed(item) if calls and _is_function(item) else item for item in args)
        called = kwargs.keys() - {"fillvalue", "initial"} if calls else {"key"}
        kwargs = {key: _followed(x) if key in called and _is_function(x) else x for key, x in kwargs.items()}
    try:
        return record.perform(function, args, kwargs, effect, *trampoline(function, args, kwargs))
    finally:
        record.join_kept()
        _record()  # this may have been the last, and others wait for that


def _is_function(value: object) -> bool:
    """A `Sequential` is callable too, but `itertools.chain` is given one for its items."""
    return is_code(value) and not hasattr(type(value), "__iter__") and not hasattr(type(value), "__getitem__")


def _has_method(value: object, name: str) -> bool:
    return has_python_state(type(value)) and type(getattr(type(value), name, None)) is types.FunctionType


def _followed(value: Any) -> Any:
    """A callable, such that a builtin's calls of it go through the record."""
    if not callable(value):
        return value
    return functools.wraps(value, updated=())(lambda *args, **kwargs: _callee(value)(*args, **kwargs))


def _iterated(value: Any) -> Any:
    is_indexed = _has_method(value, "__getitem__") and not hasattr(type(value), "__iter__")
    return iter(_Watched(value)) if is_indexed or _has_method(value, "__iter__") else value


def _binary(name: str, left: Any, right: Any) -> Any:
    if name in ("in", "not in"):
        return _operate("contains", right, left) == (name == "in")
    return _operate(name, left, right)


def _operate(name: str, left: Any, right: Any) -> Any:
    """On a foreign object it was a callback, and the object may have changed since."""
    function, record = getattr(operator, f"__{name}__"), _record()
    is_recorded = record and (id(left) in record.externals or id(right) in record.externals)
    return (_callee(function) if is_recorded else function)(left, right)


def _construct(kind: Any, /, *args: Any, **kwargs: Any) -> object:
    instance = kind.__new__(kind) if kind.__new__ is object.__new__ else kind.__new__(kind, *args, **kwargs)
    if isinstance(instance, kind):
        if hasattr(kind, "__dataclass_fields__") and _is_generated(kind.__init__):
            _initialize_dataclass(kind, instance, args, kwargs)
        else:
            _callee(instance.__init__)(*args, **kwargs)
    return instance


def _initialize_dataclass(kind: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """The generated `__init__` would call the factories and `__post_init__` unseen, so it only fills a draft."""
    given = inspect.signature(kind).bind(*args, **kwargs).arguments
    for field in dataclasses.fields(kind):
        if field.init and field.name not in given and field.default_factory is not dataclasses.MISSING:
            kwargs[field.name] = _callee(field.default_factory)()
    finishes: list[tuple[Any, ...]] = []
    draft = types.SimpleNamespace(__post_init__=lambda *extra: finishes.append(extra))
    kind.__init__(draft, *args, **kwargs)
    del draft.__post_init__
    for name, value in vars(draft).items():
        if kind.__dataclass_params__.frozen:
            object.__setattr__(instance, name, value)
        else:
            setattr(_Watched(instance), name, value)
    for extra in finishes:
        _callee(instance.__post_init__)(*extra)


def _is_generated(function: object) -> bool:
    return type(function) is types.FunctionType and not has_source(function)


def _watched(value: Any) -> Any:
    record = _record()
    may_run_code = has_python_state(type(value)) or type(value) is collections.defaultdict
    return _Watched(value) if record and (id(value) in record.externals or may_run_code) else value


def _target(watched: _Watched) -> Any:
    return object.__getattribute__(watched, "target")


def _unwatched(value: Any) -> Any:
    return _target(value) if type(value) is _Watched else value


def _through(name: str, function: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """A special method that goes to the user's own, or else to the function that a callback would have called."""

    def method(watched: _Watched, *args: Any) -> Any:
        target = _target(watched)
        if name == "__getitem__" and getattr(type(target), "__missing__", None) is collections.defaultdict.__missing__:
            if args[0] not in target and target.default_factory and not _has_method(target, name):
                target[args[0]] = _callee(target.default_factory)()
        if function and not _has_method(target, name):
            if has_python_state(type(target)):
                return function(target, *args)
            return _callee(function)(target, *args)
        return _callee(getattr(type(target), name).__get__(target))(*args)

    return method


class _Watched:
    def __init__(self, target: object) -> None:
        object.__setattr__(self, "target", target)

    def __getattribute__(self, name: str) -> Any:
        target = _target(self)
        return getattr(target, name) if has_python_state(type(target)) else _callee(getattr)(target, name)

    def __iter__(self) -> Iterator[Any]:
        if (record := _record()) and record.awaits("list", _target(self)):
            return iter(list[Any](_callee(list)(_target(self))))
        if not hasattr(type(_target(self)), "__iter__"):
            return _by_index(self)
        iterator = _through("__iter__", iter)(self)
        end = () if has_python_state(type(iterator)) else (END,)
        return _items(lambda: _callee(next)(iterator, *end))

    __setattr__, __delattr__ = _through("__setattr__", setattr), _through("__delattr__", delattr)
    __getitem__, __setitem__ = _through("__getitem__", operator.getitem), _through("__setitem__", operator.setitem)
    __delitem__, __bool__ = _through("__delitem__", operator.delitem), _through("__bool__", bool)
    __neg__, __pos__ = _through("__neg__", operator.neg), _through("__pos__", operator.pos)
    __invert__, __next__ = _through("__invert__", operator.invert), _through("__next__", next)
    __enter__, __exit__ = _through("__enter__"), _through("__exit__")
    __format__, __str__, __repr__ = _through("__format__", format), _through("__str__", str), _through("__repr__", repr)


def _by_index(watched: _Watched) -> Iterator[Any]:
    with contextlib.suppress(IndexError):
        yield from map(functools.partial(operator.getitem, watched), itertools.count())


def _items(step: Callable[[], object]) -> Iterator[Any]:
    try:
        while (item := step()) is not END:
            yield item
    except StopIteration:
        return


_OPERATORS = types.ModuleType("_jg")
vars(_OPERATORS).update(binary=_binary, callee=_callee, defined=_defined, unwatched=_unwatched, watched=_watched)
