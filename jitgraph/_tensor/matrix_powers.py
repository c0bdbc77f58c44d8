"""Powers and exponentials of a matrix, or of each in a batch."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from jitgraph._api import Section
from jitgraph._arguments import AnyTensor, Integer, fresh, require_kind
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.matrices import square_matrices, widened
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import lapack
from jitgraph.ir.ops.complex import magnitude
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.types import BOOL, FLOAT64, INEXACT, INT64

api = Section("Solving and factorising", "jitgraph.linalg")


@api(method=True)
def matrix_power(x: AnyTensor, n: Integer) -> Tensor:
    """The n-th power; a negative one is a power of the inverse."""
    a = square_matrices(value_of(x), "matrix_power")
    if n == 0:
        return wrap(ops.where(ops.scalar(True, BOOL), lapack.eye(a.shape[-1], a.shape[-1], a.dtype), a))  # slope 0
    result = base = a if n > 0 else lapack.inverse(a)
    for bit in f"{abs(n):b}"[1:]:
        result = ops.matmul(result, result)
        if bit == "1":
            result = ops.matmul(result, base)
    return fresh(result)


@api
def matrix_exp(x: AnyTensor) -> Tensor:
    """The exponential of each matrix: a Taylor series for a halving of it that is small enough, squared as often."""
    given = value_of(x)
    if given.rank < 2 and not dims.differ(given.type.size, 1):
        ops.check_equal(given.type.size, 1, "matrix_exp needs matrices or one number, but got a vector of {0}")
        return wrap(ops.exp(require_kind(given, INEXACT, "matrix_exp")))
    a = square_matrices(given, "matrix_exp")
    # Squaring doubles the rounding error each time, which float64 has room for.
    wide = widened(a)
    unit = lapack.eye(a.shape[-1], a.shape[-1], wide.dtype)
    size = ops.Reduce("max", (a.rank - 2,))(ops.Reduce("sum", (a.rank - 1,))(magnitude(ops.stop_gradient(wide))))
    halvings = ops.mask((size > 1) & (size < math.inf), ops.ceil(ops.log2(size)))
    small = wide * ops.cast(ops.pow(ops.like(size, 0.5), halvings), wide.dtype)

    def square(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
        return [ops.where(ops.cast(index, FLOAT64) < halvings, ops.matmul(carries[0], carries[0]), carries[0])]

    most = ops.reshape(ops.Reduce("max", tuple(range(a.rank)))(ops.cast(halvings, INT64)), ())
    return wrap(ops.cast(loop(square, [_taylor_exp(small, unit)], length=ops.as_dim(most))[1], a.dtype))


def _taylor_exp(a: Value, unit: Value) -> Value:
    """Twenty terms, enough for a norm of 1, in seven products: Horner's rule in the fourth power."""
    square = ops.matmul(a, a)
    powers, fourth = [unit, a, square, ops.matmul(square, a)], ops.matmul(square, square)
    blocks = [
        functools.reduce(ops.add, [power * (1 / math.factorial(start + k)) for k, power in enumerate(powers)])
        for start in (16, 12, 8, 4, 0)
    ]
    return functools.reduce(lambda total, block: ops.matmul(total, fourth) + block, blocks)
