"""The reverse sweep. It serves eager and traced values alike, since rules are written in ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from jitgraph.ir.autodiff.tape import TapeOp, check_unchanged, earliest, freed_error, intact, results_of, search
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.op import Grad, Maybe, MultiOp, VjpRequest
from jitgraph.ir.ops.cond import cond
from jitgraph.ir.ops.elementwise import identity
from jitgraph.ir.ops.maybe import accumulate, dense, guarded, if_present, presence
from jitgraph.ir.types import CompileError

Grads: TypeAlias = dict[Value, Value | Maybe]

# The `backward` of each class of op with regions. These sweep over the regions, so `control` supplies them.
REGION_RULES: dict[type, Callable[[Any, VjpRequest], Sequence[Grad]]] = {}

# Each is shown every gradient that a node's rule gives.
gradient_listeners: list[Callable[[Node, Value | Maybe], None]] = []


def through_hooks(grad: Value | Maybe, hooks: Iterable[Callable[[Value], Value]]) -> Value | Maybe:
    for hook in hooks:
        grad = hook(grad) if isinstance(grad, Value) else _hooked_if_present(grad, hook)
    return grad


def _hooked_if_present(grad: Maybe, hook: Callable[[Value], Value]) -> Maybe:
    return grad._replace(value=cond(grad.present, lambda: [hook(grad.value)], lambda: [grad.value])[0])


def sweep(
    seeds: Iterable[tuple[Value, Grad]],
    is_target: Callable[[Value], bool],
    *,
    since: float = 0,
    blocked: Callable[[Value], bool] | None = None,
    release: bool = False,
    stop_at_targets: bool = False,
) -> Grads:
    """The gradient of each target that the seeded values depend on. Rules run in the current grad mode.

    since    No target was made by a node of a lower order, so the search stops there.
    blocked  Values that no gradient flows into.
    release  Free the nodes passed, so that a second sweep over them is an error.

    With `stop_at_targets`, each path from a seed counts once, for the first target on it. A path that runs inside a
    branch or loop from one of its results to another meets no target there.
    """
    pending: Grads = {}
    for value, seed in seeds:
        if seed is not None and value.requires_grad:
            pending[value] = accumulate(pending.get(value), seed)
    while (path := _Path(pending, is_target, since, blocked, stop_at_targets)).unfold():
        pass
    path.check_links()
    produced, targets, nodes = path.produced, path.targets, sorted(path.produced, key=lambda node: node.order)
    wanted = set(targets)
    for node in nodes:
        if not wanted.isdisjoint(node.inputs) or node.released or node in path.tapped:
            wanted.update(produced[node])
        elif isinstance(node.op, TapeOp) and targets.isdisjoint(produced[node]):
            node.op.check_passable(node, [value.index for value in produced[node]])
            wanted.update(produced[node] if release else ())  # its graph begins at leaves of its own, and is freed too

    found: Grads = {}
    location, tracing = context.location, context.builder is not None
    try:
        for node in reversed(nodes):
            grads = {}
            for value in produced.pop(node):
                if (grad := pending.pop(value, None)) is not None:
                    grads[value] = through_hooks(grad, hooks) if (hooks := value.grad_info.hooks) else grad
                    if value in targets:
                        found[value] = grads[value]
            if not grads:
                continue
            # The results of a branch or loop may have nothing in common; what they do share is freed by itself.
            if node.released and not node.op.regions and not (since and all(value in targets for value in grads)):
                raise freed_error(node)
            if tracing or gradient_listeners:
                context.location = node.location and node.location.backward
            needs = [value in wanted for value in node.inputs]
            if isinstance(node.op, MultiOp):
                tappable = set() if stop_at_targets else targets
                results = _pull_many(node.op, node, grads, needs, tappable, pending, found)
            elif True in needs:
                results = _pull_one(node, *grads.popitem(), needs)
            else:
                continue
            for value, need, grad in zip(node.inputs, needs, results):
                if need and grad is not None:
                    for listener in gradient_listeners:
                        listener(node, grad)
                    pending[value] = accumulate(pending.get(value), grad)
            if not release or node.is_link:
                continue
            if not isinstance(node.op, TapeOp) or node.op.release(node, [out.index for out in grads]):
                node.released = True
                if not node.outputs:
                    node.inputs = ()
                    node.op = identity  # a compiled call or PyLayer holds its residuals
    finally:
        context.location = location
        if release:
            intact.clear()
    found.update((value, grad) for value, grad in pending.items() if value in targets)
    return found


class _Path:
    """The nodes that a sweep will pass, and the targets among their values.

    A tap is a result whose whole gradient is wanted, and from which another result of its node is computed inside.
    """

    def __init__(
        self,
        roots: Iterable[Value],
        is_target: Callable[[Value], bool],
        since: float,
        blocked: Callable[[Value], bool] | None,
        stop_at_targets: bool,
    ) -> None:
        targets: set[Value] = set()

        def visit(value: Value) -> bool:
            if blocked is not None and blocked(value):
                return False
            if is_target(value):
                targets.add(value)
                return not stop_at_targets
            return True

        self.produced, self.targets = search(roots, since, visit), targets
        self.tapped: dict[Node, list[Value]] = {}
        self._cut: list[Node] = []  # those that hide a result, or in which one is computed from a blocked one
        for node, used in () if stop_at_targets else self.produced.items():
            if isinstance(node.op, MultiOp):
                # A result that is only a target still takes the gradients of the results computed from it.
                others = (x for x in results_of(node) if x not in used and x not in targets)
                siblings = [x for x in others if is_target(x) and not (blocked and blocked(x))]
                used += siblings
                targets.update(siblings)
                if taps := _taps(node.op, node, used, targets):
                    self.tapped[node] = taps
                if isinstance(node.op, TapeOp) and node.op.hides(_watched(node, targets)):
                    self._cut.append(node)
                if blocked and (node.op.regions or isinstance(node.op, TapeOp)):
                    stops = (x for x in results_of(node) if x.requires_grad and blocked(x))
                    if any(not node.op.feeds(x.index).isdisjoint(y.index for y in used) for x in stops):
                        self._cut.append(node)

    def unfold(self) -> bool:
        """Open up the nodes that cannot serve their taps. Gives whether that changed the tape."""
        if self._cut:
            node = self._cut[0]
            if not isinstance(node.op, TapeOp):
                raise CompileError(
                    "`no_grad_vars` names one result of a compiled branch or loop, and another is computed from it "
                    "inside. Compute that other result afterwards"
                )
            return node.op.unfold(node, (), always=True)
        return any([node.op.unfold(node, taps) for node, taps in self.tapped.items() if isinstance(node.op, TapeOp)])

    def check_links(self) -> None:
        for value in self.targets:
            if (unlinked := value.grad_info.unlinked) and any(node.order in unlinked for node in self.produced):
                raise CompileError(
                    "this gradient is taken for one result of a compiled branch, loop or call, and must flow through "
                    "another that is computed from it inside. Compute that other result afterwards"
                )


def _watched(node: Node, targets: set[Value]) -> Iterator[Value]:
    yield from (value for value in results_of(node) if value in targets or value.grad_info.hooks)


def _taps(op: MultiOp, node: Node, used: Iterable[Value], targets: set[Value]) -> list[Value]:
    return [x for x in _watched(node, targets) if not op.feeds(x.index).isdisjoint(other.index for other in used)]


def _pull_one(node: Node, out: Value, grad: Value | Maybe, needs: Sequence[bool]) -> Sequence[Grad]:
    op = node.op
    for value in op.saved(out, node.inputs, needs):
        if value.grad_info.overwritten:
            check_unchanged(value, node, op.name)
    if op is if_present and not node.inputs[0].rank:
        grad = Maybe(grad.value if isinstance(grad, Maybe) else grad, presence(grad) & node.inputs[0])
    if isinstance(grad, Value):
        return op.vjp(grad, out, node.inputs, needs)
    if op.reads_part:  # zeroing the part is cheaper than zeroing the whole
        grad = Maybe(dense(grad), grad.present, zeroed=True)
    zeroed = grad.zeroed and op.is_linear
    return [guarded(result, grad.present, zeroed) for result in op.vjp(grad.value, out, node.inputs, needs)]


def _pull_many(
    op: MultiOp, node: Node, grads: Grads, needs: Sequence[bool], targets: set[Value], pending: Grads, found: Grads
) -> Sequence[Grad]:
    by_index = {value.index: grad for value, grad in grads.items()}
    taps = _taps(op, node, grads, targets)
    if any(value.grad_info.hooks for value in taps):
        raise CompileError(
            f"{node.location}: a hook is registered on one result of a compiled branch, loop or call, and another "
            "result is computed from it inside. Register the hook where the tensor is made."
        )
    if not taps and True not in needs:
        return ()
    # A gradient that can be differentiated again is computed from the operands, bypassing these results.
    inner = results_of(node) if context.grad_enabled else ()
    bypassed = [value for value in inner if value.requires_grad and not op.feeds(value.index).isdisjoint(by_index)]
    request = VjpRequest(node, by_index, needs, [value.index for value in taps], pending)
    results = REGION_RULES[type(op)](op, request) if op.regions else op.backward(request)
    for value in bypassed:
        made = (grad.value if isinstance(grad, Maybe) else grad for grad in results if grad is not None)
        orders = {grad.node.order for grad in made if grad.node}
        value.grad_info = value.grad_info._replace(unlinked=(*value.grad_info.unlinked, *orders))
    found.update((value, grad) for value, grad in zip(taps, results[len(needs) :]) if grad is not None)
    return results


def gradients(seeds: Iterable[tuple[Value, Grad]], targets: Sequence[Value]) -> list[Grad]:
    """The gradient of each of `targets`, None where the seeded values do not depend on it."""
    found = sweep(seeds, set(targets).__contains__, since=earliest(targets))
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
    totals: Sequence[Grad] = (),
) -> list[Grad]:
    """Recompute `function(inputs)`, and pull `grads(results)` back to the inputs and the tapped results.

    The inputs' gradients start from `totals`.
    """
    args = [watch(value) if need else value for value, need in zip(inputs, needs)]
    for arg, need in zip(args, needs):
        if need and arg.node:
            arg.node.is_link = True
    with grad_mode(True):
        results = function(args)
    targets = [*(arg for arg, need in zip(args, needs) if need), *(results[tap] for tap in taps)]
    found = iter(gradients([*zip(args, totals), *zip(results, grads(results))], targets))
    return [*(next(found) if need else None for need in needs), *found]
