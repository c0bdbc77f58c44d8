"""A fused kernel without its addresses. Equal bodies are emitted once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jitgraph.codegen.schedule.buffers import Buffer, Origin
from jitgraph.codegen.schedule.dataflow import Access, Guard, Statement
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
from jitgraph.codegen.schedule.steps import Kernel
from jitgraph.ir import ops
from jitgraph.ir.caching import cached_property
from jitgraph.ir.dims import Dim, estimate, floordiv, product
from jitgraph.ir.types import BOOL, replace_axis
from jitgraph.passes.machine import Machine


@dataclass(frozen=True)
class Body:
    sizes: tuple[Dim, ...]
    row: frozenset[int]  # the loops that run again for each phase
    terms: tuple[Expr, ...]
    cold: frozenset[int] = frozenset()  # pointers into arrays too large for the cache, such as a loop's history

    def reduced_axes(self, term: Expr) -> frozenset[int]:
        axes = frozenset(axis for axis, stride in enumerate(term.strides) if stride == 0)
        return axes - self.row if term.per_row else axes

    @cached_property
    def axes(self) -> list[frozenset[int]]:
        """For each term, the loops that its value changes with."""
        found: list[frozenset[int]] = []
        for term in self.terms:
            own = frozenset(axis for axis, stride in enumerate(term.strides) if stride != 0)
            found.append(own if isinstance(term, Reduce) else own.union(*(found[i] for i in term.operands)))
        return found

    @cached_property
    def phases(self) -> list[int]:
        """For each term, how many passes over the row must come before it."""
        found: list[int] = []
        for term in self.terms:
            found.append(max([found[i] + (isinstance(self.terms[i], Reduce)) for i in term.operands], default=0))
        return found

    @property
    def operations(self) -> Dim:
        """How many arithmetic ops the kernel performs, if none is repeated."""
        computed = [
            i if isinstance(term, Apply) else term.operands[0]
            for i, term in enumerate(self.terms)
            if isinstance(term, Apply | Reduce)
        ]
        return sum(product(self.sizes[axis] for axis in self.axes[index]) for index in computed)

    def reordered(self, order: Sequence[int]) -> Body:
        if all(axis == position for position, axis in enumerate(order)):
            return self
        return self._with_loops(lambda items: tuple(items[axis] for axis in order), self.sizes)

    def joined(self, axis: int) -> Body:
        """With the loop before `axis` folded into it."""
        sizes = (*self.sizes[:axis], self.sizes[axis - 1] * self.sizes[axis], *self.sizes[axis + 1 :])
        return self._with_loops(lambda items: items[: axis - 1] + items[axis:], sizes)

    def split(self, axis: int, inner: int) -> Body:
        """With a loop of `inner` steps taken out of `axis`, and put after it."""
        outer = floordiv(self.sizes[axis], inner)
        terms = tuple(
            replace(term, strides=replace_axis(term.strides, axis, term.strides[axis] * inner, term.strides[axis]))
            if term.strides
            else term
            for term in self.terms
        )
        return Body(replace_axis(self.sizes, axis, outer, inner), self.row, terms)

    def _with_loops(self, select: Callable[[tuple[Any, ...]], tuple[Any, ...]], sizes: tuple[Dim, ...]) -> Body:
        row = frozenset(new for new, old in enumerate(select(tuple(range(len(sizes))))) if old in self.row)
        terms = tuple(replace(term, strides=select(term.strides)) if term.strides else term for term in self.terms)
        return Body(select(sizes), row, terms, self.cold)


def describe(kernel: Kernel, machine: Machine) -> tuple[Body, list[tuple[Buffer, Dim]]]:
    """The kernel's body, and the buffer and offset of each of its pointers."""
    terms: dict[Expr, int] = {}
    pointers: dict[tuple[Buffer, Dim], int] = {}
    computed: dict[object, int] = {}

    def add(term: Expr) -> int:
        return terms.setdefault(term, len(terms))

    def pointer(access: Access) -> int:
        return pointers.setdefault((access.buffer, access.offset), len(pointers))

    def read(access: Access) -> int:
        buffer = access.buffer
        if access.writers and access.writers[0].step is kernel:
            return computed[access.writers[0]]
        if buffer.origin is Origin.INDEX:
            return add(Position(buffer.dtype, access.offset, strides=access.strides))
        if buffer.literal is not None:
            return add(Literal(buffer.dtype, buffer.literal))
        return add(Load(buffer.dtype, pointer=pointer(access), strides=access.strides))

    def compute(statement: Statement) -> int:
        op, dtype = statement.op, statement.write.buffer.dtype
        if isinstance(op, ops.Gather):
            table, index = statement.reads
            assert table.indexed is not None
            return add(
                Gather(dtype, *table.indexed, operands=(read(index),), pointer=pointer(table), strides=table.strides)
            )
        if isinstance(op, Guard):
            part, base, *positions = statement.reads
            tests = [add(Within(BOOL, at.offset, size, strides=at.strides)) for at, size in zip(positions, op.sizes)]
            return add(GuardedLoad(dtype, operands=(read(base), *tests), pointer=pointer(part), strides=part.strides))
        operands = tuple(map(read, statement.reads))
        return operands[0] if op is None else add(Apply(dtype, op, operands=operands))

    for statement in kernel.statements:
        write, dtype = statement.write, statement.write.buffer.dtype
        value = read(statement.reads[0]) if statement.is_reduction else compute(statement)
        target = pointer(write) if statement.is_stored else None
        sink: dict[str, Any] = dict(operands=(value,), pointer=target, strides=write.strides, per_row=statement.per_row)
        computed[statement] = add(Reduce(dtype, statement.op.kind, **sink)) if statement.is_reduction else value
        if statement.is_stored and not statement.is_reduction:
            add(Store(dtype, **sink))
    room = machine.l2_bytes * machine.threads
    cold = frozenset(i for (buffer, _), i in pointers.items() if estimate(buffer.size) * buffer.dtype.itemsize > room)
    return Body(kernel.sizes, kernel.row, tuple(terms), cold), list(pointers)
