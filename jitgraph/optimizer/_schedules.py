"""The schedules, but for those that start over. In each formula, t is the number of calls to `step`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jitgraph._api import Section
from jitgraph.optimizer._scheduler import LRScheduler, require_rate

api = Section("Schedules", "jitgraph.optimizer.lr")


def _require(holds: bool, name: str, rule: str, value: object) -> None:
    if not holds:
        raise ValueError(f"{name} must be {rule}, but got {value!r}")


def _require_function(lr_lambda: object) -> None:
    if not callable(lr_lambda):
        raise TypeError(f"lr_lambda must be a function of the epoch, but got {type(lr_lambda).__name__}")


@api
class NoamDecay(LRScheduler):
    """`learning_rate * min(t ** -0.5, t * warmup_steps ** -1.5) / sqrt(d_model)`."""

    def __init__(
        self, d_model: int, warmup_steps: int, learning_rate: float = 1.0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        _require(d_model > 0, "d_model", "positive", d_model)
        _require(warmup_steps > 0, "warmup_steps", "positive", warmup_steps)
        self.d_model, self.warmup_steps = d_model, warmup_steps
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        factor: float = min(max(self.last_epoch, 1) ** -0.5, self.last_epoch * self.warmup_steps**-1.5)
        return self.base_lr * factor / math.sqrt(self.d_model)


@api
class PiecewiseDecay(LRScheduler):
    """`values[i]`, where i is the number of `boundaries` that t has reached."""

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        _require(len(boundaries) > 0, "boundaries", "not empty", boundaries)
        _require(len(values) > len(boundaries), "values", "longer than boundaries", values)
        self.boundaries, self.values = boundaries, values
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def get_lr(self) -> float:
        for boundary, value in zip(self.boundaries, self.values):
            if self.last_epoch < boundary:
                return value
        return self.values[-1]


@api
class InverseTimeDecay(LRScheduler):
    """`learning_rate / (1 + gamma * t)`."""

    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


@api
class ExponentialDecay(LRScheduler):
    """`learning_rate * gamma ** t`."""

    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        _require(0 < gamma < 1, "gamma", "between 0 and 1", gamma)
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


@api
class NaturalExpDecay(LRScheduler):
    """`learning_rate * exp(-gamma * t)`."""

    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        _require(gamma > 0, "gamma", "positive", gamma)
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


@api
class LinearLR(LRScheduler):
    """`learning_rate` times a factor that goes from `start_factor` to `end_factor` in `total_steps` equal steps."""

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1.0 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require(total_steps > 0, "total_steps", "positive", total_steps)
        _require(0 < start_factor <= 1, "start_factor", "above 0 and at most 1", start_factor)
        _require(0 <= end_factor <= 1, "end_factor", "from 0 to 1", end_factor)
        self.total_steps, self.start_factor, self.end_factor = total_steps, start_factor, end_factor
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        share = min(self.last_epoch / self.total_steps, 1.0)
        return self.base_lr * (self.start_factor + (self.end_factor - self.start_factor) * share)


@api
class MultiplicativeDecay(LRScheduler):
    """`learning_rate * lr_lambda(1) * ... * lr_lambda(t)`."""

    def __init__(
        self, learning_rate: float, lr_lambda: Callable[[int], float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        _require_function(lr_lambda)
        self.lr_lambda, self._product, self._factors = lr_lambda, 1.0, 0
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        if self._factors > self.last_epoch:  # it has gone back
            self._product, self._factors = 1.0, 0
        while self._factors < self.last_epoch:
            self._factors += 1
            self._product *= self.lr_lambda(self._factors)
        return self.base_lr * self._product


@api
class StepDecay(LRScheduler):
    """`learning_rate * gamma ** (t // step_size)`."""

    def __init__(
        self, learning_rate: float, step_size: int, gamma: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        _require(step_size > 0 and step_size == int(step_size), "step_size", "a positive integer", step_size)
        _require(gamma < 1, "gamma", "less than 1", gamma)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


@api
class MultiStepDecay(LRScheduler):
    """`learning_rate * gamma ** i`, where i is the number of `milestones` that t has reached."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require(list(milestones) == sorted(set(milestones)), "milestones", "increasing", milestones)
        _require(gamma < 1, "gamma", "less than 1", gamma)
        self.milestones, self.gamma = milestones, gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** sum([self.last_epoch >= milestone for milestone in self.milestones])


@api
class PolynomialDecay(LRScheduler):
    """Falls to `end_lr` over `decay_steps`, as `(1 - t / decay_steps) ** power`.

    With `cycle`, `decay_steps` grows to its next multiple whenever t passes it.
    """

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require(decay_steps > 0, "decay_steps", "positive", decay_steps)
        _require(power > 0, "power", "positive", power)
        self.decay_steps, self.end_lr, self.power, self.cycle = decay_steps, end_lr, power, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        cycles = max(1, math.ceil(self.last_epoch / self.decay_steps)) if self.cycle else 1
        left: float = max(0.0, 1 - self.last_epoch / (self.decay_steps * cycles)) ** self.power
        return (self.base_lr - self.end_lr) * left + self.end_lr


