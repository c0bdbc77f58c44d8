"""Rewrites of ops that move elements."""

from __future__ import annotations

import itertools

from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Shape
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.op import Op
from jitgraph.ir.ops.windows import Window
from jitgraph.ir.types import FLOAT16, replace_axis
from jitgraph.passes.rules.constants import fill_of, number_of
from jitgraph.passes.rules.registry import rule

_SPARSE = 4  # an addend that fills at most 1 / _SPARSE of the sum is added in place


@rule(ops.Reshape, ops.Permute, ops.Slice)
def move_fill(op: Op, x: Value) -> Value | None:
    """Exact."""
    fill = fill_of(x)
    if fill is None or not x.type.is_static and isinstance(op, ops.Reshape):  # it may have a count to check
        return None
    return ops.broadcast_to(fill, op.infer(x.type).shape)


@rule(ops.Broadcast)
def merge_broadcasts(op: ops.Broadcast, x: Value) -> Value | None:
    """Exact."""
    match x.node:
        case Node(ops.Broadcast(), [source]):
            return ops.broadcast_to(source, op.shape)
    return x if x.shape == op.shape else None


@rule(ops.Reshape)
def merge_reshapes(op: ops.Reshape, x: Value) -> Value | None:
    """Exact."""
    match x.node:
        case Node(ops.Reshape(), [source]):
            return ops.reshape(source, op.shape)
    return x if x.shape == op.shape else None


@rule(ops.Permute)
def merge_permutes(op: ops.Permute, x: Value) -> Value | None:
    """Two permutations in a row are one, and one that moves only axes of size 1 is a reshape. Exact."""
    match x.node:
        case Node(ops.Permute(inner), [source]):
            return ops.permute(source, (inner[axis] for axis in op.perm))
    moved = [axis for axis in op.perm if x.shape[axis] != 1]
    return ops.reshape(x, op.infer(x.type).shape) if moved == sorted(moved) else None


def _is_dense(window: Window) -> bool:
    return all(step == 1 for step in window.steps)


def _covers(window: Window, shape: Shape) -> bool:
    return window.sizes == shape and _is_dense(window) and all(start == 0 for start in window.starts)


def _within(inner: Window, outer: Window) -> ops.Slice | None:
    """`inner` in the coordinates of `outer`, if it surely lies inside."""
    starts = tuple(a - b for a, b in zip(inner.starts, outer.starts))
    inside = all(
        dims.at_most(0, a) and dims.at_most(a + n, size) for a, n, size in zip(starts, inner.sizes, outer.sizes)
    )
    return ops.Slice(starts, inner.sizes, inner.steps) if inside and _is_dense(inner) and _is_dense(outer) else None


def _apart(a: Window, b: Window) -> bool:
    spans = zip(a.starts, a.sizes, b.starts, b.sizes)
    gap = any(dims.at_most(i + m, j) or dims.at_most(j + n, i) for i, m, j, n in spans)
    return gap and _is_dense(a) and _is_dense(b)


@rule(ops.Slice)
def slice_source(op: ops.Slice, x: Value) -> Value | None:
    """Read from the piece that the window lies in. Exact."""
    if _covers(op, x.shape):
        return x
    match x.node:
        case Node(ops.Slice() as inner, [source]):
            starts = tuple(base + start * step for base, start, step in zip(inner.starts, op.starts, inner.steps))
            return ops.Slice(starts, op.sizes, tuple(a * b for a, b in zip(inner.steps, op.steps)))(source)
        case Node(ops.Embed() | ops.Update() as placed, [*base, part]):
            if (inside := _within(op, placed)) is not None:
                return inside(part)
            if _apart(op, placed):
                return op(base[0]) if base else ops.full(op.sizes, 0, x.dtype)
        case Node(ops.Concat(axis), parts):
            offsets = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
            for part, offset in zip(parts, offsets):
                piece = Window(replace_axis((0,) * x.rank, axis, offset), part.shape, (1,) * x.rank)
                if dims.at_most(op.starts[axis] + 1, offset + part.shape[axis]):
                    inside = _within(op, piece)
                    return None if inside is None else inside(part)
    return None


