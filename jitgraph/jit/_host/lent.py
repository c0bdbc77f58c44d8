"""The user's code that a callback may run. It is not traced, so its source is read for what it may change."""

from __future__ import annotations

import ast
import logging
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jitgraph._core import random
from jitgraph.jit._errors import Line, Refusal, is_installed, is_standard
from jitgraph.jit._host.reach import functions_among, is_users, reachable
from jitgraph.jit._rewrite.source import Unconvertible, find_definition
from jitgraph.jit._trace.guards import Same
from jitgraph.jit._trace.registry import MUTABLE_CONTAINERS, has_python_state, is_library, is_writer
from jitgraph.jit._trace.slots import get_attribute
from jitgraph.jit._trace.sources import attribute_of, fixed, item_of
from jitgraph.jit._trace.state import Trace

_DRAWS = frozenset("bernoulli dropout multinomial normal rand randint randn randperm standard_normal uniform".split())
_NEW_OBJECTS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.BinOp, ast.Constant, ast.Call)


class _Change(NamedTuple):
    """An assignment to a variable that is not the function's own, or a change to an object by way of a variable."""

    name: str
    rebinds: bool = False


def _changes(function: types.FunctionType) -> Iterator[_Change]:
    nodes = list(ast.walk(find_definition(function.__code__, function.__globals__, verify=False)))
    made = {id(x) for n in nodes if isinstance(n, ast.Assign) and isinstance(n.value, _NEW_OBJECTS) for x in n.targets}
    made |= {id(node.target) for node in nodes if isinstance(node, ast.AugAssign)}
    stores = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    given = {node.arg for node in nodes if isinstance(node, ast.arg)} | {x.id for x in stores if id(x) not in made}
    fresh = {node.id for node in stores} - given
    for node in nodes:
        match node:
            case ast.Global(names) | ast.Nonlocal(names):
                yield from (_Change(name, rebinds=True) for name in names)
                continue
            case ast.Attribute(owner, ctx=ast.Store() | ast.Del()) | ast.Subscript(owner, ctx=ast.Store() | ast.Del()):
                pass
            case ast.Call(ast.Attribute(owner, method)) if is_writer(method):
                pass
            case ast.Call(ast.Name("setattr" | "delattr" | "next"), [owner, *_]) | ast.AugAssign(ast.Name() as owner):
                pass
            case _:
                continue
        while isinstance(owner, ast.Attribute | ast.Subscript | ast.Call):
            owner = owner.func if isinstance(owner, ast.Call) else owner.value
        if isinstance(owner, ast.Name) and owner.id not in fresh:
            yield _Change(owner.id)


def _own_functions(reached: Iterable[object]) -> list[types.FunctionType]:
    """Without the standard library's, and without those that `dataclass` generates."""
    files = ((function, function.__code__.co_filename) for function in functions_among(reached))
    return [function for function, file in files if not is_standard(file) and file != "<string>"]


def _is_local(function: types.FunctionType, name: str) -> bool:
    return name in function.__code__.co_varnames or name in function.__code__.co_cellvars


def changes_something(root: object, *, through_arguments: bool = False) -> bool:
    """Whether the code that `root` reaches changes any object, or else one that it may have been given."""
    try:
        return any(
            not through_arguments or (_is_local(function, change.name) and change.name != "self")
            for function in _own_functions(reachable([root]).values())
            for change in _changes(function)
        )
    except Unconvertible:
        return True


def check_lent_code(trace: Trace) -> None:
    """Refuse if a function that a callback may run changes something that the trace has used."""
    for root, line in trace.callbacks.lent:
        reached = reachable([root]).values()
        for function in _own_functions(reached):
            _check_function(trace, function, reached, line)
        _guard_functions(trace, reached)
    for value, before, line in trace.callbacks.held:
        now = content(value)
        if len(now) != len(before) or not all(a is b or (type(a) is bytes and a == b) for a, b in zip(now, before)):
            problem = "an object that a call to Python made holds something that is changed afterwards"
            trace.containers.hand_over(value, f"{problem}\nat {line}")


def content(value: Any) -> list[object]:
    """What a container or a variable holds now."""
    if isinstance(value, types.CellType):
        return [get_attribute(value, "cell_contents")]
    if isinstance(value, np.ndarray):
        return [value.tobytes()]
    return [*dict.keys(value), *dict.values(value)] if isinstance(value, dict) else list(value)


def _guard_functions(trace: Trace, reached: Iterable[object]) -> None:
    """What was checked must be what runs on later calls, though a name or an attribute may be given other code."""
    places = [(value, key) for value in reached if type(value) is dict for key in value if type(key) is str]
    for user in _own_functions(reached):
        places += [(user.__globals__, name) for name in user.__code__.co_names]
    for owner, key in places:
        if type(function := owner.get(key)) is types.FunctionType and is_users(function):
            code = attribute_of(item_of(fixed(owner), key), "__code__", key)
            trace.guards.require(Same(code, "defined otherwise", fixed(function.__code__)))


def _check_function(trace: Trace, function: types.FunctionType, reached: Iterable[object], line: Line) -> None:
    what, outside = f"`{function.__qualname__}`", trace.outside
    try:
        changes = dict.fromkeys(_changes(function))
    except Unconvertible as problem:
        raise Refusal(f"{what} is given to a call to Python, and {problem}", line=line) from None
    if outside.source(random.counter) and not _DRAWS.isdisjoint(function.__code__.co_names):
        raise Refusal(f"{what} runs in a call to Python, and may draw random tensors as compiled code does", line=line)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    for name, rebinds in changes:
        if name in cells:
            is_traces_own = not outside.source(function) and not outside.source(cells[name])
            clashes = is_traces_own or (outside.source(cells[name]) if rebinds else _holds_state(trace, cells[name]))
        elif _is_local(function, name):
            clashes = any(_is_state(trace, value) for value in reached)
        elif rebinds:
            clashes = trace.containers.was_looked_up(function.__globals__, name)
        else:
            clashes = _holds_state(trace, function.__globals__.get(name))
        if clashes:
            raise Refusal(f"{what} runs in a call to Python and changes `{name}`, which compiled code uses", line=line)


def _holds_state(trace: Trace, root: object) -> bool:
    return any(_is_state(trace, value) for value in reachable([root]).values())


def _is_state(trace: Trace, value: object) -> bool:
    """A container that belongs to callbacks counts too: a call that starts again could not undo this change."""
    kind = type(value)
    is_mutable = issubclass(kind, MUTABLE_CONTAINERS) or has_python_state(kind) or is_library(kind)
    return value in trace.read_classes if isinstance(value, type) else is_mutable and id(value) in trace.outside.known


def listeners(logger: logging.Logger | None) -> tuple[object, ...]:
    """The user's own code behind a logger, or with None behind `print`."""
    found: list[Any] = [sys.stdout] if logger is None else [*logger.filters]
    while logger is not None:
        for handler in logger.handlers:
            found += handler, handler.formatter, getattr(handler, "stream", None), *handler.filters
        logger = logger.parent if logger.propagate else None
    return tuple(filter(_is_users, found))


def _is_users(listener: object) -> bool:
    module = listener.__module__ if type(listener) is types.FunctionType else type(listener).__module__
    if module in ("logging", "builtins", "_io"):
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return not (is_installed(file) or is_standard(file))
