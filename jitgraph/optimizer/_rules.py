"""The elementwise update rules. Each gives the parameter's new value, then those of the buffers that change.

They serve IR values in a trace, and bare arrays in eager mode, where wrapping each step would cost more than taking it.
"""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array

Data = TypeVar("Data", Value, Array)


def _sqrt(x: Data) -> Data:
    return ops.sqrt(x) if isinstance(x, Value) else np.sqrt(x)


def _maximum(x: Data, y: Data) -> Data:
    return ops.maximum(x, y) if isinstance(x, Value) else np.maximum(x, y)


def _one_unless(holds: Data, x: Data) -> Data:
    return ops.where(holds, x, ops.like(x, 1)) if isinstance(x, Value) else np.where(holds, x, 1)


def _norm(x: Data) -> Data:
    return _sqrt(ops.reduce_sum(x * x) if isinstance(x, Value) else np.asarray(np.sum(x * x)))


def _only(x: Data) -> Data:
    """The element of a buffer that has one."""
    return ops.reshape(x, ()) if isinstance(x, Value) else x.reshape(())


def sgd(value: Data, grad: Data, buffers: list[Data], step: Data) -> list[Data]:
    return [value - step * grad]


def momentum(value: Data, grad: Data, buffers: list[Data], step: Data, keep: Data) -> list[Data]:
    velocity = buffers[0] * keep + grad
    return [value - step * velocity, velocity]


def nesterov(value: Data, grad: Data, buffers: list[Data], step: Data, keep: Data) -> list[Data]:
    velocity = buffers[0] * keep + grad
    return [value - step * (grad + velocity * keep), velocity]


def rms_prop(value: Data, grad: Data, buffers: list[Data], *numbers: Data, centered: bool) -> list[Data]:
    step, old, new, floor, keep = numbers
    square = buffers[1] * old + grad * grad * new
    mean = [buffers[2] * old + grad * new] if centered else []
    spread = square - mean[0] * mean[0] if centered else square
    velocity = buffers[0] * keep + step * grad / _sqrt(spread + floor)
    return [value - velocity, velocity, square] + mean


def adam(value: Data, grad: Data, buffers: list[Data], *numbers: Data) -> list[Data]:
    """The bias corrections are in `step` and `floor`. A third buffer is AMSGrad's, and a last number AdamW's."""
    step, floor, old1, new1, old2, new2, *shrink = numbers
    mean = buffers[0] * old1 + grad * new1
    square = buffers[1] * old2 + grad * grad * new2
    peak = [_maximum(square, buffers[2])] if len(buffers) > 2 else []
    change = mean / (_sqrt(peak[0] if peak else square) + floor) * step
    return [(value * shrink[0] if shrink else value) - change, mean, square] + peak


def adagrad(value: Data, grad: Data, buffers: list[Data], step: Data, floor: Data) -> list[Data]:
    square = buffers[0] + grad * grad
    return [value - step * grad / (_sqrt(square) + floor), square]


def adadelta(value: Data, grad: Data, buffers: list[Data], step: Data, keep: Data, floor: Data) -> list[Data]:
    square = buffers[0] * keep + grad * grad * (1 - keep)
    change = _sqrt((buffers[1] + floor) / (square + floor)) * grad
    return [value - step * change, square, buffers[1] * keep + change * change * (1 - keep)]


def adamax(
    value: Data, grad: Data, buffers: list[Data], step: Data, keep1: Data, keep2: Data, floor: Data
) -> list[Data]:
    mean, peak = buffers[0] * keep1 + grad * (1 - keep1), _maximum(_maximum(grad, -grad), buffers[1] * keep2 + floor)
    return [value - step / (1 - _only(buffers[2])) * mean / peak, mean, peak, buffers[2] * keep1]


def radam(
    value: Data, grad: Data, buffers: list[Data], step: Data, keep1: Data, keep2: Data, floor: Data
) -> list[Data]:
    """As in Paddle's files, the powers of the betas and `t * beta2 ** t / (1 - beta2 ** t)` are kept per element."""
    power1, power2 = buffers[0] * keep1, buffers[1] * keep2
    lag = (buffers[2] * (keep2 - power2) + power2) / (1 - power2)
    mean, square = buffers[3] * keep1 + grad * (1 - keep1), buffers[4] * keep2 + grad * grad * (1 - keep2)
    limit = 2 / (1 - keep2) - 1
    length = limit - 2 * lag  # of the simple average that v resembles
    damping = _sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
    scale = _one_unless(length > 5, damping * _sqrt(1 - power2) / (_sqrt(square) + floor))
    return [value - step * scale * mean / (1 - power1), power1, power2, lag, mean, square]


def lamb(value: Data, grad: Data, buffers: list[Data], *numbers: Data) -> list[Data]:
    step, keep1, keep2, floor, decay, always_adapts = numbers
    mean, square = buffers[0] * keep1 + grad * (1 - keep1), buffers[1] * keep2 + grad * grad * (1 - keep2)
    change = mean / (1 - _only(buffers[2])) / (_sqrt(square / (1 - _only(buffers[3]))) + floor) + value * decay
    size, length = _norm(value), _norm(change)
    trust = _one_unless((size > 0) & (length > 0) & (decay + always_adapts > 0), size / length)
    return [value - step * trust * change, mean, square, buffers[2] * keep1, buffers[3] * keep2]
