"""What a derivative keeps from the first run of a region, and how it runs the region again.

A branch or loop hands its residuals out as further results, marked by the op `residual`. They are ordinary values, so
derivatives of any order follow. An op with an effect never runs again: its results are always among them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.tables import Uses, table_uses
from jitgraph.ir.builder import Builder, apart, context, extend
from jitgraph.ir.dims import Dim, SymDim
from jitgraph.ir.graph import Node, Region, Value, next_order
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.ops.products import is_pairwise
from jitgraph.ir.ops.regions import RegionOp, bound_symbols, inner_symbols, used_symbols
from jitgraph.ir.replay import Replay
from jitgraph.ir.types import INT64, CompileError, TensorType

Residual: TypeAlias = Value | SymDim  # a value of a region, or a size that the region binds


def exported(op: RegionOp) -> list[dict[Residual, int]]:
    """For each region, which of the op's results each of its residuals is."""
    return [
        {
            _residual_of(x.node.inputs[0]): index
            for index, x in enumerate(region.results, op.first_result)
            if x.node and x.node.op is ops.residual
        }
        for region in op.regions
    ]


def _residual_of(value: Value) -> Residual:
    match value.node:
        case Node(ops.DimValue(SymDim() as size)):
            return size
    return value


def residuals_of(node: Node) -> list[dict[Residual, Value]]:
    """For each region, what holds each of its residuals. A loop's are stacked, and any may be padded."""
    assert isinstance(node.op, RegionOp)
    return [
        {key: node.stored.get(index, node.outputs[index]) for key, index in places.items()}
        for places in exported(node.op)
    ]


def export(node: Node, wanted: Sequence[Sequence[Residual]]) -> None:
    """Make `node` hand out these residuals of each of its regions too."""
    op = node.op
    assert isinstance(op, RegionOp)
    missing = [[key for key in dict.fromkeys(keys) if key not in known] for keys, known in zip(wanted, exported(op))]
    if not any(missing):
        return
    regions = []
    for region in op.regions:
        with apart(node.location), Builder() as builder:
            added: list[Value] = []
            for owner, keys in zip(op.regions, missing):
                added += map(_marked, keys) if owner is region else _placeholders(keys, inner_symbols(owner))
        regions.append(Region(region.params, [*region.nodes, *builder.nodes], [*region.results, *added]))
    extend(node, op.with_regions(regions))


def _marked(key: Residual) -> Value:
    return ops.residual(key if isinstance(key, Value) else ops.dim_value(key))


def _placeholders(keys: Sequence[Residual], inner: set[dims.Symbol]) -> list[Value]:
    """What the other branch gives in the place of these residuals."""
    types = [key.type if isinstance(key, Value) else TensorType(INT64, ()) for key in keys]
    return [ops.full([0 if dims.symbols([size]) & inner else size for size in x.shape], 0, x.dtype) for x in types]


def effect_results(region: Region) -> list[Residual]:
    """The results of the ops with effects, which the branches and loops around any of them are made to hand out."""
    found: list[Residual] = []
    for node in region.nodes:
        if node.op.has_effect and isinstance(node.op, RegionOp):
            export(node, inner := [effect_results(region) for region in node.op.regions])
            found += [node.outputs[places[key]] for keys, places in zip(inner, exported(node.op)) for key in keys]
        elif node.op.has_effect:
            found += [*node.outputs, *_sizes(bound_symbols(node.outputs, used_symbols(node)))]
    return found


def worth_storing(region: Region, varying: set[dims.Symbol]) -> list[Value]:
    """The values that a backward pass should not recompute, except those whose sizes are `varying`."""
    nodes = (node for node in region.nodes if node.op.is_expensive and not node.op.selects and not is_pairwise(node))
    costly = [out for node in nodes for out in node.outputs]
    return [value for value in costly if not dims.symbols(value.shape) & varying]


def carried_tables(op: Loop) -> dict[Value, Uses]:
    params = () if op.role == "segments" else op.body.params[1 : 1 + op.carries]
    return {param: uses for param in params if (uses := table_uses(op.body, param)) is not None}


