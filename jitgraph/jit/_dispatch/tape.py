"""A compiled call on the eager tape: one node, which must behave as the many that eager code would have left."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.reverse import watch
from jitgraph.ir.autodiff.tape import TapeOp, check_unchanged, freed_error, mark_overwritten, search
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.caching import cached_property
from jitgraph.ir.graph import Node, Region, Value, next_order
from jitgraph.ir.op import Grad, MultiOp, Tangents, VjpRequest
from jitgraph.ir.ops.items import Item, read
from jitgraph.ir.ops.maybe import accumulate, dense
from jitgraph.ir.types import TensorType
from jitgraph.jit._dispatch.gradient_paths import Path
from jitgraph.jit._dispatch.user_backward import Hooks, Resolver


class Recorded(Protocol):
    """What the tape needs of a compiled program."""

    @property
    def region(self) -> Region: ...
    @property
    def loops(self) -> bool: ...
    @property
    def effects(self) -> Sequence[Value]: ...
    @property
    def interprets_backward(self) -> bool: ...
    @property
    def unfolds_to_leaves(self) -> bool: ...
    @property
    def detached(self) -> Sequence[int]: ...
    @property
    def make_hooks(self) -> Callable[[], Hooks]: ...
    @property
    def flow(self) -> Callable[[tuple[bool, ...]], Sequence[bool]]: ...
    @property
    def feeds(self) -> Callable[[int], set[int]]: ...
    @property
    def path(self) -> Callable[[tuple[bool, ...], tuple[int, ...]], Path]: ...
    @property
    def may_read_stale(self) -> Callable[[tuple[bool, ...], tuple[int, ...], tuple[int, ...]], bool]: ...
    def backward(
        self, request: VjpRequest, residuals: Sequence[Value], listed: Mapping[int, Value], hooks: Hooks
    ) -> Sequence[Grad]: ...
    def push(self, inputs: Sequence[Value], residuals: Sequence[Value], tangents: Tangents) -> Tangents: ...


class RecordedCall(TapeOp):
    """The op of that node. Its results are the program's, and then the `items` of those that hold lists."""

    def __init__(self, program: Recorded, outputs: Sequence[Value], residuals: Sequence[Value]) -> None:
        self.name = "compiled call"
        self._program, self._residuals = program, residuals
        self._outputs = [weakref.ref(value) for value in outputs]
        self._items: dict[int, _Item] = {}  # by their index among the results
        self._swept: tuple[int, ...] = ()  # the results whose graphs have been freed
        self._hooks = program.make_hooks()
        self._unlinked: dict[int, Value] = {}  # the results without a gradient, which cannot report a write
        self._overwritten: dict[int, int] = {}  # the version of each other result that was changed

    def keep_unlinked(self, outputs: Sequence[Value]) -> None:
        self._unlinked = {index: value for index, value in enumerate(outputs) if value.node is None}

    def note_overwrite(self, result: int, version: int) -> None:
        self._overwritten[result] = version

    def _changed_results(self) -> dict[int, int]:
        """With the version that each was."""
        stamps = ((index, value.grad_info.overwritten) for index, value in self._unlinked.items())
        return {index: stamp[1] for index, stamp in stamps if stamp} | self._overwritten

    def lend(self, tensors: Hooks) -> None:
        """Add what the caller holds of this call's tensors."""
        self._hooks = {**self._hooks, **tensors}

    def items(self, column: Value) -> list[Value]:
        """The rows of a result, as results of their own: each stands for what one trip of a loop appended."""
        rows = [Value(column.array[position, ...]) for position in range(len(column.array))]
        for position, row in enumerate(rows):
            row.node, row.index, row.requires_grad = column.node, len(self._outputs), True
            self._items[row.index] = _Item(column.index, position, column.type)
            self._outputs.append(weakref.ref(row))
        vars(self).pop("_everything", None)
        return rows

    def _holders(self, results: Iterable[int]) -> tuple[int, ...]:
        """The results of the program that these are, or are items of."""
        if not self._items:
            return tuple(results)
        return tuple(dict.fromkeys(self._items[index].holder if index in self._items else index for index in results))

    def flow(self, active: Sequence[bool], results: int) -> Sequence[bool]:
        return self._program.flow(tuple(active))

    def results_of(self, node: Node) -> Sequence[Value]:
        return [value for output in self._outputs if (value := output()) is not None and value.node is node]

    @cached_property
    def _everything(self) -> set[int]:
        return set(range(len(self._outputs)))

    def feeds(self, result: int) -> set[int]:
        if result in self._items:
            return self._everything
        fed = self._program.feeds(result)
        return fed | {index for index, item in self._items.items() if item.holder in fed} if self._items else fed

    def backward(self, request: VjpRequest) -> Sequence[Grad]:
        asked, inputs = request, request.node.inputs
        request, listed = self._with_items_stacked(request) if self._items else (request, {})
        needs, seeded = tuple(request.needs), tuple(request.grads)
        if freed := self._program.path(needs, seeded).freed:
            raise freed_error(freed)
        self.check_kept(asked.node, asked.grads)
        results = self._changed_results()
        changed = [place for place, value in enumerate(inputs) if value.grad_info.overwritten]
        changed += [len(inputs) + index for index in results]
        if not self._items.keys().isdisjoint(results) or self._program.may_read_stale(needs, seeded, tuple(changed)):
            self._check_path_taken(asked)
        return self._program.backward(request, self._residuals, listed, self._hooks)

    def hides(self, watched: Iterable[Value]) -> bool:
        # The program may have hooks of its own on a result, and its backward knows only what its parameters reach.
        program = self._program
        if program.interprets_backward:
            return program.unfolds_to_leaves or any(watched)
        return bool(program.detached) and any(value.index in program.detached for value in watched)

    def _path(self, needs: tuple[bool, ...], results: Collection[int]) -> Path:
        path = self._program.path(needs, self._holders(results))
        # The items of one list need not have anything in common.
        return path._replace(certain=frozenset()) if any(map(self._items.__contains__, results)) else path

    def check_kept(self, node: Node, results: Collection[int]) -> None:
        if not self._swept:
            return
        needs = _needs_of(node)
        freed, path = self._path(needs, self._swept), self._path(needs, results)
        if not freed.certain.isdisjoint(path.certain):
            raise freed_error()
        if not freed.nodes.isdisjoint(path.nodes):  # only a new run can tell what the two share on the path taken
            args = [watch(x) if x.requires_grad else x for x in node.inputs]
            start, twin = next_order(), self._rerun(self._resolver(), args)
            if not _behind(map(twin, self._swept), start).isdisjoint(_behind(map(twin, results), start)):
                raise freed_error()

    def check_passable(self, node: Node, results: Collection[int]) -> None:
        if freed := self._path(_needs_of(node), results).freed:
            raise freed_error(freed)
        self.check_kept(node, results)

    def may_be_freed(self, node: Node, result: int) -> bool:
        needs = _needs_of(node)
        path = self._path(needs, (result,))
        return path.freed is not None or not path.nodes.isdisjoint(self._path(needs, self._swept).nodes)

    def _check_path_taken(self, request: VjpRequest) -> None:
        """Only a new run can tell whether the gradient needs a tensor that the function or its caller has changed."""
        node, start = request.node, next_order()
        args = [watch(x) if need else Value(x.array) for x, need in zip(node.inputs, request.needs)]
        twins = self._twins(node, self._rerun(self._resolver(), args))
        for value, twin in zip(node.inputs, args):
            if value.overwritten and node.order < value.overwritten[0]:
                twin.overwritten = next_order(), value.overwritten[1]
        roots = [twin for output, twin in twins.items() if output.index in request.grads and twin.requires_grad]
        for inner, (out, *_) in search(roots, start).items():
            if not isinstance(inner.op, MultiOp):
                for value in inner.op.saved(out, inner.inputs, [value.requires_grad for value in inner.inputs]):
                    check_unchanged(value, inner, inner.op.name)

    def _rerun(self, resolver: Resolver, args: Sequence[Value]) -> Callable[[int], Value]:
        """Gives each result by its index, as eager ops compute it from `args`."""
        with grad_mode(True):
            results = resolver.run(self._program.region, args)

        def twin(index: int) -> Value:
            with grad_mode(True):
                item = self._items.get(index)
                return _appended(results[item.holder], item.position) if item else results[index]

        for index, version in self._changed_results().items():
            mark_overwritten(twin(index), next_order(), version)
        return twin

    def _twins(self, node: Node, twin: Callable[[int], Value]) -> dict[Value, Value]:
        return {output: twin(output.index) for output in self.results_of(node)}

    def _resolver(self) -> Resolver:
        program = self._program
        stored = zip(program.effects, self._residuals)
        return Resolver(dict(stored), self._hooks, makes_leaves=program.interprets_backward or bool(program.detached))

    def _with_items_stacked(self, request: VjpRequest) -> tuple[VjpRequest, dict[int, Value]]:
        """The request in the program's results; and for a list with unused items, which have a gradient."""
        grads = {index: grad for index, grad in request.grads.items() if index not in self._items}
        lists: dict[tuple[int, TensorType], dict[int, Value]] = {}
        for index in request.grads.keys() - grads.keys():
            holder, position, type = self._items[index]
            lists.setdefault((holder, type), {})[position] = dense(request.grads[index])
        listed = {}
        for (holder, type), rows in lists.items():
            zeros, positions = ops.full(type.shape[1:], 0, type.dtype), range(dims.estimate(type.shape[0]))
            if len(rows) < len(positions) and holder not in grads:
                listed[holder] = Value(np.isin(positions, list(rows)).reshape(-1, *[1] * zeros.rank))
            grads[holder] = accumulate(grads.get(holder), ops.stack([rows.get(at, zeros) for at in positions]))
        return request._replace(grads=grads), listed

    @property
    def can_push(self) -> bool:  # type: ignore[override]
        return not self._program.interprets_backward

    def push(self, node: Node, tangents: Tangents) -> Tangents:
        found = self._program.push(node.inputs, self._residuals, tangents)
        return [*found, *((stack := found[at]) and ops.row(stack, row) for at, row, _ in self._items.values())]

    def release(self, node: Node, results: Collection[int]) -> bool:
        needs = _needs_of(node)
        if True not in needs:  # so `backward` has not run
            self.check_kept(node, results)
        self._swept += tuple(results)
        freed, done = self._path(needs, self._swept).certain, set(self._swept)
        others = [value.index for value in self.results_of(node) if value.index not in done]
        return not any(freed.isdisjoint(self._path(needs, (index,)).certain) for index in others)

    def unfold(self, node: Node, taps: Sequence[Value], *, always: bool = False) -> bool:
        # The native backward gives the plain gradient of a tapped result, unless a loop computes another from it.
        is_beyond_native = context.grad_enabled or self._program.loops or self._items or any(x.hooks for x in taps)
        if not (always or is_beyond_native):
            return False
        start, twin = next_order(), self._rerun(self._resolver(), node.inputs)
        for freed in _behind(map(twin, self._swept), start):
            freed.released = True
        _graft(node, self._twins(node, twin), start)
        return True


