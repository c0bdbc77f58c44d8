"""The decisions of one L-BFGS step, in NumPy. A compiled step calls back here between its evaluations."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from jitgraph.ir.types import Array
from jitgraph.optimizer._line_search import Evaluations, Trial, strong_wolfe

_MIN_CURVATURE = 1e-10


class Settings(NamedTuple):
    rate: float
    max_iter: int
    max_eval: int
    tolerance_grad: float
    tolerance_change: float
    history_size: int
    has_line_search: bool


class Search:
    """Tell it the loss and the gradient at `position`, for as long as it asks for more."""

    def __init__(self, state: dict[str, Any], settings: Settings, position: Array) -> None:
        self._state, self._settings, self.position = {"func_evals": 0, "n_iter": 0, **state}, settings, position
        self._evaluations = self._iterate()
        next(self._evaluations)

    def tell(self, loss: float, grad: Array) -> bool:
        """Moves `position`. Gives False if that is where the step ends."""
        self._state["func_evals"] += 1
        try:
            self.position = self._evaluations.send((loss, grad))
        except StopIteration as end:
            self.position = end.value
            return False
        return True

    def store(self, state: dict[str, Any]) -> None:
        state.update(self._state)

    def _iterate(self) -> Evaluations[Array]:
        state, settings, origin = self._state, self._settings, self.position
        last_evaluation = state["func_evals"] + settings.max_eval
        loss, grad = yield origin
        for iteration in range(1, settings.max_iter + 1):
            if np.abs(grad).max(initial=0) <= settings.tolerance_grad:
                break
            direction, step = self._direction(grad)
            state["prev_flat_grad"], state["prev_loss"], state["d"], state["alpha"] = grad, loss, direction, step
            start = Trial(0.0, loss, float(grad @ direction), grad)
            if not start.slope <= -settings.tolerance_change:
                state["alpha"] = 0.0
                break
            evaluate, reach = functools.partial(_trial, origin, direction), float(np.abs(direction).max())
            if settings.has_line_search:
                step, loss, _, grad = yield from strong_wolfe(evaluate, start, step, settings.tolerance_change / reach)
            elif iteration < settings.max_iter:  # the last evaluation is left to the next call
                step, loss, _, grad = yield from evaluate(step)
            origin, state["alpha"] = origin + direction * step, step
            change = settings.tolerance_change
            if reach * step <= change or abs(loss - start.loss) < change or state["func_evals"] >= last_evaluation:
                break
        return origin

    def _direction(self, grad: Array) -> tuple[Array, float]:
        """Minus the approximate inverse Hessian times `grad`, by the two-loop recursion, and the step to try first."""
        state = self._state
        state["n_iter"] += 1
        if state.get("d") is None or state["d"].shape != grad.shape:  # or parameters were frozen or released since
            state.update(old_yk=[], old_sk=[], ro=[], H_diag=grad.dtype.type(1))
            return -grad, min(1.0, 1 / float(np.abs(grad).sum())) * self._settings.rate
        y, s = grad - state["prev_flat_grad"], state["d"] * float(state["alpha"])
        if (curvature := y @ s) > _MIN_CURVATURE:
            for key, item in (("old_yk", y), ("old_sk", s), ("ro", 1 / curvature)):
                state[key] = [*state[key], item][-self._settings.history_size :]
            state["H_diag"] = curvature / (y @ y)
        history, direction, weights = list(zip(state["old_yk"], state["old_sk"], state["ro"])), -grad, []
        for y, s, rho in reversed(history):
            weights.append(s @ direction * rho)
            direction -= y * weights[-1]
        direction *= state["H_diag"]
        for (y, s, rho), weight in zip(history, reversed(weights)):
            direction += s * (weight - y @ direction * rho)
        return direction, self._settings.rate


def _trial(origin: Array, direction: Array, step: float) -> Evaluations[Trial]:
    loss, grad = yield origin + direction * step
    return Trial(step, loss, float(grad @ direction), grad)
