"""Dense products and similarities."""

from __future__ import annotations

from jitgraph._api import Section
from jitgraph._arguments import (
    FloatTensor,
    InexactTensor,
    matching,
    overwrite,
    require_rank,
    to_axis,
)
from jitgraph._core.arithmetic import number_as
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.norms import p_norm
from jitgraph.ir import composites, ops

api = Section("Linear and embedding", "jitgraph.nn.functional")


@api
def linear(x: InexactTensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """`x @ weight + bias`, with a weight of shape [in, out]."""
    value = value_of(x)
    product = ops.matmul(value, matching(weight, value, "linear"))
    return wrap(product if bias is None else product + matching(bias, value, "linear"))


@api
def bilinear(
    x1: FloatTensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """`out[b, k] = x1[b] @ weight[k] @ x2[b] + bias[0, k]`."""
    x = value_of(x1)
    y, form = matching(x2, x, "bilinear"), matching(weight, x, "bilinear")
    require_rank(x, "bilinear", 2, 2)
    require_rank(form, "the weight of bilinear", 3, 3)
    x = ops.conform(x, (x.shape[0], form.shape[1]), "x1 of bilinear")
    product = composites.bilinear(x, ops.conform(y, (x.shape[0], form.shape[2]), "x2 of bilinear"), form)
    return wrap(product if bias is None else product + matching(bias, x, "bilinear"))


@api
def normalize(
    x: FloatTensor,
    p: float = 2,
    axis: int = 1,
    epsilon: float = 1e-12,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`x` divided by its `p`-norm along `axis`, or by `epsilon` if that is larger.

    `out`, if given, takes the result.
    """
    value = value_of(x)
    result = value / ops.maximum(
        p_norm(value, p, ops.normalize_axes(to_axis(axis, value.rank), value.rank), True),
        number_as(epsilon, value.dtype),
    )
    return wrap(result) if out is None else overwrite(out, result, "`out`")


@api
def cosine_similarity(x1: FloatTensor, x2: Tensor, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between `x1` and `x2` along `axis`. The product of the norms is at least `eps`."""
    x = value_of(x1)
    y = matching(x2, x, "cosine_similarity")
    product = x * y
    axis = to_axis(axis, product.rank)
    x_norm, y_norm = (p_norm(ops.broadcast_to(v, product.shape), 2, (axis,), False) for v in (x, y))
    return wrap(ops.reduce_sum(product, axis) / ops.maximum(x_norm * y_norm, number_as(eps, x.dtype)))


@api
def pairwise_distance(
    x: FloatTensor, y: Tensor, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The `p`-norm of `x - y + epsilon` along the last axis."""
    value = value_of(x)
    difference = value - matching(y, value, "pairwise_distance") + number_as(epsilon, value.dtype)
    return wrap(p_norm(difference, p, ops.normalize_axes(-1, difference.rank), keepdim))
