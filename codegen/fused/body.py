"""A fused kernel without its addresses. Equal bodies are emitted once."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jitgraph.ir.caching import cached_property
from jitgraph.ir.dims import Dim, product
from jitgraph.ir.ops import Gather
from jitgraph.passes.fuse.steps import Access, Kernel, Statement
from jitgraph.passes.fuse.views import Buffer, Origin


class Kind(enum.Enum):
    LITERAL = enum.auto()  # op: the bytes of the number
    INDEX = enum.auto()  # op: the value at the first iteration; the strides give the rest
    LOAD = enum.auto()
    GATHER = enum.auto()  # op: the size and stride of the axis that the operand indexes
    APPLY = enum.auto()  # op: an elementwise op
    REDUCE = enum.auto()  # op: the kind of reduction; it runs over the loops whose stride is 0
    STORE = enum.auto()


class Term(NamedTuple):
    kind: Kind
    dtype: np.dtype[Any]
    op: Any = None
    operands: tuple[int, ...] = ()  # earlier terms
    pointer: int | None = None  # which of the kernel's pointers it reads or writes
    strides: tuple[Dim, ...] = ()  # in elements, for each loop
    per_row: bool = False  # a store or reduction outside the loops of the row


@dataclass(frozen=True)
class Body:
    sizes: tuple[Dim, ...]
    row: frozenset[int]  # the loops that run again for each phase
    terms: tuple[Term, ...]

    def reduced_axes(self, term: Term) -> frozenset[int]:
        axes = frozenset(axis for axis, stride in enumerate(term.strides) if stride == 0)
        return axes - self.row if term.per_row else axes

    @cached_property
    def axes(self) -> list[frozenset[int]]:
        """For each term, the loops that its value changes with."""
        found: list[frozenset[int]] = []
        for term in self.terms:
            own = frozenset(axis for axis, stride in enumerate(term.strides) if stride != 0)
            found.append(own if term.kind is Kind.REDUCE else own.union(*(found[i] for i in term.operands)))
        return found

    @cached_property
    def phases(self) -> list[int]:
        """For each term, how many passes over the row must come before it."""
        found: list[int] = []
        for term in self.terms:
            found.append(max([found[i] + (self.terms[i].kind is Kind.REDUCE) for i in term.operands], default=0))
        return found

    @property
    def operations(self) -> Dim:
        """How many arithmetic ops the kernel performs, if none is repeated."""
        computed = [
            i if term.kind is Kind.APPLY else term.operands[0]
            for i, term in enumerate(self.terms)
            if term.kind in (Kind.APPLY, Kind.REDUCE)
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

    def _with_loops(self, select: Callable[[tuple[Any, ...]], tuple[Any, ...]], sizes: tuple[Dim, ...]) -> Body:
        row = frozenset(new for new, old in enumerate(select(tuple(range(len(sizes))))) if old in self.row)
        terms = tuple(term._replace(strides=select(term.strides)) if term.strides else term for term in self.terms)
        return Body(select(sizes), row, terms)


def describe(kernel: Kernel) -> tuple[Body, list[tuple[Buffer, Dim]]]:
    """The kernel's body, and the buffer and offset of each of its pointers."""
    terms: dict[Term, int] = {}
    pointers: dict[tuple[Buffer, Dim], int] = {}
    computed: dict[object, int] = {}

    def add(term: Term) -> int:
        return terms.setdefault(term, len(terms))

    def pointer(access: Access) -> int:
        return pointers.setdefault((access.buffer, access.offset), len(pointers))

    def read(access: Access) -> int:
        buffer = access.buffer
        if access.writers and access.writers[0].step is kernel:
            return computed[access.writers[0]]
        if buffer.origin is Origin.INDEX:
            return add(Term(Kind.INDEX, buffer.dtype, access.offset, strides=access.strides))
        if buffer.literal is not None:
            return add(Term(Kind.LITERAL, buffer.dtype, buffer.literal))
        return add(Term(Kind.LOAD, buffer.dtype, pointer=pointer(access), strides=access.strides))

    def compute(statement: Statement) -> int:
        op, dtype = statement.op, statement.write.buffer.dtype
        if isinstance(op, Gather):
            table, index = statement.reads
            return add(Term(Kind.GATHER, dtype, table.indexed, (read(index),), pointer(table), table.strides))
        operands = tuple(map(read, statement.reads))
        return operands[0] if op is None else add(Term(Kind.APPLY, dtype, op, operands))

    for statement in kernel.statements:
        write = statement.write
        if statement.is_reduction:
            operands = (read(statement.reads[0]),)
            target = pointer(write) if statement.is_stored else None
            term = Term(
                Kind.REDUCE, write.buffer.dtype, statement.op.kind, operands, target, write.strides, statement.per_row
            )
            computed[statement] = add(term)
            continue
        computed[statement] = value = compute(statement)
        if statement.is_stored:
            add(Term(Kind.STORE, write.buffer.dtype, None, (value,), pointer(write), write.strides, statement.per_row))
    return Body(kernel.sizes, kernel.row, tuple(terms)), list(pointers)
