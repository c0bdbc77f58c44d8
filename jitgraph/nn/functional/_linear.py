"""Dense products, table look-ups and similarities."""

from __future__ import annotations

import operator
from typing import Any

from jitgraph._core import storage
from jitgraph._core.arithmetic import number_as, to_dim
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.tensor import Tensor, wrap
from jitgraph._tensor.calling import function, overwrite, to_axis
from jitgraph._tensor.norms import p_norm
from jitgraph.ir import ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.ops import composites
from jitgraph.ir.types import FLOAT32, INT64
from jitgraph.nn._arguments import floats, matching, operand, require_rank

__all__ = [
    "bilinear",
    "cosine_similarity",
    "embedding",
    "linear",
    "normalize",
    "one_hot",
    "pairwise_distance",
    "sequence_mask",
]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """`x @ weight + bias`, with a weight of shape [in, out]."""
    value = floats("linear", x)
    product = ops.matmul(value, matching("linear", weight, value))
    return wrap(product if bias is None else product + matching("linear", bias, value))


def bilinear(x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """`out[b, k] = x1[b] @ weight[k] @ x2[b] + bias[0, k]`."""
    x = floats("bilinear", x1)
    y, form = matching("bilinear", x2, x), matching("bilinear", weight, x)
    require_rank("bilinear", x, 2)
    require_rank("the weight of bilinear", form, 3)
    x = ops.conform(x, (x.shape[0], form.shape[1]), "x1 of bilinear")
    product = composites.bilinear(x, ops.conform(y, (x.shape[0], form.shape[2]), "x2 of bilinear"), form)
    return wrap(product if bias is None else product + matching("bilinear", bias, x))


@function
def normalize(
    x: Tensor, p: float = 2, axis: int = 1, epsilon: float = 1e-12, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """`x` divided by its `p`-norm along `axis`, or by `epsilon` if that is larger."""
    value = floats("normalize", x)
    result = value / ops.maximum(
        p_norm(value, p, ops.normalize_axes(to_axis(axis, value.rank), value.rank), True),
        number_as(epsilon, value.dtype),
    )
    return wrap(result) if out is None else overwrite(out, result, "`out`")


@function
def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `axis`. The product of their norms counts as at least `eps`."""
    x = floats("cosine_similarity", x1)
    y = matching("cosine_similarity", x2, x)
    product = x * y
    axis = to_axis(axis, product.rank)
    x_norm, y_norm = (p_norm(ops.broadcast_to(v, product.shape), 2, (axis,), False) for v in (x, y))
    return wrap(ops.reduce_sum(product, axis) / ops.maximum(x_norm * y_norm, number_as(eps, x.dtype)))


def pairwise_distance(
    x: Tensor, y: Tensor, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The `p`-norm of `x - y + epsilon` along the last axis."""
    value = floats("pairwise_distance", x)
    difference = value - matching("pairwise_distance", y, value) + number_as(epsilon, value.dtype)
    return wrap(p_norm(difference, p, ops.normalize_axes(-1, difference.rank), keepdim))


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


@function
def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rows of `weight` at the ids `x`; zeros at `padding_idx`.

    Rows that are looked up and exceed `max_norm` are first scaled down in place. `scale_grad_by_freq` divides a row's
    gradient by how often it is looked up. The gradient is a dense tensor whatever `sparse` is.
    """
    table = floats("embedding", weight)
    require_rank("the weight of embedding", table, 2)
    ids = ops.checked_index(operand("embedding", x), table.shape[0], negative=False, error=ValueError, what="the id")
    if max_norm is not None:
        data, limit = ops.stop_gradient(table), number_as(max_norm, table.dtype)
        norm = p_norm(data, norm_type, (1,), True)
        storage.set_data(weight, ops.where((norm > limit) & (_counts(ids, data) > 0), data * (limit / norm), data))
        table = floats("embedding", weight)
    rows = ops.Gather(0)(table, ids)
    if scale_grad_by_freq:
        rows = ops.overlay(rows / ops.Gather(0)(_counts(ids, table), ids), rows)
    if padding_idx is not None:
        padding = ops.dim_value(padding_row(padding_idx, table.shape[0]))
        rows = ops.mask(ops.unsqueeze(ops.not_equal(ids, padding), ids.rank), rows)
    return wrap(rows)


@function
def one_hot(x: Tensor, num_classes: Any = -1, name: str | None = None) -> Tensor:
    """float32 rows, along a new last axis, that are 1 at the ids `x`. -1 classes means the largest id plus one."""
    ids = operand("one_hot", x)
    count = to_dim(num_classes)
    if count == -1:
        count = ops.as_dim(ops.cast(ops.reduce_max(ids), INT64) + 1)
    ids = ops.checked_index(ids, count, negative=False, error=ValueError, what="the class")
    return wrap(ops.cast(ops.equal(ops.unsqueeze(ids, ids.rank), ops.Iota(count)()), FLOAT32))


def sequence_mask(x: Tensor, maxlen: Any = None, dtype: Any = "int64", name: str | None = None) -> Tensor:
    """Rows, along a new last axis, that start with `x` ones. They are `maxlen` long, by default the largest `x`."""
    lengths = ops.cast(ops.stop_gradient(operand("sequence_mask", x)), INT64)
    count = ops.as_dim(ops.maximum(ops.reduce_max(lengths), scalar(0, INT64))) if maxlen is None else to_dim(maxlen)
    return wrap(ops.cast(ops.Iota(count)() < ops.unsqueeze(lengths, lengths.rank), to_numpy_dtype(dtype)))
