"""Methods that are written in C: those of lists, dicts, sets, strings and arrays."""

from __future__ import annotations

import collections
import functools
import itertools
import re
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph.jit._control.branch import defined, holds, split
from jitgraph.jit._errors import refuse
from jitgraph.jit._python import arithmetic, attributes, builtins, calls, items, iteration, prelude, sequences, text
from jitgraph.jit._python.using import foreign, hashable, require_mutable, use
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.slots import DequeSlot, KeySlot, ListContent, ListSlot, entries
from jitgraph.jit._trace.state import current

_IMMUTABLE = (str, bytes, int, float, complex, range, slice, frozenset, np.generic, np.dtype, re.Pattern, re.Match)
_ARRAY_WRITERS = frozenset("fill itemset partition put resize setfield setflags sort tofile dump __setitem__".split())
_DEQUE_METHODS = frozenset("append appendleft clear extend extendleft insert pop popleft reverse rotate".split())
_SET_WRITERS = frozenset("add clear discard pop remove update".split())


def bound(method: Any) -> Callable[..., Any]:
    owner, name = method.__self__, method.__name__
    if isinstance(owner, type) and not hasattr(method, "__objclass__"):
        return functools.partial(_class_method, method)
    kind = getattr(method, "__objclass__", None) or next(
        base for base in type(owner).__mro__ if isinstance(vars(base).get(name), types.MethodDescriptorType)
    )
    return functools.partial(call, kind, name, owner)


def _class_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    if method.__name__ == "__new__":
        return objects.born(method(*args, **kwargs))
    if method.__name__ == "fromkeys":
        return objects.born(method(map(hashable, iteration.iterate(args[0])), *args[1:]))
    if method.__self__ is itertools.chain:
        return objects.born(method(map(iteration.iterate, iteration.iterate(args[0]))))
    refuse(f"`{method.__qualname__}` is not known to be free of side effects, so it must run on every call")


def call(kind: type, name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The method `name` that the built-in class `kind` defines, applied to `owner`."""
    protocol: dict[str, Callable[..., Any]] = {
        "__getattribute__": attributes.plain_attribute,
        "__setattr__": attributes.plain_set,
        "__delattr__": attributes.plain_set,
        "__getitem__": items.plain_item,
        "__setitem__": items.plain_set_item,
        "__delitem__": items.plain_set_item,
        "__iter__": iteration.plain_iterator,
        "__len__": builtins.plain_length,
        "__contains__": arithmetic.plain_contains,
    }
    method, what = getattr(kind, name), f"{kind.__name__}.{name}"
    if name in protocol:
        return protocol[name](owner, *args)
    if kind is type and name == "__call__":
        return calls.construct(owner, *args, **kwargs)
    if name == "__init__" and kind is object:
        return method(owner, *args, **kwargs)
    if issubclass(kind, list | tuple):
        return _sequence_method(name, owner, *args, **kwargs)
    if issubclass(kind, dict):
        return _dict_method(name, owner, *args, **kwargs)
    if kind is str and name == "format":
        return text.combine(lambda args, kwargs: owner.format(*args, **kwargs), args, kwargs)
    if kind is str and name == "join":
        return text.combine(owner.join, list(iteration.iterate(*args)))
    if kind is collections.deque:
        return _deque_method(name, owner, *args)
    if kind is types.GeneratorType or (kind is set and name.rpartition("_")[2] in _SET_WRITERS):
        require_mutable(owner, f"`{what}`")
        return method(owner, *(map(hashable, args) if kind is set else args), **kwargs)
    if kind is set:
        return calls.made(method(use(owner), *(set(map(hashable, iteration.iterate(other))) for other in args)))
    if kind is np.ndarray and (name in _ARRAY_WRITERS or "out" in kwargs):
        require_mutable(owner, f"`{what}`")
    elif not issubclass(kind, (*_IMMUTABLE, np.ndarray, BaseException)):
        refuse(f"`{what}` is not known to be free of side effects, so it must run on every call")
    return calls.made(method(use(owner), *foreign(args, what), **foreign(kwargs, what)))


def _sequence_method(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    match name, args:
        case "append", [item]:
            return ListSlot(owner).extend([item])
        case "extend" | "__init__", [more]:
            return ListSlot(owner).extend(calls.callee(list)(more))
        case "index" | "count", [item]:
            return calls.callee(getattr(prelude, name))(owner, item)
        case "copy", []:
            return objects.born(sequences.items_of(owner))
        case "clear" | "__init__", []:
            return ListSlot(owner).write(ListContent(()))
        case "reverse", []:
            return ListSlot(owner).write(ListContent(tuple(items.plain_item(owner, slice(None, None, -1)))))
        case "sort", []:
            return ListSlot(owner).write(ListContent(tuple(calls.callee(sorted)(owner, **kwargs))))
        case "remove", [item]:
            return items.plain_set_item(owner, calls.callee(prelude.index)(owner, item))
        case "insert", [index, item]:
            return sequences.insert(owner, foreign(index, name), item)
        case "pop", _:
            return sequences.pop(owner, *foreign(args, name))
    refuse(f"`{type(owner).__name__}.{name}` with these arguments cannot be compiled")


def _deque_method(name: str, owner: Any, /, *args: Any) -> Any:
    if name in ("index", "count"):
        return _sequence_method(name, iteration.deque_items(owner), *args)
    if name not in _DEQUE_METHODS or type(owner) is not collections.deque:
        refuse(f"`{type(owner).__name__}.{name}` cannot be compiled")
    changed = collections.deque(iteration.deque_items(owner), attributes.attribute(owner, "maxlen"))
    result = getattr(changed, name)(*(map(iteration.iterate, args) if name.startswith("extend") else args))
    DequeSlot(owner).write(tuple(changed))
    return result


def _dict_method(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    match name, args:
        case "get" | "pop" | "setdefault", [key, *default]:
            slot = KeySlot(owner, hashable(key))
            if name == "get" and holds(value := slot.read(), UNBOUND) is not None:
                return split(value, lambda option: next(iter(default), None) if option is UNBOUND else option)
            if (value := slot.read()) is not UNBOUND:
                if name == "pop":
                    slot.write(UNBOUND)
                return defined(value)
            if name == "pop" and not default:
                raise KeyError(key)
            value = default[0] if default else None
            if name == "setdefault":
                slot.write(value)
            return value
        case "keys" | "values" | "items", []:
            return iteration.live_view(owner, name)
        case "copy", []:
            content = {key: defined(value) for key, value in entries(owner).items()}
            duplicate = owner.copy()
            duplicate.update(content)
            return objects.born(duplicate)
        case "update" | "__init__", _:
            for key, value in builtins.pairs(*args, **kwargs).items():
                KeySlot(owner, key).write(value)
            return None
        case "clear", []:
            for key in entries(owner):
                KeySlot(owner, key).write(UNBOUND)
            return None
    if current().outside.source(owner) or current().journal.depth:
        refuse(f"`{type(owner).__name__}.{name}` cannot be compiled")
    return getattr(owner, name)(*args, **kwargs)
