"""Schedule a region: lower its nodes, fuse the kernels and order the steps. Branches and loops recurse."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from jitgraph.codegen.schedule.buffers import Buffer, Origin
from jitgraph.codegen.schedule.dataflow import Block, View
from jitgraph.codegen.schedule.epilogues import add_products, attach_epilogues
from jitgraph.codegen.schedule.grouping import group
from jitgraph.codegen.schedule.limits import Limits
from jitgraph.codegen.schedule.lower import Views, lower
from jitgraph.codegen.schedule.ordering import order, without_dead
from jitgraph.codegen.schedule.packing import packed_captures
from jitgraph.codegen.schedule.placement import plan_places
from jitgraph.codegen.schedule.recompute import recompute_cheap_values
from jitgraph.codegen.schedule.steps import Branch, Carry, LoopStep, Schedule, Tiles
from jitgraph.codegen.schedule.views import fresh, whole
from jitgraph.codegen.schedule.writer import BlockWriter, counting, filled, mark_escaping
from jitgraph.ir import dims
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops import Iota
from jitgraph.ir.ops.cond import Cond
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.types import INT64, TensorType
from jitgraph.passes.inplace import rows_read_early
from jitgraph.passes.machine import Machine
from jitgraph.passes.tile import Tiled


def schedule(program: Region, machine: Machine, donate: Mapping[int, int] | None = None, fuse: bool = True) -> Schedule:
    """The steps that run a program of primitives. `donate` maps results to the parameters that they may replace."""
    donate = donate or {}
    arguments = [Buffer(param.type, Origin.ARGUMENT) for param in program.params]
    donated = {arguments[param] for param in donate.values()}

    def deliver(w: BlockWriter, results: Views) -> list[View]:
        def is_returnable(view: View) -> bool:
            if view.buffer.origin is Origin.ARGUMENT:
                return view.is_dense and view.buffer not in donated
            return view.is_whole and view.buffer.origin is Origin.COMPUTED

        delivered = []
        for view, value in zip(results, program.results):
            # A result that is only a view is copied out on that view's account.
            w.node = value.node if value.node and (value.node.op.is_view or isinstance(value.node.op, Iota)) else None
            delivered.append(view if is_returnable(view) else w.own(view))
        return delivered

    places = {result: fresh(result.type) for result in program.results}
    w, results = _Scheduler(machine, fuse).lower(
        program, [whole(buffer) for buffer in arguments], places, set(), deliver
    )
    replaced = {results[result].buffer: arguments[param] for result, param in donate.items()}
    return Schedule(arguments, _Scheduler(machine, fuse).finish(w, results, replaced, after_faults=True))


@dataclass
class _Scheduler:
    machine: Machine
    fuse: bool
    may_fail: bool = True  # tiles run in a kernel, which cannot

    def lower(
        self,
        region: Region,
        arguments: Views,
        places: Mapping[Value, View],
        symbols: set[dims.Symbol],
        deliver: Callable[[BlockWriter, Views], list[View]],
    ) -> tuple[BlockWriter, list[View]]:
        w = BlockWriter(plan_places(region, places, self.machine), symbols | _symbols_of(region.params))
        views = {param: view.written_by() for param, view in zip(region.params, arguments, strict=True)}
        limits, early = Limits(), rows_read_early(region)
        for node in region.nodes:
            w.node, inputs = node, [views[value] for value in node.inputs]
            for check in limits.checks(node, w.symbols) if self.may_fail else ():
                w.add_barrier(check)
            if isinstance(node.op, Cond):
                outputs = self._branch(node.op, w, node, inputs)
            elif isinstance(node.op, Loop):
                outputs = self._repeat(node.op, w, node, inputs)
            elif isinstance(node.op, Tiled):
                outputs = self._tiles(node.op, w, node, inputs)
            else:
                outputs = lower(node.op, w, node, inputs)
            if node in early:
                outputs = [w.copy(outputs[0], fresh(outputs[0].type), alone=True)]
            views.update(zip(node.outputs, outputs, strict=True))
            w.symbols |= _symbols_of(node.outputs)
        w.node = None
        return w, deliver(w, [views[value] for value in region.results])

    def finish(
        self, w: BlockWriter, results: list[View], replaced: Mapping[Buffer, Buffer], after_faults: bool = False
    ) -> Block:
        for view in results:
            mark_escaping(view)
        steps = without_dead(w.steps, results)
        if self.fuse:
            steps = group(add_products(steps, results), self.machine)
            recompute_cheap_values(steps)
            steps = attach_epilogues(without_dead(steps, results), results)
        return Block(order(steps, replaced, after_faults), results)

    def _branch(self, op: Cond, w: BlockWriter, node: Node, inputs: Views) -> Views:
        step = Branch(node, inputs, [w.destination(out) for out in node.outputs])
        for region in op.regions:
            targets = [
                out if out.shape == result.shape else whole(Buffer(result.type, home=out.buffer))
                for result, out in zip(region.results, step.outputs)
            ]
            step.blocks.append(self._into(region, inputs[1:], targets, w.symbols))
        w.add_barrier(step)
        return [view.written_by(step) for view in step.outputs]

    def _repeat(self, op: Loop, w: BlockWriter, node: Node, inputs: Views) -> Views:
        step, body = LoopStep(node, dims.fresh()), op.body
        initial, scanned, captures = op.split(inputs)
        extent, *outputs = node.outputs
        if op.length is not None:
            w.require([op.length], "a loop cannot have a negative length:", (op.length,))
        for first, param, result, last in zip(initial, body.params[1:], body.results, outputs):
            current = Buffer(param.type)
            following = current if result is param else Buffer(result.type)
            step.carries.append(
                Carry(Buffer(first.type, home=current), current, following, Buffer(last.type, home=current))
            )
            step.inputs.append(_hand_over(w, first, whole(step.carries[-1].initial)))
        scanned = [w.strided(x) for x in scanned]
        captures = packed_captures(w, op, captures, self.machine)
        step.inputs += [*scanned, *captures]

        targets: list[View | None] = [whole(carry.following) for carry in step.carries]
        stacks = []
        for result, out in zip(body.results[op.carries :], outputs[op.carries :]):
            stack, target = _stack(w, step, result, out)
            stacks.append(stack)
            targets.append(target)

        def deliver(inner: BlockWriter, results: Views) -> list[View]:
            pairs = zip(results, targets)
            # A carry that passes to another cannot move for free, and a copy can at least join a kernel.
            currents = {carry.current for carry in step.carries}
            return [
                inner.dense(view)
                if target is None
                else (inner.copy(view, target) if view.buffer in currents else _hand_over(inner, view, target))
                for view, target in pairs
            ]

        arguments = [counting((), INT64, step.index), *(whole(carry.current) for carry in step.carries)]
        arguments += [*(x.at(0, step.index) for x in scanned), *captures]
        places = {result: target for result, target in reversed(list(zip(body.results, targets))) if target}
        inner, results = self.lower(body, arguments, places, w.symbols | dims.symbols([step.index]), deliver)
        step.blocks = [self.finish(inner, results, {carry.following: carry.current for carry in step.carries})]
        rows = zip(results[op.carries :], stacks, targets[op.carries :])
        step.ragged = [(row, stack.buffer) for row, stack, target in rows if target is None]
        finals = [whole(carry.final) for carry in step.carries]
        step.outputs = [*finals, *stacks]
        w.add_barrier(step)
        return [fresh(extent.type), *(view.written_by(step) for view in step.outputs)]

    def _tiles(self, op: Tiled, w: BlockWriter, node: Node, inputs: Views) -> Views:
        step = Tiles(node, op.count, op.tasks, dims.fresh(), dims.fresh())
        step.inputs = [view if axis is None else w.strided(view) for view, axis in zip(inputs, op.input_axes)]
        for out, axis in zip(node.outputs, op.output_axes):
            step.outputs.append(_zeros_for_tasks(w, out.type) if axis is None else w.strided_destination(out))
        sums = [view for view, axis in zip(step.outputs, op.output_axes) if axis is None]

        def parts(views: Views, axes: Sequence[int | None], values: Sequence[Value]) -> list[View]:
            start = step.index * op.size
            return [
                v if axis is None else v.part(axis, start, x.shape[axis]) for v, axis, x in zip(views, axes, values)
            ]

        so_far = [view.at(0, step.task).written_by() for view in sums]
        for body in op.regions:
            arguments = [*so_far, *parts(step.inputs, op.input_axes, body.params[len(sums) :])]
            # A sum is read only by the addition that replaces it, so that can work in place.
            targets = parts([*so_far, *step.outputs[len(sums) :]], op.output_axes, body.results)
            symbols = w.symbols | dims.symbols([step.index, step.task])
            step.blocks.append(
                _Scheduler(self.machine, self.fuse, may_fail=False)._into(body, arguments, targets, symbols)
            )
        step.inputs += sums
        w.add(step, [op.count])
        return [view.written_by(step) for view in step.outputs]

    def _into(self, region: Region, arguments: Views, targets: Views, symbols: set[dims.Symbol]) -> Block:
        def deliver(w: BlockWriter, results: Views) -> list[View]:
            return [w.copy(result, target) for result, target in zip(results, targets)]

        return self.finish(*self.lower(region, arguments, dict(zip(region.results, targets)), symbols, deliver), {})


def _zeros_for_tasks(w: BlockWriter, type: TensorType) -> View:
    """[tasks, ...], with no cache line in two tasks' parts."""
    tasks, *shape = type.shape
    size = dims.product(shape)
    room = type.with_shape((tasks, (size + 63) // 32 * 32))
    view = w.move(filled(room.shape, 0, type.dtype), fresh(room)).part(1, 0, size).reshaped(type.shape)
    assert view is not None
    return view


def _hand_over(w: BlockWriter, source: View, target: View) -> View:
    """Copy, in a way that is free if `source` is a whole buffer that nothing needs afterwards."""
    is_large = not isinstance(source.buffer.size, int) or source.buffer.size > 1
    return w.move(source, target) if is_large and source.is_whole and target.is_whole else w.copy(source, target)


def _stack(w: BlockWriter, step: LoopStep, row: Value, out: Value) -> tuple[View, View | None]:
    """Where a loop stacks an output, and where one trip writes its row: nowhere, if the rows change shape."""
    if row.shape != out.shape[1:]:
        return fresh(out.type), None
    if dims.symbols(out.shape) <= w.symbols:
        stack = w.strided_destination(out)
        return stack, stack.at(0, step.index)
    stack = fresh(out.type)
    so_far = Buffer(out.type.with_shape((step.index + 1, *row.shape)), home=stack.buffer)
    so_far.grows = True
    return stack, whole(so_far).at(0, step.index)


def _symbols_of(values: Sequence[Value]) -> set[dims.Symbol]:
    return dims.symbols(size for value in values for size in value.shape)
