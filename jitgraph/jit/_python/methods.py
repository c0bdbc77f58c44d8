"""Methods that are written in C: those of lists, dicts, sets, strings and arrays."""

from __future__ import annotations

import collections
import contextvars
import functools
import itertools
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from jitgraph.jit._control.branch import defined, defined_or, split
from jitgraph.jit._errors import refuse
from jitgraph.jit._python import (
    arithmetic,
    attributes,
    builtins,
    construction,
    dicts,
    items,
    iteration,
    prelude,
    sequences,
    text,
)
from jitgraph.jit._python.classes import overrides
from jitgraph.jit._python.foreign import foreign_call
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import constant, hashable, is_hosted, private, require_mutable
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.effects import is_writer
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.slots import ContextSlot, DequeSlot, KeySlot, ListSlot, entries, may_be_unbound
from jitgraph.jit._trace.sources import computed
from jitgraph.jit._trace.stand_ins import Either, ListContent
from jitgraph.jit._trace.state import current

_DEQUE_METHODS = frozenset("append appendleft clear extend extendleft insert pop popleft reverse rotate".split())
_FILLED_BY_NEW = (tuple, frozenset, str, bytes, int, float, complex)


def bound(method: Any) -> Callable[..., Any]:
    owner, name = method.__self__, method.__name__
    if isinstance(owner, type) and not hasattr(method, "__objclass__"):
        return functools.partial(_class_method, method)
    holders = (base for base in type(owner).__mro__ if isinstance(vars(base).get(name), types.MethodDescriptorType))
    kind = getattr(method, "__objclass__", None) or next(holders, None)
    return functools.partial(call, kind, name, owner) if kind else functools.partial(foreign_call, method)


def _class_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    kind = method.__self__
    if method.__name__ == "__new__" and kind in _FILLED_BY_NEW:
        content = callee(kind)(*args[1:], **kwargs)
        return objects.born(method(args[0], content if kind is tuple else constant(content)))
    if method.__name__ == "__new__":
        return objects.born(method(*args, **kwargs))
    if method.__name__ == "fromkeys" and overrides(kind, "__new__", "__init__", "__setitem__"):
        return callee(prelude.from_keys)(kind, *args, **kwargs)
    if method.__name__ == "fromkeys":
        return objects.born(method(map(hashable, iteration.iterate(args[0])), *args[1:], **kwargs))
    if kind is itertools.chain:
        return objects.born(method(map(iteration.iterate, iteration.iterate(args[0]))))
    return foreign_call(method, *args, **kwargs)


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
    if is_hosted(owner) or type(owner) is Either:
        return attributes.method(owner, name)(*args, **kwargs)
    if name in protocol:
        return protocol[name](owner, *args)
    if kind is type and name == "__call__":
        return construction.construct(owner, *args, **kwargs)
    binds = name == "__get__" and kind is types.FunctionType
    if binds or (name == "__init__" and (kind is object or issubclass(kind, BaseException))):
        return method(owner, *args, **kwargs)
    if kind is BaseException and name == "add_note":
        return callee(prelude.add_note)(owner, *args)
    if issubclass(kind, list | tuple):
        return private(_sequence_method(name, owner, *args, **kwargs))
    if issubclass(kind, dict):
        return private(_dict_method(name, owner, *args, **kwargs))
    if kind is str and name == "format":
        return text.fill(owner, args, kwargs)
    if kind is str and name == "format_map" and len(args) == 1 and not is_hosted(args[0]):
        return text.fill(owner, (), args[0], is_map=True)
    if kind is str and name == "join" and not any(map(is_hosted, args)):
        return text.combine(owner.join, callee(list)(*args))
    if kind is collections.deque:
        return _deque_method(name, owner, *args)
    if kind is contextvars.ContextVar:
        return _variable_method(name, owner, *args)
    if kind is types.GeneratorType:
        require_mutable(owner, f"`{what}`")
        return method(owner, *args, **kwargs)
    if kind in (set, frozenset):
        return private(_set_method(method, owner, *args))
    if kind is object:
        return text.format_value(owner, "r", "") if name == "__str__" else foreign_call(method, owner, *args, **kwargs)
    return foreign_call(method.__get__(owner, type(owner)), *args, **kwargs)


