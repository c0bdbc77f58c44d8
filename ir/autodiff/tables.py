"""Finds the large tensors that a region only reads and writes a few rows of.

A gradient must not pay for the whole of such a table on each trip of a loop: it keeps the rows that were read rather
than the table, and adds to the table's gradient in place.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from jitgraph.ir import dims
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops.regions import RegionOp

_FEWEST_BYTES = 1024
_FEWEST_PARTS = 4  # a row is at most this fraction of its table


@dataclass
class Uses:
    """What one region does with a table."""

    versions: set[Value] = field(default_factory=set)  # the table, views of it, and what writes make of it
    rows: list[Value] = field(default_factory=list)  # the small parts that something is computed from
    inner: dict[Node, list[Uses]] = field(default_factory=dict)  # for each region of the nodes that it is passed to

    @property
    def is_read(self) -> bool:
        return bool(self.rows) or any(uses.is_read for regions in self.inner.values() for uses in regions)


def is_large(value: Value) -> bool:
    """Whether copying it on each trip of a loop may matter."""
    return not isinstance(size := value.type.size, int) or size * value.dtype.itemsize >= _FEWEST_BYTES


def is_row(part: Value, table: Value) -> bool:
    return _FEWEST_PARTS * dims.estimate(part.type.size) <= dims.estimate(table.type.size)


def table_uses(region: Region, param: Value) -> Uses | None:
    """None if `param` is small, or if something is computed from much of it."""
    return _uses(region, [param], param) if is_large(param) else None


def _uses(region: Region, params: Iterable[Value], table: Value) -> Uses | None:
    uses, parts = Uses(set(params)), set[Value]()
    for node in region.nodes:
        op, whole = node.op, [x in uses.versions for x in node.inputs]
        source = node.inputs[0] if (op.is_view or op.reads_part) and _shrinks(node) else None
        uses.rows += [x for x in node.inputs if x in parts and x is not source]
        if source in parts:
            parts.add(node.outputs[0])
        elif not any(whole):
            continue
        elif isinstance(op, RegionOp):
            if not _pass_on(op, node, whole, uses, table):
                return None
        elif source is not None and not any(whole[1:]):
            (parts if is_row(node.outputs[0], table) else uses.versions).add(node.outputs[0])
        elif op.is_linear and (op.is_elementwise or op.writes_part):
            uses.versions.add(node.outputs[0])
        else:
            return None
    uses.rows += [x for x in region.results if x in parts]
    return uses


def _shrinks(node: Node) -> bool:
    is_window = node.op.is_view and node.op.reads_part
    return is_window or dims.estimate(node.outputs[0].type.size) <= dims.estimate(node.inputs[0].type.size)


def _pass_on(op: RegionOp, node: Node, whole: Sequence[bool], uses: Uses, table: Value) -> bool:
    given = whole[op.first_operand :]
    if any(given[op.carries : op.carries + op.scanned]):
        return False
    for region in op.regions:
        inner = _uses(region, (x for x, flag in zip(region.params[op.first_param :], given) if flag), table)
        if inner is None:
            return False
        uses.inner.setdefault(node, []).append(inner)
        uses.versions.update(
            out for out, x in zip(node.outputs[op.first_result :], region.results) if x in inner.versions
        )
    return True
