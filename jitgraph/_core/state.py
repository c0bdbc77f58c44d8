"""How mutable state is reached, so that a trace can shadow, guard and journal it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol, TypeVar

from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array

T = TypeVar("T")


class Capture(Protocol):
    """The tracer of a compiled function, as the eager library sees it."""

    def load(self, owner: Any, field: str) -> Any:
        """Read a field. The `_value` of a tensor from outside is a program input, and its `_view` is None."""

    def store(self, owner: Any, field: str, value: Any) -> None: ...

    def born(self, owner: Any) -> None:
        """`owner`, a tensor or gradient slot, was just made by the traced code."""

    def concretize(self, value: Value, reason: str) -> Array:
        """The data of a symbolic value, which Python needs for `reason`: specialise, fall back or raise."""

    def optional(self, present: Value, item: Any, name: str) -> Any:
        """What stands for `item` on the runs where `present` holds, and for None on the others."""

    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Call the user's function, converted."""

    def differentiate(self, outputs: Sequence[Value], targets: Sequence[Value] | None) -> None:
        """A reverse sweep is about to run (with no targets: `backward`); raise if the trace cannot do it right."""

    def outside(self) -> AbstractContextManager[None]:
        """Suspend the trace: what runs inside is eager, and happens once."""


class _Current(threading.local):
    capture: Capture | None = None


current = _Current()


def load(owner: Any, field: str) -> Any:
    capture = current.capture
    return getattr(owner, field) if capture is None else capture.load(owner, field)


def store(owner: Any, field: str, value: Any) -> None:
    capture = current.capture
    if capture is None:
        setattr(owner, field, value)
    else:
        capture.store(owner, field, value)


def call(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    capture = current.capture
    return function(*args, **kwargs) if capture is None else capture.call(function, *args, **kwargs)


def concrete(value: Value, reason: str) -> Array:
    """The data of `value`; never write to it. `reason` names what asks, such as "`.item()`"."""
    if value.data is not None or current.capture is None:
        return value.array
    return current.capture.concretize(value, reason)


def optional(present: Value, item: Any, name: str) -> Any:
    """`item if present else None`, where only a run may be able to tell. `name` describes it in errors."""
    if present.data is not None or current.capture is None:
        return item if present.array else None
    return current.capture.optional(present, item, name)


def outside_capture() -> AbstractContextManager[None]:
    return nullcontext() if current.capture is None else current.capture.outside()
