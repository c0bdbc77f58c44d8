"""Writes at computed positions. They go in order, so that the last of several to one place wins."""

from __future__ import annotations

from math import prod

from jitgraph.codegen.kernels.arithmetic import clamp_index, from_memory, to_memory
from jitgraph.codegen.kernels.library import LibraryCall, lowering
from jitgraph.codegen.llvm.registers import I64, is_static, storage_type
from jitgraph.ir.ops import Scatter


@lowering(Scatter)
def _scatter(call: LibraryCall, op: Scatter) -> None:
    """The output is already a copy of the first operand."""
    e, (_, index, updates), (out,) = call.e, call.inputs, call.outputs
    dtype, shape = out.dtype, out.shape
    outer, size, inner, count = prod(shape[: op.axis]), shape[op.axis], prod(shape[op.axis + 1 :]), prod(index.shape)
    lanes = 1 if is_static(inner, 1) else e.machine.lanes(max(4, dtype.itemsize))
    type = storage_type(dtype).vector(lanes)
    call.flops = outer * count * inner
    tasks = e.minimum(e.tasks_for(call.flops // lanes), e.maximum(outer, 1))
    with e.kernel("scatter", tasks) as task, e.when(size > 0), e.loop(*task.share(outer)) as block:
        with e.loop(0, count) as step:
            target = e.offset(
                out.data, (block * size + clamp_index(e, e.load(I64, index.data, step), size)) * inner, type
            )
            source = e.offset(updates.data, (block * count + step) * inner, type)
            for column, mask in e.vectors(0, inner, lanes):
                value = e.load(type, source, column, mask)
                if op.add:
                    total = from_memory(e, e.load(type, target, column, mask), dtype) + from_memory(e, value, dtype)
                    value = to_memory(e, total, dtype)
                e.store(value, target, column, mask)
