"""Invertible maps, and the distributions that they make of others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from jitgraph._api import Section
from jitgraph._arguments import Numbers
from jitgraph._core.tensor import Tensor
from jitgraph._tensor.joining import broadcast_shape
from jitgraph.distribution._base import Distribution, parameters
from jitgraph.nn.functional import log_sigmoid

api = Section("Transforms", "jitgraph.distribution")


def sum_last(value: Tensor, count: int) -> Tensor:
    return value.sum(list(range(-count, 0))) if count > 0 else value


def _tensor(value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"a transform takes a tensor, but got {type(value).__name__}")
    return value


@api
class Transform:
    """An invertible map. A subclass defines `_forward`, `_inverse` and `_forward_log_det_jacobian`.

    Calling it maps a tensor or a distribution, or chains it before another transform.
    """

    _event_ranks = (0, 0)  # how many of the last axes it maps together, in its argument and in its result

    def __call__(self, input: Any) -> Any:
        if isinstance(input, Distribution):
            return TransformedDistribution(input, [self])
        return ChainTransform([self, input]) if isinstance(input, Transform) else self.forward(input)

    def forward(self, x: Tensor) -> Tensor:
        """The image of `x`."""
        return self._forward(_tensor(x))

    def inverse(self, y: Tensor) -> Tensor:
        """The tensor whose image is `y`."""
        return self._inverse(_tensor(y))

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        """The logarithm of the magnitude of the slope of `forward` at `x`."""
        return self._forward_log_det_jacobian(_tensor(x))

    def inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        """The logarithm of the magnitude of the slope of `inverse` at `y`."""
        return -self._forward_log_det_jacobian(self.inverse(y))

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the image of a tensor of `shape`."""
        return self._broadcast(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the inverse of a tensor of `shape`."""
        return self._broadcast(shape)

    def _log_det_of_events(self, x: Tensor, rank: int) -> Tensor:
        """`forward_log_det_jacobian`, summed over the last `rank` axes of `x`. A shared slope counts for each."""
        own = self._event_ranks[0]
        if x.ndim < rank:
            raise ValueError(f"{type(self).__name__} needs at least {rank} axes, but got the shape {x.shape}")
        return sum_last(self.forward_log_det_jacobian(x) + x.new_zeros(x.shape[: x.ndim - own]), rank - own)

    def _broadcast(self, shape: Sequence[int]) -> Sequence[int]:
        return shape

    def _forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _forward")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _inverse")

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _forward_log_det_jacobian")


@api
class AffineTransform(Transform):
    """`loc + scale * x`."""

    def __init__(self, loc: Numbers, scale: Numbers) -> None:
        self.loc, self.scale = [item if isinstance(item, Tensor) else parameters(item)[0] for item in (loc, scale)]

    def _forward(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.scale.abs().log()

    def _broadcast(self, shape: Sequence[int]) -> Sequence[int]:
        return tuple(broadcast_shape(broadcast_shape(shape, self.loc.shape), self.scale.shape))


@api
class ExpTransform(Transform):
    """`exp(x)`."""

    def _forward(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


@api
class PowerTransform(Transform):
    """`x ** power`."""

    def __init__(self, power: Numbers) -> None:
        self.power = power if isinstance(power, Tensor) else parameters(power)[0]

    def _forward(self, x: Tensor) -> Tensor:
        return x**self.power

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.power)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return (self.power * x ** (self.power - 1)).abs().log()

    def _broadcast(self, shape: Sequence[int]) -> Sequence[int]:
        return tuple(broadcast_shape(shape, self.power.shape))


@api
class SigmoidTransform(Transform):
    """`sigmoid(x)`."""

    def _forward(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log() - (-y).log1p()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log_sigmoid(x) + log_sigmoid(-x)


@api
class TanhTransform(Transform):
    """`tanh(x)`."""

    def _forward(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return math.log(4) + log_sigmoid(2 * x) + log_sigmoid(-2 * x)


def require_transforms(transforms: object) -> None:
    if not isinstance(transforms, list | tuple) or not all([isinstance(item, Transform) for item in transforms]):
        raise TypeError(f"transforms must be a list of Transform objects, but got {transforms!r}")


@api
class ChainTransform(Transform):
    """Each of `transforms` in turn."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        require_transforms(transforms)
        self.transforms = transforms
        before = after = 0
        for transform in transforms:
            taken, given = transform._event_ranks
            before, after = before + max(taken - after, 0), max(after - taken, 0) + given
        self._event_ranks = before, after

    def _forward(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform.forward(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for transform in self.transforms[::-1]:
            y = transform.inverse(y)
        return y

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        total, rank = x.new_zeros([]), self._event_ranks[0]
        for transform in self.transforms:
            total, x = total + transform._log_det_of_events(x, rank), transform.forward(x)
            rank += transform._event_ranks[1] - transform._event_ranks[0]
        return total

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for transform in self.transforms:
            shape = transform.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for transform in self.transforms[::-1]:
            shape = transform.inverse_shape(shape)
        return shape


def require_distribution(base: object) -> None:
    if not isinstance(base, Distribution):
        raise TypeError(f"base must be a Distribution, but got {type(base).__name__}")


@api
class TransformedDistribution(Distribution):
    """The distribution of a sample of `base` after each of `transforms` in turn."""

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        require_distribution(base)
        self._base, self._transforms, self._chain = base, transforms, ChainTransform(transforms)
        shape = tuple(self._chain.forward_shape(base.batch_shape + base.event_shape))
        before, after = self._chain._event_ranks
        if before > len(base.batch_shape + base.event_shape):
            raise ValueError(f"the transforms map {before} axes together, which is more than a sample of base has")
        self._rank = max(before, len(base.event_shape))  # of an event, before the transforms
        split = len(shape) - (self._rank + after - before)
        super().__init__(shape[:split], shape[split:])

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        return self._chain.forward(self._base.sample(shape))

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        return self._chain.forward(self._base.rsample(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        source = self._chain.inverse(value)
        density = sum_last(self._base.log_prob(source), self._rank - len(self._base.event_shape))
        return density - self._chain._log_det_of_events(source, self._rank)
