"""Weights that a layer computes from other parameters before each call."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeVar

from jitgraph._api import Section
from jitgraph._arguments import DTypeLike, Number, matching, positive, to_axis
from jitgraph._core import random, storage
from jitgraph._core.arithmetic import number_as
from jitgraph._core.parameter import Parameter
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.norms import p_norm
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.nn._initializers import Assign, Normal
from jitgraph.nn._layer import Layer
from jitgraph.nn._layers.conv import Conv1DTranspose, Conv2DTranspose, Conv3DTranspose
from jitgraph.nn._layers.linear import Linear
from jitgraph.nn._parameters import ParamAttr

api = Section("Normalisation", "jitgraph.nn")
AnyLayer = TypeVar("AnyLayer", bound=Layer)


class _Computed:
    """A hook that sets the attribute `name`."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, dim

    def __call__(self, layer: Layer, inputs: object) -> None:
        setattr(layer, self.name, self.compute(layer))

    def compute(self, layer: Layer) -> Tensor:
        raise NotImplementedError


def _parameter(layer: Layer, name: str) -> Parameter:
    parameter = layer._parameters.get(name)
    if not isinstance(parameter, Parameter):
        raise ValueError(f"{type(layer).__name__} has no parameter {name!r}, or it is already computed from others")
    return parameter


def _parameter_like(layer: Layer, original: Parameter, data: Tensor) -> Any:
    """A new parameter holding `data`, with the options of `original`."""
    rate = original.optimize_attr["learning_rate"]
    attr = ParamAttr(None, Assign(data), rate, original.regularizer, original.trainable, need_clip=original.need_clip)
    return layer.create_parameter(data.shape, attr, data.dtype)


def _lengths(direction: Value, dim: int | None) -> Value:
    return p_norm(direction, 2, tuple(axis for axis in range(direction.rank) if axis != dim), True)


def _scaled_to(direction: Tensor, length: Tensor, dim: int | None) -> Tensor:
    value = value_of(direction)
    norm = _lengths(value, dim)
    return wrap(value * (ops.reshape(value_of(length), norm.shape) / (norm + 1e-12)))


class _WeightNorm(_Computed):
    def compute(self, layer: Layer) -> Tensor:
        return _scaled_to(getattr(layer, self.name + "_v"), getattr(layer, self.name + "_g"), self.dim)


def weight_norm(layer: AnyLayer, name: str = "weight", dim: int | None = 0) -> AnyLayer:
    """Replace the parameter `name` of `layer` by a direction `name_v`, and lengths `name_g` along `dim`.

    With a `dim` of None, or as in Paddle -1, there is one length for the whole.
    """
    weight = _parameter(layer, name)
    value = ops.stop_gradient(value_of(weight))
    dim = None if dim in (None, -1) else to_axis(dim, value.rank)
    length = wrap(ops.reshape(_lengths(value, dim), () if dim is None else (value.shape[dim],)))
    layer.add_parameter(f"{name}_v", _parameter_like(layer, weight, weight))
    layer.add_parameter(f"{name}_g", _parameter_like(layer, weight, length))
    delattr(layer, name)
    hook = _WeightNorm(name, dim)
    hook(layer, ())
    layer.register_forward_pre_hook(hook)
    return layer


def remove_weight_norm(layer: AnyLayer, name: str = "weight") -> AnyLayer:
    """Undo `weight_norm` for the weight `name` of `layer`, keeping its present value."""
    for hook in layer._hook_chain:
        if isinstance(hook.function, _WeightNorm) and hook.function.name == name:
            setattr(layer, name, _parameter_like(layer, getattr(layer, f"{name}_v"), hook.function.compute(layer)))
            delattr(layer, f"{name}_v")
            delattr(layer, f"{name}_g")
            hook.remove()
            return layer
    raise ValueError(f"{name!r} of this {type(layer).__name__} has no weight_norm")


