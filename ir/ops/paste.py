"""A pad, a concatenation or an update in the form that fuses with what reads it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jitgraph.ir import dims
from jitgraph.ir.op import AxisGroup, Op
from jitgraph.ir.types import Array, ShapeError, TensorType


@dataclass(frozen=True)
class Paste(Op):
    """The base, with a part laid over it whose corner is at `starts`. What sticks out is lost. Only a pass makes it."""

    starts: tuple[int, ...]
    name = "paste"
    differentiable = False

    def infer(self, base: TensorType, part: TensorType) -> TensorType:
        if base.dtype != part.dtype or not base.rank == part.rank == len(self.starts):
            raise ShapeError(f"paste: {part} at {list(self.starts)} does not fit {base}")
        if dims.symbols(part.shape[axis] for axis in self.shifted_axes(base, part)):
            raise ShapeError(f"paste: {part} must have known sizes where it does not line up with {base}")
        return base

    def evaluate(self, base: Array, part: Array) -> Any:
        spans = [
            (max(at, 0), max(min(at + n, size), at, 0), at) for at, n, size in zip(self.starts, part.shape, base.shape)
        ]
        out = base.copy()
        out[tuple(slice(low, high) for low, high, _ in spans)] = part[
            tuple(slice(low - at, high - at) for low, high, at in spans)
        ]
        return out

    def shifted_axes(self, base: TensorType, part: TensorType) -> list[int]:
        return [axis for axis, at in enumerate(self.starts) if at or base.shape[axis] != part.shape[axis]]

    def axis_groups(self, base: TensorType, part: TensorType) -> Sequence[AxisGroup]:
        return [AxisGroup(axis, (axis, axis)) for axis in range(base.rank) if axis not in self.shifted_axes(base, part)]
