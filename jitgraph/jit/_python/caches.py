"""Calls of functions under `lru_cache`, whose cache outlives a call."""

from __future__ import annotations

import functools
import gc
import types
from collections.abc import Callable, Iterator
from typing import Any

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir import ops
from jitgraph.ir.graph import scalar
from jitgraph.ir.types import BOOL
from jitgraph.jit._control.arm import has_effects
from jitgraph.jit._errors import DeadEnd, Deopt, Refusal, Retrace, refuse, user_line
from jitgraph.jit._host import lent, reach
from jitgraph.jit._host.callbacks import call_back
from jitgraph.jit._host.observing import settle
from jitgraph.jit._python.foreign import found_by_guards
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.context import suspended
from jitgraph.jit._trace.guards import Truth
from jitgraph.jit._trace.registry import ATOMS, MUTABLE_CONTAINERS, Kind, kind_of
from jitgraph.jit._trace.sources import Computed, Known, call_label, computed, fixed
from jitgraph.jit._trace.stand_ins import StandIn
from jitgraph.jit._trace.state import current


def cached_call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The guards call a function under `lru_cache`, so that every call sees the object that its cache holds."""
    trace, operands = current(), (*args, *kwargs.values())
    found = [known for item in operands if (known := _found_key(item))]
    if len(found) < len(operands):
        return _without_cache(function, args, kwargs)
    examples, parts = [known.example for known in found], tuple(known.source for known in found)
    if slot := reach.pending_write(trace, (function.__wrapped__, examples)):
        refuse(f"a cached function may read {slot.describe()}, which changes only when the compiled call has ended")
    if trace.journal.depth and lent.changes_something(function.__wrapped__):
        refuse("a cached function that has an effect is called under a tensor condition")
    if function in trace.cleared_caches:
        refuse(
            "a cached function is called after its `cache_clear`", "Clear it before the compiled call, or at its end"
        )
    label, names = call_label(function, *parts), tuple(kwargs)
    given, named = examples[: len(args)], dict(zip(kwargs, examples[len(args) :]))
    if trace.journal.depth and not trace.sizes.are_examples and _reads_state(function.__wrapped__, *examples):
        # The guards would fill the cache before a call takes this path. So the first that does runs eagerly.
        holds = _is_cached(function, *given, **named)
        presence = Computed(label, fixed(_is_cached), (fixed(function), *parts), names)
        trace.guards.require(Truth(presence, "cached" if holds else "not cached", holds))
        if not holds:
            trace.unfilled_caches.add(function)
            ops.check(scalar(False, BOOL), Deopt, "")
            raise DeadEnd
    is_awaited = function in trace.unfilled_caches and not _is_cached(function, *given, **named)
    with suspended():
        result = function(*given, **named)
    if is_awaited:
        raise Retrace
    return trace.outside.admit(result, Computed(label, fixed(function), parts, names))


def _reads_state(*roots: object) -> bool:
    reached = reach.reachable(roots).values()
    variables = (value for function in reach.functions_among(reached) for _, value in reach.variables_of(function))
    return any(type(value) in ATOMS for value in variables) or not all(
        type(value) is tuple or kind_of(type(value)) is Kind.CONSTANT or type(value) is types.FunctionType
        for value in reached
    )


def _is_cached(function: Any, /, *args: Any, **kwargs: Any) -> bool:
    """`lru_cache` tells neither its keys nor how it makes them, so a twin makes this one."""
    twin = functools.lru_cache(None, function.cache_parameters()["typed"])(lambda *args, **kwargs: None)
    twin(*args, **kwargs)
    own, wanted = (
        [x for x in gc.get_referents(f) if type(x) is dict and x is not vars(f)][-1] for f in (function, twin)
    )
    return wanted.keys() <= own.keys()


def _key_parts(item: Any) -> dict[Any, Any] | None:
    """What a tuple holds, or a new object that is hashed by its content."""
    if isinstance(item, tuple):
        return dict(enumerate(item))
    is_by_content = objects.is_record(item) and item.__class__.__hash__ not in (object.__hash__, None)
    return objects.fields(item) if is_by_content and not current().outside.source(item) else None


def _made_key(kind: type, names: tuple[str, ...], *parts: object) -> object:
    return tuple.__new__(kind, parts) if issubclass(kind, tuple) else objects.assemble(kind, names, parts)


def _found_key(item: Any) -> Known | None:
    """The guards make an equal key, which finds what an earlier call has left in the cache."""
    if (known := found_by_guards(item)) or type(item) in current().own_classes or (parts := _key_parts(item)) is None:
        return known
    found = [known for part in parts.values() if (known := _found_key(part))]
    if len(found) < len(parts):
        return None
    make = functools.partial(_made_key, type(item), tuple(parts))
    source = computed(make, *(known.source for known in found), label=type(item).__name__)
    return Known(make(*(known.example for known in found)), source)


def _without_cache(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Trace the function itself, and refuse wherever the cache would show."""
    trace, operands = current(), (*args, *kwargs.values())
    run = functools.partial(callee(function.__wrapped__), *args, **kwargs)
    key = function, *kwargs, *((item,) if type(item) in ATOMS else id(item) for item in operands)
    is_computed, earlier = _is_computed_key(operands), trace.cached_calls.get(key)
    if earlier and has_effects(run):
        refuse("a cached function that may have an effect is called twice on a new object", "Keep its first result")
    result = _without_effects(run) if is_computed else run()
    if is_computed and not trace.sizes.are_examples:
        result = _ask_cache(result, functools.partial(call_back, function, args, kwargs))
    check = _unchanged_check(result)
    trace.cached_calls[key] = operands, check
    trace.last_checks += [check, earlier[1]] if earlier else [check] if is_computed else []
    return result


