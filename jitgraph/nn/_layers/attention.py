"""Multi-head attention."""

from __future__ import annotations

from typing import Any, NamedTuple

from jitgraph._api import Section
from jitgraph._arguments import positive
from jitgraph._core.tensor import Tensor
from jitgraph._tensor.creation import zeros
from jitgraph._tensor.joining import concat
from jitgraph.nn._layer import Layer, describe
from jitgraph.nn._layers.linear import Linear
from jitgraph.nn._parameters import Attr
from jitgraph.nn.functional._attention import attend_heads, split_heads

api = Section("Attention", "jitgraph.nn")


@api
class MultiHeadAttention(Layer):
    """Attention over tensors of shape [batch, length, features].

    In a bool or int mask true means attend; a float mask is added to the scores. It returns the output, then the
    weights if `need_weights`, then the new cache if it was given one. Queries have `embed_dim` features, which
    `num_heads` share; keys and values have `kdim` and `vdim`, by default as many. `dropout` is the rate for the
    weights.
    """

    class Cache(NamedTuple):
        """The keys and values so far, [batch, heads, length, size], which each call extends."""

        k: Tensor
        v: Tensor

    class StaticCache(NamedTuple):
        """Keys and values that are used as they are."""

        k: Tensor
        v: Tensor

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
    ) -> None:
        super().__init__()
        positive(embed_dim=embed_dim, num_heads=num_heads)
        if embed_dim % num_heads:
            raise ValueError(f"embed_dim {embed_dim} does not split into {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(self.kdim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(self.vdim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projected keys and values, as a cache holds them."""
        return split_heads(self.k_proj(key), self.num_heads), split_heads(self.v_proj(value), self.num_heads)

    def gen_cache(self, key: Tensor, value: Tensor | None = None, type: Any = Cache) -> Any:
        """A `StaticCache` of `key` and `value`, projected; or a `Cache` of them as they are, empty if no `value`."""
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if value is not None:
            return self.Cache(key, value)
        shape = [key.shape[0], self.num_heads, 0, self.head_dim]
        return self.Cache(zeros(shape, key.dtype), zeros(shape, key.dtype))

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Cache | StaticCache | None = None,
    ) -> Any:
        queries = split_heads(self.q_proj(query), self.num_heads)
        if isinstance(cache, self.StaticCache):
            keys, values = cache
        else:
            keys, values = self.compute_kv(query if key is None else key, query if value is None else value)
            if cache is not None:
                keys, values = concat([cache.k, keys], 2), concat([cache.v, values], 2)
                cache = self.Cache(keys, values)
        joined, weights = attend_heads(queries, keys, values, attn_mask, self.dropout, self.training)
        extras = ([weights] if self.need_weights else []) + ([] if cache is None else [cache])
        return (self.out_proj(joined), *extras) if extras else self.out_proj(joined)

    def extra_repr(self) -> str:
        return describe(embed_dim=self.embed_dim, num_heads=self.num_heads, dropout=self.dropout)
