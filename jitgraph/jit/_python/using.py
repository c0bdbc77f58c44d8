"""Handing values to code that is not rewritten, and may look anywhere inside them."""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, MappingView
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.ir.types import DTYPES
from jitgraph.jit._control.branch import defined, without
from jitgraph.jit._errors import refuse
from jitgraph.jit._host import lent, reach
from jitgraph.jit._host.callbacks import hosted
from jitgraph.jit._host.observing import settle
from jitgraph.jit._python.classes import overrides, reads_beyond, special
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.context import suspended
from jitgraph.jit._trace.registry import ATOMS, MUTABLE_CONTAINERS, has_python_state, is_frozen
from jitgraph.jit._trace.slots import DequeSlot, ListSlot, entries, guard_members
from jitgraph.jit._trace.sources import computed, fixed
from jitgraph.jit._trace.stand_ins import Either, Host, Indexed, StandIn, Text
from jitgraph.jit._trace.state import current

_NEED_NO_GUARD = ATOMS | {Tensor, Scalar, type}
_CONVERSIONS = ("__array__", "__index__", "__float__", "__int__", "__len__")


def is_hosted(value: object) -> bool:
    """Whether whatever is done with `value` takes a callback."""
    return type(value) is Host or type(value) is Text


def use(value: Any, leaf: Callable[[Any], Any] | None = None, spare: Callable[[Any], bool] | None = None) -> Any:
    """`value` with the whole content of its containers guarded; a copy, if any of that is staged.

    `leaf` replaces whatever is neither a container nor a constant. Without it, the value is for one of our functions,
    which takes a tensor for an array and a staged number for a number. What `spare` holds for is left as it is.
    """
    kind = type(value)
    if kind in (ATOMS if leaf else _NEED_NO_GUARD) or (spare and spare(value)):
        return value
    if isinstance(value, tuple):
        items = [use(item, leaf, spare) for item in value]
        return value if _unchanged(items, value) else tuple.__new__(kind, items)
    if isinstance(value, list):
        items = [use(item, leaf, spare) for item in ListSlot(value).items()]
        return value if _unchanged(items, list.__iter__(value)) else items
    if isinstance(value, dict):
        content = {key: use(item, leaf, spare) for key, item in entries(value).items()}
        if all(item is dict.get(value, key) for key, item in content.items()):
            return value
        return collections.OrderedDict(content) if isinstance(value, collections.OrderedDict) else content
    if kind is collections.deque:
        items = [use(item, leaf, spare) for item in DequeSlot(value).read()]
        return value if _unchanged(items, value) else items
    if isinstance(value, MappingView) and (held := current().containers.views.get(id(value))):
        return getattr({key: use(item, leaf, spare) for key, item in entries(held.owner).items()}, held.name)()
    if kind is slice:
        return slice(use(value.start, leaf, spare), use(value.stop, leaf, spare), use(value.step, leaf, spare))
    if isinstance(value, StandIn):
        return use(_in_place_of(value, exactly=leaf is not None), leaf, spare)
    if isinstance(value, set | np.ndarray):
        return _guard_content(value, may_stage=leaf is None)
    if leaf:
        return leaf(value)
    if has_python_state(kind) and not callable(value) and any(hasattr(kind, name) for name in _CONVERSIONS):
        refuse(f"a {kind.__name__} is given to a function that reads it as an array or a number", "Convert it first")
    return value


def _in_place_of(value: StandIn, exactly: bool) -> object:
    match value:
        case Either():
            rest = without(defined(value), None, f"{value.name} is used on a path where it is None")
            return rest.explain() if type(rest) is Either else rest
        case Indexed():
            return list(value)
        case Host():
            return settle(value, exactly=exactly)
        case Text() if is_guardable_text(value):
            return value.render(*map(concrete, value.operands))
    value.explain()


def is_guardable_text(text: Text) -> bool:
    return all(isinstance(part, Scalar) and current().numbers.known(part) for part in text.operands)


def _unchanged(items: list[Any], originals: Iterable[object]) -> bool:
    return all(item is original for item, original in zip(items, originals))


def _guard_content(value: Any, may_stage: bool) -> object:
    trace = current()
    source = trace.outside.source(value)
    if source is None:
        return value
    if isinstance(value, set):
        trace.outside.note_length(value, source, len(value))
        guard_members(list(value), computed(list, source, label=source.label), "another set")
    elif value.dtype.hasobject:
        refuse(f"`{source.label}` is a NumPy array of Python objects")
    elif may_stage and value.dtype in DTYPES and trace.outside.keeps_changing(value, source):
        return trace.tensors.from_outside_array(value, source)
    else:
        trace.outside.content(value, source)
    return value


def operand(value: Any) -> Any:
    """`use`, but an array from outside is an input of the program from the first."""
    source = current().outside.source(value) if type(value) is np.ndarray and value.dtype in DTYPES else None
    return current().tensors.from_outside_array(value, source) if source else use(value)


