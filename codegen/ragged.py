"""Stacking a loop's outputs when they change shape: each trip logs its row, and the end pads them all."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from jitgraph.codegen.kernels.library import DenseArray
from jitgraph.codegen.llvm.registers import I64, Index, Reg, round_up
from jitgraph.codegen.runtime import entry
from jitgraph.ir.types import DType


class Log:
    """Records of a shape followed by its elements, each starting at a multiple of 8 bytes."""

    def __init__(self, call: entry.Invocation, dtype: DType, rank: int) -> None:
        self.e = e = call.emitter
        self.itemsize = dtype.itemsize
        self.largest = [e.variable(0) for _ in range(rank)]
        self._buffer = call.buffer()
        self._used = e.variable(0)

    def _record_bytes(self, shape: Sequence[Index]) -> Index:
        return 8 * len(shape) + round_up(prod(shape) * self.itemsize, 8)

    def append(self, row: DenseArray) -> None:
        e, start = self.e, self._used.get()
        end = start + self._record_bytes(row.shape)
        record = e.offset(self._buffer.reserve(end, keep=True), start)
        for axis, (size, largest) in enumerate(zip(row.shape, self.largest)):
            e.store(e.coerce(size), record, axis)
            largest.set(e.maximum(largest.get(), size))
        e.copy_bytes(e.offset(record, len(row.shape), I64), row.data, prod(row.shape) * self.itemsize)
        self._used.set(end)

    def stack_into(self, stack: DenseArray, reverse: bool) -> None:
        e, (trips, *padded) = self.e, stack.shape
        e.fill_bytes(stack.data, 0, prod(stack.shape) * self.itemsize)
        position = e.variable(self._buffer.data())
        with e.loop(0, trips) as trip:
            record = position.get()
            shape = [e.load(I64, record, axis) for axis in range(len(padded))]
            target = e.offset(stack.data, (trips - 1 - trip if reverse else trip) * prod(padded) * self.itemsize)
            self._copy(target, padded, e.offset(record, len(shape), I64), shape)
            position.set(e.offset(record, self._record_bytes(shape)))

    def _copy(self, target: Reg, padded: Sequence[Index], source: Reg, shape: Sequence[Index]) -> None:
        e = self.e
        if len(shape) == 1:
            return e.copy_bytes(target, source, shape[0] * self.itemsize)
        with e.loop(0, shape[0]) as index:
            to, start = (
                e.offset(p, index * prod(s[1:]) * self.itemsize) for p, s in ((target, padded), (source, shape))
            )
            self._copy(to, padded[1:], start, shape[1:])
