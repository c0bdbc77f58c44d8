"""Counter-based random numbers: a draw is a pure function of a key, so eager and compiled code draw the same ones."""

from __future__ import annotations

import math
import operator
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from jitgraph._core.state import Capture, current, store
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Shape
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.complex import as_complex
from jitgraph.ir.types import FLOAT32, FLOAT64, INT64, DType, real_dtype

_STRIDE = 0x9E3779B97F4A7C15 - 2**64  # odd, so that counters never collide
_BLOCK = 1 << 14


def _word(number: int) -> Value:
    return ops.constant(np.array(number % 2**64, np.uint64).view(INT64))


# The count of draws so far, from a start that the seed sets. As a tensor, it is state like any other to a trace.
counter = wrap(_word(int.from_bytes(os.urandom(8))))


class _Streams(threading.local):
    own: tuple[Capture | None, Tensor] | None = None  # with the capture that it was made under


_streams = _Streams()


def _generator() -> Tensor:
    return counter if _streams.own is None or _streams.own[0] is not current.capture else _streams.own[1]


def position() -> Value:
    """The generator's state: an int64 scalar, to which each draw adds 1."""
    return value_of(_generator())


def move_to(state: Value) -> None:
    store(_generator(), "_value", state)


@contextmanager
def own_stream(start: Value) -> Iterator[None]:
    """Inside, the generator has a state of its own. So a function under `vmap` draws without writing shared state."""
    before, _streams.own = _streams.own, (current.capture, wrap(start))
    try:
        yield
    finally:
        _streams.own = before


def seed(seed: int) -> None:
    """Restart the random numbers: one seed gives the same draws, eagerly and compiled."""
    # mix64(0) is 0, so without the offset the first draw after seed(0) would be exactly 0.
    move_to(ops.mix64(_word(operator.index(seed) + _STRIDE)))


def _draw(shape: Shape, convert: Callable[[Value], Value]) -> Value:
    """The elementwise `convert` of fresh bits."""
    count = position()
    move_to(count + 1)
    key, size = ops.mix64(count), dims.product(shape)
    if key.data is None or not isinstance(size, int) or size <= _BLOCK:
        return convert(ops.mix64(ops.reshape(ops.Iota(size)(), shape) * _STRIDE + key))
    # NumPy makes a dozen passes over the bits, so it gets blocks that stay in the cache.
    steps = ops.Iota(_BLOCK)() * _STRIDE
    np.empty(size, convert(steps).dtype)  # raises now if the blocks would fill the memory one by one
    blocks = [convert(ops.mix64(steps + (key + _word(start * _STRIDE)))) for start in range(0, size, _BLOCK)]
    return ops.reshape(ops.crop(ops.concat(blocks, 0), (size,)), shape)


def random_bits(shape: Shape) -> Value:
    """Fresh int64 values, uniform over all 64 bits."""
    return _draw(shape, lambda bits: bits)


def uniform(shape: Shape, dtype: DType) -> Value:
    """Fresh floats in [0, 1), or complex numbers whose parts are."""
    if dtype.kind == "c":
        return as_complex(uniform((*shape, 2), real_dtype(dtype)))
    digits = np.finfo(dtype).nmant + 1
    wide = FLOAT64 if dtype == FLOAT64 else FLOAT32
    return _draw(shape, lambda bits: ops.cast(ops.cast(bits & (2**digits - 1), wide) * 2.0**-digits, dtype))


def open_uniform(keys: Value, stream: Value) -> Value:
    """The float64 in (0, 1) at the place `stream` of each key's own sequence. It leaves the generator alone."""
    return (ops.cast(ops.mix64(keys + stream * _STRIDE) & (2**52 - 1), FLOAT64) + 0.5) * 2.0**-52


def normal(shape: Shape, dtype: DType) -> Value:
    """Fresh standard normal floats, by the Box-Muller transform. The parts of a complex one share its variance."""
    if dtype.kind == "c":
        return as_complex(normal((*shape, 2), real_dtype(dtype)) * math.sqrt(0.5))
    wide = FLOAT64 if dtype == FLOAT64 else FLOAT32
    radius = ops.sqrt(ops.log(1 - uniform(shape, wide)) * -2)
    return ops.cast(radius * ops.cos(uniform(shape, wide) * (2 * math.pi)), dtype)
