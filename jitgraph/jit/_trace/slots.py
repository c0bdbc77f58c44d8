"""The places in Python objects that traced code reads and writes, and how each write is replayed after a call."""

from __future__ import annotations

import contextvars
from collections import OrderedDict, deque
from dataclasses import replace
from typing import Any, Protocol

from jitgraph.jit._errors import refuse, user_line
from jitgraph.jit._trace.guards import Contains, Same, Truth
from jitgraph.jit._trace.journal import UNBOUND, Slot
from jitgraph.jit._trace.sources import Item, Source, attribute_of, brief, computed, fixed, item_of
from jitgraph.jit._trace.stand_ins import DynamicList, Either, ListContent
from jitgraph.jit._trace.state import current


class Expressions(Protocol):
    """Writes the Python that runs after each call."""

    def rebuild(self, value: object) -> str:
        """An expression that makes a traced value again."""

    def reference(self, source: Source) -> str: ...

    def call(self, function: object, *arguments: str) -> str: ...


class PythonSlot(Slot):
    def outside(self) -> Source | None:
        """The owner's source, if this slot still holds what it held before the call."""
        trace = current()
        trace.aliases.reading(self.owner)
        source = trace.outside.source(self.owner)
        return source if source and not trace.journal.was_written(self) else None

    def write(self, value: Any) -> None:
        self.touch()
        self.poke(value)

    def touch(self) -> None:
        current().aliases.writing(self.owner)
        self._journal()

    def settle(self, value: Any) -> None:
        self._journal()
        self.poke(value)

    def _journal(self) -> None:
        trace = current()
        if trace.journal.depth or trace.outside.source(self.owner):
            trace.journal.touch(self)

    def replay(self, owner: str, code: Expressions) -> str:
        """A statement that gives this slot its present content, in the object that the expression `owner` gives."""
        raise NotImplementedError


def set_attribute(owner: object, name: str, value: object) -> None:
    base: Any = type if isinstance(owner, type) else object
    if value is not UNBOUND:
        base.__setattr__(owner, name, value)
    elif get_attribute(owner, name) is not UNBOUND:
        base.__delattr__(owner, name)


def get_attribute(owner: object, name: str) -> Any:
    if isinstance(owner, type):
        return vars(owner).get(name, UNBOUND)
    try:
        return object.__getattribute__(owner, name)
    except (AttributeError, ValueError):
        return UNBOUND


def set_key(owner: dict[Any, Any], key: object, value: object) -> None:
    base: Any = OrderedDict if isinstance(owner, OrderedDict) else dict
    if value is not UNBOUND:
        base.__setitem__(owner, key, value)
    elif dict.__contains__(owner, key):
        base.__delitem__(owner, key)


class AttributeSlot(PythonSlot):
    """An attribute that is not kept in an instance's `__dict__`: one of `__slots__`, or the content of a cell."""

    def peek(self) -> Any:
        return get_attribute(self.owner, self.name)

    def poke(self, value: Any) -> None:
        set_attribute(self.owner, self.name, value)

    def read(self) -> Any:
        value, source = self.peek(), self.outside()
        if source is None:
            return value
        label = source.label if self.name == "cell_contents" else f"{source.label}.{self.name}"
        if value is UNBOUND:
            probe = computed(get_attribute, source, fixed(self.name), label=label)
            current().guards.require(Same(probe, "not set", fixed(UNBOUND)))
            return value
        return current().outside.admit(value, self._place(source, label))

    def _place(self, source: Source, label: str) -> Source:
        return attribute_of(source, self.name, label)

    def replay(self, owner: str, code: Expressions) -> str:
        return code.call(set_attribute, owner, repr(self.name), code.rebuild(self.peek()))


class CellSlot(AttributeSlot):
    """A variable. Every variable that staged control flow assigns lives in a cell."""

    def __init__(self, cell: Any, variable: str) -> None:
        super().__init__(cell, "cell_contents")
        self.variable = variable

    def describe(self) -> str:
        return "the returned value" if self.variable == "_jg_result" else f"`{self.variable}`"


class ClassSlot(AttributeSlot):
    """An attribute in the namespace of one class."""

    def outside(self) -> Source | None:
        if self.owner not in current().own_classes:
            current().outside.fixed(self.owner, self.owner.__name__)
        return super().outside()

    def _place(self, source: Source, label: str) -> Source:
        return item_of(attribute_of(source, "__dict__"), self.name, label)

    def write(self, value: Any) -> None:
        self.outside()
        super().write(value)


