"""Python cannot go into a file. A callback that only reports is left out, and one whose result is used is refused."""

from __future__ import annotations

import dataclasses
import warnings

from jitgraph.ir.graph import Region
from jitgraph.ir.ops.host import HostCall
from jitgraph.ir.replay import Replay
from jitgraph.ir.types import CompileError
from jitgraph.jit._dispatch.inspect import Output, TracedProgram
from jitgraph.jit._specs import map_leaves
from jitgraph.passes.dce import dce


class _Optional(HostCall):
    has_effect = False


def drop_callbacks(traced: TracedProgram, name: str) -> TracedProgram:
    """The program's results are then only the function's own."""
    calls = [node for node in traced.region.walk() if isinstance(node.op, HostCall)]
    if not calls:
        return traced
    for line in traced.unobserved:
        raise _used(name, line)
    for node in calls:
        assert isinstance(node.op, HostCall)
        node.op = _Optional(node.op.label, node.op.results, node.op.function)
    outputs: list[object] = []
    map_leaves(traced.outputs, outputs.append)
    region, count = traced.region, sum(isinstance(item, Output) for item in outputs) + traced.draws
    region = dce(Replay().rebuild(Region(region.params, region.nodes, region.results[:count])))
    for node in region.walk():
        if isinstance(node.op, HostCall):
            raise _used(name, node.location)
    for location, label in {node.location: node.op.attributes["label"] for node in calls}.items():
        warnings.warn(f"{location}: {name} is saved without this `{label}`", stacklevel=5)
    kept = [index for index, item in enumerate(traced.inputs) if item.kind != "log"]
    region = Region([region.params[index] for index in kept], region.nodes, region.results)
    return dataclasses.replace(traced, region=region, inputs=[traced.inputs[index] for index in kept])


def _used(name: str, line: object) -> CompileError:
    return CompileError(
        f"{name} computes with the result of a call to Python, which a saved program cannot make.\n  {line}"
    )
