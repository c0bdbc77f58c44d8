"""Guards: the facts about the outside that a trace relied on. A program serves only the calls on which all hold."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from jitgraph.ir.types import DType
from jitgraph.jit._trace.sources import Fixed, Source


@dataclass(frozen=True)
class Guard:
    """`was` says in words what `subject` was when it was traced."""

    subject: Source
    was: str = field(compare=False)


@dataclass(frozen=True)
class Same(Guard):
    other: Source
    holds: bool = True


@dataclass(frozen=True)
class OfType(Guard):
    kind: type


@dataclass(frozen=True)
class Equal(Guard):
    """Of the same type as `other`, and of the same value; for floats that includes NaN and the sign of zero."""

    other: Fixed


@dataclass(frozen=True)
class Length(Guard):
    length: int


@dataclass(frozen=True)
class Contains(Guard):
    key: Source
    holds: bool


@dataclass(frozen=True)
class Truth(Guard):
    holds: bool = True


@dataclass(frozen=True)
class Shaped(Guard):
    """A value or an array of this dtype and these sizes."""

    dtype: DType
    sizes: tuple[int | Source, ...]


@dataclass(frozen=True)
class Gradient(Guard):
    """What a value is to the tape."""

    status: Literal["stopped", "leaf", "result"]


@dataclass(frozen=True)
class Cleared(Guard):
    """A gradient slot that holds None or zeros. Usually those are the very array `zeros`."""

    zeros: Fixed | None


@dataclass(frozen=True)
class NoGradient(Guard):
    """A tensor that is not the `.grad` of another, nor a view of one."""


@dataclass(frozen=True)
class Lacks(Guard):
    """A class whose own namespace has none of `names`."""

    names: frozenset[str]


class Guards:
    """The guards of one trace, in the order in which they can be checked."""

    def __init__(self) -> None:
        self._guards: set[Guard] = set()
        self._order: list[Guard] = []
        self._listed = 0
        self._absent: dict[type, set[str]] = {}

    def require(self, guard: Guard) -> None:
        if guard not in self._guards:
            self._guards.add(guard)
            self._order.append(guard)

    def require_absent(self, kind: type, name: str) -> None:
        """The namespace of this one class must not gain `name`."""
        self._absent.setdefault(kind, set()).add(name)

    def listed(self, *, new: bool = False) -> list[Guard]:
        """All of them, or only those that have not been listed yet."""
        start, self._listed = self._listed * new, len(self._order)
        return self._order[start:]

    def absences(self) -> list[Guard]:
        """These are known in full only at the end."""
        was = "without an attribute that it has now"
        return [Lacks(Fixed(kind.__name__, kind), was, frozenset(names)) for kind, names in self._absent.items()]
