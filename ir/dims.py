"""Sizes that are known only at run time: integer polynomials over non-negative symbols.

Every constructor returns a canonical form, so `==` proves equality. `!=` proves nothing: see `differ`.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

T = TypeVar("T")
_symbol_numbers = itertools.count()
TYPICAL_SIZE = 192  # what cost models take an unknown size to be


@dataclass(frozen=True)
class Symbol:
    """A size bound by the first region parameter or node result whose type names it."""

    number: int

    def __str__(self) -> str:
        return f"n{self.number}"


@dataclass(frozen=True)
class Apply:
    """A factor that is not a polynomial: `floordiv`, `min`, `max` or `broadcast` of sizes."""

    function: str
    args: tuple[Dim, ...]

    def __str__(self) -> str:
        return f"{self.function}({', '.join(map(str, self.args))})"


Monomial: TypeAlias = tuple[Symbol | Apply, ...]


@dataclass(frozen=True, repr=False)
class SymDim:
    """A sum of (monomial, coefficient) terms, of which at least one is not constant."""

    terms: tuple[tuple[Monomial, int], ...]

    def __add__(self, other: Dim) -> Dim:
        return _polynomial([*self.terms, *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        pairs = itertools.product(self.terms, _terms(other))
        return _polynomial((tuple(sorted(a + b, key=_rank)), j * k) for (a, j), (b, k) in pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floordiv(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - floordiv(self, other) * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - floordiv(other, self) * self

    def __bool__(self) -> bool:
        raise TypeError(f"the size {self} is known only at run time")

    def __repr__(self) -> str:
        parts = ["*".join(map(str, factors if k == 1 and factors else (k, *factors))) for factors, k in self.terms]
        return " + ".join(parts).replace("+ -", "- ")


Dim: TypeAlias = int | SymDim
Shape: TypeAlias = tuple[Dim, ...]


def _terms(dim: Dim) -> tuple[tuple[Monomial, int], ...]:
    return dim.terms if isinstance(dim, SymDim) else (((), int(dim)),)


def _rank(factor: Symbol | Apply) -> tuple[int, int, str]:
    return (0, factor.number, "") if isinstance(factor, Symbol) else (1, 0, str(factor))


def _polynomial(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    total: dict[Monomial, int] = {}
    for factors, k in terms:
        total[factors] = total.get(factors, 0) + k
    kept = [term for term in total.items() if term[1]]
    if not any(factors for factors, _ in kept):
        return total.get((), 0)
    return SymDim(tuple(sorted(kept, key=lambda term: (-len(term[0]), list(map(_rank, term[0]))))))


def of(factor: Symbol | Apply) -> SymDim:
    return SymDim((((factor,), 1),))


def fresh() -> SymDim:
    """A size unrelated to any other."""
    return of(Symbol(next(_symbol_numbers)))


def _as_factor(dim: Dim) -> Symbol | Apply | None:
    match dim:
        case SymDim((((factor,), 1),)):
            return factor
    return None


def as_symbol(dim: Dim) -> Symbol | None:
    """The symbol that `dim` is, if it is a bare one."""
    factor = _as_factor(dim)
    return factor if isinstance(factor, Symbol) else None


def symbols(dims: Iterable[Dim]) -> set[Symbol]:
    found: set[Symbol] = set()
    for dim in dims:
        if isinstance(dim, SymDim):
            for factor in (factor for factors, _ in dim.terms for factor in factors):
                found |= {factor} if isinstance(factor, Symbol) else symbols(factor.args)
    return found


def in_order(symbols: Iterable[Symbol]) -> list[Symbol]:
    """Oldest first, so that a program does not depend on the order of a set."""
    return sorted(symbols, key=lambda symbol: symbol.number)


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def bounds(dim: Dim) -> tuple[float, float]:
    """An interval that holds every value of `dim`."""
    low = high = 0.0
    for factors, k in _terms(dim):
        ends = [float(k)]
        for factor in factors:
            ends = [a * b if a and b else 0.0 for a in (min(ends), max(ends)) for b in _factor_bounds(factor)]
        low, high = low + min(ends), high + max(ends)
    return low, high


def _factor_bounds(factor: Symbol | Apply) -> tuple[float, float]:
    if isinstance(factor, Symbol) or factor.function == "broadcast":
        return 0, math.inf
    lows, highs = zip(*map(bounds, factor.args))
    if factor.function == "floordiv":
        return (0, highs[0]) if min(lows) >= 0 else (-math.inf, math.inf)
    pick = min if factor.function == "min" else max
    return pick(lows), pick(highs)


def at_most(a: Dim, b: Dim) -> bool:
    """Whether `a <= b` for certain."""
    if bounds(b - a)[0] >= 0:
        return True
    match _as_factor(a):
        case Apply("min", args) if any(at_most(arg, b) for arg in args):
            return True
        case Apply("max", args) if all(at_most(arg, b) for arg in args):
            return True
    match _as_factor(b):
        case Apply("max", args):
            return any(at_most(a, arg) for arg in args)
    return False


def differ(a: Dim, b: Dim) -> bool:
    """Whether `a != b` for certain."""
    low, high = bounds(a - b)
    return low > 0 or high < 0


def minimum(a: Dim, b: Dim) -> Dim:
    return a if at_most(a, b) else b if at_most(b, a) else of(Apply("min", tuple(sorted((a, b), key=str))))


def maximum(a: Dim, b: Dim) -> Dim:
    return b if at_most(a, b) else a if at_most(b, a) else of(Apply("max", tuple(sorted((a, b), key=str))))


def floordiv(a: Dim, b: Dim) -> Dim:
    """`a // b`, or 0 where `b` is 0."""
    if a == 0 or b == 0:
        return 0
    if isinstance(b, int):
        whole = _polynomial((factors, k // b) for factors, k in _terms(a) if k % b == 0 or not factors)
        rest = a - whole * b
        return whole if isinstance(rest, int) else whole + of(Apply("floordiv", (rest, b)))
    # Long division; it finds the exact quotients that `reshape([n, -1])` needs.
    (divisor, scale), rest = b.terms[0], a
    quotient: Dim = 0
    for _ in range(len(_terms(a))):
        factors, k = _terms(rest)[0]
        if k % scale or any(factors.count(factor) < divisor.count(factor) for factor in divisor):
            break
        left = list(factors)
        for factor in divisor:
            left.remove(factor)
        term = _polynomial([(tuple(left), k // scale)])
        quotient, rest = quotient + term, rest - term * b
        if rest == 0:
            return quotient
    return of(Apply("floordiv", (a, b)))


def broadcast_parts(size: Dim) -> tuple[Dim, ...]:
    """The sizes that `size` is the broadcast of, or itself."""
    factor = _as_factor(size)
    return factor.args if isinstance(factor, Apply) and factor.function == "broadcast" else (size,)


def broadcast(*sizes: Dim) -> Dim:
    """The size that `sizes` broadcast to, given that they do."""
    parts: set[Dim] = set()
    for size in sizes:
        parts.update(broadcast_parts(size))
    parts.discard(1)
    for part in parts:
        if isinstance(part, int) or len(parts) == 1:
            return part
    return of(Apply("broadcast", tuple(sorted(parts, key=str)))) if parts else 1


FUNCTIONS: dict[str, Callable[..., Dim]] = {
    "add": operator.add,
    "mul": operator.mul,
    "floordiv": floordiv,
    "min": minimum,
    "max": maximum,
    "broadcast": broadcast,
}


def substitute(dim: Dim, known: Mapping[Symbol, Dim]) -> Dim:
    """`dim` with the `known` symbols replaced; an int once all are."""
    if not isinstance(dim, SymDim):
        return dim
    if (symbol := as_symbol(dim)) is not None:
        return known.get(symbol, dim)

    def replace(factor: Symbol | Apply) -> Dim:
        if isinstance(factor, Symbol):
            return known.get(factor, of(factor))
        return FUNCTIONS[factor.function](*[substitute(arg, known) for arg in factor.args])

    return sum(k * product(map(replace, factors)) for factors, k in dim.terms)


def estimate(size: Dim) -> int:
    """A guess at `size`, for cost models."""
    if isinstance(size, int):
        return size
    return max(1, abs(estimate(substitute(size, dict.fromkeys(symbols([size]), TYPICAL_SIZE)))))


def fold(dim: Dim, constant: Callable[[int], T], symbol: Callable[[Symbol], T], binary: Callable[[str, T, T], T]) -> T:
    """Compute `dim` in another language, whose `binary` knows add, mul, floordiv, min and max."""

    def chain(function: str, items: list[T]) -> T:
        return functools.reduce(lambda a, b: binary(function, a, b), items)

    def fold_factor(factor: Symbol | Apply) -> T:
        if isinstance(factor, Symbol):
            return symbol(factor)
        args = [fold(arg, constant, symbol, binary) for arg in factor.args]
        if factor.function == "broadcast":  # the largest, unless one is 0
            return binary("mul", chain("max", args), chain("min", [*args, constant(1)]))
        return chain(factor.function, args)

    def fold_term(factors: Monomial, k: int) -> T:
        return chain("mul", [*map(fold_factor, factors), *([] if k == 1 and factors else [constant(k)])])

    return chain("add", [fold_term(factors, k) for factors, k in _terms(dim)])
