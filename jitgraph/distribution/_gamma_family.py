"""The gamma distribution, and those made of it. Their `rsample` has exact gradients, by implicit differentiation."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jitgraph._api import Section
from jitgraph._arguments import Numbers
from jitgraph._core.tensor import Tensor
from jitgraph._tensor.joining import stack
from jitgraph._tensor.limits import finfo
from jitgraph._tensor.logic import where
from jitgraph._tensor.rejection import log_standard_gamma, standard_gamma
from jitgraph._tensor.sampling import rand
from jitgraph.distribution._base import Distribution, parameters, require_family, times_log

api = Section("Distributions", "jitgraph.distribution")


@api
class Gamma(Distribution):
    """The gamma distribution with the shape `concentration`, and the scale `1 / rate`."""

    def __init__(self, concentration: Numbers, rate: Numbers) -> None:
        self.concentration, self.rate = parameters(concentration, rate)
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        """`concentration / rate`."""
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        """`concentration / rate ** 2`."""
        return self.mean / self.rate

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        return standard_gamma(self.concentration.expand(self._extend_shape(shape))) / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        power, x = self.concentration, value.astype(self.rate.dtype)
        inside = power * self.rate.log() + times_log(power - 1, x) - self.rate * x - power.lgamma()
        return where(x < 0, -math.inf, inside)

    def entropy(self) -> Tensor:
        power = self.concentration
        return power - self.rate.log() + power.lgamma() + (1 - power) * power.digamma()

    def kl_divergence(self, other: Gamma) -> Tensor:
        require_family(other, Gamma)
        own, theirs, ratio = self.concentration, other.concentration, other.rate / self.rate
        return (
            (own - theirs) * own.digamma() - own.lgamma() + theirs.lgamma() - theirs * ratio.log() + own * (ratio - 1)
        )


@api
class Exponential(Gamma):
    """The exponential distribution with the mean `1 / rate`."""

    def __init__(self, rate: Numbers) -> None:
        super().__init__(1.0, rate)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(rand(self._extend_shape(shape), self.rate.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        x = value.astype(self.rate.dtype)
        return where(x < 0, -math.inf, self.rate.log() - self.rate * x)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        return -(-self.rate * value.clip(0.0)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf` at the probability `value`."""
        return -(-value).log1p() / self.rate


@api
class Dirichlet(Distribution):
    """A distribution of the shares along the last axis, with a density like `prod(share ** (concentration - 1))`."""

    def __init__(self, concentration: Numbers) -> None:
        (self.concentration,) = parameters(concentration)
        if self.concentration.ndim < 1:
            raise ValueError("the concentration of a Dirichlet needs an axis of categories")
        super().__init__(self.concentration.shape[:-1], self.concentration.shape[-1:])

    @property
    def mean(self) -> Tensor:
        """`concentration` over its sum."""
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        """That of each share."""
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        dtype = self.concentration.dtype
        shares = log_standard_gamma(self.concentration.expand(self._extend_shape(shape))).softmax(-1).astype(dtype)
        return shares.clip(finfo(dtype).tiny, 1 - finfo(dtype).eps / 2)  # on an end, the density may be infinite

    def _log_normalizer(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    def log_prob(self, value: Tensor) -> Tensor:
        return (
            times_log(self.concentration - 1, value.astype(self.concentration.dtype)).sum(-1) - self._log_normalizer()
        )

    def entropy(self) -> Tensor:
        return self._log_normalizer() - ((self.concentration - 1) * self._mean_log()).sum(-1)

    def kl_divergence(self, other: Dirichlet) -> Tensor:
        require_family(other, Dirichlet)
        gap = ((self.concentration - other.concentration) * self._mean_log()).sum(-1)
        return gap + other._log_normalizer() - self._log_normalizer()


@api
class Beta(Distribution):
    """The distribution between 0 and 1 with a density like `x ** (alpha - 1) * (1 - x) ** (beta - 1)`."""

    def __init__(self, alpha: Numbers, beta: Numbers) -> None:
        self.alpha, self.beta = parameters(alpha, beta)
        self._dirichlet = Dirichlet(stack([self.alpha, self.beta], -1))
        super().__init__(self.alpha.shape)

    @property
    def mean(self) -> Tensor:
        """`alpha / (alpha + beta)`."""
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> Tensor:
        """`mean * (1 - mean) / (alpha + beta + 1)`."""
        return self._dirichlet.variance[..., 0]

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        return self._dirichlet.rsample(shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        return self._dirichlet.log_prob(stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    def kl_divergence(self, other: Beta) -> Tensor:
        require_family(other, Beta)
        return self._dirichlet.kl_divergence(other._dirichlet)
