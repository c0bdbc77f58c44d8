"""Runs the trips of a loop all at once, where no trip reads what another computed. `vmap` is such a loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from jitgraph.ir import dims, ops
from jitgraph.ir.builder import Builder, apart, located
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Op
from jitgraph.ir.ops.loop import Loop, Role
from jitgraph.ir.replay import Replay
from jitgraph.ir.trips import Progress, Trips, divisor_near, stacks_evenly
from jitgraph.ir.types import FLOAT16, Array
from jitgraph.passes.machine import Machine
from jitgraph.passes.simplify import Simplify
from jitgraph.passes.vectorize import Unbatchable, Variation, Vectorize, is_thin_product

_FEWEST_TRIPS = 4  # in one batch
_THIN_GAIN = 3  # how much faster a product of a few rows is as part of a tall one
_FUSED_SHARE = 64  # a value that is never stored counts for this much less
_REDUCTIONS: dict[Op, str] = {ops.add: "sum", ops.sub: "sum", ops.maximum: "max", ops.minimum: "min"}
_OF_FLAGS: dict[Op, str] = {ops.or_: "max", ops.and_: "min"}


class _Step(NamedTuple):
    """A node on the way from a carry to its next value, and what else it takes."""

    op: Op
    terms: Sequence[Value]
    adds: bool = False  # a write that adds its term to what was there


class Folds:
    """A loop's body as work that each trip does alone, and the steps by which the carries take in its results."""

    def __init__(self, node: Node) -> None:
        op = node.op
        if not isinstance(op, Loop) or op.length is None or op.varying(node.inputs) or not stacks_evenly(node):
            raise Unbatchable
        self.op, body = op, op.body
        self._uses = body.use_counts()
        self._users = body.users()
        self._taken: set[Node] = set()
        self._fixed = set(op.split(body.params[1:])[2])
        self.strides: dict[int, list[Value]] = {}  # for the counters
        self.steps: dict[int, list[_Step]] = {}  # a carry with neither is never read
        for carry, (param, result) in enumerate(zip(body.params[1 : 1 + op.carries], body.results)):
            if param.dtype.kind == "i" and (strides := self._counted(param, result)) is not None:
                self.strides[carry] = strides
            elif self._uses[param]:
                self.steps[carry] = self._chain(param, result)
        nodes = [inner for inner in body.nodes if inner not in self._taken]
        counters = [carry in self.strides for carry in range(op.carries)]
        flags = [True, *counters, *[True] * op.scanned, *[False] * len(self._fixed)]
        self.work = Variation(Region(body.params, nodes, []), flags)
        self.checks = self._deferred_checks()
        if self.checks:
            self.work.region.nodes = [inner for inner in nodes if inner not in self.checks]

    def _counted(self, param: Value, value: Value) -> list[Value] | None:
        """The constants and captured values that each trip adds to an integer."""
        strides = []
        while value is not param:
            match value.node:
                case Node(op, [a, b]) if op is ops.add and b.shape in ((), a.shape) and self._is_fixed(b):
                    strides.append(b)
                    value = a
                case Node(op, [a]) if op is ops.identity:
                    value = a
                case _:
                    return None
        return strides

    def _is_fixed(self, value: Value) -> bool:
        return value in self._fixed or (value.node is not None and isinstance(value.node.op, ops.Constant))

    def _chain(self, param: Value, result: Value) -> list[_Step]:
        value, steps = param, []
        while value is not result:
            if (found := self._step(value, self._users.get(value, []))) is None:
                raise Unbatchable
            steps.append(found[0])
            self._taken.update(found[1])
            value = found[1][-1].outputs[0]
        kinds = {"sum" if step.adds else (_REDUCTIONS | _OF_FLAGS).get(step.op) for step in steps}
        if "sum" in kinds and param.dtype == FLOAT16:  # the rounding of each addition shows in the total
            raise Unbatchable
        if self._uses[result] != 1 or len(kinds) > 1 or (None in kinds and len(steps) > 1):
            raise Unbatchable
        return steps

    def _step(self, value: Value, users: Sequence[Node]) -> tuple[_Step, Sequence[Node]] | None:
        if len(users) != self._uses[value] or any(user.outputs[:1] == () for user in users):
            return None
        match users:
            case [Node(op, [a, b]) as node] if op in _REDUCTIONS or (op in _OF_FLAGS and a.dtype.kind == "b"):
                if node.outputs[0].shape == value.shape and (a is value or op is not ops.sub) and a.dtype.kind != "c":
                    return _Step(op, [b if a is value else a]), users
            case [Node(op, [table, *terms])] if table is value and isinstance(op, ops.Update | ops.Scatter):
                return _Step(op, terms, isinstance(op, ops.Scatter) and op.add), users
            case [Node(ops.Slice() as read) as first, Node(ops.Update() as write, [table, part]) as last]:
                if table is value and read.attributes == write.attributes:
                    if (found := self._added(first.outputs[0], part)) is not None:
                        return _Step(write, [found[0]], True), [first, *found[1], last]
        return None

    def _added(self, old: Value, new: Value) -> tuple[Value, list[Node]] | None:
        """If `new` is `old` plus a term, and nothing else reads what lies between: that term, and those nodes."""
        terms, nodes = [], []
        while old is not new and self._uses[old] == 1 and len(self._users.get(old, ())) == 1:
            (node,) = self._users[old]
            if node.op is ops.add and node.inputs[0].shape == node.inputs[1].shape:
                terms.append(node.inputs[node.inputs[0] is old])
            elif not isinstance(node.op, ops.Reshape):
                return None
            nodes.append(node)
            (old,) = node.outputs
        return (terms[0], nodes) if old is new and self._uses[new] == 1 and len(terms) == 1 else None

    def _deferred_checks(self) -> list[Node]:
        """Checks that can wait until all trips have run, and then raise what the earliest trip would have."""
        risky = [node for node in self.work.region.nodes if node.must_run or node.op.regions]
        if not all(isinstance(node.op, ops.Check) for node in risky):
            return []
        return varying if len(varying := [node for node in risky if node in self.work.nodes]) > 1 else []

    def run(self, replay: Replay, inputs: Sequence[Value], first: Dim, count: Dim) -> list[Value]:
        """The carries after `count` trips from index `first`, and what those stack. The scanned `inputs` are theirs."""
        op, body = self.op, self.op.body
        carries, scanned, captures = op.split(inputs)
        trips, outer = ops.Iota(count)(), dict(zip(op.split(body.params[1:])[2], captures))
        states, finals = list(carries), list(carries)
        for carry, strides in self.strides.items():
            parts = [outer.get(x) or ops.constant(_constant(x)) for x in strides]
            stride = functools.reduce(ops.add, parts) if parts else ops.zeros_like(carries[carry])
            before = ops.cast(ops.dim_value(count - 1) - trips if op.reverse else trips, stride.dtype)
            states[carry] = carries[carry] + ops.with_sample_rank(before, carries[carry].rank) * stride
            finals[carry] = carries[carry] + ops.cast(ops.dim_value(count), stride.dtype) * stride
        unread = [carry for carry in range(op.carries) if carry not in self.strides and carry not in self.steps]
        wanted = [*(body.results[carry] for carry in unread), *body.results[op.carries :]]
        wanted += [x for node in self.checks for x in node.inputs]
        placed, extra = self._placed()
        wanted += [x for steps in placed.values() for step in steps for x in step.terms]
        region = Region(body.params, [*self.work.region.nodes, *extra], wanted)
        variation = Variation(region, self.work.flags(body.params))
        index = trips if first == 0 else trips + ops.dim_value(first)
        found = dict(
            zip(wanted, Vectorize(variation, count, replay.sizes).results([index, *states, *scanned, *captures]))
        )
        self._raise_first(found)
        for carry in unread:
            finals[carry] = ops.row(found[body.results[carry]], 0 if op.reverse else count - 1)
        for carry, steps in placed.items():
            for step in steps:
                finals[carry] = _folded(step, finals[carry], [found[x] for x in step.terms], op.reverse)
        return [*finals, *map(found.__getitem__, body.results[op.carries :])]

    def _placed(self) -> tuple[dict[int, list[_Step]], list[Node]]:
        """The steps, with each write as a scatter of rows of its table; and the nodes that find those rows."""
        with apart(), Builder() as builder:
            params = self.op.body.params
            return {c: [_as_scatter(s, params[1 + c]) for s in steps] for c, steps in self.steps.items()}, builder.nodes

    def _raise_first(self, found: dict[Value, Value]) -> None:
        if not self.checks:
            return
        failed = ~functools.reduce(ops.and_, [found[node.inputs[0]] for node in self.checks])
        trip = ops.first_true(failed, self.op.reverse)
        for node in self.checks:
            holds, *numbers = (ops.Gather(0)(found[x], trip) for x in node.inputs)
            with located(node.location):
                node.op.apply(holds | ~ops.reduce_any(failed), *numbers)


