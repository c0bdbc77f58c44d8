"""One specialisation of a function: its guards, the call of its program and the replay of its effects, as one
generated Python function."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jitgraph._core import gradients
from jitgraph._core.tensor import Tensor
from jitgraph.codegen.loans import loan_source
from jitgraph.codegen.system.process import can_run_native_code
from jitgraph.ir import dims
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.graph import Region, Value
from jitgraph.ir.ops.host import HostCall
from jitgraph.ir.replay import interpret
from jitgraph.jit._dispatch.aliasing import guard_aliases
from jitgraph.jit._dispatch.call import Call
from jitgraph.jit._dispatch.hook_state import hook_maker, pin_hook_state
from jitgraph.jit._dispatch.program import CompiledProgram, prefetcher
from jitgraph.jit._dispatch.results import Results
from jitgraph.jit._dispatch.user_backward import runs_user_code
from jitgraph.jit._errors import Refusal, is_switched_on
from jitgraph.jit._host.log import Log
from jitgraph.jit._host.record import Record
from jitgraph.jit._stats import counters
from jitgraph.jit._trace.context import suspended
from jitgraph.jit._trace.emitter import Emitter, tuple_of
from jitgraph.jit._trace.guards import Guards
from jitgraph.jit._trace.registry import MUTABLE_CONTAINERS, has_python_state
from jitgraph.jit._trace.speculation import Observed
from jitgraph.jit._trace.state import Trace
from jitgraph.jit._trace.sweeps import is_live

_VERIFIED_CALLS = 3
_MANY_INPUTS = 32  # from which a prefetch saves more than it costs

EAGER = object()
"""What the entry point of a call that cannot be compiled returns."""


@dataclass(eq=False)
class Entry:
    emitter: Emitter
    region: Region | None = None  # None if the calls that pass its guards run eagerly
    refusal: Refusal | None = None  # why they do
    observed: Mapping[Hashable, tuple[Observed, ...]] = field(default_factory=dict)
    has_guessed: bool = False  # so a fault may be due to the guess
    has_handlers: bool = False
    has_writes: bool = False
    can_start_again: bool = True  # False if it takes part in collectives
    runs_user_code: bool = False
    faults: dict[Hashable, bool] = field(default_factory=dict)  # whether each that was seen is eager code's as well
    calls_to_verify: int = 0
    list_outside: Callable[..., Any] | None = None  # gives what a call reads and writes, for verifying it
    enter: Callable[..., Any] = field(init=False)

    def eager(self, refusal: Refusal | None) -> Entry:
        """An entry with the same guards and no program."""
        entry = Entry(self.emitter, refusal=refusal)
        entry.enter = self.emitter.entry_point([f"return {self.emitter.constant(EAGER)}"])
        return entry


class Stopped(Exception):
    """A program has raised `error`, and none of the call's writes have been made."""

    def __init__(self, entry: Entry, error: BaseException, log: Log | None = None) -> None:
        super().__init__()
        self.entry, self.error, self.log = entry, error, log


def eager_entry(guards: Guards, call: Call, refusal: Refusal | None) -> Entry:
    return Entry(Emitter([*guards.listed(), *guards.absences()], len(call.args))).eager(refusal)


