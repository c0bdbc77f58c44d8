"""Dot-product attention."""

from __future__ import annotations

import math

from jitgraph._api import Section
from jitgraph._arguments import FloatTensor, Number, matching, require_kind, require_rank
from jitgraph._core.arithmetic import number_as, to_value
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import composites, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.types import FLOATS
from jitgraph.nn.functional._dropout import dropout

api = Section("Attention", "jitgraph.nn.functional")


_SWAP_HEADS = ops.Permute((0, 2, 1, 3))  # between [batch, length, heads, size] and [batch, heads, length, size]


def _attend(
    query: Value, key: Value, value: Value, scale: float | None, biases: list[Value], dropout_p: Number, training: bool
) -> tuple[Value, Tensor]:
    """The outputs, [batch, length, heads, size], and the weights. The operands have their heads before their length."""
    factor = 1 / ops.sqrt(ops.reduced_count(query, -1)) if scale is None else number_as(scale, query.dtype)
    scores = ops.matmul(query * factor, ops.transpose(key))
    for bias in biases:
        scores = scores + bias
    weights = dropout(wrap(composites.softmax(scores, axis=3)), dropout_p, training=training)
    return _SWAP_HEADS(ops.matmul(value_of(weights), value)), weights


def _bias(mask: Value, query: Value, penalty: float) -> Value:
    """What a mask adds to the scores: itself if it is float, else `penalty` where it is false."""
    if mask.dtype.kind == "f":
        return ops.cast(mask, query.dtype)
    return ops.mask(ops.equal(mask, ops.like(mask, 0)), ops.like(query, penalty))


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[batch, length, heads * size] as [batch, heads, length, size]."""
    value = require_kind(to_value(x), FLOATS, "attention")
    require_rank(value, "attention", 3, 3)
    return wrap(_SWAP_HEADS(ops.reshape(value, (*value.shape[:2], int(heads), value.shape[2] // int(heads)))))


def attend_heads(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, dropout_p: Number, training: bool
) -> tuple[Tensor, Tensor]:
    """The outputs with their heads joined, and the weights. A fully masked row stays finite, except in float16."""
    q = value_of(query)
    biases = [] if mask is None else [_bias(to_value(mask), q, -1e9)]
    k, v = matching(key, q, "attention"), matching(value, q, "attention")
    out, weights = _attend(q, k, v, None, biases, dropout_p, training)
    return wrap(ops.reshape(out, (*out.shape[:2], out.shape[2] * out.shape[3]))), weights


def _share_heads(x: Value, heads: Dim, enable_gqa: bool) -> Value:
    """A key or value with each head repeated for its group of query heads."""
    batch, own, length, size = x.shape
    if own == heads:
        return x
    group = heads // own if enable_gqa else 1
    ops.check_equal(heads, group * own, f"attention: {{0}} query heads cannot share {own} key or value heads")
    repeated = ops.broadcast_to(ops.unsqueeze(x, 2), (batch, own, group, length, size))
    return ops.reshape(repeated, (batch, heads, length, size))


@api
def scaled_dot_product_attention(
    query: FloatTensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """`softmax(scale * query @ key.T + mask) @ value`, on tensors of shape [batch, length, heads, size].

    The batch axis is optional. In a bool mask, true means attend. `scale` defaults to `size ** -0.5`. With
    `enable_gqa`, groups of query heads may share a key and value head. The mask is `attn_mask`, and with `is_causal`
    hides later keys too. `dropout_p` is the rate for the weights. The only `backend` is "math".
    """
    op = "scaled_dot_product_attention"
    if backend not in (None, "math"):
        raise ValueError(f"{op} has only the backend 'math' on the CPU, but got {backend!r}")
    given = value_of(query)
    require_rank(given, op, 3, 4)
    operands = [given, matching(key, given, op), matching(value, given, op)]
    for x in operands:
        require_rank(x, op, given.rank, given.rank)
    q, k, v = (_SWAP_HEADS(x if x.rank == 4 else ops.unsqueeze(x, 0)) for x in operands)
    k, v = (_share_heads(x, q.shape[1], enable_gqa) for x in (k, v))
    masks = [] if attn_mask is None else [to_value(attn_mask)]
    if is_causal:
        masks.append(ops.Iota(k.shape[2])() <= ops.unsqueeze(ops.Iota(q.shape[2])(), 1))
    out, _ = _attend(q, k, v, scale, [_bias(mask, q, -math.inf) for mask in masks], dropout_p, training)
    return wrap(out if given.rank == 4 else ops.reshape(out, out.shape[1:]))
