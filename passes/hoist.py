"""Moves work out of loops, where it runs once and at a size that keeps every core busy.

Before the loop go invariants, and products of each trip's own row (a recurrent layer's input projection).
After it go sums of one product per trip (that layer's weight gradients).
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.builder import context
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.ops.regions import inner_symbols, used_symbols
from jitgraph.ir.types import FLOAT16
from jitgraph.passes.rules.constants import is_free, number_of
from jitgraph.passes.simplify import Simplify
from jitgraph.passes.vectorize import batched_op

_MAX_COPIED_VIEW = 2**18  # elements; a larger view is read where it is
_MAX_BATCH = 2**24  # elements kept for all trips together
_MAX_SUNK_DEPTH = 256  # a deeper product is efficient on its own


def _fits(size: Dim, limit: int) -> bool:
    return not isinstance(size, int) or size <= limit


def needs_sizes_checked(node: Node) -> bool:
    """Whether only a check before it may vouch for its operand's sizes, so that it cannot run any earlier."""
    return isinstance(node.op, ops.Window | ops.Reshape) and not all(x.type.is_static for x in node.inputs)


class _Plan:
    """What can leave one loop's body."""

    def __init__(self, op: Loop, operands: Sequence[Value]) -> None:
        self.op = op
        self.carried, self.rows, self.captured = op.split(op.body.params[1:])
        self._varying = op.varying(operands) | inner_symbols(op.body)
        self.invariant_nodes: list[Node] = []
        self.mapped_nodes: list[Node] = []
        self.invariant, self.mapped = set(self.captured), set(self.rows)
        self._positions: set[Dim] = set()  # the symbols that equal the index
        for node in op.body.nodes:
            if self._is_invariant(node):
                self.invariant_nodes.append(node)
                self.invariant.update(node.outputs)
            elif isinstance(node.op, ops.BindDim) and node.inputs[0] is op.body.params[0]:
                self._positions.add(node.outputs[0].shape[0])
            elif op.length is not None and self._is_mapped(node, op.length):
                self.mapped_nodes.append(node)
                self.mapped.update(node.outputs)
        self.terms = self._added_terms() if op.length is not None else {}
        self.sunk = self._find_sums()

    def _is_invariant(self, node: Node) -> bool:
        # The loop may not run at all, and a check in it may be what makes a window or a reshape valid.
        op = node.op
        pure = not (op.has_effect or op.is_host or op.regions or isinstance(op, ops.BindDim) or op.symbols())
        pure = pure and not needs_sizes_checked(node)
        return pure and self.invariant.issuperset(node.inputs) and not used_symbols(node) & self._varying

    def row_axis(self, node: Node, length: Dim) -> int | None:
        """The axis on which `node` takes the index's own entry of an invariant."""
        window, x = node.op, node.inputs[0]
        if isinstance(window, ops.Slice) and x in self.invariant:
            for axis, start in enumerate(window.starts):
                whole = all(
                    a == 0 and n == size
                    for i, (a, n, size) in enumerate(zip(window.starts, window.sizes, x.shape))
                    if i != axis
                )
                if start in self._positions and window.sizes[axis] == 1 and whole and set(window.steps) == {1}:
                    return axis if dims.at_most(length, x.shape[axis]) else None
        return None

    def _is_mapped(self, node: Node, length: Dim) -> bool:
        """Whether the node's results for all trips can be computed at once."""
        if len(node.outputs) != 1 or not node.inputs or not _fits(node.outputs[0].type.size * length, _MAX_BATCH):
            return False
        op, (out,), inputs = node.op, node.outputs, node.inputs
        if dims.symbols(out.shape) & self._varying or not all(x in self.mapped or x in self.invariant for x in inputs):
            return False
        if isinstance(op, ops.MatMul):
            return out.rank == 2 and inputs[0] in self.mapped and inputs[1] in self.invariant
        if isinstance(op, ops.Reshape):
            return inputs[0] in self.mapped and inputs[0].type.size == out.type.size
        if op is ops.add:  # a bias, which the product adds for free
            is_product = inputs[0].node is not None and isinstance(inputs[0].node.op, ops.MatMul)
            return is_product and inputs[0] in self.mapped and inputs[1] in self.invariant
        return self.row_axis(node, length) is not None

    def _added_terms(self) -> dict[int, Value]:
        """For each carry that is only added to, what each trip adds. In float16, each addition's rounding shows."""
        body = self.op.body
        uses = body.use_counts()
        terms = {}
        for carry, (param, result) in enumerate(zip(self.carried, body.results)):
            node = result.node
            if node and node.op is ops.add and param in node.inputs and uses[param] == uses[result] == 1:
                term = node.inputs[node.inputs[0] is param]
                if term.type == param.type and term.dtype != FLOAT16 and not dims.symbols(term.shape) & self._varying:
                    terms[carry] = term
        return terms

    def _find_sums(self) -> dict[int, tuple[Value, Value | None]]:
        """For each carry that only adds up `a @ b`, that (a, b); or the column sums of such a b, (b, None)."""
        sums: dict[int, tuple[Value, Value | None]] = {}
        for carry, term in self.terms.items():
            match _without(ops.Permute, term).node:
                case Node(ops.MatMul(), [a, b]) if a.rank == 2 and not dims.symbols(b.shape) & self._varying:
                    if _fits(b.shape[0], _MAX_SUNK_DEPTH) and self._can_stack(a) and self._can_stack(b):
                        sums[carry] = a, b
        stacked = {_without(ops.Permute, x) for pair in sums.values() for x in pair if x}
        for carry, term in self.terms.items():
            match _without(ops.Reshape, term).node:
                case Node(ops.Reduce("sum", (0,)), [x]) if x in stacked:
                    sums[carry] = x, None
        return sums

    def _can_stack(self, x: Value) -> bool:
        assert self.op.length is not None
        return _fits(x.type.size * self.op.length, _MAX_BATCH)


