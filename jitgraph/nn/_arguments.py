"""Checks and conversions of the arguments that layers and functionals share."""

from __future__ import annotations

from typing import Any

from jitgraph._core.tensor import Tensor, value_of
from jitgraph._tensor.calling import choose
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import ShapeError

_CHANNELS_FIRST, _CHANNELS_LAST = ("NC", "NCL", "NCW", "NCHW", "NCDHW"), ("NLC", "NWC", "NHWC", "NDHWC")


def operand(op: str, tensor: Any) -> Value:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{op} takes tensors, but got {type(tensor).__name__}; convert it with to_tensor")
    return value_of(tensor)


def floats(op: str, tensor: Any) -> Value:
    """The value of a float tensor."""
    value = operand(op, tensor)
    if value.dtype.kind != "f":
        raise TypeError(f"{op} takes float tensors, but got {value.type}; cast it with astype")
    return value


def matching(op: str, tensor: Any, first: Value) -> Value:
    """The value of a tensor that must have the dtype of `first`."""
    value = operand(op, tensor)
    if value.dtype != first.dtype:
        raise ValueError(f"{op}: {first.type} and {value.type} must have one dtype; cast one with astype")
    return value


def require_rank(op: str, x: Value, *ranks: int) -> None:
    if x.rank not in ranks:
        raise ShapeError(f"{op} takes a tensor of {' or '.join(map(str, ranks))} axes, but got {x.type}")


def positive(**sizes: Any) -> None:
    for name, size in sizes.items():
        if not size > 0:
            raise ValueError(f"{name} must be positive, but got {size}")


def channel_axis(op: str, data_format: str, x: Value) -> int:
    """Where `data_format` puts the channels of `x`."""
    if x.rank < 2:
        raise ShapeError(f"{op} takes a tensor with a batch and a channel axis, but got {x.type}")
    return 1 if choose(data_format, _CHANNELS_FIRST + _CHANNELS_LAST, "data_format") in _CHANNELS_FIRST else x.rank - 1


def per_channel(op: str, tensor: Any, x: Value, axis: int) -> Value:
    """A vector with an element for each position along `axis` of `x`, shaped to broadcast against it."""
    vector = ops.conform(matching(op, tensor, x), [x.shape[axis]], f"{op} of {x.type}")
    return ops.reshape(vector, (*vector.shape, *[1] * (x.rank - axis - 1)))
