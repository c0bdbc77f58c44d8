"""A branch on a run-time condition: trace both sides, then merge what they wrote."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jitgraph.ir import ops
from jitgraph.ir.builder import Builder, context, located
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.cond import close_cond
from jitgraph.jit._control import layout, merging
from jitgraph.jit._control.arm import Arm, Variables
from jitgraph.jit._errors import DeadEnd, Deopt, user_line
from jitgraph.jit._trace.journal import NOTHING, UNBOUND
from jitgraph.jit._trace.slots import KeySlot, may_be_unbound
from jitgraph.jit._trace.stand_ins import Either
from jitgraph.jit._trace.state import current
from jitgraph.jit._trace.tree_specs import Group, Kept, Leaf, TreeSpec

_NO_VARIABLES = Variables()


def branch(
    test: Value, then: Callable[[], Any], otherwise: Callable[[], Any], variables: Variables = _NO_VARIABLES
) -> Any:
    """`then() if test else otherwise()`."""
    trace = current()
    route = trace.handlers.route
    if route is None or route.builder is not context.builder:
        return _both_sides(test, then, otherwise, variables)
    ordinal, route.met = route.met, route.met + 1
    if ordinal in route.outcomes:
        ops.check(test if route.outcomes[ordinal] else ~test, Deopt, "a condition in a `try` gave two answers")
        return then() if route.outcomes[ordinal] else otherwise()
    assert route.builder
    handled, length = trace.handlers.handled, len(route.builder.nodes)
    try:
        return _both_sides(test, then, otherwise, variables)
    finally:
        if trace.handlers.handled > handled and (route.raising is None or ordinal < route.raising[0]):
            route.raising = ordinal, test, length


def _both_sides(test: Value, then: Callable[[], Any], otherwise: Callable[[], Any], variables: Variables) -> Any:
    flattener, first = layout.Flattener(), Arm(then, variables)
    if first.fails:
        _fail_if(test, first)
        return otherwise()
    arms = first, Arm(otherwise, variables)
    slots = list({**first.slots, **arms[1].slots}.values())
    _note_orders(arms)
    frozen = []
    for arm in arms:
        with arm.resumed():
            values = [NOTHING] * (len(slots) + 1) if arm.fails else [arm.result, *(slot.read() for slot in slots)]
            frozen.append(list(map(merging.freeze, values)))
    joined = list(map(merging.join, *frozen))
    # Variables that hold one object on each path go on holding one object.
    twins = [_identity(*pair) or index for index, pair in enumerate(zip(*frozen))]
    firsts = [twins.index(twin) for twin in twins]
    distinct = sorted(set(firsts))
    results = []
    for arm, side in zip(arms, frozen):
        with arm.builder:
            results.append([value for index in distinct for value in flattener.flatten(joined[index], side[index])])
    with layout.passing([*results[0], *results[1]]):
        outputs = iter(close_cond(test, first.builder, results[0], arms[1].builder, results[1]))
    if unsure := set(first.freed) ^ set(arms[1].freed):
        note = f"Compiled, a backward() under this condition frees its graph on every path:\n{user_line()}"
        for node in unsure:
            node.freed_note = note
    for node in (*first.freed, *arms[1].freed):
        node.released = True
        current().regions.freed.append(node)
    names = ["this value", *(slot.describe() for slot in slots)]
    merged = {index: layout.build(joined[index], outputs, names[index]) for index in distinct}
    for slot, index in zip(slots, firsts[1:]):
        variables.settle(slot, merged[index])
    variables.forget_dead()
    return merged[0]


def _identity(*sides: TreeSpec) -> tuple[tuple[int, int], ...] | None:
    identity = []
    for side in sides:
        spec = side.inside if isinstance(side, Kept) else side
        if isinstance(side, Kept) and type(side.value) is int:
            identity.append((0, side.value))
            continue
        if not (isinstance(spec, Leaf | Group) and spec.origins):
            return None
        identity.append((id(spec.origins[0]), id(spec.tensor) if isinstance(spec, Leaf) else 0))
    return tuple(identity)


def _note_orders(arms: Sequence[Arm]) -> None:
    """New keys get the first arm's order, then the second's. That must also be the order of the second by itself."""
    written: dict[int, tuple[dict[Hashable, KeySlot], dict[Hashable, KeySlot]]] = {}
    for side, arm in enumerate(arms):
        for slot in arm.slots.values():
            if isinstance(slot, KeySlot):
                written.setdefault(id(slot.owner), ({}, {}))[side][slot.key] = slot
    for first, second in written.values():
        slots = first | second
        if [key for key in slots if key in second] != list(second):  # so it needs a guard which keys are new
            new = [key for key, slot in slots.items() if not slot.is_present()]
            if [key for key in new if key in second] != [key for key in second if key in new]:
                owner = slots[new[0]].owner
                current().containers.unordered[id(owner)] = owner, user_line()


def _fail_if(test: Value, arm: Arm) -> None:
    effects = [node for node in arm.builder.nodes if node.op.has_effect]
    if len(effects) == 1 and isinstance(effects[0].op, ops.Check) and len(effects[0].inputs) == 1:
        holds = ops.known_array(effects[0].inputs[0])
        if holds is not None and not holds:
            with located(effects[0].location):
                effects[0].op.apply(~test)
            return
    close_cond(test, arm.builder, [], Builder(), [])


def split(either: Either, action: Callable[[Any], Any], variables: Variables = _NO_VARIABLES) -> Any:
    """`action` of whichever option is chosen at run time."""
    # Constants go first: if the action fails on them, the tensor's side needs no region.
    order = sorted(
        range(len(either.options)), key=lambda i: not isinstance(either.options[i], int | float | str | None)
    )

    def attempt(position: int) -> Any:
        index = order[position]
        if position == len(order) - 1:
            return action(either.options[index])
        chosen = ops.equal(either.selector, ops.dim_value(index))
        return branch(chosen, lambda: action(either.options[index]), lambda: attempt(position + 1), variables)

    return attempt(0)


def splitting(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`function(*args, **kwargs)`, called once for each option of any argument that is an `Either`."""
    values = [*args, *kwargs.values()]
    place = next((index for index, value in enumerate(values) if type(value) is Either), None)
    if place is None:
        return function(*args, **kwargs)

    def with_option(option: Any) -> Any:
        chosen = [*values[:place], option, *values[place + 1 :]]
        return splitting(function, tuple(chosen[: len(args)]), dict(zip(kwargs, chosen[len(args) :])))

    return split(values[place], with_option)


