"""A gradient that remembers what was asked for, so that the compiler may compute it by other sweeps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import OPS, Replayer, Value
from jitgraph.ir.op import AxisGroup, Op, Tangents, aligned_axes
from jitgraph.ir.ops.elementwise import identity
from jitgraph.ir.ops.shape import broadcast_to
from jitgraph.ir.ops.windows import Concat
from jitgraph.ir.types import Array, TensorType


class Question(NamedTuple):
    x: Value
    seeds: list[tuple[Value, Value]]  # each output, and its gradient


@dataclass(frozen=True)
class Gradient(Op):
    """Its first operand, which a reverse sweep computed.

        operands  the gradient, x, *outputs, *their gradients

    That holds only in the graph that was traced: a copy of the node, or one read from text, claims nothing.
    """

    order: int = 0  # 1 if the outputs are no gradients themselves, and so on; 0 if it claims nothing
    singular: type[Exception] | None = None  # that of its `Builder`
    name = "gradient"

    @property
    def attributes(self) -> dict[str, Any]:
        return {}

    @staticmethod
    def question(operands: Sequence[Value]) -> Question:
        count = len(operands) // 2 - 1
        return Question(operands[1], list(zip(operands[2 : 2 + count], operands[2 + count :])))

    def infer(self, gradient: TensorType, *_: TensorType) -> TensorType:
        return gradient

    def evaluate(self, gradient: Array, *_: Array) -> Array:
        return gradient

    def sources(self, masks: Sequence[int], results: int, surely: bool = False) -> Sequence[int]:
        return masks[:1]

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        return (grad,)

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value | None:
        return tangents[0]

    def saved(self, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value]:
        return ()

    def axis_groups(self, *types: TensorType) -> Sequence[AxisGroup]:
        return [AxisGroup(k, (axis, *[None] * len(types[1:]))) for k, (axis,) in aligned_axes(types[0].rank, types[:1])]

    def batch(self, inputs: Sequence[Value], mapped: Sequence[bool], size: Dim) -> Sequence[Value]:
        return [identity(inputs[0]) if mapped[0] else broadcast_to(inputs[0], (size, *inputs[0].shape))]

    def cost(self, operands: Sequence[TensorType], results: Sequence[TensorType]) -> int:
        return 0

    def replay(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        return [identity(inputs[0])]


OPS["columns"] = lambda axis=1: Concat(axis)  # how programs saved in format 1 join a gradient's columns
