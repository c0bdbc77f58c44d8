"""Calls of Python functions, which are rewritten and traced."""

from __future__ import annotations

import functools
import inspect
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from jitgraph.jit._errors import Line, Refusal, user_line
from jitgraph.jit._python import attributes, iteration
from jitgraph.jit._python.runtime import OPERATORS, callee
from jitgraph.jit._rewrite import Unconvertible, is_nested_in_rewritten, rewritten
from jitgraph.jit._rewrite.generators import CONSUMER
from jitgraph.jit._rewrite.traced import for_pushing, for_tracing
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.constructs import GeneratorCall
from jitgraph.jit._trace.registry import is_library
from jitgraph.jit._trace.slots import entries
from jitgraph.jit._trace.sources import attribute_of, item_of
from jitgraph.jit._trace.speculation import Guess
from jitgraph.jit._trace.state import current

TRACED: weakref.WeakSet[types.FunctionType] = weakref.WeakSet()
"""Every function that a trace has entered."""


def python_function(function: types.FunctionType) -> Callable[..., Any]:
    try:
        result = rewritten(function, OPERATORS, for_tracing)
    except Unconvertible as problem:
        line = Line(function.__code__.co_filename, problem.line, function.__name__) if problem.line else None
        raise Refusal(f"`{function.__qualname__}` cannot be compiled: {problem}", line=line) from None
    TRACED.add(function)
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
    try:
        function(*call.args, **call.kwargs, **{CONSUMER: Consumer(take)})
    except StopIteration:  # Python would not let it leave the generator
        raise Refusal("a StopIteration is raised in a generator, or in the loop over it") from None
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
