"""Straight-line LLVM instructions, written as text: llvmlite's own builder costs fifteen times as much."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jitgraph.codegen.llvm.registers import (
    I1,
    I8,
    I32,
    I64,
    PTR,
    Expressions,
    Index,
    KnownMask,
    Operand,
    Reg,
    TailMask,
    Type,
)
from jitgraph.codegen.target import Target
from jitgraph.passes.machine import Machine


class Instructions(Expressions):
    """Appends instructions to the current function. Memory accesses assume only the alignment of one element."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target

    @property
    def machine(self) -> Machine:
        return self.target.machine

    # Constants and conversions

    def constants(self, element: Type, values: Sequence[Any]) -> Reg:
        """A vector with one lane for each value."""
        if len(values) == 1:
            return self.constant(element, values[0])
        lanes = ", ".join(f"{element.text} {element.literal(value)}" for value in values)
        vector = Reg(self, None, element.vector(len(values)), f"<{lanes}>")
        return KnownMask(vector, values) if element is I1 else vector

    def cast(self, opcode: str, value: Reg, element: Type) -> Reg:
        """Convert each lane with sext, zext, trunc, sitofp, fpext, bitcast, ptrtoint and the like."""
        type = element.vector(value.type.lanes)
        return value if type is value.type else self.define(type, f"{opcode} {self.typed(value)} to {type.text}")

    # Arithmetic

    def select(self, condition: Reg | bool, if_true: Operand, if_false: Operand) -> Reg:
        chosen = self.coerce(condition, I1)
        a, b = (self.splat(x, max(x.type.lanes, chosen.type.lanes)) for x in self.unify(if_true, if_false))
        return self.instruction(a.type, "select {}, {}, {}", chosen, a, b)

    def intrinsic(self, name: str, *operands: Operand) -> Reg:
        """`llvm.<name>` where operands and result share one type: sqrt, fabs, floor, copysign, maximum, smin..."""
        values = self.unify(*operands)
        type = values[0].type
        return self.define(type, f"call {type.text} @llvm.{name}.{type.suffix}({', '.join(map(self.typed, values))})")

    def multiply_add(self, a: Operand, b: Operand, c: Operand) -> Reg:
        """a * b + c, rounded once where the CPU can."""
        x, y, z = self.unify(a, b, c)
        return self.intrinsic("fmuladd", x, y, z) if x.type.is_float else x * y + z

    def minimum(self, a: Index, b: Index) -> Index:
        return min(a, b) if isinstance(a, int) and isinstance(b, int) else self.intrinsic("smin", a, b)

    def maximum(self, a: Index, b: Index) -> Index:
        return max(a, b) if isinstance(a, int) and isinstance(b, int) else self.intrinsic("smax", a, b)

    # Lanes

    def extract(self, vector: Reg, lane: Index) -> Reg:
        if vector.type.lanes == 1:
            return vector
        return self.instruction(vector.type.scalar, "extractelement {}, {}", vector, self.coerce(lane))

    def insert(self, vector: Reg, lane: Index, value: Reg) -> Reg:
        if vector.type.lanes == 1:
            return value
        return self.instruction(vector.type, "insertelement {}, {}, {}", vector, value, self.coerce(lane))

    def shuffle(self, first: Reg, second: Reg, lanes: Sequence[int]) -> Reg:
        """Pick lanes from two vectors, or scalars, laid end to end."""
        if len(lanes) == 1:
            which, lane = divmod(lanes[0], first.type.lanes)
            return self.extract(second if which else first, lane)
        if first.type.lanes == 1:
            first = second = self.insert(self.splat(first, 2), 1, second)
        picks = self.constants(I32, lanes)
        return self.instruction(first.type.vector(len(lanes)), "shufflevector {}, {}, {}", first, second, picks)

    def any_lane(self, mask: Reg) -> Reg:
        if mask.type.lanes == 1:
            return mask
        return self.instruction(I1, f"call i1 @llvm.vector.reduce.or.{mask.type.suffix}({{}})", mask)

    def lane_bits(self, mask: Reg) -> Reg:
        """An i64 with bit i set if lane i is."""
        narrow = f"i{mask.type.lanes}"
        return self.define(I64, f"zext {narrow} {self.instruction(I64, f'bitcast {{}} to {narrow}', mask).text} to i64")

    def first_lanes(self, count: Index, lanes: int) -> Reg | None:
        """A mask of the lanes below `count`, which must fit an i32; None if that is known to be all of them."""
        if isinstance(count, int):
            return None if count >= lanes else self.constants(I1, [lane < count for lane in range(lanes)])
        return TailMask(self.constants(I32, range(lanes)) < self.cast("trunc", count, I32), count)

    def transpose(self, rows: Sequence[Reg]) -> list[Reg]:
        """The columns of a square block, given as one vector a row."""
        size, block = len(rows), list(rows)
        # First within 16-byte groups, then whole groups: x86 has one cheap instruction for each of these shuffles.
        group = min(size, 16 // rows[0].type.itemsize)
        half = group // 2
        zipped = [lane - lane % group + lane % group // 2 + lane % 2 * size for lane in range(size)]
        for _ in range(group.bit_length() - 1):
            pairs = [(block[row], block[row + half]) for row in range(size) if row % group < half]
            block = [self.shuffle(a, b, [lane + side for lane in zipped]) for a, b in pairs for side in (0, half)]
        evens = [lane + lane // group * group for lane in range(size)]
        for _ in range((size // group).bit_length() - 1):
            pairs = [(block[row], block[row + group]) for row in range(size) if not row & group]
            block = [self.shuffle(a, b, [lane + side for lane in evens]) for side in (0, group) for a, b in pairs]
        return block

    # Memory

    def load(self, type: Type, pointer: Reg, index: Index = 0, mask: Reg | None = None, fill: Operand = 0) -> Reg:
        """Load from `index` scalars past `pointer`. Masked lanes are not touched, and hold the scalar `fill`."""
        address = self.use(self.offset(pointer, index, type))
        if mask is None:
            return self.define(type, f"load {type.text}, ptr {address}, align {type.itemsize}")
        call = f"call {type.text} @llvm.masked.load.{type.suffix}.p0(ptr align {type.itemsize} {address}, {{}}, {{}})"
        return self.instruction(type, call, mask, self.coerce(fill, type))

    def store(self, value: Reg, pointer: Reg, index: Index = 0, mask: Reg | None = None) -> None:
        type = value.type
        address = self.use(self.offset(pointer, index, type))
        if mask is None:
            self.scope.lines.append(f"  store {self.typed(value)}, ptr {address}, align {type.itemsize}")
        else:
            name = f"@llvm.masked.store.{type.suffix}.p0"
            self.statement(f"call void {name}({{}}, ptr align {type.itemsize} {address}, {{}})", value, mask)

    def gather(self, element: Type, pointer: Reg, indices: Reg, mask: Reg | None = None, fill: Operand = 0) -> Reg:
        """Load one scalar for each lane of `indices`."""
        type = element.vector(indices.type.lanes)
        addresses = self.offset(pointer, indices, type)
        name = f"@llvm.masked.gather.{type.suffix}.{addresses.type.suffix}"
        call = f"call {type.text} {name}({addresses.type.text} align {type.itemsize} {addresses.text}, {{}}, {{}})"
        return self.instruction(type, call, self._or_all(mask, type), self.coerce(fill, type))

    def scatter(self, value: Reg, pointer: Reg, indices: Reg, mask: Reg | None = None) -> None:
        type = value.type
        addresses = self.offset(pointer, indices, type)
        name = f"@llvm.masked.scatter.{type.suffix}.{addresses.type.suffix}"
        call = f"call void {name}({{}}, {addresses.type.text} align {type.itemsize} {addresses.text}, {{}})"
        self.statement(call, value, self._or_all(mask, type))

    def _or_all(self, mask: Reg | None, type: Type) -> Reg:
        return self.constant(I1.vector(type.lanes), True) if mask is None else mask

    def prefetch(self, address: Reg) -> None:
        self.statement("call void @llvm.prefetch.p0({}, i32 0, i32 3, i32 1)", address)

    def copy_bytes(self, destination: Reg, source: Reg, size: Index) -> None:
        """The two ranges may overlap."""
        self.statement("call void @llvm.memmove.p0.p0.i64({}, {}, {}, i1 0)", destination, source, self.coerce(size))

    def fill_bytes(self, destination: Reg, byte: int, size: Index) -> None:
        operands = destination, self.constant(I8, byte), self.coerce(size)
        self.statement("call void @llvm.memset.p0.i64({}, {}, {}, i1 0)", *operands)

    def temporary(self, size: int, align: int = 64) -> Reg:
        """`size` bytes that last as long as the current function, and that no other task shares."""
        self.scope.set_aside(name := self.scope.fresh("%s"), size, align)
        return Reg(self, self.scope, PTR, name)

    def spare_word(self) -> Reg:
        """The address of 8 bytes whose contents do not matter."""
        if self.scope.spare_word is None:
            self.scope.spare_word = Reg(self, self.scope, PTR, "%spare")
            self.scope.prologue.append("  %spare = alloca i64")
        return self.scope.spare_word

    def variable(self, initial: Operand, type: Type = I64) -> Variable:
        """A mutable value, set here to `initial`. It ends up in a register."""
        value = self.coerce(initial, type)
        name = self.scope.fresh("%s")
        self.scope.prologue.append(f"  {name} = alloca {value.type.text}")
        variable = Variable(Reg(self, self.scope, PTR, name), value.type)
        variable.set(value)
        return variable

    def lasting_variable(self, initial: int) -> Variable:
        """An i64 that is set when the function starts, and so keeps its value from one chunk of a task to the next."""
        name = self.scope.fresh("%s")
        self.scope.prologue += [f"  {name} = alloca i64", f"  store i64 {initial}, ptr {name}"]
        return Variable(Reg(self, self.scope, PTR, name), I64)


class Variable:
    def __init__(self, address: Reg, type: Type) -> None:
        self.address = address
        self.type = type

    def get(self) -> Reg:
        type = self.type
        return self.address.emitter.instruction(type, f"load {type.text}, {{}}, align {type.itemsize}", self.address)

    def set(self, value: Operand) -> None:
        emitter = self.address.emitter
        stored = emitter.coerce(value, self.type)
        emitter.statement(f"store {{}}, {{}}, align {stored.type.itemsize}", stored, self.address)
