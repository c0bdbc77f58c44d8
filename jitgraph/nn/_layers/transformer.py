"""Transformer blocks and their stacks."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

from jitgraph._api import Section
from jitgraph._arguments import Count, positive
from jitgraph._core.tensor import Tensor
from jitgraph._tensor.creation import full
from jitgraph._tensor.diagonals import triu
from jitgraph.nn._layer import Layer
from jitgraph.nn._layers.attention import MultiHeadAttention
from jitgraph.nn._layers.containers import LayerList
from jitgraph.nn._layers.dropout import Dropout
from jitgraph.nn._layers.linear import Linear
from jitgraph.nn._layers.norms import LayerNorm
from jitgraph.nn._parameters import Attr
from jitgraph.nn.functional._activations import activation_named

api = Section("Attention", "jitgraph.nn")

Attrs: TypeAlias = Attr | list[Attr] | tuple[Attr, ...]  # one for all parts, or one for each


def _for_each_part(attr: Attrs, parts: int) -> list[Attr]:
    if not isinstance(attr, list | tuple):
        return [attr] * parts
    if len(attr) != parts:
        raise ValueError(f"a list of parameter attributes needs one for each of {parts} parts, but has {len(attr)}")
    return list(attr)


def _decoder_attrs(attr: Attrs) -> list[Attr]:
    """One attribute serves every part; of two, the first serves both attentions."""
    if isinstance(attr, list | tuple) and len(attr) in (1, 2):
        return [attr[0], attr[0], attr[-1]]
    return _for_each_part(attr, 3)


class _Block(Layer):
    """Attentions and then a feed-forward network, each with a residual connection and a layer norm."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attrs = None,
        bias_attr: Attrs = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        super().__init__()
        positive(dim_feedforward=dim_feedforward)
        self._config = {
            "d_model": d_model,
            "nhead": nhead,
            "dim_feedforward": dim_feedforward,
            "dropout": dropout,
            "activation": activation,
            "attn_dropout": attn_dropout,
            "act_dropout": act_dropout,
            "normalize_before": normalize_before,
            "weight_attr": weight_attr,
            "bias_attr": bias_attr,
            "layer_norm_eps": layer_norm_eps,
        }
        parts = len(self._attentions) + 1
        weights, biases = _for_each_part(weight_attr, parts), _for_each_part(bias_attr, parts)
        rate = dropout if attn_dropout is None else attn_dropout
        for name, weight, bias in zip(self._attentions, weights, biases):
            self.add_sublayer(name, MultiHeadAttention(d_model, nhead, rate, weight_attr=weight, bias_attr=bias))
        self.linear1 = Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for part in range(1, parts + 1):
            self.add_sublayer(f"norm{part}", LayerNorm(d_model, layer_norm_eps))
        for part in range(1, parts + 1):
            self.add_sublayer(f"dropout{part}", Dropout(dropout))
        self.activation, self.normalize_before = activation_named(activation), normalize_before

    def _attend(
        self,
        attention: Layer,
        norm: Layer,
        dropout: Layer,
        x: Tensor,
        memory: Tensor | None,
        mask: Tensor | None,
        cache: Any,
    ) -> tuple[Tensor, Any]:
        query = norm(x) if self.normalize_before else x
        source = query if memory is None else memory
        if cache is None:
            change = attention(query, source, source, mask)
        else:
            change, cache = attention(query, source, source, mask, cache)
        x = x + dropout(change)
        return x if self.normalize_before else norm(x), cache

    def _feed_forward(self, norm: Layer, dropout: Layer, x: Tensor) -> Any:
        hidden = self.activation(self.linear1(norm(x) if self.normalize_before else x))
        x = x + dropout(self.linear2(self.dropout(hidden)))
        return x if self.normalize_before else norm(x)


