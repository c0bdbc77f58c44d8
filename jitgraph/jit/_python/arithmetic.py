"""Unary and binary operators, comparisons and augmented assignment."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Size, Tensor
from jitgraph.jit._control.branch import holds, split
from jitgraph.jit._python import calls, prelude, scalars, sequences, text
from jitgraph.jit._python.attributes import attribute, special
from jitgraph.jit._python.conditions import and_, negated, truth
from jitgraph.jit._python.iteration import iterate
from jitgraph.jit._python.using import ATOMS, foreign, hashable, require_mutable, use
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.policy import has_python_state, is_library
from jitgraph.jit._trace.slots import KeySlot, ListSlot, entries
from jitgraph.jit._trace.stand_ins import Either, Text
from jitgraph.jit._trace.state import current

_SYMBOLS = dict(
    zip(
        "add sub mul matmul truediv floordiv mod pow lshift rshift or xor and eq ne lt le gt ge".split(),
        "+ - * @ / // % ** << >> | ^ & == != < <= > >=".split(),
    )
)
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_PLAIN = ATOMS | {Tensor}


def binary(name: str, left: Any, right: Any) -> Any:
    """`name` is that of the special method without its underscores, or one of is, is not, in and not in."""
    if name in ("is not", "not in"):
        return negated(binary("is" if name == "is not" else "in", left, right))
    if name == "is":
        return _identical(left, right)
    if name != "in" and type(left) in _PLAIN and type(right) in _PLAIN and type(left) is not str:
        return getattr(operator, f"__{name}__")(left, right)
    if type(left) is Either:
        return split(left, lambda option: binary(name, option, right))
    if type(right) is Either:
        return split(right, lambda option: binary(name, left, option))
    if name == "in":
        return _contains(right, left)
    base = name if name in _SYMBOLS else name[1:]
    if name in ("eq", "ne") and type(left) is type(right) and _compares_fields(type(left)):
        names = [field.name for field in dataclasses.fields(left) if field.compare]
        return binary(name, *(tuple(attribute(side, field) for field in names) for side in (left, right)))
    mirrored = _MIRRORED.get(base, f"r{base}")
    for owner, method, other in ((left, name, right), (left, base, right), (right, mirrored, left)):
        if (override := special(owner, f"__{method}__")) and (result := override(other)) is not NotImplemented:
            return result
    if name == "ne" and (special(left, "__eq__") or special(right, "__eq__")):
        return negated(truth(binary("eq", left, right)))
    return _builtin_operator(name, base, left, right)


def _compares_fields(kind: Any) -> bool:
    """Whether its `==` is the one that `dataclass` generates, which has no source."""
    code = getattr(kind.__eq__, "__code__", None)
    generated = code is not None and code.co_filename == "<string>" and kind.__ne__ is object.__ne__
    return generated and "__eq__" in vars(kind) and "__dataclass_fields__" in vars(kind)


def _builtin_operator(name: str, base: str, left: Any, right: Any) -> Any:
    function, trace = getattr(operator, f"__{name}__"), current()
    kinds: tuple[Any, Any] = type(left), type(right)
    if (
        Scalar in kinds
        and (result := trace.numbers.compute(f"({{}} {_SYMBOLS[base]} {{}})", function, left, right)) is not None
    ):
        return result
    if Text in kinds or (kinds[0] is str and base == "mod"):
        return text.combine(function, left, right)
    if Size in kinds and name == "add":
        return objects.born(function(*(Size(use(x)) if type(x) is Size else use(x) for x in (left, right))))
    if isinstance(left, list | tuple) and base in ("add", "mul") and not isinstance(right, Tensor | np.ndarray):
        return _sequence_operator(name, left, right)
    if isinstance(right, list | tuple) and base == "mul" and kinds[0] in (int, Scalar):
        return _sequence_operator("mul", right, left)
    if base in ("eq", "ne"):
        families = (list | tuple,) if Size in kinds else (list, tuple)
        if any(isinstance(left, family) and isinstance(right, family) for family in families):
            equal = calls.callee(prelude.sequences_equal)(left, right)
            return equal if base == "eq" else negated(equal)
        if any(has_python_state(kind) and kind.__eq__ is object.__eq__ for kind in kinds) or any(
            map(callable, (left, right))
        ):
            return function(hashable(left), hashable(right))
    if isinstance(left, dict) and isinstance(right, dict) and base == "or":
        target = left if name == "ior" else objects.born(entries(left))
        for key, item in entries(right).items():
            KeySlot(target, key).write(item)
        return target
    if name != base and isinstance(left, np.ndarray | set):
        require_mutable(left, f"`{_SYMBOLS[base]}=`")
    if any(map(is_library, kinds)) and not (Scalar in kinds and {str, np.ndarray} & set(kinds)):
        result = function(trace.tensors.operand(left, use), trace.tensors.operand(right, use))
        if isinstance(result, Scalar) and result.kind is int and result.dim is None:
            scalars.check_overflow(base, left, right)
        return result
    what = _SYMBOLS[base]
    result = function(foreign(left, what), foreign(right, what))
    return result if result is left else objects.born(result)


def _sequence_operator(name: str, left: Any, right: Any) -> Any:
    if name == "iadd" and isinstance(left, list):
        ListSlot(left).extend(sequences.items_of(right) if isinstance(right, list) else list(iterate(right)))
        return left
    items = sequences.items_of(left)
    if name.endswith("add"):
        if not isinstance(right, list if isinstance(left, list) else tuple):
            return left + right  # raises
        items += sequences.items_of(right)
    else:
        items *= foreign(right, "*")
    if name == "imul" and isinstance(left, list):
        with sequences.editing(left) as content:
            content[:] = items
        return left
    return objects.born(items) if isinstance(left, list) else tuple(items)


def _identical(left: Any, right: Any) -> Any:
    if type(right) is Either:
        left, right = right, left
    if type(left) is Either:
        if right is None:
            return (flag := holds(left, None)) is not None and Scalar(flag)
        return split(left, lambda option: _identical(option, right))
    trace = current()
    for flag, other in ((left, right), (right, left)):
        if isinstance(flag, Scalar) and type(other) is bool:
            return flag.kind is bool and (flag if other else negated(flag))
    if left is not right and type(left) is type(right) and type(left) not in ATOMS:
        trace.aliases.comparing(left, right)
        sources = trace.outside.source(left), trace.outside.source(right)
        if sources[0] and sources[1]:
            trace.guards.require(f"{sources[0]} is not {sources[1]}", sources[0], f"not `{sources[1].label}`", "")
    return left is right


def _contains(container: Any, item: Any) -> Any:
    if override := special(container, "__contains__"):
        return truth(override(item))
    return plain_contains(container, item)


def plain_contains(container: Any, item: Any) -> Any:
    if isinstance(container, dict):
        slot = KeySlot(container, hashable(item))
        if type(slot.peek()) is Either:
            return split(slot.peek(), lambda option: option is not UNBOUND)
        return slot.is_present()
    if isinstance(container, set | frozenset | str | bytes) or (type(container) is range and type(item) is int):
        return hashable(item) in use(container)
    return calls.callee(prelude.contains)(container, item)


def unary(name: str, operand: Any) -> Any:
    if name == "not":
        return negated(truth(operand))
    if type(operand) is Either:
        return split(operand, lambda option: unary(name, option))
    if override := special(operand, f"__{name}__"):
        return override()
    function = getattr(operator, name)
    if isinstance(operand, Scalar):
        numbers = current().numbers
        if (result := numbers.compute(f"{numbers.guards.constant(function)}({{}})", function, operand)) is not None:
            return result
    return function(use(operand))


def compare(left: Any, names: tuple[str, ...], *operands: Callable[[], Any]) -> Any:
    """A chained comparison."""
    right = operands[0]()
    result = binary(names[0], left, right)
    return and_(result, lambda: compare(right, names[1:], *operands[1:])) if names[1:] else result


def update(place: Any, key: Any) -> Callable[[str, Any], None]:
    """`place[key] op= value`. The old value is read before the operand is evaluated, as in Python."""
    old = place[key]

    def finish(name: str, operand: Any) -> None:
        new = binary(name, old, operand)
        place[key] = new

    return finish
