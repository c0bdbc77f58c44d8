"""Loss functions."""

from __future__ import annotations

import math
from typing import Any, Literal

from jitgraph._api import Section
from jitgraph._arguments import (
    FloatTensor,
    IntegerTensor,
    RealTensor,
    Reduction,
    flat,
    matching,
    per_channel,
    require_kind,
    require_rank,
    to_axis,
)
from jitgraph._core.arithmetic import number_as, promote_values, to_float, to_value
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import composites, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.complex import magnitude
from jitgraph.ir.types import FLOATS, INT64, INTEGERS, ShapeError, common_dtype, replace_axis

api = Section("Losses", "jitgraph.nn.functional")


def _reduced(loss: Value, reduction: Reduction, weights: Value | None = None) -> Tensor:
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


def _pair(op: str, input: Tensor, label: Tensor) -> tuple[Value, Value]:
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
    return _reduced(difference * difference, reduction)


@api
def l1_loss(input: Tensor, label: Tensor, reduction: Reduction = "mean", name: str | None = None) -> Tensor:
    """The absolute difference."""
    return _reduced(magnitude(_difference("l1_loss", input, label)), reduction)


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
        return _reduced(ops.where(size <= limit, near, far * limit), reduction)
    return _reduced(ops.where(size < limit, near * ops.mask(limit > 0, 1 / limit), far), reduction)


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
    return _reduced(composites.relu(number_as(margin, lead.dtype) - sign * lead), reduction)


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
    return _reduced(loss, reduction)


