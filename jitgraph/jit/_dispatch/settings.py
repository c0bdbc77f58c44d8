"""Paddle's switches for watching and steering the conversion."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable

from jitgraph.jit import _events
from jitgraph.jit._events import Event
from jitgraph.jit._trace import registry

_listeners: dict[str, Callable[[Event], None]] = {}


def _listen(topic: str, level: int | None, text_of: Callable[[Event], str], to_stdout: bool) -> None:
    def show(event: Event) -> None:
        if text := text_of(event):
            print(text, file=sys.stdout if to_stdout else sys.stderr)

    if not isinstance(level, int | None):
        raise TypeError(f"level must be an int, but got {type(level).__name__}")
    if topic in _listeners:
        _events.listeners.remove(_listeners.pop(topic))
    if level and level > 0:
        _events.listeners.append(_listeners.setdefault(topic, show))


def set_verbosity(level: int = 0, also_to_stdout: bool = False) -> None:
    """With a `level` above 0, print each compile and fallback as it happens,
    to stderr, or with `also_to_stdout` to stdout."""
    _listen("events", level, str, also_to_stdout)


def set_code_level(level: int = 100, also_to_stdout: bool = False) -> None:
    """With a `level` above 0, print the rewritten source of what is compiled,
    to stderr, or with `also_to_stdout` to stdout."""
    _listen("source", level, lambda event: event.source() if event.source else "", also_to_stdout)


def ignore_module(modules: list[types.ModuleType]) -> None:
    """Never trace the code of these `modules`: a compiled function calls it back, as it does NumPy's."""
    if not all(isinstance(module, types.ModuleType) for module in modules):
        raise TypeError(f"ignore_module takes a list of modules, but got {modules!r}")
    registry.make_foreign(module.__name__ for module in modules)
