"""A saved program as a Layer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jitgraph._core import nan_check, random
from jitgraph._core.arithmetic import to_value
from jitgraph._core.parameter import Parameter
from jitgraph._core.tensor import Tensor, value_of, wrap, wrap_copy
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import context
from jitgraph.ir.graph import Region, Value
from jitgraph.ir.replay import replay
from jitgraph.ir.text.parser import parse
from jitgraph.ir.types import Array, ShapeError
from jitgraph.jit._dispatch.program import CompiledProgram
from jitgraph.jit._saving import file, structure
from jitgraph.jit._saving.file import Saved, Weight
from jitgraph.jit._specs import InputSpec
from jitgraph.jit._stats import NATIVE_CALLS, counters
from jitgraph.nn._layer import Layer


class TranslatedLayer(Layer):
    """What `jit.load` gives: a layer with the saved parameters under their own names, and the saved methods."""

    def __init__(self, methods: Mapping[str, Saved]) -> None:
        super().__init__()
        for weight in next(iter(methods.values())).weights:
            if weight.kind != "random counter":
                _attach(self, weight)
        self._methods = {key: SavedMethod(self, saved) for key, saved in methods.items()}
        vars(self).update({key: method for key, method in self._methods.items() if key != "forward"})
        self.eval()

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the program. Arguments that are not tensors were fixed when it was saved, and may be left out."""
        if "forward" not in self._methods:
            raise NotImplementedError(f"this layer was saved without forward; it has {', '.join(self._methods)}")
        return self._methods["forward"](*args, **kwargs)

    def _weight(self, path: Sequence[str]) -> Any:
        owner: Layer = self
        for name in path[:-1]:
            owner = owner._sub_layers[name]
        return (owner._parameters if path[-1] in owner._parameters else owner._buffers)[path[-1]]

    def extra_repr(self) -> str:
        return "\n".join(method.runner.signature for method in self._methods.values())


class SavedMethod:
    """One program of a loaded layer. It runs on the weights that the layer has at the time."""

    def __init__(self, layer: TranslatedLayer, saved: Saved) -> None:
        read = [saved.weights[index] for index in saved.reads]
        self.__self__ = layer
        names = [weight.names[0] for weight in read]
        self.runner = _Runner(saved.program, saved.name, saved.arguments, saved.outputs, names, saved.draws)
        self._paths = [[] if weight.kind == "random counter" else weight.names[0].split(".") for weight in read]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        weights = [self.__self__._weight(path) if path else self._position() for path in self._paths]
        return self.runner.run(args, kwargs, weights)

    def _position(self) -> Tensor:
        """A program that does not say how far it moves the generator must start from a place of its own."""
        return wrap(random.position() if self.runner.draws else random.random_bits(()))


def saved_specs(function: Any) -> dict[str, Any] | None:
    """The arguments, by name, that a method of a loaded layer was saved for. None for any other function."""
    if getattr(function, "__func__", None) is TranslatedLayer.forward:
        function = function.__self__._methods.get("forward")
    return function.runner.specs() if isinstance(function, SavedMethod) else None


def _attach(layer: Layer, weight: Weight) -> None:
    is_parameter = weight.kind.endswith("parameter")
    tensor = Parameter(weight.array, trainable=weight.kind == "parameter") if is_parameter else Tensor(weight.array)
    for *folders, name in (path.split(".") for path in weight.names):
        owner = layer
        for folder in folders:
            if folder not in owner._sub_layers:
                owner._sub_layers[folder] = Layer()
            owner = owner._sub_layers[folder]
        # Not by assignment: a name from a file must not replace one of the layer's own attributes.
        (owner._parameters if is_parameter else owner._buffers)[name] = tensor
        if weight.kind == "constant":
            owner._transient_buffers += (name,)


