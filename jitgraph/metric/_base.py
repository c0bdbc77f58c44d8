"""What every metric offers."""

from __future__ import annotations

import abc
from typing import Any


class Metric(abc.ABC):
    """For each batch, call `update(compute(outputs, labels))`; then `accumulate` gives the metric over all of them."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forget the batches so far."""

    @abc.abstractmethod
    def update(self, *args: Any) -> Any:
        """Add a batch."""

    @abc.abstractmethod
    def accumulate(self) -> Any:
        """The metric over the batches so far."""

    @abc.abstractmethod
    def name(self) -> Any:
        """What to call the metric in a log."""

    def compute(self, *args: Any) -> Any:
        """The part of `update` that works on tensors, and so can be compiled."""
        return args
