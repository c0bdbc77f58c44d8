"""Max pooling and its two derivatives, with neighbouring windows along the vector lanes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitgraph.codegen.kernels.conv.problem import SlidingAxis
from jitgraph.codegen.kernels.conv.rows import Taps, clear, flatten, locate_row, loops, row_vector, tap_runs, unrolled
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import I1, Index, Reg, Type, ceil_div, guess

_UNROLLED_TAPS = 9
_UNROLLED_COLUMNS = 2


class Planes(NamedTuple):
    """Dense images of one channel, and the maxima of their windows."""

    element: Type
    image: Reg
    peaks: Reg
    planes: Index
    axes: Sequence[SlidingAxis]


class _Windows:
    """A vector of neighbouring windows."""

    def __init__(self, e: Emitter, p: Planes, vector: Type, plane: Index, at: Sequence[Index], count: Index) -> None:
        self.e, self.p, self.vector, self._at = e, p, vector, at
        self._plane = plane * math.prod(axis.size for axis in p.axes)
        self._index = flatten([plane, *at], [p.planes, *(axis.windows for axis in p.axes)])
        self._mask = e.first_lanes(count, vector.lanes)

    def load(self, pooled: Reg) -> Reg:
        return self.e.load(self.vector, pooled, self._index, self._mask)

    def store(self, value: Reg, pooled: Reg) -> None:
        self.e.store(value, pooled, self._index, self._mask)

    def taps(self) -> Iterator[tuple[Taps, Index]]:
        """Loop over the taps in row-major order, several at once if they lie side by side, with the row they read."""
        e, (*earlier, last) = self.e, self.p.axes
        kernel = guess(last.kernel)
        runs = tap_runs(e, self.vector, last, self._at[-1]) if kernel <= _UNROLLED_TAPS else []
        for tap in unrolled(e, [*(axis.kernel for axis in earlier), 1 if runs else kernel], _UNROLLED_TAPS // kernel):
            start, exists = locate_row(self.p.axes, self._at, tap)
            with e.only_if(exists):
                for taps in runs or [Taps(e, self.vector, last, last.position(self._at[-1], tap[-1]))]:
                    yield taps, self._plane + start

    def winners(self) -> Iterator[tuple[Taps, Index, list[Reg]]]:
        """As `taps`, with the windows that each wins."""
        e, peaks = self.e, self.load(self.p.peaks)
        undecided = e.variable(True, I1.vector(self.vector.lanes))
        for taps, row in self.taps():
            wins = []
            for tap, values in enumerate(taps.load(e.offset(self.p.image, row, self.vector))):
                won = (values.equals(peaks) | values.differs(values)) & undecided.get()
                inside = None if self.p.axes[-1].stays_inside else taps.inside(tap)
                wins.append(won if inside is None else won & inside)
                undecided.set(undecided.get() & ~wins[-1])
            yield taps, row, wins


def _windows(e: Emitter, p: Planes, name: str, cleared: Reg | None = None) -> Iterator[_Windows]:
    """A kernel that visits every window, after zeroing its plane of `cleared`."""
    last, size = p.axes[-1], math.prod(axis.size for axis in p.axes)
    vector = row_vector(e, p.element, last)
    rows = [axis.windows for axis in p.axes[:-1]]
    columns = ceil_div(last.windows, vector.lanes)
    nanoseconds = p.planes * math.prod(rows) * columns * math.prod(axis.kernel for axis in p.axes)
    tasks = e.tasks_for(nanoseconds)
    with (
        e.kernel(name, tasks, e.chunks_for(nanoseconds, p.planes, tasks)) as task,
        e.loop(*task.share(p.planes)) as plane,
    ):
        if cleared is not None:
            clear(e, p.element, e.offset(cleared, plane * size, vector), size)
        with loops(e, rows) as row:
            for (column,) in unrolled(e, [columns], _UNROLLED_COLUMNS):
                count = e.minimum(last.windows - column * vector.lanes, vector.lanes)
                yield _Windows(e, p, vector, plane, [*row, column * vector.lanes], count)


def maximum(e: Emitter, p: Planes) -> None:
    for windows in _windows(e, p, "max_pool"):
        best = e.variable(-math.inf, windows.vector)
        has_nan = e.variable(False, I1.vector(windows.vector.lanes))  # apart, so that the rest is one instruction
        for taps, row in windows.taps():
            for values in taps.load(e.offset(p.image, row, p.element), -math.inf):
                before = best.get()
                best.set(e.select(values > before, values, before))
                has_nan.set(has_nan.get() | values.differs(values))
        windows.store(e.select(has_nan.get(), math.nan, best.get()), p.peaks)


def gather(e: Emitter, p: Planes, source: Reg, out: Reg) -> None:
    for windows in _windows(e, p, "max_pool_gather"):
        picked = e.variable(0.0, windows.vector)
        for taps, row, wins in windows.winners():
            for won, values in zip(wins, taps.load(e.offset(source, row, p.element))):
                picked.set(e.select(won, values, picked.get()))
        windows.store(picked.get(), out)


def scatter(e: Emitter, p: Planes, source: Reg, out: Reg, *, overlaps: bool) -> None:
    is_covered = not overlaps and all(axis.is_tiled for axis in p.axes)
    for windows in _windows(e, p, "max_pool_scatter", None if is_covered else out):
        values = windows.load(source)
        for taps, row, wins in windows.winners():
            taps.store([e.select(won, values, 0.0) for won in wins], e.offset(out, row, p.element), add=overlaps)
