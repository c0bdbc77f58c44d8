"""Shortens a long listing: a layer with the ops of an earlier one, or statements that repeat, become one line."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Iterator, Sequence, Sized
from dataclasses import dataclass, field
from typing import NamedTuple

from jitgraph.ir.caching import cached_property
from jitgraph.ir.graph import Location
from jitgraph.ir.locations import printable, short_location
from jitgraph.ir.text.printer import Line

_LONGEST_WHOLE = 150  # statements
_FEWEST_FOLDED, _LONGEST_PERIOD, _MOST_ROWS = 6, 400, 4


class Fold(NamedTuple):
    """`summary` is an indented comment that stands for `lines`."""

    summary: str
    lines: Sequence[Line]


@dataclass
class _Item:
    """A line, with those that are indented under it."""

    line: Line
    inner: list[_Item] = field(default_factory=list)

    @cached_property
    def lines(self) -> list[Line]:
        return [self.line, *(line for item in self.inner for line in item.lines)]

    @cached_property
    def location(self) -> Location:
        """That of a kernel is its costliest op's."""
        nodes = [self.line.node] if self.line.node else [line.node for line in self.lines if line.node]
        located = [(node.cost, node.location) for node in nodes if node.location]
        return max(located, key=lambda pair: pair[0])[1] if located else Location("", 0)

    @cached_property
    def ops(self) -> tuple[str, ...]:
        return tuple(line.node.op.name if line.node else "" for line in self.lines)


class _Piece(NamedTuple):
    """Items that are shown, or that are folded because they are `like` an earlier layer."""

    key: Hashable
    items: Sequence[_Item]
    layer: str = ""
    like: str = ""


def is_long(lines: Sized) -> bool:
    return len(lines) > _LONGEST_WHOLE


def folded(lines: Sequence[Line]) -> list[Line | Fold]:
    """Blocks fold if they have the same ops in the same order, whatever their sizes. A short listing stays whole."""
    return list(_fold(_tree(lines), {})) if is_long(lines) else list(lines)


def _indent(line: Line) -> str:
    return line.text[: len(line.text) - len(line.text.lstrip(" "))]


def _tree(lines: Sequence[Line]) -> list[_Item]:
    roots, open_items = list[_Item](), list[_Item]()
    for line in lines:
        while open_items and len(_indent(open_items[-1].line)) >= len(_indent(line)):
            open_items.pop()
        (open_items[-1].inner if open_items else roots).append(item := _Item(line))
        open_items.append(item)
    return roots


def _fold(items: Sequence[_Item], seen: dict[Hashable, str]) -> Iterator[Line | Fold]:
    pieces, start = list(_by_layer(items, 1, seen)), 0
    numbers: dict[Hashable, int] = {}
    keys = [numbers.setdefault(piece.key, len(numbers)) for piece in pieces]
    while start < len(pieces):
        period, times = _repetition(keys, start)
        first, rest = pieces[start : start + period], pieces[start + period : start + period * times]
        if sum(len(item.lines) for piece in rest for item in piece.items) < _FEWEST_FOLDED:
            first, rest = first[:1], []
        for piece in first:
            if piece.like:
                yield _summarised(piece.items, f"{piece.layer}: the ops of {piece.like}")
            else:
                yield from _cut(piece.items[0].line)
                yield from _fold(piece.items[0].inner, seen)
        if rest:
            yield _summarised([item for piece in rest for item in piece.items], _again(first, rest, times - 1))
        start += len(first) + len(rest)


def _by_layer(items: Sequence[_Item], depth: int, seen: dict[Hashable, str]) -> Iterator[_Piece]:
    """`seen` has the first layer that had each sequence of ops."""

    def layer_of(item: _Item) -> tuple[str, bool]:
        names = item.location.layer.split(".")
        return ".".join(names[:depth]) if len(names) >= depth else "", item.location.is_backward

    for (layer, is_backward), grouped in itertools.groupby(items, layer_of):
        run = list(grouped)
        ops = tuple(name for item in run for name in item.ops)
        if not layer:
            yield from (_Piece((item.ops, item.location[:2]), [item]) for item in run)
        elif len(ops) >= _FEWEST_FOLDED and (like := seen.get((ops, is_backward))):
            yield _Piece((ops, is_backward), run, layer + ", backward" * is_backward, like)
        else:
            yield from _by_layer(run, depth + 1, seen)
            seen.setdefault((ops, is_backward), layer)


def _repetition(keys: Sequence[int], start: int) -> tuple[int, int]:
    """The period and the number of times of the repetition that hides most from `start` on."""
    best = 1, 1
    for period in range(1, min(_LONGEST_PERIOD, (len(keys) - start) // 2) + 1):
        end = start + period
        while end < len(keys) and keys[end] == keys[end - period]:
            end += 1
        if period * ((times := (end - start) // period) - 1) > best[0] * (best[1] - 1):
            best = period, times
    return best


def _again(first: Sequence[_Piece], rest: Sequence[_Piece], times: int) -> str:
    if len(first) == 1 and first[0].like:
        return f"{' to '.join(dict.fromkeys([rest[0].layer, rest[-1].layer]))}: likewise"
    count = sum(len(item.lines) for piece in first for item in piece.items)
    last = rest[-1].items[-1].location
    end = f", up to {last.layer or short_location(last)}" if last.file else ""
    return f"the last {f'{count} lines' if count > 1 else 'line'} {times} more time{'s' * (times > 1)}{end}"


def _summarised(items: Sequence[_Item], what: str) -> Fold:
    lines = [line for item in items for line in item.lines]
    names = [match[1] for line in lines if line.node and (match := re.match(r" *(%[\w.]+):", line.text))]
    span = f", {names[0]} to {names[-1]}" if names else ""
    return Fold(f"{_indent(lines[0])}# ... {printable(what)} ({len(lines)} lines{span})", lines)


def _cut(line: Line) -> Iterator[Line | Fold]:
    """A statement that lists hundreds of values shows its first rows."""
    rows = line.text.split("\n")
    if len(rows) < _MOST_ROWS + _FEWEST_FOLDED:
        yield line
        return
    rest = [Line(row) for row in rows[_MOST_ROWS:]]
    yield line._replace(text="\n".join(rows[:_MOST_ROWS]))
    yield Fold(f"{_indent(rest[0])}# ... and {sum(row.text.count('%') for row in rest)} more", rest)
