"""The fourier pass: transforms of a known length become matrix products, over the modes that matter.

A spectral layer keeps a few modes of a transform, and fills a few of its inverse. Only those rows and columns of the
transform's matrix are multiplied. A long transform is first factored into short ones, by Cooley and Tukey's rule.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops.complex import imag, make_complex, real
from jitgraph.ir.ops.fourier import Fourier
from jitgraph.ir.types import Array, DType, complex_dtype, replace_axis
from jitgraph.passes.occupancy import ALL, positions_filled, positions_read, runs
from jitgraph.passes.simplify import Simplify

# Costs are in complex multiplications and additions for each element of a transform.
_STAGE_COST = 24  # beside its product: the twiddle factors, and a pass through memory
_HOST_COST = 200
_LARGEST_TABLE = 1 << 18  # elements of a matrix, or of twiddle factors
_MOST_RUNS = 3

Kept: TypeAlias = Sequence[list[range] | None]  # for each axis, the stretches that count; None for all of it


def expand_transforms(program: Region) -> Region:
    has_transform = any(isinstance(node.op, Fourier) for node in program.walk())
    return _Expand(program).simplified(program) if has_transform else program


class _Expand(Simplify):
    def __init__(self, program: Region) -> None:
        super().__init__()
        self._read, self._filled = positions_read(program), positions_filled(program)

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if not isinstance(node.op, Fourier):
            return super().visit(node, inputs)
        op, (x,), (out,) = node.op.sized(self), inputs, node.outputs
        assert isinstance(op, Fourier)
        filled, read, result = self._filled.get(node.inputs[0], [ALL] * x.rank), self._read[out], op.infer(x.type)
        shared = [a & b for a, b in zip(filled, read)]
        given, wanted = (
            [_stretches(own[axis] if axis == op.axis else shared[axis], size) for axis, size in enumerate(shape)]
            for own, shape in ((filled, x.shape), (read, result.shape))
        )
        if [] in given or [] in wanted:
            return [ops.zeros_like(result)]
        if _is_cheapest_whole(op, given[op.axis], wanted[op.axis], x.shape[op.axis], result.shape[op.axis]):
            columns, rows = (
                _positions(given[op.axis], x.shape[op.axis]),
                _positions(wanted[op.axis], result.shape[op.axis]),
            )
            return [_spread(_product(op, _gathered(x, given), rows, columns), wanted, result.shape)]
        given[op.axis] = wanted[op.axis] = None
        return [_spread(_in_stages(op, _gathered(x, given)), wanted, result.shape)]


def _stretches(positions: int, size: dims.Dim) -> list[range] | None:
    if not isinstance(size, int):
        return None
    found = runs(positions, size)
    return found if len(found) <= _MOST_RUNS and 4 * sum(map(len, found)) <= 3 * size else None


def _positions(kept: list[range] | None, size: Any) -> Array:
    return np.arange(size) if kept is None else np.concatenate(kept)


def _gathered(x: Value, kept: Kept, window: tuple[range | None, ...] = ()) -> Value:
    """The stretches of `x`, joined. Each block is one slice, which the rules can trace to the value placed there."""
    if len(window) < x.rank:
        stretches: Sequence[range | None] = kept[len(window)] or (None,)
        return ops.concat([_gathered(x, kept, (*window, run)) for run in stretches], len(window))
    starts = tuple(0 if run is None else run.start for run in window)
    sizes = tuple(size if run is None else len(run) for run, size in zip(window, x.shape))
    return _block(x, ops.Slice(starts, sizes, (1,) * x.rank))


def _block(x: Value, window: ops.Slice, reach: int = 8) -> Value:
    """The gradient of a spectrum is a sum of padded blocks, which is never made."""
    match x.node:
        case Node(ops.add, [a, b]) if reach and a.shape == b.shape and window.sizes != x.shape:
            return _block(a, window, reach - 1) + _block(b, window, reach - 1)
    return window(x)


def _spread(x: Value, kept: Kept, shape: dims.Shape) -> Value:
    """The inverse of `_gathered`, with zeros between the stretches."""
    for axis, stretches in reversed(list(enumerate(kept))):
        pieces, taken, end = [], 0, 0
        for run in stretches or ():
            pieces += [_gap(x, axis, run.start - end), ops.slice_axis(x, axis, taken, len(run))]
            taken, end = taken + len(run), run.stop
        if pieces:
            x = ops.concat([*pieces, _gap(x, axis, shape[axis] - end)], axis)
    return x


def _gap(x: Value, axis: int, size: dims.Dim) -> Value:
    return ops.full(replace_axis(x.shape, axis, size), 0, x.dtype)


@functools.cache
def _plan(length: int) -> tuple[int, tuple[int, ...]]:
    """The cost and the lengths of the cheapest stages. The last, which may run along rows, is the longest."""
    factors = [factor for factor in range(2, math.isqrt(length) + 1) if length % factor == 0]
    splits = [
        (factor + _STAGE_COST + _plan(length // factor)[0], (factor, *_plan(length // factor)[1])) for factor in factors
    ]
    return min([(length, (length,)), *splits])


def _staged_cost(length: int) -> int:
    return min(_plan(length)[0], _HOST_COST) if length <= _LARGEST_TABLE else _HOST_COST


def _is_cheapest_whole(op: Fourier, given: list[range] | None, wanted: list[range] | None, *sizes: dims.Dim) -> bool:
    """Whether one product, with the rows that are `wanted` and the columns that are `given`, beats stages."""
    if not isinstance(op.length, int):
        return False
    entries = math.prod(len(_positions(kept, size)) for kept, size in zip((given, wanted), sizes))
    share = 1 if sizes[0] == sizes[1] else 2  # a real side halves the work
    return entries <= _LARGEST_TABLE and entries <= share * op.length * _staged_cost(op.length)


def _roots(op: Fourier, rows: Array, columns: Array, length: int) -> Any:
    """The powers `rows * columns` of a root of unity, exact at each quarter turn."""
    quarters, rest = np.divmod(4 * np.multiply.outer(rows, columns) % (4 * length), length)
    roots = np.exp(0.5j * np.pi * rest / length) * np.array([1, 1j, -1, -1j])[quarters]
    return roots if op.inverse else roots.conj()


def _table(array: Any, dtype: DType) -> Value:
    return ops.constant(np.ascontiguousarray(array, dtype))


def _along(matrix: Array, x: Value, axis: int) -> Value:
    """The complex `matrix` times each vector along `axis` of `x`. Each part of the result is one real product."""
    halves = [(matrix.real, -matrix.imag), (matrix.imag, matrix.real)]
    parts = [real(x), imag(x)] if x.dtype.kind == "c" else [x]
    joined = ops.concat(parts, axis)
    return make_complex(*(_real_along(np.hstack(half[: len(parts)]), joined, axis) for half in halves))


def _real_along(matrix: Array, x: Value, axis: int) -> Value:
    outer, inner = dims.product(x.shape[:axis]), dims.product(x.shape[axis + 1 :])
    if inner == 1:
        product = ops.matmul(ops.reshape(x, (outer, x.shape[axis])), _table(matrix.T, x.dtype))
    else:
        product = ops.matmul(_table(matrix, x.dtype), ops.reshape(x, (outer, x.shape[axis], inner)))
    return ops.reshape(product, replace_axis(x.shape, axis, len(matrix)))


def _product(op: Fourier, x: Value, rows: Array, columns: Array) -> Value:
    assert isinstance(op.length, int)
    matrix = _roots(op, rows, columns, op.length) * op.factor
    if op.doubled:
        matrix *= op.multiplicities(columns if op.real else rows[:, None])
    keeps_fewer = len(rows) < len(columns)
    result = _along(matrix, x if keeps_fewer else _without_infinities(x), op.axis)
    result = _without_infinities(result) if keeps_fewer else result
    return real(result) if op.real else result


def _without_infinities(x: Value) -> Value:
    """NaN in their place. In a signal or in its transform, that leaves NaN throughout, as `Fourier` says."""
    return x - (x - x)


def _in_stages(op: Fourier, x: Value) -> Value:
    length, axis, dtype = op.length, op.axis, complex_dtype(x.dtype)
    if not isinstance(length, int) or _staged_cost(length) >= _HOST_COST:
        return op(x)

    def counted(half: Value) -> Value:
        counts = op.multiplicities(np.arange(length // 2 + 1)).reshape(-1, *[1] * (x.rank - axis - 1))
        return half * _table(counts, dtype) if op.doubled else half

    whole = x
    if op.real:
        whole = ops.pad(counted(x), [0] * x.rank, replace_axis((0,) * x.rank, axis, length - x.shape[axis]))
    result = _stages(op, _without_infinities(whole), axis, _plan(length)[1])
    if x.dtype != dtype:
        return counted(ops.slice_axis(result, axis, 0, length // 2 + 1))
    return real(result) if op.real else result


def _stages(op: Fourier, x: Value, axis: int, lengths: tuple[int, ...]) -> Value:
    """Each stage splits an axis off and transforms along it. The digits of a frequency come out in reverse order."""
    shape, rest = x.shape, math.prod(lengths)
    for position, length in enumerate(lengths, axis):
        whole, rest, short = rest, rest // length, np.arange(length)
        x = ops.reshape(x, replace_axis(x.shape, position, length, rest) if rest > 1 else x.shape)
        x = _along(_roots(op, short, short, length) * (1 if rest > 1 else op.factor), x, position)
        if rest > 1:
            twiddles = _roots(op, short, np.arange(rest), whole)
            x = x * _table(twiddles.reshape(length, rest, *[1] * (x.rank - position - 2)), x.dtype)
    digits = range(axis, axis + len(lengths))
    return ops.reshape(ops.permute(x, (*range(axis), *digits[::-1], *range(digits.stop, x.rank))), shape)
