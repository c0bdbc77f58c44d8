"""L-BFGS. It evaluates on tensors, and `_lbfgs_search` decides on one flat array of all the parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jitgraph._api import Section
from jitgraph._core.arithmetic import number_as, to_value
from jitgraph._core.grad_mode import enable_grad, no_grad
from jitgraph._core.scalar import from_dim
from jitgraph._core.storage import set_data
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.creation import to_tensor
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.complex import as_parts, from_parts
from jitgraph.ir.types import FLOAT64
from jitgraph.optimizer import _updates
from jitgraph.optimizer._base import Clip, Optimizer, Parameters
from jitgraph.optimizer._decay import Decay
from jitgraph.optimizer._lbfgs_search import Search, Settings
from jitgraph.optimizer._scheduler import LRScheduler

api = Section("Optimizers", "jitgraph.optimizer")


def _convert(item: Any, kind: type | tuple[type, ...], function: Callable[[Any], Any]) -> Any:
    """A state, with `function` applied to each item of `kind`."""
    if isinstance(item, Mapping):
        return {key: _convert(value, kind, function) for key, value in item.items()}
    if isinstance(item, list):
        return [_convert(value, kind, function) for value in item]
    return function(item) if isinstance(item, kind) else item


def _flat(parts: Sequence[Value]) -> Tensor:
    dtype = np.result_type(np.float32, *(part.dtype for part in parts))
    vectors = [ops.cast(ops.reshape(part, (part.type.size,)), dtype) for part in parts]
    return wrap(ops.concat(vectors, 0) if vectors else ops.full([0], 0, dtype))


def _position(parameters: Sequence[Tensor]) -> Tensor:
    with no_grad():
        return _flat([as_parts(value_of(parameter)) for parameter in parameters])


def _move(parameters: Sequence[Tensor], position: Tensor) -> None:
    start = 0
    with no_grad():
        for parameter in parameters:
            old = as_parts(value_of(parameter))
            size = from_dim(old.type.size)
            new = ops.cast(ops.reshape(value_of(position[start : start + size]), old.shape), old.dtype)
            set_data(parameter, from_parts(new, value_of(parameter).dtype))
            start += size


def _objective(loss: Tensor, entries: Sequence[_updates.Entry]) -> tuple[Tensor, Tensor]:
    """The loss and the flat gradient that the closure has just computed, with weight decay added to both."""
    with no_grad():
        total, parts = to_value(loss, FLOAT64), [ops.zeros_like(as_parts(value_of(entry[0]))) for entry in entries]
        for item in _updates.pending(entries):
            parts[item.position] = (
                item.grad if item.present is None else ops.where(item.present, item.grad, parts[item.position])
            )
            if (decay := entries[item.position][-1]) is not None:
                order, coeff = decay
                penalty = ops.reduce_sum(ops.abs(item.value) if order == 1 else item.value * item.value)
                total = total + ops.cast(penalty, FLOAT64) * number_as(coeff / order, FLOAT64)
        return wrap(total), _flat(parts)


@api
class LBFGS(Optimizer):
    """Limited-memory BFGS, which remembers `history_size` steps. `line_search_fn` is None or "strong_wolfe".

    One `step` runs up to `max_iter` iterations and about `max_eval` evaluations (by default 1.25 times `max_iter`). It
    stops early once the gradient is within `tolerance_grad`, or the loss or the parameters change by less than
    `tolerance_change`. See `Optimizer` for the shared arguments.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Parameters = None,
        weight_decay: float | Decay | None = None,
        grad_clip: Clip | None = None,
        name: str | None = None,
    ) -> None:
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f"line_search_fn must be None or 'strong_wolfe', but got {line_search_fn!r}")
        if history_size < 1:
            raise ValueError(f"history_size must be at least 1, but got {history_size}")
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        if any(group.get("learning_rate", 1) != 1 for group in self._groups):
            raise ValueError("LBFGS moves all parameters along one direction, so a group cannot have its own rate")
        self.max_iter, self.max_eval = max_iter, max_iter * 5 // 4 if max_eval is None else max_eval
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.history_size, self.line_search_fn = history_size, line_search_fn
        self.state: dict[str, Any] = {}  # under Paddle's keys

    def step(self, closure: Callable[[], Tensor]) -> Tensor:  # type: ignore[override]
        """Minimise `closure`, which clears the gradients, computes the loss, calls `backward` and returns the loss.

        Returns the loss from before the first iteration.
        """
        closure = enable_grad(closure)
        first: Tensor = closure()
        limits = self.max_iter, self.max_eval, self.tolerance_grad, self.tolerance_change, self.history_size
        settings, parameters = Settings(self.get_lr(), *limits, self.line_search_fn is not None), self._trainable()
        search = Search(self.state, settings, _position(parameters).numpy())
        wants_more = self._tell(search, first, parameters)
        while wants_more:
            wants_more = self._tell(search, closure(), parameters)
        search.store(self.state)
        return first

    def _trainable(self) -> list[Tensor]:
        return [parameter for parameter in self._parameter_list if not parameter.stop_gradient]

    def _tell(self, search: Search, loss: Tensor, parameters: list[Tensor]) -> bool:
        entries = [entry for group in self._groups for entry in self._entries(group) if not entry[0].stop_gradient]
        total, grad = _objective(loss, entries)
        wants_more = bool(search.tell(total.item(), grad.numpy()))
        _move(parameters, to_tensor(search.position))
        return wants_more

    def state_dict(self) -> dict[str, Any]:
        """The history and the counts of iterations and evaluations, under "state" with Paddle's keys."""
        state = _convert(self.state, (np.ndarray, np.generic), Tensor)
        return {"state": state, **super().state_dict()}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a `state_dict`."""
        if not isinstance(state_dict.get("state"), Mapping):
            raise ValueError("this is not the state of an LBFGS: it lacks 'state'")
        state = _convert(state_dict["state"], Tensor, lambda tensor: tensor.numpy()[()])
        size = _position(self._trainable()).shape[0]
        if state.get("d") is not None and state["d"].shape != (size,):
            raise ValueError(f"the saved state is for {state['d'].size} numbers, but the parameters hold {size}")
        super().set_state_dict({key: value for key, value in state_dict.items() if key != "state"})
        self.state = state

    load_state_dict = set_state_dict
