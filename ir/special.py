"""NumPy evaluations of the elementwise functions that NumPy lacks, or defines differently."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from jitgraph.ir.types import Array

_ERF_STEPS, _ERF_END, _ERF_TERMS = 64, 6, 9


def sigmoid(x: Array) -> Any:
    # exp of a negative number cannot overflow, and keeps tiny results accurate.
    if x.dtype.kind == "c":
        small = np.exp(np.where(x.real < 0, x, -x))
        return np.where(x.real < 0, small, 1) / (1 + small)
    small = np.exp(-np.abs(x))
    top = np.maximum(small, x >= 0)
    small += 1
    top /= small
    return top


def select(keep: Array, x: Array, y: Array) -> Any:
    """`np.where`, which branches on each element. Arithmetic on the bits is ten times as fast on a random mask."""
    if keep.size < 1024 or x.dtype != y.dtype or x.dtype.kind != "f" or keep.dtype.kind != "b":
        return np.where(keep, x, y)
    first, second = x.view(f"i{x.itemsize}"), y.view(f"i{x.itemsize}")
    if second.ndim == 0 and not second:
        return (first * keep).view(x.dtype)
    bits = (first ^ second) * keep
    bits ^= second
    return bits.view(x.dtype)


@functools.cache
def _erf_series() -> Array:
    """Row k holds the k-th Taylor coefficient of erf at each multiple of 1 / _ERF_STEPS."""
    points = np.arange(_ERF_END * _ERF_STEPS + 1) / _ERF_STEPS
    rows = [np.array([math.erf(point) for point in points]), 2 / math.sqrt(math.pi) * np.exp(-points * points)]
    for k in range(_ERF_TERMS - 2):  # from erf'' = -2 x erf'
        rows.append(-2 * (points * (k + 1) * rows[k + 1] + k * rows[k]) / ((k + 1) * (k + 2)))
    return np.array(rows)


def erf(x: Array) -> Any:
    size = np.minimum(np.abs(x), _ERF_END).astype(np.float64)
    nearest = np.rint(size * _ERF_STEPS)
    offset, index = size - nearest / _ERF_STEPS, nearest.astype(np.intp)
    *lower, highest = _erf_series()[: _ERF_TERMS if x.itemsize == 8 else 5]
    total = highest.take(index, mode="clip")
    for row in reversed(lower):
        total *= offset
        total += row.take(index, mode="clip")
    return np.copysign(total, x).astype(x.dtype)


def power(x: Array, y: Array) -> Any:
    """C's `pow`. For integers it wraps, and a negative exponent gives the truncated quotient."""
    if x.dtype.kind == "c":
        return np.power(x, y)
    if x.dtype.kind == "f":
        if y.size == 1 and y.item() == 0.5:  # NumPy would take a square root, which differs at -inf and -0
            return np.where(x == -np.inf, -x, np.power(x, y) + 0)
        return np.power(x, y)
    unit = np.abs(x) == 1
    return np.where(y >= 0, np.power(x, np.maximum(y, 0)), unit * np.power(x, y & 1))


def saturate(x: Array) -> Any:
    """Floats as int64, with none of the results that C leaves undefined."""
    limit = np.float64(2**63)
    inside = np.abs(x) < limit
    if inside.all():
        return x.astype(np.int64)
    ends = np.where(x > 0, 2**63 - 1, np.where(x < 0, -(2**63), 0))
    return np.where(inside, x.astype(np.int64), ends)


def mix64(x: Array) -> Any:
    """The SplitMix64 finaliser: a bijection of 64-bit words whose output passes for random."""
    bits = x.astype(np.uint64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits.view(np.int64)
