"""The backward pass of a compiled call that has hooks or a PyLayer, when the caller takes the gradient.

That Python runs after the call, when its guards are long past, and it may read or write anything. So this pass
is eager: it recomputes the call on the tape and sweeps back over it, running the Python each time as eager mode does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from jitgraph._core.state import current
from jitgraph.ir.graph import Region, Value
from jitgraph.ir.op import Grad, Step
from jitgraph.ir.ops.cond import Recompute
from jitgraph.ir.sweep import pullback
from jitgraph.ir.types import Array

T = TypeVar("T")


def runs_user_code(program: Region) -> bool:
    return any(node.op.calls_user or any(value.hooks for value in node.outputs) for node in program.walk())


class _Resolver(Recompute):
    """A capture that traces nothing: it gives the tensors that a hook kept from the trace this call's data."""

    def load(self, owner: Any, field: str) -> Any:
        value = getattr(owner, field)
        if field == "_view" and owner._value in self.copies:
            return None
        return self.copies.get(value, value) if field == "_value" else value

    def store(self, owner: Any, field: str, value: Any) -> None:
        setattr(owner, field, value)

    def born(self, owner: Any) -> None:
        pass

    def concretize(self, value: Value, reason: str) -> Array:
        return self.copies.get(value, value).array

    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        return function(*args, **kwargs)

    def differentiate(self, outputs: Sequence[Value], targets: Sequence[Value] | None) -> None:
        pass

    def outside(self) -> AbstractContextManager[None]:
        return nullcontext()


def user_backward(program: Region, step: Step, needs: Sequence[bool]) -> Sequence[Grad]:
    resolver, before = _Resolver(), current.capture

    def recompute(args: list[Value]) -> Sequence[Value]:
        resolver.copies.update(zip(program.params, args))
        return resolver.run(program, args)

    def seeds(results: Sequence[Value]) -> list[Grad]:
        return [step.grads.get(index) for index in range(len(results))]

    current.capture = resolver
    try:
        return pullback(recompute, step.node.inputs, needs, seeds, step.taps)
    finally:
        current.capture = before
