"""A view that outlives the call goes on sharing memory with its root, so its steps must work outside the trace."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from jitgraph._core.tensor import View
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import Builder, grad_mode
from jitgraph.ir.graph import Region, Value
from jitgraph.ir.ops.regions import bound_symbols, free_symbols
from jitgraph.ir.types import CompileError, TensorType, extent_type
from jitgraph.jit._trace.context import suspended


class Portable(NamedTuple):
    """The reader takes the root and `operands`; the writer takes those and the new part."""

    reader: Region
    writer: Region
    operands: list[Value]


def portable(view: View, whole: Value, scope: Builder | None) -> Portable | None:
    """None if the view is cut at a place that only a branch or a loop inside `scope` knew."""
    values = set[Value]()
    while scope is not None:
        values.update(scope.params, *(node.outputs for node in scope.nodes))
        scope = scope.parent
    try:
        with suspended(), grad_mode(True), Builder() as probe:
            part = view.read(x := probe.param(whole.type))
            written = view.write(x, probe.param(part.type))
        operands = probe.captures([written])
        if not values.issuperset(operands):
            return None
        missing = free_symbols(Region([x, *operands], probe.nodes, [])) - bound_symbols([x, *operands], set())
        sizes = {dims.as_symbol(size): size for value in values for size in value.shape if not isinstance(size, int)}
        if not missing <= sizes.keys():
            return None
        operands += [ops.zeros_like(extent_type(sizes[symbol])) for symbol in missing]
        reader = _region(lambda x, _: view.read(x), whole.type, operands, None)
        return Portable(reader, _region(view.write, whole.type, operands, reader.results[0].type), operands)
    except CompileError:
        return None


def _region(
    step: Callable[[Value, Value], Value], whole: TensorType, operands: list[Value], part: TensorType | None
) -> Region:
    with suspended(), grad_mode(True), Builder() as builder:
        x, inner = builder.param(whole), {value: builder.param(value.type) for value in operands}
        result = step(x, x if part is None else builder.param(part))
        builder.substitute(inner)
        return builder.close([result])
