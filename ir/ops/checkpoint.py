"""A region whose gradient computes it again, rather than keep what it computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jitgraph.ir.builder import Builder, context
from jitgraph.ir.graph import Region, Replayer, Value
from jitgraph.ir.ops.regions import RegionOp, fed_results, inner_symbols, rebound
from jitgraph.ir.types import TensorType


@dataclass(frozen=True, eq=False)
class Checkpoint(RegionOp):
    """Runs `body` on its operands. Its gradient reads only those, and the results that are marked `residual`."""

    body: Region
    name = "checkpoint"
    is_expensive = True
    carries = scanned = 0

    @property
    def regions(self) -> Sequence[Region]:
        return (self.body,)

    def with_regions(self, regions: Sequence[Region]) -> Checkpoint:
        return Checkpoint(*regions)

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        if list(types) != [param.type for param in self.body.params]:
            raise TypeError(f"checkpoint takes its region's parameters, but got {list(types)}")
        return rebound((x.type for x in self.body.results), inner_symbols(self.body))

    def replay(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        return checkpoint(lambda: replay.run(self.body, inputs))

    def expand(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        return replay.run(self.body, inputs)

    def find_sources(self, surely: bool) -> list[int]:
        return self.body.sources(surely=surely)

    def feeds(self, result: int) -> set[int]:
        return fed_results(self.body, result)


def checkpoint(body: Callable[[], Sequence[Value]]) -> Sequence[Value]:
    """`body()`, in a trace as a `Checkpoint`."""
    if context.builder is None:
        return body()
    with Builder() as builder:
        results = body()
    captures = builder.captures(results)
    return Checkpoint(builder.close(results, captures)).apply(*captures)
