"""Batch norm over the batches of all ranks."""

from __future__ import annotations

from typing import Any

from jitgraph._api import Section
from jitgraph._core.tensor import Tensor
from jitgraph._ranks.collectives import all_reduce
from jitgraph._ranks.world import get_world_size
from jitgraph.autograd import PyLayer
from jitgraph.nn._layer import Layer
from jitgraph.nn._layers.norms import BatchNormBase, statistic_names
from jitgraph.nn._parameters import Attr

api = Section("Normalisation", "jitgraph.nn")


class _SumOverRanks(PyLayer):
    """Every rank's loss depends on the sum, so the gradients are summed too."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        total = x.clone()
        all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _SumOverRanks.apply(grad)


@api
class SyncBatchNorm(BatchNormBase):
    """Batch norm of any rank, whose statistics in training are those of all ranks' batches together.

    See `functional.batch_norm` for `momentum`.
    """

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        attrs = weight_attr, bias_attr
        super().__init__(num_features, momentum, epsilon, attrs, data_format, None, statistic_names(name))
        self._is_shared = get_world_size() > 1

    def forward(self, input: Tensor) -> Tensor:
        if not (self._is_shared and self.training) or self._use_global_stats:
            return super().forward(input)
        x = input if self._data_format[1] != "C" else input.moveaxis(1, -1)
        rows = x.reshape([-1, x.shape[-1]])
        count = _SumOverRanks.apply(rows.new_ones([rows.shape[0]]).sum())
        mean = _SumOverRanks.apply(rows.sum(0)) / count
        variance = _SumOverRanks.apply((rows - mean).square().sum(0)) / count
        for running, batch in ((self._mean, mean), (self._variance, variance)):
            running.set_value(running * self._momentum + batch.detach() * (1 - self._momentum))
        y: Tensor = (x - mean) * (variance + self._epsilon).rsqrt()
        y = y if self.weight is None else y * self.weight
        y = y if self.bias is None else y + self.bias
        return y if self._data_format[1] != "C" else y.moveaxis(-1, 1)

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """`layer`, with each batch norm in it replaced by a `SyncBatchNorm` that has the same tensors.

        A `BatchNorm` with an activation stays as it is.
        """
        if isinstance(layer, BatchNormBase) and getattr(layer, "_act", None) is None:
            twin = cls(layer._num_features, layer._momentum, layer._epsilon, False, False, layer._data_format)
            twin.weight, twin.bias, twin._mean, twin._variance = layer.weight, layer.bias, layer._mean, layer._variance
            twin._weight_attr, twin._bias_attr = layer._weight_attr, layer._bias_attr
            twin.training, twin._use_global_stats = layer.training, layer._use_global_stats
            return twin
        for name, child in list(layer._sub_layers.items()):
            if child is not None:
                layer.add_sublayer(name, cls.convert_sync_batchnorm(child))
        return layer
