"""Nested lists, tuples and dicts, walked together with a shallower nest of settings, as `vmap` has its axes."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any


def _children(tree: Any) -> dict[Any, Any] | None:
    return dict(tree) if isinstance(tree, dict) else dict(enumerate(tree)) if isinstance(tree, list | tuple) else None


def map_leaves(
    function: Callable[[str, Any, Any], Any], tree: Any, settings: Any, path: str, what: str, required: bool = False
) -> Any:
    """`tree` with `function(path, leaf, setting)` for each leaf but None.

    A setting of None skips its part, or is an error if `required`. In errors, `path` names the tree and `what` the
    settings.
    """
    if settings is None and required and tree is not None:
        raise ValueError(f"vmap: {what} must give {path} an axis")
    if tree is None or settings is None:
        return tree
    children, own = _children(tree), _children(settings)
    if own is not None and (children is None or own.keys() != children.keys()):
        raise ValueError(f"vmap: {what} has {settings!r} for {path}, which is {outline(tree)}")
    if children is None:
        return function(path, tree, settings)
    items = {
        key: map_leaves(function, child, settings if own is None else own[key], f"{path}[{key!r}]", what, required)
        for key, child in children.items()
    }
    if isinstance(tree, dict):
        return OrderedDict(items) if isinstance(tree, OrderedDict) else items
    if isinstance(tree, list):
        return list(items.values())
    return type(tree)(*items.values()) if hasattr(tree, "_fields") else tuple(items.values())


def leaves_with(tree: Any, settings: Any, path: str, what: str) -> list[tuple[str, Any, Any]]:
    """The path, the leaf and the setting of each leaf that `map_leaves` visits."""
    found: list[tuple[str, Any, Any]] = []
    map_leaves(lambda *leaf: found.append(leaf), tree, settings, path, what)
    return found


def leaves(tree: Any, path: str = "") -> list[tuple[str, Any]]:
    """Each leaf but None, with its path."""
    return [(leaf_path, leaf) for leaf_path, leaf, _ in leaves_with(tree, 0, path, "")]


def outline(tree: Any) -> str:
    """The nesting of `tree`, with `*` for each leaf."""
    if (children := _children(tree)) is None:
        return "None" if tree is None else "*"
    if isinstance(tree, dict):
        return "{" + ", ".join(f"{key!r}: {outline(child)}" for key, child in children.items()) + "}"
    return "(" + ", ".join(map(outline, children.values())) + ")"
