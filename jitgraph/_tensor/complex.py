"""Complex tensors and their parts. The functions that take one apart accept real tensors too."""

from __future__ import annotations

import math

from jitgraph._api import Section
from jitgraph._arguments import AnyTensor, AsInexact, ComplexTensor, FloatTensor, fresh, matching, require_rank
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.formulas import is_nan, is_zero
from jitgraph.ir import ops
from jitgraph.ir.ops import complex as parts

api = Section("Complex numbers", "jitgraph")


@api
def complex(real: FloatTensor, imag: FloatTensor) -> Tensor:
    """`real + 1j * imag`, broadcast together."""
    return wrap(parts.make_complex(value_of(real), matching(imag, value_of(real), "complex")))


@api(method=True)
def polar(abs: FloatTensor, angle: FloatTensor) -> Tensor:
    """`abs * exp(1j * angle)`, broadcast together."""
    radius = value_of(abs)
    turn = matching(angle, radius, "polar")
    return wrap(parts.make_complex(radius * ops.cos(turn), radius * ops.sin(turn)))


@api(method=True, aliases="jitgraph.view_as_complex")
def as_complex(x: FloatTensor) -> Tensor:
    """The complex numbers whose real and imaginary parts lie along the last axis of `x`, which has size 2."""
    value = require_rank(value_of(x), "as_complex", 1)
    return wrap(parts.as_complex(ops.conform(value, (*value.shape[:-1], 2), "as_complex")))


@api(method=True, aliases="jitgraph.view_as_real")
def as_real(x: ComplexTensor) -> Tensor:
    """The real and imaginary parts of `x`, along a new last axis."""
    return wrap(parts.as_real(value_of(x)))


@api(method=True)
def real(x: AnyTensor) -> Tensor:
    """The real part of `x`."""
    return fresh(parts.real(value_of(x)))


@api(method=True)
def imag(x: AnyTensor) -> Tensor:
    """The imaginary part of `x`."""
    return wrap(parts.imag(value_of(x)))


@api(method=True)
def conj(x: AnyTensor) -> Tensor:
    """`x` with its imaginary part negated."""
    return fresh(ops.conj(value_of(x)))


@api(method=True)
def angle(x: AsInexact) -> Tensor:
    """The angle of `x` from the positive real axis, from -pi to pi. Its slope at 0 is 0."""
    value = value_of(x)
    if value.dtype.kind == "f":
        return wrap(ops.where(is_nan(value), value, ops.mask(value < 0, ops.like(value, math.pi))))
    re, im, at_zero = parts.real(value), parts.imag(value), is_zero(value)
    # The signs of a zero's parts still choose its angle.
    stand_in = ops.where(1 / ops.stop_gradient(re) < 0, ops.like(re, -1), ops.like(re, 1))
    return wrap(ops.atan2(ops.where(at_zero, ops.stop_gradient(im), im), ops.where(at_zero, stand_in, re)))


@api(method=True)
def isreal(x: AnyTensor) -> Tensor:
    """Where the imaginary part of `x` is zero."""
    return wrap(is_zero(parts.imag(value_of(x))))
