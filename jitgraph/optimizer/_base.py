"""What all optimizers share: parameter groups, the rate, clipping, weight decay and saved state."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from jitgraph._api import Section
from jitgraph._core.parameter import Parameter
from jitgraph._core.tensor import Tensor
from jitgraph.ir.types import Array
from jitgraph.optimizer import _saved_state, _updates
from jitgraph.optimizer._decay import Decay, as_decay
from jitgraph.optimizer._scheduler import ConstantRate, LRScheduler, require_rate

api = Section("Optimizers", "jitgraph.optimizer")

Parameters: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]] | None
Clip: TypeAlias = Callable[[list[tuple[Tensor, Tensor]]], Sequence[tuple[Tensor, Tensor | None]]]
Named: TypeAlias = Iterable[Tensor | str]  # parameters, or their names
Group: TypeAlias = dict[str, Any]  # "params", their "buffers", and the settings that differ from the optimizer's


def _listed(parameters: object) -> list[Any]:
    if isinstance(parameters, Tensor | Mapping) or not isinstance(parameters, Iterable):
        raise TypeError(f"parameters must be a list of tensors or of groups, but got {type(parameters).__name__}")
    return list(parameters)


def _read_groups(dicts: Sequence[Any], settings: Sequence[str]) -> list[Group]:
    groups = []
    seen: set[int] = set()
    for given in dicts:
        if not isinstance(given, Mapping) or "params" not in given:
            raise TypeError("each parameter group must be a dict with the key 'params'")
        if unknown := sorted(set(given) - {"params", "name", *settings}):
            raise ValueError(f"a parameter group may set {', '.join(settings)}, but one sets {', '.join(unknown)}")
        members = [given["params"]] if isinstance(given["params"], Tensor) else _listed(given["params"])
        if strangers := [member for member in members if not isinstance(member, Tensor)]:
            raise TypeError(f"parameters must be tensors, but one is {type(strangers[0]).__name__}")
        unique = {id(member): member for member in members}  # tied weights are stepped once
        if seen & unique.keys():
            raise ValueError("a parameter is in more than one group")
        seen.update(unique)
        require_rate(given.get("learning_rate", 1.0), "a group's learning_rate")
        groups.append({**given, "params": list(unique.values())})
    return groups


@api
class Optimizer:
    """The base of the optimizers.

    `learning_rate` is a number or a schedule from `optimizer.lr`. `parameters` is a list of tensors, or of groups:
    dicts with "params" and settings of their own, where "learning_rate" multiplies the optimizer's. `grad_clip`, such
    as `nn.ClipGradByGlobalNorm`, is applied to each group's gradients. Then `weight_decay`, a number or a regularizer,
    is added to them, except for a parameter with a regularizer of its own. `name` is only a label.

    >>> x = jitgraph.to_tensor([1.0], stop_gradient=False)
    >>> optimizer = jitgraph.optimizer.SGD(0.25, parameters=[x])
    >>> x.square().sum().backward()
    >>> optimizer.step()
    >>> optimizer.clear_grad()
    >>> x.tolist()
    [0.5]
    """

    _buffer_names: tuple[str, ...] = ()  # of the tensors kept for each parameter, as Paddle's files spell them
    _group_settings: tuple[str, ...] = ()  # each has a default in the attribute of that name with an underscore

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: Parameters = None,
        weight_decay: float | Decay | None = None,
        grad_clip: Clip | None = None,
        name: str | None = None,
    ) -> None:
        self._learning_rate = learning_rate
        self.regularization, self._grad_clip, self._name = as_decay(weight_decay), grad_clip, name
        if parameters is None:
            raise AttributeError("an optimizer needs `parameters`, such as `model.parameters()`")
        items, settings = _listed(parameters), ("learning_rate", "weight_decay", "grad_clip", *self._group_settings)
        grouped = len(items) > 0 and isinstance(items[0], Mapping)
        self._groups = _read_groups(items if grouped else [{"params": items}], settings)
        for group in self._groups:
            if (clip := self._setting(group, "grad_clip")) is not None and not callable(clip):
                raise TypeError(f"grad_clip must be an object such as nn.ClipGradByGlobalNorm(1.0), but got {clip!r}")
            self._prepare(group)
        # Subclasses written for Paddle read these two.
        self._parameter_list = [parameter for group in self._groups for parameter in group["params"]]
        self._param_groups = self._groups if grouped else self._parameter_list

    def _prepare(self, group: Group) -> None:
        """Check a group's settings, and make its state now, so that the first step is like any other."""
        if "weight_decay" in group:
            group["regularization"] = as_decay(group["weight_decay"])
        group["buffers"] = [self._fresh_buffers(group, parameter) for parameter in group["params"]]

    def _fresh_buffers(self, group: Group, parameter: Tensor) -> list[Tensor]:
        return _updates.blank_buffers(parameter, len(self._buffer_names))

    def _setting(self, group: Group, name: str) -> Any:
        return group[name] if name in group else getattr(self, "_" + name)

    def _check_rates(self, group: Group, names: Sequence[str]) -> None:
        """Those settings must not be negative, and a beta must be less than 1. A tensor is taken as it is."""
        for name in names:
            if not isinstance(setting := self._setting(group, name), Tensor):
                require_rate(setting, name)
                if name in ("beta1", "beta2") and setting >= 1:
                    raise ValueError(f"{name} must be less than 1, but got {setting}")

    @property
    def _learning_rate(self) -> float | LRScheduler:
        return self._schedule() if isinstance(self._schedule, ConstantRate) else self._schedule

    @_learning_rate.setter
    def _learning_rate(self, rate: float | LRScheduler) -> None:
        self._schedule = rate if isinstance(rate, LRScheduler) else ConstantRate(rate)

    def get_lr(self) -> float:
        """The current learning rate."""
        return self._schedule()

    def set_lr(self, value: float) -> None:
        """Change a learning rate that was given as a number. A compiled step is not compiled again.

        `value` is the new rate.
        """
        if not isinstance(self._schedule, ConstantRate):
            raise RuntimeError("set_lr cannot change a rate that a schedule controls; use set_lr_scheduler")
        require_rate(value)
        self._schedule.last_lr = float(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Take the learning rate from `scheduler` from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"scheduler must be an LRScheduler, but got {type(scheduler).__name__}")
        self._schedule = scheduler

    def step(self) -> None:
        """Update each trainable parameter whose gradient is not None."""
        schedule = self._schedule
        rate = schedule._rate if type(schedule).__call__ is LRScheduler.__call__ else Tensor(schedule(), "float64")
        for group in self._groups:
            self._update(group, self._entries(group), rate)

    def _update(self, group: Group, entries: list[_updates.Entry], rate: Tensor) -> None:
        raise NotImplementedError(f"{type(self).__name__} must override step")

    def _entries(self, group: Group) -> list[_updates.Entry]:
        parameters, clip = group["params"], self._setting(group, "grad_clip")
        if clip is None:
            clipped: list[Tensor | None] = [None] * len(parameters)
        else:
            _updates.expect_known_gradients(parameters, type(clip))
            clipped = _updates.aligned(parameters, clip(_updates.with_gradients(parameters)))
        shared_scale, shared_decay = group.get("learning_rate", 1.0), group.get("regularization", self.regularization)
        entries: list[_updates.Entry] = []
        for parameter, buffers, grad in zip(parameters, group["buffers"], clipped):
            scale, decay = shared_scale, shared_decay
            if isinstance(parameter, Parameter):
                scale = scale * parameter.optimize_attr.get("learning_rate", 1.0)
                decay = parameter.regularizer or decay
            entries.append((parameter, buffers, grad, scale, None if decay is None else (decay._order, decay._coeff)))
        return entries

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Zero the parameters' gradients; with `set_to_zero=False`, make them None."""
        for group in self._groups:
            _updates.clear_gradients(group["params"], set_to_zero)

    zero_grad = clear_gradients = clear_grad

    def minimize(
        self,
        loss: Tensor,
        startup_program: None = None,
        parameters: Named | None = None,
        no_grad_set: Named | None = None,
    ) -> tuple[list[object], list[tuple[Tensor, Tensor]]]:
        """Take a step with the gradients that `loss.backward()` left; as in Paddle, this does not call it.

        The step covers `parameters`, by default all, except those that `no_grad_set` holds or names. Returns an empty
        list and the (parameter, gradient) pairs. `startup_program` belongs to static graphs, and must be None.
        """
        if not isinstance(loss, Tensor):
            raise TypeError(f"loss must be a tensor, but got {type(loss).__name__}")
        if startup_program is not None:
            raise ValueError("startup_program belongs to Paddle's static-graph mode, which jitgraph does not have")
        chosen, others = self._parameter_list, list[Tensor]()
        if parameters or no_grad_set:
            chosen, others = _choose(self._parameter_list, parameters, no_grad_set or ())
        pairs, hidden = _updates.stepped_pairs(chosen), _updates.take_gradients(others)
        try:
            self.step()
        finally:
            _updates.put_gradients(hidden)
        return [], pairs

    def _state_of(self, group: Group) -> list[dict[str, Tensor]]:
        """The state of each parameter in `group`, by the names in Paddle's files."""
        return [dict(zip(self._buffer_names, buffers)) for buffers in group["buffers"]]

    def _restore(self, group: Group, states: Sequence[Mapping[str, Array] | None]) -> None:
        """The inverse of `_state_of`. A parameter whose state is None starts afresh."""
        for parameter, buffers, state in zip(group["params"], group["buffers"], states):
            saved = None if state is None else [state[name] for name in self._buffer_names]
            _saved_state.fill(buffers, self._fresh_buffers(group, parameter), saved)

    def _states(self) -> list[dict[str, Tensor]]:
        return [state for group in self._groups for state in self._state_of(group)]

    def state_dict(self) -> dict[str, Any]:
        """The state, under Paddle's keys: `<parameter name>_moment1_0` and so on, and "LR_Scheduler"."""
        parameters, buffers = self._parameter_list, [own for group in self._groups for own in group["buffers"]]
        state: dict[str, Any] = {}
        if _saved_state.any_used(*[buffer for own in buffers for buffer in own]):
            # Every trainable parameter is listed, so that order identifies it.
            wanted = [not p.stop_gradient or _saved_state.any_used(*own) for p, own in zip(parameters, buffers)]
            state.update(_saved_state.flatten(parameters, wanted, self._states()))
        if not isinstance(self._schedule, ConstantRate):
            state["LR_Scheduler"] = self._schedule.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a `state_dict`, which may be Paddle's, or that of another copy of the model.

        Parameters are matched by name or, if the names differ, by order and shape. A state that does not fit is a
        `ValueError`, and changes nothing.
        """
        states = _saved_state.unflatten(state_dict, self._parameter_list, self._states(), type(self).__name__)
        if "LR_Scheduler" in state_dict and not isinstance(self._schedule, ConstantRate):
            self._schedule.set_state_dict(state_dict["LR_Scheduler"])
        for group in self._groups:
            count = len(group["params"])
            self._restore(group, states[:count])
            states = states[count:]

    load_state_dict = set_state_dict


def _choose(owned: Sequence[Tensor], wanted: Named | None, skipped: Named) -> tuple[list[Tensor], list[Tensor]]:
    """The parameters that `minimize` steps, and the others."""

    def select(items: Named) -> set[int]:
        names = {item for item in items if isinstance(item, str)}
        return {id(item) for item in items if isinstance(item, Tensor)} | {id(p) for p in owned if p.name in names}

    chosen = select(list(wanted or owned)) - select(list(skipped))
    if chosen - select(owned):
        raise ValueError("minimize was given a parameter that this optimizer does not hold")
    return [p for p in owned if id(p) in chosen], [p for p in owned if id(p) not in chosen]
