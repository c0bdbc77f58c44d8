"""Which positions along each axis of a value are read, and which may hold something other than zero.

A set of positions is the bits of an int, so -1 is all of them. A value's sets, one for each axis, span a box that
holds every element in question, and maybe more.
"""

from __future__ import annotations

import itertools
import operator
import re
from typing import TypeAlias

from jitgraph.ir import ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.types import INEXACT
from jitgraph.passes.rules.constants import number_of

ALL = -1
Box: TypeAlias = list[int]
_Link: TypeAlias = tuple[int, int, int]  # an operand's axis, the result's axis that it becomes, and how far it moves


def runs(positions: int, size: int) -> list[range]:
    """The stretches of consecutive positions below `size`."""
    return [range(*found.span()) for found in re.finditer("1+", f"{_below(positions, size):b}"[::-1])]


def _below(positions: int, size: Dim) -> int:
    return positions & ((1 << size) - 1) if isinstance(size, int) else positions


def _moved(positions: int, size: Dim, shift: int) -> int:
    return _below(positions, size) << shift if shift >= 0 else _below(positions, size) >> -shift


def _links(node: Node) -> list[list[_Link]]:
    """For each operand, the axes whose positions keep their order and spacing in the result."""
    op, types = node.op, [x.type for x in node.inputs]
    if op.may_raise or op.has_effect or op.regions or len(node.outputs) != 1:
        return [[] for _ in types]
    if isinstance(op, ops.Window):
        sign, axes = -1 if isinstance(op, ops.Slice) else 1, enumerate(zip(op.starts, op.steps))
        window = [(axis, axis, sign * start) for axis, (start, step) in axes if isinstance(start, int) and step == 1]
        return [*[[(axis, axis, 0) for axis in range(types[0].rank)]] * (len(types) - 1), window]
    groups = [(result, axes) for result, axes in op.axis_groups(*types) if result is not None]
    links = [[(own, result, 0) for result, axes in groups if (own := axes[k]) is not None] for k in range(len(types))]
    if isinstance(op, ops.Concat):
        for found, offset in zip(links, itertools.accumulate([0, *(x.shape[op.axis] for x in types)])):
            found += [(op.axis, op.axis, offset)] if isinstance(offset, int) else []
    return links


def positions_read(region: Region) -> dict[Value, Box]:
    """For `region` and those inside it. Changing an element outside its value's box changes no result."""
    read = {x: [ALL] * x.rank for x in region.results}
    for node in reversed(region.nodes):
        for inner in node.op.regions:
            read |= positions_read(inner)
        for out in node.outputs:
            read.setdefault(out, [ALL] * out.rank)
        for x, links in zip(node.inputs, _links(node)):
            box = [ALL] * x.rank
            for own, axis, shift in links:
                box[own] = _moved(read[node.outputs[0]][axis], node.outputs[0].shape[axis], -shift)
            read[x] = list(map(operator.or_, box, read.get(x, box)))
    return read


def positions_filled(program: Region) -> dict[Value, Box]:
    """The boxes outside which values are zero. A value that is left out may be filled anywhere."""
    filled: dict[Value, Box] = {}
    for node in program.walk():
        if not node.op.is_linear or len(node.outputs) != 1 or node.outputs[0].dtype.kind not in INEXACT:
            continue
        (out,) = node.outputs
        filled[out] = [0] * out.rank
        for x, links in zip(node.inputs, _links(node)):
            is_index = x.dtype.kind not in INEXACT and len(node.inputs) > 1
            if not is_index and number_of(x) != 0:
                box = [ALL] * out.rank
                for own, axis, shift in links:
                    box[axis] = _moved(filled[x][own] if x in filled else ALL, x.shape[own], shift)
                filled[out] = list(map(operator.or_, box, filled[out]))
    return filled
