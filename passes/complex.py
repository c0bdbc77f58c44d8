"""The complex pass: each complex value becomes two real ones, so that no kernel computes on complex numbers.

Arguments, results and the operands of host ops stay complex, behind `as_real` and `as_complex`. Functions with branch
cuts or delicate limits run on the host, which keeps them equal to eager mode.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from jitgraph.ir import ops
from jitgraph.ir.builder import Builder, apart, context
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Op
from jitgraph.ir.ops.complex import AsComplex, AsReal, as_complex, as_real
from jitgraph.ir.ops.cond import Cond, cond
from jitgraph.ir.ops.loop import Loop, loop
from jitgraph.ir.ops.on_host import OnHost
from jitgraph.ir.types import BOOL, DType, complex_dtype, real_dtype
from jitgraph.passes.rules.constants import number_of
from jitgraph.passes.simplify import Simplify

_THIN = 8

Pair: TypeAlias = tuple[Value, Value]


def split_complex(program: Region) -> Region:
    values = itertools.chain(program.params, (value for node in program.walk() for value in node.outputs))
    return _Split().simplified(program) if any(map(_is_complex, values)) else program


def _is_complex(value: Value) -> bool:
    return value.dtype.kind == "c"


def _multiply(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _divide(a: Pair, b: Pair) -> Pair:
    """Smith's method, as in NumPy: the smaller part of the divisor over the larger cannot overflow."""
    is_flat = ops.abs(b[0]) >= ops.abs(b[1])
    large, small = ops.where(is_flat, b[0], b[1]), ops.where(is_flat, b[1], b[0])
    is_zero = ops.equal(large, ops.like(large, 0)) & is_flat
    ratio = ops.mask(~is_zero, small / large)
    scale = 1 / ops.where(is_zero, ops.abs(large), large + small * ratio)
    re, im = ops.where(is_flat, a[0], a[1]), ops.where(is_flat, a[1], -a[0])
    turn = ops.where(is_flat, ratio, -ratio)
    return (re + ops.mask(~is_zero, im * turn)) * scale, (im - ops.mask(~is_zero, re * turn)) * scale


def _exp(z: Pair) -> Pair:
    # The cosine or sine may bring a magnitude that overflows back into range.
    root = ops.exp(z[0] * 0.5)
    re, im = (ops.mask(ops.not_equal(root, ops.like(root, 0)), root * f(z[1]) * root) for f in (ops.cos, ops.sin))
    is_endless = ops.equal(z[0], ops.like(root, np.inf)) & ops.not_equal(re, re)  # in a direction that is undefined
    return ops.where(is_endless, z[0], re), ops.where(ops.equal(z[1], ops.like(root, 0)), z[1], im)


def _matmul(a: Pair, b: Pair) -> Pair:
    """A factor that was cast from a real one costs half."""
    is_thin = _is_thin_along_batch(a[0], b[0])

    def total(*terms: tuple[Value, Value, int]) -> Value:
        kept = [term for term in terms if number_of(term[0]) != 0 and number_of(term[1]) != 0] or terms[:1]
        products = []
        for left, right, sign in kept:
            (x, first), (y, second) = _signed(left), _signed(right)
            product = _batch_last(x, 2) * _batch_last(y, 0) if is_thin else ops.matmul(x, y)
            products.append(product if sign * first * second > 0 else -product)
        result = functools.reduce(ops.add, products)
        return ops.permute(ops.reduce_sum(result, 1), (*range(2, a[0].rank), 0, 1)) if is_thin else result

    re, im = total((a[0], b[0], 1), (a[1], b[1], -1)), total((a[0], b[1], 1), (a[1], b[0], 1))
    zero_or_nan = (re - re) + (im - im)  # as `MatMul` says
    return re - zero_or_nan, im - zero_or_nan


def _signed(x: Value) -> tuple[Value, int]:
    """A conjugate's negation is cheaper on the product."""
    return (x.node.inputs[0], -1) if x.node is not None and x.node.op is ops.neg else (x, 1)


def _is_thin_along_batch(a: Value, b: Value) -> bool:
    """Whether a product has few rows or terms, and matrices that are interleaved in memory, as one for each mode is.

    Gathering those would cost more than multiplying, so the batch is better put along the vector lanes.
    """
    is_interleaved = all(
        x.node is not None and isinstance(x.node.op, ops.Permute) and x.rank - 1 in x.node.op.perm[:-2] for x in (a, b)
    )
    return is_interleaved and any(isinstance(size, int) and size <= _THIN for size in (*a.shape[-2:], b.shape[-1]))


def _batch_last(x: Value, new_axis: int) -> Value:
    return ops.unsqueeze(ops.permute(x, (x.rank - 2, x.rank - 1, *range(x.rank - 2))), new_axis)


