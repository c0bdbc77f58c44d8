"""Elementwise ops as instructions, with NumPy's results for NaN, signed zero and integer overflow.

In registers a bool is an i1, and a float16 is a float32 that is rounded again after every op. No op can trap, and
none is fused with another: `x * s - max(x * s)` must subtract from the very product that the maximum saw.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from jitgraph.codegen.llvm import half, maths
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import F32, F64, I1, I8, I32, I64, Index, Reg, Type, storage_type
from jitgraph.codegen.schedule.expr import Apply, Expr, Literal
from jitgraph.ir.op import Op
from jitgraph.ir.ops import Cast
from jitgraph.ir.types import FLOAT16, DType

Lowering = Callable[..., Reg]  # (emitter, the operands' dtype, *operands)


def register_type(dtype: DType) -> Type:
    return I1 if dtype.kind == "b" else F32 if dtype == FLOAT16 else storage_type(dtype)


def literal(e: Emitter, data: bytes, dtype: DType) -> Reg:
    return e.constant(register_type(dtype), np.frombuffer(data, dtype).item())


def from_memory(e: Emitter, value: Reg, dtype: DType) -> Reg:
    return value.differs(0) if dtype.kind == "b" else half.widen(e, value) if dtype == FLOAT16 else value


def to_memory(e: Emitter, value: Reg, dtype: DType) -> Reg:
    if dtype.kind == "b":
        return e.cast("zext", value, I8)
    return half.narrow(e, value) if dtype == FLOAT16 else value


def evaluate(e: Emitter, terms: Sequence[Expr], term: Apply | Literal, operands: Sequence[Reg]) -> Reg:
    """One of `terms` that touches no memory."""
    if isinstance(term, Literal):
        return literal(e, term.data, term.dtype)
    return apply(e, term.op, operands, terms[term.operands[-1]].dtype)


def apply(e: Emitter, op: Op, operands: Sequence[Reg], dtype: DType) -> Reg:
    """`dtype` is that of the last operand."""
    if isinstance(op, Cast):
        return convert(e, operands[0], dtype, op.dtype)
    lanes = max(operand.type.lanes for operand in operands)
    operands = [e.splat(operand, lanes) for operand in operands]
    if op.name in _LOWERINGS:
        result = _LOWERINGS[op.name](e, dtype, *operands)
    else:
        result = maths.FUNCTIONS[op.name](e, *operands)
    return _rounded(e, result, dtype) if result.type.is_float else result


def instruction_count(op: Op, dtype: DType) -> int:
    """Roughly, for one vector."""
    if op.name in ("floor_div", "mod"):
        return maths.COSTS["fmod"] if dtype.kind == "f" else 100
    return maths.COSTS.get(op.name) or {"div": 8, "sqrt": 12, "mix64": 20, "maximum": 2, "minimum": 2}.get(op.name, 1)


def combine(e: Emitter, kind: str, dtype: DType, total: Reg, value: Reg) -> Reg:
    """One step of a reduction."""
    name = {"sum": "add", "prod": "mul", "max": "maximum", "min": "minimum"}[kind]
    return _LOWERINGS[name](e, dtype, value, total)


def clamp_index(e: Emitter, index: Reg, size: Index) -> Reg:
    return e.intrinsic("smax", e.intrinsic("smin", index, size - 1), 0)


# Casts


def convert(e: Emitter, value: Reg, source: DType, target: DType) -> Reg:
    type = register_type(target)
    if source == target:
        return value
    if target.kind == "b":
        return value.differs(0)
    if source.kind != "f":
        if target.kind == "f":
            return _rounded(e, e.cast("sitofp" if source.kind == "i" else "uitofp", value, type), target)
        return e.cast("trunc" if type.bits < value.type.bits else "sext" if source.kind == "i" else "zext", value, type)
    if target.kind != "f":
        return e.cast("trunc", _saturate(e, value), type)
    if target == FLOAT16 and value.type.bits == 64:
        value = _round_to_odd(e, value)
    return _rounded(e, e.cast("fptrunc" if type.bits < value.type.bits else "fpext", value, type), target)


def _rounded(e: Emitter, value: Reg, dtype: DType) -> Reg:
    return from_memory(e, to_memory(e, value, dtype), dtype) if dtype == FLOAT16 else value


def _round_to_odd(e: Emitter, value: Reg) -> Reg:
    """A float32 that rounds to the same float16 as the float64 does."""
    narrow = e.cast("fptrunc", value, F32)
    size, rounded = (e.intrinsic("fabs", x) for x in (value, e.cast("fpext", narrow, F64)))
    bits = e.cast("bitcast", narrow, I32) - e.cast("zext", rounded > size, I32)
    return e.cast("bitcast", bits | e.cast("zext", e.compare("one", rounded, size), I32), F32)


def _saturate(e: Emitter, value: Reg) -> Reg:
    ends = e.select(value > 0.0, 2**63 - 1, e.select(value < 0.0, -(2**63), 0))
    return e.select(e.intrinsic("fabs", value) < 2.0**63, e.cast("fptosi", value, I64), ends)


# Ops


def _comparison(relation: str) -> Lowering:
    return lambda e, dtype, x, y: e.compare({"f": "o", "i": "s"}.get(dtype.kind, "u") + relation, x, y)


def _extreme(relation: str) -> Lowering:
    def pick(e: Emitter, dtype: DType, x: Reg, y: Reg) -> Reg:
        # Between 0.0 and -0.0, NumPy gives what the CPU's instruction gives; its float16 loops give the first.
        if dtype == FLOAT16:
            x, y = y, x
        elif dtype.kind == "f" and not e.target.is_x86:
            return e.intrinsic("maximum" if relation == "gt" else "minimum", x, y)
        chosen = e.select(_comparison(relation)(e, dtype, x, y), x, y)
        return e.select(x.differs(x), x, chosen) if dtype.kind == "f" else chosen

    return pick


def _abs(e: Emitter, dtype: DType, x: Reg) -> Reg:
    return e.intrinsic("fabs", x) if dtype.kind == "f" else e.select(x < 0, -x, x) if dtype.kind == "i" else x


def _sign(e: Emitter, dtype: DType, x: Reg) -> Reg:
    if dtype.kind == "f":
        return e.select(x > 0.0, 1.0, e.select(x < 0.0, -1.0, e.select(x.equals(0.0), 0.0, x)))
    return e.intrinsic("umin", x, 1) if dtype.kind == "u" else e.intrinsic("smax", e.intrinsic("smin", x, 1), -1)


def _divmod(e: Emitter, dtype: DType, x: Reg, y: Reg) -> tuple[Reg, Reg]:
    """As Python's, except that integers give 0 for a divisor of 0."""
    if dtype.kind == "u":
        divisor = e.intrinsic("umax", y, 1)
        return e.select(y.equals(0), 0, e.binary("udiv", x, divisor)), e.binary("urem", x, divisor)
    if dtype.kind == "i":
        would_trap = y.equals(0) | y.equals(-1)
        divisor = e.select(would_trap, 1, y)
        quotient = x // divisor
        rest = x - quotient * divisor
        is_over = rest.differs(0) & ((rest ^ y) < 0)
        return e.select(would_trap, x * y, e.select(is_over, quotient - 1, quotient)), e.select(is_over, rest + y, rest)
    rest = maths.FUNCTIONS["fmod"](e, x, y)
    is_over = rest.differs(0.0) & ((y < 0.0) ^ (rest < 0.0))
    near = (x - rest) / y
    near = e.select(is_over, near - 1.0, near)
    whole, plain = e.intrinsic("floor", near), x / y
    whole = e.select(
        near.equals(0.0), e.intrinsic("copysign", 0.0, plain), e.select(near - whole > 0.5, whole + 1.0, whole)
    )
    rest = e.select(rest.equals(0.0), e.intrinsic("copysign", 0.0, y), e.select(is_over, rest + y, rest))
    return e.select(y.equals(0.0), plain, whole), rest


