"""The graph that scheduling works on: steps read views, and views know the steps that write them.

A view is where a value's elements lie: a buffer, an offset and strides. Ops that only move elements just change these.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from jitgraph.codegen.schedule.buffers import Buffer, Factors, dense_axes, single_axis, take_axis
from jitgraph.codegen.schedule.expr import Expr
from jitgraph.ir import dims
from jitgraph.ir.dims import Dim, Shape
from jitgraph.ir.graph import Node
from jitgraph.ir.ops import Reduce, Window
from jitgraph.ir.types import TensorType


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
        return self.with_axes(axis or single_axis(size, 0) for axis, size in zip(axes, shape))

    def window(self, window: Window) -> View | None:
        offset, axes = self.offset, []
        for axis, whole, start, size, step in zip(self.axes, self.shape, window.starts, window.sizes, window.steps):
            if start == 0 and step == 1 and size == whole:
                axes.append(axis)
            elif len(axis) > 1:
                return None
            elif axis:
                offset += start * axis[0].stride
                axes.append(single_axis(size, axis[0].stride * step))
            else:  # it may leave out the one element, and a store with a stride of 0 is not masked
                axes.append(single_axis(size, 1))
        return View(self.buffer, offset, tuple(axes), self.writers)

    def part(self, axis: int, start: Dim, size: Dim) -> View:
        """A run of positions of an axis that has a single stride."""
        stride = self.strides[axis]
        axes = (*self.axes[:axis], single_axis(size, stride), *self.axes[axis + 1 :])
        return View(self.buffer, self.offset + start * stride, axes, self.writers)

    def at(self, axis: int, index: Dim) -> View:
        """One position of an axis that has a single stride, without that axis."""
        offset = self.offset + sum(index * factor.stride for factor in self.axes[axis])
        return View(self.buffer, offset, self.axes[:axis] + self.axes[axis + 1 :], self.writers)

    def reshaped(self, shape: Shape) -> View | None:
        """None if no strides describe the result."""
        if self.is_dense:
            return self.with_axes(dense_axes(shape))
        factors = [factor for axis in self.axes for factor in axis]
        axes = []
        for size in reversed(shape):
            if (axis := take_axis(factors, size)) is None:
                return None
            axes.append(axis)
        return None if factors else self.with_axes(reversed(axes))


class Step:
    kind = ""
    may_fail = False  # whatever its buffers are

    def __init__(self, node: Node | None, inputs: Sequence[View] = (), outputs: Sequence[View] = ()) -> None:
        self.node = node
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.after: dict[Step, None] = {}  # steps that come first, though no data flows
        self.blocks: list[Block] = []
        self.epilogue: Epilogue | None = None
        self.absorbed: list[Node] = []  # nodes besides its own whose work it does

    @property
    def step(self) -> Step:
        return self

    @property
    def nodes(self) -> list[Node]:
        return [self.node, *self.absorbed] if self.node else []

    @property
    def reads(self) -> Sequence[View | Access]:
        return [*self.inputs, *self.epilogue.extras] if self.epilogue else self.inputs

    @property
    def writes(self) -> Sequence[View | Access]:
        return self.outputs

    def predecessors(self) -> dict[Step, None]:
        found = {writer.step: None for read in self.reads for writer in read.writers}
        found.pop(self, None)
        return found | self.after

    def overwrites(self) -> Iterator[tuple[Buffer, Buffer]]:
        """Pairs (read, written) that may be one piece of memory during this step."""
        return iter(())


class Epilogue(NamedTuple):
    """The last of the terms stores what replaces an element of a product. Pointer 0 is that; the extras follow."""

    extras: tuple[View, ...]
    terms: tuple[Expr, ...]


@dataclass(eq=False, slots=True)
class Access:
    """A view as one kernel's loops walk it."""

    buffer: Buffer
    offset: Dim
    strides: tuple[Dim, ...]
    writers: tuple[Writer, ...]
    indexed: tuple[Dim, Dim] | None = None  # the size and stride of an axis that a gather's indices select along
    is_guarded: bool = False  # the loops stray outside the view, and those elements are not read

    @property
    def is_irregular(self) -> bool:
        """Whether the strides alone do not say which elements are read."""
        return self.is_guarded or self.indexed is not None


class Guard(NamedTuple):
    """The op that reads a part, a base and positions: the part where each position is below its size, else the base."""

    sizes: tuple[int, ...]


@dataclass(eq=False, slots=True)
class Statement:
    """An elementwise op, a reduction, which writes with strides of 0, a gather, a `Guard`, or with no op a copy."""

    index: int
    node: Node | None
    op: Any
    reads: list[Access]
    write: Access
    step: Step
    readers: list[tuple[Statement, Access]] = field(default_factory=list)
    escapes: bool = False  # something other than a kernel reads it
    per_row: bool = False  # it runs outside the loops of its kernel's row
    feeds_broadcast: bool = False

    @property
    def is_reduction(self) -> bool:
        return isinstance(self.op, Reduce)

    @property
    def reduced_axes(self) -> frozenset[int]:
        return frozenset(axis for axis, stride in enumerate(self.write.strides) if stride == 0)

    @property
    def is_stored(self) -> bool:
        return self.escapes or any(reader.step is not self.step for reader, _ in self.readers)


Writer: TypeAlias = Step | Statement


@dataclass
class Block:
    steps: list[Step]
    results: list[View]

    def walk(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            for block in step.blocks:
                yield from block.walk()
