"""Loads and stores of some lanes of a vector, for CPUs that have no masked moves: NEON, and x86 before AVX2.

LLVM would branch on each lane. Here a loop's tail moves as whole vectors of half, a quarter, ... of the width, one for
each bit of its length. Only a mask that is neither known nor a tail goes lane by lane, and that takes no branch.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jitgraph.codegen.llvm.control import ControlFlow
from jitgraph.codegen.llvm.registers import I1, Index, KnownMask, Reg, TailMask, Type


def load(e: ControlFlow, pointer: Reg, mask: Reg, fill: Reg) -> Reg:
    type = fill.type
    if isinstance(mask, KnownMask):
        return _load_known(e, pointer, mask.flags, fill)
    result = e.variable(fill)
    whole, part = e.branch(_is_full(e, mask))
    with whole:
        result.set(e.load(type, pointer))
    with part:
        if isinstance(mask, TailMask):
            result.set(_load_tail(e, pointer, e.coerce(e.maximum(mask.count, 0)), fill))
        else:
            result.set(gather(e, pointer, range(type.lanes), mask, fill))
    return result.get()


def store(e: ControlFlow, value: Reg, pointer: Reg, mask: Reg) -> None:
    if isinstance(mask, KnownMask):
        return _store_known(e, value, pointer, mask.flags)
    whole, part = e.branch(_is_full(e, mask))
    with whole:
        e.store(value, pointer)
    with part:
        if isinstance(mask, TailMask):
            _store_tail(e, value, pointer, e.coerce(e.maximum(mask.count, 0)))
        else:
            scatter(e, value, pointer, range(value.type.lanes), mask)


def gather(e: ControlFlow, pointer: Reg, indices: Sequence[Index], mask: Reg | None, fill: Reg) -> Reg:
    result = fill
    for lane, address in _addresses(e, pointer, fill.type, indices, mask):
        result = e.insert(result, lane, e.load(fill.type.scalar, address))
    return result if mask is None or isinstance(mask, KnownMask) else e.select(mask, result, fill)


def scatter(e: ControlFlow, value: Reg, pointer: Reg, indices: Sequence[Index], mask: Reg | None) -> None:
    for lane, address in _addresses(e, pointer, value.type, indices, mask):
        e.store(e.extract(value, lane), address)


def _addresses(
    e: ControlFlow, pointer: Reg, type: Type, indices: Sequence[Index], mask: Reg | None
) -> Iterator[tuple[int, Reg]]:
    """A lane that turns out to be masked gets the address of a word that nothing else uses."""
    for lane, index in enumerate(indices):
        if mask is None or isinstance(mask, KnownMask):
            if mask is None or mask.flags[lane]:
                yield lane, e.offset(pointer, index, type)
        else:
            is_on = mask.count > lane if isinstance(mask, TailMask) else e.extract(mask, lane)
            yield lane, e.select(is_on, e.offset(pointer, index, type), e.spare_word())


def _is_full(e: ControlFlow, mask: Reg) -> Reg:
    if isinstance(mask, TailMask):
        return mask.count >= mask.type.lanes
    return e.instruction(I1, f"call i1 @llvm.vector.reduce.and.{mask.type.suffix}({{}})", mask)


def _halves(e: ControlFlow, vector: Reg) -> tuple[Reg, Reg]:
    half = vector.type.lanes // 2
    return e.shuffle(vector, vector, range(half)), e.shuffle(vector, vector, range(half, 2 * half))


def _joined(e: ControlFlow, low: Reg, high: Reg) -> Reg:
    return e.shuffle(low, high, range(2 * low.type.lanes))


def _load_known(e: ControlFlow, pointer: Reg, flags: Sequence[bool], fill: Reg) -> Reg:
    if all(flags) or not any(flags):
        return e.load(fill.type, pointer) if all(flags) else fill
    half, (low, high) = len(flags) // 2, _halves(e, fill)
    further = e.offset(pointer, half, fill.type)
    return _joined(e, _load_known(e, pointer, flags[:half], low), _load_known(e, further, flags[half:], high))


def _store_known(e: ControlFlow, value: Reg, pointer: Reg, flags: Sequence[bool]) -> None:
    if all(flags):
        e.store(value, pointer)
    elif any(flags):
        half, (low, high) = len(flags) // 2, _halves(e, value)
        _store_known(e, low, pointer, flags[:half])
        _store_known(e, high, e.offset(pointer, half, value.type), flags[half:])


def _load_tail(e: ControlFlow, pointer: Reg, count: Reg, fill: Reg) -> Reg:
    """The last `count % lanes` of `count` elements, and then `fill`, which is the same in every lane."""
    lanes = fill.type.lanes
    if lanes == 1:
        return fill
    narrow = _halves(e, fill)[0]
    rest = _load_tail(e, pointer, count, narrow)
    result = e.variable(_joined(e, rest, narrow))
    with e.when((count & lanes // 2).differs(0)):
        result.set(_joined(e, e.load(narrow.type, pointer, count & -lanes), rest))
    return result.get()


def _store_tail(e: ControlFlow, value: Reg, pointer: Reg, count: Reg) -> None:
    while (lanes := value.type.lanes) > 1:
        low, high = _halves(e, value)
        rest = e.variable(low)
        with e.when((count & lanes // 2).differs(0)):
            e.store(low, pointer, count & -lanes)
            rest.set(high)
        value = rest.get()
