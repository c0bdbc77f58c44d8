"""Losses that compare element by element."""

from __future__ import annotations

import math
from typing import Literal

from jitgraph._api import Section
from jitgraph._arguments import (
    FloatTensor,
    RealTensor,
    Reduction,
    matching,
    require_kind,
)
from jitgraph._core.arithmetic import number_as, promote_values, to_float, to_value
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import composites, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.complex import magnitude
from jitgraph.ir.types import FLOATS

api = Section("Losses", "jitgraph.nn.functional")


def reduced(loss: Value, reduction: Reduction, weights: Value | None = None) -> Tensor:
    """With `weights`, which `loss` already includes, the mean divides by their sum; by 1 if that is 0."""
    if reduction == "none":
        return wrap(loss)
    if reduction == "sum":
        return wrap(ops.reduce_sum(loss))
    if weights is None:
        return wrap(ops.reduce_mean(loss))
    total = ops.reduce_sum(weights)
    return wrap(ops.reduce_sum(loss) / ops.where(ops.equal(total, ops.like(total, 0)), ops.like(total, 1), total))


def _difference(op: str, input: Tensor, label: Tensor) -> Value:
    return to_float(ops.sub(*promote_values(to_value(input), to_value(label), op)))


def paired(op: str, input: Tensor, label: Tensor) -> tuple[Value, Value]:
    """An input, and a label of its dtype and shape."""
    x = require_kind(to_value(input), FLOATS, op)
    return x, ops.conform(matching(label, x, op), x.shape, f"the label of {op}")


@api
def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """`(input - label) ** 2`."""
    return mse_loss(input, label, "none")


@api
def mse_loss(input: Tensor, label: Tensor, reduction: Reduction = "mean", name: str | None = None) -> Tensor:
    """The squared difference."""
    difference = _difference("mse_loss", input, label)
    return reduced(difference * difference, reduction)


@api
def l1_loss(input: Tensor, label: Tensor, reduction: Reduction = "mean", name: str | None = None) -> Tensor:
    """The absolute difference."""
    return reduced(magnitude(_difference("l1_loss", input, label)), reduction)


@api
def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: Reduction = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Tensor:
    """Half the squared difference up to `delta`, and linear beyond. Unless `is_huber`, it is divided by `delta`."""
    difference = _difference("smooth_l1_loss", input, label)
    size, limit = ops.abs(difference), number_as(delta, difference.dtype)
    near, far = difference * difference * 0.5, size - limit * 0.5
    if is_huber:
        return reduced(ops.where(size <= limit, near, far * limit), reduction)
    return reduced(ops.where(size < limit, near * ops.mask(limit > 0, 1 / limit), far), reduction)


