"""Iteration that happens in Python: unpacking, `*` and `**`, and the items of an unrolled loop."""

from __future__ import annotations

import collections
import itertools
import types
from collections.abc import Callable, Iterator
from typing import Any

from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir import ops
from jitgraph.ir.types import INT64
from jitgraph.jit._control.branch import defined, excluding, holds
from jitgraph.jit._errors import refuse
from jitgraph.jit._python import attributes, calls, sequences
from jitgraph.jit._python.using import ATOMS, foreign, require_mutable, use
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.policy import is_library
from jitgraph.jit._trace.slots import DequeSlot, KeySlot, ListSlot, entries
from jitgraph.jit._trace.stand_ins import Either, Indexed, Run
from jitgraph.jit._trace.state import DictView, current

_MAX_OPTIONAL_KEYS = 4

_iter: Callable[[Any], Iterator[Any]] = iter


def iterate(value: Any, pattern: Any = None) -> Iterator[Any]:
    """An iterator over `value` that reads nothing unguarded. Each item is unpacked as `pattern`, if there is one."""
    iterator = _iterator(value)
    return iterator if pattern is None else (unpack(item, pattern) for item in iterator)


def _iterator(value: Any) -> Iterator[Any]:
    kind = type(value)
    if kind in ATOMS or kind is Indexed:
        return _iter(value)
    if kind is Either:
        return _iterator(use(value))
    if isinstance(value, Tensor):
        return map(value.__getitem__, range(len(value)))
    if override := attributes.special(value, "__iter__"):
        result = override()
        return _stepped(result) if attributes.special(result, "__next__") else _iterator(result)
    if not hasattr(kind, "__iter__") and (getter := attributes.special(value, "__getitem__")):
        return _by_index(getter)
    return plain_iterator(value)


def plain_iterator(value: Any) -> Iterator[Any]:
    """Like `iterate`, but ignores any override in Python."""
    if isinstance(value, list):
        return _list_items(value)
    if isinstance(value, dict):
        return iter({key: defined(item) for key, item in entries(value).items()})
    if held := current().dict_views.get(id(value)):
        return _view_items(held)
    if type(value) is collections.deque:
        return iter(deque_items(value))
    if isinstance(value, tuple):
        return iter(sequences.without_runs(sequences.items_of(value)))
    if hasattr(type(value), "__next__"):
        advance(value)
        return _iter(value)
    return _iter(value if is_library(type(value)) else foreign(value, "iteration") if _is_outside(value) else value)


def _is_outside(value: Any) -> bool:
    return current().outside.source(value) is not None


def advance(iterator: Any) -> None:
    """Check that taking items from `iterator` is something that the trace may do."""
    if any(iterator is spent for spent in current().spent_iterators):
        refuse("an iterator is used again after a loop that a tensor condition may have left early")
    require_mutable(iterator, "taking the next item")


def _list_items(owner: list[Any]) -> Iterator[Any]:
    slot, journal = ListSlot(owner), current().journal
    is_local = not _is_outside(owner)
    items, seen = slot.items(), journal.clock
    for index in itertools.count():
        if is_local or (
            seen != journal.clock and journal.was_written(slot)
        ):  # the loop's body may have changed the list
            items, seen = owner if is_local else slot.items(), journal.clock
        if index >= len(items):
            return
        if type(items[index]) is Run:
            items[index].explain()
        yield items[index]


def _stepped(iterator: Any) -> Iterator[Any]:
    step = attributes.special(iterator, "__next__")
    assert step
    try:
        while True:
            yield step()
    except StopIteration:
        return


def _by_index(getter: Any) -> Iterator[Any]:
    try:
        yield from map(getter, itertools.count())
    except IndexError:
        return


def unpack(value: Any, pattern: tuple[Any, ...]) -> list[Any]:
    """The items of `value`, and of those items that the assignment target unpacks in turn."""
    starred = "*" in pattern
    iterator = _iterator(value)
    items = list(iterator if starred else itertools.islice(iterator, len(pattern) + 1))
    if len(items) == len(pattern) or (starred and len(items) >= len(pattern) - 1):
        for position, part in enumerate(pattern):
            if isinstance(part, tuple):
                index = position - len(pattern) if starred and position > pattern.index("*") else position
                items[index] = unpack(items[index], part)
    return items


def mapping(value: Any) -> dict[Any, Any]:
    """The entries of what follows `**`."""
    if isinstance(value, dict) and not attributes.special(value, "keys"):
        return {key: defined(item) for key, item in entries(value).items()}
    if type(value) is types.MappingProxyType:
        return dict(foreign(value, "**"))
    getter = calls.callee(attributes.attribute(value, "__getitem__"))
    return {key: getter(key) for key in iterate(calls.callee(attributes.attribute(value, "keys"))())}


def view(owner: dict[Any, Any], name: str) -> Any:
    """The `keys`, `values` or `items` of a dict. If only some paths set a key, there is one with it and one without."""
    content = entries(owner)
    optional = [key for key, item in content.items() if holds(item, UNBOUND) is not None]
    if not 0 < len(optional) <= _MAX_OPTIONAL_KEYS:
        return getattr({key: defined(item) for key, item in content.items()}, name)()
    selector, options = ops.dim_value(0), []
    for key in optional:
        selector = selector * 2 + ops.cast(holds(content[key], UNBOUND), INT64)
        content[key] = excluding(content[key], UNBOUND)
    for flags in itertools.product((False, True), repeat=len(optional)):
        absent = set(itertools.compress(optional, flags))
        options.append(getattr({key: item for key, item in content.items() if key not in absent}, name)())
    return Either(selector, tuple(options), f"the {name} of this dict")


def live_view(owner: dict[Any, Any], name: str) -> Any:
    """A `view` that follows later writes to `owner`."""
    snapshot = view(owner, name)
    if type(snapshot) is not Either:
        current().dict_views[id(snapshot)] = DictView(snapshot, owner, name)
    return snapshot


def _view_items(held: DictView) -> Iterator[Any]:
    def item(key: Any) -> Any:
        value = KeySlot(held.owner, key).read()  # only now: the loop's body may have replaced it
        if value is UNBOUND:
            raise RuntimeError("dictionary changed size during iteration")
        return key if held.name == "keys" else defined(value) if held.name == "values" else (key, defined(value))

    return map(item, plain_iterator(held.owner))


def deque_items(owner: collections.deque[Any]) -> list[Any]:
    return sequences.without_runs(list(DequeSlot(owner).read()))


def indexed(value: Any) -> Indexed | None:
    """`value` as a length and a function from index to item, if a staged loop can take its items so."""
    if type(value) is Indexed:
        return value
    if type(value) is range:
        return Indexed(len(value), lambda index: affine(index, value.start, value.step))
    if isinstance(value, Tensor) and (shape := value_of(value).shape):
        return Indexed(from_dim(shape[0]), value.__getitem__)
    if sequences.has_run(value):
        items = objects.born(sequences.items_of(value))
        if len(items) == 1:
            return Indexed(from_dim(items[0].length), lambda i: sequences.row_of(items[0], sequences.as_index(i)))
        return Indexed(from_dim(sequences.length(items)), lambda index: sequences.item_at(items, index))
    return None


def affine(index: Any, start: Any, step: Any) -> Any:
    """`start + index * step`, any of which may be staged."""
    index = index if type(step) is int and step == 1 else index * step
    return index if type(start) is int and start == 0 else index + start
