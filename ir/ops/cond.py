"""A branch on a run-time condition."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from jitgraph.ir import dims
from jitgraph.ir.builder import Builder, context
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Grad, Maybe, MultiOp, Step
from jitgraph.ir.ops.shape import reshape, zeros_like
from jitgraph.ir.ops.source import known_array
from jitgraph.ir.replay import Replay
from jitgraph.ir.sweep import guarded, presence, pullback
from jitgraph.ir.types import BOOL, ShapeError, TensorType


class RegionOp(MultiOp):
    """What branches and loops share."""

    @cached_property
    def has_effect(self) -> bool:  # type: ignore[override]
        return any(node.op.has_effect for region in self.regions for node in region.nodes)

    @cached_property
    def may_raise(self) -> bool:  # type: ignore[override]
        return any(node.op.may_raise and not node.is_rerun for region in self.regions for node in region.nodes)

    def symbols(self) -> set[dims.Symbol]:
        """The outer symbols that the regions name."""
        return super().symbols().union(*map(free_symbols, self.regions))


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


class Recompute(Replay):
    """Replays for a backward pass, which must not print or check again."""

    reruns = True

    def __init__(self) -> None:
        super().__init__()
        self.copies: dict[Value, Value] = {}  # what each value was last recomputed as

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        outputs = super().visit(node, inputs) if node.outputs else ()
        self.copies.update(zip(node.outputs, outputs))
        return outputs


def worth_storing(region: Region, varying: set[dims.Symbol]) -> list[Value]:
    """The values that a backward pass should not recompute, except those whose sizes are `varying`."""
    costly = [out for node in region.nodes if node.op.is_expensive for out in node.outputs]
    return [value for value in costly if not dims.symbols(value.shape) & varying]


@dataclass(frozen=True, eq=False)
class Cond(RegionOp):
    """Runs `then` or `otherwise` on the operands after the first, a bool scalar.

    Where the branches' sizes differ, the result binds a new symbol.
    """

    then: Region
    otherwise: Region
    name = "cond"

    @property
    def regions(self) -> Sequence[Region]:
        return self.then, self.otherwise

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        for region in self.regions:
            if list(types) != [TensorType(BOOL, ()), *(param.type for param in region.params)]:
                raise TypeError(f"cond takes a bool scalar and its regions' parameters, but got {list(types)}")
        if [(x.dtype, x.rank) for x in self.then.results] != [(x.dtype, x.rank) for x in self.otherwise.results]:
            raise ShapeError(f"cond: the branches give {self.then.results} and {self.otherwise.results}")
        joined: dict[tuple[dims.Dim, dims.Dim], dims.Dim] = {}
        return [
            x.type.with_shape(
                a if a == b else joined.setdefault((a, b), dims.fresh()) for a, b in zip(x.shape, y.shape)
            )
            for x, y in zip(self.then.results, self.otherwise.results)
        ]

    def replay(self, inputs: Sequence[Value], replay: Replay) -> Sequence[Value]:
        test, *args = inputs
        return cond(test, lambda: replay.run(self.then, args), lambda: replay.run(self.otherwise, args))

    def flow(self, active: Sequence[bool], results: int) -> Sequence[bool]:
        return [a or b for a, b in zip(self.then.flow(active[1:]), self.otherwise.flow(active[1:]))]

    def feeds(self, result: int) -> set[int]:
        return fed_results(self.then, result) | fed_results(self.otherwise, result)

    def backward(self, step: Step) -> Sequence[Grad]:
        test, *args = step.node.inputs
        primals = [*args, *(step.node.outputs[tap] for tap in step.taps)]
        needs = [need or bool(step.taps and arg.requires_grad) for arg, need in zip(args, step.needs[1:])]

        def seeds(results: Sequence[Value]) -> list[Grad]:
            return [retyped(step.grads.get(index), result) for index, result in enumerate(results)]

        def pull(region: Region) -> list[Grad]:
            grads = pullback(lambda args: Recompute().run(region, args), args, needs, seeds, step.taps)
            return [retyped(grad, primal) for grad, primal in zip(grads, primals)]

        builders = Builder(), Builder()
        sides = []
        for builder, region in zip(builders, self.regions):
            with builder:
                sides.append(pull(region))
        possible = [a is not None or b is not None for a, b in zip(*sides)]
        certain = [isinstance(a, Value) and isinstance(b, Value) for a, b in zip(*sides)]
        packed = []
        for builder, side in zip(builders, sides):
            with builder:
                packed.append([v for grad, x, keep in zip(side, primals, possible) if keep for v in pack(grad, x)])
        results = iter(close_cond(test, builders[0], packed[0], builders[1], packed[1]))
        grads: list[Grad] = [None]
        for keep, always in zip(possible, certain):
            value, present = (next(results), next(results)) if keep else (None, None)
            grads.append(guarded(value, None if always else present))
        return grads


def retyped(grad: Grad, primal: Value) -> Grad:
    """`grad` typed as its primal, whose sizes it has at run time."""
    if isinstance(grad, Maybe):
        return Maybe(reshape(grad.value, primal.shape), grad.present)
    return None if grad is None else reshape(grad, primal.shape)


def pack(grad: Grad, primal: Value) -> tuple[Value, Value]:
    """A gradient as the (value, present) pair in which it crosses a region's boundary."""
    return zeros_like(primal) if grad is None else grad if isinstance(grad, Value) else grad.value, presence(grad)


def close_cond(
    test: Value, then: Builder, then_results: Sequence[Value], otherwise: Builder, otherwise_results: Sequence[Value]
) -> Sequence[Value]:
    """Emit the branch between what two parameterless builders recorded."""
    captures = list(dict.fromkeys([*then.captures(then_results), *otherwise.captures(otherwise_results)]))
    return Cond(then.close(then_results, captures), otherwise.close(otherwise_results, captures)).apply(test, *captures)


def cond(test: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]) -> Sequence[Value]:
    """`then() if test else otherwise()`, eagerly or in a trace."""
    known = test.array if context.builder is None else known_array(test)
    if known is not None:
        return then() if known else otherwise()
    with Builder() as first:
        first_results = then()
    with Builder() as second:
        second_results = otherwise()
    return close_cond(test, first, first_results, second, second_results)
