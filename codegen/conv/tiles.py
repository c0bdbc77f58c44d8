"""Register tiles: choosing their shape, covering a range with them, and multiplying into them."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from jitgraph.codegen.emitter import Emitter
from jitgraph.codegen.registers import Index, Reg, Type, ceil_div, is_static

Load: TypeAlias = tuple[Type, Reg, Index, Reg | None]  # the arguments of `Emitter.load`

_LONGEST_SIDE = 12
_FMA_LATENCY = 4
_VARIANT_COST = 0.004  # a remainder tile is more code to compile, so it has to gain this share of the time


@functools.cache
def choose_tile(registers: int, rows: int, columns: int, widest: int, row_loads: float) -> tuple[int, int]:
    """The (rows, columns) of accumulators that cover the given ones fastest, with two FMAs and two loads a cycle.

    A column's operand is a misaligned vector that often comes from L2; a row's costs `row_loads` loads.
    """

    def pieces(total: int, size: int) -> list[tuple[int, int]]:
        return [(size, total // size), *([(total % size, 1)] if total % size else [])]

    def cost(tile: tuple[int, int]) -> float:
        shapes = [(r, c, m * n) for r, m in pieces(rows, tile[0]) for c, n in pieces(columns, tile[1])]
        cycles = 0.0
        for r, c, count in shapes:
            loads = (r * row_loads + 2.5 * c + 1) / 2
            cycles += count * (max(r * c / 2, loads, _FMA_LATENCY) + 0.15 * loads)
        return cycles * (1 + _VARIANT_COST * len(shapes))

    heights, widths = range(1, min(max(rows, 1), _LONGEST_SIDE) + 1), range(1, min(max(columns, 1), widest) + 1)
    return min(((r, c) for r in heights for c in widths if r * c + min(r, c) + 1 <= registers), key=cost)


class Split(NamedTuple):
    """range(total) in nearly equal `pieces` that start at multiples of `unit`."""

    total: Index
    unit: int
    pieces: Index

    @classmethod
    def into(cls, e: Emitter, total: Index, unit: int, count: Index) -> Split:
        """With fewer pieces, if some would be empty."""
        return cls(total, unit, e.maximum(1, e.minimum(count, ceil_div(total, unit))))

    @property
    def is_whole(self) -> bool:
        return is_static(self.pieces, 1)

    @property
    def longest(self) -> Index:
        return self.total if self.is_whole else ceil_div(ceil_div(self.total, self.unit), self.pieces) * self.unit

    def piece(self, e: Emitter, index: Index) -> tuple[Index, Index]:
        if self.is_whole:
            return 0, self.total
        units = ceil_div(self.total, self.unit)
        begin, end = (units * at // self.pieces * self.unit for at in (index, index + 1))
        return begin, e.minimum(end, self.total)


def row_tiles(e: Emitter, begin: Index, end: Index, size: int, total: Index) -> Iterator[tuple[Index, int]]:
    """The (start, size) of tiles that cover a piece of range(total), which starts at a multiple of `size`."""
    whole = total - total % size
    if not is_static(whole, 0):
        with e.loop(begin, end if isinstance(total, int) and whole == total else e.minimum(end, whole), size) as start:
            yield start, size
    if not isinstance(whole, int):
        with e.loop(e.maximum(begin, whole), end) as start:
            yield start, 1
    elif isinstance(total, int) and whole < total:
        with e.when(end > whole):
            yield whole, total - whole


def vector_tiles(
    e: Emitter, begin: Index, end: Index, size: int, total: Index, lanes: int
) -> Iterator[tuple[Index, list[Reg | None]]]:
    """As `row_tiles`, with `size` vectors to a tile. Gives the start, and a mask for each vector."""
    vectors = ceil_div(total, lanes)
    for first, count in row_tiles(e, begin // lanes, ceil_div(end, lanes), size, vectors):
        start = first * lanes
        is_full = isinstance(total, int) and (total % lanes == 0 or count * lanes - total % (size * lanes) >= lanes)
        mask = None if is_full else e.first_lanes(e.minimum(total - start - (count - 1) * lanes, lanes), lanes)
        yield start, [*[None] * (count - 1), mask]


class Tile:
    """Accumulators that start at zero, and end up in registers."""

    def __init__(self, e: Emitter, vector: Type, rows: int, columns: int) -> None:
        self.e, self.vector, self.rows, self.columns = e, vector, range(rows), range(columns)
        self.cells = {(r, c): e.variable(0.0, vector) for r in self.rows for c in self.columns}

    def __getitem__(self, cell: tuple[int, int]) -> Reg:
        return self.cells[cell].get()

    def __setitem__(self, cell: tuple[int, int], value: Reg) -> None:
        self.cells[cell].set(value)

    def add_products(self, rows: Sequence[Load], columns: Sequence[Load]) -> None:
        """Operands are loaded on first use, in the order that keeps the fewest alive."""
        load = functools.cache(lambda operand: self.e.splat(self.e.load(*operand), self.vector.lanes))
        for r, c in sorted(self.cells, key=lambda cell: cell[len(columns) > len(rows)]):
            self[r, c] = self.e.multiply_add(load(rows[r]), load(columns[c]), self[r, c])
