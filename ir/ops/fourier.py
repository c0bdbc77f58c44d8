"""The discrete Fourier transform along one axis."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.op import AxisGroup, LinearOp, Op, Order, aligned_axes
from jitgraph.ir.types import (
    FLOAT16,
    INEXACT,
    Array,
    ShapeError,
    TensorType,
    common_dtype,
    complex_dtype,
    real_dtype,
    replace_axis,
    require_axis,
)

Norm = Literal["backward", "ortho", "forward"]
_OPPOSITE: dict[Norm, Norm] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


@dataclass(frozen=True)
class Fourier(LinearOp):
    """Element k is the sum of `x[j] * exp(-2j * pi * j * k / length)`; the `inverse` has the opposite exponent.

    As in NumPy, `norm` names the direction that divides by `length`. A real operand gives only the half spectrum, the
    first `length // 2 + 1` elements. With `real` the operand is a half spectrum, and the result the sum's real part.
    With `doubled`, the elements of a half spectrum that have a mirror image in the other half count twice.

    A signal that holds an infinity or a NaN gives NaN throughout. Otherwise the method would decide which parts do.
    """

    axis: int
    length: Dim
    inverse: bool = False
    norm: Norm = "backward"
    real: bool = False
    doubled: bool = False
    name = "fourier"
    is_host = is_expensive = True  # `passes/fourier.py` turns most into matrix products

    def infer(self, x: TensorType) -> TensorType:
        require_axis(self.name, self.axis, x)
        is_real, half = common_dtype(self.name, [x], "c" if self.real else INEXACT).kind == "f", self.length // 2 + 1
        if x.dtype == FLOAT16 or (self.doubled and not (is_real or self.real)):
            raise TypeError(f"{self} is not defined for {x.dtype.name} tensors")
        if x.shape[self.axis] != (half if self.real else self.length) or dims.at_most(self.length, 0):
            raise ShapeError(f"fourier: axis {self.axis} of {x} does not fit the length {self.length}")
        dtype = (real_dtype if self.real else complex_dtype)(x.dtype)
        return TensorType(dtype, replace_axis(x.shape, self.axis, half if is_real else self.length))

    @property
    def factor(self) -> float:
        """What `norm` multiplies by."""
        assert isinstance(self.length, int)
        return float(self.length ** (-0.5 if self.norm == "ortho" else -((self.norm == "backward") == self.inverse)))

    def multiplicities(self, positions: Array) -> Any:
        """How often the whole spectrum holds these elements of the half."""
        assert isinstance(self.length, int)
        return np.where((positions == 0) | (2 * positions == self.length), 1, 2)

    def evaluate(self, x: Array) -> Any:
        result = self._transform(x)
        if not (is_finite := np.isfinite(x)).all():
            spoiled = ~is_finite.all(self.axis, keepdims=True)
            np.copyto(result, np.nan if self.real else complex(np.nan, np.nan), where=spoiled)
        return result

    def _transform(self, x: Array) -> Any:
        assert isinstance(self.length, int)
        arguments: Any = self.length, self.axis, self.norm
        if x.dtype.kind == "c" and not self.real:
            return (np.fft.ifft if self.inverse else np.fft.fft)(x, *arguments)
        counts = self.multiplicities(np.arange(self.length // 2 + 1)).astype(real_dtype(x.dtype))
        counts = counts.reshape(-1, *[1] * (x.ndim - self.axis - 1))
        if self.real:
            return (np.fft.irfft if self.inverse else np.fft.hfft)(x if self.doubled else x * (1 / counts), *arguments)
        half = (np.fft.ihfft if self.inverse else np.fft.rfft)(x, *arguments)
        return half * counts if self.doubled else half

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        return Fourier(
            self.axis, self.length, not self.inverse, _OPPOSITE[self.norm], x.dtype.kind == "f", self.doubled
        )(grad)

    def axis_groups(self, x: TensorType) -> Sequence[AxisGroup]:
        return aligned_axes(x.rank, [x], [self.axis])

    def rearranged(self, order: Order, size: Dim = 1) -> Op:
        return dataclasses.replace(self, axis=order.index(self.axis))

    def cost(self, operands: Sequence[TensorType], results: Sequence[TensorType]) -> int:
        return super().cost(operands, results) * math.ceil(math.log(dims.estimate(self.length) + 1, 16))
