"""Iteration that happens in Python: unpacking, `*` and `**`, and the items of an unrolled loop."""

from __future__ import annotations

import collections
import gc
import itertools
import operator
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir import ops
from jitgraph.jit._control.branch import defined
from jitgraph.jit._errors import Deopt, refuse, user_line
from jitgraph.jit._host.callbacks import call_back
from jitgraph.jit._host.observing import settle
from jitgraph.jit._host.record import every_item
from jitgraph.jit._python import attributes, sequences
from jitgraph.jit._python.classes import defines, overrides, special
from jitgraph.jit._python.foreign import foreign_call
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import constant, is_hosted, require_mutable, use
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.containers import DictView
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.registry import ATOMS, has_python_state
from jitgraph.jit._trace.slots import DequeSlot, KeySlot, ListSlot, entries
from jitgraph.jit._trace.stand_ins import DynamicList, Either, Indexed, StandIn
from jitgraph.jit._trace.state import current

_iter: Callable[[Any], Iterator[Any]] = iter


def iterate(value: Any, pattern: Any = None) -> Iterator[Any]:
    """An iterator over `value` that reads nothing unguarded. Each item is unpacked as `pattern`, if there is one."""
    iterator = _iterator(value)
    return iterator if pattern is None else (unpack(item, pattern) for item in iterator)


def iterator_of(value: Any) -> Any:
    """`iter(value)`. An iterator of the user's own class keeps its attributes and methods."""
    if not isinstance(value, Tensor | StandIn) and (override := special(value, "__iter__")):
        value = override()
        if special(value, "__next__"):
            return value
    return objects.born(_iterator(value))


def _iterator(value: Any) -> Iterator[Any]:
    kind = type(value)
    if kind in ATOMS or kind is Indexed:
        return _iter(value)
    if kind is Either:
        return _iterator(use(value))
    if is_hosted(value):
        return _hosted_items(value)
    if isinstance(value, Tensor):
        return map(value.__getitem__, range(len(value)))
    if override := special(value, "__iter__"):
        result = override()
        return _stepped(result) if special(result, "__next__") else _iterator(result)
    if not defines(value, "__iter__") and (getter := special(value, "__getitem__")):
        return _by_index(getter)
    return plain_iterator(value)


def _hosted_items(host: Any) -> Iterator[Any]:
    """They are all taken at once, which must not show."""
    kind = getattr(host, "kind", None)
    if kind in (itertools.count, itertools.cycle, itertools.repeat):
        refuse("an endless iterator that calls to Python advance is used other than by `for` and `next`")
    items = call_back(every_item, [host])
    if hasattr(kind, "__next__"):
        current().iterators.spent.append(host)
    return _iterator(settle(items))


def plain_iterator(value: Any) -> Iterator[Any]:
    """Like `iterate`, but ignores any override in Python."""
    if isinstance(value, list):
        return _list_items(value)
    if isinstance(value, dict):
        return _keys(value)
    if held := current().containers.views.get(id(value)):
        return view_items(held, plain_iterator(held.owner))
    if type(value) is collections.deque:
        return _live_deque_items(value, deque_items(value))
    if isinstance(value, tuple):
        return iter(sequences.require_fixed(sequences.items_of(value)))
    if type(value) is np.flatiter and value.index == 0:  # reading it leaves its array alone
        return iter(value.copy())
    if hasattr(type(value), "__next__"):
        advance(value)
        return _iter(value)
    if isinstance(value, np.ndarray) and value.ndim and _is_outside(value):
        length = constant(attributes.attribute(value, "shape"))[0]
        return (foreign_call(operator.getitem, value, index) for index in range(length))
    return _iter(constant(value) if isinstance(value, set) else value)


def stored(value: Any) -> Any:
    """What the methods of `list` and `tuple` work on: they ignore how a subclass gives its items."""
    if not isinstance(value, list | tuple) or not overrides(type(value), "__iter__", "__getitem__"):
        return value
    return objects.born(ListSlot(value).items() if isinstance(value, list) else list(tuple.__iter__(value)))


