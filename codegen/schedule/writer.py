"""Collects the steps of one block, one statement to a kernel."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from jitgraph.codegen.schedule.buffers import Buffer, Origin
from jitgraph.codegen.schedule.dataflow import Access, Guard, Statement, Step, View, Writer
from jitgraph.codegen.schedule.steps import Kernel, Move, Require
from jitgraph.codegen.schedule.views import common_loops, fresh, whole
from jitgraph.ir import dims
from jitgraph.ir.dims import Dim, Shape
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.types import Array, DType, TensorType

S = TypeVar("S", bound=Step)

_LONG_LOOP = 16


class BlockWriter:
    def __init__(self, places: dict[Value, View], symbols: set[dims.Symbol]) -> None:
        self.places = places
        self.symbols = symbols  # those bound so far
        self.steps: list[Step] = []
        self.node: Node | None = None
        self._barrier: Step | None = None
        self._copies: dict[object, View] = {}
        self._required: set[Dim] = set()

    def add(self, step: S, sizes: Iterable[Dim] = ()) -> S:
        """A step that involves run-time sizes stays behind the checks that vouch for them."""
        views = [*step.inputs, *step.outputs]
        if self._barrier and not all(isinstance(n, int) for part in (sizes, *map(View.sizes, views)) for n in part):
            step.after[self._barrier] = None
        for view in step.inputs:
            mark_escaping(view)
        self.steps.append(step)
        return step

    def add_barrier(self, step: S) -> S:
        """Checks, effects, control flow and whatever binds a size keep their order."""
        self.add(step)
        if self._barrier:
            step.after[self._barrier] = None
        self._barrier = step
        return step

    def require(self, margins: Iterable[Dim], message: str, *shapes: Shape) -> None:
        doubtful = [margin for margin in margins if margin not in self._required and not dims.at_most(0, margin)]
        if doubtful and self.node:
            self._required.update(doubtful)
            self.add_barrier(Require(self.node, doubtful, message, shapes))

    def destination(self, value: Value) -> View:
        place = self.places.get(value)
        return place if place and dims.symbols(place.sizes()) <= self.symbols else fresh(value.type)

    def strided_destination(self, value: Value) -> View:
        place = self.destination(value)
        return place if place.is_strided else fresh(value.type)

    def dense_destination(self, value: Value) -> View:
        place = self.destination(value)
        return place if place.is_dense else fresh(value.type)

    def compute(
        self,
        op: Any,
        reads: Sequence[View],
        write: View,
        *,
        alone: bool = False,
        indexed: tuple[Dim, Dim] | None = None,
    ) -> View:
        """Add a statement over equally shaped views. `indexed` describes the axis that a gather took from the first."""
        if write.is_empty:
            return write
        views = [write, *reads]
        if all(view.is_strided for view in views):
            sizes = tuple(axis[0].size for axis in write.axes if axis)
            strides = [tuple(axis[0].stride for axis in view.axes if axis) for view in views]
        else:
            loops = common_loops(views)
            split = [] if loops is None else [view.reshaped(loops) for view in views]
            if loops is None or not all(view and view.is_strided for view in split):
                return self._compute_apart(op, reads, write, alone, indexed)
            sizes, strides = loops, [view.strides for view in split if view]
        target, *sources = (Access(view.buffer, view.offset, s, view.writers) for view, s in zip(views, strides))
        sources[0].indexed, sources[0].is_guarded = indexed, isinstance(op, Guard)
        kernel = Kernel(sizes, alone)
        statement = Statement(len(self.steps), self.node, op, sources, target, kernel)
        kernel.statements.append(statement)
        kernel.reduces, kernel.contiguous = statement.is_reduction, _contiguous(sizes, strides)
        for source in sources:
            for writer in source.writers:
                if isinstance(writer, Statement):
                    writer.readers.append((statement, source))
        self.add(kernel, (size for view in views for size in view.sizes()))
        return write.written_by(statement)

    def _compute_apart(
        self, op: Any, reads: Sequence[View], write: View, alone: bool, indexed: tuple[Dim, Dim] | None
    ) -> View:
        """The views split some axis in ways that no one set of loops follows."""
        assert sum(not view.is_strided for view in (write, *reads)) > 1, "one view can always be followed"
        return self.compute(op, [self.strided(read) for read in reads], write, alone=alone, indexed=indexed)

    def copy(self, source: View, target: View, after: Sequence[Writer] = (), alone: bool = False) -> View:
        if source.is_at(target) or target.is_empty:
            return source if source.is_at(target) else target
        result = self.compute(None, [source], target, alone=alone)
        self.steps[-1].after.update((writer.step, None) for writer in after)
        return result

    def move(self, source: View, target: View) -> View:
        """A copy that may turn out to be free, and that fuses with nothing."""
        if source.is_at(target) or target.is_empty or not (source.is_whole and target.is_whole):
            return self.copy(source, target, alone=not source.is_at(target))
        return target.written_by(self.add(Move(self.node, [source], [target])))

    def own(self, view: View) -> View:
        """A dense copy, made once."""
        key = view[:3], view.writers
        if key not in self._copies:
            self._copies[key] = self.copy(view, fresh(view.type))
        return self._copies[key]

    def strided(self, view: View) -> View:
        return view if view.is_strided else self.own(view)

    def in_memory(self, view: View) -> View:
        return self.own(view) if view.buffer.origin is Origin.INDEX else self.strided(view)

    def dense(self, view: View) -> View:
        return self.in_memory(view) if view.is_dense else self.own(view)


def _contiguous(sizes: Shape, strides: Sequence[Sequence[Dim]]) -> frozenset[int]:
    axes = {own.index(1) for own in strides if 1 in own and 0 not in own}
    return frozenset(axis for axis in axes if dims.estimate(sizes[axis]) >= _LONG_LOOP)


def mark_escaping(view: View) -> None:
    for writer in view.writers:
        if isinstance(writer, Statement):
            writer.escapes = True


def constant(data: Array) -> View:
    if data.size and not any(data.strides):
        return constant(np.array(data.flat[0])).broadcast(data.shape) if data.ndim else _stored(data)
    return _stored(data)


def _stored(data: Array) -> View:
    return whole(Buffer(TensorType(data.dtype, data.shape), Origin.CONSTANT, data))


def filled(shape: Shape, number: float, dtype: DType) -> View:
    return constant(np.array(number, dtype)).broadcast(shape)


def counting(shape: Shape, dtype: DType, start: Dim = 0) -> View:
    """start, start + 1, ... in row-major order."""
    return whole(Buffer(TensorType(dtype, shape), Origin.INDEX))._replace(offset=start)
