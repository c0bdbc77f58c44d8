"""The backward pass of a compiled call that has hooks or a PyLayer, when the caller takes the gradient.

That Python runs after the call, when its guards are long past, and it may read or write anything. So this pass
is eager: it recomputes the call on the tape and sweeps back over it, running the Python each time as eager mode does.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jitgraph._core.gradients import GradSlot
from jitgraph._core.state import Capture, current
from jitgraph._core.tensor import Tensor, wrap
from jitgraph.ir import ops
from jitgraph.ir.autodiff import tape
from jitgraph.ir.autodiff.residuals import Recompute, Residual
from jitgraph.ir.autodiff.reverse import pullback
from jitgraph.ir.graph import GradInfo, Node, Region, Value, next_order
from jitgraph.ir.op import Grad, VjpRequest
from jitgraph.ir.ops.custom import CustomGradient
from jitgraph.ir.types import Array, CompileError

Hooks = Mapping[int, Any]
"""By id: for a trace's hooks, loans and contexts, those of one call; for a loop's body, those of each trip by index."""


class Exposed:
    """A tensor on the `ctx` of a PyLayer that the caller can write to before `backward`, through one of `holders`."""

    def __init__(self, holders: Sequence[Tensor], is_itself: bool, location: str) -> None:
        self._holders, self._is_itself, self._location = holders, is_itself, location
        self._versions = [holder.inplace_version for holder in holders]

    def if_changed(self) -> Tensor | None:
        if self._versions == [holder.inplace_version for holder in self._holders]:
            return None
        if self._is_itself:
            return self._holders[0]
        raise CompileError(
            "a tensor that a PyLayer keeps as an attribute of `ctx` may have been changed since the compiled call.\n"
            f"  {self._location}\nUse `save_for_backward`, or keep a clone."
        )


def runs_user_code(program: Region) -> bool:
    return tape.runs_user_code(program.nodes)


class Resolver(Recompute, Capture):
    """A capture that traces nothing: it gives the tensors that a hook kept from the trace this call's data."""

    def __init__(self, effects: Mapping[Residual, Value], hooks: Hooks, makes_leaves: bool = True) -> None:
        super().__init__(effects)
        self._hooks, self._makes_leaves = hooks, makes_leaves
        self.copies: dict[Value, Value] = {}  # what each value was last recomputed as
        self._runs: ChainMap[Value, Value] = ChainMap()  # one for each region that is running
        self._slots: ChainMap[GradSlot, GradSlot] = ChainMap()  # likewise

    def run(self, region: Region, args: Sequence[Value]) -> list[Value]:
        self._runs, self._slots = self._runs.new_child(dict(zip(region.params, args))), self._slots.new_child()
        self.copies.update(self._runs.maps[0])
        outer = self._hooks
        if of_trip := outer.get(id(region)):
            self._hooks = {**outer, **of_trip(int(args[0].array))}
        try:
            return super().run(region, args)
        finally:
            self._runs, self._slots, self._hooks = self._runs.parents, self._slots.parents, outer

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        outputs = inputs if node.is_link else super().visit(node, inputs)
        if node.overwrites and not (old := self._runs[node.overwrites]).overwritten:
            old.overwritten = next_order(), 0
        if self._makes_leaves and node.op is ops.stop_gradient and node.outputs[0].is_leaf:
            outputs = [self._leaf(outputs[0], node.outputs[0].owner)]
        self._runs.update(zip(node.outputs, outputs))
        self.copies.update(zip(node.outputs, outputs))
        return outputs

    def _leaf(self, value: Value, traced: GradSlot) -> Value:
        """A hook or PyLayer may take a gradient for a leaf that the function made. Each run has its own `.grad`."""
        if traced not in self._slots:
            self._slots[traced] = slot = GradSlot()
            hooks: list[Any] = [self._bound(self._hooks[id(x)]) for x in traced.hooks if id(x) in self._hooks]
            slot.hooks = tuple(hooks)
            if isinstance(traced.grad, Tensor) and traced.grad._value.data is None:
                slot.grad = wrap(traced.grad._value)
        leaf = ops.stop_gradient(value)
        leaf.requires_grad, leaf.is_leaf, leaf.grad_info = True, True, GradInfo(self._slots[traced])
        return leaf

    def rerun(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if isinstance(op := node.op, CustomGradient) and op.rule:
            return dataclasses.replace(op, rule=self._bound(op.rule)).replay(inputs, self)
        return super().rerun(node, inputs)

    def hooks_of(self, value: Value) -> tuple[Callable[[Value], Value], ...]:
        return tuple(self._bound(self._hooks.get(id(x), x)) for x in value.hooks)

    def borrowed(self, item: Any) -> Any:
        found = self._hooks.get(id(item))
        return found.if_changed() if isinstance(found, Exposed) else found

    def _bound(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """A hook or PyLayer from one trip of a loop sees the tensors and objects of that trip."""
        return functools.partial(self._in_run, self._runs, self._hooks, function)

    def _in_run(self, values: Mapping[Value, Value], hooks: Hooks, function: Callable[[Any], Any], given: Any) -> Any:
        before = self.copies, self._hooks, current.capture
        self.copies, self._hooks, current.capture = ChainMap(values, self.copies), hooks, self  # type: ignore[assignment, arg-type]
        try:
            return function(given)
        finally:
            self.copies, self._hooks, current.capture = before

    def load(self, owner: Any, field: str) -> Any:
        value = getattr(owner, field)
        if field == "_view" and owner._value in self.copies:
            return None
        if field == "_slot" and (held := self.load(owner, "_value")).is_leaf:
            return held.owner
        return self.copies.get(value, value) if field == "_value" else value

    def concretize(self, value: Value, reason: str) -> Array:
        return self.copies.get(value, value).array


def user_backward(
    program: Region, effects: Mapping[Residual, Value], hooks: Hooks, request: VjpRequest, needs: Sequence[bool]
) -> Sequence[Grad]:
    resolver, before = Resolver(effects, hooks), current.capture

    def seeds(results: Sequence[Value]) -> list[Grad]:
        return [request.grads.get(index) for index in range(len(results))]

    current.capture = resolver
    try:
        return pullback(functools.partial(resolver.run, program), request.node.inputs, needs, seeds, request.taps)
    finally:
        current.capture = before