def concrete(value: Any) -> Any:
    """A Python number in place of a staged one."""
    return current().numbers.concrete(value) if isinstance(value, Scalar) else value


def constant(value: Any) -> Any:
    """`value` with no staged number or host object in it."""
    return use(value, _as_constant)


def _as_constant(value: Any) -> Any:
    override = special(value, "__index__") if has_python_state(type(value)) else None
    return concrete(override() if override else value)


def pinned(value: Any) -> Any:
    """`value`, which the program then serves alone."""
    current().outside.pin(value)
    return concrete(value)


def hashable(key: Any) -> Any:
    """`key`, fixed for use in a dict or a set."""
    return use(key, _as_key)


def _as_key(value: Any) -> Any:
    trace, kind = current(), value.__class__
    if has_python_state(kind) and kind.__hash__ is not object.__hash__ and objects.is_record(value):
        content = objects.fields(value)
        items = use(list(content.values()), _as_key)
        if not trace.outside.source(value):  # the guards look this very object up
            objects.fill(value, list(content), items)
        if (override := special(value, "__hash__")) and not _reads_only(kind.__hash__, content):
            _guard_hook(override, hash, value)
        _guard_equality(value, content)
    elif not is_frozen(kind) and isinstance(value, str | int | float) and overrides(kind, "__hash__"):
        guard_by_running(hash, value)
        _guard_equality(value, ())
    if trace.aliases.origins_of(value):
        refuse("an object is used as a key, and which object that is depends on a tensor condition or loop")
    trace.outside.compare(value)
    return concrete(value)


def _guard_equality(key: Any, fields: Iterable[str]) -> None:
    """A dict or a set may compare `key` with any other of the same hash."""
    if not reads_beyond(type(key), fields, "__eq__") or not (override := special(key, "__eq__")):
        return
    with contextlib.suppress(TypeError):  # one that has no hash meets no other
        rivals = current().containers.rivals.setdefault(hash(key), [])
        for other in rivals or [key]:
            _guard_hook(functools.partial(override, other), operator.eq, key, other)
        if key not in rivals:
            rivals.append(key)


def _guard_hook(traced: Callable[[], Any], function: Callable[..., Any], *operands: Any) -> None:
    """A dict or a set runs a special method unseen, so it is traced here for its guards."""
    trace, changed = current(), list[object]()

    def probe() -> None:
        clock = trace.journal.clock
        result = concrete(traced())
        changed.extend(slot for slot in trace.journal.written_since(clock) if trace.outside.source(slot.owner))
        if isinstance(result, Tensor | StandIn):
            refuse("only a run can tell")

    is_traced = trace.attempt(probe, probe=True)
    method = getattr(type(operands[0]), f"__{function.__name__}__")
    if changed or (not is_traced and lent.changes_something(method)):
        refuse("the `__hash__` or `__eq__` of a key may have an effect")
    if not is_traced:
        guard_by_running(function, *operands)


def guard_by_running(function: Callable[..., Any], *operands: Any) -> None:
    """Have the guards repeat a call that runs special methods of the user's, which are not traced."""
    trace = current()
    if slot := reach.pending_write(trace, operands):
        refuse(f"a special method may read {slot.describe()}, which changes only when the compiled call has ended")
    with suspended():
        result = function(*operands)
    trace.outside.equal(result, computed(function, *(trace.outside.source(x) or fixed(x) for x in operands)))


def _reads_only(function: Any, fields: Iterable[str]) -> bool:
    code = getattr(function, "__code__", None)
    return code is None or not code.co_freevars and {*fields, "hash", "id"}.issuperset(code.co_names)


def new(value: Any) -> Any:
    """What the traced code sees of an object that it has just made."""
    return private(objects.born(value))


def private(value: Any) -> Any:
    """`value`, unless this very call made it and an earlier trace found that callbacks need it."""
    is_wanted = isinstance(value, MUTABLE_CONTAINERS) and current().containers.is_for_callbacks(value)
    return hosted(value) if is_wanted else value


def is_changeable(value: object) -> bool:
    """Whether a change that the journal cannot undo is allowed: only to something that the current region made."""
    trace = current()
    if isinstance(value, np.flatiter):
        return is_changeable(value.base)
    if isinstance(value, np.ndarray) and (trace.containers.was_born(value.base) or trace.outside.source(value.base)):
        value = value.base
    return not trace.outside.source(value) and (not trace.journal.depth or trace.journal.is_new(value))


def require_mutable(value: object, what: str) -> None:
    trace, kind = current(), type(value).__name__
    if is_changeable(value):
        return
    if source := trace.outside.source(value):
        problem = f"{what} changes `{source.label}`, a {kind} from outside the function"
    else:
        problem = f"{what} changes a {kind} under a condition or in a loop that depends on a tensor"
    trace.containers.hand_over(value, problem) if isinstance(value, MUTABLE_CONTAINERS) else refuse(problem)
