"""The end of a trace: which values the program returns, and the Python statements that turn them into the
function's result and its writes on every call."""

from __future__ import annotations

import collections
import enum
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph._core import gradients, storage
from jitgraph._core.gradients import GradSlot
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Size, Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.ops.regions import bound_symbols, free_symbols
from jitgraph.ir.replay import replay
from jitgraph.ir.replay import trace as trace_region
from jitgraph.ir.types import CompileError
from jitgraph.jit._control import forms
from jitgraph.jit._dispatch import replay as _replay
from jitgraph.jit._errors import Line, Refusal
from jitgraph.jit._python.using import ATOMS
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.journal import NOTHING, UNBOUND
from jitgraph.jit._trace.slots import PythonSlot, entries, set_key
from jitgraph.jit._trace.stand_ins import Either, Indexed, Run, Text
from jitgraph.jit._trace.state import Trace, active
from jitgraph.jit._trace.sweeps import upstream
from jitgraph.jit._trace.tensors import FieldSlot

_CONSTANTS = (np.generic, np.dtype, np.ufunc, enum.Enum, type, types.ModuleType, frozenset, int, float, str)
_TENSOR_FIELDS = frozenset({"_value", "_view", "_version", "_slot", "_heir"})


class Results:
    """Result i of the program is the Value `r{i}` in the statements."""

    def __init__(self, trace: Trace, line: Line) -> None:
        self.trace, self._line = trace, line
        self.constant = trace.guards.constant
        self.values: list[Value] = []
        self.statements: list[str] = []
        self.donors: dict[int, Value] = {}
        self.written: list[Any] = []  # outside objects
        self.effects: list[str] = []
        self._built: dict[int, tuple[Any, str]] = {}
        self._rows: dict[Value, str] = {}
        self._views: list[tuple[Tensor, storage.View]] = []
        self._leaves: list[Value] = []
        self._count = 0

    def refuse(self, reason: str) -> Any:
        raise Refusal(reason, line=self._line)

    def is_rebuilt(self, value: object) -> bool:
        return id(value) in self._built

    def output(self, value: Value) -> str:
        if value in self._rows:
            return self._rows[value]
        self.values.append(value)
        return f"r{len(self.values) - 1}"

    def _data(self, tensor: Tensor) -> str:
        """The value of `tensor`, with no link to the tape."""
        value = value_of(tensor)
        if tensor._is_gradient and value.type.is_static and gradients.is_zeros(value):
            return f"{self.constant(Value)}({self.constant(gradients.zeros(value.type))})"
        return self.output(ops.stop_gradient(value) if value.requires_grad else value)

    def _declare(self, value: Any, expression: str) -> str:
        self._count += 1
        name = f"o{self._count}"
        self._built[id(value)] = value, name
        self.statements.append(f"{name} = {expression}")
        return name

    def _call(self, function: Callable[..., Any], *arguments: object) -> str:
        return f"{self.constant(function)}({', '.join(map(format, arguments))})"

    def finish(self, result: Any) -> str:
        """Emit every write of the trace, and give the expression for `result`."""
        slots = self.trace.journal.written()
        self._gradients([slot for slot in slots if isinstance(slot, FieldSlot) and isinstance(slot.owner, GradSlot)])
        for slot in slots:
            source = self.trace.outside.source(slot.owner)
            assert source
            if isinstance(slot, PythonSlot):
                content = slot.read()
                self.statements.append(slot.replay(source, content, self.rebuild))
            elif slot.name == "_value":
                self._overwrite(slot.owner, slot.peek())
            elif slot.name not in ("_slot", "_view", "grad", "present"):
                self.statements.append(f"{source}.{slot.name} = {self.rebuild(slot.peek())}")
            if slot.name not in ("_slot", "_view"):
                self.written.append(slot.owner)
                self.effects.append(f"writes to {slot.describe()}")
        for slot in slots:
            if slot.name == "_slot" and isinstance(slot, FieldSlot):
                self._own_gradient(slot.peek(), format(self.trace.outside.source(slot.owner)))
        expression = self.rebuild(result)
        self._attach_views()
        self._check_leaves()
        return expression

    def _gradients(self, slots: list[FieldSlot]) -> None:
        for slot in dict.fromkeys(slot.owner for slot in slots if slot.name in ("grad", "present")):
            source = self.trace.outside.source(slot)
            grad, present = self.trace.tensors.load(slot, "grad"), self.trace.tensors.load(slot, "present")
            if isinstance(grad, Tensor) and grad is self.trace.tensors.blank.get(id(slot)):
                self._refill(format(source), grad)
            elif FieldSlot(slot, "grad").peek() is not UNBOUND:
                self.statements.append(f"{source}.grad = {self.rebuild(grad)}")
            if present is not None:
                self.statements.append(f"if not {self.output(present)}.data: {source}.grad = None")

    def _refill(self, slot: str, grad: Tensor) -> None:
        value = value_of(grad)
        if value.type.is_static and gradients.is_zeros(value):  # as it was, unless it was None
            fresh = self._call(wrap, self._data(grad))
            self.statements.append(f"if {slot}.grad is None: {slot}.grad = {fresh}; {slot}.grad._is_gradient = True")
            self._built[id(grad)] = grad, f"{slot}.grad"
        else:
            self._declare(grad, self._call(_replay.refill, slot, self.rebuild(grad)))

    def _own_gradient(self, slot: GradSlot | None, tensor: str) -> None:
        """Replay a gradient slot that the trace made."""
        if slot is None:
            return
        if self.trace.tensors.load(slot, "hooks"):
            self.refuse("a hook is registered on a leaf tensor that outlives the call")
        grad, present = self.trace.tensors.load(slot, "grad"), self.trace.tensors.load(slot, "present")
        if grad is not None:
            test = "" if present is None else f"if {self.output(present)}.data: "
            self.statements.append(f"{test}{self._call(gradients.slot_of, tensor)}.grad = {self.rebuild(grad)}")

    def _overwrite(self, tensor: Tensor, value: Value) -> None:
        tensors, source = self.trace.tensors, self.trace.outside.source(tensor)
        original = tensors.original(tensor, "_value")
        if value is original:
            return
        if FieldSlot(tensor, "_view").peek() is None:
            self.statements.append(f"{source}._view = None")
        elif id(tensor) in tensors.followed:  # it reads its root again
            return
        if original.overwritten:
            self.statements.append(self._call(_replay.invalidate, source))
        if value.requires_grad and not value.is_leaf:
            self.statements.append(self._call(_replay.record, source, self.output(value)))
            return
        if id(tensor) in tensors.overwritten or not (value.node and value.node.op is ops.stop_gradient):
            count = len(self.values)
            self.statements.append(self._call(_replay.overwrite, source, self._data(tensor)))
            if len(self.values) > count and value.type == original.type and value.type.is_static and value.shape:
                self.donors[count] = original
        if value.is_leaf and not (original.is_leaf and original in _overlaid(value)):
            self._leaves.append(value)
            self.statements.append(self._call(_replay.make_leaf, source))
        elif original.requires_grad and not value.requires_grad:
            self.statements.append(self._call(gradients.set_requires_grad, source, False))

    def rebuild(self, value: Any) -> str:
        """An expression for what `value` stands for on each call."""
        kind = type(value)
        if kind in ATOMS or isinstance(value, _CONSTANTS) or value is UNBOUND or value is NOTHING:
            return self.constant(value)
        if source := self.trace.outside.source(value):
            return source.variable
        if id(value) in self._built:
            return self._built[id(value)][1]
        if isinstance(value, Tensor):
            return self._tensor(value)
        if isinstance(value, Scalar):
            host = self.trace.numbers.inputs.get(value.source)  # type: ignore[arg-type]
            return host[1].variable if host else f"{self.output(value.value)}.data.item()"
        if kind is Either:
            return f"({self._items(value.options)})[{self.output(value.selector)}.data]"
        if kind is Text:
            return self._call(value.render, *map(self.rebuild, value.operands))
        if kind is Indexed:
            value.explain()
        if isinstance(value, tuple):
            items = f"({self._items(value)})"
            return items if kind is tuple else f"tuple.__new__({self.constant(kind)}, {items})"
        if kind is slice:
            return f"slice({self._items((value.start, value.stop, value.step))})"
        if kind is types.MethodType:
            return self._call(kind, self.rebuild(value.__func__), self.rebuild(value.__self__))
        if kind is types.BuiltinFunctionType and isinstance(value.__self__, types.ModuleType):
            return self.constant(value)
        if kind is types.FunctionType and not value.__closure__ and set(map(type, value.__defaults__ or ())) <= ATOMS:
            return self.constant(value)
        return self._mutable(value)

    def _items(self, items: Any) -> str:
        return "".join(f"*{self._run(item)}, " if type(item) is Run else f"{self.rebuild(item)}, " for item in items)

    def _mutable(self, value: Any) -> str:
        """It is declared before it is filled, since it may hold itself."""
        kind = type(value)
        self.trace.aliases.reading(value)
        if kind is np.ndarray and not value.dtype.hasobject:
            return self._declare(value, f"{self.constant(value.copy())}.copy()")
        if kind in (set, collections.deque):
            limit = f", {value.maxlen}" if kind is collections.deque else ""
            return self._declare(value, f"{self.constant(kind)}([{self._items(value)}]{limit})")
        is_container = isinstance(value, list | dict)
        if not (is_container or objects.is_record(value)):
            self.refuse(f"a {kind.__name__} that the function makes outlives the call, and cannot be made again")
        name = self._declare(
            value, self._call(objects.assemble, self.constant(kind), (), ()) if kind is not list else "[]"
        )
        if isinstance(value, list):
            self.statements.append(f"list.extend({name}, ({self._items(list.copy(value))}))")
        elif isinstance(value, dict):
            for key, item in entries(value).items():
                self.statements.append(self._call(set_key, name, self.rebuild(key), self.rebuild(item)))
            if isinstance(value, collections.defaultdict):
                self.statements.append(f"{name}.default_factory = {self.rebuild(value.default_factory)}")
        if kind not in (list, dict, Size) and (content := objects.fields(value)):
            self.statements.append(self._call(objects.fill, name, tuple(content), f"({self._items(content.values())})"))
        return name

    def _run(self, run: Run) -> str:
        """A function makes one item from row `index` of each column."""
        if self.trace.has_rolled and any(column.requires_grad for column in run.columns):
            # Unrolled, each item keeps its links to those computed from it.
            self.refuse("the items of a list that a rolled loop filled outlive the call")
        self.trace.aliases.reading(forms.require_stacked(run))
        extent, *columns = map(self.output, run.columns)
        rows = [Value(column.type.with_shape(column.shape[1:])) for column in run.columns[1:]]
        index = f"index{len(self._rows)}"
        for row, column, value in zip(rows, columns, run.columns[1:]):
            self.statements.append(f"{column}_rows = {self._call(_replay.rows_of, column, _is_recurrent(value))}")
            self._rows[row] = f"{column}_rows[{index}]"
        for part in forms.walk(run.element):  # these are the same object in every item
            if isinstance(part, forms.Kept):
                self.rebuild(part.value)
        outer, self.statements = self.statements, []
        item = self.rebuild(forms.build(run.element, iter(rows), "an item"))
        self._count += 1
        outer += [f"def item{self._count}({index}):", *(f" {line}" for line in self.statements), f" return {item}"]
        self.statements = outer
        return f"map(item{self._count}, range({extent}.shape[0]))"

    def _tensor(self, tensor: Tensor) -> str:
        if not self.trace.tensors.is_own(tensor):
            return self.trace.tensors.source(tensor).variable
        value = value_of(tensor)
        held = (
            self._data(tensor)
            if value.is_leaf or (tensor._is_gradient and not value.requires_grad)
            else self.output(value)
        )
        name = self._declare(tensor, self._call(object.__new__, self.constant(type(tensor))))
        self.statements.append(f"{name}._value = {held}")
        for field, item in vars(tensor).items():
            if field not in _TENSOR_FIELDS:
                self.statements.append(f"{name}.__dict__[{field!r}] = {self.rebuild(item)}")
        if value.is_leaf:
            self._leaves.append(value)
            self.statements.append(self._call(_replay.make_leaf, name))
        elif value.owner is not None:
            self.statements.append(self._call(gradients.retain_gradient, name))
        self._own_gradient(tensor._slot, name)
        if tensor._view is not None:
            self._views.append((tensor, tensor._view))
        return name

    def _attach_views(self) -> None:
        """A view goes on sharing memory with a root, or another view, that the caller can reach."""
        sharers = collections.Counter(id(view.root) for _, view in self._views)
        for tensor, view in list(self._views):
            root = view.root
            reachable = id(root) in self._built or not self.trace.tensors.is_own(root) or sharers[id(root)] > 1
            if reachable and (steps := _portable_steps(view, value_of(root))):
                arguments = self.rebuild(tensor), self.rebuild(root), self.constant(steps), view.tracked
                self.statements.append(self._call(_replay.attach_view, *arguments))

    def _check_leaves(self) -> None:
        live = [value for value in self.values if value.requires_grad and not (value.node and value.node.released)]
        if self._leaves and not upstream(live).isdisjoint(self._leaves):
            self.refuse("a leaf tensor made in the function outlives the call, together with results that depend on it")


