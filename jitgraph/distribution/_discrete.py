"""Distributions over categories."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jitgraph._api import Section
from jitgraph._arguments import Numbers, require_rank
from jitgraph._core.arithmetic import to_value
from jitgraph._core.tensor import Tensor
from jitgraph._tensor.creation import arange
from jitgraph._tensor.limits import finfo
from jitgraph._tensor.logic import where
from jitgraph._tensor.sampling import bernoulli, rand
from jitgraph.distribution._base import Distribution, parameters, require_family, times_log

api = Section("Distributions", "jitgraph.distribution")


def _category_scores(logits: Numbers) -> Tensor:
    require_rank(to_value(logits), "Categorical", 1)
    return parameters(logits)[0]


def _log_softmax(logits: Tensor) -> Tensor:
    return logits - logits.logsumexp(-1, keepdim=True)


def _expectation(log_p: Tensor, values: Tensor, keepdim: bool) -> Tensor:
    """A category that is masked out with -inf adds nothing, rather than 0 * inf."""
    return (log_p.exp() * where(log_p == -math.inf, 0.0, values)).sum(-1, keepdim=keepdim)


def _clamped(probs: Tensor) -> Tensor:
    epsilon = finfo(probs.dtype).eps
    return probs.clip(epsilon, 1 - epsilon)


@api
class Categorical(Distribution):
    """A distribution over the positions along the last axis of `logits`.

    As in Paddle, `sample`, `entropy` and `kl_divergence` take their softmax, while `probs` and `log_prob` divide
    them by their sum.
    """

    def __init__(self, logits: Numbers, name: str | None = None) -> None:
        self.logits = _category_scores(logits)
        self.name = name or "Categorical"
        super().__init__(self.logits.shape[:-1])

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        """int64 categories, by the Gumbel-max trick."""
        noise = rand([*shape, *self.logits.shape], "float64")
        return (self.logits.detach().astype("float64") - (-noise.log()).log()).argmax(-1)

    def probs(self, value: Tensor) -> Tensor:
        """The share of each category in `value`. A vector of categories is looked up in every row."""
        shares = self.logits / self.logits.sum(-1, keepdim=True)
        if shares.ndim == 1:
            return shares.take(value)
        return shares.index_select(value, -1) if value.ndim == 1 else shares.take_along_axis(value, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of `probs`."""
        return self.probs(value).log()

    def entropy(self) -> Tensor:
        """The entropy in nats."""
        log_p = _log_softmax(self.logits)
        return -_expectation(log_p, log_p, keepdim=False)

    def kl_divergence(self, other: Categorical) -> Tensor:
        """KL(self || other), with a last axis of size 1."""
        require_family(other, Categorical)
        log_p = _log_softmax(self.logits)
        return _expectation(log_p, log_p - _log_softmax(other.logits), keepdim=True)


@api
class Bernoulli(Distribution):
    """1 with probability `probs`, which is kept one rounding step away from 0 and 1, and otherwise 0."""

    def __init__(self, probs: Numbers, name: str | None = None) -> None:
        self.probs = _clamped(parameters(probs)[0])
        self.logits = self.probs.logit()
        self.name = name or "Bernoulli"
        super().__init__(self.probs.shape)

    @property
    def mean(self) -> Tensor:
        """`probs`."""
        return self.probs

    @property
    def variance(self) -> Tensor:
        """`probs * (1 - probs)`."""
        return self.probs * (1 - self.probs)

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        """Zeros and ones, in the dtype of `probs`."""
        return bernoulli(self.probs.expand([*shape, *self.probs.shape]))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability."""
        value = value.astype(self.probs.dtype)
        return value * self.probs.log() + (1 - value) * (-self.probs).log1p()

    def entropy(self) -> Tensor:
        """The entropy in nats."""
        return -self.log_prob(self.probs)

    def kl_divergence(self, other: Bernoulli) -> Tensor:
        """KL(self || other)."""
        require_family(other, Bernoulli)
        return self.log_prob(self.probs) - other.log_prob(self.probs)


@api
class Multinomial(Distribution):
    """How often each category along the last axis comes up in `total_count` draws, in proportion to `probs`."""

    def __init__(self, total_count: int, probs: Numbers) -> None:
        (weights,) = parameters(probs)
        if not isinstance(total_count, int) or total_count < 1 or weights.ndim < 1:
            raise ValueError("Multinomial needs a positive integer as total_count, and an axis of categories in probs")
        self.total_count, self.probs = total_count, weights / weights.sum(-1, keepdim=True)
        super().__init__(weights.shape[:-1], weights.shape[-1:])

    @property
    def mean(self) -> Tensor:
        """`total_count * probs`."""
        return self.probs * self.total_count

    @property
    def variance(self) -> Tensor:
        """That of each count."""
        return self.mean * (1 - self.probs)

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        """Counts, in the dtype of `probs`."""
        rows = self.probs.detach().expand(self._extend_shape(shape)).reshape([-1, self.event_shape[0]])
        draws = rows.multinomial(self.total_count, replacement=True)
        counts = rows.new_zeros(rows.shape).put_along_axis(draws, 1.0, 1, "add")
        return counts.reshape(self._extend_shape(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        counts = value.astype(self.probs.dtype)
        return (counts.sum(-1) + 1).lgamma() + (times_log(counts, self.probs) - (counts + 1).lgamma()).sum(-1)

    def entropy(self) -> Tensor:
        # The expectation of -log_prob, in which each count on its own is binomial.
        total, chances = self.total_count, self.probs.astype("float64").unsqueeze(-1)
        counts = arange(total + 1, dtype="float64")
        log_factorials = (counts + 1).lgamma()
        log_ways = log_factorials[-1] - log_factorials - log_factorials.flip(0)
        binomial = (log_ways + times_log(counts, chances) + times_log(total - counts, 1 - chances)).exp()
        each = (binomial * log_factorials).sum([-2, -1]) - total * times_log(chances, chances).sum([-2, -1])
        return (each - log_factorials[-1]).astype(self.probs.dtype)
