"""The Python objects of one call of a program. Its callbacks find them by a ticket, which is an input."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitgraph._core.tensor import Tensor
from jitgraph.ir.caching import cached_property
from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array
from jitgraph.jit._host.record import Record
from jitgraph.jit._trace.paths import NEW

_logs: dict[int, Log] = {}
_serials = itertools.count(1)


class Log:
    """`references` are the outside objects that callbacks use; `traced` gives those that the compiled code uses."""

    def __init__(
        self, record: Record | None, references: Sequence[Any], traced: Callable[[], Sequence[object]]
    ) -> None:
        self.record, self.references, self._traced = record or Record(), references, traced
        self.record.add_externals(references)
        self.objects: dict[int, Any] = {}  # by handle
        self.copies: dict[int, Array] = {}  # of the arrays that the trace made, as callbacks were last given them
        self._tensors: dict[int, Tensor] = {}  # those that Python may hold, by code: see `paths`
        self.views: dict[int, list[tuple[Tensor, list[Value]]]] = {}  # for each `GivenView`, its copies and operands
        self.failure: BaseException | None = None  # what a callback raised

    def ticket(self) -> Array:
        """The log lives as long as this array, which the tape holds if a backward pass may need it."""
        ticket = np.array(serial := next(_serials), np.int64)
        _logs[serial], self._watcher = self, weakref.ref(ticket, functools.partial(_logs.pop, serial))
        return ticket

    def end_call(self, is_needed: bool) -> None:
        """Keep only what a hook or PyLayer may look up, if that `is_needed`.

        The rest may reach a tensor on the tape, which holds the ticket, and no collection sees that cycle.
        """
        lasting = {handle: item for handle, item in self.objects.items() if handle > 0}
        kept = {"objects": lasting, "references": self.references} if is_needed else {}
        self.__dict__ = {"_watcher": self._watcher, **kept}

    def keep(self, value: object, place: int | None) -> Array:
        """A handle for `value`. A `place`, which is negative, is used again and again."""
        handle = len(self.objects) + 1 if place is None else place
        self.objects[handle] = value
        return np.array(handle, np.int64)

    def shared(self, codes: Array, tensor: Tensor) -> Tensor:
        """The one object for a tensor of the trace that has these codes. It is `tensor`, if there is none yet."""
        known = codes.ravel().tolist()
        found = next((self._tensors[code] for code in known if code in self._tensors), tensor)
        self._tensors.update((code, found) for code in known if code != NEW)
        return self.record.as_kept(found)

    def find(self, handle: Array) -> Any:
        """None for the handle that a path which made no object gives."""
        return self.objects.get(int(handle))

    @cached_property
    def traced(self) -> dict[int, object]:
        return {id(value): value for value in self._traced()}

    @cached_property
    def traced_arrays(self) -> list[Array]:
        return [value for value in self.traced.values() if isinstance(value, np.ndarray)]

    @cached_property
    def traced_tensors(self) -> list[Tensor]:
        return [value for value in self.traced.values() if isinstance(value, Tensor)]


def log_of(ticket: Array) -> Log:
    return _logs[int(ticket)]
