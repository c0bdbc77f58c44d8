"""A gradient that was computed column by column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from jitgraph.ir.graph import Node, Value
from jitgraph.ir.ops.elementwise import add
from jitgraph.ir.ops.shape import Concat, Embed
from jitgraph.ir.replay import Replay


@dataclass(frozen=True)
class Columns(Concat):
    """Joins columns of width 1. One that nothing reads gets no gradient, rather than zeros, so it stays dead code."""

    axis: int = 1
    name = "columns"

    def expand(self, inputs: Sequence[Value], replay: Replay) -> Sequence[Value]:
        return [Concat(self.axis)(*inputs)]

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        read, terms = set[int](), [grad]
        while terms:
            match terms.pop().node:
                case Node(op, parts) if op is add:
                    terms += parts
                case Node(Embed(starts=(_, int(start)), sizes=(_, int(size)), steps=(_, 1))):
                    read.update(range(start, start + size))
                case _:
                    return super().vjp(grad, out, inputs, needs)
        return super().vjp(grad, out, inputs, [need and column in read for column, need in enumerate(needs)])
