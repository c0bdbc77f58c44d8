"""What can be told of a gradient through a program without running it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jitgraph.ir.autodiff.overwrites import Overwrites, gradient_sources
from jitgraph.ir.graph import Node, Region, Value


class Path(NamedTuple):
    """The part of a program that the gradient of some results goes through."""

    nodes: frozenset[Node]
    certain: frozenset[Node]  # those that it reaches whatever the branches and loops do
    freed: Node | None  # one on the way that `backward` has freed inside the program


def _active(program: Region, needs: Sequence[bool]) -> set[Value]:
    return program.reached([param for param, need in zip(program.params, needs) if need])


def made_leaves(program: Region) -> list[Value]:
    """The leaves that the program makes, and the results of the branches and loops that make any."""
    return [
        value
        for node in program.nodes
        for value in node.outputs
        if value.is_leaf or (value.requires_grad and any(map(made_leaves, node.op.regions)))
    ]


def path_of(program: Region, needs: Sequence[bool], seeded: Iterable[int]) -> Path:
    active = _active(program, needs) | program.reached(made_leaves(program))
    behind = {program.results[index] for index in seeded} & active
    surely_behind, nodes, certain, freed = set(behind), set(), set(), None
    for node in reversed(program.nodes):
        if not behind.isdisjoint(node.outputs):
            sources = gradient_sources(node, behind)
            behind.update(value for value in sources if value in active)
            freed = freed or next((x.node for x in sources if x.requires_grad and x.node and x.node.released), None)
            if any(value.is_leaf for value in node.outputs):  # no backward pass frees a leaf
                continue
            nodes.add(node)
            if not (node.op.regions or surely_behind.isdisjoint(node.outputs)):
                surely_behind.update(value for value in sources if value in active)
                certain.add(node)
    return Path(frozenset(nodes), frozenset(certain), freed)


def may_read_stale(program: Region, needs: Sequence[bool], seeded: Iterable[int], changed: Sequence[int]) -> bool:
    """Whether that gradient may need an overwritten value. `changed` has places among the parameters and results."""
    overwrites, ends = Overwrites(), [*program.params, *program.results]
    if not (changed or overwrites.has_any(program)):
        return False
    roots, written = [program.results[index] for index in seeded], [ends[place] for place in changed]
    return overwrites.stale_read(program.nodes, _active(program, needs), roots, written) is not None
