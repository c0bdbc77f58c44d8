"""Schedules that start over. In each formula, t is the number of calls to `step`."""

from __future__ import annotations

import math
from collections.abc import Callable

from jitgraph._api import Section
from jitgraph._arguments import choose, positive
from jitgraph.optimizer._scheduler import LRScheduler, require_rate

api = Section("Schedules", "jitgraph.optimizer.lr")


@api
class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls along half a cosine to `eta_min` in `T_0` epochs, and starts over, each time for `T_mult` times as long.

    `step` also takes a fractional epoch.
    """

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not (isinstance(T_0, int) and isinstance(T_mult, int) and T_0 > 0 and T_mult > 0):
            raise ValueError(f"T_0 and T_mult must be positive integers, but got {T_0!r} and {T_mult!r}")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i = T_0
        self.T_cur: float = 0
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.eta_min + (self.base_lr - self.eta_min) * (1 + math.cos(math.pi * self.T_cur / self.T_i)) / 2

    def step(self, epoch: float | None = None) -> None:
        """Move on by one epoch, or to `epoch`."""
        if epoch is None:
            epoch = self.last_epoch + 1
        elif epoch < 0:
            raise ValueError(f"epoch must not be negative, but got {epoch}")
        place, length = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
        while self.T_mult > 1 and place >= length:
            place, length = place - length, length * self.T_mult
        self.T_cur, self.T_i = place, length
        super().step(math.floor(epoch))


@api
class CyclicLR(LRScheduler):
    """Rises from `base_learning_rate` to `max_learning_rate` in `step_size_up` steps, and falls in `step_size_down`.

    By `mode`, the height stays ("triangular"), halves with each cycle ("triangular2") or is scaled by `exp_gamma ** t`
    ("exp_range"). `scale_fn` replaces that: it gets the "cycle", from 1, or the "iterations", as `scale_mode` says.
    """

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        require_rate(max_learning_rate, "max_learning_rate")
        self.step_size_up = step_size_up
        self.step_size_down = step_size_up if step_size_down is None else step_size_down
        positive(step_size_up=self.step_size_up, step_size_down=self.step_size_down)
        self.mode = mode if scale_fn is not None else choose(mode, ("triangular", "triangular2", "exp_range"), "mode")
        self.max_lr, self.gamma, self.scale_fn = max_learning_rate, exp_gamma, scale_fn
        self.scale_mode = choose(scale_mode, ("cycle", "iterations"), "scale_mode")
        super().__init__(base_learning_rate, last_epoch, verbose)

    def _height(self, cycle: int) -> float:
        if self.scale_fn is not None:
            return self.scale_fn(cycle if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5 ** (cycle - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> float:
        period = self.step_size_up + self.step_size_down
        place = self.last_epoch % period
        share = min(place / self.step_size_up, (period - place) / self.step_size_down)
        return self.base_lr + (self.max_lr - self.base_lr) * share * self._height(self.last_epoch // period + 1)
