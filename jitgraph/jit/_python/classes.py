"""Looking a name up in a class, with a guard for what is found and for each class that is passed over."""

from __future__ import annotations

import builtins
import functools
import inspect
import types
from collections.abc import Callable, Iterable
from typing import Any

from jitgraph._core.scalar import Scalar
from jitgraph.jit._errors import is_standard, refuse
from jitgraph.jit._host import lent
from jitgraph.jit._host.reach import is_users
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._trace.guards import Same
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.registry import Kind, is_frozen, is_library, is_traced, kind_of
from jitgraph.jit._trace.slots import ClassSlot
from jitgraph.jit._trace.sources import Item, attribute_of, fixed
from jitgraph.jit._trace.stand_ins import StandIn
from jitgraph.jit._trace.state import current

BUILTIN_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType)


@functools.lru_cache(maxsize=4096)
def _members(identity: int, kind: type) -> object:
    """One live view of the class's namespace, so that its guards are one source."""
    return vars(kind)


def class_member(kind: type, name: str, after: type | None = None) -> Any:
    """What the classes in `kind`'s order, or those after `after`, hold under `name`; UNBOUND if none has it."""
    trace, order = current(), kind.__mro__
    if not (is_frozen(kind) or is_library(kind) or kind in trace.own_classes):
        trace.guards.require(Same(attribute_of(fixed(kind), "__mro__"), "other classes", fixed(order)))
    for base in order[order.index(after) + 1 if after else 0 :]:
        member = vars(base).get(name, UNBOUND)
        is_settled = is_frozen(base) or base in trace.own_classes or trace.journal.was_written(ClassSlot(base, name))
        if member is not UNBOUND and is_settled:
            return member
        if type(member) is types.FunctionType and type(base) is type:  # quicker, and the same for a function
            return trace.outside.admit(member, attribute_of(fixed(base), name, f"{base.__name__}.{name}"))
        if member is not UNBOUND:
            trace.read_classes.add(base)
            return trace.outside.admit(
                member, Item(f"{base.__name__}.{name}", fixed(_members(id(base), base)), fixed(name))
            )
        if not is_settled:
            trace.guards.require_absent(base, name)
    return UNBOUND


def has_source(function: types.FunctionType) -> bool:
    """False for what `dataclass` and `namedtuple` generate."""
    return bool(getattr(inspect.unwrap(function), "__code__", function.__code__).co_filename != "<string>")


def special(value: object, name: str) -> Callable[..., Any] | None:
    """The special method `name` of `value`, traced and bound, unless it is built in, foreign or our own."""
    kind = type(value)
    if is_frozen(kind) or isinstance(value, Scalar | StandIn):
        return None
    member = class_member(kind, name)
    if type(member) is types.FunctionType:
        return functools.partial(callee(member), value) if is_traced(member) and has_source(member) else None
    if type(member) in BUILTIN_DESCRIPTORS:  # __getattr__ = dict.get
        return functools.partial(callee(member), value) if member.__name__ != name else None
    if member is UNBOUND or member is None or (is_library(kind) and kind_of(kind) is not Kind.RECORD):
        return None
    if kind_of(kind) is Kind.FOREIGN or type(member).__module__ == "builtins" and not hasattr(member, "__func__"):
        return None
    return callee(member.__get__(value, kind) if hasattr(type(member), "__get__") else member)


def defines(value: object, name: str) -> bool:
    """Whether the class of `value` has this special method."""
    member = class_member(type(value), name)
    return member is not UNBOUND and member is not None


def _written(kind: type, names: tuple[str, ...]) -> list[types.FunctionType]:
    members = (vars(base).get(name) for base in kind.__mro__ for name in names)
    functions: list[Any] = [getattr(member, "__func__", member) for member in members]
    return [function for function in functions if is_users(function) and not is_standard(function.__code__.co_filename)]


def overrides(kind: type, *names: str) -> bool:
    """Whether the user has written one of these methods for the class."""
    return bool(_written(kind, names))


def reads_beyond(kind: type, fields: Iterable[str], *names: str) -> bool:
    """Whether the user has written one of these methods, and it may read more than `fields` of its operands."""
    return any(
        code.co_freevars
        or types.CodeType in map(type, code.co_consts)
        or not {*fields, *vars(builtins).keys() - {"getattr", "hash", "repr", "str", "vars"}}.issuperset(code.co_names)
        for code in (function.__code__ for function in _written(kind, names))
    )


def base_class(base: Any) -> Any:
    """A base or the metaclass of a class that the traced code defines. Python runs their hooks by itself."""
    if isinstance(base, type):
        maker = base if issubclass(base, type) else type(base)
        if overrides(base, "__init_subclass__") or overrides(maker, "__new__", "__init__", "__prepare__"):
            refuse(f"a class is defined that runs the hooks of `{base.__name__}`", "Define it outside the function")
    return base


def class_value(value: Any) -> Any:
    """An attribute of a class that the traced code defines. Python runs its `__set_name__` by itself."""
    kind = type(value)
    if overrides(kind, "__set_name__") and lent.changes_something(kind.__set_name__):
        refuse(f"a class is defined that runs the hooks of `{kind.__name__}`", "Define it outside the function")
    return value


def new_class(kind: type) -> type:
    """Note a class that the traced code defines, whose members therefore need no guard."""
    current().own_classes.add(kind)
    return kind
