"""Adam and AdamW."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence

from jitgraph._api import Section
from jitgraph._arguments import Number
from jitgraph._core.tensor import Tensor
from jitgraph.ir.types import Array
from jitgraph.optimizer import _updates
from jitgraph.optimizer._base import Clip, Group, Optimizer, Parameters
from jitgraph.optimizer._decay import Decay
from jitgraph.optimizer._scheduler import LRScheduler

api = Section("Optimizers", "jitgraph.optimizer")

_POWERS = ("beta1_pow_acc", "beta2_pow_acc")


@api
class Adam(Optimizer):
    """`p -= lr * m / (sqrt(v) + epsilon)`, where m and v are unbiased running means of g and `g ** 2`.

    `beta1`, `beta2` and `epsilon` may be tensors of one element. With `amsgrad`, v is replaced by its maximum so far.
    See `Optimizer` for the shared arguments. As in Paddle on CPU, two change nothing: `multi_precision` concerns
    float16 parameters, and `use_multi_tensor` a GPU kernel. `lazy_mode` needs sparse gradients, and is refused.
    """

    _buffer_names: tuple[str, ...] = ("moment1", "moment2")
    _group_settings = ("beta1", "beta2", "epsilon")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: float | Decay | None = None,
        grad_clip: Clip | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        if lazy_mode:
            raise ValueError("lazy_mode updates only the rows of a sparse gradient, and jitgraph's are all dense")
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon
        if amsgrad:
            self._buffer_names = (*self._buffer_names, "moment2_max")
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _prepare(self, group: Group) -> None:
        self._check_rates(group, self._group_settings)
        super()._prepare(group)
        # One array for the whole group, since a compiled step pays for each array that it is passed.
        group["powers"] = self._first_powers(group)

    def _first_powers(self, group: Group) -> Tensor:
        return _updates.first_powers(len(group["params"]), self._setting(group, "beta1"), self._setting(group, "beta2"))

    def _update(self, group: Group, entries: list[_updates.Entry], rate: Tensor) -> None:
        beta1, beta2, epsilon = [self._setting(group, name) for name in self._group_settings]
        _updates.adam(entries, rate, group["powers"], beta1, beta2, epsilon, self._shrinkage(group))

    def _shrinkage(self, group: Group) -> list[Number | None] | None:
        return None

    def _state_of(self, group: Group) -> list[dict[str, Tensor]]:
        states, powers = super()._state_of(group), group["powers"]
        for index, (state, parameter) in enumerate(zip(states, group["params"])):
            for name, row in zip(_POWERS, powers):
                state[name] = Tensor(row[index : index + 1], _updates.buffer_dtype(parameter))
        return states

    def _restore(self, group: Group, states: Sequence[Mapping[str, Array] | None]) -> None:
        super()._restore(group, states)
        powers = self._first_powers(group).numpy()
        for index, state in enumerate(states):
            if state is not None:
                powers[:, index] = [state[name].item() for name in _POWERS]
        group["powers"].set_value(powers)


@api
class AdamW(Adam):
    """Adam, after `p *= 1 - lr * weight_decay`.

    Only parameters whose name passes `apply_decay_param_fun` decay. `lr_ratio(parameter)` multiplies that parameter's
    rate. Like `multi_precision`, `use_lowprecision_moment` concerns only float16 parameters. See `Adam` for `beta1`,
    `beta2`, `lazy_mode`, `amsgrad` and the rest.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: float | Tensor = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        for function in (lr_ratio, apply_decay_param_fun):
            if function is not None and not callable(function):
                raise TypeError(f"lr_ratio and apply_decay_param_fun must be functions, but one is {function!r}")
        self._weight_decay, self._lr_ratio, self._apply_decay_param_fun = weight_decay, lr_ratio, apply_decay_param_fun
        super().__init__(
            learning_rate, beta1, beta2, epsilon, parameters, None, grad_clip, lazy_mode, amsgrad=amsgrad, name=name
        )

    def _prepare(self, group: Group) -> None:
        if not isinstance(decay := self._setting(group, "weight_decay"), numbers.Real | Tensor):
            raise TypeError(f"AdamW's weight_decay must be a number or a tensor, but got {type(decay).__name__}")
        own = {"weight_decay": group.pop("weight_decay")} if "weight_decay" in group else {}
        super()._prepare(group)  # which would add a group's decay to its gradients
        group.update(own)

    def _entries(self, group: Group) -> list[_updates.Entry]:
        entries, ratio = super()._entries(group), self._lr_ratio
        if ratio is None:
            return entries
        return [(p, buffers, grad, scale * ratio(p), decay) for p, buffers, grad, scale, decay in entries]

    def _shrinkage(self, group: Group) -> list[Number | None] | None:
        decay, applies = self._setting(group, "weight_decay"), self._apply_decay_param_fun
        return [decay if applies is None or applies(parameter.name) else None for parameter in group["params"]]
