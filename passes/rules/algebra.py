"""Rewrites of arithmetic. None assumes that a float is finite."""

from __future__ import annotations

import math

import numpy as np

from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node, Value, scalar
from jitgraph.ir.op import Op
from jitgraph.ir.ops.complex import AsComplex, AsReal
from jitgraph.ir.types import BOOL, FLOAT32, FLOAT64, extent_type
from jitgraph.passes.rules.constants import constant_of, number_of
from jitgraph.passes.rules.registry import rule

ELEMENTWISE = [op for op in vars(ops).values() if isinstance(op, ops.Elementwise)]


@rule(ops.identity, ops.stop_gradient, ops.overlay, ops.residual)
def drop_gradient_marker(op: Op, *inputs: Value) -> Value:
    """Exact."""
    return inputs[-1]


def _unbroadcast(x: Value) -> Value:
    return x.node.inputs[0] if x.node is not None and type(x.node.op) is ops.Broadcast else x


def _widened(result: Value, *operands: Value) -> Value:
    """`result`, in the shape that an elementwise op on `operands` has."""
    return ops.broadcast_to(result, ops.broadcast_shapes("simplify", [x.type for x in operands]))


@rule(*ELEMENTWISE, ops.Cast)
def broadcast_last(op: Op, *inputs: Value) -> Value | None:
    """Compute on the small operands, and broadcast the result if that is still needed. Exact."""
    sources = tuple(map(_unbroadcast, inputs))
    return None if sources == inputs else _widened(op(*sources), *inputs)


@rule(ops.Constant)
def single_element(op: ops.Constant) -> Value | None:
    """Exact."""
    return (
        ops.Broadcast(op.value.shape)(ops.constant(op.value.reshape(())))
        if op.value.size == 1 and op.value.ndim
        else None
    )


@rule(ops.mul)
def multiply_by_unit(op: Op, a: Value, b: Value) -> Value | None:
    """Exact."""
    for x, factor in (a, number_of(b)), (b, number_of(a)):
        if factor in (1, -1) and x.dtype.kind != "c":  # there it can change the sign of a zero part
            return x if factor == 1 else -x
    return None


@rule(ops.add, ops.sub)
def add_zero(op: Op, a: Value, b: Value) -> Value | None:
    """Exact: for floats only `x - 0.0` and `x + -0.0` keep the sign of a zero."""
    for x, other in [(a, b), (b, a)][: 2 if op is ops.add else 1]:
        zero = number_of(other)
        if (
            zero == 0
            and x.dtype.kind != "c"
            and (x.dtype.kind != "f" or math.copysign(1, zero) == (-1 if op is ops.add else 1))
        ):
            return x
    return None


@rule(ops.add, ops.sub)
def absorb_negation(op: Op, a: Value, b: Value) -> Value | None:
    """Exact."""
    if b.node is not None and b.node.op is ops.neg:
        return (ops.sub if op is ops.add else ops.add)(a, b.node.inputs[0])
    if op is ops.add and a.node is not None and a.node.op is ops.neg:
        return b - a.node.inputs[0]
    return None


@rule(ops.mul)
def negate_last(op: Op, a: Value, b: Value) -> Value | None:
    """Move a negation towards the sum that will absorb it. Exact."""
    for x, other in (a, b), (b, a):
        if x.node is not None and x.node.op is ops.neg and x.shape == other.shape and x.dtype.kind != "c":
            return -(x.node.inputs[0] * other)
    return None


@rule(ops.div)
def divide_by_power_of_two(op: Op, x: Value, y: Value) -> Value | None:
    """Exact."""
    divisor = number_of(y)
    if isinstance(divisor, float) and abs(math.frexp(divisor)[0]) == 0.5 and 2**-14 <= abs(divisor) <= 2**14:
        return x * float(1 / divisor)
    return None


