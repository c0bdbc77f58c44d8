"""Give each storage an address while `main` is written, and take it back after its last use."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from jitgraph.codegen.llvm.emitter import Task
from jitgraph.codegen.llvm.registers import I64, PTR, Index, Reg, round_up
from jitgraph.codegen.llvm.sizes import Sizes
from jitgraph.codegen.polls import Polls
from jitgraph.codegen.runtime import entry
from jitgraph.codegen.schedule.aliasing import BufferAliasing, Storage
from jitgraph.codegen.schedule.buffers import Buffer, Origin
from jitgraph.codegen.schedule.limits import MAX_BYTES
from jitgraph.codegen.schedule.steps import Schedule
from jitgraph.ir import dims
from jitgraph.ir.types import UINT8, TensorType

_ALIGNMENT = 64


class Arena:
    """Offsets in one block of memory. What was freed last is reused first, since it is still in cache."""

    def __init__(self) -> None:
        self.size = 0
        self._free: dict[int, int] = {}  # size by offset, oldest first

    def take(self, size: int) -> int:
        size = _aligned(size)
        holes = [offset for offset in reversed(self._free) if self._free[offset] >= size]
        if not holes:
            holes = self._join_holes(size)
        offset = min(holes, key=self._free.__getitem__)
        if rest := self._free.pop(offset) - size:
            self._free[offset + size] = rest
        return offset

    def _join_holes(self, size: int) -> list[int]:
        """Make room. Holes are joined only now: one of just the right size is split among threads as it was before."""
        start = end = 0
        run: list[int] = []
        for offset in [*sorted(self._free), self.size]:
            if offset != end or not run:
                start, run = offset, []
            run.append(offset)
            end = offset + self._free.get(offset, 0)
            if end - start >= size:
                break
        for offset in run:
            self._free.pop(offset, None)
        self._free[start] = max(size, end - start)
        self.size = max(self.size, start + size)
        return [start]

    def give_back(self, offset: int, size: int) -> None:
        self._free[offset] = _aligned(size)


def _aligned(size: int) -> int:
    """Equal arrays a whole number of pages apart would fall in the same cache sets, so those are staggered."""
    lines = max(1, -(-size // _ALIGNMENT))
    return (lines + 3 if lines % 16 == 0 else lines) * _ALIGNMENT


class Memory:
    """Temporaries of known size lie in the arena. Everything else has a slot, which grows when it has to."""

    def __init__(self, call: entry.Invocation, schedule: Schedule, aliasing: BufferAliasing, polls: Polls) -> None:
        self.call = call
        self.e = e = call.emitter
        self.aliasing = aliasing
        self._arguments = {buffer: index for index, buffer in enumerate(schedule.arguments)}
        self._arena = Arena()
        self._offsets: dict[Storage, tuple[Reg, int]] = {}  # from the start of an arena
        self._slots: dict[Storage, entry.Slot] = {}
        self._spare_slots: list[entry.Slot] = []
        self._fixed: dict[Storage, Reg] = {}

        size, base = e.call(I64, "arena_size"), e.variable(0, PTR)
        with e.when(size > 0):
            base.set(call.buffer().reserve(size))
        self._base = base.get()
        # Allocating these first means that no allocation can fail between two writes to donated memory.
        for storage in dict.fromkeys(aliasing[view.buffer] for view in schedule.block.results):
            if storage.buffers[0].origin is Origin.COMPUTED:
                self._slots[storage] = slot = call.buffer()
                if storage.donor is not None:
                    self._fixed[storage] = call.donated(storage.donor, slot, polls.may_donate(storage.first_write))
                elif storage.static_bytes is not None:
                    self._fixed[storage] = slot.reserve(min(storage.static_bytes, 2 * MAX_BYTES))

    def finish(self) -> None:
        self.e.define_late("arena_size", min(self._arena.size, 2 * MAX_BYTES))

    @contextmanager
    def private(self, task: Task) -> Iterator[None]:
        """Inside a kernel, give each task an arena of its own."""
        e, outer, name = self.e, (self._arena, self._base), self.e.scope.fresh("private")
        start, spacing = e.call(I64, f"{name}.start"), e.call(I64, f"{name}.spacing")
        self._arena, self._base = Arena(), e.offset(self._base, start + task.index * spacing)
        yield
        # Whole pages, or hardware prefetchers would pull in a neighbour's lines.
        size = round_up(self._arena.size, e.machine.page_bytes)
        self._arena, self._base = outer
        assert isinstance(size, int) and isinstance(task.count, int)
        offset = self._arena.take(size * task.count)
        self._arena.give_back(offset, size * task.count)
        e.define_late(f"{name}.start", offset)
        e.define_late(f"{name}.spacing", size)

    def acquire(self, storage: Storage) -> bool:
        """Whether it had no memory yet."""
        if storage in self._offsets or storage in self._slots:
            return False
        size = storage.static_bytes
        if size is None or self.call.guarded:
            self._slots[storage] = self._spare_slots.pop() if self._spare_slots else self.call.buffer()
        else:
            self._offsets[storage] = self._base, self._arena.take(size)
        return True

    def release(self, storages: Iterable[Storage]) -> None:
        for storage in storages:
            if storage in self._offsets:
                self._arena.give_back(self._offsets.pop(storage)[1], storage.static_bytes or 0)
            elif not self.call.guarded:
                self._spare_slots.append(self._slots.pop(storage))

    def reserve(self, buffer: Buffer, sizes: Sizes) -> None:
        """Make room for a buffer, before the first write to it."""
        storage = self.aliasing[buffer]
        if storage in self._slots and storage not in self._fixed:
            size = self.call.nbytes(buffer.dtype, sizes.for_allocation(buffer.shape))
            self._slots[storage].reserve(size, buffer.grows)

    def slot(self, buffer: Buffer) -> entry.Slot:
        return self._slots[self.aliasing[buffer]]

    def scratch(self, size: Index, taken: list[Storage]) -> Reg:
        """Memory that lasts until `taken` is released."""
        storage = Storage([Buffer(TensorType(UINT8, (size if isinstance(size, int) else dims.fresh(),)))])
        taken.append(storage)
        self.acquire(storage)
        return self._slots[storage].reserve(round_up(size, _ALIGNMENT)) if storage in self._slots else self._at(storage)

    def _at(self, storage: Storage) -> Reg:
        if storage in self._fixed:
            return self._fixed[storage]
        if storage in self._slots:
            return self._slots[storage].data()
        if storage in self._offsets:
            return self.e.offset(*self._offsets[storage])
        return self.e.constant(PTR, 0)  # it is empty, and nothing wrote it

    def address(self, buffer: Buffer) -> Reg:
        if buffer.origin is Origin.ARGUMENT:
            return self.call.data(self._arguments[buffer])
        return self._at(self.aliasing[buffer]) if buffer.data is None else self.call.constant(buffer.data)

    def owners(self, buffer: Buffer) -> tuple[entry.Slot | None, int | None]:
        """The slot and the argument in which a result may lie."""
        storage = self.aliasing[buffer]
        return self._slots.get(storage), self._arguments.get(buffer, storage.donor)
