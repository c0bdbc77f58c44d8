"""Losses on how far apart embeddings lie."""

from __future__ import annotations

from jitgraph._api import Section
from jitgraph._arguments import FloatTensor, RealTensor, Reduction, flat, require_rank
from jitgraph._core.arithmetic import number_as
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import composites, ops
from jitgraph.ir.graph import Value
from jitgraph.nn.functional._class_losses import soft_losses
from jitgraph.nn.functional._linear import pairwise_distance
from jitgraph.nn.functional._losses import paired, reduced

api = Section("Losses", "jitgraph.nn.functional")


def _by_label(label: Tensor, alike: Value, apart: Value) -> Value:
    """`alike` where `label` is 1, `apart` where it is -1, and 0 elsewhere."""
    sign = ops.cast(value_of(label), alike.dtype)
    return ops.where(ops.equal(sign, ops.like(sign, 1)), alike, ops.mask(ops.equal(sign, ops.like(sign, -1)), apart))


@api
def hinge_embedding_loss(
    input: FloatTensor, label: RealTensor, margin: float = 1.0, reduction: Reduction = "mean"
) -> Tensor:
    """The distance `input` where `label` is 1, and `max(0, margin - input)` where it is -1."""
    x = value_of(input)
    return reduced(_by_label(label, x, composites.relu(number_as(margin, x.dtype) - x)), reduction)


@api
def cosine_embedding_loss(
    input1: FloatTensor, input2: Tensor, label: RealTensor, margin: float = 0, reduction: Reduction = "mean"
) -> Tensor:
    """With c the cosine of `input1` and `input2`: `1 - c` for a `label` of 1, and `max(0, c - margin)` for -1."""
    x, y = paired("cosine_embedding_loss", input1, input2)
    cosine = ops.reduce_sum(x * y, -1) / ops.sqrt(
        (ops.reduce_sum(x * x, -1) + 1e-11) * (ops.reduce_sum(y * y, -1) + 1e-11)
    )
    return reduced(_by_label(label, 1 - cosine, composites.relu(cosine - number_as(margin, x.dtype))), reduction)


@api
def triplet_margin_loss(
    input: FloatTensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: Reduction = "mean",
) -> Tensor:
    """By how much `input` fails to be `margin` nearer to `positive` than to `negative`, by `pairwise_distance` in `p`.

    With `swap`, the distance of `positive` from `negative` counts if that is less.
    """
    near, far = (value_of(pairwise_distance(input, other, p, epsilon)) for other in (positive, negative))
    if swap:
        far = ops.minimum(far, value_of(pairwise_distance(positive, negative, p, epsilon)))
    return reduced(composites.relu(near - far + number_as(margin, near.dtype)), reduction)


@api
def npair_loss(anchor: FloatTensor, positive: Tensor, labels: RealTensor, l2_reg: float = 0.002) -> Tensor:
    """The cross entropy of picking, for each row of `anchor`, the rows of `positive` with equal `labels`.

    A quarter of `l2_reg` times the mean squared length of the rows of each is added.
    """
    x, y = paired("npair_loss", anchor, positive)
    kinds = ops.conform(flat(value_of(labels)), require_rank(x, "npair_loss", 2, 2).shape[:1], "labels")
    alike = ops.cast(ops.equal(ops.unsqueeze(kinds, 1), kinds), x.dtype)
    target = alike / ops.reduce_sum(alike, 1, keepdim=True)
    losses, _ = soft_losses(ops.matmul(x, ops.transpose(y)), target, None, 1, use_softmax=True)
    penalty = ops.reduce_mean(ops.reduce_sum(x * x + y * y, 1)) * (number_as(l2_reg, x.dtype) * 0.25)
    return wrap(ops.reduce_mean(losses) + penalty)
