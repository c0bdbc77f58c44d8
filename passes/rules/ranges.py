"""Decides comparisons of loop indices, which removes the bounds check from `x[t]`."""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph.ir import dims, integers, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.op import Op
from jitgraph.ir.types import BOOL, INT64


class Ranges:
    def __init__(self) -> None:
        self._indices: dict[Value, tuple[Dim, Dim]] = {}

    def count_up_to(self, index: Value, length: Dim | None) -> None:
        self._indices[index] = 0, 2**48 if length is None else length - 1

    def decide(self, op: Op, inputs: Sequence[Value]) -> Value | None:
        """Exact."""
        if op not in (ops.less, ops.less_equal) or any(x.shape or x.dtype != INT64 for x in inputs):
            return None
        left, right = (integers.affine(x).range(self._indices) for x in inputs)
        if left is None or right is None:
            return None
        gap = int(op is ops.less)
        if dims.at_most(left[1] + gap, right[0]):
            return scalar(True, BOOL)
        return scalar(False, BOOL) if dims.at_most(right[1] + 1, left[0] + gap) else None
