"""The bilinear form.

sum(g[b, k] * x[b, i] * y[b, j] * w[k, i, j]) is linear in each of its four factors. `bilinear` is its derivative by
g, and `bilinear_grad` that by another factor, so every further derivative is one of the two again.
"""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph.ir import ops
from jitgraph.ir.builder import context
from jitgraph.ir.composites.definition import composite, prim
from jitgraph.ir.graph import Value

__all__ = ["bilinear"]


def _outer(x: Value, y: Value) -> Value:
    return ops.reshape(ops.unsqueeze(x, 2) * ops.unsqueeze(y, 1), (x.shape[0], x.shape[1] * y.shape[1]))


def _flat(weight: Value) -> Value:
    return ops.reshape(weight, (weight.shape[0], weight.shape[1] * weight.shape[2]))


@composite
def bilinear(x: Value, y: Value, weight: Value) -> Value:
    """[B, K] from x [B, I], y [B, J] and weight [K, I, J]."""
    return ops.matmul(_outer(x, y), ops.transpose(_flat(weight)))


@composite
def bilinear_grad(grad: Value, first: Value, second: Value, *, factor: int) -> Value:
    """The gradient of x (factor 1), y (2) or the weight (3), given the other two in order."""
    if factor == 3:
        flat = ops.matmul(ops.transpose(grad), _outer(first, second))
        return ops.reshape(flat, (grad.shape[1], first.shape[1], second.shape[1]))
    mixed = ops.reshape(ops.matmul(grad, _flat(second)), (grad.shape[0], *second.shape[1:]))
    return ops.reduce_sum(mixed * ops.unsqueeze(first, factor), 3 - factor)


def _derivatives(grad: Value, factor: int, operands: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
    factors = [*operands[:factor], grad, *operands[factor:]]

    def by(index: int) -> Value:
        others = factors[:index] + factors[index + 1 :]
        return bilinear_grad(*others, factor=index) if index else bilinear(*others)

    return [by(index + (index >= factor)) if need else None for index, need in enumerate(needs)]


@bilinear.vjp
def _bilinear_vjp(grad: Value, out: Value, needs: Sequence[bool], *operands: Value) -> Sequence[Value | None]:
    return _derivatives(grad, 0, operands, needs)


@bilinear_grad.vjp
def _bilinear_grad_vjp(
    grad: Value, out: Value, needs: Sequence[bool], *operands: Value, factor: int
) -> Sequence[Value | None]:
    if context.builder is not None and not prim.enabled:
        raise ValueError("op 'pd_op.bilinear_grad' has no grad op, consider enable prim to decompose it.")
    return _derivatives(grad, factor, operands, needs)