@rule(ops.neg, ops.not_, ops.conjugate)
def cancel_involution(op: Op, x: Value) -> Value | None:
    """Exact."""
    return x.node.inputs[0] if x.node is not None and x.node.op is op else None


@rule(AsReal, AsComplex)
def cancel_reinterpretation(op: Op, x: Value) -> Value | None:
    """Exact."""
    return (
        x.node.inputs[0]
        if x.node is not None and isinstance(x.node.op, AsReal | AsComplex) and x.node.op != op
        else None
    )


@rule(ops.pow)
def small_power(op: Op, x: Value, y: Value) -> Value | None:
    """Exact."""
    exponent = number_of(y)
    return ops.ones_like(x) if exponent == 0 else ops.power(x, exponent) if exponent in (1, 2) else None


@rule(ops.pow)
def half_power(op: Op, x: Value, y: Value) -> Value | None:
    """The powers in a force law take one square root. They overflow only where the result does. Within 5 ULP."""
    exponent = number_of(y)
    if exponent not in (-3.5, -2.5, -1.5, -0.5, 1.5, 2.5) or x.dtype not in (FLOAT32, FLOAT64) or y.rank:
        return None
    assert isinstance(exponent, float)
    # A power drops the sign of -0.0 and -inf. The reciprocal of a subnormal number overflows, but its root does not.
    base = ops.where(ops.equal(x, ops.like(x, -math.inf)) | ops.equal(x, ops.like(x, 0)), ops.abs(x), x)
    if exponent == -0.5:
        return 1 / ops.sqrt(base)
    if exponent < 0:
        base = ops.where(base < 0, base, 1 / base)
    return ops.sqrt(base) * ops.power(base, int(abs(exponent)))


@rule(ops.and_, ops.or_)
def decided_logic(op: Op, a: Value, b: Value) -> Value | None:
    """Exact."""
    for x, truth in (a, number_of(b)), (b, number_of(a)):
        if x.dtype == BOOL and truth is not None:
            return x if truth == (op is ops.and_) else ops.full(x.shape, truth, BOOL)
    return a if a is b else None


@rule(ops.where)
def decided_choice(op: Op, keep: Value, a: Value, b: Value) -> Value | None:
    """Exact."""
    truth = True if a is b else number_of(keep)
    return None if truth is None else _widened(a if truth else b, keep, a, b)


@rule(ops.Cast)
def needless_cast(op: ops.Cast, x: Value) -> Value | None:
    """A cast to the same dtype, or back from a wider one of the same kind. Exact."""
    match x.node:
        case Node(ops.Cast(), [source]) if source.dtype == op.dtype and op.dtype.kind == x.dtype.kind:
            if np.can_cast(op.dtype, x.dtype):
                return source
    return x if x.dtype == op.dtype else None


@rule(ops.Reduce)
def reduce_single_elements(op: ops.Reduce, x: Value) -> Value | None:
    """Exact, but for the sign of a sum of one zero."""
    axes = tuple(axis for axis in op.axes if x.shape[axis] != 1)
    return None if axes == op.axes and axes else ops.Reduce(op.kind, axes)(x) if axes else x


@rule(ops.MatMul)
def outer_product(op: Op, a: Value, b: Value) -> Value | None:
    """Exact, but for the sign of a sum of one zero."""
    return a * b if a.shape[-1] == 1 and a.dtype.kind != "c" else None


@rule(ops.DimValue)
def known_size(op: ops.DimValue) -> Value | None:
    """Exact."""
    return scalar(op.size, np.dtype("int64")) if isinstance(op.size, int) else None


@rule(ops.BindDim)
def bind_known_size(op: Op, size: Value) -> Value | None:
    """Exact."""
    known = (
        ops.known_dim(size)
        if constant_of(size) is not None or size.node and type(size.node.op) is ops.DimValue
        else None
    )
    return None if known is None else ops.zeros_like(extent_type(dims.maximum(known, 0)))
