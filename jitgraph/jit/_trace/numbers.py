"""Numbers that change from call to call.

What depends only on them, and on the sizes of inputs, is computed by the guards with Python's own arithmetic. The
results go into the program as inputs, or are guarded if the traced code needs them at once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar, from_dim, number_dtype
from jitgraph.ir import dims, integers, ops
from jitgraph.ir.builder import Builder
from jitgraph.ir.graph import Value
from jitgraph.ir.op import Op
from jitgraph.ir.types import INT64, Array, DType, TensorType
from jitgraph.jit._errors import refuse, user_line
from jitgraph.jit._trace.guards import Equal, Guards, OfType, Truth
from jitgraph.jit._trace.sizes import Sizes
from jitgraph.jit._trace.sources import Known, Source, brief, call_label, computed, fixed
from jitgraph.jit._trace.speculation import Guess, Speculation


def is_stageable(number: object) -> bool:
    """Whether a `Scalar` can stand for it."""
    if isinstance(number, np.floating | np.signedinteger):
        return number.itemsize <= 8 and not isinstance(number, np.timedelta64)
    return type(number) is float or (type(number) is int and _fits(number))


def _fits(number: int) -> bool:
    return abs(number) < 2**63


class Numbers:
    def __init__(self, builder: Builder, guards: Guards, speculation: Speculation, sizes: Sizes) -> None:
        self._builder, self._guards, self._speculation, self._sizes = builder, guards, speculation, sizes
        self.inputs: dict[Value, Known] = {}
        self.fixed: dict[Source, float] = {}  # those that were read as constants
        self._scalars: dict[Source, Scalar] = {}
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

    def admit(self, number: Any, source: Source) -> Any:
        """A number from outside: a stand-in once it has changed, as a float does at once and an int at its third."""
        is_float = isinstance(number, float | np.floating)
        if source not in self.fixed and self._speculation.generalises(source.label, repr(number), at=3 - is_float):
            return self.input(number, source)
        self.fixed[source] = number
        self._guards.require(Equal(source, brief(number), fixed(number)))
        return number

    def input(self, number: Any, source: Source) -> Scalar:
        if source not in self._scalars:
            kind = type(number)
            self._guards.require(OfType(source, f"a {kind.__name__}", kind))
            if kind is int:
                self._guards.require(Truth(computed(_fits, source, label=source.label), "an integer of 64 bits"))
            value = self._builder.param(TensorType(number_dtype(kind), ()), source.name)
            self.inputs[value] = Known(number, source)
            self._scalars[source] = Scalar(value, kind if isinstance(number, np.generic) else None)
        return self._scalars[source]

    def as_size(self, count: Value) -> dims.Dim:
        """`count` as a size. One from outside all regions is bound there, so that it is the same on every trip."""
        root = self._builder
        if count.depth != root.depth or ops.known_dim(count) is not None:
            return ops.as_dim(count)
        if count not in self._extents or self._extents[count].node not in root.nodes:
            with root:
                self._extents[count] = extent = ops.BindDim()(count)
            self._sizes.symbols.update(dict.fromkeys(dims.symbols(extent.shape)))
        return self._extents[count].shape[0]

    def is_input(self, number: object) -> bool:
        return isinstance(number, Scalar) and number.source in self.inputs

    def compute(self, function: Callable[..., object], *operands: Any) -> Any:
        """`function(*operands)` in the guards, if each is a constant or an input; else None."""
        if self._defers or not all(self.is_input(x) or isinstance(x, int | float | np.number) for x in operands):
            return None
        return self._derive(function, operands)

    def extreme(self, function: Any, operands: Sequence[Any]) -> Any:
        """`min` or `max` of numbers, without a branch if that is possible; else None."""
        if all(isinstance(x, int | float) for x in operands):
            return function(*operands)
        sizes: list[Any] = [x.dim if isinstance(x, Scalar) else x for x in operands]
        are_sizes = all(type(size) in (int, dims.SymDim) for size in sizes)
        kind, *others = {x.numpy_type if isinstance(x, Scalar) else None for x in operands}
        # Of NumPy's and Python's numbers, the winner decides the type. Only the guards can follow that.
        if (others or not are_sizes) and all(
            self.known(x) if isinstance(x, Scalar) else isinstance(x, int | float) for x in operands
        ):
            return self._derive(function, operands)
        if others or not are_sizes:
            return None
        size = functools.reduce(dims.FUNCTIONS[function.__name__], sizes)
        if kind is None:
            return from_dim(size)
        return kind(size) if isinstance(size, int) else Scalar(size, kind)

    def _derive(self, function: Callable[..., object], operands: Sequence[Any]) -> Any:
        known = [(self.known(x) if isinstance(x, Scalar) else None) or Known(x, fixed(x)) for x in operands]
        try:
            with np.errstate(all="ignore"):
                result = function(*(number for number, _ in known))
        except (ArithmeticError, ValueError, TypeError):
            result = None
        sources = [source for _, source in known]
        if (staged := self.result(result, computed(function, *sources))) is not None:
            return staged
        return function(*(self.concrete(x) if isinstance(x, Scalar) else x for x in operands))

    def result(self, result: object, source: Source) -> Any:
        """What stands for a number that the guards compute from changing operands; None if it is no number."""
        if isinstance(result, bool | np.bool_):
            if self._is_branch():
                flag = self.input(int(result), computed(int, source, label=source.label)) != 0
                return Scalar(flag.source, np.bool_ if isinstance(result, np.bool_) else None)
            self._guards.require(Truth(source, str(result), bool(result)))
            return result
        return self.input(result, source) if is_stageable(result) else None

    def _is_branch(self) -> bool:
        """Whether a condition that the guards could settle is left to the program, which then serves both outcomes."""
        return self._speculation.wants_one_program and self._speculation.assume(Guess.BRANCH, user_line())

    def known(self, number: Scalar) -> Known | None:
        """How the guards can compute `number`, if they can."""
        if self._symbols(number.source) is None:
            return None
        example, source = self._known(number.source)
        if type(example) is (kind := number.numpy_type or number.kind):
            return Known(example, source)
        return Known(kind(example), computed(kind, source, label=source.label))

    def is_guardable(self, number: Scalar) -> bool:
        """Whether to specialise on a condition. One on a size that an InputSpec leaves open must not recompile."""
        symbols = self._symbols(number.source)
        if self._defers or symbols is None or not symbols.isdisjoint(self._sizes.declared):
            return False
        return not self._is_branch()

    def _symbols(self, start: Value | dims.Dim) -> set[dims.Symbol] | None:
        """The input sizes that `start` is computed from, or None if it needs anything that the guards lack."""
        if isinstance(start, Value):
            found = integers.scalar_roots(start, self.inputs.__contains__)
        else:
            found = dims.symbols([start])
        return found if found is not None and all(self._sizes.symbols.get(symbol) for symbol in found) else None

    def _known(self, item: Value | dims.Dim) -> Known:
        if not isinstance(item, Value):
            return self._sizes.known(item)
        if item in self.inputs:
            return self.inputs[item]
        if (array := ops.known_array(item)) is not None:
            return Known(array.item(), fixed(array.item()))
        assert item.node
        op = item.node.op
        if isinstance(op, ops.DimValue):
            return self._sizes.known(op.size)
        numbers, sources = zip(*map(self._known, item.node.inputs))
        evaluate = _evaluator(op, tuple(value.dtype for value in item.node.inputs))
        return Known(evaluate(*numbers), computed(evaluate, *sources, label=op.name + call_label(None, *sources)[1:]))

    def concrete(self, number: Scalar) -> Any:
        return (number.numpy_type or number.kind)(self._fix(number.source, "this use of a number"))

    def concretize(self, value: Value, reason: str) -> Array:
        known = ops.known_array(value)
        return np.array(self._fix(value, reason), value.dtype) if known is None else known

    def _fix(self, item: Value | dims.Dim, reason: str) -> Any:
        if isinstance(item, Value) and (array := ops.known_array(item)) is not None:
            return array.item()
        if self._symbols(item) is None:
            refuse(
                f"{reason} needs a value that is known only when the program runs", "Keep the computation in tensors"
            )
        number, source = self._known(item)
        self._guards.require(Equal(source, brief(number), fixed(number)))
        return number


@functools.lru_cache(maxsize=256)
def _evaluator(op: Op, dtypes: tuple[DType, ...]) -> Callable[..., object]:
    def evaluate(*numbers: float) -> object:
        return op.evaluate_all([np.array(number, dtype) for number, dtype in zip(numbers, dtypes)])[0].item()

    return functools.lru_cache(maxsize=1024)(evaluate) if all(dtype == INT64 for dtype in dtypes) else evaluate
