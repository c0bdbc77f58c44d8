"""Gradient clipping, for an optimizer's `grad_clip`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from jitgraph._api import Section
from jitgraph._arguments import Number
from jitgraph._core.arithmetic import number_as
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.complex import as_parts, from_parts
from jitgraph.nn._layer import describe

api = Section("Gradient clipping", "jitgraph.nn")


def _real_parts(grad: Tensor) -> Value:
    return as_parts(ops.stop_gradient(value_of(grad)))


def _from_real_parts(grad: Tensor, data: Value) -> Tensor:
    return wrap(from_parts(data, value_of(grad).dtype))


def limit_values(grad: Tensor, low: Number, high: Number) -> Tensor:
    value = _real_parts(grad)
    return _from_real_parts(
        grad, ops.minimum(ops.maximum(value, number_as(low, value.dtype)), number_as(high, value.dtype))
    )


def _limit_norm(grads: Sequence[Tensor], limit: Number) -> list[Tensor]:
    """`grads`, scaled down alike if their joint norm exceeds `limit`."""
    values = [_real_parts(grad) for grad in grads]
    widest = max((value.dtype for value in values), key=lambda dtype: dtype.itemsize)
    squares = [ops.cast(ops.reduce_sum(value * value), widest) for value in values]
    norm, bound = ops.sqrt(functools.reduce(operator.add, squares)), number_as(limit, widest)
    scale = ops.where(norm <= bound, ops.like(norm, 1), bound / norm)
    return [_from_real_parts(grad, value * ops.cast(scale, value.dtype)) for grad, value in zip(grads, values)]


class ClipGradBase:
    """Called with (parameter, gradient) pairs, it returns them clipped, except where `need_clip` is off."""

    def __call__(self, params_grads: Sequence[tuple[Tensor, Tensor | None]]) -> list[tuple[Tensor, Tensor | None]]:
        pairs = list(params_grads)
        chosen = {
            index: grad
            for index, (param, grad) in enumerate(pairs)
            if grad is not None and getattr(param, "need_clip", True)
        }
        if chosen:
            for index, grad in zip(chosen, self._clip(list(chosen.values()))):
                pairs[index] = pairs[index][0], grad
        return pairs

    def _clip(self, grads: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({describe(**vars(self))})"


@api
class ClipGradByValue(ClipGradBase):
    """Limits each element to the range from `min`, by default `-max`, to `max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if self.min > self.max:
            raise ValueError(f"the range from {self.min} to {self.max} is empty")

    def _clip(self, grads: list[Tensor]) -> list[Tensor]:
        return [limit_values(grad, self.min, self.max) for grad in grads]


@api
class ClipGradByNorm(ClipGradBase):
    """Scales down each gradient whose L2 norm exceeds `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = float(clip_norm)
        if self.clip_norm < 0:
            raise ValueError(f"clip_norm must not be negative, but got {clip_norm}")

    def _clip(self, grads: list[Tensor]) -> list[Tensor]:
        return [_limit_norm([grad], self.clip_norm)[0] for grad in grads]


@api
class ClipGradByGlobalNorm(ClipGradByNorm):
    """Scales down all gradients alike if their joint L2 norm exceeds `clip_norm`.

    `group_name` is a label, and `auto_skip_clip` a hint that changes no result.
    """

    def __init__(self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False) -> None:
        super().__init__(clip_norm)
        self.group_name = group_name

    def _clip(self, grads: list[Tensor]) -> list[Tensor]:
        return _limit_norm(grads, self.clip_norm)
