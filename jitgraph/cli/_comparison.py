"""Runs a function eagerly and compiled, each in a process of its own so that both start from the same state."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import math
import multiprocessing
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

import jitgraph
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.cli import _culprit
from jitgraph.cli._inputs import Input, Literal
from jitgraph.cli._scripts import show_error
from jitgraph.cli._targets import Target
from jitgraph.codegen.system import process
from jitgraph.ir.replay import interpret
from jitgraph.ir.types import Array, TensorType
from jitgraph.jit._dispatch.inspect import Output, trace_program
from jitgraph.passes import autodiff

T = TypeVar("T")
_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}  # by the size of a float
_SMALLEST_SCALE = 0.01  # a value that should be zero is rounding noise in both runs


class Row(NamedTuple):
    name: str
    type: str
    detail: str
    agrees: bool


class _Failed(NamedTuple):
    error: str


class Comparison:
    """`rows` compares each output, each gradient, and each piece of state that either run changed."""

    def __init__(
        self, load: Callable[[], Target], target: Target, inputs: Sequence[Input], tolerance: float | None
    ) -> None:
        """`load` gave `target`, and gives it again in a process that is not a copy of this one."""
        self._load, self._target, self._inputs, self._tolerance = load, target, inputs, tolerance
        self._state = _state_of(target)
        self._differentiates, self.note = True, ""
        eager = _apart(self._run_eagerly)
        if isinstance(eager, _Failed):  # as a training step does, whose graph is freed when it returns
            self._differentiates, self.note = False, f"Gradients were not compared: eagerly they raise {eager.error}"
            eager = _apart(self._run_eagerly, loud=True)
        compiled = eager if isinstance(eager, _Failed) else _apart(self._run_compiled, loud=True)
        if isinstance(eager, _Failed) or isinstance(compiled, _Failed):
            raise SystemExit(f"{target.name}: the {'eager' if isinstance(eager, _Failed) else 'compiled'} run failed.")
        self.rows = [self._row(name, eager.get(name), compiled.get(name)) for name in eager | compiled]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_target": None, "_state": {name: x.numpy() for name, x in self._state.items()}}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        with contextlib.redirect_stdout(io.StringIO()):  # what the file prints has been shown
            self._target = self._load()
        self._state = _state_of(self._target)
        # The file may have drawn its weights from a generator that we did not seed.
        for name, tensor in self._state.items():
            if tensor.numpy().tobytes() != fields["_state"][name].tobytes():
                tensor.set_value(fields["_state"][name])

    def culprit(self) -> str:
        """Where the runs first part: in native code, in its gradient, or already in what was traced."""
        found = _apart(self._locate, loud=True)
        return "The op at fault could not be found." if isinstance(found, _Failed) else found

    def _arguments(self) -> list[Any]:
        return [
            given.value
            if isinstance(given, Literal)
            else jitgraph.to_tensor(given, stop_gradient=not (self._differentiates and given.dtype.kind in "fc"))
            for given in self._inputs
        ]

    def _run_eagerly(self) -> dict[str, Any]:
        jitgraph.jit.enable_to_static(False)
        return self._observe(self._target.function)

    def _run_compiled(self) -> dict[str, Any]:
        return self._observe(jitgraph.to_static(self._target.function, input_spec=self._target.specs, full_graph=True))

    def _observe(self, function: Callable[..., Any]) -> dict[str, Any]:
        args = self._arguments()
        tensors = {f"input {index}": arg for index, arg in enumerate(args) if isinstance(arg, Tensor)} | self._state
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

    def _row(self, name: str, eager: Any, compiled: Any) -> Row:
        first, second = (
            str(TensorType(x.dtype, x.shape)) if isinstance(x, np.ndarray) else repr(x) for x in (eager, compiled)
        )
        if first != second and not (isinstance(eager, float) and isinstance(compiled, float)):
            return Row(name, first, f"eagerly, but {second} when compiled", False)
        if not isinstance(eager, np.ndarray | float):
            return Row(name, first, "equal", True)
        eager, compiled = np.asarray(eager), np.asarray(compiled)
        error = _error(eager, compiled)
        return Row(name, first, f"error {error:.1e}" if error else "equal", self._agree(eager, compiled))

    def _agree(self, reference: Array, array: Array) -> bool:
        if (reference.dtype, reference.shape) != (array.dtype, array.shape):
            return False
        if array.dtype.kind not in "fc":
            return np.array_equal(reference, array)
        return _error(reference, array) <= (
            _TOLERANCES[array.real.itemsize] if self._tolerance is None else self._tolerance
        )

    def _locate(self) -> str:
        traced = trace_program(self._target.function, *self._arguments())
        program = traced.region
        arrays = [value_of(item.tensor).array for item in traced.inputs if item.tensor is not None]
        if found := _culprit.native_against_numpy(program, arrays, self._agree):
            return f"In native code, {found}"
        jitgraph.jit.enable_to_static(False)
        with _culprit.watching_variables({node.location.file for node in program.walk() if node.location}) as variables:
            outputs = [item for _, item in _leaves(self._target.function(*self._arguments()), "")]
        if found := _culprit.traced_against_eager(program, arrays, variables, self._agree):
            return f"The function traces differently from how it runs eagerly; {found}"
        results = interpret(program, *arrays)
        for (_, output), eager in zip(_leaves(traced.outputs, ""), outputs):
            if isinstance(eager, Tensor) and (node := program.results[output.index].node):
                if not self._agree(eager.numpy(), results[output.index]):
                    return (
                        f"The function traces differently from how it runs eagerly; {_culprit.describe(program, node)}"
                    )
        needs = [param.requires_grad for param in program.params]
        seeded = [index for index, flows in enumerate(program.flow(needs)) if flows]
        backward = autodiff.backward(program, needs, seeded).program
        seeds = [_cotangent(results[index]) for index in seeded]
        if found := _culprit.native_against_numpy(backward, [*arrays, *seeds], self._agree):
            return f"In the native code of the gradient, {found}"
        return "No single op differs: the function traces differently from how it runs eagerly, or is not repeatable."


def _state_of(target: Target) -> dict[str, Tensor]:
    inputs = target.trace().inputs
    return {item.name: item.tensor for item in inputs if item.kind == "state" and item.tensor is not None}


def _has_gradient(item: object) -> bool:
    return isinstance(item, Tensor) and not item.stop_gradient and value_of(item).dtype.kind in "fc"


def _cotangent(output: Array) -> Array:
    """Uneven weights, since a plain sum hides errors: that of a softmax has no gradient at all."""
    weights = np.random.default_rng(0).uniform(0.5, 1.5, output.shape)
    return np.asarray(weights * np.exp(1j * weights) if output.dtype.kind == "c" else weights, output.dtype)


def _error(reference: Array, array: Array) -> float:
    """The largest difference as a share of the largest value; infinite where only one is NaN or infinite."""
    reference, array = (x.astype(np.result_type(x, np.float64)) for x in (reference, array))
    finite = np.isfinite(reference) & np.isfinite(array)
    if not np.array_equal(reference[~finite], array[~finite], equal_nan=True):
        return math.inf
    scale = np.abs(reference[finite]).max(initial=_SMALLEST_SCALE)
    return float(np.abs(reference[finite] - array[finite]).max(initial=0) / scale)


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


def _apart(work: Callable[[], T], *, loud: bool = False) -> T | _Failed:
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


def _reply(connection: Any, work: Callable[[], object], loud: bool) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        connection.send(_attempt(work, loud))


def _attempt(work: Callable[[], T], loud: bool) -> T | _Failed:
    try:
        return work()
    except Exception as error:
        if loud:
            show_error(error)
        return _Failed(f"{type(error).__name__}: {str(error).partition(chr(10))[0]}")
