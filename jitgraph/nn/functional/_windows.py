"""The arguments that describe a sliding window, in each form that Paddle accepts."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from jitgraph._arguments import Integers, choose, require_kind, require_rank
from jitgraph._core.arithmetic import to_value
from jitgraph._core.tensor import Tensor, wrap_copy
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.sliding import Padding, Sliding
from jitgraph.ir.types import FLOATS

PaddingLike: TypeAlias = str | Integers | Sequence[Sequence[int]]

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}  # by the number of spatial axes


def _is_sequence(given: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(given, list | tuple) or (isinstance(given, np.ndarray | Tensor) and given.ndim > 0)


def _integer(what: str, given: Any, least: int) -> int:
    try:
        number = operator.index(given)
    except TypeError:
        raise TypeError(f"{what} must be made of integers, but got {given!r}") from None
    if number < least:
        raise ValueError(f"{what} must be at least {least}, but got {number}")
    return number


def each_axis(what: str, given: Any, rank: int) -> Sequence[Any]:
    """One item for all axes, or one for each."""
    if not _is_sequence(given):
        return [given] * rank
    if len(given) != rank:
        raise ValueError(f"{what} must be one integer or {rank}, but got {given!r}")
    return list(given)


def per_axis(what: str, given: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    return tuple([_integer(what, item, least) for item in each_axis(what, given, rank)])


def _is_channels_last(data_format: str, rank: int) -> bool:
    return bool(choose(data_format, FORMATS[rank], "data_format") != FORMATS[rank][0])


def channels_first(op: str, x: Tensor, rank: int, data_format: str) -> Value:
    value = require_kind(to_value(x), FLOATS, op)
    require_rank(value, op, rank + 2, rank + 2)
    return ops.move_axis(value, -1, 1) if _is_channels_last(data_format, rank) else value


def in_format(result: Value, data_format: str, *sources: Value) -> Tensor:
    is_last = _is_channels_last(data_format, result.rank - 2)
    return wrap_copy(ops.move_axis(result, 1, -1) if is_last else result, *sources)


def explicit_padding(padding: PaddingLike, rank: int, data_format: str) -> Padding | None:
    """The amounts before and after each spatial axis; None for "same", which depends on the image."""
    if isinstance(padding, str):
        return None if choose(padding.upper(), ("SAME", "VALID"), "padding") == "SAME" else ((0, 0),) * rank
    if _is_sequence(padding) and len(padding) == rank + 2 and _is_sequence(padding[0]):
        pairs = [per_axis("padding", pair, 2, 0) for pair in padding]
        if any(pairs.pop(-1 if _is_channels_last(data_format, rank) else 1) + pairs.pop(0)):
            raise ValueError(f"the batch and channel axes cannot be padded, but the padding is {padding!r}")
    elif _is_sequence(padding) and len(padding) == 2 * rank:
        amounts = per_axis("padding", padding, 2 * rank, 0)
        pairs = [amounts[index : index + 2] for index in range(0, 2 * rank, 2)]
    else:
        pairs = [per_axis("padding", item, 2, 0) for item in each_axis("padding", padding, rank)]
    return tuple([(before, after) for before, after in pairs])


def sliding(
    x: Value, kernel: Sequence[Dim], stride: Integers, padding: PaddingLike, dilation: Integers, data_format: str
) -> Sliding:
    rank = len(kernel)
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    pairs = explicit_padding(padding, rank, data_format)
    if pairs is None:  # enough for ceil(size / stride) windows, with the odd element at the end
        axes = zip(x.shape[2:], Sliding(strides, (), dilations).spans(kernel), strides)
        totals = [dims.maximum(span - 1 - (size - 1) % step, 0) for size, span, step in axes]
        pairs = tuple((total // 2, total - total // 2) for total in totals)
    return Sliding(strides, pairs, dilations)


def require_a_window(op: str, window: Sliding, x: Value, kernel: Sequence[Dim]) -> None:
    for span, size in zip(window.spans(kernel), window.padded(x.shape[2:])):
        if not (isinstance(span, int) and isinstance(size, int) and span <= size):
            ops.check_at_most(span, size, f"{op}: a window of {{0}} does not fit an axis of {{1}}, padding included")
