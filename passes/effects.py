"""Calls to Python go before the work that they do not need.

A program that may still fail cannot overwrite its arguments, so a log line after `optimizer.step()` would cost the
step its updates in place.
"""

from __future__ import annotations

from jitgraph.ir.graph import Region
from jitgraph.ir.ops.host import HostCall
from jitgraph.passes.dce import prune


def callbacks_first(program: Region) -> Region:
    if not any(isinstance(node.op, HostCall) for node in program.walk()):
        return program
    first = prune(Region(program.params, program.nodes, [])).nodes
    early = set(first)
    return Region(program.params, [*first, *(node for node in program.nodes if node not in early)], program.results)
