"""Parts of a gradient, computed by forward sweeps.

Where a function treats each row of an [N, d] input alone, column j of its gradient comes from its derivative along
coordinate j of every row. Such derivatives nest cheaply: each order shares the lower ones, and a mixed one is computed
once. A biharmonic residual takes 13 passes over its network, where nested reverse sweeps take 36.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.forward import push
from jitgraph.ir.autodiff.reverse import sweep
from jitgraph.ir.autodiff.tape import earliest, search
from jitgraph.ir.axes import Place, RowPlace, Rows, own_axis
from jitgraph.ir.builder import Builder, context, located, setting
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Value, scalar
from jitgraph.ir.op import Op
from jitgraph.ir.ops.gradient import Question
from jitgraph.ir.ops.maybe import dense
from jitgraph.ir.ops.windows import Window
from jitgraph.ir.types import BOOL, FLOAT32, replace_axis
from jitgraph.passes.cse import Cse
from jitgraph.passes.rules.constants import number_of

Task: TypeAlias = Generator["Task", Any, Value | None]  # yields the tasks whose results it needs


class Direction(NamedTuple):
    x: Value
    position: tuple[Dim | None, ...]  # None on an axis of rows: every position at once


class OverBudget(Exception):
    """The tangents so far have cost more than the reverse sweeps that they were to replace."""


def _run(task: Task) -> Value | None:
    """Recursion as deep as the network, without Python's limit."""
    stack, result = [task], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return result


def has_steep_slope(node: Node, moving: Sequence[bool]) -> bool:
    """Whether finite operands may give it an infinite derivative by the `moving` ones."""
    if node.op.regions:
        body = (inner for region in node.op.regions for inner in region.nodes)
        return any(has_steep_slope(inner, [x.dtype.kind in "fc" for x in inner.inputs]) for inner in body)
    types = [x.type for x in node.inputs]
    return node.op.differentiable and any(moving) and not node.op.has_finite_slopes(types, moving)


