"""The loops around the tiles, for one task's part of one matrix of the result.

    for each block of rows, and block of columns:
        for each product, and block of its depth:
            for each panel of columns (packed, if that pays), and tile of rows: add the tile to the block's sums
        apply the epilogue to the sums, and store them

A direct plan has no sums in memory: each tile covers the whole depth and is stored from its registers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from jitgraph.codegen.emitter import Emitter
from jitgraph.codegen.gemm.plan import Plan
from jitgraph.codegen.gemm.prefetch import Prefetcher
from jitgraph.codegen.gemm.problem import Matrix, Problem, Product, Range
from jitgraph.codegen.gemm.tiles import Masks, Tile, load_row, pack_panel
from jitgraph.codegen.registers import F64, PTR, Index, Reg, is_static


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
            self.pack_buffer = e.stack(plan.depth_block * plan.width * self.vector.itemsize)

    def emit(self, rows: Range, columns: Range) -> None:
        for row_block in self._blocks(rows, self.plan.row_block, self.problem.rows):
            if self.plan.direct:
                self._emit_direct(row_block, columns)
            else:
                for column_block in self._blocks(columns, self.plan.column_block, self.problem.columns):
                    self._emit_through_sums(row_block, column_block)

    def _emit_direct(self, rows: Range, columns: Range) -> None:
        e, products = self.e, self.problem.products
        for column, width, masks in self._panels(columns):
            packed = self._panel(products[0], column, width, masks) if any(map(self._packs, products)) else None
            for row, height in self._row_tiles(rows):
                tile = Tile(e, self.vector, height, len(masks))
                corner = self._corner(row, column)
                self.prefetcher.fetch_result(corner, height, len(masks))
                for group in self.groups:
                    with group.each() as term:
                        b, b_masks = packed or self._panel(term, column, width, masks)
                        ahead = self.prefetcher.streams(
                            term, self.prefetcher.next_batch(term), row, column, rows, columns
                        )
                        tile.add_outer_products(term.a.starting_at(self.vector, row, 0), b, term.depth, b_masks, ahead)
                for down, values in enumerate(tile.rows()):
                    for across, (value, mask) in enumerate(zip(values, masks)):
                        store_result(e, corner, value, down, across * self.plan.lanes, mask)

    def _corner(self, row: Index, column: Index) -> Problem:
        """The problem with its result and extras starting at an element, so that further offsets are constants."""
        out, *extras = (x.starting_at(self.vector, row, column) for x in (self.problem.out, *self.problem.extras))
        return replace(self.problem, out=out, extras=extras)

    def _emit_through_sums(self, rows: Range, columns: Range) -> None:
        e, plan, products = self.e, self.plan, self.problem.products
        stride = -(-plan.column_block // plan.lanes) * plan.lanes
        row_bytes = stride * self.sum_type.itemsize
        sums = Matrix(e.stack(plan.row_block * row_bytes), stride, 1)
        is_single = len(products) == 1 and isinstance(depth := products[0].depth, int) and depth <= plan.depth_block
        if not is_single:
            e.fill_bytes(sums.data, 0, (rows[1] - rows[0]) * row_bytes)
        for group in self.groups:
            with group.each() as term:
                for begin, end in self._blocks((0, term.depth), plan.depth_block, term.depth):
                    a, b = term.a.starting_at(self.vector, 0, begin), term.b.starting_at(self.vector, begin, 0)
                    following = self.prefetcher.next_block(term, end)
                    for row, column, values in self._tiles(Product(a, b, end - begin), rows, columns, following):
                        if is_single:
                            self.prefetcher.fetch_result(self._corner(row, column), len(values), len(values[0]))
                        self._add_to_sums(
                            sums.starting_at(self.sum_type, row - rows[0], column - columns[0]), values, is_single
                        )

        lanes = result_lanes(self.problem, plan)
        corner, width = self._corner(rows[0], columns[0]), columns[1] - columns[0]
        with e.loop(0, rows[1] - rows[0]) as row:
            for column, mask in e.vectors(0, width, lanes):
                value = e.load(self.sum_type.vector(lanes), sums.at(self.sum_type, row, column))
                store_result(e, corner, e.cast("fptrunc", value, self.problem.element), row, column, mask)

    def _add_to_sums(self, sums: Matrix, tile: list[list[Reg]], is_first: bool) -> None:
        e = self.e
        for row, values in enumerate(tile):
            for index, value in enumerate(values):
                address = sums.at(self.sum_type, row, index * self.plan.lanes)
                value = e.cast("fpext", value, self.sum_type)
                e.store(value if is_first else e.load(value.type, address) + value, address)

    def _tiles(
        self, term: Product, rows: Range, columns: Range, following: Product
    ) -> Iterator[tuple[Index, Index, list[list[Reg]]]]:
        """The position and values of each tile of one product."""
        e, vector = self.e, self.vector
        if self.plan.along_depth:
            for column, count in _spans(e, columns, self.problem.columns, [self.plan.width, 1]):
                for row, height in self._row_tiles(rows):
                    tile = Tile(e, vector, height, count)
                    a, b = term.a.starting_at(vector, row, 0), term.b.starting_at(vector, 0, column)
                    tile.add_dot_products(a, b, term.depth)
                    yield row, column, tile.rows_of_lane_sums()
            return
        for column, width, masks in self._panels(columns):
            b, b_masks = self._panel(term, column, width, masks)
            for row, height in self._row_tiles(rows):
                tile = Tile(e, vector, height, len(masks))
                ahead = self.prefetcher.streams(term, following, row, column, rows, columns)
                tile.add_outer_products(term.a.starting_at(vector, row, 0), b, term.depth, b_masks, ahead)
                yield row, column, tile.rows()

    def _packs(self, term: Product) -> bool:
        return not self.plan.along_depth and (self.plan.pack or not is_static(term.b.column_stride, 1))

    def _panel(self, term: Product, column: Index, width: Index, masks: Masks) -> tuple[Matrix, Masks]:
        b = term.b.starting_at(self.vector, 0, column)
        if not self._packs(term):
            return b, masks
        return pack_panel(self.e, self.vector, b, term.depth, width, masks, self.pack_buffer), [None] * len(masks)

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
        return _spans(self.e, rows, self.problem.rows, [height, 2, 1] if height > 3 else [height, 1])

    def _panels(self, columns: Range) -> Iterator[tuple[Index, Index, Masks]]:
        e, lanes, width, size = self.e, self.plan.lanes, self.plan.width, self.problem.columns
        if isinstance(size, int):
            for column, count in _spans(e, columns, size, [width]):
                yield column, count, [e.first_lanes(count - at, lanes) for at in range(0, count, lanes)]
            return
        begin, end = columns
        whole = end - (end - begin) % width
        with e.loop(begin, whole, width) as column:
            yield column, width, [None] * (width // lanes)
        with e.loop(whole, end, lanes) as column:
            rest = e.minimum(end - column, lanes)
            yield column, rest, [e.first_lanes(rest, lanes)]


def _spans(e: Emitter, part: Range, size: Index, steps: Sequence[int]) -> Iterator[tuple[Index, int]]:
    """Cover a part of range(size) that starts at a multiple of steps[0] with pieces of known length.

    What is left of a known size is one shorter piece. What is left of an unknown size takes the smaller steps.
    """
    begin, end = part
    if isinstance(size, int):
        rest = size % steps[0]
        if size > rest:
            with e.loop(begin, e.minimum(end, size - rest) if rest else end, steps[0]) as start:
                yield start, steps[0]
        if rest:
            with e.when(end > size - rest):
                yield size - rest, rest
        return
    for step in dict.fromkeys(steps):
        stop = end if step == 1 else end - (end - begin) % step
        with e.loop(begin, stop, step) as start:
            yield start, step
        begin = stop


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
            self.addresses = e.stack(16 * len(products))
            for index, matrix in enumerate(matrix for term in products for matrix in (term.a, term.b)):
                e.store(matrix.data, self.addresses, index)

    @contextmanager
    def each(self) -> Iterator[Product]:
        first = self.products[0]
        if len(self.products) == 1:
            yield first
            return
        with self.e.loop(0, 2 * len(self.products), 2) as index:
            a, b = (self.e.load(PTR, self.addresses, index + side) for side in (0, 1))
            yield Product(replace(first.a, data=a), replace(first.b, data=b), first.depth)
