"""Random tensors. One seed gives the same draws eagerly and compiled."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from jitgraph._api import Section
from jitgraph._api.declarations import TENSOR
from jitgraph._arguments import (
    AnyTensor,
    Count,
    DTypeLike,
    FloatTensor,
    Integers,
    Number,
    RealTensor,
    float_dtype,
    fresh,
    require_kind,
    require_rank,
)
from jitgraph._core import random
from jitgraph._core.arithmetic import number_as, to_dim, to_float, to_value, widened
from jitgraph._core.dtypes import default_float, to_numpy_dtype
from jitgraph._core.places import Device, require_cpu
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.in_place import refill
from jitgraph._tensor.reading import checked_shape, shape_and_dtype, single
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Shape
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.sorting import ArgSort, SearchSorted
from jitgraph.ir.types import FLOAT64, FLOATS, INEXACT, INT64, DType, TensorType

api = Section("Random numbers", "jitgraph")
in_place = Section("In place", TENSOR)


def _floats(dtype: DTypeLike | None, kinds: str = FLOATS) -> DType:
    chosen = float_dtype(dtype)
    if chosen.kind not in kinds:
        raise TypeError(f"this distribution needs a float dtype, but got {chosen.name}")
    return chosen


def seeded(seed: int, draw: Callable[[], Value]) -> Value:
    """With a seed other than 0 the draw is the same on every call, and leaves the generator as it was."""
    if seed == 0:
        return draw()
    before = random.position()
    random.seed(seed)
    try:
        return draw()
    finally:
        random.move_to(before)


@api
def get_rng_state(device: Device = None) -> list[Tensor]:
    """The generator's state, which `set_rng_state` restores and `save` can store."""
    require_cpu(device)
    return [fresh(random.position())]


@api
def set_rng_state(state_list: Sequence[Tensor], device: Device = None) -> None:
    """Continue the random numbers from where `get_rng_state` returned `state_list`."""
    require_cpu(device)
    states = [to_value(state) for state in state_list]
    if [state.type for state in states] != [random.position().type]:
        raise ValueError("set_rng_state takes a list that get_rng_state returned")
    random.move_to(ops.identity(states[0]))


def _uniform(shape: Shape, dtype: DType, low: Number, high: Number, seed: int) -> Value:
    unit = widened(seeded(seed, lambda: random.uniform(shape, dtype)))
    start = single(low, unit.dtype)
    return ops.cast(unit * (single(high, unit.dtype) - start) + start, dtype)


def _exponential(shape: Shape, dtype: DType) -> Value:
    return -ops.log1p(-random.uniform(shape, dtype))


@api
def rand(shape: Integers, *more: Count | DTypeLike, dtype: DTypeLike | None = None) -> Tensor:
    """Uniform draws from [0, 1)."""
    chosen, dtype = shape_and_dtype(shape, more, dtype)
    return wrap(random.uniform(chosen, _floats(dtype, INEXACT)))


@api(aliases="standard_normal")
def randn(shape: Integers, *more: Count | DTypeLike, dtype: DTypeLike | None = None) -> Tensor:
    """Standard normal draws."""
    chosen, dtype = shape_and_dtype(shape, more, dtype)
    return wrap(random.normal(chosen, _floats(dtype, INEXACT)))


@api
def rand_like(x: AnyTensor, dtype: DTypeLike | None = None) -> Tensor:
    """`rand` in the shape of `x`, and by default its dtype."""
    value = value_of(x)
    return wrap(random.uniform(value.shape, _floats(dtype or value.dtype.name, INEXACT)))


@api
def randn_like(x: AnyTensor, dtype: DTypeLike | None = None) -> Tensor:
    """`randn` in the shape of `x`, and by default its dtype."""
    value = value_of(x)
    return wrap(random.normal(value.shape, _floats(dtype or value.dtype.name, INEXACT)))


@api
def uniform(
    shape: Integers, dtype: DTypeLike | None = None, min: Number = 0.0, max: Number = 1.0, seed: int = 0
) -> Tensor:
    """Uniform draws between `min` and `max`. A `seed` other than 0 gives the same ones on every call."""
    return wrap(_uniform(checked_shape(shape), _floats(dtype), min, max, seed))


@api
def normal(mean: Number = 0.0, std: Number = 1.0, shape: Integers | None = None) -> Tensor:
    """Normal draws. If `mean` or `std` is a tensor they set the shape and dtype, and gradients flow to them."""
    given = [to_float(value_of(item)).type for item in (mean, std) if isinstance(item, Tensor)]
    if not given and shape is None:
        raise ValueError("normal needs a shape unless mean or std is a tensor")
    dtype = given[0].dtype if given else default_float()
    if shape is not None:
        given.append(TensorType(dtype, checked_shape(shape)))
    return wrap(
        random.normal(ops.broadcast_shapes("normal", given), dtype) * number_as(std, dtype) + number_as(mean, dtype)
    )