def _without(kind: type, x: Value) -> Value:
    return x.node.inputs[0] if x.node is not None and isinstance(x.node.op, kind) else x


def _worth_passing(value: Value) -> bool:
    """Whether the loop should take an invariant ready-made, rather than make it again."""
    assert value.node is not None
    return not is_free(value) and (not value.node.op.is_view or _fits(value.type.size, _MAX_COPIED_VIEW))


class _Hoist(Simplify):
    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if not isinstance(op := node.op, Loop):
            return super().visit(node, inputs)
        context.grad_enabled = True
        plan, body = _Plan(op, node.inputs), op.body
        carries, scanned, captures = op.split(inputs)
        invariants = [out for node in plan.invariant_nodes for out in node.outputs]
        computed = self.run(Region(list(plan.captured), plan.invariant_nodes, invariants), captures)
        outside = dict(zip([*plan.captured, *invariants, *plan.rows], [*captures, *computed, *scanned]))
        for node in plan.mapped_nodes:
            outside[node.outputs[0]] = self._for_all_trips(plan, node, outside)

        # Values that become parameters of the body in place of the nodes that made them.
        rows = [node.outputs[0] for node in plan.mapped_nodes if not node.op.is_view]
        passed = [value for value in invariants if _worth_passing(value)]
        removed = {*rows, *passed}
        operands = [_without(ops.Permute, x) for pair in plan.sunk.values() for x in pair if x]
        stacked = list(dict.fromkeys([*body.results[op.carries :], *operands]))
        following = [plan.carried[i] if i in plan.sunk else x for i, x in enumerate(body.results[: op.carries])]
        slim = Region(
            [body.params[0], *plan.carried, *plan.rows, *rows, *plan.captured, *passed],
            [node for node in body.nodes if removed.isdisjoint(node.outputs)],
            [*following, *stacked],
        )
        extra_rows, extra_captures = ([outside[value] for value in values] for values in (rows, passed))
        results = list(
            self.visit_loop(
                dataclasses.replace(op, body=slim, scanned=op.scanned + len(rows)),
                [*carries, *scanned, *extra_rows, *captures, *extra_captures],
            )
        )
        history = dict(zip(stacked, results[1 + op.carries :])) | {x: outside[x] for x in stacked if x in plan.mapped}
        for carry, (a, b) in plan.sunk.items():
            total = _summed(a, b, history)
            if b is not None and _without(ops.Permute, plan.terms[carry]) is not plan.terms[carry]:
                total = ops.transpose(total)
            total = ops.reshape(total, carries[carry].shape)
            results[1 + carry] = total if number_of(carries[carry]) == 0 else carries[carry] + total
        return [*results[: 1 + op.carries], *(history[value] for value in body.results[op.carries :])]

    def _for_all_trips(self, plan: _Plan, node: Node, outside: dict[Value, Value]) -> Value:
        assert plan.op.length is not None
        length, (out,) = self.size(plan.op.length), node.outputs
        shape = (length, *map(self.size, out.shape))
        inputs = [outside[x] for x in node.inputs]
        if (axis := plan.row_axis(node, plan.op.length)) is not None:
            return ops.reshape(ops.move_axis(ops.slice_axis(inputs[0], axis, 0, length), axis, 0), shape)
        if node.op is ops.add and inputs[1].rank <= 1 and inputs[0].shape == shape:  # as part of the one tall product
            return ops.reshape(ops.reshape(inputs[0], (length * shape[1], shape[2])) + inputs[1], shape)
        return batched_op(node.op.sized(self), inputs, [x in plan.mapped for x in node.inputs], length)[0]


def _summed(a: Value, b: Value | None, history: dict[Value, Value]) -> Value:
    """The sum over all trips of `a @ b`, or of a's rows."""

    def all_rows(x: Value, transposed: bool) -> Value:
        source = _without(ops.Permute, x)
        rows = ops.transpose(history[source]) if transposed == (source is x) else history[source]
        return ops.reshape(rows, (rows.shape[0] * rows.shape[1], rows.shape[2]))

    if b is None:
        return ops.reduce_sum(all_rows(a, False), 0)
    return ops.matmul(ops.transpose(all_rows(a, True)), all_rows(b, False))


def hoist(program: Region) -> Region:
    has_loop = any(isinstance(node.op, Loop) for node in program.walk())
    return _Hoist().simplified(program) if has_loop else program
