"""Subscripts."""

from __future__ import annotations

import operator
import os
from collections import defaultdict, deque
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Size, Tensor
from jitgraph.ir.types import DTYPES
from jitgraph.jit._control.branch import defined, defined_or, split
from jitgraph.jit._errors import refuse
from jitgraph.jit._host.callbacks import call_back, require_plain_key
from jitgraph.jit._host.observing import settle
from jitgraph.jit._python import prelude, sequences
from jitgraph.jit._python.classes import defines, overrides, special
from jitgraph.jit._python.dicts import is_run_time_key, slot_for
from jitgraph.jit._python.foreign import foreign_call
from jitgraph.jit._python.iteration import deque_items, iterate
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import concrete, constant, is_hosted, private, use
from jitgraph.jit._python.windows import with_fixed_spans
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.registry import Kind, is_library, kind_of
from jitgraph.jit._trace.slots import DequeSlot, ListSlot, may_be_unbound
from jitgraph.jit._trace.sources import Item
from jitgraph.jit._trace.stand_ins import Either, Host, Indexed
from jitgraph.jit._trace.state import current


def _as_index(value: object) -> object:
    return np.asarray(value) if type(value) is list else value


def _tensor_key(key: Any) -> Any:
    if type(key) is list and sequences.is_dynamic(key):
        return sequences.as_tensor(key, exact=True)
    if type(key) is tuple and Host in map(type, key):
        return tuple(map(_tensor_key, key))
    return with_fixed_spans(use(settle(key, convert=_as_index) if type(key) is Host else key))


def get_item(owner: Any, key: Any) -> Any:
    if type(owner) is Either:
        return split(owner, lambda option: get_item(option, key))
    if type(key) is Either:
        return split(key, lambda option: get_item(owner, option))
    if is_hosted(owner):
        if type(owner) is Host and owner.kind is not np.ndarray:
            require_plain_key(key)
        return call_back(operator.getitem, [owner, key])
    if isinstance(owner, type) and (override := special(owner, "__getitem__")) is None:
        if overrides(owner, "__class_getitem__") and not defines(owner, "__getitem__"):
            return callee(callee(getattr)(owner, "__class_getitem__"))(key)
        return owner[key]  # type: ignore[index]
    if override := special(owner, "__getitem__"):
        return override(key)
    return private(plain_item(owner, key))


def plain_item(owner: Any, key: Any) -> Any:
    """A subscript that ignores any override in Python."""
    if isinstance(owner, Tensor):
        return owner[_tensor_key(key)]
    if type(owner) is Size and not isinstance(key, Tensor | Scalar):
        return objects.born(Size(use(owner))[constant(key)])
    if isinstance(owner, dict):
        return _dict_item(owner, key)
    if isinstance(owner, list | tuple):
        return _sequence_item(owner, key)
    if type(owner) is deque and type(key) is not slice:
        if sequences.is_staged_index(key):
            return sequences.item_at(deque_items(owner), key, "deque index out of range")
        return deque(deque_items(owner))[constant(key)]
    if owner is os.environ:
        value = foreign_call(owner.get, key)
        return owner[key] if value is None else value
    if type(owner) is Indexed and not owner.one_shot and type(key) is not slice:
        return owner.item(callee(prelude.position)(key, owner.length))
    if is_library(type(owner)) and type(owner) is not Indexed:
        return owner[use(key)]
    if type(owner) is np.ndarray and owner.ndim == 1 and isinstance(key, Tensor | Scalar) and _is_one_index(key):
        if owner.dtype.kind in "USO":
            return sequences.item_at(use(owner, concrete).tolist(), key)
        if owner.dtype in DTYPES and owner.dtype.kind in "biuf":  # only NumPy can compute with the others
            return sequences.number_at(owner, key)
    return foreign_call(operator.getitem, owner, key)


def _is_one_index(key: Tensor | Scalar) -> bool:
    return sequences.is_staged_index(key) and (key.kind is int if isinstance(key, Scalar) else key.shape == [])


