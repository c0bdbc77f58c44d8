"""The prim pass: composites become the primitives that define them. It comes after differentiation."""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph.ir.builder import Builder
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Op
from jitgraph.ir.replay import Replay


class _Decompose(Replay):
    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        expanded = node.op.expand(inputs, self) if node.op.regions else None
        return super().visit(node, inputs) if expanded is None else expanded

    def rewrite(self, builder: Builder, op: Op, inputs: Sequence[Value]) -> Sequence[Value]:
        expanded = op.expand(inputs, self)
        return builder.append(op, inputs) if expanded is None else expanded


def decompose(program: Region) -> Region:
    replay = _Decompose()
    return replay.rebuild(program, replay.rewrite)
