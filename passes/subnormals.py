"""Keep subnormal numbers out of matrix products, on CPUs where a multiply that meets one is very slow.

A Gaussian basis or a kernel matrix has a few in every row, and a product would meet each of them many times. Flushing
them to zero could change a result. Scaling the operand by a power of two, and the result back, loses nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.types import FLOAT32, FLOAT64
from jitgraph.passes.machine import Machine
from jitgraph.passes.simplify import Simplify

_SCALE = 2.0**48  # lifts the smallest subnormal far enough that its products with ordinary weights are normal
_LARGEST = 2.0**126
_LEAST_REUSE = 32  # multiplies for each element, to repay the passes that scale it


def _is_decay(node: Node) -> bool:
    """An exponential of a scaled argument. That of a difference is a softmax, which rarely underflows."""
    source = node.inputs[0].node if node.op is ops.exp else None
    return source is not None and source.op in (ops.mul, ops.div) and node.outputs[0].dtype == FLOAT32


def _affected(program: Region) -> dict[Node, int]:
    """The products to scale, and which operand."""
    tiny: set[Value] = set()
    found = {}
    for node in program.walk():
        flags = [x in tiny for x in node.inputs]
        if isinstance(node.op, ops.MatMul) and any(flags):
            side = flags.index(True)
            if dims.estimate(node.outputs[0].shape[-1 - side]) >= _LEAST_REUSE:
                found[node] = side
        elif (
            _is_decay(node)
            or (any(flags) and (node.op in (ops.mul, ops.neg) or node.op.is_view))
            or (node.op is ops.div and flags[0])
            or (node.op in (ops.add, ops.sub) and all(flags))
        ):
            tiny.update(node.outputs)
    return found


def _magnitude(x: Value) -> Value:
    largest = ops.reshape(ops.Reduce("max", tuple(range(x.rank)))(ops.abs(x)), ())
    return ops.maximum(ops.cast(largest, FLOAT64), ops.scalar(1, FLOAT64))


class _Scale(Simplify):
    def __init__(self, sides: dict[Node, int]) -> None:
        super().__init__()
        self._sides = sides

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if node not in self._sides:
            return super().visit(node, inputs)
        a, b = operands = list(inputs)
        bound = _magnitude(a) * _magnitude(b) * ops.cast(ops.dim_value(a.shape[-1]), FLOAT64)
        scale = ops.where(bound < _LARGEST / _SCALE, ops.like(bound, _SCALE), ops.like(bound, 1))
        side = self._sides[node]
        operands[side] = ops.cast(ops.cast(operands[side], FLOAT64) * scale, FLOAT32)  # in float64 it is normal
        return [node.op(*operands) * ops.cast(1 / scale, FLOAT32)]


def scale_subnormals(program: Region, machine: Machine) -> Region:
    sides = _affected(program) if machine.has_slow_subnormals else {}
    return _Scale(sides).simplified(program) if sides else program