class ContextSlot(PythonSlot):
    """A context variable. Its value is shadowed."""

    def peek(self) -> Any:
        return current().containers.context_values.get(id(self.owner), UNTOUCHED)

    def poke(self, value: Any) -> None:
        current().containers.context_values[id(self.owner)] = value

    def read(self) -> Any:
        if (value := self.peek()) is not UNTOUCHED:
            return value
        value, source = self.owner.get(UNBOUND), current().outside.source(self.owner)
        if source is None:
            return value
        place = computed(contextvars.ContextVar.get, source, fixed(UNBOUND), label=source.label)
        if value is UNBOUND:
            current().guards.require(Same(place, "not set", fixed(UNBOUND)))
            return value
        return current().outside.admit(value, place)

    def describe(self) -> str:
        return f"the context variable `{self.owner.name}`"

    def replay(self, owner: str, code: Expressions) -> str:
        return "pass" if self.peek() is UNTOUCHED else code.call(_set_variable, owner, code.rebuild(self.peek()))


UNTOUCHED = object()


def _set_variable(variable: contextvars.ContextVar[object], value: object) -> None:
    if value is not UNBOUND:
        variable.set(value)


class KeySlot(PythonSlot):
    """A key of a dict. Globals and instance attributes are keys of their namespace."""

    def peek(self) -> Any:
        return dict.get(self.owner, self.name, UNBOUND)

    def poke(self, value: Any) -> None:
        set_key(self.owner, self.name, value)

    def label(self, source: Source) -> str:
        if key := current().containers.changing_key(self.owner, self.name):
            return f"{source.label}[{key.label}]"
        if source.label.endswith(".") or not source.label:  # a namespace
            return f"{source.label}{self.name}"
        layer, _, registry = source.label.rpartition(".")
        if registry in ("_parameters", "_sub_layers", "_buffers"):
            return f"{layer}[{self.name}]" if str(self.name).isdigit() else f"{layer}.{self.name}"
        return f"{source.label}[{_shown(self.name)}]"

    def describe(self) -> str:
        return f"`{self.name if type(self.name) is str else _shown(self.name)}`"

    def is_present(self) -> bool:
        present, source, trace = self.peek() is not UNBOUND, self.outside(), current()
        if source:
            key, was = trace.containers.key_source(self.owner, self.name), "there" if present else "missing"
            if type(self.owner) is dict:
                trace.guards.require(Contains(replace(source, label=self.label(source)), was, key, present))
            else:
                trace.guards.require(
                    Truth(computed(dict.__contains__, source, key, label=self.label(source)), was, present)
                )
        return present

    def read(self) -> Any:
        value, source, trace = self.peek(), self.outside(), current()
        if value is UNBOUND:
            self.is_present()
        if source is None or value is UNBOUND:
            return value
        key, label = trace.containers.key_source(self.owner, self.name), self.label(source)
        if type(self.owner) is dict:
            return trace.outside.admit(value, Item(label, source, key))
        return trace.outside.admit(value, computed(dict.get, source, key, fixed(UNBOUND), label=label))

    def write(self, value: Any) -> None:
        trace, old = current(), self.peek()
        containers = trace.containers
        if trace.outside.source(self.owner):
            containers.key_source(self.owner, self.name)
            if value is UNBOUND or old is UNBOUND:
                containers.original_keys.setdefault(id(self.owner), (self.owner, keys_of(self.owner)))
        if value is UNBOUND and old is not UNBOUND:
            if trace.journal.depth and not trace.journal.is_new(self.owner):
                refuse(f"{self.describe()} is deleted under a condition or in a loop that depends on a tensor")
            containers.moved.add(self.key)
        elif may_be_unbound(old) and not may_be_unbound(value) and keys_of(self.owner)[-1:] != [self.name]:
            containers.unordered[id(self.owner)] = self.owner, user_line()
        super().write(value)
        if old is UNBOUND and not trace.journal.depth:
            trace.journal.move_to_end(self)  # writes are replayed in the order that the keys were added in

    def replay(self, owner: str, code: Expressions) -> str:
        containers = current().containers
        changing = containers.changing_key(self.owner, self.name)
        key = code.reference(changing) if changing else code.rebuild(self.name)
        statement = code.call(set_key, owner, key, code.rebuild(self.peek()))
        if self.key not in containers.moved:
            return statement
        return f"{code.call(set_key, owner, key, code.rebuild(UNBOUND))}; {statement}"


def _shown(key: object) -> str:
    return f"({', '.join(map(_shown, key))})" if type(key) is tuple else brief(key)


def may_be_unbound(value: object) -> bool:
    return type(value) is Either and any(option is UNBOUND for option in value.options)


def keys_of(mapping: dict[Any, Any]) -> list[Any]:
    return list(OrderedDict.__iter__(mapping) if isinstance(mapping, OrderedDict) else dict.__iter__(mapping))


