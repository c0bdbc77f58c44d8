"""Distributions over the real numbers."""

from __future__ import annotations

import math
from typing import Any

from jitgraph._api import Section
from jitgraph._core import random
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.tensor import Tensor, wrap
from jitgraph._tensor.creation import checked_shape
from jitgraph._tensor.logic import where
from jitgraph._tensor.sampling import seeded, uniform
from jitgraph.distribution._base import Distribution, parameters, require_family

api = Section("Distributions", "jitgraph.distribution")

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def _standard_normal(shape: Any, dtype: Any, seed: int) -> Tensor:
    return wrap(seeded(seed, lambda: random.normal(checked_shape(shape), to_numpy_dtype(dtype))))


@api
class Normal(Distribution):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    def __init__(self, loc: Any, scale: Any, name: str | None = None) -> None:
        self.loc, self.scale = parameters(loc, scale)
        self.name = name or "Normal"
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        """`loc`."""
        return self.loc

    @property
    def variance(self) -> Any:
        """The square of `scale`."""
        return self.scale * self.scale

    def sample(self, shape: Any = (), seed: int = 0) -> Any:
        """Differentiable draws, as in Paddle. A `seed` other than 0 gives the same ones on every call."""
        return self.loc + self.scale * _standard_normal([*shape, *self.loc.shape], self.loc.dtype, seed)

    def rsample(self, shape: Any = ()) -> Any:
        """The same as `sample`."""
        return self.sample(shape)

    def log_prob(self, value: Tensor) -> Any:
        """The logarithm of the density."""
        score = (value.astype(self.loc.dtype) - self.loc) / self.scale
        return -0.5 * score * score - self.scale.log() - _LOG_ROOT_TWO_PI

    def probs(self, value: Tensor) -> Tensor:
        """The density."""
        return self.prob(value)

    def entropy(self) -> Any:
        """The entropy in nats."""
        return self.scale.log() + (0.5 + _LOG_ROOT_TWO_PI)

    def kl_divergence(self, other: Normal) -> Any:
        """KL(self || other)."""
        require_family(other, Normal)
        ratio, score = self.scale / other.scale, (self.loc - other.loc) / other.scale
        return 0.5 * (ratio * ratio + score * score - 1) - ratio.log()


@api
class Uniform(Distribution):
    """The uniform distribution between `low` and `high`."""

    def __init__(self, low: Any, high: Any, name: str | None = None) -> None:
        self.low, self.high = parameters(low, high)
        self.name = name or "Uniform"
        super().__init__(self.low.shape)

    def sample(self, shape: Any = (), seed: int = 0) -> Any:
        """Differentiable draws, as in Paddle. A `seed` other than 0 gives the same ones on every call."""
        noise = uniform([*shape, *self.low.shape], self.low.dtype, 0.0, 1.0, seed)
        return self.low + (self.high - self.low) * noise

    def rsample(self, shape: Any = ()) -> Any:
        """The same as `sample`."""
        return self.sample(shape)

    def log_prob(self, value: Tensor) -> Any:
        """The logarithm of the density, which is -inf on and outside the ends."""
        return where((self.low < value) & (value < self.high), -self.entropy(), -math.inf)

    def probs(self, value: Tensor) -> Tensor:
        """The density."""
        return self.prob(value)

    def entropy(self) -> Any:
        """The entropy in nats."""
        return (self.high - self.low).log()

    def kl_divergence(self, other: Uniform) -> Any:
        """KL(self || other), which is infinite unless `other` covers this interval."""
        require_family(other, Uniform)
        return where((other.low <= self.low) & (self.high <= other.high), other.entropy() - self.entropy(), math.inf)
