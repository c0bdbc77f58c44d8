"""The geometry that convolution and pooling share: a window sliding over the axes after the first two."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim, Shape
from jitgraph.ir.types import Array, ShapeError, TensorType

Padding: TypeAlias = tuple[tuple[Dim, Dim], ...]  # before and after each axis


@dataclass(frozen=True)
class Sliding:
    """Along each axis, tap t of window i lies at `i * stride + t * dilation - padding before`."""

    strides: tuple[int, ...]
    padding: Padding
    dilations: tuple[int, ...]

    def validate(self, op: str, *types: TensorType) -> None:
        rank = len(self.strides)
        if not 0 < rank == len(self.padding) == len(self.dilations) or any(x.rank != rank + 2 for x in types):
            raise ShapeError(f"{op}: a window over {rank} axes does not fit {' and '.join(map(str, types))}")
        negative = any(dims.at_most(size, -1) for pair in self.padding for size in pair)
        if negative or min(*self.strides, *self.dilations) < 1:
            raise ShapeError(f"{op}: strides and dilations must be positive, and padding must not be negative")

    def spans(self, kernel: Sequence[Dim]) -> Shape:
        """How far a window reaches along each axis."""
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(kernel, self.dilations))

    def padded(self, sizes: Sequence[Dim]) -> Shape:
        return tuple(before + size + after for size, (before, after) in zip(sizes, self.padding))

    def counts(self, sizes: Sequence[Dim], kernel: Sequence[Dim]) -> Shape:
        """How many windows fit along each axis."""
        axes = zip(self.padded(sizes), self.spans(kernel), self.strides)
        return tuple(dims.maximum((size - span) // stride + 1, 0) for size, span, stride in axes)

    def interior(self, sizes: Sequence[int]) -> Any:
        """The index of an image within its padded form."""
        return (..., *[slice(before, before + size) for size, (before, _) in zip(sizes, self.padding)])

    def taps(self, kernel: Sequence[int], counts: Sequence[int]) -> Iterator[Any]:
        """For each tap in row-major order, the index of what it reads of the padded image."""
        axes = [
            [slice(tap * dilation, tap * dilation + count * stride, stride) for tap in range(size)]
            for size, count, stride, dilation in zip(kernel, counts, self.strides, self.dilations)
        ]
        return itertools.product([...], *axes)

    def pad(self, x: Array, fill: float) -> Array:
        """`x` within its padding, in the same memory order."""
        shape: Any = (*x.shape[:2], *self.padded(x.shape[2:]))
        if shape == x.shape:
            return x
        out = np.full_like(x, fill, shape=shape)
        out[self.interior(x.shape[2:])] = x
        return out
