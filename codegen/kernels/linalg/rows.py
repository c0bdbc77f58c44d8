"""A working copy of matrices, and the operations on rows that every elimination is made of.

An entry is a scalar, and vectors then run along the rows. Or it is a vector that holds that entry of several matrices.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from jitgraph.codegen.kernels.arithmetic import convert
from jitgraph.codegen.kernels.gemm import Matrix
from jitgraph.codegen.kernels.library import DenseArray
from jitgraph.codegen.kernels.microkernel import Tile
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import Index, Reg, Type, storage_type
from jitgraph.ir.types import DType

Entries = Callable[[Index, Index], Reg]


@dataclass(frozen=True)
class Rows:
    e: Emitter
    data: Reg
    dtype: DType
    together: int  # how many matrices share each entry
    lanes: int  # of the vectors that run along a row
    stride: Index  # from row to row, in entries

    @property
    def entry(self) -> Type:
        return storage_type(self.dtype).vector(self.together)

    @property
    def vector(self) -> Type:
        return self.entry.vector(self.lanes)

    def at(self, row: Index, column: Index) -> Reg:
        return self.e.offset(self.data, (row * self.stride + column) * self.together, self.entry)

    def __getitem__(self, place: tuple[Index, Index]) -> Reg:
        return self.e.load(self.entry, self.at(*place))

    def __setitem__(self, place: tuple[Index, Index], value: Reg) -> None:
        self.e.store(self.e.splat(value, self.together), self.at(*place))

    def corner(self, row: Index, column: Index) -> Matrix:
        return Matrix(self.at(row, column), self.stride, 1)

    def upside_down(self, rows: Index) -> Rows:
        return replace(self, data=self.at(rows - 1, 0), stride=0 - self.stride)

    def vectors(self, begin: Index, end: Index) -> Iterator[tuple[Index, Reg | None]]:
        """The column at which each vector of a part of a row starts, and its mask."""
        return self.e.vectors(begin, end, self.lanes // self.together)

    def update(self, row: Index, begin: Index, end: Index, change: Callable[[Reg, Index, Reg | None], Reg]) -> None:
        for column, mask in self.vectors(begin, end):
            old = self.e.load(self.vector, self.at(row, column), mask=mask)
            self.e.store(change(old, column, mask), self.at(row, column), mask=mask)

    def eliminate(
        self,
        factors: Entries,
        first_source: Index,
        rows: tuple[Index, int],
        columns: tuple[Index, Index],
        width: int,
        divides: bool = False,
    ) -> None:
        """From each of some rows i, in order, subtract `factors(i, j)` times each row j from `first_source` up to it.

        With `divides`, then divide it by `factors(i, i)`. A tile has `width` vectors, or one at the end of the row.
        """
        e, (top, height), (begin, end), step = self.e, rows, columns, self.lanes // self.together

        def tile(column: Index, masks: list[Reg | None]) -> None:
            sums = Tile(e, self.vector, height, len(masks))
            with e.loop(first_source, top) as j:
                source = self.at(j, column)
                sums.add_outer(
                    lambda r: factors(top + r, j), lambda c: e.load(self.vector, source, c * self.lanes, masks[c])
                )
            done: list[list[Reg]] = []
            for r in sums.rows:
                for s, values in enumerate(done):
                    factor = factors(top + r, top + s)
                    for c, value in enumerate(values):
                        sums[r, c] = e.multiply_add(factor, value, sums[r, c])
                target = self.at(top + r, column)
                done.append([e.load(self.vector, target, c * self.lanes, masks[c]) - sums[r, c] for c in sums.columns])
                for c, mask in enumerate(masks):
                    if divides:
                        done[r][c] /= factors(top + r, top + r)
                    e.store(done[r][c], target, c * self.lanes, mask)

        if width > 1:
            whole = end - (end - begin) % (width * step)
            if not (isinstance(whole, int) and isinstance(begin, int) and whole == begin):
                with e.loop(begin, whole, width * step) as column:
                    tile(column, [None] * width)
            begin = whole
        for column, mask in self.vectors(begin, end):
            tile(column, [mask])

    def read(self, array: DenseArray, block: Block) -> None:
        self._copy(array, block, True)

    def write(self, array: DenseArray, block: Block) -> None:
        self._copy(array, block, False)

    def _copy(self, array: DenseArray, block: Block, is_read: bool) -> None:
        e, lanes, element = self.e, self.lanes, storage_type(array.dtype)
        size = block.rows * block.stride

        def load(address: Reg, mask: Reg | None) -> Reg:
            return convert(e, e.load(element.vector(lanes), address, mask=mask), array.dtype, self.dtype)

        def store(value: Reg, address: Reg, mask: Reg | None) -> None:
            e.store(convert(e, value, self.dtype, array.dtype), address, mask=mask)

        if self.together == 1:
            with e.loop(0, block.rows) as row:
                start = e.offset(array.data, block.first * size + row * block.stride + block.left, element)
                for column, mask in self.vectors(0, block.columns):
                    own, other = self.at(row, column), e.offset(start, column, element)
                    if is_read:
                        e.store(load(other, mask), own)
                    else:
                        store(e.load(self.vector, own), other, mask)
            return
        # Lanes past the last matrix repeat it.
        starts = [e.offset(array.data, e.minimum(block.first + i, block.last) * size, element) for i in range(lanes)]
        with e.loop(0, size, lanes) as index:
            mask = None if isinstance(size, int) and size % lanes == 0 else e.first_lanes(size - index, lanes)
            others = [e.offset(start, index, element) for start in starts]
            if is_read:
                for step, entry in enumerate(e.transpose([load(other, mask) for other in others])):
                    self[0, index + step] = entry
            else:
                for other, run in zip(others, e.transpose([self[0, index + step] for step in range(lanes)])):
                    store(run, other, mask)


@dataclass(frozen=True)
class Block:
    """Some columns of matrix `first` of an array, or all of it and of the next few, up to matrix `last`."""

    first: Index
    last: Index
    rows: Index
    stride: Index
    left: Index
    columns: Index
