"""Aligned blocks of memory, recycled by size class: fresh pages would cost more than the kernels that fill them.

The last block returned is the first handed out, so a program that is called again finds its memory in cache.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import I64, PTR, Index, Reg
from jitgraph.codegen.runtime.records import Layout, Record, atomic_set, increase, null, try_change
from jitgraph.codegen.runtime.system import system_of
from jitgraph.codegen.schedule.limits import MAX_BYTES

GUARD_BYTES = 64  # between a block's header and its data; for guard zones and `recycling`

_HEADER = Layout(next=PTR, capacity=I64, size_class=I64, guarded_size=I64)
_HEADER_BYTES = 64 + GUARD_BYTES
HEAP = Layout(lock=I64, live=I64, peak=I64, idle=I64)
_CLASSES = 4 * 50  # four to each power of two
_STATE_BYTES = HEAP.size + 8 * _CLASSES

_IDLE_ALLOWANCE = 32 << 20
_MAX_IDLE = 1 << 30
_HUGE_PAGE = 2 << 20


def header(e: Emitter, data: Reg) -> Record:
    return _HEADER(e.offset(data, -_HEADER_BYTES))


def emit_blocks(e: Emitter) -> None:
    heap = HEAP(e.state("jitgraph_heap", _STATE_BYTES))
    with e.function("lock_heap", []), e.forever() as leave_if:
        leave_if(try_change(e, heap.lock, 0, 1))
        system_of(e).yield_cpu()
    # After a fork, lists that another thread was changing cannot be trusted.
    with e.function("jitgraph_mend_heap", [], exported=True), e.when(heap.lock.get().differs(0)):
        e.fill_bytes(heap.pointer, 0, _STATE_BYTES)
    _emit_trim(e, heap)
    _emit_allocate(e, heap)
    _emit_release(e, heap)


@contextmanager
def _locked(e: Emitter, heap: Record) -> Iterator[None]:
    e.call_void("lock_heap")
    yield
    atomic_set(e, heap.lock, 0)


def _free_list(e: Emitter, heap: Record, size_class: Index) -> Reg:
    return e.offset(heap.pointer, HEAP.size + 8 * size_class)


def _emit_trim(e: Emitter, heap: Record) -> None:
    with e.function("jitgraph_trim", [], exported=True), _locked(e, heap):
        with e.loop(0, _CLASSES) as size_class:
            head = _free_list(e, heap, size_class)
            with e.forever() as leave_if:
                data = e.load(PTR, head)
                leave_if(data.equals(0))
                block = header(e, data)
                e.store(block.next.get(), head)
                system_of(e).free(block.pointer)
        heap.idle.set(0)


def _emit_allocate(e: Emitter, heap: Record) -> None:
    with e.function("allocate", [I64], PTR) as (size,):
        with e.when(e.compare("ugt", size, MAX_BYTES)):
            e.leave(null(e))
        last = e.intrinsic("smax", size, 64) - 1
        shift = 61 - e.instruction(I64, "call i64 @llvm.ctlz.i64({}, i1 0)", last)
        quarters = last >> shift
        size_class, capacity = 4 * shift + (quarters & 3), (quarters + 1) << shift
        with _locked(e, heap):
            head = _free_list(e, heap, size_class)
            recycled = e.load(PTR, head)
            with e.when(recycled.differs(0)):
                e.store(header(e, recycled).next.get(), head)
                increase(heap.idle, -capacity)
            live = heap.live.get() + capacity
            heap.live.set(live)
            peak = e.maximum(live, heap.peak.get())
            hoarding = heap.idle.get() > 2 * peak + _IDLE_ALLOWANCE
        with e.when(recycled.differs(0)):
            e.leave(recycled)
        with e.when(hoarding):
            e.call_void("jitgraph_trim")

        system, is_huge = system_of(e), capacity >= _HUGE_PAGE
        with e.loop(0, 2):
            block = _HEADER(system.allocate(capacity + _HEADER_BYTES, e.select(is_huge, _HUGE_PAGE, 64)))
            with e.when(block.pointer.differs(0)):
                with e.when(is_huge):
                    system.advise_huge_pages(block.pointer, capacity)
                block.capacity.set(capacity)
                block.size_class.set(size_class)
                heap.peak.set(peak)
                e.leave(e.offset(block.pointer, _HEADER_BYTES))
            e.call_void("jitgraph_trim")
        with _locked(e, heap):
            increase(heap.live, -capacity)
        e.leave(null(e))


def _emit_release(e: Emitter, heap: Record) -> None:
    with e.function("release_up_to", [PTR, I64]) as (data, most_idle):
        block = header(e, data)
        capacity = block.capacity.get()
        with _locked(e, heap):
            increase(heap.live, -capacity)
            idle = heap.idle.get() + capacity
            with e.when(idle <= most_idle):
                head = _free_list(e, heap, block.size_class.get())
                block.next.set(e.load(PTR, head))
                e.store(data, head)
                heap.idle.set(idle)
        with e.when(idle > most_idle):
            system_of(e).free(block.pointer)

    with e.function("release", [PTR]) as (data,):
        e.call_void("release_up_to", data, _MAX_IDLE)
