"""A call back to Python from the middle of a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from jitgraph.ir import dims
from jitgraph.ir.builder import context
from jitgraph.ir.graph import Value
from jitgraph.ir.op import MultiOp
from jitgraph.ir.types import Array, DType, TensorType

ResultType = tuple[DType, tuple[int | None, ...]]
"""A size of None is whatever the call gives."""


@dataclass(frozen=True, eq=False)
class HostCall(MultiOp):
    """Calls `function` with the arrays of its operands. It runs once, in order, and is never recomputed."""

    label: str
    results: tuple[ResultType, ...]
    function: Callable[[Sequence[Array]], Sequence[Array]]
    name = "callback"
    differentiable = False
    has_effect = True
    is_host = True

    @property
    def attributes(self) -> dict[str, Any]:
        return {"label": self.label, "function": self.function}

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        return [
            TensorType(dtype, tuple(dims.fresh() if n is None else n for n in shape)) for dtype, shape in self.results
        ]

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        return self.function(arrays)

    def apply(self, *inputs: Value) -> Sequence[Value]:
        if context.builder is not None:
            return super().apply(*inputs)
        # Other ops silence NumPy's warnings. This one must see the caller's context.
        return [Value(array) for array in self.function([value.array for value in inputs])]
