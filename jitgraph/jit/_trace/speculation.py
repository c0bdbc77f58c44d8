"""Speculation: every guess that a trace makes, and what the traces of one function have learnt.

A trace asks `assume(guess, place)` before it guesses. If the guess proves wrong, that pair is banned and the function
is traced again, so a failure at one place costs nothing at any other.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from jitgraph.ir.types import DType
from jitgraph.jit._errors import Line, Retrace

_MAX_REMEMBERED = 10_000


class Guess(enum.Enum):
    """Each value says what is assumed, for `explain`."""

    PLAIN_GENERATOR = "no tensor steers a generator"
    LIFT = "the conditions in a `try` can be computed ahead of it"
    WINDOW = "a slice `t : t + k` has k items"
    MACHINE_NUMBER = "Python's arithmetic gives a number of 64 bits, of the operands' kind"
    BRANCH = "a condition on a number can be a branch"
    ROLL = "a long Python loop can be a loop of the program"
    INPUT = "what keeps changing can be an input"

    UNIFORM = "the first trip of a loop is like the others"
    PRIVATE = "only compiled code uses an object"
    SOLVE = "a solver on constants can run while compiling"
    CONTAINED = "a call to Python keeps clear of what the compiled code works on"
    UNSHARED = "inputs share no memory that is written"
    UNHELD = "no input is a cleared gradient that the call fills"
    UNCAUGHT = "a `try` catches nothing that a tensor condition raises"
    REGULAR = "the slopes in a higher derivative are finite"
    PATHLESS = "no one asks which tensor a branch or loop chose, or whether it needs a gradient"


BLIND = tuple(Guess)[: tuple(Guess).index(Guess.PRIVATE)]
"""A trace that fails cannot tell whether one of these is to blame. They are withdrawn in this order to find out."""


class Assumption(NamedTuple):
    guess: Guess
    place: Hashable  # a line, or the label of an outside value

    def __str__(self) -> str:
        place = self.place[0] if isinstance(self.place, tuple) else self.place
        where = f" at {place.file}:{place.number}" if isinstance(place, Line) else f" for `{place}`" * bool(place)
        return f"it does not hold{where} that {self.guess.value}"


class Observed(NamedTuple):
    """What a callback gave: its class and, where the program depends on them, its layout, length or value."""

    kind: type
    dtype: DType | None = None
    shape: tuple[int | None, ...] = ()
    detail: Hashable = None

    def admits(self, other: Observed) -> bool:
        return self.is_like(other) and all(mine in (None, theirs) for mine, theirs in zip(self.shape, other.shape))

    def is_like(self, other: Observed) -> bool:
        """Whether the two differ in their sizes at most."""
        return self._replace(shape=(None,) * len(self.shape)) == other._replace(shape=(None,) * len(other.shape))


@dataclass
class History:
    banned: set[Assumption] = field(default_factory=set)
    seen: dict[Hashable, list[Hashable]] = field(default_factory=dict)  # up to three values for each place
    changing: set[Hashable] = field(default_factory=set)
    observed: dict[Hashable, tuple[Observed, ...]] = field(default_factory=dict)

    def values_at(self, place: Hashable, value: Hashable) -> list[Hashable]:
        """The first few values that have been found at `place`, now that `value` has."""
        if len(self.seen) > _MAX_REMEMBERED:
            self.seen.clear()
        values = self.seen.setdefault(place, [])
        if len(values) < 3 and value not in values:
            values.append(value)
        return values

    def observe(self, site: Hashable, found: Observed) -> None:
        """A size that has differed is left open; anything else that is new is one more alternative."""
        expected = self.observed.get(site, ())
        others = tuple(option for option in expected if not option.is_like(found))
        for option in expected:
            if option.is_like(found):
                found = found._replace(shape=tuple(a if a == b else None for a, b in zip(option.shape, found.shape)))
        self.observed[site] = (*others, found)


class Speculation:
    """The guesses of one trace. Those that are `withdrawn` are not made, though they are not banned."""

    def __init__(self, history: History, withdrawn: Callable[[Assumption], bool]) -> None:
        self.history, self._withdrawn = history, withdrawn
        self.made: dict[Assumption, None] = {}  # the blind ones, in order
        self.attempts = 0  # how many open attempts may yet be given up, to stay in Python
        self.wants_one_program = False  # the user has left sizes open

    def assume(self, guess: Guess, place: Hashable = None) -> bool:
        """Whether the trace may make this guess, which it is then taken to do."""
        assumption = Assumption(guess, place)
        if guess not in BLIND:
            return assumption not in self.history.banned
        if assumption in self.history.banned or self._withdrawn(assumption):
            return False
        self.made.setdefault(assumption)
        return True

    def fail(self, guess: Guess, *places: Hashable) -> NoReturn:
        """The trace itself has found that a guess is wrong."""
        self.history.banned.update(Assumption(guess, place) for place in places or [None])
        raise Retrace

    def generalises(self, place: Hashable, value: Hashable, *, at: int) -> bool:
        """Whether to take `place` as an input, which it becomes `at` its second or third value."""
        count = len(self.history.values_at(place, value))
        is_changing = count >= (2 if self.wants_one_program else at) or place in self.history.changing
        return is_changing and self.assume(Guess.INPUT, place)

    def expect_changes(self, *places: Hashable) -> None:
        """These will differ on the next call, so start again and take them as inputs from the first."""
        if not self.history.changing.issuperset(places):
            self.history.changing.update(places)
            raise Retrace
