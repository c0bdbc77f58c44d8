"""LLVM types, and values whose Python operators emit instructions."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from jitgraph.ir.dims import TYPICAL_SIZE

_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}
# For one function's temporaries. A thread's whole stack may have 128 KB, or less if the user says so.
_MOST_STACK_BYTES = 4096


class Type:
    """A scalar (one lane) or vector type. Types are interned, so compare them with `is`."""

    def __init__(self, element: str, lanes: int) -> None:
        self.lanes = lanes
        self.is_float = element in _FLOAT_BITS
        self.bits = _FLOAT_BITS.get(element) or (64 if element == "ptr" else int(element[1:]))
        self.itemsize = (self.bits + 7) // 8
        self.text = element if lanes == 1 else f"<{lanes} x {element}>"
        scalar_suffix = f"f{self.bits}" if self.is_float else "p0" if element == "ptr" else element
        self.suffix = scalar_suffix if lanes == 1 else f"v{lanes}{scalar_suffix}"  # in the names of intrinsics
        self._element = element

    def __repr__(self) -> str:
        return self.text

    def vector(self, lanes: int) -> Type:
        return _type(self._element, lanes)

    @property
    def scalar(self) -> Type:
        return _type(self._element, 1)

    @property
    def as_integer(self) -> Type:
        return _type(f"i{self.bits}", self.lanes)

    def literal(self, value: Any) -> str:
        """The text of a scalar constant of this type's elements."""
        if self.is_float:
            if self.bits < 64:
                with np.errstate(over="ignore"):
                    value = np.float32(value) if self.bits == 32 else np.float16(value)
            return "0x" + struct.pack(">d", float(value)).hex().upper()
        if self._element == "ptr":
            return f"inttoptr (i64 {value} to ptr)" if value else "null"
        if self.bits == 1:
            return "true" if value else "false"
        half = 1 << (self.bits - 1)
        return str((int(value) + half) % (2 * half) - half)


@functools.cache
def _type(element: str, lanes: int) -> Type:
    return Type(element, lanes)


I1, I8, I16, I32, I64 = (_type(f"i{bits}", 1) for bits in (1, 8, 16, 32, 64))
F16, F32, F64, PTR = (_type(name, 1) for name in ("half", "float", "double", "ptr"))


def storage_type(dtype: np.dtype[Any]) -> Type:
    """How an element lies in memory. A bool is an i8 holding 0 or 1; integers carry no sign."""
    return {2: F16, 4: F32, 8: F64}[dtype.itemsize] if dtype.kind == "f" else _type(f"i{8 * dtype.itemsize}", 1)


