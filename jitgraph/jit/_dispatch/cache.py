"""The specialisations of one function: finding one, compiling a new one, and deciding to run eagerly."""

from __future__ import annotations

import collections
import os
import threading
import time
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from jitgraph.jit import _events
from jitgraph.jit._dispatch.call import Call
from jitgraph.jit._errors import FallbackWarning, Line, Misjudged, RecompileWarning, Refusal, Surprise, is_debugging
from jitgraph.jit._events import Event
from jitgraph.jit._specs import as_specs
from jitgraph.jit._stats import COMPILES, FALLBACKS, counters
from jitgraph.jit._trace.guards import EAGER, MISS

if TYPE_CHECKING:
    from jitgraph.jit._dispatch.entry import Entry
    from jitgraph.jit._dispatch.tracing import Failure

MAX_ENTRIES = 32
STORM = 8  # recompiles before the warning
MAX_TRACES = 128  # after which a call that no program serves is made eagerly, unless it must not be
_MAX_EVENTS = 256

# Traces change Python objects and then undo it, so they take turns.
_tracing = threading.RLock()


def _new_lock() -> None:
    global _tracing
    _tracing = threading.RLock()  # the thread that held it does not exist in a forked child


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)


class Cache:
    """With `quiet`, it serves a callee of a function that fell back: no one asked for it, so it gives up silently."""

    def __init__(self, *, full_graph: bool, quiet: bool = False) -> None:
        self.full_graph, self.quiet = full_graph, quiet
        self.entries: tuple[Entry, ...] = ()  # most recently used first; replaced whole, as other threads read it
        self.quick: Callable[..., Any] = _miss  # the entry point of the first entry, if it has a program
        self.events: collections.deque[Event] = collections.deque(maxlen=_MAX_EVENTS)
        self.traces = 0
        self.last_specs: Any = None
        self._history: Any = None
        self._reported: set[object] = set()

    def call(self, call: Call) -> Any:
        """Everything but the quick case, in which the first entry's program serves."""
        while True:
            entries = self.entries
            for entry in entries:
                try:
                    result = entry.enter(call.function, call.args, call.kwargs)
                except Surprise as surprise:
                    return self.surprised(call, surprise)
                if result is not MISS:
                    if entry is not entries[0] and self.entries is entries:
                        self._keep([entry, *(other for other in entries if other is not entry)])
                    return self.fall_back(call) if result is EAGER else result
            if not self.full_graph and self.traces >= (STORM if self.quiet else MAX_TRACES):
                return self.fall_back(call)
            with _tracing:
                outcome = self._specialise(call) if self.entries is entries else None
            if outcome is not None:
                return self._first_call(call, outcome)

    def _first_call(self, call: Call, outcome: Entry | Failure) -> Any:
        if isinstance(outcome, Exception):
            return self._failed(call, outcome)
        try:
            result = outcome.enter(call.function, call.args, call.kwargs)
        except Surprise as surprise:
            return self.surprised(call, surprise)
        if result is MISS:  # what it read changes by itself, or another thread has changed it
            reason = outcome.guards.first_failure(call.function, call.args, call.kwargs)[1]
            return self._refused(
                call, Refusal(f"its inputs changed while it was being compiled: {reason}", line=call.line)
            )
        return self.fall_back(call) if result is EAGER else result

    def _specialise(self, call: Call) -> Entry | Failure:
        from jitgraph.jit._dispatch.entry import Draft
        from jitgraph.jit._dispatch.tracing import Failure, traced
        from jitgraph.jit._trace.state import History

        self._history = self._history or History()
        failures = [entry.guards.first_failure(call.function, call.args, call.kwargs) for entry in self.entries[:4]]
        reason = max(failures, key=lambda failure: failure[0])[1] if failures else ""
        start = time.perf_counter()
        self.traces += 1
        try:
            draft = traced(call, self._history, lambda trace, result: Draft(trace, result, call.line))
        except Failure as failure:
            return failure
        self._record(
            "recompile" if failures else "compile", call, call.line, reason, time.perf_counter() - start, draft.region
        )
        entry = draft.compile()
        counters[COMPILES] += 1
        self.last_specs = as_specs((call.args, call.kwargs))
        self._add(entry)
        for message, category in draft.trace.warnings:
            _warn(message, category or UserWarning, call.line)
        if self.traces > STORM and self._is_news("storm"):
            advice = "Pass what changes as a tensor, or leave sizes open with an InputSpec."
            _warn(
                f"{call.line.function} has been compiled {self.traces} times, now because {reason}. {advice}",
                RecompileWarning,
                call.line,
            )
        return entry

    def _add(self, entry: Entry) -> None:
        self._keep([entry, *self.entries[: MAX_ENTRIES - 1]])

    def _keep(self, entries: list[Entry]) -> None:
        self.entries = tuple(entries)
        self.quick = entries[0].enter if entries and entries[0].region else _miss

    def _failed(self, call: Call, failure: Failure) -> Any:
        from jitgraph.jit._dispatch.entry import eager_entry

        cause = failure.cause
        if isinstance(cause, Refusal):
            if not self.full_graph:
                self._add(eager_entry(failure.guards))
            return self._refused(call, cause)
        self.traces -= 1
        if self.full_graph and not failure.needs_eager_run:
            raise cause
        # Eager code raises this too, after the side effects that come before it; unless tracing itself was the cause.
        result = call.function(*call.args, **call.kwargs)
        refusal = Refusal(f"tracing raised {type(cause).__name__}: {cause}", line=failure.line)
        refusal.__cause__ = cause
        self._report(call, refusal)
        self._add(eager_entry(failure.guards))
        return result

    def surprised(self, call: Call, surprise: Surprise) -> Any:
        """The program met a case that only eager code can handle. It has had no effect, so the call starts again."""
        from jitgraph.jit._trace.state import Daring

        result = call.function(*call.args, **call.kwargs)
        dared = max((entry.dared for entry in self.entries), default=Daring.EXACT)
        if isinstance(surprise, Misjudged) and dared > Daring.EXACT:
            self._history.daring = Daring(dared - 1)
            self._keep([entry for entry in self.entries if entry.dared < dared])
        elif str(surprise):
            self._report(call, Refusal(str(surprise), line=call.line))
        else:  # a fault that the function catches
            counters[FALLBACKS] += 1
        return result

    def _refused(self, call: Call, refusal: Refusal) -> Any:
        self._report(call, refusal)
        counters[FALLBACKS] -= 1
        return self.fall_back(call)

    def _report(self, call: Call, refusal: Refusal) -> None:
        if self.full_graph:
            raise refusal.as_error() from (refusal if is_debugging() else None)
        counters[FALLBACKS] += 1
        if (refusal.line, refusal.reason) not in self._reported:
            self._record("fallback", call, refusal.line, refusal.reason.replace("\n", "; "))
        if self._is_news((refusal.line, refusal.reason)):
            _warn(f"{call.line.function} runs eagerly: {refusal.explanation()}", FallbackWarning, refusal.line)

    def fall_back(self, call: Call) -> Any:
        from jitgraph.jit._dispatch.fallback import run_eagerly

        counters[FALLBACKS] += not self.quiet
        return run_eagerly(call.function, call.args, call.kwargs)

    def _is_news(self, topic: object) -> bool:
        known = topic in self._reported
        self._reported.add(topic)
        return not known and not self.quiet

    def _record(
        self,
        kind: Literal["compile", "recompile", "fallback"],
        call: Call,
        line: Line,
        reason: str,
        seconds: float = 0.0,
        region: Any = None,
    ) -> None:
        event = Event(kind, call.line.function, line.file, line.number, reason, seconds, region, lambda: _source(call))
        self.events.append(
            Event(kind, event.function, event.file, event.line, reason, seconds)
        )  # the log keeps no program alive
        for listener in _events.listeners:
            listener(event)


def _source(call: Call) -> str:
    from jitgraph.jit._dispatch.inspect import transformed_source

    return transformed_source(call.function)


def _miss(*_: object) -> Any:
    return MISS


def _warn(message: Any, category: type[Warning], line: Line) -> None:
    warnings.warn_explicit(message, category, line.file, line.number)
