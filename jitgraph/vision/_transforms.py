"""Transforms of an image, which is a tensor, an array or a Pillow image."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitgraph._arguments import choose
from jitgraph._core.tensor import Tensor


class Compose:
    """Applies each of `transforms` in turn to a sample."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return "".join([f"{type(self).__name__}(", *(f"\n    {transform}" for transform in self.transforms), "\n)"])


class _ImageTransform:
    """Transforms an image, or those parts of a tuple for which `keys` holds "image"."""

    def __init__(self, data_format: str, keys: Sequence[str] | None) -> None:
        self.data_format = choose(data_format.upper(), ("CHW", "HWC"), "data_format")
        self.keys = ("image",) if keys is None else keys

    def _apply_image(self, image: Any) -> Any:
        raise NotImplementedError

    def __call__(self, inputs: Any) -> Any:
        parts = inputs if isinstance(inputs, tuple) else (inputs,)
        outputs = [self._apply_image(part) if key == "image" else part for key, part in zip(self.keys, parts)]
        outputs += parts[len(outputs) :]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


class ToTensor(_ImageTransform):
    """Makes an [H, W] or [H, W, C] image a tensor in `data_format`, "CHW" or "HWC". Bytes become floats in [0, 1].

    `keys` names the parts of a sample that is a tuple; those named "image" are transformed.
    """

    def __init__(self, data_format: str = "CHW", keys: Sequence[str] | None = None) -> None:
        super().__init__(data_format, keys)

    def _apply_image(self, image: Any) -> Tensor:
        if isinstance(image, Tensor):  # its channels come first already
            return image if self.data_format == "CHW" else image.transpose([1, 2, 0])
        pixels = np.asarray(image)
        if pixels.ndim not in (2, 3):
            raise ValueError(f"ToTensor takes an image of 2 or 3 axes, but got the shape {list(pixels.shape)}")
        pixels = np.atleast_3d(pixels.astype(np.float32) / 255 if pixels.dtype == np.uint8 else pixels)
        return Tensor(pixels.transpose(2, 0, 1) if self.data_format == "CHW" else pixels)


class Normalize(_ImageTransform):
    """`(image - mean) / std`, with one number or one for each channel. `data_format` is "CHW" or "HWC".

    `to_rgb` first reverses the channels of an array. `keys` names the parts of a sample that is a tuple; those named
    "image" are transformed.
    """

    def __init__(
        self,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(data_format, keys)
        self.mean, self.std, self.to_rgb = mean, std, to_rgb

    def _apply_image(self, image: Any) -> Any:
        shape = (-1, 1, 1) if self.data_format == "CHW" else (-1,)
        mean, std = (np.asarray(numbers, np.float32).reshape(shape) for numbers in (self.mean, self.std))
        if isinstance(image, Tensor):
            image = image if image.is_floating_point() else image.astype("float32")
            return (image - Tensor(mean, image.dtype)) / Tensor(std, image.dtype)
        pixels = np.asarray(image)
        return ((np.flip(pixels, self.data_format.index("C")) if self.to_rgb else pixels) - mean) / std
