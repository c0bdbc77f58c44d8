"""Merges the terms of a sum that go through the same linear map: `a @ w + b @ w` becomes `(a + b) @ w`.

Tangents of the highest order all go through one chain of such maps. So the derivatives that a residual adds up, as in
`u_t - 0.1 * (u_xx + u_yy)`, take one pass over the network between them, and their gradient one more.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jitgraph.ir import ops
from jitgraph.ir.builder import located
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.replay import Replay
from jitgraph.passes.rules.constants import number_of

Terms = dict[Value, float]  # each with its coefficient; they have equally many elements
_Key = tuple[tuple[Value, float], ...]

_DEEPEST = 100  # maps in a row


def _linear_parts(node: Node) -> list[tuple[Value, float]] | None:
    """The node's result as a combination of its operands, if it is one."""
    op, inputs = node.op, node.inputs
    parts: list[tuple[Value, float]] = []
    if op in (ops.add, ops.sub):
        parts = [(inputs[0], 1), (inputs[1], 1 if op is ops.add else -1)]
    elif op in (ops.identity, ops.neg) or isinstance(op, ops.Reshape):
        parts = [(inputs[0], -1 if op is ops.neg else 1)]
    elif op is ops.mul:
        parts = [(x, number) for x, other in (inputs, inputs[::-1]) if (number := number_of(other))][:1]
    out = node.outputs[0] if parts else None
    return parts if out and out.dtype.kind == "f" and all(x.type.size == out.type.size for x, _ in parts) else None


class _Entry(NamedTuple):
    """A term: `value`, or what its node gives with a combination in that `place` among its operands."""

    value: Value
    weight: float
    place: int = 0
    operand: _Key | None = None


class _Sum:
    """One sum, and the nodes that nothing else needs."""

    def __init__(self, root: Node, region: Region, users: dict[Value, list[Node | None]]) -> None:
        self.root, self._own = root, set[Node | None]([root])
        for node in reversed(region.nodes[: region.nodes.index(root)]):
            if len(node.outputs) == 1 and self._own.issuperset(users.get(node.outputs[0], [None])):
                if node.frozen == root.frozen and not node.op.regions and not node.op.symbols():
                    self._own.add(node)
        self._plans: dict[_Key, list[_Entry]] = {}
        self.merges_products = False
        self._whole = self._plan({root.outputs[0]: 1}, 0)

    @property
    def keeps_range(self) -> bool:
        """Whether the coefficients, which are now ratios of those written, are far from overflow and underflow."""
        limit = math.sqrt(np.finfo(self.root.outputs[0].dtype).max)
        weights = [self._whole[1], *(entry.weight for entries in self._plans.values() for entry in entries)]
        return all(1 / limit <= abs(weight) <= limit for weight in weights if weight)

    def _flat(self, terms: Terms) -> Terms:
        flat: Terms = {}
        pending = dict(terms)
        while pending:
            value = max(pending, key=lambda value: value.node.order if value.node else -1)
            weight = pending.pop(value)
            if value.node in self._own and value.node and (parts := _linear_parts(value.node)) is not None:
                for part, factor in parts:
                    pending[part] = pending.get(part, 0) + weight * factor
            else:
                flat[value] = weight
        return flat

    def _plan(self, terms: Terms, depth: int) -> tuple[_Key, float]:
        """The combination that `terms` are a multiple of, and that multiple. Equal ones are computed once."""
        flat = self._flat(terms)
        scale = next((weight for weight in flat.values() if weight), 1)
        flat = {value: weight / scale for value, weight in flat.items()}
        if (key := tuple(flat.items())) in self._plans:
            return key, scale
        maps: dict[Hashable, list[tuple[Node, int]]] = {}
        for node in (value.node for value in flat if value.node and value.node in self._own and depth < _DEEPEST):
            for place, x in enumerate(node.inputs):
                if node.op.is_linear_in(node.inputs, [other == place for other in range(len(node.inputs))]):
                    others = (*node.inputs[:place], *node.inputs[place + 1 :])
                    maps.setdefault((node.op, node.op is ops.mul or place, others, x.type), []).append((node, place))
        entries = self._plans[key] = []
        for members in maps.values():
            if len(left := {node: place for node, place in members if node.outputs[0] in flat}) > 1:
                inner: Terms = {}
                for node, place in left.items():
                    inner[node.inputs[place]] = inner.get(node.inputs[place], 0) + flat.pop(node.outputs[0])
                operand, weight = self._plan(inner, depth + 1)
                entries.append(_Entry(node.outputs[0], weight, place, operand))
                self.merges_products |= node.op.is_expensive
        entries += itertools.starmap(_Entry, flat.items())
        return key, scale

    def emit(self, replay: Replay, copies: dict[Value, Value]) -> Value:
        @functools.cache
        def total(key: _Key) -> Value:
            shape, by_weight = tuple(map(replay.size, key[0][0].shape)), dict[float, list[Value]]()
            for entry in self._plans[key]:
                by_weight.setdefault(entry.weight, []).append(ops.reshape(term(entry), shape))
            sums = ((weight, functools.reduce(ops.add, parts)) for weight, parts in by_weight.items())
            return functools.reduce(ops.add, [x if weight == 1 else x * weight for weight, x in sums])

        def term(entry: _Entry) -> Value:
            if entry.operand is None or (node := entry.value.node) is None:
                return copies[entry.value]
            inputs = [copies[x] for x in node.inputs]
            inputs[entry.place] = ops.reshape(total(entry.operand), inputs[entry.place].shape)
            with located(node.location):
                return node.op.replay(inputs, replay)[0]

        key, scale = self._whole
        return ops.reshape(total(key) * scale, map(replay.size, self.root.outputs[0].shape))


class MergeTerms(Replay):
    """Looks at the sums of several of the `terms`. It keeps derivatives."""

    def __init__(self, region: Region, terms: Iterable[Value]) -> None:
        super().__init__()
        users = region.uses()

        def is_outermost(node: Node) -> bool:
            (out,) = node.outputs
            readers = users.get(out, [])
            return len(readers) > 1 or not all(r and _linear_parts(r) and is_inside_a_sum(r) for r in readers)

        def is_inside_a_sum(node: Node) -> bool:
            return node.op in (ops.add, ops.sub) or not is_outermost(node)

        counts = dict.fromkeys(terms, 1)
        for node in region.nodes:
            if not counts.keys().isdisjoint(node.inputs) and (parts := _linear_parts(node)):
                counts[node.outputs[0]] = sum(counts.get(x, 0) for x, _ in parts)
        roots = [node for node in region.nodes if node.op in (ops.add, ops.sub) and counts.get(node.outputs[0], 0) > 1]
        sums = (_Sum(root, region, users) for root in roots if is_outermost(root))
        self.sums = {found.root: found for found in sums if found.merges_products and found.keeps_range}
        self._copies: dict[Value, Value] = {}

    def bind(self, values: dict[Value, Value], olds: Sequence[Value], news: Sequence[Value]) -> None:
        super().bind(values, olds, news)
        self._copies.update(zip(olds, news))

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        return [self.sums[node].emit(self, self._copies)] if node in self.sums else super().visit(node, inputs)
