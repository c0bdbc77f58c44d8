"""A program as the steps that native code runs: fused kernels, library calls, checks and control flow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from jitgraph.codegen.schedule.expr import Expr
from jitgraph.codegen.schedule.views import Buffer, View
from jitgraph.ir.dims import Dim, Shape, product
from jitgraph.ir.graph import Node
from jitgraph.ir.ops import Reduce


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
        for extra in self.epilogue.extras if self.epilogue else ():
            (out,) = self.outputs
            is_only_read = sum(read.buffer is extra.buffer for read in self.reads) == 1
            is_same_layout = (extra.offset, extra.axes) == (out.offset, out.axes) and is_like(extra.buffer, out.buffer)
            if is_only_read and is_same_layout and out.buffer.used == out.type.size and isinstance(self, Product):
                yield extra.buffer, out.buffer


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


class Kernel(Step):
    """Statements that share one nest of loops.

    `row` names the loops of the reductions whose results the kernel itself goes on to use.
    """

    def __init__(self, sizes: Shape, alone: bool) -> None:
        super().__init__(None)
        self.sizes = sizes
        self.alone = alone
        self.row: frozenset[int] = frozenset()
        self.contiguous: frozenset[int] = frozenset()  # the long loops along which one of its arrays is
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
class Block:
    steps: list[Step]
    results: list[View]

    def walk(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            for block in step.blocks:
                yield from block.walk()


@dataclass
class Schedule:
    arguments: list[Buffer]
    block: Block
