"""Turn each primitive into a change of view, or into steps."""

from __future__ import annotations

from collections.abc import Sequence
from functools import singledispatch

from jitgraph.codegen.schedule.buffers import Origin
from jitgraph.codegen.schedule.dataflow import Guard, View, Writer
from jitgraph.codegen.schedule.packing import panels_as_batch
from jitgraph.codegen.schedule.placement import covering_windows
from jitgraph.codegen.schedule.steps import LibraryStep, Product, Select
from jitgraph.codegen.schedule.views import fresh, fresh_like
from jitgraph.codegen.schedule.writer import BlockWriter, constant, counting, filled
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node
from jitgraph.ir.op import Op
from jitgraph.ir.ops.paste import Paste
from jitgraph.ir.types import FLOAT16, FLOAT32, INT64

Views = Sequence[View]


@singledispatch
def lower(op: Op, w: BlockWriter, node: Node, inputs: Views) -> Views:
    """The views of the node's results. This default serves ops that have a lowering of their own."""
    operands = [view if isinstance(op, ops.Check) else w.dense(view) for view in inputs]
    if op.is_host or op.has_effect:
        step = w.add_barrier(LibraryStep(node, operands, [fresh(out.type) for out in node.outputs]))
    else:
        step = LibraryStep(node, operands, [w.dense_destination(out) for out in node.outputs])
        if all(view.is_empty for view in step.outputs):
            return step.outputs
        w.add(step)
    return [view.written_by(step) for view in step.outputs]


def _require_sizes(w: BlockWriter, shape: dims.Shape) -> None:
    w.require(shape, "sizes cannot be negative:", shape)


# Sources


@lower.register
def _constant(op: ops.Constant, w: BlockWriter, node: Node, inputs: Views) -> Views:
    return [constant(op.value)]


@lower.register
def _iota(op: ops.Iota, w: BlockWriter, node: Node, inputs: Views) -> Views:
    _require_sizes(w, (op.size,))
    return [counting((op.size,), op.dtype)]


@lower.register
def _dim_value(op: ops.DimValue, w: BlockWriter, node: Node, inputs: Views) -> Views:
    return [counting((), INT64, op.size)]


@lower.register
def _bind_dim(op: ops.BindDim, w: BlockWriter, node: Node, inputs: Views) -> Views:
    (out,) = node.outputs
    w.add_barrier(Select(node, inputs[0], out.shape[0]))
    return [fresh(out.type)]


# Views


@lower.register
def _reshape(op: ops.Reshape, w: BlockWriter, node: Node, inputs: Views) -> Views:
    (x,) = inputs
    spare = x.type.size - dims.product(op.shape)
    w.require([spare, -spare, *op.shape], "reshape: the shapes have different numbers of elements:", x.shape, op.shape)
    if 0 in op.shape or x.is_empty:
        return [filled(op.shape, 0, x.buffer.dtype)]
    if (view := x.reshaped(op.shape)) is None:
        view = w.own(x).reshaped(op.shape)
    assert view is not None
    return [view]


@lower.register
def _permute(op: ops.Permute, w: BlockWriter, node: Node, inputs: Views) -> Views:
    return [inputs[0].permuted(op.perm)]


@lower.register
def _broadcast(op: ops.Broadcast, w: BlockWriter, node: Node, inputs: Views) -> Views:
    _require_sizes(w, op.shape)
    return [inputs[0].broadcast(op.shape)]


def _require_inside(w: BlockWriter, window: ops.Window, shape: dims.Shape) -> None:
    margins = list(window.sizes)
    for start, size, step, limit in zip(window.starts, window.sizes, window.steps, shape):
        low, high = (start, start + (size - 1) * step)[:: 1 if step > 0 else -1]
        doubtful = [margin for margin in (low, limit - 1 - high) if not dims.at_most(0, margin)]
        margins += [margin * dims.minimum(size, 1) for margin in doubtful]
    w.require(
        margins, "a slice lies outside its tensor; the starts, sizes and shape:", window.starts, window.sizes, shape
    )


def _window(view: View, window: ops.Window) -> View:
    part = view.window(window)
    assert part is not None
    return part


@lower.register
def _slice(op: ops.Slice, w: BlockWriter, node: Node, inputs: Views) -> Views:
    (x,) = inputs
    _require_inside(w, op, x.shape)
    return [x.window(op) or _window(w.own(x), op)]


# Ops that assemble their result from parts


def _assemble(w: BlockWriter, node: Node, parts: Views, windows: Sequence[ops.Window]) -> Views:
    out = w.strided_destination(node.outputs[0])
    writers: dict[Writer, None] = {}
    for index, window in enumerate(windows):
        part = parts[index] if index < len(parts) else filled(window.sizes, 0, out.buffer.dtype)
        writers.update(dict.fromkeys(w.copy(part, _window(out, window)).writers))
    return [out.written_by(*writers)]


@lower.register
def _concat(op: ops.Concat, w: BlockWriter, node: Node, inputs: Views) -> Views:
    return _assemble(w, node, inputs, covering_windows(node))


@lower.register
def _embed(op: ops.Embed, w: BlockWriter, node: Node, inputs: Views) -> Views:
    _require_sizes(w, op.shape)
    _require_inside(w, op, op.shape)
    if windows := covering_windows(node):
        return _assemble(w, node, inputs, windows)
    out = w.strided_destination(node.outputs[0])
    zeros = w.move(filled(op.shape, 0, out.buffer.dtype), out).writers
    return [out.written_by(*zeros, *w.copy(inputs[0], _window(out, op), after=zeros).writers)]