def _is_outside(value: Any) -> bool:
    return current().outside.source(value) is not None


def advance(iterator: Any) -> None:
    """Check that taking items from `iterator` is something that the trace may do."""
    if any(iterator is spent for spent in current().iterators.spent):
        refuse("an iterator is used again after a loop that a tensor condition may have left early")
    if (broken := current().iterators.broken) and any(x is y for x in _with_sources(iterator, {}) for y in broken):
        refuse("a `map` or `filter` is used again after an error")
    require_mutable(iterator, "taking the next item")


def spend(iterator: Any) -> None:
    """Only a run can tell how far `iterator` has got, and so the iterators that it draws from."""
    spent = current().iterators.spent
    spent[:] = _with_sources(iterator, {id(other): other for other in spent})


def _with_sources(iterator: Any, found: dict[int, object]) -> Iterable[object]:
    if id(iterator) in found:
        return found.values()
    found[id(iterator)] = iterator
    for part in () if has_python_state(type(iterator)) else gc.get_referents(iterator):
        for held in gc.get_referents(part) if type(part) in (tuple, types.CellType) else [part]:
            if hasattr(type(held), "__next__"):
                _with_sources(held, found)
    return found.values()


def _keys(owner: dict[Any, Any]) -> Iterator[Any]:
    keys = {key: defined(item) for key, item in entries(owner).items()}
    for key in keys:
        yield key
        if dict.__len__(owner) != len(keys):
            raise RuntimeError("dictionary changed size during iteration")


def _list_items(owner: list[Any]) -> Iterator[Any]:
    slot, journal = ListSlot(owner), current().journal
    is_local = not _is_outside(owner)
    items, seen = slot.items(), journal.clock
    for index in itertools.count():
        # The loop's body may have changed the list.
        if is_local or (seen != journal.clock and journal.was_written(slot)):
            items, seen = owner if is_local else slot.items(), journal.clock
        if index >= len(items):
            return
        if type(items[index]) is DynamicList:
            items[index].explain()
        yield items[index]


def _live_deque_items(owner: collections.deque[Any], items: list[Any]) -> Iterator[Any]:
    journal, length, seen, is_local = current().journal, len(items), None, not _is_outside(owner)
    shifts = current().iterators.shifts[id(owner)]
    for index in range(length + 1):
        if is_local or seen != journal.clock:  # the loop's body may have changed the deque
            items, seen = deque_items(owner), journal.clock
        if len(items) != length:
            raise RuntimeError("deque mutated during iteration")
        if current().iterators.shifts[id(owner)] != shifts:
            refuse("a deque is changed by a loop over it", "Loop over a copy")
        yield from items[index : index + 1]


def _stepped(iterator: Any) -> Iterator[Any]:
    step = special(iterator, "__next__")
    assert step
    return map(operator.call, itertools.repeat(step))  # unlike a generator, it goes on after an error


def _by_index(getter: Any) -> Iterator[Any]:
    try:
        yield from map(getter, itertools.count())
    except IndexError:
        return


def unpack(value: Any, pattern: tuple[Any, ...]) -> list[Any]:
    """The items of `value`, and of those items that the assignment target unpacks in turn."""
    starred = "*" in pattern
    iterator = _iterator(settle(call_back(list, [value])) if is_hosted(value) else value)
    items = list(iterator if starred else itertools.islice(iterator, len(pattern) + 1))
    if len(items) == len(pattern) or (starred and len(items) >= len(pattern) - 1):
        for position, part in enumerate(pattern):
            if isinstance(part, tuple):
                index = position - len(pattern) if starred and position > pattern.index("*") else position
                items[index] = unpack(items[index], part)
    return items


