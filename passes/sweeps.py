"""Chooses, by cost, how nested gradients are computed.

`grad` always traces a reverse sweep, and marks its result as a `Gradient`. Only later is it known which parts of that
are read, and whether it is differentiated again. Then a copy of the graph takes those parts from forward sweeps, and
is used if it costs less: by a sweep that is about to pass through the gradients, and by the finished program.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.residuals import Recompute, effect_results
from jitgraph.ir.autodiff.tape import earliest, runs_user_code, search
from jitgraph.ir.builder import context, setting
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Grad
from jitgraph.ir.ops.gradient import Gradient, Question
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.ops.regions import inner_symbols, used_symbols
from jitgraph.ir.ops.windows import Window
from jitgraph.ir.replay import Replay
from jitgraph.passes.dce import prune
from jitgraph.passes.singular import spoils_rows_alike
from jitgraph.passes.tangents import OverBudget, Tangents, path_of
from jitgraph.passes.terms import MergeTerms

_MOST_INPUTS = 8  # of one `grad`; more are a model's weights
_MOST_DIRECTIONS = 8  # for one read of a gradient
# How much more than the reverse sweeps the forward ones may seem to cost. Their slopes are shared and fused later, and
# a loop that adds up second derivatives sheds half of its work.
_SLACK, _SLACK_IN_LOOPS = 0.15, 0.75
_WASTE = 3  # tangents that turn out unused count against the budget too


def _marks(nodes: Iterable[Node]) -> list[tuple[Node, int]]:
    """The `Gradient` nodes among `nodes` and inside them, each with its order."""
    return [(node, op.order) for node in Region([], list(nodes), []).walk() if isinstance(op := node.op, Gradient)]


def _is_nested(nodes: Iterable[Node]) -> bool:
    """Whether `nodes` take a gradient of a gradient."""
    return any(order > 1 for _, order in _marks(nodes))


def _may_choose() -> bool:
    """Whether the path from an input to its gradient will stay whole in the program."""
    return context.builder is not None and not (context.builder.is_partial or context.in_region_gradient)


def marked(
    seeds: Sequence[tuple[Value, Value]], inputs: Sequence[Value], reverse: Callable[[], Sequence[Grad]]
) -> Sequence[Grad]:
    """`reverse()`, the gradients of `inputs`, each marked if forward sweeps would give the same."""
    if not _may_choose() or len(inputs) > _MOST_INPUTS:
        return reverse()
    path = search([y for y, _ in seeds if y.requires_grad], earliest(inputs))
    order = 1 + max((order for _, order in _marks(path)), default=0)
    if (order == 1 and not context.grad_enabled) or not _is_plain(path):
        return reverse()
    # An op of these sweeps that may raise would otherwise keep them all alive.
    with setting(is_rerun=True):
        grads = reverse()
    others = {node.inputs[1] for node in path if isinstance(node.op, Gradient)}
    reached = {*(value for node in path for value in node.inputs), *(y for y, _ in seeds)}
    operands = [*(y for y, _ in seeds), *(seed for _, seed in seeds)]
    mark = Gradient(order, context.builder.singular if context.builder else None)
    return [
        mark(grad, x, *operands) if isinstance(grad, Value) and _is_free(x, others, reached) else grad
        for x, grad in zip(inputs, grads)
    ]


def _is_plain(path: dict[Node, list[Value]]) -> bool:
    """Whether both modes mean the same along `path`, and a second sweep would do nothing twice."""
    inner = Region([], list(path), []).walk()
    return (
        not runs_user_code(path)
        and all(value.dtype.kind == "f" for values in path.values() for value in values)
        and not any(node.op.has_effect and node.op.differentiable and not node.op.regions for node in inner)
    )


def _is_free(x: Value, others: Collection[Value], reached: Iterable[Value]) -> bool:
    """Whether `x` is a variable of its own: derivatives by it then commute with those by the `others`."""

    def follows(later: Value, earlier: Value) -> bool:
        return any(earlier in node.inputs for node in search([later], earliest([earlier])))

    source = x
    while source.node is not None and source.node.op is ops.identity:
        source = source.node.inputs[0]
    return (
        x.dtype.kind == "f"
        and not x.grad_info.hooks
        and not (source.node and isinstance(source.node.op, Gradient))
        and not (
            x.is_leaf and any(v.is_leaf and v is not x and v.grad_info.owner is x.grad_info.owner for v in reached)
        )
        and not any(follows(x, other) or follows(other, x) for other in others if other is not x)
    )


class _Reads(enum.Enum):
    """Which reads of a gradient go forward."""

    PARTS = enum.auto()
    ALL = enum.auto()  # also a narrow one that is read whole


class _Forward(Replay):
    def __init__(self, reads: _Reads, budget: float) -> None:
        super().__init__()
        self._reads, self._tangents = reads, Tangents(budget)
        self._questions: dict[Value, tuple[Question, Gradient]] = {}  # by new gradient
        self._firsts: list[Question] = []  # of order 1
        self.parts: list[Value] = []  # of gradients, computed forward
        self.skipped_narrow = False

    def bind(self, values: dict[Value, Value], olds: Sequence[Value], news: Sequence[Value]) -> None:
        super().bind(values, olds, news)
        for old, new in zip(olds, news):
            if old.is_leaf or (old.requires_grad and not new.requires_grad):
                new.requires_grad, new.is_leaf = True, old.is_leaf

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        # Gradients were taken through these nodes, whatever has been frozen around or after them.
        op, context.grad_enabled = node.op, node.released or not node.frozen
        if isinstance(op, Gradient) and op.order:
            question = op.question(inputs)
            question = question._replace(seeds=[(self._whole(y), self._whole(seed)) for y, seed in question.seeds])
            (gradient,) = super().visit(node, inputs)
            if op.order == 1:
                self._firsts.append(question)
            if question.x.requires_grad:
                self._questions[gradient] = question, op
            return [gradient]
        if inputs and inputs[0] in self._questions:
            if op is ops.identity and not node.outputs[0].grad_info.hooks:
                self._questions[copy := op(inputs[0])] = self._questions[inputs[0]]
                return [copy]
            if isinstance(op, ops.Slice) and isinstance(window := op.sized(self), ops.Slice):
                return [self._part(inputs[0], window) or window(inputs[0])]
        return super().visit(node, inputs if op.regions else list(map(self._whole, inputs)))

    def run(self, region: Region, args: Sequence[Value]) -> list[Value]:
        return list(map(self._whole, super().run(region, args)))

    def _whole(self, value: Value) -> Value:
        if value not in self._questions:
            return value
        window = ops.Slice((0,) * value.rank, value.shape, (1,) * value.rank)
        directions = _directions(window, value.shape)
        if directions is not None and directions > 1 and self._reads is _Reads.PARTS:
            self.skipped_narrow = True
            return value
        return self._part(value, window) or value

    def _part(self, gradient: Value, window: ops.Slice) -> Value | None:
        question, mark = self._questions[gradient]
        if _directions(window, gradient.shape) is None:
            return None
        rows = _row_axes(window, gradient.shape)
        firsts = self._firsts if mark.order > 1 else ()
        is_alike = all(spoils_rows_alike(first._replace(x=question.x), rows) for first in firsts)
        if not (is_alike or mark.singular) or (part := self._tangents.window(question, window, rows)) is None:
            return None
        if mark.singular and not is_alike:
            self._tangents.check_slopes(mark.singular)
        self.parts.append(part)
        if mark.order == 1 and not _has_finite_slopes(question):
            # A tangent of 0 that meets an infinite slope is NaN, in columns where the reverse sweep gives a number.
            part = ops.overlay(part, ops.stop_gradient(window(gradient)))
        return ops.identity(part) if gradient.requires_grad else ops.stop_gradient(part)


class _ForwardAgain(_Forward, Recompute):
    """For nodes that also stay where they are."""


def _row_axes(window: Window, shape: dims.Shape) -> list[int]:
    """The axes on which a window is whole, and which may therefore count samples."""
    whole = [axis for axis, size in enumerate(shape) if window.sizes[axis] == size != 1 and window.steps[axis] == 1]
    return whole[:-1] if len(whole) > 1 and window.sizes == shape and whole[-1] == len(shape) - 1 else whole


def _directions(window: Window, shape: dims.Shape) -> int | None:
    """How many forward sweeps give the window, if that is few."""
    rows = _row_axes(window, shape)
    count = dims.product(size for axis, size in enumerate(window.sizes) if axis not in rows)
    return count if isinstance(count, int) and 0 not in shape and 0 < count <= _MOST_DIRECTIONS else None


def _has_finite_slopes(question: Question) -> bool:
    moving = {question.x}
    for node in path_of(question):
        if any(flags := [value in moving for value in node.inputs]):
            if not node.op.has_finite_slopes([x.type for x in node.inputs], flags):
                return False
            moving.update(node.outputs)
    return True


def _cost(results: Iterable[Value], only_tape: bool = False, with_sweeps: bool = True) -> int:
    """Of the nodes that `results` need; without sweeps, as if each marked gradient came for nothing."""
    total, seen, stack = 0, set[Node](), list(results)
    while stack:
        value = stack.pop()
        if (node := value.node) is None or node in seen or (only_tape and (value.is_leaf or not value.requires_grad)):
            continue
        seen.add(node)
        stack += (node.inputs[:1] if with_sweeps else node.inputs[1:]) if isinstance(node.op, Gradient) else node.inputs
        trips = dims.estimate(node.outputs[0].shape[0]) if isinstance(node.op, Loop) else 1
        inner = (_cost(region.results, False, with_sweeps) for region in node.op.regions)
        total += trips * max(inner) if node.op.regions else node.cost
    return total


def _copies(
    kind: type[_Forward], region: Region, cost: int, copy: Callable[[Replay, Region], Region]
) -> Iterator[Region]:
    """What each policy makes of `region`, where that differs. `cost` is that of the graph as it is."""
    for reads in _Reads:
        replay = kind(reads, _WASTE * cost)
        try:
            result = copy(replay, region)
        except (OverBudget, NotImplementedError):  # the latter where a gradient has no derivative
            return
        if replay.parts:
            yield result
            if (merge := MergeTerms(result, replay.parts)).sums:
                yield copy(merge, result)
        if not replay.skipped_narrow:
            return


def choose_sweeps(program: Region) -> Region:
    """The pass. Its result has the derivatives of `program`, unless a `backward` inside has freed some."""
    if not _is_nested(program.nodes) or not _is_nested((live := prune(program)).nodes):
        return program
    cost = _cost(program.results)
    copies = _copies(_Forward, live, cost, lambda replay, region: prune(replay.rebuild(region)))
    best = min(copies, key=lambda copy: _cost(copy.results), default=program)
    is_repeated = _is_nested(node for node in live.nodes if isinstance(node.op, Loop))
    slack = (_SLACK_IN_LOOPS if is_repeated else _SLACK) * (cost - _cost(program.results, with_sweeps=False))
    return best if _cost(best.results) < cost + slack else program


def cheapest(outputs: Sequence[Value], is_target: Callable[[Value], bool], only_weights: bool) -> Sequence[Value]:
    """`outputs`, or copies that have the same gradients for the targets, and are cheaper to sweep over.

    With `only_weights`, no copy is made for one more derivative by the same input, which will be chosen for later.
    """
    if not _may_choose():
        return outputs
    path = search([y for y in outputs if y.requires_grad])
    if not _is_nested(path):
        return outputs
    nodes = sorted(path, key=lambda node: node.order)
    variables = {node.inputs[1] for node in nodes if isinstance(node.op, Gradient)}
    if only_weights and any(map(is_target, variables)):
        return outputs
    moving, copied, rerun = set(variables), set[Value](), []
    for node in nodes:
        if _marks([node]) or not copied.isdisjoint(node.inputs):
            rerun.append(node)
            copied.update(node.outputs)
        if not moving.isdisjoint(node.inputs):
            moving.update(node.outputs)
    if any(is_target(x) or x.grad_info.hooks for x in copied | moving - variables) or runs_user_code(rerun):
        return outputs
    if any(node.released for node in nodes) or any(node.op.has_effect and not node.op.regions for node in rerun):
        return outputs
    cost, targets = _cost(outputs, True), _targets(outputs, is_target)
    assert context.builder is not None
    start = len(context.builder.nodes)
    copies = _copies(_ForwardAgain, _open_region(rerun, outputs), cost, _copy_in_place)
    # A gradient that is zeros must not become None, or the reverse: an optimizer would tell.
    found = [copy for copy in copies if _targets(copy.results, is_target) == targets]
    best = min(found, key=lambda copy: _cost(copy.results, True), default=None)
    slack = _SLACK * (cost - _cost(outputs, True, with_sweeps=False))
    if best is None or _cost(best.results, True) >= cost + slack:
        best = _open_region([], outputs)
    context.builder.nodes[start:] = best.nodes  # the checks of the others would not be dead code
    return best.results


def _open_region(nodes: list[Node], results: Sequence[Value]) -> Region:
    """These nodes of a program that is being built. The parameters are the very values that they read."""
    made = {out for node in nodes for out in node.outputs}
    read = dict.fromkeys([*(x for node in nodes for x in node.inputs), *results])
    return Region([x for x in read if x not in made], nodes, list(results))


def _copy_in_place(replay: Replay, region: Region) -> Region:
    builder, own = context.builder, inner_symbols(region)
    assert builder is not None
    if isinstance(replay, Recompute):
        replay.stored = {key: key for key in effect_results(region) if isinstance(key, Value)}
    replay.sizes = {symbol: dims.of(symbol) for node in region.nodes for symbol in used_symbols(node) - own}
    start = len(builder.nodes)
    with setting(grad_enabled=True):
        results = [ops.reshape(new, y.shape) for new, y in zip(replay.run(region, region.params), region.results)]
    return _open_region(prune(_open_region(builder.nodes[start:], results)).nodes, results)


def _targets(outputs: Iterable[Value], is_target: Callable[[Value], bool]) -> set[Value]:
    seen = {y for y in outputs if y.requires_grad}
    stack = list(seen)
    while stack:
        if (node := (value := stack.pop()).node) is not None and not value.is_leaf and not node.frozen:
            mask = node.op.sources([1 << place for place in range(len(node.inputs))], len(node.outputs))[value.index]
            fresh = {x for place, x in enumerate(node.inputs) if mask >> place & 1 and x.requires_grad} - seen
            seen |= fresh
            stack += fresh
    return set(filter(is_target, seen))
