"""Normalisation."""

from __future__ import annotations

import functools
import operator

from jitgraph._api import Section
from jitgraph._arguments import (
    FloatTensor,
    Integer,
    Integers,
    Number,
    channel_axis,
    matching,
    per_channel,
    positive,
    require_rank,
)
from jitgraph._core import storage
from jitgraph._core.arithmetic import number_as, to_shape, widened
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import composites, dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import ShapeError, replace_axis

api = Section("Normalisation", "jitgraph.nn.functional")


def _affine(op: str, x: Value, axis: int, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is not None:
        x = x * per_channel(weight, x, axis, op)
    return wrap(x if bias is None else x + per_channel(bias, x, axis, op))


def _trailing(op: str, x: Value, normalized_shape: Integers) -> tuple[Value, tuple[int, ...]]:
    """`x` typed as ending in `normalized_shape`, and those axes."""
    shape = to_shape(normalized_shape)
    if not 0 < len(shape) <= x.rank or any(map(dims.differ, x.shape[-len(shape) :], shape)):
        raise ShapeError(f"{op}: {x.type} does not end in the normalized_shape {list(shape)}")
    return ops.conform(x, (*x.shape[: -len(shape)], *shape), op), tuple(range(x.rank - len(shape), x.rank))


def _spanning(op: str, tensor: Tensor, x: Value, axes: tuple[int, ...]) -> Value:
    """A weight or bias, flat or not, in the shape of the trailing `axes` of `x`."""
    value, shape = matching(tensor, x, op), x.shape[axes[0] :]
    if value.shape != shape:
        ops.check_equal(value.type.size, dims.product(shape), f"{op}: a weight or bias has {{0}} elements, not {{1}}")
    return ops.reshape(value, shape)


@api
def layer_norm(
    x: FloatTensor,
    normalized_shape: Integers,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Tensor:
    """Standardise the trailing axes, whose sizes are `normalized_shape`, then scale and shift each element."""
    value, axes = _trailing("layer_norm", value_of(x), normalized_shape)
    scale, shift = (None if given is None else _spanning("layer_norm", given, value, axes) for given in (weight, bias))
    if scale is not None and shift is not None:
        return wrap(composites.layer_norm(value, scale, shift, epsilon=float(epsilon)))
    value = composites.standardize(value, axes=axes, epsilon=float(epsilon))
    return wrap(value * scale if scale is not None else value if shift is None else value + shift)


@api
def rms_norm(
    input: FloatTensor,
    normalized_shape: Integers,
    weight: Tensor | None = None,
    eps: float = 1e-5,
    name: str | None = None,
) -> Tensor:
    """Divide the trailing axes, of `normalized_shape`, by their root mean square, then scale each element."""
    x, axes = _trailing("rms_norm", value_of(input), normalized_shape)
    wide = widened(x)
    scale = 1 / ops.sqrt(ops.reduce_mean(wide * wide, axes, keepdim=True) + number_as(eps, wide.dtype))
    x = ops.cast(wide * scale, x.dtype)
    return wrap(x if weight is None else x * _spanning("rms_norm", weight, x, axes))


def _update_running(running: Tensor, old: Value, new: Value, momentum: Number) -> None:
    weight = number_as(momentum, old.dtype)
    blended = ops.stop_gradient(old) * weight + new * (1 - weight)
    storage.set_data(running, ops.reshape(blended, old.shape[:1]))


@api
def batch_norm(
    x: FloatTensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Standardise each channel, then scale and shift it.

    With `use_global_stats`, by default `not training`, it uses `running_mean` and `running_var`. Otherwise it uses the
    batch's mean and biased variance, and sets each running one to `momentum * running + (1 - momentum) * batch`.
    """
    value = value_of(x)
    axis = channel_axis(data_format, value, "batch_norm")
    mean, variance = (per_channel(running, value, axis, "batch_norm") for running in (running_mean, running_var))
    uses_running = not training if use_global_stats is None else use_global_stats
    if uses_running:
        scale = 1 / ops.sqrt(ops.stop_gradient(variance) + number_as(epsilon, value.dtype))
        if weight is not None:
            scale = scale * per_channel(weight, value, axis, "batch_norm")
        return _affine("batch_norm", (value - ops.stop_gradient(mean)) * scale, axis, None, bias)
    axes = tuple(other for other in range(value.rank) if other != axis)
    ops.check_at_most(1, value.type.size, "batch_norm cannot take the statistics of an empty batch")
    result = _affine("batch_norm", composites.standardize(value, axes=axes, epsilon=float(epsilon)), axis, weight, bias)
    data = ops.stop_gradient(value)
    _update_running(running_mean, mean, ops.reshape(ops.reduce_mean(data, axes, keepdim=True), mean.shape), momentum)
    _update_running(
        running_var, variance, ops.reshape(composites.var(data, axes=axes, correction=0), mean.shape), momentum
    )
    return result


@api
def instance_norm(
    x: FloatTensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardise each channel of each sample, then scale and shift it. It keeps no running statistics.

    So `running_mean` and `running_var` must be None, `use_input_stats` must hold, and `momentum` has nothing to weigh.
    """
    if running_mean is not None or running_var is not None or not use_input_stats:
        raise ValueError("instance_norm keeps no running statistics; use batch_norm for those")
    value = value_of(x)
    require_rank(value, "instance_norm", 3, 5)
    axis = channel_axis(data_format, value, "instance_norm")
    axes = tuple(other for other in range(1, value.rank) if other != axis)
    return _affine("instance_norm", composites.standardize(value, axes=axes, epsilon=float(eps)), axis, weight, bias)


@api
def group_norm(
    x: FloatTensor,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardise each of `num_groups` groups of channels of each sample, then scale and shift each channel."""
    value, groups = value_of(x), operator.index(num_groups)
    positive(num_groups=groups)
    axis = channel_axis(data_format, value, "group_norm")
    size = value.shape[axis] // groups
    ops.check_equal(value.shape[axis], size * groups, f"group_norm: {{0}} channels do not split into {groups} groups")
    grouped = ops.reshape(value, replace_axis(value.shape, axis, groups, size))
    axes = tuple(other for other in range(1, grouped.rank) if other != axis)
    standard = composites.standardize(grouped, axes=axes, epsilon=float(epsilon))
    return _affine("group_norm", ops.reshape(standard, value.shape), axis, weight, bias)


@api
def local_response_norm(
    x: FloatTensor, size: Integer, alpha: float = 0.0001, beta: float = 0.75, k: float = 1.0, data_format: str = "NCHW"
) -> Tensor:
    """`x / (k + alpha * m) ** beta`, where m is the mean square over `size` neighbouring channels."""
    value = require_rank(value_of(x), "local_response_norm", 3)
    positive(size=size)
    axis, nothing = channel_axis(data_format, value, "local_response_norm"), (0,) * value.rank
    squares = ops.pad(
        value * value, replace_axis(nothing, axis, size // 2), replace_axis(nothing, axis, (size - 1) // 2)
    )
    total = functools.reduce(
        ops.add, [ops.slice_axis(squares, axis, start, value.shape[axis]) for start in range(size)]
    )
    level = number_as(k, value.dtype) + total * (number_as(alpha, value.dtype) / size)
    return wrap(value / ops.pow(level, number_as(beta, value.dtype)))