@api
def binary_cross_entropy(
    input: FloatTensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """The cross entropy of probabilities `input`. Each logarithm counts as at least -100."""
    x, target = _pair("binary_cross_entropy", input, label)
    message = (
        "binary_cross_entropy takes probabilities between 0 and 1; for logits, see binary_cross_entropy_with_logits"
    )
    ops.check(ops.reduce_all((x >= 0) & (x <= 1)), ValueError, message)
    loss = composites.binary_cross_entropy(x, target)
    return _reduced(loss if weight is None else loss * matching(weight, x, "binary_cross_entropy"), reduction)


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
    x, target = _pair(op, logit, label)
    loss = _logistic_loss(x, target if pos_weight is None else target * matching(pos_weight, x, op), 1 - target)
    return _reduced(loss if weight is None else loss * matching(weight, x, op), reduction)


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
    x, target = _pair("sigmoid_focal_loss", logit, label)
    share, miss = number_as(alpha, x.dtype), target * ops.sigmoid(-x) + (1 - target) * ops.sigmoid(x)
    loss = _logistic_loss(x, target, 1 - target) * (share * target + (1 - share) * (1 - target))
    loss = loss * ops.pow(miss, number_as(gamma, x.dtype))
    return _reduced(loss if normalizer is None else loss / matching(normalizer, x, "sigmoid_focal_loss"), reduction)


def _smoothed(target: Value, amount: Any, axis: int, prior: Value | None = None) -> Value:
    share = number_as(amount, target.dtype)
    return target * (1 - share) + (share / ops.reduced_count(target, axis) if prior is None else share * prior)


@api
def label_smooth(
    label: FloatTensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, name: str | None = None
) -> Tensor:
    """Soft labels mixed with a share `epsilon` of `prior_dist`, by default the uniform one."""
    if not 0 <= epsilon <= 1:
        raise ValueError(f"epsilon must be between 0 and 1, but got {epsilon}")
    target = value_of(label)
    prior = None if prior_dist is None else matching(prior_dist, target, "label_smooth")
    return wrap(_smoothed(target, epsilon, -1, prior))


def _classes(
    op: str, x: Value, label: Value, axis: int, ignore_index: Any, error: type[Exception]
) -> tuple[Value, Value]:
    """The checked classes, with size 1 along `axis` and 0 where ignored, and where they are not ignored."""
    common_dtype(f"{op} without soft_label", [label.type], INTEGERS)
    shape = replace_axis(x.shape, axis, 1) if label.rank == x.rank else replace_axis(x.shape, axis)
    label = ops.conform(label, shape, f"the label of {op} for {x.type}")
    label = ops.reshape(ops.cast(ops.stop_gradient(label), INT64), replace_axis(x.shape, axis, 1))
    counted = ops.not_equal(label, number_as(ignore_index, INT64))
    classes = ops.checked_index(ops.mask(counted, label), x.shape[axis], negative=False, error=error, what="the label")
    return classes, counted


def _class_weights(op: str, weight: Tensor, x: Value, axis: int, classes: Value) -> Value:
    return ops.Gather(0)(ops.conform(matching(weight, x, op), [x.shape[axis]], f"the weight of {op}"), classes)


def _require_classes(op: str, x: Value, rank: int) -> None:
    if x.rank < rank:
        raise ShapeError(f"{op} needs an axis of classes, but got {x.type}")


@api
def nll_loss(
    input: FloatTensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """Minus the log-probability `input` at the class `label`. Classes are along axis 1.

    `weight` has one for each class, and labels of `ignore_index` add nothing.
    """
    x, given = value_of(input), to_value(label)
    _require_classes("nll_loss", x, 2)
    classes, counted = _classes("nll_loss", x, given, 1, ignore_index, ValueError)
    loss, weights = ops.mask(counted, -composites.pick(x, classes, axis=1)), ops.cast(counted, x.dtype)
    if weight is not None:
        weights = weights * _class_weights("nll_loss", weight, x, 1, classes)
        loss = loss * weights
    return _reduced(ops.reshape(loss, replace_axis(x.shape, 1)), reduction, weights)


def _soft_losses(
    x: Value, target: Value, weight: Tensor | None, axis: int, use_softmax: bool
) -> tuple[Value, Value | None]:
    """The loss of each distribution over the classes, and its weight."""
    # A class that is impossible and also unlabelled adds nothing, rather than 0 * inf.
    possible = ops.not_equal(target, ops.like(x, 0)) | ops.not_equal(x, ops.like(x, -math.inf if use_softmax else 0))
    logs = composites.log_softmax(x, axis=axis) if use_softmax else ops.log(ops.where(possible, x, ops.like(x, 1)))
    loss = -ops.reduce_sum(target * ops.mask(possible, logs), axis, keepdim=True)
    if weight is None:
        return loss, None
    return loss, ops.reduce_sum(target * per_channel(weight, x, axis, "cross_entropy"), axis, keepdim=True)


def _hard_losses(
    x: Value, classes: Value, counted: Value, weight: Tensor | None, axis: int, use_softmax: bool
) -> tuple[Value, Value | None]:
    """The loss of each class, and its weight."""
    if use_softmax:
        loss = composites.softmax_cross_entropy(x, classes, axis=axis)
    else:
        loss = -ops.log(ops.where(counted, composites.pick(x, classes, axis=axis), ops.like(x, 1)))
    return loss, None if weight is None else _class_weights("cross_entropy", weight, x, axis, classes)


@api
def cross_entropy(
    input: FloatTensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """The cross entropy of logits `input`, or of probabilities without `use_softmax`, with classes along `axis`.

    `label` holds classes, or with `soft_label` their probabilities. With `weight`, the mean divides by the sum of the
    labels' weights. Without, it leaves ignored labels out of the count only if `ignore_index` is not negative.
    `label_smoothing` is the share of each label that is spread over all classes.
    """
    op = "cross_entropy"
    x, given = value_of(input), to_value(label)
    _require_classes(op, x, 1)
    axis, smooths = to_axis(axis, x.rank), bool(label_smoothing != 0)
    if smooths and not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, but got {label_smoothing}")
    if soft_label or (smooths and given.dtype.kind == "f"):
        if ignore_index != -100:
            raise ValueError("ignore_index needs labels that are classes, not probabilities")
        target = _pair(op, input, wrap(ops.cast(given, x.dtype)) if smooths else label)[1]
        target = _smoothed(target, label_smoothing, axis) if smooths else target
        loss, weights = _soft_losses(x, target, weight, axis, use_softmax)
        return _reduced(loss if weights is None else loss * weights, reduction, weights)
    classes, counted = _classes(op, x, given, axis, ignore_index, IndexError)
    if smooths:
        target = _smoothed(ops.cast(composites.is_class(x, classes, axis), x.dtype), label_smoothing, axis)
        loss, weights = _soft_losses(x, target, weight, axis, use_softmax)
    else:
        loss, weights = _hard_losses(x, classes, counted, weight, axis, use_softmax)
    loss = ops.mask(counted, loss if weights is None else loss * weights)
    if weights is not None or ignore_index >= 0:
        weights = ops.mask(counted, ops.like(x, 1) if weights is None else weights)
    if given.rank < x.rank and not smooths:
        loss = ops.reshape(loss, replace_axis(x.shape, axis))
    return _reduced(loss, reduction, weights)


@api
def softmax_with_cross_entropy(
    logits: FloatTensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """The unreduced `cross_entropy` of `logits`, which explains `soft_label` and `ignore_index`.

    It is stable whatever `numeric_stable_mode` says. With `return_softmax` it also gives the probabilities.
    """
    x = value_of(logits)
    loss = cross_entropy(logits, label, None, ignore_index, "none", soft_label, axis)
    axis = to_axis(axis, x.rank)
    loss = wrap(ops.reshape(to_value(loss), replace_axis(x.shape, axis, 1)))
    return (loss, wrap(composites.softmax(x, axis=axis))) if return_softmax else loss


@api
def npair_loss(anchor: FloatTensor, positive: Tensor, labels: RealTensor, l2_reg: float = 0.002) -> Tensor:
    """The cross entropy of picking, for each row of `anchor`, the rows of `positive` with equal `labels`.

    A quarter of `l2_reg` times the mean squared length of the rows of each is added.
    """
    x, y = _pair("npair_loss", anchor, positive)
    kinds = ops.conform(flat(value_of(labels)), require_rank(x, "npair_loss", 2, 2).shape[:1], "labels")
    alike = ops.cast(ops.equal(ops.unsqueeze(kinds, 1), kinds), x.dtype)
    target = alike / ops.reduce_sum(alike, 1, keepdim=True)
    losses, _ = _soft_losses(ops.matmul(x, ops.transpose(y)), target, None, 1, use_softmax=True)
    penalty = ops.reduce_mean(ops.reduce_sum(x * x + y * y, 1)) * (number_as(l2_reg, x.dtype) * 0.25)
    return wrap(ops.reduce_mean(losses) + penalty)


@api
def hinge_embedding_loss(
    input: FloatTensor, label: RealTensor, margin: float = 1.0, reduction: Reduction = "mean"
) -> Tensor:
    """The distance `input` where `label` is 1, and `max(0, margin - input)` where it is -1."""
    x = value_of(input)
    sign = ops.cast(value_of(label), x.dtype)
    apart = ops.mask(ops.equal(sign, ops.like(x, -1)), composites.relu(number_as(margin, x.dtype) - x))
    return _reduced(ops.where(ops.equal(sign, ops.like(x, 1)), x, apart), reduction)


@api
def log_loss(input: FloatTensor, label: Tensor, epsilon: float = 0.0001) -> Tensor:
    """The binary cross entropy of each of the probabilities `input`, with `epsilon` added inside each logarithm."""
    x, target = _pair("log_loss", input, label)
    floor = number_as(epsilon, x.dtype)
    return wrap(-target * ops.log(x + floor) - (1 - target) * ops.log(1 - x + floor))


@api
def dice_loss(input: FloatTensor, label: IntegerTensor, epsilon: float = 1e-5) -> Tensor:
    """One minus each sample's Dice coefficient, averaged. `input` has classes last, where `label` has the size 1."""
    x = require_rank(value_of(input), "dice_loss", 2)
    classes = ops.conform(value_of(label), (*x.shape[:-1], 1), "the label of dice_loss")
    classes = ops.checked_index(classes, x.shape[-1], negative=False, error=ValueError, what="the label")
    target, axes = ops.cast(composites.is_class(x, classes, x.rank - 1), x.dtype), range(1, x.rank)
    sizes = ops.reduce_sum(x + target, axes) + number_as(epsilon, x.dtype)
    return wrap(ops.reduce_mean(1 - 2 * ops.reduce_sum(x * target, axes) / sizes))