def _needs_of(node: Node) -> tuple[bool, ...]:
    return tuple([value.requires_grad for value in node.inputs])


def _behind(results: Iterable[Value], start: int) -> set[Node]:
    """The nodes made since `start` that a backward pass from `results` frees."""
    return {node for node in search([x for x in results if x.requires_grad], start) if not node.is_link}


class _Item(NamedTuple):
    holder: int  # the result that it is a row of
    position: int
    type: TensorType  # of the holder


def _appended(stacked: Value, position: int) -> Value:
    """The value that eager ops put in that row of `stacked`; failing that, the row."""
    shape, value = stacked.shape[1:], stacked
    size = dims.estimate(dims.product(shape))
    offset = position * size
    while (node := value.node) is not None and (value is stacked or value.shape != shape):
        if isinstance(node.op, ops.Reshape | Item) or node.op in (ops.identity, ops.residual, read):
            value = node.inputs[-1]
        elif node.op == ops.Concat(0):
            for value in node.inputs:
                if offset < value.array.size:
                    break
                offset -= value.array.size
        elif isinstance(node.op, ops.Slice) and not any(node.op.starts) and value.shape[1:] == node.inputs[0].shape[1:]:
            value = node.inputs[0]
        else:
            break
    return value if value.shape == shape and size else ops.row(stacked, position)


def _graft(node: Node, recomputed: Mapping[Value, Value], start: int) -> None:
    """Put the nodes made since `start` in the place of `node`, with each of its results after its recomputed twin."""
    made: set[Node] = set()
    pending = list(recomputed.values())
    while pending:
        maker = pending.pop().node
        if maker is not None and maker.order > start and maker not in made:
            made.add(maker)
            pending += maker.inputs
    heirs: dict[Value, Value] = {}
    for output, twin in recomputed.items():
        output.node, output.index = Node(ops.identity, [heirs.get(twin, twin)]), 0
        output.node.order = twin.node.order if twin.node in made and twin.node else start
        if twin.node in made:
            heirs[twin] = output
            output.hooks, twin.hooks = twin.hooks + output.hooks, ()  # eagerly the two are one tensor
    for maker in made:
        maker.inputs = [heirs.get(value, value) for value in maker.inputs]
    # The sweep goes by order, so they must all fit between `node` and whatever was recorded next.
    ordered = sorted([*made, *(output.node for output in recomputed if output.node)], key=lambda new: new.order)
    for position, new in enumerate(ordered):
        new.order = node.order + position / len(ordered)
