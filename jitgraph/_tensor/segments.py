"""Messages along the edges of a graph, and reductions over groups of rows. A group without rows gives zeros."""

from __future__ import annotations

from typing import Literal, TypeAlias

from jitgraph._api import Section
from jitgraph._arguments import Count, IntegerTensor, RealNumericTensor, flat, require_rank
from jitgraph._core import arithmetic
from jitgraph._core.arithmetic import to_dim, to_float
from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.formulas import in_reverse_order, size_to_hold
from jitgraph.ir import ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.along_axis import flat_positions, take_along
from jitgraph.ir.ops.sorting import ArgSort
from jitgraph.ir.types import INT64

api = Section("Graphs", "jitgraph.geometric")

ReduceOp: TypeAlias = Literal["sum", "mean", "max", "min"]
MessageOp: TypeAlias = Literal["add", "sub", "mul", "div"]


def _ids(given: Tensor, size: Dim, what: str) -> Value:
    ids = require_rank(value_of(given), what, 1, 2)
    ids = ops.conform(ids, (ids.shape[0], 1)[: ids.rank], what)
    return ops.checked_index(flat(ids), size, negative=False, what=what)


def _extremes(rows: Value, ids: Value, zeros: Value, largest: bool) -> Value:
    """The last write wins, so each column is written in sorted order. Ties share the gradient."""
    data = ops.stop_gradient(rows)
    order = ArgSort(0)(data if largest else in_reverse_order(data))
    places = flat_positions(zeros.shape, ops.Gather(0)(ids, order), 0)
    peaks = ops.reshape(ops.Scatter(0, False)(flat(zeros), places, take_along(data, order, 0)), zeros.shape)
    if rows.dtype.kind != "f":
        return peaks
    is_peak = ops.equal(data, ops.Gather(0)(peaks, ids))
    ties = ops.maximum(ops.Scatter(0, True)(zeros, ids, ops.cast(is_peak, rows.dtype)), ops.like(rows, 1))
    return ops.overlay(ops.Scatter(0, True)(zeros, ids, ops.mask(is_peak, rows)) / ties, peaks)


def _reduce(rows: Value, given: Tensor, count: Dim, how: ReduceOp, what: str) -> Tensor:
    """`count` rows, each made of the `rows` whose entry in `given` names it."""
    ids = _ids(given, count, what)
    ops.check_equal(ids.shape[0], rows.shape[0], f"{what} has {{0}} entries for {{1}} rows")
    rows = ops.reshape(rows, (*ids.shape, *rows.shape[1:]))
    zeros = ops.full((count, *rows.shape[1:]), 0, rows.dtype)
    if how in ("max", "min"):
        return wrap(_extremes(rows, ids, zeros, how == "max"))
    totals = ops.Scatter(0, True)(zeros, ids, rows)
    if how == "sum":
        return wrap(totals)
    sizes = ops.Scatter(0, True)(ops.full([count], 0, INT64), ids, ops.ones_like(ids))
    sizes, totals = ops.maximum(sizes, ops.dim_value(1)), to_float(totals)
    return wrap(totals / ops.reshape(ops.cast(sizes, totals.dtype), (count, *[1] * (rows.rank - 1))))


def _segments(data: Tensor, segment_ids: Tensor, how: ReduceOp) -> Tensor:
    ids = ops.cast(flat(value_of(segment_ids)), INT64)
    count = ops.as_dim(size_to_hold(ids))
    return _reduce(require_rank(value_of(data), f"segment_{how}", 1), segment_ids, count, how, "segment_ids")


@api
def segment_sum(data: RealNumericTensor, segment_ids: IntegerTensor) -> Tensor:
    """Row i is the sum of the rows of `data` whose entry in `segment_ids` is i."""
    return _segments(data, segment_ids, "sum")


@api
def segment_mean(data: RealNumericTensor, segment_ids: IntegerTensor) -> Tensor:
    """Row i is the mean of the rows of `data` whose entry in `segment_ids` is i."""
    return _segments(data, segment_ids, "mean")


