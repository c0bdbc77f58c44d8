"""Choosing how to compute a product: the vector axis, the register tile, blocking, packing and threads.

Costs are cycles of the target's `Machine`.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from jitgraph.codegen.kernels.gemm.problem import Problem
from jitgraph.codegen.kernels.microkernel import LONGEST_SIDE, covering_cycles, step_cycles
from jitgraph.codegen.llvm.registers import Index
from jitgraph.codegen.target import Target
from jitgraph.ir.dims import TYPICAL_SIZE

TILES_TO_REPAY_PACKING = 8

_MAX_CHAIN = 1024  # terms that one accumulator adds in a row; rounding errors grow with it
_MAX_NARROW_BLOCKS = 64  # more blocks than this are added up in float64


class Split(NamedTuple):
    """Into how many parts each axis is cut, one task for each combination."""

    batch: int = 1
    rows: int = 1
    columns: int = 1
    depth: int = 1


@dataclass(frozen=True)
class Plan:
    lanes: int
    along_depth: bool  # vectors run along the depth (dot products) rather than along the columns (outer products)
    height: int  # of a tile, in rows
    width: int  # of a tile, in columns
    fold: int  # steps of the depth that share a vector, when the columns fill only part of one
    row_block: int
    column_block: int
    depth_block: int
    pack: bool  # copy each panel of `b` to a dense buffer even when its rows are contiguous
    prefetch: bool
    one_pass: bool  # each tile covers the whole depth of every product
    direct: bool  # tiles go straight from registers to the result, not through a buffer of sums
    wide_sums: bool
    split: Split
    even: bool  # rows and columns divide into equal parts, rather than at multiples of the tile
    cycles: float  # for one task


class _Term(NamedTuple):
    depth: int | None
    a_strides: tuple[int | None, int | None]
    b_strides: tuple[int | None, int | None]


class _Outline(NamedTuple):
    """What planning depends on. None stands for a run-time value."""

    itemsize: int
    is_float: bool
    batch: int | None
    rows: int | None
    columns: int | None
    terms: tuple[_Term, ...]
    dense_result: bool
    epilogue_size: int


def choose(problem: Problem, target: Target, may_split_depth: bool) -> tuple[Problem, Plan]:
    """The better of the problem and its transpose, with its plan."""
    options = [(p, _best(_outline(p), target, may_split_depth)) for p in (problem, problem.transposed)]
    return min(options, key=lambda option: option[1].cycles)


def _outline(problem: Problem) -> _Outline:
    def known(size: Index) -> int | None:
        return size if isinstance(size, int) else None

    terms = tuple(
        _Term(known(term.depth), *[(known(x.row_stride), known(x.column_stride)) for x in (term.a, term.b)])
        for term in problem.products
    )
    batch = [size for size in problem.batch if isinstance(size, int)]
    return _Outline(
        problem.element.itemsize,
        problem.element.is_float,
        math.prod(batch) if len(batch) == len(problem.batch) else None,
        known(problem.rows),
        known(problem.columns),
        terms,
        known(problem.out.column_stride) == 1,
        problem.epilogue_size,
    )


@functools.lru_cache(maxsize=1024)
def _best(outline: _Outline, target: Target, may_split_depth: bool) -> Plan:
    model = _Model(outline, target)
    splits = list(model.splits(may_split_depth))
    options = ((model.cycles(*tile, split), tile, split) for tile in model.tiles() for split in splits)
    cycles, tile, split = min(options, key=lambda option: option[0])
    return model.plan(*tile, split, cycles)


def _ceil(size: int, divisor: int) -> int:
    return -(-size // divisor)


def _even_block(size: int | None, limit: int, multiple: int) -> int:
    """A block size near `limit` that leaves no small remainder."""
    limit = max(limit // multiple, 1) * multiple
    return _ceil(_ceil(size, _ceil(size, limit)), multiple) * multiple if size else limit


class _Model:
    def __init__(self, outline: _Outline, target: Target) -> None:
        self.outline = outline
        self.target = target
        self.machine = target.machine
        self.itemsize = outline.itemsize
        self.lanes = min(target.machine.lanes(outline.itemsize), 16)
        self.batch = outline.batch or 8
        self.rows = outline.rows or TYPICAL_SIZE
        self.columns = outline.columns or TYPICAL_SIZE
        self.depths = [term.depth or TYPICAL_SIZE for term in outline.terms]
        self.depth = sum(self.depths)
        self.depth_is_known = all(term.depth for term in outline.terms)
        self.is_known = None not in (outline.batch, outline.rows, outline.columns) and self.depth_is_known
        self.must_pack = any(term.b_strides[1] != 1 for term in outline.terms)
        self.by_lane = target.has_lane_fma and outline.is_float
        self.rows_share_loads = self.by_lane and all(t.a_strides[0] == 1 != t.a_strides[1] for t in outline.terms)
        self.fold = 1
        if outline.columns and len(outline.terms) == 1 and outline.terms[0].a_strides[1] == 1 and not self.must_pack:
            fits = 1 << (self.lanes // outline.columns or 1).bit_length() - 1
            self.fold = min(fits, 16 // self.itemsize) if self.depth >= 32 and self.itemsize >= 4 else 1
        self.b_stride = max((self._bytes(term.b_strides[0]) for term in outline.terms), default=0)
        self.misaligned = self.b_stride % (self.lanes * self.itemsize) != 0
        per_vector = [0 if t.b_strides[1] == 1 else 4 if t.b_strides[0] == 1 else 2 * self.lanes for t in outline.terms]
        self.pack_cycles = sum(cost * _ceil(k, self.lanes) * self.lanes for cost, k in zip(per_vector, self.depths))

    def _bytes(self, stride: int | None) -> int:
        return self.itemsize * (TYPICAL_SIZE + 1 if stride is None else abs(stride))

    # Candidates

    def tiles(self) -> Iterator[tuple[bool, int, int]]:
        outline, lanes = self.outline, self.lanes
        registers = self.machine.vector_registers - (1 if self.target.has_fma and outline.is_float else 2)
        # Each row at a run-time stride takes an address register.
        tallest = min(self.rows, LONGEST_SIDE if all(term.a_strides[0] is not None for term in outline.terms) else 8)
        for vectors in range(1, min(8 if self.rows > 1 else registers // 2 + 1, _ceil(self.columns, lanes)) + 1):
            highest = min(tallest, registers // vectors - 1) or 1
            while (
                self.by_lane and highest > 1 and (highest + 1) * vectors + self._left_registers(highest) > registers + 1
            ):
                highest -= 1
            for height in range(max(1, highest // 2), highest + 1):
                yield False, height, vectors * lanes
        if outline.terms and all(term.a_strides[1] == 1 == term.b_strides[0] for term in outline.terms):
            for height, width in itertools.product(range(1, min(self.rows, 5) + 1), range(1, min(self.columns, 8) + 1)):
                if height * width + height <= registers:
                    yield True, height, width

    def _left_registers(self, height: int) -> int:
        """With multiplies by lane, the vectors of `a` stay in registers beside those of `b`."""
        return _ceil(height, self.lanes) if self.rows_share_loads else height

    def splits(self, may_split_depth: bool) -> Iterator[Split]:
        yield Split()
        threads = self.machine.threads
        work = self.batch * self.depth * (self.rows + 4) * _ceil(self.columns, self.lanes) // 2
        tasks = min(threads, work // (2 * self.machine.fork_cycles)) if self.is_known else threads
        if tasks < 2:
            return
        axes = ["rows", "columns"] + ["batch"] * (self.batch > 1) + ["depth"] * (may_split_depth and self.batch == 1)
        for axis in axes:
            yield Split(**{axis: tasks})
        if self.is_known:
            for first, second in itertools.combinations([axis for axis in axes if axis != "depth"], 2):
                for parts in range(2, tasks // 2 + 1):
                    if tasks % parts == 0:
                        yield Split(**{first: parts, second: tasks // parts})

    # Costs

    def _outer_tile(self, height: int, width: int, depth: float) -> float:
        vectors = _ceil(width, self.lanes)
        left = height / self.lanes if self.by_lane else height
        loads = left + vectors * (2 if self.misaligned and not self.must_pack else 1)
        step = step_cycles(self.machine, height * vectors, loads) + 0.08 * left + 0.12 * vectors + 0.2
        passes = len(self.depths) if self.must_pack else 1
        return depth / self.fold * (step + self.fold - 1) + passes * (12 + height * vectors * self.fold)

    def _dot_tile(self, height: int, width: int, depth: float) -> float:
        steps = sum(math.ceil(k * depth / self.depth / self.lanes) for k in self.depths)
        step = step_cycles(self.machine, height * width, (height + width) * (2 if self.misaligned else 1))
        return steps * (step + 0.1 * height + 0.2 * width) + 30 + 2 * height * width + 2 * height

    def _share(self, height: int, width: int, split: Split) -> tuple[int, int]:
        """The most rows and columns that one task gets."""
        rows, columns = (
            _ceil(self.rows, height * split.rows) * height,
            _ceil(self.columns, width * split.columns) * width,
        )
        if self._is_even(split):
            rows, columns = self.rows // split.rows, self.columns // split.columns
        return min(rows, self.rows), min(columns, self.columns)

    def _is_even(self, split: Split) -> bool:
        whole_vectors = split.columns == 1 or self.columns % (split.columns * self.lanes) == 0
        return self.is_known and self.rows % split.rows == 0 and whole_vectors

    def _remote_shares(self, split: Split) -> tuple[float, float, float]:
        """How much of `a`, `b` and the result another core holds, if other kernels split them as they usually do."""

        def remote(axes: tuple[str, str], sizes: tuple[int, int], last_is_inner: bool) -> float:
            outer, inner = (0, 1) if last_is_inner else (1, 0)
            home = axes[inner if self.machine.is_split_by_columns(sizes[outer], sizes[inner]) else outer]
            return 0 if getattr(split, home if self.batch == 1 else "batch") > 1 else 0.5

        if not self.outline.terms:
            return 0, 0, 0
        term, depth = self.outline.terms[0], self.depths[0]
        return (
            remote(("rows", "depth"), (self.rows, depth), term.a_strides[1] == 1),
            remote(("depth", "columns"), (depth, self.columns), term.b_strides[1] == 1),
            2 * remote(("rows", "columns"), (self.rows, self.columns), self.outline.dense_result),
        )

    def cycles(self, along_depth: bool, height: int, width: int, split: Split) -> float:
        outline, machine, tile = self.outline, self.machine, self._dot_tile if along_depth else self._outer_tile
        depth = self.depth / split.depth
        rows, columns = self._share(height, width, split)
        total = covering_cycles(rows, columns, height, width, lambda h, w: tile(h, w, depth))

        vectors = _ceil(columns, self.lanes)
        if not along_depth:
            total += vectors * self.pack_cycles / split.depth
        if not outline.dense_result:
            total += rows * columns * (1.5 + outline.epilogue_size / 2)
        elif along_depth:
            total += rows * (4 + vectors * (2 + outline.epilogue_size / 2))
        else:
            total += rows * vectors * outline.epilogue_size / 2
        # What a task touches has to reach its core, and what another core wrote last comes more slowly.
        sizes = rows * depth, depth * columns, rows * columns
        total += sum(sizes) * self.itemsize / machine.l2_bytes_per_cycle
        if machine.threads > 1:
            remote = sum(size * share for size, share in zip(sizes, self._remote_shares(split)))
            total += remote * self.itemsize / machine.remote_bytes_per_cycle
        total *= _ceil(self.batch, split.batch)

        if split != Split():
            total += self.machine.fork_cycles
            is_known = outline.batch, outline.rows, outline.columns, self.depth_is_known
            if any(parts > 1 and not known for parts, known in zip(split, is_known)):
                total *= 1.15  # it may turn out too short to share
        if split.depth > 1:
            total += 300 + rows * vectors * split.depth * 4
        return total

    # Blocking

    def _crowding(self, stride: int, width: int) -> int:
        """Cache bytes that one row uses up. Rows at a power-of-two stride compete for the same few sets."""
        return max(min(stride & -stride, self.machine.page_bytes), width)

    def plan(self, along_depth: bool, height: int, width: int, split: Split, cycles: float) -> Plan:
        outline, itemsize, lanes, l2 = self.outline, self.itemsize, self.lanes, self.machine.l2_bytes
        rows, columns = self._share(height, width, split)
        longest = _ceil(max(self.depths, default=1), split.depth)
        sums_bytes = l2 // 8
        panel_bytes, column_block, pack = width * itemsize, width, False
        if along_depth:
            limit = min(_MAX_CHAIN * lanes // 4, l2 // 4 // itemsize // min(rows, 64))
            column_block = _even_block(outline.columns, 64, width)
        elif rows <= height and not self.must_pack and longest * columns * itemsize > l2:
            # Nothing in `b` is used twice, so read it in the order that memory streams best: a few whole rows.
            limit, column_block = 16, _even_block(outline.columns, sums_bytes // 8 // height, width)
        else:
            limit = _MAX_CHAIN
            crowded = min(longest, limit) * self._crowding(self.b_stride, panel_bytes) > l2
            spread = longest * self.b_stride > 2 * l2 and self.b_stride > 2 * panel_bytes
            uses = rows // height // TILES_TO_REPAY_PACKING
            pack = self.fold == 1 and (
                uses >= 1 and (crowded or spread) or uses >= 2 and self.misaligned and longest > 32
            )
            if pack or self.must_pack:
                limit = min(limit, l2 // 4 // panel_bytes)
            a_stride = max((self._bytes(term.a_strides[1]) for term in outline.terms), default=0)
            limit = min(limit, max(128, l2 // 2 // self._crowding(a_stride, self.machine.line_bytes)))
        depth_block = _even_block(longest if self.depth_is_known else None, limit, lanes)

        blocks = sum(_ceil(depth, depth_block * split.depth) for depth in self.depths)
        packs = not along_depth and (pack or self.must_pack)
        in_one_go = blocks <= 1 or (not packs and self.depth <= limit * split.depth)
        # An epilogue in the tile is compiled once for each accumulator. That pays only beside a short depth.
        inline_limit = 10 if self.depth <= 128 else 3
        finishes_cheaply = split.depth > 1 or outline.dense_result and outline.epilogue_size <= inline_limit
        # With run-time sizes there may be fewer tasks than planned, each with more of the depth.
        is_bounded = self.is_known if split.depth > 1 else self.depth_is_known
        one_pass = is_bounded and in_one_go
        direct = one_pass and finishes_cheaply and not along_depth
        is_long = not self.depth_is_known or blocks > _MAX_NARROW_BLOCKS and self.depth > 16 * _MAX_CHAIN
        wide_sums = outline.is_float and itemsize < 8 and is_long

        row_limit = 1024 if packs else max(64, l2 // 2 // itemsize // max(1, min(self.depth, depth_block)))
        if not direct:
            room = self.machine.l1_bytes // 2 if one_pass and not packs else sums_bytes
            row_limit = min(row_limit, room // (column_block * (8 if wide_sums else itemsize)))
        row_block = _even_block(outline.rows and rows, row_limit, height)
        footprint = self.batch * (rows * self.depth + self.depth * columns + rows * columns) * itemsize
        prefetch = footprint > self.machine.l1_bytes and height * width >= (8 if along_depth else 8 * lanes)
        prefetch &= along_depth or rows > 1  # one row leaves no time to spare, and the hardware follows its strides
        tile, blocking = (height, width, self.fold), (row_block, column_block, depth_block)
        choices = pack, prefetch, one_pass, direct, wide_sums
        return Plan(lanes, along_depth, *tile, *blocking, *choices, split, self._is_even(split), cycles)
