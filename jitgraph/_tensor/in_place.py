"""Methods that write to their tensor. Views of it see the change."""

from __future__ import annotations

from collections.abc import Callable

from jitgraph._api import Section
from jitgraph._api.declarations import TENSOR
from jitgraph._arguments import Integer, Number, Operand, require_rank
from jitgraph._core import storage
from jitgraph._core.arithmetic import number_as, to_value
from jitgraph._core.tensor import Tensor, value_of
from jitgraph._tensor.reading import single
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import BOOL

api = Section("In place", TENSOR)
counting = Section("Elementwise", "jitgraph")


def refill(x: Tensor, compute: Callable[[Value], Value], what: str) -> Tensor:
    """Replace the contents. The tensor stays on the graph, and what it held gets a gradient of zero."""

    def replace(old: Value) -> Value:
        return ops.where(ops.scalar(True, BOOL), compute(old), old) if old.requires_grad else compute(old)

    return storage.write_in_place(x, replace, what)


@api
def fill_(x: Tensor, value: Number) -> Tensor:
    """Set every element to `value`."""
    return refill(x, lambda old: ops.Broadcast(old.shape)(single(value, old.dtype)), "fill_")


@api
def zero_(x: Tensor) -> Tensor:
    """Set every element to zero."""
    return refill(x, ops.zeros_like, "zero_")


@api
def copy_(x: Tensor, other: Operand, blocking: bool = True, *, non_blocking: bool = False) -> Tensor:
    """Take the values of `other`, broadcast and cast to fit. A leaf takes them unseen by gradients.

    The copy is done when this returns, whatever `blocking` and `non_blocking` say.
    """
    old = value_of(x)
    new = ops.broadcast_to(to_value(other, old.dtype), old.shape)
    if not x.is_leaf:
        return refill(x, lambda _: new, "copy_")
    storage.set_data(x, new)
    return x


@api
def fill_diagonal_(x: Tensor, value: Number, offset: Integer = 0, wrap: bool = False) -> Tensor:
    """Set the diagonal of a matrix that is `offset` above the main one to `value`.

    With `wrap`, that of a tall matrix starts again after a row that is left out. A tensor with more axes must have one
    size on all, and `offset` then applies to the last.
    """
    shape = require_rank(value_of(x), "fill_diagonal_", 2).shape
    row = ops.mod(ops.positions(shape, 0), ops.dim_value(shape[-1] + 1 if wrap else shape[0]))
    is_on = ops.equal(ops.positions(shape, len(shape) - 1) - row, ops.dim_value(offset))
    for axis in range(1, len(shape) - 1):
        for end in shape[0], shape[-1]:
            ops.check_equal(shape[axis], end, "fill_diagonal_ needs axes of one size, but got {0} and {1}")
        is_on = is_on & ops.equal(ops.positions(shape, axis), row)
    return refill(x, lambda old: ops.where(is_on, single(value, old.dtype), old), "fill_diagonal_")


@counting(method=True)
def increment(x: Tensor, value: Number = 1.0) -> Tensor:
    """Add `value` to a tensor of one element, in place."""
    ops.check_equal(value_of(x).type.size, 1, "increment needs a tensor of one element, but it has {0}")
    add = ops.or_ if value_of(x).dtype == BOOL else ops.add
    return storage.write_in_place(x, lambda old: add(old, number_as(value, old.dtype)), "increment")
