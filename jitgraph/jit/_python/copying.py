"""Models of `copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

import collections
import copy
import copyreg
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Size, Tensor, value_of
from jitgraph.jit._errors import refuse
from jitgraph.jit._host.callbacks import call_back
from jitgraph.jit._python import attributes, items, iteration, sequences
from jitgraph.jit._python.classes import overrides, special
from jitgraph.jit._python.using import hashable
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.registry import Kind, has_python_state, kind_of, models
from jitgraph.jit._trace.slots import entries
from jitgraph.jit._trace.stand_ins import Either, Host, Text
from jitgraph.jit._trace.state import current

_PICKLING = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


@models(copy.copy)
def _copy(value: Any, deep: Callable[[Any], Any] | None = None) -> Any:
    kind: Any = type(value)
    inner = deep or (lambda item: item)
    if isinstance(value, Tensor):
        if not current().paths.is_certain(value_of(value)):
            refuse("a tensor that needs a gradient on only some paths is copied", "Use `clone` or `detach`")
        return value.__deepcopy__({}) if deep else copy.copy(value)
    if kind is Host:
        return call_back(copy.deepcopy if deep else copy.copy, [value])
    if override := special(value, "__deepcopy__" if deep else "__copy__"):
        return override(objects.born({})) if deep else override()
    if kind in (list, tuple, Size):
        return objects.born(kind(map(inner, sequences.items_of(value))))
    is_custom = overrides(kind, *_PICKLING) or any(hasattr(kind, name) for name in ("__deepcopy__", "__setstate__"))
    is_custom |= kind in copyreg.dispatch_table
    if isinstance(value, tuple) and not kind.__dictoffset__ and hasattr(kind, "_make"):
        return tuple.__new__(kind, map(inner, value))
    if kind in (dict, collections.OrderedDict, collections.defaultdict):
        factory = [attributes.attribute(value, "default_factory")] if kind is collections.defaultdict else []
        content = {_key(key, deep): inner(item) for key, item in entries(value).items()}
        return _with_attributes(objects.born(kind(*factory, content)), value, inner)
    if deep and kind is types.MethodType:
        return kind(value.__func__, deep(attributes.attribute(value, "__self__")))
    if kind is functools.partial:
        if not deep and entries(objects.namespace(value) or {}):
            refuse("a `partial` with attributes is copied, and would share them with its copy")
        function, args, named = (inner(attributes.attribute(value, name)) for name in ("func", "args", "keywords"))
        return _with_attributes(objects.born(kind(function, *args, **iteration.mapping(named))), value, inner)
    is_mapping = has_python_state(kind) and isinstance(value, dict) and not isinstance(value, collections.defaultdict)
    if (objects.is_record(value) or is_mapping) and not is_custom:
        content = objects.fields(value)
        if overrides(kind, "__new__"):  # it may give an old object
            result = _allocated(value, inner)
            for name, item in content.items():
                attributes.plain_set(result, name, inner(item))
        else:
            result = objects.born(objects.assemble(kind, list(content), list(map(inner, content.values()))))
        for key, item in entries(value).items() if is_mapping else ():
            items.set_item(result, _key(key, deep), inner(item))
        return result
    if isinstance(value, np.ndarray):
        return attributes.method(value, "copy")("K")
    if deep and kind in (set, frozenset):
        return objects.born(kind(_key(member, deep) for member in iteration.iterate(value)))
    if isinstance(value, set) or (kind is collections.deque and not deep):
        return attributes.method(value, "copy")()
    if kind_of(kind) is Kind.VALUE and kind.__dictoffset__:  # a number or a string that may have attributes
        return _with_attributes(objects.born(copy.copy(value)), value, inner)
    is_immutable = kind_of(kind) in (Kind.VALUE, Kind.CONSTANT) or isinstance(value, Scalar | Text)
    is_code = callable(value) and not objects.is_record(value) and (not deep or kind_of(kind) is not Kind.FOREIGN)
    if is_immutable or is_code:
        return value
    refuse(f"a {kind.__name__} is copied")


def _allocated(original: Any, inner: Callable[[Any], Any]) -> Any:
    if arguments := special(original, "__getnewargs_ex__"):
        args, named = arguments()
    else:
        args, named = arguments() if (arguments := special(original, "__getnewargs__")) else (), {}
    named = {key: inner(item) for key, item in iteration.mapping(named).items()}
    return attributes.method(type(original), "__new__")(type(original), *map(inner, args), **named)


def _key(key: Any, deep: Callable[[Any], Any] | None) -> Any:
    """A key of the copy. The original serves unless it, or a part of it, is found by identity."""
    return hashable(deep(key)) if deep and _has_identity(key) else key


def _has_identity(key: Any) -> bool:
    if isinstance(key, tuple | frozenset):
        return any(map(_has_identity, key))
    return isinstance(key, Tensor) or (objects.is_record(key) and key.__class__.__hash__ is object.__hash__)


def _with_attributes(result: Any, original: Any, inner: Callable[[Any], Any]) -> Any:
    for name, item in () if (own := objects.namespace(original)) is None else entries(own).items():
        attributes.plain_set(result, name, inner(item))
    return result


@models(copy.deepcopy)
def _deep_copy(value: Any, memo: Any = None) -> Any:
    if memo is not None:
        refuse("`deepcopy` is given a memo")
    copies: dict[int, tuple[Any, Any]] = {}
    begun: set[int] = set()

    def visit(item: Any) -> Any:
        if type(item) in (Scalar, Either):
            return item if isinstance(item, Scalar) else item.explain()
        if id(item) not in copies:
            if id(item) in begun:
                refuse(
                    f"`deepcopy` meets a {type(item).__name__} that refers back to itself", "Copy it before the call"
                )
            begun.add(id(item))
            copies[id(item)] = item, _copy(item, visit)
        return copies[id(item)][1]

    return visit(value)
