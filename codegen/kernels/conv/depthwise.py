"""Convolution of each channel with a small filter of its own, and its transpose.

With one filter to a channel, staging would cost more than the products, so this reads the image where it is.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from jitgraph.codegen.kernels.conv.problem import Problem, SlidingAxis
from jitgraph.codegen.kernels.conv.rows import Taps, row_vector, tap_runs
from jitgraph.codegen.kernels.microkernel import Tile
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import Index, Reg, ceil_div, guess, is_static

_MOST_TAPS = 49
_MOST_PRODUCTS = 200  # in the unrolled body
_TALLEST_TILE = 7
_LONGEST_STRIDE = 2  # of a transpose; the narrowest vector has as many lanes


def suits(p: Problem) -> bool:
    is_small = isinstance(p.taps, int) and 1 < p.taps <= _MOST_TAPS
    return is_small and is_static(p.inputs, 1) and is_static(p.outputs, 1) and len(p.axes) <= 2


def suits_transposed(p: Problem) -> bool:
    return suits(p) and all(axis.stride <= _LONGEST_STRIDE and isinstance(axis.before, int) for axis in p.axes)


def _tile_height(down: SlidingAxis, taps: int) -> int:
    """Neighbouring rows of windows share their loads, so a tile is a column of vectors."""
    if not isinstance(down.windows, int):
        return 1
    count, tallest = down.windows, min(_TALLEST_TILE, down.windows, max(2, _MOST_PRODUCTS // taps))
    return min(range(1, tallest + 1), key=lambda height: -(-count // height) * (height + 1))


def _is_inside(down: SlidingAxis, height: int, distance: int) -> bool:
    """Whether the row at this distance from the top of a tile lies in the image, wherever the tile is."""
    match down:
        case SlidingAxis(int(size), int(count), _, stride, _, int(before)):
            return before <= distance < size + before - (count - height) * stride
    return False


def _axes(p: Problem) -> list[SlidingAxis]:
    return [SlidingAxis(1, 1, 1, 1, 1, 0), *p.axes][-2:]


@contextmanager
def _shared(e: Emitter, p: Problem, name: str) -> Iterator[Index]:
    """A kernel that loops over the planes."""
    tasks, count = e.tasks_for(p.nanoseconds), p.batch * p.groups
    with e.kernel(name, tasks, e.chunks_for(p.nanoseconds, count, tasks)) as task, e.loop(*task.share(count)) as index:
        yield index


def _load(e: Emitter, runs: Sequence[Taps], row: Reg, exists: Reg | bool) -> list[Reg]:
    values = [e.variable(0.0, taps.vector) for taps in runs for _ in range(taps.width)]
    with e.only_if(exists):
        for value, loaded in zip(values, [x for taps in runs for x in taps.load(row)]):
            value.set(loaded)
    return [value.get() for value in values]


def forward(e: Emitter, p: Problem) -> None:
    down, across = _axes(p)
    kernel_rows, kernel_columns = guess(down.kernel), guess(across.kernel)
    vector, height = row_vector(e, p.element, across), _tile_height(down, guess(p.taps))
    # For each row of the image that a tile reads, the (row of the tile, row of the filter) pairs that use it.
    uses: dict[int, list[tuple[int, int]]] = {}
    for r in range(height):
        for tap in range(kernel_rows):
            uses.setdefault(r * down.stride + tap * down.dilation, []).append((r, tap))

    inlined = p.epilogue if p.epilogue and p.epilogue.is_short else None
    with _shared(e, p, "depthwise") as slab:
        image, group = slab // p.groups, slab % p.groups
        finish = inlined and inlined.of_channel(vector, image, group)
        plane, out = e.offset(p.image, slab * p.plane, vector), e.offset(p.result, slab * p.positions, vector)
        filters = e.offset(p.weight, group * p.taps, vector)
        weights = [e.splat(e.load(p.element, filters, tap), vector.lanes) for tap in range(guess(p.taps))]
        with e.loop(0, across.windows, vector.lanes) as column:
            columns = tap_runs(e, vector, across, column)
            mask = e.first_lanes(e.minimum(across.windows - column, vector.lanes), vector.lanes)
            with e.loop(0, down.windows, height) as top:
                first = top if height == 1 else e.minimum(top, down.windows - height)  # the last tile may overlap
                tile = Tile(e, vector, height, 1)
                for distance, pairs in sorted(uses.items()):
                    position = down.position(first, 0) + distance
                    row = e.offset(plane, position * across.size, vector)
                    values = _load(e, columns, row, _is_inside(down, height, distance) or down.holds(position))
                    if distance < height * down.stride:
                        columns[0].prefetch(e.offset(row, p.plane, vector))
                    for r, tap in pairs:
                        for index, value in enumerate(values, tap * kernel_columns):
                            tile[r, 0] = e.multiply_add(weights[index], value, tile[r, 0])
                for r in tile.rows:
                    at = (first + r) * across.windows + column
                    e.prefetch(e.offset(out, p.positions + at, vector))
                    e.store(finish(tile[r, 0], at, mask) if finish else tile[r, 0], out, at, mask)
        if p.epilogue and not inlined:
            p.epilogue.apply(image, (group, group + 1), 0, p.positions)


def _phases(axis: SlidingAxis) -> list[list[tuple[int, int]]]:
    """For each position within a stride: the taps that read it, and how many windows further on each does."""
    starts = [guess(axis.position(0, tap)) for tap in range(guess(axis.kernel))]
    return [
        [(tap, (phase - start) // axis.stride) for tap, start in enumerate(starts) if start % axis.stride == phase]
        for phase in range(axis.stride)
    ]


def transposed(e: Emitter, p: Problem) -> None:
    """Positions a stride apart are read by the same taps of neighbouring windows, so they share a vector."""
    down, across = _axes(p)
    comb = across._replace(windows=ceil_div(across.size, across.stride))
    vector, source = row_vector(e, p.element, comb), SlidingAxis(across.windows, comb.windows, 1, 1, 1, 0)
    phases = _phases(across)
    with _shared(e, p, "depthwise_transpose") as slab:
        image, group = slab // p.groups, slab % p.groups
        plane, grads = e.offset(p.image, slab * p.plane, vector), e.offset(p.result, slab * p.positions, vector)
        filters = e.offset(p.weight, group * p.taps, vector)
        weights = [e.splat(e.load(p.element, filters, tap), vector.lanes) for tap in range(guess(p.taps))]
        with e.loop(0, comb.windows, vector.lanes) as column:
            shifted = {shift: Taps(e, vector, source, column + shift) for taps in phases for _, shift in taps}
            inside = {shift: taps.inside(0) for shift, taps in shifted.items()}
            target = Taps(e, vector, comb, column * across.stride, across.stride)
            with e.loop(0, ceil_div(down.size, down.stride)) as step:
                for phase, rows in enumerate(_phases(down)):
                    tile, position = Tile(e, vector, 1, across.stride), step * down.stride + phase
                    for tap_row, below in rows:
                        with e.when(e.compare("ult", e.coerce(step + below), down.windows)):
                            row = e.offset(grads, (step + below) * across.windows, vector)
                            values = {shift: taps.load(row)[0] for shift, taps in shifted.items()}
                            for c, taps in enumerate(phases):
                                for tap, shift in taps:
                                    weight, mask = weights[tap_row * guess(across.kernel) + tap], inside[shift]
                                    total = e.multiply_add(weight, values[shift], tile[0, c])
                                    tile[0, c] = total if mask is None else e.select(mask, total, tile[0, c])
                    with e.only_if(position < down.size):
                        target.store(tile.row(0), e.offset(plane, position * across.size, vector), add=False)
        if p.epilogue:
            p.epilogue.apply(image, (group, group + 1), 0, p.plane)
