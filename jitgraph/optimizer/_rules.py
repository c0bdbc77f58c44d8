"""The elementwise update rules. Each gives the parameter's new value, then those of the buffers that change.

They serve IR values in a trace, and bare arrays in eager mode, where wrapping each step would cost more than taking it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from jitgraph.ir import ops
from jitgraph.ir.graph import Value


def _sqrt(x: Any) -> Any:
    return ops.sqrt(x) if isinstance(x, Value) else np.sqrt(x)


def _maximum(x: Any, y: Any) -> Any:
    return ops.maximum(x, y) if isinstance(x, Value) else np.maximum(x, y)


def sgd(value: Any, grad: Any, buffers: list[Any], step: Any) -> list[Any]:
    return [value - step * grad]


def momentum(value: Any, grad: Any, buffers: list[Any], step: Any, keep: Any) -> list[Any]:
    velocity = buffers[0] * keep + grad
    return [value - step * velocity, velocity]


def nesterov(value: Any, grad: Any, buffers: list[Any], step: Any, keep: Any) -> list[Any]:
    velocity = buffers[0] * keep + grad
    return [value - step * (grad + velocity * keep), velocity]


def rms_prop(value: Any, grad: Any, buffers: list[Any], *numbers: Any, centered: bool) -> list[Any]:
    step, old, new, floor, keep = numbers
    square = buffers[1] * old + grad * grad * new
    mean = [buffers[2] * old + grad * new] if centered else []
    spread = square - mean[0] * mean[0] if centered else square
    velocity = buffers[0] * keep + step * grad / _sqrt(spread + floor)
    return [value - velocity, velocity, square, *mean]


def adam(value: Any, grad: Any, buffers: list[Any], *numbers: Any) -> list[Any]:
    """The bias corrections are in `step` and `floor`. A third buffer is AMSGrad's, and a last number AdamW's."""
    step, floor, old1, new1, old2, new2, *shrink = numbers
    mean = buffers[0] * old1 + grad * new1
    square = buffers[1] * old2 + grad * grad * new2
    peak = [_maximum(square, buffers[2])] if len(buffers) > 2 else []
    change = mean / (_sqrt(peak[0] if peak else square) + floor) * step
    return [(value * shrink[0] if shrink else value) - change, mean, square, *peak]