class Reg:
    """An SSA value or a constant.

    Operators take Python numbers too, and spread a scalar over the lanes of a vector. Integers count as signed,
    and `//` and `%` truncate, so they agree with Python on sizes. Float comparisons are false for NaN.
    """

    __slots__ = ("emitter", "scope", "text", "type")
    __array_ufunc__ = None  # a NumPy scalar on the left defers to the reflected operators

    def __init__(self, emitter: Expressions, scope: Scope | None, type: Type, text: str) -> None:
        self.emitter = emitter
        self.scope = scope  # the function that defines it; None for a constant
        self.type = type
        self.text = text

    def __repr__(self) -> str:
        return f"{self.type} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("the value of a register is not known until the code runs")

    def _is_integer(self, other: Operand, value: int) -> bool:
        return type(other) is int and other == value and not self.type.is_float

    def _arithmetic(self, name: str, left: Operand, right: Operand) -> Reg:
        return self.emitter.binary("f" + name if self.type.is_float else name, left, right)

    def _compare(self, name: str, other: Operand) -> Reg:
        return self.emitter.compare(("o" if self.type.is_float else "s") + name, self, other)

    def __add__(self, other: Operand) -> Reg:
        return self if self._is_integer(other, 0) else self._arithmetic("add", self, other)

    def __sub__(self, other: Operand) -> Reg:
        return self if self._is_integer(other, 0) else self._arithmetic("sub", self, other)

    def __rsub__(self, other: Operand) -> Reg:
        return self._arithmetic("sub", other, self)

    def __mul__(self, other: Operand) -> Reg:
        if self._is_integer(other, 0):
            return self.emitter.constant(self.type, 0)
        return self if self._is_integer(other, 1) else self._arithmetic("mul", self, other)

    def __truediv__(self, other: Operand) -> Reg:
        return self.emitter.binary("fdiv", self, other)

    def __rtruediv__(self, other: Operand) -> Reg:
        return self.emitter.binary("fdiv", other, self)

    def __floordiv__(self, other: Operand) -> Reg:
        return self if self._is_integer(other, 1) else self.emitter.binary("sdiv", self, other)

    def __rfloordiv__(self, other: Operand) -> Reg:
        return self.emitter.binary("sdiv", other, self)

    def __mod__(self, other: Operand) -> Reg:
        return self.emitter.binary("srem", self, other)

    def __rmod__(self, other: Operand) -> Reg:
        return self.emitter.binary("srem", other, self)

    def __neg__(self) -> Reg:
        return self.emitter.instruction(self.type, "fneg {}", self) if self.type.is_float else 0 - self

    def __invert__(self) -> Reg:
        return self ^ -1

    def __and__(self, other: Operand) -> Reg:
        return self.emitter.binary("and", self, other)

    def __or__(self, other: Operand) -> Reg:
        return self.emitter.binary("or", self, other)

    def __xor__(self, other: Operand) -> Reg:
        return self.emitter.binary("xor", self, other)

    def __lshift__(self, other: Operand) -> Reg:
        return self.emitter.binary("shl", self, other)

    def __rshift__(self, other: Operand) -> Reg:
        return self.emitter.binary("ashr", self, other)

    def __lt__(self, other: Operand) -> Reg:
        return self._compare("lt", other)

    def __le__(self, other: Operand) -> Reg:
        return self._compare("le", other)

    def __gt__(self, other: Operand) -> Reg:
        return self._compare("gt", other)

    def __ge__(self, other: Operand) -> Reg:
        return self._compare("ge", other)

    def equals(self, other: Operand) -> Reg:
        return self.emitter.compare("oeq" if self.type.is_float else "eq", self, other)

    def differs(self, other: Operand) -> Reg:
        return self.emitter.compare("une" if self.type.is_float else "ne", self, other)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__


class KnownMask(Reg):
    """A constant mask."""

    __slots__ = ("flags",)

    def __init__(self, mask: Reg, flags: Sequence[bool]) -> None:
        super().__init__(mask.emitter, mask.scope, mask.type, mask.text)
        self.flags = flags


class TailMask(Reg):
    """A mask of the lanes below `count`, which may be negative, or more than there are."""

    __slots__ = ("count",)

    def __init__(self, mask: Reg, count: Reg) -> None:
        super().__init__(mask.emitter, mask.scope, mask.type, mask.text)
        self.count = count


Operand: TypeAlias = Reg | int | float
Index: TypeAlias = Reg | int  # a size or offset: an int when known at compile time, else an i64


