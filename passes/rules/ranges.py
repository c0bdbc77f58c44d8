"""Decides comparisons of loop indices, which removes the bounds check from `x[t]`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Value, scalar
from jitgraph.ir.op import Op
from jitgraph.ir.types import BOOL, INT64
from jitgraph.passes.rules.constants import number_of

_NO_WRAP = 2**31  # with constants below this, the few steps followed here cannot overflow


class Ranges:
    def __init__(self) -> None:
        self._indices: dict[Value, tuple[Dim, Dim]] = {}

    def count_up_to(self, index: Value, length: Dim | None) -> None:
        self._indices[index] = 0, 2**48 if length is None else length - 1

    def _of(self, value: Value, reach: int = 3) -> tuple[Dim, Dim] | None:
        if (number := number_of(value)) is not None:
            return (number, number) if abs(number) < _NO_WRAP else None
        match value.node:
            case Node(ops.DimValue(size)):
                return size, size
            case Node(op, [a, b]) if reach and op in (ops.add, ops.sub, ops.mul):
                left, right = self._of(a, reach - 1), self._of(b, reach - 1)
                if left is None or right is None:
                    return None
                if op is not ops.mul:
                    return (
                        (left[0] + right[0], left[1] + right[1])
                        if op is ops.add
                        else (left[0] - right[1], left[1] - right[0])
                    )
                for factor, (low, high) in (number_of(a), right), (number_of(b), left):
                    if factor is not None and abs(factor) < math.isqrt(_NO_WRAP):
                        return (low * factor, high * factor) if factor >= 0 else (high * factor, low * factor)
        return self._indices.get(value)

    def decide(self, op: Op, inputs: Sequence[Value]) -> Value | None:
        """Exact."""
        if op not in (ops.less, ops.less_equal) or any(x.shape or x.dtype != INT64 for x in inputs):
            return None
        left, right = map(self._of, inputs)
        if left is None or right is None:
            return None
        gap = int(op is ops.less)
        if dims.at_most(left[1] + gap, right[0]):
            return scalar(True, BOOL)
        return scalar(False, BOOL) if dims.at_most(right[1] + 1, left[0] + gap) else None
