"""Distributions over the real numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jitgraph._api import Section
from jitgraph._arguments import DTypeLike, Numbers
from jitgraph._core import random
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.tensor import Tensor, wrap
from jitgraph._tensor.joining import broadcast_shape
from jitgraph._tensor.logic import where
from jitgraph._tensor.reading import checked_shape
from jitgraph._tensor.sampling import seeded, uniform
from jitgraph.distribution._base import Distribution, parameters, require_family

api = Section("Distributions", "jitgraph.distribution")

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def _standard_normal(shape: Sequence[int], dtype: DTypeLike, seed: int) -> Tensor:
    return wrap(seeded(seed, lambda: random.normal(checked_shape(shape), to_numpy_dtype(dtype))))


@api
class Normal(Distribution):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    def __init__(self, loc: Numbers, scale: Numbers, name: str | None = None) -> None:
        self.loc, self.scale = parameters(loc, scale)
        self.name = name or "Normal"
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        """`loc`."""
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The square of `scale`."""
        return self.scale * self.scale

    def sample(self, shape: Sequence[int] = (), seed: int = 0) -> Tensor:
        """Differentiable draws, as in Paddle. A `seed` other than 0 gives the same ones on every call."""
        return self.loc + self.scale * _standard_normal([*shape, *self.loc.shape], self.loc.dtype, seed)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        """The same as `sample`."""
        return self.sample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density."""
        score = (value.astype(self.loc.dtype) - self.loc) / self.scale
        return -0.5 * score * score - self.scale.log() - _LOG_ROOT_TWO_PI

    def probs(self, value: Tensor) -> Tensor:
        """The density."""
        return self.prob(value)

    def entropy(self) -> Tensor:
        """The entropy in nats."""
        return self.scale.log() + (0.5 + _LOG_ROOT_TWO_PI)

    def kl_divergence(self, other: Normal) -> Tensor:
        """KL(self || other)."""
        require_family(other, Normal)
        ratio, score = self.scale / other.scale, (self.loc - other.loc) / other.scale
        return 0.5 * (ratio * ratio + score * score - 1) - ratio.log()


@api
class Uniform(Distribution):
    """The uniform distribution between `low` and `high`."""

    def __init__(self, low: Numbers, high: Numbers, name: str | None = None) -> None:
        self.low, self.high = parameters(low, high)
        self.name = name or "Uniform"
        super().__init__(self.low.shape)

    def sample(self, shape: Sequence[int] = (), seed: int = 0) -> Tensor:
        """Differentiable draws, as in Paddle. A `seed` other than 0 gives the same ones on every call."""
        noise = uniform([*shape, *self.low.shape], self.low.dtype, 0.0, 1.0, seed)
        return self.low + (self.high - self.low) * noise

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        """The same as `sample`."""
        return self.sample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, which is -inf on and outside the ends."""
        return where((self.low < value) & (value < self.high), -self.entropy(), -math.inf)

    def probs(self, value: Tensor) -> Tensor:
        """The density."""
        return self.prob(value)

    def entropy(self) -> Tensor:
        """The entropy in nats."""
        return (self.high - self.low).log()

    def kl_divergence(self, other: Uniform) -> Tensor:
        """KL(self || other), which is infinite unless `other` covers this interval."""
        require_family(other, Uniform)
        return where((other.low <= self.low) & (self.high <= other.high), other.entropy() - self.entropy(), math.inf)


@api
class Laplace(Distribution):
    """The distribution with a density like `exp(-|x - loc| / scale)`."""

    def __init__(self, loc: Numbers, scale: Numbers) -> None:
        self.loc, self.scale = parameters(loc, scale)
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        """`loc`."""
        return self.loc

    @property
    def stddev(self) -> Tensor:
        """`sqrt(2) * scale`."""
        return self.scale * math.sqrt(2)

    @property
    def variance(self) -> Tensor:
        """`2 * scale ** 2`."""
        return 2 * self.scale.square()

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        tails = (-uniform([2, *self._extend_shape(shape)], self.loc.dtype)).log1p()
        return self.loc + self.scale * (tails[0] - tails[1])

    def log_prob(self, value: Tensor) -> Tensor:
        return -(value - self.loc).abs() / self.scale - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        score = (value - self.loc) / self.scale
        tail = where(score < 0, score, -score).exp() / 2
        return where(score < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf` at the probability `value`."""
        score = (2 * where(value < 0.5, value, 1 - value)).log()
        return self.loc + self.scale * where(value < 0.5, score, -score)

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()

    def kl_divergence(self, other: Laplace) -> Tensor:
        require_family(other, Laplace)
        ratio, gap = self.scale / other.scale, (self.loc - other.loc).abs()
        return ratio * (-gap / self.scale).exp() + gap / other.scale - ratio.log() - 1


@api
class MultivariateNormal(Distribution):
    """The normal distribution of vectors with the mean `loc`.

    It takes one of the `covariance_matrix`, its inverse `precision_matrix`, and its Cholesky factor `scale_tril`.
    """

    def __init__(
        self,
        loc: Numbers,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
    ) -> None:
        given = [matrix for matrix in (covariance_matrix, precision_matrix, scale_tril) if matrix is not None]
        if len(given) != 1:
            raise ValueError(
                "MultivariateNormal takes exactly one of covariance_matrix, precision_matrix and scale_tril"
            )
        (matrix,), (centre,) = parameters(given[0]), parameters(loc)
        if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
            raise ValueError(f"MultivariateNormal needs square matrices, but got the shape {list(matrix.shape)}")
        if precision_matrix is not None:
            matrix = matrix.inverse()
        self._factor = matrix.cholesky() if scale_tril is None else matrix.tril()
        shape = broadcast_shape(centre.shape, matrix.shape[:-1])
        self.loc = centre.astype(matrix.dtype).expand(shape)
        super().__init__(shape[:-1], shape[-1:])

    @property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance matrix."""
        return self._factor.expand([*self.loc.shape, self.loc.shape[-1]])

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each two elements."""
        return self.scale_tril @ self.scale_tril.mT

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance matrix."""
        return self.scale_tril.cholesky_inverse()

    @property
    def mean(self) -> Tensor:
        """`loc`."""
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The diagonal of the covariance matrix."""
        return self.scale_tril.square().sum(-1)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        noise = _standard_normal(self._extend_shape(shape), self.loc.dtype, 0)
        return self.loc + (noise.unsqueeze(-2) @ self._factor.mT).squeeze(-2)

    def _half_log_det(self) -> Tensor:
        return self.scale_tril.diagonal(0, -2, -1).abs().log().sum(-1)

    def _squared_distance(self, value: Tensor) -> Tensor:
        return ((value - self.loc).unsqueeze(-2) @ self._factor.inverse().mT).square().sum([-2, -1])

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared_distance(value.astype(self.loc.dtype))
        return -0.5 * distance - self._half_log_det() - self.event_shape[0] * _LOG_ROOT_TWO_PI

    def entropy(self) -> Tensor:
        return self._half_log_det() + self.event_shape[0] * (0.5 + _LOG_ROOT_TWO_PI)

    def kl_divergence(self, other: MultivariateNormal) -> Tensor:
        require_family(other, MultivariateNormal)
        trace = (other._factor.inverse() @ self._factor).square().sum([-2, -1])
        spread = 0.5 * (trace + other._squared_distance(self.loc) - self.event_shape[0])
        return spread + other._half_log_det() - self._half_log_det()