@rule(ops.Embed)
def embed_nothing(op: ops.Embed, x: Value) -> Value | None:
    """Exact."""
    return x if _covers(op, op.shape) else None


@rule(ops.Update)
def update_everything(op: ops.Update, x: Value, part: Value) -> Value | None:
    """Exact."""
    return part if _covers(op, x.shape) else None


@rule(ops.Concat)
def flatten_concats(op: ops.Concat, *parts: Value) -> Value | None:
    """Empty parts go, and so does a concat that only puts the slices of one tensor back together. Exact."""
    filled = [part for part in parts if part.shape[op.axis] != 0] or [parts[0]]
    if len(filled) < len(parts) or len(parts) == 1:
        return ops.concat(filled, op.axis)
    match parts[0].node:
        case Node(ops.Slice() as first, [source]) if _is_dense(first):
            start = first.starts[op.axis]
            for part in parts:
                expected = ops.Slice(replace_axis(first.starts, op.axis, start), part.shape, first.steps)
                if part.node is None or part.node.op != expected or part.node.inputs[0] is not source:
                    return None
                start += part.shape[op.axis]
            return ops.Slice(first.starts, op.infer(*(part.type for part in parts)).shape, first.steps)(source)
    return None


@rule(ops.Concat)
def restack_rows(op: ops.Concat, *parts: Value) -> Value | None:
    """Successive rows of one tensor need no copy to be stacked, whatever shape they were given. Exact."""
    rows = [_unshaped(part) for part in parts]
    match rows[0].node:
        case Node(ops.Slice(starts), [source]) if op.axis == 0 and source.rank:
            end = starts[0]
            for row in rows:
                if row.node is None or not isinstance(window := row.node.op, ops.Slice):
                    return None
                is_next = window.starts == (end, *[0] * (source.rank - 1)) and _is_dense(window)
                if row.node.inputs[0] is not source or not is_next or row.shape[1:] != source.shape[1:]:
                    return None
                end += row.shape[0]
            joined = ops.slice_axis(source, 0, starts[0], end - starts[0])
            return ops.reshape(joined, op.infer(*(part.type for part in parts)).shape)
    return None


def _unshaped(x: Value) -> Value:
    while x.node and isinstance(x.node.op, ops.Reshape | ops.Broadcast) and x.node.inputs[0].type.size == x.type.size:
        x = x.node.inputs[0]
    return x


def _pieces(x: Value, axis: int) -> list[Value]:
    match x.node:
        case Node(ops.Concat(inner), parts) if inner == axis and len(parts) < 256:
            return list(parts)
    return [x]


@rule(ops.add)
def add_embedded(op: Op, a: Value, b: Value) -> Value | None:
    """The gradients of neighbouring slices are concatenated, rather than each padded and then added."""
    match a.node, b.node:
        case Node(ops.Embed() as left, [x]), Node(ops.Embed() as right, [y]) if a.shape == b.shape:
            if left == right:
                return left(x + y)
            for (first, p), (second, q) in itertools.permutations([(left, x), (right, y)]):
                for axis in range(a.rank if _is_dense(first) and _is_dense(second) else 0):
                    after = replace_axis(first.starts, axis, first.starts[axis] + first.sizes[axis])
                    if second.starts == after and replace_axis(p.shape, axis) == replace_axis(q.shape, axis):
                        joined = ops.concat([*_pieces(p, axis), *_pieces(q, axis)], axis)
                        return ops.Embed(first.starts, joined.shape, first.steps, a.shape)(joined)
    return None


def _is_sparse(x: Value) -> bool:
    """Whether it is zeros but for a part that only a run can place."""
    match x.node:
        case Node(ops.Scatter(add=True), [base, _, _]):
            return bool(number_of(base) == 0)
        case Node(ops.Embed(starts)):
            return bool(dims.symbols(starts))
    return False


