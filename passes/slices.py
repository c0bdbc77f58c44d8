"""Move slices above the cheap op that feeds them, so that `split(x + bias)` needs no kernel of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jitgraph.ir import ops
from jitgraph.ir.builder import located
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.replay import Replay
from jitgraph.passes.dce import dce

_CHEAP = {ops.add, ops.sub, ops.mul, ops.neg}


def _movable(region: Region) -> Iterator[Node]:
    """The slices of cheap results that are only sliced, and only for elementwise ops."""
    users, results = region.users(), set(region.results)

    def feeds_kernels_only(user: Node) -> bool:
        if not isinstance(user.op, ops.Slice) or user.op.symbols() or user.outputs[0] in results:
            return False
        return all(isinstance(reader.op, ops.Elementwise) for reader in users.get(user.outputs[0], ()))

    for node in region.nodes:
        for inner in node.op.regions:
            yield from _movable(inner)
        if node.op in _CHEAP and (out := node.outputs[0]).type.is_static and out not in results:
            if all(map(feeds_kernels_only, readers := users.get(out, []))):
                yield from readers


class _SliceFirst(Replay):
    def __init__(self, slices: set[Node]) -> None:
        super().__init__()
        self._slices = slices

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if node not in self._slices or (source := inputs[0].node) is None:
            return super().visit(node, inputs)
        with located(source.location):
            return [source.op(*(node.op(ops.Broadcast(inputs[0].shape)(x)) for x in source.inputs))]


def slices_first(program: Region) -> Region:
    slices = set(_movable(program))
    return dce(_SliceFirst(slices).rebuild(program)) if slices else program
