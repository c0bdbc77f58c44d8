"""The reverse sweep. It serves eager and traced values alike, since rules are written in ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.graph import Node, Value, scalar
from jitgraph.ir.op import Grad, Maybe, MultiOp, Step
from jitgraph.ir.ops.elementwise import identity, where
from jitgraph.ir.types import BOOL, CompileError


def dense(grad: Value | Maybe) -> Value:
    """The gradient, with zeros where it is absent."""
    if isinstance(grad, Value):
        return grad
    return where(grad.present, grad.value, scalar(0, grad.value.dtype))


def presence(grad: Grad) -> Value:
    return grad.present if isinstance(grad, Maybe) else scalar(grad is not None, BOOL)


def any_present(grads: Iterable[Value | Maybe]) -> Value | None:
    """Whether one of `grads` exists at run time; None if one always does."""
    flags = []
    for grad in grads:
        if isinstance(grad, Value):
            return None
        flags.append(grad.present)
    return functools.reduce(lambda a, b: a | b, dict.fromkeys(flags))


def guarded(value: Value | None, present: Value | None) -> Grad:
    """`value` as a gradient that exists if `present` holds, or is None."""
    if value is None or present is None:
        return value
    if present.data is None:
        return Maybe(value, present)
    return value if present.data else None


def accumulate(total: Grad, grad: Value | Maybe) -> Value | Maybe:
    if total is None:
        return grad
    if isinstance(total, Value) and isinstance(grad, Value):
        return total | grad if total.dtype.kind == "b" else total + grad
    if isinstance(total, Maybe) and isinstance(grad, Maybe) and total.present is grad.present:
        return Maybe(total.value + grad.value, grad.present)
    summed, present = dense(total) + dense(grad), any_present((total, grad))
    return summed if present is None else Maybe(summed, present)


def through_hooks(grad: Value | Maybe, hooks: Iterable[Callable[[Value], Value]]) -> Value | Maybe:
    for hook in hooks:
        grad = hook(grad) if isinstance(grad, Value) else _hooked_if_present(grad, hook)
    return grad


def _hooked_if_present(grad: Maybe, hook: Callable[[Value], Value]) -> Maybe:
    from jitgraph.ir.ops.cond import cond  # it is written in terms of this module

    return Maybe(cond(grad.present, lambda: [hook(grad.value)], lambda: [grad.value])[0], grad.present)


def sweep(
    seeds: Iterable[tuple[Value, Grad]],
    is_target: Callable[[Value], bool],
    *,
    since: float = 0,
    blocked: Callable[[Value], bool] | None = None,
    release: bool = False,
    stop_at_targets: bool = False,
) -> dict[Value, Value | Maybe]:
    """The gradient of each target that the seeded values depend on. Rules run in the current grad mode.

    since    No target was made by a node of a lower order, so the search stops there.
    blocked  Values that no gradient flows into.
    release  Free the nodes passed, so that a second sweep over them is an error.
    """
    pending: dict[Value, Value | Maybe] = {}
    for value, seed in seeds:
        if seed is not None and value.requires_grad:
            pending[value] = accumulate(pending.get(value), seed)
    produced, targets = _search(pending, is_target, since, blocked, stop_at_targets)
    while any([op.unfold(node, taps) for op, node, taps in _tapped(produced, targets)]):
        produced, targets = _search(pending, is_target, since, blocked, stop_at_targets)
    for value in targets:
        if value.unlinked and any(node.order in value.unlinked for node in produced):
            raise CompileError(
                "this gradient is taken for one result of a compiled branch, loop or call, and must flow through "
                "another that is computed from it inside. Compute that other result afterwards"
            )
    tapped = {node for _, node, _ in _tapped(produced, targets)}
    nodes = sorted(produced, key=lambda node: node.order)
    wanted = set(targets)
    for node in nodes:
        if not wanted.isdisjoint(node.inputs) or node.released or node in tapped:
            wanted.update(produced[node])

    found: dict[Value, Value | Maybe] = {}
    location, tracing = context.location, context.builder is not None
    try:
        for node in reversed(nodes):
            grads = {}
            for value in produced.pop(node):
                if (grad := pending.pop(value, None)) is not None:
                    grads[value] = through_hooks(grad, value.hooks) if value.hooks else grad
                    if value in targets:
                        found[value] = grads[value]
            if not grads:
                continue
            # The results of a branch or loop may have nothing in common; what they do share is freed by itself.
            if node.released and not node.op.regions and not (since and all(value in targets for value in grads)):
                raise freed_error()
            if tracing:
                context.location = node.location
            needs = [value in wanted for value in node.inputs]
            if isinstance(node.op, MultiOp):
                results = _step_many(node.op, node, grads, needs, targets, found)
            elif True in needs:
                results = _step_one(node, *grads.popitem(), needs)
            else:
                continue
            for value, need, grad in zip(node.inputs, needs, results):
                if need and grad is not None:
                    pending[value] = accumulate(pending.get(value), grad)
            if release and (not isinstance(node.op, MultiOp) or node.op.release(node, [out.index for out in grads])):
                node.released = True
                if not node.outputs:
                    node.inputs = ()
                    node.op = identity  # a compiled call or PyLayer holds its residuals
    finally:
        context.location = location
    found.update((value, grad) for value, grad in pending.items() if value in targets)
    return found


def _search(
    roots: Iterable[Value],
    is_target: Callable[[Value], bool],
    since: float,
    blocked: Callable[[Value], bool] | None,
    stop_at_targets: bool,
) -> tuple[dict[Node, list[Value]], set[Value]]:
    """The nodes on the tape behind `roots`, each with its outputs that are used, and the targets among all."""
    produced: dict[Node, list[Value]] = {}
    targets = set()
    seen = set(roots)
    stack = list(seen)
    while stack:
        value = stack.pop()
        if blocked is not None and blocked(value):
            continue
        if is_target(value):
            targets.add(value)
            if stop_at_targets:
                continue
        node = value.node
        if node is None or value.is_leaf or node.order < since or not node.op.differentiable:
            continue
        if node in produced:
            produced[node].append(value)
            continue
        produced[node] = [value]
        for source in node.inputs:
            if source.requires_grad and source not in seen:
                seen.add(source)
                stack.append(source)
    # A result that is only a target still takes the gradients of the results computed from it.
    for node, values in produced.items():
        if isinstance(node.op, MultiOp):
            siblings = [value for value in node.op.results_of(node) if value not in seen and is_target(value)]
            values += siblings
            targets.update(siblings)
    return produced, targets


def _taps(op: MultiOp, node: Node, used: Iterable[Value], targets: set[Value]) -> list[Value]:
    """The results whose whole gradient is wanted, and from which one of those `used` is computed inside `node`."""
    watched = [value for value in op.results_of(node) if value in targets or value.hooks]
    return [value for value in watched if not op.feeds(value.index).isdisjoint(other.index for other in used)]


def _tapped(produced: dict[Node, list[Value]], targets: set[Value]) -> list[tuple[MultiOp, Node, list[Value]]]:
    return [
        (node.op, node, taps)
        for node, used in produced.items()
        if isinstance(node.op, MultiOp) and (taps := _taps(node.op, node, used, targets))
    ]


def freed_error() -> SystemError:
    return SystemError("this graph was freed by an earlier backward(); pass retain_graph=True to that call to keep it")


def check_unchanged(value: Value, node: Node, reader: str) -> None:
    """The gradient of the op named `reader` needs `value` as it was when `node` was recorded."""
    if value.overwritten and node.order < value.overwritten[0]:
        version = value.overwritten[1]
        raise RuntimeError(
            f"a {value.type} tensor that the gradient of {reader} needs was modified in place: "
            f"received tensor_version:{version + 1} != wrapper_version_snapshot:{version}"
        )


def _step_one(node: Node, out: Value, grad: Value | Maybe, needs: Sequence[bool]) -> Sequence[Grad]:
    for value in node.op.saved(out, node.inputs, needs):
        if value.overwritten:
            check_unchanged(value, node, node.op.name)
    if isinstance(grad, Value):
        return node.op.vjp(grad, out, node.inputs, needs)
    return [guarded(result, grad.present) for result in node.op.vjp(grad.value, out, node.inputs, needs)]


def _step_many(
    op: MultiOp,
    node: Node,
    grads: dict[Value, Value | Maybe],
    needs: Sequence[bool],
    targets: set[Value],
    found: dict[Value, Value | Maybe],
) -> Sequence[Grad]:
    by_index = {value.index: grad for value, grad in grads.items()}
    taps = _taps(op, node, grads, targets)
    if any(value.hooks for value in taps):
        raise CompileError(
            f"{node.location}: a hook is registered on one result of a compiled branch, loop or call, and another "
            "result is computed from it inside. Register the hook where the tensor is made."
        )
    if not taps and True not in needs:
        return ()
    # A gradient that can be differentiated again is computed from the operands, bypassing these results.
    inner = op.results_of(node) if context.grad_enabled else ()
    bypassed = [value for value in inner if value.requires_grad and not op.feeds(value.index).isdisjoint(by_index)]
    results = op.backward(Step(node, by_index, needs, [value.index for value in taps]))
    for value in bypassed:
        grads_made = (grad.value if isinstance(grad, Maybe) else grad for grad in results if grad is not None)
        value.unlinked = (*value.unlinked, *{grad.node.order for grad in grads_made if grad.node})
    found.update((value, grad) for value, grad in zip(taps, results[len(needs) :]) if grad is not None)
    return results


def gradients(seeds: Iterable[tuple[Value, Grad]], targets: Sequence[Value]) -> list[Grad]:
    """The gradient of each of `targets`, None where the seeded values do not depend on it."""
    since = min((target.node.order if target.node else 0 for target in targets), default=0)
    found = sweep(seeds, set(targets).__contains__, since=since)
    return [found.get(target) for target in targets]


def watch(value: Value) -> Value:
    """A copy of `value` that gradients can be taken for, and which stays linked to it."""
    with grad_mode(True):
        copy = identity(value)
    copy.requires_grad = True
    return copy


def pullback(
    function: Callable[[list[Value]], Sequence[Value]],
    inputs: Sequence[Value],
    needs: Sequence[bool],
    grads: Callable[[Sequence[Value]], Iterable[Grad]],
    taps: Sequence[int] = (),
) -> list[Grad]:
    """Recompute `function(inputs)`, and pull `grads(results)` back to the inputs and the tapped results."""
    args = [watch(value) if need else value for value, need in zip(inputs, needs)]
    with grad_mode(True):
        results = function(args)
    targets = [*(arg for arg, need in zip(args, needs) if need), *(results[tap] for tap in taps)]
    found = iter(gradients(zip(results, grads(results)), targets))
    return [*(next(found) if need else None for need in needs), *found]
