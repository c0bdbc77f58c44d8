"""Calls of what the tracer does not model.

A pure call on constants is made once, while tracing. One on what the guards can find is made by the guards, and its
result is an input. Every other call is a callback.
"""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import itertools
import operator
import os
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.jit._control.branch import splitting
from jitgraph.jit._errors import DeadEnd, Refusal, instruction, refuse, user_line
from jitgraph.jit._host import lent
from jitgraph.jit._host.callbacks import call_back, name_of
from jitgraph.jit._host.reach import is_users, is_users_class, reachable
from jitgraph.jit._host.record import is_code
from jitgraph.jit._python.classes import overrides, reads_beyond
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import concrete, is_changeable, is_guardable_text, require_mutable, use
from jitgraph.jit._trace import objects, sources
from jitgraph.jit._trace.context import suspended
from jitgraph.jit._trace.effects import (
    Effect,
    cannot_be_called_back,
    effect_of_call,
    error_modes_of,
    is_solver,
    outs_of,
    takes_every_item,
    with_effect,
)
from jitgraph.jit._trace.outside import is_plain_data
from jitgraph.jit._trace.registry import ATOMS, MUTABLE_CONTAINERS, Kind, is_frozen, is_library, kind_of, module_of
from jitgraph.jit._trace.slots import DequeSlot, ListSlot, entries
from jitgraph.jit._trace.sources import Computed, Known, computed, fixed
from jitgraph.jit._trace.speculation import Guess
from jitgraph.jit._trace.stand_ins import Either, Host, Indexed, StandIn, Text
from jitgraph.jit._trace.state import current
from jitgraph.jit._warnings import collected_warnings

_GIVES: dict[object, type | None] = {
    bool: bool,
    float: float,
    len: int,
    isinstance: bool,
    hasattr: bool,
    callable: bool,
}
_GIVES |= {str: str, repr: str, format: str, print: None, setattr: None, delattr: None}
_MAKERS: dict[type, Any] = {tuple: sources.as_tuple, list: sources.as_list, slice: slice}
_WINDOWS = (np.void, np.nditer, np.flatiter, memoryview, type(np.empty(0).flags))  # on an array's memory
_GETTERS = (operator.itemgetter, operator.attrgetter, operator.methodcaller)
_CALLERS = (functools.partial, type(functools.cache(len)), *_GETTERS)
_READERS = ("__iter__", "__getitem__", "__missing__", "__array__", "keys", "values", "items")
_COMPARISONS = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__")
_MAX_ITEMS = 100_000
_serials = itertools.count(1)


class When(enum.IntEnum):
    """When a value is known."""

    NOW = 0
    IN_THE_GUARDS = 1
    AT_RUN_TIME = 2


def when_known(value: Any) -> When:
    trace, kind = current(), type(value)
    if kind in ATOMS or kind is set:
        return When.NOW
    if isinstance(value, Scalar):
        return When.IN_THE_GUARDS if trace.numbers.known(value) else When.AT_RUN_TIME
    if kind is Text:
        return When.IN_THE_GUARDS if is_guardable_text(value) else When.AT_RUN_TIME
    if kind is Indexed:
        return when_known(value.length)
    if isinstance(value, Tensor | StandIn) or kind_of(kind) is Kind.RECORD and not isinstance(value, list | dict):
        return When.AT_RUN_TIME
    if isinstance(value, list | tuple | dict) and not is_frozen(kind) and overrides(kind, *_READERS):
        return When.AT_RUN_TIME
    if not is_frozen(kind) and reads_beyond(kind, getattr(kind, "_fields", ("name", "value")), *_COMPARISONS):
        return When.AT_RUN_TIME
    if isinstance(value, np.ndarray):
        source = trace.outside.source(value)
        return When.IN_THE_GUARDS if source and trace.outside.keeps_changing(value, source) else When.NOW
    return max(map(when_known, _parts(value)), default=When.NOW)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list):
        return ListSlot(value).items()
    if isinstance(value, dict):
        return list(entries(value).values())
    if type(value) is collections.deque:
        return list(DequeSlot(value).read())
    if isinstance(value, MappingView) and (held := current().containers.views.get(id(value))):
        return list(entries(held.owner)) if held.name == "keys" else [held.owner]
    if type(value) is slice:
        return [value.start, value.stop, value.step]
    return list(value) if isinstance(value, tuple) else []


