"""Python numbers that change from call to call.

What depends only on them, and on the sizes of inputs, is computed by the guard program with Python's own
arithmetic. The results go into the program as inputs, or are guarded if the traced code needs them at once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from jitgraph._core.scalar import Scalar, from_dim
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.op import Op
from jitgraph.ir.types import FLOAT64, INT64, Array, DType, TensorType
from jitgraph.jit._errors import refuse
from jitgraph.jit._trace.guards import Source

if TYPE_CHECKING:
    from jitgraph.jit._trace.state import Trace

Host = tuple[Any, Source]
"""A number as it is on this call, and the expression that gives it on every call."""

_MAX_HOST_NODES = 64
_SIZE_OPERATORS = {"add": "({} + {})", "mul": "({} * {})", "min": "min({}, {})", "max": "max({}, {})"}


class Numbers:
    def __init__(self, trace: Trace) -> None:
        self._trace, self.guards = trace, trace.guards
        self.inputs: dict[Value, Host] = {}
        self._scalars: dict[str, Scalar] = {}
        self._extents: dict[Value, Value] = {}
        self._defers = False

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """Conditions on these numbers stay staged, for the caller to settle."""
        before, self._defers = self._defers, True
        try:
            yield
        finally:
            self._defers = before

    def stage(self, number: Any, source: Source) -> Scalar | None:
        """A stand-in for a number read from outside, if it has changed often enough."""
        fits = isinstance(number, float) or abs(number) < 2**63
        return self._input(number, source) if fits and self._trace.generalises(source.label, number) else None

    def _input(self, number: Any, source: Source) -> Scalar:
        if source.variable not in self._scalars:
            value = self._trace.builder.param(
                TensorType(FLOAT64 if isinstance(number, float) else INT64, ()), source.name
            )
            self.inputs[value] = number, source
            self._scalars[source.variable] = Scalar(value)
            if not isinstance(number, float):
                self.guards.require(f"abs({source}) < {2**63}", source, "an integer of 64 bits")
        return self._scalars[source.variable]

    def as_size(self, count: Value) -> dims.Dim:
        """`count` as a size. One from outside all regions is bound there, so that it is the same on every trip."""
        root = self._trace.builder
        if count.depth != root.depth or ops.known_dim(count) is not None:
            return ops.as_dim(count)
        if count not in self._extents or self._extents[count].node not in root.nodes:
            with root:
                self._extents[count] = extent = ops.BindDim()(count)
            self._trace.tensors.symbols.update(dict.fromkeys(dims.symbols(extent.shape)))
        return self._extents[count].shape[0]

    def is_outside(self, number: Any) -> bool:
        return isinstance(number, Scalar) and number.source in self.inputs

    def compute(self, template: str, function: Callable[..., Any], *operands: Any) -> Any:
        """`function(*operands)` in the guards, if each is a constant or a number from outside; else None."""
        if not self._defers and all(self.is_outside(x) or isinstance(x, int | float | np.number) for x in operands):
            return self._derive(template, function, operands)
        return None

    def call(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        """Like `compute`, for a pure function that the program has no op for."""
        staged = [x for x in operands if isinstance(x, Scalar)]
        if staged and all(map(self.host, staged)) and all(isinstance(x, int | float | Scalar) for x in operands):
            template = f"{self.guards.constant(function)}({', '.join(['{}'] * len(operands))})"
            return self._derive(template, function, operands)
        return None

    def extreme(self, function: Any, operands: Sequence[Any]) -> Any:
        """`min` or `max` of numbers, without a branch if that is possible; else None."""
        if all(isinstance(x, int | float) for x in operands):
            return function(*operands)
        sizes: list[Any] = [x.dim if isinstance(x, Scalar) else x for x in operands]
        if all(type(size) in (int, dims.SymDim) for size in sizes):
            return from_dim(functools.reduce(dims.FUNCTIONS[function.__name__], sizes))
        return self.call(function, operands)

    def _derive(self, template: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        hosts = [self.host(x) if isinstance(x, Scalar) else None for x in operands]
        known = [host or (x, Source(f"({self.guards.constant(x)})", repr(x))) for x, host in zip(operands, hosts)]
        try:
            result = function(*(number for number, _ in known))
        except (ArithmeticError, ValueError, TypeError):
            result = None
        if not isinstance(result, int | float) or (isinstance(result, int) and abs(result) >= 2**63):
            return function(*(self.concrete(x) if host else x for x, host in zip(operands, hosts)))
        label = template.format(*(source.label for _, source in known))
        if not label.startswith("("):
            label = getattr(function, "__name__", "f") + label[label.index("(") :]
        source = self.guards.derive(template.format(*(source for _, source in known)), label[:200])
        if isinstance(result, bool):
            self.guards.require(f"{source} is {result}", source, str(result))
            return result
        self.guards.require(f"type({source}) is {self.guards.constant(type(result))}", source, "of another type", "")
        return self._input(result, source)

    def host(self, number: Scalar) -> Host | None:
        """How the guards can compute `number`, if they can."""
        return self._host(number.source) if self._symbols(number.source) is not None else None

    def is_guardable(self, number: Scalar) -> bool:
        """Whether to specialise on a condition. One on a size that an InputSpec leaves open must not recompile."""
        symbols = self._symbols(number.source)
        return not self._defers and symbols is not None and symbols.isdisjoint(self._trace.tensors.declared)

    def _symbols(self, start: Value | dims.Dim) -> set[dims.Symbol] | None:
        """The input sizes that `start` is computed from, or None if it needs anything that the guards lack."""
        found: set[dims.Symbol] = set()
        pending = [start]
        for _ in range(_MAX_HOST_NODES):
            if not pending:
                return found if all(self._trace.tensors.symbols.get(symbol) for symbol in found) else None
            item = pending.pop()
            if not isinstance(item, Value):
                found |= dims.symbols([item])
            elif item.shape:
                return None
            elif item.data is None and item not in self.inputs:
                if item.node is None or len(item.node.outputs) > 1 or item.node.op.regions or item.node.op.is_host:
                    return None
                op = item.node.op
                pending += [op.size] if isinstance(op, ops.DimValue) else item.node.inputs
        return None

    def _host(self, item: Value | dims.Dim) -> Host:
        if not isinstance(item, Value):
            return self._size(item)
        if item in self.inputs:
            return self.inputs[item]
        if (array := ops.known_array(item)) is not None:
            return array.item(), Source(f"({self.guards.constant(array.item())})", repr(array.item()))
        assert item.node
        op = item.node.op
        if isinstance(op, ops.DimValue):
            return self._size(op.size)
        numbers, sources = zip(*map(self._host, item.node.inputs))
        evaluate = _evaluator(op, tuple(value.dtype for value in item.node.inputs))
        label = f"{op.name}({', '.join(source.label for source in sources)})"[:200]
        expression = f"{self.guards.constant(evaluate)}({', '.join(source.variable for source in sources)})"
        return evaluate(*numbers), self.guards.derive(expression, label)

    def _size(self, size: dims.Dim) -> Host:
        known = {symbol: host for symbol, host in self._trace.tensors.symbols.items() if host}
        operators = {**_SIZE_OPERATORS, "floordiv": self.guards.constant(dims.floordiv) + "({}, {})"}

        def spell(part: str) -> str:
            return dims.fold(size, str, lambda s: getattr(known[s][1], part), lambda f, a, b: operators[f].format(a, b))

        number = dims.substitute(size, {symbol: host[0] for symbol, host in known.items()})
        return number, self.guards.derive(spell("variable"), spell("label"))

    def concrete(self, number: Scalar) -> Any:
        return self._fix(number.source, "this use of a number")

    def concretize(self, value: Value, reason: str) -> Array:
        known = ops.known_array(value)
        return np.array(self._fix(value, reason), value.dtype) if known is None else known

    def _fix(self, item: Value | dims.Dim, reason: str) -> Any:
        if self._symbols(item) is None:
            refuse(
                f"{reason} needs a value that is known only when the program runs", "Keep the computation in tensors"
            )
        number, source = self._host(item)
        self._trace.outside.equal(number, source)
        return number


@functools.lru_cache(maxsize=256)
def _evaluator(op: Op, dtypes: tuple[DType, ...]) -> Callable[..., Any]:
    def evaluate(*numbers: Any) -> Any:
        return op.evaluate_all([np.array(number, dtype) for number, dtype in zip(numbers, dtypes)])[0].item()

    return evaluate if any(dtype.kind == "f" for dtype in dtypes) else functools.lru_cache(maxsize=1024)(evaluate)
