"""Activation functions."""

from __future__ import annotations

from collections.abc import Callable

from jitgraph._api import Section
from jitgraph._api.declarations import DECLARED
from jitgraph._arguments import (
    AsInexact,
    Axis,
    DTypeLike,
    FloatTensor,
    Integer,
    Number,
    channel_axis,
    choose,
    is_single,
    matching,
    per_channel,
    positive,
    require_rank,
    to_axis,
)
from jitgraph._core import random, storage
from jitgraph._core.arithmetic import number_as
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.norms import along_axis
from jitgraph.ir import composites, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import replace_axis

api = Section("Activations", "jitgraph.nn.functional")


SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _clamp(x: Value, low: Number, high: Number) -> Value:
    """Unlike `clip`, this has no gradient on the bounds. If they cross, `high` wins."""
    floor, ceiling = number_as(low, x.dtype), number_as(high, x.dtype)
    raised = ops.where(x <= floor, floor, x)
    return ops.where(raised >= ceiling, ceiling, raised)


def _exponential_unit(x: Value, below: Callable[[Value], Value]) -> Value:
    is_positive = x > 0
    # An exponential that overflows in the branch not taken would still make the gradient NaN.
    return ops.where(is_positive, x, below(ops.mask(~is_positive, x)))


@api(in_place=True)
def relu(x: FloatTensor, name: str | None = None) -> Tensor:
    """`max(x, 0)`."""
    return wrap(composites.relu(value_of(x)))


@api
def relu6(x: FloatTensor, name: str | None = None) -> Tensor:
    """`min(max(x, 0), 6)`."""
    return wrap(_clamp(value_of(x), 0, 6))


