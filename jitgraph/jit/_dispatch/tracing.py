"""Running a function on symbolic tensors, again and again until a trace succeeds with the guesses that it makes."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

from jitgraph._core.scalar import Scalar
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.collector import without_collections
from jitgraph.ir.trips import history_budget
from jitgraph.ir.types import CompileError
from jitgraph.jit._dispatch.call import Call
from jitgraph.jit._errors import Abort, DeadEnd, Line, Refusal, Retrace, Singular, raised_at, refuse, user_frames
from jitgraph.jit._host.lent import check_lent_code
from jitgraph.jit._python.functions import close_generators
from jitgraph.jit._python.tracer import Tracer
from jitgraph.jit._specs import match_specs
from jitgraph.jit._trace import sources
from jitgraph.jit._trace.context import capturing
from jitgraph.jit._trace.guards import OfType, Same, Truth
from jitgraph.jit._trace.registry import has_python_state
from jitgraph.jit._trace.slots import CellSlot, KeySlot, restore_order
from jitgraph.jit._trace.speculation import BLIND, Assumption, Guess, History, Speculation
from jitgraph.jit._trace.state import Trace

T = TypeVar("T")

_MAX_LESSONS = 200
_MAX_SEARCHES = 4  # after which all the guesses of a kind are given up together


class Failure(Exception):
    """No trace of a call succeeded. `cause` is a refusal, or whatever the traced code raised."""

    def __init__(self, trace: Trace, cause: BaseException, call: Call, has_effects: bool) -> None:
        super().__init__()
        self.guards, self.made = trace.guards, list(trace.speculation.made)
        self.line: Line = cause.line if isinstance(cause, Refusal) else raised_at(cause, call.line)
        # Whether eager code may do something first, take a path that does not raise it, or word it otherwise.
        has_effects = has_effects or any(node.must_run for node in trace.builder.nodes)
        has_other_text = type(cause) is TypeError or trace.handlers.is_deliberate(cause)
        self.needs_eager_run = has_effects or has_other_text or trace.callbacks.ticket is not None
        self.cause = self.refusal(cause) if isinstance(cause, CompileError | RecursionError) else cause

    def refusal(self, cause: BaseException) -> Refusal:
        if isinstance(cause, RecursionError | CompileError):
            reason = "calls are nested too deeply to trace" if isinstance(cause, RecursionError) else str(cause)
        else:
            reason = f"tracing raised {type(cause).__name__}: {cause}"
        refusal = Refusal(reason, line=self.line)
        refusal.path += [
            (entry.tb_frame.f_code.co_filename, entry.tb_lineno) for entry in user_frames(cause.__traceback__)
        ]
        refusal.__cause__ = cause
        return refusal


class Search(Generic[T]):
    """`run` gives `finish(trace, result)` for the boldest trace of `call` that succeeds. Nothing is written.

    `start` prepares each trace. `accept` sees each outcome once its trace is undone, and may raise to reject it.
    """

    def __init__(
        self,
        call: Call,
        history: History,
        finish: Callable[[Trace, Any], T],
        start: Callable[[Trace, Any], None] = lambda trace, arguments: None,
        accept: Callable[[T], None] = lambda outcome: None,
    ) -> None:
        self._call, self._history, self._finish, self._start, self._accept = call, history, finish, start, accept
        self._open_axes = {} if call.specs is None else match_specs(call.specs, call.function, call.args, call.kwargs)

    def run(self) -> T:
        history_budget()  # raises for a bad setting, which is no fault of the traced code
        for searches in range(_MAX_LESSONS):
            try:
                return self._attempt(lambda assumption: False)
            except Failure as caught:
                failure = caught
            self._history.banned.update(self._culprits(failure, exactly=searches < _MAX_SEARCHES))
        raise failure

    def _culprits(self, boldest: Failure, exactly: bool) -> list[Assumption]:
        """Withdraw one kind of guess after another until a trace succeeds, and then find which of that kind it was."""
        failure = boldest
        for count, guess in enumerate(BLIND):
            if suspects := [assumption for assumption in failure.made if assumption.guess is guess]:
                milder = self._failure(lambda assumption, count=count: assumption.guess in BLIND[: count + 1])  # type: ignore[misc]
                if milder is None:
                    return self._bisect(suspects, count) if exactly else suspects
                failure = milder
        if boldest.line == failure.line:
            failure.guards = boldest.guards  # they cover more of the calls that will fail here too
        raise failure from None

    def _bisect(self, suspects: list[Assumption], count: int) -> list[Assumption]:
        """The first that a trace cannot make together with those before it."""
        allowed, failing = 0, len(suspects)
        while failing - allowed > 1:
            middle = (allowed + failing) // 2
            withdrawn = functools.partial(_is_withdrawn, count, set(suspects[:middle]))
            allowed, failing = (middle, failing) if self._failure(withdrawn) is None else (allowed, middle)
        return [suspects[allowed]]

    def _failure(self, withdrawn: Callable[[Assumption], bool]) -> Failure | None:
        try:
            self._attempt(withdrawn)
        except Failure as failure:
            return failure
        return None

    def _attempt(self, withdrawn: Callable[[Assumption], bool]) -> T:
        for _ in range(_MAX_LESSONS):
            trace, effects = Tracer(Speculation(self._history, withdrawn)), list[object]()
            trace.sizes.open_axes = dict(self._open_axes)
            trace.speculation.wants_one_program = any(self._open_axes.values())
            try:
                with _running(trace, effects):
                    outcome = self._finish(trace, self._trace(trace))
                self._accept(outcome)
            except Retrace:
                continue
            except DeadEnd:
                refusal = Refusal("it returns what a call to Python gives", line=self._call.line)
                raise Failure(trace, refusal, self._call, True) from None
            except (Refusal, Exception, SystemExit) as error:
                raise Failure(trace, error, self._call, bool(effects)) from None
            return outcome
        raise Failure(trace, Refusal("tracing it does not settle", line=self._call.line), self._call, True)

    def _trace(self, trace: Trace) -> object:
        grad_enabled, (args, kwargs) = context.grad_enabled, _admit_arguments(trace, self._call)
        self._start(trace, (args, kwargs))
        if not trace.sizes.are_examples and trace.speculation.assume(Guess.REGULAR):
            trace.builder.singular = Singular
        try:
            result = trace.callee(_admit_function(trace, self._call))(*args, **kwargs)
        except DeadEnd:
            check_lent_code(trace)  # its callbacks will be rehearsed
            return None
        close_generators()
        for check in trace.last_checks:
            check()
        check_lent_code(trace)
        if context.grad_enabled != grad_enabled:
            refuse("the function leaves the gradient mode switched", "Use a `with` block")
        _expect_counters(trace)
        return result


def _is_withdrawn(count: int, allowed: set[Assumption], assumption: Assumption) -> bool:
    return assumption.guess in BLIND[: count + 1] and assumption not in allowed


@contextmanager
def _running(trace: Trace, effects: list[object]) -> Iterator[None]:
    with without_collections(), capturing(trace), grad_mode(context.grad_enabled), trace.builder:
        try:
            yield
        finally:
            effects += trace.journal.written()
            for generator in list(trace.iterators.generators):
                with suppress(Abort, Exception):
                    generator.close()
            trace.journal.roll_back()
            for mapping, keys in trace.containers.original_keys.values():
                restore_order(mapping, keys)


def _admit_arguments(trace: Trace, call: Call) -> tuple[list[Any], dict[str, Any]]:
    guards, outside = trace.guards, trace.outside
    mode = sources.attribute_of(sources.fixed(context), "grad_enabled", "is_grad_enabled()")
    guards.require(Truth(mode, str(context.grad_enabled), context.grad_enabled))
    if not call.is_shared and isinstance(call.function, types.MethodType):
        _fixed(trace, call.function.__self__, "self")
    names, keywords = call.parameter_names(), sources.Parameter("the keyword arguments", "kwargs")
    args = [outside.admit(arg, sources.Argument(names[index], index)) for index, arg in enumerate(call.args)]
    if call.kwargs:
        outside.equal(list(call.kwargs), sources.computed(list, keywords, label=keywords.label), str(list(call.kwargs)))
    else:
        guards.require(Truth(keywords, "none", False))
    return args, {key: outside.admit(item, sources.item_of(keywords, key, key)) for key, item in call.kwargs.items()}


def _admit_function(trace: Trace, call: Call) -> Any:
    if call.is_shared:
        return trace.outside.admit(call.function, sources.Parameter(call.line.function, "function"))
    source = _fixed(trace, call.plain, call.line.function)
    if isinstance(call.plain, types.FunctionType):  # IPython's autoreload replaces the code in place
        code = sources.attribute_of(source, "__code__", source.label)
        trace.guards.require(Same(code, "defined otherwise", sources.fixed(call.plain.__code__)))
    return call.function


def _fixed(trace: Trace, value: object, label: str) -> sources.Source:
    """The source of an object that is the same on every call. Only its `__class__` needs a guard."""
    source = trace.outside.fixed(value, label)
    if has_python_state(kind := type(value)):
        trace.guards.require(OfType(source, f"a {kind.__name__}", kind))
    return source


def _expect_counters(trace: Trace) -> None:
    """A number that the call both reads and changes will be another on the next call."""
    read, changed = {source.label: number for source, number in trace.numbers.fixed.items()}, []
    for slot in trace.journal.written():
        if (source := trace.outside.source(slot.owner)) and isinstance(slot, KeySlot | CellSlot):
            label, new = slot.label(source) if isinstance(slot, KeySlot) else source.label, slot.peek()
            if label in read and (isinstance(new, Scalar) or (type(new) is type(read[label]) and new != read[label])):
                changed.append(label)
    trace.speculation.expect_changes(*changed)