def _set_method(method: Any, owner: Any, /, *args: Any) -> Any:
    name = method.__name__
    if is_writer(name):
        if any(map(dicts.is_run_time_key, args)):
            current().containers.hand_over(owner, "a set is given a member that is known only when the program runs")
        require_mutable(owner, f"`set.{name}`")
    takes_members = name in ("add", "discard", "remove")
    others = (
        hashable(x) if takes_members or type(x) in (set, frozenset) else list(map(hashable, iteration.iterate(x)))
        for x in args
    )
    result = method(hashable(owner), *others)
    return objects.born(result) if isinstance(result, set) else result


@dataclass
class _Token:
    """What `ContextVar.set` gives."""

    old: object


def _default_of(variable: contextvars.ContextVar[object]) -> object:
    return contextvars.Context().run(variable.get)


def _variable_method(name: str, owner: Any, /, *args: Any) -> Any:
    slot = ContextSlot(owner)
    match name, args:
        case "get", _:
            value = slot.read()
            if value is not UNBOUND or args:
                return args[0] if value is UNBOUND else defined(value)
            outside, default = current().outside, _default_of(owner)
            source = outside.source(owner)
            return outside.admit(default, computed(_default_of, source, label=source.label)) if source else default
        case "set", [value]:
            token = _Token(slot.peek())
            slot.write(value)
            return token
        case "reset", [_Token(old)]:
            return slot.write(old)
    refuse(f"`ContextVar.{name}` with these arguments cannot be compiled")


