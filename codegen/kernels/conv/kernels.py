"""Convolution and its two adjoints, as matrix products with a staged band of the image.

Windows lie along the vector lanes and weights are read where they are, so no operand changes its layout.
No size may be zero. Inner loops are kernels of their own, because LLVM's time grows quickly with the depth of a nest.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from jitgraph.codegen.kernels.conv.epilogue import Finish
from jitgraph.codegen.kernels.conv.leftover import Leftover, count_leftover
from jitgraph.codegen.kernels.conv.problem import Problem, Scratch
from jitgraph.codegen.kernels.conv.rows import clear, unflatten
from jitgraph.codegen.kernels.conv.stage import Band, Stage, stage_for
from jitgraph.codegen.kernels.conv.tiles import choose_tile, vector_tiles
from jitgraph.codegen.kernels.microkernel import Tile, sum_each
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import Index, Reg, Type, ceil_div, guess, is_static, round_up

_MOST_VECTORS = 8
_DEEPEST_INLINED = 192  # beside longer filters, a pass of its own for the epilogue costs little
_MOST_SUMS = 10  # of a weight gradient, in one row of a tile
_STREAMED_WEIGHTS = 1 << 11  # fewer do not repay prefetching
_SUMMED_WINDOWS = 1024  # windows that a weight gradient accumulates in registers before adding up the lanes
_FEWEST_SHARED_WINDOWS = 768
_MOST_DUPLICATED_WEIGHTS = 1 << 16  # up to this many, each thread sums into its own copy of the gradient


def _vector(e: Emitter, p: Problem) -> Type:
    return p.element.vector(e.machine.lanes(p.element.itemsize))


def _window_tile(e: Emitter, p: Problem, rows: Index, leftover: int = 0) -> tuple[int, int]:
    vectors = -(-(p.guessed_positions - leftover) // _vector(e, p).lanes)
    return choose_tile(e.machine, guess(rows), vectors, _MOST_VECTORS, 1)


def _extra_ways(e: Emitter, units: Index, tasks: Index) -> Index:
    """Into how many parts to cut each of `units` pieces of work, so that the tasks get even shares."""
    if isinstance(units, int) and isinstance(tasks, int):
        return 1 if units >= 8 * tasks else tasks // math.gcd(units, tasks)
    return e.select((e.coerce(units) >= 8 * tasks) | e.coerce(units % tasks).equals(0), 1, tasks)


def forward(e: Emitter, p: Problem, scratch: Scratch) -> None:
    """result[o, window] = sum over k of weight[o, k] * staged[k, window]."""
    vector, tasks = _vector(e, p), e.tasks_for(p.nanoseconds)
    leftover = count_leftover(e, p)
    height, width = _window_tile(e, p, p.outputs, leftover)
    stage = stage_for(p)(e, p, budget=e.machine.l2_bytes * 3 // 8, band_unit=width * vector.lanes, ways=tasks)
    leftover *= stage.bands.is_whole
    units, tiles = p.batch * p.groups * stage.bands.pieces, ceil_div(p.outputs, height)
    chunks = e.chunks_for(p.nanoseconds // stage.blocks.pieces, units * tiles, tasks)
    is_shallow = stage.blocks.is_whole and guess(p.depth) <= _DEEPEST_INLINED
    inlined = p.epilogue if p.epilogue and is_shallow and p.epilogue.is_short else None
    stage.reserve(scratch, tasks)
    with e.loop(0, stage.blocks.pieces) as block, e.kernel("conv", tasks, chunks) as task:
        buffer, staged = stage.open(task), e.lasting_variable(-1)
        (low, high), (first, last) = stage.blocks.piece(e, block), task.share(units * tiles)
        with e.loop(first // tiles, ceil_div(last, tiles)) as unit:
            image, group, band_index = unflatten(unit, p.groups, stage.bands.pieces)
            band, slab = stage.band(band_index), image * p.groups + group
            planes = e.offset(p.image, (slab * p.inputs + low) * p.plane, vector)
            origin, depth = stage.origin(buffer, planes, band), (high - low) * p.taps
            rest = Leftover(stage, depth, leftover) if leftover else None
            with e.when(staged.get().differs(unit)):  # this thread's last chunk may have ended in the same band
                staged.set(unit)
                stage.fill(buffer, planes, high - low, band)
                if rest:
                    rest.fill(origin)
            if rest:
                band = band._replace(end=band.end - leftover)
            top, bottom = e.maximum(first - unit * tiles, 0), last - unit * tiles
            for row, rows in e.spans(top * height, e.minimum(bottom * height, p.outputs), p.outputs, [height, 1]):
                channel = group * p.outputs + row
                filters = e.offset(p.weight, channel * p.depth + low * p.taps, vector)
                out = e.offset(p.result, (slab * p.outputs + row) * p.positions, vector)
                with e.kernel("conv_rows"):
                    finish = partial(inlined.of_channel, vector, image, channel) if inlined else None
                    _forward_rows(stage, (rows, width), filters, origin, out, band, depth, block, finish)
                if rest:
                    rest.add_rows(rows, filters, out, block)
                if p.epilogue and (rest or not inlined):
                    with e.only_if(block + 1 >= stage.blocks.pieces):
                        begin = band.end if inlined else band.begin
                        p.epilogue.apply(image, (channel, channel + rows), begin, band.end + leftover)


def _forward_rows(
    stage: Stage,
    shape: tuple[int, int],
    filters: Reg,
    origin: Reg,
    out: Reg,
    band: Band,
    depth: Index,
    block: Index,
    finish: Callable[[int], Finish] | None,
) -> None:
    """One band of a few output channels. Blocks of input channels after the first add to what is there."""
    e, p, (rows, width) = stage.e, stage.problem, shape
    vector = _vector(e, p)
    total = band.end if stage.bands.is_whole else p.positions
    for start, masks in vector_tiles(e, band.begin, band.end, width, total, vector.lanes):
        tile = Tile(e, vector, rows, len(masks))
        windows, results = e.offset(origin, start, vector), e.offset(out, start, vector)
        if not is_static(block, 0):
            with e.when(block > 0):
                for r, c in tile.cells:
                    tile[r, c] = e.load(vector, results, r * p.positions + c * vector.lanes, masks[c])
        with e.loop(0, depth) as k:
            scalars, values = e.offset(filters, k, vector), e.offset(windows, stage.offset(k), vector)
            if guess(p.outputs * p.depth) >= _STREAMED_WEIGHTS:  # the rows of the next tile take turns
                ahead = k & (1 << (rows - 1).bit_length()) - 1
                e.prefetch(e.offset(scalars, (rows + ahead) * p.depth, vector))
            tile.add_loaded(
                [(p.element, scalars, r * p.depth, None) for r in tile.rows],
                [(vector, values, c * vector.lanes, masks[c]) for c in tile.columns],
            )
        for r in tile.rows:
            of_row = finish and finish(r)
            for c, mask in enumerate(masks):
                value = of_row(tile[r, c], start + c * vector.lanes, mask) if of_row else tile[r, c]
                e.store(value, results, r * p.positions + c * vector.lanes, mask)


def transposed(e: Emitter, p: Problem, scratch: Scratch) -> None:
    """staged[k, window] += sum over o of weight[o, k] * result[o, window], folded back into the image."""
    vector, tasks = _vector(e, p), e.tasks_for(p.nanoseconds)
    height, width = _window_tile(e, p, p.depth)
    stage = stage_for(p)(
        e,
        p,
        budget=e.machine.l1_bytes,
        band_unit=width * vector.lanes,
        channel_unit=height // math.gcd(height, p.known_taps),
        blocks=_extra_ways(e, p.batch * p.groups, tasks),
    )
    stage.reserve(scratch, tasks)
    units = p.batch * p.groups * stage.blocks.pieces
    with e.kernel("conv_transpose", tasks, e.chunks_for(p.nanoseconds, units, tasks)) as task:
        buffer = stage.open(task)
        with e.loop(*task.share(units)) as unit:
            image, group, block = unflatten(unit, p.groups, stage.blocks.pieces)
            (low, high), slab = stage.blocks.piece(e, block), image * p.groups + group
            planes = e.offset(p.image, (slab * p.inputs + low) * p.plane, vector)
            grads = e.offset(p.result, slab * p.outputs * p.positions, vector)
            clear(e, p.element, planes, (high - low) * p.plane)
            with e.loop(0, stage.bands.pieces) as band_index:
                band = stage.band(band_index)
                stage.clear(buffer, high - low)
                origin = stage.origin(buffer, planes, band)
                for row, rows in e.spans(low * p.taps, high * p.taps, p.depth, [height, 1]):
                    filters, k = e.offset(p.weight, group * p.outputs * p.depth + row, vector), row - low * p.taps
                    with e.kernel("conv_transpose_rows"):
                        _transposed_rows(stage, (rows, width), filters, grads, origin, band, k)
                stage.fold(buffer, planes, high - low, band)
            if p.epilogue:
                p.epilogue.apply(image, (group * p.inputs + low, group * p.inputs + high), 0, p.plane)


def _transposed_rows(
    stage: Stage, shape: tuple[int, int], filters: Reg, grads: Reg, origin: Reg, band: Band, k: Index
) -> None:
    """One band of a few taps, from tap `k` of the channel block on."""
    e, p, (rows, width) = stage.e, stage.problem, shape
    vector = _vector(e, p)
    for start, masks in vector_tiles(e, band.begin, band.end, width, p.positions, vector.lanes):
        tile, windows = Tile(e, vector, rows, len(masks)), e.offset(grads, start, vector)
        with e.loop(0, p.outputs) as o:
            scalars, values = e.offset(filters, o * p.depth, vector), e.offset(windows, o * p.positions, vector)
            tile.add_loaded(
                [(p.element, scalars, r, None) for r in tile.rows],
                [(vector, values, c * vector.lanes, masks[c]) for c in tile.columns],
            )
        for r in tile.rows:
            out = e.offset(origin, start + stage.offset(k + r), vector)
            for c, mask in enumerate(masks):
                e.store(tile[r, c] + e.load(vector, out, c * vector.lanes, mask), out, c * vector.lanes, mask)


def weight_gradient(e: Emitter, p: Problem, scratch: Scratch) -> None:
    """weight[o, k] = sum over images and windows of result[o, window] * staged[k, window]."""
    vector, tasks, weights = _vector(e, p), e.tasks_for(p.nanoseconds), p.groups * p.outputs * p.depth
    widest = min(vector.lanes, _MOST_SUMS)
    height, width = choose_tile(e.machine, guess(p.outputs), guess(p.depth), widest, 2)
    has_images = guess(p.batch) * p.guessed_positions >= _FEWEST_SHARED_WINDOWS
    splits_images = p.groups == 1 and guess(weights) <= _MOST_DUPLICATED_WEIGHTS and has_images
    slots = e.minimum(p.batch, e.maximum(1, _SUMMED_WINDOWS // e.minimum(p.positions, _SUMMED_WINDOWS // 2)))
    stage = stage_for(p)(
        e,
        p,
        budget=e.machine.l2_bytes // 4 // slots,
        band_unit=vector.lanes,
        channel_unit=width // math.gcd(width, p.known_taps),
        blocks=1 if splits_images else _extra_ways(e, p.groups, tasks),
    )
    items, units = p.batch * stage.bands.pieces, p.groups * stage.blocks.pieces
    # Each chunk of images has a copy of the gradient to clear and to add, and should fill the slots.
    most = e.minimum(items // slots, p.nanoseconds // (8 * weights)) if splits_images else units
    chunks = e.chunks_for(p.nanoseconds, most, tasks)
    copies, stride = tasks * chunks - 1 if splits_images else 0, round_up(weights, 32)
    partials = stage.reserve(scratch, tasks, slots, copies * stride * p.element.itemsize)
    with e.kernel("conv_weight_grad", tasks, chunks) as task:
        buffers, total = stage.open(task), p.weight
        if not is_static(copies, 0):
            total = e.select(task.index > 0, e.offset(partials, (task.index - 1) * stride, vector), p.weight)
        with e.loop(*((0, units) if splits_images else task.share(units))) as unit:
            group, block = unflatten(unit, stage.blocks.pieces)
            sums = e.offset(total, group * p.outputs * p.depth, vector)
            share = task.share(items) if splits_images else (0, items)
            _sum_block(stage, (height, width), buffers, slots, sums, group, stage.blocks.piece(e, block), share)
    if not is_static(copies, 0):
        with e.kernel("conv_weight_sum"), e.loop(0, copies) as copy:
            partial = e.offset(partials, copy * stride, vector)
            for index, mask in e.vectors(0, weights, vector.lanes):
                added = e.load(vector, p.weight, index, mask) + e.load(vector, partial, index, mask)
                e.store(added, p.weight, index, mask)


def _sum_block(
    stage: Stage,
    shape: tuple[int, int],
    buffers: Reg,
    slots: Index,
    sums: Reg,
    group: Index,
    channels: tuple[Index, Index],
    items: tuple[Index, Index],
) -> None:
    """The gradient for one block of input channels over some items, which are bands of images, `slots` at a time."""
    e, p, (height, width), (low, high) = stage.e, stage.problem, shape, channels
    with e.loop(0, p.outputs) as o:
        clear(e, p.element, e.offset(sums, o * p.depth + low * p.taps, p.element), (high - low) * p.taps)
    with e.loop(*items, slots) as first:
        last = e.minimum(first + slots, items[1])

        def locate(item: Index) -> tuple[Index, Reg, Reg, Band]:
            image, band_index = unflatten(item, stage.bands.pieces)
            slab, buffer = image * p.groups + group, e.offset(buffers, (item - first) * stage.size, p.element)
            return slab, buffer, e.offset(p.image, (slab * p.inputs + low) * p.plane, p.element), stage.band(band_index)

        with e.loop(first, last) as item:
            _, buffer, planes, band = locate(item)
            stage.fill(buffer, planes, high - low, band)
        for row, rows in e.spans(0, p.outputs, p.outputs, [height, 1]):
            for column, columns in e.spans(low * p.taps, high * p.taps, p.depth, [width, 1]):
                out, k = e.offset(sums, row * p.depth + column, p.element), column - low * p.taps
                with e.kernel("conv_weight_tile"):
                    _sum_tile(stage, (rows, columns), locate, (first, last), row, k, out)


def _sum_tile(
    stage: Stage,
    shape: tuple[int, int],
    locate: Callable[[Index], tuple[Index, Reg, Reg, Band]],
    items: tuple[Index, Index],
    row: Index,
    k: Index,
    out: Reg,
) -> None:
    e, p = stage.e, stage.problem
    vector = _vector(e, p)
    tile = Tile(e, vector, *shape)
    offsets = [stage.offset(k + c) for c in tile.columns]
    with e.loop(*items) as item:
        slab, buffer, planes, band = locate(item)
        grads = e.offset(p.result, (slab * p.outputs + row) * p.positions, vector)
        origin = stage.origin(buffer, planes, band)
        for window, mask in e.vectors(band.begin, band.end, vector.lanes):
            left, right = e.offset(grads, window, vector), e.offset(origin, window, vector)
            tile.add_loaded(
                [(vector, left, r * p.positions, mask) for r in tile.rows],
                [(vector, right, offset, mask) for offset in offsets],
            )
    for r in tile.rows:
        added = sum_each(e, tile.row(r))
        e.store(added + e.load(added.type, out, r * p.depth), out, r * p.depth)
