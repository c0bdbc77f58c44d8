"""A compiled call on the eager tape: one node, which must behave as the many that eager code would have left."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from jitgraph.ir import ops
from jitgraph.ir.autodiff.tape import TapeOp, check_unchanged, freed_error
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.graph import Node, Region, Value, next_order
from jitgraph.ir.op import Grad, MultiOp, VjpRequest
from jitgraph.jit._dispatch.user_backward import Resolver

if TYPE_CHECKING:
    from jitgraph.jit._dispatch.program import CompiledProgram


class Path(NamedTuple):
    """The part of a program that the gradient of some results goes through."""

    nodes: frozenset[Node]
    saved: list[tuple[int, str]]  # each parameter or result that it reads, by place among both, and for which op


def path_of(program: Region, needs: Sequence[bool], seeded: Iterable[int]) -> Path:
    active = program.reached([param for param, need in zip(program.params, needs) if need])
    behind, nodes, saved = {program.results[index] for index in seeded} & active, set(), {}
    for node in reversed(program.nodes):
        if not behind.isdisjoint(node.outputs):
            flags = [value in active for value in node.inputs]
            behind.update(value for value in node.inputs if value in active)
            if not isinstance(node.op, MultiOp):
                saved.update(dict.fromkeys(node.op.saved(node.outputs[0], node.inputs, flags), node.op.name))
            if not node.op.regions:  # the results of a branch or loop need not have anything in common
                nodes.add(node)
    # What the function itself overwrote was checked, or was not yet needed, when it was traced.
    ends = enumerate([*program.params, *program.results])
    return Path(frozenset(nodes), [(place, saved[end]) for place, end in ends if end in saved and not end.overwritten])


class RecordedCall(TapeOp):
    """The op of that node."""

    def __init__(self, program: CompiledProgram, outputs: Sequence[Value], residuals: Sequence[Value]) -> None:
        self.name = "compiled call"
        self._program, self._residuals = program, residuals
        self._outputs = [weakref.ref(value) for value in outputs]
        self._freed: frozenset[Node] = frozenset()

    def flow(self, active: Sequence[bool], results: int) -> Sequence[bool]:
        return self._program.flow(tuple(active))

    def results_of(self, node: Node) -> Sequence[Value]:
        return [value for output in self._outputs if (value := output()) is not None and value.node is node]

    def feeds(self, result: int) -> set[int]:
        return self._program.feeds(result)

    def backward(self, request: VjpRequest) -> Sequence[Grad]:
        inputs = request.node.inputs
        path = self._program.path(tuple(request.needs), tuple(request.grads))
        if not self._freed.isdisjoint(path.nodes):
            raise freed_error()
        for place, reader in path.saved:
            value = inputs[place] if place < len(inputs) else self._outputs[place - len(inputs)]()
            if value is not None and value.overwritten:
                check_unchanged(value, request.node, reader)
        return self._program.backward(request, self._residuals)

    def release(self, node: Node, results: Collection[int]) -> bool:
        needs = tuple([value.requires_grad for value in node.inputs])
        freed = self._program.path(needs, tuple(results)).nodes
        self._freed = self._freed | freed if self._freed else freed
        others = (value.index for value in self.results_of(node) if value.index not in results)
        return not any(self._freed.isdisjoint(self._program.path(needs, (index,)).nodes) for index in others)

    def unfold(self, node: Node, taps: Sequence[Value]) -> bool:
        # The native backward gives the plain gradient of a tapped result, unless a loop computes another from it.
        if self._freed or not (context.grad_enabled or self._program.loops or any(value.hooks for value in taps)):
            return False
        start = next_order()
        with grad_mode(True):
            results = Resolver().run(self._program.region, node.inputs)
        _graft(node, {output: results[output.index] for output in self.results_of(node)}, start)
        return True


def _graft(node: Node, recomputed: Mapping[Value, Value], start: int) -> None:
    """Put the nodes made since `start` in the place of `node`, with each of its results after its recomputed twin."""
    made: set[Node] = set()
    pending = list(recomputed.values())
    while pending:
        maker = pending.pop().node
        if maker is not None and maker.order > start and maker not in made:
            made.add(maker)
            pending += maker.inputs
    heirs: dict[Value, Value] = {}
    for output, twin in recomputed.items():
        output.node, output.index = Node(ops.identity, [heirs.get(twin, twin)]), 0
        output.node.order = twin.node.order if twin.node in made and twin.node else start
        if twin.node in made:
            heirs[twin] = output
    for maker in made:
        maker.inputs = [heirs.get(value, value) for value in maker.inputs]
    # The sweep goes by order, so they must all fit between `node` and whatever was recorded next.
    ordered = sorted([*made, *(output.node for output in recomputed if output.node)], key=lambda new: new.order)
    for position, new in enumerate(ordered):
        new.order = node.order + position / len(ordered)
