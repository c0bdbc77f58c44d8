"""Tells rounding from a real difference: eager code is run again, from inputs that are rounded differently.

An optimizer, a kink or a chaotic iteration amplifies rounding errors without bound, so no fixed tolerance can do that.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jitgraph._core.tensor import Tensor, with_data
from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array

_ALLOWED_UNITS = 120  # two runs may be as far apart as a move of the inputs by this many units in the last place


class Nudge(NamedTuple):
    """Moves each element by a random number of units in its last place, up to `units`."""

    units: int
    seed: int

    def apply(self, items: Iterable[object]) -> None:
        """To the float tensors among `items`."""
        generator = np.random.default_rng(self.seed)
        for tensor in items:
            if isinstance(tensor, Tensor) and tensor._view is None and (old := tensor._value).dtype.kind in "fc":
                noise = 1 + self.units * generator.uniform(-1, 1, old.array.shape) * np.finfo(old.dtype).eps
                tensor._value = with_data(old, Value(np.asarray(old.array * noise, old.dtype)))

    def allowance(self, eager: Array, nudged: object) -> Array:
        """By element, the distance from `eager` that rounding explains, given the same result of a `nudged` run."""
        is_alike = isinstance(nudged, np.ndarray) and nudged.shape == eager.shape
        return _ALLOWED_UNITS / abs(self.units) * distances(eager, np.asarray(nudged) if is_alike else eager)


# The larger ones come in opposite pairs, so that one of them crosses any kink that rounding can.
NUDGES = (Nudge(4, 0), Nudge(60, 1), Nudge(-60, 1), Nudge(60, 2), Nudge(-60, 2))


def distances(first: Array, second: Array) -> Array:
    """Element by element; 0 where either is not finite."""
    with np.errstate(all="ignore"):
        apart = np.abs(np.subtract(first, second, dtype=np.result_type(first, np.float64)))
    return np.where(np.isfinite(apart), apart, 0)
