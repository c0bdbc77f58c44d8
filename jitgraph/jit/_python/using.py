"""Handing values to code that is not rewritten, and may look anywhere inside them."""

from __future__ import annotations

import types
from collections import OrderedDict
from collections.abc import Callable, MappingView
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.jit._control.branch import defined, without
from jitgraph.jit._errors import refuse
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.policy import has_python_state, is_library
from jitgraph.jit._trace.slots import ListSlot, entries
from jitgraph.jit._trace.stand_ins import Either, Indexed, StandIn
from jitgraph.jit._trace.state import current

ATOMS = frozenset({type(None), bool, int, float, str, bytes, complex, range, types.EllipsisType})
_NEED_NO_GUARD = ATOMS | {Tensor, Scalar, type}


def use(value: Any, leaf: Callable[[Any], Any] | None = None) -> Any:
    """`value` with the whole content of its containers guarded; a copy, if any of that is staged.

    `leaf` replaces whatever is neither a container nor a constant.
    """
    kind = type(value)
    if kind in (ATOMS if leaf else _NEED_NO_GUARD):
        return value
    if isinstance(value, tuple):
        items = [use(item, leaf) for item in value]
        return value if _unchanged(items, value) else tuple.__new__(kind, items)
    if isinstance(value, list):
        items = [use(item, leaf) for item in ListSlot(value).items()]
        return value if _unchanged(items, list.__iter__(value)) else items
    if isinstance(value, dict):
        content = {key: use(item, leaf) for key, item in entries(value).items()}
        if all(item is dict.get(value, key) for key, item in content.items()):
            return value
        return OrderedDict(content) if isinstance(value, OrderedDict) else content
    if isinstance(value, MappingView) and (held := current().dict_views.get(id(value))):
        return getattr({key: defined(item) for key, item in entries(held.owner).items()}, held.name)()
    if kind is slice:
        return slice(use(value.start, leaf), use(value.stop, leaf), use(value.step, leaf))
    if kind is Either:
        value = without(defined(value), None, f"{value.name} is used on a path where it is None")
        return value.explain() if type(value) is Either else use(value, leaf)
    if kind is Indexed:
        return use(list(value), leaf)
    if isinstance(value, StandIn):
        value.explain()
    if isinstance(value, set | np.ndarray):
        return _guard_content(value)
    return leaf(value) if leaf else value


def _unchanged(items: list[Any], originals: Any) -> bool:
    return all(item is original for item, original in zip(items, originals))


def _guard_content(value: Any) -> Any:
    trace = current()
    source = trace.outside.source(value)
    if source is None:
        return value
    if isinstance(value, set):
        trace.guards.require(f"{source} == {trace.guards.constant(frozenset(value))}", source, "another set", "")
        return value
    if value.dtype.hasobject:
        refuse(f"`{source.label}` is a NumPy array of Python objects")
    content = value.dtype, value.shape, value.tobytes()
    condition = f"({source}.dtype, {source}.shape, {source}.tobytes()) == {trace.guards.constant(content)}"
    trace.guards.require(condition, source, "an array with other values", "")
    frozen = value.copy()
    frozen.flags.writeable = False  # a write to it would not reach the caller's array
    return frozen


def concrete(value: Any) -> Any:
    """A Python number in place of a staged one."""
    return current().numbers.concrete(value) if isinstance(value, Scalar) else value


def hashable(key: Any) -> Any:
    """`key`, fixed for use in a dict or a set."""
    return use(key, _pinned)


def _pinned(value: Any) -> Any:
    kind: Any = type(value)
    if has_python_state(kind) and kind.__hash__ is not object.__hash__ and objects.is_record(value):
        use(list(objects.fields(value).values()), _pinned)
    current().outside.pin(value)
    return concrete(value)


def foreign(value: Any, function: str) -> Any:
    """`value` as the argument of a pure function from outside jitgraph, which must see no hidden state."""

    def leaf(item: Any) -> Any:
        kind = type(item)
        if isinstance(item, Scalar):
            return concrete(item)
        if isinstance(item, Tensor):
            needs_value(f"`{function}` of a tensor")
        if kind in (types.FunctionType, types.MethodType) and not is_library(item):
            from jitgraph.jit._python.calls import callee

            return callee(item)
        is_outside = current().outside.source(item) and not (is_library(kind) or isinstance(item, type))
        if is_outside or has_python_state(kind):
            refuse(f"`{function}` is given a {kind.__name__}, and what it reads there cannot be guarded")
        return item

    return use(value, leaf)


def needs_value(what: str) -> Any:
    refuse(f"{what} needs its value, which is not known while compiling", "Keep the computation in tensors")


def subject(value: Any) -> Any:
    """The subject of a `match`, whose patterns may read its items and attributes."""

    def leaf(item: Any) -> Any:
        if objects.is_record(item):
            content = objects.fields(item)
            seen = [use(part, leaf) for part in content.values()]
            if not _unchanged(seen, (object.__getattribute__(item, name) for name in content)):
                refuse("`match` looks at an attribute that is staged")
        return concrete(item)

    return use(value, leaf)


def require_mutable(value: Any, what: str) -> None:
    """Allow a change that the journal cannot undo: only to something that the current region made."""
    trace = current()
    if source := trace.outside.source(value):
        refuse(f"{what} changes `{source.label}`, a {type(value).__name__} from outside the function")
    if trace.journal.depth and not trace.journal.is_new(value):
        refuse(f"{what} changes a {type(value).__name__} under a condition or in a loop that depends on a tensor")