def entries(mapping: dict[Any, Any], *, in_order: bool = True) -> dict[Any, Any]:
    """Everything in a dict, guarded."""
    trace = current()
    if in_order:
        trace.containers.require_order(mapping)
    if source := trace.outside.source(mapping):
        trace.containers.listed.add(id(mapping))
        original = trace.containers.original_keys.get(id(mapping))
        keys = original[1] if original else keys_of(mapping)
        trace.outside.note_length(mapping, source, len(keys))
        found = computed(list if type(mapping) is dict else keys_of, source, label=source.label)
        guard_members(keys, found, f"a dict of {len(keys)} keys, or of other ones")
    return {key: KeySlot(mapping, key).read() for key in keys_of(mapping)}


def guard_members(keys: list[Any], found: Source, was: str) -> None:
    """Guard the keys of a dict or the members of a set, of which `found` gives a list."""
    outside = current().outside
    if all(type(key) is str for key in keys):
        return outside.equal(keys, found, was)
    outside.length(found, len(keys))
    for index, key in enumerate(keys):
        outside.key(key, item_of(found, index, f"key {index} of {found.label}"))


def restore_order(mapping: dict[Any, Any], keys: list[Any]) -> None:
    """Undoing a deletion puts the key back at the end; this puts it back in its place."""
    if list(map(id, keys_of(mapping))) != list(map(id, keys)):
        for key in keys:
            value = dict.get(mapping, key, UNBOUND)
            set_key(mapping, key, UNBOUND)
            set_key(mapping, key, value)


class ListSlot(PythonSlot):
    """A whole list. Appending to an outside list does not read it, so a growing log needs no guard."""

    def _unread(self) -> int | None:
        """How many leading items are still the outside's own, or None if the trace has replaced them."""
        trace = current()
        if trace.outside.source(self.owner) is None:
            return None
        return trace.containers.unread_lengths.setdefault(id(self.owner), list.__len__(self.owner))

    def peek(self) -> Any:
        return list.copy(self.owner), self._unread()

    def poke(self, value: Any) -> None:
        lengths = current().containers.unread_lengths
        if not isinstance(value, ListContent):
            items, unread = value
        elif value.appended:
            unread = self._unread()
            items = [*list.copy(self.owner)[:unread], *value.items]
        else:
            items, unread = value.items, None
            current().containers.rewritten.add(id(self.owner))
        list.__setitem__(self.owner, slice(None), items)
        if current().outside.source(self.owner):
            lengths[id(self.owner)] = unread

    def read(self) -> ListContent:
        unread = self._unread()
        if unread is not None and id(self.owner) in current().containers.rewritten:  # on another path
            return ListContent(tuple(self.items()))
        return ListContent(tuple(list.copy(self.owner)[unread:]), unread is not None)

    def items(self) -> list[Any]:
        """Every item, guarded."""
        current().aliases.reading(self.owner)
        items, unread = list.copy(self.owner), self._unread()
        if unread is not None:
            outside = current().outside
            source = outside.source(self.owner)
            assert source
            outside.note_length(self.owner, source, unread)
            outside.length(source, unread)
            items[:unread] = [outside.item(item, source, index) for index, item in enumerate(items[:unread])]
        return items

    def extend(self, items: list[Any]) -> None:
        self.touch()
        list.extend(self.owner, items)

    def describe(self) -> str:
        source = current().outside.source(self.owner)
        return f"the list `{source.label}`" if source else "a list"

    def replay(self, owner: str, code: Expressions) -> str:
        content = self.read()
        items = code.rebuild(content.items)
        if content.appended:
            return f"list.extend({owner}, {items})"
        return f"list.__setitem__({owner}, slice(None), {items})"


class DequeSlot(PythonSlot):
    """A whole deque, as a tuple."""

    def peek(self) -> Any:
        return tuple(self.owner)

    def poke(self, value: Any) -> None:
        if self.owner.maxlen is not None and any(type(item) is DynamicList for item in value):
            refuse("the length of a deque with a `maxlen` depends on a tensor", "Fill it before the loop or branch")
        refill(self.owner, value)

    def read(self) -> Any:
        items, source, outside = self.peek(), self.outside(), current().outside
        if source is None:
            return items
        outside.note_length(self.owner, source, len(items))
        outside.length(source, len(items))
        return tuple(outside.item(item, source, index) for index, item in enumerate(items))

    def describe(self) -> str:
        return "a deque"

    def replay(self, owner: str, code: Expressions) -> str:
        return code.call(refill, owner, code.rebuild(self.peek()))


def refill(owner: deque[Any], items: tuple[object, ...]) -> None:
    owner.clear()
    owner.extend(items)
