"""Running a function on symbolic tensors, from its arguments to a closed region."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from jitgraph.ir.builder import context, eagerly, grad_mode
from jitgraph.ir.types import CompileError
from jitgraph.jit._call import Call
from jitgraph.jit._errors import Line, Refusal, refuse, user_frames
from jitgraph.jit._guards import Source
from jitgraph.jit._operators import callee
from jitgraph.jit._slots import restore_order
from jitgraph.jit._specs import match_specs
from jitgraph.jit._staging.arm import DeadEnd
from jitgraph.jit._trace import Daring, History, Trace, active

_MAX_REPEATS = 4


class Failure(Exception):
    """No trace of a call succeeded. `cause` is a refusal, or whatever the traced code raised."""

    def __init__(self, trace: Trace, cause: BaseException, wrote: bool) -> None:
        super().__init__()
        self.trace, self.cause, self.wrote = trace, cause, wrote


def traced(
    call: Call, history: History, finish: Callable[[Trace, Any], Any], start: Callable[[Trace], None] | None = None
) -> Any:
    """`finish(trace, result)` for the most daring trace of `call` that succeeds. Nothing is written."""
    daring, repeats = history.daring, 0
    open_axes = {} if call.specs is None else match_specs(call.specs, call.function, call.args, call.kwargs)
    while True:
        trace, wrote = Trace(history, daring), False
        trace.tensors.open_axes = open_axes
        try:
            with _running(trace):
                try:
                    result = _run(trace, call, start)
                    outcome = None if trace.must_repeat else finish(trace, result)
                finally:
                    wrote = bool(trace.journal.frames[0]) or any(node.op.has_effect for node in trace.builder.nodes)
        except (Refusal, Exception) as error:
            if not trace.must_repeat or repeats >= _MAX_REPEATS:
                if trace.dared == Daring.EXACT:
                    raise Failure(trace, _as_refusal(trace.refusal or error, call), wrote) from None
                daring = Daring(trace.dared - 1)
                continue
        if not trace.must_repeat:
            history.daring = daring
            return outcome
        repeats += 1
        if repeats > _MAX_REPEATS:
            raise Failure(trace, Refusal("the function creates new state on every call", line=call.line), wrote)


def _as_refusal(error: BaseException, call: Call) -> BaseException:
    if not isinstance(error, CompileError | RecursionError):
        return error
    frames = user_frames(error.__traceback__)
    frame = frames[-1] if frames else None
    line = (
        Line(frame.tb_frame.f_code.co_filename, frame.tb_lineno, frame.tb_frame.f_code.co_name) if frame else call.line
    )
    return Refusal(
        "calls are nested too deeply to trace" if isinstance(error, RecursionError) else str(error), line=line
    )


@contextmanager
def _running(trace: Trace) -> Iterator[None]:
    with active(trace), eagerly(), grad_mode(context.grad_enabled), trace.builder:
        try:
            yield
        finally:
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
