"""Conversions between float16 and float32.

Without F16C, LLVM calls helpers from a C compiler's runtime library, which a Python process need not have.
"""

from __future__ import annotations

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import F16, F32, I16, I32, Reg

_DROPPED_BITS = 13  # of a float32's fraction
_REBIAS = (127 - 15) << 23


def widen(e: Emitter, value: Reg) -> Reg:
    if e.target.has_half_conversions:
        return e.cast("fpext", value, F32)
    bits = e.cast("zext", e.cast("bitcast", value, I16), I32)
    size = (bits & 0x7FFF) << _DROPPED_BITS
    finite = e.cast("bitcast", e.cast("bitcast", size, F32) * 2.0 ** (127 - 15), I32)  # subnormals too
    result = e.select((bits & 0x7C00).equals(0x7C00), size | 0x7F800000, finite)
    return e.cast("bitcast", result | (bits & 0x8000) << 16, F32)


def narrow(e: Emitter, value: Reg) -> Reg:
    if e.target.has_half_conversions:
        return e.cast("fptrunc", value, F16)
    bits, size = e.cast("bitcast", value, I32), e.intrinsic("fabs", value)
    magnitude = bits & 0x7FFFFFFF
    # Adding 0.5, whose last place is that of a subnormal float16, makes the CPU do the rounding.
    subnormal = e.cast("bitcast", size + 0.5, I32) & 0x7FF
    normal = (magnitude - _REBIAS + 0xFFF + (magnitude >> _DROPPED_BITS & 1)) >> _DROPPED_BITS  # ties go to even
    result = e.select(size < 2.0**-14, subnormal, e.select(size < 2.0**16, normal, 0x7C00))
    result = e.select(size.differs(size), 0x7E00, result)
    return e.cast("bitcast", e.cast("trunc", result | bits >> 16 & 0x8000, I16), F16)
