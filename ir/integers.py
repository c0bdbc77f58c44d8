"""What is known about a run-time integer: its affine form, its range, and what it is computed from."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from jitgraph.ir import dims
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.types import INT64

_REACH = 64  # how many nodes are followed
_NO_WRAP = 2**31  # with offsets below this and factors below its root, a range cannot overflow
_COPIES = ("identity", "stop_gradient", "reshape")


class Affine(NamedTuple):
    """`offset`, plus each value of `terms` times its factor."""

    offset: Dim
    terms: Mapping[Value, int] = {}

    def plus(self, other: Affine, factor: int = 1) -> Affine:
        terms = {**self.terms, **{x: self.terms.get(x, 0) + count * factor for x, count in other.terms.items()}}
        return Affine(self.offset + other.offset * factor, {x: count for x, count in terms.items() if count})

    def range(self, of_term: Mapping[Value, tuple[Dim, Dim]]) -> tuple[Dim, Dim] | None:
        """The least and the greatest value, given those of each term."""
        low = high = self.offset
        if isinstance(low, int) and abs(low) >= _NO_WRAP:
            return None
        for term, factor in self.terms.items():
            if term not in of_term or factor**2 >= _NO_WRAP:
                return None
            least, greatest = of_term[term][:: 1 if factor > 0 else -1]
            low, high = low + least * factor, high + greatest * factor
        return low, high


def affine(value: Value, reach: int = _REACH) -> Affine:
    """An integer of one element in terms of sizes and of other values, as in `shape(x)[0] * 2 + t`."""
    return _element(value, 0, reach) or Affine(0, {value: 1})


def _element(value: Value, position: int, reach: int) -> Affine | None:
    if value.dtype.kind != "i" or value.rank > 1:
        return None
    if value.data is not None:
        return Affine(int(value.data.flat[position]))
    if value.node is None or not reach:
        return None
    name, attributes, inputs = value.node.op.name, value.node.op.attributes, value.node.inputs
    if name == "dim":
        return Affine(attributes["size"])
    if name == "constant":
        return Affine(int(attributes["value"].flat[position]))
    if name in _COPIES or (name == "cast" and value.dtype == INT64 and inputs[0].dtype.kind == "i"):
        return affine(inputs[0], reach - 1) if value.type.size == 1 else _element(inputs[0], position, reach - 1)
    if name == "slice" and value.rank and isinstance(start := attributes["starts"][0], int):
        return _element(inputs[0], start + position * attributes["steps"][0], reach - 1)
    if name == "concat" and all(part.shape == (1,) for part in inputs):
        return affine(inputs[position], reach - 1)
    if name not in ("add", "sub", "mul") or value.type.size != 1 or value.dtype != INT64:
        return None
    a, b = (affine(part, reach // 2) for part in inputs)
    if name != "mul":
        return a.plus(b, 1 if name == "add" else -1)
    if not a.terms and not b.terms:
        return Affine(a.offset * b.offset)
    factor, other = (a, b) if not a.terms else (b, a)
    return Affine(0).plus(other, factor.offset) if not factor.terms and isinstance(factor.offset, int) else None


def possible_values(value: Value) -> list[int] | None:
    """The few constants that branches choose this integer or bool among."""
    if value.dtype.kind == "b":
        return [False, True]
    offset, terms = affine(value)
    if not terms:
        return [offset] if isinstance(offset, int) else None
    if value.node is None or value.node.op.name != "cond":
        return None
    first, second = (possible_values(region.results[value.index]) for region in value.node.op.regions)
    return first + second if first and second else None


def scalar_roots(start: Value, is_input: Callable[[Value], bool]) -> set[dims.Symbol] | None:
    """The sizes that a scalar needs, if a few scalar ops compute it from nothing but those and inputs."""
    symbols, seen, pending = set[dims.Symbol](), set[Value](), [start]
    while pending:
        value = pending.pop()
        if value in seen or value.data is not None or is_input(value):
            continue
        seen.add(value)
        node = value.node
        if node is None or value.shape or len(seen) > _REACH or node.op.regions or node.op.is_host:
            return None
        symbols |= node.op.symbols()
        pending += node.inputs
    return symbols
