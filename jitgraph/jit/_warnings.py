"""Filtering warnings for a moment. `warnings.catch_warnings` would make Python forget which it has shown once."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import types
import warnings
from collections.abc import Iterator
from typing import Any, Literal

_SHOWN = "__warningregistry__"


@contextlib.contextmanager
def filtered(action: Literal["always", "ignore"]) -> Iterator[None]:
    filters, first = warnings.filters, (action, None, Warning, None, 0)
    assert isinstance(filters, list)
    filters.insert(0, first)
    try:
        yield
    finally:
        filters.remove(first)


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[Warning]]:
    """Those that this thread gives inside. They are not shown."""
    given: list[Warning] = []
    thread, show = threading.get_ident(), warnings.showwarning

    def note(message: Any, *details: Any) -> None:
        given.append(message) if threading.get_ident() == thread else show(message, *details)

    # No filter is asked about a warning that a module has shown already, so those notes are put aside.
    shown = [(scope, scope.pop(_SHOWN)) for scope in _numeric_scopes(len(sys.modules)) if _SHOWN in scope]
    warnings.showwarning = note  # type: ignore[assignment]
    try:
        with filtered("always"):
            yield given
    finally:
        warnings.showwarning = show
        for scope, notes in shown:
            scope[_SHOWN] = notes


@functools.lru_cache(maxsize=1)
def _numeric_scopes(module_count: int) -> list[dict[str, object]]:
    """The globals of NumPy's and SciPy's modules. They are listed again when `module_count` changes."""
    modules = (module for name, module in sys.modules.copy().items() if name.startswith(("numpy", "scipy")))
    return [vars(module) for module in modules if type(module) is types.ModuleType]
