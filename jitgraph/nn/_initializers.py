"""The initializers. Each class holds settings, and hands them to a function that computes the value."""

from __future__ import annotations

import math

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import Number
from jitgraph._core import random, storage
from jitgraph._core.alignment import dense_copy, settled
from jitgraph._core.arithmetic import number_as, to_value, widened
from jitgraph._core.state import concrete
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import FLOAT64, FLOATS, INEXACT

api = Section("Initializers", "jitgraph.nn.initializer")


class _GlobalInitializers:
    """Read with `load`, so that a compiled function which makes a parameter is guarded by them."""

    weight: Initializer | None = None
    bias: Initializer | None = None


global_initializers = _GlobalInitializers()

_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75, "sigmoid": 1.0, "linear": 1.0} | {
    f"conv{rank}d{suffix}": 1.0 for rank in (1, 2, 3) for suffix in ("", "_transpose")
}


@api.plain
def set_global_initializer(weight_init: Initializer | None, bias_init: Initializer | None = None) -> None:
    """Use `weight_init` and `bias_init` for every later parameter whose `ParamAttr` names none; None undoes that."""
    for given in weight_init, bias_init:
        if not isinstance(given, Initializer | None):
            raise TypeError(f"expected an initializer or None, but got {given!r}")
    global_initializers.weight, global_initializers.bias = weight_init, bias_init


@api.plain
def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's deviation that suits the `nonlinearity` after it; `param` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"no gain is known for {nonlinearity!r}; choose from leaky_relu, {', '.join(_GAINS)}")
    return _GAINS[nonlinearity]


def _fans(shape: list[int]) -> tuple[int, int]:
    """Inputs and outputs per unit, of a dense [in, out] or a convolution [out, in, *kernel] weight."""
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    kernel = math.prod(shape[2:])
    return shape[1] * kernel, shape[0] * kernel


def _float_value(param: Tensor, kinds: str = FLOATS) -> Value:
    value = value_of(param)
    if value.dtype.kind not in kinds:
        raise TypeError(f"a random initializer needs a float tensor, but got {value.type}")
    return value


def _fill(param: Tensor, number: Number) -> None:
    old = value_of(param)
    fill = number_as(number, old.dtype)
    value = ops.broadcast_to(ops.reshape(fill, ()), old.shape)
    storage.set_data(param, value if value.data is None else Value(dense_copy(value.data)))


def _assign(param: Tensor, data: object) -> None:
    old = value_of(param)
    new = to_value(data, old.dtype)
    if new.type.size != old.type.size:
        raise ValueError(f"Assign holds a {new.type} value, which does not fit a {old.type} parameter")
    storage.set_data(param, settled(ops.reshape(new, old.shape)))


def _uniform(param: Tensor, low: float, high: float) -> None:
    old = _float_value(param, INEXACT)
    corner = complex(low, low) if old.dtype.kind == "c" else float(low)
    drawn = widened(random.uniform(old.shape, old.dtype)) * float(high - low) + corner
    storage.set_data(param, settled(ops.cast(drawn, old.dtype)))


def _normal(param: Tensor, mean: float, std: float) -> None:
    old = _float_value(param, INEXACT)
    centre = complex(mean) if old.dtype.kind == "c" else float(mean)
    storage.set_data(param, settled(random.normal(old.shape, old.dtype) * float(std) + centre))


def _inverse_erf(y: Value) -> Value:
    """Winitzki's approximation, then one Newton step. The op `erfinv` is exact, but too slow for a large weight."""
    log = ops.log1p(-(y * y))
    middle = 2 / (math.pi * 0.147) + log * 0.5
    x = ops.sign(y) * ops.sqrt(ops.sqrt(middle * middle - log / 0.147) - middle)
    return x - (ops.erf(x) - y) * ops.exp(x * x) * (math.sqrt(math.pi) / 2)


def _truncated_normal(param: Tensor, mean: float, std: float, low: float, high: float) -> None:
    old, scale = _float_value(param), float(std) * math.sqrt(2)
    if not scale:
        return _fill(param, mean)
    limit = 1 - 2**-53  # keeps the inverse finite
    first, last = (max(-limit, min(limit, math.erf((bound - mean) / scale))) for bound in (low, high))
    drawn = _inverse_erf(random.uniform(old.shape, FLOAT64) * (last - first) + first) * scale + float(mean)
    inside = ops.minimum(ops.maximum(drawn, number_as(low, FLOAT64)), number_as(high, FLOAT64))
    storage.set_data(param, settled(ops.cast(inside, old.dtype)))


def _orthogonal(param: Tensor, gain: float) -> None:
    if _float_value(param).rank < 2:
        raise ValueError(f"Orthogonal needs a tensor of at least 2 axes, but got the shape {param.shape}")
    rows, columns = param.shape[0], math.prod(param.shape[1:])
    q, r = np.linalg.qr(concrete(random.normal((max(rows, columns), min(rows, columns)), FLOAT64), "Orthogonal"))
    q *= np.sign(np.diag(r)) * gain  # without the signs, the distribution would not be uniform
    _assign(param, q if rows >= columns else q.T)


