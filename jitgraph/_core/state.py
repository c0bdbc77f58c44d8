"""How mutable state is reached, so that a trace can shadow, guard and journal it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeVar

from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array

T = TypeVar("T")


class Capture:
    """The tracer of a compiled function, as the eager library sees it. This base does what eager mode does."""

    sees_all_births = False  # whether `born` is also told of tensors that have data

    def load(self, owner: Any, field: str) -> Any:
        """Read a field. The `_value` of a tensor from outside is a program input, and its `_view` is None."""
        return getattr(owner, field)

    def store(self, owner: Any, field: str, value: Any) -> None:
        setattr(owner, field, value)

    def as_seen(self, tensor: Any, value: Value) -> Value:
        """What computations get for `tensor`, which holds `value`."""
        return value

    def is_same_data(self, value: Value, earlier: Value) -> bool:
        """Whether a tensor has come from holding `earlier` to holding `value` only by changes of `stop_gradient`."""
        return False

    def born(self, owner: Any) -> None:
        """`owner`, a tensor or gradient slot, was just made by the traced code."""

    def copied(self, item: Any) -> None:
        """`item` was just made for one run of a PyLayer's `backward`."""

    def stand_in_name(self, stem: str, suffix: str, series: str) -> str | None:
        """What serves for a `unique_name` that each call must take for itself."""
        return None

    def content(self, item: Any) -> Sequence[object] | None:
        """What a write to `item`, on the `ctx` of a PyLayer, would replace. None if all calls can share `item`."""
        return None

    def borrowed(self, item: Any) -> Any:
        """What stands for such an item in this call, or None.

        For a packed `ctx`, it is a dict that its sweeps share; for a loan, its tensor if the caller has changed that.
        """
        return None

    def shows_stand_in(self, name: str) -> bool:
        """`name` is about to be shown to the user's code. Gives whether it is one of `stand_in_name`."""
        return False

    def concretize(self, value: Value, reason: str) -> Array:
        """The data of a symbolic value, which Python needs for `reason`: specialise, fall back or raise."""
        return value.array

    def optional(self, present: Value, item: Any, name: str) -> Any:
        """What stands for `item` on the runs where `present` holds, and for None on the others."""
        return item if self.concretize(present, name) else None

    def expect(self, flag: Value, what: str) -> bool:
        """Whether `flag` holds, as it nearly always does. If only a run can tell: True, and a run that finds `what`
        instead is made eagerly."""
        return True

    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Call the user's function, converted."""
        return function(*args, **kwargs)

    def keep(self, item: Any, operands: list[Value]) -> Kept | None:
        """If `item` stands for what only a run knows: add its values to `operands`, and say how to make it again."""
        return None

    def differentiate(self, outputs: Sequence[Value], targets: Sequence[Value] | None) -> None:
        """A reverse sweep is about to run (with no targets: `backward`); raise if the trace cannot do it right."""

    def writing_in_place(self, tensor: Any) -> None:
        """A recorded op is about to overwrite `tensor`, which is an error on the paths where it is a leaf."""

    def needs_gradient(self, value: Value) -> Value | None:
        """A flag for whether `value` needs a gradient, if that depends on the path."""
        return None

    def isolated(self, what: str) -> AbstractContextManager[None]:
        """What runs inside, which `what` names, may run any number of times, so it must change nothing older."""
        return nullcontext()

    def suspended(self) -> AbstractContextManager[None]:
        """Suspend the trace: what runs inside is eager, and happens once."""
        return nullcontext()


class Kept(NamedTuple):
    """Makes an item again from the operands of a node, or of a replay of that node."""

    restore: Callable[[Sequence[Value]], Any]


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


def expect(flag: Value, what: str) -> bool:
    if flag.data is not None:
        return bool(flag.data)
    return current.capture is None or current.capture.expect(flag, what)


def outside_capture() -> AbstractContextManager[None]:
    return nullcontext() if current.capture is None else current.capture.suspended()