def holds(value: Any, wanted: object) -> Any:
    """A flag for whether `value` is `wanted`, if it is an `Either` with that option; else None."""
    places = [i for i, option in enumerate(value.options) if option is wanted] if type(value) is Either else []
    return ops.equal(value.selector, ops.dim_value(places[0])) if places else None


def without(either: Either, unwanted: object, problem: str) -> Any:
    """`either`, on the understanding that it is not `unwanted`. A call on which it is runs eagerly."""
    if (flag := holds(either, unwanted)) is None:
        return either
    ops.check(~flag, Deopt, f"{problem}\n{user_line()}")
    return excluding(either, unwanted)


def excluding(either: Either, unwanted: object) -> Any:
    """`either`, for paths on which it is known not to be `unwanted`, one of its options."""
    index = next(i for i, option in enumerate(either.options) if option is unwanted)
    rest = either.options[:index] + either.options[index + 1 :]
    if not rest:
        raise DeadEnd
    if len(rest) == 1:
        return rest[0]
    return Either(either.selector - ops.cast(either.selector > index, either.selector.dtype), rest, either.name)


def defined_or(value: Any, default: Callable[[], Any]) -> Any:
    """What has just been read from a key or attribute, or `default()` on the paths that have not set it."""
    if may_be_unbound(value):
        return split(value, lambda option: default() if option is UNBOUND else option)
    return default() if value is UNBOUND else value


def defined(value: Any) -> Any:
    """A value that has just been read from a variable, key or attribute, which some paths may not have set."""
    if type(value) is Either:
        return without(value, UNBOUND, f"{value.name} is read on a path that did not set it")
    return value