@api
class TransformerEncoderLayer(_Block):
    """Self-attention and a feed-forward network. Each is normalised after its residual unless `normalize_before`.

    `nhead` heads share `d_model` features, and the feed-forward network has `dim_feedforward` and that `activation`.
    `attn_dropout` and `act_dropout`, the rates inside those two, default to `dropout`. `layer_norm_eps` is the epsilon
    of the norms.
    """

    _attentions = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        x, cache = self._attend(self.self_attn, self.norm1, self.dropout1, src, None, src_mask, cache)
        x = self._feed_forward(self.norm2, self.dropout2, x)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: Tensor) -> Any:
        """An empty cache for the batch of `src`."""
        return self.self_attn.gen_cache(src)


@api
class TransformerDecoderLayer(_Block):
    """Self-attention, attention over `memory`, and a feed-forward network.

    `nhead` heads share `d_model` features, and the feed-forward network has `dim_feedforward` and that `activation`.
    `attn_dropout` and `act_dropout`, the rates inside those two, default to `dropout`. Each part is normalised after
    its residual unless `normalize_before`. `layer_norm_eps` is the epsilon of the norms.
    """

    _attentions = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        growing, static = (None, None) if cache is None else cache
        x, growing = self._attend(self.self_attn, self.norm1, self.dropout1, tgt, None, tgt_mask, growing)
        x, static = self._attend(self.cross_attn, self.norm2, self.dropout2, x, memory, memory_mask, static)
        x = self._feed_forward(self.norm3, self.dropout3, x)
        return x if cache is None else (x, (growing, static))

    def gen_cache(self, memory: Tensor) -> Any:
        """An empty cache for the self-attention, and the keys and values of `memory`."""
        static = self.cross_attn.gen_cache(memory, memory, MultiHeadAttention.StaticCache)
        return self.self_attn.gen_cache(memory), static


class _Blocks(Layer):
    """`first`, and further blocks with its settings and their own weights."""

    def __init__(self, first: Any, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        self.layers = LayerList([type(first)(**first._config) if depth else first for depth in range(num_layers)])
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, context: tuple[Any, ...], cache: Any) -> Any:
        caches = []
        for depth, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *context)
            else:
                x, extended = layer(x, *context, cache[depth])
                caches.append(extended)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)


@api
class TransformerEncoder(_Blocks):
    """`num_layers` layers like `encoder_layer`, then `norm` if there is one."""

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        return self._run(src, (src_mask,), cache)

    def gen_cache(self, src: Tensor) -> list[Any]:
        """An empty cache for each layer."""
        return [layer.gen_cache(src) for layer in self.layers]


@api
class TransformerDecoder(_Blocks):
    """`num_layers` layers like `decoder_layer`, then `norm` if there is one."""

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        return self._run(tgt, (memory, tgt_mask, memory_mask), cache)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """A pair of caches for each layer; with `do_zip`, a pair of tuples instead."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches)) if do_zip else caches


@api
class Transformer(Layer):
    """An encoder and a decoder. A list of attributes is for (self-attention, cross-attention, feed-forward).

    `nhead` heads share `d_model` features, and the feed-forward network has `dim_feedforward` and that `activation`.
    `attn_dropout` and `act_dropout`, the rates inside those two, default to `dropout`. Each part is normalised after
    its residual unless `normalize_before`. It stacks `num_encoder_layers` and `num_decoder_layers`, unless
    `custom_encoder` or `custom_decoder` is given.
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attrs = None,
        bias_attr: Attrs = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        settings = d_model, nhead, dim_feedforward, dropout, activation, attn_dropout, act_dropout, normalize_before
        weights, biases = _decoder_attrs(weight_attr), _decoder_attrs(bias_attr)
        if custom_encoder is None:
            block: Layer = TransformerEncoderLayer(*settings, weights[::2], biases[::2])
            custom_encoder = TransformerEncoder(block, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            block = TransformerDecoderLayer(*settings, weights, biases)
            custom_decoder = TransformerDecoder(block, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder, self.d_model, self.nhead = custom_encoder, custom_decoder, d_model, nhead

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Any:
        return self.decoder(tgt, self.encoder(src, src_mask=src_mask), tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: Count) -> Tensor:
        """A float mask that keeps each position from attending to later ones."""
        return triu(full([length, length], -math.inf), 1)
