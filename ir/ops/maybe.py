"""Gradients that may be absent at run time. Absent is not zero: optimizers skip it."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from jitgraph.ir.builder import context
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.op import Grad, Maybe
from jitgraph.ir.ops.elementwise import Note, where
from jitgraph.ir.ops.shape import reshape, zeros_like
from jitgraph.ir.types import ANY, BOOL

# Its second operand, a gradient that exists where the first holds. So does any derivative of that gradient.
if_present = Note("if_present", lambda present, x: x, ANY, None, lambda d, *_: d, reads="nothing")


def dense(grad: Value | Maybe) -> Value:
    """The gradient, with zeros where it is absent."""
    if isinstance(grad, Value):
        return grad
    if grad.zeroed:
        return grad.value
    value = if_present(grad.present, grad.value) if grad.value.requires_grad and context.grad_enabled else grad.value
    return where(grad.present, value, scalar(0, value.dtype))


def presence(grad: Grad) -> Value:
    return grad.present if isinstance(grad, Maybe) else scalar(grad is not None, BOOL)


def any_present(grads: Iterable[Value | Maybe]) -> Value | None:
    """Whether one of `grads` exists at run time; None if one always does."""
    flags = []
    for grad in grads:
        if isinstance(grad, Value):
            return None
        flags.append(grad.present)
    return functools.reduce(lambda a, b: a | b, dict.fromkeys(flags))


def guarded(value: Value | None, present: Value | None, zeroed: bool = False) -> Grad:
    """`value` as a gradient that exists if `present` holds, or is None."""
    if value is None or present is None:
        return value
    if present.data is None:
        return Maybe(value, present, zeroed)
    return value if present.data else None


def accumulate(total: Grad, grad: Value | Maybe) -> Value | Maybe:
    if total is None:
        return grad
    if isinstance(total, Value) and isinstance(grad, Value):
        return total | grad if total.dtype.kind == "b" else total + grad
    if isinstance(total, Maybe) and isinstance(grad, Maybe) and total.present is grad.present:
        return Maybe(total.value + grad.value, grad.present, total.zeroed and grad.zeroed)
    summed, present = dense(total) + dense(grad), any_present((total, grad))
    return summed if present is None else Maybe(summed, present, zeroed=True)


def retyped(grad: Grad, primal: Value) -> Grad:
    """`grad` typed as its primal, whose sizes it has at run time."""
    if isinstance(grad, Maybe):
        return grad._replace(value=reshape(grad.value, primal.shape))
    return None if grad is None else reshape(grad, primal.shape)


def pack(grad: Grad, primal: Value) -> tuple[Value, Value]:
    """A gradient as the pair in which it crosses a region's boundary: itself or zeros, and whether it exists."""
    return zeros_like(primal) if grad is None else dense(grad), presence(grad)
