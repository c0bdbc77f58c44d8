"""The gradients of the ops with regions. That of a branch is a branch, and that of a loop a loop run the other way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.checkpoint import keep_history
from jitgraph.ir.autodiff.residuals import Recompute, Residual, keep_residuals, residuals_of
from jitgraph.ir.autodiff.reverse import REGION_RULES, pullback
from jitgraph.ir.autodiff.tables import table_uses
from jitgraph.ir.builder import Builder, context, setting
from jitgraph.ir.graph import Node, Region, Value, scalar
from jitgraph.ir.op import Grad, Maybe, VjpRequest
from jitgraph.ir.ops.checkpoint import Checkpoint
from jitgraph.ir.ops.cond import Cond, close_cond
from jitgraph.ir.ops.items import all_read, is_all_read
from jitgraph.ir.ops.loop import Loop, loop
from jitgraph.ir.ops.maybe import dense, guarded, pack, presence, retyped
from jitgraph.ir.ops.regions import RegionOp, union
from jitgraph.ir.types import BOOL, CompileError


class _Unwatched(Recompute):
    """Leaves out the copies that earlier sweeps made of the parameters, which would each collect a gradient apart."""

    def __init__(self, stored: Mapping[Residual, Value], region: Region) -> None:
        super().__init__(stored)
        self._params, self._results = set(region.params), set(region.results)

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if node.op is ops.identity and node.inputs[0] in self._params and not node.frozen:
            if (out := node.outputs[0]) not in self._results and not out.grad_info.hooks:
                self._params.add(out)
                return inputs
        return super().visit(node, inputs)


def pull_region(
    region: Region,
    args: Sequence[Value],
    needs: Sequence[bool],
    seeds: Callable[[Sequence[Value]], Iterable[Grad]],
    stored: Mapping[Residual, Value],
    taps: Sequence[int] = (),
    totals: Sequence[Grad] = (),
) -> list[Grad]:
    """`pullback` through a traced region, reading what is `stored` rather than computing it again."""
    builder, replay = context.builder, _Unwatched(stored, region)
    assert builder is not None
    start = len(builder.nodes)
    with setting(in_region_gradient=True):
        grads = pullback(lambda args: replay.run(region, args), args, needs, seeds, taps, totals)
    builder.substitute(replay.stand_ins, start)
    return grads


def seeded_by(grads: Mapping[int, Value | Maybe]) -> Callable[[Sequence[Value]], list[Grad]]:
    return lambda results: [retyped(grads.get(index), result) for index, result in enumerate(results)]


def _reads_rows(op: RegionOp, operand: int) -> bool:
    """Whether this operand is a table, whose gradient is therefore best added to in place."""
    place = operand - op.first_operand + op.first_param
    uses = [table_uses(region, region.params[place]) for region in op.regions]
    return None not in uses and any(found.is_read for found in uses if found)


def _needs(request: VjpRequest, first: int) -> list[bool]:
    """A tapped result is differentiable only if what it is computed from is."""
    pairs = zip(request.node.inputs[first:], request.needs[first:])
    return [need or bool(request.taps and arg.requires_grad) for arg, need in pairs]


def _totals(op: RegionOp, request: VjpRequest) -> list[Grad]:
    """Take over the gradients so far of the operands that are tables."""
    return [
        request.totals.pop(x) if need and x in request.totals and _reads_rows(op, index) else None
        for index, (x, need) in enumerate(zip(request.node.inputs, request.needs))
        if index >= op.first_operand
    ]


def _cond_gradient(op: Cond, request: VjpRequest) -> Sequence[Grad]:
    node = request.node
    test, *args = node.inputs
    primals, totals = [*args, *(node.outputs[tap] for tap in request.taps)], _totals(op, request)
    keep_residuals(node)
    builders, sides = (Builder(), Builder()), []
    for builder, region, stored in zip(builders, node.op.regions, residuals_of(node)):
        with builder:
            try:
                grads = pull_region(
                    region, args, _needs(request, 1), seeded_by(request.grads), stored, request.taps, totals
                )
            except ValueError as error:  # an op has no derivative, which eager code meets only if it takes this side
                if type(error) is not ValueError:
                    raise
                ops.check(scalar(False, BOOL), ValueError, str(error))
                grads = [None] * len(primals)
            sides.append(list(map(retyped, grads, primals)))
    possible = [a is not None or b is not None for a, b in zip(*sides)]
    certain = [isinstance(a, Value) and isinstance(b, Value) for a, b in zip(*sides)]
    packed = []
    for builder, side in zip(builders, sides):
        with builder:
            packed.append([v for grad, x, keep in zip(side, primals, possible) if keep for v in pack(grad, x)])
    results = iter(close_cond(test, builders[0], packed[0], builders[1], packed[1]))
    grads = [None]
    for keep, always in zip(possible, certain):
        value, present = (next(results), next(results)) if keep else (None, None)
        grads.append(guarded(value, None if always else present, zeroed=True))
    return grads


def _checkpoint_gradient(op: Checkpoint, request: VjpRequest) -> Sequence[Grad]:
    node, totals = request.node, _totals(op, request)
    keep_residuals(node)
    (body,), (stored,) = node.op.regions, residuals_of(node)
    args = [ops.opaque(x) if x.rank and x.dtype.kind in "fc" else x for x in node.inputs]
    grads = pull_region(body, args, _needs(request, 0), seeded_by(request.grads), stored, request.taps, totals)
    return list(map(retyped, grads, [*node.inputs, *(node.outputs[tap] for tap in request.taps)]))


def _loop_gradient(op: Loop, request: VjpRequest) -> Sequence[Grad]:
    node = request.node
    if request.taps:
        raise CompileError(
            f"{node.location}: this gradient is taken with respect to one result of a loop, and another result "
            "is computed from it inside the loop. Take the gradient inside the loop, or compute that result after it."
        )
    keep_history(node)
    if isinstance(node.op, Checkpoint):
        return _checkpoint_gradient(node.op, request)
    assert isinstance(node.op, Loop)
    return _ReverseLoop(node.op, request).emit()


def _value(grad: Value | Maybe) -> Value:
    return grad.value if isinstance(grad, Maybe) else grad


class _ReverseLoop:
    """Its carries are a (value, present) pair for each active carry, then one for each capture's running sum."""

    def __init__(self, op: Loop, request: VjpRequest) -> None:
        self.op, self.request, self.node = op, request, request.node
        self.active = op.active_params(request.needs)
        self.carried, self.scanned, self.captured = (
            [index for index in group if self.active[1 + index]] for group in op.split(range(len(request.needs)))
        )
        self.tables = [index for index in self.captured if _reads_rows(op, index)]
        self.stacked_grads = {index - 1: grad for index, grad in request.grads.items() if index > op.carries}
        (self.history,) = residuals_of(self.node)
        self.per_trip: list[Grad] = []
        # What is known of each carry's gradient over all trips; `body` weakens it if it does not hold.
        self.possible, self.certain = self._foresee()

    def _foresee(self) -> tuple[set[int], set[int]]:
        """Finding these out by tracing the body again would take time exponential in the nesting of loops."""
        grads = {index - 1: grad for index, grad in self.request.grads.items()}
        may, must = self.op.body.sources(), self.op.body.sources(surely=True)

        def reached(sources: Sequence[int], results: Iterable[int]) -> set[int]:
            mask = union(sources[result] for result in results)
            return {carry for carry in self.carried if mask >> 1 + carry & 1}

        possible, certain = set(grads), {result for result, grad in grads.items() if isinstance(grad, Value)}
        while more := reached(may, possible) - possible:
            possible |= more
        while fewer := certain.intersection(self.carried) - reached(must, certain):
            certain -= fewer
        return possible.intersection(self.carried), certain.intersection(self.carried)

    def emit(self) -> list[Grad]:
        op, node, trips = self.op, self.node, self.node.outputs[0].shape[0]
        values = map(_value, self.stacked_grads.values())
        history = [ops.slice_axis(stack, 0, 0, trips) for stack in self.history.values()]
        scanned = [*history, *op.split(node.inputs)[1], *values]
        totals = {index: self.request.totals.pop(node.inputs[index], None) for index in self.tables}
        pairs = [pack(self.request.grads.get(1 + index), node.outputs[1 + index]) for index in self.carried]
        pairs += [pack(totals.get(index), node.inputs[index]) for index in self.captured]
        carries, role = [value for pair in pairs for value in pair], op.role or "segment"
        while True:
            assumed = set(self.possible), set(self.certain)
            results = loop(self.body, carries, scanned, trips, not op.reverse, role)
            if assumed == (self.possible, self.certain):
                return self.unpack(results[1:], dims.at_most(1, trips), totals)

    def body(self, index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
        op, inputs, remaining = self.op, self.node.inputs, iter(rows)
        stored = {key: next(remaining) for key in self.history}
        sizes = {symbol: ops.BindDim()(stored[dims.of(symbol)]).shape[0] for symbol in self._varying()}
        args = [index]
        for param in op.body.params[1 : 1 + op.carries]:
            args.append(ops.crop(stored[param], tuple(dims.substitute(size, sizes) for size in param.shape)))
        args += [*(next(remaining) for _ in range(op.scanned)), *op.split(inputs)[2]]
        pairs = list(zip(carries[::2], carries[1::2]))
        sums = {capture: Maybe(*pair, zeroed=True) for capture, pair in zip(self.captured, pairs[len(self.carried) :])}

        def seeds(results: Sequence[Value]) -> list[Grad]:
            grads: list[Grad] = [None] * len(results)
            for carry, (value, present) in zip(self.carried, pairs):
                if carry in self.possible:
                    grad = guarded(value, None if carry in self.certain else present, zeroed=True)
                    grads[carry] = retyped(grad, results[carry])
            for (output, stacked), row in zip(self.stacked_grads.items(), remaining):
                result = results[output]
                row = all_read(result) if is_all_read(_value(stacked)) else ops.crop(row, result.shape)
                grads[output] = stacked._replace(value=row) if isinstance(stacked, Maybe) else row
            return grads

        totals = [None, *(sums[operand] if operand in self.tables else None for operand in range(len(inputs)))]
        grads = pull_region(op.body, args, self.active, seeds, stored, (), totals)[1:]
        self.per_trip = grads = [None if grad is total else grad for grad, total in zip(grads, totals[1:])]
        self.possible |= {carry for carry in self.carried if grads[carry] is not None}
        self.certain &= {carry for carry in self.carried if isinstance(grads[carry], Value)}

        results = [value for carry in self.carried for value in pack(grads[carry], args[1 + carry])]
        for capture, (total, seen, _) in sums.items():
            if (grad := grads[capture]) is None:
                results += total, seen
            elif capture in self.tables:
                results += pack(grad, total)
            else:
                results += (
                    total | dense(grad) if total.dtype.kind == "b" else total + dense(grad),
                    seen | presence(grad),
                )
        return results + [dense(grad) for scan in self.scanned if (grad := grads[scan]) is not None]

    def _varying(self) -> list[dims.Symbol]:
        return dims.in_order(self.op.varying(self.node.inputs))

    def unpack(self, results: Sequence[Value], runs: bool, totals: Mapping[int, Grad]) -> list[Grad]:
        inputs, remaining = self.node.inputs, iter(results)
        grads: list[Grad] = [None] * len(inputs)
        for carry in self.carried:
            value, present = next(remaining), next(remaining)
            certain = carry in self.certain or (runs and isinstance(self.per_trip[carry], Value))
            if carry in self.possible:
                grads[carry] = retyped(guarded(value, None if certain else present, zeroed=True), inputs[carry])
        for capture in self.captured:
            value, present, before = next(remaining), next(remaining), totals.get(capture)
            certain = isinstance(before, Value) or (runs and isinstance(self.per_trip[capture], Value))
            grads[capture] = (
                before if self.per_trip[capture] is None else guarded(value, None if certain else present, True)
            )
        for scan in self.scanned:
            if self.per_trip[scan] is not None:
                grads[scan] = next(remaining)
        return grads


REGION_RULES.update({Cond: _cond_gradient, Loop: _loop_gradient, Checkpoint: _checkpoint_gradient})
