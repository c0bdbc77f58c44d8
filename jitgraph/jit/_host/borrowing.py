"""The objects that a function leaves on the `ctx` of a PyLayer. Hooks and other code may change them too."""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

from jitgraph._core import storage
from jitgraph._core.tensor import Tensor
from jitgraph.autograd._context import content_of
from jitgraph.autograd._py_layer import PyLayer, tensors_in
from jitgraph.ir.graph import Value
from jitgraph.jit._trace.registry import MUTABLE_CONTAINERS, has_python_state
from jitgraph.jit._trace.state import current

_CODE = (types.FunctionType, types.MethodType, types.BuiltinMethodType, functools.partial)


def content(item: object) -> Sequence[object] | None:
    """See `Capture.content`. Nothing is copied from other objects than tensors, lists and dicts, so they list none."""
    trace = current()
    if isinstance(item, Tensor):
        trace.aliases.reading_data(root := storage.root_of(item))
        value = trace.tensors.peek(root)
        return [trace.unswitched(value) if isinstance(value, Value) else value]
    if isinstance(item, list | dict):
        trace.aliases.reading_data(item)
        return content_of(item)
    return () if isinstance(item, (*MUTABLE_CONTAINERS, *_CODE)) or has_python_state(type(item)) else None


def is_apply(function: object) -> bool:
    return function is vars(PyLayer)["apply"].__func__


def uncopied(use: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`use` copies a container that holds something staged. `apply` only looks for tensors, and hands it on."""

    def given(value: Any) -> Any:
        used = use(value)
        is_container = isinstance(value, list | tuple | dict | collections.deque)
        return value if is_container and [*map(id, tensors_in(used))] == [*map(id, tensors_in(value))] else used

    return given
