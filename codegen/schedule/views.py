"""Where a value's elements lie: a buffer, an offset and strides. Ops that only move elements just change these."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim, Shape, estimate
from jitgraph.ir.ops import Window
from jitgraph.ir.types import Array, TensorType

if TYPE_CHECKING:
    from jitgraph.codegen.schedule.steps import Writer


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


class View(NamedTuple):
    buffer: Buffer
    offset: Dim
    axes: tuple[Factors, ...]
    writers: tuple[Writer, ...] = ()  # what must run before it is read

    @property
    def shape(self) -> Shape:
        return tuple(axis[0].size if len(axis) == 1 else dims.product(f.size for f in axis) for axis in self.axes)

    @property
    def type(self) -> TensorType:
        return TensorType(self.buffer.dtype, self.shape)

    @property
    def is_empty(self) -> bool:
        return any(factor.size == 0 for axis in self.axes for factor in axis)

    @property
    def is_strided(self) -> bool:
        """Whether each axis has a single stride."""
        return all(len(axis) <= 1 for axis in self.axes)

    @property
    def strides(self) -> tuple[Dim, ...]:
        return tuple(axis[0].stride if axis else 0 for axis in self.axes)

    @property
    def is_dense(self) -> bool:
        expected: Dim = 1
        for axis in reversed(self.axes):
            for size, stride in reversed(axis):
                if stride != expected:
                    return self.is_empty
                expected = expected * size
        return True

    @property
    def is_whole(self) -> bool:
        """Whether this is all of its buffer, in order."""
        return self.offset == 0 and self.is_dense and self.buffer.is_stored and self.type.size == self.buffer.size

    def sizes(self) -> Iterable[Dim]:
        """Every size that reaching the elements involves."""
        yield self.offset
        yield from self.buffer.shape
        for axis in self.axes:
            for factor in axis:
                yield from factor

    def is_at(self, other: View) -> bool:
        return self[:3] == other[:3]

    def written_by(self, *writers: Writer) -> View:
        return View(self.buffer, self.offset, self.axes, writers)

    def with_axes(self, axes: Iterable[Factors]) -> View:
        return View(self.buffer, self.offset, tuple(axes), self.writers)

    def permuted(self, perm: Sequence[int]) -> View:
        return self.with_axes(self.axes[axis] for axis in perm)

    def broadcast(self, shape: Shape) -> View:
        axes = ((),) * (len(shape) - len(self.axes)) + self.axes
        return self.with_axes(axis or _axis(size, 0) for axis, size in zip(axes, shape))

    def window(self, window: Window) -> View | None:
        offset, axes = self.offset, []
        for axis, whole, start, size, step in zip(self.axes, self.shape, window.starts, window.sizes, window.steps):
            if start == 0 and step == 1 and size == whole:
                axes.append(axis)
            elif len(axis) > 1:
                return None
            else:
                stride = axis[0].stride if axis else 0
                offset += start * stride
                axes.append(_axis(size, stride * step))
        return View(self.buffer, offset, tuple(axes), self.writers)

    def part(self, axis: int, start: Dim, size: Dim) -> View:
        """A run of positions of an axis that has a single stride."""
        stride = self.strides[axis]
        axes = (*self.axes[:axis], _axis(size, stride), *self.axes[axis + 1 :])
        return View(self.buffer, self.offset + start * stride, axes, self.writers)

    def at(self, axis: int, index: Dim) -> View:
        """One position of an axis that has a single stride, without that axis."""
        offset = self.offset + sum(index * factor.stride for factor in self.axes[axis])
        return View(self.buffer, offset, self.axes[:axis] + self.axes[axis + 1 :], self.writers)

    def reshaped(self, shape: Shape) -> View | None:
        """None if no strides describe the result."""
        if self.is_dense:
            return self.with_axes(_dense_axes(shape))
        factors = [factor for axis in self.axes for factor in axis]
        axes = []
        for size in reversed(shape):
            if (axis := _take(factors, size)) is None:
                return None
            axes.append(axis)
        return None if factors else self.with_axes(reversed(axes))


def _axis(size: Dim, stride: Dim) -> Factors:
    return () if size == 1 else (Factor(size, stride),)


def _dense_axes(shape: Shape) -> tuple[Factors, ...]:
    axes = []
    stride: Dim = 1
    for size in reversed(shape):
        axes.append(_axis(size, stride))
        stride = stride * size
    return tuple(reversed(axes))


def _join(outer: Factor, inner: Factor) -> Factor | None:
    return Factor(outer.size * inner.size, inner.stride) if outer.stride == inner.size * inner.stride else None


def _take(factors: list[Factor], size: Dim) -> Factors | None:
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


def whole(buffer: Buffer) -> View:
    return View(buffer, 0, _dense_axes(buffer.shape))


def fresh(type: TensorType) -> View:
    return whole(Buffer(type))


def fresh_like(type: TensorType, operands: Sequence[View]) -> View:
    """If the operands are all transposed in one way, so is the result, which spares the kernel transposing."""
    if type.rank > 1:
        orders = {found for view in operands if (found := _memory_order(view))}
        if len(orders) == 1 and (order := orders.pop()) != tuple(range(type.rank)):
            stored = fresh(type.with_shape(type.shape[axis] for axis in order))
            return stored.permuted([order.index(axis) for axis in range(type.rank)])
    return fresh(type)


def _memory_order(view: View) -> tuple[int, ...] | None:
    """The axes from the longest stride to the shortest, unless the view repeats elements."""
    if not view.is_strided or any(axis and axis[0].stride == 0 for axis in view.axes):
        return None
    moving = iter(
        sorted((k for k, axis in enumerate(view.axes) if axis), key=lambda k: -abs(estimate(view.axes[k][0].stride)))
    )
    return tuple(next(moving) if axis else k for k, axis in enumerate(view.axes))


def common_loops(views: Sequence[View]) -> Shape | None:
    """The fewest loops over equally shaped views in which each of them has plain strides."""
    loops: list[Dim] = []
    for axes in zip(*(view.axes for view in views)):
        sizes = [factor.size for factor in axes[0]]
        for axis in axes[1:]:
            if len(axis) > 1:
                if (refined := _refine(sizes, [factor.size for factor in axis])) is None:
                    return None
                sizes = refined
        loops += sizes
    return tuple(loops)


def _refine(left: list[Dim], right: list[Dim]) -> list[Dim] | None:
    sizes: list[Dim] = []
    while left and right:
        if quotient(left[-1], right[-1]) is None:
            left, right = right, left
        if (rest := quotient(left.pop(), right[-1])) is None:
            return None
        sizes.insert(0, right.pop())
        if rest != 1:
            left.append(rest)
    return None if left or right else sizes
