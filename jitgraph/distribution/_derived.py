"""Distributions that are made of another."""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph._api import Section
from jitgraph._arguments import Numbers
from jitgraph._core.tensor import Tensor
from jitgraph.distribution._base import Distribution, require_family
from jitgraph.distribution._continuous import Normal
from jitgraph.distribution._transforms import ExpTransform, TransformedDistribution, require_distribution, sum_last

api = Section("Distributions", "jitgraph.distribution")


@api
class LogNormal(TransformedDistribution):
    """The distribution of `exp(x)`, where x is normal with the mean `loc` and the standard deviation `scale`."""

    def __init__(self, loc: Numbers, scale: Numbers) -> None:
        self._normal = Normal(loc, scale)
        self.loc, self.scale = self._normal.loc, self._normal.scale
        super().__init__(self._normal, [ExpTransform()])

    @property
    def mean(self) -> Tensor:
        """`exp(loc + scale ** 2 / 2)`."""
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def variance(self) -> Tensor:
        """`mean ** 2 * (exp(scale ** 2) - 1)`."""
        return self.mean.square() * self.scale.square().expm1()

    def probs(self, value: Tensor) -> Tensor:
        """The density at `value`."""
        return self.prob(value)

    def entropy(self) -> Tensor:
        return self._normal.entropy() + self.loc

    def kl_divergence(self, other: LogNormal) -> Tensor:
        require_family(other, LogNormal)
        return self._normal.kl_divergence(other._normal)


@api
class Independent(Distribution):
    """`base`, with the last `reinterpreted_batch_rank` axes of its batch taken as parts of one event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        require_distribution(base)
        if not 0 < reinterpreted_batch_rank <= len(base.batch_shape):
            raise ValueError(f"reinterpreted_batch_rank must be from 1 to {len(base.batch_shape)}, the batch's rank")
        self._base, self._reinterpreted_batch_rank = base, reinterpreted_batch_rank
        split = len(base.batch_shape) - reinterpreted_batch_rank
        super().__init__(base.batch_shape[:split], base.batch_shape[split:] + base.event_shape)

    @property
    def mean(self) -> Tensor:
        """That of `base`."""
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        """That of `base`."""
        return self._base.variance

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        return self._base.rsample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self._base.log_prob(value), self._reinterpreted_batch_rank)

    def entropy(self) -> Tensor:
        return sum_last(self._base.entropy(), self._reinterpreted_batch_rank)
