"""Dropout."""

from __future__ import annotations

import operator

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import (
    FloatTensor,
    InexactTensor,
    Integers,
    Number,
    as_list,
    channel_axis,
    choose,
    require_rank,
)
from jitgraph._core import random, storage
from jitgraph._core.arithmetic import number_as
from jitgraph._core.scalar import Scalar
from jitgraph._core.state import expect
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.dims import Shape
from jitgraph.ir.graph import Value
from jitgraph.ir.types import FLOAT32, FLOAT64
from jitgraph.nn.functional._activations import SELU_ALPHA, SELU_SCALE

api = Section("Dropout", "jitgraph.nn.functional")


_MODES = ("upscale_in_train", "downscale_in_infer")


def _probability(p: Number) -> Value:
    """`p` as a float64 scalar. It may be known only at run time."""
    if isinstance(p, int | float):
        if not 0 <= p <= 1:
            raise ValueError(f"the probability of dropout must be between 0 and 1, but got {p}")
        return number_as(p, FLOAT64)
    value = ops.stop_gradient(ops.reshape(number_as(p, FLOAT64), ()))
    ops.check((value >= 0) & (value <= 1), ValueError, "the probability of dropout must be between 0 and 1")
    return value


def _kept(shape: Shape, p: Value) -> Value:
    return random.uniform(shape, FLOAT32) >= ops.cast(p, FLOAT32)


@api
def dropout(
    x: InexactTensor,
    p: Number = 0.5,
    axis: Integers | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """In training, zero each element with probability `p`. With `axis`, the mask varies along those axes only.

    The `mode` "upscale_in_train" divides by `1 - p` in training; "downscale_in_infer" multiplies by it otherwise.
    """
    upscales = choose(mode, _MODES, "mode") == _MODES[0]
    value, rate = value_of(x), _probability(p)
    if isinstance(p, int | float | np.floating | Scalar) and not _is_nonzero(p):
        return x
    if not training:
        result = ops.identity(value) if upscales else value * ops.cast(1 - rate, value.dtype)
    else:
        axes = ops.normalize_axes(None if axis is None else [*map(operator.index, as_list(axis))], value.rank)
        keep = _kept(tuple(size if index in axes else 1 for index, size in enumerate(value.shape)), rate)
        scaled = value * ops.cast(ops.mask(rate < 1, 1 / (1 - rate)), value.dtype) if upscales else value
        result = ops.mask(keep, scaled)
    return storage.write_in_place(x, lambda _: result, "dropout") if inplace else wrap(result)


def _is_nonzero(p: Number) -> bool:
    """A rate of 0 draws nothing, so it is another program."""
    return expect((p != 0).value, "the rate of a dropout is 0") if isinstance(p, Scalar) else bool(p != 0)


def _drop_channels(op: str, rank: int, x: Tensor, p: Number, training: bool, data_format: str) -> Tensor:
    value = require_rank(value_of(x), op, rank, rank)
    return dropout(x, p, [0, channel_axis(data_format, value, op)], training)


@api
def dropout2d(
    x: FloatTensor, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Zero each channel of each image with probability `p`."""
    return _drop_channels("dropout2d", 4, x, p, training, data_format)


@api
def dropout3d(
    x: FloatTensor, p: float = 0.5, training: bool = True, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """Zero each channel of each volume with probability `p`."""
    return _drop_channels("dropout3d", 5, x, p, training, data_format)


@api
def alpha_dropout(x: FloatTensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """Dropout with probability `p` that keeps a zero mean and a unit variance, for use with `selu`."""
    value, rate = value_of(x), _probability(p)
    if not training:
        return x
    floor = -SELU_ALPHA * SELU_SCALE
    scale = ops.mask(rate < 1, 1 / ops.sqrt((1 - rate) * (1 + rate * floor**2)))
    dropped = ops.where(_kept(value.shape, rate), value, ops.like(value, floor))
    return wrap((dropped - ops.cast(rate * floor, value.dtype)) * ops.cast(scale, value.dtype))
