"""Writes at computed positions. They go in order, so that the last of several to one place wins."""

from __future__ import annotations

from math import prod

from jitgraph.codegen.kernels.arithmetic import clamp_index, from_memory, to_memory
from jitgraph.codegen.kernels.library import LibraryCall, lowering
from jitgraph.codegen.llvm.registers import I64, guess, storage_type
from jitgraph.ir.ops import Scatter


@lowering(Scatter)
def _scatter(call: LibraryCall, op: Scatter) -> None:
    """The output is already a copy of the first operand."""
    e, (_, index, updates), (out,) = call.e, call.inputs, call.outputs
    dtype, shape = out.dtype, out.shape
    outer, size, inner, count = prod(shape[: op.axis]), shape[op.axis], prod(shape[op.axis + 1 :]), prod(index.shape)
    # A masked store holds up the next load of that row, so very short rows go element by element.
    narrowest = 1 << (guess(inner) - 1).bit_length()
    lanes = 1 if guess(inner) <= 4 else min(e.machine.lanes(max(4, dtype.itemsize)), narrowest)
    type = storage_type(dtype).vector(lanes)
    call.flops = outer * count * inner
    # With too few blocks to go round, each task takes a range of the rows, and skips the updates to the others.
    # Skipping takes longer than a short row would.
    by_rows = guess(inner) * dtype.itemsize > e.machine.line_bytes and guess(outer) < e.machine.threads
    tasks = e.minimum(e.tasks_for(call.flops // lanes), e.maximum(size if by_rows else outer, 1))
    with e.kernel("scatter", tasks) as task, e.when(size > 0):
        low, high = task.share(size) if by_rows else (0, size)
        with e.loop(*(0, outer) if by_rows else task.share(outer)) as block, e.loop(0, count) as step:
            row = clamp_index(e, e.load(I64, index.data, step), size)
            with e.only_if(not by_rows or (row >= low) & (row < high)):
                target = e.offset(out.data, (block * size + row) * inner, type)
                source = e.offset(updates.data, (block * count + step) * inner, type)
                for column, mask in e.vectors(0, inner, lanes):
                    value = e.load(type, source, column, mask)
                    if op.add:
                        old = from_memory(e, e.load(type, target, column, mask), dtype)
                        value = to_memory(e, old + from_memory(e, value, dtype), dtype)
                    e.store(value, target, column, mask)
