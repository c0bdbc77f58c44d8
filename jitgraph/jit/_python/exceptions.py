"""`assert`, `raise`, `try` and `with`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any

from jitgraph.ir.builder import context
from jitgraph.ir.ops import Check
from jitgraph.jit._control.arm import Variables
from jitgraph.jit._control.branch import split
from jitgraph.jit._control.handlers import lift_conditions
from jitgraph.jit._errors import Refusal, refuse
from jitgraph.jit._python import calls
from jitgraph.jit._python.attributes import special
from jitgraph.jit._python.conditions import Truth, if_, negated
from jitgraph.jit._trace.policy import is_library
from jitgraph.jit._trace.stand_ins import Either
from jitgraph.jit._trace.state import current

_STAND_INS = ("Scalar", "Either", "Indexed", "'Text'", "'Run'")


def raising(error: Any) -> Any:
    """Note that the user's own `raise` raises `error`."""
    if type(error) is Either:
        error.explain()
    if isinstance(error, type):
        error = calls.callee(error)()
    current().raised.append(error)
    return error


def assert_(test: Truth, message: Callable[[], Any] | None) -> None:
    def fail() -> None:
        try:
            arguments = [message()] if message else []
        except Refusal:
            if isinstance(test, bool):
                raise
            current().refusal = None
            arguments = [NotImplemented]  # not text, so a failing call is made again eagerly for its message
        raise raising(AssertionError(*arguments))

    if_(negated(test), fail)


def try_(statement: Callable[[], Any], cells: Any, live: Sequence[str]) -> None:
    if current().history.lifts_conditions:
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
        self._handlers.append(self._caught)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        trace = current()
        self._handlers.remove(self._caught)
        if isinstance(error, Exception) and any(name in str(error) for name in _STAND_INS):
            refuse(f"tracing raised an error that eager code may not raise: {error}")
        if error is None or isinstance(error, Exception):
            for outer in self._nodes[self._start :]:
                inner = [node for region in outer.op.regions for node in region.walk()]
                if any(isinstance(node.op, Check) or node.op.is_host for node in (outer, *inner)):
                    trace.caught += _flattened(self._caught())
                    break


def _flattened(kinds: Any) -> list[Any]:
    return [kind for part in kinds for kind in _flattened(part)] if isinstance(kinds, tuple) else [kinds]


class Managed:
    """A context manager, with its methods rewritten."""

    def __init__(self, manager: Any) -> None:
        if type(manager) is Either:
            split(manager, lambda option: manager.explain())
        kind = type(manager)
        self._enter, self._exit = special(manager, "__enter__"), special(manager, "__exit__")
        self._attempt = Attempt(lambda: Exception) if self._exit else None
        if not (self._enter and self._exit):
            if not hasattr(kind, "__enter__"):
                raise TypeError(f"{kind.__name__!r} object does not support the context manager protocol")
            if not is_library(kind) and kind.__name__ != "errstate":
                refuse(f"`with` enters a {kind.__name__}, which acts outside the program")
            self._enter, self._exit = manager.__enter__, manager.__exit__

    def __enter__(self) -> Any:
        assert self._enter
        result = self._enter()
        if self._attempt:  # the manager may swallow a fault
            self._attempt.__enter__()
        return result

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> Any:
        assert self._exit
        if self._attempt:
            self._attempt.__exit__(kind, error, traceback)
        if error is None or isinstance(error, Exception):
            return self._exit(kind, error, traceback)
        self._exit(None, None, None)  # the trace is being abandoned, which is not the manager's business
        return False