def _cast(parts: Sequence[Value], dtype: DType) -> Pair | Value:
    if dtype.kind == "c":
        re, *im = (ops.cast(part, real_dtype(dtype)) for part in parts)
        return re, im[0] if im else ops.zeros_like(re)
    return ops.cast(parts[0], BOOL) | ops.cast(parts[1], BOOL) if dtype == BOOL else ops.cast(parts[0], dtype)


def _constant(op: ops.Constant) -> Pair:
    re, im = np.array(op.value.real), np.array(op.value.imag)
    is_real = not im.any() and not np.signbit(im).any()
    return ops.constant(re), ops.full(im.shape, 0, im.dtype) if is_real else ops.constant(im)


_FORMULAS: dict[Op, Callable[..., Pair | Value]] = {
    ops.mul: _multiply,
    ops.div: _divide,
    ops.exp: _exp,
    ops.conjugate: lambda z: (z[0], -z[1]),
    ops.equal: lambda a, b: ops.equal(a[0], b[0]) & ops.equal(a[1], b[1]),
    ops.not_equal: lambda a, b: ops.not_equal(a[0], b[0]) | ops.not_equal(a[1], b[1]),
    ops.MatMul(): _matmul,
}


class _Split(Simplify):
    """A complex value of the old program is replayed as a stand-in, which no node makes or reads."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: dict[Value, Pair] = {}

    def simplified(self, program: Region) -> Region:
        with apart(), Builder(self.rewrite) as builder:
            params = [builder.param(param.type, param.name) for param in program.params]
            return builder.close(self._packed(self.run(program, self._unpacked(params))))

    def _stand_in(self, re: Value, im: Value) -> Value:
        shape = ops.broadcast_shapes("complex", [re.type, im.type])
        value = Value(re.type.with_dtype(complex_dtype(re.dtype)).with_shape(shape))
        assert context.builder is not None
        self._parts[value] = context.builder.lift(ops.broadcast_to(re, shape)), ops.broadcast_to(im, shape)
        return value

    def _from_pairs(self, pairs: Value) -> Value:
        return self._stand_in(*(ops.row(pairs, part, pairs.rank - 1) for part in (0, 1)))

    def _unpacked(self, values: Iterable[Value]) -> list[Value]:
        return [self._from_pairs(as_real(x)) if _is_complex(x) else x for x in values]

    def _packed(self, values: Iterable[Value]) -> list[Value]:
        return [as_complex(ops.stack(self._parts[x], x.rank)) if _is_complex(x) else x for x in values]

    def _flat(self, values: Iterable[Value]) -> list[Value]:
        return [part for x in values for part in self._parts.get(x, (x,))]

    def _grouped(self, flat: Iterable[Value], like: Iterable[Value]) -> list[Value]:
        parts = iter(flat)
        return [self._stand_in(next(parts), next(parts)) if _is_complex(x) else next(parts) for x in like]

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if not any(map(_is_complex, (*inputs, *node.outputs))):
            return super().visit(node, inputs)
        context.grad_enabled = True
        if isinstance(node.op, Cond):
            arms = [lambda arm=arm: self._flat(self.run(arm, inputs[1:])) for arm in node.op.regions]
            return self._grouped(cond(inputs[0], *arms), node.outputs)
        if isinstance(node.op, Loop):
            return self._grouped(self._loop(node.op, inputs), node.outputs)
        op = node.op.sized(self)
        result = None if op.is_host else self._on_parts(op, inputs)
        if result is None:
            return self._unpacked((op if op.is_host else OnHost(op)).apply(*self._packed(inputs)))
        return [result if isinstance(result, Value) else self._stand_in(*result)]

    def _on_parts(self, op: Op, inputs: Sequence[Value]) -> Pair | Value | None:
        match op:
            case ops.Constant():
                return _constant(op)
            case ops.Cast(dtype):
                return _cast(self._flat(inputs), dtype)
            case AsReal():
                return ops.stack(self._flat(inputs), inputs[0].rank)
            case AsComplex():
                return self._from_pairs(inputs[0])
        if op in _FORMULAS:
            return _FORMULAS[op](*(self._parts[x] for x in inputs))
        if op.is_linear or op in ops.MARKERS or (isinstance(op, ops.Reduce) and op.kind == "sum"):
            re, im = (op(*(self._parts[x][part] if _is_complex(x) else x for x in inputs)) for part in (0, 1))
            return re, im
        return None

    def _loop(self, op: Loop, inputs: Sequence[Value]) -> Sequence[Value]:
        carries, scanned, captures = op.split(inputs)

        def body(index: Value, values: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
            args = [index, *self._grouped(values, carries), *self._grouped(rows, scanned), *captures]
            return self._flat(self.run(op.body, args))

        types = [
            x.with_dtype(real_dtype(x.dtype)) for x in op.carried_types(self) for _ in range(1 + (x.dtype.kind == "c"))
        ]
        length = None if op.length is None else self.size(op.length)
        return loop(body, self._flat(carries), self._flat(scanned), length, op.reverse, op.role, types)
