"""Constant folding. A tensor filled with one number is always `broadcast(constant)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jitgraph.ir import ops
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.op import MultiOp, Op
from jitgraph.ir.ops.complex import AsComplex
from jitgraph.ir.types import Array

_MAX_FOLDED_SIZE = 4096


def constant_of(value: Value) -> Array | None:
    node = value.node
    return node.op.value if node is not None and type(node.op) is ops.Constant else None


def fill_of(value: Value) -> Value | None:
    """The scalar that `value` is, or repeats."""
    if not value.shape:
        return value
    node = value.node
    return node.inputs[0] if node is not None and type(node.op) is ops.Broadcast and not node.inputs[0].shape else None


def number_of(value: Value) -> Any:
    """The Python number that fills `value`, or None."""
    fill = fill_of(value)
    array = None if fill is None else constant_of(fill)
    return None if array is None else array.item()


def is_free(value: Value) -> bool:
    """Whether `value` takes no work or memory to make again."""
    match value.node:
        case Node(ops.Constant() | ops.Iota() | ops.DimValue() | ops.Broadcast()):
            return True
    return False


def fold(op: Op, inputs: Sequence[Value]) -> Sequence[Value] | None:
    """The results of `op`, if its operands are constants. Exact: it is the eager computation."""
    if not inputs or constant_of(inputs[0]) is None:
        return None
    if isinstance(op, ops.Check):
        return () if constant_of(inputs[0]) else None
    arrays = [array for value in inputs if (array := constant_of(value)) is not None]
    if len(arrays) < len(inputs) or isinstance(op, MultiOp | ops.Broadcast) or op.has_effect or op.symbols():
        return None
    if isinstance(op, AsComplex):  # native code has no complex constants
        return None
    (type,) = op.result_types([value.type for value in inputs])
    if (
        not isinstance(type.size, int)
        or type.size > _MAX_FOLDED_SIZE
        or (type.size == 1 and type.rank > 0 and not inputs[0].shape)
    ):
        return None
    try:
        return [ops.constant(op.evaluate_all(arrays)[0].copy())]
    except ValueError:  # it must raise when it is reached, which may be never
        return None
