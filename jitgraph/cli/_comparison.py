"""Runs a function eagerly and compiled, each in a process of its own so that both start from the same state."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import io
import multiprocessing
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, TypeVar

import numpy as np

import jitgraph
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.cli import _culprit
from jitgraph.cli._inputs import Input, Literal
from jitgraph.cli._scripts import show_error
from jitgraph.cli._targets import Target
from jitgraph.cli._verdicts import Row, judge
from jitgraph.codegen.system import process
from jitgraph.ir.graph import Region
from jitgraph.ir.types import Array
from jitgraph.jit._dispatch.call import Call
from jitgraph.jit._dispatch.inspect import Output, TracedProgram, trace_calling_back
from jitgraph.jit._dispatch.rerun import rerun
from jitgraph.jit._dispatch.rounding import NUDGES, Nudge
from jitgraph.passes import autodiff

T = TypeVar("T")


class _Failed(NamedTuple):
    error: str


class Comparison:
    """`rows` compares each output, each gradient, and each piece of state that either run changed."""

    def __init__(
        self, load: Callable[[], Target], target: Target, inputs: Sequence[Input], tolerance: float | None
    ) -> None:
        """`load` gave `target`, and gives it again in a process that is not a copy of this one."""
        self._load, self._target, self._inputs, self._tolerance = load, target, inputs, tolerance
        self._differentiates, self.note = True, ""
        self._state = self._find_state()
        eager = _in_child(self._run_eagerly)
        if isinstance(eager, _Failed):  # as a training step does, whose graph is freed when it returns
            cause = "it calls backward itself" if "was freed" in eager.error else f"eagerly they raise {eager.error}"
            self._differentiates, self.note = False, f"The gradients of its outputs were not compared: {cause}."
            eager = _in_child(self._run_eagerly, loud=True)
        compiled = eager if isinstance(eager, _Failed) else _in_child(self._run_compiled, loud=True)
        if isinstance(eager, _Failed) or isinstance(compiled, _Failed):
            raise SystemExit(f"{target.name}: the {'eager' if isinstance(eager, _Failed) else 'compiled'} run failed.")
        self.rows = self._judge(eager, compiled)

    def _judge(self, eager: Mapping[str, Any], compiled: Mapping[str, Any]) -> list[Row]:
        # One run may change a tensor by a rounding error that the other does not make.
        starts = {f"{name} afterwards": value_of(x).array for name, x in self._tensors(self._arguments()).items()}
        names = [*{**eager, **compiled}]
        eager, compiled = {**starts, **eager}, {**starts, **compiled}
        rows = {name: judge(name, eager.get(name), compiled.get(name), self._tolerance) for name in names}
        for nudge in NUDGES if self._tolerance is None else ():
            if not (names := [name for name in names if rows[name].verdict == "MISMATCH"]):
                break
            outcome = _in_child(functools.partial(self._run_nudged, nudge, names))
            for name, other in () if isinstance(outcome, _Failed) else outcome.items():
                nudged = nudge, starts.get(name) if other is None else other
                rows[name] = judge(name, eager.get(name), compiled.get(name), None, nudged)
        return list(rows.values())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_target": None, "_state": {name: x.numpy() for name, x in self._state.items()}}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        with contextlib.redirect_stdout(io.StringIO()):  # what the file prints has been shown
            self._target = self._load()
            self._state = self._find_state()
        # The file may have drawn its weights from a generator that we did not seed.
        for name, tensor in self._state.items():
            if tensor.numpy().tobytes() != fields["_state"][name].tobytes():
                tensor.set_value(fields["_state"][name])

    def culprit(self) -> str:
        """Where the runs first part: in native code, in its gradient, or already in what was traced."""
        found = _in_child(self._locate, loud=True)
        return "The op at fault could not be found." if isinstance(found, _Failed) else found

    def first_nan(self) -> str:
        """Where the eager run first makes a NaN or an infinity."""
        found = _in_child(self._run_checked)
        return found if isinstance(found, str) else "No op of the eager run makes a NaN."

    def _trace(self) -> TracedProgram:
        return trace_calling_back(self._target.function, *self._arguments())

    def _find_state(self) -> dict[str, Tensor]:
        return {x.name: x.tensor for x in self._trace().inputs if x.kind == "state" and x.tensor is not None}

    def _tensors(self, args: Sequence[Any]) -> dict[str, Tensor]:
        return {f"input {index}": arg for index, arg in enumerate(args) if isinstance(arg, Tensor)} | self._state

    def _arguments(self) -> list[Any]:
        return [
            given.value
            if isinstance(given, Literal)
            else jitgraph.to_tensor(given, stop_gradient=not (self._differentiates and given.dtype.kind in "fc"))
            for given in self._inputs
        ]

    def _run_eagerly(self, args: Sequence[Any] = ()) -> dict[str, Any]:
        jitgraph.jit.enable_to_static(False)
        return self._observe(self._target.function, args or self._arguments())

    def _run_compiled(self) -> dict[str, Any]:
        function = jitgraph.to_static(self._target.function, input_spec=self._target.specs, full_graph=True)
        return self._observe(function, self._arguments())

    def _run_nudged(self, nudge: Nudge, names: Sequence[str]) -> dict[str, Any]:
        nudge.apply(self._tensors(args := self._arguments()).values())
        with contextlib.redirect_stdout(io.StringIO()):
            seen = self._run_eagerly(args)
        return {name: seen.get(name) for name in names}

    def _run_checked(self) -> str | None:
        jitgraph.set_flags({"FLAGS_check_nan_inf": True})
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                self._run_eagerly()
        except RuntimeError as error:
            return str(error).replace("FLAGS_check_nan_inf:", "Eagerly,")
        return None

    def _observe(self, function: Callable[..., Any], args: Sequence[Any]) -> dict[str, Any]:
        tensors = self._tensors(args)
        before = {name: tensor.numpy() for name, tensor in tensors.items()}
        outputs = dict(_leaves(function(*args), "output"))
        seen = {name: item.numpy() if isinstance(item, Tensor) else item for name, item in outputs.items()}
        for name, tensor in tensors.items():
            if tensor.numpy().tobytes() != before[name].tobytes():
                seen[f"{name} afterwards"] = tensor.numpy()
        if self._differentiates and (roots := list(dict.fromkeys(filter(_has_gradient, outputs.values())))):
            jitgraph.autograd.backward(roots, [jitgraph.to_tensor(_cotangent(root.numpy())) for root in roots])
        grads = {name: tensor.grad for name, tensor in tensors.items() if tensor.is_leaf}
        return seen | {f"gradient of {name}": grad.numpy() for name, grad in grads.items() if grad is not None}

    def _locate(self) -> str:
        traced = self._trace()
        program, runs = traced.region, _culprit.Runs(traced, self._tolerance)
        arrays = [value_of(item.tensor).array for item in traced.inputs if item.tensor is not None]
        if found := runs.native_against_numpy(program, arrays):
            return f"In native code, {found}"
        jitgraph.jit.enable_to_static(False)
        traced.record.rewind()
        with _culprit.watching_variables({node.location.file for node in program.walk() if node.location}) as variables:
            returned = rerun(Call(self._target.function, tuple(self._arguments()), {}), traced.record)
        if found := runs.traced_against_eager(program, arrays, variables):
            return f"The function traces differently from how it runs eagerly; {found}"
        results = runs.interpreted(program, arrays)
        for (_, output), (_, eager) in zip(_leaves(traced.outputs, ""), _leaves(returned, "")):
            if isinstance(eager, Tensor) and (node := program.results[output.index].node):
                if not runs.agree(eager.numpy(), results[output.index]):
                    return (
                        f"The function traces differently from how it runs eagerly; {_culprit.describe(program, node)}"
                    )
        needs = [param.requires_grad for param in program.params]
        seeded = [index for index, flows in enumerate(program.flow(needs)) if flows]
        effects = autodiff.effects(program)
        stored = runs.interpreted(Region(program.params, program.nodes, effects), arrays)
        backward = autodiff.backward(program, needs, seeded, stored=effects).program
        seeds = [_cotangent(results[index]) for index in seeded]
        if found := runs.native_against_numpy(backward, [*arrays, *stored, *seeds]):
            return f"In the native code of the gradient, {found}"
        return "No single op differs: the function traces differently from how it runs eagerly, or is not repeatable."


def _has_gradient(item: object) -> bool:
    return isinstance(item, Tensor) and not item.stop_gradient and value_of(item).dtype.kind in "fc"


def _cotangent(output: Array) -> Array:
    """Uneven weights, since a plain sum hides errors: that of a softmax has no gradient at all."""
    weights = np.random.default_rng(0).uniform(0.5, 1.5, output.shape)
    return np.asarray(weights * np.exp(1j * weights) if output.dtype.kind == "c" else weights, output.dtype)


def _leaves(item: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The tensors and plain values in a result, each with its path. Other objects stand as the name of their class."""
    if isinstance(item, Tensor | Output | bool | int | float | str | None):
        yield name, item
    elif isinstance(item, tuple | list | Mapping):
        for key, part in item.items() if isinstance(item, Mapping) else enumerate(item):
            yield from _leaves(part, f"{name}[{key!r}]")
    elif dataclasses.is_dataclass(item):
        for field in dataclasses.fields(item):
            yield from _leaves(getattr(item, field.name), f"{name}.{field.name}")
    else:
        yield name, type(item).__name__


def _in_child(work: Callable[[], T], *, loud: bool = False) -> T | _Failed:
    """What `work` gives in another process. If `loud`, its error is shown."""
    context: Any = multiprocessing.get_context(process.START_METHOD)
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_reply, args=(theirs, work, loud))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about idle BLAS threads
        child.start()
    theirs.close()
    with ours, contextlib.suppress(EOFError):
        reply: T | _Failed = ours.recv()
        child.join()
        return reply
    child.join()
    return _Failed(f"an exit with status {child.exitcode}")


def _reply(connection: Connection, work: Callable[[], object], loud: bool) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        connection.send(_attempt(work, loud))


def _attempt(work: Callable[[], T], loud: bool) -> T | _Failed:
    try:
        return work()
    except Exception as error:
        if loud:
            show_error(error)
        return _Failed(f"{type(error).__name__}: {str(error).partition(chr(10))[0]}")
