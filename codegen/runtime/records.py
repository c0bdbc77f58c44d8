"""Records of 8-byte fields that generated code shares with Python, NumPy and other threads."""

from __future__ import annotations

import ctypes

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.instructions import Variable
from jitgraph.codegen.llvm.registers import I1, I32, I64, PTR, Operand, Reg, Type


class Layout:
    """Fields at consecutive 8-byte offsets. `layout(pointer).field` is a Variable."""

    def __init__(self, **fields: Type) -> None:
        self.fields = {name: (8 * index, type) for index, (name, type) in enumerate(fields.items())}
        self.size = 8 * len(fields)

    def __call__(self, pointer: Reg) -> Record:
        return Record(self, pointer)


class Record:
    def __init__(self, layout: Layout, pointer: Reg) -> None:
        self._layout = layout
        self.pointer = pointer

    def __getattr__(self, name: str) -> Variable:
        offset, type = self._layout.fields[name]
        return Variable(self.pointer.emitter.offset(self.pointer, offset), type)


def increase(variable: Variable, amount: Operand) -> None:
    variable.set(variable.get() + amount)


def atomic_get(e: Emitter, word: Variable, order: str = "acquire") -> Reg:
    return e.instruction(word.type, f"load atomic {word.type}, {{}} {order}, align 8", word.address)


def atomic_set(e: Emitter, word: Variable, value: Operand, order: str = "release") -> None:
    e.statement(f"store atomic {{}}, {{}} {order}, align 8", e.coerce(value, word.type), word.address)


def try_change(e: Emitter, word: Variable, old: int, new: int) -> Reg:
    """Atomically replace `old` by `new`; whether that happened."""
    pair = e.instruction(I64, f"cmpxchg {{}}, i64 {old}, i64 {new} seq_cst seq_cst", word.address)
    return e.define(I1, f"extractvalue {{i64, i1}} {pair.text}, 1")


def null(e: Emitter) -> Reg:
    return e.constant(PTR, 0)


def c_int(e: Emitter, value: int) -> Reg:
    return e.constant(I32, value)


def word_at(address: int) -> int:
    return ctypes.c_int64.from_address(address).value
