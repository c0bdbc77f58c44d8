"""The gradient of a loop: another loop, run the other way over the first one's history.

The history is ordinary stacked results of the forward loop, so gradients of any order follow.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from jitgraph.ir import dims
from jitgraph.ir.builder import Builder, attach_outputs, context
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Grad, Maybe, Step
from jitgraph.ir.ops.cond import Recompute, inner_symbols, pack, retyped, worth_storing
from jitgraph.ir.ops.loop import Loop, loop
from jitgraph.ir.ops.shape import crop
from jitgraph.ir.ops.source import BindDim, dim_value
from jitgraph.ir.sweep import accumulate, dense, guarded, presence, pullback
from jitgraph.ir.types import CompileError


def _history(node: Node, values: Sequence[Value], added: Sequence[Node]) -> list[Value]:
    """Make the forward loop stack `values` of its body too, in place, so that it still runs once."""
    op = node.op
    assert isinstance(op, Loop)
    missing = [value for value in dict.fromkeys(values) if value not in op.body.results[op.carries :]]
    body = Region(op.body.params, [*op.body.nodes, *added], [*op.body.results, *missing])
    node.op = extended = dataclasses.replace(op, body=body)
    types = list(extended.result_types([value.type for value in node.inputs]))
    types[1 + op.carries :] = extended.stacked_types(node.outputs[0].shape[0])
    # Padded sizes that are equal inside the body share a symbol, which the older outputs already bind.
    older = {new: old for type, out in zip(types, node.outputs) for new, old in zip(type.shape, out.shape)}
    attach_outputs(
        node, [t.with_shape(older.get(size, size) for size in t.shape) for t in types], node.outputs[0].depth
    )
    return [node.outputs[1 + body.results.index(value, op.carries)] for value in values]


class _ReverseLoop:
    """Its carries are a (value, present) pair for each active carry, then one for each capture's running sum."""

    def __init__(self, op: Loop, step: Step) -> None:
        self.op, self.step = op, step
        self.active = op.active_params(step.needs)
        self.carried, self.scanned, self.captured = (
            [index for index in group if self.active[1 + index]] for group in op.split(range(len(step.needs)))
        )
        self.stacked_grads = {index - 1: grad for index, grad in step.grads.items() if index > op.carries}
        incoming = {index: step.grads.get(1 + index) for index in self.carried}
        # What is known of each carry's gradient over all trips; `body` weakens it until it holds.
        self.possible = {index for index, grad in incoming.items() if grad is not None}
        self.certain = {index for index, grad in incoming.items() if isinstance(grad, Value)}
        self.per_trip: list[Grad] = []

        self.varying = sorted(op.varying(), key=lambda symbol: symbol.number)
        self.stored = worth_storing(op.body, op.varying() | inner_symbols(op.body))

    def emit(self) -> list[Grad]:
        op, node = self.op, self.step.node
        with Builder() as measuring:
            sizes = [dim_value(dims.of(symbol)) for symbol in self.varying]
        history = _history(node, [*sizes, *op.body.params[1 : 1 + op.carries], *self.stored], measuring.nodes)
        values = [grad.value if isinstance(grad, Maybe) else grad for grad in self.stacked_grads.values()]
        scanned = [*history, *op.split(node.inputs)[1], *values]
        pairs = [pack(self.step.grads.get(1 + index), node.outputs[1 + index]) for index in self.carried]
        pairs += [pack(None, node.inputs[index]) for index in self.captured]
        trips = node.outputs[0].shape[0]
        while True:
            assumed = set(self.possible), set(self.certain)
            results = loop(self.body, [value for pair in pairs for value in pair], scanned, trips, not op.reverse)
            if assumed == (self.possible, self.certain):
                return self.unpack(results[1:], dims.at_most(1, trips))

    def body(self, index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
        op, inputs, remaining = self.op, self.step.node.inputs, iter(rows)
        sizes = {symbol: BindDim()(next(remaining)).shape[0] for symbol in self.varying}
        shapes = [tuple(dims.substitute(size, sizes) for size in x.shape) for x in op.body.params[1 : 1 + op.carries]]
        args = [index, *(crop(next(remaining), shape) for shape in shapes)]
        stored = [next(remaining) for _ in self.stored]
        args += [*(next(remaining) for _ in range(op.scanned)), *op.split(inputs)[2]]
        pairs = list(zip(carries[::2], carries[1::2]))

        def seeds(results: Sequence[Value]) -> list[Grad]:
            grads: list[Grad] = [None] * len(results)
            for carry, (value, present) in zip(self.carried, pairs):
                if carry in self.possible:
                    grads[carry] = retyped(guarded(value, None if carry in self.certain else present), results[carry])
            for (output, grad), row in zip(self.stacked_grads.items(), remaining):
                flag = grad.present if isinstance(grad, Maybe) else None
                grads[output] = guarded(crop(row, results[output].shape), flag)
            return grads

        replay = Recompute()
        self.per_trip = grads = pullback(lambda args: replay.run(op.body, args), args, self.active, seeds)[1:]
        self.possible |= {carry for carry in self.carried if grads[carry] is not None}
        self.certain &= {carry for carry in self.carried if isinstance(grads[carry], Value)}

        results = [value for carry in self.carried for value in pack(grads[carry], args[1 + carry])]
        for capture, (total, seen) in zip(self.captured, pairs[len(self.carried) :]):
            grad = grads[capture]
            results += [total, seen] if grad is None else [dense(accumulate(total, dense(grad))), seen | presence(grad)]
        results += [dense(grad) for scan in self.scanned if (grad := grads[scan]) is not None]
        assert context.builder is not None
        context.builder.substitute({replay.copies[value]: row for value, row in zip(self.stored, stored)})
        return results

    def unpack(self, results: Sequence[Value], runs: bool) -> list[Grad]:
        inputs, remaining = self.step.node.inputs, iter(results)
        grads: list[Grad] = [None] * len(inputs)
        for carry in self.carried:
            value, present = next(remaining), next(remaining)
            certain = carry in self.certain or (runs and isinstance(self.per_trip[carry], Value))
            if carry in self.possible:
                grads[carry] = retyped(guarded(value, None if certain else present), inputs[carry])
        for capture in self.captured:
            value, present = next(remaining), next(remaining)
            if self.per_trip[capture] is not None:
                grads[capture] = guarded(value, None if runs and isinstance(self.per_trip[capture], Value) else present)
        for scan in self.scanned:
            if self.per_trip[scan] is not None:
                grads[scan] = next(remaining)
        return grads


def loop_gradient(op: Loop, step: Step) -> list[Grad]:
    if step.taps:
        raise CompileError(
            f"{step.node.location}: this gradient is taken with respect to one result of a loop, and another result "
            "is computed from it inside the loop. Take the gradient inside the loop, or compute that result after it."
        )
    return _ReverseLoop(op, step).emit()