def _constant(value: Value) -> Array:
    assert value.node is not None and isinstance(value.node.op, ops.Constant)
    return value.node.op.value


def _as_scatter(step: _Step, table: Value) -> _Step:
    """Its terms are the numbers of the rows that it writes, and those rows, which take up the table's last axes."""
    op, shape = step.op, table.shape
    read: Op
    if isinstance(op, ops.Scatter):
        leading, read, index = op.axis + 1, ops.Gather(op.axis), step.terms[:1]
    elif isinstance(op, ops.Update):
        whole = {group.result for group in op.axis_groups(table.type)}
        leading = 1 + max((axis for axis in range(table.rank) if axis not in whole), default=0)
        read, index = ops.Slice(op.starts[:leading], op.sizes[:leading], op.steps[:leading]), ()
    else:
        return step
    numbers = read(ops.reshape(ops.Iota(dims.product(shape[:leading]))(), shape[:leading]), *index)
    rows = step.terms[-1] if isinstance(op, ops.Scatter) else ops.reshape(step.terms[0], op.sizes)
    return _Step(ops.Scatter(0, step.adds), [numbers, rows], step.adds)


def _folded(step: _Step, carry: Value, terms: Sequence[Value], reverse: bool) -> Value:
    if isinstance(step.op, ops.Scatter):
        numbers, rows = (ops.flip(x, 0) if reverse and not step.adds else x for x in terms)
        leading = carry.rank - (rows.rank - numbers.rank)
        table = ops.reshape(carry, (dims.product(carry.shape[:leading]), *carry.shape[leading:]))
        return ops.reshape(step.op(table, numbers, rows), carry.shape)
    (term,) = terms
    return step.op(carry, ops.reshape(ops.Reduce((_REDUCTIONS | _OF_FLAGS)[step.op], (0,))(term), term.shape[1:]))


