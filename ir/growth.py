"""Carries that a loop appends to. As they are traced, each trip copies them; here they get room to grow in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops.cond import Cond, cond
from jitgraph.ir.ops.loop import Loop, Role
from jitgraph.ir.ops.regions import RegionOp, used_symbols
from jitgraph.ir.replay import Replay
from jitgraph.ir.trips import Progress, Trips, bytes_of, history_budget, square_root, stacks_evenly
from jitgraph.ir.types import replace_axis

_FIRST_SEGMENT = 16  # trips, where each segment doubles the total
_TRIPS_ASSUMED = 1 << 14  # of a loop whose length only a run knows


class Growth(NamedTuple):
    axis: int
    most: Dim  # on one trip


def growing_carries(node: Node) -> dict[int, Growth]:
    """The carries of a loop that only ever get longer, by a bounded amount: lists that it appends to, say."""
    op = node.op
    if not isinstance(op, Loop) or not (varying := op.varying(node.inputs)) or not stacks_evenly(node):
        return {}
    found, others, outer = {}, set[dims.Symbol](), used_symbols(node)
    for carry, (param, result) in enumerate(zip(op.body.params[1 : 1 + op.carries], op.body.results)):
        axes = [axis for axis, size in enumerate(param.shape) if dims.symbols([size]) & varying]
        origin, most = _origin(result, axes[0]) if len(axes) == 1 else (None, 0)
        if origin is param and dims.symbols([most]) <= outer:
            found[carry] = Growth(axes[0], most)
        else:
            others |= dims.symbols(param.shape)
    return {
        carry: growth
        for carry, growth in found.items()
        if not dims.symbols(op.body.params[1 + carry].shape) & others & varying
    }


def _origin(value: Value, axis: int) -> tuple[Value, Dim]:
    """The earliest value of its region that `value` starts with along `axis`, and at most how much follows that."""
    added: Dim = 0
    while (node := value.node) is not None:
        op = node.op
        if op is ops.identity or op == ops.Concat(axis):
            added += sum(part.shape[axis] for part in node.inputs[1:])
            value = node.inputs[0]
            continue
        if not isinstance(op, RegionOp) or (found := _operand_grown(op, value.index - op.first_result, axis)) is None:
            break
        value, added = node.inputs[op.first_operand + found[0]], added + found[1]
    return value, added


def _operand_grown(op: RegionOp, result: int, axis: int) -> tuple[int, Dim] | None:
    trips = op.length if isinstance(op, Loop) and 0 <= result < op.carries else 1 if isinstance(op, Cond) else None
    if trips is None:
        return None
    origins = [(region.params[op.first_param :], *_origin(region.results[result], axis)) for region in op.regions]
    places = {params.index(origin) if origin in params else None for params, origin, _ in origins}
    place = places.pop()
    if places or place is None or (isinstance(op, Loop) and place != result):
        return None
    return place, trips * dims.maximum(origins[0][2], origins[-1][2])


class Preallocate(Replay):
    """Gives each growing carry a buffer with room for all trips, so that appending a row costs that row.

    The program sees the filled start of the buffer, a prefix. Reads of parts of that go to the buffer itself.
    """

    def __init__(self) -> None:
        super().__init__()
        self._buffers: dict[Value, tuple[Value, int]] = {}  # by prefix, with the axis
        self._appended: dict[Value, int] = {}  # the old values on the way to a growing carry, with the axis

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        op = node.op
        if inputs and inputs[0] in self._buffers and (result := self._on_buffer(node, inputs)) is not None:
            return [result]
        if isinstance(op, Cond) and any(map(self.has_room, node.outputs)):
            return self._branch(op, node, inputs)
        if growing := growing_carries(node):
            return self._loop(node, inputs, growing)
        return super().visit(node, inputs)

    def _on_buffer(self, node: Node, inputs: Sequence[Value]) -> Value | None:
        op, (buffer, axis), length = node.op, self._buffers[inputs[0]], inputs[0].shape
        if op is ops.identity:
            return self._prefix(op(buffer), axis, length[axis])
        if isinstance(op, ops.Slice):
            return op.replay([buffer], self)[0]
        if op == ops.Gather(axis) and inputs[1].rank <= 1:
            return op(buffer, ops.minimum(inputs[1], ops.dim_value(length[axis] - 1)))
        if isinstance(op, ops.Concat) and node.outputs[0] in self._appended:
            part, rank = ops.concat(inputs[1:], axis), buffer.rank
            buffer = ops.Update(replace_axis((0,) * rank, axis, length[axis]), part.shape, (1,) * rank)(buffer, part)
            return self._prefix(buffer, axis, length[axis] + part.shape[axis])
        return None

    def _prefix(self, buffer: Value, axis: int, length: Dim) -> Value:
        prefix = ops.Slice((0,) * buffer.rank, replace_axis(buffer.shape, axis, length), (1,) * buffer.rank)(buffer)
        self._buffers[prefix] = buffer, axis
        return prefix

    def packed(self, values: Sequence[Value], axes: Mapping[int, int]) -> list[Value]:
        """`values` as they cross a region's boundary: with buffers in the places `axes` has, and then their lengths."""
        lengths = [ops.dim_value(values[place].shape[axis]) for place, axis in axes.items()]
        return [*(self._buffers[x][0] if place in axes else x for place, x in enumerate(values)), *lengths]

    def unpacked(self, packed: Sequence[Value], axes: Mapping[int, int], olds: Sequence[Value]) -> list[Value]:
        """The reverse. Lengths that are one size in `olds` are one size again."""
        values, lengths = list(packed[: len(olds)]), dict[Dim, Dim]()
        for (place, axis), length in zip(axes.items(), packed[len(olds) :]):
            if (old := olds[place].shape[axis]) not in lengths:
                lengths[old] = ops.as_dim(length)
            values[place] = self._prefix(values[place], axis, lengths[old])
        return [
            x if place in axes else ops.reshape(x, map(lengths.get, old.shape, x.shape))
            for place, (x, old) in enumerate(zip(values, olds))
        ]

    def _branch(self, op: Cond, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        axes = {out.index: self._appended[out] for out in node.outputs if out in self._appended}

        def side(region: Region) -> list[Value]:
            return self.packed(self.run(region, inputs[1:]), axes)

        return self.unpacked(cond(inputs[0], lambda: side(op.then), lambda: side(op.otherwise)), axes, node.outputs)

    def _loop(self, node: Node, inputs: Sequence[Value], growing: Mapping[int, Growth]) -> Sequence[Value]:
        trips = _RoomyTrips(node, inputs, self, growing)
        if trips.may_waste_room():
            return trips.sparingly().results()
        if trips.length is None:
            start = trips.nothing_done()
            return trips.until_done(start, lambda done: done.trips + _FIRST_SEGMENT, trips.op.role).results()
        return trips.run(trips.initial, 0, trips.length, trips.op.role).results()

    def with_room(self, value: Value, axis: int, room: Dim) -> Value:
        zeros = (0,) * value.rank
        return self._prefix(ops.pad(value, zeros, replace_axis(zeros, axis, room)), axis, value.shape[axis])

    def follow(self, value: Value, axis: int) -> None:
        """Note the old values that a growing carry is made through, back from its next `value`."""
        while (node := value.node) is not None:
            self._appended[value], op, source = axis, node.op, 0
            if isinstance(op, RegionOp) and (found := _operand_grown(op, value.index - op.first_result, axis)):
                source = op.first_operand + found[0]
                for region in op.regions:
                    self.follow(region.results[value.index - op.first_result], axis)
            value = node.inputs[source]

    def has_room(self, old: Value) -> bool:
        return old in self._appended


class _RoomyTrips(Trips):
    replay: Preallocate

    def __init__(self, node: Node, inputs: Sequence[Value], replay: Preallocate, growing: Mapping[int, Growth]) -> None:
        super().__init__(node, inputs, replay)
        self._axes = {carry: growth.axis for carry, growth in growing.items()}
        self._params = self.op.body.params[1 : 1 + self.op.carries]
        # A loop around this one has made room for what it goes on to carry.
        self._growth = {c: replay.size(g.most) for c, g in growing.items() if not replay.has_room(node.outputs[1 + c])}
        for carry, axis in self._axes.items():
            replay.follow(self.op.body.results[carry], axis)

    def _room_bytes(self) -> int:
        """What the buffers take for each trip."""
        sizes = (
            dims.product(replace_axis(self.initial[c].shape, self._axes[c], most)) * self.initial[c].dtype.itemsize
            for c, most in self._growth.items()
        )
        return dims.estimate(sum(sizes))

    def may_waste_room(self) -> bool:
        """Whether room for every trip is much memory, though trips append only under a condition."""
        branches = (node for node in self.op.body.walk() if isinstance(node.op, Cond))
        trips = self.length if isinstance(self.length, int) else _TRIPS_ASSUMED
        is_large = trips * self._room_bytes() > history_budget() and not self.op.reverse
        return is_large and any(self.replay.has_room(out) for node in branches for out in node.outputs)

    def sparingly(self) -> Progress:
        """In segments of about the root of the trips, or long enough to repay copying what has been kept so far."""
        state = [x for carry, x in enumerate(self.initial) if carry not in self._axes]
        trip_bytes = self._room_bytes() + dims.estimate(bytes_of([*state, *self.op.body.results[self.op.carries :]]))

        def next_size(done: Progress) -> Dim:
            kept = bytes_of([*(done.carries[carry] for carry in self._axes), *done.stacked])
            return dims.maximum(square_root(2 * done.trips), kept // trip_bytes)

        few: Dim = history_budget() // 4 // trip_bytes + 1  # a gradient need not run these twice
        few = few if self.length is None else dims.minimum(self.length, few)
        return self.until_done(self.run(self.initial, 0, few, "segment"), next_size, "segment")

    def run(self, carries: Sequence[Value], first: Dim, count: Dim, role: Role) -> Progress:
        replay, roomy = self.replay, list(carries)
        for carry, most in self._growth.items():
            roomy[carry] = replay.with_room(carries[carry], self._axes[carry], most * count)
        done = super().run(replay.packed(roomy, self._axes), first, count, role)
        return done._replace(carries=replay.unpacked(done.carries, self._axes, self._params))

    def trip(self, index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
        results = super().trip(index, self.replay.unpacked(carries, self._axes, self._params), rows)
        return [*self.replay.packed(results[: self.op.carries], self._axes), *results[self.op.carries :]]
