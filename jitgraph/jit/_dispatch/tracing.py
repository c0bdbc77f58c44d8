"""Running a function on symbolic tensors, from its arguments to a closed region."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from jitgraph.ir.builder import context, eagerly, grad_mode
from jitgraph.ir.collector import without_collections
from jitgraph.ir.types import CompileError
from jitgraph.jit._control.arm import DeadEnd
from jitgraph.jit._dispatch.call import Call
from jitgraph.jit._errors import Refusal, raised_at, refuse
from jitgraph.jit._python import callee
from jitgraph.jit._specs import match_specs
from jitgraph.jit._trace.guards import Source
from jitgraph.jit._trace.slots import restore_order
from jitgraph.jit._trace.state import Daring, History, Trace, active

T = TypeVar("T")

_MAX_REPEATS = 4


class Failure(Exception):
    """No trace of a call succeeded. `cause` is a refusal, or whatever the traced code raised."""

    def __init__(self, trace: Trace, cause: BaseException, call: Call) -> None:
        super().__init__()
        self.guards, self.line = trace.guards, cause.line if isinstance(cause, Refusal) else raised_at(cause, call.line)
        # Whether eager code is known to raise it too, or would at least write something first.
        self.needs_eager_run = trace.has_effects or any(cause is raised for raised in trace.raised)
        if isinstance(cause, CompileError | RecursionError):
            reason = "calls are nested too deeply to trace" if isinstance(cause, RecursionError) else str(cause)
            cause = Refusal(reason, line=self.line)
        self.cause = cause


def traced(
    call: Call, history: History, finish: Callable[[Trace, Any], T], start: Callable[[Trace], None] | None = None
) -> T:
    """`finish(trace, result)` for the most daring trace of `call` that succeeds. Nothing is written."""
    open_axes = {} if call.specs is None else match_specs(call.specs, call.function, call.args, call.kwargs)
    daring, repeats, failure = history.daring, 0, None
    while True:
        trace = Trace(history, daring)
        trace.tensors.open_axes = open_axes
        try:
            with _running(trace):
                outcome = finish(trace, _run(trace, call, start))
        except (Refusal, Exception) as error:
            if trace.loops_over_generator and not history.pushes_items:
                history.pushes_items = True
                continue
            if history.lifts_conditions:
                history.lifts_conditions = False
                continue
            if not trace.must_repeat:
                bolder, failure = failure, Failure(trace, trace.refusal or error, call)
                if bolder and bolder.line == failure.line:
                    failure.guards = bolder.guards  # they cover more of the calls that will fail here too
                if trace.dared == Daring.EXACT:
                    raise failure from None
                daring = Daring(trace.dared - 1)
                continue
        if trace.handled and history.lifts_conditions is None:
            history.lifts_conditions = True
            continue
        if not trace.must_repeat:
            history.daring = daring
            return outcome
        repeats += 1
        if repeats > _MAX_REPEATS:
            raise Failure(trace, Refusal("the function creates new state on every call", line=call.line), call)


@contextmanager
def _running(trace: Trace) -> Iterator[None]:
    with without_collections(), active(trace), eagerly(), grad_mode(context.grad_enabled), trace.builder:
        try:
            yield
        finally:
            trace.has_effects = bool(trace.journal.written())
            trace.journal.roll_back()
            for mapping, keys in trace.original_keys.values():
                restore_order(mapping, keys)


def _run(trace: Trace, call: Call, start: Callable[[Trace], None] | None) -> Any:
    guards, outside, grad_enabled = trace.guards, trace.outside, context.grad_enabled
    mode = Source(f"{guards.constant(context)}.grad_enabled", "is_grad_enabled()")
    guards.require(f"{mode}" if grad_enabled else f"not {mode}", mode, str(grad_enabled))
    if call.is_shared:
        outside.admit(call.function, Source("function", call.line.function))
    else:
        _fix_function(trace, call)
    names = call.parameter_names()
    args = [outside.admit(arg, source) for arg, source in zip(call.args, guards.arguments(names))]
    keywords = Source("kwargs", "the keyword arguments")
    test = f"tuple(kwargs) == {tuple(call.kwargs)!r}" if call.kwargs else "not kwargs"
    guards.require(test, keywords, str(list(call.kwargs)), "list({})")
    kwargs = {key: outside.admit(item, guards.derive(f"kwargs[{key!r}]", key)) for key, item in call.kwargs.items()}
    if start:
        start(trace)
    try:
        result = callee(call.function)(*args, **kwargs)
    except DeadEnd:
        result = None
    if trace.refusal:
        raise trace.refusal
    if context.grad_enabled != grad_enabled:
        refuse("the function leaves the gradient mode switched", "Use a `with` block")
    return result


def _fix_function(trace: Trace, call: Call) -> None:
    """The compiled function and its `self` are the same on every call, so they need no guard."""
    if isinstance(call.function, types.MethodType):
        trace.outside.fixed(call.function.__self__, "self")
    source = trace.outside.fixed(call.plain, call.line.function)
    if isinstance(call.plain, types.FunctionType):  # IPython's autoreload replaces the code in place
        code = trace.guards.constant(call.plain.__code__)
        trace.guards.require(f"{source}.__code__ is {code}", source, "defined otherwise", "")
