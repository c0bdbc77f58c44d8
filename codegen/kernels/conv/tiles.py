"""Choosing the shape of a convolution's register tiles, and covering a band of windows with them."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from jitgraph.codegen.kernels.microkernel import LONGEST_SIDE, covering_cycles, step_cycles
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import Index, Reg, ceil_div
from jitgraph.passes.machine import Machine


@functools.cache
def choose_tile(machine: Machine, rows: int, columns: int, widest: int, row_loads: float) -> tuple[int, int]:
    """The (rows, columns) of accumulators that cover the given ones fastest.

    A column's operand is a misaligned vector that often comes from L2; a row's costs `row_loads` loads.
    """

    def step(r: int, c: int) -> float:
        loads = r * row_loads + 2.5 * c + 1
        return step_cycles(machine, r * c, loads) + 0.075 * loads

    heights, widths = range(1, min(max(rows, 1), LONGEST_SIDE) + 1), range(1, min(max(columns, 1), widest) + 1)
    fitting = [(r, c) for r in heights for c in widths if r * c + min(r, c) + 1 <= machine.vector_registers]
    return min(fitting, key=lambda tile: covering_cycles(rows, columns, tile[0], tile[1], step))


def vector_tiles(
    e: Emitter, begin: Index, end: Index, size: int, total: Index, lanes: int
) -> Iterator[tuple[Index, list[Reg | None]]]:
    """As `Emitter.spans`, with `size` vectors to a tile. Gives the start, and a mask for each vector."""
    vectors = ceil_div(total, lanes)
    for first, count in e.spans(begin // lanes, ceil_div(end, lanes), vectors, [size, 1]):
        start = first * lanes
        is_full = isinstance(total, int) and (total % lanes == 0 or count * lanes - total % (size * lanes) >= lanes)
        mask = None if is_full else e.first_lanes(e.minimum(total - start - (count - 1) * lanes, lanes), lanes)
        yield start, [*[None] * (count - 1), mask]
