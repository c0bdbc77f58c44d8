"""Making ops from names and attributes that came from a file, and so cannot be trusted."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import pkgutil
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

from jitgraph.ir import composites, ops


@functools.cache
def load_families() -> None:
    """Import every op family, so that `OPS` is complete."""
    for home in ops, composites:
        for family in pkgutil.iter_modules(home.__path__, f"{home.__name__}."):
            importlib.import_module(family.name)


def construct(maker: Callable[..., Any], fields: Mapping[str, Any]) -> Any:
    """`maker(**fields)`, once the fields are known to have the types that it declares."""
    if isinstance(maker, type):
        hints = _hints(maker)
        for key, item in fields.items():
            if key not in hints:
                raise TypeError(f"there is no attribute {key!r}")
            if not _fits(item, hints[key]):
                raise TypeError(f"the attribute {key!r} has the wrong type")
    return maker(**fields)


@functools.cache
def _hints(kind: type) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else None
    hints = typing.get_type_hints(kind)
    return hints if names is None else {name: hints[name] for name in names}


def _fits(item: object, hint: Any) -> bool:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return True
    if origin in (types.UnionType, typing.Union):
        return any(_fits(item, option) for option in args)
    if origin is typing.Literal:
        return isinstance(item, str | int) and item in args
    if origin is tuple and isinstance(item, tuple):
        parts = args[:1] * len(item) if args[-1:] == (...,) else args
        return len(parts) == len(item) and all(map(_fits, item, parts))
    if hint in (int, float):
        return type(item) in (int, hint)
    return isinstance(origin or hint, type) and isinstance(item, origin or hint)
