"""Calls of Python functions, which are rewritten and traced."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from jitgraph._core.scalar import Scalar
from jitgraph.jit._control.arm import has_effects
from jitgraph.jit._errors import Line, Refusal, refuse, user_line
from jitgraph.jit._host import lent, reach
from jitgraph.jit._python import attributes, iteration
from jitgraph.jit._python.foreign import found_by_guards
from jitgraph.jit._python.runtime import OPERATORS, callee
from jitgraph.jit._rewrite import Unconvertible, is_nested_in_rewritten, rewritten
from jitgraph.jit._rewrite.generators import CONSUMER
from jitgraph.jit._rewrite.traced import for_pushing, for_tracing
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.constructs import GeneratorCall
from jitgraph.jit._trace.context import suspended
from jitgraph.jit._trace.registry import ATOMS, is_library
from jitgraph.jit._trace.slots import entries
from jitgraph.jit._trace.sources import Computed, attribute_of, call_label, fixed, item_of
from jitgraph.jit._trace.speculation import Guess
from jitgraph.jit._trace.stand_ins import StandIn
from jitgraph.jit._trace.state import current


def python_function(function: types.FunctionType) -> Callable[..., Any]:
    try:
        result = rewritten(function, OPERATORS, for_tracing)
    except Unconvertible as problem:
        line = Line(function.__code__.co_filename, problem.line, function.__name__) if problem.line else None
        raise Refusal(f"`{function.__qualname__}` cannot be compiled: {problem}", line=line) from None
    outside = current().outside
    if not (is_library(function) or is_nested_in_rewritten(function.__code__)):
        outside.fixed(function, function.__name__)  # it was reached through a descriptor, or by our own code
    if source := outside.source(function):
        for index, (name, cell) in enumerate(zip(function.__code__.co_freevars, function.__closure__ or ())):
            if name != "__class__":
                outside.register(cell, item_of(attribute_of(source, "__closure__"), index, name))
        if function.__defaults__:
            result.__defaults__ = outside.attribute(function, source, "__defaults__")
        if function.__kwdefaults__:
            result.__kwdefaults__ = entries(outside.attribute(function, source, "__kwdefaults__"))
    if function.__code__.co_flags & inspect.CO_GENERATOR:
        return functools.partial(_start_generator, function, result)
    return result


def partial_function(function: functools.partial[Any]) -> Callable[..., Any]:
    inner, args, keywords = (attributes.attribute(function, name) for name in ("func", "args", "keywords"))
    return functools.partial(callee(inner), *args, **iteration.mapping(keywords))


def cached_call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The guards call a function under `lru_cache`, so that every call sees the object that its cache holds."""
    trace, operands = current(), (*args, *kwargs.values())
    found = [known for item in operands if (known := found_by_guards(item))]
    if len(found) < len(operands):  # an object that this call has made is in no cache
        run = functools.partial(callee(function.__wrapped__), *args, **kwargs)
        key = function, *kwargs, *((item,) if type(item) in ATOMS else id(item) for item in operands)
        if key in trace.cached_calls and has_effects(run):
            refuse("a cached function that has an effect is called twice on a new object", "Keep its first result")
        trace.cached_calls[key] = operands
        return _without_effects(run) if _is_computed_key(operands) else run()
    examples, parts = [known.example for known in found], tuple(known.source for known in found)
    if slot := reach.pending_write(trace, (function.__wrapped__, examples)):
        refuse(f"a cached function may read {slot.describe()}, which changes only when the compiled call has ended")
    if trace.journal.depth and lent.changes_something(function.__wrapped__):
        refuse("a cached function that has an effect is called under a tensor condition")
    with suspended():
        result = function(*examples[: len(args)], **dict(zip(kwargs, examples[len(args) :])))
    return trace.outside.admit(result, Computed(call_label(function, *parts), fixed(function), parts, tuple(kwargs)))


def _is_computed_key(item: object) -> bool:
    """Whether it may equal what an earlier call has left in a cache."""
    if isinstance(item, tuple):
        return all(_is_computed_key(part) or found_by_guards(part) for part in item)
    return isinstance(item, Scalar | StandIn)


def _without_effects(run: Callable[[], Any]) -> Any:
    """The program has no cache, so it runs the function on every call."""
    trace = current()
    clock, acts = trace.journal.clock, trace.callbacks.acts
    result = run()
    if trace.callbacks.acts > acts or any(trace.outside.source(x.owner) for x in trace.journal.written_since(clock)):
        refuse("a cached function that has an effect is given a value that only the run knows")
    return result


def _start_generator(original: types.FunctionType, function: types.FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    generator = objects.born(function(*args, **kwargs))
    current().iterators.generators[generator] = GeneratorCall(original, function, args, kwargs)
    return generator


class Consumer(NamedTuple):
    """The body of a loop, which is already rewritten."""

    take: Callable[[Any], Any]


def push_items(generator: Any, take: Callable[[Any], Any]) -> bool:
    """Run a generator that has not started as a function which calls `take`. Gives False if it is not run so."""
    trace = current()
    call = trace.iterators.generators.get(generator)
    if call is None or inspect.getgeneratorstate(generator) != inspect.GEN_CREATED:
        return False
    if trace.speculation.assume(Guess.PLAIN_GENERATOR, user_line()):
        return False
    try:
        function = rewritten(call.original, OPERATORS, for_pushing)
    except Unconvertible:
        return False
    function.__defaults__, function.__kwdefaults__ = call.rewritten.__defaults__, call.rewritten.__kwdefaults__
    iteration.advance(generator)
    trace.iterators.spent.append(generator)
    function(*call.args, **call.kwargs, **{CONSUMER: Consumer(take)})
    return True


def close_generators() -> None:
    """Python closes an abandoned generator when it loses it, which a trace cannot tell; so that must do nothing."""
    trace = current()
    for generator, call in list(trace.iterators.generators.items()):
        if inspect.getgeneratorstate(generator) == inspect.GEN_SUSPENDED:
            frame = generator.gi_frame  # type: ignore[attr-defined]
            line, before = Line(frame.f_code.co_filename, frame.f_lineno, call.original.__name__), _progress()
            generator.close()
            if _progress() != before:
                raise Refusal("a generator is abandoned here, and closing it has an effect", line=line)


def _progress() -> tuple[int, int]:
    return current().journal.clock, len(current().builder.nodes)
