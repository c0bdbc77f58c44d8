"""Choose where values should be written, so that whatever assembles or transposes them later has nothing to do."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from jitgraph.codegen.schedule.dataflow import View
from jitgraph.codegen.schedule.padding import padded_places
from jitgraph.codegen.schedule.views import fresh
from jitgraph.ir import dims
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops import Concat, Embed, Permute, Reshape, Window
from jitgraph.ir.types import replace_axis
from jitgraph.passes.machine import Machine


def plan_places(region: Region, given: Mapping[Value, View], machine: Machine) -> dict[Value, View]:
    """Wishes only: a value that cannot be written at its place is copied there by the op that wanted it."""
    places = dict(given)
    for node in reversed(region.nodes):
        if not isinstance(node.op, Reshape | Permute | Concat | Embed):
            continue
        (out,), source = node.outputs, node.inputs[0]
        if isinstance(node.op, Permute):
            if out in places:
                places.setdefault(source, places[out].permuted([node.op.perm.index(k) for k in range(out.rank)]))
        elif isinstance(node.op, Reshape):
            if out not in places and _would_scramble(node):
                places[out] = fresh(out.type)
            if out in places and out.type.size == source.type.size and (place := places[out].reshaped(source.shape)):
                places.setdefault(source, place)
        elif windows := covering_windows(node):
            # A size that a later check would reject must not decide where an earlier value goes.
            if all(dims.at_most(0, size) for window in windows for size in window.sizes):
                whole = places.setdefault(out, fresh(out.type))
                for part, window in zip(node.inputs, windows):
                    if (place := whole.window(window)) and not _is_sparse(place):
                        places.setdefault(part, place)
    return places | padded_places(region, places, machine)


def _would_scramble(reshape: Node) -> bool:
    """Whether it joins axes that a permutation has just put side by side."""
    source = reshape.inputs[0].node
    if source is None or not isinstance(source.op, Permute):
        return False
    view = fresh(source.inputs[0].type).permuted(source.op.perm).reshaped(reshape.outputs[0].shape)
    return view is None or not view.is_strided


def _is_sparse(place: View) -> bool:
    """A value with no contiguous axis is slow to write, and again for everything else that reads it."""
    return any(place.axes) and 1 not in place.strides


def covering_windows(node: Node) -> list[Window]:
    """Windows that cover the result exactly: one for each operand, then any that hold zeros. May be none."""
    shape = node.outputs[0].shape

    def along(axis: int, starts: Sequence[dims.Dim], sizes: Sequence[dims.Dim]) -> list[Window]:
        origin, steps = (0,) * len(shape), (1,) * len(shape)
        spans = zip(starts, sizes)
        return [Window(replace_axis(origin, axis, at), replace_axis(shape, axis, size), steps) for at, size in spans]

    op = node.op
    if isinstance(op, Concat):
        sizes = [part.shape[op.axis] for part in node.inputs]
        return along(op.axis, list(itertools.accumulate([0, *sizes])), sizes)
    assert isinstance(op, Embed)
    padded = [axis for axis in range(len(shape)) if op.sizes[axis] != shape[axis] or op.starts[axis] != 0]
    if len(padded) != 1 or set(op.steps) != {1}:
        return []
    (axis,) = padded
    start, size = op.starts[axis], op.sizes[axis]
    if not (dims.at_most(0, start) and dims.at_most(start + size, shape[axis])):
        return []
    return along(axis, [start, 0, start + size], [size, start, shape[axis] - start - size])
