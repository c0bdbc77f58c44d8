"""The loops around the tiles, for one task's part of one matrix of the result.

    for each block of rows, and block of columns:
        for each product, and block of its depth:
            for each panel of columns (packed, if that pays), and tile of rows: add the tile to the block's sums
        apply the epilogue to the sums, and store them

A direct plan has no sums in memory: each tile covers the whole depth and is stored from its registers.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from jitgraph.codegen.kernels.gemm.plan import TILES_TO_REPAY_PACKING, Plan
from jitgraph.codegen.kernels.gemm.prefetch import Prefetcher
from jitgraph.codegen.kernels.gemm.problem import Matrix, Problem, Product, Range
from jitgraph.codegen.kernels.gemm.tiles import Masks, ProductTile, load_row, pack_panel
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import F64, PTR, Index, Reg, is_static

# Several vectors at a time hide the latency of an epilogue this long, and still fit in the registers.
_WORTH_INTERLEAVING = range(12, 64)


def store_result(e: Emitter, problem: Problem, value: Reg, row: Index, column: Index, mask: Reg | None) -> None:
    if problem.epilogue is not None:
        extras = [load_row(e, value.type, x.at(value.type, row, column), x.column_stride, mask) for x in problem.extras]
        value = problem.epilogue(e, value, *extras)
    e.store(value, problem.out.at(value.type, row, column), mask=mask)


def result_lanes(problem: Problem, plan: Plan) -> int:
    return plan.lanes if is_static(problem.out.column_stride, 1) and not is_static(problem.columns, 1) else 1


class LoopNest:
    def __init__(self, e: Emitter, problem: Problem, plan: Plan) -> None:
        self.e = e
        self.problem = problem
        self.plan = plan
        self.vector = problem.element.vector(plan.lanes)
        self.prefetcher = Prefetcher(e, problem, plan)
        self.sum_type = F64 if plan.wide_sums else problem.element
        self.groups = [_Group(e, products) for products in _group_alike(problem.products)]
        if any(self._packs(term) for term in problem.products):
            self.pack_buffer = e.temporary(plan.depth_block * plan.width * self.vector.itemsize)

    def emit(self, rows: Range, columns: Range) -> None:
        for row_block in self._blocks(rows, self.plan.row_block, self.problem.rows):
            if self.plan.direct:
                self._emit_direct(row_block, columns)
            else:
                for column_block in self._blocks(columns, self.plan.column_block, self.problem.columns):
                    self._emit_through_sums(row_block, column_block)

    def _emit_direct(self, rows: Range, columns: Range) -> None:
        for row, column, tile, masks in self._tiles(self.groups, rows, columns):
            corner = self._corner(row, column)
            for down, values in enumerate(tile):
                for across, (value, mask) in enumerate(zip(values, masks)):
                    store_result(self.e, corner, value, down, across * self.plan.lanes, mask)

    def _corner(self, row: Index, column: Index) -> Problem:
        """The problem with its result and extras starting at an element, so that further offsets are constants."""
        out, *extras = (x.starting_at(self.vector, row, column) for x in (self.problem.out, *self.problem.extras))
        return replace(self.problem, out=out, extras=extras)

    def _emit_through_sums(self, rows: Range, columns: Range) -> None:
        e, plan, sum_type = self.e, self.plan, self.sum_type
        stride = -(-plan.column_block // plan.lanes) * plan.lanes
        sums = Matrix(e.temporary(plan.row_block * stride * sum_type.itemsize), stride, 1)
        if not plan.one_pass:
            e.fill_bytes(sums.data, 0, (rows[1] - rows[0]) * (stride * sum_type.itemsize))
        for groups, following in self._passes():
            for row, column, tile, _ in self._tiles(groups, rows, columns, following):
                start = sums.starting_at(sum_type, row - rows[0], column - columns[0])
                for down, values in enumerate(tile):
                    for across, value in enumerate(values):
                        address, wide = start.at(sum_type, down, across * plan.lanes), e.cast("fpext", value, sum_type)
                        e.store(wide if plan.one_pass else e.load(wide.type, address) + wide, address)

        lanes = result_lanes(self.problem, plan)
        if lanes > 1 and self.problem.epilogue_size in _WORTH_INTERLEAVING:
            lanes *= math.gcd(stride // lanes, e.machine.vector_registers // 8)
        corner, width = self._corner(rows[0], columns[0]), columns[1] - columns[0]
        with e.loop(0, rows[1] - rows[0]) as row:
            for column, mask in e.vectors(0, width, lanes):
                value = e.load(sum_type.vector(lanes), sums.at(sum_type, row, column))
                store_result(e, corner, e.cast("fptrunc", value, self.problem.element), row, column, mask)

    def _passes(self) -> Iterator[tuple[list[_Group], Product | None]]:
        """What each sweep over a block's tiles multiplies, and the operands of the sweep after it."""
        if self.plan.one_pass:
            yield self.groups, None
            return
        for group in self.groups:
            with group.each() as (term, next_term):
                for begin, end in self._blocks((0, term.depth), self.plan.depth_block, term.depth):
                    a, b = term.a.starting_at(self.vector, 0, begin), term.b.starting_at(self.vector, begin, 0)
                    yield (
                        [_Group(self.e, [Product(a, b, end - begin)])],
                        self.prefetcher.next_block(term, end, next_term),
                    )

    def _tiles(
        self, groups: list[_Group], rows: Range, columns: Range, following: Product | None = None
    ) -> Iterator[tuple[Index, Index, list[list[Reg]], Masks]]:
        """The position and values of each tile of a sum of products. Only a lone product can be packed."""
        e, vector, prefetcher = self.e, self.vector, self.prefetcher

        def terms() -> Iterator[tuple[Product, Product]]:
            for group in groups:
                with group.each() as (term, _):
                    yield term, following or prefetcher.next_batch(term)

        if self.plan.along_depth:
            for column, count in e.spans(*columns, self.problem.columns, [self.plan.width, 1]):
                for row, height in self._row_tiles(rows):
                    tile = ProductTile(e, vector, height, count)
                    for term, after in terms():
                        a, b = term.a.starting_at(vector, row, 0), term.b.starting_at(vector, 0, column)
                        tile.add_dot_products(a, b, term.depth, prefetcher.dot_streams(after, row, column))
                    yield row, column, tile.lane_sums(), ()
            return
        for column, width, masks in self._panels(columns):
            packed = None
            if groups and self._packs(lone := groups[0].products[0]):
                packed = self._packed(lone.b.starting_at(vector, 0, column), lone.depth, width, masks, rows)
            for row, height in self._row_tiles(rows):
                tile = ProductTile(e, vector, height, len(masks))
                if self.plan.one_pass:
                    prefetcher.fetch_result(self._corner(row, column), height, len(masks))
                for term, after in terms():
                    b, b_masks = packed or (term.b.starting_at(vector, 0, column), masks)
                    a = term.a.starting_at(vector, row, 0)
                    if self.plan.fold > 1 and isinstance(width, int):
                        tile.add_folded_products(a, b, term.depth, width, self.plan.fold)
                    else:
                        ahead = prefetcher.streams(term, after, row, column, rows, columns)
                        tile.add_outer_products(a, b, term.depth, b_masks, ahead)
                yield row, column, tile.values(), masks

    def _packed(self, b: Matrix, depth: Index, width: Index, masks: Masks, rows: Range) -> tuple[Matrix, Masks]:
        e = self.e
        if isinstance(self.problem.rows, int) or not is_static(b.column_stride, 1):
            return pack_panel(e, self.vector, b, depth, width, masks, self.pack_buffer), [None] * len(masks)
        pays = rows[1] - rows[0] >= TILES_TO_REPAY_PACKING * self.plan.height
        with e.when(pays):
            packed = pack_panel(e, self.vector, b, depth, width, masks, self.pack_buffer)
        return Matrix(e.select(pays, packed.data, b.data), e.select(pays, packed.row_stride, b.row_stride), 1), masks

    def _packs(self, term: Product) -> bool:
        return not self.plan.along_depth and (self.plan.pack or not is_static(term.b.column_stride, 1))

    # Iteration. The body of a `for` over one of these is emitted once for each shape that it yields.

    def _blocks(self, part: Range, block: int, size: Index) -> Iterator[Range]:
        begin, end = part
        if isinstance(size, int) and size <= block:
            yield part
            return
        with self.e.loop(begin, end, block) as start:
            yield start, self.e.minimum(start + block, end)

    def _row_tiles(self, rows: Range) -> Iterator[tuple[Index, int]]:
        height = self.plan.height
        return self.e.spans(*rows, self.problem.rows, [height, 2, 1] if height > 3 else [height, 1])

    def _panels(self, columns: Range) -> Iterator[tuple[Index, Index, Masks]]:
        e, lanes, width, size = self.e, self.plan.lanes, self.plan.width, self.problem.columns
        if isinstance(size, int):
            for column, count in e.spans(*columns, size, [width]):
                yield column, count, [e.first_lanes(count - at, lanes) for at in range(0, count, lanes)]
            return
        begin, end = columns
        whole = end - (end - begin) % width
        with e.loop(begin, whole, width) as column:
            yield column, width, [None] * (width // lanes)
        with e.loop(whole, end, lanes) as column:
            rest = e.minimum(end - column, lanes)
            yield column, rest, [e.first_lanes(rest, lanes)]


def _group_alike(products: Sequence[Product]) -> list[list[Product]]:
    groups: dict[tuple[Index, ...], list[Product]] = {}
    for term in products:
        key = term.depth, term.a.row_stride, term.a.column_stride, term.b.row_stride, term.b.column_stride
        groups.setdefault(key, []).append(term)
    return list(groups.values())


class _Group:
    """Products that differ only in their addresses, so that one loop serves them all."""

    def __init__(self, e: Emitter, products: Sequence[Product]) -> None:
        self.e = e
        self.products = products
        if len(products) > 1:
            self.addresses = e.temporary(16 * len(products))
            for index, matrix in enumerate(matrix for term in products for matrix in (term.a, term.b)):
                e.store(matrix.data, self.addresses, index)

    @contextmanager
    def each(self) -> Iterator[tuple[Product, Product | None]]:
        """Loop over the products. Each comes with the next one, or with itself if it is the last."""
        first = self.products[0]
        if len(self.products) == 1:
            yield first, None
            return

        def product(index: Index) -> Product:
            a, b = (self.e.load(PTR, self.addresses, 2 * index + side) for side in (0, 1))
            return Product(replace(first.a, data=a), replace(first.b, data=b), first.depth)

        with self.e.loop(0, len(self.products)) as index:
            yield product(index), product(self.e.minimum(index + 1, len(self.products) - 1))
