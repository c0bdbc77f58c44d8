"""Hand a matrix product's views to the GEMM generator."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

from jitgraph.codegen.emitter import Emitter
from jitgraph.codegen.gemm import Matrix, Product, gemm
from jitgraph.codegen.registers import Index, Reg
from jitgraph.codegen.sizes import Sizes
from jitgraph.ir.dims import Dim
from jitgraph.passes.fuse import steps
from jitgraph.passes.fuse.views import Buffer, View


def emit_product(
    e: Emitter,
    step: steps.Product,
    sizes: Sizes,
    pointer: Callable[[Buffer, Dim], Reg],
    scratch: Callable[[Index], Reg],
) -> Index:
    """Returns its FLOPs."""

    def matrix(view: View) -> Matrix:
        *batch, row, column = sizes.of(view.strides)
        return Matrix(pointer(view.buffer, view.offset), row, column, batch)

    (a, b), (out,) = step.inputs, step.outputs
    *batch, rows, columns = shape = sizes.of(out.shape)
    depth = sizes[a.shape[-1]]
    gemm(
        e,
        out.buffer.dtype,
        matrix(out),
        rows,
        columns,
        [Product(matrix(a), matrix(b), depth)],
        batch=batch,
        scratch=scratch,
    )
    return 2 * prod(shape) * depth
