"""Keys. Most are constants; a counter's is found by the guards; and some only a run can tell."""

from __future__ import annotations

import itertools
from typing import Any

from jitgraph._core.scalar import Scalar
from jitgraph.ir import ops
from jitgraph.ir.types import INT64
from jitgraph.jit._control.branch import defined, excluding, holds
from jitgraph.jit._python.foreign import When, found_by_guards, when_known
from jitgraph.jit._python.using import hashable
from jitgraph.jit._trace.containers import DictView
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.slots import KeySlot, entries
from jitgraph.jit._trace.stand_ins import Either, Host, Text
from jitgraph.jit._trace.state import current

_MAX_OPTIONAL_KEYS = 4


def _when(key: object) -> When:
    if type(key) is tuple:
        return max(map(_when, key), default=When.NOW)
    return when_known(key) if isinstance(key, Scalar | Text | Host) else When.NOW


def is_run_time_key(key: object) -> bool:
    return _when(key) is When.AT_RUN_TIME


def slot_for(owner: dict[Any, Any], key: Any, *, to_write: bool = False) -> KeySlot:
    trace, when = current(), _when(key)
    if when is When.AT_RUN_TIME and to_write:
        trace.containers.hand_over(owner, "a dict is changed under a key that is known only when the program runs")
    if when is When.IN_THE_GUARDS and trace.outside.source(owner) and (known := found_by_guards(key)):
        trace.containers.use_changing_key(owner, known)
        return KeySlot(owner, known.example)
    key = hashable(key)
    trace.containers.use_constant_key(owner, key)
    return KeySlot(owner, key)


def view(owner: dict[Any, Any], name: str) -> Any:
    """The `keys`, `values` or `items` of a dict. If only some paths set a key, there is one with it and one without."""
    content = entries(owner)
    optional = [key for key, item in content.items() if holds(item, UNBOUND) is not None]
    if not 0 < len(optional) <= _MAX_OPTIONAL_KEYS:
        return getattr({key: defined(item) for key, item in content.items()}, name)()
    selector, options = ops.dim_value(0), []
    for key in optional:
        selector = selector * 2 + ops.cast(holds(content[key], UNBOUND), INT64)
        content[key] = excluding(content[key], UNBOUND)
    for flags in itertools.product((False, True), repeat=len(optional)):
        absent = set(itertools.compress(optional, flags))
        options.append(getattr({key: item for key, item in content.items() if key not in absent}, name)())
    return Either(selector, tuple(options), f"the {name} of this dict")


def live_view(owner: dict[Any, Any], name: str) -> Any:
    """A `view` that follows later writes to `owner`."""
    snapshot = view(owner, name)
    if type(snapshot) is not Either:
        current().containers.views[id(snapshot)] = DictView(snapshot, owner, name)
    return snapshot
