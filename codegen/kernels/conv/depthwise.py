"""Convolution of each channel with a small filter of its own.

With one filter to a channel, staging would cost more than the products, so this reads the image where it is.
"""

from __future__ import annotations

from jitgraph.codegen.kernels.conv.problem import Problem, SlidingAxis
from jitgraph.codegen.kernels.conv.rows import Taps, row_vector
from jitgraph.codegen.kernels.microkernel import Tile
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import guess, is_static

_MOST_TAPS = 49
_MOST_PRODUCTS = 200  # in the unrolled body
_TALLEST_TILE = 7


def suits(p: Problem) -> bool:
    is_small = isinstance(p.taps, int) and 1 < p.taps <= _MOST_TAPS
    return is_small and is_static(p.inputs, 1) and is_static(p.outputs, 1) and len(p.axes) <= 2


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


def forward(e: Emitter, p: Problem) -> None:
    down, across = [SlidingAxis(1, 1, 1, 1, 1, 0), *p.axes][-2:]
    kernel_rows, kernel_columns = guess(down.kernel), guess(across.kernel)
    vector, height = row_vector(e, p.element, across), _tile_height(down, guess(p.taps))
    together = min(across.stride, vector.lanes) if across.dilation == 1 else 1  # taps that share their loads
    # For each row of the image that a tile reads, the (row of the tile, row of the filter) pairs that use it.
    uses: dict[int, list[tuple[int, int]]] = {}
    for r in range(height):
        for tap in range(kernel_rows):
            uses.setdefault(r * down.stride + tap * down.dilation, []).append((r, tap))

    tasks, slabs = e.tasks_for(p.nanoseconds), p.batch * p.groups
    inlined = p.epilogue if p.epilogue and p.epilogue.is_short else None
    with (
        e.kernel("depthwise", tasks, e.chunks_for(p.nanoseconds, slabs, tasks)) as task,
        e.loop(*task.share(slabs)) as slab,
    ):
        image, group = slab // p.groups, slab % p.groups
        finish = inlined and inlined.of_channel(vector, image, group)
        plane, out = e.offset(p.image, slab * p.plane, vector), e.offset(p.result, slab * p.positions, vector)
        filters = e.offset(p.weight, group * p.taps, vector)
        weights = [e.splat(e.load(p.element, filters, tap), vector.lanes) for tap in range(guess(p.taps))]
        with e.loop(0, across.windows, vector.lanes) as column:
            columns = [
                Taps(e, vector, across, across.position(column, tap), min(together, kernel_columns - tap))
                for tap in range(0, kernel_columns, together)
            ]
            mask = e.first_lanes(e.minimum(across.windows - column, vector.lanes), vector.lanes)
            with e.loop(0, down.windows, height) as top:
                first = top if height == 1 else e.minimum(top, down.windows - height)  # the last tile may overlap
                tile = Tile(e, vector, height, 1)
                for distance, pairs in sorted(uses.items()):
                    position = down.position(first, 0) + distance
                    row = e.offset(plane, position * across.size, vector)
                    values = [e.variable(0.0, vector) for _ in range(kernel_columns)]
                    with e.only_if(_is_inside(down, height, distance) or down.holds(position)):
                        for value, loaded in zip(values, [x for taps in columns for x in taps.load(row)]):
                            value.set(loaded)
                    if distance < height * down.stride:
                        columns[0].prefetch(e.offset(row, p.plane, vector))
                    for r, tap in pairs:
                        for index, value in enumerate(values, tap * kernel_columns):
                            tile[r, 0] = e.multiply_add(weights[index], value.get(), tile[r, 0])
                for r in tile.rows:
                    at = (first + r) * across.windows + column
                    e.store(finish(tile[r, 0], at, mask) if finish else tile[r, 0], out, at, mask)
        if p.epilogue and not inlined:
            p.epilogue.apply(image, (group, group + 1), 0, p.positions)
