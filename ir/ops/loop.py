"""The one loop op, which is closed under differentiation."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from jitgraph.ir import dims
from jitgraph.ir.builder import Builder, context
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Region, Replayer, Value
from jitgraph.ir.op import Op
from jitgraph.ir.ops.regions import RegionOp, bound_symbols, fed_results, inner_symbols, rebound, union
from jitgraph.ir.ops.shape import zeros_like
from jitgraph.ir.ops.source import dim_value
from jitgraph.ir.ops.windows import pad, row, slice_axis, stack
from jitgraph.ir.types import BOOL, INT64, ShapeError, TensorType, extent_type

T = TypeVar("T")
# (index, carries, rows of the scanned values) -> next carries, then values to stack
Body = Callable[[Value, Sequence[Value], Sequence[Value]], Sequence[Value]]
# What a loop is known to be; it changes no result. A "map" is a `vmap`, a "segment" has a history of bounded size,
# and "segments" runs a segment on each trip.
Role = Literal["", "map", "segment", "segments"]


@dataclass(frozen=True, eq=False)
class Loop(RegionOp):
    """Runs `body` `length` times, or with no length for as long as the first carry, a bool scalar, is true.

        operands      *carries, *scanned [length, ...], *captures
        body params   index, *carries, *rows, *captures
        body results  *carries, *outputs
        results       extent bool[trips, 0], *carries, *stacked [trips, ...]

    With `reverse` the index counts down; rows are always read and stacked at the index.
    A carry changes shape where its parameter binds a symbol. Outputs that change shape are padded with zeros
    to the largest (0 with no trips). In both cases the loop's result binds a new symbol.
    """

    body: Region
    carries: int
    scanned: int = 0
    length: Dim | None = None
    reverse: bool = False
    role: Role = ""
    name = "loop"
    first_param = first_result = 1

    @property
    def regions(self) -> Sequence[Region]:
        return (self.body,)

    def split(self, operands: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
        """(carries, scanned, captures) of the operands, or of the body's parameters after the index."""
        end = self.carries + self.scanned
        return operands[: self.carries], operands[self.carries : end], operands[end:]

    def varying(self, operands: Sequence[Value | TensorType]) -> set[dims.Symbol]:
        """The symbols that the carries bind anew on each trip. It takes the operands to tell them from outer ones."""
        pairs = zip(operands[: self.carries], self.body.params[1:])
        return dims.symbols(size for first, x in pairs for start, size in zip(first.shape, x.shape) if start != size)

    def with_regions(self, regions: Sequence[Region]) -> Loop:
        return dataclasses.replace(self, body=regions[0])

    def symbols(self) -> set[dims.Symbol]:
        """Without those that a carry has as a size: they are its own, or the operand names them."""
        own = bound_symbols(self.body.params[1 : 1 + self.carries], set())
        return super().symbols() - own | Op.symbols(self)

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        index, *params = (param.type for param in self.body.params)
        initial, scanned, captures = self.split(types)
        carried, rows, captured = self.split(params)
        following = [result.type for result in self.body.results[: self.carries]]
        counted = self.length is not None
        if (
            index != TensorType(INT64, ())
            or list(captures) != list(captured)
            or list(scanned) != [x.with_shape((self.length, *x.shape)) for x in rows if self.length is not None]
            or not (counted or (carried[:1] == [TensorType(BOOL, ())] and not self.reverse))
            or not len(initial) == len(carried) == len(following) == self.carries
        ):
            raise TypeError(f"loop: the operands {list(types)} do not match the body's parameters {params}")
        varying = _varying_symbols(initial, carried, following)
        rows = rebound((x.type for x in self.body.results[self.carries :]), varying | inner_symbols(self.body))
        final = {symbol: dims.fresh() for symbol in varying}
        trips = dims.fresh() if self.length is None else self.length
        return [
            extent_type(trips),
            *(type.with_shape(dims.substitute(size, final) for size in type.shape) for type in carried),
            *(row.with_shape((trips, *row.shape)) for row in rows),
        ]

    def replay(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        carries, scanned, captures = self.split(inputs)
        length = None if self.length is None else replay.size(self.length)

        def body(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
            return replay.run(self.body, [index, *carries, *rows, *captures])

        if context.builder is not None:
            return self.retrace(body, inputs, replay)
        results = list(loop(body, carries, scanned, length, self.reverse))
        if results[0].shape[0] == 0:
            for x in self.body.results[self.carries :]:
                sizes = (0, *map(replay.size, x.shape))
                results.append(zeros_like(x.type.with_shape(size if isinstance(size, int) else 0 for size in sizes)))
        return results

    def retrace(self, body: Body, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        """Emit a loop like this one around another body."""
        carries, scanned, _ = self.split(inputs)
        length = None if self.length is None else replay.size(self.length)
        return loop(body, carries, scanned, length, self.reverse, self.role, self.carried_types(replay))

    def carried_types(self, replay: Replayer) -> list[TensorType]:
        """The types of the carries in a copy of this loop. An operand has told `replay` of each outer symbol."""
        params = self.body.params[1 : 1 + self.carries]
        renamed = {symbol: dims.fresh() for symbol in bound_symbols(params, set(replay.sizes))}
        return [x.type.with_shape(replay.size(dims.substitute(size, renamed)) for size in x.shape) for x in params]

    def find_sources(self, surely: bool) -> list[int]:
        per_trip = [mask >> 1 for mask in self.body.sources(surely=surely)]
        carried, others = [1 << carry for carry in range(self.carries)], -1 << self.carries
        if surely:  # whatever the number of trips
            runs = others if self.length is not None and dims.at_most(1, self.length) else 0
            return [0, *(mask & (bit | runs) for mask, bit in zip(per_trip, carried))] + [0] * len(
                per_trip[self.carries :]
            )

        def through(mask: int) -> int:
            return mask & others | union(found for carry, found in enumerate(carried) if mask >> carry & 1)

        while (wider := [found | through(mask) for found, mask in zip(carried, per_trip)]) != carried:
            carried = wider
        return [0, *carried, *map(through, per_trip[self.carries :])]

    def active_params(self, active: Sequence[bool]) -> list[bool]:
        """Which of the body's parameters depend, on some trip, on the `active` operands."""
        return [*self.flow(active, 0)[: 1 + self.carries], *active[self.carries :]]

    def cost(self, operands: Sequence[TensorType], results: Sequence[TensorType]) -> int:
        return dims.estimate(results[0].shape[0]) * super().cost(operands, results)

    def feeds(self, result: int) -> set[int]:
        return {index + 1 for index in fed_results(self.body, result - 1)} if result else set()


def _varying_symbols(
    initial: Sequence[TensorType], carried: Sequence[TensorType], following: Sequence[TensorType]
) -> set[dims.Symbol]:
    sources: dict[dims.Symbol, tuple[Dim, Dim]] = {}
    for first, param, last in zip(initial, carried, following):
        fits = first.dtype == param.dtype == last.dtype and first.rank == param.rank == last.rank
        for start, size, end in zip(first.shape, param.shape, last.shape):
            if not start == size == end:
                symbol = dims.as_symbol(size) if start != size else None
                fits = fits and symbol is not None and sources.setdefault(symbol, (start, end)) == (start, end)
        if not fits:
            raise ShapeError(f"loop: a carry declared as {param} starts as {first} and continues as {last}")
    return set(sources)


def generalize(
    initial: Sequence[TensorType], carried: Sequence[TensorType], following: Sequence[TensorType]
) -> list[TensorType] | None:
    """Carry types that admit what a body traced with `carried` gave; None if those already do.

    Sizes that start equal and stay equal share a symbol.
    """
    for param, last in zip(carried, following, strict=True):
        if (param.dtype, param.rank) != (last.dtype, last.rank):
            raise ShapeError(f"a value that enters a loop as {param} continues as {last}")
    try:
        _varying_symbols(initial, carried, following)
    except ShapeError:
        symbols: dict[tuple[Dim, ...], Dim] = {}
        return [
            param.with_shape(
                sizes[0] if len(set(sizes)) == 1 else symbols.setdefault(sizes, dims.fresh())
                for sizes in zip(first.shape, param.shape, last.shape)
            )
            for first, param, last in zip(initial, carried, following)
        ]
    return None


def close_loop(
    builder: Builder,
    results: Sequence[Value],
    carries: Sequence[Value],
    scanned: Sequence[Value] = (),
    length: Dim | None = None,
    reverse: bool = False,
    role: Role = "",
) -> Sequence[Value]:
    """Emit the loop whose body `builder` recorded; its declared parameters are the index, carries and rows."""
    captures = builder.captures(results)
    op = Loop(builder.close(results, captures), len(carries), len(scanned), length, reverse, role)
    return op.apply(*carries, *scanned, *captures)


def _trace_loop(
    body: Body,
    carries: Sequence[Value],
    scanned: Sequence[Value],
    length: Dim | None,
    reverse: bool,
    role: Role,
    types: Sequence[TensorType],
) -> Sequence[Value]:
    while True:
        with Builder() as builder:
            index = builder.param(TensorType(INT64, ()))
            params = [builder.param(type) for type in types]
            rows = [builder.param(x.type.with_shape(x.shape[1:])) for x in scanned]
            results = body(index, params, rows)
        wider = generalize([x.type for x in carries], types, [x.type for x in results[: len(carries)]])
        if wider is None:
            return close_loop(builder, results, carries, scanned, length, reverse, role)
        types = wider


def loop(
    body: Body,
    carries: Sequence[Value],
    scanned: Sequence[Value] = (),
    length: Dim | None = None,
    reverse: bool = False,
    role: Role = "",
    types: Sequence[TensorType] | None = None,
) -> Sequence[Value]:
    """The results of `Loop`, eagerly or in a trace. Eagerly, a loop of no trips gives no stacked results.

    The `types` of the carries in the body, if they are known, spare tracing it again to find which sizes vary.
    """
    if context.builder is not None:
        return _trace_loop(body, carries, scanned, length, reverse, role, types or [x.type for x in carries])
    assert not isinstance(length, dims.SymDim)
    outputs: list[Sequence[Value]] = []
    rows = [_rows(x) for x in scanned]
    while carries[0].array if length is None else len(outputs) < length:
        index = length - 1 - len(outputs) if reverse and length else len(outputs)
        results = body(dim_value(index), carries, [column[index] for column in rows])
        carries = results[: len(carries)]
        outputs.append(results[len(carries) :])
    stacked = [_stack_padded(column) for column in zip(*outputs[:: -1 if reverse else 1])]
    return [zeros_like(extent_type(len(outputs))), *carries, *stacked]


def _rows(x: Value) -> list[Value]:
    """Split by halves, since the gradient of each slice is as large as what it was cut from."""
    count = len(x.array)
    if count <= 4 or not x.requires_grad:
        return [row(x, index) for index in range(count)]
    return _rows(slice_axis(x, 0, 0, count // 2)) + _rows(slice_axis(x, 0, count // 2, count - count // 2))


def _stack_padded(rows: Sequence[Value]) -> Value:
    shapes = {x.shape for x in rows}
    if len(shapes) > 1:
        largest = [functools.reduce(dims.maximum, sizes) for sizes in zip(*shapes)]
        rows = [pad(x, [0] * x.rank, [top - size for top, size in zip(largest, x.shape)]) for x in rows]
    return stack(rows)
