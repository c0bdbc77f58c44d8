"""The base of every learning-rate schedule."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

from jitgraph._api import Section
from jitgraph._core.arithmetic import number_as
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.ir import ops
from jitgraph.ir.types import FLOAT64

api = Section("Schedules", "jitgraph.optimizer.lr")


def require_rate(rate: object, what: str = "learning_rate") -> None:
    if not isinstance(rate, numbers.Real | Scalar):
        raise TypeError(f"{what} must be a number, but got {type(rate).__name__}")
    if isinstance(rate, Scalar):
        ops.check(number_as(rate, FLOAT64) >= 0, ValueError, f"{what} must not be negative or NaN")
    elif not float(rate) >= 0:
        raise ValueError(f"{what} must not be negative or NaN, but got {rate}")


@api
class LRScheduler:
    """A learning rate that depends on `last_epoch`, the count of calls to `step`.

    To define one, override `get_lr`, and call `super().__init__` after setting the attributes that it reads.
    With `verbose`, each new rate is printed.
    """

    keys: list[str]

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        require_rate(learning_rate)
        self.base_lr = float(learning_rate)
        self.last_lr = self.base_lr
        self.last_epoch = last_epoch
        self.verbose = verbose
        self.step()

    @property
    def last_lr(self) -> float:
        """The current rate."""
        return self._last_lr

    @last_lr.setter
    def last_lr(self, rate: float) -> None:
        self._last_lr = rate
        # Optimizers read this copy: to a compiled step a tensor is an input, so a new rate is never a new program.
        self._rate = Tensor(rate, "float64")

    def __call__(self) -> float:
        """The current rate."""
        return self.last_lr

    def get_lr(self) -> float:
        """The rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must override get_lr")

    def step(self, epoch: int | None = None) -> None:
        """Move on by one epoch, or to `epoch`."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.last_lr = self.get_lr()
        self._report()

    def _report(self) -> None:
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {self.last_lr}.")

    def state_keys(self) -> None:
        """Set `keys` to the attributes that `state_dict` holds. Override it to hold more."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        """The position in the schedule."""
        self.state_keys()
        values = {key: getattr(self, key) for key in self.keys if hasattr(self, key)}
        return {key: float(value) if isinstance(value, Tensor) else value for key, value in values.items()}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from the position that `state_dict` gave."""
        self.state_keys()
        if missing := [key for key in self.keys if key not in state_dict]:
            raise RuntimeError(f"this is not the state of a {type(self).__name__}: it lacks {missing}")
        for key in self.keys:
            setattr(self, key, state_dict[key])

    set_dict = set_state_dict


class ConstantRate(LRScheduler):
    """What an optimizer makes of a plain number."""

    def get_lr(self) -> float:
        return self.base_lr