def keep_residuals(node: Node, outer: Sequence[Sequence[Uses]] = (), nested: Sequence[Node] = ()) -> None:
    """Make a branch, loop or checkpoint hand out what its gradient reads.

    `outer` has each region's uses of the tables that loops around it carry. The `nested` nodes of its regions, and
    those that read a table, will not run again either: their own residuals are among this node's.
    """
    op, wanted = node.op, []
    for index, region in enumerate(op.regions):
        keys, tables = effect_results(region), [regions[index] for regions in outer]
        if isinstance(op, Loop):
            varying = op.varying(node.inputs)
            # What the gradient turns out not to read, such as each version of a table, is dead code.
            keys += [*_sizes(varying), *region.params[1 : 1 + op.carries]]
            keys += worth_storing(region, varying | inner_symbols(region))
            tables += carried_tables(op).values()
        keys += [row for uses in tables for row in uses.rows]
        for inner in region.nodes:
            passed = [uses.inner[inner] for uses in tables if inner in uses.inner]
            if inner in nested or any(uses.is_read for regions in passed for uses in regions):
                keep_residuals(inner, passed)
                keys += _outcome(inner)
        wanted.append(keys)
    export(node, wanted)


def _outcome(node: Node) -> list[Residual]:
    if not isinstance(node.op, Loop):
        return list(node.outputs)
    trips = node.outputs[0].shape[0]
    return [*node.outputs[1:], *([trips] if node.op.length is None and isinstance(trips, SymDim) else [])]


def _sizes(symbols: set[dims.Symbol]) -> list[SymDim]:
    return [dims.of(symbol) for symbol in dims.in_order(symbols)]


class Recompute(Replay):
    """Runs a region again for a derivative, given what was `stored` from its first run.

    Effects are left out. Whatever else is stored is still computed, so that a sweep can pass through it; the caller
    then puts the `stand_ins` in its place, which makes it dead code.
    """

    reruns = True

    def __init__(self, stored: Mapping[Residual, Value] | None = None) -> None:
        super().__init__()
        self.stored = dict(stored or {})
        self.stand_ins: dict[Value, Value] = {}
        self._handed_in: dict[Region, tuple[bool, dict[Residual, Value]]] = {}  # whether they are stacked, and they

    def run(self, region: Region, args: Sequence[Value]) -> list[Value]:
        is_stacked, values = self._handed_in.get(region, (False, {}))
        self.stored.update((key, ops.Gather(0)(x, args[0]) if is_stacked else x) for key, x in values.items())
        return super().run(region, args)

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if not node.outputs or (node.op.has_effect and not node.op.regions):
            return [self._effect_result(node, out) for out in node.outputs]
        start = next_order()
        outputs = self.rerun(node, inputs)
        if self.stored and context.builder is not None:
            self._note_stand_ins(node, outputs, start)
        return outputs

    def rerun(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        return (self.prepared(node) if node.op.regions else node.op).replay(inputs, self)

    def prepared(self, node: Node) -> RegionOp:
        """The op to replay for a node with regions, whose stored effects are then at hand."""
        op = node.op
        assert isinstance(op, RegionOp)
        for region, places in zip(op.regions, exported(op)) if op.has_effect else ():
            outer = {key: node.outputs[index] for key, index in places.items() if _is_of_an_effect(key)}
            self._handed_in[region] = (
                isinstance(op, Loop),
                {k: self.stored[x] for k, x in outer.items() if x in self.stored},
            )
        if isinstance(op, Loop) and op.length is None and (trips := node.outputs[0].shape[0]) in self.stored:
            # As a `while`, it would have to run just to count its trips.
            self.sizes.update(dict.fromkeys(dims.symbols([trips]), ops.as_dim(self.stored[trips])))
            return dataclasses.replace(op, length=trips)
        return op

    def _effect_result(self, node: Node, out: Value) -> Value:
        if out not in self.stored:
            raise CompileError(f"a derivative needs the result of `{node.op.name}`, which cannot run a second time")
        return ops.crop(self.stored[out], tuple(map(self._stored_size, out.shape, self.stored[out].shape)))

    def _stored_size(self, size: Dim, padded: Dim) -> Dim:
        if isinstance(size, int) or dims.symbols([size]) <= self.sizes.keys():
            return self.size(size)
        if size in self.stored:
            self.sizes.update(dict.fromkeys(dims.symbols([size]), padded := ops.as_dim(self.stored[size])))
        return padded

    def _note_stand_ins(self, node: Node, outputs: Sequence[Value], start: int) -> None:
        marked = (
            {index for places in exported(node.op) for index in places.values()}
            if isinstance(node.op, RegionOp)
            else ()
        )
        for old, new in zip(node.outputs, outputs):
            if old not in self.stored or new.node is None or new.node.order < start:
                continue
            if old.index not in marked:
                self.stand_ins[new] = ops.crop(self.stored[old], new.shape)
            elif type(new.node.op) is type(node.op):
                new.node.stored = {**new.node.stored, old.index: self.stored[old]}


def _is_of_an_effect(key: Residual) -> bool:
    return not isinstance(key, Value) or (key.node is not None and key.node.op.has_effect)