def _dict_item(owner: dict[Any, Any], key: Any) -> Any:
    if is_run_time_key(key):
        if defines(owner, "__missing__"):
            current().containers.hand_over(owner, "a dict with defaults is read under a key that only a run knows")
        return callee(prelude.look_up)(owner, key)
    slot = slot_for(owner, key)
    if (value := slot.read()) is not UNBOUND and not may_be_unbound(value):
        return value
    if missing := special(owner, "__missing__"):
        return defined_or(value, lambda: missing(key))
    if isinstance(owner, defaultdict) and (factory := callee(getattr)(owner, "default_factory")) is not None:
        slot.write(value := defined_or(value, callee(factory)))
        return value
    if value is not UNBOUND:
        return defined(value)
    raise KeyError(slot.name)


def _sequence_item(owner: list[Any] | tuple[Any, ...], key: Any) -> Any:
    trace = current()
    if sequences.is_staged_index(key) or (type(key) is slice and sequences.is_staged_slice(owner, key)):
        return sequences.item_at(owner, key)
    if isinstance(owner, list) and (source := ListSlot(owner).outside()) and isinstance(key, Scalar):
        index = trace.numbers.known(key)
        if index and key.kind is int and -list.__len__(owner) <= index.example < list.__len__(owner):
            place = Item(f"{source.label}[{index.source.label}]", source, index.source)
            return trace.outside.admit(list.__getitem__(owner, index.example), place)
    key = constant(key)
    if isinstance(owner, list) and (source := ListSlot(owner).outside()):
        if type(key) is int and -list.__len__(owner) <= key < list.__len__(owner):
            return trace.outside.item(list.__getitem__(owner, key), source, key)
    if sequences.is_dynamic(owner):
        return sequences.item_at(owner, key)
    if isinstance(owner, tuple):
        return tuple.__getitem__(owner, key)
    items = ListSlot(owner).items()
    return objects.born(items[key]) if type(key) is slice else items[key]


def set_item(owner: Any, key: Any, value: Any) -> None:
    """`owner[key] = value`, or `del owner[key]` if `value` is UNBOUND."""
    if type(owner) is Either:
        split(owner, lambda option: set_item(option, key, value))
    elif type(key) is Either:
        split(key, lambda option: set_item(owner, option, value))
    elif type(owner) is Host:
        if owner.kind is not np.ndarray:
            require_plain_key(key)
        call_back(*_assignment(owner, key, value), gives=None)
    elif value is UNBOUND and (remover := special(owner, "__delitem__")):
        remover(key)
    elif value is not UNBOUND and (setter := special(owner, "__setitem__")):
        setter(key, value)
    else:
        plain_set_item(owner, key, value)


def _assignment(owner: object, key: object, value: object) -> tuple[Any, list[object]]:
    return (operator.delitem, [owner, key]) if value is UNBOUND else (operator.setitem, [owner, key, value])


def plain_set_item(owner: Any, key: Any, value: Any = UNBOUND) -> None:
    if isinstance(owner, dict):
        slot = slot_for(owner, key, to_write=True)
        if value is UNBOUND:
            if not slot.is_present():
                raise KeyError(slot.name)
            defined(slot.peek())  # a path that did not set it raises eagerly
        slot.write(value)
    elif isinstance(owner, list):
        if sequences.is_staged_index(key):
            return sequences.set_item_at(owner, key, value)
        key = constant(key)
        with sequences.editing(owner, key) as items:
            if value is UNBOUND:
                del items[key]
            else:
                items[key] = list(iterate(value)) if type(key) is slice else value
    elif type(owner) is deque:
        items = objects.born(deque_items(owner))
        plain_set_item(items, constant(key), value)
        DequeSlot(owner).write(tuple(items))
    elif isinstance(owner, Tensor) and value is not UNBOUND:
        value = settle(value) if type(value) is Host else value
        if type(value) is Either:
            return split(value, lambda option: plain_set_item(owner, key, option))  # type: ignore[no-any-return]
        owner[_tensor_key(key)] = use(value)
    elif owner is os.environ:
        refuse("`os.environ` is changed")
    else:
        function, args = _assignment(owner, key, value)
        if kind_of(type(owner)) is Kind.RECORD or isinstance(owner, Tensor | tuple):
            function(*args)  # raises
        foreign_call(function, *args)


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
