"""Tensors in a trace. Those from outside become inputs, and their fields are shadowed: other threads may use them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from jitgraph._core import gradients, nan_check, random
from jitgraph._core.gradients import GradSlot
from jitgraph._core.parameter import Parameter
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor, View, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.builder import Builder
from jitgraph.ir.graph import Region, Value
from jitgraph.ir.types import Array, TensorType
from jitgraph.jit._errors import Line, refuse
from jitgraph.jit._trace.aliases import Aliases
from jitgraph.jit._trace.context import suspended
from jitgraph.jit._trace.guards import Cleared, Gradient, Guards, Same
from jitgraph.jit._trace.journal import UNBOUND, Journal, Slot
from jitgraph.jit._trace.outside import Outside
from jitgraph.jit._trace.sizes import Sizes
from jitgraph.jit._trace.sources import Known, Source, ValueOf, attribute_of, computed, fixed
from jitgraph.jit._trace.speculation import Guess, Speculation
from jitgraph.jit._trace.stand_ins import Either

TENSOR_FIELDS = frozenset({"_value", "_view", "_version", "_slot", "_heir"})
"""Those that tie a tensor to its data and its gradient, unlike its name or the user's attributes."""


SWITCH = "requires_grad"
"""Not a real field: whether an outside tensor is to need a gradient after the call, which may depend on the path."""


def trappings(tensor: Tensor) -> dict[str, object] | None:
    """The name and the attributes of a tensor that has any, or a class of its own."""
    own = {key: item for key, item in vars(tensor).items() if key not in TENSOR_FIELDS}
    if tensor._name and re.search(r"(^generated_tensor|_deepcopy)_\d+$", tensor._name):  # another on every trip
        del own["_name"]
    is_plain = type(tensor) is Tensor and own.get("_name") is None and own.keys() <= {"_name", "_is_gradient"}
    return None if is_plain else own


class GivenView(NamedTuple):
    """A view that a callback may keep. It is given a copy, which is tied to the root when the call ends."""

    view: View
    steps: tuple[Region, Region]  # that read and write it
    written: Callable[[], list[Tensor]]  # since then
    is_repeated: bool  # it is given on each trip of a loop that did not make its root

    def is_outdated(self) -> bool:
        return any(tensor is self.view.root for tensor in self.written())


class Input(NamedTuple):
    """A parameter of the program: the tensor or array that it stands for, and where each call finds its value."""

    holder: Tensor | Array
    value: Source


class FieldSlot(Slot):
    """A field that the eager library reaches through `load` and `store`."""

    def __init__(self, tensors: Tensors, owner: object, name: str) -> None:
        super().__init__(owner, name)
        self._tensors = tensors

    def peek(self) -> Any:
        if self._tensors.is_own(self.owner):
            return getattr(self.owner, self.name)
        return self._tensors.shadow.get(self.key, UNBOUND)

    def poke(self, value: Any) -> None:
        if self._tensors.is_own(self.owner):
            setattr(self.owner, self.name, value)
        else:
            self._tensors.shadow[self.key] = value

    def read(self) -> Any:
        value = self.peek()
        return self._tensors.original(self.owner, self.name) if value is UNBOUND else value

    def write(self, value: Any) -> None:
        journal = self._tensors.journal
        if journal.depth or not self._tensors.is_own(self.owner):
            journal.touch(self)
        self.poke(value)

    def describe(self) -> str:
        source = self._tensors.outside.source(self.owner)
        return f"`{source.label}`" if source else "a tensor that is changed in place"


