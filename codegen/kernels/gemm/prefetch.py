"""Fetch what later tiles need while this one computes.

Inside a program operands are often out of cache. The first tile to touch them would wait, while the tiles that reuse
them leave the memory system idle. A prefetch never faults, so these addresses may run past an operand's end.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from jitgraph.codegen.kernels.gemm.plan import Plan
from jitgraph.codegen.kernels.gemm.problem import Matrix, Problem, Product, Range
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import Index, Reg, ceil_div, is_static

Stream = Callable[[Index], Reg]  # the address to fetch at each step along the depth

_MOST_SHARERS = 64  # more tiles than this lose more to the prefetches of a panel than the first would wait for it


class Prefetcher:
    def __init__(self, e: Emitter, problem: Problem, plan: Plan) -> None:
        self.e = e
        self.problem = problem
        self.plan = plan
        self.element = problem.element
        self.line = e.machine.line_bytes // problem.element.itemsize

    def fetch_result(self, corner: Problem, height: int, vectors: int) -> None:
        """The lines that a tile will write, and those of its extras."""
        for matrix in (corner.out, *corner.extras) if self.plan.prefetch else ():
            if is_static(matrix.column_stride, 1) and not is_static(matrix.row_stride, 0):
                for row in range(height):
                    for column in range(0, vectors * self.plan.lanes, self.line):
                        self.e.prefetch(matrix.at(self.element, row, column))

    def next_batch(self, term: Product) -> Product:
        def step(matrix: Matrix) -> Matrix:
            stride = matrix.batch_strides[-1] if matrix.batch_strides else 0
            return replace(matrix, data=self.e.offset(matrix.data, stride, self.element))

        return Product(step(term.a), step(term.b), term.depth)

    def next_block(self, term: Product, end: Index, next_term: Product | None) -> Product:
        """The operands of the pass after the one that ends at depth `end`."""
        columns, block = self.problem.columns, self.plan.column_block
        if next_term is not None:
            after = next_term
        elif isinstance(columns, int) and columns <= block:
            after = self.next_batch(term)
        else:
            after = replace(term, b=term.b.starting_at(self.element, 0, block))
        goes_on = end < term.depth
        a = self.e.select(goes_on, term.a.at(self.element, 0, end), after.a.data)
        b = self.e.select(goes_on, term.b.at(self.element, end, 0), after.b.data)
        return Product(replace(term.a, data=a), replace(term.b, data=b), term.depth)

    def streams(
        self, term: Product, following: Product, row: Index, column: Index, rows: Range, columns: Range
    ) -> list[Stream]:
        """For the next tile's rows of `a` and the next panel of `b`. After the last of each comes `following`."""
        e, plan, element = self.e, self.plan, self.element
        if not plan.prefetch:
            return []
        below, beside = row + plan.height, column + plan.width
        # One line of a transposed `a` serves several tiles, so look past it.
        next_a = term.a.at(element, below + self.line if is_static(term.a.row_stride, 1) else below, 0)
        a = e.select(below < rows[1], next_a, following.a.at(element, rows[0], 0))
        end = self.problem.columns if plan.one_pass else columns[1]  # another block or chunk starts where this one ends
        b = e.select(beside < end, term.b.at(element, 0, beside), following.b.at(element, 0, columns[0]))
        rank, sharers = e.binary("udiv", row, plan.height), plan.row_block // plan.height
        streams = self._cover(replace(term.a, data=a).transposed, plan.height, 0, 1)
        if is_static(term.b.column_stride, 1) and -(-plan.width // self.line) * 2 <= sharers <= _MOST_SHARERS:
            streams.append(self._whole_rows(replace(term.b, data=b), term.depth, rank, sharers))
        elif sharers <= _MOST_SHARERS:
            streams += self._cover(replace(term.b, data=b), plan.width, rank, sharers)
        return streams

    def dot_streams(self, following: Product, row: Index, column: Index) -> list[Stream]:
        """For this tile's own rows and columns in the next pass, shared with the other tiles that use them."""
        plan = self.plan
        if not plan.prefetch or plan.one_pass and not self.problem.batch:  # there is no next pass
            return []
        down, across = plan.row_block // plan.height, plan.column_block // plan.width
        sides = [
            (following.a.transposed, row, plan.height, self.e.binary("udiv", column, plan.width), across),
            (following.b, column, plan.width, self.e.binary("udiv", row, plan.height), down),
        ]
        found: list[Stream] = []
        for matrix, start, size, rank, sharers in sides:
            count = min(-(-size // sharers), 2)
            for index in range(count):
                strip = matrix.starting_at(self.element, 0, start + (rank * count + index) % size)
                found.append(partial(strip.at, self.element, column=0))
        return found

    def _whole_rows(self, panel: Matrix, depth: Index, rank: Index, sharers: int) -> Stream:
        """Each tile takes a few rows of the panel, slowly: misses then come evenly, and each page is looked up once."""
        shift, parts = sharers.bit_length() - 1, 1 << (-(-self.plan.width // self.line) - 1).bit_length()
        start = panel.starting_at(self.element, (rank & (1 << shift) - 1) * ceil_div(depth, 1 << shift), 0)
        return lambda step: start.at(self.element, step >> shift, (step & parts - 1) * self.line)

    def _cover(self, strip: Matrix, width: int, rank: Index, sharers: int) -> list[Stream]:
        """This tile's share of a strip that has a row for each step, when `sharers` tiles share the job."""
        if not (is_static(strip.column_stride, 1) or is_static(strip.row_stride, 1)):
            return []
        parts = -(-width // self.line)
        count = min(-(-parts // sharers), 2)
        shares = [(rank * count + index) % parts if parts > 1 else 0 for index in range(count)]
        return [partial(self._address, strip.starting_at(self.element, 0, part * self.line)) for part in shares]

    def _address(self, strip: Matrix, step: Index) -> Reg:
        if is_static(strip.column_stride, 1):
            return strip.at(self.element, step, 0)
        # A line holds several steps of one column, so the columns take turns.
        return strip.at(self.element, step & -self.line, step & self.line - 1)
