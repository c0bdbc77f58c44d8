"""Running a loop's trips in segments."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.ops.loop import Loop, Role, loop
from jitgraph.ir.ops.regions import inner_symbols
from jitgraph.ir.replay import Replay
from jitgraph.ir.types import FLOAT64, INT64, extent_type

_DIVISORS_TRIED = 4096
_BUDGET = 64 << 20


def history_budget() -> int:
    """How many bytes of one loop's history a gradient may keep whole."""
    text = os.environ.get("JITGRAPH_HISTORY_BYTES", str(_BUDGET))
    if not text.isdecimal():
        raise ValueError(f"JITGRAPH_HISTORY_BYTES must be a whole number of bytes, but is {text!r}")
    return int(text)


def bytes_of(values: Sequence[Value]) -> Dim:
    return sum(x.type.size * x.dtype.itemsize for x in values)


class Progress(NamedTuple):
    """The outcome of some trips."""

    trips: Dim
    carries: Sequence[Value]
    stacked: Sequence[Value]

    def results(self) -> list[Value]:
        stacked = [ops.reshape(x, (self.trips, *x.shape[1:])) for x in self.stacked]
        return [ops.zeros_like(extent_type(self.trips)), *self.carries, *stacked]


class Trips:
    """Emits the trips of `node`, a loop whose stacked results have one shape, on new operands."""

    def __init__(self, node: Node, inputs: Sequence[Value], replay: Replay) -> None:
        assert isinstance(node.op, Loop)
        self.op, self.replay = node.op, replay
        self.initial, self.scanned, self.captures = node.op.split(inputs)
        self.length = None if node.op.length is None else replay.size(node.op.length)

    def run(self, carries: Sequence[Value], first: Dim, count: Dim, role: Role) -> Progress:
        """One loop of the `count` trips from index `first`; a `while` loop may stop sooner."""
        op = self.op

        def body(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
            return self.trip(index + ops.dim_value(first) if first != 0 else index, carries, rows)

        def bounded(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
            results = body(index, carries[1:], rows)
            return [results[0] & (index + 1 < ops.dim_value(count)), *results]

        if op.length is None:
            extent, _, *results = loop(bounded, [carries[0], *carries], role=role)
        else:
            scanned = [ops.slice_axis(x, 0, first, count) for x in self.scanned]
            extent, *results = loop(body, carries, scanned, count, op.reverse, role)
        return Progress(extent.shape[0], results[: len(carries)], results[len(carries) :])

    def trip(self, index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
        return self.replay.run(self.op.body, [index, *carries, *rows, *self.captures])

    def in_segments(self, carries: Sequence[Value], first: Dim, count: Dim, size: Dim, role: Role) -> Progress:
        """`count` trips of a counted loop, as a loop over runs of `size`."""

        def segment(index: Value, carries: Sequence[Value], _: Sequence[Value]) -> Sequence[Value]:
            start = ops.as_dim(index) * size
            trips = size if count % size == 0 else dims.maximum(dims.minimum(size, count - start), 0)
            done = self.run(carries, first + start, trips, role)
            return [*done.carries, *done.stacked]

        _, *results = loop(segment, carries, (), (count + size - 1) // size, self.op.reverse, "segments")
        # Only the last segment is padded.
        flat = [ops.reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:])) for x in results[len(carries) :]]
        return Progress(count, results[: len(carries)], [ops.slice_axis(x, 0, 0, count) for x in flat])

    def until_done(self, start: Progress, next_size: Callable[[Progress], Dim], role: Role) -> Progress:
        """The rest of a loop that runs forwards, in segments whose sizes follow from what has been done."""
        length, end = self.length, 2 + len(start.carries)

        def packed(done: Progress) -> list[Value]:
            trips = ops.dim_value(done.trips)
            going = done.carries[0] if length is None else trips < ops.dim_value(length)
            return [going, trips, *done.carries, *done.stacked]

        def segment(_: Value, state: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
            before = Progress(first := ops.as_dim(state[1]), state[2:end], state[end:])
            size = next_size(before)
            size = size if length is None else dims.maximum(dims.minimum(size, length - first), 0)
            done = self.run(before.carries, first, size, role)
            stacked = [ops.concat(pair, 0) for pair in zip(before.stacked, done.stacked)]
            return packed(Progress(first + done.trips, done.carries, stacked))

        _, *state = loop(segment, packed(start), role="segments")
        return Progress(ops.as_dim(state[1]) if length is None else length, state[2:end], state[end:])

    def nothing_done(self) -> Progress:
        rows = self.op.body.results[self.op.carries :]
        return Progress(0, self.initial, [ops.full((0, *map(self.replay.size, x.shape)), 0, x.dtype) for x in rows])


def stacks_evenly(node: Node) -> bool:
    """Whether the values that a loop stacks have the same shape on each trip."""
    op = node.op
    assert isinstance(op, Loop)
    changing = op.varying(node.inputs) | inner_symbols(op.body)
    return not any(dims.symbols(x.shape) & changing for x in op.body.results[op.carries :])


def square_root(count: Dim) -> Dim:
    """A size near the root of `count`, and at least 1."""
    if isinstance(count, int):
        return divisor_near(count, math.isqrt(count) or 1)
    return ops.as_dim(ops.cast(ops.sqrt(ops.cast(ops.dim_value(count), FLOAT64)), INT64)) + 1


def divisor_near(count: Dim, size: int) -> int:
    """The largest divisor of `count` from `size` down to half of it, so that all segments are alike; else `size`."""
    others = range(size, size // 2, -1)[:_DIVISORS_TRIED] if isinstance(count, int) else ()
    return next((other for other in others if count % other == 0), size)