class _Runner:
    def __init__(
        self, program: Region, name: str, arguments: dict[str, Any], outputs: Any, reads: list[str], draws: bool = False
    ) -> None:
        self.draws = draws
        self._name, self._arguments, self._outputs, self._reads = name, arguments, outputs, reads
        self._program = CompiledProgram(program)
        self._needed = [key for key, encoded in arguments.items() if structure.slots(encoded)]
        names = [path for key, encoded in arguments.items() for path, _ in structure.paths(encoded, key)]
        self._names = [*names, *reads]
        shapes = [[str(size) if isinstance(size, int) else "None" for size in x.shape] for x in program.params]
        self._types = [f"{x.dtype.name}[{', '.join(shape)}]" for x, shape in zip(program.params, shapes)]
        self.signature = f"{name}({', '.join(map('{}: {}'.format, names, self._types))})"

    def __deepcopy__(self, memo: object) -> _Runner:
        return self  # it holds no weights, and never changes

    def __reduce__(self) -> tuple[Any, ...]:
        arrays: list[Array] = []
        text = file.program_text(self._program.region, arrays)
        return _unpickled, (text, arrays, self._name, self._arguments, self._outputs, self._reads, self.draws)

    def specs(self) -> dict[str, Any]:
        """The arguments that it was saved for, by name."""

        def spec(slot: int) -> InputSpec:
            param = self._program.region.params[slot]
            return InputSpec([size if isinstance(size, int) else None for size in param.shape], param.dtype)

        return {key: structure.decode(encoded, spec) for key, encoded in self._arguments.items()}

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any], weights: Sequence[Tensor]) -> Any:
        given = self._bind(args, kwargs)
        tensors = [
            x
            for name in self._arguments
            if name in given
            for x in structure.match(self._arguments[name], given[name], name)
        ]
        inputs = self._conformed([*tensors, *weights])
        counters[NATIVE_CALLS] += context.builder is None  # in a trace it becomes part of the caller's program
        # A saved program holds no checks, but its ops can be watched one by one.
        results = replay(self._program.region, inputs) if nan_check.is_on else self._program(inputs)
        taken = list(inputs)
        if self.draws:
            random.move_to(results[-1])

        def output(slot: int) -> Tensor:
            tensor = wrap_copy(results[slot], *taken)
            taken.append(results[slot])
            return tensor

        return structure.decode(self._outputs, output)

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        open_names = [name for name in self._needed if name not in kwargs]
        given = dict(zip(open_names if len(args) == len(open_names) else self._arguments, args))
        fits = len(given) == len(args) and kwargs.keys() <= self._arguments.keys() - given.keys()
        if not fits or not all(name in given for name in open_names):
            keywords = f" and {', '.join(kwargs)}" if kwargs else ""
            raise TypeError(f"{self.signature} cannot be called with {len(args)} positional arguments{keywords}")
        return given | dict(kwargs)

    def _conformed(self, tensors: Sequence[Any]) -> list[Value]:
        """The values, once they are known to have the types of the program's parameters."""
        sizes: dict[dims.Symbol, dims.Dim] = {}
        values = []
        for tensor, param, name, type in zip(tensors, self._program.region.params, self._names, self._types):
            if not isinstance(tensor, Tensor | np.ndarray):
                raise TypeError(f"{self._name}: {name} must be a tensor, but got {tensor.__class__.__name__}")
            value = value_of(tensor) if isinstance(tensor, Tensor) else to_value(tensor)
            if value.shape != param.shape or value.dtype != param.dtype:
                for declared, actual in zip(param.shape, value.shape):
                    if symbol := dims.as_symbol(declared):
                        sizes.setdefault(symbol, actual)
                shape = tuple([dims.substitute(size, sizes) for size in param.shape])
                fits = (
                    value.shape == shape or value.rank == param.rank and not any(map(dims.differ, value.shape, shape))
                )
                if value.dtype != param.dtype or not fits:
                    error = TypeError if value.dtype != param.dtype else ShapeError
                    raise error(f"{self._name} was saved for {name}: {type}, but got {value.type}")
                value = ops.conform(value, shape, name)
            values.append(value)
        return values


def _unpickled(text: str, arrays: list[Array], *description: Any) -> _Runner:
    return _Runner(parse(text, arrays), *description)