class Tensors:
    def __init__(
        self,
        builder: Builder,
        guards: Guards,
        journal: Journal,
        outside: Outside,
        aliases: Aliases,
        sizes: Sizes,
        speculation: Speculation,
    ) -> None:
        self._builder, self._guards, self.journal, self.outside = builder, guards, journal, outside
        self._aliases, self._sizes = aliases, sizes
        self._follows_views = not speculation.assume(Guess.UNSHARED)
        self._skips_blanks = speculation.assume(Guess.UNHELD)
        self._made: dict[int, object] = {}
        self._originals: dict[Hashable, Any] = {}
        self._slot_sources: dict[int, Source] = {}  # of the gradient slots of leaves, until one is used
        self._leaf_types: dict[int, TensorType] = {}  # by gradient slot
        self.shadow: dict[Hashable, Any] = {}
        self.inputs: dict[Value, Input] = {}
        self.lifted: dict[Value, Known] = {}  # the value that each input tensor had when the call began
        self.overwritten: set[int] = set()
        self.recorded: set[int] = set()  # of those, the ones with a write that gradients follow
        self._births: dict[int, int] = {}  # for each new tensor, by id, its place among them
        self._count = 0
        self._writes: list[Tensor] = []  # for each write in place
        self.followed: set[int] = set()  # the outside views that are read from their roots
        self.promoted: list[Source] = []
        self.blank: dict[int, Tensor] = {}
        self.shared: dict[int, tuple[Tensor, Line]] = {}  # those of which Python outside the program holds a copy
        # By code: the new ones among them that a callback was given, each with the attributes of its first copy.
        self.given: dict[int, tuple[Tensor, dict[str, object]]] = {}
        self.given_views: list[GivenView] = []

    def field(self, owner: object, name: str) -> FieldSlot:
        return FieldSlot(self, owner, name)

    def born(self, owner: object) -> None:
        if not isinstance(owner, Tensor):
            self._made[id(owner)] = owner
        self._births[id(owner)] = self._count = self._count + 1
        self.journal.note_birth(owner)

    def adopt(self, owner: object) -> None:
        """`owner` is the trace's own, as if it had been made before all regions."""
        self._made[id(owner)] = owner

    def watch(self) -> Callable[[], list[Tensor]]:
        """Gives which of the tensors that exist by now have been written. The journal may not see a new tensor's."""
        count, start = self._count, len(self._writes)
        return lambda: [tensor for tensor in self._writes[start:] if self._births.get(id(tensor), 0) <= count]

    def is_own(self, owner: object) -> bool:
        if not isinstance(owner, Tensor):
            return id(owner) in self._made
        return not isinstance(owner._value, Value) or owner._value.data is None  # a branch may leave an `Either` there

    def source(self, owner: object) -> Source:
        """Where an object that the trace did not make is found."""
        if id(owner) in self._slot_sources:
            self.outside.register(owner, self._slot_sources.pop(id(owner)))
        label = "random_state" if owner is random.counter else type(owner).__name__.strip("_").lower()
        return self.outside.fixed(owner, label)

    def peek(self, tensor: Tensor) -> Value | None:
        """The tensor's value, if the trace has one for it."""
        value: Value = self.field(tensor, "_value").peek()
        return self._originals.get((id(tensor), "_value")) if value is UNBOUND else value

    def load(self, owner: Any, field: str) -> Any:
        match field:
            case "_value":
                self._aliases.reading_data(owner)
                if type(self.field(owner, field).peek()) is Either:
                    refuse("a tensor condition or loop changes the rank or dtype of a tensor in place", "Change a copy")
                if self.is_switched(owner) and (isinstance(owner, Parameter) or owner._value.is_leaf):
                    refuse("a parameter is used after a tensor condition has set its `stop_gradient`", "Set it later")
            case "is_blank":
                return self._is_blank(owner)
            case "grad" | "present":
                return self._gradient(owner)[field == "present"]
            case "_slot" if owner._value.requires_grad and self.stands_for_a_leaf(owner):
                refuse("`.grad` is used on a tensor that a tensor condition or loop chose among leaves")
        if isinstance(owner, Tensor) and self.is_own(owner):
            return getattr(owner, field)
        return self.field(owner, field).read()

    def is_switched(self, tensor: object) -> bool:
        """Whether it is from outside, and the path has decided its `stop_gradient`."""
        return isinstance(self.shadow.get((id(tensor), SWITCH)), Scalar)

    def stands_for_a_leaf(self, tensor: Tensor) -> bool:
        origins = [origin for origin in self._aliases.origins_of(tensor) if isinstance(origin, Tensor)]
        has_slot = any(origin._slot is not None for origin in origins)
        return has_slot and tensor._slot is None and not tensor._value.is_leaf

    def _gradient(self, slot: GradSlot) -> tuple[Tensor | None, Value | None]:
        """A gradient that only some paths gave is one that may be absent at run time."""
        grad, present = self.field(slot, "grad").read(), self.field(slot, "present").read()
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
        field = self.field(slot, "grad")
        is_untouched = field.peek() is UNBOUND and field.key not in self._originals
        if id(slot) not in self._leaf_types or self.journal.depth or not is_untouched:
            return False
        with suspended():
            if not (self._skips_blanks and slot.is_blank) or self.outside.source(slot.grad):
                return False
        type = self._leaf_types[id(slot)]
        zeros = fixed(gradients.zeros(type)) if type.is_static else None
        self._guards.require(Cleared(self.source(slot), "without a gradient", zeros))
        self.blank[id(slot)] = proxy = wrap(ops.zeros_like(type))
        field.write(proxy)
        return True

    def store(self, owner: Any, field: str, value: Any) -> None:
        if field == "_version" or (field == "_view" and value is None):  # new data, or another shape or dtype
            self._overwriting(owner)
        if not self.is_own(owner):
            self.source(owner)
            if field == "_value":
                nan_check.check_stored(value)
                value = self._promote(owner, value)
        if field == "present" and type(self.field(owner, "grad").peek()) is Either:
            self.field(owner, "grad").write(self._gradient(owner)[0])
        self.field(owner, field).write(value)

    def shared_at(self, tensor: Tensor) -> Line | None:
        """Where Python may have come to hold `tensor`, or one that it is on some path."""
        candidates = (tensor, *self._aliases.origins_of(tensor))
        return next((self.shared[id(x)][1] for x in candidates if id(x) in self.shared), None)

    def require_current_views(self) -> None:
        """A callback is about to run that may read what an earlier one has kept."""
        if any(given.is_outdated() for given in self.given_views):
            refuse("a call to Python may read a view of a tensor that was changed in place since", "Give it a clone")

    def _overwriting(self, tensor: Tensor) -> None:
        if line := self.shared_at(tensor):
            refuse(f"a tensor is changed in place, and a call to Python may hold it\nat {line}")
        self._aliases.writing(tensor)
        self.overwritten.add(id(tensor))
        self._writes.append(tensor)

    def _promote(self, tensor: Tensor, value: Value) -> Value:
        """Setting `stop_gradient = False` on an input happens before the call, so the caller's gradients reach it."""
        key = id(tensor), "_value"
        if not (value.is_leaf and value.node and value.node.op is ops.stop_gradient) or id(tensor) in self.overwritten:
            return value
        original: Value = self._originals[key]
        if original.is_leaf:
            return original
        if self.journal.depth or original.requires_grad:
            return value
        source = self.source(tensor)
        leaf = self._builder.param(original.type, original.name, requires_grad=True)
        leaf.is_leaf, leaf.owner = True, value.owner
        self.promoted.append(source)
        self.inputs[leaf], self.lifted[leaf] = self.inputs[original], self.lifted[original]
        self._originals[key] = leaf
        return leaf

    def original(self, owner: Any, field: str) -> Any:
        """A field of an outside object as it was when the call began."""
        if field == "present" or (field == "_view" and not self._follows_views):
            return None
        if field == "_version":  # the trace counts its own writes, which are added after the call
            return 0
        if field == SWITCH:
            return self.lifted[self.original(owner, "_value")].example.requires_grad
        key = id(owner), field
        if key not in self._originals:
            source = self.source(owner)
            if field == "_value":
                self._originals[key] = self._lift(owner, source)
            elif field == "_view":
                self._originals[key] = self._follow(owner, source)
            else:
                label = source.label if field == "_slot" else f"{source.label}.{field.lstrip('_')}"
                if field == "_slot":
                    self._slot_sources.pop(id(owner._slot), None)
                self._originals[key] = self.outside.admit(getattr(owner, field), attribute_of(source, field, label))
        return self._originals[key]

    def _follow(self, tensor: Tensor, source: Source) -> View | None:
        """An outside view as a view of its root, guarded by which of the root's elements it holds."""
        view, place = tensor._view, attribute_of(source, "_view", source.label)
        if view is None:
            self._guards.require(Same(place, "no view", fixed(None)))
            return None
        with suspended():
            self.outside.equal(_layout(view), computed(_layout, place, label=source.label), "another view")
        root = self.outside.admit(view.root, attribute_of(place, "root", f"{source.label}.base"))
        self.followed.add(id(tensor))
        return View(root, view.steps, view.tracked, Value(root._value.type))  # stale, so that it is read again

    def _lift(self, tensor: Tensor, source: Source) -> Value:
        with suspended():
            example = value_of(tensor)
        held = ValueOf(source.label, source)
        type = self._sizes.input_type(example.type, held, self._sizes.open_axes.get(id(tensor), ()))
        value = self._builder.param(type, held.name, example.requires_grad)
        if example.is_leaf:
            self._guards.require(Gradient(held, "a leaf that needs a gradient", "leaf"))
            value.is_leaf, value.owner, self._leaf_types[id(example.owner)] = True, example.owner, type
            if not self.outside.source(example.owner):
                self._slot_sources[id(example.owner)] = attribute_of(held, "owner", source.label)
        elif example.requires_grad:
            self._guards.require(Gradient(held, "a result that needs a gradient", "result"))
        else:
            self._guards.require(Gradient(held, "a tensor with stop_gradient=True", "stopped"))
        self.inputs[value], self.lifted[value] = Input(tensor, held), Known(example, held)
        return value

    def from_outside_array(self, array: Array, source: Source) -> Tensor:
        """A NumPy array as a tensor that the program takes as an input."""
        key = id(array), "array"
        if key not in self._originals:
            type = self._sizes.input_type(TensorType(array.dtype, array.shape), source)
            self._originals[key] = value = self._builder.param(type, source.name)
            self.inputs[value] = Input(array, source)
        return wrap(ops.identity(self._originals[key]))


def _layout(view: View) -> tuple[object, ...]:
    """Equal for two views that hold the same elements of roots of one shape."""
    shape = view.root._value.array.shape
    positions = view.read(Value(np.arange(math.prod(shape)).reshape(shape))).array
    return view.tracked, shape, positions.shape, positions.tobytes()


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
