"""Layers that flatten, pad, resize and rearrange."""

from __future__ import annotations

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import Integers, Numbers, choose
from jitgraph._core.tensor import Tensor
from jitgraph._tensor.shapes import flatten
from jitgraph.nn import functional as F
from jitgraph.nn._layer import Layer, describe
from jitgraph.nn._stateless import layer_of
from jitgraph.nn.functional._padding import PAD_MODES
from jitgraph.nn.functional._windows import FORMATS

api = Section("Shapes", "jitgraph.nn")


@api
class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis`."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return flatten(input, self.start_axis, self.stop_axis)

    def extra_repr(self) -> str:
        return describe(start_axis=self.start_axis, stop_axis=self.stop_axis)


class _Pad(Layer):
    _rank: int

    def __init__(
        self,
        padding: Integers,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._pad = [padding] * (2 * self._rank) if isinstance(padding, int | np.integer) else padding
        if len(self._pad) not in (2, 4, 6):  # as in Paddle, any of these layers pads what `data_format` describes
            raise ValueError(f"padding must be one count, or two for each spatial axis, but got {padding}")
        self._mode, self._value, self._name = choose(mode, PAD_MODES, "mode"), value, name
        self._data_format = data_format or FORMATS[self._rank][0]

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x, self._pad, self._mode, self._value, self._data_format, pad_from_left_axis=False)

    def extra_repr(self) -> str:
        return describe(padding=self._pad, mode=self._mode, value=self._value, data_format=self._data_format)


@api
class Pad1D(_Pad):
    """Pads signals by [left, right].

    `padding` holds those counts, or one for all. See `functional.pad` for `mode` and `value`.
    """

    _rank = 1


@api
class Pad2D(_Pad):
    """Pads images by [left, right, top, bottom].

    `padding` holds those counts, or one for all. See `functional.pad` for `mode` and `value`.
    """

    _rank = 2


@api
class Pad3D(_Pad):
    """Pads volumes by [left, right, top, bottom, front, back].

    `padding` holds those counts, or one for all. See `functional.pad` for `mode` and `value`.
    """

    _rank = 3


@api
class ZeroPad2D(_Pad):
    """Pads images with zeros, by [left, right, top, bottom]. `padding` holds those counts, or one for all."""

    _rank = 2

    def __init__(self, padding: Integers, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


@api
class Upsample(Layer):
    """Resamples the spatial axes to `size`, or by `scale_factor`.

    See `functional.interpolate` for `mode`, `align_corners`, `align_mode` and `recompute_scale_factor`.
    """

    def __init__(
        self,
        size: Integers | None = None,
        scale_factor: Numbers | None = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.align_mode = align_corners, align_mode
        self.data_format, self.recompute_scale_factor = data_format, recompute_scale_factor
        self.name = name

    def forward(self, x: Tensor) -> Tensor:
        alignment = self.align_corners, self.align_mode
        return F.interpolate(
            x, self.size, self.scale_factor, self.mode, *alignment, self.data_format, self.recompute_scale_factor
        )

    def extra_repr(self) -> str:
        return describe(
            size=self.size, scale_factor=self.scale_factor, mode=self.mode, align_corners=self.align_corners
        )


@api
class UpsamplingNearest2D(Upsample):
    """Resamples images to `size`, or by `scale_factor`, by their nearest pixels."""

    def __init__(
        self,
        size: Integers | None = None,
        scale_factor: Numbers | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, "nearest", data_format=data_format, name=name)


@api
class UpsamplingBilinear2D(Upsample):
    """Resamples images bilinearly to `size`, or by `scale_factor`, with their corners aligned."""

    def __init__(
        self,
        size: Integers | None = None,
        scale_factor: Numbers | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True, data_format=data_format, name=name)


PixelShuffle = api(layer_of("PixelShuffle", F.pixel_shuffle))
PixelUnshuffle = api(layer_of("PixelUnshuffle", F.pixel_unshuffle))
ChannelShuffle = api(layer_of("ChannelShuffle", F.channel_shuffle))


Unfold = api(layer_of("Unfold", F.unfold, settings="kernel_sizes dilations paddings strides", prefix=""))
Fold = api(layer_of("Fold", F.fold, settings="output_sizes kernel_sizes dilations paddings strides", prefix=""))
