"""Hand a matrix product's views to the GEMM generator."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod

from jitgraph.codegen.kernels import arithmetic
from jitgraph.codegen.kernels.gemm import Matrix, Product, gemm
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import Index, Reg
from jitgraph.codegen.llvm.sizes import Sizes
from jitgraph.codegen.schedule import steps
from jitgraph.codegen.schedule.buffers import Buffer
from jitgraph.codegen.schedule.dataflow import Epilogue, View
from jitgraph.codegen.schedule.expr import Apply, Literal
from jitgraph.ir.dims import Dim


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

    (out,), pairs = step.outputs, zip(step.inputs[::2], step.inputs[1::2])
    *batch, rows, columns = shape = sizes.of(out.shape)
    products = [Product(matrix(a), matrix(b), sizes[a.shape[-1]]) for a, b in pairs]
    extras = [matrix(extra) for extra in step.epilogue.extras] if step.epilogue else []
    epilogue = step.epilogue and partial(emit_epilogue, step.epilogue)
    gemm(
        e,
        out.buffer.dtype,
        matrix(out),
        rows,
        columns,
        products,
        batch=batch,
        extras=extras,
        epilogue=epilogue,
        scratch=scratch,
    )
    return 2 * prod(shape) * sum(product.depth for product in products)


def emit_epilogue(epilogue: Epilogue, e: Emitter, *values: Reg) -> Reg:
    results: list[Reg] = []
    *terms, store = epilogue.terms
    for term in terms:
        if isinstance(term, Apply | Literal):
            results.append(arithmetic.evaluate(e, terms, term, [results[index] for index in term.operands]))
        else:
            assert term.pointer is not None
            results.append(arithmetic.from_memory(e, values[term.pointer], term.dtype))
    return e.splat(arithmetic.to_memory(e, results[store.operands[0]], store.dtype), values[0].type.lanes)
