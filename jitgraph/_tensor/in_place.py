"""Methods that write to their tensor. Views of it see the change."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from jitgraph._core import storage
from jitgraph._core.arithmetic import number_as, to_value
from jitgraph._core.tensor import Tensor, value_of
from jitgraph._tensor.calling import method, require_rank
from jitgraph._tensor.creation import single
from jitgraph._tensor.diagonals import Diagonal
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import BOOL

# Each of these methods has a form with a trailing underscore.
SAME_SHAPE = (
    "abs acos acosh add addmm asin asinh atan atanh bitwise_and bitwise_not bitwise_or bitwise_xor ceil clamp clip "
    "copysign cos cosh cumprod cumsum digamma div divide erf erfinv exp expm1 floor floor_divide floor_mod frac hypot "
    "index_add index_fill index_put lerp lgamma log log10 log1p log2 logical_and logical_not logical_or logical_xor "
    "logit masked_fill masked_scatter mod mul multiply nan_to_num neg pow put_along_axis reciprocal remainder round "
    "rsqrt scale scatter sigmoid sin sinh sqrt square sub subtract tan tanh tril triu trunc"
).split()
NEW_SHAPE = "cast flatten reshape squeeze unsqueeze".split()


def writing_form(name: str) -> Callable[..., Tensor]:
    """The method that stores the result of the method `name` in its tensor."""
    pure, what = getattr(Tensor, name), f"{name}_"

    def write(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        def compute(old: Value) -> Value:
            new = value_of(pure(x, *args, **kwargs))
            if new.dtype.kind == "f" != old.dtype.kind:
                raise TypeError(f"{what}: the result is {new.type}, which cannot be stored in {old.type}")
            return new

        if name in NEW_SHAPE:
            return storage.rebind(x, value_of(pure(x, *args, **kwargs)), what)
        return storage.write_in_place(x, compute, what)

    write.__name__, write.__qualname__, write.__doc__ = what, what, f"`{name}`, stored in this tensor."
    return write


def refill(x: Tensor, compute: Callable[[Value], Value], what: str) -> Tensor:
    """Replace the contents. The tensor stays on the graph, and what it held gets a gradient of zero."""

    def replace(old: Value) -> Value:
        return ops.where(ops.scalar(True, BOOL), compute(old), old) if old.requires_grad else compute(old)

    return storage.write_in_place(x, replace, what)


@method
def fill_(x: Tensor, value: Any) -> Tensor:
    """Set every element to `value`."""
    return refill(x, lambda old: ops.Broadcast(old.shape)(single(value, old.dtype)), "fill_")


@method
def zero_(x: Tensor) -> Tensor:
    """Set every element to zero."""
    return refill(x, ops.zeros_like, "zero_")


@method
def copy_(x: Tensor, other: Any, blocking: bool = True, *, non_blocking: bool = False) -> Tensor:
    """Take the values of `other`, broadcast and cast to fit, at once. A leaf takes them unseen by gradients."""
    old = value_of(x)
    new = ops.broadcast_to(to_value(other, old.dtype), old.shape)
    if not x.is_leaf:
        return refill(x, lambda _: new, "copy_")
    storage.set_data(x, new)
    return x


@method
def fill_diagonal_(x: Tensor, value: Any, offset: int = 0) -> Tensor:
    """Set a diagonal of a matrix to `value`."""
    diagonal = Diagonal(require_rank(value_of(x), "fill_diagonal_", 2, 2).rank, operator.index(offset), 0, 1)

    def compute(old: Value) -> Value:
        return diagonal.write(old, ops.broadcast_to(single(value, old.dtype), diagonal.read(old).shape))

    return refill(x, compute, "fill_diagonal_")


@method
def increment(x: Tensor, value: Any = 1.0) -> Tensor:
    """Add `value` to a tensor of one element, in place."""
    ops.check_equal(value_of(x).type.size, 1, "increment needs a tensor of one element, but it has {0}")
    return storage.write_in_place(x, lambda old: old + number_as(value, old.dtype), "increment")
