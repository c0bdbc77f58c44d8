"""Resampling of signals, images and volumes, one axis at a time."""

from __future__ import annotations

import functools
import operator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import (
    Integers,
    Numbers,
    RealTensor,
    channel_axis,
    choose,
    positive,
    require_kind,
    require_rank,
)
from jitgraph._core.arithmetic import to_dim
from jitgraph._core.tensor import Tensor, value_of, wrap_copy
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.ops import pool
from jitgraph.ir.types import FLOAT64, FLOATS, INT64, replace_axis

api = Section("Padding and resizing", "jitgraph.nn.functional")


_RANKS = {"nearest": (3, 4, 5), "area": (3, 4, 5), "linear": (3,), "bilinear": (4,), "bicubic": (4,), "trilinear": (5,)}


class _Axis(NamedTuple):
    """How one axis is resampled. A step in the result is `stride / unit` steps in the input."""

    axis: int
    old: Dim
    new: Dim
    stride: Dim
    unit: Dim

    def ratio(self) -> Value:
        stride, unit = (ops.cast(ops.dim_value(size), FLOAT64) for size in (self.stride, self.unit))
        return ops.mask(unit > 0, stride / unit)

    def is_changed(self) -> Value | bool:
        """Whether the result is not the input itself. With open sizes, only a run may be able to tell."""
        pairs = [(a, b) for a, b in ((self.old, self.new), (self.stride, self.unit)) if a != b]
        if not pairs or any(dims.differ(a, b) for a, b in pairs):
            return bool(pairs)
        return functools.reduce(ops.or_, [ops.not_equal(ops.dim_value(a), ops.dim_value(b)) for a, b in pairs])

    def sources(self, centered: bool) -> Value:
        """Where in the input each element of the result lies."""
        places = ops.Iota(self.new, FLOAT64)()
        return (places + 0.5) * self.ratio() - 0.5 if centered else places * self.ratio()


def _nearest(x: Value, plan: _Axis) -> Value:
    times = plan.unit // plan.stride
    if plan.unit == times * plan.stride and plan.new == times * plan.old:  # a broadcast fuses; a gather may not
        repeated = ops.broadcast_to(ops.unsqueeze(x, plan.axis + 1), replace_axis(x.shape, plan.axis, plan.old, times))
        return ops.reshape(repeated, replace_axis(x.shape, plan.axis, plan.new))
    index = ops.floor_div(ops.Iota(plan.new)() * ops.dim_value(plan.stride), ops.dim_value(plan.unit))
    return ops.Gather(plan.axis)(x, index)