def found_by_guards(value: Any) -> Known | None:
    """`value` on this call, and how the guards find it on any."""
    trace, kind = current(), type(value)
    if isinstance(value, Scalar):
        return trace.numbers.known(value)
    if isinstance(value, np.ndarray) and not trace.outside.source(value):
        return Known(value, computed(np.copy, fixed(value.copy(), "an array")))
    if kind in (tuple, list, slice, Text):
        make, items = (value.render, value.operands) if kind is Text else (_MAKERS[kind], _parts(value))
        parts = [known for item in items if (known := found_by_guards(item))]
        if len(parts) < len(items):
            return None
        example = make(*(part.example for part in parts))
        if kind is not list and all(isinstance(part.source, sources.Fixed) for part in parts):
            return Known(example, fixed(example, "..."))
        label = ", ".join(part.source.label for part in parts)
        return Known(example, computed(make, *(part.source for part in parts), label=label))
    is_foreign_code = callable(value) and not is_users(value) and kind is not Host
    if is_foreign_code or value is os.environ or kind_of(kind) in (Kind.VALUE, Kind.CONSTANT):
        return Known(value, fixed(value))
    source = trace.outside.source(value)
    return Known(value, source) if source and not isinstance(value, dict | collections.deque) else None


def traps_float_errors() -> bool:
    """Only a callback can raise where NumPy has been told to."""
    return "raise" in np.geterr().values()


def foreign_call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if Either in map(type, (*args, *kwargs.values())):
        return splitting(functools.partial(foreign_call, function), args, kwargs)
    trace, effect = current(), effect_of_call(function, args, kwargs)
    if module_of(function) != "itertools" and function not in (next, iter):
        args = tuple(_listed(function, item) for item in args)
    owner = getattr(function, "__self__", None)
    owned = () if isinstance(owner, types.ModuleType | type | None) else (owner,)
    operands = (*owned, *args, *kwargs.values())
    if is_solver(function, kwargs) and _must_trace_objective(operands):
        return _solve_now(_Call(function, owned, args, kwargs))
    if effect.is_repeatable and not cannot_be_called_back(function):
        when = When.AT_RUN_TIME if Host in map(type, operands) else max(map(when_known, operands), default=When.NOW)
        if when is When.IN_THE_GUARDS and traps_float_errors():
            when = When.AT_RUN_TIME
        if when < When.AT_RUN_TIME and trace.speculation.assume(Guess.PRIVATE, instruction()):
            call = _Call(function, owned, args, kwargs)
            result = call.mutate() if effect is Effect.MUTATING else call.evaluate(effect, when)
            if result is not _NOT_NOW:
                return result
    is_builtin = not owned and type(function) in (type, types.BuiltinFunctionType)
    return call_back(function, args, kwargs, gives=_GIVES.get(function, object) if is_builtin else object)


def _must_trace_objective(operands: tuple[Any, ...]) -> bool:
    """In a callback, it could not change what the step works on. On constants the solver can run while tracing."""
    if Host in map(type, operands) or not lent.changes_something(list(filter(is_users, operands))):
        return False
    return when_known(operands) is When.NOW and current().speculation.assume(Guess.SOLVE, user_line())


def _solve_now(call: _Call) -> Any:
    trace, line, staged = current(), user_line(), current().callbacks.count
    with contextlib.suppress(Refusal, DeadEnd, Exception):
        result = call.fold()
        if trace.callbacks.count == staged:  # a call that starts again would not find those inside the solver
            return result
    trace.speculation.fail(Guess.SOLVE, line)