def _as_matrix(weight: Value, dim: int) -> Value:
    rows_first = ops.move_axis(weight, dim, 0)
    return ops.reshape(rows_first, (weight.shape[dim], dims.product(rows_first.shape[1:])))


def _unit(x: Value, epsilon: Number) -> Value:
    return x / ops.maximum(p_norm(x, 2, (0,), True), number_as(epsilon, x.dtype))


def _by_singular_value(
    weight: Tensor, left: Tensor, right: Tensor, dim: int, iterations: int, epsilon: Number
) -> Tensor:
    """`weight` over its largest singular value, whose vectors `left` and `right` are first improved in place."""
    matrix = _as_matrix(value_of(weight), int(dim))
    matching(left, matrix, "spectral norm")
    data, u, v = (ops.stop_gradient(x) for x in (matrix, value_of(left), value_of(right)))
    for _ in range(iterations):
        v = _unit(ops.matmul(u, data), epsilon)
        u = _unit(ops.matmul(data, v), epsilon)
    if iterations:
        storage.set_data(left, u)
        storage.set_data(right, v)
    return wrap(value_of(weight) / ops.matmul(u, ops.matmul(matrix, v)))


class _SpectralNorm(_Computed):
    dim: int

    def __init__(self, name: str, dim: int, iterations: int, epsilon: float) -> None:
        super().__init__(name, dim)
        self.iterations, self.epsilon = iterations, epsilon

    def compute(self, layer: Layer) -> Tensor:
        weight, left, right = [getattr(layer, self.name + suffix) for suffix in ("_orig", "_u", "_v")]
        return _by_singular_value(weight, left, right, self.dim, self.iterations if layer.training else 0, self.epsilon)


@api
class SpectralNorm(Layer):
    """Divides a weight of `weight_shape` by its largest singular value, as a matrix with a row for each of `dim`.

    Each call takes `power_iters` steps from the vectors `weight_u` and `weight_v`, which it leaves alone.
    """

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        positive(weight_shape=min(weight_shape))
        if power_iters < 0:
            raise ValueError(f"power_iters must not be negative, but got {power_iters}")
        self._weight_shape, self._dim = list(weight_shape), to_axis(dim, len(weight_shape))
        self._power_iters, self._eps, rows = power_iters, eps, weight_shape[dim]
        self.weight_u, self.weight_v = [
            self.create_parameter([size], ParamAttr(initializer=Normal(), trainable=False), dtype)
            for size in (rows, math.prod(weight_shape) // rows)
        ]

    def forward(self, x: Tensor) -> Tensor:
        left, right = self.weight_u.clone(), self.weight_v.clone()
        return _by_singular_value(x, left, right, self._dim, self._power_iters, self._eps)


def spectral_norm(
    layer: AnyLayer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> AnyLayer:
    """Divide the parameter `name` of `layer` by its largest singular value, estimated anew in each training call.

    The original is kept as `name_orig`. `dim` is the axis of outputs: by default 1 for linear and transposed
    convolution layers, and otherwise 0. Each estimate takes `n_power_iterations` steps, and `eps` keeps a norm from
    being zero.
    """
    positive(n_power_iterations=n_power_iterations)
    weight = _parameter(layer, name)
    value = ops.stop_gradient(value_of(weight))
    if dim is None:
        dim = int(isinstance(layer, Linear | Conv1DTranspose | Conv2DTranspose | Conv3DTranspose))
    dim = to_axis(dim, value.rank)
    layer.add_parameter(f"{name}_orig", weight)
    for suffix, size in zip("uv", _as_matrix(value, dim).shape):
        layer.register_buffer(f"{name}_{suffix}", wrap(_unit(random.normal((size,), value.dtype), eps)))
    delattr(layer, name)
    setattr(layer, name, weight * 1)
    layer.register_forward_pre_hook(_SpectralNorm(name, dim, n_power_iterations, eps))
    return layer
