"""Following one axis through a graph, by each op's `axis_groups`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim, Shape
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import AxisGroup, Op
from jitgraph.ir.ops.regions import RegionOp
from jitgraph.ir.ops.shape import Reshape


class Place(NamedTuple):
    """Where the rows lie in a value. A reshape may join their axis with others, so a row can be several positions."""

    axis: int
    stride: Dim = 1  # position p of the axis belongs to row `p // stride % count`


MIXED = Place(-1)
RowPlace: TypeAlias = Place | None  # None for a value that does not depend on the rows


class Rows:
    """Finds where `count` rows stay apart: each part of a value depends, differentiably, on one row at most.

    With `by_value`, any dependence counts.
    """

    def __init__(self, count: Dim, by_value: bool = False) -> None:
        self.count, self._by_value = count, by_value

    def through(self, node: Node, places: Sequence[RowPlace], outputs: Sequence[Value] = ()) -> list[RowPlace]:
        """Where the rows lie in the `outputs` of `node`, by default all, given where they do in its operands."""
        op, outputs = node.op, outputs or node.outputs
        if ((node.frozen or not op.differentiable) and not self._by_value) or all(place is None for place in places):
            return [None] * len(outputs)
        if isinstance(op, RegionOp):
            found = self._through_regions(op, places)
            return [found[value.index] for value in outputs]
        place = MIXED if MIXED in places else self._through_op(op, node.inputs, places)
        return [place if self._by_value or value.dtype.kind in "fc" else None for value in outputs]

    def within(self, region: Region, places: Sequence[RowPlace]) -> dict[Value, RowPlace]:
        found = dict(zip(region.params, places))
        for node in region.nodes:
            found.update(zip(node.outputs, self.through(node, [found.get(x) for x in node.inputs])))
        return found

    def _through_op(self, op: Op, inputs: Sequence[Value], places: Sequence[RowPlace]) -> Place:
        first, *others = filter(None, places)
        if isinstance(op, Reshape):
            return self._reshaped(first, inputs[0].shape, op.shape)
        if all(place.stride == first.stride for place in others):
            for result, operands in op.axis_groups(*[x.type for x in inputs]):
                if result is not None and all(not at or at.axis == axis for at, axis in zip(places, operands)):
                    return Place(result, first.stride)
        return MIXED

    def _reshaped(self, place: Place, old: Shape, new: Shape) -> Place:
        stride = place.stride * dims.product(old[place.axis + 1 :])
        for axis, size in enumerate(new):
            within = dims.floordiv(stride, after := dims.product(new[axis + 1 :]))
            if within * after == stride != 0 != self.count and size % (within * self.count) == 0:
                return Place(axis, within)
        return MIXED

    def _through_regions(self, op: RegionOp, places: Sequence[RowPlace]) -> list[RowPlace]:
        given = list(places[op.first_operand :])
        for index in range(op.carries, op.carries + op.scanned):
            given[index] = _shifted(given[index], -1)
        while True:
            found = [(self.within(region, [None] * op.first_param + given), region) for region in op.regions]
            results = [_joined(*ends) for ends in zip(*([places[x] for x in r.results] for places, r in found))]
            carried = list(map(_joined, given[: op.carries], results))
            if carried == given[: op.carries]:
                stacked = [_shifted(place, op.first_result) for place in results[op.carries :]]
                return [*[None] * op.first_result, *carried, *stacked]
            given[: op.carries] = carried


def _shifted(place: RowPlace, by: int) -> RowPlace:
    if place is None or place == MIXED:
        return place
    return Place(place.axis + by, place.stride) if place.axis + by >= 0 else MIXED


def _joined(*places: RowPlace) -> RowPlace:
    found = set(places) - {None}
    return MIXED if len(found) > 1 else next(iter(found), None)


def own_axis(place: RowPlace, value: Value, count: Dim) -> int | None:
    """The axis of `value` that counts the rows and nothing else, if there is one."""
    return place.axis if place and place != MIXED and value.shape[place.axis] == count else None


def region_axis_groups(region: Region) -> list[AxisGroup]:
    """The axis groups of the function of one result that `region` computes."""
    groups: dict[int, list[int | None]] = {}
    (out,) = region.results
    for index, param in enumerate(region.params):
        for axis, size in enumerate(param.shape):
            places = [Place(axis) if other is param else None for other in region.params]
            if (
                size not in (0, 1)
                and (result := own_axis(Rows(size, by_value=True).within(region, places)[out], out, size)) is not None
            ):
                groups.setdefault(result, [None] * len(places))[index] = axis
    return [AxisGroup(result, tuple(operands)) for result, operands in groups.items()]
