"""Top-k accuracy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jitgraph._arguments import is_single
from jitgraph._core.arithmetic import to_value
from jitgraph._core.storage import set_data
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.builder import grad_mode
from jitgraph.ir.graph import Value
from jitgraph.ir.types import FLOAT32, INT64, Array
from jitgraph.metric._base import Metric


def _label_ranks(scores: Tensor | Array, labels: Tensor | Array, k: int) -> Value:
    """How many classes come before each sample's label; a tie goes to the lower class, and NaN never wins."""
    with grad_mode(False):
        x, label = to_value(scores), to_value(labels)
        if x.rank < 2 or k < 1:
            raise ValueError(f"accuracy needs scores of shape [..., classes] and k >= 1, but got {x.type} and k={k}")
        *batch, classes = x.shape
        ops.check_at_most(k, classes, "accuracy: k is {0}, but there are only {1} classes")
        if label.rank == x.rank and not is_single(label.shape[-1], "the labels have one column"):  # one-hot or soft
            label = ops.arg_extreme("max", label, label.rank - 1)
        label = label if label.rank == x.rank else ops.unsqueeze(label, label.rank)
        label = ops.cast(ops.conform(label, (*batch, 1), "the labels of accuracy"), INT64)
        index = ops.Iota(classes)()
        is_label = ops.equal(index, label)
        own = ops.reduce_sum(ops.mask(is_label, x), -1, keepdim=True)
        before = ops.reduce_sum(ops.cast((x > own) | (ops.equal(x, own) & (index < label)), INT64), -1, keepdim=True)
        return ops.where(
            ops.equal(own, own) & (label >= 0) & (label < ops.dim_value(classes)), before, ops.dim_value(k)
        )


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The share of rows of `input` whose `label` is among the `k` highest. The counts fill `correct` and `total`.

    `name` is only a label.
    """
    right = ops.cast(_label_ranks(input, label, k) < k, INT64)
    counts = ops.reduce_sum(right), ops.dim_value(right.type.size)
    for tensor, count in zip((correct, total), counts):
        if tensor is not None:
            old = value_of(tensor)
            set_data(tensor, ops.reshape(ops.cast(count, old.dtype), old.shape))
    return wrap(ops.cast(counts[0], FLOAT32) / ops.cast(counts[1], FLOAT32))


def _hits(scores: Tensor | Array, labels: Tensor | Array, k: int) -> Tensor:
    return wrap(ops.cast(ops.equal(_label_ranks(scores, labels, k), ops.Iota(k)()), FLOAT32))


class Accuracy(Metric):
    """The share of samples whose label is among the k highest scores, for each k in `topk`.

    `name` is for logs.
    """

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None) -> None:
        self.topk, self.maxk = topk, max(topk)
        self._name = [name or "acc"] if self.maxk == 1 else [f"{name or 'acc'}_top{k}" for k in topk]
        self.reset()

    def reset(self) -> None:
        self.total, self.count = [0.0] * len(self.topk), [0] * len(self.topk)

    def compute(self, pred: Tensor, label: Tensor, *args: object) -> Tensor:
        """float32[..., max(topk)], with 1 at the label's place in the ranking. Labels are classes, or one-hot."""
        return _hits(pred, label, self.maxk)

    def update(self, correct: Tensor | Array, *args: object) -> float | list[float]:
        """Add what `compute` gave. Returns the accuracy of this batch."""
        hits = correct.numpy() if isinstance(correct, Tensor) else np.asarray(correct)
        count, totals = hits[..., 0].size, [float(hits[..., :k].sum(dtype=np.float64)) for k in self.topk]
        self.total = [before + total for before, total in zip(self.total, totals)]
        self.count = [before + count for before in self.count]
        return self._shares(totals, count)

    def accumulate(self) -> float | list[float]:
        """The accuracy so far: a number, or a list if `topk` has several entries."""
        return self._shares(self.total, self.count[0])

    def name(self) -> list[str]:
        return self._name

    def _shares(self, totals: Sequence[float], count: int) -> float | list[float]:
        shares = [total / count if count else 0.0 for total in totals]
        return shares[0] if len(shares) == 1 else shares
