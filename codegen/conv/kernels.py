"""Convolution and its two adjoints, as matrix products with a staged band of the image.

Windows lie along the vector lanes and weights are read where they are, so no operand changes its layout.
No size may be zero.
"""

from __future__ import annotations

import math

from jitgraph.codegen.conv.problem import Problem, Scratch, guess
from jitgraph.codegen.conv.rows import clear, only_if, unflatten
from jitgraph.codegen.conv.stage import Band, stage_for
from jitgraph.codegen.conv.tiles import Split, Tile, choose_tile, row_tiles, vector_tiles
from jitgraph.codegen.emitter import Emitter
from jitgraph.codegen.registers import Index, Reg, Type, is_static, round_up

_MOST_VECTORS = 8
_TYPICAL_POSITIONS = 768
_STREAMED_WEIGHTS = 1 << 15  # this many are unlikely to be in cache
_SUMMED_WINDOWS = 1024  # windows that a weight gradient accumulates in registers before adding up the lanes
_MOST_DUPLICATED_WEIGHTS = 1 << 16  # up to this many, each thread sums into its own copy of the gradient


def _vector(e: Emitter, p: Problem) -> Type:
    return p.element.vector(e.target.lanes(p.element.itemsize))


def _window_tile(e: Emitter, p: Problem, rows: Index) -> tuple[int, int]:
    vectors = -(-guess(p.positions, _TYPICAL_POSITIONS) // _vector(e, p).lanes)
    return choose_tile(e.target.vector_registers, guess(rows, 24), vectors, _MOST_VECTORS, 1)


def _extra_ways(e: Emitter, units: Index, tasks: Index) -> Index:
    """Into how many parts to cut each of `units` pieces of work, so that the tasks get even shares."""
    if isinstance(units, int) and isinstance(tasks, int):
        return 1 if units >= 8 * tasks else tasks // math.gcd(units, tasks)
    return e.select((e.coerce(units) >= 8 * tasks) | e.coerce(units % tasks).equals(0), 1, tasks)


def forward(e: Emitter, p: Problem, scratch: Scratch) -> None:
    """result[o, window] = sum over k of weight[o, k] * staged[k, window]."""
    vector, tasks = _vector(e, p), e.tasks_for(p.nanoseconds)
    lanes, (height, width) = vector.lanes, _window_tile(e, p, p.outputs)
    stage = stage_for(p)(e, p, budget=e.target.l2_bytes * 3 // 8, band_unit=width * lanes)
    units = p.batch * p.groups * stage.bands.count
    parts = Split.into(e, p.outputs, height, _extra_ways(e, units, tasks))
    streams_weights = guess(p.outputs * p.depth) >= _STREAMED_WEIGHTS
    turns = 1 << (height - 1).bit_length()
    stage.reserve(scratch, tasks)
    with e.kernel("conv", tasks) as task:
        buffer = stage.open(task)
        with e.loop(*task.share(units * parts.count)) as unit, e.loop(0, stage.blocks.count) as block:
            image, group, band_index, part = unflatten(unit, p.groups, stage.bands.count, parts.count)
            band, (low, high), slab = stage.band(band_index), stage.blocks.piece(e, block), image * p.groups + group
            planes = e.offset(p.image, (slab * p.inputs + low) * p.plane, vector)
            stage.fill(buffer, planes, high - low, band)
            origin, depth = stage.origin(buffer, planes, band), (high - low) * p.taps
            for row, rows in row_tiles(e, *parts.piece(e, part), height, p.outputs):
                filters = e.offset(p.weight, (group * p.outputs + row) * p.depth + low * p.taps, vector)
                for start, masks in vector_tiles(e, band.begin, band.end, width, p.positions, lanes):
                    out = e.offset(p.result, (slab * p.outputs + row) * p.positions + start, vector)
                    tile, windows = Tile(e, vector, rows, len(masks)), e.offset(origin, start, vector)
                    if not stage.blocks.is_whole:
                        with e.when(block > 0):
                            for r, c in tile.cells:
                                tile[r, c] = e.load(vector, out, r * p.positions + c * lanes, masks[c])
                    with e.loop(0, depth) as k:
                        scalars, values = e.offset(filters, k, vector), e.offset(windows, stage.offset(k), vector)
                        if streams_weights:  # the next tile's rows take turns
                            e.prefetch(e.offset(scalars, (height + (k & turns - 1)) * p.depth, vector))
                        tile.add_products(
                            [(p.element, scalars, r * p.depth, None) for r in tile.rows],
                            [(vector, values, c * lanes, masks[c]) for c in tile.columns],
                        )
                    for r, c in tile.cells:
                        e.store(tile[r, c], out, r * p.positions + c * lanes, masks[c])
                if p.finish:
                    with only_if(e, block + 1 >= stage.blocks.count), e.loop(row, row + rows) as channel:
                        p.finish(image, group * p.outputs + channel, band.begin, band.end)


def transposed(e: Emitter, p: Problem, scratch: Scratch) -> None:
    """staged[k, window] += sum over o of weight[o, k] * result[o, window], folded back into the image."""
    vector, tasks = _vector(e, p), e.tasks_for(p.nanoseconds)
    lanes, (height, width) = vector.lanes, _window_tile(e, p, p.depth)
    stage = stage_for(p)(
        e,
        p,
        budget=e.target.l1_bytes,
        band_unit=width * lanes,
        channel_unit=height // math.gcd(height, guess(p.taps, 1)),
        blocks=_extra_ways(e, p.batch * p.groups, tasks),
    )
    stage.reserve(scratch, tasks)
    with e.kernel("conv_transpose", tasks) as task:
        buffer = stage.open(task)
        with e.loop(*task.share(p.batch * p.groups * stage.blocks.count)) as unit:
            image, group, block = unflatten(unit, p.groups, stage.blocks.count)
            (low, high), slab = stage.blocks.piece(e, block), image * p.groups + group
            planes = e.offset(p.image, (slab * p.inputs + low) * p.plane, vector)
            clear(e, vector, planes, (high - low) * p.plane)
            with e.loop(0, stage.bands.count) as band_index:
                band = stage.band(band_index)
                stage.clear(buffer, high - low)
                origin = stage.origin(buffer, planes, band)
                for row, rows in row_tiles(e, low * p.taps, high * p.taps, height, p.depth):
                    filters = e.offset(p.weight, group * p.outputs * p.depth + row, vector)
                    for start, masks in vector_tiles(e, band.begin, band.end, width, p.positions, lanes):
                        tile = Tile(e, vector, rows, len(masks))
                        windows = e.offset(p.result, slab * p.outputs * p.positions + start, vector)
                        with e.loop(0, p.outputs) as o:
                            scalars = e.offset(filters, o * p.depth, vector)
                            values = e.offset(windows, o * p.positions, vector)
                            tile.add_products(
                                [(p.element, scalars, r, None) for r in tile.rows],
                                [(vector, values, c * lanes, masks[c]) for c in tile.columns],
                            )
                        for r in tile.rows:
                            out = e.offset(origin, start + stage.offset(row + r - low * p.taps), vector)
                            for c, mask in enumerate(masks):
                                e.store(tile[r, c] + e.load(vector, out, c * lanes, mask), out, c * lanes, mask)
                stage.fold(buffer, planes, high - low, band)
            if p.finish:
                with e.loop(low, high) as channel:
                    p.finish(image, group * p.inputs + channel, 0, p.plane)


def weight_gradient(e: Emitter, p: Problem, scratch: Scratch) -> None:
    """weight[o, k] = sum over images and windows of result[o, window] * staged[k, window]."""
    vector, tasks, itemsize = _vector(e, p), e.tasks_for(p.nanoseconds), p.element.itemsize
    lanes, weights = vector.lanes, p.groups * p.outputs * p.depth
    height, width = choose_tile(e.target.vector_registers, guess(p.outputs), guess(p.depth), min(lanes, 10), 2)
    splits_images = p.groups == 1 and guess(weights) <= _MOST_DUPLICATED_WEIGHTS and guess(p.batch) >= guess(tasks, 2)
    slices = tasks if splits_images else 1
    slots = e.minimum(p.batch, e.maximum(1, _SUMMED_WINDOWS // e.minimum(p.positions, _SUMMED_WINDOWS // 2)))
    stage = stage_for(p)(
        e,
        p,
        budget=e.target.l2_bytes // 4 // slots,
        band_unit=lanes,
        channel_unit=width // math.gcd(width, guess(p.taps, 1)),
        blocks=1 if splits_images else _extra_ways(e, p.groups, tasks),
    )
    stride = round_up(weights, 32)
    partials = stage.reserve(scratch, tasks, slots, (slices - 1) * stride * itemsize)
    items = p.batch * stage.bands.count
    with e.kernel("conv_weight_grad", tasks) as task:
        buffers, total = stage.open(task), p.weight
        if not is_static(slices, 1):
            total = e.select(task.index > 0, e.offset(partials, (task.index - 1) * stride, vector), p.weight)
        units = p.groups * stage.blocks.count
        begin, end = task.share(items) if splits_images else (0, items)
        with e.loop(*((0, units) if splits_images else task.share(units))) as unit:
            group, block = unflatten(unit, stage.blocks.count)
            low, high = stage.blocks.piece(e, block)
            sums = e.offset(total, group * p.outputs * p.depth, vector)
            with e.loop(0, p.outputs) as o:
                clear(e, vector, e.offset(sums, o * p.depth + low * p.taps, vector), (high - low) * p.taps)
            with e.loop(begin, end, slots) as first:
                last = e.minimum(first + slots, end)

                def locate(item: Index) -> tuple[Index, Reg, Reg, Band]:
                    image, band_index = unflatten(item, stage.bands.count)
                    buffer = e.offset(buffers, (item - first) * stage.size, vector)
                    slab = image * p.groups + group
                    planes = e.offset(p.image, (slab * p.inputs + low) * p.plane, vector)
                    return slab, buffer, planes, stage.band(band_index)

                with e.loop(first, last) as item:
                    slab, buffer, planes, band = locate(item)
                    stage.fill(buffer, planes, high - low, band)
                for row, rows in row_tiles(e, 0, p.outputs, height, p.outputs):
                    for column, columns in row_tiles(e, low * p.taps, high * p.taps, width, p.depth):
                        tile = Tile(e, vector, rows, columns)
                        offsets = [stage.offset(column + c - low * p.taps) for c in tile.columns]
                        with e.loop(first, last) as item:
                            slab, buffer, planes, band = locate(item)
                            grads = e.offset(p.result, (slab * p.outputs + row) * p.positions, vector)
                            origin = stage.origin(buffer, planes, band)
                            for window, mask in e.vectors(band.begin, band.end, lanes):
                                left, right = e.offset(grads, window, vector), e.offset(origin, window, vector)
                                tile.add_products(
                                    [(vector, left, r * p.positions, mask) for r in tile.rows],
                                    [(vector, right, offset, mask) for offset in offsets],
                                )
                        for r in tile.rows:
                            out = e.offset(sums, (row + r) * p.depth + column, vector)
                            added = _sum_each(e, [tile[r, c] for c in tile.columns])
                            e.store(added + e.load(added.type, out), out)
    if not is_static(slices, 1):
        with e.kernel("conv_weight_sum"), e.loop(0, slices - 1) as part:
            partial = e.offset(partials, part * stride, vector)
            for index, mask in e.vectors(0, weights, lanes):
                added = e.load(vector, p.weight, index, mask) + e.load(vector, partial, index, mask)
                e.store(added, p.weight, index, mask)


def _sum_each(e: Emitter, vectors: list[Reg]) -> Reg:
    """Lane i is the sum of the lanes of vector i. Each step halves the lanes of every sum, and joins two vectors."""
    count, lanes = len(vectors), vectors[0].type.lanes
    for step in range(1, lanes.bit_length()):
        half = lanes >> step
        low = [lane for lane in range(2 * lanes) if not lane & half]
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]])
        vectors = [e.shuffle(a, b, low) + e.shuffle(a, b, [lane + half for lane in low]) for a, b in pairs]
    return e.shuffle(vectors[0], vectors[0], range(count))
