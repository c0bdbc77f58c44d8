"""The first few positions of each row's order, by insertion. Most of a long row fails one comparison of vectors."""

from __future__ import annotations

from math import prod

from jitgraph.codegen.kernels.library import LibraryCall, lowering
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import I64, Index, Reg, storage_type
from jitgraph.ir.ops.sorting import FirstSorted

_NANOSECONDS_PER_KEPT = 50


def _key(e: Emitter, value: Reg, descending: bool) -> Reg:
    """An integer that rises in the wanted order. Both zeros get the same one, and so does every NaN."""
    if value.type.is_float:
        bits, largest = e.cast("bitcast", value, value.type.as_integer), (1 << value.type.bits - 1) - 1
        size = bits & largest
        value = e.select(value.differs(value), largest, e.select(bits < 0, 0 - size, size))
    return -1 - value if descending else value


def _insert(e: Emitter, keys: Reg, order: Reg, last: Index, key: Reg, position: Index) -> None:
    """Into a sorted list, after its equals. What is at `last` is lost."""
    place = e.variable(last)
    with e.forever() as leave_if:
        at = place.get()
        leave_if(at.equals(0))
        before = e.load(key.type, keys, at - 1)
        leave_if(before <= key)
        e.store(before, keys, at)
        e.store(e.load(I64, order, at - 1), order, at)
        place.set(at - 1)
    e.store(key, keys, place.get())
    e.store(e.coerce(position), order, place.get())


@lowering(FirstSorted)
def _first_sorted(call: LibraryCall, op: FirstSorted) -> None:
    e, (x,), (out,), count = call.e, call.inputs, call.outputs, op.count
    rows, length, element = prod(x.shape[:-1]), x.shape[-1], storage_type(x.dtype)
    lanes = e.machine.lanes(element.itemsize)
    nanoseconds = rows * (length // lanes + count * _NANOSECONDS_PER_KEPT)
    call.flops = rows * length
    tasks = e.minimum(e.tasks_for(nanoseconds), e.maximum(rows, 1))
    with e.kernel(op.name, tasks, e.chunks_for(nanoseconds, rows, tasks)) as task, e.loop(*task.share(rows)) as row:
        values, order = e.offset(x.data, row * length, element), e.offset(out.data, row * count, I64)
        keys = e.temporary(count * element.itemsize)

        def key_at(position: Index) -> Reg:
            return _key(e, e.load(element, values, position), op.descending)

        with e.loop(0, count) as position:
            _insert(e, keys, order, position, key_at(position), position)
        for start, mask in e.vectors(count, length, lanes):
            several = _key(e, e.load(element.vector(lanes), values, start, mask), op.descending)
            better = several < e.load(several.type.scalar, keys, count - 1)
            pending = e.variable(e.lane_bits(better if mask is None else better & mask))
            with e.forever() as leave_if:
                bits = pending.get()
                leave_if(bits.equals(0))
                pending.set(bits & bits - 1)
                position = start + e.instruction(I64, "call i64 @llvm.cttz.i64({}, i1 0)", bits)
                key = key_at(position)
                with e.when(key < e.load(key.type, keys, count - 1)):
                    _insert(e, keys, order, count - 1, key, position)
