"""Models of `copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

import collections
import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Size, Tensor
from jitgraph.jit._errors import refuse
from jitgraph.jit._host.callbacks import call_back
from jitgraph.jit._python import (
    attributes,
    items,
    sequences,
)
from jitgraph.jit._python.classes import overrides, special
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.registry import Kind, has_python_state, kind_of, models
from jitgraph.jit._trace.slots import entries
from jitgraph.jit._trace.stand_ins import Either, Host, Text

_PICKLING = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


@models(copy.copy)
def _copy(value: Any, deep: Callable[[Any], Any] | None = None) -> Any:
    kind: Any = type(value)
    inner = deep or (lambda item: item)
    if isinstance(value, Tensor):
        return value.__deepcopy__({}) if deep else copy.copy(value)
    if kind is Host:
        return call_back(copy.deepcopy if deep else copy.copy, [value])
    if kind in (list, tuple, Size):
        return objects.born(kind(map(inner, sequences.items_of(value))))
    if isinstance(value, tuple) and not kind.__dictoffset__ and hasattr(kind, "_make"):
        return tuple.__new__(kind, map(inner, value))
    if kind in (dict, collections.OrderedDict, collections.defaultdict):
        factory = [attributes.attribute(value, "default_factory")] if kind is collections.defaultdict else []
        return objects.born(kind(*factory, {key: inner(item) for key, item in entries(value).items()}))
    if override := special(value, "__deepcopy__" if deep else "__copy__"):
        return override(objects.born({})) if deep else override()
    is_custom = overrides(kind, *_PICKLING) or any(hasattr(kind, name) for name in ("__deepcopy__", "__setstate__"))
    is_mapping = has_python_state(kind) and isinstance(value, dict) and not isinstance(value, collections.defaultdict)
    if (objects.is_record(value) or is_mapping) and not is_custom:
        content = objects.fields(value)
        result = objects.born(objects.assemble(kind, list(content), list(map(inner, content.values()))))
        for key, item in entries(value).items() if is_mapping else ():
            items.set_item(result, key, inner(item))
        return result
    if isinstance(value, np.ndarray | set) or (kind is collections.deque and not deep):
        return attributes.method(value, "copy")()
    is_immutable = kind_of(kind) in (Kind.VALUE, Kind.CONSTANT) or isinstance(value, Scalar | Text)
    if is_immutable or (callable(value) and not objects.is_record(value)):
        return value
    refuse(f"a {kind.__name__} is copied")


@models(copy.deepcopy)
def _deep_copy(value: Any) -> Any:
    copies: dict[int, tuple[Any, Any]] = {}

    def visit(item: Any) -> Any:
        if type(item) in (Scalar, Either):
            return item if isinstance(item, Scalar) else item.explain()
        if id(item) not in copies:
            copies[id(item)] = item, _copy(item, visit)
        return copies[id(item)][1]

    return visit(value)
