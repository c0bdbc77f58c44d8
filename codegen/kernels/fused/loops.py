"""Emit a fused kernel's loops. Each value is computed in the outermost loop that it can be.

A kernel with a row makes one pass over the row for each phase: a softmax takes the maximum in the first, sums the
exponentials in the second and divides in the third. Cheap values are recomputed in each pass that needs them, and
expensive ones wait in a temporary.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from jitgraph.codegen.kernels import arithmetic
from jitgraph.codegen.kernels.fused.reductions import Reduction
from jitgraph.codegen.kernels.fused.walk import Point, Walk
from jitgraph.codegen.llvm.emitter import Task
from jitgraph.codegen.llvm.registers import I64, Index, Reg, Type, storage_type
from jitgraph.codegen.schedule.expr import (
    Apply,
    Expr,
    Gather,
    GuardedLoad,
    Literal,
    Load,
    Position,
    Reduce,
    Store,
    Within,
)
from jitgraph.ir.dims import Dim
from jitgraph.ir.types import INT64

_WORTH_KEEPING = 5  # instructions to recompute a value, from which a store and a load are cheaper


class Loops:
    """One task's share of a kernel."""

    def __init__(
        self,
        walk: Walk,
        task: Task,
        pointers: Sequence[Reg],
        reductions: dict[int, Reduction],
        partials: dict[int, Reg],
    ) -> None:
        self.e = walk.e
        self.walk = walk
        self.nest = nest = walk.nest
        self.body = body = nest.body
        self.task = task
        self.pointers = pointers
        self.reductions = reductions
        self.partials = partials
        self.outer_loops = len(body.sizes) - len(body.row) if body.row else 0
        sinks = [index for index, term in enumerate(body.terms) if isinstance(term, Store | Reduce)]
        self.row_sinks = [index for index in sinks if body.terms[index].per_row]
        self.passes: list[list[int]] = [[] for _ in range(max(body.phases) + 1)]
        for index in sinks:
            if not body.terms[index].per_row:
                self.passes[body.phases[index]].append(index)
        self.kept: dict[int, tuple[int, Reg]] = {}  # term to the phase that computes it and where it waits
        self.kept_strides: tuple[Dim, ...] = ()
        self.kept_per_row = 0
        self.squares: dict[Expr, Reg] = {}
        self.stretch: tuple[Index, Index] | None = None
        self.row_in_block: Index = 0
        self.phase = 0
        self.prefetched = self._share_streams()

    def emit(self) -> None:
        if len(self.passes) > 1:
            self._choose_kept()
        for index, partials in self.partials.items():
            self.reductions[index].clear_partials(self.walk, partials)
        self._outer(0, Point())

    # Loops

    def _bounds(self, axis: int) -> tuple[Index, Index]:
        if self.stretch and axis == len(self.body.sizes) - 1:
            return self.stretch
        size = self.walk.sizes[self.body.sizes[axis]]
        if axis != self.nest.split:
            return 0, size
        return self.task.share(size, self.nest.lanes if axis == self.nest.vector else 1)

    def _loop(self, axis: int, point: Point) -> Iterator[Point]:
        return self.walk.loop(axis, point, self._bounds(axis))

    @contextmanager
    def _stretches(self, depth: int) -> Iterator[None]:
        if self.nest.transposes and depth == self.nest.vector:
            size = self.walk.sizes[self.body.sizes[-1]]
            with self.e.loop(0, size, self.nest.lanes) as first:
                self.stretch = first, self.e.minimum(first + self.nest.lanes, size)
                yield
        else:
            yield

    @contextmanager
    def _accumulating(self, sinks: Sequence[int], depth: int, point: Point) -> Iterator[None]:
        opened = [index for index in sinks if index in self.reductions and self.reductions[index].level == depth]
        for index in opened:
            self.reductions[index].open(self.e)
        yield
        for index in opened:
            pointer = self.body.terms[index].pointer
            destination = None if pointer is None else self.pointers[pointer]
            result = self.reductions[index].close(self.walk, point, self.partials.get(index), destination)
            if result is not None:
                point.values[index] = result

    def _outer(self, depth: int, point: Point) -> None:
        if depth < self.outer_loops:
            with self._accumulating(list(self.reductions), depth, point):
                self.phase = 0
                self._hoist([i for i, phase in enumerate(self.body.phases) if phase == 0], depth, point)
                if depth == self.outer_loops - 1 and self.nest.block > 1:
                    self._blocks(depth, point)
                else:
                    for inner in self._loop(depth, point):
                        self._outer(depth + 1, inner)
            return
        for phase, sinks in enumerate(self.passes):
            if sinks:
                self.phase = phase
                self._inner(depth, sinks, point)
        self._finish_row(point)

    def _finish_row(self, point: Point) -> None:
        with self._accumulating(self.row_sinks, self.outer_loops, point):
            for index in self._needed(self.row_sinks, point):
                self._emit(index, point)

    def _blocks(self, axis: int, outside: Point) -> None:
        """The innermost loop over rows, with each pass made over a block of them. Their scalars wait in memory."""
        e, block, (start, stop) = self.e, self.nest.block, self._bounds(axis)
        waiting: dict[int, tuple[Type, Reg]] = {}
        with e.loop(start, stop, block) as first:
            rows = first, e.minimum(first + block, stop)
            for phase, sinks in enumerate(self.passes):
                for point in self.walk.loop(axis, outside, rows):
                    self.phase, self.row_in_block = phase, point.indices[axis] - first
                    point.values.update((i, e.load(*place, self.row_in_block)) for i, place in waiting.items())
                    known = set(point.values)
                    if sinks:
                        self._inner(axis + 1, sinks, point)
                    if phase == len(self.passes) - 1:
                        self._finish_row(point)
                        continue
                    self._hoist([i for i, own in enumerate(self.body.phases) if own <= phase + 1], axis + 1, point)
                    for index, value in point.values.items():
                        if index not in known:
                            waiting[index] = value.type, e.temporary(block * value.type.itemsize, 8)
                            e.store(value, waiting[index][1], self.row_in_block)

    def _inner(self, depth: int, sinks: list[int], point: Point) -> None:
        with self._accumulating(sinks, depth, point):
            needed = self._needed(sinks, point)
            if depth < len(self.body.sizes):
                self._hoist(needed, depth, point)
                if self.stretch and depth == len(self.body.sizes) - 1:
                    self._load_squares(needed, self.stretch, point)
                with self._stretches(depth):
                    for inner in self._loop(depth, point):
                        self._inner(depth + 1, sinks, inner)
            else:
                self._prefetch(point)
                for index in needed:
                    self._emit(index, point)

    def _hoist(self, candidates: list[int], depth: int, point: Point) -> None:
        for index in candidates:
            is_value = not isinstance(self.body.terms[index], Store | Reduce)
            if is_value and index not in point.values and max(self.body.axes[index], default=-1) < depth:
                self._emit(index, point)

    def _needed(self, sinks: Sequence[int], point: Point) -> list[int]:
        """The terms still to emit for these sinks, in program order: in-place kernels rely on that order."""
        found, pending = set(sinks), list(sinks)
        while pending:
            index = pending.pop()
            if not self._is_waiting(index):
                for operand in self.body.terms[index].operands:
                    if operand not in found and operand not in point.values:
                        found.add(operand)
                        pending.append(operand)
        return sorted(found)

    def _load_squares(self, needed: list[int], stretch: tuple[Index, Index], point: Point) -> None:
        for term in map(self.body.terms.__getitem__, needed):
            if isinstance(term, Load) and term.strides[-1] == 1 and self.walk.lane_stride(term.strides) != 0:
                element = storage_type(term.dtype)
                self.squares[term] = self.walk.transposed(element, self._pointer(term), term.strides, stretch, point)

    # Prefetching

    def _cost_of_pass(self, phase: int) -> int:
        terms = [
            term for term, own in zip(self.body.terms, self.body.phases) if own == phase and isinstance(term, Apply)
        ]
        return sum(arithmetic.instruction_count(term.op, term.dtype) for term in terms)

    def _share_streams(self) -> list[list[Expr]]:
        """What each pass prefetches, in proportion to its length: only so many misses can be under way at once."""
        shares: list[list[Expr]] = [[] for _ in self.passes]
        costs = [self._cost_of_pass(phase) + 4 if sinks else 0 for phase, sinks in enumerate(self.passes)]
        for term in {term.pointer: term for term in self.nest.streams}.values():
            shares[max(range(len(shares)), key=lambda phase: costs[phase] / (len(shares[phase]) + 1) ** 2)].append(term)
        return shares

    def _prefetch(self, point: Point) -> None:
        """Passes over a row touch memory in bursts. Asking for the next row while computing evens that out."""
        if self.nest.lookahead is None:
            return
        e, (axis, steps) = self.e, self.nest.lookahead
        for term in self.prefetched[self.phase]:
            if self.walk.lane_stride(term.strides) == 1:
                ahead = self.walk.offset(term.strides, point) + self.walk.sizes[term.strides[axis] * steps]
                address = e.offset(self._pointer(term), ahead, storage_type(term.dtype))
                for line in range(0, self.nest.lanes * term.dtype.itemsize, e.machine.line_bytes):
                    e.prefetch(e.offset(address, line))

    # Values that outlive a pass

    def _is_waiting(self, index: int) -> bool:
        return index in self.kept and self.kept[index][0] < self.phase

    def _kept_offset(self, point: Point) -> Index:
        return self.row_in_block * self.kept_per_row + self.walk.offset(self.kept_strides, point)

    def _choose_kept(self) -> None:
        body, nest = self.body, self.nest
        strides: list[Dim] = [0] * len(body.sizes)
        slots = 1 if nest.vector in body.row else nest.lanes
        for axis in sorted(body.row, reverse=True):
            size, strides[axis] = body.sizes[axis], slots
            if not isinstance(size, int):
                return
            slots *= -(-size // nest.lanes) * nest.lanes if axis == nest.vector else size
        self.kept_strides, self.kept_per_row = tuple(strides), slots

        computed_in: dict[int, int] = {}
        room = 3 * self.e.machine.l1_bytes
        for phase, sinks in enumerate(self.passes):
            seen: set[int] = set()
            pending = list(sinks)
            while pending:
                for index in body.terms[pending.pop()].operands:
                    if index in seen or index in self.kept or not body.axes[index] & body.row:
                        continue
                    seen.add(index)
                    dtype = body.terms[index].dtype
                    size = nest.block * slots * arithmetic.register_type(dtype).itemsize
                    fits = dtype.kind != "b" and size <= room and body.row | {nest.vector} <= body.axes[index] | {None}
                    if computed_in.setdefault(index, phase) < phase and fits and self._is_expensive(index):
                        self.kept[index] = computed_in[index], self.e.temporary(size)
                        room -= size
                    else:
                        pending.append(index)

    def _is_expensive(self, index: int) -> bool:
        cost, pending = 0, [index]
        while pending and cost < _WORTH_KEEPING:
            term = self.body.terms[index := pending.pop()]
            if index in self.kept:
                cost += 1
            elif isinstance(term, Apply):
                cost += arithmetic.instruction_count(term.op, term.dtype)
                pending += [operand for operand in term.operands if self.body.axes[operand] & self.body.row]
            else:
                is_plain = isinstance(term, Load) and self.walk.lane_stride(term.strides) in (0, 1)
                cost += 1 if is_plain else _WORTH_KEEPING
        return cost >= _WORTH_KEEPING

    # Terms

    def _emit(self, index: int, point: Point) -> None:
        e, term = self.e, self.body.terms[index]
        if self._is_waiting(index):
            type = arithmetic.register_type(term.dtype).vector(self.nest.lanes)
            point.values[index] = e.load(type, self.kept[index][1], self._kept_offset(point))
            return
        operands = [point.values[operand] for operand in term.operands]
        if isinstance(term, Reduce):
            self.reductions[index].add(e, operands[0], point)
        elif isinstance(term, Store):
            self.walk.store(arithmetic.to_memory(e, operands[0], term.dtype), self._pointer(term), term.strides, point)
        else:
            point.values[index] = value = self._value(term, operands, point)
            if index in self.kept:
                e.store(value, self.kept[index][1], self._kept_offset(point))

    def _pointer(self, term: Expr) -> Reg:
        assert term.pointer is not None
        return self.pointers[term.pointer]

    def _value(self, term: Expr, operands: list[Reg], point: Point) -> Reg:
        e, walk = self.e, self.walk
        if isinstance(term, Apply | Literal):
            return arithmetic.evaluate(e, self.body.terms, term, operands)
        if isinstance(term, Position):
            position = self._positions(term.strides, point) + walk.sizes[term.start]
            return arithmetic.convert(e, e.coerce(position), INT64, term.dtype)
        if isinstance(term, Within):
            return walk.within(term.start, term.size, term.strides, point)
        if isinstance(term, GuardedLoad):
            base, inside = operands[0], functools.reduce(operator.and_, operands[1:])
            loaded = walk.guarded_load(storage_type(term.dtype), self._pointer(term), term.strides, inside, point)
            return e.select(inside, arithmetic.from_memory(e, loaded, term.dtype), base)
        if isinstance(term, Gather):
            return arithmetic.from_memory(e, self._gather(term, operands[0], point), term.dtype)
        if self.stretch and term in self.squares:
            row = (point.indices[len(term.strides) - 1] - self.stretch[0]) * self.nest.lanes
            loaded = e.load(storage_type(term.dtype).vector(self.nest.lanes), self.squares[term], row)
        else:
            loaded = walk.load(storage_type(term.dtype), self._pointer(term), term.strides, point)
        return arithmetic.from_memory(e, loaded, term.dtype)

    def _gather(self, term: Gather, index: Reg, point: Point) -> Reg:
        e, element, pointer = self.e, storage_type(term.dtype), self._pointer(term)
        size, stride = self.walk.sizes.of([term.size, term.stride])

        def load() -> Reg:
            chosen = arithmetic.clamp_index(e, index, size) * stride
            if chosen.type.lanes > 1:
                return e.gather(element, pointer, chosen + self._positions(term.strides, point), point.mask)
            return self.walk.load(element, e.offset(pointer, chosen, element), term.strides, point)

        if isinstance(size, int):
            return load()
        self.walk.offset(term.strides, point)  # it is remembered, so it must not be computed under the test
        is_vector = index.type.lanes > 1 or self.walk.lane_stride(term.strides) != 0
        result = e.variable(0, element.vector(self.nest.lanes if is_vector else 1))
        with e.when(size > 0):
            result.set(load())
        return result.get()

    def _positions(self, strides: tuple[Dim, ...], point: Point) -> Index:
        """The offset of each lane, in elements."""
        first, stride = self.walk.offset(strides, point), self.walk.lane_stride(strides)
        return first if stride == 0 else self.e.cast("sext", self.walk.lane_offsets(stride), I64) + first