@api
def segment_max(data: RealNumericTensor, segment_ids: IntegerTensor) -> Tensor:
    """Row i is the elementwise maximum of the rows of `data` whose entry in `segment_ids` is i."""
    return _segments(data, segment_ids, "max")


@api
def segment_min(data: RealNumericTensor, segment_ids: IntegerTensor) -> Tensor:
    """Row i is the elementwise minimum of the rows of `data` whose entry in `segment_ids` is i."""
    return _segments(data, segment_ids, "min")


def _at_nodes(x: Tensor, index: Tensor, what: str) -> Value:
    nodes = require_rank(value_of(x), "the features of nodes", 1)
    return ops.Gather(0)(nodes, _ids(index, nodes.shape[0], what))


def _message(a: Value, b: Value, how: MessageOp) -> Value:
    """Each has a row for each edge, and the other axes broadcast. A single feature gets an axis too."""
    ops.check_equal(a.shape[0], require_rank(b, "the features of edges", 1).shape[0], "{0} edges have {1} features")
    rank, edges = max(a.rank, b.rank, 2), a.shape[0]
    x, y = (wrap(ops.reshape(part, (edges, *[1] * (rank - part.rank), *part.shape[1:]))) for part in (a, b))
    combine = {"add": arithmetic.add, "sub": arithmetic.subtract, "mul": arithmetic.multiply, "div": arithmetic.divide}
    return value_of(combine[how](x, y))


def _node_count(x: Tensor, out_size: Count | None) -> Dim:
    size = 0 if out_size is None else to_dim(out_size)
    return value_of(x).shape[0] if from_dim(size) <= 0 else size


@api
def send_u_recv(
    x: RealNumericTensor,
    src_index: IntegerTensor,
    dst_index: IntegerTensor,
    reduce_op: ReduceOp = "sum",
    out_size: Count | None = None,
) -> Tensor:
    """Each edge takes the row `src_index` of `x` to the node `dst_index`, which combines them by `reduce_op`.

    There are `out_size` nodes, by default as many as `x` has rows.
    """
    return _reduce(_at_nodes(x, src_index, "src_index"), dst_index, _node_count(x, out_size), reduce_op, "dst_index")


@Section("Graphs", "jitgraph.incubate")
def graph_send_recv(
    x: Tensor, src_index: Tensor, dst_index: Tensor, pool_type: ReduceOp = "sum", out_size: Count | None = None
) -> Tensor:
    """`geometric.send_u_recv(x, src_index, dst_index, pool_type, out_size)`, under its older name."""
    return send_u_recv(x, src_index, dst_index, pool_type, out_size)


@api
def send_ue_recv(
    x: RealNumericTensor,
    y: RealNumericTensor,
    src_index: IntegerTensor,
    dst_index: IntegerTensor,
    message_op: MessageOp = "add",
    reduce_op: ReduceOp = "sum",
    out_size: Count | None = None,
) -> Tensor:
    """As `send_u_recv` for `x`, `src_index`, `dst_index`, `reduce_op` and `out_size`, with features on the edges.

    Each edge first combines its row of `x` with its own row of `y` by `message_op`.
    """
    messages = _message(_at_nodes(x, src_index, "src_index"), value_of(y), message_op)
    return _reduce(messages, dst_index, _node_count(x, out_size), reduce_op, "dst_index")


@api
def send_uv(
    x: RealNumericTensor,
    y: RealNumericTensor,
    src_index: IntegerTensor,
    dst_index: IntegerTensor,
    message_op: MessageOp = "add",
) -> Tensor:
    """For each edge, `message_op` of the row `src_index` of `x` and the row `dst_index` of `y`."""
    return wrap(_message(_at_nodes(x, src_index, "src_index"), _at_nodes(y, dst_index, "dst_index"), message_op))
