"""The user's code that a callback may run. It is not traced, so its source is read for what it may change."""

from __future__ import annotations

import logging
import sys
import types
import warnings
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from jitgraph._core import random
from jitgraph.jit._errors import Line, Refusal, is_installed, is_standard
from jitgraph.jit._host.changes import Surroundings, changes, is_local
from jitgraph.jit._host.reach import functions_among, is_users, reachable, variables_of
from jitgraph.jit._rewrite.source import Unconvertible
from jitgraph.jit._trace.guards import Same
from jitgraph.jit._trace.registry import MUTABLE_CONTAINERS, has_python_state, is_foreign_module, is_library
from jitgraph.jit._trace.slots import get_attribute
from jitgraph.jit._trace.sources import attribute_of, fixed, item_of
from jitgraph.jit._trace.state import Trace

_DRAWS = frozenset("bernoulli dropout multinomial normal rand randint randn randperm standard_normal uniform".split())


def _own_functions(reached: Iterable[object]) -> list[types.FunctionType]:
    """Without the standard library's, and without those that `dataclass` generates."""
    files = ((function, function.__code__.co_filename) for function in functions_among(reached))
    return [function for function, file in files if not is_standard(file) and file != "<string>"]


def changes_something(root: object, *, given: object = None) -> bool:
    """Whether the code that `root` reaches may change any object; with `given`, one among those that it is given."""
    reached = reachable([root]).values()
    functions, around = _own_functions(reached), Surroundings(reached, reachable([given]).values())
    try:
        found = [(function, change) for function in functions for change in changes(function, around)]
    except Unconvertible:
        return True
    if given is not None:
        return any(is_local(function, change.name) and change.name != "self" for function, change in found)
    return any(not is_local(function, change.name) for function, change in found)


def check_lent_code(trace: Trace) -> None:
    """Refuse if a function that a callback may run changes something that the trace has used."""
    for root, line in trace.callbacks.lent:
        reached = reachable([root]).values()
        for function in _own_functions(reached):
            _check_function(trace, function, reached, line)
        _guard_functions(trace, reached)
    for value, before, line in trace.callbacks.held:
        if differs(value, before):
            problem = "an object that a call to Python made holds something that is changed afterwards"
            trace.containers.hand_over(value, f"{problem}\nat {line}")


def content(value: Any) -> list[object]:
    """What a container or a variable holds now."""
    if isinstance(value, types.CellType):
        return [get_attribute(value, "cell_contents")]
    if isinstance(value, np.ndarray):
        return [value.tobytes()]
    return [*dict.keys(value), *dict.values(value)] if isinstance(value, dict) else list(value)


def differs(value: object, before: list[object]) -> bool:
    """Whether the `content` of `value` is no longer `before`."""
    return not is_same(content(value), before)


def is_same(now: list[object], before: list[object]) -> bool:
    return len(now) == len(before) and all(a is b or (type(a) is bytes and a == b) for a, b in zip(now, before))


def _guard_functions(trace: Trace, reached: Iterable[object]) -> None:
    """What was checked must be what runs on later calls, though a name or an attribute may be given other code."""
    places = [(value, key) for value in reached if type(value) is dict for key in value if type(key) is str]
    for user in _own_functions(reached):
        places += [(user.__globals__, name) for name in user.__code__.co_names]
    for owner, key in places:
        if type(function := owner.get(key)) is types.FunctionType and is_users(function):
            code = attribute_of(item_of(fixed(owner), key), "__code__", key)
            trace.guards.require(Same(code, "defined otherwise", fixed(function.__code__)))


def _check_function(trace: Trace, function: types.FunctionType, reached: Collection[object], line: Line) -> None:
    what, outside = f"`{function.__qualname__}`", trace.outside
    try:
        changed = dict.fromkeys(changes(function, Surroundings(reached)))
    except Unconvertible as problem:
        raise Refusal(f"{what} is given to a call to Python, and {problem}", line=line) from None
    if outside.source(random.counter) and not _DRAWS.isdisjoint(function.__code__.co_names):
        raise Refusal(f"{what} runs in a call to Python, and may draw random tensors as compiled code does", line=line)
    if trace.names.tallies and _may_take_names(function, trace.names.tallies):
        raise Refusal(f"{what} runs in a call to Python, and may take automatic names as compiled code does", line=line)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    for name, rebinds in changed:
        if name in cells:
            clashes = _is_state(trace, cells[name]) if rebinds else _holds_state(trace, *content(cells[name]))
        elif is_local(function, name):
            clashes = any(_is_state(trace, value) for value in reached)
        elif rebinds:
            clashes = trace.containers.was_looked_up(function.__globals__, name)
        else:
            clashes = _holds_state(trace, function.__globals__.get(name))
        if clashes:
            raise Refusal(f"{what} runs in a call to Python and changes `{name}`, which compiled code uses", line=line)


def _may_take_names(function: types.FunctionType, series: Iterable[str]) -> bool:
    """Compiled code takes its own when the call ends, so their numbers would come in another order."""
    functions, words = [function], list[str]()
    for user in functions:  # it grows by the constructors that they may call
        held = [x for _, x in variables_of(user)] + [x for cell in user.__closure__ or () for x in content(cell)]
        classes = [kind for kind in held if isinstance(kind, type)]
        words += *user.__code__.co_names, *(kind.__name__ for kind in classes)
        constructors = {vars(base).get("__init__") for kind in classes for base in kind.__mro__}
        functions += _own_functions(constructors.difference(functions))
    makers = {"name" if key == "generated_tensor" else key.replace("_", "") for key in series}
    return any(word.replace("_", "").lower() in makers for word in words)


def _holds_state(trace: Trace, root: object) -> bool:
    if isinstance(root, types.ModuleType):
        return not (is_foreign_module(root) or root.__name__.startswith("jitgraph")) and _is_state(trace, vars(root))
    return any(_is_state(trace, value) for value in reachable([root]).values())


def _is_state(trace: Trace, value: object) -> bool:
    """A container that belongs to callbacks counts too: a call that starts again could not undo this change."""
    if isinstance(value, type):
        return value in trace.read_classes
    kind = type(value)
    is_mutable = issubclass(kind, (*MUTABLE_CONTAINERS, types.CellType)) or has_python_state(kind) or is_library(kind)
    return is_mutable and (id(value) in trace.outside.known or id(value) in trace.callbacks.copied)


def listeners(logger: logging.Logger | None) -> tuple[object, ...]:
    """The user's own code behind a logger, or with None behind `print` and `warnings`."""
    found: list[Any] = [sys.stdout, sys.stderr, warnings.showwarning] if logger is None else [*logger.filters]
    while logger is not None:
        for handler in logger.handlers:
            found += handler, handler.formatter, getattr(handler, "stream", None), *handler.filters
        logger = logger.parent if logger.propagate else None
    return tuple(filter(_is_users, found))


def _is_users(listener: object) -> bool:
    module = listener.__module__ if type(listener) is types.FunctionType else type(listener).__module__
    if module in ("logging", "builtins", "_io", "warnings"):
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return not (is_installed(file) or is_standard(file))
