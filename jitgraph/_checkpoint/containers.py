"""What a checkpoint may hold, and walking through it: plain containers of arrays, numbers and strings."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

ARRAY_KINDS = "biufcSU"
_ATOMS = (type(None), bool, int, float, complex, str, bytes)


def rebuild(root: Any, convert: Callable[[Any], Any]) -> Any:
    """A copy of nested plain containers. `convert` replaces an item, or gives NotImplemented to look inside it."""
    done: dict[int, Any] = {}

    def visit(item: Any) -> Any:
        if type(item) in _ATOMS:
            return item
        if id(item) not in done:
            result = convert(item)
            done[id(item)] = copy(item) if result is NotImplemented else result
        return done[id(item)]

    def copy(item: Any) -> Any:
        if isinstance(item, dict):
            kind: Any = OrderedDict if isinstance(item, OrderedDict) else dict
            return kind((visit(key), visit(value)) for key, value in kind.items(item))
        for kind in (list, tuple, set, frozenset):
            if isinstance(item, kind):
                return kind(map(visit, item))
        if isinstance(item, np.ndarray | np.generic) and item.dtype.kind in ARRAY_KINDS:
            return np.asarray(item) if isinstance(item, np.ndarray) else item
        raise TypeError(f"a checkpoint holds only tensors, arrays, numbers, strings and plain containers, not {item!r}")

    return visit(root)


def holds(root: object, test: Callable[[object], bool]) -> bool:
    """Whether an item that passes `test` is anywhere in `root`. Python's own numbers and strings are not tested."""
    found: list[object] = []
    rebuild(root, lambda item: found.append(item) if test(item) else NotImplemented)
    return bool(found)