def _is_recurrent(column: Value) -> bool:
    """Whether `column` was stacked by a loop that carries something computed from its rows."""
    while column.node is not None and isinstance(column.node.op, ops.Reshape | ops.Concat):
        column = column.node.inputs[-1]
    if column.node is None or not isinstance(loop := column.node.op, Loop) or column.index <= loop.carries:
        return False
    item = loop.body.results[column.index - 1]
    while item.node is not None and isinstance(item.node.op, ops.Reshape):
        item = item.node.inputs[0]
    return not loop.body.reached([item]).isdisjoint(loop.body.results[: loop.carries])


def _overlaid(value: Value) -> list[Value]:
    """The earlier values of a leaf whose data was replaced, to which its gradient goes on."""
    found, pending = [], [value]
    while pending:
        found.append(value := pending.pop())
        if value.node and (value.node.op is ops.overlay or value.node.op.regions):
            pending += [source for source in value.node.inputs if source.is_leaf and source.owner is value.owner]
    return found


def _portable_steps(view: storage.View, whole: Value) -> Any:
    """The view's steps in a form that works outside the trace; None if they need more than the root's own sizes."""
    try:
        with active(None):
            reader = trace_region(lambda x: [view.read(x)], [whole.type])
            writer = trace_region(lambda x, part: [view.write(x, part)], [whole.type, reader.results[0].type])
    except CompileError:
        return None
    if not free_symbols(reader) | free_symbols(writer) <= bound_symbols([whole], set()):
        return None
    return ((lambda x: replay(reader, [x])[0], lambda x, part: replay(writer, [x, part])[0]),)
