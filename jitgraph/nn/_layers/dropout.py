"""Dropout layers, which act in training mode."""

from __future__ import annotations

from jitgraph._api import Section
from jitgraph._arguments import Integers
from jitgraph._core.tensor import Tensor
from jitgraph.nn import functional as F
from jitgraph.nn._layer import Layer, describe

api = Section("Dropout", "jitgraph.nn")


@api
class Dropout(Layer):
    """Zeroes each element with probability `p`; see `functional.dropout` for `axis` and `mode`."""

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: Integers | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.p, self.inplace, self.axis, self.mode = p, inplace, axis, mode
        self.name = name

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)

    def extra_repr(self) -> str:
        return describe(p=self.p, axis=self.axis, mode=self.mode)


@api
class Dropout2D(Layer):
    """Zeroes each channel of each image with probability `p`."""

    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self.p, self.data_format = p, data_format
        self.name = name

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.data_format)

    def extra_repr(self) -> str:
        return describe(p=self.p, data_format=self.data_format)


@api
class Dropout3D(Dropout2D):
    """Zeroes each channel of each volume with probability `p`."""

    def __init__(self, p: float = 0.5, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(p, data_format, name)

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout3d(input, self.p, self.training, self.data_format)


@api
class AlphaDropout(Layer):
    """Dropout with probability `p` that keeps a zero mean and a unit variance, for use with `SELU`."""

    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self.p = p
        self.name = name

    def forward(self, input: Tensor) -> Tensor:
        return F.alpha_dropout(input, self.p, self.training)

    def extra_repr(self) -> str:
        return describe(p=self.p)
