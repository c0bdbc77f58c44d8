"""Keeping less of what a stretch of code computed, for `recompute`. Its ops run again, and its Python does not."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence

from jitgraph.ir import dims
from jitgraph.ir.autodiff.tape import runs_user_code, search
from jitgraph.ir.builder import setting
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import MultiOp, Op
from jitgraph.ir.ops.checkpoint import checkpoint
from jitgraph.ir.ops.regions import bound_symbols, used_symbols
from jitgraph.ir.replay import Replay
from jitgraph.ir.types import Array


class _Recipe:
    """How to compute the data of some eager values. One recipe at a time has its arrays."""

    def __init__(self, values: Sequence[Value]) -> None:
        places = {value: place for place, value in enumerate(values)}
        self._steps: list[tuple[Op, list[int | Array]]] = [
            (value.node.op, [places[x] if x in places else x.array for x in value.node.inputs])
            for value in values
            if value.node is not None
        ]
        self._arrays: list[Array] | None = None

    def arrays(self) -> list[Array]:
        if (arrays := self._arrays) is None:
            if _latest.recipe is not None and (before := _latest.recipe()) is not None:
                before._arrays = None
            arrays = []
            with setting(builder=None):
                for op, operands in self._steps:
                    arrays += op.evaluate_all([arrays[x] if isinstance(x, int) else x for x in operands])
            self._arrays, _latest.recipe = arrays, weakref.ref(self)
        return arrays


class _Latest(threading.local):
    recipe: weakref.ref[_Recipe] | None = None


_latest = _Latest()


class _Forgotten(Value):
    recipe: _Recipe
    place: int

    @property
    def data(self) -> Array:  # type: ignore[override]
        return self.recipe.arrays()[self.place]


def forget(outputs: Sequence[Value], since: float) -> None:
    """Free the data of the eager values behind `outputs` that nodes of a later order made. The tape stays as it is."""
    path, kept = search([x for x in outputs if x.requires_grad], since), set(outputs)
    nodes = sorted((node for node in path if not isinstance(node.op, MultiOp)), key=lambda node: node.order)
    values = [path[node][0] for node in nodes if not node.released and path[node][0] not in kept]
    recipe = _Recipe(values)
    for place, value in enumerate(values):
        vars(value).pop("data", None)
        vars(value).update(recipe=recipe, place=place)
        value.__class__ = _Forgotten


def as_checkpoint(nodes: Sequence[Node], outputs: Sequence[Value]) -> Sequence[Value]:
    """Copies of `outputs`, from a `Checkpoint` of those of the traced `nodes` that can run twice.

    The nodes stay, for whatever else reads them; the compiler merges the two.
    """
    needed, pure = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs) and _can_rerun(node):
            pure.append(node)
            needed.update(node.inputs)
    made = {out for node in pure for out in node.outputs}
    results = list(dict.fromkeys(x for x in outputs if x in made and x.requires_grad))
    if not results:
        return outputs
    given = list(dict.fromkeys(x for node in pure for x in node.inputs if x not in made))
    replay = Replay()
    replay.sizes = {symbol: dims.of(symbol) for node in pure for symbol in used_symbols(node)}
    copies = dict(zip(results, checkpoint(lambda: replay.run(Region(given, pure[::-1], results), given))))
    for value in made:
        value.unlinked = (*value.unlinked, *{copy.node.order for copy in copies.values() if copy.node})
    return [copies.get(x, x) for x in outputs]


def _can_rerun(node: Node) -> bool:
    """Anything that the user's Python has a hold on stays outside, as does what binds a size."""
    return not (
        node.op.has_effect
        or runs_user_code([node])
        or any(out.grad_info.owner is not None for out in node.outputs)
        or bound_symbols(node.outputs, used_symbols(node))
    )
