"""Following one axis through a graph, by each op's `axis_groups`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import AxisGroup, Op
from jitgraph.ir.ops.regions import RegionOp
from jitgraph.ir.ops.shape import Reshape

MIXED = -1
# The axis of a value along which the rows lie, one after another; or MIXED; or None if it does not depend on them.
RowAxis: TypeAlias = int | None


class Rows:
    """Finds where `count` rows stay apart: each part of a value depends, differentiably, on one row at most."""

    def __init__(self, count: Dim) -> None:
        self.count = count

    def through(self, node: Node, outputs: Sequence[Value], axes: Sequence[RowAxis]) -> list[RowAxis]:
        """Where the rows lie in the `outputs` of `node`, given where they do in its operands."""
        op = node.op
        if node.frozen or not op.differentiable or all(axis is None for axis in axes):
            return [None] * len(outputs)
        if isinstance(op, RegionOp):
            found = self._through_regions(op, axes)
            return [found[value.index] for value in outputs]
        axis = MIXED if MIXED in axes else self._through_op(op, node.inputs, axes)
        return [axis if value.dtype.kind in "fc" else None for value in outputs]

    def within(self, region: Region, axes: Sequence[RowAxis]) -> dict[Value, RowAxis]:
        found = dict(zip(region.params, axes))
        for node in region.nodes:
            found.update(zip(node.outputs, self.through(node, node.outputs, [found[x] for x in node.inputs])))
        return found

    def _through_op(self, op: Op, inputs: Sequence[Value], axes: Sequence[RowAxis]) -> int:
        if isinstance(op, Reshape):  # it may join the rows' axis with later ones, and split it again
            before = dims.product(inputs[0].shape[: axes[0]])
            for axis, size in enumerate(op.shape):
                if dims.product(op.shape[:axis]) == before and size % self.count == 0:
                    return axis
            return MIXED
        for result, operands in op.axis_groups(*[x.type for x in inputs]):
            if result is not None and all(axis in (None, wanted) for axis, wanted in zip(axes, operands)):
                return result
        return MIXED

    def _through_regions(self, op: RegionOp, axes: Sequence[RowAxis]) -> list[RowAxis]:
        given = list(axes[op.first_operand :])
        for index in range(op.carries, op.carries + op.scanned):
            given[index] = _shifted(given[index], -1)
        while True:
            found = [(self.within(region, [None] * op.first_param + given), region) for region in op.regions]
            results = [_joined(*ends) for ends in zip(*([axes[x] for x in r.results] for axes, r in found))]
            carried = list(map(_joined, given[: op.carries], results))
            if carried == given[: op.carries]:
                stacked = [_shifted(axis, op.first_result) for axis in results[op.carries :]]
                return [*[None] * op.first_result, *carried, *stacked]
            given[: op.carries] = carried


def _shifted(axis: RowAxis, by: int) -> RowAxis:
    return axis if axis is None or axis == MIXED else axis + by


def _joined(*axes: RowAxis) -> RowAxis:
    found = set(axes) - {None}
    return MIXED if len(found) > 1 else next(iter(found), None)


def region_axis_groups(region: Region) -> list[AxisGroup]:
    """The axis groups of the function of one result that `region` computes, as far as derivatives can tell."""
    groups: dict[int, list[int | None]] = {}
    for index, param in enumerate(region.params):
        for axis, size in enumerate(param.shape):
            axes = [axis if other is param else None for other in region.params]
            result = None if size in (0, 1) else Rows(size).within(region, axes)[region.results[0]]
            if result is not None and result != MIXED and region.results[0].shape[result] == size:
                groups.setdefault(result, [None] * len(axes))[index] = axis
    return [AxisGroup(result, tuple(operands)) for result, operands in groups.items()]
