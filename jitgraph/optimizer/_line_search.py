"""A line search for the strong Wolfe conditions: bracket a good step, then narrow by cubic interpolation."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeAlias, TypeVar

from jitgraph.ir.types import Array

_DECREASE, _CURVATURE, _MAX_TRIALS = 1e-4, 0.9, 25

T = TypeVar("T")
Evaluations: TypeAlias = Generator[Array, tuple[float, Array], T]
"""Yields each position that it wants tried, and is sent the loss and the gradient there."""


class Trial(NamedTuple):
    """The objective at one step along the line."""

    step: float
    loss: float
    slope: float
    grad: Array


def _cubic_minimum(a: Trial, b: Trial, low: float, high: float) -> float:
    """Where in [low, high] the cubic through two trials is least; the middle, if it has no minimum."""
    left, right = (a, b) if a.step <= b.step else (b, a)
    try:
        d1 = left.slope + right.slope - 3 * (left.loss - right.loss) / (left.step - right.step)
        d2 = math.sqrt(d1 * d1 - left.slope * right.slope)
        step = right.step - (right.step - left.step) * (right.slope + d2 - d1) / (right.slope - left.slope + 2 * d2)
    except (ValueError, ZeroDivisionError):
        step = math.nan
    return (low + high) / 2 if math.isnan(step) else min(max(step, low), high)


def strong_wolfe(
    evaluate: Callable[[float], Evaluations[Trial]], start: Trial, step: float, resolution: float
) -> Evaluations[Trial]:
    """A trial that meets both conditions, or else the best found. Steps closer than `resolution` count as one."""

    def is_too_far(trial: Trial) -> bool:  # true of a NaN loss too
        return not trial.loss <= start.loss + _DECREASE * trial.step * start.slope

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -_CURVATURE * start.slope

    previous, trial = start, (yield from evaluate(step))
    for trials in range(_MAX_TRIALS):
        if is_too_far(trial) or (trials > 1 and trial.loss >= previous.loss):
            break
        if is_flat(trial):
            return trial
        if trial.slope >= 0:
            break
        step = _cubic_minimum(previous, trial, trial.step + 0.01 * (trial.step - previous.step), 10 * trial.step)
        previous, trial = trial, (yield from evaluate(step))

    best, other = (trial, previous) if trial.loss < previous.loss else (previous, trial)
    was_near_edge = False
    for _ in range(trials, _MAX_TRIALS):
        low, high = sorted((best.step, other.step))
        if high - low < resolution:
            break
        step, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        is_near_edge = min(step - low, high - step) < margin
        if is_near_edge and (was_near_edge or step in (low, high)):  # the bracket would barely shrink
            step, is_near_edge = min(max(step, low + margin), high - margin), False
        was_near_edge, trial = is_near_edge, (yield from evaluate(step))
        if is_too_far(trial) or trial.loss >= best.loss:
            best, other = (trial, best) if trial.loss < best.loss else (best, trial)
        elif is_flat(trial):
            return trial
        else:
            best, other = trial, best if trial.slope * (other.step - best.step) >= 0 else other
    return best
