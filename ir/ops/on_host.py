"""Running an op with NumPy although it has native code, for operands that the code does not take."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jitgraph.ir.graph import OPS
from jitgraph.ir.op import MultiOp, Op
from jitgraph.ir.types import Array, TensorType


@dataclass(frozen=True)
class OnHost(MultiOp):
    """Only a pass makes it, after differentiation. Its text is `on_host(..., op="name")` with that op's attributes."""

    op: Op
    name = "on_host"
    differentiable = False
    is_host = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "may_raise", self.op.may_raise)

    @property
    def attributes(self) -> dict[str, Any]:
        return {"op": self.op.name, **self.op.attributes}

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        return self.op.result_types(types)

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        return self.op.evaluate_all(arrays)


def _from_text(op: str, **attributes: Any) -> OnHost:
    if op not in OPS or (inner := OPS[op](**attributes)).regions or inner.has_effect:
        raise ValueError(f"on_host cannot run {op!r}")
    return OnHost(inner)


OPS[OnHost.name] = _from_text
