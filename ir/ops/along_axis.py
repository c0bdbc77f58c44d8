"""Indexing with one index per element, as a gather from the flattened operand."""

from __future__ import annotations

from jitgraph.ir import dims
from jitgraph.ir.dims import Shape
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.indexing import Gather
from jitgraph.ir.ops.shape import positions, reshape
from jitgraph.ir.ops.source import dim_value


def flat_positions(shape: Shape, index: Value, axis: int) -> Value:
    """The row-major position in `shape` of each element of `index`, once its place along `axis` is its value."""
    total = index
    if (stride := dims.product(shape[axis + 1 :])) != 1:
        total = index * dim_value(stride)
    for other, size in enumerate(index.shape):
        if other != axis and size != 1:
            total = total + positions(index.shape, other) * dim_value(dims.product(shape[other + 1 :]))
    return total


def take_along(x: Value, index: Value, axis: int) -> Value:
    """`np.take_along_axis` without broadcasting, for int64 indices that are in range."""
    return Gather(0)(reshape(x, [x.type.size]), flat_positions(x.shape, index, axis))
