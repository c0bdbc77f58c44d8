"""The places in Python objects that traced code reads and writes, and how each write is replayed after a call."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jitgraph.jit._errors import refuse
from jitgraph.jit._trace.guards import Source
from jitgraph.jit._trace.journal import UNBOUND, Slot
from jitgraph.jit._trace.stand_ins import Run
from jitgraph.jit._trace.state import current

Rebuild = Callable[[Any], str]
"""Gives an expression that makes a traced value again, from the results of one call."""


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

    def replay(self, owner: Source, content: Any, rebuild: Rebuild) -> str:
        """A statement that gives this slot its final `content`."""
        raise NotImplementedError


def set_attribute(owner: object, name: str, value: object) -> None:
    base: Any = type if isinstance(owner, type) else object
    if value is not UNBOUND:
        base.__setattr__(owner, name, value)
    elif hasattr(owner, name):
        base.__delattr__(owner, name)


def set_key(owner: dict[Any, Any], key: object, value: object) -> None:
    base: Any = OrderedDict if isinstance(owner, OrderedDict) else dict
    if value is not UNBOUND:
        base.__setitem__(owner, key, value)
    elif dict.__contains__(owner, key):
        base.__delitem__(owner, key)


class AttributeSlot(PythonSlot):
    """An attribute that is not kept in an instance's `__dict__`: one of `__slots__`, or the content of a cell."""

    def peek(self) -> Any:
        try:
            return object.__getattribute__(self.owner, self.name)
        except (AttributeError, ValueError):
            return UNBOUND

    def poke(self, value: Any) -> None:
        if value is not UNBOUND or self.peek() is not UNBOUND:
            set_attribute(self.owner, self.name, value)

    def read(self) -> Any:
        value, source, trace = self.peek(), self.outside(), current()
        if source is None:
            return value
        if value is UNBOUND:
            probe = f"{trace.guards.constant(type(self))}({source}, {self.name!r}).peek()"
            trace.guards.require(f"{probe} is {trace.guards.constant(UNBOUND)}", source, f"without {self.name}", "")
            return value
        label = source.label if self.name == "cell_contents" else f"{source.label}.{self.name}"
        return trace.outside.admit(value, trace.guards.derive(f"{source}.{self.name}", label))

    def replay(self, owner: Source, content: Any, rebuild: Rebuild) -> str:
        return f"{current().guards.constant(type(self))}({owner}, {self.name!r}).poke({rebuild(content)})"


class CellSlot(AttributeSlot):
    """A variable. Every variable that staged control flow assigns lives in a cell."""

    def __init__(self, cell: Any, variable: str) -> None:
        super().__init__(cell, "cell_contents")
        self.variable = variable

    def describe(self) -> str:
        return "the returned value" if self.variable == "_jg_result" else f"`{self.variable}`"


class ClassSlot(AttributeSlot):
    """An attribute in the namespace of one class."""

    def peek(self) -> Any:
        return self.owner.__dict__.get(self.name, UNBOUND)

    def outside(self) -> Source | None:
        current().outside.fixed(self.owner, self.owner.__name__)
        return super().outside()

    def write(self, value: Any) -> None:
        self.outside()
        super().write(value)


class KeySlot(PythonSlot):
    """A key of a dict. Globals and instance attributes are keys of their namespace."""

    def peek(self) -> Any:
        return dict.get(self.owner, self.name, UNBOUND)

    def poke(self, value: Any) -> None:
        set_key(self.owner, self.name, value)

    def label(self, source: Source) -> str:
        if source.label.endswith(".") or not source.label:  # a namespace
            return f"{source.label}{self.name}"
        layer, _, registry = source.label.rpartition(".")
        if registry in ("_parameters", "_sub_layers", "_buffers"):
            return f"{layer}[{self.name}]" if str(self.name).isdigit() else f"{layer}.{self.name}"
        return f"{source.label}[{self.name!r}]" if isinstance(self.name, str | int | tuple) else f"{source.label}[...]"

    def is_present(self) -> bool:
        present, source, guards = self.peek() is not UNBOUND, self.outside(), current().guards
        if source:
            key = guards.constant(self.name)
            test = f"{key} in {source}" if type(self.owner) is dict else f"dict.__contains__({source}, {key})"
            subject = Source(source.variable, self.label(source))
            guards.require(test if present else f"not {test}", subject, "there" if present else "missing", "")
        return present

    def read(self) -> Any:
        value, source, trace = self.peek(), self.outside(), current()
        if value is UNBOUND:
            self.is_present()
        if source is None or value is UNBOUND:
            return value
        key = trace.guards.constant(self.name)
        lookup = f"{source}[{key}]" if type(self.owner) is dict else f"dict.get({source}, {key}, MISS)"
        return trace.outside.admit(value, trace.guards.derive(lookup, self.label(source)))

    def write(self, value: Any) -> None:
        trace = current()
        if trace.outside.source(self.owner) and (value is UNBOUND or self.peek() is UNBOUND):
            trace.original_keys.setdefault(id(self.owner), (self.owner, _keys(self.owner)))
        if value is UNBOUND and self.peek() is not UNBOUND:
            if trace.journal.depth and not trace.journal.is_new(self.owner):
                refuse(f"{self.describe()} is deleted under a condition or in a loop that depends on a tensor")
            trace.deleted.add(self.key)
        super().write(value)

    def replay(self, owner: Source, content: Any, rebuild: Rebuild) -> str:
        trace = current()
        place = f"{trace.guards.constant(set_key)}({owner}, {trace.guards.constant(self.name)}, "
        # A key that was deleted and set again moves to the end.
        moved = f"{place}{trace.guards.constant(UNBOUND)}); " if self.key in trace.deleted else ""
        return f"{moved}{place}{rebuild(content)})"


