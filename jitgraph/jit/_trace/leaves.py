"""Tensors that `stop_gradient = False` makes leaves through one name, while another name or a list holds them too.

Each trip of a sampler or an integrator does that to what the trip before has put into its history. The other holders
are then stale (see `aliases`): the trace has them as needing no gradient. So the program lists the codes of the tensors
that it makes leaves, and what is computed from a stale tensor needs a gradient if that tensor's code is listed.
"""

from __future__ import annotations

import numpy as np

from jitgraph._core import gradients
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import grad_mode
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.ops.cond import cond
from jitgraph.ir.types import BOOL, INT64
from jitgraph.jit._trace.aliases import Write
from jitgraph.jit._trace.paths import Paths
from jitgraph.jit._trace.sweeps import Sweeps
from jitgraph.jit._trace.tensors import Tensors


class Leaves:
    def __init__(self, tensors: Tensors, paths: Paths, sweeps: Sweeps) -> None:
        self._tensors, self._paths, self._sweeps = tensors, paths, sweeps
        # As fields, branches and loops carry them. They are kept only where paths are tracked.
        self.made = self.undone = Value(np.zeros(0, INT64))
        tensors.adopt(self)

    def note(self, tensor: Tensor, is_made: bool) -> None:
        if self._paths.are_tracked:
            field = self._tensors.field(self, "made" if is_made else "undone")
            field.write(ops.concat([field.read(), self._paths.every_code(tensor)], 0))

    def as_seen(self, value: Value, codes: Value | None, write: Write) -> Value:
        """`value`, which holds the data of the stale tensors with these `codes`, needing a gradient if one does."""
        flag = None if codes is None else self._holds_one(codes) | self._paths.flag(value)
        leaf = wrap(ops.zeros_like(value.type.with_shape(())))
        gradients.set_requires_grad(leaf, True)
        if self._sweeps.loops or not write.is_in_loop:  # the real leaf may still be in use
            self._sweeps.false_leaves[value_of(leaf)] = write
        with grad_mode(True):  # a leaf is one under `no_grad` too
            seen = value - value_of(leaf)
        self._sweeps.stale_reads[seen] = write
        if seen.requires_grad:
            self._paths.merged(seen, False, flag)
        return seen

    def _holds_one(self, codes: Value) -> Value:
        def among(some: Value) -> Value:
            made, undone = (ops.equal(ops.unsqueeze(some, 1), listed) for listed in (self.made, self.undone))
            return _count(_count(made) > _count(undone)) > 0

        # Nearly always the first is a leaf, or none is left, which spares comparing every pair.
        is_first = among(ops.slice_axis(codes, 0, 0, dims.minimum(codes.shape[0], 1)))
        is_any = ops.dim_value(self.made.shape[0]) > ops.dim_value(self.undone.shape[0])
        (is_other,) = cond(is_any & ~is_first, lambda: [among(codes)], lambda: [scalar(False, BOOL)])
        return is_first | is_other


def _count(flags: Value) -> Value:
    return ops.reduce_sum(ops.cast(flags, INT64), flags.rank - 1)
