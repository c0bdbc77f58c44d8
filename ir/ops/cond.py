"""A branch on a run-time condition."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jitgraph.ir import dims
from jitgraph.ir.builder import Builder, context
from jitgraph.ir.graph import Region, Replayer, Value
from jitgraph.ir.ops.regions import RegionOp, fed_results
from jitgraph.ir.ops.source import known_array
from jitgraph.ir.types import BOOL, ShapeError, TensorType


@dataclass(frozen=True, eq=False)
class Cond(RegionOp):
    """Runs `then` or `otherwise` on the operands after the first, a bool scalar.

    Where the branches' sizes differ, the result binds a new symbol.
    """

    then: Region
    otherwise: Region
    name = "cond"
    first_operand, carries, scanned = 1, 0, 0

    @property
    def regions(self) -> Sequence[Region]:
        return self.then, self.otherwise

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        for region in self.regions:
            if list(types) != [TensorType(BOOL, ()), *(param.type for param in region.params)]:
                raise TypeError(f"cond takes a bool scalar and its regions' parameters, but got {list(types)}")
        if [(x.dtype, x.rank) for x in self.then.results] != [(x.dtype, x.rank) for x in self.otherwise.results]:
            raise ShapeError(f"cond: the branches give {self.then.results} and {self.otherwise.results}")
        joined: dict[tuple[dims.Dim, dims.Dim], dims.Dim] = {}
        return [
            x.type.with_shape(
                a if a == b else joined.setdefault((a, b), dims.fresh()) for a, b in zip(x.shape, y.shape)
            )
            for x, y in zip(self.then.results, self.otherwise.results)
        ]

    def replay(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        test, *args = inputs
        return cond(test, lambda: replay.run(self.then, args), lambda: replay.run(self.otherwise, args))

    def with_regions(self, regions: Sequence[Region]) -> Cond:
        return Cond(*regions)

    def find_sources(self, surely: bool) -> list[int]:
        pairs = zip(*(region.sources(surely=surely) for region in self.regions))
        return [(a & b if surely else a | b) << 1 for a, b in pairs]

    def feeds(self, result: int) -> set[int]:
        return fed_results(self.then, result) | fed_results(self.otherwise, result)


def close_cond(
    test: Value, then: Builder, then_results: Sequence[Value], otherwise: Builder, otherwise_results: Sequence[Value]
) -> Sequence[Value]:
    """Emit the branch between what two parameterless builders recorded."""
    captures = list(dict.fromkeys([*then.captures(then_results), *otherwise.captures(otherwise_results)]))
    return Cond(then.close(then_results, captures), otherwise.close(otherwise_results, captures)).apply(test, *captures)


def cond(test: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]) -> Sequence[Value]:
    """`then() if test else otherwise()`, eagerly or in a trace."""
    known = test.array if context.builder is None else known_array(test)
    if known is not None:
        return then() if known else otherwise()
    with Builder() as first:
        first_results = then()
    with Builder() as second:
        second_results = otherwise()
    return close_cond(test, first, first_results, second, second_results)
