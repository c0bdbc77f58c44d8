"""The innermost loops of a product, whose sums stay in registers, and the packing that feeds them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitgraph.codegen.kernels.gemm.prefetch import Stream
from jitgraph.codegen.kernels.gemm.problem import Matrix
from jitgraph.codegen.kernels.microkernel import Tile, sum_each
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import I64, PTR, Index, Reg, Type, is_static

_PREFETCH_ROWS = 16  # the hardware does not follow strides that cross pages

Masks = Sequence[Reg | None]  # one for each vector of a panel


def load_row(e: Emitter, vector: Type, address: Reg, stride: Index, mask: Reg | None) -> Reg:
    """A vector of elements that lie `stride` apart."""
    if is_static(stride, 1) or vector.lanes == 1:
        return e.load(vector, address, mask=mask)
    if is_static(stride, 0):
        return e.splat(e.load(vector.scalar, address), vector.lanes)
    return e.gather(vector, address, e.constants(I64, range(vector.lanes)) * stride, mask)


class ProductTile(Tile):
    """A tile that adds up a stretch of the depth of two matrices."""

    def add_outer_products(self, a: Matrix, b: Matrix, depth: Index, masks: Masks, ahead: Sequence[Stream]) -> None:
        """Each accumulator holds consecutive columns. `a` may have any strides.

        It is read a scalar at a time, unless the CPU multiplies by a lane of a vector. Then one load serves several
        steps of the depth, or several rows, whichever way `a` is contiguous.
        """
        e, vector, lanes, rows = self.e, self.vector, self.vector.lanes, self.rows
        by_lane = e.target.has_lane_fma and vector.is_float

        def add_step(k: Index, factor: Callable[[int], Reg]) -> None:
            b_row = b.at(vector, k, 0)
            right = [e.load(vector, b_row, index * lanes, mask) for index, mask in enumerate(masks)]
            self.add_outer(factor, right.__getitem__)

        def prefetch(k: Index) -> None:
            for stream in ahead:
                e.prefetch(stream(k))

        done: Index = 0
        if by_lane and is_static(a.column_stride, 1) and not (isinstance(depth, int) and depth < lanes):
            with e.loop(0, done := depth - depth % lanes, lanes) as k:
                prefetch(k)
                runs = [e.load(vector, a.at(vector, 0, k), row * a.row_stride) for row in rows]
                for step in range(lanes):
                    add_step(k + step, [e.extract(run, step) for run in runs].__getitem__)
            if is_static(depth - done, 0):
                return
        with e.loop(done, depth) as k:
            prefetch(k)
            a_column = a.at(vector, 0, k)
            if by_lane and is_static(a.row_stride, 1):
                runs = [e.load(vector, a_column, at, e.first_lanes(len(rows) - at, lanes)) for at in rows[::lanes]]
                add_step(k, lambda row: e.extract(runs[row // lanes], row % lanes))
            else:
                add_step(k, lambda row: e.load(vector.scalar, a_column, row * a.row_stride))

    def add_folded_products(self, a: Matrix, b: Matrix, depth: Index, width: int, fold: int) -> None:
        """For a result too narrow to fill a vector: its lanes take `fold` steps of the depth at once."""
        e, vector, lanes = self.e, self.vector, self.vector.lanes
        narrow, whole = vector.vector(lanes // fold), depth - depth % fold
        folded = Tile(e, vector, len(self.rows), 1)
        with e.loop(0, whole, fold) as k:
            mask = e.first_lanes(width, narrow.lanes)
            right = _interleave(
                e, [e.load(narrow, b.at(vector, k, 0), step * b.row_stride, mask) for step in range(fold)]
            )
            runs = [e.load(vector.vector(fold), a.at(vector, 0, k), row * a.row_stride) for row in self.rows]
            spread = [lane % fold for lane in range(lanes)]
            folded.add_outer(lambda row: e.shuffle(runs[row], runs[row], spread), lambda _: right)
        for row in self.rows:
            value = folded[row, 0]
            for _ in range(fold.bit_length() - 1):
                value = value + e.shuffle(value, value, [lane ^ 1 for lane in range(lanes)])
                value = e.shuffle(value, value, [2 * lane % lanes for lane in range(lanes)])
            self[row, 0] += value
        if not is_static(depth - whole, 0):
            rest = a.starting_at(vector, 0, whole), b.starting_at(vector, whole, 0), depth - whole
            self.add_outer_products(*rest, [e.first_lanes(width, lanes)], ())

    def add_dot_products(self, a: Matrix, b: Matrix, depth: Index, ahead: Sequence[Stream]) -> None:
        """Each accumulator holds the lanes of one element's sum. Both operands are contiguous along the depth."""
        e, vector = self.e, self.vector
        for k, mask in e.vectors(0, depth, vector.lanes):
            for stream in ahead if mask is None else ():
                e.prefetch(stream(k))
            a_start, b_start = e.offset(a.data, k, vector), e.offset(b.data, k, vector)
            left = [(vector, a_start, row * a.row_stride, mask) for row in self.rows]
            self.add_loaded(left, [(vector, b_start, column * b.column_stride, mask) for column in self.columns])

    def values(self) -> list[list[Reg]]:
        return [self.row(r) for r in self.rows]

    def lane_sums(self) -> list[list[Reg]]:
        """For each row, vectors whose lanes are the totals of its accumulators."""
        lanes = self.vector.lanes
        return [[sum_each(self.e, row[at : at + lanes]) for at in range(0, len(row), lanes)] for row in self.values()]


