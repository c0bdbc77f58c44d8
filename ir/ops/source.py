"""Ops that make values from nothing, or turn sizes into values and back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jitgraph.ir import dims, integers
from jitgraph.ir.builder import context, eagerly
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.op import Op
from jitgraph.ir.types import INT64, Array, DType, ShapeError, TensorType, extent_type

_MAX_FOLDED_SIZE, _MAX_FOLDED_NODES = 4096, 256


@dataclass(frozen=True, eq=False)
class Constant(Op):
    """Equal to another with the same bits."""

    value: Array
    name = "constant"
    differentiable = False

    def infer(self) -> TensorType:
        return TensorType(self.value.dtype, self.value.shape)

    def evaluate(self) -> Array:
        return self.value

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Constant)
            and self.infer() == other.infer()
            and (self.value is other.value or self.value.tobytes() == other.value.tobytes())
        )

    def __hash__(self) -> int:
        return hash((self.value.shape, self.value.flat[:16].tobytes()))


@dataclass(frozen=True)
class Iota(Op):
    """0, 1, ..., size - 1."""

    size: Dim
    dtype: DType = INT64
    name = "iota"
    differentiable = False

    def infer(self) -> TensorType:
        return TensorType(self.dtype, (self.size,))

    def evaluate(self) -> Array:
        assert isinstance(self.size, int)
        np.empty(self.size, np.int64)  # raises, where np.arange gives nothing for a size near 2**63
        return np.arange(self.size).astype(self.dtype, copy=False)


@dataclass(frozen=True)
class DimValue(Op):
    """A size as an int64 scalar."""

    size: Dim
    name = "dim"
    differentiable = False

    def infer(self) -> TensorType:
        return TensorType(INT64, ())

    def evaluate(self) -> Array:
        return np.array(self.size, INT64)

    def by_index(self, inputs: Sequence[Value], position: Callable[[Dim], Value | None]) -> Value | None:
        return position(self.size)


@dataclass(frozen=True)
class BindDim(Op):
    """Binds a new symbol to an int64 scalar, or to 0 if that is negative."""

    name = "bind_dim"
    differentiable = False

    def infer(self, size: TensorType) -> TensorType:
        if size != TensorType(INT64, ()):
            raise ShapeError(f"a size must be an int64 scalar, but got {size}")
        return extent_type(dims.fresh())

    def evaluate(self, size: Array) -> Array:
        return np.empty((max(int(size), 0), 0), bool)


def constant(array: Array) -> Value:
    """`array`, which nothing may write to afterwards, as a value."""
    return Value(array) if context.builder is None else Constant(array)()


def dim_value(size: Dim) -> Value:
    return constant(np.array(size, INT64)) if isinstance(size, int) else DimValue(size)()


def known_array(value: Value) -> Array | None:
    """The data of `value` if it is concrete, or is cheaply computed from constants alone."""
    if value.data is not None:
        return value.data
    nodes, stack = set[Node](), [value]
    while stack:
        node = stack.pop().node
        if node in nodes:
            continue
        if node is None or node.op.has_effect or node.op.regions or node.op.symbols() or len(nodes) > _MAX_FOLDED_NODES:
            return None
        if node.op.may_raise:  # the branch that holds it may never be taken
            return None
        sizes = [out.type.size for out in node.outputs]
        if not all(isinstance(size, int) and (size <= _MAX_FOLDED_SIZE or not node.inputs) for size in sizes):
            return None
        nodes.add(node)
        stack += node.inputs
    arrays: dict[Value, Array] = {}
    with eagerly():
        for node in sorted(nodes, key=lambda node: node.order):
            arrays.update(zip(node.outputs, node.op.evaluate_all([arrays[source] for source in node.inputs])))
    return arrays[value]


def known_dim(value: Value) -> Dim | None:
    """An integer scalar as an expression in known sizes, if it is one."""
    if (array := known_array(value)) is not None:
        return int(array.item())
    offset, terms = integers.affine(value)
    return None if terms else offset


def as_dim(value: Value) -> Dim:
    """A non-negative int64 scalar as a size."""
    known = known_dim(value)
    return BindDim()(value).shape[0] if known is None else dims.maximum(known, 0)
