"""Room for tensors, and the sizes and strides of the axes that walk it."""

from __future__ import annotations

import enum
from typing import NamedTuple

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim, Shape
from jitgraph.ir.types import Array, TensorType


def quotient(size: Dim, divisor: Dim) -> Dim | None:
    """`size / divisor`, if that is certain to be whole."""
    result = dims.floordiv(size, divisor)
    return result if result * divisor == size else None


class Origin(enum.Enum):
    COMPUTED = enum.auto()
    ARGUMENT = enum.auto()
    CONSTANT = enum.auto()
    INDEX = enum.auto()  # takes no memory: the element at position i is i


class Buffer:
    """Room for one tensor. Memory planning decides later which buffers share an address."""

    def __init__(
        self, type: TensorType, origin: Origin = Origin.COMPUTED, data: Array | None = None, home: Buffer | None = None
    ) -> None:
        self.type = type
        self.dtype, self.shape = type
        self.size = type.size
        self.used = type.size  # less, if its rows are padded
        self.origin = origin
        self.data = data
        self.home = home  # the same memory, seen with other sizes: inside a loop or a branch, say
        self.grows = False  # each trip of a loop makes it longer, and the contents must survive that
        self.literal = data.tobytes() if data is not None and data.size == 1 else None

    @property
    def is_stored(self) -> bool:
        """Whether kernels reach it through a pointer."""
        return self.origin is not Origin.INDEX and self.literal is None

    @property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in self.shape)


class Factor(NamedTuple):
    size: Dim
    stride: Dim


Factors = tuple[Factor, ...]  # outermost first; none for a size of 1, and several where a reshape joined distant axes


def single_axis(size: Dim, stride: Dim) -> Factors:
    return () if size == 1 else (Factor(size, stride),)


def dense_axes(shape: Shape) -> tuple[Factors, ...]:
    axes = []
    stride: Dim = 1
    for size in reversed(shape):
        axes.append(single_axis(size, stride))
        stride = stride * size
    return tuple(reversed(axes))


def _join(outer: Factor, inner: Factor) -> Factor | None:
    return Factor(outer.size * inner.size, inner.stride) if outer.stride == inner.size * inner.stride else None


def take_axis(factors: list[Factor], size: Dim) -> Factors | None:
    """Remove an axis of `size` from the end of `factors`."""
    taken: list[Factor] = []
    while size != 1:
        if not factors:
            return None
        last = factors.pop()
        if (rest := quotient(size, last.size)) is not None:
            size = rest
        elif (rest := quotient(last.size, size)) is not None:
            factors.append(Factor(rest, last.stride * size))
            last, size = Factor(size, last.stride), 1
        elif factors and (joined := _join(factors[-1], last)):
            factors[-1] = joined
            continue
        else:
            return None
        if taken and (joined := _join(last, taken[0])):
            taken[0] = joined
        else:
            taken.insert(0, last)
    return tuple(taken)
