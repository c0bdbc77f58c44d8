"""The specialisations of one function: finding one, compiling a new one, and what to do when a program stops."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import time
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, Literal

from jitgraph._core import nan_check
from jitgraph.codegen.system import process
from jitgraph.ir.types import CompileError
from jitgraph.jit import _events
from jitgraph.jit._dispatch import verify
from jitgraph.jit._dispatch.call import Call
from jitgraph.jit._dispatch.entry import EAGER, Draft, Entry, Stopped, eager_entry
from jitgraph.jit._dispatch.rerun import require_matched, rerun, restored
from jitgraph.jit._dispatch.tracing import Failure, Search
from jitgraph.jit._errors import (
    Deopt,
    FallbackWarning,
    Intrusion,
    Line,
    Mismatch,
    RecompileWarning,
    Refusal,
    Retrace,
    Singular,
    is_debugging,
)
from jitgraph.jit._events import Event
from jitgraph.jit._host.record import Record
from jitgraph.jit._specs import as_specs
from jitgraph.jit._stats import COMPILES, FALLBACKS, counters
from jitgraph.jit._trace.emitter import MISS
from jitgraph.jit._trace.speculation import Assumption, Guess, History, Observed

MAX_ENTRIES = 32
STORM = 8  # recompiles before the warning
MAX_TRACES = 128  # after which a call that no program serves is made eagerly, unless it must not be
_MAX_EVENTS = 256
_MAX_STARTS = 16  # of one call

FallBack = Callable[[Call, "Refusal | None"], Any]


class Cache:
    """With `quiet`, it serves a part or callee of a function that fell back: no one asked, so it gives up silently."""

    def __init__(self, fall_back: FallBack, *, full_graph: bool, quiet: bool = False) -> None:
        self._fall_back, self.full_graph, self.quiet = fall_back, full_graph, quiet
        self.entries: tuple[Entry, ...] = ()  # most recently used first; replaced whole, as other threads read it
        self.quick: Callable[..., Any] = _miss  # the entry point of the first entry, if it has a program
        self.events: collections.deque[Event] = collections.deque(maxlen=_MAX_EVENTS)
        self.traces = 0
        self.last_specs: Any = None
        self.history = History()
        self._reported: set[object] = set()
        self._shelved: tuple[Entry, ...] = ()  # for the other setting of FLAGS_check_nan_inf
        _caches.add(self)

    def swap_entries(self) -> None:
        shelved, self._shelved = self._shelved, self.entries
        self._keep(list(shelved))

    def call(
        self, call: Call, record: Record | None = None, observed: Mapping[Hashable, tuple[Observed, ...]] = {}
    ) -> Any:
        """Everything but the quick case, in which the first entry's program serves."""
        while True:
            entries, before = self.entries, restored()
            for entry in entries:
                if (result := self._enter(entry, call, record)) is not MISS:
                    if entry is not entries[0] and self.entries is entries:
                        self._keep([entry, *(other for other in entries if other is not entry)])
                    return result
            if not process.can_run_native_code():
                return rerun(call, record)
            if not self.full_graph and self.traces >= (STORM if self.quiet else MAX_TRACES):
                return self._eagerly(call, record, None)
            record = record or Record()
            with process.tracing:  # traces change Python objects and then undo it, so they take turns
                is_current = self.entries is entries and restored() == before
                outcome = self._specialise(call, record, observed) if is_current else None
            if isinstance(outcome, Failure):
                return self._failed(call, record, outcome)
            if outcome is not None:
                return self._first_call(call, record, outcome)

    def _enter(self, entry: Entry, call: Call, record: Record | None) -> Any:
        try:
            if entry.calls_to_verify:
                result = verify.checked_call(entry, call, record or Record())
                if result is not MISS:  # new entries would make `call` look through them again, without end
                    self._keep(list(self.entries))
            else:
                result = entry.enter(call.function, call.args, call.kwargs, record)
        except Stopped as caught:
            stopped = caught
        else:
            if result is EAGER:
                return self._eagerly(call, record, entry.refusal)
            if record and result is not MISS:
                require_matched(call, record)
            return result
        return self.recover(call, stopped, record)

    def _first_call(self, call: Call, record: Record, entry: Entry) -> Any:
        before = restored()
        if (result := self._enter(entry, call, record)) is not MISS:
            return result
        with process.tracing:
            is_current = restored() == before
        if not is_current:
            return self.call(call, record)
        # What it read changes by itself, or another thread has changed it.
        reason = entry.emitter.first_failure(call.function, call.args, call.kwargs)[1]
        self._report(call, Refusal(f"its inputs changed while it was being compiled: {reason}", line=call.line))
        return self._eagerly(call, record, None)

    def _specialise(
        self,
        call: Call,
        record: Record,
        observed: Mapping[Hashable, tuple[Observed, ...]],
        stopped: Stopped | None = None,
    ) -> Entry | Failure:
        """After a program has `stopped`, only a trace that runs to its end on this call will do."""
        misses = [entry.emitter.first_failure(call.function, call.args, call.kwargs) for entry in self.entries[:4]]
        otherwise = "a call to Python gave a new kind of result" if observed else ""
        reason = max(misses, key=lambda miss: miss[0], default=(0, otherwise))[1]
        start, banned = time.perf_counter(), set(self.history.banned)
        self.history.observed = dict(observed)
        self.traces += 1
        accept = functools.partial(self._rehearse, record, stopped is not None)
        try:
            draft: Draft = Search(
                call, self.history, lambda trace, result: Draft(trace, result, call), accept=accept
            ).run()
        except Failure as failure:
            return failure
        if stopped:
            reason = "; ".join(sorted(map(str, self.history.banned - banned)))
        if self.quiet and not draft.region.nodes:
            self._add(entry := eager_entry(draft.trace.guards, call, None))
            return entry
        self._record_compile(call, draft, reason, time.perf_counter() - start)
        try:
            entry = draft.compile()
        except CompileError as error:  # some derivatives are built only by the passes
            return Failure(draft.trace, Refusal(str(error), line=call.line), call, True)
        counters[COMPILES] += 1
        self.last_specs = as_specs((call.args, call.kwargs))
        self._add(entry)
        if self.traces > STORM and self._is_news("storm"):
            advice = "Pass what changes as a tensor, or leave sizes open with an InputSpec."
            message = f"{call.line.function} has been compiled {self.traces} times, now because {reason}. {advice}"
            _warn(message, RecompileWarning, call.line)
        return entry

    def _rehearse(self, record: Record, must_finish: bool, draft: Draft) -> None:
        if not (must_finish or draft.trace.callbacks.unobserved):
            return
        try:
            with self._out_of_turn():
                draft.rehearse(record)
        except (Mismatch, Intrusion, Singular) as error:
            self._learn(error)
            raise Retrace from None
        except (Exception, SystemExit):
            if must_finish:
                raise

    @contextlib.contextmanager
    def _out_of_turn(self) -> Iterator[None]:
        """Let other threads trace, since a callback may wait for one, as `queue.get` does."""
        observed = self.history.observed
        process.tracing.release()
        try:
            yield
        finally:
            process.tracing.acquire()
            self.history.observed = observed

    def _learn(self, error: Mismatch | Intrusion | Singular) -> None:
        if isinstance(error, Singular):
            self.history.banned.add(Assumption(Guess.REGULAR, None))
        elif isinstance(error, Intrusion):
            self.history.banned.add(Assumption(Guess.CONTAINED, error.line))
        else:
            assert isinstance(error.found, Observed)
            self.history.observe(error.site, error.found)

    def _add(self, entry: Entry) -> None:
        self._keep([entry, *self.entries[: MAX_ENTRIES - 1]])

    def _keep(self, entries: list[Entry]) -> None:
        self.entries = tuple(entries)
        self.quick = entries[0].enter if entries and entries[0].region and not entries[0].calls_to_verify else _miss

    def _drop(self, entry: Entry) -> None:
        self._keep([other for other in self.entries if other is not entry])

    def _failed(self, call: Call, record: Record, failure: Failure) -> Any:
        cause = failure.cause
        if isinstance(cause, Refusal):
            self._report(call, cause)
            for error in (failure, cause):  # their frames would keep the callers' variables alive
                error.__traceback__ = error.__context__ = error.__cause__ = None
            self._add(eager_entry(failure.guards, call, cause))
            return self._eagerly(call, record, cause)
        self.traces -= 1
        if self.full_graph and not failure.needs_eager_run:
            raise cause
        # Eager code raises this too, after the side effects that come before it; unless tracing itself was the cause.
        result = rerun(call, record)
        self._report(call, refusal := failure.refusal(cause))
        counters[FALLBACKS] += not self.quiet
        self._add(eager_entry(failure.guards, call, refusal))
        return result

    def recover(self, call: Call, stopped: Stopped, record: Record | None = None) -> Any:
        """A program has raised. It has written nothing, so the call starts again: compiled if that may help."""
        entry, error = stopped.entry, stopped.error
        record = stopped.log.record if stopped.log else record or Record()
        is_callbacks = stopped.log is not None and stopped.log.failure is error
        if isinstance(error, CompileError) and entry.can_start_again and not is_callbacks:
            # A program that records gradients is compiled only when it is called.
            self._report(call, refusal := Refusal(str(error), line=call.line))
            with process.tracing:
                self._drop(entry)
                self._add(entry.eager(refusal))
            record.rewind()
            return self._eagerly(call, record, refusal)
        fault = type(error), str(error) if isinstance(error, Deopt) else "", *getattr(error, "__notes__", ())
        is_suspect = entry.has_guessed and not is_callbacks and not entry.faults.get(fault)
        needs_eager = entry.can_start_again and (entry.has_writes or entry.has_handlers or is_suspect)
        if isinstance(error, MemoryError) or not (isinstance(error, Deopt) or needs_eager):
            raise error
        record.rewind()
        call = call._replace(starts=call.starts + 1)
        if isinstance(error, Mismatch | Intrusion | Singular) and call.starts < _MAX_STARTS:
            with process.tracing:
                self.history.observed = dict(entry.observed)
                self._learn(error)
                observed = self.history.observed
            self._drop(entry)
            return self.call(call, record, observed)
        # An ordinary fault is most often the user's own, so it must have passed eagerly once before guesses are blamed.
        if is_suspect and entry.can_start_again and (isinstance(error, Deopt) or fault in entry.faults):
            with process.tracing:
                outcome = self._specialise(call, record, entry.observed, stopped) if call.starts == 1 else None
            if isinstance(outcome, Entry):
                self._drop(entry)
                return self._first_call(call, record, outcome)
            self.traces -= 1
            entry.faults[fault] = True
        result = rerun(call, record)
        if is_suspect and not entry.has_handlers and entry.faults.setdefault(fault, False) is False:
            return result
        entry.faults.setdefault(fault, False)
        reason = str(error) if isinstance(error, Deopt) else f"the program raised {error!r}"
        if reason and (isinstance(error, Deopt) or not entry.has_handlers):
            self._report(call, Refusal(reason, line=call.line))
        counters[FALLBACKS] += not self.quiet
        return result

    def _report(self, call: Call, refusal: Refusal) -> None:
        if self.full_graph:
            raise refusal.as_error() from (refusal if is_debugging() else None)
        line = refusal.line
        if (line, refusal.reason) not in self._reported:
            self._record(
                Event("fallback", call.line.function, line.file, line.number, refusal.reason.replace("\n", "; "))
            )
        if self._is_news((line, refusal.reason)):
            _warn(f"{call.line.function} runs eagerly: {refusal.explanation()}", FallbackWarning, line)

    def _eagerly(self, call: Call, record: Record | None, refusal: Refusal | None) -> Any:
        counters[FALLBACKS] += not self.quiet
        return rerun(call, record) if record and record.is_ahead else self._fall_back(call, refusal)

    def _is_news(self, topic: object) -> bool:
        known = topic in self._reported
        self._reported.add(topic)
        return not known and not self.quiet

    def _record_compile(self, call: Call, draft: Draft, reason: str, seconds: float) -> None:
        kind: Literal["compile", "recompile"] = "recompile" if reason else "compile"
        place = call.line.function, call.line.file, call.line.number
        self._record(Event(kind, *place, reason, seconds, draft.callbacks(), draft.region, call.rewritten_source))

    def _record(self, event: Event) -> None:
        self.events.append(dataclasses.replace(event, region=None, source=None))  # the log keeps no program alive
        for listener in _events.listeners:
            listener(event)


_caches: weakref.WeakSet[Cache] = weakref.WeakSet()


def _follow_flag() -> None:
    """The checks are part of a program. Changing programs now spares every call a guard."""
    with process.tracing:
        for cache in list(_caches):
            cache.swap_entries()


nan_check.listeners.append(_follow_flag)


def _miss(*_: object) -> object:
    return MISS


def _warn(message: str, category: type[Warning], line: Line) -> None:
    warnings.warn_explicit(message, category, line.file, line.number)
