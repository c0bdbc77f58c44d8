"""Step through a nest's loops, and load and store vectors with any stride."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from jitgraph.codegen.kernels.fused.nest import Nest, has_cheap_stride
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import I1, I32, I64, Index, Reg, Type, is_static
from jitgraph.codegen.llvm.sizes import Sizes
from jitgraph.ir.dims import Dim, estimate


@dataclass
class Point:
    """Where in the loops code is being emitted, and what is already in registers there."""

    indices: dict[int, Index] = field(default_factory=dict)
    mask: Reg | None = None
    values: dict[int, Reg] = field(default_factory=dict)  # by term
    offsets: dict[tuple[Dim, ...], Index] = field(default_factory=dict)  # by strides


class Walk:
    def __init__(self, e: Emitter, nest: Nest, sizes: Sizes) -> None:
        self.e = e
        self.nest = nest
        self.sizes = sizes

    def loop(self, axis: int, outside: Point, bounds: tuple[Index, Index] | None = None) -> Iterator[Point]:
        """Emit the `for` body once, or twice if the partial vector at the end is peeled off."""
        e, lanes = self.e, self.nest.lanes if axis == self.nest.vector else 1
        size = self.sizes[self.nest.body.sizes[axis]]
        start, stop = bounds or (0, size)

        def inside(index: Index, mask: Reg | None) -> Point:
            return Point({**outside.indices, axis: index}, outside.mask if lanes == 1 else mask, dict(outside.values))

        if lanes == 1 or (isinstance(size, int) and size % lanes == 0):
            with e.loop(start, stop, lanes) as index:
                yield inside(index, None)
        elif self.nest.peel:
            for index, mask in e.vectors(start, stop, lanes):
                yield inside(index, mask)
        else:
            with e.loop(start, stop, lanes) as index:
                left = stop - index
                fits = isinstance(size, int) and size < 1 << 31
                yield inside(index, e.first_lanes(left if fits else e.minimum(left, lanes), lanes))

    def offset(self, strides: tuple[Dim, ...], point: Point) -> Index:
        if strides not in point.offsets:
            terms = (point.indices[axis] * self.sizes[stride] for axis, stride in enumerate(strides) if stride != 0)
            point.offsets[strides] = sum(terms)
        return point.offsets[strides]

    def lane_stride(self, strides: Sequence[Dim]) -> Dim:
        return 0 if self.nest.vector is None else strides[self.nest.vector]

    def lane_offsets(self, stride: Dim) -> Reg:
        """How far each lane is from the first."""
        lanes = self.nest.lanes
        if isinstance(stride, int):
            return self.e.constants(I32 if abs(stride) * lanes < 1 << 31 else I64, [i * stride for i in range(lanes)])
        return self.e.constants(I64, range(lanes)) * self.sizes[stride]

    def load(self, element: Type, pointer: Reg, strides: tuple[Dim, ...], point: Point) -> Reg:
        """A scalar if the vector loop does not move the address."""
        e, lanes, stride = self.e, self.nest.lanes, self.lane_stride(strides)
        pointer = e.offset(pointer, self.offset(strides, point), element)
        if stride == 0:
            return e.load(element, pointer)
        if stride == 1:
            return e.load(element.vector(lanes), pointer, 0, point.mask)
        if isinstance(stride, int) and has_cheap_stride(stride, e.target):
            first, slots, mask = self._spread(stride, point.mask)
            wide = e.load(element.vector(lanes * abs(stride)), pointer, first, mask)
            return e.shuffle(wide, wide, slots)
        return e.gather(element, pointer, self.lane_offsets(stride), point.mask)

    def within(self, start: Dim, size: int, strides: tuple[Dim, ...], point: Point) -> Reg:
        e, stride = self.e, self.lane_stride(strides)
        first = e.coerce(self.offset(strides, point) + self.sizes[start])
        if stride == 0:
            return e.compare("ult", first, size)
        lanes, extent = (
            self.lane_offsets(stride),
            sum(n * abs(estimate(k)) for n, k in zip(self.nest.body.sizes, strides)),
        )
        element = I32 if isinstance(reach := extent + size, int) and reach < 1 << 29 else I64
        return e.compare("ult", e.cast("sext", lanes, element) + e.cast("trunc", first, element), size)

    def guarded_load(self, element: Type, pointer: Reg, strides: tuple[Dim, ...], inside: Reg, point: Point) -> Reg:
        """Like `load`, but no memory is touched where `inside` does not hold."""
        e, offset = self.e, self.offset(strides, point)
        mask = inside if point.mask is None else inside & point.mask
        if self.lane_stride(strides) == 0:
            return e.load(element, e.select(e.any_lane(inside), e.offset(pointer, offset, element), e.spare_word()))
        return self.load(element, pointer, strides, replace(point, mask=e.splat(mask, self.nest.lanes)))

    def store(self, value: Reg, pointer: Reg, strides: tuple[Dim, ...], point: Point) -> None:
        e, lanes, stride = self.e, self.nest.lanes, self.lane_stride(strides)
        pointer = e.offset(pointer, self.offset(strides, point), value.type)
        if stride == 0:
            assert value.type.lanes <= 1, "a vector is stored to one element"
            return e.store(value, pointer)
        value = e.splat(value, lanes)
        if stride == 1:
            return e.store(value, pointer, 0, point.mask)
        if isinstance(stride, int) and has_cheap_stride(stride, e.target):
            first, slots, mask = self._spread(stride, point.mask)
            return e.store(e.shuffle(value, value, _sources(slots, abs(stride))), pointer, first, mask)
        e.scatter(value, pointer, self.lane_offsets(stride), point.mask)

    def transposed(
        self, element: Type, pointer: Reg, strides: tuple[Dim, ...], stretch: tuple[Index, Index], point: Point
    ) -> Reg:
        """A temporary with a vector for each step of a stretch of the last loop, along which the stride is 1."""
        e, lanes, vector, (start, stop) = self.e, self.nest.lanes, len(strides) - 2, stretch
        corner = e.offset(pointer, self.offset((*strides[:-1], 0), point) + start, element)
        last = self.sizes[self.nest.body.sizes[vector]] - 1 - point.indices[vector]
        mask = e.first_lanes(stop - start, lanes)
        positions = [lane if point.mask is None else e.minimum(lane, last) for lane in range(lanes)]
        rows = [e.load(element.vector(lanes), corner, at * self.sizes[strides[vector]], mask) for at in positions]
        square = e.temporary(lanes * lanes * element.itemsize)
        for step, column in enumerate(e.transpose(rows)):
            e.store(column, square, step * lanes)
        return square

    def _spread(self, stride: int, mask: Reg | None) -> tuple[int, list[int], Reg | None]:
        """The contiguous run that holds a strided vector: its start, each lane's slot in it, and its mask."""
        lanes = self.nest.lanes
        first = min(0, (lanes - 1) * stride)
        slots = [lane * stride - first for lane in range(lanes)]
        sources = _sources(slots, abs(stride))
        if mask is not None:
            return first, slots, self.e.shuffle(mask, self.e.constant(mask.type, False), sources)
        return first, slots, None if is_static(stride, -1) else self.e.constants(I1, [s < lanes for s in sources])


def _sources(slots: list[int], spacing: int) -> list[int]:
    """For each slot of a run, the lane that lies there, or one past the last lane for a gap."""
    lanes = {slot: lane for lane, slot in enumerate(slots)}
    return [lanes.get(slot, len(slots)) for slot in range(len(slots) * spacing)]
