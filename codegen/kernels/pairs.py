"""Complex elements are pairs of floats in memory, and no kernel computes on them."""

from __future__ import annotations

from math import prod

from jitgraph.codegen.kernels.library import LibraryCall, lowering
from jitgraph.ir.op import Op
from jitgraph.ir.ops.complex import AsComplex, AsReal


@lowering(AsComplex)
@lowering(AsReal)
def _copy(call: LibraryCall, op: Op) -> None:
    (x,), (out,) = call.inputs, call.outputs
    call.e.copy_bytes(out.data, x.data, prod(x.shape) * x.dtype.itemsize)
