"""The elementwise work that follows a convolution, applied to its sums or to a part of its result."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import TypeAlias

from jitgraph.codegen.kernels.library import LibraryCall
from jitgraph.codegen.llvm.registers import Index, Reg, Type, is_static, storage_type

Finish: TypeAlias = Callable[[Reg, Index, Reg | None], Reg]  # of a value, its position in the channel, and its mask

_MOST_INLINED = 12  # instructions; in a tile they are compiled once for each accumulator


class Epilogue:
    def __init__(self, call: LibraryCall) -> None:
        assert call.epilogue is not None
        self.e, self._compute, self._extras, (self._out,) = call.e, call.epilogue, call.extras, call.outputs
        self._element = storage_type(self._out.dtype)

    @property
    def is_short(self) -> bool:
        e, count = self.e, 1 + len(self._extras)
        sample = e.rehearse(lambda: self._compute(e, *[e.define(self._element, "operand") for _ in range(count)]))
        return len(sample.lines) - count <= _MOST_INLINED

    def _start(self, image: Index, channel: Index) -> Index:
        return (image * self._out.shape[1] + channel) * prod(self._out.shape[2:])

    def of_channel(self, vector: Type, image: Index, first: Index, further: int = 0) -> Finish:
        e, channel = self.e, first + further
        start = self._start(image, channel)
        repeated = {
            index: e.splat(e.load(self._element, extra.data, channel * extra.strides[1]), vector.lanes)
            for index, extra in enumerate(self._extras)
            if all(is_static(stride, 0) for stride in (extra.strides[0], *extra.strides[2:]))
        }

        def finish(value: Reg, position: Index, mask: Reg | None) -> Reg:
            extras = [
                repeated[index] if index in repeated else e.load(vector, extra.data, start + position, mask)
                for index, extra in enumerate(self._extras)
            ]
            return self._compute(e, value, *extras)

        return finish

    def apply(self, image: Index, channels: tuple[Index, Index], begin: Index, end: Index) -> None:
        """In place, to part of some channels that is still in cache."""
        e = self.e
        vector = self._element.vector(e.machine.lanes(max(4, self._element.itemsize)))
        with e.kernel("conv_epilogue"), e.loop(*channels) as channel:
            finish = self.of_channel(vector, image, channel)
            out = e.offset(self._out.data, self._start(image, channel), vector)
            for at, mask in e.vectors(begin, end, vector.lanes):
                e.store(finish(e.load(vector, out, at, mask), at, mask), out, at, mask)
