"""Whether an infinite slope spoils as much of a higher derivative in reverse sweeps as in forward ones.

A forward sweep multiplies the slopes of the other columns by 0, so one that is infinite makes the whole row NaN. Nested
reverse sweeps do the same only if that slope, or the gradient that it scales, depends on every column. That holds in
`net(x.sqrt())`, and not in `net(x) + x.sqrt().sum(1)`. Conversely, only reverse sweeps multiply by 0 the slope of an
element that a `where` or a slice leaves out.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jitgraph.ir import dims, ops
from jitgraph.ir.composites.definition import Composite, decomposition
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.ops.gradient import Question
from jitgraph.passes.tangents import has_steep_slope, path_of


@dataclass(eq=False)
class _Reach:
    """Which columns of the input a value depends on."""

    apart: frozenset[int] | None  # along these axes, from the end, its elements together depend on all; None if unsure
    spreads: bool = False  # the gradient of each element depends on all
    is_masked: bool = False  # some element may not go into the result, and then spoils only reverse sweeps

    @property
    def is_full(self) -> bool:
        return self.apart == frozenset()


class _Step(NamedTuple):
    node: Node
    operands: list[_Reach | None]
    results: list[_Reach]
    is_steep: bool


def _is_choice(node: Node) -> bool:
    """Whether the data decide which operands get a gradient, so that it may stop a NaN."""
    op = node.op
    return op in (ops.where, ops.maximum, ops.minimum) or (isinstance(op, ops.Reduce) and op.kind in ("max", "min"))


def _reads_all(node: Node) -> bool:
    """Whether each element of each operand goes into the result."""
    kinds = ops.Reshape | ops.Permute | ops.Broadcast | ops.Concat | ops.Reduce | ops.MatMul
    return not _is_choice(node) and (node.op.is_elementwise or isinstance(node.op, kinds))


def _is_curved(node: Node, operands: Sequence[_Reach | None]) -> bool:
    """Whether its slopes are functions of its operands, as those of a linear map are not."""
    op, moving = node.op, [x is not None for x in operands]
    if isinstance(op, ops.Elementwise):
        return op.reads != "nothing" and op is not ops.abs and not op.is_linear_in(node.inputs, moving)
    return not (op.regions or op.is_linear or isinstance(op, ops.Reduce) or op.is_linear_in(node.inputs, moving))


class _Path:
    def __init__(self, x: Value, rows: Collection[int]) -> None:
        self._rows = dims.product(x.shape[axis] for axis in rows)
        self._leading = x.shape[0] if 0 in rows else None
        self.steps: list[_Step] = []

    def follow(self, nodes: Sequence[Node], found: dict[Value, _Reach], may_be_steep: bool = True) -> None:
        for node in nodes:
            operands = [found.get(x) for x in node.inputs]
            if not any(operands) or not node.op.differentiable:
                continue
            is_steep = may_be_steep and has_steep_slope(node, [x is not None for x in operands])
            if isinstance(node.op, Composite):
                body = decomposition(node.op, tuple(x.type for x in node.inputs))
                inner = {param: x for param, x in zip(body.params, operands) if x}
                self.follow(body.nodes, inner, is_steep)
                found.update((out, inner[y]) for out, y in zip(node.outputs, body.results) if y in inner)
                continue
            results = {out: self._result(node, operands, out) for out in node.outputs if out.dtype.kind in "fc"}
            found.update(results)
            self.steps.append(_Step(node, operands, list(results.values()), is_steep))

    def _result(self, node: Node, operands: Sequence[_Reach | None], out: Value) -> _Reach:
        if _is_choice(node):
            return _Reach(None)
        known = [(place, x.apart) for place, x in enumerate(operands) if x and x.apart is not None]
        if _reads_all(node):
            options = [self._moved(node, place, apart) for place, apart in known]
            if isinstance(node.op, ops.Concat) and not all(x and x.is_full for x in operands):
                options = [apart | {node.op.axis - out.rank} for apart in options]
            return _Reach(min(options, key=len, default=None))
        is_full = all(x.is_full for x in operands if x)
        is_one_a_row = bool(known) and _is_curved(node, operands) and out.type.size == self._rows
        return _Reach(frozenset() if is_full or is_one_a_row else None)

    def _moved(self, node: Node, place: int, apart: frozenset[int]) -> frozenset[int]:
        op, old, new = node.op, node.inputs[place].shape, node.outputs[0].shape
        if isinstance(op, ops.Reduce):
            return apart - {axis - len(old) for axis in op.axes}
        if isinstance(op, ops.Permute):
            return frozenset(at - len(new) for at, axis in enumerate(op.perm) if axis - len(old) in apart)
        if isinstance(op, ops.MatMul):
            return apart - {-2 if place else -1}
        if isinstance(op, ops.Reshape):
            same = next((k for k, (a, b) in enumerate(zip(old[::-1], new[::-1])) if a != b), min(len(old), len(new)))
            first = -len(new) + (new[:1] == (self._leading,))
            merged = range(first, -same) if any(axis < -same for axis in apart) else ()
            return frozenset(axis for axis in (*merged, *(axis for axis in apart if axis >= -same)) if new[axis] != 1)
        return apart


def spoils_rows_alike(question: Question, rows: Collection[int]) -> bool:
    """Whether any infinite slope on the way surely gives NaN in both sweeps. `rows` are the input's axes of rows."""
    x, path = question.x, _Path(question.x, rows)
    columns = frozenset(axis - x.rank for axis, size in enumerate(x.shape) if axis not in rows and size != 1)
    path.follow(path_of(question), {x: _Reach(columns)})
    for node, operands, results, is_steep in reversed(path.steps):
        is_full, spreads = any(y.is_full for y in results), all(y.spreads for y in results)
        is_masked = any(y.is_masked for y in results)
        if is_steep and (is_masked or not (is_full or spreads)):
            return False
        for place, operand in enumerate(operands):
            if operand is not None:
                is_product = node.op is ops.mul or isinstance(node.op, ops.MatMul) or (node.op is ops.div and not place)
                other = operands[1 - place] if is_product else None
                scaled = bool(other and other.is_full) if is_product else is_full and _is_curved(node, operands)
                operand.spreads |= scaled or (spreads and _reads_all(node))
                operand.is_masked |= is_masked or _is_choice(node) or node.op.reads_part
    return True
