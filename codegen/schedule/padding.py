"""Pad the rows of temporaries, so that each starts on a cache line and a column spreads over the cache sets."""

from __future__ import annotations

from collections.abc import Collection

from jitgraph.codegen.schedule.buffers import Buffer
from jitgraph.codegen.schedule.dataflow import View
from jitgraph.codegen.schedule.views import whole
from jitgraph.ir import ops
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.types import TensorType
from jitgraph.passes.disjoint import DisjointSets
from jitgraph.passes.machine import Machine

_SHORTEST_ROW = 64  # shorter rows do better packed together, as one long vector


def padded_places(region: Region, placed: Collection[Value], machine: Machine) -> dict[Value, View]:
    """Places for the values that a matrix product reads or writes, and for those that kernels compute alongside.

    Values that meet in elementwise ops form a family. One member that must be dense keeps the whole family so.
    """
    families = DisjointSets[Value]()
    dense, multiplied = [*region.params, *region.results, *placed], []
    for node in region.nodes:
        if isinstance(node.op, ops.MatMul):
            multiplied += [*node.inputs, *node.outputs]
        elif _keeps_rows(node):
            families.join([*node.outputs, *filter(_has_rows, node.inputs)])
        elif not isinstance(node.op, ops.Reduce):
            dense += [*node.inputs, *node.outputs]
    chosen = {families[value] for value in multiplied} - {families[value] for value in dense}
    values = [node.outputs[0] for node in region.nodes if isinstance(node.op, ops.MatMul | ops.Elementwise | ops.Cast)]
    return {value: place for value in values if families[value] in chosen and (place := _padded(value.type, machine))}


def _keeps_rows(node: Node) -> bool:
    if isinstance(node.op, ops.Reshape):
        return node.inputs[0].shape[-1:] == node.outputs[0].shape[-1:] or not _has_rows(node.inputs[0])
    return node.op.is_elementwise or node.op.is_view


def _has_rows(value: Value) -> bool:
    return sum(size != 1 for size in value.shape) > 1


def _padded(type: TensorType, machine: Machine) -> View | None:
    width = type.shape[-1] if type.shape else 0
    if not isinstance(width, int) or width < _SHORTEST_ROW or all(size == 1 for size in type.shape[:-1]):
        return None
    line = machine.line_bytes // 4
    stride = -(-width // line) * line
    if stride * type.dtype.itemsize % (machine.page_bytes // 4) == 0:
        stride += line
    if stride == width:
        return None
    buffer = Buffer(type.with_shape((*type.shape[:-1], stride)))
    buffer.used = type.size
    return whole(buffer).window(ops.Window((0,) * type.rank, type.shape, (1,) * type.rank))
