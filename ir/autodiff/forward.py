"""The forward sweep. Tangents go the way that the values went, so nothing is stored and a loop stays one loop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.residuals import Recompute, Residual, effect_results
from jitgraph.ir.autodiff.reverse import gradients, watch
from jitgraph.ir.autodiff.tape import TapeOp, earliest, freed_error, runs_user_code, search
from jitgraph.ir.builder import context, grad_mode, located
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Grad, MultiOp, Tangents, VjpRequest
from jitgraph.ir.ops.checkpoint import checkpoint
from jitgraph.ir.ops.cond import Cond, cond
from jitgraph.ir.ops.loop import Loop, loop
from jitgraph.ir.ops.maybe import dense
from jitgraph.ir.ops.regions import RegionOp, used_symbols


def _is_inexact(value: Value) -> bool:
    return value.dtype.kind in "fc"


def needs_reverse_rules(path: Mapping[Node, Sequence[Value]]) -> bool:
    """Whether the derivative along `path` is defined by the user's Python, which speaks of gradients only."""
    return (
        runs_user_code(path)
        or any(value.grad_info.hooks for values in path.values() for value in values)
        or any(isinstance(node.op, TapeOp) and not node.op.can_push for node in path)
    )


def push(node: Node, outputs: Sequence[Value], tangents: Tangents) -> Tangents:
    """The tangents of `outputs`, results of `node`, given those of its operands."""
    op = node.op
    if node.frozen or not op.differentiable or not any(tangents) or not any(map(_is_inexact, outputs)):
        return [None] * len(outputs)
    if isinstance(op, RegionOp | TapeOp):
        found = op.push(node, tangents) if isinstance(op, TapeOp) else _push_regions(node, node.inputs, tangents)[1]
        return [(tangent := found[x.index]) and ops.reshape(tangent, x.shape) for x in outputs]
    if not isinstance(op, MultiOp) and (tangent := op.jvp(tangents, outputs[0], node.inputs)) is not NotImplemented:
        return [tangent]
    return transposed_vjp(node, outputs, tangents)


def transposed_vjp(node: Node, outputs: Sequence[Value], tangents: Tangents) -> Tangents:
    """A reverse rule is linear in the results' gradients, so its own gradient by those is the forward rule."""
    op, needs = node.op, [tangent is not None for tangent in tangents]
    flows = op.flow(needs, max(x.index for x in outputs) + 1)
    seeds = {x.index: watch(ops.ones_like(x)) for x in outputs if _is_inexact(x) and flows[x.index]}
    if not seeds:
        return [None] * len(outputs)
    grads: Sequence[Grad]
    with grad_mode(True):
        if isinstance(op, MultiOp):
            grads = op.backward(VjpRequest(node, dict(seeds), needs, (), {}))
        else:
            grads = op.vjp(seeds[outputs[0].index], outputs[0], node.inputs, needs)
        pairs = [(dense(grad), tangent) for grad, tangent in zip(grads, tangents) if grad is not None and tangent]
    found = dict(zip(seeds, gradients(pairs, list(seeds.values()))))
    return [None if (grad := found.get(x.index)) is None else dense(grad) for x in outputs]


