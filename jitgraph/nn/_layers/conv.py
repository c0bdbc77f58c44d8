"""Convolution layers."""

from __future__ import annotations

import math

from jitgraph._api import Section
from jitgraph._arguments import DTypeLike, Integers, choose, positive
from jitgraph._core.places import Device, require_cpu
from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Tensor
from jitgraph.nn import functional as F
from jitgraph.nn._initializers import Initializer, Normal
from jitgraph.nn._layer import Layer, describe
from jitgraph.nn._parameters import Attr
from jitgraph.nn.functional._conv import convolve, convolve_transposed
from jitgraph.nn.functional._windows import FORMATS, PaddingLike, explicit_padding, per_axis

api = Section("Convolution", "jitgraph.nn")


class _ConvBase(Layer):
    _rank: int

    def _configure(
        self,
        channels: tuple[int, int],
        kernel_size: Integers,
        stride: Integers,
        padding: PaddingLike,
        dilation: Integers,
        groups: int,
        data_format: str | None,
    ) -> None:
        rank, (self._in_channels, self._out_channels) = self._rank, channels
        positive(in_channels=channels[0], out_channels=channels[1], groups=groups)
        if channels[0] % groups or channels[1] % groups:
            raise ValueError(f"groups={groups} must divide the numbers of channels, {channels[0]} and {channels[1]}")
        self._kernel_size = list(per_axis("kernel_size", kernel_size, rank))
        self._stride = list(per_axis("stride", stride, rank))
        self._dilation = list(per_axis("dilation", dilation, rank))
        self._padding, self._padding_mode, self._groups = padding, "zeros", groups
        self._data_format = (
            FORMATS[rank][0] if data_format is None else choose(data_format, FORMATS[rank], "data_format")
        )
        self._channel_dim = self._data_format.index("C")
        self._amounts = explicit_padding(padding, rank, self._data_format)

    def _create(
        self,
        leading: list[int],
        weight_attr: Attr,
        bias_attr: Attr,
        dtype: DTypeLike | None,
        initializer: Initializer | None,
    ) -> None:
        if weight_attr is False:
            raise ValueError("a convolution needs a weight, so weight_attr cannot be False")
        self._param_attr, self._bias_attr = weight_attr, bias_attr
        self.weight = self.create_parameter([*leading, *self._kernel_size], weight_attr, dtype, False, initializer)
        self.bias = self.create_parameter([self._out_channels], bias_attr, dtype, is_bias=True)

    def _describe(self, **more: object) -> str:
        ones = [1] * self._rank
        settings = describe(
            kernel_size=self._kernel_size,
            stride=None if self._stride == ones else self._stride,
            padding=None if self._padding == 0 else self._padding,
            **more,
            dilation=None if self._dilation == ones else self._dilation,
            groups=None if self._groups == 1 else self._groups,
            data_format=self._data_format,
        )
        return f"{self._in_channels}, {self._out_channels}, {settings}"


class _Conv(_ConvBase):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Integers,
        stride: Integers = 1,
        padding: PaddingLike = 0,
        dilation: Integers = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str | None = None,
        *,
        bias: bool = True,
        device: Device = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        require_cpu(device)
        self._configure((in_channels, out_channels), kernel_size, stride, padding, dilation, groups, data_format)
        self._padding_mode = choose(padding_mode, ("zeros", "reflect", "replicate", "circular"), "padding_mode")
        if padding_mode != "zeros" and self._amounts is None:
            raise ValueError(f'padding_mode={padding_mode!r} needs amounts of padding, not "same"')
        initializer = Normal(0.0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size))))
        self._create(
            [out_channels, in_channels // groups], weight_attr, bias_attr if bias else False, dtype, initializer
        )

    def forward(self, x: Tensor) -> Tensor:
        padding, data_format = self._padding, self._data_format
        if self._padding_mode != "zeros" and self._amounts is not None:
            last_axis_first = [from_dim(amount) for pair in self._amounts[::-1] for amount in pair]
            x, padding = F.pad(x, last_axis_first, self._padding_mode, data_format=data_format), 0
        return convolve(
            self._rank, x, self.weight, self.bias, self._stride, padding, self._dilation, self._groups, data_format
        )

    def extra_repr(self) -> str:
        return self._describe(padding_mode=None if self._padding_mode == "zeros" else self._padding_mode)


class _ConvTranspose(_ConvBase):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Integers,
        stride: Integers = 1,
        padding: PaddingLike = 0,
        output_padding: Integers = 0,
        groups: int = 1,
        dilation: Integers = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str | None = None,
    ) -> None:
        super().__init__()
        self._configure((in_channels, out_channels), kernel_size, stride, padding, dilation, groups, data_format)
        self.output_padding = output_padding
        self._create([in_channels, out_channels // groups], weight_attr, bias_attr, None, None)

    def forward(self, x: Tensor, output_size: Integers | None = None) -> Tensor:
        """`output_size`, if given, takes the place of `output_padding`."""
        extra = self.output_padding if output_size is None else 0
        window = self._stride, self._padding, extra, self._dilation, self._groups
        return convolve_transposed(self._rank, x, self.weight, self.bias, *window, output_size, self._data_format)

    def extra_repr(self) -> str:
        return self._describe(output_padding=None if self.output_padding == 0 else self.output_padding)


@api
class Conv1D(_Conv):
    """`conv1d` with a learned weight and bias. `data_format` defaults to "NCL".

    `padding_mode` is "zeros", "reflect", "replicate" or "circular". `bias=False` leaves the bias out.
    """

    _rank = 1


@api
class Conv2D(_Conv):
    """`conv2d` with a learned weight and bias. `data_format` defaults to "NCHW".

    `padding_mode` is "zeros", "reflect", "replicate" or "circular". `bias=False` leaves the bias out.
    """

    _rank = 2


@api
class Conv3D(_Conv):
    """`conv3d` with a learned weight and bias. `data_format` defaults to "NCDHW".

    `padding_mode` is "zeros", "reflect", "replicate" or "circular". `bias=False` leaves the bias out.
    """

    _rank = 3


@api
class Conv1DTranspose(_ConvTranspose):
    """`conv1d_transpose` with a learned weight and bias. `data_format` defaults to "NCL"."""

    _rank = 1


@api
class Conv2DTranspose(_ConvTranspose):
    """`conv2d_transpose` with a learned weight and bias. `data_format` defaults to "NCHW"."""

    _rank = 2

    # Unlike its siblings, it takes the dilation before the groups.
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Integers,
        stride: Integers = 1,
        padding: PaddingLike = 0,
        output_padding: Integers = 0,
        dilation: Integers = 1,
        groups: int = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
    ) -> None:
        window = kernel_size, stride, padding, output_padding, groups, dilation
        super().__init__(in_channels, out_channels, *window, weight_attr, bias_attr, data_format)


@api
class Conv3DTranspose(_ConvTranspose):
    """`conv3d_transpose` with a learned weight and bias. `data_format` defaults to "NCDHW"."""

    _rank = 3
