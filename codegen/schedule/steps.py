"""A program as the steps that native code runs: fused kernels, library calls, checks and control flow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jitgraph.codegen.schedule.buffers import Buffer
from jitgraph.codegen.schedule.dataflow import Access, Block, Statement, Step, View, Writer
from jitgraph.ir.dims import Dim, Shape, product
from jitgraph.ir.graph import Node


class Kernel(Step):
    """Statements that share one nest of loops.

    `row` names the loops of the reductions whose results the kernel itself goes on to use.
    """

    def __init__(self, sizes: Shape, alone: bool) -> None:
        super().__init__(None)
        self.sizes = sizes
        self.alone = alone
        self.row: frozenset[int] = frozenset()
        self.contiguous: frozenset[int] = frozenset()  # the long loops in which some array has a stride of 1
        self.reduces = False
        self.statements: list[Statement] = []

    @property
    def kind(self) -> str:  # type: ignore[override]
        if self.row:
            return "rows"
        if any(statement.is_reduction for statement in self.statements):
            return "reduce"
        return "elementwise" if self.sizes else "scalar"

    @property
    def nodes(self) -> list[Node]:
        return list({statement.node: None for statement in self.statements if statement.node})

    def is_outside(self, read: Access) -> bool:
        return not read.writers or read.writers[0].step is not self

    @property
    def reads(self) -> list[Access]:
        return [read for statement in self.statements for read in statement.reads if self.is_outside(read)]

    @property
    def writes(self) -> list[Access]:
        return [statement.write for statement in self.statements if statement.is_stored]

    def _phases(self) -> dict[Writer, int]:
        """For each statement, how many passes over the row come before it."""
        found: dict[Writer, int] = {}
        for statement in self.statements:
            writers = [read.writers[0] for read in statement.reads if not self.is_outside(read)]
            found[statement] = max(
                (found[w] + (isinstance(w, Statement) and w.is_reduction) for w in writers), default=0
            )
        return found

    def overwrites(self) -> Iterator[tuple[Buffer, Buffer]]:
        # Each element is loaded once, where the first statement reads it, so any later store may replace it.
        # Each pass over a row loads it again, so there only a store in the last pass may.
        phases = self._phases() if self.row else {}
        last = max(
            (phases[statement] for statement in self.statements if self.row and not statement.per_row), default=0
        )
        patterns: dict[Buffer, set[object]] = {}
        for read in self.reads:
            patterns.setdefault(read.buffer, set()).add((read.offset, read.strides, read.is_irregular))
        loaded: dict[Buffer, None] = {}
        for statement in self.statements:
            loaded.update((read.buffer, None) for read in statement.reads if self.is_outside(read))
            write = statement.write
            if phases.get(statement, 0) < last or statement.per_row:
                continue
            if not statement.is_reduction and statement.is_stored and write.buffer.used == product(self.sizes):
                for buffer in reversed(loaded):
                    if is_like(buffer, write.buffer) and patterns[buffer] == {(write.offset, write.strides, False)}:
                        yield buffer, write.buffer


def is_like(first: Buffer, second: Buffer) -> bool:
    return first.dtype == second.dtype and first.size == second.size


class Move(Step):
    """Copies one whole buffer to another, unless memory planning makes them the same."""

    kind = "copy"

    def overwrites(self) -> Iterator[tuple[Buffer, Buffer]]:
        yield self.inputs[0].buffer, self.outputs[0].buffer


class LibraryStep(Step):
    """An op with a lowering of its own, on dense operands. A scatter finds its first operand in its output."""

    node: Node

    @property
    def kind(self) -> str:  # type: ignore[override]
        return f"host {self.node.op.name}" if self.node.op.is_host else self.node.op.name

    @property
    def may_fail(self) -> bool:  # type: ignore[override]
        return self.node.op.is_host or self.node.op.has_effect


class Product(Step):
    """The sum of the matrix products of its inputs, taken in pairs. They may have any strides."""

    kind = "matmul"

    def overwrites(self) -> Iterator[tuple[Buffer, Buffer]]:
        for extra in self.epilogue.extras if self.epilogue else ():
            (out,) = self.outputs
            is_only_read = sum(read.buffer is extra.buffer for read in self.reads) == 1
            is_same_layout = (extra.offset, extra.axes) == (out.offset, out.axes) and is_like(extra.buffer, out.buffer)
            if is_only_read and is_same_layout and out.buffer.used == out.type.size:
                yield extra.buffer, out.buffer


class Select(Step):
    """Binds `symbol` to an integer scalar, clamped to [0, last]."""

    kind = "size"

    def __init__(self, node: Node, value: View, symbol: Dim, last: Dim | None = None) -> None:
        super().__init__(node, [value])
        self.symbol = symbol
        self.last = last


class Require(Step):
    """Raises unless none of `margins` is negative. `message` is followed by `shapes`."""

    kind = "check"
    may_fail = True

    def __init__(self, node: Node, margins: Sequence[Dim], message: str, shapes: Sequence[Shape]) -> None:
        super().__init__(node)
        self.margins = margins
        self.message = message
        self.shapes = shapes


class Fits(Step):
    """Raises if computing `shape` overflows, or if so many items of `itemsize` bytes could not be in memory."""

    kind = "check"
    may_fail = True

    def __init__(self, node: Node, shape: Shape, itemsize: int) -> None:
        super().__init__(None)  # it does none of the node's work
        self.location = node.location
        self.shape = shape
        self.itemsize = itemsize


class Branch(Step):
    """A `Cond`. Its first input is the test, and each block writes the outputs."""

    kind = "cond"
    may_fail = True
    node: Node


class Carry(NamedTuple):
    initial: Buffer
    current: Buffer
    following: Buffer
    final: Buffer


class LoopStep(Step):
    """A `Loop`. Its block reads each carry's `current`, and writes its `following` and a row of each stack."""

    kind = "loop"
    may_fail = True
    node: Node

    def __init__(self, node: Node, index: Dim) -> None:
        super().__init__(node)
        self.index = index
        self.carries: list[Carry] = []
        self.ragged: list[tuple[View, Buffer]] = []  # a row that changes shape, and the padded stack of them


class Tiles(Step):
    """A `Tiled`. Each of `tasks` runs its share of `count` tiles; the last tile has the last block."""

    kind = "tiles"

    def __init__(self, node: Node, count: Dim, tasks: int, index: Dim, task: Dim) -> None:
        super().__init__(node)
        self.count = count
        self.tasks = tasks
        self.index = index
        self.task = task


@dataclass
class Schedule:
    arguments: list[Buffer]
    block: Block
