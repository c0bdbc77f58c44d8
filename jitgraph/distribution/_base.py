"""What all distributions share."""

from __future__ import annotations

from typing import Any

from jitgraph._api import Section
from jitgraph._arguments import common_shape, fresh
from jitgraph._core.arithmetic import number_as, to_float, to_value
from jitgraph._core.dtypes import default_float
from jitgraph._core.tensor import Tensor

api = Section("Distributions", "jitgraph.distribution")


@api
class Distribution:
    """A batch of distributions of one family. A sample has the shape `[*shape, *batch_shape, *event_shape]`."""

    def __init__(self, batch_shape: Any = (), event_shape: Any = ()) -> None:
        self.batch_shape, self.event_shape = tuple(batch_shape), tuple(event_shape)

    def sample(self, shape: Any = ()) -> Tensor:
        """Random draws."""
        raise NotImplementedError(f"{type(self).__name__} does not define sample")

    def rsample(self, shape: Any = ()) -> Tensor:
        """Draws that are differentiable functions of the parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no differentiable samples")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at `value`."""
        raise NotImplementedError(f"{type(self).__name__} does not define log_prob")

    def prob(self, value: Tensor) -> Tensor:
        """The density, or the probability, at `value`."""
        result: Tensor = self.log_prob(value).exp()
        return result

    def entropy(self) -> Tensor:
        """The entropy in nats."""
        raise NotImplementedError(f"{type(self).__name__} does not define entropy")

    def kl_divergence(self, other: Any) -> Tensor:
        """KL(self || other), for `other` of the same family."""
        raise NotImplementedError(f"{type(self).__name__} does not define kl_divergence")


@api.plain
def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q), for two distributions of one family."""
    return p.kl_divergence(q)


def parameters(*given: Any) -> list[Tensor]:
    """Numbers, lists, arrays or tensors, as float tensors of one shape and the widest dtype."""
    dtypes = [to_float(to_value(item)).dtype for item in given if hasattr(item, "dtype")]
    dtype = max(dtypes, key=lambda dtype: dtype.itemsize, default=default_float())
    return [fresh(value) for value in common_shape("a distribution", *[number_as(item, dtype) for item in given])]


def require_family(other: Any, family: type) -> None:
    if not isinstance(other, family):
        raise TypeError(f"the KL divergence of a {family.__name__} is from another, but got {type(other).__name__}")
