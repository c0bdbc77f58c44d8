"""Strings with tensors in them, which are made only when they are needed, and `print`."""

from __future__ import annotations

import enum
import functools
import itertools
import operator
import re
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir.graph import Value
from jitgraph.jit._control.branch import splitting
from jitgraph.jit._errors import refuse
from jitgraph.jit._host.callbacks import call_back
from jitgraph.jit._python import sequences
from jitgraph.jit._python.classes import overrides, special
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import constant, guard_by_running
from jitgraph.jit._trace.context import suspended
from jitgraph.jit._trace.effects import Effect, with_effect
from jitgraph.jit._trace.registry import Kind, kind_of, models
from jitgraph.jit._trace.slots import entries
from jitgraph.jit._trace.sources import computed
from jitgraph.jit._trace.stand_ins import DynamicList, Either, StandIn, Text
from jitgraph.jit._trace.state import current

_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"": lambda value: value, "r": repr, "s": str, "a": ascii}

_Maker = Callable[[Sequence[Any]], Any]


class _MayChange(Exception):
    """A value must be formatted at this point of the run, and no later."""


def _deferred(value: Any, operands: list[Any]) -> _Maker:
    """A function that makes `value` again from the run-time values of the staged things that go into `operands`."""
    kind = type(value)
    if kind is Tensor or kind is Scalar:  # a parameter is shown otherwise than its value
        operands.append(value if isinstance(value, Scalar) else wrap(value_of(value)))
        return operator.itemgetter(len(operands) - 1)
    if current().names.pieces(value):  # each call has its own automatic names
        operands.append(value)
        return operator.itemgetter(len(operands) - 1)
    if kind is Text:
        parts = [_deferred(part, operands) for part in value.operands]
        return lambda values: value.render(*(part(values) for part in parts))
    if kind in (list, tuple) and DynamicList not in map(type, value):
        parts = [_deferred(part, operands) for part in sequences.items_of(value)]
        return lambda values: kind(part(values) for part in parts)
    if kind is dict and all(kind_of(type(key)) is Kind.VALUE for key in value):
        content = {key: _deferred(part, operands) for key, part in entries(value).items()}
        return lambda values: {key: part(values) for key, part in content.items()}
    if isinstance(value, np.ndarray) and not current().outside.source(value):
        value = value.copy()
        current().outside.equal(np.get_printoptions(), computed(np.get_printoptions), "other options")
    elif isinstance(value, list | tuple) and all(type(item) is int for item in value):  # a shape
        value = constant(value)
    elif isinstance(value, BaseException) and not current().outside.source(value):
        staged: list[Any] = []
        _deferred(value.args, staged)  # for its guards
        if staged or overrides(kind, "__str__"):
            raise _MayChange
    elif isinstance(value, StandIn) or kind_of(kind) not in (Kind.VALUE, Kind.CONSTANT):
        raise _MayChange
    elif overrides(kind, "__format__") or (kind_of(kind) is Kind.VALUE and overrides(kind, "__str__", "__repr__")):
        guard_by_running(_every_text, value)
    elif isinstance(value, enum.Enum) and overrides(kind, "__str__", "__repr__"):
        if any(isinstance(_own_text(value, conversion), StandIn) for conversion in "sr"):  # guards what they read
            raise _MayChange
    return lambda values: value


def _every_text(value: object) -> str:
    return f"{value} {value!s} {value!r}"


def combine(function: Callable[..., str], *arguments: Any) -> Any:
    """`function(*arguments)`, which is pure and gives a string: now if that is possible, else when it is needed."""
    if Either in map(type, arguments):
        return splitting(functools.partial(combine, function), arguments, {})
    operands: list[Any] = []
    try:
        parts = _deferred(arguments, operands)
    except _MayChange:
        return call_back(function, arguments, gives=str)
    if all(type(operand) is str for operand in operands):
        return function(*parts(operands))
    text = Text(lambda *values: function(*parts(values)), tuple(operands))
    return call_back(function, arguments, gives=str) if not current().sizes.are_examples and _may_fail(text) else text


def _may_fail(text: Text) -> bool:
    """As `:d` does for a float, `%d` for a NaN and `:f` for a vector. Then it must fail here, and not when needed."""
    try:
        with suspended():
            text.render(*map(_sample, text.operands))
    except Exception:
        return True
    return False


def _sample(operand: object) -> object:
    if isinstance(operand, Scalar):
        return (operand.numpy_type or operand.kind)(np.nan if operand.kind is float else 1)
    if not isinstance(operand, Tensor):
        return operand
    value = operand._value
    shape = [1 if size == 1 else 2 for size in value.shape]
    return wrap(Value(np.full(shape, np.nan if value.dtype.kind == "f" else 1, value.dtype)))


@with_effect(Effect.PURE)
def formatted(value: object, conversion: str, spec: str) -> str:
    return format(_CONVERSIONS[conversion](value), spec)


@with_effect(Effect.PURE)
def concatenated(*parts: str) -> str:
    return "".join(parts)


@with_effect(Effect.PURE)
def filled(template: str, args: tuple[object, ...], kwargs: dict[str, object]) -> str:
    return template.format(*args, **kwargs)


def fill(template: str, args: tuple[Any, ...], named: Any, is_map: bool = False) -> Any:
    """`str.format`. What a field such as `{cfg.name}` reads, and a mapping's own look-up, must be traced."""
    if not is_map and not any({".", "["} & set(field or "") for _, field, _, _ in string.Formatter().parse(template)):
        return combine(filled, template, args, named)
    return _fill_fields(template, args, named, itertools.count())


def _fill_fields(template: str, args: tuple[Any, ...], named: Any, places: Iterator[int]) -> Any:
    parts, item = [], callee(operator.getitem)
    for literal, field, spec, conversion in string.Formatter().parse(template):
        parts.append(literal)
        if field is not None:
            first = re.split(r"[.\[]", field)[0]
            value = item(named, first) if first and not first.isdigit() else args[int(first or next(places))]
            for name, key in re.findall(r"\.([^.\[]+)|\[([^\]]+)\]", field):
                value = callee(getattr)(value, name) if name else item(value, int(key) if key.isdigit() else key)
            parts.append(format_value(value, conversion or "", _fill_fields(spec, args, named, places) if spec else ""))
    return join_text(*parts)


def _own_text(value: object, conversion: str) -> Any:
    """What the user's own `__str__` or `__repr__` gives, or else `value`."""
    override = (conversion != "r" and special(value, "__str__")) or special(value, "__repr__")
    return override() if override and (conversion == "r" or not _has_builtin_str(value)) else value


def _has_builtin_str(value: object) -> bool:
    return special(value, "__str__") is None and type(value).__str__ is not object.__str__


def format_value(value: Any, conversion: str, spec: Any) -> Any:
    if not conversion and (override := special(value, "__format__")):
        return override(spec)
    is_bare = not conversion and type(spec) is str and not spec  # `object.__format__` takes no other spec
    if conversion in ("r", "s") or (is_bare and value.__class__.__format__ is object.__format__):
        if (text := _own_text(value, conversion)) is not value:
            value, conversion = text, ""
    return combine(formatted, value, conversion, spec)


def join_text(*parts: Any) -> Any:
    return combine(concatenated, *parts)


@models(print, takes_staged=True)
def _print(*values: Any, **options: Any) -> None:
    if kind_of(type(options.get("file"))) is Kind.RECORD:
        refuse("`print` writes to an object of yours", "Call its `write`")
    call_back(print, [_own_text(value, "s") for value in values], options, gives=None)