@lower.register
def _paste(op: Paste, w: BlockWriter, node: Node, inputs: Views) -> Views:
    (base, part), (out,) = inputs, node.outputs
    if base.is_empty:
        return [base]
    axes = op.shifted_axes(base.type, part.type)
    guard = Guard(tuple(dims.estimate(part.shape[axis]) for axis in axes))
    part = w.strided(part) if part.buffer.is_stored else w.own(part)
    for axis in axes:
        part = part.part(axis, -op.starts[axis], out.shape[axis])
    positions = [counting((out.shape[k], *[1] * (out.rank - 1 - k)), INT64, -op.starts[k]) for k in axes]
    reads = [part, base, *(view.broadcast(out.shape) for view in positions)]
    return [w.compute(guard, reads, w.destination(out))]


def _apart_from(w: BlockWriter, view: View, base: View) -> View:
    """`view`, readable after `base` has been changed in place."""
    return w.own(view) if view.buffer is base.buffer else view


@lower.register
def _update(op: ops.Update, w: BlockWriter, node: Node, inputs: Views) -> Views:
    x, part = inputs
    _require_inside(w, op, x.shape)
    part, out = _apart_from(w, part, x), w.strided_destination(node.outputs[0])
    old = w.move(x, out).writers
    # Fused with its producers, the write would read x too late for the move to be free.
    return [out.written_by(*old, *w.copy(part, _window(out, op), after=old, alone=True).writers)]


@lower.register
def _scatter(op: ops.Scatter, w: BlockWriter, node: Node, inputs: Views) -> Views:
    x, index, updates = inputs
    if x.is_empty or updates.is_empty:
        return [x]
    index, updates = (_apart_from(w, w.dense(view), x) for view in (index, updates))
    out = w.move(x, w.dense_destination(node.outputs[0]))
    return [out.written_by(*out.writers, w.add(LibraryStep(node, [out, index, updates], [out.written_by()])))]


# Computation


@lower.register(ops.Elementwise)
@lower.register(ops.Cast)
def _elementwise(op: Op, w: BlockWriter, node: Node, inputs: Views) -> Views:
    (out,) = node.outputs
    if op in ops.MARKERS:
        return [inputs[-1].broadcast(out.shape)]
    reads = [x.broadcast(out.shape) for x in inputs]
    return [w.compute(op, reads, w.destination(out) if out in w.places else fresh_like(out.type, reads))]


@lower.register
def _reduce(op: ops.Reduce, w: BlockWriter, node: Node, inputs: Views) -> Views:
    (x,), (out,) = inputs, node.outputs
    if x.is_empty:
        return [filled(out.shape, op.neutral(out.dtype), out.dtype)]
    if x.shape == out.shape:
        return [w.compute(ops.add, [x, filled(x.shape, 0, out.dtype)], w.destination(out)) if op.kind == "sum" else x]
    place = w.destination(out)
    return [place.written_by(*w.compute(op, [x], place.broadcast(x.shape)).writers)]


@lower.register
def _gather(op: ops.Gather, w: BlockWriter, node: Node, inputs: Views) -> Views:
    (x, index), (out,) = inputs, node.outputs
    size = x.shape[op.axis]
    if x.is_empty or index.is_empty:
        return [filled(out.shape, 0, out.dtype)]
    x = w.strided(x)
    if not any(index.axes) and dims.at_most(1, size):
        row = _select(w, node, x, op.axis, index)
        return [row.with_axes((*row.axes[: op.axis], *index.axes, *row.axes[op.axis :]))]
    x = x if x.buffer.is_stored else w.own(x)
    table = x.with_axes((*x.axes[: op.axis], *[()] * len(index.axes), *x.axes[op.axis + 1 :]))
    index = index.with_axes((*index.axes, *[()] * (len(x.axes) - op.axis - 1)))
    reads = [view.broadcast(out.shape) for view in (table, index)]
    return [w.compute(op, reads, w.destination(out), indexed=(size, x.strides[op.axis]))]


def _select(w: BlockWriter, node: Node, x: View, axis: int, index: View) -> View:
    """One row, chosen at run time, as a view."""
    last = x.shape[axis] - 1
    if index.buffer.origin is Origin.INDEX and not index.writers:
        return x.at(axis, dims.minimum(dims.maximum(index.offset, 0), last))
    if index.buffer.literal is not None:
        return x.at(axis, dims.minimum(max(int.from_bytes(index.buffer.literal, "little", signed=True), 0), last))
    step = w.add(Select(node, index, dims.fresh(), last), [last])
    return x.at(axis, step.symbol).written_by(*x.writers, step)


@lower.register
def _matmul(op: ops.MatMul, w: BlockWriter, node: Node, inputs: Views) -> Views:
    (out,) = node.outputs
    if any(x.is_empty for x in inputs):
        return [filled(out.shape, 0, out.dtype)]
    if out.dtype == FLOAT16:
        wide = [w.compute(ops.Cast(FLOAT32), [x], fresh(x.type.with_dtype(FLOAT32))) for x in inputs]
        product = w.add(Product(node, wide, [fresh(out.type.with_dtype(FLOAT32))]))
        return [w.compute(ops.Cast(FLOAT16), [product.outputs[0].written_by(product)], w.destination(out))]
    place = w.strided_destination(node.outputs[0])
    if any(place.axes[-2:]) and 1 not in place.strides[-2:]:
        place = fresh(out.type)
    a, b = w.in_memory(inputs[0]), inputs[1]
    is_streamed = a.shape[-2] == 1 and b.buffer.is_stored
    a, b, target = (is_streamed and panels_as_batch(a, b, place)) or (a, w.in_memory(b), place)
    return [place.written_by(w.add(Product(node, [a, b], [target])))]