def _sequence_method(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    match name, args:
        case "append", [item]:
            return ListSlot(owner).extend([item])
        case "extend", [more]:
            return sequences.extend(owner, more)
        case "__init__", [more]:
            _sequence_method("clear", owner)
            return sequences.extend(owner, more)
        case "index", [item]:
            return _place_of(item, owner, [].index if isinstance(owner, list) else ().index)
        case "count", [item]:
            return callee(prelude.count)(iteration.stored(owner), item)
        case "copy", []:
            return objects.born(sequences.items_of(owner))
        case "clear" | "__init__", []:
            return ListSlot(owner).write(ListContent(()))
        case "reverse", []:
            return ListSlot(owner).write(ListContent(tuple(items.plain_item(owner, slice(None, None, -1)))))
        case "sort", []:
            return ListSlot(owner).write(ListContent(tuple(callee(sorted)(iteration.stored(owner), **kwargs))))
        case "remove", [item]:
            return items.plain_set_item(owner, _place_of(item, owner, [].remove))
        case "insert", [index, item]:
            return sequences.insert(owner, constant(index), item)
        case "pop", [index] if sequences.is_staged_index(index):
            item = sequences.item_at(owner, index, "pop index out of range" if owner else "pop from empty list")
            items.plain_set_item(owner, index)
            return item
        case "pop", _:
            return sequences.pop(owner, *constant(args))
    return foreign_call(getattr(list if isinstance(owner, list) else tuple, name), owner, *args, **kwargs)


def _place_of(item: Any, owner: Any, fault: Callable[[Any], object]) -> Any:
    """`fault` raises what the caller would for a missing item."""
    return callee(prelude.index)(iteration.stored(owner), item, prelude.text_of(fault, None))


def _deque_method(name: str, owner: Any, /, *args: Any) -> Any:
    if name == "index" and len(args) == 1:
        return _place_of(args[0], iteration.deque_items(owner), collections.deque[object]().index)
    if name in ("index", "count"):
        return _sequence_method(name, iteration.deque_items(owner), *args)
    if name not in _DEQUE_METHODS or type(owner) is not collections.deque:
        return foreign_call(getattr(owner, name), *args)
    if name.startswith("extend") and list(map(type, args)) == [types.GeneratorType]:  # it may read what it has added
        for item in iteration.iterate(args[0]):
            _deque_method(name.replace("extend", "append"), owner, item)
        return None
    changed = collections.deque(iteration.deque_items(owner), attributes.attribute(owner, "maxlen"))
    result = getattr(changed, name)(*(map(iteration.iterate, args) if name.startswith("extend") else args))
    DequeSlot(owner).write(tuple(changed))
    current().iterators.shifts[id(owner)] += 1
    return result


def _new_entries(is_ordered: bool, source: Any = ()) -> Iterable[tuple[Any, Any]]:
    """What `update` is given. A generator may read the entries that it has already added."""
    if type(source) is types.GeneratorType:
        return ((hashable(key), value) for key, value in iteration.iterate(source, (None, None)))
    is_plain = type(source) in (dict, collections.OrderedDict, collections.defaultdict)
    read = builtins.ordered_pairs if is_ordered else builtins.pairs
    return (entries(source) if is_plain else read(source)).items()


def _set_if_defined(setter: Callable[[Any, Any, Any], None], owner: Any, key: Any, value: Any) -> None:
    if may_be_unbound(value):
        split(value, lambda option: None if option is UNBOUND else setter(owner, key, option))
    else:
        setter(owner, key, value)


def _dict_method(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_ordered = isinstance(owner, collections.OrderedDict)  # whose methods, unlike a dict's, use a subclass's own
    match name, args:
        case "pop" | "setdefault", _ if is_ordered and kwargs:
            return _dict_method(name, owner, *args, *(kwargs[key] for key in ("key", "default") if key in kwargs))
        case "setdefault", [key, *default] if is_ordered and overrides(type(owner), "__getitem__", "__setitem__"):
            return callee(prelude.set_default)(owner, key, *default)
        case "copy", [] if is_ordered and type(owner) is not collections.OrderedDict:
            return callee(type(owner))(owner)
        case "get" | "pop" | "setdefault", [Either() as key, *default]:
            return split(key, lambda option: _dict_method(name, owner, option, *default))
        case "get", [key, *default] if dicts.is_run_time_key(key):
            return callee(prelude.look_up)(owner, key, *default or [None])
        case "move_to_end", [key, *last]:
            content, key = entries(owner), hashable(key)
            defined(content.get(key))  # a path that did not set it raises eagerly
            others = {other: None for other in content if other not in {key}}
            for moved in [key] if (last or [kwargs.get("last", True)])[0] or key not in content else others:
                value = content[moved]
                KeySlot(owner, moved).write(UNBOUND)
                KeySlot(owner, moved).write(value)
            return None
        case "popitem", last:
            if not (keys := list(entries(owner))):
                raise KeyError("dictionary is empty" if is_ordered else "popitem(): dictionary is empty")
            key = keys[-1 if (last or [kwargs.get("last", True)])[0] else 0]
            return key, _dict_method("pop", owner, key)
        case "__reversed__", []:
            return objects.born(reversed(entries(owner)))
        case "get" | "pop" | "setdefault", [key, *default]:
            slot = dicts.slot_for(owner, key, to_write=name != "get")
            old = slot.read()
            if name == "pop" and old is not UNBOUND:
                slot.write(UNBOUND)
            if name == "pop" and not default:
                if old is UNBOUND:
                    raise KeyError(key)
                return defined(old)
            value = defined_or(old, lambda: next(iter(default), None))
            if name == "setdefault" and (old is UNBOUND or may_be_unbound(old)):
                slot.write(value)
            return value
        case "keys" | "values" | "items", []:
            return dicts.live_view(owner, name)
        case "copy", [] if isinstance(owner, collections.defaultdict):
            kind, factory = type(owner), attributes.attribute(owner, "default_factory")
            if overrides(kind, "__new__", "__init__"):
                return callee(kind)(factory, owner)
            return objects.born(kind(factory, entries(owner)))
        case "copy", []:
            return objects.born((collections.OrderedDict if is_ordered else dict)(entries(owner)))
        case "update" | "__init__", _:
            if name == "__init__" and isinstance(owner, collections.defaultdict):
                owner.default_factory, args = (*args, None)[0], args[1:]
            for key, value in itertools.chain(_new_entries(is_ordered, *args), kwargs.items()):
                _set_if_defined(items.set_item if is_ordered else items.plain_set_item, owner, key, value)
            return None
        case "clear", []:
            for key in entries(owner, in_order=False):
                KeySlot(owner, key).write(UNBOUND)
            return None
    refuse(f"`{type(owner).__name__}.{name}` cannot be compiled")
