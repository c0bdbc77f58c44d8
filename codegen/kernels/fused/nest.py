"""Choose a fused kernel's loops: their order, which one is vectorised, and which one the threads share."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from math import prod

from jitgraph.codegen.kernels.arithmetic import instruction_count
from jitgraph.codegen.kernels.fused.body import Body
from jitgraph.codegen.schedule.expr import Apply, Expr, Gather, Reduce, Store
from jitgraph.codegen.target import Target
from jitgraph.ir import dims
from jitgraph.ir.dims import estimate
from jitgraph.passes.machine import Machine

_ACCESS_COST = 2.5  # of one vector load or store, in instructions
_ACROSS_LANES_COST = 12  # of reducing a vector to a scalar
_SHORT_REDUCTION = 32
_UNROLLED_WORK_PER_REGISTER = 6
_LONG_CHAIN = 32  # instructions that each wait for the last; the CPU does not look far enough ahead to hide as many
_MOST_UNROLLED_WORK = 1000  # instructions
_HOT_VECTORS = 2048  # a kernel this long repays compiling that many
_BLOCK_BYTES_PER_ELEMENT = 64  # over all operands; a block of rows must stay in L1 from its first pass to its last
_MOST_BLOCK_ROWS = 16
_LARGE_BODY = 120  # terms; compiling more twice costs too much for the tenth that masks take
_PREFETCH_ELEMENTS = 512


@dataclass(frozen=True)
class Nest:
    """`body` with its loops in order, outermost first. The axes of its row come last."""

    body: Body
    vector: int | None
    lanes: int
    split: int | None
    nanoseconds: float  # for each element, on one thread
    peel: bool  # whether the last, partial vector gets its own copy of the loop; else every vector is masked
    transposes: bool  # the last loop runs `lanes` steps at a time, inside the vector loop
    block: int  # rows that make each pass together, so that one's latency is hidden by the others' work
    lookahead: tuple[int, int] | None  # a loop, and how many of its steps ahead to prefetch
    streams: list[Expr]  # what to prefetch


def plan_nest(body: Body, target: Target, is_worth_threads: Callable[[int], bool]) -> Nest:
    machine = target.machine
    body = body.reordered(sorted(range(len(body.sizes)), key=lambda axis: (axis in body.row, -_spread(body, axis))))
    widest = max([term.dtype.itemsize for term in body.terms if term.dtype.kind == "f"] or [0])
    lanes = machine.lanes(max(4, widest or max(term.dtype.itemsize for term in body.terms)))
    sizes = [estimate(size) for size in body.sizes]
    is_wide = len(sizes) > 1 and not body.row and machine.is_split_by_columns(prod(sizes[:-1]), sizes[-1])

    flat = _coalesce(body, keep_last=False)
    vector, cost = _choose_vector(flat, lanes, target)
    nanoseconds = cost / (machine.instructions_per_cycle * machine.cycles_per_nanosecond)
    is_static = all(isinstance(size, int) for size in body.sizes)
    parallel = target.threads > 1 and (not is_static or is_worth_threads(int(nanoseconds * prod(sizes))))
    if parallel and is_wide:
        body = _coalesce(body, keep_last=True)
        vector, _ = _choose_vector(body, lanes, target)
    else:
        body = flat

    across = _transposed_axis(body, vector, machine)
    inner = body.row or _reduced_innermost(body, parallel) or across
    order = sorted(range(len(body.sizes)), key=lambda axis: (axis in inner, axis == vector))
    split = _choose_split(body, [axis for axis in order if axis not in inner], is_wide, target) if parallel else None
    lanes = (
        1
        if vector is None
        else _unrolled(body, vector, lanes, target, (1,) if across else (2,) if body.row else (4, 2))
    )
    peel = not target.has("avx512vl") or len(body.terms) <= _LARGE_BODY
    vector, split = (None if axis is None else order.index(axis) for axis in (vector, split))
    body = body.reordered(order)
    block = _block_rows(body, vector, machine)
    streams = _streams(body, machine)
    lookahead = _lookahead(body, vector, block) if streams else None
    return Nest(body, vector, lanes, split, nanoseconds, peel, bool(across), block, lookahead, streams)


def _block_rows(body: Body, vector: int | None, machine: Machine) -> int:
    length = dims.product(body.sizes[axis] for axis in body.row)
    if vector not in body.row or not isinstance(length, int):
        return 1
    return max(1, min(machine.l1_bytes // _BLOCK_BYTES_PER_ELEMENT // length, _MOST_BLOCK_ROWS))


def _streams(body: Body, machine: Machine) -> list[Expr]:
    """The accesses that will miss the cache."""
    streams = [term for term in _accesses(body) if 0 not in term.strides and not isinstance(term, Gather | Reduce)]
    size = prod(map(estimate, body.sizes))
    if size * sum(term.dtype.itemsize for term in streams) > machine.l2_bytes * machine.threads:
        return streams
    return [term for term in streams if term.pointer in body.cold and size >= 4 * _PREFETCH_ELEMENTS]


def _lookahead(body: Body, vector: int | None, block: int) -> tuple[int, int] | None:
    if vector != len(body.sizes) - 1:
        return None
    if not body.row:
        return vector, _PREFETCH_ELEMENTS
    length = prod(estimate(body.sizes[axis]) for axis in body.row)
    return len(body.sizes) - len(body.row) - 1, max(block, -(-_PREFETCH_ELEMENTS // length))


def has_cheap_stride(stride: object, target: Target) -> bool:
    """Whether a vector with this stride is moved as one wider vector and a shuffle, rather than lane by lane."""
    return isinstance(stride, int) and (stride == -1 or (abs(stride) <= 4 and target.has("avx512vl")))


def _accesses(body: Body) -> list[Expr]:
    return [term for term in body.terms if term.pointer is not None]


def _spread(body: Body, axis: int) -> float:
    """How far apart in memory the steps of a loop are: the mean log stride, weighted by the size of each operand."""
    total = weights = 0.0
    for term in _accesses(body):
        if term.strides[axis] != 0:
            weight = prod(estimate(size) for size, stride in zip(body.sizes, term.strides) if stride != 0)
            total += weight * math.log2(1 + abs(estimate(term.strides[axis])))
            weights += weight
    return total / weights if weights else math.inf


def _coalesce(body: Body, keep_last: bool) -> Body:
    """Join neighbouring loops that every access walks as one."""
    all_strides = {term.strides for term in body.terms if term.strides}
    for axis in reversed(range(1, len(body.sizes) - keep_last)):
        if (axis in body.row) == (axis - 1 in body.row):
            if all(strides[axis - 1] == strides[axis] * body.sizes[axis] for strides in all_strides):
                body = body.joined(axis)
                all_strides = {strides[: axis - 1] + strides[axis:] for strides in all_strides}
    return body


def _choose_vector(body: Body, lanes: int, target: Target) -> tuple[int | None, float]:
    """The axis whose vectorisation costs least, and that cost in instructions for each element."""
    row_length = prod(estimate(body.sizes[axis]) for axis in body.row)

    def cost(vector: int | None) -> float:
        size = 1 if vector is None else estimate(body.sizes[vector])
        per_element = -(-size // lanes) / size
        total = 0.0
        for index, term in enumerate(body.terms):
            work: float = instruction_count(term.op, term.dtype) if isinstance(term, Apply) else 0
            if isinstance(term, Reduce):
                work += 1 + (_ACROSS_LANES_COST / -(-size // lanes) if vector in body.reduced_axes(term) else 0)
            if term.pointer is not None:
                stride = 0 if vector is None else term.strides[vector]
                scattered = isinstance(term, Gather) and vector in body.axes[term.operands[0]]
                if scattered or not (stride in (0, 1) or has_cheap_stride(stride, target)):
                    work += _ACCESS_COST * min(size, lanes) * (1.5 if isinstance(term, Store) else 1)
                else:
                    work += _ACCESS_COST * max(1, abs(estimate(stride)))
            if body.row and not body.axes[index] & body.row and not isinstance(term, Reduce):
                total += work / row_length * (1 if vector in body.row else per_element)
            else:
                total += work * per_element
        return total

    costs = {vector: cost(vector) for vector in [*reversed(range(len(body.sizes))), None]}
    best = min(costs, key=costs.__getitem__)
    return best, costs[best]


def _reduced_innermost(body: Body, parallel: bool) -> frozenset[int]:
    """The loops of a reduction, if running them innermost does no harm: its sum then stays in a register."""
    for term in body.terms:
        if isinstance(term, Reduce):
            axes = body.reduced_axes(term)
            sizes = [body.sizes[axis] for axis in axes]
            is_short = all(isinstance(size, int) for size in sizes) and prod(map(estimate, sizes)) <= _SHORT_REDUCTION
            is_cached = not parallel and prod(map(estimate, body.sizes)) <= 1 << 16
            if len(axes) < len(body.sizes) and (is_short or is_cached):
                return axes
    return frozenset()


def _transposed_axis(body: Body, vector: int | None, machine: Machine) -> frozenset[int]:
    """The loop along which an operand that is moved lane by lane is contiguous.

    Run in short stretches inside the vector loop, it reads whole squares, which are transposed in registers.
    """
    if vector is not None and not any(isinstance(term, Reduce) for term in body.terms):
        for term in _accesses(body):
            if 1 in term.strides and abs(estimate(term.strides[vector])) >= machine.line_bytes // 4:
                return frozenset([term.strides.index(1)])
    return frozenset()


def _choose_split(body: Body, candidates: list[int], is_wide: bool, target: Target) -> int | None:
    if not is_wide:
        for axis in candidates:
            size = estimate(body.sizes[axis])
            if size >= 8 * target.threads or size % target.threads == 0:
                return axis
    return max(candidates, key=lambda axis: estimate(body.sizes[axis]), default=None)


def _unrolled(body: Body, vector: int, lanes: int, target: Target, factors: tuple[int, ...]) -> int:
    """Lanes for each iteration: fewer for a short axis, and several registers' worth to hide latency."""
    size = body.sizes[vector]
    if isinstance(size, int) and size <= lanes:
        return 1 << (size - 1).bit_length()
    costs = [instruction_count(term.op, term.dtype) if isinstance(term, Apply) else 1 for term in body.terms]
    size, registers = estimate(size), target.machine.vector_registers
    is_hot = prod(map(estimate, body.sizes)) >= _HOT_VECTORS * lanes
    for factor in factors:
        wastes_little = size >= 8 * factor * lanes or -size % (factor * lanes) < lanes
        is_small = factor * sum(costs) <= _UNROLLED_WORK_PER_REGISTER * registers
        waits = is_hot and factor * sum(costs) <= _MOST_UNROLLED_WORK and _longest_chain(body, costs) >= _LONG_CHAIN
        waits = waits and factor * _most_live(body, vector) <= 1.5 * registers and -size % (factor * lanes) <= size // 3
        if waits or (wastes_little and (is_small or body.row)):
            return factor * lanes
    return lanes


def _longest_chain(body: Body, costs: list[int]) -> int:
    chains: list[int] = []
    for term, cost in zip(body.terms, costs):
        chains.append(cost + max((chains[index] for index in term.operands), default=0))
    return max(chains)


def _most_live(body: Body, vector: int) -> int:
    """How many vectors the body holds at once."""
    live: set[int] = set()
    most = 0
    for index, term in reversed(list(enumerate(body.terms))):
        live.discard(index)
        live.update(operand for operand in term.operands if vector in body.axes[operand])
        most = max(most, len(live))
    return most
