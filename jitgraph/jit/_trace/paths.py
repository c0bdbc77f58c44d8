"""What an object that comes out of a branch or loop takes from the path, besides its content.

Eager code holds the very tensor or list that the path chose, and a tensor has its own `stop_gradient`. Few functions
can tell, so a trace assumes that this one cannot. If it can, it is traced again. Each such object then carries a code,
which is the same for two that are one, and a tensor also whether it needs a gradient.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from jitgraph._core.storage import root_of
from jitgraph._core.tensor import Tensor
from jitgraph.ir import ops
from jitgraph.ir.builder import Builder, context
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.types import BOOL
from jitgraph.jit._errors import Deopt, user_line
from jitgraph.jit._trace.speculation import Guess, Speculation

NEW = -1
"""The code of an object that is no other. Tensors from outside all regions have higher ones, and the rest lower."""

_MIX = 0x61C8864680B583EB  # 2**64 over the golden ratio squared: its small multiples lie far apart


class Chosen(NamedTuple):
    tensor: Tensor
    candidates: Sequence[Tensor]
    code: Value | None


def _expect_apart(differ: Value, reason: str) -> None:
    ops.check(differ, Deopt, f"{reason} a tensor that a condition or loop chose among others\n{user_line()}")


class Paths:
    def __init__(self, speculation: Speculation) -> None:
        self._speculation = speculation
        self.are_tracked = not speculation.assume(Guess.PATHLESS)
        self.chosen: dict[int, Chosen] = {}
        self.trips: dict[Builder, Value] = {}  # the index of each loop's body
        self.containers: dict[int, tuple[object, Value]] = {}  # the codes of those that have come out of regions
        self.fixed: dict[int, tuple[object, int]] = {}  # the codes of those that exist once in a call, and went in
        self.repeated: set[int] = set()  # the objects that are in one list twice
        self.half_leaves: set[Value] = set()
        self.bodies: dict[int, tuple[object, Value]] = {}  # for what a loop makes on each trip, the index of that loop
        self._births: dict[int, tuple[object, list[Value]]] = {}
        self._codes: dict[int, tuple[object, int]] = {}
        self._flags: dict[Value, Value | None] = {}  # of the merged values that need a gradient on some paths only
        self._doubts: dict[Value, frozenset[Value]] = {}  # which of those each value stems from; none if it is certain

    def require_tracking(self) -> None:
        if not self.are_tracked:
            self._speculation.fail(Guess.PATHLESS)

    def code_of(self, value: object) -> int:
        return self._codes.setdefault(id(value), (value, len(self._codes)))[1]

    def note_birth(self, value: object) -> None:
        is_in_region = context.builder is not None and context.builder.parent is not None
        if self.trips and (trips := self._open_trips()):
            self.bodies.setdefault(id(value), (value, trips[0]))
        if self.are_tracked and (is_in_region or not isinstance(value, Tensor)):
            self._births.setdefault(id(value), (value, self._open_trips()))

    def _open_trips(self) -> list[Value]:
        builder, indices = context.builder, []
        while builder is not None:
            indices += [self.trips[builder]] if builder in self.trips else []
            builder = builder.parent
        return indices

    def is_older_than_trip(self, value: object) -> bool:
        """Whether a loop is open that does not make `value` on each trip."""
        trips = self._open_trips()
        return bool(trips) and self.bodies.get(id(value), (None, None))[1] is not trips[0]

    def _serial(self, value: object, trips: Sequence[Value]) -> Value:
        """Tells apart the objects that one object of the trace stands for on different trips."""
        serial = ops.dim_value(NEW - 1 - self.code_of(value))
        for index in trips:
            serial = (serial * _MIX + index) | ops.dim_value(-(2**63))
        return serial

    def container_code(self, container: object, is_outside: bool) -> Value:
        if id(container) in self.containers:
            return self.containers[id(container)][1]
        trips = [] if is_outside else self._births.get(id(container), (None, self._open_trips()))[1]
        if not trips:
            self.fixed[id(container)] = container, NEW - 1 - self.code_of(container)
        return self._serial(container, trips)

    def tuple_code(self, items: tuple[object, ...], is_outside: bool) -> Value:
        """Only those from outside are told apart, since a trace does not see when a tuple is made."""
        if is_outside or id(items) not in self.containers:
            return ops.dim_value(self.code_of(items) if is_outside else NEW)
        return self.containers[id(items)][1]

    def may_be(self, value: object) -> Sequence[Tensor]:
        """The earlier tensors that `value` stands for on some paths. Their classes and attributes stay with them."""
        return self.chosen[id(value)].candidates if id(value) in self.chosen else ()

    def rule_out(self, tensor: object, candidate: Tensor, reason: str) -> None:
        """The trace goes on as if `tensor` were not `candidate`. A call on which it is runs eagerly."""
        self.require_tracking()
        code = self.chosen[id(tensor)].code
        assert code is not None
        _expect_apart(ops.not_equal(code, self.code(candidate)), reason)

    def rule_out_one(self, first: Tensor, second: Tensor, reason: str) -> None:
        """Likewise, as if two tensors that have come out of regions were not one."""
        self.require_tracking()
        codes, others = ops.unsqueeze(self.every_code(first), 1), self.every_code(second)
        _expect_apart(ops.reduce_all(ops.not_equal(codes, others) | ops.equal(codes, ops.dim_value(NEW))), reason)

    def code(self, tensor: Tensor) -> Value:
        earlier = self.chosen[id(tensor)].code if id(tensor) in self.chosen else None
        if id(root_of(tensor)) in self._births:  # made in a region
            trips = self._births.get(id(tensor), (None, self._open_trips()))[1]
            return self._serial(tensor, trips) if earlier is None else earlier
        own = ops.dim_value(self.code_of(tensor))
        return own if earlier is None else ops.where(earlier < 0, own, earlier)

    def every_code(self, tensor: Tensor) -> Value:
        """A tensor that has come out of all regions has a code of its own, and the one that it had in them."""
        codes = [self.code(tensor)]
        for other in tensor, *self.may_be(tensor)[::-1]:
            earlier = self.chosen[id(other)].code if id(other) in self.chosen else None
            if earlier is not None and id(root_of(other)) not in self._births:
                codes.append(ops.where(ops.equal(codes[-1], ops.dim_value(self.code_of(other))), earlier, codes[-1]))
        return ops.stack(codes)

    def merged(self, value: Value, is_certain: bool, flag: Value | None) -> None:
        """`value` has come out of a region, or into a trip."""
        self._doubts[value] = frozenset() if is_certain else frozenset({value})
        if not is_certain:
            self._flags[value] = flag

    def certain(self, value: Value) -> Value:
        """`value` once `stop_gradient = False` has made it a leaf on the paths where it needed no gradient."""
        self._doubts[twin := ops.identity(value)] = frozenset()
        self.half_leaves.add(twin)
        return twin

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
