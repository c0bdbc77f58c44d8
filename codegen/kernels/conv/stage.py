"""A band of an image, rearranged so that each tap of neighbouring windows is contiguous.

Only the taps of the later axes get a copy each; those of the first axis are shifts within a copy. For a 3x3 kernel
that is 3 copies of a few rows, where im2col makes 9 of the whole image. Padding and strides end here: tap k of
window p is element `offset(k) + p`, whatever the geometry.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from jitgraph.codegen.kernels.conv.problem import Problem, Scratch, SlidingAxis
from jitgraph.codegen.kernels.conv.rows import Taps, clear, flatten, locate_row, loops, row_vector, unrolled
from jitgraph.codegen.llvm.emitter import Emitter, Partition, Task
from jitgraph.codegen.llvm.registers import I64, Index, Reg, ceil_div, is_static, round_up

_SHORTEST_BAND = 256  # windows; fewer do not repay a pass over the weights
_UNROLLED_TAPS, _UNROLLED_PHASES = 7, 2

Indices: TypeAlias = Sequence[Index]


class Band(NamedTuple):
    """The windows in range(begin, end), which lie in `rows` rows from `row` on."""

    begin: Index
    end: Index
    row: Index
    rows: Index


class Stage:
    """Plans the buffer outside a kernel; `open` and the methods after it are for use inside."""

    def __init__(
        self,
        e: Emitter,
        problem: Problem,
        *,
        budget: Index,
        band_unit: int,
        channel_unit: int = 1,
        blocks: Index = 1,
        ways: Index = 1,
    ) -> None:
        """The buffer takes about `budget` bytes.

        If they can, the channel blocks number a multiple of `blocks`, and several bands a multiple of `ways`.
        """
        self.e, self.problem = e, problem
        first, *later = problem.axes
        itemsize = problem.element.itemsize
        lanes = e.machine.lanes(itemsize)
        common = math.gcd(first.stride, first.dilation)
        # Taps `period` apart on the first axis read the same rows, `hop` windows apart.
        self._period, self._hop = first.stride // common, first.dilation // common
        self._copies = [e.minimum(first.kernel, self._period), *(axis.kernel for axis in later)]
        self._halo = (first.kernel - 1) // self._period * self._hop
        # The first axis as the buffer sees it: one tap for each copy, and more windows.
        self._axes = [first._replace(windows=first.windows + self._halo, kernel=self._copies[0]), *later]
        self.pitch = math.prod(axis.windows for axis in later)

        row_bytes = math.prod(self._copies) * self.pitch * itemsize
        in_l1 = e.machine.l1_bytes * 3 // 4 // (row_bytes * problem.inputs) - self._halo
        rows = e.maximum(e.maximum(ceil_div(_SHORTEST_BAND, self.pitch), 3 * self._halo), in_l1)
        bands = (first.windows + rows // 2) // rows
        self.bands = Partition.into(
            e, problem.positions, band_unit, e.maximum(bands // ways * ways, e.minimum(bands, ways))
        )
        longest = first.windows if self.bands.is_whole else ceil_div(self.bands.longest - 1, self.pitch) + 1
        # An odd number of vectors spreads the copies over the cache's sets.
        self._copy_size = (ceil_div((longest + self._halo) * self.pitch, lanes) | 1) * lanes
        self.channel_size = math.prod(self._copies) * self._copy_size

        needed = ceil_div(problem.inputs, e.maximum(1, budget // (self.channel_size * itemsize)))
        self.blocks = Partition.into(e, problem.inputs, channel_unit, ceil_div(needed, blocks) * blocks)
        self.size = self.blocks.longest * self.channel_size

    def reserve(self, scratch: Scratch, tasks: Index, slots: Index = 1, extra_bytes: Index = 0) -> Reg:
        """Allocate `slots` buffers for each task. Returns the address of `extra_bytes` more."""
        self._table_bytes = round_up(self.blocks.longest * self.problem.taps * I64.itemsize, 64)
        buffers = slots * self.size * self.problem.element.itemsize
        self._task_bytes = round_up(self._table_bytes + buffers, 128)
        self._memory = scratch(tasks * self._task_bytes + extra_bytes)
        return self.e.offset(self._memory, tasks * self._task_bytes)

    def open(self, task: Task) -> Reg:
        """This task's first buffer."""
        e, (first, *later) = self.e, self.problem.axes
        self._table = e.offset(self._memory, task.runner.index * self._task_bytes)
        sizes = [self.blocks.longest, first.kernel, math.prod(axis.kernel for axis in later)]
        chunks_before = e.lasting_variable(0)
        with e.when(chunks_before.get().equals(0)), e.kernel("conv_offsets"), loops(e, sizes) as (channel, tap, rest):
            copy = (channel * self._copies[0] + tap % self._period) * sizes[2] + rest
            offset = copy * self._copy_size + tap // self._period * self._hop * self.pitch
            e.store(e.coerce(offset), self._table, flatten([channel, tap, rest], sizes))
        chunks_before.set(chunks_before.get() + 1)
        return e.offset(self._table, self._table_bytes)

    def offset(self, k: Index) -> Index:
        """Where tap `k`, counted from the start of the channel block, of the band's first row lies."""
        return self.e.load(I64, self._table, k)

    def band(self, index: Index) -> Band:
        begin, end = self.bands.piece(self.e, index)
        if self.bands.is_whole:
            return Band(begin, end, 0, self.problem.axes[0].windows)
        row = begin // self.pitch
        return Band(begin, end, row, ceil_div(end, self.pitch) - row)

    def origin(self, buffer: Reg, planes: Reg, band: Band) -> Reg:
        """The address from which window numbers count."""
        return self.e.offset(buffer, 0 - band.row * self.pitch, self.problem.element)

    def fill(self, buffer: Reg, planes: Reg, channels: Index, band: Band) -> None:
        e = self.e
        with e.kernel("conv_stage"):
            for taps, row, exists, staged, mask in self._segments(buffer, planes, channels, band):
                value = e.variable(0.0, taps.vector)
                with e.only_if(exists):
                    value.set(taps.load(row)[0])
                    taps.prefetch(e.offset(row, self.problem.plane, taps.vector))
                e.store(value.get(), staged, 0, mask)

    def clear(self, buffer: Reg, channels: Index) -> None:
        clear(self.e, self.problem.element, buffer, channels * self.channel_size)

    def fold(self, buffer: Reg, planes: Reg, channels: Index, band: Band) -> None:
        """The adjoint of `fill`: add each element of the buffer to the one that it is a copy of, which began as 0."""
        with self.e.kernel("conv_fold"):
            if len(self._axes) > 1:
                self._fold_rows(buffer, planes, channels, band)
            else:
                for taps, row, _, staged, mask in self._segments(buffer, planes, channels, band):
                    taps.store([self.e.load(taps.vector, staged, 0, mask)], row, add=True)

    def _fold_rows(self, buffer: Reg, planes: Reg, channels: Index, band: Band) -> None:
        """Sum the last axis's taps in a register: a load that overlaps a recent store would wait for it."""
        e, element, axes, extents = self.e, self.problem.element, self._axes, self._extents(band)
        last = axes[-1]
        # Positions a stride apart are read by the same taps of neighbouring windows.
        comb = last._replace(windows=ceil_div(last.size, last.stride))
        vector = row_vector(e, element, comb)
        source = SlidingAxis(last.windows, comb.windows, 1, 1, 1, 0)
        written_once = self.bands.is_whole and len(axes) == 2
        with e.loop(0, channels) as channel, loops(e, self._copies[:-1]) as copy:
            for (phase,) in unrolled(e, [last.stride], _UNROLLED_PHASES):
                with e.loop(0, comb.windows, vector.lanes) as column, loops(e, extents[:-1]) as windows:
                    start, exists = locate_row(axes, [band.row + windows[0], *windows[1:]], copy)
                    with e.only_if(exists):
                        total = e.variable(0.0, vector)
                        for (tap,) in unrolled(e, [last.kernel], _UNROLLED_TAPS):
                            distance = phase - last.position(0, tap)
                            rest = distance % last.stride if last.stride > 1 else 0
                            if isinstance(rest, int) and rest:
                                continue
                            with e.only_if(isinstance(rest, int) or rest.equals(0)):
                                row = self._address(buffer, channel, [*copy, tap], [*windows, 0], extents)
                                taps = Taps(e, vector, source, column + distance // last.stride)
                                total.set(total.get() + taps.load(row)[0])
                        taps = Taps(e, vector, comb, column * last.stride + phase)
                        row = e.offset(planes, channel * self.problem.plane + start, element)
                        taps.store([total.get()], row, add=not written_once)

    def _extents(self, band: Band) -> list[Index]:
        """The shape of one copy."""
        return [band.rows + self._halo, *(axis.windows for axis in self._axes[1:])]

    def _address(self, buffer: Reg, channel: Index, copy: Indices, window: Indices, extents: Indices) -> Reg:
        start = channel * self.channel_size + flatten(copy, self._copies) * self._copy_size
        return self.e.offset(buffer, start + flatten(window, extents), self.problem.element)

    def _segments(
        self, buffer: Reg, planes: Reg, channels: Index, band: Band
    ) -> Iterator[tuple[Taps, Reg, Reg | bool, Reg, Reg | None]]:
        """Loop over the vectors of the buffer: their taps, source row, whether that exists, address and mask."""
        e, element, axes, extents = self.e, self.problem.element, self._axes, self._extents(band)
        last, has_rows = axes[-1], len(axes) > 1
        vector = row_vector(e, element, last)
        # Masks are worked out once for a column of vectors. With one axis, the channels make that column.
        outer, inner = (channels, 1) if has_rows else (1, channels)
        with e.loop(0, outer) as high, loops(e, self._copies) as copy, e.loop(0, extents[-1], vector.lanes) as column:
            count = e.minimum(extents[-1] - column, vector.lanes)
            taps = Taps(e, vector, last, last.position(column if has_rows else band.row + column, copy[-1]))
            mask = None if is_static(extents[-1] % vector.lanes, 0) else e.first_lanes(count, vector.lanes)
            with e.loop(0, inner) as low, loops(e, extents[:-1]) as windows:
                channel = high + low
                start, exists = locate_row(axes, [band.row + windows[0], *windows[1:]] if has_rows else [], copy)
                row = e.offset(planes, channel * self.problem.plane + start, element)
                yield taps, row, exists, self._address(buffer, channel, copy, [*windows, column], extents), mask


class Unstaged(Stage):
    """For a pointwise convolution, whose image already has the layout of the buffer."""

    def reserve(self, scratch: Scratch, tasks: Index, slots: Index = 1, extra_bytes: Index = 0) -> Reg:
        return self.problem.image if is_static(extra_bytes, 0) else scratch(extra_bytes)

    def open(self, task: Task) -> Reg:
        return self.problem.image

    def offset(self, k: Index) -> Index:
        return k * self.problem.plane

    def origin(self, buffer: Reg, planes: Reg, band: Band) -> Reg:
        return planes

    def _skip(self, *operands: Any, **named: Any) -> None:
        """There is nothing to copy."""

    fill = clear = fold = _skip


def stage_for(problem: Problem) -> type[Stage]:
    return Unstaged if all(axis.is_pointwise for axis in problem.axes) else Stage
