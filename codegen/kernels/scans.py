"""Ops that walk one axis in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from jitgraph.codegen.kernels.arithmetic import apply, convert, from_memory, register_type, to_memory
from jitgraph.codegen.kernels.library import LibraryCall, lowering
from jitgraph.codegen.llvm.registers import Index, Reg, is_static, storage_type
from jitgraph.ir import ops
from jitgraph.ir.types import FLOAT64, DType


def _scan(call: LibraryCall, op: ops.CumSum | ops.Recurrence, wide: DType, advance: Callable[..., Reg]) -> None:
    """y[0] is the last input's first element, and y[i] = advance(y[i - 1], *inputs[i]), all in the dtype `wide`."""
    e, (out,) = call.e, call.outputs
    dtype, shape = out.dtype, out.shape
    outer, length, inner = prod(shape[: op.axis]), shape[op.axis], prod(shape[op.axis + 1 :])
    lanes = 1 if is_static(inner, 1) else e.machine.lanes(max(4, dtype.itemsize))
    type = storage_type(dtype).vector(lanes)
    call.flops = outer * length * inner

    def read(position: Index, mask: Reg | None) -> Sequence[Reg]:
        return [
            convert(e, from_memory(e, e.load(type, x.data, position, mask), dtype), dtype, wide) for x in call.inputs
        ]

    tasks = e.minimum(e.tasks_for(call.flops // lanes), e.maximum(outer, 1))
    with e.kernel(op.name, tasks) as task, e.loop(*task.share(outer)) as block:
        for column, mask in e.vectors(0, inner, lanes):
            total = e.variable(0, register_type(wide).vector(lanes))
            with e.loop(0, length) as step:
                position = (block * length + (length - 1 - step if op.reverse else step)) * inner + column
                values = read(position, mask)
                total.set(e.select(step > 0, advance(total.get(), *values), values[-1]))
                e.store(to_memory(e, convert(e, total.get(), wide, dtype), dtype), out.data, position, mask)


@lowering(ops.CumSum)
def _cumulative_sum(call: LibraryCall, op: ops.CumSum) -> None:
    dtype = call.outputs[0].dtype
    _scan(call, op, FLOAT64 if dtype.kind == "f" else dtype, lambda total, x: total + x)


@lowering(ops.Recurrence)
def _recurrence(call: LibraryCall, op: ops.Recurrence) -> None:
    e, dtype = call.e, call.outputs[0].dtype
    _scan(call, op, dtype, lambda y, a, b: apply(e, ops.add, [b, apply(e, ops.mul, [a, y], dtype)], dtype))
