"""Reductions. An `axis` of None or [] means all axes."""

from __future__ import annotations

from collections.abc import Callable

from jitgraph._api import Section
from jitgraph._arguments import (
    AnyTensor,
    AsFloat,
    DTypeLike,
    Integers,
    RealTensor,
    along,
    index_dtype,
    require_kind,
    to_axes,
)
from jitgraph._core.arithmetic import to_float, to_value
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.tensor import Tensor, value_of, wrap, wrap_copy
from jitgraph._tensor.formulas import is_nan, truth
from jitgraph.ir import composites, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import BOOL, INT32, INT64, NUMBERS

api = Section("Reductions and scans", "jitgraph")


def summand(x: Value, dtype: DTypeLike | None) -> Value:
    """`x` in the dtype that it is summed in."""
    if dtype is not None:
        return require_kind(ops.cast(x, to_numpy_dtype(dtype)), NUMBERS, "a sum")
    return ops.cast(x, INT64) if x.dtype.kind != "f" and x.dtype in (BOOL, INT32) else x


def factor(x: Value, dtype: DTypeLike | None) -> Value:
    """`x` in the dtype that it is multiplied in."""
    return summand(x, dtype) if dtype is not None or x.dtype == BOOL else x


def drop_axes(x: Value, axes: tuple[int, ...], keepdim: bool) -> Value:
    """`x` without the reduced `axes`, unless they are to be kept."""
    return x if keepdim else ops.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in axes])


@api(method=True)
def sum(
    x: AnyTensor, axis: Integers | None = None, dtype: DTypeLike | bool | None = None, keepdim: bool = False
) -> Tensor:
    """The sum. That of bool or int32 is int64."""
    if isinstance(dtype, bool):  # sum(x, axis, keepdim), as in PyTorch
        return sum(x, axis, None, dtype)
    value = value_of(x)
    return wrap_copy(ops.reduce_sum(summand(value, dtype), to_axes(axis, value.rank), keepdim), value)


@api(method=True)
def mean(
    x: AnyTensor, axis: Integers | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The mean, which is a float for integers too."""
    value = to_float(to_value(x, dtype))
    return wrap(ops.reduce_mean(value, to_axes(axis, value.rank), keepdim))


@api(method=True)
def prod(x: AnyTensor, axis: Integers | None = None, keepdim: bool = False, dtype: DTypeLike | None = None) -> Tensor:
    """The product. Its gradient is right where a factor is zero."""
    value = value_of(x)
    return wrap_copy(ops.reduce_prod(factor(value, dtype), to_axes(axis, value.rank), keepdim), value)


def _reduced(
    reduce: Callable[[Value, tuple[int, ...], bool], Value], x: Tensor, axis: Integers | None, keepdim: bool
) -> Tensor:
    value = value_of(x)
    return wrap_copy(reduce(value, to_axes(axis, value.rank), keepdim), value)


def _logsumexp(x: Value, axes: tuple[int, ...], keepdim: bool) -> Value:
    return drop_axes(composites.logsumexp(x, axes=axes), axes, keepdim) if axes else x


def _nanmean(x: Value, axes: tuple[int, ...], keepdim: bool) -> Value:
    counted = ~is_nan(x)
    total = ops.reduce_sum(ops.mask(counted, x), axes, keepdim)
    return total / ops.reduce_sum(ops.cast(counted, x.dtype), axes, keepdim)


@api(method=True, aliases="amax")
def max(x: RealTensor, axis: Integers | None = None, keepdim: bool = False) -> Tensor:
    """The largest value, or NaN if there is one. Ties share the gradient."""
    return _reduced(ops.reduce_max, x, axis, keepdim)


@api(method=True, aliases="amin")
def min(x: RealTensor, axis: Integers | None = None, keepdim: bool = False) -> Tensor:
    """The smallest value, or NaN if there is one. Ties share the gradient."""
    return _reduced(ops.reduce_min, x, axis, keepdim)


@api(method=True)
def all(x: AnyTensor, axis: Integers | None = None, keepdim: bool = False) -> Tensor:
    """Whether no element is zero."""
    return _reduced(lambda value, *how: ops.reduce_all(truth(value), *how), x, axis, keepdim)


@api(method=True)
def any(x: AnyTensor, axis: Integers | None = None, keepdim: bool = False) -> Tensor:
    """Whether some element is not zero."""
    return _reduced(lambda value, *how: ops.reduce_any(truth(value), *how), x, axis, keepdim)


@api(method=True)
def count_nonzero(x: AnyTensor, axis: Integers | None = None, keepdim: bool = False) -> Tensor:
    """How many elements are not zero."""
    return _reduced(lambda value, *how: ops.reduce_sum(ops.cast(truth(value), INT64), *how), x, axis, keepdim)


@api(method=True)
def logsumexp(x: AsFloat, axis: Integers | None = None, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(x)))`, without overflow."""
    return _reduced(_logsumexp, x, axis, keepdim)


@api(method=True)
def nanmean(x: AsFloat, axis: Integers | None = None, keepdim: bool = False) -> Tensor:
    """The mean of the elements that are not NaN."""
    return _reduced(_nanmean, x, axis, keepdim)


@api(method=True)
def nansum(x: AnyTensor, axis: Integers | None = None, dtype: DTypeLike | None = None, keepdim: bool = False) -> Tensor:
    """The sum of the elements that are not NaN."""
    value = value_of(x)
    return sum(wrap(ops.mask(~is_nan(value), value)), axis, dtype, keepdim)


@api(method=True)
def var(
    x: AsFloat,
    axis: Integers | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float = 1,
) -> Tensor:
    """The variance. It divides by the count less `correction`, which `unbiased=False` sets to 0."""
    if unbiased is not None and correction != 1:
        raise ValueError("var takes unbiased or correction, but not both")
    value = value_of(x)
    axes, correction = to_axes(axis, value.rank), float(correction if unbiased is None else bool(unbiased))
    if not axes:
        return wrap(ops.reshape(composites.var(ops.reshape(value, [1]), axes=(0,), correction=correction), ()))
    return wrap(drop_axes(composites.var(value, axes=axes, correction=correction), axes, keepdim))


@api(method=True)
def std(
    x: AsFloat,
    axis: Integers | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float = 1,
) -> Tensor:
    """The square root of `var`, which divides by the count less `correction`; `unbiased=False` sets that to 0."""
    return wrap(ops.sqrt(to_value(var(x, axis, unbiased, keepdim, correction=correction))))


def _arg_extreme(kind: str, x: Tensor, axis: int | None, keepdim: bool, dtype: DTypeLike) -> Tensor:
    rank = to_value(x).rank
    value, chosen = along(x, axis)
    found = ops.arg_extreme(kind, ops.cast(value, INT32) if value.dtype == BOOL else value, chosen, keepdim)
    if axis is None or not rank:
        found = ops.reshape(found, [1] * rank if keepdim else [])
    return wrap(ops.cast(found, index_dtype(dtype)))


@api(method=True)
def argmax(x: RealTensor, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> Tensor:
    """The first position of the largest value; with no axis, in the flattened tensor."""
    return _arg_extreme("max", x, axis, keepdim, dtype)


@api(method=True)
def argmin(x: RealTensor, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> Tensor:
    """The first position of the smallest value; with no axis, in the flattened tensor."""
    return _arg_extreme("min", x, axis, keepdim, dtype)
