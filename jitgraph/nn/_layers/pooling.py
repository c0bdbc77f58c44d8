"""Pooling layers. Each keeps the arguments of its functional."""

from __future__ import annotations

from typing import Any

from jitgraph._core.tensor import Tensor
from jitgraph.nn._layer import Layer
from jitgraph.nn.functional import _pooling as pooling


class _Pool(Layer):
    _rank: int

    def __init__(self, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool, data_format: str) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.data_format = ceil_mode, data_format

    def extra_repr(self) -> str:
        return f"kernel_size={self.ksize}, stride={self.stride}, padding={self.padding}"


class _MaxPool(_Pool):
    return_mask: bool

    def forward(self, x: Tensor) -> Any:
        window = self.ksize, self.stride, self.padding
        return pooling.max_pool(self._rank, x, *window, self.return_mask, self.ceil_mode, self.data_format)


class _AvgPool(_Pool):
    exclusive: bool
    divisor: float | None

    def forward(self, x: Tensor) -> Tensor:
        window = self.ksize, self.stride, self.padding, self.ceil_mode
        return pooling.avg_pool(self._rank, x, *window, self.exclusive, self.divisor, self.data_format)


class _AdaptiveAvgPool(Layer):
    _rank: int

    def __init__(self, output_size: Any, data_format: str) -> None:
        super().__init__()
        self._output_size, self._data_format = output_size, data_format

    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool(self._rank, x, self._output_size, self._data_format)

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}"


class _AdaptiveMaxPool(Layer):
    _rank: int

    def __init__(self, output_size: Any, return_mask: bool = False, name: str | None = None) -> None:
        super().__init__()
        self._output_size, self._return_mask = output_size, return_mask

    def forward(self, x: Tensor) -> Any:
        return pooling.adaptive_max_pool(self._rank, x, self._output_size, self._return_mask)

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, return_mask={self._return_mask}"


class MaxPool1D(_MaxPool):
    """The maximum of each window, as `max_pool1d`."""

    _rank = 1

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, "NCL")
        self.return_mask = return_mask


class MaxPool2D(_MaxPool):
    """The maximum of each window, as `max_pool2d`."""

    _rank = 2

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format)
        self.return_mask = return_mask


class MaxPool3D(_MaxPool):
    """The maximum of each window, as `max_pool3d`."""

    _rank = 3

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format)
        self.return_mask = return_mask


class AvgPool1D(_AvgPool):
    """The mean of each window, as `avg_pool1d`."""

    _rank = 1

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, "NCL")
        self.exclusive, self.divisor = exclusive, None


class AvgPool2D(_AvgPool):
    """The mean of each window, as `avg_pool2d`."""

    _rank = 2

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format)
        self.exclusive, self.divisor = exclusive, divisor_override


class AvgPool3D(_AvgPool):
    """The mean of each window, as `avg_pool3d`."""

    _rank = 3

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format)
        self.exclusive, self.divisor = exclusive, divisor_override


class AdaptiveAvgPool1D(_AdaptiveAvgPool):
    """Average pooling to a given size, as `adaptive_avg_pool1d`."""

    _rank = 1

    def __init__(self, output_size: Any, name: str | None = None) -> None:
        super().__init__(output_size, "NCL")


class AdaptiveAvgPool2D(_AdaptiveAvgPool):
    """Average pooling to a given size, as `adaptive_avg_pool2d`."""

    _rank = 2

    def __init__(self, output_size: Any, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(output_size, data_format)


class AdaptiveAvgPool3D(_AdaptiveAvgPool):
    """Average pooling to a given size, as `adaptive_avg_pool3d`."""

    _rank = 3

    def __init__(self, output_size: Any, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(output_size, data_format)


class AdaptiveMaxPool1D(_AdaptiveMaxPool):
    """Max pooling to a given size, as `adaptive_max_pool1d`."""

    _rank = 1


class AdaptiveMaxPool2D(_AdaptiveMaxPool):
    """Max pooling to a given size, as `adaptive_max_pool2d`."""

    _rank = 2


class AdaptiveMaxPool3D(_AdaptiveMaxPool):
    """Max pooling to a given size, as `adaptive_max_pool3d`."""

    _rank = 3
