"""Find the loops that two kernels can share.

Two loops correspond when they step through the same memory with the same stride. A loop is split where the other
kernel sees it as several, which is how fusion looks through reshapes and transposes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jitgraph.codegen.schedule.buffers import quotient
from jitgraph.ir.dims import Dim, Shape


class Piece(NamedTuple):
    """A loop, or part of one: each of its `size` steps advances the original loop by `unit`."""

    path: tuple[int, ...]  # the original loop, then 0 or 1 for the outer or inner half of each split
    size: Dim
    unit: Dim

    @property
    def axis(self) -> int:
        return self.path[0]


Side = list[Piece | None]  # for each shared loop, the piece of one kernel that it runs; None if it has none


class Alignment:
    def __init__(self, left: Sequence[Dim], right: Sequence[Dim]) -> None:
        self._left = [Piece((axis,), size, 1) for axis, size in enumerate(left)]
        self._right = [Piece((axis,), size, 1) for axis, size in enumerate(right)]
        self._pairs: list[tuple[Piece | None, Piece | None]] = []

    def match(self, left: Sequence[Dim], right: Sequence[Dim]) -> None:
        """Pair the loops that have equal strides in two accesses to one buffer."""
        while self._left and self._right:
            strides = {right[piece.axis] * piece.unit: piece for piece in self._right if right[piece.axis] != 0}
            for piece in self._left:
                other = strides.get(left[piece.axis] * piece.unit)
                if other is not None and self._pair(piece, other):
                    break
            else:
                return

    def finish(self) -> tuple[Side, Side] | None:
        """Pair what is left by position. None unless one kernel then has every loop of the other."""
        while self._left and self._right:
            if not self._pair(self._left[-1], self._right[-1]):
                return None
        pairs = self._pairs + [(piece, None) for piece in self._left] + [(None, piece) for piece in self._right]
        complete = 1 if self._right else 0
        pairs.sort(key=lambda pair: pair[complete] or ())
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def _pair(self, left: Piece, right: Piece) -> bool:
        if left.size == right.size:
            self._left.remove(left)
            self._right.remove(right)
        elif (inner := _split(self._left, left, right.size)) is not None:
            left = inner
            self._right.remove(right)
        elif (inner := _split(self._right, right, left.size)) is not None:
            right = inner
            self._left.remove(left)
        else:
            return False
        self._pairs.append((left, right))
        return True


def _split(pieces: list[Piece], piece: Piece, size: Dim) -> Piece | None:
    """Take an inner loop of `size` out of `piece`, leaving the outer one in its place."""
    outer = quotient(piece.size, size)
    if outer is None:
        return None
    pieces[pieces.index(piece)] = Piece((*piece.path, 0), outer, piece.unit * size)
    return Piece((*piece.path, 1), size, piece.unit)


def restride(strides: Sequence[Dim], side: Side) -> tuple[Dim, ...]:
    """One kernel's strides, over the shared loops."""
    return tuple(0 if piece is None else strides[piece.axis] * piece.unit for piece in side)


def is_unchanged(side: Side) -> bool:
    return all(piece is not None and piece.path == (axis,) for axis, piece in enumerate(side))


Strides = tuple[Dim, ...]


def translator(
    source: tuple[Shape, Strides], target: tuple[Shape, Strides]
) -> Callable[[Strides], Strides | None] | None:
    """Carries strides from one set of loops to another, each given as its sizes and its strides through one buffer.

    None unless both visit each element once. A translation is None where the target's loops are too coarse for it.
    """
    if source == target and 0 not in source[1]:
        return lambda strides: strides
    alignment = Alignment(target[0], source[0])
    alignment.match(target[1], source[1])
    sides = alignment.finish()
    if sides is None or None in sides[0] or None in sides[1]:
        return None
    pieces = [piece for piece in sides[0] if piece]

    def translate(strides: Strides) -> Strides | None:
        fine = restride(strides, sides[1])
        joined = tuple(stride for piece, stride in zip(pieces, fine) if piece.unit == 1)
        return joined if restride(joined, sides[0]) == fine else None

    return translate if translate(source[1]) == target[1] else None
