"""What fusion did, in terms of the program's own nodes."""

from __future__ import annotations

from dataclasses import dataclass, field

from jitgraph.codegen.schedule.blocks import schedule
from jitgraph.codegen.schedule.dataflow import Block
from jitgraph.ir.graph import Location, Node, Region
from jitgraph.ir.ops import Cast, Elementwise
from jitgraph.passes.machine import Machine


@dataclass
class Group:
    """Nodes that run as one step.

    `kind` is "elementwise", "reduce", "rows" or "scalar" for a fused kernel, "views" for nodes that cost nothing,
    "host NAME" for a call back into Python, and otherwise the name of the op.
    """

    kind: str
    nodes: list[Node]
    regions: list[list[Group]] = field(default_factory=list)  # of a branch or loop, which is the last node

    @property
    def locations(self) -> list[Location]:
        return list(dict.fromkeys(node.location for node in self.nodes if node.location and node.location.file))


def fusion_groups(program: Region) -> list[Group]:
    """The steps of a program of primitives, in the order that they run. Every node is in exactly one group."""
    return _groups(program, schedule(program, Machine()).block)


def _groups(region: Region, block: Block) -> list[Group]:
    position = {node: index for index, node in enumerate(region.nodes)}
    # A concatenation is complete after its last part; a value that is computed again belongs where it first is.
    home = {node: step for step in block.steps for node in step.nodes}
    home |= {n: step for step in block.steps[::-1] for n in step.nodes if isinstance(n.op, Elementwise | Cast)}
    free = {node for node in region.nodes if node not in home}
    groups = []
    for step in block.steps:
        nodes = [node for node in dict.fromkeys(step.nodes) if home[node] is step]
        for node in nodes:  # grows: views and constants go with the first step that reads them
            for source in dict.fromkeys(value.node for value in node.inputs):
                if source is not None and source in free:
                    free.remove(source)
                    nodes.append(source)
        if nodes:
            nodes.sort(key=position.__getitem__)
            regions = [_groups(*pair) for pair in zip(nodes[-1].op.regions, step.blocks)]
            groups.append(Group(step.kind, nodes, regions))
    return [*groups, Group("views", sorted(free, key=position.__getitem__))] if free else groups
