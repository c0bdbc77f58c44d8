"""Whether a compiled result is the eager one, differs from it by amplified rounding, or really differs."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from jitgraph.ir.types import Array, TensorType
from jitgraph.jit._dispatch.rounding import Nudge, distances

Verdict = Literal["ok", "rounding", "NaN", "MISMATCH"]
_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}  # by the size of a float
_SMALLEST_SCALE = 0.01  # a value that should be zero is rounding noise in both runs


class Row(NamedTuple):
    name: str
    type: str
    detail: str
    verdict: Verdict


def judge(
    name: str, eager: Any, compiled: Any, tolerance: float | None, nudged: tuple[Nudge, Any] | None = None
) -> Row:
    """`nudged` has the same result of an eager run whose inputs were rounded differently, and how they were."""
    first, second = (
        str(TensorType(x.dtype, x.shape)) if isinstance(x, np.ndarray) else repr(x) for x in (eager, compiled)
    )
    if first != second and not (isinstance(eager, float) and isinstance(compiled, float)):
        return Row(name, first, f"eagerly, but {second} when compiled", "MISMATCH")
    if not isinstance(eager, np.ndarray | float):
        return Row(name, first, "equal", "ok")
    eager, compiled = np.asarray(eager), np.asarray(compiled)
    nudge, other = nudged or (None, None)
    is_rounding = nudge is not None and other is not None and _is_explained(eager, compiled, nudge, np.asarray(other))
    if math.isinf(error := _error(eager, compiled)):
        counts = [_not_finite(array) or "finite" for array in (eager, compiled)]
        places = ", in other places" * (counts[0] == counts[1])
        detail = f"{counts[0]} eagerly, {counts[1]} when compiled{places}"
        return Row(name, first, detail, "rounding" if is_rounding else "MISMATCH")
    detail = f"error {error:.1e}" if error else "equal"
    verdict: Verdict = "ok" if agree(eager, compiled, tolerance) else "MISMATCH"
    if verdict == "MISMATCH" and is_rounding:
        detail, verdict = f"{detail}, and eager code moves by {_spread(eager, np.asarray(other)):.1e}", "rounding"
    if found := _not_finite(eager):
        detail = f"{found} in both runs" + f"; the rest has {detail}" * bool(error)
        verdict = "NaN" if verdict != "MISMATCH" and np.isnan(eager).any() else verdict
    return Row(name, first, detail, verdict)


def agree(reference: Array, array: Array, tolerance: float | None) -> bool:
    if (reference.dtype, reference.shape) != (array.dtype, array.shape):
        return False
    if array.dtype.kind not in "fc":
        return np.array_equal(reference, array)
    return _error(reference, array) <= (_TOLERANCES[array.real.itemsize] if tolerance is None else tolerance)


def _is_explained(eager: Array, compiled: Array, nudge: Nudge, nudged: Array) -> bool:
    """The sums are compared too, or one element that rounding moves far would excuse a fault in all the others."""
    if nudged.shape != eager.shape:
        return False
    apart, allowed = distances(eager, compiled), nudge.allowance(eager, nudged)
    if math.isinf(_error(eager, compiled)):  # only an overflow can come and go with rounding
        if not math.isinf(_error(eager, nudged)) or np.isnan(compiled).any() != np.isnan(eager).any():
            return False
    return bool(apart.max() <= allowed.max() and apart.sum() <= allowed.sum())


def _error(reference: Array, array: Array) -> float:
    """The largest difference as a share of the largest value; infinite where only one is NaN or infinite."""
    finite = np.isfinite(reference) & np.isfinite(array)
    is_alike = np.array_equal(reference[~finite], array[~finite], equal_nan=True)
    return _spread(reference, array) if is_alike else math.inf


def _spread(reference: Array, array: Array) -> float:
    scale = max(float(np.abs(reference[np.isfinite(reference)]).max(initial=0)), _SMALLEST_SCALE)
    return float(distances(reference, array).max(initial=0)) / scale


def _not_finite(array: Array) -> str:
    """Such as "3 NaN and 1 infinite"."""
    counts = {"NaN": np.count_nonzero(np.isnan(array)), "infinite": np.count_nonzero(np.isinf(array))}
    return " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
