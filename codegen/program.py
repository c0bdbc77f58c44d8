"""Write `main`: the steps of a schedule, one after another, with its branches and loops."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from jitgraph.codegen import faults, ragged
from jitgraph.codegen.kernels.arithmetic import clamp_index, from_memory, literal
from jitgraph.codegen.kernels.fused import FusedKernel
from jitgraph.codegen.kernels.fused.body import Body, describe
from jitgraph.codegen.kernels.library import DenseArray, Extra, LibraryCall, lowering_for
from jitgraph.codegen.kernels.products import emit_epilogue, emit_product
from jitgraph.codegen.llvm.emitter import Task
from jitgraph.codegen.llvm.instructions import Variable
from jitgraph.codegen.llvm.registers import I64, Index, Reg, storage_type
from jitgraph.codegen.llvm.sizes import Sizes
from jitgraph.codegen.memory import Memory
from jitgraph.codegen.polls import INTERVAL_NANOSECONDS, Polls
from jitgraph.codegen.profile import Probes
from jitgraph.codegen.runtime import entry
from jitgraph.codegen.schedule import steps
from jitgraph.codegen.schedule.aliasing import BufferAliasing, Storage
from jitgraph.codegen.schedule.buffers import Buffer, Origin
from jitgraph.codegen.schedule.dataflow import Block, Step, View
from jitgraph.codegen.schedule.ordering import may_fail
from jitgraph.codegen.schedule.views import whole
from jitgraph.ir import dims
from jitgraph.ir.dims import Dim, estimate
from jitgraph.ir.graph import Location
from jitgraph.ir.ops import Check
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.types import INT64

_LONG = 10**9  # nanoseconds that we assume for work of unknown length
_BATCH = 32


class ProgramWriter:
    def __init__(
        self,
        call: entry.Invocation,
        schedule: steps.Schedule,
        donate: Mapping[int, int],
        probes: Probes | None,
    ) -> None:
        self.call = call
        self.e = call.emitter
        self.schedule = schedule
        self.probes = probes
        self.sizes = Sizes(self.e)
        self.location: Location | None = None
        self.nanoseconds = 0
        self._last_poll = 0  # in those nanoseconds
        self._kernels: dict[tuple[Body, int], FusedKernel] = {}
        self._task: Task | None = None  # while the tiles are written
        self._bind_arguments()
        self.aliasing = BufferAliasing(schedule, donate)
        # What has a known size is allocated up front, so a failure is put down to the step with the largest result.
        writes = [(view.buffer.size, step) for step in schedule.block.walk() for view in step.writes]
        known = [(size, step) for size, step in writes if isinstance(size, int)]
        if known:
            self._enter(max(known, key=lambda pair: pair[0])[1], None)
        self.location = None
        results = [self.aliasing[view.buffer] for view in schedule.block.results]
        self.polls = Polls(call, [storage.first_write for storage in results if storage.donor is not None])
        self.memory = Memory(call, schedule, self.aliasing, self.polls)

    def write(self) -> None:
        e = self.e
        self.call.release_gil(e.call(I64, "expected_nanoseconds"))
        with self._block(self.schedule.block, set()):
            for view in self.schedule.block.results:
                self.call.result(*self.operand(view), *self.memory.owners(view.buffer))
        self.memory.finish()
        self.polls.finish()
        e.define_late("expected_nanoseconds", _LONG if self.sizes.symbols else self.nanoseconds)

    def _enter(self, step: Step, enclosing: Location | None) -> None:
        """Faults from here on name this step's line."""
        self.location = next((node.location for node in reversed(step.nodes) if node.location), enclosing)
        self.call.on_out_of_memory = partial(faults.no_memory, self.location)

    def _bind_arguments(self) -> None:
        repeated = []
        for index, buffer in enumerate(self.schedule.arguments):
            for axis, dim in enumerate(buffer.shape):
                if not isinstance(dim, int) and not self.sizes.bind(dim, size := self.call.size(index, axis)):
                    repeated.append((index, axis, self.e.coerce(size), dim))
        for index, axis, size, dim in repeated:
            wanted = self.sizes[dim]
            self.call.fail_if(size.differs(wanted), partial(faults.wrong_argument_size, index, axis), size, wanted)

    # Operands

    def pointer(self, buffer: Buffer, offset: Dim = 0) -> Reg:
        return self.e.offset(self.memory.address(buffer), self.sizes[offset], storage_type(buffer.dtype))

    def operand(self, view: View) -> DenseArray:
        return DenseArray(self.pointer(view.buffer, view.offset), view.buffer.dtype, self.sizes.of(view.shape))

    def scalar(self, view: View) -> Reg:
        buffer = view.buffer
        if buffer.origin is Origin.INDEX:
            position = self.e.coerce(self.sizes[view.offset])
            return position.differs(0) if buffer.dtype.kind == "b" else position
        if buffer.literal is not None:
            return literal(self.e, buffer.literal, buffer.dtype)
        return from_memory(
            self.e, self.e.load(storage_type(buffer.dtype), self.pointer(buffer, view.offset)), buffer.dtype
        )

    def _copy(self, source: Buffer, target: Buffer) -> None:
        if self.aliasing[source] is not self.aliasing[target]:
            to, start = self.pointer(target), self.pointer(source)
            with self.e.when(to.differs(start)):  # they are the same if the source was donated
                self.e.copy_bytes(to, start, self.sizes[source.size] * source.dtype.itemsize)

    # Blocks and steps

    @contextmanager
    def _block(self, block: Block, reserved: set[Buffer]) -> Iterator[None]:
        """Emit the steps. The block's results, and the symbols that it binds, last until the `with` ends."""
        outer = self.sizes, self.location
        self.sizes = Sizes(self.e, self.sizes.symbols)
        last_use = {self.aliasing[v.buffer]: i for i, s in enumerate(block.steps) for v in (*s.reads, *s.writes)}
        last_use.update((self.aliasing[view.buffer], len(block.steps)) for view in block.results)
        expiring: dict[int, list[Storage]] = {}
        for batch, is_apart in self._batches(block):
            with self.call.kernel("steps") if is_apart else nullcontext():
                for index, step in batch:
                    self._enter(step, outer[1])
                    is_outermost, before = block is self.schedule.block, self.nanoseconds
                    if before - self._last_poll >= INTERVAL_NANOSECONDS:
                        self._poll(is_outermost)
                    for buffer in dict.fromkeys(view.buffer for view in step.writes):
                        if self.memory.acquire(storage := self.aliasing[buffer]):
                            expiring.setdefault(last_use[storage], []).append(storage)
                        # A step that binds the size of its output makes room for it by itself.
                        if buffer not in reserved and self.sizes.knows(buffer.shape):
                            self.memory.reserve(buffer, self.sizes)
                            reserved.add(buffer)
                    self._step(step, partial(self.memory.scratch, taken=expiring.setdefault(index, [])))
                    self.memory.release(expiring.pop(index))
                    if is_outermost:
                        self.polls.finish_step(0 if self._only_updates(step) else self.nanoseconds - before)
        yield
        self.memory.release(expiring.pop(len(block.steps), ()))
        self.sizes, self.location = outer

    def _poll(self, is_between_steps: bool = False) -> None:
        self._last_poll = self.nanoseconds
        self.polls.emit(0 if self._task is None or self.call.guarded else self._task.index, is_between_steps)

    def _only_updates(self, step: Step) -> bool:
        return not step.blocks and any(self.aliasing[view.buffer].donor is not None for view in step.writes)

    def _batches(self, block: Block) -> Iterator[tuple[list[tuple[int, Step]], bool]]:
        """The numbered steps in runs, and whether each gets a function: LLVM's time for a long one is not linear."""

        def can_leave_main(numbered: tuple[int, Step]) -> bool:
            step = numbered[1]
            has_room = all(self.aliasing[view.buffer].static_bytes is not None for view in step.writes)
            return has_room and not (
                may_fail(step) or isinstance(step, steps.Select | steps.Tiles) or self.call.guarded
            )

        for is_free, run in itertools.groupby(enumerate(block.steps), can_leave_main):
            while batch := list(itertools.islice(run, _BATCH)):
                yield batch, is_free and len(block.steps) > 2 * _BATCH and len(batch) > _BATCH // 4

    def _step(self, step: Step, scratch: Callable[[Index], Reg]) -> None:
        match step:
            case steps.Branch():
                self._branch(step)
            case steps.LoopStep():
                self._repeat(step)
            case steps.Tiles():
                self._tiles(step)
            case steps.Select(inputs=[value], last=last):
                index = self.scalar(value)
                bounded = self.e.maximum(index, 0) if last is None else clamp_index(self.e, index, self.sizes[last + 1])
                self.sizes.bind(step.symbol, bounded)
            case steps.Require():
                faults.emit_requirement(self.call, step, self.sizes, self.location)
            case steps.Fits():
                faults.emit_size_limit(self.call, step, self.sizes, step.location or self.location)
            case steps.LibraryStep() if isinstance(step.node.op, Check):
                holds, *numbers = map(self.scalar, step.inputs)
                self.call.fail_if(~holds, partial(faults.failed_check, step.node.op, self.location), *numbers)
            case steps.Move() if self.aliasing[step.inputs[0].buffer] is self.aliasing[step.outputs[0].buffer]:
                pass
            case _:
                start = self.call.clock() if self.probes else None
                name, flops = self._work(step, scratch)
                self.nanoseconds += flops // self.e.machine.flops_per_nanosecond if isinstance(flops, int) else _LONG
                if self.probes and start is not None:
                    self.probes.record(
                        self.call, step, name, start, flops, self.sizes, self._task or Task(self.e, 0, 1)
                    )

    def _work(self, step: Step, scratch: Callable[[Index], Reg]) -> tuple[str, Index]:
        """Returns the name of the code, and its FLOPs."""
        if isinstance(step, steps.Kernel):
            body, pointers = describe(step, self.e.machine)
            if (kernel := self._kernels.get((body, self.e.target.threads))) is None:
                kernel = self._kernels[body, self.e.target.threads] = FusedKernel(self.e, body)
            kernel.launch([self.pointer(*pointer) for pointer in pointers], self.sizes, scratch)
            self.nanoseconds += kernel.nanoseconds + (INTERVAL_NANOSECONDS // 4 if may_fail(step) else 0)
            return self.e.last_kernel, self.sizes[body.operations] if self.probes else 0
        if isinstance(step, steps.Product):
            flops = emit_product(self.e, step, self.sizes, self.pointer, scratch)
            return self.e.last_kernel, flops
        moved = sum(estimate(view.type.size) * view.buffer.dtype.itemsize for view in (*step.inputs, *step.outputs))
        self.nanoseconds += moved // self.e.machine.bytes_per_nanosecond + may_fail(step) * INTERVAL_NANOSECONDS // 4
        if isinstance(step, steps.Move):
            self._copy(step.inputs[0].buffer, step.outputs[0].buffer)
            return "copy", 0
        assert isinstance(step, steps.LibraryStep)
        if step.node.op.is_host:
            self._host(step)
            return step.node.op.name, 0
        inputs, outputs = ([self.operand(view) for view in views] for views in (step.inputs, step.outputs))
        call = LibraryCall(self.e, inputs, outputs, self.sizes.__getitem__, scratch)
        if step.epilogue:
            call.extras = [
                Extra(self.pointer(x.buffer, x.offset), self.sizes.of(x.strides)) for x in step.epilogue.extras
            ]
            call.epilogue = partial(emit_epilogue, step.epilogue)
        lowering_for(step.node.op)(call, step.node.op)
        return step.node.op.name, call.flops

    def _host(self, step: steps.LibraryStep) -> None:
        op, symbols = step.node.op, dims.in_order(step.node.op.symbols())
        inputs = [self.operand(view) for view in step.inputs]
        for symbol in symbols:
            self.e.store(self.e.coerce(self.sizes.symbols[symbol]), word := self.e.temporary(8, 8))
            inputs.append(DenseArray(word, INT64, ()))
        outputs = [(self.memory.slot(view.buffer), view.buffer.dtype, len(view.axes)) for view in step.outputs]
        shapes = self.call.host(partial(faults.run_on_host, op, symbols, self.location), inputs, outputs)
        for view, shape in zip(step.outputs, shapes):
            for dim, size in zip(view.shape, shape):
                if not self.sizes.bind(dim, size):
                    wanted = self.sizes[dim]
                    self.call.fail_if(
                        size.differs(wanted), partial(faults.wrong_host_size, op, self.location), size, wanted
                    )

    # Control flow

    def _variables_for(self, shapes: Sequence[Sequence[Dim]]) -> dict[Dim, Variable]:
        """One for each symbol that these shapes are about to bind."""
        return {dim: self.e.variable(0) for shape in shapes for dim in shape if self.sizes.unbound(dim)}

    def _assign(self, variables: Mapping[Dim, Variable], declared: Sequence[Buffer], actual: Sequence[View]) -> None:
        for buffer, view in zip(declared, actual):
            for dim, size in zip(buffer.shape, view.shape):
                if dim in variables:
                    variables[dim].set(self.sizes[size])

    def _branch(self, step: steps.Branch) -> None:
        declared = [view.buffer for view in step.outputs]
        variables = self._variables_for([buffer.shape for buffer in declared])
        for arm, block in zip(self.e.branch(self.scalar(step.inputs[0])), step.blocks):
            with arm, self._block(block, set(declared)):
                self._assign(variables, declared, block.results)
        for dim, variable in variables.items():
            self.sizes.bind(dim, variable.get())

    def _tiles(self, step: steps.Tiles) -> None:
        e, outside, target, before = self.e, self.sizes, self.e.target, self.nanoseconds
        reserved, count = {view.buffer for view in step.outputs}, outside[step.count]
        most = count if isinstance(count, int) else _LONG
        with self._shared(step.tasks) as task:
            self.sizes, self._task, e.target = Sizes(e, outside.symbols), task.runner, replace(target, threads=1)
            self.sizes.bind(step.task, task.index)
            with self.memory.private(task.runner), e.loop(*task.share(count)) as index:
                self.sizes.bind(step.index, index)
                for arm, block in zip(e.branch(index < count - (len(step.blocks) - 1)), [*step.blocks, None]):
                    with arm, self._block(block, set(reserved)) if block else nullcontext():
                        pass
                if (self.nanoseconds - before) * most >= INTERVAL_NANOSECONDS:
                    self._poll()
        self.sizes, self._task, e.target = outside, None, target
        self.nanoseconds += (self.nanoseconds - before) * most

    @contextmanager
    def _shared(self, parts: int) -> Iterator[Task]:
        """Run the body for each of `parts`, which are a whole number for each thread, or fewer than the threads."""
        e, threads = self.e, min(parts, self.e.target.threads)
        if self.call.guarded:  # buffers are then allocated as they are used, which only the calling thread can do
            with e.loop(0, parts) as index:
                yield Task(e, index, parts)
        elif self.probes:  # the first thread stands for all, so it must do just its share
            with self.call.kernel("tiles", threads) as task, e.loop(*task.share(parts)) as index:
                yield Task(e, index, parts, task)
        else:
            with self.call.kernel("tiles", threads, parts // threads) as task:
                yield task

    def _repeat(self, step: steps.LoopStep) -> None:
        e, op, (block,), outside = self.e, step.node.op, step.blocks, self.sizes
        assert isinstance(op, Loop)
        currents = [carry.current for carry in step.carries]
        variables = self._variables_for([buffer.shape for buffer in currents])
        self._assign(variables, currents, step.inputs)
        logs = [ragged.Log(self.call, row.buffer.dtype, len(row.axes)) for row, _ in step.ragged]
        length, trips = None if op.length is None else outside[op.length], e.variable(0)
        before = self.nanoseconds

        with e.forever() as leave_if:
            trip = trips.get()
            self.sizes = Sizes(e, outside.symbols)
            leave_if(~self.scalar(whole(currents[0])) if length is None else trip >= length)
            self.sizes.bind(step.index, length - 1 - trip if op.reverse and length is not None else trip)
            for dim, variable in variables.items():
                self.sizes.bind(dim, variable.get())
            with self._block(block, {view.buffer for view in step.outputs}):
                for log, (row, _) in zip(logs, step.ragged):
                    log.append(self.operand(row))
                for carry in step.carries:
                    self._advance(carry)
                self._assign(variables, currents, block.results)
            trips.set(trip + 1)
            whole_loop = (self.nanoseconds - before + 10) * length if isinstance(length, int) else _LONG
            self.nanoseconds += whole_loop
            if self._task is None or whole_loop >= INTERVAL_NANOSECONDS:
                self._poll()
        self.sizes = outside

        outside.bind(step.node.outputs[0].shape[0], trips.get())
        for carry in step.carries:
            for dim, final in zip(carry.current.shape, carry.final.shape):
                if dim in variables:
                    outside.bind(final, variables[dim].get())
        for log, (_, stack) in zip(logs, step.ragged):
            for dim, largest in zip(stack.shape[1:], log.largest):
                outside.bind(dim, largest.get())
            self.memory.reserve(stack, outside)
            log.stack_into(self.operand(whole(stack)), op.reverse)

    def _advance(self, carry: steps.Carry) -> None:
        """Make the value that this trip computed the one that the next trip reads."""
        current, following = self.aliasing[carry.current], self.aliasing[carry.following]
        if current is not following and following.is_swapped:
            self.memory.slot(carry.current).swap(self.memory.slot(carry.following))
        else:
            self._copy(carry.following, carry.current)
