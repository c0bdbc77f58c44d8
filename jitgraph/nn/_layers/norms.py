"""Normalisation layers."""

from __future__ import annotations

import math
from typing import Any

from jitgraph._api import Section
from jitgraph._api.calling import with_aliases
from jitgraph._arguments import DTypeLike, Integers, as_list, choose, positive, require_kind, require_rank
from jitgraph._core.arithmetic import to_value
from jitgraph._core.places import Device
from jitgraph._core.tensor import Tensor
from jitgraph.ir.types import FLOATS
from jitgraph.nn import functional as F
from jitgraph.nn._initializers import Constant
from jitgraph.nn._layer import Layer, describe
from jitgraph.nn._parameters import Attr, ParamAttr
from jitgraph.nn._stateless import layer_of
from jitgraph.nn.functional._activations import activation_named

api = Section("Normalisation", "jitgraph.nn")

# By the rank of the input. The first is the default.
_FORMATS = {3: ("NCL", "NC", "NLC", "NCHW", "NHWC"), 4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC", "NCHW", "NHWC")}


def _format(given: str | None, rank: int) -> str:
    return _FORMATS[rank][0] if given is None else choose(given, _FORMATS[rank], "data_format")


class _Norm(Layer):
    def _scale_and_shift(
        self, size: int, scale: Attr, shift: Attr, dtype: DTypeLike | None = None, device: Device = None
    ) -> Any:
        self._weight_attr, self._param_attr, self._bias_attr = scale, scale, shift
        return (
            self.create_parameter([size], scale, dtype, False, Constant(1.0), device),
            self.create_parameter([size], shift, dtype, True, Constant(0.0), device),
        )


@api
class LayerNorm(_Norm):
    """Standardises the trailing axes, of `normalized_shape`, then scales and shifts each element.

    The parameters are flat. There are none without `elementwise_affine`, and no shift without `bias`.
    """

    @with_aliases
    def __init__(
        self,
        normalized_shape: Integers,
        epsilon: float = 1e-5,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: DTypeLike | None = None,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._normalized_shape = tuple(as_list(normalized_shape))
        self._epsilon = epsilon
        attrs = weight_attr if elementwise_affine else False, bias_attr if elementwise_affine and bias else False
        self.weight, self.bias = self._scale_and_shift(math.prod(self._normalized_shape), *attrs, dtype, device)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)

    def extra_repr(self) -> str:
        return describe(normalized_shape=list(self._normalized_shape), epsilon=self._epsilon)


@api
class GroupNorm(_Norm):
    """Standardises each of `num_groups` groups of channels; with `affine`, then scales and shifts each channel."""

    @with_aliases
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        *,
        affine: bool = True,
        device: Device = None,
        dtype: DTypeLike | None = None,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        positive(num_groups=num_groups, num_channels=num_channels)
        self._num_groups, self._num_channels = num_groups, num_channels
        self._epsilon, self._data_format = epsilon, data_format
        attrs = weight_attr if affine else False, bias_attr if affine else False
        self.weight, self.bias = self._scale_and_shift(num_channels, *attrs, dtype, device)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format)

    def extra_repr(self) -> str:
        return describe(num_groups=self._num_groups, num_channels=self._num_channels, epsilon=self._epsilon)


class BatchNormBase(_Norm):
    """`_mean` and `_variance` are the running statistics; `momentum` weighs their old value."""

    _ranks: tuple[int, ...] = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        momentum: float,
        epsilon: float,
        attrs: tuple[Attr, Attr],
        data_format: str,
        use_global_stats: bool | None,
        names: tuple[str | None, str | None],
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self._num_features, self._momentum, self._epsilon = num_features, momentum, epsilon
        self._data_format, self._use_global_stats = data_format, use_global_stats
        self.weight, self.bias = self._scale_and_shift(num_features, *attrs, dtype)
        self._mean = self.create_parameter([num_features], ParamAttr(names[0], Constant(0.0), trainable=False), dtype)
        self._variance = self.create_parameter(
            [num_features], ParamAttr(names[1], Constant(1.0), trainable=False), dtype
        )

    def forward(self, input: Tensor) -> Tensor:
        require_rank(
            require_kind(to_value(input), FLOATS, "batch norm"), "batch norm", min(self._ranks), max(self._ranks)
        )
        settings = self.training, self._momentum, self._epsilon, self._data_format, self._use_global_stats
        return F.batch_norm(input, self._mean, self._variance, self.weight, self.bias, *settings)

    def extra_repr(self) -> str:
        return describe(num_features=self._num_features, momentum=self._momentum, epsilon=self._epsilon)


