"""The backward program of a forward one, for gradients that the caller takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.control import pull_region, seeded_by
from jitgraph.ir.autodiff.residuals import worth_storing
from jitgraph.ir.builder import Builder, eagerly, grad_mode, located
from jitgraph.ir.graph import Location, Region, Value
from jitgraph.ir.op import Grad, Maybe
from jitgraph.ir.ops.maybe import guarded
from jitgraph.ir.ops.regions import inner_symbols
from jitgraph.passes.dce import prune


class Backward(NamedTuple):
    """`program` takes the forward inputs, then the residuals, then the gradients of the seeded results."""

    program: Region
    widths: list[int]  # how many results each gradient takes: 0 for None, 2 with a flag that says if it exists

    def gradients(self, results: Sequence[Value]) -> list[Grad]:
        remaining = iter(results)
        return [
            guarded(next(remaining), next(remaining) if width == 2 else None) if width else None
            for width in self.widths
        ]


def residuals(forward: Region) -> list[Value]:
    """The values worth keeping from the forward run; the backward program recomputes the rest."""
    return worth_storing(prune(forward), inner_symbols(forward))


def backward(
    forward: Region,
    needs: Sequence[bool] | None = None,
    seeded: Sequence[int] | None = None,
    taps: Sequence[int] = (),
    stored: Sequence[Value] = (),
) -> Backward:
    """Gives a gradient for each parameter that `needs` one (by default the floats), then for each tapped result.

    With no `stored` residuals the program is a function of the inputs alone, and can be differentiated again.
    """
    if needs is None:
        needs = [param.dtype.kind in "fc" for param in forward.params]
    if seeded is None:
        seeded = [index for index, flows in enumerate(forward.flow(needs)) if flows]
    with eagerly(), grad_mode(True), located(Location("", 0)), Builder() as builder:
        inputs = [builder.param(param.type, param.name) for param in forward.params]
        known = dims.symbols(size for value in inputs for size in value.shape)

        def declare(value: Value, name: str | None) -> Value:
            sizes = (
                size if isinstance(size, int) or dims.as_symbol(size) in known else dims.fresh() for size in value.shape
            )
            return builder.param(value.type.with_shape(sizes), name)

        kept = [declare(value, value.name) for value in stored]
        kept = [ops.reshape(param, value.shape) for param, value in zip(kept, stored)]
        given = {
            index: declare(forward.results[index], f"d_{forward.results[index].name or 'out'}") for index in seeded
        }
        grads = pull_region(forward, inputs, needs, seeded_by(given), dict(zip(stored, kept)), taps)
        parts = [() if grad is None else grad[:2] if isinstance(grad, Maybe) else (grad,) for grad in grads]
        program = builder.close([value for part in parts for value in part])
    return Backward(prune(program), [len(part) for part in parts])
