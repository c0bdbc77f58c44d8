"""Tracing without running: the program of a function or layer, for printing, saving and export."""

from __future__ import annotations

import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from jitgraph._core import nan_check, random
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir.builder import located
from jitgraph.ir.graph import Location, Region, Value
from jitgraph.ir.replay import interpret
from jitgraph.ir.types import CompileError
from jitgraph.jit._dispatch.call import Call
from jitgraph.jit._dispatch.results import Results
from jitgraph.jit._dispatch.tracing import Failure, Search
from jitgraph.jit._errors import Line, Mismatch, Refusal, Retrace, tidy
from jitgraph.jit._host.log import Log
from jitgraph.jit._host.record import Record
from jitgraph.jit._python.using import use
from jitgraph.jit._specs import InputSpec, map_leaves
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.context import suspended
from jitgraph.jit._trace.emitter import Emitter
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.speculation import History, Observed
from jitgraph.jit._trace.state import Trace
from jitgraph.jit._trace.tensors import from_array
from jitgraph.nn._layer import Layer


@dataclass(frozen=True)
class ProgramInput:
    """A parameter of the program. `tensor` is what it holds now; for an argument, only an example."""

    name: str
    kind: Literal["argument", "state", "log"]
    tensor: Tensor | None


@dataclass(frozen=True)
class Output:
    """Stands for a result of the program in the structure that the function returned."""

    index: int


@dataclass(frozen=True)
class TracedProgram:
    """`inputs` describes each parameter of `region`: first the tensor arguments in order, then the state.

    The results are the returned tensors, the random generator's new position if it `draws`, and then the values of the
    writes that `effects` describes.
    """

    region: Region
    inputs: list[ProgramInput]
    outputs: Any
    draws: bool
    effects: list[str]
    written: list[Any]  # the outside objects that those writes change
    unobserved: list[Line]  # the callbacks at which it ends, since only a real call can tell what they give
    record: Record  # of what its callbacks have done


def is_layer(value: object) -> bool:
    return isinstance(value, Layer)


def _function_of(target: Any) -> Any:
    function = target.forward if is_layer(target) else target
    return getattr(function, "dygraph_function", function)


def transformed_source(target: Any) -> str:
    """The source of a function, or of a layer's `forward`, as it is rewritten for tracing."""
    return Call(_function_of(target), (), {}).rewritten_source()


def trace_program(target: Any, /, *args: Any, **kwargs: Any) -> TracedProgram:
    """Trace a function or layer on tensors or InputSpecs; with neither, on its own `input_spec`."""
    return _trace(target, args, kwargs, may_act=False)


def trace_calling_back(target: Any, /, *args: Any) -> TracedProgram:
    """Likewise, but callbacks with effects are run too, once, up to the last whose result the program needs."""
    return _trace(target, args, {}, may_act=True)


