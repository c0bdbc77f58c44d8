"""Tensors in a trace. Those from outside become inputs, and their fields are shadowed: other threads may use them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from jitgraph._core import gradients, random
from jitgraph._core.gradients import GradSlot
from jitgraph._core.scalar import Scalar
from jitgraph._core.storage import View
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import Builder, eagerly
from jitgraph.ir.graph import Value
from jitgraph.ir.types import DTYPES, Array, TensorType
from jitgraph.jit._dispatch import replay as _replay
from jitgraph.jit._errors import refuse
from jitgraph.jit._trace.guards import Source, brief
from jitgraph.jit._trace.journal import UNBOUND, Slot
from jitgraph.jit._trace.stand_ins import Either
from jitgraph.jit._trace.state import Trace, active, current

if TYPE_CHECKING:
    from jitgraph.jit._trace.numbers import Host
    from jitgraph.jit._trace.sweeps import InnerSweep


class FieldSlot(Slot):
    """A field that the eager library reaches through `load` and `store`."""

    def peek(self) -> Any:
        tensors = current().tensors
        return getattr(self.owner, self.name) if tensors.is_own(self.owner) else tensors.shadow.get(self.key, UNBOUND)

    def poke(self, value: Any) -> None:
        tensors = current().tensors
        if tensors.is_own(self.owner):
            setattr(self.owner, self.name, value)
        else:
            tensors.shadow[self.key] = value

    def read(self) -> Any:
        value = self.peek()
        return current().tensors.original(self.owner, self.name) if value is UNBOUND else value

    def write(self, value: Any) -> None:
        trace = current()
        if trace.journal.depth or not trace.tensors.is_own(self.owner):
            trace.journal.touch(self)
        self.poke(value)

    def describe(self) -> str:
        source = current().outside.source(self.owner)
        return f"`{source.label}`" if source else "a tensor that is changed in place"


class Tensors:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._made: dict[int, object] = {}
        self._originals: dict[tuple[int, str], Any] = {}
        self._slot_paths: dict[int, tuple[str, str]] = {}
        self._leaf_types: dict[int, TensorType] = {}  # by gradient slot
        self._open_sizes: dict[int, dims.SymDim] = {}
        self.shadow: dict[Any, Any] = {}
        self.inputs: dict[Value, tuple[str, Any]] = {}  # the expression for each on a call, and what it came from
        self.lifted: dict[Value, Source] = {}
        self.examples: dict[Value, Value] = {}
        self.symbols: dict[dims.Symbol, Host | None] = {}  # None if the guards cannot compute it
        self.declared: set[dims.Symbol] = set()
        self.open_axes: dict[int, Collection[int]] = {}  # by tensor, from InputSpecs
        self.are_examples = False
        self.identity_matters = False
        self.overwritten: set[int] = set()
        self.followed: set[int] = set()
        self.promoted: list[Source] = []
        self.blank: dict[int, Tensor] = {}
        self.merged: dict[Value, Tensor] = {}
        self.copies: set[Value] = set()
        self.loops: list[Builder] = []
        self.sweeps: list[InnerSweep] = []

    def born(self, owner: Any) -> None:
        if not isinstance(owner, Tensor):
            self._made[id(owner)] = owner
        self._trace.journal.note_birth(owner)

    def is_own(self, owner: Any) -> bool:
        if isinstance(owner, Tensor):
            return owner._value.data is None or self._trace.is_eager
        return id(owner) in self._made

    def source(self, owner: Any) -> Source:
        """Where an object that the trace did not make is found."""
        outside = self._trace.outside
        if id(owner) in self._slot_paths:
            outside.register(owner, self._trace.guards.derive(*self._slot_paths.pop(id(owner))))
        label = "random_state" if owner is random.counter else type(owner).__name__.strip("_").lower()
        return outside.source(owner) or outside.fixed(owner, label)

    def peek(self, tensor: Tensor) -> Value | None:
        """The tensor's value, if the trace has one for it."""
        value = FieldSlot(tensor, "_value").peek()
        return self._originals.get((id(tensor), "_value")) if value is UNBOUND else value

    def load(self, owner: Any, field: str) -> Any:
        if field == "_value":
            self._trace.aliases.reading(owner)
        elif field == "_version":
            return 0
        elif field == "is_blank":
            return self._is_blank(owner)
        elif field == "_slot" and owner._value.requires_grad and self._stands_for_a_leaf(owner):
            refuse("`.grad` is used on a tensor that a tensor condition or loop chose among leaves")
        if isinstance(owner, Tensor) and owner._value.data is None:
            return getattr(owner, field)
        if field in ("grad", "present"):
            return self._gradient(owner)[field == "present"]
        return FieldSlot(owner, field).read()

    def _stands_for_a_leaf(self, tensor: Tensor) -> bool:
        origins = [origin for origin in self._trace.aliases.origins_of(tensor) if isinstance(origin, Tensor)]
        return (
            tensor._slot is None and any(origin._slot is not None for origin in origins) and not tensor._value.is_leaf
        )

    def _gradient(self, slot: GradSlot) -> tuple[Tensor | None, Value | None]:
        """A gradient that only some paths gave is one that may be absent at run time."""
        grad, present = FieldSlot(slot, "grad").read(), FieldSlot(slot, "present").read()
        if type(present) is Either:
            absent, flag = _unless_none(present)
            present = absent | flag
        if type(grad) is Either:
            absent, grad = _unless_none(grad)
            present = ~absent if present is None else present & ~absent
        if grad is not None and self.is_own(grad):
            grad._is_gradient = True
        return grad, present

    def _is_blank(self, slot: GradSlot) -> bool:
        """Whether the gradient that is about to be written need not be read: it is None or zeros on every call."""
        trace, field = self._trace, FieldSlot(slot, "grad")
        if (
            id(slot) not in self._leaf_types
            or trace.journal.depth
            or field.peek() is not UNBOUND
            or field.key in self._originals
        ):
            return False
        with active(None):
            if not slot.is_blank or trace.outside.source(slot.grad):
                return False
        source = self.source(slot)
        grad = trace.guards.derive(f"{source}.grad", f"{source.label}.grad")
        type = self._leaf_types[id(slot)]
        quick = f"{grad}._value.data is {trace.guards.constant(gradients.zeros(type))} or " if type.is_static else ""
        trace.guards.require(
            f"{grad} is None or {quick}{source}.is_blank", grad, "None or zeros", "'accumulated'.format({})"
        )
        self.blank[id(slot)] = proxy = wrap(ops.zeros_like(type))
        field.write(proxy)
        return True

    def store(self, owner: Any, field: str, value: Any) -> None:
        if field == "_version":  # this follows every write to the data
            self._trace.aliases.writing(owner)
            self.overwritten.add(id(owner))
            return
        if field == "_view" and value is None:  # the tensor is given another shape or dtype
            self.store(owner, "_version", 0)
        if not self.is_own(owner):
            self.source(owner)
            if field == "_value":
                value = self._promote(owner, value)
        if field == "present" and type(FieldSlot(owner, "grad").peek()) is Either:
            FieldSlot(owner, "grad").write(self._gradient(owner)[0])
        FieldSlot(owner, field).write(value)

    def _promote(self, tensor: Tensor, value: Value) -> Value:
        """Setting `stop_gradient = False` on an input happens before the call, so the caller's gradients reach it."""
        key = id(tensor), "_value"
        if not (value.is_leaf and value.node and value.node.op is ops.stop_gradient) or id(tensor) in self.overwritten:
            return value
        original: Value = self._originals[key]
        if original.is_leaf:
            return original
        if self._trace.journal.depth or original.requires_grad:
            return value
        source = self.source(tensor)
        leaf = self._trace.builder.param(original.type, original.name, requires_grad=True)
        leaf.is_leaf, leaf.owner = True, value.owner
        self.promoted.append(source)
        self.inputs[leaf] = f"{source}._value", tensor
        self.lifted[leaf], self.examples[leaf] = self.lifted[original], self.examples[original]
        self._originals[key] = leaf
        return leaf

    def original(self, owner: Any, field: str) -> Any:
        """A field of an outside object as it was when the call began."""
        if field == "present" or (field == "_view" and not self._trace.history.follows_views):
            return None
        key = id(owner), field
        if key not in self._originals:
            source = self.source(owner)
            if field == "_value":
                self._originals[key] = self._lift(owner, source)
            elif field == "_view":
                self._originals[key] = self._follow(owner, source)
            else:
                label = source.label if field == "_slot" else f"{source.label}.{field.lstrip('_')}"
                if field == "_slot" and owner._slot is not None:
                    self._slot_paths.pop(id(owner._slot), None)
                place = self._trace.guards.derive(f"{source}.{field}", label)
                self._originals[key] = self._trace.outside.admit(getattr(owner, field), place)
        return self._originals[key]

    def _follow(self, tensor: Tensor, source: Source) -> View | None:
        """An outside view as a view of its root, guarded by which of the root's elements it holds."""
        guards, view = self._trace.guards, tensor._view
        if view is None:
            guards.require(f"{source}._view is None", source, "no view", "")
            return None
        with active(None), eagerly():
            test = f"{guards.constant(_replay.layout)}({source}._view) == {guards.constant(_replay.layout(view))}"
        guards.require(test, source, "another view", "")
        root = self._trace.outside.admit(view.root, guards.derive(f"{source}._view.root", f"{source.label}.base"))
        self.followed.add(id(tensor))
        return View(root, view.steps, view.tracked, Value(root._value.type))  # stale, so that it is read again

    def _lift(self, tensor: Tensor, source: Source) -> Value:
        guards = self._trace.guards
        with active(None), eagerly():
            example = value_of(tensor)
        read = f"{source}._value if {source}._view is None else {guards.constant(value_of)}({source})"
        held = guards.derive(read, source.label)
        value = self._parameter(example.type, held, self.open_axes.get(id(tensor), ()))
        flags = f"{held}.is_leaf" if example.is_leaf else f"not {held}.requires_grad"
        status = "a leaf that needs a gradient" if example.is_leaf else "a tensor with stop_gradient=True"
        if example.requires_grad and not example.is_leaf:
            flags, status = f"{held}.requires_grad and not {held}.is_leaf", "a result that needs a gradient"
        guards.require(flags, held, status, "")
        value.requires_grad, value.is_leaf = example.requires_grad, example.is_leaf
        if example.is_leaf:
            value.owner, self._leaf_types[id(example.owner)] = example.owner, value.type
            if not self._trace.outside.source(example.owner):
                self._slot_paths[id(example.owner)] = f"{held}.owner", source.label
        self.inputs[value], self.lifted[value], self.examples[value] = (held.variable, tensor), held, example
        return value

    def _parameter(self, type: TensorType, held: Source, open_axes: Collection[int] = ()) -> Value:
        """A new input with the type of `held`, which has a dtype and a shape; some sizes may be left open."""
        trace, guards = self._trace, self._trace.guards
        shape: list[dims.Dim] = []
        expected = []
        for axis, size in enumerate(type.shape):
            assert isinstance(size, int)
            place = held.label, type.rank, axis
            if axis not in open_axes and not trace.generalises(place, size):
                shape.append(size)
                expected.append(str(size))
                continue
            # Sizes that vary together are taken to be one size, which spares the program from broadcasting them.
            dim = dims.fresh() if axis in open_axes else self._open_sizes.setdefault(size, dims.fresh())
            symbol = dims.as_symbol(dim)
            assert symbol
            if symbol not in self.symbols:
                actual = guards.derive(f"{held}.shape[{axis}]", f"{held.label}.shape[{axis}]")
                self.symbols[symbol] = None if self.are_examples else (size, actual)
            if axis in open_axes:
                self.declared.add(symbol)
            shape.append(dim)
            host = self.symbols[symbol]
            expected.append(host[1].variable if host else str(size))
        sizes = "".join(f"{size}, " for size in expected)
        dtype = guards.constant(type.dtype)
        shown = f"{type.dtype.name}[{', '.join(str(size) if isinstance(size, int) else 'None' for size in shape)}]"
        condition = f"{held}.shape == ({sizes}) and ({held}.dtype is {dtype} or {held}.dtype == {dtype})"
        guards.require(condition, held, shown, "{0}.dtype.name + str(list({0}.shape))")
        return trace.builder.param(type.with_shape(shape), held.name)

    def operand(self, item: Any, otherwise: Callable[[Any], Any]) -> Any:
        """A NumPy array from outside as a tensor that the program takes as an input; else `otherwise(item)`."""
        source = self._trace.outside.source(item) if type(item) is np.ndarray else None
        if source is None or item.dtype not in DTYPES:
            return otherwise(item)
        key = id(item), "array"
        if key not in self._originals:
            self._originals[key] = value = self._parameter(TensorType(item.dtype, item.shape), source)
            self.inputs[value] = f"{self._trace.guards.constant(Value)}({source}.copy())", item
        return wrap(ops.identity(self._originals[key]))


def _unless_none(either: Either) -> tuple[Value, Any]:
    """Whether `either` is None, and what it is otherwise."""
    if len(either.options) != 2 or not any(option is None for option in either.options):
        either.explain()
    index = int(either.options[1] is None)
    return ops.equal(either.selector, ops.dim_value(index)), either.options[1 - index]


def from_array(array: Array, requires_grad: bool = False) -> Tensor:
    tensor = wrap(Value(array))
    if requires_grad:
        gradients.set_requires_grad(tensor, True)
    return tensor


def describe(value: object) -> str:
    """The dtype and shape of a tensor, for errors; nothing for anything else."""
    return str(value._value.type) if isinstance(value, Tensor) else ""


def summary(value: object) -> str:
    if isinstance(value, Scalar):
        return f"a Python {value.kind.__name__}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return "nothing" if value is UNBOUND else describe(value) or brief(value)
