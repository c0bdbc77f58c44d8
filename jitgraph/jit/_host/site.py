"""One callback as it runs: the call itself, made as from the user's line, and the checks around it."""

from __future__ import annotations

import functools
import itertools
import types
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jitgraph._core.scalar import number_dtype
from jitgraph._core.tensor import Tensor
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array, CompileError
from jitgraph.jit._errors import BLOCK_SUFFIX, Intrusion, Line, is_ours, is_standard, stack, traced_frames
from jitgraph.jit._host.log import Log, log_of
from jitgraph.jit._host.reach import is_users
from jitgraph.jit._host.record import Caller, caller_of, every_item
from jitgraph.jit._trace.effects import Effect, effect_of_call
from jitgraph.jit._trace.registry import ATOMS, MUTABLE_CONTAINERS, has_python_state
from jitgraph.jit._trace.stand_ins import Origin

Arguments = tuple[Any, tuple[Any, ...], dict[str, Any]]
"""The callee, and what it is given."""

Invoke = Callable[..., Any]

_places = itertools.count(-1, -1)
_MAX_CHECKED_ITEMS = 64


# A lambda, so that the call is on the first line of its code.
_invoke: Callable[..., Any] = lambda function, args, kwargs: function(*args, **kwargs)  # noqa: E731


def trampoline(function: object, args: Sequence[object], kwargs: Mapping[str, object]) -> tuple[Invoke, Caller]:
    """Calls as from the user's current line, which is what `logging`, `warnings` and tracebacks then show."""
    level = args[2] if function is warnings.warn and len(args) > 2 else kwargs.get("stacklevel")
    first = next(_written_frames(stack()), None) or next(stack())
    if type(level) is not int or level < 2:
        return _moved_to(first), caller_of(first.f_code)
    known = itertools.islice(_written_frames(traced_frames()), level if context.builder else 0)
    return functools.partial(_nested, list(map(_moved_to, known)), level), caller_of(first.f_code)


def _written_frames(frames: Iterator[types.FrameType]) -> Iterator[types.FrameType]:
    """One for each call that eager code would have on its stack."""
    is_in_block = False
    for frame in itertools.filterfalse(is_ours, frames):
        if not is_in_block:
            yield frame
        is_in_block = frame.f_code.co_qualname.endswith(BLOCK_SUFFIX)


def _moved_to(frame: types.FrameType) -> Invoke:
    code = frame.f_code
    moved = _invoke.__code__.replace(co_filename=code.co_filename, co_firstlineno=frame.f_lineno, co_name=code.co_name)
    return types.FunctionType(moved.replace(co_qualname=code.co_qualname), frame.f_globals)


def _nested(traced: Sequence[Invoke], level: int, *call: Any) -> Any:
    """Calls from under `level` frames: the `traced` ones, and beyond those the callers of this very call."""
    for invoke in (*traced, *map(_moved_to, itertools.islice(_written_frames(stack()), level - len(traced)))):
        call = invoke, call, {}
    return _invoke(*call)


@dataclass(eq=False)
class Site:
    line: Line
    arguments: Callable[..., Arguments]  # from the log and the operands
    invoke: Invoke
    caller: Caller
    effect: Effect | None  # None if only a run knows the callee
    gives: type | Origin | None  # a bool, int or float; an object; or nothing
    may_run_code: bool
    lends_gradients: bool
    grad_enabled: bool
    float_errors: Mapping[str, Any] | None
    _place: int = field(default_factory=_places.__next__)

    def __call__(self, arrays: Sequence[Array]) -> Sequence[Array]:
        log = log_of(arrays[0])
        function, args, kwargs = self.arguments(log, *[Value(array.copy()) for array in arrays[1:]])
        effect = self.effect or self._effect_of(function, args, kwargs)
        if not effect.spares_arguments:
            owner = getattr(function, "__self__", None)
            self._require_untraced(log, (owner, *args, *kwargs.values()))
            if isinstance(args[0] if effect is Effect.MUTATING and args else owner, Tensor):
                raise Intrusion("a tensor that a call to Python gave is changed in place", self.line)
        if function is every_item and isinstance(args[0], Iterator) and id(args[0]) in log.record.externals:
            raise Intrusion("an iterator that calls to Python advance would be emptied", self.line)
        try:
            result = log.record.perform(function, args, kwargs, effect, self._runner(log), self.caller)
        except BaseException as error:
            log.failure = error
            raise
        if type(result) not in ATOMS and type(result) is not np.ndarray:
            self._check_result(log, result)
        if isinstance(self.gives, Origin):
            return [log.keep(result, None if self.gives.lasting else self._place)]
        return [] if self.gives is None else [np.array(result, number_dtype(self.gives))]

    def _effect_of(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Effect:
        plain = getattr(function, "__func__", function)
        if (is_users(plain) and not is_standard(plain.__code__.co_filename)) or has_python_state(type(function)):
            raise Intrusion("a call to Python gave a function or object of yours, which is then called", self.line)
        return effect_of_call(function, args, kwargs)

    def _require_untraced(self, log: Log, operands: Sequence[object]) -> None:
        for operand in operands:
            if isinstance(operand, np.ndarray):
                is_traced = any(
                    np.may_share_memory(operand, array) for array in (*log.traced_arrays, *log.copies.values())
                )
            else:
                is_traced = isinstance(operand, MUTABLE_CONTAINERS) and id(operand) in log.traced
            is_users = has_python_state(type(operand)) and not isinstance(operand, MUTABLE_CONTAINERS)
            if is_traced or (is_users and self.effect is Effect.MUTATING):
                raise Intrusion("a call to Python may change an object that the compiled code also uses", self.line)

    def _runner(self, log: Log) -> Callable[..., Any]:
        if not (self.may_run_code or self.float_errors):
            return self.invoke

        def run(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            given = [item for item in (*args, *kwargs.values()) if isinstance(item, Tensor)]
            watched = [(x, x._version, x._value.data) for x in (*log.traced_tensors, *given)]
            with ExitStack() as modes:
                modes.enter_context(grad_mode(self.grad_enabled))
                if self.float_errors:
                    modes.enter_context(np.errstate(**self.float_errors))
                result = self.invoke(function, args, kwargs)
            if any(x._version != count or (not x._view and x._value.data is not data) for x, count, data in watched):
                raise CompileError(f"a call to Python changed a tensor that the compiled code uses.\n  {self.line}")
            return result

        return run

    def _check_result(self, log: Log, result: Any) -> None:
        items = result.values() if type(result) is dict else result if isinstance(result, list | tuple) else ()
        for item in (result, *itertools.islice(items, _MAX_CHECKED_ITEMS)):
            if isinstance(item, Tensor) and item._value.requires_grad:
                reason = "a call to Python gave a tensor that needs a gradient"
                if self.lends_gradients and not (self.effect and self.effect.is_repeatable):
                    raise CompileError(f"{reason}, which cannot flow through it.\n  {self.line}")
                raise Intrusion(reason, self.line)
            if isinstance(item, Tensor) and any(item is lent for lent in log.references):
                continue  # the trace has not changed it
            if type(item) not in ATOMS and not isinstance(item, np.ndarray | np.generic) and id(item) in log.traced:
                raise Intrusion("a call to Python gave an object that the compiled code also uses", self.line)
