"""Vector access to the last axis of an image, at a stride and within its bounds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from jitgraph.codegen.conv.problem import Axis, guess
from jitgraph.codegen.emitter import Emitter
from jitgraph.codegen.registers import I1, I64, Index, Reg, Type


def row_vector(e: Emitter, element: Type, axis: Axis) -> Type:
    """The narrowest vector that spans a row: a wider one would straddle more cache lines."""
    lanes = e.target.lanes(element.itemsize)
    span = max(guess(axis.count, lanes) - 1, 0) * axis.stride + 1
    return element.vector(min(lanes, max(2, 1 << (span - 1).bit_length())))


class Taps:
    """What one tap reads in `count` neighbouring windows, the first at `start`, one window to a lane.

    A stride is covered by several masked loads and shuffles, which beat a gather.
    """

    def __init__(self, e: Emitter, vector: Type, axis: Axis, start: Index, count: Index) -> None:
        self.e, self.vector, self.start, self.stride = e, vector, start, axis.stride
        self._size, self._count = axis.size, count
        self._used = min(vector.lanes, guess(count, vector.lanes), max(1, guess(axis.count, vector.lanes)))
        each = -(-vector.lanes // axis.stride)
        self._parts = [range(lane, min(lane + each, self._used)) for lane in range(0, self._used, each)]
        self._masks = [self._mask(part) for part in self._parts]

    def _mask(self, part: range) -> Reg | None:
        e, lanes, skipped = self.e, self.vector.lanes, part.start * self.stride
        low = 0 - self.start - skipped
        high = e.minimum(self._size - self.start, self._count * self.stride) - skipped
        wanted = [lane % self.stride == 0 and lane // self.stride < len(part) for lane in range(lanes)]
        if isinstance(low, int) and isinstance(high, int):
            wanted = [flag and low <= lane < high for lane, flag in enumerate(wanted)]
            return None if all(wanted) else e.constants(I1, wanted)
        below, within = (e.first_lanes(e.coerce(e.maximum(e.minimum(end, lanes), 0)), lanes) for end in (low, high))
        assert below is not None and within is not None
        return within & ~below & e.constants(I1, wanted)

    def inside(self) -> Reg:
        """The lanes that are not padding."""
        positions = self.e.constants(I64, [lane * self.stride for lane in range(self.vector.lanes)]) + self.start
        return (positions >= 0) & (positions < self._size)

    def load(self, row: Reg, fill: float = 0.0) -> Reg:
        e, lanes = self.e, range(self.vector.lanes)
        out = None
        for part, mask in zip(self._parts, self._masks):
            loaded = e.load(self.vector, row, self.start + part.start * self.stride, mask, fill)
            if self.stride > 1:
                picks = [len(lanes) + (lane - part.start) * self.stride if lane in part else lane for lane in lanes]
                loaded = e.shuffle(loaded if out is None else out, loaded, picks)
            out = loaded
        assert out is not None
        return out

    def store(self, value: Reg, row: Reg, *, add: bool) -> None:
        e, lanes = self.e, range(self.vector.lanes)
        for part, mask in zip(self._parts, self._masks):
            index, spread = self.start + part.start * self.stride, value
            if self.stride > 1:
                spread = e.shuffle(value, value, [min(part.start + lane // self.stride, lanes[-1]) for lane in lanes])
            e.store(spread + e.load(self.vector, row, index, mask) if add else spread, row, index, mask)


def clear(e: Emitter, element: Type, pointer: Reg, count: Index) -> None:
    vector = element.vector(e.target.lanes(element.itemsize))
    for index, mask in e.vectors(0, count, vector.lanes):
        e.store(e.constant(vector, 0.0), pointer, index, mask)


def locate_row(axes: Sequence[Axis], windows: Sequence[Index], taps: Sequence[Index]) -> tuple[Index, Reg | bool]:
    """Given a window and a tap on each axis but the last: where that row starts, and whether it exists."""
    start: Index = 0
    exists: Reg | bool = True
    for axis, window, tap in zip(axes[:-1], windows, taps):
        position = axis.position(window, tap)
        start = start * axis.size + position
        if not axis.stays_inside:
            exists = _both(exists, _both(position >= 0, position < axis.size))
    return start * axes[-1].size, exists


def _both(a: Reg | bool, b: Reg | bool) -> Reg | bool:
    if isinstance(a, bool):
        return b if a else False
    return (a if b else False) if isinstance(b, bool) else a & b


@contextmanager
def only_if(e: Emitter, condition: Reg | bool) -> Iterator[None]:
    """Like `e.when`, but keeps the block whole if the condition is known to hold."""
    with ExitStack() as stack:
        if condition is not True:
            stack.enter_context(e.when(condition))
        yield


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
