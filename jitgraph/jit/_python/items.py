"""Subscripts."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Size, Tensor
from jitgraph.jit._control.branch import defined, split
from jitgraph.jit._errors import refuse
from jitgraph.jit._python import calls, sequences
from jitgraph.jit._python.attributes import special
from jitgraph.jit._python.iteration import deque_items, iterate
from jitgraph.jit._python.using import foreign, hashable, require_mutable, use
from jitgraph.jit._python.windows import with_fixed_spans
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.policy import is_library
from jitgraph.jit._trace.slots import KeySlot, ListSlot
from jitgraph.jit._trace.stand_ins import Either, Indexed
from jitgraph.jit._trace.state import current


def get_item(owner: Any, key: Any) -> Any:
    if type(owner) is Either:
        return split(owner, lambda option: get_item(option, key))
    if type(key) is Either:
        return split(key, lambda option: get_item(owner, option))
    if isinstance(owner, Tensor) and type(key) is list and sequences.has_run(key):
        return owner[sequences.as_tensor(key, exact=True)]
    if isinstance(owner, Tensor):
        return owner[with_fixed_spans(use(key))]
    if override := special(owner, "__getitem__"):
        return override(key)
    return plain_item(owner, key)


def plain_item(owner: Any, key: Any) -> Any:
    """A subscript that ignores any override in Python."""
    if type(owner) is Size and not isinstance(key, Tensor | Scalar):
        return objects.born(Size(use(owner))[foreign(key, "indexing a shape")])
    if isinstance(owner, dict):
        return _dict_item(owner, hashable(key))
    if isinstance(owner, list | tuple):
        return _sequence_item(owner, key)
    if type(owner) is deque and type(key) is not slice:
        return _sequence_item(tuple(deque_items(owner)), key)
    if isinstance(owner, type):
        return owner[key]  # type: ignore[index]
    if is_library(type(owner)) and type(owner) is not Indexed:
        return owner[use(key)]
    if type(owner) is np.ndarray and owner.ndim == 1 and sequences.is_staged_index(key):
        return sequences.item_at(use(owner).tolist(), key)
    return objects.born(foreign(owner, "indexing")[foreign(key, "indexing")])


def _dict_item(owner: dict[Any, Any], key: Any) -> Any:
    slot = KeySlot(owner, key)
    if (value := slot.read()) is not UNBOUND:
        return defined(value)
    if missing := special(owner, "__missing__"):
        return missing(key)
    if isinstance(owner, defaultdict) and owner.default_factory:
        slot.write(value := calls.callee(owner.default_factory)())
        return value
    raise KeyError(key)


def _sequence_item(owner: list[Any] | tuple[Any, ...], key: Any) -> Any:
    trace = current()
    if sequences.is_staged_index(key) or (type(key) is slice and sequences.is_staged_slice(owner, key)):
        return sequences.item_at(owner, key)
    key = foreign(key, "indexing a list")
    if isinstance(owner, list) and (source := ListSlot(owner).outside()):
        if type(key) is int and -list.__len__(owner) <= key < list.__len__(owner):
            return trace.outside.item(list.__getitem__(owner, key), source, key)
    if sequences.has_run(owner):
        return sequences.item_at(owner, key)
    if isinstance(owner, tuple):
        return tuple.__getitem__(owner, key)
    items = ListSlot(owner).items()
    return objects.born(items[key]) if type(key) is slice else items[key]


def set_item(owner: Any, key: Any, value: Any) -> None:
    """`owner[key] = value`, or `del owner[key]` if `value` is UNBOUND."""
    if type(owner) is Either:
        split(owner, lambda option: set_item(option, key, value))
    elif value is UNBOUND and (remover := special(owner, "__delitem__")):
        remover(key)
    elif value is not UNBOUND and (setter := special(owner, "__setitem__")):
        setter(key, value)
    else:
        plain_set_item(owner, key, value)


def plain_set_item(owner: Any, key: Any, value: Any = UNBOUND) -> None:
    if isinstance(owner, dict):
        slot = KeySlot(owner, hashable(key))
        if value is UNBOUND and not slot.is_present():
            raise KeyError(key)
        slot.write(value)
    elif isinstance(owner, list):
        if sequences.is_staged_index(key):
            return sequences.set_item_at(owner, key, value)
        key = foreign(key, "indexing a list")
        with sequences.editing(owner, key) as items:
            if value is UNBOUND:
                del items[key]
            else:
                items[key] = list(iterate(value)) if type(key) is slice else value
    elif value is UNBOUND:
        refuse(f"an item of a {type(owner).__name__} is deleted")
    elif isinstance(owner, Tensor):
        if type(value) is Either:
            return split(value, lambda option: plain_set_item(owner, key, option))  # type: ignore[no-any-return]
        owner[with_fixed_spans(use(key))] = use(value)
    else:
        if isinstance(owner, np.ndarray) and not owner.flags.writeable:
            refuse("this assignment writes to a NumPy array from outside the function")
        require_mutable(owner, "this assignment")
        owner[foreign(key, "indexing")] = foreign(value, "storing")


class Items:
    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, key: Any) -> Any:
        return get_item(self._owner, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        set_item(self._owner, key, value)

    def __delitem__(self, key: Any) -> None:
        set_item(self._owner, key, UNBOUND)


class Keys:
    """`Keys()[1:, 0]` is that subscript as a value."""

    def __getitem__(self, key: Any) -> Any:
        return key
