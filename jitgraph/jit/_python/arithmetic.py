"""Unary and binary operators, comparisons and augmented assignment."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import functools
import operator
import os
import re
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from jitgraph._core.arithmetic import is_operand
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Size, Tensor
from jitgraph.jit._control.branch import defined, defined_or, holds, split
from jitgraph.jit._errors import refuse, user_line
from jitgraph.jit._host.callbacks import call_back, require_plain_key
from jitgraph.jit._host.observing import settle
from jitgraph.jit._python import iteration, prelude, scalars, sequences, text
from jitgraph.jit._python.attributes import attribute
from jitgraph.jit._python.classes import class_member, has_source, special
from jitgraph.jit._python.conditions import and_, negated, truth
from jitgraph.jit._python.dicts import is_run_time_key, slot_for
from jitgraph.jit._python.foreign import foreign_call, traps_float_errors
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import constant, hashable, is_hosted, operand, private, use
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.guards import Same
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.registry import ATOMS, MUTABLE_CONTAINERS, Kind, has_python_state, is_library, kind_of, models
from jitgraph.jit._trace.slots import KeySlot, entries
from jitgraph.jit._trace.sources import OPERATOR_SYMBOLS, Known
from jitgraph.jit._trace.speculation import Guess
from jitgraph.jit._trace.stand_ins import Either, Host, Text
from jitgraph.jit._trace.state import current

_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def binary(name: str, left: Any, right: Any) -> Any:
    """`name` is that of the special method without its underscores, or one of is, is not, in and not in."""
    if name in ("is not", "not in"):
        return negated(binary("is" if name == "is not" else "in", left, right))
    if name == "is":
        return _identical(left, right)
    if name != "in" and type(left) in ATOMS and type(right) in ATOMS and type(left) is not str:
        return getattr(operator, f"__{name}__")(left, right)
    if type(left) is Either:
        return split(left, lambda option: binary(name, option, right))
    if type(right) is Either:
        return split(right, lambda option: binary(name, left, option))
    if name == "in":
        return _contains(right, left)
    if Host in (type(left), type(right)) and (isinstance(left, Tensor) or isinstance(right, Tensor)):
        left, right, is_copy = *(settle(x) if type(x) is Host else x for x in (left, right)), type(left) is Host
        if is_copy and name == "iadd" and list in map(type, left.options if type(left) is Either else [left]):
            refuse("`+=` adds a tensor's rows to a list that a call to Python gives", "Use `+` and a list")
        return binary(name, left, right)
    base = name if getattr(operator, f"__{name}__") in OPERATOR_SYMBOLS else name[1:]
    if name in _MIRRORED and type(left) is type(right) and (base_class := _compared_as(type(left), name)):
        names = [field.name for field in dataclasses.fields(base_class) if field.compare]
        return binary(name, *(tuple(attribute(side, field) for field in names) for side in (left, right)))
    mirrored = _MIRRORED.get(base, f"r{base}")
    attempts = [(left, method, right) for method in dict.fromkeys((name, base))]
    is_subclass = type(right) is not type(left) and isinstance(right, type(left))
    if (type(right) is not type(left) or base in _MIRRORED) and (is_subclass or not _takes_as_data(left, right)):
        attempts.insert(len(attempts) - is_subclass, (right, mirrored, left))
    for owner, method, other in attempts:
        if (override := special(owner, f"__{method}__")) and (result := override(other)) is not NotImplemented:
            return result
    if name == "ne" and (special(left, "__eq__") or special(right, "__eq__")):
        return negated(truth(binary("eq", left, right)))
    return private(_builtin_operator(name, base, left, right))


def _takes_as_data(left: Any, right: Any) -> bool:
    """Whether the built-in operator of `left` takes `right`, whose reflected method Python then never calls."""
    if isinstance(left, Tensor):
        return is_operand(right)
    if hasattr(type(right), "__array_ufunc__") or hasattr(type(right), "__array_priority__"):
        return False
    return left.ndim > 0 if type(left) is np.ndarray else _is_numpy_number(left) and isinstance(right, list | tuple)


def _compared_as(kind: Any, name: str) -> Any:
    """The class for which `dataclass` has generated this comparison, which then has no source; else None."""
    name = "__eq__" if name == "ne" and kind.__ne__ is object.__ne__ else f"__{name}__"
    base = next(base for base in kind.__mro__ if name in vars(base))
    is_function = "__dataclass_fields__" in vars(base) and type(vars(base)[name]) is types.FunctionType
    return base if is_function and not has_source(class_member(kind, name)) else None


def _builtin_operator(name: str, base: str, left: Any, right: Any) -> Any:
    function, trace = getattr(operator, f"__{name}__"), current()
    kinds: tuple[Any, Any] = type(left), type(right)
    is_number = isinstance(left, Scalar) or isinstance(right, Scalar)
    if is_number and traps_float_errors() and any(map(_is_numpy_number, (left, right))) and Tensor not in kinds:
        return call_back(function, [left, right])
    if is_number and (result := trace.numbers.compute(getattr(operator, f"__{base}__"), left, right)) is not None:
        return result
    if kinds[0] is str and base == "mod" and isinstance(right, collections.defaultdict):
        for key in re.findall(r"%\((.*?)\)", left.replace("%%", "")):  # a look-up may add the key
            callee(operator.getitem)(right, key)
    if (kinds[0] in (str, Text) and base == "mod") or (Text in kinds and base == "add" and {str, Text} >= set(kinds)):
        return text.combine(getattr(operator, base), left, right)
    if is_hosted(left) or is_hosted(right):
        return foreign_call(function, left, right)
    if Size in kinds and name == "add":
        return objects.born(function(*(Size(use(x)) if type(x) is Size else use(x) for x in (left, right))))
    if (
        isinstance(left, list | tuple)
        and base in ("add", "mul")
        and not isinstance(right, Tensor | np.ndarray | np.floating)
    ):
        return _sequence_operator(name, left, right)
    if isinstance(right, list | tuple) and base == "mul" and kinds[0] in (int, Scalar):
        return _sequence_operator("mul", right, left)
    if base in ("eq", "ne") and not is_number and (equal := _equal_objects(left, right)) is not None:
        return equal if base == "eq" else negated(equal)
    if isinstance(left, dict) and isinstance(right, dict) and base == "or":
        target = left if name == "ior" else _empty_union(left, right)
        setter = isinstance(target, collections.OrderedDict) and special(target, "__setitem__")
        for side in [right] if target is left else [left, right]:
            for key, item in (iteration.mapping if iteration.has_own_look_up(side) else entries)(side).items():
                if setter:
                    setter(key, defined(item))
                else:
                    slot = KeySlot(target, key)
                    slot.write(defined_or(item, slot.read))
        return target
    if isinstance(left, np.ndarray) and name != base or not any(map(is_library, kinds)):
        return foreign_call(function, left, right)
    if not is_number or isinstance(left, Tensor) or isinstance(right, Tensor):
        return function(operand(left), operand(right))
    return _on_numbers(function, base, left, right)


def _is_numpy_number(value: object) -> bool:
    return bool(value.numpy_type) if isinstance(value, Scalar) else isinstance(value, np.generic)


def _equal_objects(left: Any, right: Any) -> Any:
    """`==` on containers, and on objects that are equal only to themselves; else None."""
    sides = left, right
    families = (list | tuple,) if Size in map(type, sides) else (list, tuple)
    if any(isinstance(left, family) and isinstance(right, family) for family in families):
        return callee(prelude.sequences_equal)(*map(iteration.stored, sides))
    if isinstance(left, dict) and isinstance(right, dict) and not isinstance(left, collections.OrderedDict):
        return callee(prelude.mappings_equal)(left, right)
    by_identity = any(callable(x) or (has_python_state(type(x)) and x.__class__.__eq__ is object.__eq__) for x in sides)
    if not by_identity or any(isinstance(side, Tensor) for side in sides):
        return None
    return operator.eq(*(hashable(side) if isinstance(side, Hashable) else side for side in sides))


def _empty_union(left: dict[Any, Any], right: dict[Any, Any]) -> Any:
    for side in (left, right):
        if isinstance(side, collections.defaultdict):
            return callee(type(side))(attribute(side, "default_factory"))
        if isinstance(side, collections.OrderedDict):
            return callee(type(side))()
    return objects.born({})


def _on_numbers(function: Callable[[Any, Any], Any], name: str, left: Any, right: Any) -> Any:
    """One operand is a staged number, and the other is no tensor."""
    if not all(isinstance(side, int | float | Scalar | np.integer | np.floating | np.bool_) for side in (left, right)):
        is_plain = name in ("eq", "ne") and any(side is None or type(side) is str for side in (left, right))
        return name == "ne" if is_plain else foreign_call(function, left, right)
    if scalars.may_leave_the_machine(name, left, right):
        if not current().speculation.assume(Guess.MACHINE_NUMBER, user_line()):
            return foreign_call(function, left, right)
    if name in _MIRRORED:
        if any(type(side) is int and abs(side) > sys.float_info.max for side in (left, right)):
            return foreign_call(function, left, right)
        scalars.check_comparison(left, right)
    result = function(left, right)
    if isinstance(result, Scalar) and result.kind is int and result.dim is None and not result.numpy_type:
        scalars.check_overflow(name, left, right)
    return result


def _sequence_operator(name: str, left: Any, right: Any) -> Any:
    if name == "iadd" and isinstance(left, list):
        sequences.extend(left, right)
        return left
    items = sequences.items_of(left)
    if name.endswith("add"):
        if not isinstance(right, list if isinstance(left, list) else tuple):
            return left + right  # raises
        items += sequences.items_of(right)
    else:
        items *= constant(right)
    if name == "imul" and isinstance(left, list):
        with sequences.editing(left) as content:
            content[:] = items
        return left
    return objects.born(items) if isinstance(left, list) else tuple(items)


def _identical(left: Any, right: Any, is_shortcut: bool = False) -> Any:
    """With `is_shortcut` a comparison follows, so the answer does not matter for equal numbers and strings."""
    if type(right) is Either:
        left, right = right, left
    if type(left) is Either:
        if right is None and not any(type(x) is Host and x.kind is None for x in left.options):  # those may be None
            return (flag := holds(left, None)) is not None and Scalar(flag)
        return split(left, lambda option: _identical(option, right, is_shortcut))
    trace = current()
    if is_hosted(left) or is_hosted(right):
        return _hosted_identical(left, right, is_shortcut)
    for flag, other in ((left, right), (right, left)):
        if isinstance(flag, Scalar) and type(other) is bool:
            return flag.kind is bool and not flag.numpy_type and (flag if other else negated(flag))
    if isinstance(left, Scalar) or isinstance(right, Scalar):
        return left is right or (not is_shortcut and scalars.identical(left, right))
    if not is_shortcut and type(left) is type(right) and kind_of(type(left)) is Kind.VALUE and _has_twins(left):
        if not type(left).__dictoffset__ and repr(left) == repr(right):
            return trace.outside.are_one_value(left, right)
    if isinstance(left, tuple) and isinstance(right, tuple):
        if left is not right:
            trace.aliases.comparing(left, right)
        return trace.outside.are_one_tuple(left, right)
    if left is not right and type(left) is type(right) and type(left) not in ATOMS:
        trace.aliases.comparing(left, right)
        sources = trace.outside.source(left), trace.outside.source(right)
        if sources[0] and sources[1]:
            trace.guards.require(Same(sources[0], f"not `{sources[1].label}`", sources[1], False))
    return left is right


models(prelude.is_one, takes_staged=True)(functools.partial(_identical, is_shortcut=True))


def _has_twins(value: object) -> bool:
    """Whether another object may have the same value."""
    return not (value is None or type(value) is bool or (type(value) is int and value in scalars.SHARED_INTS))


def _hosted_identical(left: Any, right: Any, is_shortcut: bool) -> Any:
    if left is right:
        return True
    sides = [
        side.place.example if type(side) is Host and isinstance(side.place, Known) else side for side in (left, right)
    ]
    if Host not in map(type, sides):
        return Text not in map(type, sides) and _identical(*sides)
    trace, (host, other) = current(), (left, right) if type(left) is Host else (right, left)
    if (isinstance(other, tuple) and not is_shortcut) or id(other) in trace.tensors.shared:
        if _may_be(host, tuple if isinstance(other, tuple) else Tensor):
            refuse("`is` compares the result of a call to Python with a tuple or tensor, of which that may be a copy")
    # Each callback gets its own copy of an array that the trace has made.
    for array in [item for item, *_ in trace.callbacks.held] if type(other) is Host else [other]:
        if isinstance(array, np.ndarray) and not trace.outside.source(array) and _may_be(host, np.ndarray):
            trace.containers.hand_over(array, "`is` compares an array with the result of a call to Python")
    if isinstance(other, np.ndarray):
        return call_back(operator.is_, [left, right], gives=bool)
    # The call stops if Python gives one of these that compiled code also works on.
    if isinstance(other, (Tensor, Text, tuple, *MUTABLE_CONTAINERS)) or has_python_state(type(other)):
        return False
    return call_back(operator.is_, [left, right], gives=bool)


def _may_be(host: Host, kind: type) -> bool:
    return settle(host, exactly=True, convert=lambda value: isinstance(value, kind)) is not False


def _contains(container: Any, item: Any) -> Any:
    if override := special(container, "__contains__"):
        return truth(override(item))
    if is_hosted(container):
        require_plain_key(item)
        return call_back(operator.contains, [container, item], gives=bool)
    return plain_contains(container, item)


def plain_contains(container: Any, item: Any) -> Any:
    if container is os.environ:
        return truth(foreign_call(container.__contains__, item))
    if isinstance(container, str | bytes | np.ndarray) or (type(container) is range and type(item) is int):
        return truth(foreign_call(operator.contains, container, item))
    if isinstance(container, argparse.Namespace):
        container = objects.namespace(container)
    if is_run_time_key(item):
        return callee(prelude.contains)(container, item)
    if (held := current().containers.views.get(id(container))) and held.name == "keys":
        container = held.owner
    if isinstance(container, dict):
        slot = slot_for(container, item)
        if type(slot.peek()) is Either:
            return split(slot.peek(), lambda option: option is not UNBOUND)
        return slot.is_present()
    if isinstance(container, set | frozenset):
        return hashable(item) in hashable(container)
    return callee(prelude.contains)(iteration.stored(container), item)


def unary(name: str, value: Any) -> Any:
    if name == "not":
        return negated(truth(value))
    if type(value) is Either:
        return split(value, lambda option: unary(name, option))
    if override := special(value, f"__{name}__"):
        return override()
    function = getattr(operator, name)
    if isinstance(value, Scalar) and (result := current().numbers.compute(function, value)) is not None:
        return result
    is_modelled = type(value) in ATOMS or (is_library(type(value)) and not is_hosted(value))
    return function(value) if is_modelled else foreign_call(function, value)


def compare(left: Any, names: tuple[str, ...], *operands: Callable[[], Any]) -> Any:
    """A chained comparison."""
    right = operands[0]()
    result = binary(names[0], left, right)
    return and_(result, lambda: compare(right, names[1:], *operands[1:])) if names[1:] else result


def update(place: Any, key: Any) -> Callable[[str, Any], None]:
    """`place[key] op= value`. The old value is read before the operand is evaluated, as in Python."""
    old = place[key]

    def finish(name: str, other: Any) -> None:
        new = binary(name, old, other)
        place[key] = new

    return finish