@api(in_place=True)
def leaky_relu(x: FloatTensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """`x`, times `negative_slope` where it is negative."""
    value = value_of(x)
    return wrap(ops.where(value < 0, value * number_as(negative_slope, value.dtype), value))


@api
def prelu(x: FloatTensor, weight: Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """`leaky_relu` with a slope that is a tensor: one element, or one for each channel."""
    value = value_of(x)
    slope = matching(weight, value, "prelu")
    if is_single(slope.type.size, "prelu has one slope"):
        slope = ops.reshape(slope, ())
    else:
        slope = per_channel(weight, value, channel_axis(data_format, value, "prelu"), "prelu")
    return wrap(ops.where(value > 0, value, value * slope))


@api(in_place=True)
def thresholded_relu(x: FloatTensor, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> Tensor:
    """`x` above `threshold`, and `value` elsewhere."""
    given = value_of(x)
    return wrap(ops.where(given <= number_as(threshold, given.dtype), number_as(value, given.dtype), given))


@api(in_place=True)
def elu(x: FloatTensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return wrap(_exponential_unit(value_of(x), lambda low: ops.expm1(low) * number_as(alpha, low.dtype)))


@api
def celu(x: FloatTensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise ZeroDivisionError("the alpha of celu must not be 0")
    value = value_of(x)
    scale = number_as(alpha, value.dtype)
    return wrap(_exponential_unit(value, lambda low: ops.expm1(low / scale) * scale))


@api
def selu(x: FloatTensor, scale: float = SELU_SCALE, alpha: float = SELU_ALPHA, name: str | None = None) -> Tensor:
    """`scale * elu(x, alpha)`."""
    if scale <= 1 or alpha < 0:
        raise ValueError(f"selu needs scale > 1 and alpha >= 0, but got {scale} and {alpha}")
    result: Tensor = elu(x, alpha) * scale
    return result


@api
def gelu(x: FloatTensor, approximate: bool | str = False, name: str | None = None) -> Tensor:
    """`x` times the normal distribution function of `x`, which `approximate` computes with a tanh."""
    is_exact = choose(approximate, (False, True, "none", "tanh"), "approximate") in (False, "none")
    return wrap((composites.gelu if is_exact else composites.gelu_tanh)(value_of(x)))


@api
def sigmoid(x: AsInexact, name: str | None = None) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return wrap(ops.sigmoid(value_of(x)))


@api(in_place=True)
def tanh(x: AsInexact, name: str | None = None) -> Tensor:
    """The hyperbolic tangent."""
    return wrap(ops.tanh(value_of(x)))


@api
def silu(x: FloatTensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """`x * sigmoid(x)`."""
    return storage.write_in_place(x, composites.silu, "silu") if inplace else wrap(composites.silu(value_of(x)))


@api
def swish(x: FloatTensor, name: str | None = None) -> Tensor:
    """Another name for `silu`."""
    return silu(x)


@api
def mish(x: FloatTensor, name: str | None = None) -> Tensor:
    """`x * tanh(softplus(x))`."""
    value = value_of(x)
    return wrap(value * ops.tanh(composites.softplus(value)))


@api
def softplus(x: FloatTensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` exceeds `threshold`."""
    value = value_of(x)
    scale = number_as(beta, value.dtype)
    scaled = value * scale
    return wrap(ops.where(scaled > number_as(threshold, value.dtype), value, composites.softplus(scaled) / scale))


@api(aliases="logsigmoid")
def log_sigmoid(x: FloatTensor, name: str | None = None) -> Tensor:
    """`log(sigmoid(x))`, computed without underflow."""
    return wrap(-composites.softplus(-value_of(x)))


@api
def softsign(x: FloatTensor, name: str | None = None) -> Tensor:
    """`x / (1 + |x|)`."""
    value = value_of(x)
    return wrap(value / (1 + ops.abs(value)))


@api(in_place=True)
def hardtanh(x: FloatTensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """`x` limited to the range from `min` to `max`."""
    return wrap(_clamp(value_of(x), min, max))


@api
def hardsigmoid(x: FloatTensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None) -> Tensor:
    """`slope * x + offset`, limited to the range from 0 to 1."""
    value = value_of(x)
    return wrap(_clamp(value * number_as(slope, value.dtype) + number_as(offset, value.dtype), 0, 1))


@api
def hardswish(x: FloatTensor, name: str | None = None) -> Tensor:
    """`x * relu6(x + 3) / 6`."""
    value = value_of(x)
    return wrap(value * (_clamp(value + 3, 0, 6) * (1 / 6)))


@api
def hardshrink(x: FloatTensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """`x` where `|x|` reaches `threshold`, and 0 elsewhere."""
    value = value_of(x)
    return wrap(ops.mask(~(ops.abs(value) < number_as(threshold, value.dtype)), value))


@api
def softshrink(x: FloatTensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """`x` moved towards 0 by `threshold`, and 0 if it is nearer than that."""
    if threshold < 0:
        raise ValueError(f"the threshold of softshrink must not be negative, but got {threshold}")
    value = value_of(x)
    limit = number_as(threshold, value.dtype)
    return wrap(ops.mask(~(ops.abs(value) <= limit), value - ops.sign(value) * limit))


@api
def tanhshrink(x: FloatTensor, name: str | None = None) -> Tensor:
    """`x - tanh(x)`."""
    value = value_of(x)
    return wrap(value - ops.tanh(value))


@api
def glu(x: FloatTensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The first half of `x` along `axis`, times the sigmoid of the second."""
    value = value_of(x)
    axis = to_axis(axis, value.rank)
    half = value.shape[axis] // 2
    ops.check_equal(value.shape[axis], 2 * half, "glu needs an even size, but got {0}")
    return wrap(ops.slice_axis(value, axis, 0, half) * ops.sigmoid(ops.slice_axis(value, axis, half, half)))


@api
def maxout(x: FloatTensor, groups: Integer, axis: Axis = 1) -> Tensor:
    """The largest of each run of `groups` channels along `axis`. Of equal ones, the first gets the gradient."""
    value = require_rank(value_of(x), "maxout", 2)
    positive(groups=groups)
    axis = to_axis(axis, value.rank)
    count = value.shape[axis] // groups
    ops.check_equal(value.shape[axis], count * groups, f"maxout: {{0}} channels do not split into runs of {groups}")
    runs = ops.reshape(value, replace_axis(value.shape, axis, count, groups))
    first = ops.arg_extreme("max", runs, axis + 1, keepdim=True)
    return wrap(ops.reshape(composites.pick(runs, first, axis=axis + 1), replace_axis(value.shape, axis, count)))


@api(in_place=True)
def softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `axis`. `x` is cast to `dtype` first."""
    return wrap(along_axis(composites.softmax, x, axis, dtype))


@api
def log_softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`log(softmax(x))`, computed without underflow."""
    return wrap(along_axis(composites.log_softmax, x, axis, dtype))


@api
def gumbel_softmax(
    x: FloatTensor, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: str | None = None
) -> Tensor:
    """A differentiable sample of the classes with logits `x`. With `hard` it is one-hot, with the same gradient.

    A lower `temperature` makes the soft sample sharper.
    """
    value = value_of(x)
    axis = to_axis(axis, value.rank)
    draw = ops.maximum(random.uniform(value.shape, value.dtype), ops.like(value, 1e-20))
    soft = composites.softmax((value - ops.log(-ops.log(draw))) / number_as(temperature, value.dtype), axis=axis)
    if not hard:
        return wrap(soft)
    chosen = composites.is_class(soft, ops.arg_extreme("max", soft, axis, keepdim=True), axis)
    return wrap(ops.overlay(soft, ops.cast(chosen, soft.dtype)))


def activation_named(name: str) -> Callable[[Tensor], Tensor]:
    """The function that a layer's `activation` setting names."""
    known = {key: entry.item for key, entry in DECLARED[api.modules[0]].items() if entry.section == api.title}
    found: Callable[[Tensor], Tensor] = known[choose(name, tuple(known), "the activation")]
    return found
