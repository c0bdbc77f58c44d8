"""One specialisation of a function: its guards, the call of its program and the replay of its effects, as one
generated Python function."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph._core import gradients
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.ir import dims
from jitgraph.ir.builder import context, eagerly, grad_mode
from jitgraph.ir.graph import Region, Value
from jitgraph.jit._dispatch import replay as _replay
from jitgraph.jit._dispatch.program import CompiledProgram
from jitgraph.jit._dispatch.results import Results
from jitgraph.jit._dispatch.user_backward import runs_user_code
from jitgraph.jit._errors import Line, Surprise
from jitgraph.jit._stats import counters
from jitgraph.jit._trace.guards import EAGER, Guards
from jitgraph.jit._trace.stand_ins import StandIn
from jitgraph.jit._trace.state import Daring, Trace, active


@dataclass(eq=False)
class Entry:
    guards: Guards
    enter: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
    region: Region | None = None  # None if calls that pass these guards run eagerly
    dared: Daring = Daring.EXACT


def eager_entry(guards: Guards) -> Entry:
    return Entry(guards, guards.entry_point([f"return {guards.constant(EAGER)}"]))


class Draft:
    """A finished trace. It is made while the trace's writes are in force, and compiled once they are undone."""

    def __init__(self, trace: Trace, result: Any, line: Line) -> None:
        self.trace, self.results = trace, Results(trace, line)
        self.returned = self.results.finish(result)
        self.region = without_unused_inputs(trace.builder.close(self.results.values))
        self._guard_aliases()
        if any(value.requires_grad for value in self.region.results) and runs_user_code(self.region):
            self._pin_callback_state()

    def _guard_aliases(self) -> None:
        """The trace took different objects to be different, which matters once it writes or differentiates."""
        trace, guards = self.trace, self.trace.guards
        written = {id(value): value for value in self.results.written}
        tensors = {id(tensor): tensor for _, tensor in trace.tensors.inputs.values() if isinstance(tensor, Tensor)}
        tensors = {key: tensor for key, tensor in tensors.items() if key not in trace.tensors.followed}
        changed = [tensor for key, tensor in tensors.items() if key in written]
        others = [tensor for key, tensor in tensors.items() if key not in written]
        source: Any = trace.outside.source
        if changed and len(tensors) > 1:
            apart = _replay.share_no_memory(changed, others)
            groups = ", ".join(_tuple(map(source, group)) for group in (changed, others))
            test = f"{guards.constant(_replay.share_no_memory)}({groups}) is {apart}"
            guards.require(test, source(changed[0]), "sharing memory with other tensors in another way", "")
            if not apart:
                trace.history.follows_views = trace.must_repeat = True
        watched = [
            tensor for tensor in others if tensor._value.requires_grad or source(tensor) in trace.tensors.promoted
        ]
        groups_of_objects: list[list[Any]] = [watched] if trace.tensors.identity_matters else []
        for kind in {type(value) for value in written.values()} - {gradients.GradSlot}:
            if not issubclass(kind, Tensor | type):
                groups_of_objects.append([value for value, _ in trace.outside.objects() if type(value) is kind])
        for group in groups_of_objects:
            mutated = [value for value in group if id(value) in written] or group
            rest = [value for value in group if id(value) not in written] if mutated is not group else []
            if len(group) > 1:
                groups = ", ".join(_tuple(map(source, part)) for part in (mutated, rest))
                test = f"{guards.constant(_replay.are_distinct)}({groups})"
                guards.require(test, source(mutated[0]), "not the same object as any other input", "")

    def _pin_callback_state(self) -> None:
        """A hook or PyLayer that runs after the call still holds the objects of the call that was traced."""
        nodes = list(self.region.walk())
        roots = [node.op for node in nodes if node.op.calls_user] + [v.hooks for node in nodes for v in node.outputs]
        for value in _reachable(roots, self.trace.outside.source):
            if isinstance(value, Scalar | StandIn):
                self.results.refuse("a gradient hook holds a Python value that is known only when the program runs")
            self.trace.outside.pin(value)
            if self.results.is_rebuilt(value) and not isinstance(value, Tensor):
                self.results.refuse(
                    f"a gradient hook holds a {type(value).__name__} that the function makes and returns"
                )

    def compile(self) -> Entry:
        with active(None), eagerly():
            return Entry(self.trace.guards, self.trace.guards.entry_point(self._body()), self.region, self.trace.dared)

    def _body(self) -> list[str]:
        trace, region, constant = self.trace, self.region, self.trace.guards.constant
        places = {value: index for index, value in enumerate(region.params)}
        donate = {result: places[value] for result, value in self.results.donors.items() if value in places}
        program = CompiledProgram(region, donate)
        lines = [f"{constant(gradients.set_requires_grad)}({source}, True)" for source in trace.tensors.promoted]
        lines.append(f"{constant(counters)}[0] += 1")
        run = self._recorded(program) if program.records else self._native(program, donate.values())
        if caught := self._faults_to_repeat():
            # Unless the function has a handler, it is news if eager code does not raise.
            reason = "" if trace.caught else "f'the program raised {error!r}'"
            run = [
                "try:",
                *(f" {line}" for line in run),
                f"except {constant((Surprise, MemoryError))}: raise",
                f"except {constant(caught)} as error: raise {constant(Surprise)}({reason})",
            ]
        return [*lines, *run, *self.results.statements, f"return {self.returned}"]

    def _faults_to_repeat(self) -> tuple[type, ...]:
        """A fault undoes the whole call. Eager code may catch it, or keep the writes that came before it."""
        if self.results.written and not any(node.op.is_host and node.op.has_effect for node in self.region.walk()):
            return (Exception,)
        return tuple(Exception if kind is BaseException else kind for kind in self.trace.caught)

    def _input(self, value: Value, as_array: bool) -> str:
        trace = self.trace
        if value in trace.tensors.inputs:
            return trace.tensors.inputs[value][0] + ".data" * as_array
        constant = trace.guards.constant
        array = f"{constant(np.array)}({trace.numbers.inputs[value][1]}, {constant(value.dtype)})"
        return array if as_array else f"{constant(Value)}({array})"

    def _recorded(self, program: CompiledProgram) -> list[str]:
        constant = self.trace.guards.constant
        results = "".join(f"r{index}, " for index in range(len(self.region.results)))
        call = (
            f"{results}= {constant(program)}([{', '.join(self._input(value, False) for value in self.region.params)}])"
        )
        # Under `no_grad`, what the function computed with gradients switched back on must still be recorded.
        return [call] if context.grad_enabled else [f"with {constant(grad_mode)}(True): {call}"]

    def _native(self, program: CompiledProgram, donated: Iterable[int]) -> list[str]:
        constant, region = self.trace.guards.constant, self.region
        lines = []
        for index in donated:
            # The program reuses an array that only its value refers to, so a value that is shared must hold it twice.
            held = self._input(region.params[index], False)
            lines.append(f"if {constant(sys.getrefcount)}({held}) > 3: kept{index} = {held}.data")
        native = getattr(program.native, "function", program.native)
        call = f"{constant(native)}({', '.join(self._input(value, True) for value in region.params)})"
        lines.append(
            "".join(f"a{index}, " for index in range(len(region.results))) + "= " * bool(region.results) + call
        )
        for index, value in enumerate(region.results):
            shape = constant(value.shape) if value.type.is_static else f"a{index}.shape"
            lines.append(
                f"r{index} = {constant(object.__new__)}({constant(Value)}); "
                f"r{index}.shape = {shape}; r{index}.dtype = {constant(value.dtype)}; r{index}.data = a{index}"
            )
        return lines + [f"{constant(program)}.mark_dangling(r{index})" for index in program.dangling]


def _tuple(items: Iterable[object]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def without_unused_inputs(region: Region) -> Region:
    used = {*region.results, *(value for node in region.nodes for value in node.inputs)}
    params = [value for value in region.params if value in used or dims.symbols(value.shape)]
    return Region(params, region.nodes, region.results)


def _reachable(roots: list[Any], is_outside: Callable[[Any], object]) -> Iterator[Any]:
    """What `roots` hold, as far as the first outside objects."""
    seen, pending = set(), roots
    while pending:
        value = pending.pop()
        if id(value) in seen or isinstance(value, Value | Region | type | types.ModuleType):
            continue
        seen.add(id(value))
        yield value
        if is_outside(value):
            continue
        if isinstance(value, types.FunctionType):
            pending += [*(value.__closure__ or ()), value.__defaults__]
        elif isinstance(value, types.CellType):
            pending += [value.cell_contents] if value != types.CellType() else []
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            pending += [value.__self__, getattr(value, "__func__", None)]
        elif isinstance(value, tuple | list | dict):
            pending += value.values() if isinstance(value, dict) else value
        else:
            pending += getattr(value, "__dict__", {}).values()