class Scope:
    """The function being written."""

    def __init__(self, has_workspace: bool = False) -> None:
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.names = 0
        self.captures: dict[Reg, str] = {}  # values of enclosing functions, which become parameters
        self.launch_bytes = 0  # room for the captures of the parallel kernels that it starts
        self.has_workspace = has_workspace
        self.spare_word: Reg | None = None
        self.stack_bytes = 0
        self.own_bytes = 0  # of the workspace, for its temporaries
        self.inner_bytes = 0  # of the workspace, after those, for the kernels that it runs

    @property
    def workspace_bytes(self) -> int:
        return self.own_bytes + self.inner_bytes

    def set_aside(self, name: str, size: int, align: int) -> None:
        """Define `name` as the address of `size` bytes: on the stack while that stays small, else in the workspace."""
        if self.stack_bytes + size <= _MOST_STACK_BYTES:
            self.stack_bytes += size
            self.prologue.append(f"  {name} = alloca [{size} x i8], align {align}")
        else:
            assert self.has_workspace, "only `main` and kernels can have large temporaries"
            self.prologue.append(f"  {name} = getelementptr i8, ptr %workspace, i64 {self.own_bytes}")
            self.own_bytes += -(-size // 64) * 64

    def fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"


class Expressions:
    """Appends to the current function what the operators of a `Reg` need. `Instructions` has the rest."""

    def __init__(self) -> None:
        self.scope = Scope()

    def use(self, value: Reg) -> str:
        """The name of `value` in the current function."""
        scope = self.scope
        if value.scope is scope or value.scope is None:
            return value.text
        return scope.captures.setdefault(value, f"%c{len(scope.captures)}")

    def typed(self, value: Reg) -> str:
        return f"{value.type.text} {self.use(value)}"

    def define(self, type: Type, text: str) -> Reg:
        scope = self.scope
        name = scope.fresh("%v")
        scope.lines.append(f"  {name} = {text}")
        return Reg(self, scope, type, name)

    def instruction(self, type: Type, template: str, *operands: Reg) -> Reg:
        """Any instruction that has a result. Each `{}` becomes an operand, preceded by its type."""
        return self.define(type, template.format(*map(self.typed, operands)))

    def statement(self, template: str, *operands: Reg) -> None:
        self.scope.lines.append("  " + template.format(*map(self.typed, operands)))

    def constant(self, type: Type, value: Any) -> Reg:
        """The same number in every lane."""
        literal = type.literal(value)
        return Reg(self, None, type, literal if type.lanes == 1 else f"splat ({type.scalar.text} {literal})")

    def coerce(self, value: Operand, type: Type = I64) -> Reg:
        """A Python number as a constant of `type`, or a register spread over the lanes of `type`."""
        if not isinstance(value, Reg):
            return self.constant(type, value)
        return self.splat(value, type.lanes) if value.type.lanes < type.lanes else value

    def unify(self, *operands: Operand) -> list[Reg]:
        """The operands in the widest type among them."""
        widest = None
        for operand in operands:
            if isinstance(operand, Reg) and (widest is None or operand.type.lanes > widest.lanes):
                widest = operand.type
        return [self.coerce(operand, widest or I64) for operand in operands]

    def splat(self, value: Reg, lanes: int) -> Reg:
        if value.type.lanes == lanes:
            return value
        type = value.type.vector(lanes)
        first = self.define(type, f"insertelement {type.text} poison, {self.typed(value)}, i64 0")
        return self.define(type, f"shufflevector {first!r}, {type.text} poison, <{lanes} x i32> zeroinitializer")

    def binary(self, opcode: str, left: Operand, right: Operand) -> Reg:
        a, b = self.unify(left, right)
        return self.define(a.type, f"{opcode} {self.typed(a)}, {self.use(b)}")

    def compare(self, predicate: str, left: Operand, right: Operand) -> Reg:
        a, b = self.unify(left, right)
        opcode = "fcmp" if a.type.is_float else "icmp"
        return self.define(I1.vector(a.type.lanes), f"{opcode} {predicate} {self.typed(a)}, {self.use(b)}")

    def offset(self, pointer: Reg, index: Index, element: Type = I8) -> Reg:
        """The address `index` elements further on. A vector of indices gives a vector of addresses."""
        if is_static(index, 0):
            return pointer
        steps = self.coerce(index)
        type = PTR.vector(max(steps.type.lanes, pointer.type.lanes))
        return self.define(type, f"getelementptr {element.scalar.text}, {self.typed(pointer)}, {self.typed(steps)}")


def ceil_div(size: Index, divisor: Index) -> Index:
    return (size + (divisor - 1)) // divisor


def round_up(size: Index, multiple: int) -> Index:
    return ceil_div(size, multiple) * multiple


def is_static(size: Index, value: int) -> bool:
    """Whether the size is known at compile time to be `value`."""
    return isinstance(size, int) and size == value


def guess(size: Index) -> int:
    """A size for making choices that cannot wait until run time."""
    return size if isinstance(size, int) else TYPICAL_SIZE
