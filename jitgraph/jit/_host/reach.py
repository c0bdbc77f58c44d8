"""What Python that runs in a callback can reach. The trace's writes take effect only after the call, and what it read
was read before, so the two must keep clear of each other."""

from __future__ import annotations

import ast
import gc
import types
from collections.abc import Hashable, Iterable, Iterator

from jitgraph.ir.graph import Region, Value
from jitgraph.jit._errors import Line, Refusal
from jitgraph.jit._rewrite.source import Unconvertible, find_definition, nested_codes
from jitgraph.jit._trace.journal import Slot
from jitgraph.jit._trace.registry import ATOMS, MUTABLE_CONTAINERS, has_python_state, is_library, is_traced, is_writer
from jitgraph.jit._trace.state import Trace

_MAX_REACHED = 50_000
_OPAQUE = (Value, Region, type, types.ModuleType, types.FrameType, types.CodeType)


def is_users(function: object) -> bool:
    return type(function) is types.FunctionType and is_traced(function) and not is_library(function)


def _names(function: types.FunctionType) -> set[str]:
    return {name for code in nested_codes(function.__code__) for name in code.co_names}


def _namespaces(function: types.FunctionType) -> list[dict[str, object]]:
    """Its globals, and those of the modules that it names."""
    named = (function.__globals__.get(name) for name in _names(function))
    return [function.__globals__, *(vars(module) for module in named if isinstance(module, types.ModuleType))]


def variables_of(function: types.FunctionType) -> list[tuple[str, object]]:
    """The globals that it may read, its own and those of the modules that it names."""
    return [
        (name, scope[name]) for scope in _namespaces(function) for name in sorted(_names(function)) if name in scope
    ]


def reachable(roots: Iterable[object]) -> dict[int, object]:
    found: dict[int, object] = {}
    pending = list(roots)
    while pending and len(found) < _MAX_REACHED:
        value = pending.pop()
        if type(value) in ATOMS or id(value) in found or isinstance(value, _OPAQUE):
            continue
        found[id(value)] = value
        if isinstance(value, types.GeneratorType):
            continue
        if type(value) is not types.FunctionType:
            pending += gc.get_referents(value)
            if has_python_state(type(value)) and type(value).__dictoffset__:
                pending.append(object.__getattribute__(value, "__dict__"))
        elif is_users(value):
            pending += [value.__closure__, value.__defaults__, value.__kwdefaults__]
            pending += [item for _, item in variables_of(value)]
    return found


def pending_write(trace: Trace, root: object) -> Slot | None:
    """A write of the trace that Python would expect to see by way of `root`."""
    written = [slot for slot in trace.journal.all_written() if trace.outside.source(slot.owner)]
    if not written:
        return None
    reached = reachable([root])
    functions = [value for value in reached.values() if isinstance(value, types.FunctionType) and is_users(value)]
    variables: set[Hashable] = {(id(scope), name) for f in functions for scope in _namespaces(f) for name in _names(f)}
    return next((slot for slot in written if id(slot.owner) in reached or slot.key in variables), None)


def check_lent_code(trace: Trace) -> None:
    """Refuse if a function that a callback may run changes something that the trace has used."""
    for root, line in trace.callbacks.lent:
        reached = reachable([root])
        for function in reached.values():
            if isinstance(function, types.FunctionType) and is_users(function):
                _check_function(trace, function, reached.values(), line)


def _check_function(trace: Trace, function: types.FunctionType, reached: Iterable[object], line: Line) -> None:
    code, outside = function.__code__, trace.outside
    try:
        definition = find_definition(code, function.__globals__, verify=False)
    except Unconvertible as problem:
        raise Refusal(f"`{function.__qualname__}` is given to a call to Python, and {problem}", line=line) from None
    cells = dict(zip(code.co_freevars, function.__closure__ or ()))
    for name, is_rebound in _changed_names(definition):
        roots: list[object] = []
        if name in cells:
            is_shared = not outside.source(function) and not outside.source(cells[name])
            clashes, roots = is_shared or (is_rebound and outside.source(cells[name])), [cells[name]]
        elif name in code.co_varnames[:1] and code.co_qualname != code.co_name and name == "self":
            clashes, roots = False, list(reached)
        elif name in code.co_varnames or name in code.co_cellvars:
            continue
        else:
            clashes = is_rebound and trace.containers.was_looked_up(function.__globals__, name)
            roots = [function.__globals__.get(name)]
        changed = () if is_rebound else reachable(roots).values()
        if clashes or any(_is_traced_state(trace, value) for value in changed):
            reason = (
                f"`{function.__qualname__}` runs in a call to Python and changes `{name}`, which compiled code uses"
            )
            raise Refusal(reason, line=line)


def _is_traced_state(trace: Trace, value: object) -> bool:
    is_mutable = isinstance(value, MUTABLE_CONTAINERS) or has_python_state(type(value)) or is_library(type(value))
    return is_mutable and id(value) in trace.outside.known and id(value) not in trace.outside.hosted


def _changed_names(definition: ast.FunctionDef) -> Iterator[tuple[str, bool]]:
    """The variables that it assigns though they are not its own, and those through which it changes an object."""
    for node in ast.walk(definition):
        match node:
            case ast.Global(names) | ast.Nonlocal(names):
                yield from ((name, True) for name in names)
                continue
            case ast.Attribute(owner, ctx=ast.Store() | ast.Del()) | ast.Subscript(owner, ctx=ast.Store() | ast.Del()):
                pass
            case ast.Call(ast.Attribute(owner, method)) if is_writer(method):
                pass
            case _:
                continue
        while isinstance(owner, ast.Attribute | ast.Subscript):
            owner = owner.value
        if isinstance(owner, ast.Name):
            yield owner.id, False