@api
class LambdaDecay(LRScheduler):
    """`learning_rate * lr_lambda(t)`."""

    def __init__(
        self, learning_rate: float, lr_lambda: Callable[[int], float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        _require_function(lr_lambda)
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


@api
class CosineAnnealingDecay(LRScheduler):
    """`eta_min + (learning_rate - eta_min) * (1 + cos(pi * t / T_max)) / 2`."""

    def __init__(
        self, learning_rate: float, T_max: int, eta_min: float = 0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        _require(T_max > 0, "T_max", "positive", T_max)
        self.T_max, self.eta_min = T_max, float(eta_min)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.eta_min + (self.base_lr - self.eta_min) * (1 + math.cos(math.pi * self.last_epoch / self.T_max)) / 2


@api
class LinearWarmup(LRScheduler):
    """Goes from `start_lr` to `end_lr` over `warmup_steps`, then follows `learning_rate`, a number or a schedule."""

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not isinstance(learning_rate, LRScheduler):
            require_rate(learning_rate)
        _require(warmup_steps > 0, "warmup_steps", "positive", warmup_steps)
        _require(end_lr > start_lr, "end_lr", "greater than start_lr", end_lr)
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.start_lr, self.end_lr = start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return (self.end_lr - self.start_lr) * self.last_epoch / self.warmup_steps + self.start_lr
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            state["LinearWarmup_LR"] = self.learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict.get("LinearWarmup_LR", {}))
        super().set_state_dict(state_dict)

    set_dict = set_state_dict


@api
class OneCycleLR(LRScheduler):
    """Rises from `max_learning_rate / divide_factor` for `phase_pct` of the steps, then falls to `end_learning_rate`.

    With `three_phase` it first falls back to where it started, as quickly as it rose. `anneal_strategy` is "cos" or
    "linear". The whole cycle takes `total_steps`.
    """

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        require_rate(max_learning_rate, "max_learning_rate")
        require_rate(end_learning_rate, "end_learning_rate")
        _require(total_steps > 0, "total_steps", "positive", total_steps)
        _require(divide_factor > 0, "divide_factor", "positive", divide_factor)
        _require(0 <= phase_pct <= 1, "phase_pct", "from 0 to 1", phase_pct)
        _require(not three_phase or phase_pct < 0.5, "phase_pct", "less than 0.5 with three_phase", phase_pct)
        _require(anneal_strategy in ("cos", "linear"), "anneal_strategy", "'cos' or 'linear'", anneal_strategy)
        self.total_steps, self._is_cosine = total_steps, anneal_strategy == "cos"
        initial, rise = max_learning_rate / divide_factor, phase_pct * total_steps - 1
        back = [(2 * rise, initial)] if three_phase else []
        self._corners = [(0.0, initial), (rise, max_learning_rate), *back, (total_steps - 1, end_learning_rate)]
        super().__init__(initial, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch > self.total_steps:
            raise ValueError("OneCycleLR was stepped more often than its total_steps")
        (start, first), (end, last) = self._corners[:2]
        for corner in self._corners[2:]:
            if self.last_epoch > end:
                (start, first), (end, last) = (end, last), corner
        done = (self.last_epoch - start) / (end - start) if end != start else 1.0
        return first + (last - first) * ((1 - math.cos(math.pi * done)) / 2 if self._is_cosine else done)


@api
class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once the metric given to `step` has not improved for over `patience` epochs.

    To improve is to pass the best so far, downwards or with `mode="max"` upwards, by `threshold`: a fraction of the
    best, or with `threshold_mode="abs"` an amount. After a reduction, `cooldown` epochs are not counted. The rate
    stays at or above `min_lr`, and a change of at most `epsilon` is skipped.
    """

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        require_rate(learning_rate)
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        _require(self.mode in ("min", "max"), "mode", "'min' or 'max'", mode)
        _require(self.threshold_mode in ("rel", "abs"), "threshold_mode", "'rel' or 'abs'", threshold_mode)
        _require(factor < 1, "factor", "less than 1", factor)
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.epsilon = cooldown, min_lr, epsilon
        self.best: float | None = None
        self.cooldown_counter = self.num_bad_epochs = self.last_epoch = 0
        self.base_lr = self.last_lr = float(learning_rate)
        self.verbose = verbose

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def get_lr(self) -> float:
        return self.last_lr

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take the epoch's metric: a number, or a tensor or array of one element."""
        metric = float(metrics.item() if hasattr(metrics, "item") else metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self._improves(metric):
            self.best, self.num_bad_epochs = metric, 0
        elif self.num_bad_epochs < self.patience:
            self.num_bad_epochs += 1
        else:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            reduced = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - reduced > self.epsilon:
                self.last_lr = reduced
                self._report()

    def _improves(self, metric: float) -> bool:
        if self.best is None:
            return True
        margin = self.threshold * (self.best if self.threshold_mode == "rel" else 1)
        return metric < self.best - margin if self.mode == "min" else metric > self.best + margin
