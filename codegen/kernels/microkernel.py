"""The innermost loop of every product: a tile of sums in registers, and what one costs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import Index, Reg, Type
from jitgraph.passes.machine import Machine

Load: TypeAlias = tuple[Type, Reg, Index, Reg | None]  # the arguments of `Emitter.load`

LONGEST_SIDE = 12
_SHAPE_COST = 0.004  # each further tile shape is more code to compile, so it has to gain this share of the time


class Tile:
    """A grid of vector accumulators, which start at zero."""

    def __init__(self, e: Emitter, vector: Type, rows: int, columns: int) -> None:
        self.e, self.vector, self.rows, self.columns = e, vector, range(rows), range(columns)
        self.cells = {(r, c): e.variable(0, vector) for r in self.rows for c in self.columns}

    def __getitem__(self, cell: tuple[int, int]) -> Reg:
        return self.cells[cell].get()

    def __setitem__(self, cell: tuple[int, int], value: Reg) -> None:
        self.cells[cell].set(value)

    def row(self, r: int) -> list[Reg]:
        return [self[r, c] for c in self.columns]

    def add_outer(self, left: Callable[[int], Reg], right: Callable[[int], Reg], by_rows: bool = True) -> None:
        """Add `left(r) * right(c)` to each cell. Either may be a scalar, and each is computed on its first use."""
        e, lanes = self.e, self.vector.lanes
        first, second = (
            functools.cache(lambda r: e.splat(left(r), lanes)),
            functools.cache(lambda c: e.splat(right(c), lanes)),
        )
        for r, c in sorted(self.cells, key=lambda cell: cell[not by_rows]):
            self[r, c] = e.multiply_add(first(r), second(c), self[r, c])

    def add_loaded(self, rows: Sequence[Load], columns: Sequence[Load]) -> None:
        """The same for operands in memory, in the order that keeps the fewest of them in registers."""
        load = self.e.load
        self.add_outer(lambda r: load(*rows[r]), lambda c: load(*columns[c]), len(columns) <= len(rows))


def sum_each(e: Emitter, vectors: list[Reg]) -> Reg:
    """Lane i of the result is the sum of vector i. Each step halves the lanes per sum and merges two vectors."""
    count, lanes = len(vectors), vectors[0].type.lanes
    run = lanes  # how many consecutive lanes belong to one sum
    while run > 1:
        merging = len(vectors) > 1
        size = vectors[0].type.lanes * (2 if merging else 1)
        low = [lane for lane in range(size) if lane % run < run // 2]
        high = [lane + run // 2 for lane in low]
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]])
        vectors = [e.shuffle(a, b, low) + e.shuffle(a, b, high) for a, b in pairs]
        run //= 2
    (totals,) = vectors
    return totals if totals.type.lanes == count else e.shuffle(totals, totals, range(count))


def step_cycles(machine: Machine, sums: int, loads: float) -> float:
    """Of one step of a tile: the slowest of its multiply-adds, its loads, and the wait for the step before."""
    return max(sums / machine.fmas_per_cycle, loads / machine.loads_per_cycle, machine.fma_latency)


def covering_cycles(rows: int, columns: int, height: int, width: int, tile: Callable[[int, int], float]) -> float:
    """Of all the tiles that cover a block, with smaller ones at its edges, given those of a `tile` of each shape."""

    def pieces(total: int, size: int) -> list[tuple[int, int]]:
        return [(length, count) for length, count in ((size, total // size), (total % size, 1)) if length and count]

    shapes = [(h, w, down * across) for h, down in pieces(rows, height) for w, across in pieces(columns, width)]
    return sum(tile(h, w) * count for h, w, count in shapes) * (1 + _SHAPE_COST * len(shapes))