def _ask_cache(traced: Any, ask: Callable[..., Any]) -> Any:
    """The cache may hold an older result, or a changed one, so the program asks it for one like `traced`."""
    if isinstance(traced, Scalar) and not traced.numpy_type:
        return settle(ask())  # an equal key, such as 3.0 for 3, may have left a number of another type
    if not isinstance(traced, Tensor):
        return ask()
    if value_of(traced).requires_grad or current().outside.source(traced):
        refuse("a cached function gives a tensor from outside or with a gradient, for a key that only the run knows")
    return settle(ask())


def _unchanged_check(result: object) -> Callable[[], None]:
    """Later calls would find a changed result in the cache."""
    trace, line = current(), user_line()

    def content(item: object) -> list[object]:
        return [trace.tensors.peek(item)] if isinstance(item, Tensor) else lent.content(item)

    def parts(item: Any) -> Iterator[object]:
        if id(item) in seen or trace.outside.source(item):
            return
        seen.add(id(item))
        if isinstance(item, (Tensor, *MUTABLE_CONTAINERS)):
            yield item
        inner = item.values() if isinstance(item, dict) else item if isinstance(item, list | tuple) else ()
        for part in [objects.namespace(item)] if objects.is_record(item) else inner:
            yield from parts(part)

    def check() -> None:
        for item, before in held:
            if not lent.is_same(content(item), before):
                raise Refusal("the result of a cached function is changed, and the program has no cache", line=line)

    seen: set[int] = set()
    held = [(item, content(item)) for item in parts(result)]
    return check


def _is_computed_key(item: object) -> bool:
    """Whether it may equal what an earlier call has left in a cache."""
    if (parts := _key_parts(item)) is not None:
        return all(_is_computed_key(part) or found_by_guards(part) for part in parts.values())
    return isinstance(item, Scalar | StandIn)


def _without_effects(run: Callable[[], Any]) -> Any:
    """The program has no cache, so it runs the function on every call."""
    trace = current()
    clock, acts, names = trace.journal.clock, trace.callbacks.acts, len(trace.names.requests)
    result = run()
    has_acted = trace.callbacks.acts > acts or len(trace.names.requests) > names
    if has_acted or any(trace.outside.source(x.owner) for x in trace.journal.written_since(clock)):
        refuse("a cached function that has an effect is given a value that only the run knows")
    return result
