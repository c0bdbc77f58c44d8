"""The objects that a function makes and gives to a PyLayer. Hooks and other PyLayers may change them too."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from jitgraph._core import state
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.registry import MUTABLE_CONTAINERS
from jitgraph.jit._trace.stand_ins import StandIn
from jitgraph.jit._trace.state import current


@dataclass(frozen=True, eq=False)
class Loan:
    """Gives `backward` the object that the rest of its call has; where that is not known, a copy."""

    item: Any

    def __call__(self, operands: object) -> Any:
        found = state.current.capture.borrowed(self.item) if state.current.capture else None
        return copy.copy(self.item) if found is None else found


def loans(arguments: Iterable[Any]) -> dict[int, state.Kept]:
    """See `Capture.lend`."""
    trace, found, seen = current(), dict[int, state.Kept](), set[int]()

    def visit(item: Any) -> bool:
        """Gives whether the PyLayer must take values out of `item`, as operands."""
        if isinstance(item, Tensor | Scalar | StandIn):
            return True
        if id(item) in seen or trace.outside.source(item):
            return False
        seen.update([] if type(item) is tuple else [id(item)])
        if isinstance(item, list | tuple | dict):
            if any([visit(part) for part in (dict.values(item) if isinstance(item, dict) else item)]):
                return True
        elif objects.is_record(item):
            visit(tuple(getattr(item, "__dict__", {}).values()))
        is_code = isinstance(item, types.FunctionType | types.MethodType | functools.partial)
        if is_code or isinstance(item, MUTABLE_CONTAINERS) or objects.is_record(item):
            if id(item) not in trace.paths.bodies:
                found[id(item)] = state.Kept(Loan(item))
        return False

    visit(tuple(arguments))
    return found
