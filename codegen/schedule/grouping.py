"""Merge one-statement kernels into fused ones, without making a cycle and in linear time."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from jitgraph.codegen.schedule.alignment import Alignment, Side, is_unchanged, restride
from jitgraph.codegen.schedule.dataflow import Access, Statement, Step
from jitgraph.codegen.schedule.steps import Kernel
from jitgraph.ir.dims import estimate
from jitgraph.passes.machine import Machine

_MAX_STATEMENTS = 600  # LLVM's time grows faster than the length of a block
_SEARCH_BUDGET = 1500  # edges looked at to prove one merge safe; past that it is refused
_FARTHEST = 2  # in depth; kernels further apart nearly always have a product between them, which takes long to find
_SHORT_COLUMN = 64
_FEWEST_ROWS = 4


class _Link(NamedTuple):
    """Two accesses that must visit the same element in the same iteration."""

    earlier: Access
    later: Access
    producer: Statement | None  # None when both are reads


def group(steps: list[Step], machine: Machine) -> list[Step]:
    """The steps of one block, in an order that respects their dependencies, with kernels fused."""
    graph = _Graph(steps, machine)
    statements = [step.statements[0] for step in steps if isinstance(step, Kernel)]
    for statement in reversed(statements):
        statement.feeds_broadcast = any(
            0 in read.strides or (reader.feeds_broadcast and not reader.is_reduction)
            for reader, read in statement.readers
        )

    # A value that only one kernel reads is computed there.
    for statement in reversed(statements):
        successors = graph.successors[statement.step]
        if len(successors) == 1 and not statement.is_reduction:
            graph.fuse(statement.step, next(iter(successors)))
    # Then kernels join their producers, and so get several outputs.
    for statement in statements:
        for read in statement.reads:
            if len(read.writers) == 1:
                graph.fuse(read.writers[0].step, statement.step)
    # Last, neighbours that stream through the same array share the pass over it.
    previous: dict[object, tuple[Statement, Access]] = {}
    for statement in statements:
        for read in statement.reads:
            if read.strides and 0 not in read.strides and read.buffer.is_stored:
                key = read.buffer, read.offset
                if key in previous:
                    other, other_read = previous[key]
                    graph.fuse(other.step, statement.step, _Link(other_read, read, None))
                previous[key] = statement, read

    fused = sorted(graph.position, key=graph.position.__getitem__)
    for step in fused:
        if isinstance(step, Kernel):
            step.statements.sort(key=lambda statement: statement.index)
    return fused


class _Graph:
    """Dependencies between steps, with a topological order kept up to date. Dicts serve as ordered sets."""

    def __init__(self, steps: list[Step], machine: Machine) -> None:
        self.machine = machine
        self.position = {step: index for index, step in enumerate(steps)}
        self.predecessors = {step: step.predecessors() for step in steps}
        self.successors: dict[Step, dict[Step, None]] = {step: {} for step in steps}
        self.depth: dict[Step, int] = {}  # how many products, calls and loops lie on the longest path to each
        for step, predecessors in self.predecessors.items():
            self.depth[step] = max(map(self.depth.__getitem__, predecessors), default=0) + bool(step.outputs)
            for predecessor in predecessors:
                self.successors[predecessor][step] = None
        self._refused: set[tuple[Step, Step, int, int]] = set()

    def fuse(self, first: Step, second: Step, shared: _Link | None = None) -> None:
        if first is second or not (isinstance(first, Kernel) and isinstance(second, Kernel)):
            return
        if first.alone or second.alone or bool(first.sizes) != bool(second.sizes):
            return
        if self.position[first] > self.position[second]:
            first, second = second, first
            shared = shared and _Link(shared.later, shared.earlier, None)
        if len(second.contiguous) > 1 and len(self.successors[first]) > 1:  # only loads are transposed in registers
            return
        counts = len(first.statements), len(second.statements)
        if sum(counts) > _MAX_STATEMENTS or (first, second, *counts) in self._refused:
            return
        between = self._between(first, second)
        links = _links(first, second) if between is not None else None
        links = [shared, *links] if shared and links is not None else links
        if between is None or links is None or not _share_loops(first, second, links, self.machine):
            self._refused.add((first, second, *counts))
            return
        kept, absorbed = (first, second) if counts[0] > counts[1] else (second, first)
        self._reorder(first, second, kept, *between)
        self._contract(kept, absorbed)

    def _between(self, first: Step, second: Step) -> tuple[list[Step], list[Step]] | None:
        """Of the steps between the two, those that `second` needs and those that need `first`; None if one is both."""
        if len(self.successors[first]) == 1 and second in self.successors[first]:
            return [], []
        if self.depth[second] - self.depth[first] > _FARTHEST:
            return None
        window = range(self.position[first] + 1, self.position[second])
        descendants = self._reach(first, second, self.successors, window)
        ancestors = None if descendants is None else self._reach(second, first, self.predecessors, window)
        return None if descendants is None or ancestors is None else (ancestors, descendants)

    def _reach(self, start: Step, goal: Step, edges: dict[Step, dict[Step, None]], window: range) -> list[Step] | None:
        found: dict[Step, None] = {}
        pending, budget = [start], _SEARCH_BUDGET
        while pending:
            step = pending.pop()
            budget -= len(edges[step])
            if budget < 0 or (step is not start and goal in edges[step]):
                return None
            for neighbour in edges[step]:
                if self.position[neighbour] in window and neighbour not in found:
                    found[neighbour] = None
                    pending.append(neighbour)
        return list(found)

    def _reorder(self, first: Step, second: Step, kept: Step, ancestors: list[Step], descendants: list[Step]) -> None:
        """Deal the affected positions out again, so that the fused kernel lies between the two sets."""
        place = self.position
        free = sorted(place[step] for step in (first, second, *ancestors, *descendants))
        place.update(zip(sorted(ancestors, key=place.__getitem__), free))
        place.update(zip([*sorted(descendants, key=place.__getitem__, reverse=True), kept], reversed(free)))

    def _contract(self, kept: Kernel, absorbed: Kernel) -> None:
        del self.position[absorbed]
        self.depth[kept] = max(self.depth[kept], self.depth.pop(absorbed))
        for edges, opposite in (self.successors, self.predecessors), (self.predecessors, self.successors):
            for neighbour in edges.pop(absorbed):
                del opposite[neighbour][absorbed]
                if neighbour is not kept:
                    edges[kept][neighbour] = opposite[neighbour][kept] = None
        for statement in absorbed.statements:
            statement.step = kept
        kept.reduces |= absorbed.reduces
        kept.statements += absorbed.statements
        kept.after.update(absorbed.after)


def _crossings(first: Kernel, second: Kernel) -> Iterator[tuple[Statement, Access]]:
    """The statements of `first` that `second` reads, and how; found from the smaller side."""
    if len(first.statements) <= len(second.statements):
        for statement in first.statements:
            yield from ((statement, read) for reader, read in statement.readers if reader.step is second)
    else:
        for statement in second.statements:
            for read in statement.reads:
                yield from ((w, read) for w in read.writers if isinstance(w, Statement) and w.step is first)


def _links(first: Kernel, second: Kernel) -> list[_Link] | None:
    links = []
    for producer, read in _crossings(first, second):
        if len(read.writers) > 1 or read.is_irregular or read.offset != producer.write.offset:
            return None
        links.append(_Link(producer.write, read, producer))
    return links


def _share_loops(first: Kernel, second: Kernel, links: list[_Link], machine: Machine) -> bool:
    """Put both kernels in one set of loops, if every link then holds and the result is worth having."""
    sizes = first.sizes
    sides: tuple[Side, Side] | None = None
    if sizes != second.sizes or any(link.earlier.strides != link.later.strides for link in links):
        alignment = Alignment(sizes, second.sizes)
        for link in links:
            alignment.match(link.earlier.strides, link.later.strides)
        if (sides := alignment.finish()) is None:
            return False
        if any(restride(a.strides, sides[0]) != restride(b.strides, sides[1]) for a, b, _ in links):
            return False
        sizes = tuple(piece.size for pair in zip(*sides) if (piece := pair[0] or pair[1]))

    def shared(axes: frozenset[int], which: int) -> frozenset[int]:
        return frozenset(k for k, piece in enumerate(sides[which]) if piece and piece.axis in axes) if sides else axes

    reductions = [link.producer for link in links if link.producer and link.producer.is_reduction]
    if any(reduction.per_row for reduction in reductions):
        return False
    rows = {shared(first.row, 0), shared(second.row, 1), *(shared(r.reduced_axes, 0) for r in reductions)}
    rows.discard(frozenset())
    # A kernel with reductions would move a transposed array lane by lane.
    contiguous = _contiguous(first, sides[0] if sides else None) | _contiguous(second, sides[1] if sides else None)
    if len(contiguous) > 1 and (first.reduces or second.reduces):
        return False
    for kernel, side in zip((first, second), sides or ()):
        missing = frozenset(axis for axis, piece in enumerate(side) if piece is None)
        # A kernel that lacks some loops can only become the once-per-row part of the other.
        if missing and (rows != {missing} or kernel.row or (kernel is first and reductions)):
            return False
    if len(rows) > 1 or (rows and not first.row and not second.row and not _is_worth_rows(first, reductions, machine)):
        return False

    for kernel, side in zip((first, second), sides or ()):
        if not is_unchanged(side):
            for statement in kernel.statements:
                statement.per_row |= None in side
                for access in (*statement.reads, statement.write):
                    access.strides = restride(access.strides, side)
    first.sizes = second.sizes = sizes
    first.contiguous = second.contiguous = contiguous
    first.row = second.row = rows.pop() if rows else frozenset()
    return True


def _contiguous(kernel: Kernel, side: Side | None) -> frozenset[int]:
    """Among the shared loops. A kernel that runs only once for each row does not count."""
    if side is None or None in side:
        return frozenset() if side else kernel.contiguous
    return frozenset(k for k, piece in enumerate(side) if piece and piece.axis in kernel.contiguous and piece.unit == 1)


def _is_worth_rows(kernel: Kernel, reductions: list[Statement], machine: Machine) -> bool:
    """Whether to finish a reduction row by row, which fixes the order of the loops and how threads share them."""
    reduction = reductions[0]
    row = reduction.reduced_axes
    if len(row) == len(kernel.sizes) or not any(r.feeds_broadcast for r in reductions):
        return False
    total = prod(map(estimate, kernel.sizes))
    length = prod(estimate(kernel.sizes[axis]) for axis in row)
    is_contiguous = any(reduction.reads[0].strides[axis] == 1 for axis in row)
    is_cached = total <= machine.l1_bytes // 2  # it may walk memory in any order, on one thread
    return is_cached or (total >= _FEWEST_ROWS * length and (is_contiguous or length <= _SHORT_COLUMN))
