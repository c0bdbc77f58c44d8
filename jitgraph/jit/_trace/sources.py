"""Sources: how to find, at the start of any call, a value that the trace found on this one."""

from __future__ import annotations

import operator
import re
import reprlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from jitgraph.ir.caching import cached_property

OPERATOR_SYMBOLS: dict[object, str] = {
    getattr(operator, f"__{name}__"): symbol
    for name, symbol in zip(
        "add sub mul matmul truediv floordiv mod pow lshift rshift or xor and eq ne lt le gt ge".split(),
        "+ - * @ / // % ** << >> | ^ & == != < <= > >=".split(),
    )
}
_MAX_LABEL = 120


@dataclass(frozen=True, eq=False)
class Source:
    """Two sources are equal if they find the value in the same way. `label` is its path in the user's words."""

    label: str

    @property
    def name(self) -> str:
        return dotted_name(self.label)

    def _identity(self) -> tuple[Hashable, ...]:
        fields: tuple[str, ...] = self.__match_args__
        return tuple(getattr(self, field) for field in fields[1:])

    @cached_property
    def _hash(self) -> int:
        return hash((type(self), self._identity()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is type(self) and self._identity() == other._identity())


@dataclass(frozen=True, eq=False)
class Parameter(Source):
    """A parameter of the entry point: `function`, `args` or `kwargs`."""

    parameter: str


@dataclass(frozen=True, eq=False)
class Argument(Source):
    """A positional argument of the call."""

    index: int


@dataclass(frozen=True, eq=False)
class Fixed(Source):
    """One and the same object on every call."""

    value: Any

    def _identity(self) -> tuple[Hashable, ...]:
        return (self.value,) if type(self.value) in (int, str) else (None, id(self.value))


@dataclass(frozen=True, eq=False)
class Attribute(Source):
    owner: Source
    attribute: str


@dataclass(frozen=True, eq=False)
class Item(Source):
    owner: Source
    key: Source


@dataclass(frozen=True, eq=False)
class ValueOf(Source):
    """What a tensor holds."""

    tensor: Source


@dataclass(frozen=True, eq=False)
class Computed(Source):
    """The result of a function that changes nothing. The last of `arguments` are passed as the `keywords`."""

    function: Source
    arguments: tuple[Source, ...]
    keywords: tuple[str, ...] = ()
    serial: int = 0  # tells apart calls that each make a new object


class Known(NamedTuple):
    """A value as it is on this call, and how to find it on every call."""

    example: Any
    source: Source


def fixed(value: object, label: str = "") -> Fixed:
    return Fixed(label or brief(value), value)


def attribute_of(owner: Source, name: str, label: str | None = None) -> Attribute:
    return Attribute(f"{owner.label}.{name}" if label is None else label, owner, name)


def item_of(owner: Source, key: int | str, label: str | None = None) -> Item:
    return Item(f"{owner.label}[{key!r}]" if label is None else label, owner, fixed(key))


def computed(function: Callable[..., object], *arguments: Source, label: str = "") -> Computed:
    return Computed(label or call_label(function, *arguments), fixed(function), arguments)


def as_tuple(*items: object) -> tuple[object, ...]:
    return items


def as_list(*items: object) -> list[object]:
    return list(items)


def call_label(function: object, *arguments: Source) -> str:
    labels = [argument.label for argument in arguments]
    if isinstance(function, Hashable) and function in OPERATOR_SYMBOLS:
        return f"({f' {OPERATOR_SYMBOLS[function]} '.join(labels)})"[:_MAX_LABEL]
    if function is operator.getitem:
        return "{}[{}]".format(*labels)[:_MAX_LABEL]
    return f"{getattr(function, '__name__', 'f')}({', '.join(labels)})"[:_MAX_LABEL]


def dotted_name(label: str) -> str:
    """A label as the name of a value in the IR."""
    return ".".join(word for word in re.findall(r"\w+", label) if word != "self")


def brief(value: object) -> str:
    """A short description of a value that never runs the user's `__repr__`."""
    if value is None or type(value) in (bool, int, float, str, bytes, range):
        return reprlib.repr(value)
    name = getattr(value, "__qualname__", None) if callable(value) else None
    return name if isinstance(name, str) else f"a {type(value).__name__}"
