"""Copy a loop's weights once, before it starts, into the layout in which its products read them fastest."""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph.codegen.schedule.buffers import Factor
from jitgraph.codegen.schedule.dataflow import View
from jitgraph.codegen.schedule.writer import BlockWriter
from jitgraph.ir import dims
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import MatMul
from jitgraph.ir.ops.loop import Loop
from jitgraph.passes.machine import Machine

_MOST_UNTRANSPOSED = 1 << 20  # elements
_MOST_PACKED_BYTES = 64 << 20
_FEWEST_TRIPS = 32  # to repay the copy


def packed_captures(w: BlockWriter, op: Loop, captures: Sequence[View], machine: Machine) -> list[View]:
    params, users = op.split(op.body.params[1:])[2], op.body.uses()

    def rows_of_products(param: Value) -> list[dims.Dim | None]:
        """For each use, how many rows are multiplied by it; None for another kind of use."""
        return [
            node.inputs[0].shape[-2] if node and isinstance(node.op, MatMul) and node.inputs[0] is not param else None
            for node in users.get(param, [None])
        ]

    # With one row, each weight is used once a trip, so it is the speed of reading it that counts.
    widths = {x: _panel_width(view, machine) for x, view in zip(params, captures) if set(rows_of_products(x)) == {1}}
    size = sum(dims.estimate(x.type.size) * x.dtype.itemsize for x, width in widths.items() if width)
    is_long = isinstance(op.length, int) and op.length >= _FEWEST_TRIPS
    if not (is_long and 2 * machine.l2_bytes * machine.threads < size <= _MOST_PACKED_BYTES):
        widths = {}

    def packed(param: Value, view: View) -> View:
        if width := widths.get(param):
            return _in_panels(w, view, width)
        return _untransposed(w, view) if set(rows_of_products(param)) - {1, None} else view

    return list(map(packed, params, captures))


def _panel_width(weight: View, machine: Machine) -> int | None:
    """As wide as a tile can be, if the threads then get equal shares."""
    if len(weight.axes) != 2 or not (weight.is_whole and weight.type.is_static) or weight.buffer.dtype.itemsize < 4:
        return None
    columns, widest = (
        dims.estimate(weight.shape[1]),
        machine.vector_registers // 2 * machine.lanes(weight.buffer.dtype.itemsize),
    )
    if weight.is_empty or columns % (widest // 2):
        return None
    return widest // 2 if columns % (widest * machine.threads) else widest


def _in_panels(w: BlockWriter, weight: View, width: int) -> View:
    """Each panel of columns is one run of memory, and in the arena it lies on huge pages."""
    depth, columns = weight.shape
    cut = weight.reshaped((depth, dims.floordiv(columns, width), width))
    assert cut is not None
    panels, rows, lanes = (packed := w.own(cut.permuted((1, 0, 2)))).axes
    return packed.with_axes((rows, (*panels, *lanes)))


def panels_as_batch(a: View, b: View, out: View) -> tuple[View, View, View] | None:
    """The same product with a matrix of the batch for each panel, if `b` is in panels."""
    match b.axes:
        case (rows, (Factor(count, _) as panels, Factor(width, 1) as lanes)) if len(rows) <= 1:
            if cut := out.reshaped((out.shape[0], count, width)):
                return a.broadcast((count, *a.shape)), b.with_axes(((panels,), rows, (lanes,))), cut.permuted((1, 0, 2))
    return None


def _untransposed(w: BlockWriter, weight: View) -> View:
    """A product would repack a transposed right operand on every trip."""
    is_small = weight.buffer.is_stored and dims.at_most(weight.type.size, _MOST_UNTRANSPOSED)
    return w.own(weight) if is_small and weight.strides[-1] not in (0, 1) else weight
