"""Vector access to the last axis of an image, at a stride and within its bounds."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from jitgraph.codegen.kernels.conv.problem import SlidingAxis
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import I1, I32, Index, Reg, Type, guess

_FAR = 1 << 29


def row_vector(e: Emitter, element: Type, axis: SlidingAxis) -> Type:
    """The narrowest vector that spans a row: a wider one would straddle more cache lines."""
    lanes = e.machine.lanes(element.itemsize)
    span = max(guess(axis.windows) - 1, 0) * axis.stride + 1
    return element.vector(min(lanes, max(2, 1 << (span - 1).bit_length())))


class Taps:
    """What `width` adjacent taps read in neighbouring windows, the first at `start`: a vector for each tap, with one
    window to a lane. The width is at most the stride.

    A stride is covered by several masked loads and shuffles, which beat a gather. Lanes past the last window are
    masked only where they leave the row.
    """

    def __init__(self, e: Emitter, vector: Type, axis: SlidingAxis, start: Index, width: int = 1) -> None:
        self.e, self.vector, self.start, self.width = e, vector, start, width
        self._stride, self._size = axis.stride, axis.size
        used, each = min(vector.lanes, guess(axis.windows)), (vector.lanes - width) // axis.stride + 1
        self._parts = [range(lane, min(lane + each, used)) for lane in range(0, used, each)]  # windows, by load
        self._masks = []
        for part in self._parts:
            distances = {lane * self._stride + tap for lane in part for tap in range(width)}
            spanned = range(min(distances), min(distances) + vector.lanes)
            self._masks.append(self._within([distance if distance in distances else None for distance in spanned]))

    def _within(self, distances: Sequence[int | None]) -> Reg | None:
        """A mask of the lanes whose distance from the start leaves them inside the row; None if all are."""
        e, start, size = self.e, self.start, self._size
        if isinstance(start, int) and isinstance(size, int):
            flags = [distance is not None and 0 <= start + distance < size for distance in distances]
            return None if all(flags) else e.constants(I1, flags)
        if not isinstance(size, int) or size >= _FAR:  # shift and clamp the row, so that positions fit an i32
            skipped = e.maximum(start, 0)
            start, size = e.maximum(start - skipped, -_FAR), e.maximum(e.minimum(size - skipped, _FAR), 0)
        first, limit = (e.cast("trunc", e.coerce(number), I32) for number in (start, size))
        positions = e.constants(I32, [-2 * _FAR if distance is None else distance for distance in distances]) + first
        return e.compare("ult", positions, limit)

    def inside(self, tap: int) -> Reg | None:
        """The lanes that are not padding."""
        return self._within([lane * self._stride + tap for lane in range(self.vector.lanes)])

    def _index(self, part: range) -> Index:
        return self.start + part.start * self._stride

    def load(self, row: Reg, fill: float = 0.0) -> list[Reg]:
        e, lanes = self.e, self.vector.lanes
        loads = [
            e.load(self.vector, row, self._index(part), mask, fill) for part, mask in zip(self._parts, self._masks)
        ]
        if self._stride == 1:
            return loads
        values = [loads[0]] * self.width
        for tap, (part, loaded) in itertools.product(range(self.width), zip(self._parts, loads)):
            picks = [lanes + (i - part.start) * self._stride + tap if i in part else i for i in range(lanes)]
            values[tap] = e.shuffle(values[tap], loaded, picks)
        return values

    def prefetch(self, row: Reg) -> None:
        """The hardware does not foresee walks down the columns of an image."""
        for part in self._parts:
            self.e.prefetch(self.e.offset(row, self._index(part), self.vector))

    def store(self, values: Sequence[Reg], row: Reg, *, add: bool) -> None:
        e, lanes = self.e, self.vector.lanes
        for part, mask in zip(self._parts, self._masks):
            index, spread = self._index(part), values[0]
            for tap, value in enumerate(values if self._stride > 1 else ()):
                windows = {(window - part.start) * self._stride + tap: window for window in part}
                spread = e.shuffle(spread, value, [lanes + windows[i] if i in windows else i for i in range(lanes)])
            e.store(spread + e.load(self.vector, row, index, mask) if add else spread, row, index, mask)


def tap_runs(e: Emitter, vector: Type, axis: SlidingAxis, window: Index) -> list[Taps]:
    """All the taps of a kernel of known size, in runs that share their loads."""
    count, together = guess(axis.kernel), min(axis.stride, vector.lanes) if axis.dilation == 1 else 1
    starts = range(0, count, together)
    return [Taps(e, vector, axis, axis.position(window, tap), min(together, count - tap)) for tap in starts]


def clear(e: Emitter, element: Type, pointer: Reg, count: Index) -> None:
    vector = element.vector(e.machine.lanes(element.itemsize))
    for index, mask in e.vectors(0, count, vector.lanes):
        e.store(e.constant(vector, 0.0), pointer, index, mask)


def locate_row(
    axes: Sequence[SlidingAxis], windows: Sequence[Index], taps: Sequence[Index]
) -> tuple[Index, Reg | bool]:
    """Given a window and a tap on each axis but the last: where that row starts, and whether it exists."""
    start: Index = 0
    exists: Reg | bool = True
    for axis, window, tap in zip(axes[:-1], windows, taps):
        position = axis.position(window, tap)
        start = start * axis.size + position
        exists = _both(exists, axis.holds(position))
    return start * axes[-1].size, exists


def _both(a: Reg | bool, b: Reg | bool) -> Reg | bool:
    if isinstance(a, bool):
        return b if a else False
    return (a if b else False) if isinstance(b, bool) else a & b


@contextmanager
def loops(e: Emitter, sizes: Sequence[Index]) -> Iterator[list[Index]]:
    with ExitStack() as stack:
        yield [stack.enter_context(e.loop(0, size)) for size in sizes]


def unrolled(e: Emitter, sizes: Sequence[Index], limit: int) -> Iterator[list[Index]]:
    """Row-major loops. The `for` body is emitted once for each trip of the inner loops, up to `limit` times."""
    if not sizes:
        yield []
    elif isinstance(sizes[-1], int) and 0 < sizes[-1] <= limit:
        for outer in unrolled(e, sizes[:-1], limit // sizes[-1]):
            yield from ([*outer, index] for index in range(sizes[-1]))
    else:
        with loops(e, sizes) as indices:
            yield indices


def flatten(indices: Sequence[Index], sizes: Sequence[Index]) -> Index:
    flat: Index = 0
    for index, size in zip(indices, sizes):
        flat = flat * size + index
    return flat


def unflatten(flat: Index, *sizes: Index) -> list[Index]:
    """Row-major indices; the size of the first axis is not given."""
    indices: list[Index] = []
    for size in reversed(sizes):
        single = isinstance(size, int) and size == 1
        indices.append(0 if single else flat % size)
        flat = flat // size
    return [flat, *reversed(indices)]
