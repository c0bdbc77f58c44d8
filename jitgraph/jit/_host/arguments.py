"""What a callback is given."""

from __future__ import annotations

import types
from collections.abc import Callable, MappingView, Sequence
from typing import Any, NoReturn

import numpy as np

from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir.builder import context
from jitgraph.jit._errors import refuse, user_line
from jitgraph.jit._host import lent, reach
from jitgraph.jit._host.rebuild import Rebuilder
from jitgraph.jit._host.views import portable
from jitgraph.jit._trace import effects
from jitgraph.jit._trace.effects import Effect
from jitgraph.jit._trace.emitter import Namespace
from jitgraph.jit._trace.outside import is_plain_data
from jitgraph.jit._trace.registry import MUTABLE_CONTAINERS, Kind, kind_of
from jitgraph.jit._trace.sources import Known, Source, brief
from jitgraph.jit._trace.stand_ins import Host
from jitgraph.jit._trace.state import Trace
from jitgraph.jit._trace.tensors import TENSOR_FIELDS, GivenView, from_array, trappings


class Arguments(Rebuilder):
    """What a callee is given: copies of what the trace holds, and outside objects themselves where that is safe."""

    def __init__(self, trace: Trace, label: str, effect: Effect, callee: object, method: str | None) -> None:
        self.namespace = Namespace()
        super().__init__(trace, self.namespace)
        self._label, self._effect = label, effect
        self._hands_back = callee is not None and effects.hands_back(callee)
        self._takes_default = (method or getattr(callee, "__name__", None)) in ("get", "getattr")
        self._holds = isinstance(callee, type) and kind_of(callee) is Kind.FOREIGN
        self._only_stores = method in ("append", "appendleft", "put", "put_nowait")
        if effect is Effect.UNKNOWN and not self._only_stores:
            trace.tensors.require_current_views()
        self.lends_code = False
        self.copied: object = None  # may be copied, though the callee keeps it
        self.direct: Sequence[object] = ()

    def declare(self, value: object, expression: str) -> str:
        self.trace.callbacks.copied[id(value)] = value
        return super().declare(value, expression)

    def reference(self, source: Source) -> str:
        references = self.trace.callbacks.references
        return f"log.references[{references.setdefault(source, len(references))}]"

    def cannot_rebuild(self, value: object) -> NoReturn:
        problem = f"`{self._label}` is given a {type(value).__name__} that cannot be made again on each call"
        self.trace.containers.hand_over(value, problem)

    def rebuild(self, value: Any) -> str:
        if type(value) is Host and any(value is spent for spent in self.trace.iterators.spent):
            refuse("an iterator that calls to Python advance is used again, after its items were taken at once")
        if type(value) is Host and not (self._only_stores or self._is_world(value)):
            self.trace.tensors.require_current_views()
        if type(value) is Host and self._effect is Effect.UNKNOWN and not isinstance(value.place, Known):
            self._require_up_to_date(self.trace.callbacks.kept)
        if type(value) is Host and value.kind and not isinstance(value.place, Known):
            self.lend_class(value.kind)
        if type(value) is types.MethodType and reach.is_users(value.__func__):
            self.lend_code(value)
        if reach.is_bound_writer(value):
            self.trace.containers.hand_over(
                value.__self__, f"`{self._label}` is given a method that changes its object"
            )
        if self._holds and isinstance(value, MUTABLE_CONTAINERS):
            self.trace.callbacks.held.append((value, lent.content(value), user_line()))
        if type(value) is Host and isinstance(value.place, Known):
            (self._lend_world if self._is_world(value) else self._lend_foreign)(value.place.example)
        return super().rebuild(value)

    def _is_world(self, host: Host) -> bool:
        return self._effect is Effect.EXTERNAL and not issubclass(host.kind or object, MUTABLE_CONTAINERS)

    def _may_keep(self, value: object) -> bool:
        is_inside = not any(value is item for item in self.direct)
        return not self._effect.spares_arguments or (self._hands_back and is_inside)

    def tensor(self, tensor: Tensor) -> str:
        value, may_keep = value_of(tensor), self._may_keep(tensor)
        if may_keep and value.requires_grad:
            refuse(
                f"`{self._label}` is given a tensor that needs a gradient, which cannot flow through it", "Detach it"
            )
        if may_keep:
            for held in tensor, *self.trace.paths.may_be(tensor):
                self.trace.tensors.shared[id(held)] = held, user_line()
            if source := self.trace.outside.source(tensor):  # whoever keeps it must see its later changes
                self._require_up_to_date(tensor)
                return self.reference(source)
        self.trace.callbacks.lend_gradients |= value.requires_grad
        name = self.declare(tensor, self.call(from_array, f"{self.output(value)}.data", str(value.requires_grad)))
        if source := self.trace.outside.source(tensor):
            self.statements.append(self.call(_dress, name, self.reference(source)))
        else:
            fields = {key: item for key, item in vars(tensor).items() if not key.startswith("_")}
            if may_keep:
                self._give(tensor, name, fields := trappings(tensor) or {})
            self.statements += [f"vars({name})[{key!r}] = {self.rebuild(item)}" for key, item in fields.items()]
        return name

    def _give(self, tensor: Tensor, name: str, fields: dict[str, object]) -> None:
        """The callee may keep `name`, so that must be the one object which stands for `tensor`."""
        paths, tensors = self.trace.paths, self.trace.tensors
        outside = [other for other in paths.may_be(tensor) if self.trace.outside.source(other)]
        if outside or paths.code_of(tensor) in tensors.given:
            paths.require_tracking()
        tensors.given.setdefault(paths.code_of(tensor), (tensor, fields))
        if paths.are_tracked:
            for other in () if self.nesting else outside:
                self.unify_shared(other, self.name(self.tensor(other)))
            self.unify_shared(tensor, name)
        if (view := tensor._view) and (found := portable(view, value_of(view.root), context.builder)):
            operands = ", ".join(map(self.output, found.operands))
            self.statements.append(
                f"log.views.setdefault({len(tensors.given_views)}, []).append(({name}, [{operands}]))"
            )
            steps = found.reader, found.writer
            tensors.given_views.append(GivenView(view, steps, tensors.watch(), paths.is_older_than_trip(view.root)))

    def outside(self, value: object, source: Source) -> str:
        if isinstance(value, MUTABLE_CONTAINERS):
            is_current = is_plain_data(value) and reach.pending_write(self.trace, value) is None
            return self.reference(source) if is_current and self._effect.spares_arguments else self.mutable(value)
        if kind_of(type(value)) not in (Kind.VALUE, Kind.CONSTANT, Kind.FOREIGN):
            self._lend(value)
        return self.reference(source)

    def mutable(self, value: Any) -> str:
        if isinstance(value, MUTABLE_CONTAINERS):
            comes_back = self._takes_default or ((self._hands_back or self._holds) and isinstance(value, np.ndarray))
            if (self._may_keep(value) or comes_back) and value is not self.copied:
                problem = f"`{self._label}` may change or keep a {type(value).__name__} that compiled code also uses"
                self.trace.containers.hand_over(value, problem)
        elif not isinstance(value, BaseException | types.CellType | MappingView):
            self._lend(value)
        name = super().mutable(value)
        if type(value) is np.ndarray and value is not self.copied:  # the result may be a view of this copy
            self.trace.callbacks.held.append((value, lent.content(value), user_line()))
            self.statements.append(f"log.copies[{len(self.trace.callbacks.held)}] = {name}")
        return name

    def _lend(self, value: object) -> None:
        is_code = isinstance(value, types.FunctionType | types.CellType)
        if self._hands_back or not (self._effect.spares_arguments or is_code):
            refuse(f"`{self._label}` is given {brief(value)}, and what it does with that cannot be followed")
        self.lend_code(value)

    def lend_code(self, value: object) -> None:
        self._require_up_to_date(value)
        if self._holds or self._effect is Effect.UNKNOWN:
            self.trace.callbacks.kept.append(value)
            for cell in getattr(value, "__closure__", None) or ():
                self.trace.callbacks.held.append((cell, lent.content(cell), user_line()))
        self.trace.callbacks.lent.append((value, user_line()))
        self.lends_code = True

    def lend_class(self, kind: type) -> None:
        """The user may have derived it from a foreign class."""
        if reach.is_users_class(kind) and kind_of(kind) is Kind.FOREIGN:
            self.lend_code((kind, vars(kind).get("__init__")))

    def _lend_world(self, value: object) -> None:
        """Anything can be reached from a logger or a figure, so only the containers that it holds itself count."""
        held = set(map(id, getattr(getattr(value, "__self__", value), "__dict__", {}).values()))
        for slot in self.trace.journal.all_written():
            if id(slot.owner) in held and isinstance(slot.owner, MUTABLE_CONTAINERS):
                self._require_up_to_date(slot.owner)

    def _lend_foreign(self, value: object) -> None:
        reached = reach.reachable([value]).values()
        if any(type(item) is types.GeneratorType and item.gi_frame for item in reached):
            refuse(f"`{self._label}` may run a generator from outside the function")
        if any(map(reach.is_users, reached)):
            self.lend_code(value)
        else:
            self._require_up_to_date(value)

    def _require_up_to_date(self, value: object) -> None:
        if slot := reach.pending_write(self.trace, value):
            refuse(f"`{self._label}` may read {slot.describe()}, which changes only when the compiled call has ended")

    def define(self, result: str) -> Callable[..., Any]:
        parameters = ["log", *(f"r{index}" for index in range(len(self.values)))]
        return self.namespace.define(parameters, [*self.statements, f"return {result}"])


def _dress(copy: Tensor, original: Tensor) -> None:
    """Give the copy of an outside tensor its class and its attributes."""
    copy.__class__ = type(original)
    vars(copy).update({key: item for key, item in vars(original).items() if key not in TENSOR_FIELDS})
