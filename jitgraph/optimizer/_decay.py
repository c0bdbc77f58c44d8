"""Penalties on the size of a parameter, whose derivatives are added to its gradient."""

from __future__ import annotations

import numbers


class Decay:
    """The penalty `coeff * sum(|p| ** order) / order`."""

    _order: int
    _coeff: float

    def __init__(self, coeff: float = 0.0) -> None:
        if not isinstance(coeff, numbers.Real):
            raise TypeError(f"a weight decay must be a number, but got {type(coeff).__name__}")
        self._coeff = float(coeff)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._coeff})"


class L1Decay(Decay):
    """Adds `coeff * sign(p)` to the gradient of each parameter p."""

    _order = 1


class L2Decay(Decay):
    """Adds `coeff * p` to the gradient of each parameter p."""

    _order = 2


def as_decay(weight_decay: float | Decay | None) -> Decay | None:
    """An optimizer's `weight_decay` argument; a number means L2."""
    return weight_decay if weight_decay is None or isinstance(weight_decay, Decay) else L2Decay(weight_decay)
