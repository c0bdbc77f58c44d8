"""Optimizers, besides Adam and RMSProp, that scale each element's step by the sizes of its past gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitgraph._api import Section
from jitgraph._arguments import Number
from jitgraph._core.tensor import Tensor
from jitgraph.optimizer import _updates
from jitgraph.optimizer._base import Clip, Group, Optimizer, Parameters
from jitgraph.optimizer._decay import Decay
from jitgraph.optimizer._scheduler import LRScheduler

api = Section("Optimizers", "jitgraph.optimizer")


class _Adaptive(Optimizer):
    """Its rule takes the rate and then the `_group_settings`. Buffers named "..._pow_acc" hold one number."""

    def _starts(self, group: Group) -> Sequence[Number]:
        """The number that each buffer holds before the first step."""
        return [0.0] * len(self._buffer_names)

    def _fresh_buffers(self, group: Group, parameter: Tensor) -> list[Tensor]:
        is_single = [name.endswith("_pow_acc") for name in self._buffer_names]
        return _updates.filled_buffers(parameter, self._starts(group), is_single)

    def _prepare(self, group: Group) -> None:
        self._check_rates(group, self._group_settings)
        super()._prepare(group)

    def _numbers(self, group: Group, rate: Tensor) -> list[Number]:
        return [rate, *[self._setting(group, name) for name in self._group_settings]]


@api
class Adagrad(_Adaptive):
    """`s += g ** 2; p -= lr * g / (sqrt(s) + epsilon)`, where s starts at `initial_accumulator_value`."""

    _buffer_names, _group_settings = ("moment",), ("epsilon", "initial_accumulator_value")

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        weight_decay: float | Decay | None = None,
        grad_clip: Clip | None = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        self._epsilon, self._initial_accumulator_value = epsilon, initial_accumulator_value
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _starts(self, group: Group) -> Sequence[Number]:
        return [self._setting(group, "initial_accumulator_value")]

    def _update(self, group: Group, entries: list[_updates.Entry], rate: Tensor) -> None:
        _updates.run("adagrad", entries, [rate, self._setting(group, "epsilon")])


@api
class Adadelta(_Adaptive):
    """`p -= lr * d`, where `d = g * sqrt((u + epsilon) / (s + epsilon))`.

    s and u are running means of `g ** 2` and `d ** 2`, in which `rho` weighs the old value.
    """

    _buffer_names, _group_settings = ("_avg_squared_grad", "_avg_squared_update"), ("rho", "epsilon")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters = None,
        weight_decay: float | Decay | None = None,
        grad_clip: Clip | None = None,
        name: str | None = None,
    ) -> None:
        self._epsilon, self._rho = epsilon, rho
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _update(self, group: Group, entries: list[_updates.Entry], rate: Tensor) -> None:
        _updates.run("adadelta", entries, self._numbers(group, rate))


class _TwoMoments(_Adaptive):
    _group_settings: tuple[str, ...] = ("beta1", "beta2", "epsilon")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: Number = 0.9,
        beta2: Number = 0.999,
        epsilon: Number = 1e-8,
        parameters: Parameters = None,
        weight_decay: float | Decay | None = None,
        grad_clip: Clip | None = None,
        name: str | None = None,
    ) -> None:
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)


@api
class Adamax(_TwoMoments):
    """`p -= lr * m / u`, where m is Adam's unbiased mean for `beta1`, and `u = max(|g|, beta2 * u + epsilon)`."""

    _buffer_names = ("moment", "inf_norm", "beta1_pow_acc")

    def _starts(self, group: Group) -> Sequence[Number]:
        return [0.0, 0.0, self._setting(group, "beta1")]

    def _update(self, group: Group, entries: list[_updates.Entry], rate: Tensor) -> None:
        _updates.run("adamax", entries, self._numbers(group, rate))


@api
class RAdam(_TwoMoments):
    """`Adam` with `beta1` and `beta2`, with a step that is damped while v is uncertain, and at first ignores v."""

    _buffer_names = ("beta1_pow", "beta2_pow", "rho", "moment1", "moment2")

    def _starts(self, group: Group) -> Sequence[Number]:
        return [1.0, 1.0, 1.0, 0.0, 0.0]

    def _update(self, group: Group, entries: list[_updates.Entry], rate: Tensor) -> None:
        _updates.run("radam", entries, self._numbers(group, rate))


@api
class Lamb(_TwoMoments):
    """`p -= lr * r * |p| / |r|`, where r is the step of `Adam` with `beta1` and `beta2`, plus `lamb_weight_decay * p`.

    A parameter that passes `exclude_from_weight_decay_fn` does not decay. Without a decay, the ratio of norms is left
    out unless `always_adapt` is set. `multi_precision` concerns only float16 parameters, which cannot be trained here.
    """

    _buffer_names = ("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc")
    _group_settings = ("beta1", "beta2", "epsilon", "lamb_weight_decay")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: Number = 0.9,
        beta2: Number = 0.999,
        epsilon: Number = 1e-6,
        parameters: Parameters = None,
        grad_clip: Clip | None = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        self._lamb_weight_decay, self._always_adapt = lamb_weight_decay, always_adapt
        self._exclude_from_weight_decay_fn = exclude_from_weight_decay_fn
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, None, grad_clip, name)

    def _starts(self, group: Group) -> Sequence[Number]:
        return [0.0, 0.0, self._setting(group, "beta1"), self._setting(group, "beta2")]

    def _update(self, group: Group, entries: list[_updates.Entry], rate: Tensor) -> None:
        *numbers, decay = self._numbers(group, rate)
        excludes = self._exclude_from_weight_decay_fn
        is_excluded = [excludes is not None and excludes(entry[0]) for entry in entries]
        for wanted, amount in ((False, decay), (True, 0.0)):
            chosen = [entry for entry, flag in zip(entries, is_excluded) if bool(flag) == wanted]
            _updates.run("lamb", chosen, [*numbers, amount, float(self._always_adapt)])
