"""`import` inside a function. The module is loaded once, while tracing; what is taken from it is guarded."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import types
from typing import Any

from jitgraph.jit._python.attributes import attribute
from jitgraph.jit._trace.context import suspended
from jitgraph.jit._trace.guards import Contains
from jitgraph.jit._trace.sources import Item, fixed
from jitgraph.jit._trace.state import current

_MODULES = fixed(sys.modules, "sys.modules")


def imported(module: str, name: str | None, binds_package: bool) -> Any:
    """`from module import name`, or `import module`. Leading dots are relative to the caller's package."""
    full = importlib.util.resolve_name(module, sys._getframe(1).f_globals.get("__package__"))
    found = _load(full)
    if name is None:
        return _load(full.partition(".")[0]) if binds_package else found
    try:
        return attribute(found, name)
    except AttributeError:
        pass
    try:
        return _load(f"{full}.{name}")
    except ModuleNotFoundError:
        raise ImportError(f"cannot import name {name!r} from {full!r}", name=full) from None


def _load(name: str) -> Any:
    trace = current()
    try:
        with suspended():
            module: types.ModuleType = importlib.import_module(name)
    except ImportError:
        trace.guards.require(Contains(_MODULES, f"without {name}", fixed(name), False))
        raise
    return trace.outside.admit(module, Item(name, _MODULES, fixed(name)))
