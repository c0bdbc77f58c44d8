"""The lists, tuples, named tuples and dicts in which a user's cell keeps its inputs, outputs and states."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Nests:
    """These are methods so that a compiled function rewrites them."""

    @staticmethod
    def first_leaf(nest: Any) -> Any:
        while isinstance(nest, list | tuple | dict):
            nest = next(iter(nest.values())) if isinstance(nest, dict) else nest[0]
        return nest

    @staticmethod
    def map_parts(function: Callable[..., Any], first: Any, *rest: Any) -> Any:
        """A container like `first`, of `function` of the items that it and the `rest` have at each place."""
        if isinstance(first, dict):
            return {key: function(part, *[other[key] for other in rest]) for key, part in first.items()}
        results = [function(*parts) for parts in zip(first, *rest)]
        if isinstance(first, list):
            return results
        return type(first)(*results) if hasattr(first, "_fields") else tuple(results)

    @staticmethod
    def map_leaves(function: Callable[..., Any], first: Any, *rest: Any) -> Any:
        """`map_parts`, at every depth."""
        if not isinstance(first, list | tuple | dict):
            return function(first, *rest)
        return Nests.map_parts(lambda *parts: Nests.map_leaves(function, *parts), first, *rest)
