"""Losses over several classes."""

from __future__ import annotations

import math
from typing import Any

from jitgraph._api import Section
from jitgraph._arguments import (
    FloatTensor,
    IntegerTensor,
    Number,
    Reduction,
    matching,
    per_channel,
    require_rank,
    to_axis,
)
from jitgraph._core.arithmetic import number_as, to_value
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import composites, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import INT64, INTEGERS, ShapeError, common_dtype, replace_axis
from jitgraph.nn.functional._losses import paired, reduced

api = Section("Losses", "jitgraph.nn.functional")


def _smoothed(target: Value, amount: Number, axis: int, prior: Value | None = None) -> Value:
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
    op: str, x: Value, label: Value, axis: int, ignore_index: int, error: type[Exception]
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
    return reduced(ops.reshape(loss, replace_axis(x.shape, 1)), reduction, weights)


def soft_losses(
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
        target = paired(op, input, wrap(ops.cast(given, x.dtype)) if smooths else label)[1]
        target = _smoothed(target, label_smoothing, axis) if smooths else target
        loss, weights = soft_losses(x, target, weight, axis, use_softmax)
        return reduced(loss if weights is None else loss * weights, reduction, weights)
    classes, counted = _classes(op, x, given, axis, ignore_index, IndexError)
    if smooths:
        target = _smoothed(ops.cast(composites.is_class(x, classes, axis), x.dtype), label_smoothing, axis)
        loss, weights = soft_losses(x, target, weight, axis, use_softmax)
    else:
        loss, weights = _hard_losses(x, classes, counted, weight, axis, use_softmax)
    loss = ops.mask(counted, loss if weights is None else loss * weights)
    if weights is not None or ignore_index >= 0:
        weights = ops.mask(counted, ops.like(x, 1) if weights is None else weights)
    if given.rank < x.rank and not smooths:
        loss = ops.reshape(loss, replace_axis(x.shape, axis))
    return reduced(loss, reduction, weights)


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
def dice_loss(input: FloatTensor, label: IntegerTensor, epsilon: float = 1e-5) -> Tensor:
    """One minus each sample's Dice coefficient, averaged. `input` has classes last, where `label` has the size 1."""
    x = require_rank(value_of(input), "dice_loss", 2)
    classes = ops.conform(value_of(label), (*x.shape[:-1], 1), "the label of dice_loss")
    classes = ops.checked_index(classes, x.shape[-1], negative=False, error=ValueError, what="the label")
    target, axes = ops.cast(composites.is_class(x, classes, x.rank - 1), x.dtype), range(1, x.rank)
    sizes = ops.reduce_sum(x + target, axes) + number_as(epsilon, x.dtype)
    return wrap(ops.reduce_mean(1 - 2 * ops.reduce_sum(x * target, axes) / sizes))
