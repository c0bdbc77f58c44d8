"""The tape: the nodes behind a value, eager or traced, that a derivative can flow through."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Iterable, Sequence

from jitgraph.ir.graph import Node, Value
from jitgraph.ir.op import MultiOp, Tangents

intact: weakref.WeakSet[Value] = weakref.WeakSet()
"""Values whose whole graph is known not to be freed. A sweep that frees anything empties it."""


class TapeOp(MultiOp):
    """One node of the eager tape that stands for many, as a compiled call does."""

    can_push = True  # whether `push` works

    def results_of(self, node: Node) -> Sequence[Value]:
        """The results of `node` that are still alive."""
        raise NotImplementedError

    def unfold(self, node: Node, taps: Sequence[Value], *, always: bool = False) -> bool:
        """Replace `node` on the tape by the nodes that it stands for, `always` or if `backward` cannot serve `taps`."""
        raise NotImplementedError

    def hides(self, watched: Iterable[Value]) -> bool:
        """Whether only `unfold` can give the whole gradient of these results, or hook it."""
        raise NotImplementedError

    def check_kept(self, node: Node, results: Collection[int]) -> None:
        """Raise if some of the graph behind `results` has been freed."""
        raise NotImplementedError

    def check_passable(self, node: Node, results: Collection[int]) -> None:
        """Likewise where no gradient is wanted of `node`, so that `backward` will not report what it freed itself."""
        raise NotImplementedError

    def may_be_freed(self, node: Node, result: int) -> bool:
        """Whether some of the graph behind that result has been freed, on any path."""
        raise NotImplementedError

    def release(self, node: Node, results: Collection[int]) -> bool:
        """Free the graph behind `results`. Gives whether that leaves nothing to differentiate."""
        raise NotImplementedError

    def note_overwrite(self, result: int, version: int) -> None:
        """The tensor of that result is changed in place. The result may be gone by the time of a sweep."""

    def push(self, node: Node, tangents: Tangents) -> Tangents:
        """The tangent of each result."""
        raise NotImplementedError


def results_of(node: Node) -> Sequence[Value]:
    """The results of `node` that are known. An eager node keeps none, which would be a reference cycle."""
    return node.op.results_of(node) if isinstance(node.op, TapeOp) else node.outputs


def search(
    roots: Iterable[Value], since: float = 0, visit: Callable[[Value], bool] | None = None
) -> dict[Node, list[Value]]:
    """The nodes behind `roots` of order `since` or higher, each with those of its results that are used.

    `visit` is given each value that is met, and says whether to go on behind it.
    """
    produced: dict[Node, list[Value]] = {}
    seen = set(roots)
    stack = list(seen)
    while stack:
        value = stack.pop()
        if visit is not None and not visit(value):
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
    return produced


def earliest(targets: Iterable[Value]) -> float:
    """No path to one of `targets` goes through a node of a lower order than this."""
    return min((x.node.order if x.node and not x.is_leaf else 0 for x in targets), default=0)


def runs_user_code(nodes: Iterable[Node]) -> bool:
    """Whether differentiating `nodes` calls a hook or a PyLayer."""
    return any(
        node.op.calls_user
        or any(value.grad_info.hooks for value in node.outputs)
        or any(runs_user_code(region.nodes) for region in node.op.regions)
        for node in nodes
    )


def freed_error(node: Node | None = None) -> SystemError:
    error = SystemError("this graph was freed by an earlier backward(); pass retain_graph=True to that call to keep it")
    if node is not None and node.freed_note:
        error.add_note(node.freed_note)
    return error


def mark_overwritten(value: Value, order: int, version: int) -> None:
    """The nodes before `order` can no longer read `value`, which was that version of its tensor."""
    if value.overwritten is None:
        value.overwritten = order, version
        if value.node and isinstance(value.node.op, TapeOp):
            value.node.op.note_overwrite(value.index, version)


def check_unchanged(value: Value, node: Node, reader: str) -> None:
    """The gradient of the op named `reader` needs `value` as it was when `node` was recorded."""
    if (overwritten := value.grad_info.overwritten) and node.order < overwritten[0]:
        version = overwritten[1]
        raise RuntimeError(
            f"a {value.type} tensor that the gradient of {reader} needs was modified in place: "
            f"received tensor_version:{version + 1} != wrapper_version_snapshot:{version}"
        )
