"""Rewrites the primitives that ONNX lacks, or defines less strictly, in terms of those that it has."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from jitgraph._tensor.formulas import has_sign_bit
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node, Value, scalar
from jitgraph.ir.op import Op
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.replay import Replay
from jitgraph.ir.types import BOOL, FLOAT64, INT64, INTEGERS, replace_axis

Rule = TypeVar("Rule", bound=Callable[..., Sequence[Value] | Value | None])
_LONGEST_NARROW_SUM = 1024
_EXPANSIONS: dict[str, Callable[..., Sequence[Value] | Value | None]] = {}


def expansion(name: str) -> Callable[[Rule], Rule]:
    """Registers `rule(op, *operands)`, which gives None to keep the op."""

    def register(rule: Rule) -> Rule:
        _EXPANSIONS[name] = rule
        return rule

    return register


class Expand(Replay):
    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        op = node.op
        if op.regions:
            return super().visit(node, inputs) if (inlined := op.expand(inputs, self)) is None else inlined
        result = _EXPANSIONS[op.name](op.sized(self), *inputs) if op.name in _EXPANSIONS else None
        return super().visit(node, inputs) if result is None else (result,) if isinstance(result, Value) else result


@expansion("overlay")
def _overlay(op: Op, x: Value, data: Value) -> Value:
    return data


@expansion("sigmoid")
def _sigmoid(op: Op, x: Value) -> Value:
    return 1 / (1 + ops.exp(-x))  # onnxruntime's own is flat in the tails, where a logarithm would show it


@expansion("expm1")
def _expm1(op: Op, x: Value) -> Value:
    # Near 0, the logarithm cancels the rounding error of the exponential.
    grown = ops.exp(x)
    near = ops.where(ops.equal(grown, ops.like(x, 1)), x, (grown - 1) * (x / ops.log(grown)))
    return ops.where(ops.abs(x) < 1, near, grown - 1)


@expansion("log1p")
def _log1p(op: Op, x: Value) -> Value:
    rounded = 1 + x
    near = ops.where(ops.equal(rounded, ops.like(x, 1)), x, ops.log(rounded) * (x / (rounded - 1)))
    return ops.where(ops.abs(x) < 1, near, ops.log(rounded))


@expansion("log2")
@expansion("log10")
def _log_in_base(op: Op, x: Value) -> Value:
    return ops.cast(ops.log(ops.cast(x, FLOAT64)) / math.log(int(op.name.removeprefix("log"))), x.dtype)


@expansion("atan2")
def _atan2(op: Op, y: Value, x: Value) -> Value:
    rise, run = ops.abs(y), ops.abs(x)
    diagonal = ops.mask(rise > 0, ops.like(x, 1))  # for 0/0 and inf/inf
    angle = ops.atan(ops.where(ops.equal(rise, run), diagonal, rise / run))
    angle = ops.where(has_sign_bit(x), math.pi - angle, angle)
    return ops.where(has_sign_bit(y), -angle, angle)


@expansion("cast")
def _saturating_cast(op: ops.Cast, x: Value) -> Value | None:
    if x.dtype.kind != "f" or op.dtype.kind not in INTEGERS:
        return None
    wide = ops.cast(x, FLOAT64)
    inside = ops.cast(ops.mask(ops.abs(wide) < 2.0**63, wide), INT64)
    low = ops.where(wide <= -(2.0**63), scalar(-(2**63), INT64), inside)
    return ops.cast(ops.where(wide >= 2.0**63, scalar(2**63 - 1, INT64), low), op.dtype)


@expansion("reduce")
def _reduce(op: ops.Reduce, x: Value) -> Value | None:
    """Runtimes skip NaN in an extreme, and let a long float32 sum drift."""
    if x.dtype.kind in INTEGERS and op.kind in ("sum", "prod"):
        return _integer_reduction(op, x)
    if x.dtype.kind != "f" or op.kind == "prod":
        return None
    if op.kind != "sum":
        return op(x) + ops.Reduce("sum", op.axes)(ops.mask(ops.not_equal(x, x), x))
    is_short = dims.at_most(dims.product(x.shape[axis] for axis in op.axes), _LONGEST_NARROW_SUM)
    return None if is_short else ops.cast(op(ops.cast(x, FLOAT64)), x.dtype)


def _integer_reduction(op: ops.Reduce, x: Value) -> Value:
    """onnxruntime reduces in float64, which rounds beyond 2**53 and does not wrap."""
    kept = [1 if axis in op.axes else size for axis, size in enumerate(x.shape)]
    order = (*op.axes, *(axis for axis in range(x.rank) if axis not in op.axes))
    count = dims.product(x.shape[axis] for axis in op.axes)
    if op.kind == "sum":
        matrix = ops.reshape(ops.Permute(order)(x), [count, dims.product(kept)])
        return ops.reshape(ops.matmul(ops.full([1, count], 1, x.dtype), matrix), kept)
    rows = ops.reshape(ops.Permute(order)(x), [count, *kept])
    return loop(lambda _, carries, row: [carries[0] * row[0]], [ops.full(kept, 1, x.dtype)], [rows], count)[1]


@expansion("pow")
def _integer_power(op: Op, x: Value, y: Value) -> Value | None:
    """By squaring, since onnxruntime goes through float64 here too."""
    if x.dtype.kind not in INTEGERS:
        return None

    def step(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
        result, base, bits = carries
        is_odd = ops.equal(bits & 1, ops.like(bits, 1))
        return [ops.where(is_odd, result * base, result), base * base, ops.floor_div(bits, ops.like(bits, 2))]

    known, ones = ops.known_array(y), ops.full(op.infer(x.type, y.type).shape, 1, x.dtype)
    trips = 8 * x.dtype.itemsize if known is None else max(1, int(known.max(initial=0)).bit_length())
    result = loop(step, [ones, x, ops.where(y < 0, y & 1, y)], (), trips)[1]
    is_unit = ops.equal(ops.abs(x), ops.like(x, 1))
    return ops.mask((y >= 0) | is_unit, result)


@expansion("unique_rows")
def _unique_rows(op: Op, x: Value) -> Sequence[Value] | None:
    """onnxruntime takes NaN to equal every number. In these keys it sorts last, and makes its row unlike any other."""
    if x.dtype.kind != "f":
        return None
    (count, width), is_nan = x.shape, ops.not_equal(x, x)
    flags, numbers = ops.cast(is_nan, FLOAT64), ops.cast(ops.mask(~is_nan, x), FLOAT64)
    pairs = ops.concat([ops.reshape(part, [count, width, 1]) for part in (flags, numbers)], 2)
    has_nan = ops.Reduce("sum", (1,))(flags) > 0
    positions = ops.mask(has_nan, ops.reshape(ops.Iota(count, FLOAT64)(), [count, 1]))
    return op.apply(ops.concat([ops.reshape(pairs, [count, 2 * width]), positions], 1))


@expansion("update")
def _update(op: ops.Update | ops.Embed, x: Value, part: Value) -> Value:
    total, count = x.type.size, part.type.size
    positions = ops.Slice(op.starts, op.sizes, op.steps)(ops.reshape(ops.Iota(total)(), x.shape))
    flat = ops.Scatter(0, False)(ops.reshape(x, [total]), ops.reshape(positions, [count]), ops.reshape(part, [count]))
    return ops.reshape(flat, x.shape)


@expansion("embed")
def _strided_embed(op: ops.Embed, part: Value) -> Value | None:
    return None if set(op.steps) == {1} else _update(op, ops.full(op.shape, 0, part.dtype), part)


@expansion("recurrence")
def _recurrence(op: ops.Recurrence, a: Value, b: Value) -> Value:
    def step(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
        started, previous = carries
        value = ops.where(started, rows[0] * previous + rows[1], rows[1])
        return [ops.like(started, True), value, value]

    start = [ops.full((), False, BOOL), ops.full(replace_axis(b.shape, op.axis), 0, b.dtype)]
    scanned = [ops.move_axis(x, op.axis, 0) for x in (a, b)]
    return ops.move_axis(loop(step, start, scanned, b.shape[op.axis], op.reverse)[-1], 0, op.axis)
