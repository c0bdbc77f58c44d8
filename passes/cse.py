"""Common subexpression elimination, as nodes are added."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence

from jitgraph.ir import ops
from jitgraph.ir.builder import Builder, context
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Op
from jitgraph.ir.replay import Replay

_COMMUTATIVE = {ops.add, ops.mul, ops.and_, ops.or_, ops.xor, ops.equal, ops.not_equal}


class Cse:
    """A `Rewrite` that reuses an equal node of this region or of one around it."""

    def __init__(self) -> None:
        self._tables: weakref.WeakKeyDictionary[Builder, dict[Hashable, Sequence[Value]]] = weakref.WeakKeyDictionary()

    def __call__(self, builder: Builder, op: Op, inputs: Sequence[Value]) -> Sequence[Value]:
        if op.has_effect and not isinstance(op, ops.Check):  # a check that has passed would pass again
            return builder.append(op, inputs)
        key = op, frozenset(inputs) if op in _COMMUTATIVE else tuple(inputs), context.grad_enabled
        table = self._tables.setdefault(builder, {})
        found, scope = table.get(key), builder.parent
        # Each region gets its own constants and broadcasts, which cost nothing where they are used.
        while found is None and scope is not None and inputs and not isinstance(op, ops.Broadcast):
            found, scope = self._tables.get(scope, {}).get(key), scope.parent
        if found is None or (op.may_raise and not context.is_rerun and found and found[0].node.is_rerun):  # type: ignore[union-attr]
            found = table[key] = builder.append(op, inputs)
        return found


class _KeepingLinks(Replay):
    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        outputs = super().visit(node, inputs)
        if node.is_link and outputs[0].node:
            outputs[0].node.is_link = True
        return outputs


def cse(program: Region) -> Region:
    """Keeps derivatives, provided that no value has hooks."""
    return _KeepingLinks().rebuild(program, Cse())