def _interleave(e: Emitter, vectors: list[Reg]) -> Reg:
    """Lane 0 of each vector, then lane 1 of each, and so on."""
    if len(vectors) == 1:
        return vectors[0]
    even, odd = _interleave(e, vectors[::2]), _interleave(e, vectors[1::2])
    lanes = even.type.lanes
    return e.shuffle(even, odd, [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)])


def pack_panel(e: Emitter, vector: Type, b: Matrix, depth: Index, width: Index, masks: Masks, buffer: Reg) -> Matrix:
    """Copy `width` columns of `b` into dense rows of whole vectors. The buffer's rows are rounded up to `lanes`."""
    lanes = vector.lanes
    packed = Matrix(buffer, len(masks) * lanes, 1)
    if is_static(b.row_stride, 1) and not is_static(b.column_stride, 1):
        with e.loop(0, width, lanes) as column:
            ends = packed.at(vector, 0, column), packed.row_stride, b.at(vector, 0, column), b.column_stride
            e.call_void(_transposer(e, vector), *ends, width - column, depth)
        return packed
    with e.loop(0, depth) as k:
        for index, mask in enumerate(masks):
            address = b.at(vector, k, index * lanes)
            if is_static(b.column_stride, 1) and index * lanes * vector.itemsize % e.machine.line_bytes == 0:
                e.prefetch(e.offset(address, _PREFETCH_ROWS * b.row_stride, vector))
            value = load_row(e, vector, address, b.column_stride, mask)
            e.store(value, packed.at(vector, k, index * lanes))
    return packed


def _transposer(e: Emitter, vector: Type) -> str:
    """One function for the whole module, since its shuffles are slow to compile."""
    name, lanes = f"transpose.{vector.suffix}", vector.lanes
    if not e.has_function(name):
        with e.function(name, [PTR, I64, PTR, I64, I64, I64]) as (out, out_stride, source, stride, count, depth):
            # Lanes past the last column repeat it; their sums are never stored.
            starts = [e.offset(source, e.minimum(i, count - 1) * stride, vector) for i in range(lanes)]
            with e.loop(0, depth, lanes) as k:
                mask = e.first_lanes(depth - k, lanes)
                rows = [e.load(vector, start, k, mask) for start in starts]
                address = e.offset(out, k * out_stride, vector)
                for column in e.transpose(rows):
                    e.store(column, address)
                    address = e.offset(address, out_stride, vector)
    return name
