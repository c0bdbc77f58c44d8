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

import numpy as np

from jitgraph._core import state
from jitgraph._core.tensor import Tensor
from jitgraph.ir.types import CompileError
from jitgraph.jit._dispatch.call import Call
from jitgraph.jit._host.record import END, Record, is_code
from jitgraph.jit._python.classes import has_source
from jitgraph.jit._rewrite import Unconvertible, rewritten
from jitgraph.jit._rewrite.eager import for_rerunning
from jitgraph.jit._trace import effects, registry
from jitgraph.jit._trace.registry import has_python_state, is_library, is_traced

T = TypeVar("T")
_MAPPERS = (filter, functools.reduce, map)  # their first argument is a function
_CONSUMERS = (*_MAPPERS, all, any, enumerate, itertools.islice, list, sorted, sum, tuple, zip)
_ACCESSORS = (delattr, getattr, hasattr, next, setattr)


class _Rerun(state.Capture):
    """The thread's capture until this run has caught up with the record."""

    def __init__(self, record: Record) -> None:
        self.record = record

    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        return _callee(function)(*args, **kwargs)  # type: ignore[no-any-return]


def rerun(call: Call, record: Record | None) -> Any:
    if record is None or not record.is_ahead:
        return call.function(*call.args, **call.kwargs)
    state.current.capture = _Rerun(record)
    try:
        result = _callee(call.function)(*call.args, **call.kwargs)
    finally:
        state.current.capture = None
    require_matched(call, record)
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
    return capture.record if isinstance(capture, _Rerun) and capture.record.is_ahead else None


def _invoke(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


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
    if isinstance(function, functools.partial):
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
        name = f"__{function.__name__}__"
        if len(args) == 1 and _has_method(args[0], name):
            return _callee(getattr(args[0], name))()
        if function in _ACCESSORS and args and has_python_state(type(args[0])):
            return function(_Watched(args[0]), *args[1:])
        if function in _CONSUMERS or (function in (max, min) and len(args) == 1):
            given = [_followed(x) if function in _MAPPERS and not at else _iterated(x) for at, x in enumerate(args)]
            return function(*given, **{key: _followed(x) if key == "key" else x for key, x in kwargs.items()})
    effect = effects.effect_of_call(function, args, kwargs)
    if effect.is_repeatable and not record.awaits(getattr(function, "__name__", "")):
        # A trace has made this call itself, and followed the code that it is given.
        calls = effects.calls_arguments(function)
        args = tuple(_followed(item) if calls and is_code(item) else item for item in args)
        kwargs = {key: _followed(x) if (calls or key == "key") and is_code(x) else x for key, x in kwargs.items()}
    return record.perform(function, args, kwargs, effect, _invoke)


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
    """An operator, with the user's special methods followed."""
    if name in ("in", "not in"):
        found = (
            _callee(right.__contains__)(left)
            if _has_method(right, "__contains__")
            else _operate("contains", right, left)
        )
        return bool(found) == (name == "in")
    plain = name.removeprefix("i")
    for owner, method, other in ((left, name, right), (left, plain, right), (right, f"r{plain}", left)):
        if _has_method(owner, f"__{method}__") and not (owner is right and isinstance(left, Tensor | np.ndarray)):
            if (result := _callee(getattr(owner, f"__{method}__"))(other)) is not NotImplemented:
                return result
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


def _member(target: object, name: str) -> Any:
    """What its class holds. `getattr` would run a descriptor."""
    return next((vars(base)[name] for base in type(target).__mro__ if name in vars(base)), None)


def _through(name: str, function: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """A special method that goes to the user's own, or else to the function that a callback would have called."""

    def method(watched: _Watched, *args: Any) -> Any:
        target = _target(watched)
        member: Any = _member(target, args[0]) if function is setattr else None
        if type(member) is property and member.fset and has_python_state(type(target)):
            return _callee(member.fset)(target, args[1])
        if _has_method(member, "__set__") and not _has_method(target, name):
            return _callee(member.__set__)(target, args[1])
        if name == "__getitem__" and isinstance(target, dict) and _has_method(target, "__missing__"):
            if not (_has_method(target, name) or dict.__contains__(target, args[0])):
                return _callee(_member(target, "__missing__"))(target, args[0])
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
        if not has_python_state(type(target)):
            return _callee(getattr)(target, name)
        member = _member(target, name)
        try:
            if type(member) is property:
                return _callee(member.fget)(target)
            if _has_method(member, "__get__"):
                if hasattr(member, "__set__") or name not in getattr(target, "__dict__", ()):
                    return _callee(member.__get__)(target, type(target))
            if type(member) is functools.cached_property and name not in vars(target):
                vars(target)[name] = _callee(member.func)(target)
            return target.__getattribute__(name)
        except AttributeError:
            if not hasattr(type(target), "__getattr__"):
                raise
        return _callee(target.__getattr__)(name)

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
vars(_OPERATORS).update(binary=_binary, callee=_callee, unwatched=_unwatched, watched=_watched)
