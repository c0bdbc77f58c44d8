"""Decide which buffers share memory, so that updates, loop carries and the optimizer work in place."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jitgraph.codegen.schedule.buffers import Buffer, Origin
from jitgraph.codegen.schedule.dataflow import Block, Step
from jitgraph.codegen.schedule.ordering import may_fail
from jitgraph.codegen.schedule.steps import Carry, Kernel, LibraryStep, LoopStep, Move, Schedule, Tiles, is_like

_COPIED_CARRY_BYTES = 2048  # a carry that cannot be updated in place is copied back if small, and otherwise swapped


@dataclass(eq=False)
class Storage:
    """Memory for buffers that are never needed at once, or that replace each other element by element."""

    buffers: list[Buffer]
    is_swapped: bool = False
    is_filled_by_host: bool = False
    donor: int | None = None  # the argument whose memory this is, if the caller can spare it
    first_write: int = 0  # of a donor's memory, as a position among the program's steps

    @property
    def static_bytes(self) -> int | None:
        """None if its size or its address changes as the program runs."""
        sizes = [buffer.size * buffer.dtype.itemsize for buffer in self.buffers]
        known = [size for size in sizes if isinstance(size, int)]
        return None if self.is_swapped or self.is_filled_by_host or len(known) < len(sizes) else max(known)


@dataclass
class _Life:
    """When a storage is in use within one block, by the positions of its steps."""

    first: float
    last: float
    role: object = None  # the carry or result that it is; two different ones never share
    overwritten: set[Storage] = field(default_factory=set)  # what the step that first writes it could replace


class BufferAliasing:
    def __init__(self, schedule: Schedule, donate: Mapping[int, int]) -> None:
        self._storages: dict[Buffer, Storage] = {}
        self._can_swap = True  # not in a tile: slots belong to the calling thread
        block = schedule.block
        results = [view.buffer for view in block.results]
        donors = {results[result]: param for result, param in donate.items()}
        lives = self._share(block, (), set(), set(donors))
        last_fault = max((index for index, step in enumerate(block.steps) if may_fail(step)), default=-1)
        last_reads = {read.buffer: index for index, step in enumerate(block.steps) for read in step.reads}
        for buffer, param in {param: (buffer, param) for buffer, param in donors.items()}.values():
            argument, storage = schedule.arguments[param], self[buffer]
            if (life := lives.get(storage)) and not storage.is_swapped and is_like(argument, buffer):
                first, last_read = block.steps[int(life.first)], last_reads.get(argument, -1)
                is_safe = last_fault < life.first or (last_fault == life.first and isinstance(first, Kernel | Move))
                is_free = last_read < life.first or (last_read == life.first and self[argument] in life.overwritten)
                if is_safe and is_free and all(is_like(argument, member) for member in storage.buffers):
                    storage.donor, storage.first_write = param, int(life.first)

    def __getitem__(self, buffer: Buffer) -> Storage:
        if buffer not in self._storages:
            self._storages[buffer] = storage = self[buffer.home] if buffer.home else Storage([])
            storage.buffers.append(buffer)
        return self._storages[buffer]

    def _share(
        self, block: Block, carries: Sequence[Carry], foreign: set[Storage], donated: set[Buffer]
    ) -> dict[Storage, _Life]:
        """`foreign` storage belongs to an enclosing block, and is left alone."""
        for step in block.steps:
            self._share_inside(step)
        lives = self._lives(block, carries, foreign)
        for index, step in enumerate(block.steps):
            for read, written in step.overwrites():
                source, target = self[read], self[written]
                old, new = lives.get(source), lives.get(target)
                if new and new.first == index:
                    new.overwritten.add(source)
                    # A donated result that took over earlier memory would be written too soon.
                    if old and old.last == index and source is not target and written not in donated:
                        if old.role in (None, new.role) or (new.role is None and isinstance(step, Move)):
                            self._merge(source, target, lives)
        for carry in carries:
            current, following = self[carry.current], self[carry.following]
            if current is following:
                continue
            if following not in lives or lives[current].last < lives[following].first:
                self._merge(current, following, lives)
            elif not self._can_swap:
                continue
            elif None in (size := current.static_bytes, following.static_bytes) or (size or 0) > _COPIED_CARRY_BYTES:
                current.is_swapped = following.is_swapped = True
        return lives

    def _share_inside(self, step: Step) -> None:
        carries = step.carries if isinstance(step, LoopStep) else []
        for view in step.outputs if isinstance(step, LibraryStep) and step.node.op.is_host else ():
            self[view.buffer].is_filled_by_host = True
        could_swap, self._can_swap = self._can_swap, self._can_swap and not isinstance(step, Tiles)
        for block in step.blocks:
            foreign = {self[view.buffer] for view in (*step.inputs, *step.outputs)}
            self._share(block, carries, foreign - {self[carry.current] for carry in carries}, set())
        self._can_swap = could_swap

    def _lives(self, block: Block, carries: Sequence[Carry], foreign: set[Storage]) -> dict[Storage, _Life]:
        lives = {self[carry.current]: _Life(-1, -1, carry) for carry in carries}
        for index, step in enumerate(block.steps):
            for view in (*step.reads, *step.writes):
                if view.buffer.origin is Origin.COMPUTED and (storage := self[view.buffer]) not in foreign:
                    lives.setdefault(storage, _Life(index, index)).last = index
        roles = {self[carry.following]: carry for carry in carries}
        for view in block.results:
            if life := lives.get(storage := self[view.buffer]):
                life.last, life.role = math.inf, roles.get(storage) or life.role or storage
        return lives

    def _merge(self, earlier: Storage, later: Storage, lives: dict[Storage, _Life]) -> None:
        earlier.buffers += later.buffers
        earlier.is_swapped |= later.is_swapped
        earlier.is_filled_by_host |= later.is_filled_by_host
        self._storages.update(dict.fromkeys(later.buffers, earlier))
        if life := lives.pop(later, None):
            lives[earlier].last, lives[earlier].role = life.last, lives[earlier].role or life.role
