"""Ops defined by a decomposition into others. They stay whole in the IR until the prim pass."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from jitgraph.ir.builder import context
from jitgraph.ir.graph import OPS, Value
from jitgraph.ir.op import Op
from jitgraph.ir.replay import Replay, trace
from jitgraph.ir.sweep import dense, pullback
from jitgraph.ir.types import Array, TensorType

Rule = TypeVar("Rule", bound=Callable[..., Any])


@dataclass
class _Prim:
    """With prim off, a composite that has its own gradient op keeps it, and that op has no derivative."""

    enabled: bool = True


prim = _Prim()


class Definition:
    """Made by `@composite`. Operands are positional and attributes are keywords, here and in every rule."""

    def __init__(self, decompose: Callable[..., Value]) -> None:
        self.name, self.decompose = decompose.__name__, decompose
        self.vjp_rule: Callable[..., Sequence[Value | None]] | None = None
        self.evaluate_rule: Callable[..., Any] | None = None
        OPS[self.name] = lambda **attributes: Composite(self, tuple(attributes.items()))

    def vjp(self, rule: Rule) -> Rule:
        """Differentiate by `rule(grad, out, needs, *operands)` rather than through the decomposition."""
        self.vjp_rule = rule
        return rule

    def evaluation(self, rule: Rule) -> Rule:
        """Evaluate eagerly by `rule(*arrays)`, which may work in place on its own temporaries."""
        self.evaluate_rule = rule
        return rule

    def __call__(self, *inputs: Value, **attributes: Any) -> Value:
        if context.builder is None and self.vjp_rule is None and self.evaluate_rule is None:
            return self.decompose(*inputs, **attributes)
        return Composite(self, tuple(attributes.items()))(*inputs)


composite = Definition


@dataclass(frozen=True)
class Composite(Op):
    definition: Definition
    items: tuple[tuple[str, Any], ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.definition.name)

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(self.items)

    def decompose(self, *inputs: Value) -> Value:
        return self.definition.decompose(*inputs, **dict(self.items))

    def expand(self, inputs: Sequence[Value], replay: Replay) -> Sequence[Value]:
        return [self.decompose(*inputs)]

    def infer(self, *types: TensorType) -> TensorType:
        return _result_type(self, types)

    def evaluate(self, *arrays: Array) -> Any:
        if self.definition.evaluate_rule is not None:
            return self.definition.evaluate_rule(*arrays, **dict(self.items))
        return self.decompose(*map(Value, arrays)).data

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        if self.definition.vjp_rule is not None:
            return self.definition.vjp_rule(grad, out, needs, *inputs, **dict(self.items))
        grads = pullback(lambda args: [self.decompose(*args)], inputs, needs, lambda _: [grad])
        return [None if result is None else dense(result) for result in grads]

    def saved(self, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value]:
        return ()  # `relu(x)` then `x.add_(1)` is legal in Paddle, and values are immutable, so this is still right


@functools.lru_cache(maxsize=1024)
def _result_type(op: Composite, types: tuple[TensorType, ...]) -> TensorType:
    return trace(lambda *inputs: [op.decompose(*inputs)], types).results[0].type
