"""The rewrite driver: applies the rules in `rules/` to each node as it is added, and shares equal nodes.

It forgets where gradients stop, so it comes after differentiation.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitgraph.ir import ops
from jitgraph.ir.builder import Builder, context
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Op
from jitgraph.ir.ops.cond import Cond, cond
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.replay import Replay
from jitgraph.passes.cse import Cse
from jitgraph.passes.rules import RULES
from jitgraph.passes.rules.constants import fold, is_free
from jitgraph.passes.rules.ranges import Ranges


class Simplify(Replay):
    """Other passes extend this, so that what they emit is simplified too."""

    def __init__(self) -> None:
        super().__init__()
        self._share = Cse()
        self._ranges = Ranges()

    def simplified(self, program: Region) -> Region:
        return self.rebuild(program, self.rewrite)

    def rewrite(self, builder: Builder, op: Op, inputs: Sequence[Value]) -> Sequence[Value]:
        if builder.depth > 1 and not op.regions:
            inputs = [self._local(builder, value) for value in inputs]
        if (folded := fold(op, inputs)) is not None:
            return folded
        for rule in RULES.get(op if isinstance(op, ops.Elementwise) else type(op), ()):
            if (result := rule(op, *inputs)) is not None:
                return (builder.lift(result),)
        if (decided := self._ranges.decide(op, inputs)) is not None:
            return (builder.lift(decided),)
        return self._share(builder, op, inputs)

    def _local(self, builder: Builder, value: Value) -> Value:
        """A region makes its own copy of a constant rather than take it as an operand."""
        if value.depth == builder.depth or value.node is None or not is_free(value):
            return value
        return builder.emit(value.node.op, value.node.inputs)[0]

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        context.grad_enabled = True  # nodes that differ only in this can be shared now
        if isinstance(node.op, Cond):
            return self.visit_branch(node.op, inputs)
        return self.visit_loop(node.op, inputs) if isinstance(node.op, Loop) else super().visit(node, inputs)

    def visit_branch(self, op: Cond, inputs: Sequence[Value]) -> Sequence[Value]:
        """An operand that both sides pass on unchanged need not go through the branch."""
        sides: list[list[Value]] = []

        def side(region: Region) -> list[Value]:
            sides.append(self.run(region, inputs[1:]))
            return sides[-1]

        results = cond(inputs[0], lambda: side(op.then), lambda: side(op.otherwise))
        return [a if a is b else result for a, b, result in zip(sides[0], sides[-1], results)]

    def visit_loop(self, op: Loop, inputs: Sequence[Value]) -> Sequence[Value]:
        """A carry that the body passes on unchanged is replaced by its initial value."""
        carries, _, captures = op.split(inputs)
        fixed = [param is result for param, result in zip(op.body.params[1 : 1 + op.carries], op.body.results)]

        def current(values: Sequence[Value]) -> list[Value]:
            return [first if same else value for first, value, same in zip(carries, values, fixed)]

        def body(index: Value, values: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
            self._ranges.count_up_to(index, None if op.length is None else self.size(op.length))
            return self.run(op.body, [index, *current(values), *rows, *captures])

        extent, *results = op.retrace(body, inputs, self)
        return [extent, *current(results), *results[op.carries :]]


class Rearrange(Simplify):
    """A pass that first puts stand-ins for groups of nodes into regions, and then emits what each stands for."""

    def __init__(self, regions: dict[Region, Region]) -> None:
        super().__init__()
        self._regions = regions

    @classmethod
    def apply(cls, with_stand_ins: Callable[[Region], Region | None], program: Region) -> Region:
        regions = [program, *(region for node in program.walk() for region in node.op.regions)]
        changed = {region: found for region in regions if (found := with_stand_ins(region)) is not None}
        return cls(changed).simplified(program) if changed else program

    def run(self, region: Region, args: Sequence[Value]) -> list[Value]:
        return super().run(self._regions.get(region, region), args)


def simplify(program: Region) -> Region:
    return Simplify().simplified(program)
