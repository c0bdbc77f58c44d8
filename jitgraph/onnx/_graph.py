"""An ONNX graph under construction, in which values are names and sizes can be computed."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.types import INT64, Array, DType, TensorType


def element_type(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def declare(name: str, dtype: DType, shape: Iterable[int | str | None]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), list(shape))


def declare_type(name: str, type: TensorType) -> ValueInfoProto:
    return declare(name, type.dtype, [size if isinstance(size, int) else None for size in type.shape])


class Graph:
    """A branch or loop body is made with the `outer` graph, whose names and symbols it can use."""

    def __init__(self, outer: Graph | None = None) -> None:
        self.nodes: list[NodeProto] = []
        self.where = ""  # the user's line, which new nodes carry as their doc string
        self.initializers: list[TensorProto] = outer.initializers if outer else []
        self._numbers: itertools.count[int] = outer._numbers if outer else itertools.count()
        self._small_constants: dict[object, str] = outer._small_constants if outer else {}
        self._binders: ChainMap[dims.Symbol, tuple[str, int]] = outer._binders.new_child() if outer else ChainMap()
        self._sizes: ChainMap[object, str] = outer._sizes.new_child() if outer else ChainMap()

    def fresh(self, stem: str) -> str:
        return f"/{stem}_{next(self._numbers)}"  # no argument or weight has a name that starts with a slash

    def emit(self, op: str, inputs: Sequence[str], outputs: Sequence[str], label: str = "", **attributes: Any) -> None:
        name = self.fresh(label or op)
        self.nodes.append(helper.make_node(op, inputs, outputs, name, self.where or None, **attributes))

    def many(self, op: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [self.fresh(op.lower()) for _ in range(count)]
        self.emit(op, inputs, outputs, **attributes)
        return outputs

    def __call__(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.many(op, 1, *inputs, **attributes)[0]

    def constant(self, array: Array, name: str | None = None) -> str:
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= 16 and name is None else None
        if key in self._small_constants:
            return self._small_constants[key]
        name = name or self.fresh("constant")
        self.initializers.append(numpy_helper.from_array(array, name))
        if key:
            self._small_constants[key] = name
        return name

    def scalar(self, number: float, dtype: DType = INT64) -> str:
        return self.constant(np.array(number, dtype))

    def cast(self, x: str, source: DType, target: DType) -> str:
        return x if source == target else self("Cast", x, to=element_type(target))

    def reshape(self, x: str, shape: Iterable[Dim]) -> str:
        return self("Reshape", x, self.sizes(shape), allowzero=1)

    def zeros(self, dtype: DType, shape: Iterable[Dim]) -> str:
        return self("ConstantOfShape", self.sizes(shape), value=numpy_helper.from_array(np.zeros(1, dtype)))

    def flip(self, x: str, axes: Sequence[int]) -> str:
        back, beyond = self.sizes([-1] * len(axes)), self.sizes([-(2**63) + 1] * len(axes))
        return self("Slice", x, back, beyond, self.sizes(axes), back) if axes else x

    def bind(self, values: Sequence[Value], names: Sequence[str]) -> None:
        """Note the symbols that `values` bind, to be read from their shapes when they are needed."""
        for value, name in zip(values, names, strict=True):
            for axis, size in enumerate(value.shape):
                if symbol := dims.as_symbol(size):
                    self._binders.setdefault(symbol, (name, axis))

    def size(self, size: Dim) -> str:
        """An int64 scalar."""
        if size not in self._sizes:
            self._sizes[size] = dims.fold(size, self.scalar, self._symbol, self._combine)
        return self._sizes[size]

    def sizes(self, sizes: Iterable[Dim]) -> str:
        """An int64 vector."""
        sizes = tuple(sizes)
        if all(isinstance(size, int) for size in sizes):
            return self.constant(np.array(sizes, INT64))
        if sizes not in self._sizes:
            parts = [
                self.sizes([size]) if isinstance(size, int) else self("Unsqueeze", self.size(size), self.sizes([0]))
                for size in sizes
            ]
            self._sizes[sizes] = self("Concat", *parts, axis=0)
        return self._sizes[sizes]

    def _symbol(self, symbol: dims.Symbol) -> str:
        if symbol not in self._sizes:
            name, axis = self._binders[symbol]
            self._sizes[symbol] = self("Gather", self("Shape", name), self.scalar(axis))
        return self._sizes[symbol]

    def _combine(self, function: str, a: str, b: str) -> str:
        return self.divide(a, b, INT64)[0] if function == "floordiv" else self(function.capitalize(), a, b)

    def divide(self, x: str, y: str, dtype: DType) -> tuple[str, str]:
        """Python's `divmod` of signed integers, or zeros where `y` is 0."""
        zero, one = self.scalar(0, dtype), self.scalar(1, dtype)
        # The processor traps on a divisor of 0, and on the least integer over -1.
        is_unit = self("Or", self("Equal", y, zero), self("Equal", y, self.scalar(-1, dtype)))
        divisor = self("Where", is_unit, one, y)
        quotient, remainder = self("Div", x, divisor), self("Mod", x, divisor)
        is_exact_or_low = self("Equal", self("Sub", x, self("Mul", quotient, divisor)), remainder)
        floored = self("Where", is_exact_or_low, quotient, self("Sub", quotient, one))
        return self("Where", is_unit, self("Mul", x, y), floored), remainder

    def close(
        self, label: str, inputs: Sequence[ValueInfoProto], names: Sequence[str], types: Sequence[TensorType]
    ) -> GraphProto:
        """This branch or body, finished. It must itself compute each of its results."""
        outputs = [declare_type(self("Identity", name), type) for name, type in zip(names, types, strict=True)]
        return helper.make_graph(self.nodes, self.fresh(label), inputs, outputs)
