"""Native LU, Cholesky and triangular solves. Importing this registers their lowerings.

Many small matrices are worked on together, one to a lane. A large one is factorised in blocks, by matrix products.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

from jitgraph.codegen.kernels.gemm import Matrix, Product, gemm
from jitgraph.codegen.kernels.library import LibraryCall, lowering
from jitgraph.codegen.kernels.linalg.rows import Block, Rows
from jitgraph.codegen.llvm.instructions import Variable
from jitgraph.codegen.llvm.registers import Index, Reg, ceil_div, guess, round_up, storage_type
from jitgraph.ir.ops.elimination import FactorCholesky, FactorLu, Substitute
from jitgraph.ir.types import FLOAT64, DType

_BLOCK = 32  # rows that are factorised between two matrix products
_LARGEST_UNBLOCKED = 64
_LARGEST_TOGETHER = 20  # beyond this, a vector of matrices leaves L1
_LARGEST_SCALAR = 8  # in a matrix this small, a load would wait for the masked store before it
_WIDTH = 4  # vectors in a tile


class _Batch:
    """How the matrices of the first operand are dealt out to lanes and tasks."""

    def __init__(self, call: LibraryCall, dtype: DType, columns: Index) -> None:
        self.call, self.e, self.dtype = call, call.e, dtype
        *batch, self.size, _ = call.inputs[0].shape
        self.count: Index = prod(batch)
        self.lanes = lanes = call.e.machine.lanes(dtype.itemsize)
        longest = max(guess(self.size), guess(columns))
        self.together = lanes if longest <= _LARGEST_TOGETHER and 2 * guess(self.count) >= lanes else 1
        if self.together == 1 and longest <= _LARGEST_SCALAR:
            self.lanes = 1

    @contextmanager
    def groups(
        self, name: str, shapes: Sequence[tuple[Index, Index]], parts: Index = 1
    ) -> Iterator[tuple[Index, Index, list[Rows]]]:
        """A kernel that loops over groups of matrices, and `parts` of each, with working copies of these shapes."""
        e, together, lanes = self.e, self.together, self.lanes
        # An odd number of vectors spreads a column over the cache's sets.
        strides = [columns if together > 1 else (ceil_div(columns, lanes) | 1) * lanes for _, columns in shapes]
        entry_bytes = together * self.dtype.itemsize
        sizes = [
            round_up(round_up(rows * stride, lanes) * entry_bytes, 2 * e.machine.line_bytes)
            for (rows, _), stride in zip(shapes, strides)
        ]
        units = ceil_div(self.count, together) * parts
        tasks = e.minimum(e.tasks_for(self.call.flops // lanes), e.maximum(units, 1))
        memory = self.call.scratch(tasks * sum(sizes))
        with (
            e.kernel(name, tasks, e.chunks_for(self.call.flops // (8 * lanes), units, tasks)) as task,
            e.loop(*task.share(units)) as unit,
        ):
            starts = [
                e.offset(memory, task.runner.index * sum(sizes) + sum(sizes[:index])) for index in range(len(sizes))
            ]
            copies = [Rows(e, start, self.dtype, together, lanes, stride) for start, stride in zip(starts, strides)]
            yield unit // parts * together, unit % parts, copies

    def whole(self, first: Index, rows: Index, columns: Index) -> Block:
        return Block(first, self.count - 1, rows, columns, 0, columns)

    @property
    def is_blocked(self) -> bool:
        return guess(self.size) > _LARGEST_UNBLOCKED


def _subtract_product(a: Rows, out: Matrix, rows: Index, columns: Index, product: Product) -> None:
    gemm(a.e, a.dtype, out, rows, columns, [product], extras=[out], epilogue=lambda e, value, old: old - value)


@lowering(FactorCholesky)
def _cholesky(call: LibraryCall, op: FactorCholesky) -> None:
    e, size = call.e, call.inputs[0].shape[-1]
    batch = _Batch(call, FLOAT64, size)
    call.flops = batch.count * size * size * size // 3

    def factor(a: Rows, top: Index, bottom: Index) -> None:
        with e.kernel("cholesky_rows"), e.loop(top, bottom) as k:
            # Starting on a whole vector, and clearing afterwards, is faster than loads that straddle cache lines.
            left = k & -(a.lanes // a.together)
            a.update(k, left, k, lambda old, *_: e.constant(a.vector, 0))
            a.eliminate(lambda i, j: a[j, i], top, (k, 1), (left, size), _WIDTH if a.lanes > 1 else 1)
            pivot = a[k, k]
            scale = 1.0 / e.intrinsic("sqrt", e.select(pivot <= 0.0, 1.0, pivot))
            a.update(k, left, size, lambda old, *_: old * scale)
            a[k, k] = e.select(pivot > 0.0, e.intrinsic("sqrt", pivot), pivot)
            a.update(k, 0, k, lambda old, *_: e.constant(a.vector, 0))

    with batch.groups(op.name, [(size, size)]) as (first, _, (a,)):
        a.read(call.inputs[0], batch.whole(first, size, size))
        if batch.is_blocked:
            with e.loop(0, size, _BLOCK) as top:
                bottom = e.minimum(top + _BLOCK, size)
                above = a.corner(0, top)
                rows = _BLOCK if isinstance(size, int) and size % _BLOCK == 0 else bottom - top
                with e.when(top > 0):
                    _subtract_product(a, a.corner(top, top), rows, size - top, Product(above.transposed, above, top))
                factor(a, top, bottom)
        else:
            factor(a, 0, size)
        a.write(call.outputs[0], batch.whole(first, size, size))


@lowering(FactorLu)
def _lu(call: LibraryCall, op: FactorLu) -> None:
    e, size = call.e, call.inputs[0].shape[-1]
    batch = _Batch(call, FLOAT64, size)
    call.flops = batch.count * size * size * size * 2 // 3
    with batch.groups(op.name, [(size, size), (1, size), (1, 1)]) as (first, _, (a, order, sign)):
        a.read(call.inputs[0], batch.whole(first, size, size))
        sign[0, 0] = e.constant(a.entry, 1)
        with e.loop(0, size) as row:
            order[0, row] = e.cast("sitofp", e.coerce(row), a.entry.scalar)
        if batch.is_blocked:
            with e.loop(0, size, _BLOCK) as left:
                right = e.minimum(left + _BLOCK, size)
                _factor_columns(a, order, sign, size, left, right)
                with e.when(right < size):
                    with e.kernel("lu_rows"), e.loop(left + 1, right) as row:
                        a.eliminate(lambda i, j: a[i, j], left, (row, 1), (right, size), _WIDTH)
                    product = Product(a.corner(right, left), a.corner(left, right), _BLOCK)
                    _subtract_product(a, a.corner(right, right), size - right, size - right, product)
        else:
            _factor_columns(a, order, sign, size, 0, size)
        for copy, out, shape in zip((a, order, sign), call.outputs, [(size, size), (1, size), (1, 1)]):
            copy.write(out, batch.whole(first, *shape))


def _factor_columns(a: Rows, order: Rows, sign: Rows, size: Index, left: Index, right: Index) -> None:
    e = a.e
    with e.kernel("lu_columns"), e.loop(left, right) as k:
        largest, chosen = e.variable(e.intrinsic("fabs", a[k, k])), e.variable(k, a.entry.as_integer)
        with e.loop(k + 1, size) as row:
            candidate = e.intrinsic("fabs", a[row, k])
            chosen.set(e.select(candidate > largest.get(), e.coerce(row), chosen.get()))
            largest.set(e.select(candidate > largest.get(), candidate, largest.get()))
        sign[0, 0] = e.select(chosen.get().equals(k), sign[0, 0], -sign[0, 0])
        _swap(a, order, size, k, chosen)
        pivot = e.select(a[k, k].equals(0.0), 1.0, a[k, k])
        with e.loop(k + 1, size) as row:
            a[row, k] = factor = a[row, k] / pivot
            negated = -factor
            a.update(
                row,
                k + 1,
                right,
                lambda old, at, mask: e.multiply_add(negated, e.load(a.vector, a.at(k, at), mask=mask), old),
            )


def _swap(a: Rows, order: Rows, size: Index, k: Index, chosen: Variable) -> None:
    """Exchange row k with the chosen one, which may be another in each lane."""
    e = a.e
    candidates = (k + 1, size) if a.together > 1 else (chosen.get(), chosen.get() + 1)
    with e.loop(*candidates) as row:
        is_chosen = chosen.get().equals(row)

        def exchange(first: Reg, second: Reg, lanes: int, mask: Reg | None) -> None:
            x, y = (e.load(storage_type(a.dtype).vector(lanes), address, mask=mask) for address in (first, second))
            e.store(e.select(is_chosen, y, x), first, mask=mask)
            e.store(e.select(is_chosen, x, y), second, mask=mask)

        with e.when(e.any_lane(is_chosen) & (e.coerce(row) > k)):
            exchange(order.at(0, k), order.at(0, row), a.together, None)
            for column, mask in a.vectors(0, size):
                exchange(a.at(k, column), a.at(row, column), a.lanes, mask)


@lowering(Substitute)
def _substitute(call: LibraryCall, op: Substitute) -> None:
    """Each panel of columns is solved by itself, in a dense copy that stays in cache."""
    e, (triangle, b), (out,) = call.e, call.inputs, call.outputs
    size, columns = b.shape[-2:]
    batch = _Batch(call, b.dtype, columns)
    call.flops = batch.count * size * size * columns
    step = batch.lanes // batch.together
    width = min(_WIDTH if e.machine.vector_registers > 16 else 2, -(-guess(columns) // step))
    height = min(guess(size), 8, e.machine.vector_registers // width - 2)
    is_whole = batch.together > 1 or isinstance(columns, int) and columns <= 2 * width * step
    panel = columns if is_whole else width * step
    shapes = [(size, panel), (size, size)] if batch.together > 1 else [(size, panel)]
    with batch.groups(op.name, shapes, 1 if is_whole else ceil_div(columns, panel)) as (first, part, (x, *copies)):
        t = Rows(e, e.offset(triangle.data, first * size * size, x.entry), b.dtype, 1, 1, size)
        for t in copies:
            t.read(triangle, batch.whole(first, size, size))
        count = columns if is_whole else e.minimum(columns - part * panel, panel)
        block = Block(first, batch.count - 1, size, columns, part * panel, count)
        x.read(b, block)
        # An upper triangle is a lower one with its rows and columns in reverse.
        ordered, last = x.upside_down(size) if op.upper else x, size - 1
        factors = (lambda i, j: t[last - i, last - j]) if op.upper else (lambda i, j: t[i, j])
        for rows in e.spans(0, size, size, [height, 1]):
            ordered.eliminate(factors, 0, rows, (0, round_up(count, step)), width, divides=not op.unit)
        x.write(out, block)
