"""Scalar expressions: what a fused kernel, or a product's epilogue, computes for each element."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

from jitgraph.ir.dims import Dim
from jitgraph.ir.op import Op
from jitgraph.ir.types import DType


@dataclass(frozen=True)
class Expr:
    """One entry of a list, whose operands are the positions of earlier entries."""

    dtype: DType
    _: KW_ONLY
    operands: tuple[int, ...] = ()
    pointer: int | None = None  # which of the kernel's arrays it reads or writes
    strides: tuple[Dim, ...] = ()  # in elements, for each loop
    per_row: bool = False  # a store or reduction outside the loops of the row


@dataclass(frozen=True)
class Literal(Expr):
    data: bytes


@dataclass(frozen=True)
class Position(Expr):
    """A number that is `start` in the first iteration, and grows by the strides."""

    start: Dim


@dataclass(frozen=True)
class Within(Expr):
    """Whether such a number lies in range(size)."""

    start: Dim
    size: int


class Load(Expr):
    pass


class GuardedLoad(Expr):
    """The first operand, except that it is a load where all the others hold."""


@dataclass(frozen=True)
class Gather(Expr):
    """A load whose operand indexes a further axis, of this size and stride."""

    size: Dim
    stride: Dim


@dataclass(frozen=True)
class Apply(Expr):
    op: Op


@dataclass(frozen=True)
class Reduce(Expr):
    """It runs over the loops whose stride is 0."""

    kind: str


class Store(Expr):
    pass