class Draft:
    """A finished trace. It is made while the trace's writes are in force, and compiled once they are undone."""

    def __init__(self, trace: Trace, result: object, call: Call) -> None:
        self.trace, self._call = trace, call
        self._emitter = Emitter(trace.guards.listed(), len(call.args))
        self.results = Results(trace, self._emitter, call.line)
        self._returned = self.results.finish(result)
        self.region = without_unused_inputs(trace.builder.close(self.results.values))
        guard_aliases(trace, self.results.written, call.line)
        trace.containers.guard_keys(self.results.written)
        self._runs_user_code = any(map(is_live, self.region.results)) and runs_user_code(self.region)
        if self._runs_user_code:
            pin_hook_state(trace, self.region, self.results)
        self._make_hooks = hook_maker(trace, self.region) if self._runs_user_code else dict
        ops = (node.op for node in self.region.walk())
        self.can_start_again = not any(op.is_host and op.has_effect and not isinstance(op, HostCall) for op in ops)
        if trace.callbacks.observed and not self.can_start_again:
            line = next(iter(trace.callbacks.observed.values()))
            raise Refusal("a step with collectives computes with the result of a call to Python", line=line)
        self._emitter.check([*trace.guards.listed(new=True), *trace.guards.absences()])

    def callbacks(self) -> tuple[str, ...]:
        calls = [(node.op.label, node.location) for node in self.region.walk() if isinstance(node.op, HostCall)]
        return tuple(dict.fromkeys(f"`{label}` ({os.path.basename(at.file)}:{at.line})" for label, at in calls if at))

    def rehearse(self, record: Record) -> None:
        """Run the program with NumPy and throw its results away, to see what its callbacks give or where it stops."""
        constant, call = self._emitter.constant, self._call
        arrays = [self._input(value, as_array=True) for value in self.region.params]
        body = [*self._log(), f"{constant(interpret)}({constant(self.region)}, {', '.join(arrays)})"]
        record.is_rehearsal = True
        try:
            with grad_mode(context.grad_enabled):
                self._emitter.entry_point(body)(call.function, call.args, call.kwargs, record)
        finally:
            record.is_rehearsal = False
            record.rewind()

    def compile(self) -> Entry:
        trace = self.trace
        entry = Entry(self._emitter, self.region, observed=dict(trace.speculation.history.observed))
        entry.has_guessed = bool(trace.speculation.made)
        leaves_traces = self.results.written or trace.names.tallies or trace.tensors.given
        entry.has_writes = bool(leaves_traces) or trace.regions.write_and_raise
        entry.has_handlers, entry.can_start_again = trace.handlers.cover_a_fault, self.can_start_again
        entry.runs_user_code = self._runs_user_code
        with suspended():
            entry.enter = self._emitter.entry_point(self._body(entry), self._prefetch())
        if is_switched_on("JITGRAPH_VERIFY") and self.can_start_again:
            known = (x for key, x in trace.outside.known.items() if key not in trace.outside.hosted)
            pairs = [f"({source.label!r}, {self._emitter.variable(source)})" for _, source in known]
            entry.calls_to_verify, entry.list_outside = (
                _VERIFIED_CALLS,
                self._emitter.entry_point([f"return {tuple_of(pairs)}"]),
            )
        return entry

    def _prefetch(self) -> list[str]:
        if len(self.region.params) < _MANY_INPUTS or not can_run_native_code():
            return []
        guarded = (part for value, _ in self.trace.outside.known.values() for part in _parts(value))
        return [f"{self._emitter.constant(prefetcher(guarded))}()"]

    def _log(self) -> list[str]:
        trace, variable = self.trace, self._emitter.variable
        if trace.callbacks.ticket is None:
            return []
        shared = [
            source
            for key, (value, source) in trace.outside.known.items()
            if key not in trace.outside.hosted
            and (isinstance(value, (Tensor, *MUTABLE_CONTAINERS)) or has_python_state(type(value)))
        ]
        references, traced = tuple_of(map(variable, trace.callbacks.references)), tuple_of(map(variable, shared))
        return [f"log = {self._emitter.constant(Log)}(record, {references}, lambda: {traced}); ticket = log.ticket()"]

    def _body(self, entry: Entry) -> list[str]:
        trace, constant = self.trace, self._emitter.constant
        places = {value: index for index, value in enumerate(self.region.params)}
        donors = {} if trace.callbacks.lent else self.results.donors  # Python may look at what would be overwritten
        donate = {result: places[value] for result, value in donors.items() if value in places}
        program, log = CompiledProgram(self.region, donate, self._make_hooks), self._log()
        promote = constant(gradients.set_requires_grad)
        run = self._recorded(program) if program.records else self._native(program, donate.values())
        return [
            *(f"{promote}({self._emitter.variable(source)}, True)" for source in trace.tensors.promoted),
            *log,
            f"{constant(counters)}[0] += 1",
            "try:",
            *(f" {line}" for line in run),
            "except (Exception, SystemExit) as error:",
            *(f" {promote}({self._emitter.variable(source)}, False)" for source in trace.tensors.promoted),
            f" raise {constant(Stopped)}({constant(entry)}, error{', log' * bool(log)})",
            *self.results.statements,
            *(
                [f"result = {self._returned}", f"log.end_call({self._runs_user_code})", "return result"]
                if log and program.records
                else [f"return {self._returned}"]
            ),
        ]

    def _input(self, value: Value, as_array: bool) -> str:
        trace, constant, variable = self.trace, self._emitter.constant, self._emitter.variable
        if value is trace.callbacks.ticket:
            array = "ticket"
        elif value not in trace.tensors.inputs:
            array = f"{constant(np.array)}({variable(trace.numbers.inputs[value].source)}, {constant(value.dtype)})"
        elif isinstance(holder := trace.tensors.inputs[value].holder, Tensor):
            source = trace.tensors.source(holder)
            held = (
                f"{variable(source)}._value"
                if source in trace.tensors.promoted and value.is_leaf  # what was read before that needs no gradient
                else variable(trace.tensors.inputs[value].value)
            )
            return held + ".data" * as_array
        else:
            array = f"{variable(trace.tensors.inputs[value].value)}.copy()"
        return array if as_array else f"{constant(Value)}({array})"

    def _recorded(self, program: CompiledProgram) -> list[str]:
        constant = self._emitter.constant
        results = "".join(f"r{index}, " for index in range(len(self.region.results)))
        inputs = ", ".join(self._input(value, False) for value in self.region.params)
        call = f"{results}= {constant(program)}([{inputs}])"
        # Under `no_grad`, what the function computed with gradients switched back on must still be recorded.
        return [call] if context.grad_enabled else [f"with {constant(grad_mode)}(True): {call}"]

    def _native(self, program: CompiledProgram, donated: Collection[int]) -> list[str]:
        constant, region = self._emitter.constant, self.region
        arguments = [
            loan_source(self._input(value, False), owners=1) if index in donated else self._input(value, True)
            for index, value in enumerate(region.params)
        ]
        native = getattr(program.native, "function", program.native)
        results = "".join(f"a{index}, " for index in range(len(region.results)))
        lines = [f"{results}{'= ' * bool(results)}{constant(native)}({', '.join(arguments)})"]
        for index, value in enumerate(region.results):
            shape = constant(value.shape) if value.type.is_static else f"a{index}.shape"
            lines.append(
                f"r{index} = {constant(object.__new__)}({constant(Value)}); "
                f"r{index}.shape = {shape}; r{index}.dtype = {constant(value.dtype)}; r{index}.data = a{index}"
            )
        return lines + [f"{constant(program)}.mark_dangling(r{index})" for index in program.dangling]


def without_unused_inputs(region: Region) -> Region:
    used = {*region.results, *(value for node in region.nodes for value in node.inputs)}
    params = [value for value in region.params if value in used or dims.symbols(value.shape)]
    return Region(params, region.nodes, region.results)


def _parts(value: object) -> list[object]:
    """The objects that guards pass through to read `value`."""
    if isinstance(value, Tensor):
        return [value, *gc.get_referents(value), value._value, value._value.shape, value._value.data]
    return [value, *gc.get_referents(value)] if has_python_state(type(value)) else [value]
