"""Reductions inside a fused kernel.

A reduction accumulates in a register over the innermost loops that it covers. If that is all of it, the result is
ready there and then. Otherwise each task adds into partial results of its own, which are combined in task order
afterwards, so the bits never depend on timing.
"""

from __future__ import annotations

from math import prod

from jitgraph.codegen.kernels.arithmetic import combine, convert, register_type, to_memory
from jitgraph.codegen.kernels.fused.nest import Nest
from jitgraph.codegen.kernels.fused.walk import Point, Walk
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.instructions import Variable
from jitgraph.codegen.llvm.registers import Index, Reg, ceil_div, round_up, storage_type
from jitgraph.codegen.llvm.sizes import Sizes
from jitgraph.codegen.schedule.expr import Reduce
from jitgraph.ir import ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.types import FLOAT32, FLOAT64, UINT8, DType
from jitgraph.passes.machine import Machine

# Rounding errors grow with the length of a chain of additions; longer chains of float32 are kept in float64.
_LONGEST_FLOAT32_CHAIN = 256


class Reduction:
    def __init__(self, term: Reduce, nest: Nest, machine: Machine) -> None:
        body, threads = nest.body, 1 if nest.split is None else machine.threads
        self._line_pair = 2 * machine.line_bytes  # prefetchers fetch both
        self.term = term
        self.kind = term.kind
        self.nest = nest
        self.axes = body.reduced_axes(term)
        self.level = end = len(body.sizes) - (len(body.row) if term.per_row else 0)
        while self.level - 1 in self.axes:
            self.level -= 1  # how many loops are open when the register is set up
        self.is_innermost = self.level == end
        self.lanes = nest.lanes if nest.vector is not None and nest.vector < end else 1
        outside = [axis for axis in self.axes if axis < self.level]
        self.is_direct = not outside and nest.split not in self.axes
        self.register_dtype = self._dtype_for(list(range(self.level, end)), threads)
        self.partial_dtype = self._dtype_for(outside, threads)

        # Partial results are dense, and padded so that whole vectors need no mask.
        self.partial_size: Dim = 1
        strides: list[Dim] = [0] * len(body.sizes)
        kept = [axis for axis in range(end) if axis not in self.axes]
        for axis in sorted(kept, key=lambda axis: (axis != nest.vector, -axis)):
            size, strides[axis] = body.sizes[axis], self.partial_size
            if axis == nest.vector:
                size = -(-size // nest.lanes) * nest.lanes if isinstance(size, int) else size + nest.lanes
            self.partial_size *= size
        self._kept = kept
        self._partial_strides = tuple(strides)
        self._total: Variable | None = None

    def _dtype_for(self, axes: list[int], threads: int) -> DType:
        dtype, nest = self.term.dtype, self.nest
        if dtype.kind != "f":
            return UINT8 if dtype.kind == "b" else dtype
        sizes = [nest.body.sizes[axis] for axis in axes]
        known = [size for size in sizes if isinstance(size, int)]
        chain = prod(known) // (nest.lanes if nest.vector in axes else 1) // (threads if nest.split in axes else 1)
        is_long = self.kind == "sum" and (len(known) < len(sizes) or chain > _LONGEST_FLOAT32_CHAIN)
        return FLOAT64 if is_long or dtype == FLOAT64 else FLOAT32

    def partial_bytes(self, sizes: Sizes) -> Index:
        """Of one task's partial results, which share no cache line with another's."""
        return round_up(sizes[self.partial_size] * self.partial_dtype.itemsize, self._line_pair)

    def _identity(self, e: Emitter, dtype: DType, lanes: int) -> Reg:
        return e.constant(register_type(dtype).vector(lanes), ops.Reduce(self.kind, ()).neutral(self.term.dtype))

    def clear_partials(self, walk: Walk, partials: Reg) -> None:
        e, lanes = walk.e, walk.e.machine.lanes(self.partial_dtype.itemsize)
        with e.loop(0, ceil_div(walk.sizes[self.partial_size], lanes)) as index:
            e.store(self._identity(e, self.partial_dtype, lanes), partials, index * lanes)

    def open(self, e: Emitter) -> None:
        self._total = e.variable(self._identity(e, self.register_dtype, self.lanes))

    def add(self, e: Emitter, value: Reg, point: Point) -> None:
        assert self._total is not None
        dtype = self.register_dtype
        value = e.splat(convert(e, value, self.term.dtype, dtype), self.lanes)
        if self.is_innermost and point.mask is None:
            return self._total.set(value)
        total = self._total.get()
        combined = value if self.is_innermost else combine(e, self.kind, dtype, total, value)
        is_masked = point.mask is not None and self.nest.vector in self.axes
        self._total.set(e.select(point.mask, combined, total) if point.mask is not None and is_masked else combined)

    def close(self, walk: Walk, point: Point, partials: Reg | None, destination: Reg | None) -> Reg | None:
        """Returns the result, if it is complete."""
        assert self._total is not None
        e, value, dtype = walk.e, self._total.get(), self.register_dtype
        while self.nest.vector in self.axes and (half := value.type.lanes // 2):
            low, high = (e.shuffle(value, value, range(start, start + half)) for start in (0, half))
            value = combine(e, self.kind, dtype, low, high)
        if partials is None:
            return self._deliver(walk, value, dtype, point, destination)
        value = convert(e, value, dtype, self.partial_dtype)
        offset = walk.offset(self._partial_strides, point)
        total = combine(e, self.kind, self.partial_dtype, e.load(value.type, partials, offset), value)
        e.store(total, partials, offset)
        return None

    def _deliver(self, walk: Walk, value: Reg, dtype: DType, point: Point, destination: Reg | None) -> Reg:
        value = convert(walk.e, value, dtype, self.term.dtype)
        if destination is not None:
            walk.store(to_memory(walk.e, value, self.term.dtype), destination, self.term.strides, point)
        return value

    def finish(self, walk: Walk, partials: Reg, tasks: Index, destination: Reg) -> None:
        """Combine the partial results of all the tasks."""
        e, dtype = walk.e, self.partial_dtype
        type = storage_type(dtype).vector(self.lanes if self.nest.vector in self._kept else 1)
        spacing = self.partial_bytes(walk.sizes)

        def visit(axes: list[int], point: Point) -> None:
            if axes:
                for inner in walk.loop(axes[0], point):
                    visit(axes[1:], inner)
                return
            first = e.offset(partials, walk.offset(self._partial_strides, point), type)
            total = e.variable(e.load(type, first))
            with e.loop(1, tasks) as task:
                total.set(combine(e, self.kind, dtype, total.get(), e.load(type, e.offset(first, task * spacing))))
            self._deliver(walk, total.get(), dtype, point, destination)

        visit(self._kept, Point())
