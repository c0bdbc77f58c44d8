"""What all distributions share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitgraph._api import Section
from jitgraph._api.calling import Function
from jitgraph._arguments import Numbers, common_shape, fresh
from jitgraph._core.arithmetic import number_as, to_float, to_value
from jitgraph._core.dtypes import default_float
from jitgraph._core.scalar import is_instance
from jitgraph._core.tensor import Tensor, value_of
from jitgraph._tensor.logic import where

api = Section("Distributions", "jitgraph.distribution")


@api
class Distribution:
    """A batch of distributions of one family. A sample has the shape `[*shape, *batch_shape, *event_shape]`."""

    def __init__(self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = ()) -> None:
        self.batch_shape: tuple[int, ...] = tuple(batch_shape)
        self.event_shape: tuple[int, ...] = tuple(event_shape)

    @property
    def mean(self) -> Tensor:
        """The expectation."""
        raise NotImplementedError(f"{type(self).__name__} does not define mean")

    @property
    def variance(self) -> Tensor:
        """The expected square of the distance from the mean."""
        raise NotImplementedError(f"{type(self).__name__} does not define variance")

    def _extend_shape(self, shape: Sequence[int]) -> list[int]:
        return [*shape, *self.batch_shape, *self.event_shape]

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        """Random draws: for each of `shape`, one from each distribution of the batch."""
        return self.rsample(shape).detach()

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        """Draws that are differentiable functions of the parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no differentiable samples")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at `value`."""
        raise NotImplementedError(f"{type(self).__name__} does not define log_prob")

    def prob(self, value: Tensor) -> Tensor:
        """The density, or the probability, at `value`."""
        return self.log_prob(value).exp()

    def entropy(self) -> Tensor:
        """The entropy in nats."""
        raise NotImplementedError(f"{type(self).__name__} does not define entropy")

    def kl_divergence(self, other: Any) -> Tensor:
        """KL(self || other), for `other` of the same family."""
        raise NotImplementedError(f"{type(self).__name__} does not define kl_divergence")


class _Divergences:
    """The functions that `register_kl` was given. A trace rewrites methods, and so follows the look-up."""

    def __init__(self) -> None:
        self.registered: tuple[tuple[type, type, Callable[[Any, Any], Tensor]], ...] = ()

    def between(self, p: Distribution, q: Distribution) -> Tensor:
        best = None
        for entry in self.registered:
            if isinstance(p, entry[0]) and isinstance(q, entry[1]):
                if best is None or (issubclass(entry[0], best[0]) and issubclass(entry[1], best[1])):
                    best = entry
        return p.kl_divergence(q) if best is None else best[2](p, q)


_divergences = _Divergences()


@api.plain
def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q), for two distributions of one family, or of families that `register_kl` was given."""
    return _divergences.between(p, q)


@api.plain
def register_kl(cls_p: type, cls_q: type) -> Callable[[Function], Function]:
    """A decorator for the function of `(p, q)` that `kl_divergence` calls for instances of `cls_p` and `cls_q`."""
    if not (issubclass(cls_p, Distribution) and issubclass(cls_q, Distribution)):
        raise TypeError(f"register_kl takes subclasses of Distribution, but got {cls_p.__name__} and {cls_q.__name__}")

    def register(function: Function) -> Function:
        _divergences.registered += ((cls_p, cls_q, function),)
        return function

    return register


def times_log(factor: Tensor, x: Tensor) -> Tensor:
    """`factor * log(x)`, which is 0 where both are."""
    return factor * where((factor == 0) & (x == 0), 1.0, x).log()


def parameters(*given: Numbers) -> list[Tensor]:
    """Numbers, lists, arrays or tensors, as float tensors of one shape and the widest dtype.

    A tensor that has those already is not copied, so that a distribution follows a parameter that is being trained.
    """
    typed = [item for item in given if hasattr(item, "dtype") or is_instance(item, np.generic)]
    dtypes = [to_float(to_value(item)).dtype for item in typed]
    dtype = max(dtypes, key=lambda dtype: dtype.itemsize, default=default_float())
    values = common_shape("a distribution", *[number_as(item, dtype) for item in given])
    return [
        item if isinstance(item, Tensor) and value_of(item).type == value.type else fresh(value)
        for item, value in zip(given, values)
    ]


def require_family(other: object, family: type) -> None:
    if not isinstance(other, family):
        raise TypeError(f"the KL divergence of a {family.__name__} is from another, but got {type(other).__name__}")