def _integers(shape: Shape, low: Number, high: Number | None, dtype: DType) -> Tensor:
    start, end = (single(bound, INT64) for bound in ((0, low) if high is None else (low, high)))
    ops.check(end - start > 0, ValueError, "randint needs low < high < low + 2**63, but got {0} and {1}", start, end)
    return wrap(ops.cast(ops.mod(random.random_bits(shape), end - start) + start, dtype))


@api
def randint(
    low: Number = 0, high: Number | None = None, shape: Integers = (1,), dtype: DTypeLike | None = None
) -> Tensor:
    """Uniform integers from [low, high), or from [0, low) with no `high`."""
    if isinstance(high, list | tuple):  # randint(high, shape), as in PyTorch
        high, shape = None, high
    return _integers(checked_shape(shape), low, high, INT64 if dtype is None else to_numpy_dtype(dtype))


@api
def randint_like(x: RealTensor, low: Number = 0, high: Number | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """`randint(low, high)` in the shape of `x`, and by default its dtype."""
    value = value_of(x)
    return _integers(value.shape, low, high, value.dtype if dtype is None else to_numpy_dtype(dtype))


@api
def randperm(n: Count, dtype: DTypeLike = "int64") -> Tensor:
    """The integers below `n` in random order."""
    return wrap(ops.cast(ArgSort(0)(random.random_bits(checked_shape([n]))), to_numpy_dtype(dtype)))


def _coin_flips(like: Value, p: Number) -> Value:
    chance = number_as(p, require_kind(like, FLOATS, "bernoulli").dtype)
    ops.check(ops.reduce_all((chance >= 0) & (chance <= 1)), ValueError, "bernoulli: probabilities must be in [0, 1]")
    return ops.cast(random.uniform(like.shape, like.dtype) < chance, like.dtype)


@api
def bernoulli(x: FloatTensor, p: Number | None = None) -> Tensor:
    """1 with probability `x`, or `p` if that is given, and otherwise 0."""
    return wrap(_coin_flips(value_of(x), x if p is None else p))


@api(method=True)
def multinomial(x: FloatTensor, num_samples: Count = 1, replacement: bool = False) -> Tensor:
    """`num_samples` positions along the last axis of a vector or matrix, drawn in proportion to its weights.

    A position can be drawn again only with `replacement`.
    """
    given = require_rank(value_of(x), "multinomial", 1, 2)
    count, rows = to_dim(num_samples), dims.product(given.shape[:-1])
    ops.check_at_most(1, count, "multinomial: num_samples must be at least 1, but is {1}")
    weights = ops.cast(ops.reshape(ops.stop_gradient(given), (rows, given.shape[-1])), FLOAT64)
    valid = ops.reduce_all((weights >= 0) & (weights < math.inf))
    ops.check(valid, ValueError, "multinomial: the weights must be finite and not negative")
    needed = 1 if replacement else count
    enough = ops.reduce_all(ops.reduce_sum(ops.cast(weights > 0, INT64), 1) >= ops.dim_value(needed))
    ops.check(enough, ValueError, "multinomial: each row needs at least {0} positive weights", needed)
    if replacement:
        totals = ops.CumSum(1)(weights)
        marks = random.uniform((rows, count), FLOAT64) * ops.slice_axis(totals, 1, given.shape[-1] - 1, 1)
        chosen = SearchSorted(right=True)(totals, marks)
    else:  # a race between exponential clocks, whose rates are the weights
        times = ops.where(weights > 0, _exponential(weights.shape, FLOAT64) / weights, ops.like(weights, math.inf))
        chosen = ops.arg_extreme("min", times, 1) if count == 1 else ops.slice_axis(ArgSort(1)(times), 1, 0, count)
    return wrap(ops.reshape(chosen, (*given.shape[:-1], count)))


def _refill(x: Tensor, draw: Callable[[Value], Value], what: str) -> Tensor:
    require_kind(value_of(x), FLOATS, what)
    return refill(x, draw, what)


@in_place
def uniform_(x: Tensor, min: Number = 0.0, max: Number = 1.0, seed: int = 0) -> Tensor:
    """Fill with uniform draws between `min` and `max`. A `seed` other than 0 gives the same ones on every call."""
    return _refill(x, lambda old: _uniform(old.shape, old.dtype, min, max, seed), "uniform_")


@in_place
def normal_(x: Tensor, mean: Number = 0.0, std: Number = 1.0) -> Tensor:
    """Fill with normal draws of that `mean` and standard deviation `std`."""

    def draw(old: Value) -> Value:
        return random.normal(old.shape, old.dtype) * single(std, old.dtype) + single(mean, old.dtype)

    return _refill(x, draw, "normal_")


@in_place
def exponential_(x: Tensor, lam: Number = 1.0) -> Tensor:
    """Fill with exponential draws of rate `lam`."""
    return _refill(x, lambda old: _exponential(old.shape, old.dtype) / single(lam, old.dtype), "exponential_")


@in_place
def bernoulli_(x: Tensor, p: Number = 0.5) -> Tensor:
    """Fill with 1 with probability `p`, and otherwise 0."""
    return _refill(x, lambda old: _coin_flips(old, p), "bernoulli_")