def statistic_names(name: str | None) -> tuple[str | None, str | None]:
    return (f"{name}_mean", f"{name}_variance") if name else (None, None)


class _BatchNormOfRank(BatchNormBase):
    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str | None = None,
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        layout, attrs = _format(data_format, self._ranks[-1]), (weight_attr, bias_attr)
        super().__init__(num_features, momentum, epsilon, attrs, layout, use_global_stats, statistic_names(name))


@api
class BatchNorm1D(_BatchNormOfRank):
    """Standardises each channel of a batch of vectors or signals.

    See `functional.batch_norm` for `momentum` and `use_global_stats`.
    """

    _ranks = (2, 3)


@api
class BatchNorm2D(_BatchNormOfRank):
    """Standardises each channel of a batch of images.

    See `functional.batch_norm` for `momentum` and `use_global_stats`.
    """

    _ranks = (4,)


@api
class BatchNorm3D(_BatchNormOfRank):
    """Standardises each channel of a batch of volumes.

    See `functional.batch_norm` for `momentum` and `use_global_stats`.
    """

    _ranks = (5,)


@api
class BatchNorm(BatchNormBase):
    """The older interface of batch norm, for any rank, followed by the activation named `act`.

    `is_test` starts it in evaluation mode, and `trainable_statistics` makes it use the batch's statistics there too.
    `in_place` and `do_model_average_for_mean_and_var` are hints that change no result. `moving_mean_name` and
    `moving_variance_name` name the running statistics. See `functional.batch_norm` for `momentum` and
    `use_global_stats`.
    """

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Attr = None,
        bias_attr: Attr = None,
        dtype: DTypeLike = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        running = True if use_global_stats else False if trainable_statistics else None
        names = moving_mean_name, moving_variance_name
        super().__init__(num_channels, momentum, epsilon, (param_attr, bias_attr), data_layout, running, names, dtype)
        self._act = None if act is None else activation_named(act)
        self._data_layout, self.training = data_layout, not is_test

    def forward(self, input: Tensor) -> Tensor:
        result = super().forward(input)
        return result if self._act is None else self._act(result)


class _InstanceNorm(_Norm):
    _rank: int

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_features, self._epsilon = num_features, epsilon
        self._data_format = _format(data_format, self._rank)
        self.scale, self.bias = self._scale_and_shift(num_features, weight_attr, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        require_rank(require_kind(to_value(input), FLOATS, "instance norm"), "instance norm", self._rank, self._rank)
        return F.instance_norm(
            input, weight=self.scale, bias=self.bias, eps=self._epsilon, data_format=self._data_format
        )

    def extra_repr(self) -> str:
        return describe(num_features=self._num_features, epsilon=self._epsilon)


@api
class InstanceNorm1D(_InstanceNorm):
    """Standardises each channel of each signal, then scales and shifts it.

    It keeps no running statistics, so `momentum` has nothing to weigh.
    """

    _rank = 3


@api
class InstanceNorm2D(_InstanceNorm):
    """Standardises each channel of each image, then scales and shifts it.

    It keeps no running statistics, so `momentum` has nothing to weigh.
    """

    _rank = 4


@api
class InstanceNorm3D(_InstanceNorm):
    """Standardises each channel of each volume, then scales and shifts it.

    It keeps no running statistics, so `momentum` has nothing to weigh.
    """

    _rank = 5


LocalResponseNorm = api(layer_of("LocalResponseNorm", F.local_response_norm, prefix=""))
