"""Ops defined by a decomposition into others. They stay whole in the IR until the prim pass."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from jitgraph.ir import dims
from jitgraph.ir.autodiff.forward import push_region
from jitgraph.ir.autodiff.reverse import pullback
from jitgraph.ir.axes import region_axis_groups
from jitgraph.ir.builder import Builder, apart, context
from jitgraph.ir.graph import OPS, Region, Replayer, Value
from jitgraph.ir.op import AxisGroup, Op, Tangents
from jitgraph.ir.ops.maybe import dense
from jitgraph.ir.types import REALS, Array, TensorType, common_dtype, replace_axis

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
        if context.builder is None and self.vjp_rule is self.evaluate_rule is None and inputs[0].dtype.kind != "c":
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

    def expand(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        return replay.run(decomposition(self, tuple(x.type for x in inputs)), inputs)

    def infer(self, *types: TensorType) -> TensorType:
        common_dtype(self.name, types[:1], REALS)  # their rules do not conjugate
        return decomposition(self, types).results[0].type

    def evaluate(self, *arrays: Array) -> Any:
        if self.definition.evaluate_rule is not None:
            return self.definition.evaluate_rule(*arrays, **dict(self.items))
        return self.decompose(*map(Value, arrays)).data

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        if self.definition.vjp_rule is not None:
            return self.definition.vjp_rule(grad, out, needs, *inputs, **dict(self.items))
        grads = pullback(lambda args: [self.decompose(*args)], inputs, needs, lambda _: [grad])
        return [None if result is None else dense(result) for result in grads]

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value | None:
        types = tuple(x.type for x in inputs)
        if self.definition.vjp_rule is None:
            return push_region(decomposition(self, types), inputs, tangents)[1][0]
        if tangents[0] is not None and len(inputs) == 1 and _is_elementwise(self, types):
            return self.vjp(tangents[0], out, inputs, [True])[0]  # a diagonal Jacobian is its own transpose
        return super().jvp(tangents, out, inputs)

    def has_finite_slopes(self, types: Sequence[TensorType], moving: Sequence[bool]) -> bool:
        if len(types) == 1 and _is_elementwise(self, tuple(types)):  # an activation
            return True
        return all(
            not node.op.differentiable or node.op.has_finite_slopes([x.type for x in node.inputs], [True] * 3)
            for node in decomposition(self, tuple(types)).nodes
        )

    def axis_groups(self, *types: TensorType) -> Sequence[AxisGroup]:
        return _axis_groups(self, types)

    def cost(self, operands: Sequence[TensorType], results: Sequence[TensorType]) -> int:
        return sum(node.cost for node in decomposition(self, tuple(operands)).nodes)

    def saved(self, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value]:
        return ()  # `relu(x)` then `x.add_(1)` is legal in Paddle, and values are immutable, so this is still right


@functools.lru_cache(maxsize=1024)
def decomposition(op: Composite, types: tuple[TensorType, ...]) -> Region:
    """Its nodes have no location, so that their copies take the composite's."""
    with apart(), Builder() as builder:
        region = builder.close([op.decompose(*map(builder.param, types))])
    for node in region.nodes:
        node.location = None
    return region


@functools.lru_cache(maxsize=1024)
def _axis_groups(op: Composite, types: tuple[TensorType, ...]) -> Sequence[AxisGroup]:
    return [group for group in region_axis_groups(decomposition(op, types)) if _can_resize(op, types, group)]


def _can_resize(op: Composite, types: tuple[TensorType, ...], group: AxisGroup) -> bool:
    """It cannot where another operand has that axis too, and mixes its positions."""
    result, size = op.infer(*types), dims.fresh()

    def resized(x: TensorType, axis: int | None) -> TensorType:
        return x if axis is None else x.with_shape(replace_axis(x.shape, axis, size))

    try:
        region = decomposition(op, tuple(map(resized, types, group.operands)))
    except (TypeError, ValueError):
        return False
    return region.results[0].type == resized(result, group.result)


@functools.lru_cache(maxsize=1024)
def _is_elementwise(op: Composite, types: tuple[TensorType, ...]) -> bool:
    return all(
        _is_elementwise(node.op, tuple(x.type for x in node.inputs))
        if isinstance(node.op, Composite)
        else node.op.is_elementwise or not node.outputs[0].rank and not node.inputs
        for node in decomposition(op, types).nodes
    )
