"""What a tensor that comes out of a branch or loop takes from the path, besides its data.

Eager code holds the very tensor that the path chose, with its own `stop_gradient`. Few functions can tell, so a trace
assumes that this one cannot. If it can, it is traced again, and each such tensor then carries two more values: the
code of the tensor that was chosen, or -1 for a new one, and whether it needs a gradient.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from jitgraph._core.tensor import Tensor
from jitgraph.ir import ops
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.types import BOOL
from jitgraph.jit._trace.speculation import Guess, Speculation

NEW = -1


class Chosen(NamedTuple):
    tensor: Tensor
    candidates: Sequence[Tensor]
    code: Value | None


class Paths:
    def __init__(self, speculation: Speculation) -> None:
        self._speculation = speculation
        self.are_tracked = not speculation.assume(Guess.PATHLESS)
        self.chosen: dict[int, Chosen] = {}
        self._codes: dict[int, tuple[Tensor, int]] = {}
        self._flags: dict[Value, Value | None] = {}  # of the merged values that need a gradient on some paths only
        self._doubts: dict[Value, frozenset[Value]] = {}  # which of those each value stems from; none if it is certain

    def require_tracking(self) -> None:
        if not self.are_tracked:
            self._speculation.fail(Guess.PATHLESS)

    def code_of(self, tensor: Tensor) -> int:
        return self._codes.setdefault(id(tensor), (tensor, len(self._codes)))[1]

    def candidates(self, tensor: Tensor, is_new: bool) -> tuple[Tensor, ...]:
        """The tensors from before the region that `tensor` may be. A new view of one of those counts as old."""
        earlier = self.chosen[id(tensor)].candidates if id(tensor) in self.chosen else ()
        return (*earlier, tensor) if not is_new else tuple(earlier)

    def code(self, tensor: Tensor, is_new: bool) -> Value:
        own = ops.dim_value(NEW if is_new else self.code_of(tensor))
        earlier = self.chosen[id(tensor)].code if id(tensor) in self.chosen else None
        return own if earlier is None else ops.where(earlier < 0, own, earlier)

    def merged(self, value: Value, is_certain: bool, flag: Value | None) -> None:
        """`value` has come out of a region, or into a trip."""
        self._doubts[value] = frozenset() if is_certain else frozenset({value})
        if not is_certain:
            self._flags[value] = flag

    def is_certain(self, value: Value) -> bool:
        return not (self._flags and value.requires_grad and self._doubts_of(value))

    def flag(self, value: Value) -> Value:
        """Whether `value` needs a gradient on the path taken."""
        if self.is_certain(value):
            return scalar(value.requires_grad, BOOL)
        self.require_tracking()
        flags = (self._flags[doubt] for doubt in self._flags if doubt in self._doubts[value])
        return functools.reduce(operator.or_, [scalar(True, BOOL) if flag is None else flag for flag in flags])

    def _doubts_of(self, start: Value) -> frozenset[Value]:
        pending = [start]
        while pending:
            value = pending[-1]
            node = None if value.is_leaf or value in self._doubts else value.node
            sources = [source for source in node.inputs if source.requires_grad] if node else []
            if missing := [source for source in sources if source not in self._doubts]:
                pending += missing
                continue
            doubts = [self._doubts[source] for source in sources]
            self._doubts.setdefault(pending.pop(), frozenset[Value]().union(*doubts) if all(doubts) else frozenset())
        return self._doubts[start]
