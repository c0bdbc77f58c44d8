"""Tells rounding from a real difference: eager code is run again, from inputs that are rounded differently.

An optimizer, a kink or a chaotic iteration amplifies rounding errors without bound, so no fixed tolerance can do that.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from jitgraph._core.tensor import Tensor, with_data
from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array

_NOISE_FACTOR = 30  # how much further than a rounding of the inputs moves a result, two runs may be apart


def nudge(items: Iterable[object], seed: int = 0) -> None:
    """Move each element of the float tensors among `items` by a few units in its last place."""
    generator = np.random.default_rng(seed)
    for tensor in items:
        if isinstance(tensor, Tensor) and tensor._view is None and (old := tensor._value).dtype.kind in "fc":
            noise = 1 + generator.uniform(-4, 4, old.array.shape) * np.finfo(old.dtype).eps
            tensor._value = with_data(old, Value(np.asarray(old.array * noise, old.dtype)))


def distances(first: Array, second: Array) -> Array:
    """Element by element; 0 where either is not finite."""
    with np.errstate(all="ignore"):
        apart = np.abs(np.subtract(first, second, dtype=np.result_type(first, np.float64)))
    return np.where(np.isfinite(apart), apart, 0)


def allowance(eager: Array, nudged: object) -> Array:
    """By element, the distance from `eager` that rounding explains, given the same result of a `nudged` run."""
    is_alike = isinstance(nudged, np.ndarray) and nudged.shape == eager.shape
    return _NOISE_FACTOR * distances(eager, np.asarray(nudged) if is_alike else eager)