@nan_check.suspended()
def _trace(target: Any, args: tuple[Any, ...], kwargs: dict[str, Any], may_act: bool) -> TracedProgram:
    if not args and not kwargs:
        args = tuple(getattr(target.forward if is_layer(target) else target, "_input_spec", None) or ())
    specs: dict[int, InputSpec] = {}
    args, kwargs = _examples((args, kwargs), specs)
    has_hooks = is_layer(target) and target._hook_chain
    call = Call(types.MethodType(type(target).__call__, target) if has_hooks else _function_of(target), args, kwargs)
    owner = getattr(call.function, "__self__", None)
    keys = {id(tensor): key for key, tensor in reversed(owner.state_dict().items())} if is_layer(owner) else {}  # type: ignore[union-attr]
    arguments: list[Value] = []
    history, record, is_harmless = History(), Record(), list[bool]()

    def start(trace: Trace, given: Any) -> None:
        trace.sizes.are_examples = True
        trace.sizes.open_axes = {
            key: [a for a, size in enumerate(spec.shape) if size < 0] for key, spec in specs.items()
        }
        use(given, lambda item: item)
        arguments[:] = map(value_of, _tensors((args, kwargs)))

    def finish(trace: Trace, result: Any) -> TracedProgram:
        results = Results(trace, Emitter((), len(args)), call.line)
        outputs = _outputs(result, results.values)
        if draws := trace.tensors.field(random.counter, "_value").peek() is not UNBOUND:
            results.values.append(value_of(random.counter))
        with located(Location(call.line.file, call.line.number, call.line.function)):
            results.finish(None)
        region = trace.builder.close(results.values)
        is_harmless.append(trace.callbacks.are_repeatable)
        given = {id(trace.tensors.inputs[value].holder): value for value in arguments}
        # An argument that the function turned into a leaf is still one input.
        again = {v: given[id(t)] for v, (t, _) in trace.tensors.inputs.items() if given.get(id(t), v) is not v}
        trace.builder.substitute(again)
        params = [value for value in region.params if value not in again]
        inputs = []
        for value in params:
            if value is trace.callbacks.ticket:
                inputs.append(ProgramInput("log", "log", _ticket(trace, record)))
                continue
            held = trace.tensors.inputs[value].holder
            source = trace.outside.source(held)
            assert source
            name = specs[id(held)].name if id(held) in specs else keys.get(id(held))
            tensor = from_array(held.copy()) if isinstance(held, np.ndarray) else held
            inputs.append(ProgramInput(name or source.name, "argument" if value in arguments else "state", tensor))
        region = Region(params, region.nodes, [again.get(value, value) for value in region.results])
        return TracedProgram(
            region, inputs, outputs, draws, results.effects, results.written, trace.callbacks.unobserved, record
        )

    def accept(program: TracedProgram) -> None:
        """Callbacks that only compute can be run on the examples, to see what they give."""
        if program.unobserved and (may_act or is_harmless[-1]):
            try:
                interpret(
                    program.region, *(value_of(item.tensor).array for item in program.inputs if item.tensor is not None)
                )
            except Mismatch as mismatch:
                assert isinstance(mismatch.found, Observed)
                history.observe(mismatch.site, mismatch.found)
                raise Retrace from None
            finally:
                record.rewind()

    try:
        program = Search(call, history, finish, start, accept).run()
    except Failure as failure:
        cause = failure.cause
    else:
        return program
    raise CompileError(cause.explanation()) if isinstance(cause, Refusal) else tidy(cause)


def _ticket(trace: Trace, record: Record) -> Tensor:
    """Lets the program's callbacks run, on the outside objects of the call that was traced."""
    examples = {source: value for value, source in trace.outside.known.values()}
    references = [examples.get(source) for source in trace.callbacks.references]
    with suspended():
        return from_array(Log(record, references, tuple).ticket())


def _examples(arguments: Any, specs: dict[int, InputSpec]) -> Any:
    """The arguments with a tensor for each InputSpec, and a tensor of its own for each that is given twice."""
    seen: set[int] = set()

    def example(item: Any) -> Any:
        if isinstance(item, InputSpec):
            dtype = to_numpy_dtype(item.dtype)
            array = np.broadcast_to(np.zeros((), dtype), [2 if size < 0 else size for size in item.shape])
            tensor = from_array(array, dtype.kind in "fc" and not item.stop_gradient)
            specs[id(tensor)] = item
            return tensor
        if isinstance(item, Tensor) and id(item) in seen:
            return from_array(value_of(item).array, not item.stop_gradient)
        seen.add(id(item))
        return item

    return map_leaves(arguments, example)


def _tensors(value: Any) -> Iterator[Tensor]:
    found: list[Any] = []
    map_leaves(value, found.append)
    return (item for item in found if isinstance(item, Tensor))


def _outputs(result: Any, values: list[Value]) -> Any:
    def output(item: Any) -> Any:
        if objects.is_record(item):
            return _outputs(objects.fields(item), values)
        if not isinstance(item, Tensor | Scalar):
            return item
        values.append(item.value if isinstance(item, Scalar) else value_of(item))
        return Output(len(values) - 1)

    return map_leaves(use(result, lambda item: item), output)
