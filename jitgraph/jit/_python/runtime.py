"""The namespace that rewritten code calls `_jg`, and the one way in which an operator reaches those above it."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from jitgraph.jit._trace.state import current

OPERATORS = types.ModuleType("_jg")
"""`tracer` fills it."""


def callee(function: Any) -> Callable[..., Any]:
    """What to call in place of `function`."""
    return current().callee(function)
