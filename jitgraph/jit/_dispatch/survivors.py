"""The objects that a function makes and that outlive the call, with their identity, names, views and gradients."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from jitgraph._core import gradients, names
from jitgraph._core.gradients import GradSlot
from jitgraph._core.scalar import Scalar
from jitgraph._core.storage import root_of
from jitgraph._core.tensor import Tensor, View, value_of
from jitgraph.ir import ops
from jitgraph.ir.autodiff.tape import runs_user_code
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.items import Item, read
from jitgraph.ir.ops.loop import Loop
from jitgraph.jit._dispatch import replay as _replay
from jitgraph.jit._errors import Line, Refusal
from jitgraph.jit._host.rebuild import Rebuilder
from jitgraph.jit._host.views import portable
from jitgraph.jit._trace.emitter import Emitter
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.names import Request
from jitgraph.jit._trace.paths import NEW, Chosen
from jitgraph.jit._trace.slots import set_key
from jitgraph.jit._trace.sources import Source
from jitgraph.jit._trace.stand_ins import DynamicList, Either
from jitgraph.jit._trace.state import Trace
from jitgraph.jit._trace.sweeps import is_live, upstream
from jitgraph.jit._trace.tensors import TENSOR_FIELDS, trappings
from jitgraph.jit._trace.tree_specs import Leaf, walk


class Survivors(Rebuilder):
    def __init__(self, trace: Trace, emitter: Emitter, line: Line) -> None:
        super().__init__(trace, emitter)
        self._emitter, self._line = emitter, line
        self.tensors: list[Tensor] = []  # the new ones that outlive the call
        self.listed: list[tuple[Tensor, str]] = []  # for a tensor in each item of a list, a list of what it stands for
        self._outermost = self.statements
        self._views: list[tuple[str, View]] = []
        self._merged: list[tuple[str, list[Tensor]]] = []  # each tensor's name, and what it may be
        self._leaves: list[Value] = []
        self._chosen: list[Chosen] = []  # those that were taken to be new tensors
        self._first_numbers: dict[str, str] = {}  # for each series of names, a variable
        self._referenced: set[int] = set()
        self._identities: list[object] = []  # the objects whose `id` outlives the call

    def refuse(self, reason: str, culprit: Value | None = None) -> NoReturn:
        at = culprit.node.location if culprit and culprit.node else None
        raise Refusal(reason, line=Line(at.file, at.line, at.function) if at else self._line)

    def reference(self, source: Source) -> str:
        self._emitter.check(self.trace.guards.listed(new=True))
        return self._emitter.variable(source)

    def _owner(self, value: object) -> str:
        return self.reference(self.trace.tensors.source(value))

    def cannot_rebuild(self, value: object) -> NoReturn:
        problem = f"a {type(value).__name__} that the function makes outlives the call, and cannot be made again"
        if self.trace.containers.was_born(value) and not isinstance(value, Iterator):
            self.trace.containers.hand_over(value, problem)
        self.refuse(problem)

    def rebuild(self, value: Any) -> str:
        if id(value) not in self.built and (request := self.trace.names.requests.get(id(value))):
            return self.declare(value, self._automatic_name(request))
        if id(value) not in self.built and (pieces := self.trace.names.pieces(value)):
            return f"''.join(({self.items(pieces)}))"
        if type(value) is int and value in self.trace.containers.identified:
            self._identities.append(self.trace.containers.identified[value])
        if isinstance(value, tuple) and (source := self.trace.outside.source_of_tuple(value)):
            self._referenced.update(map(id, value))
            self.trace.outside.guard_one_tuple(value)
            return self.reference(source)
        if isinstance(value, tuple):
            if originals := list(filter(self.trace.outside.source_of_tuple, self.trace.aliases.origins_of(value))):
                return self._chosen_tuple(value, originals)
        if isinstance(value, Tensor):
            self.trace.aliases.reading(value)  # also if it has been built
            if self._may_be_a_shared_leaf(value):
                self._leaves += self.trace.sweeps.stale_reads  # each may be this leaf under another name
        return super().rebuild(value)

    def _chosen_tuple(self, items: tuple[object, ...], originals: Sequence[object]) -> str:
        """On some paths it is one of the caller's own."""
        paths = self.trace.paths
        paths.require_tracking()
        choices = ", ".join(f"{paths.code_of(original)}: {self.rebuild(original)}" for original in originals)
        code = self.output(paths.containers[id(items)][1])
        return f"{{{choices}}}.get(int({code}.data), {super().rebuild(items)})"

    def _may_be_a_shared_leaf(self, tensor: Tensor) -> bool:
        aliases, value = self.trace.aliases, tensor._value
        may_be_leaf = value.is_leaf or (type(tensor._slot) is Either and value.requires_grad)
        return may_be_leaf and bool(aliases.origins_of(tensor)) and not aliases.overlooks_leaves

    def mutable(self, value: Any) -> str:
        if type(value) is np.ndarray and id(value) in self.trace.callbacks.copied:
            self.trace.containers.hand_over(value, "a call to Python may have a view of an array that is kept")
        name, paths = super().mutable(value), self.trace.paths
        if id(value) in paths.containers:
            self._unify(name, f"int({self.output(paths.containers[id(value)][1])}.data)")
        elif id(value) in paths.fixed:
            self._unify(name, str(paths.fixed[id(value)][1]))
        return name

    def _unify(self, name: str, code: str) -> None:
        """Objects with one code are one object."""
        self.statements.append(f"if {code} < {NEW}: {name} = by_code.setdefault({code}, {name})")

    def _data(self, tensor: Tensor) -> str:
        """The value of `tensor`, with no link to the tape."""
        value = value_of(tensor)
        if tensor._is_gradient and value.type.is_static and gradients.is_zeros(value):
            return self.call(Value, self.constant(gradients.zeros(value.type)))
        return self.output(ops.stop_gradient(value) if value.requires_grad else value)

    def _take_names(self) -> None:
        """Use up as many names of each series as the path has taken. Only those that outlive the call are made."""
        for series, tally in self.trace.names.tallies.items():
            self._first_numbers[series] = self.name(self.call(names.reserve, repr(series), self.rebuild(tally.count)))

    def _automatic_name(self, request: Request) -> str:
        stem, place = f"{self.rebuild(request.stem)} + {request.suffix!r}", request.place
        if place is None or (isinstance(place, Scalar) and place.value.depth > self.trace.builder.depth):
            self.refuse("an automatic name outlives the call, and its number depends on a tensor loop or condition")
        if first := self._first_numbers.get(request.series or request.stem + request.suffix):
            return f"{stem} + '_' + str({first} + {self.rebuild(place)})"
        return self.call(names.name_at, stem, str(place))

    def outside(self, value: object, source: Source) -> str:
        self._referenced.add(id(value))
        return self.reference(source)

    def _own_gradient(self, slot: GradSlot | Either | None, tensor: str) -> None:
        """Replay a gradient slot that the trace made."""
        if isinstance(slot, Either):  # a region made it, or found that it was for another tensor
            load = self.trace.tensors.load
            if any(load(made, "grad") is not None or load(made, "hooks") for made in filter(None, slot.options)):
                self.refuse("a tensor that gets its first gradient in a branch or loop outlives the call")
            return
        if slot is None:
            return
        if self.trace.tensors.load(slot, "hooks"):
            self.refuse("a hook is registered on a leaf tensor that outlives the call")
        grad, present = self.trace.tensors.load(slot, "grad"), self.trace.tensors.load(slot, "present")
        if grad is not None:
            test = "" if present is None else f"if {self.output(present)}.data: "
            self.statements.append(f"{test}{self.call(gradients.slot_of, tensor)}.grad = {self.rebuild(grad)}")

    def rows(self, column: Value) -> str:
        if self.trace.regions.has_rolled and column.requires_grad:
            # Unrolled, each item keeps its links to those computed from it.
            self.refuse("the items of a list that a rolled loop filled outlive the call")
        return self.call(_replay.rows_of, self.output(column), str(_is_recurrent(column)))

    def share(self, items: DynamicList) -> None:
        for part in walk(items.element):
            for candidate in self._lasting(part.candidates) if isinstance(part, Leaf) and part.has_code else ():
                self.rebuild(candidate if self._is_in_scope(candidate) else root_of(candidate))

    def tensor(self, tensor: Tensor) -> str:
        trace = self.trace
        if not trace.tensors.is_own(tensor):
            return self._owner(tensor)
        try:
            value = value_of(tensor)
        except RuntimeError:  # eager code raises only when it is used
            self.refuse("a view outlives the call, and the shape or dtype of its base has changed", tensor._value)
        may_be_leaf = type(tensor._slot) is Either and value.requires_grad  # some paths have made it one
        is_data = value.is_leaf or may_be_leaf or (tensor._is_gradient and not value.requires_grad)
        held = self._data(tensor) if is_data else self._on_this_path(value)
        name = self.declare(tensor, self.call(object.__new__, self.constant(type(tensor))))
        self.statements.append(f"{name}._value = {held}")
        if trace.tensors.shared_at(tensor):
            trace.paths.require_tracking()
            self.unify_shared(tensor, name)
        for field, item in vars(tensor).items():
            if field not in TENSOR_FIELDS or field == "_version":
                self.statements.append(self.call(set_key, f"{name}.__dict__", repr(field), self.rebuild(item)))
        if value.is_leaf:
            self._leaves.append(value)
            self.statements.append(self.call(_replay.make_leaf, name))
        elif may_be_leaf:
            self._leaves.append(value)
            self.statements.append(
                f"if {self.output(trace.paths.flag(value))}.data: {self.call(_replay.make_leaf, name)}"
            )
        elif value.owner is not None:
            self.statements.append(self.call(gradients.retain_gradient, name))
        self._own_gradient(vars(tensor).get("_slot"), name)
        if tensor._view is not None:
            self._views.append((name, tensor._view))
        if not self.nesting:  # the items of a list have no names outside their function
            self.tensors.append(tensor)
            self._merged.append((name, self._origins(tensor)))
        elif trace.tensors.given_views or runs_user_code(trace.builder.nodes):
            self.listed.append((tensor, group := f"listed{len(self.listed)}"))
            self._outermost.append(f"{group} = []")
            self.statements.append(f"{group}.append({name})")
        self._choose(tensor, name)
        return name

    def _on_this_path(self, value: Value) -> str:
        """`value`, which needs a gradient only if it does on the path taken."""
        held, paths = self.output(value), self.trace.paths
        if paths.is_certain(value):
            return held
        return f"{held} if {self.output(paths.flag(value))}.data else {self.call(Value, f'{held}.data')}"

    def _choose(self, tensor: Tensor, name: str) -> None:
        """Eager code holds the very tensor that the path chose."""
        trace = self.trace
        chosen = trace.paths.chosen.get(id(tensor), Chosen(tensor, (), None))
        for origin in () if value_of(tensor).is_leaf else trace.aliases.origins_of(tensor):
            if not isinstance(origin, Tensor) or any(origin is candidate for candidate in chosen.candidates):
                continue
            if self._keeps_gradient(origin, value_of(tensor).requires_grad):
                problem = "a tensor that keeps its gradient is made in a branch or loop, and outlives the call"
                self.refuse(problem, origin._value)
        if trace.aliases.was_written(tensor):
            return
        if any(trappings(candidate) is not None for candidate in chosen.candidates):
            trace.paths.require_tracking()
        if chosen.code is None:
            return self._chosen.append(chosen)
        code = self.output(chosen.code)
        self._unify(name, f"int({code}.data)")
        for candidate in self._lasting(chosen.candidates):
            if value_of(tensor).requires_grad and candidate._view is None and trace.aliases.reading_data(candidate):
                continue  # it is stale, so the caller cannot get it in another way
            if self._is_in_scope(candidate):
                # On the path that chose it, it is this tensor, whose `stop_gradient` is up to date.
                with trace.aliases.overlooking_leaves(not value_of(tensor).requires_grad):
                    action = f"{name} = {self.rebuild(candidate)}"
            else:
                assert candidate._view is not None
                action = self._attachment(name, candidate._view)
            self.statements.append(f"if {code}.data == {trace.paths.code_of(candidate)}: {action}")

    def _keeps_gradient(self, tensor: Tensor, may_get_one: bool) -> bool:
        tensors, slot = self.trace.tensors, tensor._slot
        if slot is None or not tensors.is_own(tensor):
            return False
        return may_get_one or not self._is_in_scope(tensor) or tensors.load(slot, "grad") is not None

    def _lasting(self, candidates: Sequence[Tensor]) -> list[Tensor]:
        """The items of a list may also be tensors of the regions that it has come through."""
        return [candidate for candidate in candidates if self._is_in_scope(root_of(candidate))]

    def _is_in_scope(self, tensor: Tensor) -> bool:
        return tensor._value.depth <= self.trace.builder.depth

    def _update_shared(self) -> None:
        """What the function set on a tensor after a callback may have kept it."""
        for tensor, given in self.trace.tensors.given.values():
            now = trappings(tensor) or {}
            if not self._is_in_scope(tensor):  # the paths that have not made it have left its attributes unset
                now = {key: _unless_unbound(item) for key, item in now.items()}
            is_changed = any(given.get(key, UNBOUND) is not item for key, item in now.items())
            is_behind = tensor._value.is_leaf or is_changed or tensor._name != given.get("_name")
            if given.keys() - now.keys() or (is_behind and not self._is_in_scope(tensor)):
                self.refuse("an attribute is changed on a tensor that a call to Python may hold", tensor._value)
            if is_behind:
                self.rebuild(tensor)

    def _attach_views(self) -> None:
        """A view goes on sharing memory with a root, or another view, that the caller can reach."""
        sharers = collections.Counter(id(view.root) for _, view in self._views)
        for name, view in list(self._views):
            if self._is_reachable(view.root) or sharers[id(view.root)] > 1:
                self.statements.append(self._attachment(name, view))
            elif self._is_in_scope(view.root) and "_version" in vars(view.root):
                self.statements.append(f"{name}._version = {self.rebuild(view.root._version)}")
        bases = {
            id(root): name
            for name, origins in self._merged
            for root in origins
            if all(x._view is None for x in origins)
        }
        for name, origins in self._merged:
            roots = [x._view.root for x in origins if x._view and not self._is_in_scope(x._view.root)]
            for base in {bases[id(root)] for root in roots if id(root) in bases}:
                lost = self.constant(_replay.lost_steps(str(self._line)))
                self.statements.append(self.call(_replay.attach_view, name, base, lost, "False"))

    def _attach_given_views(self) -> None:
        """Likewise for the views that callbacks may have kept, which also see the function's later writes."""
        tensors = self.trace.tensors
        views = (*(given.view for given in tensors.given_views), *(view for _, view in self._views))
        sharers = collections.Counter(id(view.root) for view in views)
        for place, given in enumerate(tensors.given_views):
            root = given.view.root
            is_shared = given.is_repeated or sharers[id(root)] > 1
            same = root, *self._origins(root)
            is_seen = is_shared or id(root) in tensors.overwritten or any(map(self._is_reachable, same))
            if self._is_in_scope(root) and is_seen:
                parts = str(place), self.rebuild(root), *map(self.constant, given.steps), str(given.view.tracked)
                self.statements.append(self.call(_replay.attach_copies, "log", *parts))
            elif given.is_outdated():
                self.refuse("a tensor is changed in place, and a call to Python may hold a view of it", root._value)
            elif not self._is_in_scope(root):
                self._attach_lost_copies(place, root, is_shared)

    def _attach_lost_copies(self, place: int, root: Tensor, is_shared: bool) -> None:
        """A branch or loop made `root`, so a later write through another of its names can only be reported."""

        def is_among(origins: Sequence[Tensor]) -> bool:
            return any(root_of(x) is root for x in origins)

        bases = [name for name, origins in self._merged if is_among(origins)]
        is_changed = any(id(x) in self.trace.tensors.overwritten for x in self.trace.aliases.heirs_of(root))
        is_listed = any(is_among(self._origins(item)) for item, _ in self.listed)
        if len(bases) > 1 or is_changed or is_listed or id(root) in self.trace.tensors.shared:
            self.refuse("a call to Python may hold a view of a tensor that outlives its branch or loop", root._value)
        if bases or is_shared:
            base, lost = bases[0] if bases else "None", self.constant(_replay.lost_steps(str(self._line)))
            self.statements.append(self.call(_replay.attach_lost_copies, "log", str(place), base, lost))

    def _origins(self, tensor: Tensor) -> list[Tensor]:
        return [x for x in self.trace.aliases.origins_of(tensor) if isinstance(x, Tensor)]

    def _is_reachable(self, tensor: Tensor) -> bool:
        is_shared = self._is_in_scope(tensor) and self.trace.tensors.shared_at(tensor) is not None
        return id(tensor) in self.built or is_shared or not self.trace.tensors.is_own(tensor)

    def _attachment(self, name: str, view: View) -> str:
        if found := portable(view, value_of(view.root), self.trace.builder):
            regions = self.constant(found.reader), self.constant(found.writer)
            steps = self.call(_replay.bound_steps, *regions, *map(self.output, found.operands))
        else:
            steps = self.constant(_replay.lost_steps(str(self._line)))
        return self.call(_replay.attach_view, name, self.rebuild(view.root), steps, str(view.tracked))

    def _check_identities(self) -> None:
        origins = [origin for value, _ in self.built.values() for origin in self.trace.aliases.origins_of(value)]
        if not {*self.built, *map(id, origins)}.isdisjoint(map(id, self._identities)):
            self.refuse("an object that the function makes outlives the call, together with its `id`")
        roots = [{id(root): root for root in map(root_of, chosen.candidates)} for chosen in self._chosen]
        sharers = collections.Counter(key for group in roots for key in group)
        if any(self._is_reachable(root) or sharers[key] > 1 for group in roots for key, root in group.items()):
            self.trace.paths.require_tracking()
        sharers = collections.Counter(map(id, origins))
        sharers.update(self.trace.paths.repeated.intersection(sharers))
        containers = (origin for origin in origins if not isinstance(origin, Tensor))
        if max(sharers.values(), default=0) > 1 or any(
            id(x) in self.built or self.trace.outside.source(x) for x in containers
        ):
            self.trace.paths.require_tracking()

    def _check_leaves(self) -> None:
        live = list(filter(is_live, self.values))
        for leaf in filter(upstream(live).__contains__, self._leaves) if self._leaves else ():
            problem = "a leaf tensor made in the function outlives the call, together with results that depend on it"
            self.refuse(problem, leaf)

    def _check_marks(self) -> None:
        """A backward pass from outside stops at the program's inputs and results, and would miss these."""
        behind = upstream(filter(is_live, self.values))
        keepers = {id(tensor._slot): tensor for tensor in self.tensors if tensor._slot is not None}
        for value in behind - self.trace.tensors.lifted.keys():
            if not value.is_leaf and (tensor := keepers.get(id(value.owner))) is not None:
                if value is not value_of(tensor):
                    self.refuse("a tensor is changed after `retain_grads`, and outlives the call", value)
        has_freed = any(node.released for node in self.trace.builder.nodes)
        is_missed = has_freed and runs_user_code(x.node for x in behind if x.node and is_live(x))
        for leaf in _leaves_behind(behind):
            if self.trace.tensors.is_own(leaf.owner) and (is_missed or leaf.owner.hooks) and is_live(leaf):
                self.refuse("results outlive the call that depend on a new leaf, and on a hook or PyLayer", leaf)


def _leaves_behind(values: set[Value]) -> Iterator[Value]:
    """Those among `values`, and inside the branches and loops that made them."""
    yield from (value for value in values if value.is_leaf)
    for node in {value.node for value in values if value.node and not value.is_leaf}:
        for region in node.op.regions:
            yield from _leaves_behind(upstream(region.results).difference(region.params))


def _unless_unbound(item: object) -> object:
    options = [x for x in item.options if x is not UNBOUND] if type(item) is Either else []
    return _unless_unbound(options[0]) if len(options) == 1 else item


def _is_recurrent(column: Value) -> bool:
    """Whether `column` was stacked by a loop that carries something computed from its rows."""
    while column.node is not None and isinstance(column.node.op, ops.Reshape | ops.Concat):
        column = column.node.inputs[-1]
    if column.node is not None and column.node.op is read:
        column = column.node.inputs[-1]
    if column.node is None or not isinstance(loop := column.node.op, Loop) or column.index <= loop.carries:
        return False
    item = loop.body.results[column.index - 1]
    while item.node is not None and isinstance(item.node.op, ops.Reshape | Item):
        item = item.node.inputs[0]
    return not loop.body.reached([item]).isdisjoint(loop.body.results[: loop.carries])
