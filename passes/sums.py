"""A loop that adds up a linear function of what each trip computes applies that function once, to the sum.

So a Laplacian needs one second-order sweep for all its coordinates. It reassociates, as a matrix product does.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops.cond import cond
from jitgraph.ir.ops.loop import Loop, loop
from jitgraph.ir.ops.regions import inner_symbols, used_symbols
from jitgraph.ir.types import FLOAT32, FLOAT64
from jitgraph.passes.hoist import needs_sizes_checked
from jitgraph.passes.simplify import Simplify


class _Tail:
    """The end of a loop's body that is linear in what differs between trips, and that only sums read."""

    def __init__(self, op: Loop, node: Node) -> None:
        body, local = op.body, op.varying(node.inputs) | inner_symbols(op.body)
        self.fixed, self.fixed_nodes = set(op.split(body.params[1:])[2]), []
        users = body.uses()
        for inner in body.nodes:
            is_pure = not (
                inner.must_run or inner.op.regions or inner.op.symbols() or isinstance(inner.op, ops.BindDim)
            )
            is_pure = is_pure and not needs_sizes_checked(inner)
            if is_pure and self.fixed.issuperset(inner.inputs) and not used_symbols(inner) & local:
                self.fixed_nodes.append(inner)
                self.fixed.update(inner.outputs)
        self.sums: dict[int, tuple[Node, Value]] = {}  # by carry: the addition, and its term
        for carry, (param, result) in enumerate(zip(body.params[1 : 1 + op.carries], body.results)):
            if (add := result.node) and add.op is ops.add and users.get(param) == [add] and users[result] == [None]:
                if param.dtype in (FLOAT32, FLOAT64) and not dims.symbols(param.shape) & local:
                    self.sums[carry] = add, add.inputs[add.inputs[0] is param]
        linear: set[Node | None] = {add for add, _ in self.sums.values()}
        for inner in reversed(body.nodes):
            moving = [x not in self.fixed for x in inner.inputs]
            if len(inner.outputs) == 1 and any(moving) and linear.issuperset(users.get(inner.outputs[0], [None])):
                if inner.op.is_linear_in(inner.inputs, moving) and not used_symbols(inner) & local:
                    linear.add(inner)
        # Only what follows a product is worth the accumulators that its other operands then need.
        self.nodes, self._made = [], set[Value]()
        for inner in body.nodes:
            if inner in linear and all(inner is not add for add, _ in self.sums.values()):
                if self._saves(inner) or not self._made.isdisjoint(inner.inputs):
                    self.nodes.append(inner)
                    self._made.update(inner.outputs)
        self.sums = {carry: pair for carry, pair in self.sums.items() if pair[1] in self._made}
        read = (x for inner in self.nodes for x in inner.inputs)
        self.terms = list(dict.fromkeys(x for x in read if x not in self._made and x not in self.fixed))

    def _saves(self, node: Node) -> bool:
        accumulated = sum(ops.add.cost([x.type], [x.type]) for x in node.inputs if x not in self.fixed)
        return node.op.is_expensive and node.cost >= 2 * accumulated

    @property
    def pays(self) -> bool:
        return sum(node.cost for node in self.nodes) > 2 * sum(ops.add.cost([x.type], [x.type]) for x in self.terms)


def _tail(node: Node) -> _Tail | None:
    if not isinstance(op := node.op, Loop) or op.length is None or not dims.at_most(2, op.length):
        return None
    return tail if (tail := _Tail(op, node)).pays else None


class _SumFirst(Simplify):
    def __init__(self, tails: dict[Node, _Tail]) -> None:
        super().__init__()
        self._tails = tails

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if (tail := self._tails.get(node)) is None or not isinstance(op := node.op, Loop) or op.length is None:
            return super().visit(node, inputs)
        (carries, scanned, captures), body, length = op.split(inputs), op.body, self.size(op.length)
        gone = {*tail.nodes, *(add for add, _ in tail.sums.values())}
        following = [body.params[1 + at] if at in tail.sums else x for at, x in enumerate(body.results)]
        costly = [out for inner in tail.fixed_nodes if inner.op.is_expensive for out in inner.outputs]
        captured = list(op.split(body.params[1:])[2])
        once = self.run(Region(captured, tail.fixed_nodes, costly), captures)
        nodes = [inner for inner in body.nodes if inner not in gone and set(costly).isdisjoint(inner.outputs)]
        rest = Region([*body.params, *costly], nodes, [*tail.terms, *following])
        count = len(tail.terms)

        def trip(index: Value, state: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
            results = self.run(rest, [index, *state[count:], *rows, *captures, *once])
            return [*map(ops.add, state[:count], results[:count]), *results[count:]]

        zeros = [ops.full(map(self.size, x.shape), 0, x.dtype) for x in tail.terms]
        extent, *results = loop(trip, [*zeros, *carries], scanned, length, op.reverse, op.role)
        totals = [term for _, term in tail.sums.values()]
        after = Region([*captured, *tail.terms], [*tail.fixed_nodes, *tail.nodes], totals)
        finals = results[count:]
        added = self.run(after, [*captures, *results[:count]])
        sums = {carry: carries[carry] + total for carry, total in zip(tail.sums, added)}
        for carry, total in zip(sums, self._if_finite(sums, op, inputs)):
            finals[carry] = total
        return [extent, *finals]

    def _if_finite(self, sums: dict[int, Value], op: Loop, inputs: Sequence[Value]) -> Sequence[Value]:
        """A sum of the terms may overflow, or hide the signs that an infinity meets. Then the loop runs as written."""

        def as_written() -> list[Value]:
            _, *finals = self.visit_loop(op, inputs)
            return [finals[carry] for carry in sums]

        if any(x.op.has_effect and not (x.op.regions or isinstance(x.op, ops.Check)) for x in op.body.walk()):
            return list(sums.values())  # it must not run twice
        flags = (ops.reduce_any(ops.not_equal(x - x, ops.like(x, 0))) for x in sums.values())
        return cond(functools.reduce(ops.or_, flags), as_written, lambda: list(sums.values()))


def sum_trips_first(program: Region) -> Region:
    tails = {node: tail for node in program.walk() if (tail := _tail(node)) is not None}
    return _SumFirst(tails).simplified(program) if tails else program