class Tangents:
    """The derivatives of values along directions, each emitted once. Their inputs must not depend on each other."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._known: weakref.WeakKeyDictionary[Builder, dict[tuple[Value, int], Value | None]]
        self._known = weakref.WeakKeyDictionary()
        self._directions: list[Direction] = []
        self._origins: dict[Value, tuple[Value, tuple[int, ...]]] = {}  # by derivative: of what, and along what
        self._reordered: set[tuple[Value, int]] = set()
        self._cse = Cse()
        self._unchecked: weakref.WeakKeyDictionary[Builder, list[Value]] = weakref.WeakKeyDictionary()

    def window(self, question: Question, window: Window, rows: Sequence[int]) -> Value | None:
        """That part of the gradient, which is whole along the axes `rows`; None if it cannot be had this way."""
        x = question.x
        spans = [
            [None] if axis in rows else [start + step * offset for offset in range(dims.estimate(size))]
            for axis, (start, size, step) in enumerate(zip(window.starts, window.sizes, window.steps))
        ]
        with self._emitting():
            ends = _ends(question, rows)
            parts = [self._element(ends, Direction(x, position), rows) for position in itertools.product(*spans)]
        if not all(parts):
            return None
        joined = list(filter(None, parts))
        for axis in reversed(range(x.rank)):
            count = len(spans[axis])
            joined = [ops.concat(joined[at : at + count], axis) for at in range(0, len(joined), count)]
        return joined[0]

    def check_slopes(self, error: type[Exception]) -> None:
        """Make the program raise `error` if a slope that the tangents so far have passed is not finite."""
        scope = context.builder
        assert scope is not None
        tangents = self._unchecked.pop(scope, [])
        while (scope := scope.parent) is not None:
            tangents += self._unchecked.get(scope, [])
        with setting(grad_enabled=False):
            if spoilt := [ops.cast(ops.reduce_sum(x - x), FLOAT32) for x in tangents]:
                ops.check(functools.reduce(ops.add, spoilt) <= 0, error, "a slope in a higher derivative is not finite")

    @contextmanager
    def _emitting(self) -> Iterator[None]:
        builder = context.builder
        assert builder is not None
        start, rewrite, builder.rewrite = len(builder.nodes), builder.rewrite, self._shared
        try:
            with setting(grad_enabled=True, is_rerun=True):
                yield
        finally:
            builder.rewrite = rewrite
        self._budget -= sum(node.cost for node in builder.nodes[start:])
        if self._budget < 0:
            raise OverBudget

    def _shared(self, builder: Builder, op: Op, inputs: Sequence[Value]) -> Sequence[Value]:
        # A rule that sweeps by itself tells its variables apart by their `identity`.
        return builder.append(op, inputs) if op is ops.identity else self._cse(builder, op, inputs)

    def _element(self, ends: Sequence[_End], direction: Direction, rows: Sequence[int]) -> Value | None:
        if direction not in self._directions:
            self._directions.append(direction)
        x, number, terms = direction.x, self._directions.index(direction), []
        for value, grad, axes in ends:
            if (tangent := _run(self._along(value, number))) is not None:
                others = [axis for axis in range(value.rank) if axis not in axes]
                total = tangent if _is_ones(grad) else grad * tangent
                total = ops.reduce_sum(total, [axis for axis in others if value.shape[axis] != 1], True)
                total = total if axes == sorted(axes) else ops.permute(total, [*axes, *others])
                terms.append(ops.cast(ops.reshape(total, _over(rows, x)), x.dtype))
        return functools.reduce(ops.add, terms) if terms else None

    def _along(self, value: Value, number: int) -> Task:
        key, builder = (value, number), context.builder
        assert builder is not None
        known = self._known.setdefault(builder, {})
        scope: Builder | None = builder
        while scope is not None:
            if key in (outer := self._known.get(scope, {})):
                return outer[key]
            scope = scope.parent
        direction, node, result = self._directions[number], value.node, None
        base, path = self._origins.get(value, (value, ()))
        if value is direction.x:
            result = _unit(direction)
        elif path and number < path[-1] and key not in self._reordered:
            # Derivatives commute, so take them in one fixed order, and each mixed one is computed once.
            self._reordered.add(key)
            result = base
            for step in sorted([*path, number]):
                result = None if result is None else (yield self._along(result, step))
        elif node and value.requires_grad and not value.is_leaf and node.order >= earliest([direction.x]):
            given = []
            for source in node.inputs:
                given.append((yield self._along(source, number)))
            with located(node.location):
                outputs = node.outputs
                found = push(node, outputs, given)
            if has_steep_slope(node, [tangent is not None for tangent in given]):
                self._unchecked.setdefault(builder, []).extend(filter(None, found))
            for out, tangent in zip(outputs, found):
                if out is not direction.x:
                    known[out, number] = tangent
            if (result := found[value.index]) is not None:
                self._origins.setdefault(result, (base, (*path, number)))
        known[key] = result
        return result


def _is_ones(value: Value) -> bool:
    while value.node is not None and (value.node.op.is_view or value.node.op is ops.identity):
        value = value.node.inputs[0]
    return bool(number_of(value) == 1)


def _over(rows: Sequence[int], x: Value) -> dims.Shape:
    return tuple(size if axis in rows else 1 for axis, size in enumerate(x.shape))


def _unit(direction: Direction) -> Value:
    x, hot = direction.x, scalar(True, BOOL)
    for axis, position in enumerate(direction.position):
        size = x.shape[axis]
        if isinstance(position, int) and isinstance(size, int):
            along = ops.constant(np.arange(size) == position)
        elif position is not None:
            along = ops.equal(ops.Iota(size)(), ops.dim_value(position))
        else:
            continue
        hot = hot & ops.reshape(along, replace_axis((1,) * x.rank, axis, size))
    return ops.broadcast_to(ops.cast(hot, x.dtype), x.shape)


class _End(NamedTuple):
    """A last value in which the rows are apart. What follows, such as their sum, is left to a reverse sweep."""

    value: Value
    grad: Value
    axes: list[int]  # its axis for each axis of rows


def path_of(question: Question) -> list[Node]:
    """The nodes that the gradient may pass, in order."""
    x, outputs = question.x, [y for y, _ in question.seeds if y.requires_grad]
    return sorted(search(outputs, earliest([x]), lambda value: value is not x), key=lambda node: node.order)


def _ends(question: Question, rows: Sequence[int]) -> list[_End]:
    if not rows:
        return [_End(y, grad, []) for y, grad in question.seeds]
    x, nodes = question.x, path_of(question)
    found: list[dict[Value, RowPlace]] = [{x: Place(axis)} for axis in rows]
    for axis, places in zip(rows, found):
        follow = Rows(x.shape[axis])
        for node in nodes:
            through = follow.through(node, [places.get(value) for value in node.inputs])
            places.update((out, place) for out, place in zip(node.outputs, through) if out is not x and not out.is_leaf)

    def axes_of(value: Value) -> list[int]:
        axes = (own_axis(places.get(value), value, x.shape[axis]) for axis, places in zip(rows, found))
        return list(dict.fromkeys(axis for axis in axes if axis is not None))

    grads = sweep(question.seeds, lambda v: len(axes_of(v)) == len(rows), since=earliest([x]), stop_at_targets=True)
    return [_End(value, dense(grad), axes_of(value)) for value, grad in grads.items()]
