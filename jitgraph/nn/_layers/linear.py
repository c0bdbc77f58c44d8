"""Dense layers, embeddings and similarities."""

from __future__ import annotations

from typing import Any

from jitgraph._api import Section
from jitgraph._arguments import DTypeLike, positive
from jitgraph._core.grad_mode import no_grad
from jitgraph._core.places import Device
from jitgraph._core.tensor import Tensor
from jitgraph.nn import functional as F
from jitgraph.nn._initializers import Assign
from jitgraph.nn._layer import Layer, describe
from jitgraph.nn._parameters import Attr
from jitgraph.nn._stateless import layer_of
from jitgraph.nn.functional._ids import padding_row

api = Section("Linear and embedding", "jitgraph.nn")


@api
class Identity(Layer):
    """Returns its input. It accepts any settings, so that it can stand in for another layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


@api
class Linear(Layer):
    """`input @ weight + bias`, with a weight of shape [in_features, out_features]. `bias_attr=False` drops the bias."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self._weight_attr, self._bias_attr, self.name = weight_attr, bias_attr, name

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        rows, columns = self.weight.shape
        return describe(in_features=rows, out_features=columns, dtype=self.weight.dtype.name.lower(), name=self.name)


class FusedLinear(Layer):
    """`nn.Linear` from `in_features` to `out_features`, whose weight is [out, in] with `transpose_weight`.

    `weight_attr` and `bias_attr` describe the parameters, and `name` is only a label.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        transpose_weight: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features][:: -1 if transpose_weight else 1], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self.transpose_weight, self.name = transpose_weight, name

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight.T if self.transpose_weight else self.weight, self.bias)


@api
class Bilinear(Layer):
    """`out[b, k] = x1[b] @ weight[k] @ x2[b] + bias[0, k]`, for rows of `in1_features` and `in2_features`."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self._in1_features, self._in2_features, self._out_features = in1_features, in2_features, out_features
        self._name = name

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.bilinear(x1, x2, self.weight, self.bias)

    def extra_repr(self) -> str:
        out, first, second = self.weight.shape
        return describe(in1_features=first, in2_features=second, out_features=out)


@api
class Embedding(Layer):
    """A learned row of `embedding_dim` for each of `num_embeddings` ids.

    `_weight` gives the rows, and `_freeze` fixes them. See `functional.embedding` for `padding_idx`, `max_norm`,
    `norm_type`, `scale_grad_by_freq` and `sparse`.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Device = None,
        dtype: DTypeLike | None = None,
        weight_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        positive(num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        self._num_embeddings, self._embedding_dim, self._padding_idx = num_embeddings, embedding_dim, padding_idx
        self._max_norm, self._norm_type, self._weight_attr = max_norm, norm_type, weight_attr
        self._sparse, self._scale_grad_by_freq = sparse, scale_grad_by_freq
        shape, given = [num_embeddings, embedding_dim], None
        if _weight is not None:
            if _weight.shape != shape:
                raise ValueError(f"_weight must have the shape {shape}, but has {_weight.shape}")
            given, dtype = Assign(_weight), dtype or _weight.dtype
        self.weight = self.create_parameter(shape, weight_attr, dtype, default_initializer=given, device=device)
        if _freeze:
            self.weight.stop_gradient = True
        if padding_idx is not None:
            row = padding_row(padding_idx, num_embeddings)
            if _weight is None:
                with no_grad():
                    self.weight[row] = 0.0
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.embedding(
            x, self.weight, self._padding_idx, self._max_norm, self._norm_type, self._sparse, self._scale_grad_by_freq
        )

    def extra_repr(self) -> str:
        return describe(
            num_embeddings=self._num_embeddings,
            embedding_dim=self._embedding_dim,
            padding_idx=self._padding_idx,
            max_norm=self._max_norm,
        )


CosineSimilarity = api(layer_of("CosineSimilarity", F.cosine_similarity, inputs=2))
PairwiseDistance = api(layer_of("PairwiseDistance", F.pairwise_distance, inputs=2, prefix=""))
