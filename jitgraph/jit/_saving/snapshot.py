"""A Layer or function as a program with its weights, apart from all Python: what saving and export start from."""

from __future__ import annotations

import inspect
import itertools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from jitgraph._core import random
from jitgraph._core.parameter import Parameter
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir.builder import grad_mode
from jitgraph.ir.graph import Region
from jitgraph.ir.types import CompileError
from jitgraph.jit._dispatch.inspect import Output, ProgramInput, TracedProgram, trace_program
from jitgraph.jit._saving import batch, structure
from jitgraph.jit._saving.callbacks import drop_callbacks
from jitgraph.jit._saving.file import Saved, Weight
from jitgraph.jit._saving.layer import saved_specs
from jitgraph.jit._specs import InputSpec
from jitgraph.nn._layer import Layer
from jitgraph.passes.dce import prune

# Paddle's options for how it lays out or prunes its own files. The results are the same whatever they say.
_HARMLESS_OPTIONS = ("combine_params", "clip_extra", "skip_prune_program", "enable_onnx_checker")

Names = dict[Tensor, list[str]]  # of each tensor that a file keeps, in the order of its weights


class NoSpec(ValueError):
    """Nothing tells what arguments a function takes."""


def warn(message: str) -> None:
    """At the line that called us from outside jitgraph."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("jitgraph."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def reject_options(function: str, options: Mapping[str, Any]) -> None:
    for key, value in options.items():
        if key not in _HARMLESS_OPTIONS and value is not None:
            raise TypeError(f"{function} has no option {key!r}")


def with_suffix(path: str | os.PathLike[str], suffix: str) -> str:
    path = os.fspath(path)
    if not os.path.basename(path).removesuffix(suffix):
        raise ValueError(f"the path must end in a name for the file, as in 'models/net', but got {path!r}")
    return path if path.endswith(suffix) else path + suffix


def take(
    target: Callable[..., Any],
    input_spec: Sequence[Any] | None,
    *,
    opens_batch: bool = False,
    may_draw: bool = True,
    names: Names | None = None,
    name: str | None = None,
    owner: object = None,
) -> Saved:
    """Trace `target` on `input_spec`, in evaluation mode and with gradients on. Nothing is run or changed.

    With `opens_batch`, an argument that no InputSpec declares takes any first size, if the function allows that.
    Without `may_draw`, the program does not say where it leaves the random generator.
    `names` has the tensors that earlier programs of the same file keep, and gains those of this one.
    """
    if not callable(target) or isinstance(target, type):
        raise TypeError(f"expected a Layer or a function, but got {target!r}")
    if owner is None:
        owner = target if isinstance(target, Layer) else getattr(target, "__self__", None)
    layer = owner if isinstance(owner, Layer) else None
    function = target.forward if isinstance(target, Layer) else target
    name = name or (type(target).__name__ if target is layer else getattr(target, "__name__", "function"))
    args, kwargs = _specs(function, name, input_spec)

    def trace(arguments: batch.Arguments) -> TracedProgram:
        with _evaluating(layer), grad_mode(True):
            return trace_program(target, *arguments[0], **arguments[1])

    traced = trace((args, kwargs))
    _require_no_writes(traced, name)
    try:
        traced = batch.opened(trace, (args, kwargs), traced) if opens_batch else traced
    except batch.FixedBatch as reason:
        warn(f"{name} is saved at its traced size, since it cannot take an open batch size: {reason}")
    traced = drop_callbacks(traced, name)

    slots = itertools.count()
    arguments = {
        key: structure.encode(item, lambda part: next(slots) if isinstance(part, InputSpec) else None)
        for key, item in [*zip(_argument_names(function, args, kwargs), args), *kwargs.items()]
    }
    outputs = structure.encode(traced.outputs, lambda part: part.index if isinstance(part, Output) else None)
    region, count, draws = traced.region, next(slots), traced.draws and may_draw
    program = prune(Region(region.params, region.nodes, region.results[: len(structure.slots(outputs)) + draws]))
    used = {*program.results, *(value for node in program.nodes for value in node.inputs)}
    state = {param: item for param, item in list(zip(region.params, traced.inputs))[count:] if param in used}
    weights, reads = _weights(layer, list(state.values()), {} if names is None else names)
    for param, index in zip(state, reads):
        param.name = weights[index].names[0]
    return Saved(
        name,
        Region([*region.params[:count], *state], program.nodes, program.results),
        arguments,
        outputs,
        weights,
        reads,
        draws,
    )


def _specs(function: Any, name: str, input_spec: Sequence[Any] | None) -> tuple[list[Any], dict[str, Any]]:
    """The arguments to trace with, in which each tensor is an InputSpec that may need a gradient."""

    def as_spec(item: Any) -> Any:
        if isinstance(item, InputSpec) and input_spec is not None:
            return InputSpec(item.shape, item.dtype, item.name)
        if isinstance(item, InputSpec | Tensor | np.ndarray):
            return batch.Example(list(item.shape), item.dtype)
        if isinstance(item, tuple | list):
            return getattr(item, "_make", type(item))(map(as_spec, item))
        return {key: as_spec(part) for key, part in item.items()} if isinstance(item, dict) else item

    input_spec = getattr(function, "_input_spec", None) if input_spec is None else input_spec
    if not isinstance(input_spec, list | tuple | None):
        raise TypeError(
            f"input_spec must be a list with an entry for each argument, but got {type(input_spec).__name__}"
        )
    args, kwargs = (input_spec, {}) if input_spec is not None else getattr(function, "_last_specs", None) or ((), {})
    if input_spec is None and (saved_for := saved_specs(function)) is not None:
        input_spec = args = [*saved_for.values()]
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        advice = "give input_spec an entry for each argument, such as InputSpec([None, 4], 'float32')"
        raise NoSpec(f"{name} cannot be traced with {len(args)} arguments ({error}); {advice}") from None
    return as_spec(list(args)), as_spec(kwargs)


def _argument_names(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    declared = [item.name for item in parameters if item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD)]
    if len(saved_for := saved_specs(function) or {}) == len(args):
        declared = [*saved_for]
    defaults = [*declared, *(f"input_{index}" for index in range(len(declared), len(args)))]
    names = [isinstance(arg, InputSpec) and arg.name or default for arg, default in zip(args, defaults)]
    if len({*names, *kwargs}) < len(names) + len(kwargs):
        raise ValueError(f"the arguments need distinct names, but have {[*names, *kwargs]}")
    return names


@contextmanager
def _evaluating(layer: Layer | None) -> Iterator[None]:
    modes = [(part, part.training) for part in layer.sublayers(include_self=True)] if layer is not None else []
    try:
        if layer is not None:
            Layer.eval(layer)
        yield
    finally:
        for part, training in modes:
            part.training = training


def _require_no_writes(traced: TracedProgram, name: str) -> None:
    """A saved program only computes its outputs. That is wrong if it would have changed what it reads."""
    effects = [(effect, item) for effect, item in zip(traced.effects, traced.written) if item is not random.counter]
    for effect, item in effects:
        if isinstance(item, Tensor):
            raise CompileError(
                f"{name} {effect}, which a saved program cannot do. Return the new value instead; if that is a "
                "running statistic, call eval() on its layer."
            )
    if effects:
        listed = ", ".join(dict.fromkeys(effect for effect, _ in effects))
        warn(f"{name} {listed}; the saved program only computes its outputs")


def warn_of_lost_gradients(saved: Saved) -> None:
    """Python that runs in a backward pass cannot go into a file."""
    for node in saved.program.walk():
        if node.op.calls_user or any(value.hooks for value in node.outputs):
            lost = (
                "the backward of a PyLayer, so a gradient through that will raise" if node.op.calls_user else "a hook"
            )
            warn(f"{node.location}: {saved.name} is saved without {lost}")


def _weights(layer: Layer | None, state: Sequence[ProgramInput], names: Names) -> tuple[list[Weight], list[int]]:
    """The layer's whole state dict and whatever else the program reads, and the position of each of `state` in that."""
    listed: Names = {}
    for key, tensor in (Layer.state_dict(layer) if layer is not None else {}).items():
        listed.setdefault(tensor, []).append(key)
    names.update(listed)
    taken = {key for keys in names.values() for key in keys}
    tensors = [item.tensor for item in state if item.tensor is not None]
    for tensor, item in zip(tensors, state, strict=True):
        if tensor not in names:
            stem = item.name or "tensor"
            names[tensor] = [next(key for n in itertools.count() if (key := f"{stem}_{n}" if n else stem) not in taken)]
            taken.update(names[tensor])

    def kind(tensor: Tensor) -> str:
        if isinstance(tensor, Parameter):
            return "parameter" if tensor.trainable else "frozen parameter"
        return "random counter" if tensor is random.counter else "buffer" if tensor in listed else "constant"

    places = {tensor: index for index, tensor in enumerate(names)}
    weights = [Weight(keys, kind(tensor), value_of(tensor).array) for tensor, keys in names.items()]
    return weights, [places[tensor] for tensor in tensors]