class _BatchedTrips(Trips):
    def __init__(self, node: Node, inputs: Sequence[Value], replay: Replay, folds: Folds) -> None:
        super().__init__(node, inputs, replay)
        self._folds = folds

    def run(self, carries: Sequence[Value], first: Dim, count: Dim, role: Role) -> Progress:
        scanned = [ops.slice_axis(x, 0, first, count) for x in self.scanned]
        results = self._folds.run(self.replay, [*carries, *scanned, *self.captures], first, count)
        return Progress(count, results[: len(carries)], results[len(carries) :])


def _trip_bytes(folds: Folds) -> int:
    """Of the largest value that one trip stores. An elementwise result is rarely stored, and a view never."""
    work, largest = folds.work, 1
    for variation in _variations(work):
        for node in variation.nodes:
            op = node.op
            is_stored = not (op.is_elementwise or op.is_view or op.regions)
            read = node.inputs if op.is_expensive or op.is_host else ()
            for x in filter(variation.values.__contains__, (*node.outputs, *read)):
                size = dims.estimate(x.type.size) * x.dtype.itemsize
                largest = max(largest, size if is_stored or x in folds.op.body.results else size // _FUSED_SHARE)
    return largest


def _variations(outer: Variation) -> list[Variation]:
    return [outer, *(found for inner in outer.inner.values() for each in inner for found in _variations(each))]


def _can_part_ways(work: Variation) -> bool:
    """Samples that part ways all pay for the slowest, and for both sides of a branch. That must cost little."""
    variations = _variations(work)
    parted = [node for each in variations for node in each.inner if each.parts_ways(node)]
    costly = {n for n in Region([], parted, []).walk() if n.op.is_expensive or n.op.is_host or isinstance(n.op, Loop)}
    thin = {node for each in variations for node in each.nodes if is_thin_product(node, each.flags(node.inputs))}

    def cost(region: Region, sides: Callable[[Iterable[int]], int]) -> int:
        inner = (sides(cost(side, sides) for side in node.op.regions) for node in region.nodes if node.op.regions)
        return sum(node.cost for node in region.nodes if node in thin) + sum(inner)

    return not costly or (costly <= thin and cost(work.region, sum) <= _THIN_GAIN * cost(work.region, min))


def _batch_size(folds: Folds, machine: Machine) -> int | None:
    """How many trips to run at once, so that their values stay in the cache; None if batching would not pay."""
    variations, body = _variations(folds.work), folds.op.body
    terms = [x for steps in folds.steps.values() for step in steps if not step.op.writes_part for x in step.terms]
    if not all(x in folds.work.values or x.dtype.kind == "b" for x in terms):
        return None
    if not any(node.cost and x.dtype.kind == "f" for each in variations for node in each.nodes for x in node.outputs):
        return None
    if not _can_part_ways(folds.work):
        return None
    errors = {
        n.op.error if isinstance(n.op, ops.Check) else n.op for n in body.walk() if n.must_run and not n.op.regions
    }
    if len(errors) > 1 and not folds.checks:  # the first to be raised must be that of the earliest trip
        return None
    size = machine.l2_bytes * machine.threads // 2 // _trip_bytes(folds)
    return size if size >= _FEWEST_TRIPS else None


def _plan(node: Node, machine: Machine) -> tuple[Folds, int] | None:
    if not isinstance(op := node.op, Loop) or op.length is None or dims.at_most(op.length, _FEWEST_TRIPS - 1):
        return None
    try:
        folds = Folds(node)
    except Unbatchable:
        return None
    return None if (size := _batch_size(folds, machine)) is None else (folds, size)


class _Batch(Simplify):
    def __init__(self, plans: dict[Node, tuple[Folds, int]]) -> None:
        super().__init__()
        self._plans = plans

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if node not in self._plans:
            return super().visit(node, inputs)
        folds, size = self._plans[node]
        trips = _BatchedTrips(node, inputs, self, folds)
        assert trips.length is not None
        if isinstance(trips.length, int) and 0 < trips.length <= size:
            return trips.run(trips.initial, 0, trips.length, "").results()
        size = divisor_near(trips.length, size)
        return trips.in_segments(trips.initial, 0, trips.length, size, "").results()


def batch_trips(program: Region, machine: Machine) -> Region:
    plans = {node: plan for node in program.walk() if (plan := _plan(node, machine)) is not None}
    return _Batch(plans).simplified(program) if plans else program
