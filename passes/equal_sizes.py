"""Two sizes of arguments that are broadcast together are equal, unless one is 1.

Assuming so removes the gathers that would stretch them, and lets one batch axis run through the whole program.
"""

from __future__ import annotations

from collections.abc import Iterator

from jitgraph.ir import dims
from jitgraph.ir.builder import Builder, apart
from jitgraph.ir.graph import Region
from jitgraph.ir.replay import Replay
from jitgraph.passes.dce import prune
from jitgraph.passes.decompose import decompose
from jitgraph.passes.disjoint import DisjointSets
from jitgraph.passes.sweeps import choose_sweeps

Place = tuple[int, int]  # an argument and one of its axes


def _broadcast_together(program: Region) -> Iterator[list[dims.Symbol]]:
    for size in {size: None for node in program.walk() for out in node.outputs for size in out.shape}:
        yield [symbol for part in dims.broadcast_parts(size) if (symbol := dims.as_symbol(part))]


def with_equal_sizes(program: Region) -> tuple[Region, list[tuple[Place, Place]]] | None:
    """The program for arguments whose sizes are equal at some pairs of places, if any, and those pairs."""
    places = {
        symbol: (index, axis)
        for index, param in enumerate(program.params)
        for axis, size in enumerate(param.shape)
        if (symbol := dims.as_symbol(size))
    }
    if len(places) < 2:
        return None
    classes = DisjointSets[dims.Symbol]()
    for symbols in _broadcast_together(program):
        classes.join([symbol for symbol in symbols if symbol in places])
    merged = {symbol: classes[symbol] for symbol in places if classes[symbol] != symbol}
    if not merged:
        return None
    sizes = {old: dims.of(new) for old, new in merged.items()}
    primitives = decompose(prune(choose_sweeps(program)))  # the choice cannot be made among primitives
    with apart(), Builder() as builder:
        for x in primitives.params:
            builder.param(x.type.with_shape(dims.substitute(size, sizes) for size in x.shape), x.name)
        special = builder.close(Replay().run(primitives, list(builder.params)))
    return special, [(places[old], places[new]) for old, new in merged.items()]
