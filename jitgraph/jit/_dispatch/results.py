"""The end of a trace: which values the program returns, and the Python statements that turn them into the
function's result and its writes on every call."""

from __future__ import annotations

from collections.abc import Hashable

from jitgraph._core import gradients
from jitgraph._core.gradients import GradSlot
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.caching import cached_property
from jitgraph.ir.graph import Value
from jitgraph.jit._dispatch import replay as _replay
from jitgraph.jit._dispatch.survivors import Survivors
from jitgraph.jit._errors import Line
from jitgraph.jit._trace.emitter import Emitter
from jitgraph.jit._trace.guards import Same
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.slots import KeySlot, PythonSlot
from jitgraph.jit._trace.sources import attribute_of, fixed
from jitgraph.jit._trace.state import Trace
from jitgraph.jit._trace.tensors import SWITCH, FieldSlot


class Results(Survivors):
    def __init__(self, trace: Trace, emitter: Emitter, line: Line) -> None:
        super().__init__(trace, emitter, line)
        self.donors: dict[int, Value] = {}
        self.written: list[object] = []  # outside objects
        self.effects: list[str] = []

    def finish(self, result: object) -> str:
        """Emit every write of the trace, and give the expression for `result`."""
        slots = self.trace.journal.written()
        self._take_names()
        if self.trace.paths.are_tracked:
            known = [(code, self.trace.outside.source(value)) for value, code in self.trace.paths.fixed.values()]
            pairs = [f"{code}: {self.reference(source)}" for code, source in known if source]
            self.statements.append(f"by_code = {{{', '.join(pairs)}}}")
        self._gradients([slot for slot in slots if isinstance(slot, FieldSlot) and isinstance(slot.owner, GradSlot)])
        memos = self._abandoned_memos()
        for slot in slots:
            if slot.key in memos:
                pass
            elif isinstance(slot, PythonSlot):
                self._write(slot)
            elif slot.name == "_value":
                self._overwrite(slot.owner, slot.peek())
            elif slot.name not in ("_slot", "_view", "_version", "grad", "present", SWITCH):
                self.statements.append(f"{self._owner(slot.owner)}.{slot.name} = {self.rebuild(slot.peek())}")
            if isinstance(slot, PythonSlot) or slot.name not in ("_slot", "_view", "_version", SWITCH):
                self.written.append(slot.owner)
                self.effects.append(f"writes to {slot.describe()}")
        for slot in slots:
            if isinstance(slot, FieldSlot) and slot.name == "_slot":
                self._own_gradient(slot.peek(), self._owner(slot.owner))
        expression = self.rebuild(result)
        for slot in memos.values():
            if id(slot.owner) in self._referenced or all(id(x) in self.built for x in self._own_tensors(slot.name)):
                self._write(slot)
            else:
                self.statements.append(
                    self.call(_replay.leave_lost_entry, self._owner(slot.owner), repr(str(self._line)))
                )
        self._update_shared()
        self._attach_given_views()
        self._attach_views()
        self._check_identities()
        self._check_leaves()
        self._check_marks()
        return expression

    @cached_property
    def _changed_in_place(self) -> set[Value]:
        return self.trace.sweeps.overwrites.changed_by(self.trace.builder.nodes)

    def _abandoned_memos(self) -> dict[Hashable, KeySlot]:
        """The entries under new tensors, in dicts that the call has then replaced. No one can look those up again."""
        frame = self.trace.journal.frames[0].values()
        replaced = {id(old) for slot, old in frame if type(old) is dict and slot.peek() is not old}
        slots = (slot for slot, _ in frame if isinstance(slot, KeySlot) and id(slot.owner) in replaced)
        return {slot.key: slot for slot in slots if self._own_tensors(slot.name)}

    def _own_tensors(self, key: object) -> list[Tensor]:
        parts = key if isinstance(key, tuple) else [key]
        return [part for part in parts if isinstance(part, Tensor) and self.trace.tensors.is_own(part)]

    def _write(self, slot: PythonSlot) -> None:
        source = self.trace.outside.source(slot.owner)
        assert source
        if isinstance(slot, KeySlot) and source.label and not source.label.endswith("."):  # not a namespace
            self.trace.containers.require_order(slot.owner)
        self.statements.append(slot.replay(self.reference(source), self))

    def _gradients(self, slots: list[FieldSlot]) -> None:
        for slot in dict.fromkeys(slot.owner for slot in slots if slot.name in ("grad", "present")):
            source = self._owner(slot)
            grad, present = self.trace.tensors.load(slot, "grad"), self.trace.tensors.load(slot, "present")
            blank = self.trace.tensors.blank.get(id(slot))
            if blank is not None and blank is not grad and slot.grad is None:
                place = attribute_of(self.trace.tensors.source(slot), "grad")
                self.trace.guards.require(Same(place, "None", fixed(None)))
            elif blank is not None:  # whoever holds the zeros sees what was added to them, even if they are replaced
                self._refill(source, blank)
            if self.trace.tensors.field(slot, "grad").peek() is not UNBOUND and (blank is None or blank is not grad):
                self.statements.append(f"{source}.grad = {self.rebuild(grad)}")
            if present is not None:
                self.statements.append(f"if not {self.output(present)}.data: {source}.grad = None")

    def _refill(self, slot: str, grad: Tensor) -> None:
        value = value_of(grad)
        if value.type.is_static and gradients.is_zeros(value):  # as it was, unless it was None
            fresh = self.call(wrap, self._data(grad))
            self.statements.append(f"if {slot}.grad is None: {slot}.grad = {fresh}; {slot}.grad._is_gradient = True")
            self.declare(grad, f"{slot}.grad")
        else:
            self.declare(grad, self.call(_replay.refill, slot, self.rebuild(grad)))

    def _overwrite(self, tensor: Tensor, value: Value) -> None:
        tensors, source = self.trace.tensors, self._owner(tensor)
        original = tensors.original(tensor, "_value")
        if value is original:
            return
        if tensors.field(tensor, "_view").peek() is None:
            self.statements.append(f"{source}._view = None")
        elif id(tensor) in tensors.followed:  # it reads its root again
            return
        test = ""
        if original in self._changed_in_place:
            writes = tensors.load(tensor, "_version")
            test = f"if {self._write_count(writes)}: " if isinstance(writes, Scalar) else ""
            self.statements.append(test + self.call(_replay.invalidate, source))
        # A path without a write leaves the value that earlier graphs hold, so that they notice the next write.
        test = test if tensors.field(tensor, "_view").peek() is UNBOUND else ""
        if isinstance(switch := tensors.field(tensor, SWITCH).peek(), Scalar):
            if original in self._changed_in_place and value.requires_grad:
                self.refuse(
                    "a tensor from outside is changed in place, and a condition sets its `stop_gradient`", value
                )
            if id(tensor) in tensors.overwritten:
                self.statements.append(self.call(_replay.overwrite, source, self.output(ops.stop_gradient(value))))
                self._count_writes(tensor)
            self._leaves += [] if original.requires_grad else [value]
            self.statements.append(self.call(gradients.set_requires_grad, source, self.rebuild(switch)))
            return
        if value.requires_grad and not value.is_leaf:
            is_seen = str(id(tensor) in tensors.recorded)
            self.statements.append(test + self.call(_replay.record, source, self._on_this_path(value), is_seen))
            return self._count_writes(tensor, test)
        if id(tensor) in tensors.overwritten or not (value.node and value.node.op is ops.stop_gradient):
            count = len(self.values)
            self.statements.append(test + self.call(_replay.overwrite, source, self._data(tensor)))
            if len(self.values) > count and value.type == original.type and value.type.is_static and value.shape:
                self.donors[count] = original
            self._count_writes(tensor, test)
        if value.is_leaf and not (original.is_leaf and original in _overlaid(value)):
            self._leaves.append(value)
            self.statements.append(self.call(_replay.make_leaf, source))
        elif original.requires_grad and not value.requires_grad:
            self.statements.append(self.call(gradients.set_requires_grad, source, "False"))

    def _count_writes(self, tensor: Tensor, test: str = "") -> None:
        """One write has been replayed, where the path taken may have made several, or none."""
        count = self.trace.tensors.load(tensor, "_version")
        if isinstance(count, Scalar) or count != 1:
            self.statements.append(test + self.call(_replay.recount, self._owner(tensor), self._write_count(count)))

    def _write_count(self, count: int | Scalar) -> str:
        """The tensors of an optimizer share one count."""
        if isinstance(count, Scalar) and id(count) not in self.built and not self.nesting:
            return self.declare(count, self.rebuild(count))
        return self.rebuild(count)


def _overlaid(value: Value) -> list[Value]:
    """The earlier values of a leaf whose data was replaced, to which its gradient goes on."""
    found, pending = [], [value]
    while pending:
        found.append(value := pending.pop())
        if value.node and (value.node.op is ops.overlay or value.node.op.regions):
            pending += [source for source in value.node.inputs if source.is_leaf and source.owner is value.owner]
    return found