def _power(e: Emitter, dtype: DType, x: Reg, y: Reg) -> Reg:
    if dtype.kind == "f":
        return maths.FUNCTIONS["pow"](e, x, y)
    is_negative = _comparison("lt")(e, dtype, y, e.constant(y.type, 0))
    result, base, bits = e.variable(1, x.type), e.variable(x), e.variable(e.select(is_negative, y & 1, y))
    with e.forever() as leave_if:
        leave_if(~e.any_lane(bits.get().differs(0)))
        result.set(e.select((bits.get() & 1).differs(0), result.get() * base.get(), result.get()))
        base.set(base.get() * base.get())
        bits.set(e.binary("lshr", bits.get(), 1))
    return e.select(is_negative & x.differs(1) & x.differs(-1), 0, result.get())


def _mix64(e: Emitter, dtype: DType, x: Reg) -> Reg:
    x = e.cast("sext", x, I64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        x = (x ^ e.binary("lshr", x, shift)) * factor
    return x ^ e.binary("lshr", x, 31)


# Every other elementwise op is in `maths.FUNCTIONS` under its own name.
_LOWERINGS: dict[str, Lowering] = {
    "add": lambda e, dtype, x, y: x + y,
    "sub": lambda e, dtype, x, y: x - y,
    "mul": lambda e, dtype, x, y: x * y,
    "div": lambda e, dtype, x, y: x / y,
    "neg": lambda e, dtype, x: -x,
    "floor_div": lambda e, dtype, x, y: _divmod(e, dtype, x, y)[0],
    "mod": lambda e, dtype, x, y: _divmod(e, dtype, x, y)[1],
    "pow": _power,
    "maximum": _extreme("gt"),
    "minimum": _extreme("lt"),
    "abs": _abs,
    "sign": _sign,
    "floor": lambda e, dtype, x: e.intrinsic("floor", x),
    "ceil": lambda e, dtype, x: e.intrinsic("ceil", x),
    "round": lambda e, dtype, x: e.intrinsic("rint", x),
    "sqrt": lambda e, dtype, x: e.intrinsic("sqrt", x),
    "equal": lambda e, dtype, x, y: x.equals(y),
    "not_equal": lambda e, dtype, x, y: x.differs(y),
    "less": _comparison("lt"),
    "less_equal": _comparison("le"),
    "and": lambda e, dtype, x, y: x & y,
    "or": lambda e, dtype, x, y: x | y,
    "xor": lambda e, dtype, x, y: x ^ y,
    "not": lambda e, dtype, x: ~x,
    "mix64": _mix64,
    "where": lambda e, dtype, keep, x, y: e.select(keep, x, y),
}
