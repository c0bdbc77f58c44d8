"""The last few windows of a small image, which would leave a vector almost empty, as dot products along the filters."""

from __future__ import annotations

from jitgraph.codegen.kernels.conv.problem import Problem
from jitgraph.codegen.kernels.conv.stage import Stage
from jitgraph.codegen.kernels.microkernel import Tile, sum_each
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import Index, Reg, guess, is_static

_MOST_VECTORS = 8  # of windows; beside more, one that is wasted matters little
_FEWEST_STEPS = 6  # vectors in a filter, to repay adding up the lanes


def count_leftover(e: Emitter, p: Problem) -> int:
    lanes = e.machine.lanes(p.element.itemsize)
    if not (isinstance(p.positions, int) and isinstance(p.depth, int)) or p.depth < _FEWEST_STEPS * lanes:
        return 0
    whole, rest = divmod(p.positions, lanes)
    return rest if 0 < whole < _MOST_VECTORS and 4 * rest <= lanes else 0


class Leftover:
    """Copies each window's taps together."""

    def __init__(self, stage: Stage, depth: Index, count: int) -> None:
        e, p = stage.e, stage.problem
        self.e, self.problem, self.stage, self.depth, self.count = e, p, stage, depth, count
        self.vector = p.element.vector(e.machine.lanes(p.element.itemsize))
        self.stride = -(-guess(p.depth) // self.vector.lanes) * self.vector.lanes
        self.windows = e.temporary(count * self.stride * p.element.itemsize)

    def fill(self, origin: Reg) -> None:
        e, p, count = self.e, self.problem, self.count
        with e.kernel("conv_leftover"), e.loop(0, self.depth) as k:
            taps = e.offset(origin, self.stage.offset(k) + (p.positions - count), p.element)
            for window in range(count):
                e.store(e.load(p.element, taps, window), self.windows, window * self.stride + k)

    def add_rows(self, rows: int, filters: Reg, out: Reg, block: Index) -> None:
        """Blocks of input channels after the first add to what is there."""
        e, p, vector, count = self.e, self.problem, self.vector, self.count
        height = min(rows, vector.lanes // count)
        with e.kernel("conv_leftover_rows"):
            for top in range(0, rows, height):
                tile = Tile(e, vector, min(height, rows - top), count)
                for k, mask in e.vectors(0, self.depth, vector.lanes):
                    left, right = e.offset(filters, k, vector), e.offset(self.windows, k, vector)
                    tile.add_loaded(
                        [(vector, left, (top + r) * p.depth, mask) for r in tile.rows],
                        [(vector, right, c * self.stride, mask) for c in tile.columns],
                    )
                sums = sum_each(e, [tile[cell] for cell in tile.cells])
                for lane, (r, c) in enumerate(tile.cells):
                    at, value = (top + r + 1) * p.positions - count + c, e.extract(sums, lane)
                    if not is_static(block, 0):
                        value = e.select(block > 0, value + e.load(p.element, out, at), value)
                    e.store(value, out, at)
