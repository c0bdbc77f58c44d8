"""What the ops with regions share, and which sizes a region binds and names."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

from jitgraph.ir import dims
from jitgraph.ir.caching import cached_property
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import MultiOp
from jitgraph.ir.types import TensorType


class RegionOp(MultiOp):
    """Its operands from `first_operand` on are each region's parameters from `first_param` on, and each region's
    results are its results from `first_result` on. Their derivatives are in `ir/autodiff/`.
    """

    first_operand: ClassVar[int] = 0
    first_param: ClassVar[int] = 0
    first_result: ClassVar[int] = 0
    carries: int  # how many results go round to be parameters again
    scanned: int  # how many of the next operands are passed a row at a time

    def with_regions(self, regions: Sequence[Region]) -> Self:
        raise NotImplementedError

    @cached_property
    def has_effect(self) -> bool:  # type: ignore[override]
        return any(node.op.has_effect for region in self.regions for node in region.nodes)

    @cached_property
    def may_raise(self) -> bool:  # type: ignore[override]
        return any(node.op.may_raise and not node.is_rerun for region in self.regions for node in region.nodes)

    @cached_property
    def free_symbols(self) -> frozenset[dims.Symbol]:
        return frozenset(super().symbols().union(*map(free_symbols, self.regions)))

    def symbols(self) -> set[dims.Symbol]:
        """The outer symbols that the regions name."""
        return set(self.free_symbols)

    def find_sources(self, surely: bool) -> list[int]:
        """`sources`, for operands that have a bit each."""
        raise NotImplementedError

    @cached_property
    def _found_sources(self) -> dict[bool, list[int]]:
        return {}

    def sources(self, masks: Sequence[int], results: int, surely: bool = False) -> Sequence[int]:
        # Each op finds its own once, or the fixed points of nested loops would multiply.
        if surely not in self._found_sources:
            self._found_sources[surely] = self.find_sources(surely)
        given = [(1 << index, mask) for index, mask in enumerate(masks) if mask]
        return [union(mask for bit, mask in given if bit & own) for own in self._found_sources[surely]]

    def cost(self, operands: Sequence[TensorType], results: Sequence[TensorType]) -> int:
        return max(sum(node.cost for node in region.nodes) for region in self.regions)


def union(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)


def bound_symbols(values: Sequence[Value], known: set[dims.Symbol]) -> set[dims.Symbol]:
    """The symbols that `values` bind where those `known` are in scope."""
    return {symbol for value in values for size in value.shape if (symbol := dims.as_symbol(size))} - known


def used_symbols(node: Node) -> set[dims.Symbol]:
    """The symbols that `node` needs in scope."""
    return node.op.symbols() | dims.symbols(size for value in node.inputs for size in value.shape)


def inner_symbols(region: Region) -> set[dims.Symbol]:
    """The symbols that the nodes of `region` bind."""
    bound: set[dims.Symbol] = set()
    for node in region.nodes:
        if symbols := bound_symbols(node.outputs, bound):
            bound |= symbols - used_symbols(node)
    return bound


def free_symbols(region: Region) -> set[dims.Symbol]:
    """The symbols that `region` names, those of its parameters included, and that its nodes do not bind."""
    used = dims.symbols(size for value in region.params for size in value.shape)
    return used.union(*map(used_symbols, region.nodes)) - inner_symbols(region)


def fed_results(region: Region, result: int) -> set[int]:
    source = region.results[result]
    maker = source.node
    siblings = (
        [maker.outputs[i] for i in maker.op.feeds(source.index)] if maker and isinstance(maker.op, MultiOp) else []
    )
    reached = region.reached([source, *siblings])
    return {index for index, value in enumerate(region.results) if index != result and value in reached}


def rebound(types: Iterable[TensorType], inner: set[dims.Symbol]) -> list[TensorType]:
    """`types`, with a new symbol for each size that names one of `inner`."""
    renamed: dict[dims.Dim, dims.Dim] = {}

    def outside(size: dims.Dim) -> dims.Dim:
        return renamed.setdefault(size, dims.fresh()) if dims.symbols([size]) & inner else size

    return [type.with_shape(map(outside, type.shape)) for type in types]
