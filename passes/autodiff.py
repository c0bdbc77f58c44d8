"""The backward program of a forward one, for gradients that the caller takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.control import pull_region, seeded_by
from jitgraph.ir.autodiff.forward import push_region
from jitgraph.ir.autodiff.residuals import Residual, effect_results, worth_storing
from jitgraph.ir.builder import Builder, apart
from jitgraph.ir.graph import Region, Value
from jitgraph.ir.op import Grad, Maybe
from jitgraph.ir.ops.items import only_at
from jitgraph.ir.ops.maybe import guarded
from jitgraph.ir.ops.regions import inner_symbols
from jitgraph.ir.types import BOOL, TensorType
from jitgraph.passes.dce import prune


class Backward(NamedTuple):
    """`program` takes the forward inputs, then the residuals, the gradients of the seeded results, and flags."""

    program: Region
    widths: list[int]  # how many results each gradient takes: 0 for None, 2 with a flag that says if it exists

    def gradients(self, results: Sequence[Value]) -> list[Grad]:
        remaining = iter(results)
        return [
            guarded(next(remaining), next(remaining) if width == 2 else None) if width else None
            for width in self.widths
        ]


def effects(forward: Region) -> list[Value]:
    """The results of the ops that must not run again. Every derivative of a call needs those of that call."""
    return [key for key in effect_results(forward) if isinstance(key, Value)]


def residuals(forward: Region) -> list[Value]:
    """The values worth keeping from the forward run, its `effects` first. The backward program recomputes the rest."""
    return list(dict.fromkeys([*effects(forward), *worth_storing(prune(forward), inner_symbols(forward))]))


def _declare(builder: Builder, inputs: Sequence[Value], value: Value, name: str | None) -> Value:
    """A parameter for a value of the forward program, with a symbol for each size that `inputs` do not bind."""
    known = dims.symbols(size for x in inputs for size in x.shape)
    sizes = (size if isinstance(size, int) or dims.as_symbol(size) in known else dims.fresh() for size in value.shape)
    return builder.param(value.type.with_shape(sizes), name)


def _declare_stored(
    builder: Builder, forward: Region, inputs: Sequence[Value], stored: Sequence[Value]
) -> dict[Residual, Value]:
    params, inner = [_declare(builder, inputs, value, value.name) for value in stored], inner_symbols(forward)
    return {
        x: param if dims.symbols(x.shape) & inner else ops.reshape(param, x.shape) for x, param in zip(stored, params)
    }


def tangent(forward: Region, moving: Sequence[bool]) -> tuple[Region, list[bool]]:
    """A program from the inputs, the `effects` and the tangents of the `moving` inputs to those of the results.

    Also gives which results have a tangent.
    """
    stored = effects(forward)
    with apart(), Builder() as builder:
        inputs = [builder.param(param.type, param.name) for param in forward.params]
        kept = _declare_stored(builder, forward, inputs, stored)
        given = [builder.param(x.type) if flag else None for x, flag in zip(inputs, moving)]
        _, found = push_region(forward, inputs, given, kept)
        return prune(builder.close(list(filter(None, found)))), [x is not None for x in found]


def backward(
    forward: Region,
    needs: Sequence[bool] | None = None,
    seeded: Sequence[int] | None = None,
    taps: Sequence[int] = (),
    stored: Sequence[Value] | None = None,
    listed: Sequence[int] = (),
) -> Backward:
    """Gives a gradient for each parameter that `needs` one (by default the floats), then for each tapped result.

    If only the `effects` are `stored`, as by default, the program can be differentiated again. The results that are
    `listed` hold the items of a list, and the program takes a flag for each item that says if it has a gradient.
    """
    stored = effects(forward) if stored is None else stored
    if needs is None:
        needs = [param.dtype.kind in "fc" for param in forward.params]
    if seeded is None:
        seeded = [index for index, flows in enumerate(forward.flow(needs)) if flows]
    with apart(), Builder() as builder:
        inputs = [builder.param(param.type, param.name) for param in forward.params]
        kept = _declare_stored(builder, forward, inputs, stored)
        results = forward.results
        given = {at: _declare(builder, inputs, results[at], f"d_{results[at].name or 'out'}") for at in seeded}
        for at in listed:
            count, *item = given[at].shape
            given[at] = only_at(builder.param(TensorType(BOOL, (count, *[1] * len(item)))), given[at])
        grads = pull_region(forward, inputs, needs, seeded_by(given), kept, taps)
        parts = [() if grad is None else grad[:2] if isinstance(grad, Maybe) else (grad,) for grad in grads]
        program = builder.close([value for part in parts for value in part])
    for node in program.walk():  # what it computes again is a cost of the backward pass too
        node.location = node.location and node.location.backward
    return Backward(prune(program), [len(part) for part in parts])
