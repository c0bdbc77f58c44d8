"""Symbolic sizes as registers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Mapping

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import I1, I64, Index, Reg
from jitgraph.ir import dims
from jitgraph.ir.dims import Dim

LARGEST = 2**63 - 1


class Sizes:
    """`sizes[dim]` emits the arithmetic for a size, from the symbols bound so far."""

    def __init__(self, e: Emitter, symbols: Mapping[dims.Symbol, Index] | None = None) -> None:
        self.e = e
        self.symbols = dict(symbols or {})

    def __getitem__(self, dim: Dim) -> Index:
        return dim if isinstance(dim, int) else dims.fold(dim, int, self.symbols.__getitem__, self._binary)

    def of(self, shape: Iterable[Dim]) -> list[Index]:
        return [self[dim] for dim in shape]

    def checked(self, shape: Iterable[Dim]) -> tuple[list[Reg], Reg]:
        """The sizes, which stop at ±LARGEST in place of wrapping round, and whether any step of them got there."""
        e, overflows = self.e, []

        def saturated(result: Reg) -> Reg:
            result = e.intrinsic("smax", result, -LARGEST)
            overflows.append(result.equals(LARGEST) | result.equals(-LARGEST))
            return result

        def constant(number: int) -> Reg:
            clamped = e.constant(I64, max(-LARGEST, min(number, LARGEST)))
            return clamped if abs(number) <= LARGEST else saturated(clamped)

        def binary(function: str, a: Reg, b: Reg) -> Reg:
            if function == "add":
                return saturated(e.intrinsic("sadd.sat", a, b))
            if function == "mul":
                return saturated(e.instruction(I64, "call i64 @llvm.smul.fix.sat.i64({}, {}, i32 0)", a, b))
            return e.coerce(self._binary(function, a, b))

        values = [dims.fold(dim, constant, lambda symbol: e.coerce(self.symbols[symbol]), binary) for dim in shape]
        return values, functools.reduce(operator.or_, overflows, e.constant(I1, False))

    def for_allocation(self, shape: Iterable[Dim]) -> list[Index]:
        """Like `of`, but a size that overflows is LARGEST. A part may be written before its whole has been checked."""

        def size(dim: Dim) -> Index:
            if isinstance(dim, int) or dims.as_symbol(dim):
                return self[dim]
            (value,), has_overflowed = self.checked([dim])
            return self.e.select(has_overflowed, LARGEST, value)

        return list(map(size, shape))

    def knows(self, shape: Iterable[Dim]) -> bool:
        return all(symbol in self.symbols for symbol in dims.symbols(shape))

    def unbound(self, dim: Dim) -> dims.Symbol | None:
        """The symbol that `dim` is, if it has no value yet."""
        symbol = dims.as_symbol(dim)
        return None if symbol in self.symbols else symbol

    def bind(self, dim: Dim, value: Index) -> bool:
        """Give `dim` its value, if it is a symbol without one."""
        if (symbol := self.unbound(dim)) is not None:
            self.symbols[symbol] = value
        return symbol is not None

    def _binary(self, function: str, a: Index, b: Index) -> Index:
        e = self.e
        if function in ("add", "mul"):
            return a + b if function == "add" else a * b
        if function in ("min", "max"):
            return e.minimum(a, b) if function == "min" else e.maximum(a, b)
        divisor = e.select(b.equals(0), 1, b) if isinstance(b, Reg) else b or 1
        dividend = e.coerce(a)
        rest = dividend % divisor
        quotient = dividend // divisor - e.cast("zext", rest.differs(0) & ((rest ^ divisor) < 0), dividend.type)
        return e.select(e.coerce(b).equals(0), 0, quotient)
