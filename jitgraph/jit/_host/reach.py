"""What Python that runs in a callback can reach. The trace's writes take effect only after the call, and what it read
was read before, so the two must keep clear of each other."""

from __future__ import annotations

import gc
import types
from collections.abc import Hashable, Iterable, Iterator

from jitgraph.ir.graph import Region, Value
from jitgraph.jit._rewrite.source import nested_codes
from jitgraph.jit._trace.effects import is_writer
from jitgraph.jit._trace.journal import Slot
from jitgraph.jit._trace.registry import (
    ATOMS,
    MUTABLE_CONTAINERS,
    has_python_state,
    is_frozen,
    is_library,
    is_traced,
    is_traced_class,
)
from jitgraph.jit._trace.state import Trace

_MAX_REACHED = 50_000
_OPAQUE = (Value, Region, types.ModuleType, types.FrameType, types.CodeType)
_MAKERS = ("__init__", "__new__", "__post_init__", "__init_subclass__", "__setstate__")


def is_users(function: object) -> bool:
    return type(function) is types.FunctionType and is_traced(function) and not is_library(function)


def is_bound_writer(value: object) -> bool:
    """Whether it is like `history.append`."""
    if not isinstance(value, types.BuiltinMethodType | types.MethodWrapperType):
        return False
    return isinstance(value.__self__, MUTABLE_CONTAINERS) and is_writer(value.__name__)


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


def _members(kind: type) -> Iterator[tuple[str, object]]:
    """The data and the methods that the user has given a class."""
    for name, member in vars(kind).items():
        member = member.fget if isinstance(member, property) else member
        member = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if name not in _MAKERS and (is_users(member) or not name.endswith("__")):
            yield name, member


def is_users_class(kind: type) -> bool:
    return not is_frozen(kind) and not is_library(kind) and is_traced_class(kind)


def reachable(roots: Iterable[object]) -> dict[int, object]:
    """Of a class's members, those count that Python or a library may use, or that a reached function names."""
    found: dict[int, object] = {}
    pending, names = list(roots), set[str]()
    unnamed: dict[str, list[object]] = {}
    while pending and len(found) < _MAX_REACHED:
        value = pending.pop()
        kind = type(value)
        if kind in ATOMS or id(value) in found or issubclass(kind, _OPAQUE):
            continue
        if isinstance(value, type) and not is_users_class(value):
            continue
        found[id(value)] = value
        if isinstance(value, type):
            pending += value.__bases__
            for name, member in _members(value):
                is_used = name in names or name.endswith("__") or not has_python_state(value)
                (pending if is_used else unnamed.setdefault(name, [])).append(member)
        elif isinstance(value, types.FunctionType):
            if is_users(value):
                variables = [item for _, item in variables_of(value)] + gc.get_referents(*value.__closure__ or ())
                calls_a_layer = any(callable(item) and has_python_state(type(item)) for item in variables)
                names |= (used := _names(value) | ({"forward"} if calls_a_layer else set()))
                pending += [value.__closure__, value.__defaults__, value.__kwdefaults__, *variables]
                pending += [member for name in used for member in unnamed.pop(name, ())]
        elif getattr(kind, "_inlined_when_traced", False):  # a compiled function, whose programs are beside the point
            pending.append(vars(value)["__wrapped__"])
        elif kind is not types.GeneratorType:
            pending += [kind, *gc.get_referents(value)]
            if has_python_state(kind) and kind.__dictoffset__:
                pending.append(object.__getattribute__(value, "__dict__"))
    return found


def functions_among(reached: Iterable[object]) -> list[types.FunctionType]:
    return [value for value in reached if type(value) is types.FunctionType and is_users(value)]


def pending_write(trace: Trace, root: object) -> Slot | None:
    """A write of the trace that Python would expect to see by way of `root`."""
    written = [slot for slot in trace.journal.all_written() if trace.outside.source(slot.owner)]
    if not written:
        return None
    reached = reachable([root])
    functions = functions_among(reached.values())
    variables: set[Hashable] = {(id(scope), name) for f in functions for scope in _namespaces(f) for name in _names(f)}
    return next((slot for slot in written if id(slot.owner) in reached or slot.key in variables), None)
