"""A hook or PyLayer that runs after the call still holds the objects of the call that was traced."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator
from typing import Any

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.autograd._py_layer import spent_context
from jitgraph.ir.graph import Region, Value
from jitgraph.jit._dispatch.results import Results
from jitgraph.jit._trace.stand_ins import StandIn
from jitgraph.jit._trace.state import Trace


def pin_hook_state(trace: Trace, program: Region, results: Results) -> None:
    """Let `program` serve only calls on those very objects, and refuse it if one of them is another on each call."""
    nodes = list(program.walk())
    roots = [node.op for node in nodes if node.op.calls_user] + [v.hooks for node in nodes for v in node.outputs]
    for value in _reachable(roots, trace.outside.source):
        if isinstance(value, Scalar | StandIn):
            results.refuse("a gradient hook holds a Python value that is known only when the program runs")
        trace.outside.pin(value)
        if id(value) in results.built and not isinstance(value, Tensor | str):
            results.refuse(f"a gradient hook holds a {type(value).__name__} that the function makes and returns")
    if problem := spent_context(program.nodes):
        results.refuse(problem)


def _reachable(roots: list[Any], is_outside: Callable[[Any], object]) -> Iterator[Any]:
    """What `roots` hold, as far as the first outside objects."""
    seen, pending = set(), roots
    while pending:
        value = pending.pop()
        if id(value) in seen or isinstance(value, Value | Region | type | types.ModuleType):
            continue
        seen.add(id(value))
        yield value
        if is_outside(value):
            continue
        if isinstance(value, types.FunctionType):
            pending += [*(value.__closure__ or ()), value.__defaults__]
        elif isinstance(value, types.CellType):
            pending += [value.cell_contents] if value != types.CellType() else []
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            pending += [value.__self__, getattr(value, "__func__", None)]
        elif isinstance(value, tuple | list | dict):
            pending += value.values() if isinstance(value, dict) else value
        else:
            pending += getattr(value, "__dict__", {}).values()
