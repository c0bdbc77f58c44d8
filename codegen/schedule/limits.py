"""Sizes wrap round in int64, and a kernel would then leave its buffers. These checks raise first, as NumPy does."""

from __future__ import annotations

from collections.abc import Iterator

from jitgraph.codegen.schedule.steps import Fits
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node
from jitgraph.ir.ops.loop import Loop

MAX_BYTES = 1 << 48  # more than any address space holds


class Limits:
    """Finds the sizes of one block that are not yet known to be possible."""

    def __init__(self) -> None:
        self._possible: set[dims.Dim] = set()  # element counts

    def checks(self, node: Node, bound: set[dims.Symbol]) -> Iterator[Fits]:
        """What must come before `node`. A size with a symbol that is not yet `bound` is that of an existing tensor."""
        op = node.op
        if isinstance(op, ops.DimValue | Loop):
            number = op.length if isinstance(op, Loop) else op.size
            if isinstance(number, dims.SymDim) and not dims.as_symbol(number) and number not in self._possible:
                yield Fits(node, (number,), 0)
        if op.regions or isinstance(op, ops.Reshape):  # their own checks cover their results
            return
        self._possible.update(value.type.size for value in node.inputs if value.type.size != 0)
        for out in node.outputs:
            # Even a tensor that fusion never stores must be one that could exist, or its kernel would run for days.
            size, itemsize = out.type.size, out.dtype.itemsize
            is_new = size not in self._possible and dims.symbols(out.shape) <= bound
            if is_new and (dims.bounds(size)[1] * itemsize > MAX_BYTES or size == 0 and any(map(_may_wrap, out.shape))):
                yield Fits(node, out.shape, itemsize)


def _may_wrap(size: dims.Dim) -> bool:
    return dims.as_symbol(size) is None and dims.bounds(size)[1] >= 2**63