@rule(ops.Permute)
def permute_part(op: ops.Permute, x: Value) -> Value | None:
    """The gradient of a row of a transposed table stays sparse. Exact."""
    match x.node:
        case Node(ops.Embed() as embed, [part]) if _is_sparse(x):
            return embed.rearranged(op.perm)(op(part))
    return None


@rule(ops.add)
def add_sparse(op: Op, a: Value, b: Value) -> Value | None:
    """Adding the gradient of a small slice or a gather touches only those elements."""
    for total, sparse in ((a, b), (b, a)) if a.shape == b.shape else ():
        match sparse.node:
            case Node(ops.Scatter(add=True) as scatter, [base, index, updates]) if number_of(base) == 0:
                # In float16, small updates that add up among themselves would each be lost in a large total.
                if total.dtype != FLOAT16 or index.type.size == 1:
                    return scatter(total, index, updates)
            case Node(ops.Embed(starts, sizes, steps), [part]) if dims.symbols(starts):
                if dims.at_most(part.type.size * _SPARSE, total.type.size) or not total.type.is_static:
                    return ops.Update(starts, sizes, steps)(total, ops.Slice(starts, sizes, steps)(total) + part)
            case Node(ops.Reshape(), [source]):
                if _is_sparse(source) and (flat := add_sparse(op, ops.reshape(total, source.shape), source)):
                    return ops.reshape(flat, total.shape)
    return None


@rule(ops.Gather, ops.Scatter)
def index_in_order(op: ops.Gather | ops.Scatter, x: Value, index: Value, updates: Value | None = None) -> Value | None:
    """What remains of a run-time broadcast once its sizes are known to be equal."""
    if index.node is None or index.node.op != ops.Iota(x.shape[op.axis]):
        return None
    if updates is None:
        return x
    return x + updates if isinstance(op, ops.Scatter) and op.add and number_of(x) != 0 else updates


@rule(ops.Gather)
def gather_fill(op: ops.Gather, x: Value, index: Value) -> Value | None:
    """Exact."""
    if (fill := fill_of(x)) is None or not dims.at_most(1, x.shape[op.axis]):
        return None
    return ops.broadcast_to(fill, op.infer(x.type, index.type).shape)


@rule(ops.Gather)
def gather_known_row(op: ops.Gather, x: Value, index: Value) -> Value | None:
    """Exact."""
    position = number_of(index)
    if index.type.size != 1 or position is None or position < 0 or not dims.at_most(position + 1, x.shape[op.axis]):
        return None
    return ops.reshape(ops.slice_axis(x, op.axis, position, 1), op.infer(x.type, index.type).shape)


@rule(ops.Gather)
def gather_positions(op: Op, x: Value, index: Value) -> Value | None:
    """The positions at some indices are those indices, clamped. Exact."""
    match x.node:
        case Node(ops.Iota(size, dtype)):
            return ops.cast(ops.maximum(ops.minimum(index, ops.dim_value(size - 1)), ops.dim_value(0)), dtype)
    return None


def _compact(x: Value) -> Value:
    """`x` without its repetitions, at the same rank."""
    match x.node:
        case Node(ops.Broadcast(), [source]):
            return ops.reshape(source, (*[1] * (x.rank - source.rank), *source.shape))
    return x


@rule(ops.MatMul)
def multiply_one_row(op: Op, a: Value, b: Value) -> Value | None:
    """If the rows of `a` are all the same, so are the result's. Exact."""
    if a.rank != 2 or a.shape[0] == 1 or _compact(a).shape[0] != 1:
        return None
    return ops.broadcast_to(op(ops.broadcast_to(_compact(a), (1, a.shape[1])), b), (a.shape[0], b.shape[1]))


@rule(ops.Concat)
def concat_one_row(op: ops.Concat, *parts: Value) -> Value | None:
    """Exact."""
    if op.axis == 0 or parts[0].shape[0] == 1 or any(_compact(part).shape[0] != 1 for part in parts):
        return None
    row = op(*[ops.broadcast_to(_compact(part), (1, *part.shape[1:])) for part in parts])
    return ops.broadcast_to(row, (parts[0].shape[0], *row.shape[1:]))
