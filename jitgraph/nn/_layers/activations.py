"""Activation layers. Each applies the function of the same name in `functional`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jitgraph._core.tensor import Tensor
from jitgraph._tensor.calling import function
from jitgraph.nn import functional as F
from jitgraph.nn._initializers import Constant
from jitgraph.nn._layer import Layer, describe
from jitgraph.nn.functional._activations import SELU_ALPHA, SELU_SCALE


class _Activation(Layer):
    def __init__(self, apply: Callable[..., Tensor], **settings: Any) -> None:
        super().__init__()
        self._function, self._settings = apply, settings

    def forward(self, x: Tensor) -> Tensor:
        return self._function(x, **self._settings)

    def extra_repr(self) -> str:
        return describe(**self._settings)


class ReLU(_Activation):
    """`max(x, 0)`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.relu)


class ReLU6(_Activation):
    """`min(max(x, 0), 6)`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.relu6)


class LeakyReLU(_Activation):
    """`x`, times `negative_slope` where it is negative."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(F.leaky_relu, negative_slope=negative_slope)


class ThresholdedReLU(_Activation):
    """`x` above `threshold`, and `value` elsewhere."""

    def __init__(self, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> None:
        super().__init__(F.thresholded_relu, threshold=threshold, value=value)


class ELU(_Activation):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(F.elu, alpha=alpha)


class CELU(_Activation):
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(F.celu, alpha=alpha)


class SELU(_Activation):
    """`scale * elu(x, alpha)`."""

    def __init__(self, scale: float = SELU_SCALE, alpha: float = SELU_ALPHA, name: str | None = None) -> None:
        super().__init__(F.selu, scale=scale, alpha=alpha)


class GELU(_Activation):
    """`x` times the normal distribution function of `x`."""

    def __init__(self, approximate: bool | str = False, name: str | None = None) -> None:
        super().__init__(F.gelu, approximate=approximate)


class Sigmoid(_Activation):
    """`1 / (1 + exp(-x))`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.sigmoid)


class Tanh(_Activation):
    """The hyperbolic tangent."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.tanh)


class Silu(_Activation):
    """`x * sigmoid(x)`."""

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__(F.silu, inplace=inplace)


class Swish(_Activation):
    """`x * sigmoid(x)`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.swish)


class Mish(_Activation):
    """`x * tanh(softplus(x))`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.mish)


class Softplus(_Activation):
    """`log(1 + exp(beta * x)) / beta`."""

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__(F.softplus, beta=beta, threshold=threshold)


class LogSigmoid(_Activation):
    """`log(sigmoid(x))`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.log_sigmoid)


class Softsign(_Activation):
    """`x / (1 + |x|)`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.softsign)


class Hardtanh(_Activation):
    """`x` limited to the range from `min` to `max`."""

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__(F.hardtanh, min=min, max=max)


class Hardsigmoid(_Activation):
    """`x / 6 + 0.5`, limited to the range from 0 to 1."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.hardsigmoid)


class Hardswish(_Activation):
    """`x * relu6(x + 3) / 6`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.hardswish)


class Hardshrink(_Activation):
    """`x` where `|x|` reaches `threshold`, and 0 elsewhere."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(F.hardshrink, threshold=threshold)


class Softshrink(_Activation):
    """`x` moved towards 0 by at most `threshold`."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(F.softshrink, threshold=threshold)


class Tanhshrink(_Activation):
    """`x - tanh(x)`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.tanhshrink)


class GLU(_Activation):
    """The first half along `axis`, times the sigmoid of the second."""

    @function
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(F.glu, axis=axis)


class Softmax(_Activation):
    """`exp(x)`, scaled to sum to 1 along `axis`."""

    @function
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(F.softmax, axis=axis)


class LogSoftmax(_Activation):
    """`log(softmax(x))`."""

    @function
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(F.log_softmax, axis=axis)


SiLU = Silu


class PReLU(Layer):
    """`LeakyReLU` with a learned slope: one, or one for each channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._data_format = data_format
        self._weight = self.create_parameter([num_parameters], weight_attr, default_initializer=Constant(init))

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)

    def extra_repr(self) -> str:
        return describe(num_parameters=self._weight.shape[0], data_format=self._data_format)