@api
def margin_ranking_loss(
    input: Tensor,
    other: Tensor,
    label: Tensor,
    margin: float = 0.0,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """`max(0, margin - label * (input - other))`, for labels of 1 and -1."""
    lead = _difference("margin_ranking_loss", input, other)
    sign = matching(label, lead, "margin_ranking_loss")
    return reduced(composites.relu(number_as(margin, lead.dtype) - sign * lead), reduction)


@api
def kl_div(
    input: FloatTensor,
    label: Tensor,
    reduction: Literal["mean", "sum", "none", "batchmean"] = "mean",
    log_target: bool = False,
    name: str | None = None,
) -> Tensor:
    """`label * (log(label) - input)`, for log-probabilities `input`. "batchmean" divides the sum by the first size.

    With `log_target`, `label` holds logarithms too.
    """
    x, target = promote_values(value_of(input), require_kind(to_value(label), FLOATS, "kl_div"), "kl_div")
    target = ops.conform(target, x.shape, "the label of kl_div")
    if log_target:
        loss = ops.exp(target) * (target - x)
    else:
        possible = ~(target <= 0)
        loss = target * ops.mask(possible, ops.log(ops.where(possible, target, ops.like(x, 1))) - x)
    if reduction == "batchmean":
        return wrap(ops.reduce_sum(loss) / ops.reduced_count(x, 0))
    return reduced(loss, reduction)


@api
def binary_cross_entropy(
    input: FloatTensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """The cross entropy of probabilities `input`. Each logarithm counts as at least -100."""
    x, target = paired("binary_cross_entropy", input, label)
    message = (
        "binary_cross_entropy takes probabilities between 0 and 1; for logits, see binary_cross_entropy_with_logits"
    )
    ops.check(ops.reduce_all((x >= 0) & (x <= 1)), ValueError, message)
    loss = composites.binary_cross_entropy(x, target)
    return reduced(loss if weight is None else loss * matching(weight, x, "binary_cross_entropy"), reduction)


def _logistic_loss(x: Value, positive: Value, negative: Value) -> Value:
    return positive * composites.softplus(-x) + negative * composites.softplus(x)


@api
def binary_cross_entropy_with_logits(
    logit: FloatTensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: Reduction = "mean",
    pos_weight: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The cross entropy of `sigmoid(logit)`. `pos_weight` scales the term of the positive label."""
    op = "binary_cross_entropy_with_logits"
    x, target = paired(op, logit, label)
    loss = _logistic_loss(x, target if pos_weight is None else target * matching(pos_weight, x, op), 1 - target)
    return reduced(loss if weight is None else loss * matching(weight, x, op), reduction)


@api
def sigmoid_focal_loss(
    logit: FloatTensor,
    label: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: Reduction = "sum",
    name: str | None = None,
) -> Tensor:
    """Binary cross entropy times the probability of a miss to the power `gamma`, with `alpha` weighing positives.

    The predictions are `logit`, and `normalizer` divides each loss.
    """
    x, target = paired("sigmoid_focal_loss", logit, label)
    share, miss = number_as(alpha, x.dtype), target * ops.sigmoid(-x) + (1 - target) * ops.sigmoid(x)
    loss = _logistic_loss(x, target, 1 - target) * (share * target + (1 - share) * (1 - target))
    loss = loss * ops.pow(miss, number_as(gamma, x.dtype))
    return reduced(loss if normalizer is None else loss / matching(normalizer, x, "sigmoid_focal_loss"), reduction)


@api
def log_loss(input: FloatTensor, label: Tensor, epsilon: float = 0.0001) -> Tensor:
    """The binary cross entropy of each of the probabilities `input`, with `epsilon` added inside each logarithm."""
    x, target = paired("log_loss", input, label)
    floor = number_as(epsilon, x.dtype)
    return wrap(-target * ops.log(x + floor) - (1 - target) * ops.log(1 - x + floor))


@api
def soft_margin_loss(input: FloatTensor, label: RealTensor, reduction: Reduction = "mean") -> Tensor:
    """`log(1 + exp(-label * input))`, for labels of 1 and -1."""
    x = value_of(input)
    sign = ops.conform(ops.cast(value_of(label), x.dtype), x.shape, "the label of soft_margin_loss")
    return reduced(composites.softplus(-sign * x), reduction)


@api
def multi_label_soft_margin_loss(
    input: FloatTensor, label: Tensor, weight: Tensor | None = None, reduction: Reduction = "mean"
) -> Tensor:
    """For each sample, the mean over the last axis of the binary cross entropy of the logits `input`."""
    losses = value_of(binary_cross_entropy_with_logits(input, label, weight, "none"))
    return reduced(ops.reduce_mean(losses, -1), reduction)


@api
def poisson_nll_loss(
    input: FloatTensor,
    label: Tensor,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: Reduction = "mean",
) -> Tensor:
    """`rate - label * log(rate)`, where `input` is the logarithm of the rate, or without `log_input` the rate.

    `epsilon` is added to a rate under the logarithm. `full` adds Stirling's approximation of `log(label!)`.
    """
    x, count = paired("poisson_nll_loss", input, label)
    loss = ops.exp(x) - count * x if log_input else x - count * ops.log(x + number_as(epsilon, x.dtype))
    if full:
        large = ops.where(count > 1, count, ops.like(x, 1))
        loss = loss + ops.mask(count > 1, large * ops.log(large) - large + ops.log(large * math.tau) * 0.5)
    return reduced(loss, reduction)


@api
def gaussian_nll_loss(
    input: FloatTensor,
    label: Tensor,
    variance: Tensor,
    full: bool = False,
    epsilon: float = 1e-6,
    reduction: Reduction = "mean",
) -> Tensor:
    """Minus the log-density at `label` of the normal with the mean `input`; without its constant unless `full`.

    `variance` may lack the last axis. It counts as at least `epsilon`, and gets the gradient that holds there.
    """
    difference = _difference("gaussian_nll_loss", input, label)
    spread = matching(variance, difference, "gaussian_nll_loss")
    spread = ops.unsqueeze(spread, spread.rank) if spread.rank == value_of(input).rank - 1 else spread
    ops.check(ops.reduce_all(~(spread < 0)), ValueError, "gaussian_nll_loss: the variance must not be negative")
    spread = ops.overlay(spread, ops.maximum(spread, number_as(epsilon, spread.dtype)))
    loss = (ops.log(spread) + difference * difference / spread) * 0.5
    return reduced(loss + math.log(math.tau) / 2 if full else loss, reduction)
