"""A gradient that the user's Python defines."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from jitgraph.ir.graph import Replayer, Value
from jitgraph.ir.op import Grad, MultiOp, VjpRequest
from jitgraph.ir.types import Array, TensorType


@dataclass(frozen=True, eq=False)
class CustomGradient(MultiOp):
    """Passes on results that were computed without a gradient, and gives them the one that `rule` computes.

        operands  *inputs, *results, *whatever else the rule reads

    `differentiated` has an entry for each result. The rule gives a gradient for each input; it is Python, so a
    program read from text has lost it, and can be run but not differentiated here.
    """

    label: str
    inputs: int
    differentiated: tuple[bool, ...]
    rule: Callable[[VjpRequest], Sequence[Grad]] | None = None
    name = "custom_gradient"
    calls_user = True

    @property
    def attributes(self) -> dict[str, Any]:
        return {"label": self.label, "inputs": self.inputs, "differentiated": self.differentiated}

    def _results(self, operands: Sequence[Any]) -> Sequence[Any]:
        return operands[self.inputs : self.inputs + len(self.differentiated)]

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        if not 0 <= self.inputs <= len(types) - len(self.differentiated):
            raise TypeError(f"custom_gradient needs its inputs and its results as operands, but got {list(types)}")
        return self._results(types)

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        return self._results(arrays)

    def expand(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        return self._results(inputs)

    def sources(self, masks: Sequence[int], results: int, surely: bool = False) -> Sequence[int]:
        union = functools.reduce(operator.or_, masks[: self.inputs], 0)
        return [union if flows else 0 for flows in self.differentiated]

    def backward(self, request: VjpRequest) -> Sequence[Grad]:
        if self.rule is None:
            raise NotImplementedError(f"the backward of the PyLayer {self.label} was not saved with this program")
        return [*self.rule(request), *[None] * (len(request.needs) - self.inputs)]
