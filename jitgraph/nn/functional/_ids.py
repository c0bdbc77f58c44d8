"""Turning ids and lengths into rows."""

from __future__ import annotations

import operator

from jitgraph._api import Section
from jitgraph._arguments import (
    Count,
    DTypeLike,
    FloatTensor,
    IntegerTensor,
    RealTensor,
    flat,
    require_rank,
)
from jitgraph._core import storage
from jitgraph._core.arithmetic import as_value, number_as, to_dim_or, to_integer
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.norms import p_norm
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.types import FLOAT32, INT64

api = Section("Linear and embedding", "jitgraph.nn.functional")


def padding_row(padding_idx: int, rows: Dim) -> Dim:
    """`padding_idx`, not negative."""
    index = operator.index(padding_idx)
    ops.check_at_most(
        index + 1 if index >= 0 else -index, rows, f"padding_idx {index} is outside a table of {{1}} rows"
    )
    return index if index >= 0 else index + rows


def _counts(ids: Value, table: Value) -> Value:
    """How often each row is looked up, as a column."""
    zeros = ops.full((table.shape[0], 1), 0, table.dtype)
    return ops.Scatter(0, True)(zeros, ids, ops.full((*ids.shape, 1), 1, table.dtype))


@api
def embedding(
    x: IntegerTensor,
    weight: FloatTensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rows of `weight` at the ids `x`; zeros at `padding_idx`.

    Rows that are looked up and exceed `max_norm` are first scaled down in place. `scale_grad_by_freq` divides a row's
    gradient by how often it is looked up. The gradient is a dense tensor whatever `sparse` is. `norm_type` is the order
    of the norm that `max_norm` limits.
    """
    table = value_of(weight)
    require_rank(table, "the weight of embedding", 2, 2)
    ids = ops.checked_index(value_of(x), table.shape[0], negative=False, error=ValueError, what="the id")
    if max_norm is not None:
        data, limit = ops.stop_gradient(table), number_as(max_norm, table.dtype)
        norm = p_norm(data, norm_type, (1,), True)
        storage.set_data(weight, ops.where((norm > limit) & (_counts(ids, data) > 0), data * (limit / norm), data))
        table = value_of(weight)
    rows = ops.Gather(0)(table, ids)
    if scale_grad_by_freq:
        rows = ops.overlay(rows / ops.Gather(0)(_counts(ids, table), ids), rows)
    if padding_idx is not None:
        padding = ops.dim_value(padding_row(padding_idx, table.shape[0]))
        rows = ops.mask(ops.unsqueeze(ops.not_equal(ids, padding), ids.rank), rows)
    return wrap(rows)


def _row_length(given: Count, numbers: Value, extra: int) -> Dim:
    """`given`, where -1 stands for the largest of `numbers` plus `extra`, and at least 0."""
    size = to_integer(given)
    if not isinstance(size, Value) and (size != -1 if isinstance(size, int) else dims.at_most(0, size)):
        return size
    largest = ops.reduce_max(ops.concat([flat(ops.cast(numbers, INT64)) + extra, ops.full([1], 0, INT64)], 0))
    return ops.as_dim(largest) if isinstance(size, int) else to_dim_or(as_value(size), largest)


@api
def one_hot(x: IntegerTensor, num_classes: Count = -1, name: str | None = None) -> Tensor:
    """float32 rows of `num_classes`, along a new last axis, that are 1 at the ids `x`. -1 means the largest id + 1."""
    ids = value_of(x)
    count = _row_length(num_classes, ids, 1)
    ids = ops.checked_index(ids, count, negative=False, error=ValueError, what="the class")
    return wrap(ops.cast(ops.equal(ops.unsqueeze(ids, ids.rank), ops.Iota(count)()), FLOAT32))


@api
def sequence_mask(
    x: RealTensor, maxlen: Count | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> Tensor:
    """Rows, along a new last axis, that start with `x` ones. They are `maxlen` long, by default the largest `x`."""
    lengths = ops.cast(ops.stop_gradient(value_of(x)), INT64)
    count = _row_length(-1 if maxlen is None else maxlen, lengths, 0)
    return wrap(ops.cast(ops.Iota(count)() < ops.unsqueeze(lengths, lengths.rank), to_numpy_dtype(dtype)))
