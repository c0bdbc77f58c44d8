"""Gradient descent: plain, with momentum, and scaled by the recent size of the gradient."""

from __future__ import annotations

from jitgraph._api import Section
from jitgraph._core.tensor import Tensor
from jitgraph.optimizer import _updates
from jitgraph.optimizer._base import Clip, Group, Optimizer, Parameters
from jitgraph.optimizer._decay import Decay
from jitgraph.optimizer._scheduler import LRScheduler, require_rate

api = Section("Optimizers", "jitgraph.optimizer")


@api
class SGD(Optimizer):
    """`p -= lr * g`. See `Optimizer` for the shared arguments.

    `multi_precision` concerns only float16 parameters, which cannot be trained here.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        parameters: Parameters = None,
        weight_decay: float | Decay | None = None,
        grad_clip: Clip | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _update(self, group: Group, entries: list[_updates.Entry], rate: Tensor) -> None:
        _updates.run("sgd", entries, [rate])


@api
class Momentum(Optimizer):
    """`v = momentum * v + rescale_grad * g; p -= lr * v`, or `p -= lr * (g + momentum * v)` with `use_nesterov`.

    See `Optimizer` for the shared arguments. `multi_precision` concerns only float16 parameters, which cannot be
    trained here, and `use_multi_tensor` selects a GPU kernel with the same results.
    """

    _buffer_names = ("velocity",)
    _group_settings = ("momentum", "use_nesterov", "rescale_grad")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: float | Decay | None = None,
        grad_clip: Clip | None = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        require_rate(momentum, "momentum")
        self._momentum, self._use_nesterov, self._rescale_grad = momentum, bool(use_nesterov), rescale_grad
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _update(self, group: Group, entries: list[_updates.Entry], rate: Tensor) -> None:
        _updates.momentum(entries, rate, *[self._setting(group, name) for name in self._group_settings])


@api
class RMSProp(Optimizer):
    """`s = rho * s + (1 - rho) * g ** 2; v = momentum * v + lr * g / sqrt(s + epsilon); p -= v`.

    With `centered`, the square of the running mean of g is taken off s. See `Optimizer` for the shared arguments.
    """

    _buffer_names = ("momentum", "mean_square", "mean_grad")
    _group_settings = ("rho", "epsilon", "momentum", "centered")

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: float | Decay | None = None,
        grad_clip: Clip | None = None,
        name: str | None = None,
    ) -> None:
        self._rho, self._epsilon, self._momentum, self._centered = rho, epsilon, momentum, centered
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _prepare(self, group: Group) -> None:
        self._check_rates(group, ("rho", "epsilon", "momentum"))
        super()._prepare(group)

    def _update(self, group: Group, entries: list[_updates.Entry], rate: Tensor) -> None:
        _updates.rms_prop(entries, rate, *[self._setting(group, name) for name in self._group_settings])