def _listed(function: Any, value: Any) -> Any:
    """An iterator of the trace's own, whose items may be staged, as a list; a staged range as a real one."""
    if type(value) is Indexed and not value.one_shot and when_known(value) is When.AT_RUN_TIME:
        start = value.item(0)
        return call_back(range, [start, value.item(value.length), value.item(1) - start], gives=range)
    is_iterator = value.one_shot if type(value) is Indexed else isinstance(value, Iterator)
    if not is_iterator or type(value) is np.flatiter:
        return value
    runs_code = type(value) is not Indexed and types.GeneratorType in map(type, reachable([value]).values())
    if not takes_every_item(function, runs_code):
        refuse(f"`{name_of(function)}` is given an iterator, and may not take all its items at once", "Give it a list")
    if type(value) is types.GeneratorType or type(value) is Indexed:
        return callee(list)(value)
    items = list(itertools.islice(callee(iter)(value), _MAX_ITEMS + 1))
    return (
        objects.born(items) if len(items) <= _MAX_ITEMS else refuse("an endless iterator is given to a call to Python")
    )


_NOT_NOW = object()


class _Call:
    def __init__(self, function: Any, owned: tuple[Any, ...], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._function, self._owned, self._args, self._kwargs = function, owned, args, kwargs
        self._operands = (*owned, *args, *kwargs.values())

    def evaluate(self, effect: Effect, when: When) -> Any:
        outside = current().outside
        arrays = [item for item in self._operands if isinstance(item, np.ndarray) and outside.source(item)]
        changes = when is When.IN_THE_GUARDS or effect is Effect.VOLATILE
        if any(isinstance(x, type) and kind_of(x) is Kind.FOREIGN and self._leads_to_code(x) for x in self._operands):
            return _NOT_NOW  # such as an encoder, whose methods only foreign code calls
        if self._runs_code():  # the guards may run more than once, and must not run this
            return _NOT_NOW if changes else self.fold()
        if (changes or arrays) and (known := self._in_the_guards()):
            parts = known.example if isinstance(known.example, list | tuple) else [known.example]
            given = [item for item in self._operands if isinstance(item, np.ndarray)]
            views = [(p, a) for p in parts if isinstance(p, np.ndarray) for a in given if np.may_share_memory(p, a)]
            # The guards would take a view of a copy of an array that the trace has made.
            if (changes or views) and all(outside.source(array) for _, array in views):
                for view, array in views:
                    outside.viewed[id(view)] = outside.viewed.get(id(array)) or outside.known[id(array)].source
                return self._admit(known, parts, when is When.IN_THE_GUARDS)
        result = self.fold() if effect is Effect.PURE else _NOT_NOW
        is_read_once = current().sizes.are_examples and not isinstance(result, np.nditer)  # for a saved program
        if arrays and isinstance(result, _WINDOWS) and not is_read_once:
            current().containers.hand_over(
                arrays[0], f"a {type(result).__name__} gives access to an array from outside"
            )
        return result

    def _runs_code(self) -> bool:
        return any(is_code(item) or self._leads_to_code(item) for item in self._operands)

    def _leads_to_code(self, item: object) -> bool:
        """Whether an argument is no function, and yet calling it may read the user's state."""
        if isinstance(item, type):  # to most callees, a class is data
            calls_classes = module_of(self._function) in ("itertools", "heapq", "_bisect", "json")
            return calls_classes and not isinstance(item, Iterable) and is_users_class(item)
        return isinstance(item, _CALLERS)

    def _argument(self, item: Any) -> Any:
        if type(item) in (list, tuple) and module_of(self._function) == "numpy":  # `piecewise` calls the items
            if any(isinstance(part, _CALLERS) for part in item):
                return type(item)(map(self._argument, _parts(item)))
        return _guarding_results(callee(item)) if self._leads_to_code(item) else use(item, _as_argument)

    def _in_the_guards(self) -> Known | None:
        found = [known for item in self._operands if (known := found_by_guards(item))]
        if len(found) < len(self._operands):
            return None
        function: sources.Source = fixed(self._function)
        if self._owned:
            function, found = sources.attribute_of(found[0].source, self._function.__name__), found[1:]
        examples, count = [known.example for known in found], len(self._args)
        try:
            with suspended(), collected_warnings():
                result = self._function(*examples[:count], **dict(zip(self._kwargs, examples[count:])))
        except Exception:
            return None
        if not is_plain_data(result):
            return None
        parts = tuple(known.source for known in found)
        label = f"{function.label}()" if self._owned else sources.call_label(self._function, *parts)
        serial = next(_serials) if isinstance(result, (*MUTABLE_CONTAINERS, tuple)) else 0
        return Known(result, Computed(label, function, parts, tuple(self._kwargs), serial))

    def _admit(self, known: Known, parts: Any, changes: bool) -> Any:
        trace = current()
        if changes:
            trace.outside.changing.update(id(part) for part in parts if isinstance(part, np.ndarray))
            if (number := trace.numbers.result(*known)) is not None:
                return number
        return trace.outside.admit(*known)

    def fold(self) -> Any:
        for owner in self._owned:
            use(owner, _as_argument)
        args = list(map(self._argument, self._args))
        kwargs = {key: self._argument(item) for key, item in self._kwargs.items()}
        if modes := error_modes_of(self._function):
            current().outside.equal(modes(), computed(modes), "other modes")
        with collected_warnings() as given, _guarding_float_errors(given, self._runs_code()):
            result = self._function(*args, **kwargs)
        for message in given:  # the program gives the warnings of a call that is made only now
            call_back(_warn_again, [str(message), type(message)], gives=None)
        for part in result if type(result) in (list, tuple) else ():
            if isinstance(part, np.ndarray):
                self._note_new(part)
        return self._note_new(result)

    def _note_new(self, result: Any) -> Any:
        trace = current()
        trace.outside.note_decimal(result)
        is_old = trace.outside.source(result) or trace.containers.was_born(result)
        return result if is_old or any(result is item for item in self._operands) else objects.born(result)

    def mutate(self) -> Any:
        """Only what the present region made can be changed while tracing."""
        mutable = [item for item in self._operands if isinstance(item, (*MUTABLE_CONTAINERS, Iterator))]
        outs = [x for x in outs_of(self._function, self._args, self._kwargs) if isinstance(x, MUTABLE_CONTAINERS)]
        first = (*self._owned, *self._args)[:1]
        targets = [*(item for item in first if isinstance(item, (*MUTABLE_CONTAINERS, Iterator))), *outs] or mutable
        if all(is_changeable(item) and use(item, _as_argument) is item for item in targets):
            for target in targets:
                current().aliases.writing(target)
            return self.fold()
        for target in targets:
            require_mutable(target, f"`{name_of(self._function)}`")
        return _NOT_NOW


@contextlib.contextmanager
def _guarding_float_errors(given: list[Warning], runs_code: bool) -> Iterator[None]:
    """A call that meets a floating-point error does what NumPy is told to, which may differ on the next call."""
    met: list[object] = []
    modes = np.geterr()
    has_handler = not {"call", "log"}.isdisjoint(modes.values())
    ignored: dict[str, Any] = {name: "call" for name, mode in modes.items() if mode == "ignore"}
    watch = np.errstate(call=lambda kind, flag: met.append(kind), **ignored)
    try:
        with contextlib.nullcontext() if has_handler or runs_code else watch:  # traced code must see the true modes
            yield
    except FloatingPointError as error:
        met.append(error)
        raise
    finally:
        if met or has_handler or any(isinstance(message, RuntimeWarning) for message in given):
            current().outside.equal(current().callbacks.float_errors, computed(np.geterr), "other modes")


@with_effect(Effect.PURE)
def _warn_again(message: str, category: type[Warning]) -> None:
    """Not recorded: eager code that starts again makes the call itself, and never comes to this one."""
    warnings.warn(message, category, stacklevel=2)


def _as_argument(item: Any) -> Any:
    is_bound = callable(item) and isinstance(getattr(item, "__self__", None), MUTABLE_CONTAINERS)
    if is_bound or (type(item) in (types.FunctionType, types.MethodType) and not is_library(item)):
        return _guarding_results(callee(item))
    return concrete(item)


def _guarding_results(function: Callable[..., Any]) -> Callable[..., Any]:
    """Foreign code that runs only now reads the arrays that `function` gives it, which may differ on the next call."""

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        for part in result if isinstance(result, list | tuple) else [result]:
            if isinstance(part, np.ndarray):
                use(part, concrete)
        return result

    return guarded