def mapping(value: Any) -> dict[Any, Any]:
    """The entries of what follows `**`."""
    if isinstance(value, dict):
        # Python asks a subclass for its entries only if that iterates in a way of its own.
        if has_own_look_up(value) and (isinstance(value, collections.OrderedDict) or special(value, "__iter__")):
            return by_keys(value)
        return {key: defined(item) for key, item in entries(value).items()}
    if type(value) is types.MappingProxyType:
        return dict(value)
    if type(value) is Either:
        return mapping(use(value))
    if not is_hosted(value) and callee(hasattr)(value, "keys") is False:
        raise TypeError(f"{type(value).__name__!r} object is not a mapping")
    return by_keys(value)


def has_own_look_up(value: object) -> bool:
    return isinstance(value, dict) and bool(special(value, "keys") or special(value, "__getitem__"))


def by_keys(value: Any) -> dict[Any, Any]:
    """The entries of a mapping, as its own methods give them."""
    getter = attributes.method(value, "__getitem__")
    return {constant(key): getter(key) for key in iterate(attributes.method(value, "keys")())}


def view_items(held: DictView, keys: Iterator[Any]) -> Iterator[Any]:
    def item(key: Any) -> Any:
        value = KeySlot(held.owner, key).read()  # only now: the loop's body may have replaced it
        if value is UNBOUND:
            raise RuntimeError("dictionary changed size during iteration")
        return key if held.name == "keys" else defined(value) if held.name == "values" else (key, defined(value))

    return map(item, keys)


def deque_items(owner: collections.deque[Any]) -> list[Any]:
    return sequences.require_fixed(list(DequeSlot(owner).read()))


def indexed(value: Any) -> Indexed | None:
    """`value` as a length and a function from index to item, if a staged loop can take its items so."""
    if type(value) is Indexed:
        return value
    if type(value) is range:
        return Indexed(len(value), lambda index: affine(index, value.start, value.step))
    if isinstance(value, Tensor) and (shape := value_of(value).shape):
        return Indexed(from_dim(shape[0]), value.__getitem__)
    if sequences.is_dynamic(value):
        items = objects.born(sequences.items_of(value))
        if len(items) == 1:
            return Indexed(from_dim(items[0].length), lambda i: sequences.row_of(items[0], sequences.as_index(i)))
        return Indexed(from_dim(sequences.length(items)), lambda index: sequences.item_at(items, index))
    return None


def forwards(value: Any) -> Indexed | None:
    """Like `indexed`, for a loop from the first item on, which would also reach what its body appends."""
    return _watched(value, lambda index: _refuse_change())


def backwards(value: Any) -> Indexed | None:
    """Like `indexed`, for a loop from the last item on, whose body may replace or remove items."""

    def present_item(index: Any) -> Any:
        is_there = sequences.as_index(index) < ops.dim_value(sequences.length(sequences.items_of(value)))
        ops.check(is_there, Deopt, f"a loop removes items that it has yet to reach\n{user_line()}")
        return sequences.item_at(value, index)

    return _watched(value, present_item)


def _watched(value: Any, if_changed: Callable[[Any], Any]) -> Indexed | None:
    """`indexed`, with the items of a list from `if_changed` once it has changed."""
    sequence = indexed(value)
    if sequence is None or type(value) is not list:
        return sequence
    before = sequences.items_of(value)
    return Indexed(sequence.length, lambda index: (if_changed if _has_changed(value, before) else sequence.item)(index))


def _has_changed(owner: Any, before: list[Any]) -> bool:
    now = sequences.items_of(owner)
    return len(now) != len(before) or any(map(operator.is_not, now, before))


def require_unchanged(owner: Any, before: list[Any]) -> None:
    if _has_changed(owner, before):
        _refuse_change()


def _refuse_change() -> NoReturn:
    refuse("a list whose length depends on a tensor is changed by a loop over it", "Loop over a copy")


def affine(index: Any, start: Any, step: Any) -> Any:
    """`start + index * step`, any of which may be staged."""
    index = index if type(step) is int and step == 1 else index * step
    return index if type(start) is int and start == 0 else index + start
