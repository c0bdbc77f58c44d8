"""Metrics of a classifier of two classes. Their counts are tensors, so `update` compiles like any other arithmetic."""

from __future__ import annotations

from jitgraph._arguments import choose, flat, positive, require_rank
from jitgraph._core import storage
from jitgraph._core.arithmetic import number_as, to_value
from jitgraph._core.tensor import Tensor, value_of
from jitgraph._tensor.creation import zeros
from jitgraph._tensor.formulas import truth
from jitgraph.ir import ops
from jitgraph.ir.types import FLOAT64, INT64, Array
from jitgraph.metric._base import Metric


def _add_counts(table: Tensor, scores: Tensor | Array, labels: Tensor | Array, thresholds: int | None) -> None:
    """Count each sample in the row of its label and the column of its score: rounded, or among `thresholds` steps."""
    chances = ops.cast(ops.stop_gradient(to_value(scores)), FLOAT64)
    if thresholds is None:
        columns = ops.cast(flat(chances) >= 0.5, INT64)
    else:
        require_rank(chances, "the predictions of Auc", 2, 2)
        chances = ops.row(ops.conform(chances, (chances.shape[0], 2), "the predictions of Auc"), 1, 1)
        ops.check(ops.reduce_all((chances >= 0) & (chances <= 1)), ValueError, "Auc takes probabilities from 0 to 1")
        columns = ops.cast(chances * number_as(thresholds, FLOAT64), INT64)
    rows = ops.conform(flat(ops.cast(truth(to_value(labels)), INT64)), columns.shape, "the labels of a metric")
    counts = value_of(table)
    places = rows * ops.dim_value(counts.shape[1]) + columns
    storage.set_data(
        table, ops.reshape(ops.Scatter(0, True)(flat(counts), places, ops.ones_like(places)), counts.shape)
    )


class _Counted(Metric):
    def __init__(self, name: str, thresholds: int | None = None) -> None:
        self._name, self._num_thresholds = name, thresholds
        self._counts = zeros([2, 2 if thresholds is None else thresholds + 1], dtype="int64")

    def reset(self) -> None:
        self._counts.zero_()

    def update(self, preds: Tensor | Array, labels: Tensor | Array) -> None:
        """Add a batch of predictions `preds`, and their `labels` of 0 and 1."""
        _add_counts(self._counts, preds, labels, self._num_thresholds)

    def name(self) -> str:
        return self._name


class _Share(_Counted):
    @property
    def tp(self) -> int:
        """The number of true positives."""
        return int(self._counts[1, 1])

    @property
    def fp(self) -> int:
        """The number of false positives."""
        return int(self._counts[0, 1])

    @property
    def fn(self) -> int:
        """The number of false negatives."""
        return int(self._counts[1, 0])


class Precision(_Share):
    """The share of the samples with a prediction of at least 0.5 whose label is 1. `name` is for logs."""

    def __init__(self, name: str = "precision") -> None:
        super().__init__(name)

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)


class Recall(_Share):
    """The share of the samples with the label 1 whose prediction is at least 0.5. `name` is for logs."""

    def __init__(self, name: str = "recall") -> None:
        super().__init__(name)

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)


class Auc(_Counted):
    """The area under the "ROC" or the precision-recall ("PR") `curve`, from `num_thresholds` steps. `name` is for logs.

    Predictions are [batch, 2], the probabilities of the two classes.
    """

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        positive(num_thresholds=num_thresholds)
        super().__init__(name, num_thresholds)
        self._curve = choose(curve, ("ROC", "PR"), "curve")

    def accumulate(self) -> float:
        negatives, positives = self._counts.flip(1).astype("float64").unbind()
        found = positives.cumsum()  # at or above each threshold
        if self._curve == "PR":
            return float((positives * found / (found + negatives.cumsum()).clip(1)).sum() / positives.sum().clip(1))
        return float((negatives * (found - positives / 2)).sum() / (positives.sum() * negatives.sum()).clip(1))
