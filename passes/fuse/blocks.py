"""Schedule a region: lower its nodes, fuse the kernels and order the steps. Branches and loops recurse."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from jitgraph.ir import dims
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops.cond import Cond
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.types import INT64
from jitgraph.passes.fuse.epilogues import add_products, attach_epilogues
from jitgraph.passes.fuse.grouping import group
from jitgraph.passes.fuse.lower import Views, lower
from jitgraph.passes.fuse.ordering import order, without_dead
from jitgraph.passes.fuse.placement import plan_places
from jitgraph.passes.fuse.recompute import recompute_cheap_values
from jitgraph.passes.fuse.steps import Block, Branch, Carry, Repeat, Schedule
from jitgraph.passes.fuse.views import Buffer, Origin, View, fresh, whole
from jitgraph.passes.fuse.writer import BlockWriter, counting, mark_escaping


def schedule(program: Region, donate: Mapping[int, int] | None = None, fuse: bool = True) -> Schedule:
    """The steps that run a program of primitives. `donate` maps results to the parameters that they may replace."""
    donate = donate or {}
    arguments = [Buffer(param.type, Origin.ARGUMENT) for param in program.params]
    donated = {arguments[param] for param in donate.values()}

    def deliver(w: BlockWriter, results: Views) -> list[View]:
        def is_returnable(view: View) -> bool:
            if view.buffer.origin is Origin.ARGUMENT:
                return view.is_dense and view.buffer not in donated
            return view.is_whole and view.buffer.origin is Origin.COMPUTED

        return [view if is_returnable(view) else w.own(view) for view in results]

    places = {result: fresh(result.type) for result in program.results}
    w, results = _Scheduler(fuse).lower(program, [whole(buffer) for buffer in arguments], places, set(), deliver)
    replaced = {results[result].buffer: arguments[param] for result, param in donate.items()}
    return Schedule(arguments, _Scheduler(fuse).finish(w, results, replaced, after_faults=True))


@dataclass
class _Scheduler:
    fuse: bool

    def lower(
        self,
        region: Region,
        arguments: Views,
        places: Mapping[Value, View],
        symbols: set[dims.Symbol],
        deliver: Callable[[BlockWriter, Views], list[View]],
    ) -> tuple[BlockWriter, list[View]]:
        w = BlockWriter(plan_places(region, places), symbols | _symbols_of(region.params))
        views = {param: view.written_by() for param, view in zip(region.params, arguments, strict=True)}
        for node in region.nodes:
            w.node, inputs = node, [views[value] for value in node.inputs]
            if isinstance(node.op, Cond):
                outputs = self._branch(node.op, w, node, inputs)
            elif isinstance(node.op, Loop):
                outputs = self._repeat(node.op, w, node, inputs)
            else:
                outputs = lower(node.op, w, node, inputs)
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
            steps = group(add_products(steps, results))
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

            def deliver(inner: BlockWriter, results: Views, targets: Views = targets) -> list[View]:
                return [inner.copy(result, target) for result, target in zip(results, targets)]

            places = dict(zip(region.results, targets))
            step.blocks.append(self.finish(*self.lower(region, inputs[1:], places, w.symbols, deliver), {}))
        w.add_barrier(step)
        return [view.written_by(step) for view in step.outputs]

    def _repeat(self, op: Loop, w: BlockWriter, node: Node, inputs: Views) -> Views:
        step, body = Repeat(node, dims.fresh()), op.body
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
        step.inputs += [*scanned, *captures]

        targets: list[View | None] = [whole(carry.following) for carry in step.carries]
        stacks = []
        for result, out in zip(body.results[op.carries :], outputs[op.carries :]):
            stack, target = _stack(w, step, result, out)
            stacks.append(stack)
            targets.append(target)

        def deliver(inner: BlockWriter, results: Views) -> list[View]:
            pairs = zip(results, targets)
            return [inner.dense(view) if target is None else _hand_over(inner, view, target) for view, target in pairs]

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


def _hand_over(w: BlockWriter, source: View, target: View) -> View:
    """Copy, in a way that is free if `source` is a whole buffer that nothing needs afterwards."""
    is_large = not isinstance(source.buffer.size, int) or source.buffer.size > 1
    return w.move(source, target) if is_large and source.is_whole and target.is_whole else w.copy(source, target)


def _stack(w: BlockWriter, step: Repeat, row: Value, out: Value) -> tuple[View, View | None]:
    """Where a loop stacks an output, and where one trip writes its row: nowhere, if the rows change shape."""
    if row.shape != out.shape[1:]:
        return fresh(out.type), None
    if dims.symbols(out.shape) <= w.symbols:
        stack = w.destination(out)
        stack = stack if stack.is_strided else fresh(out.type)
        return stack, stack.at(0, step.index)
    stack = fresh(out.type)
    so_far = Buffer(out.type.with_shape((step.index + 1, *row.shape)), home=stack.buffer)
    so_far.grows = True
    return stack, whole(so_far).at(0, step.index)


def _symbols_of(values: Sequence[Value]) -> set[dims.Symbol]:
    return dims.symbols(size for value in values for size in value.shape)
