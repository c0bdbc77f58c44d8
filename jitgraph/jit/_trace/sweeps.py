"""Gradients taken inside a trace see only what was traced. This refuses those that eager code would take further."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from jitgraph._core.tensor import Tensor
from jitgraph.ir.builder import Builder, context
from jitgraph.ir.graph import Value
from jitgraph.jit._errors import Line, Refusal, refuse, user_line
from jitgraph.jit._trace.guards import Source
from jitgraph.jit._trace.state import Trace, current


@dataclass(frozen=True)
class InnerSweep:
    """A call of `grad`, or of `backward` if there are no `targets`, inside the body that `loop` records."""

    loop: Builder
    roots: Sequence[Value]
    targets: Sequence[Value] | None
    line: Line


def upstream(roots: Iterable[Value], stop: Container[Value] = ()) -> set[Value]:
    """The values that a gradient of `roots` flows into, those included, without passing one in `stop`."""
    seen = {root for root in roots if root.requires_grad}
    pending = list(seen)
    while pending:
        value = pending.pop()
        node = None if value.is_leaf or value in stop else value.node
        if node is not None and not node.frozen and node.op.differentiable:
            sources = [source for source in node.inputs if source.requires_grad and source not in seen]
            seen.update(sources)
            pending += sources
    return seen


def check_sweep(trace: Trace, roots: Sequence[Value], targets: Sequence[Value] | None) -> None:
    tensors = trace.tensors
    tensors.identity_matters = True
    reached = upstream(roots)
    entered = {value: source for value, source in tensors.lifted.items() if value in reached and not value.is_leaf}
    for loop in tensors.loops:
        tensors.sweeps.append(InnerSweep(loop, roots, targets, user_line()))
    if targets is None:
        assert context.builder
        outer = (value.node for value in reached if value.depth < context.builder.depth and not value.is_leaf)
        trace.freed += [node for node in outer if node and not node.released]
        for source in entered.values():
            refuse(
                f"`backward` reaches `{source.label}`, which was computed outside this function with a gradient",
                "Detach it, or call `backward` outside",
            )
        return
    if not tensors.copies.isdisjoint(targets):
        refuse("a gradient is taken for an item of a list that a loop on tensors filled")
    for target in targets:
        origins = trace.aliases.origins_of(tensors.merged.get(target))
        values = [tensors.peek(origin) for origin in origins if isinstance(origin, Tensor)]
        if values and not upstream(roots, [target]).isdisjoint(values):
            refuse("a gradient is taken for a tensor that a tensor condition or loop chose among others that are used")
    if entered:
        _guard_independence(trace, entered, [target for target in targets if target in tensors.lifted])


def _guard_independence(trace: Trace, entered: dict[Value, Source], targets: Sequence[Value]) -> None:
    """No input that the gradient reaches may be computed, outside, from an input that it is taken for."""
    if not targets:
        return
    tensors = trace.tensors
    held = independent(*([tensors.examples[value] for value in group] for group in (entered, targets)))
    arguments = (", ".join(tensors.lifted[value].variable for value in group) for group in (entered, targets))
    test = "{}([{}], [{}])".format(trace.guards.constant(independent), *arguments)
    source = next(iter(entered.values()))
    trace.guards.require(f"{test} is {held}", source, "related to the other inputs in another way", "")
    if not held:
        refuse(
            f"this gradient must flow through `{source.label}` into what was computed before the call",
            "Compute it inside the function",
        )


def independent(computed: Sequence[Value], targets: Sequence[Value]) -> bool:
    if any(target.hooks for target in targets):
        return False
    behind = upstream(source for value in computed if value.node for source in value.node.inputs)
    owners = {value.owner for value in behind if value.is_leaf}
    # Results of one compiled call may be computed from each other.
    siblings = {value.node: value for value in computed if value.node}
    return not any(
        target.owner in owners
        if target.is_leaf
        else target in behind or siblings.get(target.node, target) is not target  # type: ignore[arg-type]
        for target in targets
    )


def check_inner_gradients(
    builder: Builder, params: Sequence[Value], initial: Sequence[Value], results: Sequence[Value]
) -> None:
    for sweep in current().tensors.sweeps:
        if sweep.loop is builder and _crosses_trips(sweep, builder, params, initial, results):
            raise Refusal(
                "this gradient is taken inside a loop on tensors, and would have to flow through its earlier trips",
                "Detach what the loop carries",
                sweep.line,
            )


def _crosses_trips(
    sweep: InnerSweep, builder: Builder, params: Sequence[Value], initial: Sequence[Value], results: Sequence[Value]
) -> bool:
    reached = upstream(sweep.roots)
    entered = {index for index, param in enumerate(params) if param in reached and not param.is_leaf}
    if sweep.targets is None:
        return bool(entered)
    for target in sweep.targets:
        if target in params and not target.is_leaf:
            # On each trip the target is a value from the trip before, which other carries may be computed from.
            own = params.index(target)
            before = upstream(value for index in entered - {own} for value in (initial[index], results[index]))
            if initial[own] in before | reached or results[own] in before | (
                reached if results[own].depth < builder.depth else set()
            ):
                return True
        elif target.depth < builder.depth or target.is_leaf:
            seen: set[int] = set()
            while pending := entered - seen:
                seen |= pending
                before = upstream(value for index in pending for value in (initial[index], results[index]))
                if target in before or (target.is_leaf and any(value.owner is target.owner for value in before)):
                    return True
                entered = entered | {
                    index for index, param in enumerate(params) if param in before and not param.is_leaf
                }
    return False
