"""Rules, indexed by the op at their root."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from jitgraph.ir.graph import Value

Rule = TypeVar("Rule", bound=Callable[..., Value | None])

# By op class, or by the op itself for elementwise ones. `rule(op, *operands)` gives the result, or None to pass.
RULES: dict[object, list[Callable[..., Value | None]]] = {}


def rule(*roots: object) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for root in roots:
            RULES.setdefault(root, []).append(function)
        return function

    return register
