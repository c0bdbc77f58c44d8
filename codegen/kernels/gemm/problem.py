"""The description of a matrix product that callers give, and that the planner and the generators read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from jitgraph.codegen.llvm.registers import Index, Reg, Type, is_static

Epilogue = Callable[..., Reg]
Range = tuple[Index, Index]


@dataclass(frozen=True, eq=False)
class Matrix:
    """Strides count elements, and may be zero or negative. With no batch strides, every batch sees the same data."""

    data: Reg
    row_stride: Index
    column_stride: Index
    batch_strides: Sequence[Index] = ()

    @property
    def transposed(self) -> Matrix:
        return Matrix(self.data, self.column_stride, self.row_stride, self.batch_strides)

    def at(self, element: Type, row: Index, column: Index) -> Reg:
        return self.data.emitter.offset(self.data, row * self.row_stride + column * self.column_stride, element)

    def starting_at(self, element: Type, row: Index, column: Index) -> Matrix:
        return replace(self, data=self.at(element, row, column))


@dataclass(frozen=True, eq=False)
class Product:
    """`a` (rows by depth) times `b` (depth by columns)."""

    a: Matrix
    b: Matrix
    depth: Index


@dataclass(frozen=True, eq=False)
class Problem:
    """out = epilogue(sum of the products, *extras), for each index of the batch."""

    element: Type
    out: Matrix
    rows: Index
    columns: Index
    products: Sequence[Product]
    batch: Sequence[Index]
    extras: Sequence[Matrix]
    epilogue: Epilogue | None
    epilogue_size: int  # in instructions

    def map_matrices(self, change: Callable[[Matrix], Matrix]) -> Problem:
        products = [Product(change(term.a), change(term.b), term.depth) for term in self.products]
        return replace(self, out=change(self.out), products=products, extras=[change(x) for x in self.extras])

    def matrices(self) -> Iterator[Matrix]:
        yield self.out
        yield from self.extras
        for term in self.products:
            yield from (term.a, term.b)

    def fields(self) -> Iterator[Index]:
        """Every address, size and stride."""
        yield from (len(self.products), len(self.extras), len(self.batch), self.rows, self.columns, *self.batch)
        yield from (term.depth for term in self.products)
        for matrix in self.matrices():
            yield from (matrix.data, matrix.row_stride, matrix.column_stride, *matrix.batch_strides)

    @property
    def transposed(self) -> Problem:
        flipped = self.map_matrices(lambda matrix: matrix.transposed)
        products = [Product(term.b, term.a, term.depth) for term in flipped.products]
        return replace(flipped, rows=self.columns, columns=self.rows, products=products)

    def simplified(self) -> Problem:
        """The same product with the most favourable strides, and with batch axes folded into rows where possible."""

        def unit_if_single(matrix: Matrix, rows: Index, columns: Index) -> Matrix:
            row_stride = 1 if is_static(rows, 1) else matrix.row_stride
            column_stride = 1 if is_static(columns, 1) else matrix.column_stride
            strides = matrix.batch_strides or [0] * len(self.batch)
            kept = [stride for stride, size in zip(strides, self.batch, strict=True) if not is_static(size, 1)]
            return Matrix(matrix.data, row_stride, column_stride, kept)

        rows, columns = self.rows, self.columns
        problem = replace(
            self,
            out=unit_if_single(self.out, rows, columns),
            extras=[unit_if_single(extra, rows, columns) for extra in self.extras],
            products=[
                Product(unit_if_single(t.a, rows, t.depth), unit_if_single(t.b, t.depth, columns), t.depth)
                for t in self.products
                if not is_static(t.depth, 0)
            ],
            batch=[size for size in self.batch if not is_static(size, 1)],
        )
        return problem._with_batch_in_rows().transposed._with_batch_in_rows().transposed

    def _with_batch_in_rows(self) -> Problem:
        rows = self.rows
        if not (self.batch and isinstance(rows, int)):
            return self
        if not all(is_static(term.b.batch_strides[-1], 0) for term in self.products):
            return self
        tall = [self.out, *self.extras, *[term.a for term in self.products]]
        if rows != 1 and not all(
            isinstance(matrix.row_stride, int) and is_static(matrix.batch_strides[-1], rows * matrix.row_stride)
            for matrix in tall
        ):
            return self

        def fold(matrix: Matrix) -> Matrix:
            stride = matrix.batch_strides[-1] if rows == 1 and matrix in tall else matrix.row_stride
            return Matrix(matrix.data, stride, matrix.column_stride, matrix.batch_strides[:-1])

        return replace(self.map_matrices(fold), rows=rows * self.batch[-1], batch=self.batch[:-1])._with_batch_in_rows()