class _Forward(Recompute):
    """Runs a region again, with a tangent beside each value that has one."""

    def __init__(self, stored: Mapping[Residual, Value] | None) -> None:
        super().__init__(stored)
        self.tangents: dict[Value, Value] = {}  # by the old value

    def pushed(self, region: Region, args: Sequence[Value], tangents: Tangents) -> tuple[list[Value], Tangents]:
        outer, self.tangents = self.tangents, {x: t for x, t in zip(region.params, tangents) if t is not None}
        try:
            return self.run(region, args), [self.tangents.get(x) for x in region.results]
        finally:
            self.tangents = outer

    def rerun(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        tangents = [None if node.frozen else self.tangents.get(x) for x in node.inputs]
        if not any(tangents):
            return super().rerun(node, inputs)
        if node.op.regions:
            outputs, found = self.regions(node, inputs, tangents)
        else:
            copy = Node(node.op.sized(self), inputs)
            copy.outputs = outputs = tuple(node.op.replay(inputs, self))
            for index, value in enumerate(outputs if len(outputs) > 1 else ()):
                value.index = index  # an eager result that is not on the tape has none
            found = push(copy, outputs, tangents)
        self.tangents.update((old, tangent) for old, tangent in zip(node.outputs, found) if tangent is not None)
        return outputs

    def regions(self, node: Node, inputs: Sequence[Value], tangents: Tangents) -> tuple[Sequence[Value], Tangents]:
        """The op once more, with further results, and further carries, for the tangents."""
        op = self.prepared(node)
        flows = op.flow([tangent is not None for tangent in tangents], len(node.outputs))
        moving = [out.index - op.first_result for out in node.outputs if flows[out.index] and _is_inexact(out)]

        def both(region: Region, args: Sequence[Value], tangents: Tangents) -> list[Value]:
            results, found = self.pushed(region, args, tangents)
            return [*results, *ops.or_zeros([found[i] for i in moving], [results[i] for i in moving])]

        if isinstance(op, Loop):
            results = self._loop(op, inputs, tangents, moving)
        elif isinstance(op, Cond):
            results = cond(
                inputs[0],
                lambda: both(op.then, inputs[1:], tangents[1:]),
                lambda: both(op.otherwise, inputs[1:], tangents[1:]),
            )
        else:
            results = checkpoint(lambda: both(op.regions[0], inputs, tangents))
        outputs, found = results[: len(node.outputs)], dict(zip(moving, results[len(node.outputs) :]))
        pairs = ((found.get(index), x) for index, x in enumerate(outputs, -op.first_result))
        return outputs, [tangent and ops.reshape(tangent, x.shape) for tangent, x in pairs]

    def _loop(self, op: Loop, inputs: Sequence[Value], tangents: Tangents, moving: Sequence[int]) -> Sequence[Value]:
        (carries, scanned, captures), (d_carries, d_scanned, d_captures) = op.split(inputs), op.split(tangents)
        carried, stacked = [i for i in moving if i < op.carries], [i for i in moving if i >= op.carries]
        length = None if op.length is None else self.size(op.length)

        def body(index: Value, state: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
            given, d_rows = dict(zip(carried, state[op.carries :])), iter(rows[op.scanned :])
            args = [index, *state[: op.carries], *rows[: op.scanned], *captures]
            along = [None, *map(given.get, range(op.carries)), *(d and next(d_rows) for d in d_scanned), *d_captures]
            results, found = self.pushed(op.body, args, along)
            dense = ops.or_zeros(found, results)
            return [
                *results[: op.carries],
                *(dense[i] for i in carried),
                *results[op.carries :],
                *(dense[i] for i in stacked),
            ]

        initial = [*carries, *(ops.or_zeros(d_carries, carries)[i] for i in carried)]
        types = op.carried_types(self)
        types += [types[i] for i in carried]
        extent, *results = loop(body, initial, [*scanned, *filter(None, d_scanned)], length, op.reverse, op.role, types)
        if context.builder is None and extent.shape[0] == 0:
            empty = op.replay(inputs, self)[1 + op.carries :]
            results += [*empty, *(empty[i - op.carries] for i in stacked)]
        end = len(initial) + len(op.body.results) - op.carries
        return [
            extent,
            *results[: op.carries],
            *results[len(initial) : end],
            *results[op.carries : len(initial)],
            *results[end:],
        ]


def push_region(
    region: Region, args: Sequence[Value], tangents: Tangents, stored: Mapping[Residual, Value] | None = None
) -> tuple[list[Value], Tangents]:
    """The results of `region` and their tangents. The results of its effects must be `stored`."""
    return _Forward(stored).pushed(region, args, tangents)


def _push_regions(node: Node, inputs: Sequence[Value], tangents: Tangents) -> tuple[Sequence[Value], Tangents]:
    effects = effect_results(Region([], [node], []))
    replay = _Forward({key: key for key in effects if isinstance(key, Value)})
    replay.sizes = {symbol: dims.of(symbol) for symbol in used_symbols(node)}
    return replay.regions(node, inputs, tangents)


def pushforward(seeds: Mapping[Value, Value], outputs: Sequence[Value]) -> tuple[list[Value], Tangents]:
    """`outputs`, which were computed on the tape from the seeded values, and their tangents.

    A branch or loop runs again to carry its tangents. What follows from it is computed from that second run, and is
    given in place of `outputs`, so that the first is dead code.
    """
    tangents, copies = dict(seeds), dict[Value, Value]()
    produced = search([x for x in outputs if x.requires_grad], earliest(seeds), lambda value: value not in seeds)
    for node in sorted(produced, key=lambda node: node.order):
        if node.released and not node.op.regions:
            raise freed_error()
        if isinstance(node.op, TapeOp):
            node.op.check_kept(node, [value.index for value in produced[node]])
        given, inputs = [tangents.get(x) for x in node.inputs], [copies.get(x, x) for x in node.inputs]
        if not any(given):
            continue
        with located(node.location):
            olds = node.outputs or produced[node]
            if node.op.regions:
                news, found = _push_regions(node, inputs, given)
                olds = node.outputs  # it has more, if it has effects
                news = [ops.reshape(new, old.shape) for new, old in zip(news, olds)]
                found = [tangent and ops.reshape(tangent, old.shape) for tangent, old in zip(found, olds)]
            elif inputs == list(node.inputs) or node.op.has_effect:
                news, found = olds, push(node, olds, given)
            else:
                copy = Node(node.op, inputs)
                copy.outputs = news = tuple(node.op.apply(*inputs))
                found = push(copy, news, given)
        copies.update((old, new) for old, new in zip(olds, news) if new is not old)
        tangents.update((old, tangent) for old, tangent in zip(olds, found) if tangent is not None and old not in seeds)
    return [ops.overlay(x, copies[x]) if x in copies else x for x in outputs], [tangents.get(x) for x in outputs]
