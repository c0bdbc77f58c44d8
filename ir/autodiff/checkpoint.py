"""Keeping a loop's history small. Before its gradient is taken, a long loop becomes a loop over segments.

The outer loop stores its carries, and its gradient runs each segment again: about the root of n states for n trips,
for one more forward run. Both are ordinary loops, so any order follows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.residuals import carried_tables, exported, keep_residuals, worth_storing
from jitgraph.ir.builder import Builder, apart, extend
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.growth import Preallocate, growing_carries
from jitgraph.ir.ops.checkpoint import Checkpoint
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.ops.regions import used_symbols
from jitgraph.ir.replay import Replay
from jitgraph.ir.trips import Progress, Trips, bytes_of, history_budget, square_root, stacks_evenly

_LONGEST_ASSUMED = 1 << 18  # trips, for a loop whose length only a run knows
_LEAST_GAIN = 4  # the history must be this many times what the loop stacks anyway, or what each segment would keep


def keep_history(node: Node) -> None:
    """Make a loop hand out what its gradient reads. It becomes a `Checkpoint` around other loops where that is less."""
    op = node.op
    assert isinstance(op, Loop)
    has_history = not exported(op)[0].keys().isdisjoint(op.body.params)
    # A hook may hold tensors of the body, and could not follow them into a copy.
    if has_history or any(out.grad_info.hooks for inner in op.body.walk() for out in inner.outputs):
        return keep_residuals(node)
    if growing_carries(node):
        body = _rebuilt(node, Preallocate(), lambda replay, inputs: replay.visit(node, inputs))
    elif (trip_bytes := _worth_saving(op, node)) is not None:
        body = _rebuilt(node, Replay(), lambda replay, inputs: _in_segments(Trips(node, inputs, replay), trip_bytes))
    else:
        return keep_residuals(node)
    loops = [inner for inner in body.nodes if isinstance(inner.op, Loop)]
    for inner in loops:
        keep_history(inner)
    extend(node, Checkpoint(body))
    keep_residuals(node, nested=loops)


def _bytes(values: Sequence[Value]) -> int:
    return dims.estimate(bytes_of(values))


def _worth_saving(op: Loop, node: Node) -> int | None:
    """The bytes of history that each trip adds, if the loop should run in segments."""
    if op.role or not stacks_evenly(node):
        return None
    tables, carries = carried_tables(op), op.body.params[1 : 1 + op.carries]
    trip_bytes = _bytes([*(x for x in carries if x not in tables), *worth_storing(op.body, set())])
    kept_anyway = _bytes(op.body.results[op.carries :]) + _bytes(op.split(op.body.params[1:])[1])
    read_tables = _bytes([x for x, uses in tables.items() if uses.is_read])
    trips = min(dims.bounds(op.length)[1], _LONGEST_ASSUMED) if isinstance(op.length, dims.SymDim) else op.length
    is_long = (_LONGEST_ASSUMED if trips is None else trips) * trip_bytes > history_budget()
    is_worth_it = trip_bytes > _LEAST_GAIN * kept_anyway and read_tables <= _LEAST_GAIN * trip_bytes
    return trip_bytes if is_long and is_worth_it else None


def _in_segments(trips: Trips, trip_bytes: int) -> list[Value]:
    length = trips.length
    if isinstance(length, int):
        return trips.in_segments(trips.initial, 0, length, square_root(length), "segment").results()
    # A run may well be short. Its first trips therefore keep their history, and need not run twice.
    few: dims.Dim = history_budget() // 2 // trip_bytes + 1
    if not all(x.type.is_static for x in trips.initial):
        few = _fitting(trips.initial, dims.estimate(few))
    if length is None:
        head = trips.run(trips.initial, 0, few, "segment")
        return trips.until_done(head, lambda done: square_root(2 * done.trips), "segment").results()
    few = dims.minimum(length, few)
    many = dims.maximum(length - few, 0)
    head = trips.run(trips.initial, many if trips.op.reverse else 0, few, "segment")
    rest = trips.in_segments(head.carries, 0 if trips.op.reverse else few, many, square_root(many), "segment")
    pairs = zip(rest.stacked, head.stacked) if trips.op.reverse else zip(head.stacked, rest.stacked)
    return Progress(length, rest.carries, [ops.concat(pair, 0) for pair in pairs]).results()


def _fitting(carries: Sequence[Value], assumed: int) -> dims.Dim:
    """`assumed` trips, corrected for the sizes that the carries really have."""
    size = sum(x.type.size for x in carries)
    return ops.as_dim(ops.dim_value(assumed * dims.estimate(size) // (size + 1))) + 1


def _rebuilt(node: Node, replay: Replay, emit: Callable[[Replay, Sequence[Value]], Sequence[Value]]) -> Region:
    """A region from the operands of `node` to what `emit` gives for its results, which bind the sizes that those do."""
    outer = used_symbols(node)
    replay.sizes = {symbol: dims.of(symbol) for symbol in outer}
    with apart(node.location), Builder() as builder:
        results, bound = emit(replay, [builder.param(x.type, x.name) for x in node.inputs]), dict[dims.Dim, dims.Dim]()
        for old, new in zip(node.outputs, results):
            for size, actual in zip(old.shape, new.shape):
                if size not in bound:
                    is_own = not dims.symbols([size]) <= outer
                    bound[size] = ops.BindDim()(ops.dim_value(actual)).shape[0] if is_own else size
        return builder.close(
            [ops.reshape(x, map(bound.__getitem__, old.shape)) for old, x in zip(node.outputs, results)]
        )
