"""The sizes of one convolution or pooling, each an int or a register."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from jitgraph.codegen.kernels.conv.epilogue import Epilogue
from jitgraph.codegen.llvm.registers import Index, Reg, Type, guess, is_static

Scratch: TypeAlias = Callable[[Index], Reg]  # bytes to an aligned address; called once, outside any kernel


class SlidingAxis(NamedTuple):
    """Tap t of window i reads position `i * stride + t * dilation - before`, if that lies in range(size)."""

    size: Index
    windows: Index
    kernel: Index
    stride: int
    dilation: int
    before: Index

    @property
    def stays_inside(self) -> bool:
        """Whether it is known that no tap meets padding."""
        match self:
            case SlidingAxis(int(size), int(count), int(kernel), stride, dilation, 0):
                return (count - 1) * stride + (kernel - 1) * dilation < size
        return False

    @property
    def is_pointwise(self) -> bool:
        return (
            self.stride == 1 and is_static(self.kernel, 1) and is_static(self.before, 0) and self.size == self.windows
        )

    @property
    def is_tiled(self) -> bool:
        """Whether every position is known to lie in exactly one window."""
        touch = self.dilation == 1 and self.kernel == self.stride
        return self.stays_inside and touch and self.windows * self.stride == self.size

    def holds(self, position: Index) -> Reg | bool:
        """Whether a position that some tap reads is not padding."""
        if self.stays_inside:
            return True
        if isinstance(position, int) and isinstance(self.size, int):
            return 0 <= position < self.size
        register = position if isinstance(position, Reg) else self.size
        assert isinstance(register, Reg)
        return register.emitter.compare("ult", position, self.size)

    def position(self, window: Index, tap: Index) -> Index:
        return window * self.stride + (tap * self.dilation - self.before)


def merge_axes(axes: Sequence[SlidingAxis]) -> list[SlidingAxis]:
    """The same geometry with as few axes as possible, so that rows are long."""
    merged: list[SlidingAxis] = []
    for axis in axes:
        if axis.is_pointwise and merged and merged[-1].is_pointwise:
            size = merged.pop().size * axis.size
            merged.append(axis._replace(size=size, windows=size))
        elif not (axis.is_pointwise and is_static(axis.size, 1)):
            merged.append(axis)
    return merged or [axes[0]]


class Problem(NamedTuple):
    """Dense `image` [batch, groups, inputs, *sizes], `weight` [groups, outputs, inputs, *kernel] and
    `result` [batch, groups, outputs, *counts]. Each kernel computes one of them from the other two."""

    element: Type
    image: Reg
    weight: Reg
    result: Reg
    batch: Index
    groups: int
    inputs: Index
    outputs: Index
    axes: Sequence[SlidingAxis]
    epilogue: Epilogue | None

    @property
    def plane(self) -> Index:
        return math.prod(axis.size for axis in self.axes)

    @property
    def positions(self) -> Index:
        return math.prod(axis.windows for axis in self.axes)

    @property
    def guessed_positions(self) -> int:
        return math.prod(guess(axis.windows) for axis in self.axes)

    @property
    def known_taps(self) -> int:
        return self.taps if isinstance(self.taps, int) else 1

    @property
    def taps(self) -> Index:
        return math.prod(axis.kernel for axis in self.axes)

    @property
    def depth(self) -> Index:
        """The length of one filter."""
        return self.inputs * self.taps

    @property
    def nanoseconds(self) -> Index:
        """Roughly, on one thread. Staging a value costs as much as several products."""
        return self.batch * self.groups * (self.outputs + 8) * self.depth * self.positions // 64
