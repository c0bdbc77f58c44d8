"""Distributions over categories."""

from __future__ import annotations

import math
from typing import Any

from jitgraph._api import Section
from jitgraph._arguments import require_rank
from jitgraph._core.arithmetic import to_value
from jitgraph._core.tensor import Tensor
from jitgraph._tensor.limits import finfo
from jitgraph._tensor.logic import where
from jitgraph._tensor.sampling import bernoulli, rand
from jitgraph.distribution._base import Distribution, parameters, require_family

api = Section("Distributions", "jitgraph.distribution")


def _category_scores(logits: Any) -> Tensor:
    require_rank(to_value(logits), "Categorical", 1)
    return parameters(logits)[0]


def _log_softmax(logits: Tensor) -> Any:
    return logits - logits.logsumexp(-1, keepdim=True)


def _expectation(log_p: Tensor, values: Tensor, keepdim: bool) -> Any:
    """A category that is masked out with -inf adds nothing, rather than 0 * inf."""
    return (log_p.exp() * where(log_p == -math.inf, 0.0, values)).sum(-1, keepdim=keepdim)


def _clamped(probs: Tensor) -> Any:
    epsilon = finfo(probs.dtype).eps
    return probs.clip(epsilon, 1 - epsilon)


@api
class Categorical(Distribution):
    """A distribution over the positions along the last axis of `logits`.

    As in Paddle, `sample`, `entropy` and `kl_divergence` take their softmax, while `probs` and `log_prob` divide
    them by their sum.
    """

    def __init__(self, logits: Any, name: str | None = None) -> None:
        self.logits = _category_scores(logits)
        self.name = name or "Categorical"
        super().__init__(self.logits.shape[:-1])

    def sample(self, shape: Any = ()) -> Any:
        """int64 categories, by the Gumbel-max trick."""
        noise = rand([*shape, *self.logits.shape], "float64")
        return (self.logits.detach().astype("float64") - (-noise.log()).log()).argmax(-1)

    def probs(self, value: Tensor) -> Any:
        """The share of each category in `value`. A vector of categories is looked up in every row."""
        shares = self.logits / self.logits.sum(-1, keepdim=True)
        if shares.ndim == 1:
            return shares.take(value)
        return shares.index_select(value, -1) if value.ndim == 1 else shares.take_along_axis(value, -1)

    def log_prob(self, value: Tensor) -> Any:
        """The logarithm of `probs`."""
        return self.probs(value).log()

    def entropy(self) -> Any:
        """The entropy in nats."""
        log_p = _log_softmax(self.logits)
        return -_expectation(log_p, log_p, keepdim=False)

    def kl_divergence(self, other: Categorical) -> Any:
        """KL(self || other), with a last axis of size 1."""
        require_family(other, Categorical)
        log_p = _log_softmax(self.logits)
        return _expectation(log_p, log_p - _log_softmax(other.logits), keepdim=True)


@api
class Bernoulli(Distribution):
    """1 with probability `probs`, which is kept one rounding step away from 0 and 1, and otherwise 0."""

    def __init__(self, probs: Any, name: str | None = None) -> None:
        self.probs = _clamped(parameters(probs)[0])
        self.logits = self.probs.logit()
        self.name = name or "Bernoulli"
        super().__init__(self.probs.shape)

    @property
    def mean(self) -> Any:
        """`probs`."""
        return self.probs

    @property
    def variance(self) -> Any:
        """`probs * (1 - probs)`."""
        return self.probs * (1 - self.probs)

    def sample(self, shape: Any = ()) -> Any:
        """Zeros and ones, in the dtype of `probs`."""
        return bernoulli(self.probs.expand([*shape, *self.probs.shape]))

    def log_prob(self, value: Tensor) -> Any:
        """The logarithm of the probability."""
        value = value.astype(self.probs.dtype)
        return value * self.probs.log() + (1 - value) * (-self.probs).log1p()

    def entropy(self) -> Any:
        """The entropy in nats."""
        return -self.log_prob(self.probs)

    def kl_divergence(self, other: Bernoulli) -> Any:
        """KL(self || other)."""
        require_family(other, Bernoulli)
        return self.log_prob(self.probs) - other.log_prob(self.probs)
