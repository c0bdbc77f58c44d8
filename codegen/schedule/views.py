"""Views for new results, and loops that walk several views at once."""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph.codegen.schedule.buffers import Buffer, dense_axes, quotient
from jitgraph.codegen.schedule.dataflow import View
from jitgraph.ir.dims import Dim, Shape, estimate
from jitgraph.ir.types import TensorType


def whole(buffer: Buffer) -> View:
    return View(buffer, 0, dense_axes(buffer.shape))


def fresh(type: TensorType) -> View:
    return whole(Buffer(type))


def fresh_like(type: TensorType, operands: Sequence[View]) -> View:
    """If the operands are all transposed in one way, so is the result, which spares the kernel transposing."""
    if type.rank > 1:
        orders = {found for view in operands if (found := _memory_order(view))}
        if len(orders) == 1 and (order := orders.pop()) != tuple(range(type.rank)):
            stored = fresh(type.with_shape(type.shape[axis] for axis in order))
            return stored.permuted([order.index(axis) for axis in range(type.rank)])
    return fresh(type)


def _memory_order(view: View) -> tuple[int, ...] | None:
    """The axes from the longest stride to the shortest, unless the view repeats elements."""
    if not view.is_strided or any(axis and axis[0].stride == 0 for axis in view.axes):
        return None
    moving = iter(
        sorted((k for k, axis in enumerate(view.axes) if axis), key=lambda k: -abs(estimate(view.axes[k][0].stride)))
    )
    return tuple(next(moving) if axis else k for k, axis in enumerate(view.axes))


def common_loops(views: Sequence[View]) -> Shape | None:
    """The fewest loops over equally shaped views in which each of them has plain strides."""
    loops: list[Dim] = []
    for axes in zip(*(view.axes for view in views)):
        sizes = [factor.size for factor in axes[0]]
        for axis in axes[1:]:
            if len(axis) > 1:
                if (refined := _refine(sizes, [factor.size for factor in axis])) is None:
                    return None
                sizes = refined
        loops += sizes
    return tuple(loops)


def _refine(left: list[Dim], right: list[Dim]) -> list[Dim] | None:
    sizes: list[Dim] = []
    while left and right:
        if quotient(left[-1], right[-1]) is None:
            left, right = right, left
        if (rest := quotient(left.pop(), right[-1])) is None:
            return None
        sizes.insert(0, right.pop())
        if rest != 1:
            left.append(rest)
    return None if left or right else sizes