def _cubic(distance: Value, a: float) -> Value:
    """Keys' kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return ops.where(distance <= 1, near, ops.mask(distance < 2, far))


def _blend(x: Value, plan: _Axis, cubic: bool, centered: bool) -> Value:
    """A weighted sum of the 2 or 4 nearest elements. `Gather` clamps, which repeats the edges."""
    sources = plan.sources(centered)
    base = ops.floor(sources)
    terms, is_changed = [], plan.is_changed()
    for offset in (-1, 0, 1, 2) if cubic else (0, 1):
        distance = ops.abs(sources - base - offset)
        weight = ops.cast(_cubic(distance, -0.75) if cubic else 1 - distance, x.dtype)
        taken = ops.Gather(plan.axis)(x, ops.cast(base, INT64) + offset)
        if offset and isinstance(is_changed, Value):  # a weight of 0 would make NaN of an infinite neighbour
            taken = ops.mask(is_changed, taken)
        terms.append(taken * ops.reshape(weight, (plan.new, *[1] * (x.rank - plan.axis - 1))))
    return functools.reduce(operator.add, terms)


def _antialiased(x: Value, plan: _Axis, cubic: bool) -> Value:
    """A weighted mean under the kernel, widened by as much as the axis shrinks."""
    places = ops.unsqueeze(ops.Iota(plan.old, FLOAT64)(), 1)
    distance = ops.abs(places - plan.sources(centered=True)) / ops.maximum(plan.ratio(), scalar(1, FLOAT64))
    weights = _cubic(distance, -0.5) if cubic else ops.mask(distance < 1, 1 - distance)
    weights = ops.cast(weights / ops.reduce_sum(weights, 0, keepdim=True), x.dtype)
    result = ops.move_axis(ops.matmul(ops.move_axis(x, plan.axis, -1), weights), -1, plan.axis)
    if isinstance(is_changed := plan.is_changed(), Value):  # as in `_blend`
        return ops.where(is_changed, result, ops.Gather(plan.axis)(x, ops.Iota(plan.new)()))
    return result


def _for_each_axis(what: str, given: Any, count: int) -> list[Any]:
    if not isinstance(given, list | tuple) and not (isinstance(given, Tensor | np.ndarray) and given.size > 1):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"interpolate: {what} needs one number for each of {count} spatial axes, but has {len(given)}")
    return list(given)


def _plans(
    x: Value, axes: list[int], size: Integers | None, scale_factor: Numbers | None, align_corners: bool, recompute: bool
) -> list[_Axis]:
    if (size is None) == (scale_factor is None) or (recompute and size is not None):
        raise ValueError("interpolate takes either size, or scale_factor and optionally recompute_scale_factor")
    olds = [x.shape[axis] for axis in axes]
    if size is not None:
        news = [to_dim(count) for count in _for_each_axis("size", size, len(axes))]
        ratios = list(zip(olds, news))
    else:
        factors = _for_each_axis("scale_factor", scale_factor, len(axes))
        scales = [Fraction(float(factor)).limit_denominator(100_000) for factor in factors]
        positive(scale_factor=min(scales))
        news = [old * scale.numerator // scale.denominator for old, scale in zip(olds, scales)]
        ratios = list(zip(olds, news)) if recompute else [(scale.denominator, scale.numerator) for scale in scales]
    for count in (*olds, *news):
        ops.check_at_most(1, count, "interpolate needs positive sizes before and after, but got {1}")
    if align_corners:
        ratios = [(old - 1, new - 1) for old, new in zip(olds, news)]
    return [_Axis(axis, old, new, *ratio) for axis, old, new, ratio in zip(axes, olds, news, ratios)]


@api
def interpolate(
    x: RealTensor,
    size: Integers | None = None,
    scale_factor: Numbers | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resample the spatial axes to `size`, or by `scale_factor`.

    `mode` is "nearest", "area", "linear", "bilinear", "bicubic" or "trilinear". `align_corners` makes the first and
    last elements coincide. Otherwise elements are compared by their centres, or for the linear modes with
    `align_mode=1` by their leading edges. `antialias` widens the bilinear or bicubic kernel when shrinking. With
    `recompute_scale_factor`, the sizes before and after set the step, rather than `scale_factor`.
    """
    mode = choose(mode.lower(), tuple(_RANKS), "mode")
    given = value_of(x) if mode == "nearest" else require_kind(value_of(x), FLOATS, "interpolate")
    require_rank(given, f"interpolate with mode {mode!r}", min(_RANKS[mode]), max(_RANKS[mode]))
    choose(align_mode, (0, 1), "align_mode")
    if align_corners and mode in ("nearest", "area"):
        raise ValueError(f"align_corners does not apply to the mode {mode!r}")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ValueError(f"antialias needs the mode 'bilinear' or 'bicubic', but got {mode!r}")
    channels = channel_axis((data_format or "NCHW").upper(), given, "interpolate")
    axes = [axis for axis in range(1, given.rank) if axis != channels]
    plans = _plans(given, axes, size, scale_factor, align_corners, bool(recompute_scale_factor))
    if mode == "area":
        means = pool.adaptive_average(ops.move_axis(given, channels, 1), [plan.new for plan in plans])
        return wrap_copy(ops.move_axis(means, 1, channels), given)
    result, cubic = given, mode == "bicubic"
    for plan in plans:
        if plan.is_changed() is False:
            continue
        if mode == "nearest":
            result = _nearest(result, plan)
        elif antialias:
            result = _antialiased(result, plan, cubic)
        else:
            result = _blend(result, plan, cubic, centered=not align_corners and (cubic or align_mode == 0))
    return wrap_copy(result, given)


@api
def upsample(
    x: RealTensor,
    size: Integers | None = None,
    scale_factor: Numbers | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`interpolate`, which explains `size`, `scale_factor`, `mode`, `align_corners` and `align_mode`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)