def _keys(mapping: dict[Any, Any]) -> list[Any]:
    return list(OrderedDict.__iter__(mapping) if isinstance(mapping, OrderedDict) else dict.__iter__(mapping))


def entries(mapping: dict[Any, Any]) -> dict[Any, Any]:
    """Everything in a dict, guarded."""
    trace = current()
    if source := trace.outside.source(mapping):
        original = trace.original_keys.get(id(mapping))
        keys = original[1] if original else _keys(mapping)
        found = f"list({source})" if type(mapping) is dict else f"{trace.guards.constant(_keys)}({source})"
        condition = f"{found} == {trace.guards.constant(keys)}" if keys else f"not dict.__len__({source})"
        trace.guards.require(condition, source, f"a dict of {len(keys)} keys", "'one with other keys (%d)' % len({})")
    return {key: KeySlot(mapping, key).read() for key in _keys(mapping)}


def restore_order(mapping: dict[Any, Any], keys: list[Any]) -> None:
    """Undoing a deletion puts the key back at the end; this puts it back in its place."""
    if _keys(mapping) != keys:
        for key in keys:
            value = dict.get(mapping, key, UNBOUND)
            set_key(mapping, key, UNBOUND)
            set_key(mapping, key, value)


@dataclass(frozen=True)
class ListContent:
    """A list as one value. With `appended`, `items` follow what it held before the call, which no one has read."""

    items: tuple[Any, ...]
    appended: bool = False


class ListSlot(PythonSlot):
    """A whole list. Appending to an outside list does not read it, so a growing log needs no guard."""

    def _unread(self) -> int | None:
        """How many leading items are still the outside's own, or None if the trace has replaced them."""
        trace = current()
        if trace.outside.source(self.owner) is None:
            return None
        return trace.original_lengths.setdefault(id(self.owner), list.__len__(self.owner))

    def peek(self) -> Any:
        return list.copy(self.owner), self._unread()

    def poke(self, value: Any) -> None:
        lengths = current().original_lengths
        if not isinstance(value, ListContent):
            items, unread = value
        elif value.appended:
            unread = self._unread()
            items = [*list.copy(self.owner)[:unread], *value.items]
        else:
            items, unread = value.items, None
        list.__setitem__(self.owner, slice(None), items)
        if current().outside.source(self.owner):
            lengths[id(self.owner)] = unread

    def read(self) -> ListContent:
        unread = self._unread()
        return ListContent(tuple(list.copy(self.owner)[unread:]), unread is not None)

    def items(self) -> list[Any]:
        """Every item, guarded."""
        current().aliases.reading(self.owner)
        items, unread = list.copy(self.owner), self._unread()
        if unread is not None:
            outside = current().outside
            source = outside.source(self.owner)
            assert source
            outside.length(source, unread)
            items[:unread] = [outside.item(item, source, index) for index, item in enumerate(items[:unread])]
        return items

    def extend(self, items: list[Any]) -> None:
        self.touch()
        list.extend(self.owner, items)

    def describe(self) -> str:
        source = current().outside.source(self.owner)
        return f"the list `{source.label}`" if source else "a list"

    def replay(self, owner: Source, content: Any, rebuild: Rebuild) -> str:
        items = rebuild(list(content.items))
        return (
            f"list.extend({owner}, {items})" if content.appended else f"list.__setitem__({owner}, slice(None), {items})"
        )


class DequeSlot(PythonSlot):
    """A whole deque, as a tuple."""

    def peek(self) -> Any:
        return tuple(self.owner)

    def poke(self, value: Any) -> None:
        if self.owner.maxlen is not None and any(type(item) is Run for item in value):
            refuse("the length of a deque with a `maxlen` depends on a tensor", "Fill it before the loop or branch")
        self.owner.clear()
        self.owner.extend(value)

    def read(self) -> Any:
        items, source, outside = self.peek(), self.outside(), current().outside
        if source is None:
            return items
        outside.length(source, len(items))
        return tuple(outside.item(item, source, index) for index, item in enumerate(items))

    def describe(self) -> str:
        return "a deque"

    def replay(self, owner: Source, content: Any, rebuild: Rebuild) -> str:
        return f"{current().guards.constant(DequeSlot)}({owner}).poke({rebuild(content)})"
