"""Compute cheap values again in the kernels that read them, where that saves a trip through memory.

A backward pass that needs `1 - y * y` and `y` then loads only `y`, and the forward pass stores only `y`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from jitgraph.codegen.schedule.alignment import Strides, translator
from jitgraph.codegen.schedule.buffers import Buffer
from jitgraph.codegen.schedule.dataflow import Access, Statement, Step
from jitgraph.codegen.schedule.steps import Kernel
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import estimate

_CHEAP = {ops.add, ops.sub, ops.mul, ops.neg, ops.abs, ops.maximum, ops.minimum, ops.where, ops.less, ops.less_equal}
_MAX_OPS = 5  # about what a store and a load cost
_ROUNDS = 2  # what a recomputed value is made from may be cheap as well
_FEWEST_ELEMENTS = 512


def recompute_cheap_values(steps: list[Step]) -> None:
    for kernel in steps:
        if isinstance(kernel, Kernel) and not kernel.alone and estimate(dims.product(kernel.sizes)) >= _FEWEST_ELEMENTS:
            for _ in range(_ROUNDS):
                _Recomputation(kernel).run()


def _is_cheap(statement: Statement) -> bool:
    return (statement.op in _CHEAP or isinstance(statement.op, ops.Cast)) and not statement.per_row


def _place(access: Access, strides: Strides | None = None) -> object:
    return access.buffer, access.offset, strides or access.strides


class _Recomputation:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.loaded = {_place(read) for read in kernel.reads}
        self.copies: dict[object, Statement | None] = {}  # by the place of the value that each one stands for
        self.statements: list[Statement] = []

    def run(self) -> None:
        for statement in self.kernel.statements:
            for read in statement.reads:
                if self.kernel.is_outside(read) and len(read.writers) == 1 and not read.is_irregular:
                    if _place(read) not in self.copies:
                        self.copies[_place(read)] = self._attempt(read)
                    if (copy := self.copies[_place(read)]) and isinstance(original := read.writers[0], Statement):
                        original.readers = [pair for pair in original.readers if pair[1] is not read]
                        read.buffer, read.writers = copy.write.buffer, (copy,)
                        copy.readers.append((statement, read))
            self.statements.append(statement)
        self.kernel.statements = self.statements

    def _attempt(self, read: Access) -> Statement | None:
        (root,) = read.writers
        if not (isinstance(root, Statement) and isinstance(root.step, Kernel) and _is_cheap(root)):
            return None
        translate = translator((root.step.sizes, root.write.strides), (self.kernel.sizes, read.strides))
        if translate is None or root.write.offset != read.offset:
            return None

        cone, added, pending = {root}, {}, [root]
        while pending:
            for source in pending.pop().reads:
                writer = None if root.step.is_outside(source) else source.writers[0]
                if (strides := translate(source.strides)) is None:
                    return None
                if isinstance(writer, Statement) and 0 not in strides and not writer.is_stored:
                    if not _is_cheap(writer) or len(cone := cone | {writer}) > _MAX_OPS:
                        return None
                    pending.append(writer)
                elif source.buffer.is_stored and 0 not in strides and _place(source, strides) not in self.loaded:
                    is_contiguous = strides.count(1) and strides.index(1) == (*read.strides, 1).index(1)
                    added[_place(source, strides)] = source.buffer.dtype.itemsize * (1 if is_contiguous else 16)
        saved = read.buffer.dtype.itemsize - sum(added.values())
        if saved < 0 or (saved == 0 and root.escapes):
            return None
        self.kernel.after.update(root.step.after)
        self.loaded.update(added)
        self.loaded.discard(_place(read))
        return self._copy(root, cone, translate, {})

    def _copy(
        self,
        statement: Statement,
        cone: set[Statement],
        translate: Callable[[Strides], Strides | None],
        made: dict[Statement, Statement],
    ) -> Statement:
        if statement not in made:
            write = statement.write
            unstored = Access(Buffer(write.buffer.type), 0, (), ())
            made[statement] = copy = Statement(statement.index, statement.node, statement.op, [], unstored, self.kernel)
            for source in statement.reads:
                writers = tuple(
                    self._copy(writer, cone, translate, made)
                    if isinstance(writer, Statement) and writer in cone
                    else writer
                    for writer in source.writers
                )
                copy.reads.append(read := replace(source, strides=translate(source.strides) or (), writers=writers))
                for writer in writers:
                    if isinstance(writer, Statement):
                        writer.readers.append((copy, read))
            self.statements.append(copy)
        return made[statement]
