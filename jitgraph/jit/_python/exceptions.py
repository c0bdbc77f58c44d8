"""`assert`, `raise`, `try` and `with`."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from inspect import GEN_CLOSED, getgeneratorstate
from traceback import walk_tb
from types import TracebackType
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph.ir.builder import context
from jitgraph.jit._control.arm import Variables
from jitgraph.jit._control.handlers import lift_conditions
from jitgraph.jit._errors import Abort, Refusal, refuse, user_line
from jitgraph.jit._python import attributes, foreign, iteration, prelude
from jitgraph.jit._python.classes import defines, special
from jitgraph.jit._python.conditions import Truth, if_, negated, truth
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._trace.registry import is_library, models
from jitgraph.jit._trace.speculation import Guess
from jitgraph.jit._trace.stand_ins import Either, Host, StandIn
from jitgraph.jit._trace.state import current

_STAND_INS: list[type] = [Scalar, *StandIn.__subclasses__()]
_STAND_IN_NAMES = re.compile(rf"\b({'|'.join(kind.__name__ for kind in _STAND_INS)})\b")


def raising(error: Any) -> Any:
    """Note that the user's own `raise` raises `error`."""
    if isinstance(error, StandIn):
        error.explain()
    if isinstance(error, type):
        error = callee(error)()
    if isinstance(error, BaseException) and not isinstance(error, Exception | SystemExit):
        refuse(f"a {type(error).__name__} is raised, which is no Exception")
    current().handlers.raised.append(error)
    return error


def caught(error: BaseException | None) -> Any:
    """An error that the user's code may read. The models do not word a TypeError as Python does."""
    if type(error) is TypeError and not current().handlers.is_deliberate(error):
        *_, (frame, _) = walk_tb(error.__traceback__)
        module = frame.f_globals.get("__name__", "")
        if module == "inspect" or (module.startswith(f"{__package__}.") and module != foreign.__name__):
            refuse(f"a handler reads a TypeError, which eager code may word otherwise: {error}")
    return error


models(sys.exc_info)(lambda: (caught(sys.exception()), sys.exc_info())[1])
models(sys.exception)(lambda: caught(sys.exception()))


def assert_(test: Truth, message: Callable[[], Any] | None) -> None:
    def fail() -> None:
        try:
            arguments = [message()] if message else []
        except Refusal:
            if isinstance(test, bool):
                raise
            arguments = [NotImplemented]  # not text, so a failing call is made again eagerly for its message
        raise raising(AssertionError(*arguments))

    if_(negated(test), fail)


def try_(statement: Callable[[], Any], cells: Any, live: Sequence[str]) -> None:
    speculation, handlers, line = current().speculation, current().handlers, user_line()
    if speculation.assume(Guess.UNCAUGHT, line):
        handled = handlers.handled
        statement()
        if handlers.handled > handled:
            speculation.fail(Guess.UNCAUGHT, line)
    elif speculation.assume(Guess.LIFT, line):
        lift_conditions(statement, Variables.of(cells, live), {})
    else:
        statement()


class Attempt:
    """Wraps the body of a `try`. A program cannot catch its own faults, so a call that has one is made eagerly."""

    def __init__(self, caught: Callable[[], Any]) -> None:
        self._caught = caught

    def __enter__(self) -> None:
        assert context.builder
        self._nodes, self._start = context.builder.nodes, len(context.builder.nodes)
        self._handlers = current().handlers
        self._handlers.open.append(self._caught)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._handlers.open.remove(self._caught)
        self._handlers.cover_a_fault |= len(self._nodes) > self._start
        if isinstance(error, Exception) and not isinstance(error, StopIteration):
            iterators = current().iterators  # an error ends a generator, and not the builtin that it stands for
            for generator, call in iterators.generators.items():
                if call.original in (prelude.map_, prelude.filter_) and getgeneratorstate(generator) == GEN_CLOSED:
                    if isinstance(error.__cause__, StopIteration):
                        refuse("a StopIteration ends a `map` or `filter`")
                    iterators.broken.append(generator)
        if isinstance(error, Exception) and not self._handlers.is_deliberate(error) and _is_about_a_stand_in(error):
            refuse(f"tracing raised an error that eager code may not raise: {error}")


def _is_about_a_stand_in(error: Exception) -> bool:
    return any(type(arg) is str and _STAND_IN_NAMES.search(arg) for arg in error.args)


class Cleanup:
    """Wraps a `finally`. If the trace is being abandoned, no error of that block may take the place of the reason."""

    def __enter__(self) -> None:
        self._passing = sys.exception()

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(self._passing, Abort) and isinstance(error, Abort | Exception):
            raise self._passing


def _unpacked_later(value: Any, pattern: tuple[Any, ...]) -> Iterator[Any]:
    """Only once `__enter__` has returned does an error reach `__exit__`."""
    yield from iteration.unpack(value, pattern)


class Managed:
    """A context manager, with its methods traced. `pattern` is that of the target after `as`."""

    def __init__(self, manager: Any, pattern: tuple[Any, ...] | None = None) -> None:
        self._pattern = pattern
        if type(manager) is Either:
            manager.explain()
        self._is_host, self._reads_errors = type(manager) is Host, type(manager).__module__ != "contextlib"
        self._attempt: Attempt | None = Attempt(lambda: () if self._is_host else Exception)
        if self._is_host:
            self._enter, self._exit = attributes.method(manager, "__enter__"), attributes.method(manager, "__exit__")
        elif (enter := special(manager, "__enter__")) and (exit := special(manager, "__exit__")):
            self._enter, self._exit = enter, exit
        elif not (defines(manager, "__enter__") and defines(manager, "__exit__")):
            raise TypeError(f"{type(manager).__name__!r} object does not support the context manager protocol")
        elif is_library(type(manager)) or type(manager) is np.errstate:
            self._enter, self._exit, self._attempt = manager.__enter__, manager.__exit__, None
        else:
            current().containers.hand_over(manager, f"`with` enters a {type(manager).__name__}, which is not modelled")

    def __enter__(self) -> Any:
        result = self._enter()
        if self._attempt:  # the manager may swallow a fault
            self._attempt.__enter__()
        return result if self._pattern is None else _unpacked_later(result, self._pattern)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> Any:
        if isinstance(error, Abort):  # the trace is being abandoned, which is not the manager's business
            self._abandon(error)
            return False
        if self._attempt:
            self._attempt.__exit__(kind, error, traceback)
        if self._is_host and error is not None:
            refuse(f"a {type(error).__name__} leaves a `with` whose manager runs in Python")
        swallows = self._exit(kind, caught(error) if self._reads_errors else error, traceback)
        return error is not None and bool(truth(swallows))

    def _abandon(self, error: Abort) -> None:
        if self._attempt:
            self._attempt.__exit__(type(error), error, None)
        if not self._is_host:
            with suppress(Abort, Exception):
                self._exit(None, None, None)