def _dirac(param: Tensor, groups: int) -> None:
    shape = param.shape
    if len(shape) not in (3, 4, 5) or shape[0] % groups:
        raise ValueError(f"Dirac needs a convolution weight that splits into {groups} groups, but got {shape}")
    array, per_group = np.zeros(shape), shape[0] // groups
    channels = np.arange(min(per_group, shape[1]))
    for group in range(groups):
        array[(group * per_group + channels, channels, *[size // 2 for size in shape[2:]])] = 1
    _assign(param, array)


def _bilinear(param: Tensor) -> None:
    shape = param.shape
    if len(shape) != 4 or shape[2] != shape[3]:
        raise ValueError(f"Bilinear needs the weight of a 2-D convolution with a square kernel, but got {shape}")
    tent = 1 - np.abs(np.arange(shape[3]) - (shape[3] - 1) / 2) / math.ceil(shape[3] / 2)
    _assign(param, np.broadcast_to(np.outer(tent, tent), shape))


@api
class Initializer:
    """The base of initializers. A subclass overrides `forward`."""

    def __call__(self, param: Tensor, block: object = None) -> None:
        if not isinstance(param, Tensor):
            raise TypeError(f"an initializer takes a tensor, but got {type(param).__name__}")
        self.forward(param, block)

    def forward(self, param: Tensor, block: object = None) -> None:
        """Overwrite `param`."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")


@api
class Constant(Initializer):
    """One value everywhere."""

    def __init__(self, value: float = 0.0) -> None:
        self._value = value

    def forward(self, param: Tensor, block: object = None) -> None:
        _fill(param, self._value)


@api
class Assign(Initializer):
    """The elements of `value`, an array, list or tensor."""

    def __init__(self, value: object, name: str | None = None) -> None:
        self._value = value

    def forward(self, param: Tensor, block: object = None) -> None:
        _assign(param, self._value)


@api
class Uniform(Initializer):
    """Uniform between `low` and `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        if low > high:
            raise ValueError(f"Uniform needs low <= high, but got {low} and {high}")
        self._low, self._high = low, high

    def forward(self, param: Tensor, block: object = None) -> None:
        _uniform(param, self._low, self._high)


@api
class Normal(Initializer):
    """Normally distributed, with that `mean` and standard deviation `std`."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std = mean, std

    def forward(self, param: Tensor, block: object = None) -> None:
        _normal(param, self._mean, self._std)


@api
class TruncatedNormal(Initializer):
    """Normally distributed with that `mean` and `std`, but only between the values `a` and `b`."""

    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        if a > b:
            raise ValueError(f"TruncatedNormal needs a <= b, but got {a} and {b}")
        self._settings = mean, std, a, b

    def forward(self, param: Tensor, block: object = None) -> None:
        _truncated_normal(param, *self._settings)


class _Scaled(Initializer):
    """Centred on zero, with a deviation that depends on the shape."""

    _is_uniform = False

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        raise NotImplementedError

    def forward(self, param: Tensor, block: object = None) -> None:
        deviation = self._deviation(*_fans(param.shape))
        if self._is_uniform:
            _uniform(param, -deviation * math.sqrt(3), deviation * math.sqrt(3))
        else:
            _normal(param, 0.0, deviation)


class _Xavier(_Scaled):
    def __init__(
        self, fan_in: float | None = None, fan_out: float | None = None, gain: float = 1.0, name: str | None = None
    ) -> None:
        self._fan_in, self._fan_out, self._gain = fan_in, fan_out, gain

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        return self._gain * math.sqrt(2 / ((self._fan_in or fan_in) + (self._fan_out or fan_out) or 1))


@api
class XavierNormal(_Xavier):
    """Normal, with the deviation `gain * sqrt(2 / (fan_in + fan_out))`."""


@api
class XavierUniform(_Xavier):
    """Uniform within `gain * sqrt(6 / (fan_in + fan_out))`."""

    _is_uniform = True


class _Kaiming(_Scaled):
    def __init__(
        self, fan_in: float | None = None, negative_slope: float = 0.0, nonlinearity: str = "relu", mode: str = "fan_in"
    ) -> None:
        if mode not in ("fan_in", "fan_out") or (mode == "fan_out" and fan_in is not None):
            raise ValueError(f"mode must be 'fan_in', or 'fan_out' with no fan_in given, but got {mode!r}")
        self._fan_in, self._mode, self._gain = fan_in, mode, calculate_gain(nonlinearity, negative_slope)

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        return self._gain / math.sqrt(self._fan_in or (fan_in if self._mode == "fan_in" else fan_out) or 1)


@api
class KaimingNormal(_Kaiming):
    """Normal, with the deviation `gain / sqrt(fan)`.

    The gain suits `nonlinearity` and its `negative_slope`. The fan is `fan_in` if given, and otherwise the weight's
    "fan_in" or "fan_out", as `mode` says.
    """


@api
class KaimingUniform(_Kaiming):
    """Uniform within `gain * sqrt(3 / fan)`.

    The gain suits `nonlinearity` and its `negative_slope`. The fan is `fan_in` if given, and otherwise the weight's
    "fan_in" or "fan_out", as `mode` says.
    """

    _is_uniform = True


@api
class Orthogonal(Initializer):
    """A random matrix with orthonormal rows or columns, times `gain`. Later axes are flattened."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self._gain = gain

    def forward(self, param: Tensor, block: object = None) -> None:
        _orthogonal(param, self._gain)


@api
class Dirac(Initializer):
    """A convolution weight that passes its input channels through."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        self._groups = groups

    def forward(self, param: Tensor, block: object = None) -> None:
        _dirac(param, self._groups)


@api
class Bilinear(Initializer):
    """A weight with which a transposed convolution, whose stride is half its kernel, upsamples bilinearly."""

    def forward(self, param: Tensor, block: object = None) -> None:
        _bilinear(param)
