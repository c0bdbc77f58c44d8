"""L-BFGS. Its decisions are made in Python, on one flat array of all the parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jitgraph._api import Section
from jitgraph._core.grad_mode import enable_grad, no_grad
from jitgraph._core.storage import set_data
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.complex import as_parts, from_parts
from jitgraph.ir.types import Array
from jitgraph.optimizer import _updates
from jitgraph.optimizer._base import Optimizer, Parameters
from jitgraph.optimizer._decay import Decay
from jitgraph.optimizer._line_search import Trial, strong_wolfe
from jitgraph.optimizer._scheduler import LRScheduler

api = Section("Optimizers", "jitgraph.optimizer")

_MIN_CURVATURE = 1e-10


def _convert(item: Any, kind: type | tuple[type, ...], function: Callable[[Any], Any]) -> Any:
    """A state, with `function` applied to each item of `kind`."""
    if isinstance(item, Mapping):
        return {key: _convert(value, kind, function) for key, value in item.items()}
    if isinstance(item, list):
        return [_convert(value, kind, function) for value in item]
    return function(item) if isinstance(item, kind) else item


def _numbers(parameter: Tensor) -> Array:
    return as_parts(value_of(parameter)).array


@api
class LBFGS(Optimizer):
    """Limited-memory BFGS, which remembers `history_size` steps. `line_search_fn` is None or "strong_wolfe".

    One `step` runs up to `max_iter` iterations and about `max_eval` evaluations (by default 1.25 times `max_iter`). It
    stops early once the gradient is within `tolerance_grad`, or the loss or the parameters change by less than
    `tolerance_change`. `step` itself runs in Python: compile the closure. See `Optimizer` for the shared arguments.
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
        grad_clip: Any = None,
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
        loss = float(first)
        state = self.state
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        last_evaluation = state["func_evals"] + self.max_eval
        loss, grad = self._objective(loss)
        for iteration in range(1, self.max_iter + 1):
            if np.abs(grad).max(initial=0) <= self.tolerance_grad:
                break
            direction, step = self._direction(grad)
            state["prev_flat_grad"], state["prev_loss"], state["d"], state["alpha"] = grad, loss, direction, step
            start = Trial(0.0, loss, float(grad @ direction), grad)
            if not start.slope <= -self.tolerance_change:
                state["alpha"] = 0.0
                break
            origin, reach = self._position(), float(np.abs(direction).max())
            evaluate = functools.partial(self._trial, closure, origin, direction)
            if self.line_search_fn is not None:
                step, loss, _, grad = strong_wolfe(evaluate, start, step, self.tolerance_change / reach)
            elif iteration < self.max_iter:  # the last evaluation is left to the next call
                step, loss, _, grad = evaluate(step)
            self._move(origin + direction * step)
            state["alpha"] = step
            has_stalled = reach * step <= self.tolerance_change or abs(loss - start.loss) < self.tolerance_change
            if has_stalled or state["func_evals"] >= last_evaluation:
                break
        return first

    def _trainable(self) -> list[Tensor]:
        return [parameter for parameter in self._parameter_list if not parameter.stop_gradient]

    def _position(self) -> Array:
        return np.concatenate([_numbers(parameter).ravel() for parameter in self._trainable()])

    def _move(self, position: Array) -> None:
        for parameter in self._trainable():
            old = _numbers(parameter)
            new = Value(position[: old.size].reshape(old.shape).astype(old.dtype))
            set_data(parameter, from_parts(new, value_of(parameter).dtype))
            position = position[old.size :]

    def _objective(self, loss: float) -> tuple[float, Array]:
        """The loss and flat gradient that the closure has just computed, with weight decay added to both."""
        self.state["func_evals"] += 1
        entries = [entry for group in self._groups for entry in self._entries(group) if not entry[0].stop_gradient]
        parts = [np.zeros_like(_numbers(entry[0])) for entry in entries]
        with no_grad():
            for item in _updates.pending(entries):
                parts[item.position] = item.grad.array
                if (decay := entries[item.position][-1]) is not None:
                    order, coeff = decay
                    loss += coeff * float(np.sum(np.abs(item.value.array) ** order)) / order
        return loss, np.concatenate([part.ravel() for part in parts] or [np.zeros(0)])

    def _trial(self, closure: Callable[[], Tensor], origin: Array, direction: Array, step: float) -> Trial:
        self._move(origin + direction * step)
        loss, grad = self._objective(float(closure()))
        return Trial(step, loss, float(grad @ direction), grad)

    def _direction(self, grad: Array) -> tuple[Array, float]:
        """Minus the approximate inverse Hessian times `grad`, by the two-loop recursion, and the step to try first."""
        state = self.state
        state["n_iter"] += 1
        if state.get("d") is None:
            state.update(old_yk=[], old_sk=[], ro=[], H_diag=grad.dtype.type(1))
            return -grad, min(1.0, 1 / float(np.abs(grad).sum())) * self.get_lr()
        y, s = grad - state["prev_flat_grad"], state["d"] * float(state["alpha"])
        if (curvature := y @ s) > _MIN_CURVATURE:
            for key, item in (("old_yk", y), ("old_sk", s), ("ro", 1 / curvature)):
                state[key] = [*state[key], item][-self.history_size :]
            state["H_diag"] = curvature / (y @ y)
        history, direction, weights = list(zip(state["old_yk"], state["old_sk"], state["ro"])), -grad, []
        for y, s, rho in reversed(history):
            weights.append(s @ direction * rho)
            direction -= y * weights[-1]
        direction *= state["H_diag"]
        for (y, s, rho), weight in zip(history, reversed(weights)):
            direction += s * (weight - y @ direction * rho)
        return direction, self.get_lr()

    def state_dict(self) -> dict[str, Any]:
        """The history and the counts of iterations and evaluations, under "state" with Paddle's keys."""
        state = _convert(self.state, (np.ndarray, np.generic), Tensor)
        return {"state": state, **super().state_dict()}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a `state_dict`."""
        if not isinstance(state_dict.get("state"), Mapping):
            raise ValueError("this is not the state of an LBFGS: it lacks 'state'")
        state = _convert(state_dict["state"], Tensor, lambda tensor: tensor.numpy()[()])
        size = sum(_numbers(parameter).size for parameter in self._trainable())
        if state.get("d") is not None and state["d"].shape != (size,):
            raise ValueError(f"the saved state is for {state['d'].size} numbers, but the parameters hold {size}")
        super().set_state_dict({key: value for key, value in state_dict.items() if key != "state"})
        self.state = state

    load_state_dict = set_state_dict
