"""Loss layers. Each holds the settings of a function in `functional`."""

from __future__ import annotations

from typing import Any

from jitgraph._api import Section
from jitgraph._arguments import Reduction, choose
from jitgraph._core.tensor import Tensor
from jitgraph.nn import functional as F
from jitgraph.nn._layer import Layer, describe
from jitgraph.nn._stateless import layer_of

api = Section("Losses", "jitgraph.nn", "jitgraph.nn.loss")


class _Loss(Layer):
    def __init__(self, reduction: str, *other_reductions: str) -> None:
        super().__init__()
        self.reduction: Any = choose(reduction, ("mean", "sum", "none", *other_reductions), "reduction")

    def extra_repr(self) -> str:
        return describe(reduction=self.reduction)


@api
class MSELoss(_Loss):
    """The squared difference."""

    def __init__(self, reduction: Reduction = "mean") -> None:
        super().__init__(reduction)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.mse_loss(input, label, self.reduction)


@api
class L1Loss(_Loss):
    """The absolute difference."""

    def __init__(self, reduction: Reduction = "mean", name: str | None = None) -> None:
        super().__init__(reduction)
        self.name = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.l1_loss(input, label, self.reduction)


@api
class SmoothL1Loss(_Loss):
    """Half the squared difference up to `delta`, and linear beyond. Unless `is_huber`, it is divided by `delta`."""

    def __init__(
        self, reduction: Reduction = "mean", delta: float = 1.0, is_huber: bool = True, name: str | None = None
    ) -> None:
        super().__init__(reduction)
        self.delta = delta
        self.is_huber = is_huber
        self.name = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.smooth_l1_loss(input, label, self.reduction, self.delta, self.is_huber)


@api
class MarginRankingLoss(_Loss):
    """`max(0, margin - label * (input - other))`."""

    def __init__(self, margin: float = 0.0, reduction: Reduction = "mean", name: str | None = None) -> None:
        super().__init__(reduction)
        self.margin = margin
        self.name = name

    def forward(self, input: Tensor, other: Tensor, label: Tensor) -> Tensor:
        return F.margin_ranking_loss(input, other, label, self.margin, self.reduction)


@api
class KLDivLoss(_Loss):
    """The Kullback-Leibler divergence, from log-probabilities. The labels are logarithms too with `log_target`."""

    def __init__(self, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction, "batchmean")
        self.log_target = log_target

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.kl_div(input, label, self.reduction, self.log_target)


@api
class BCELoss(_Loss):
    """The binary cross entropy of probabilities."""

    def __init__(self, weight: Tensor | None = None, reduction: Reduction = "mean", name: str | None = None) -> None:
        super().__init__(reduction)
        self.weight = weight
        self.name = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.binary_cross_entropy(input, label, self.weight, self.reduction)


@api
class BCEWithLogitsLoss(_Loss):
    """The binary cross entropy of logits. `pos_weight` scales the term of the positive label."""

    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: Reduction = "mean",
        pos_weight: Tensor | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(reduction)
        self.weight = weight
        self.pos_weight = pos_weight
        self.name = name

    def forward(self, logit: Tensor, label: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logit, label, self.weight, self.reduction, self.pos_weight)


@api
class NLLLoss(_Loss):
    """Minus the log-probability of the labelled class.

    `weight` has one for each class, and labels of `ignore_index` add nothing.
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: Reduction = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction)
        self.weight = weight
        self.ignore_index = ignore_index
        self._name = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.nll_loss(input, label, self.weight, self.ignore_index, self.reduction)


@api
class CrossEntropyLoss(_Loss):
    """The cross entropy of logits.

    See `functional.cross_entropy` for `weight`, `ignore_index`, `soft_label`, `use_softmax` and `label_smoothing`.
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: Reduction = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(reduction)
        self.weight = weight
        self.ignore_index = ignore_index
        self.soft_label = soft_label
        self.axis = axis
        self.use_softmax = use_softmax
        self.label_smoothing = label_smoothing
        self.name = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(
            input,
            label,
            self.weight,
            self.ignore_index,
            self.reduction,
            self.soft_label,
            self.axis,
            self.use_softmax,
            self.label_smoothing,
        )


HingeEmbeddingLoss = api(layer_of("HingeEmbeddingLoss", F.hinge_embedding_loss, inputs=2, prefix=""))
CosineEmbeddingLoss = api(layer_of("CosineEmbeddingLoss", F.cosine_embedding_loss, inputs=3, prefix=""))
TripletMarginLoss = api(layer_of("TripletMarginLoss", F.triplet_margin_loss, inputs=3, prefix=""))
SoftMarginLoss = api(layer_of("SoftMarginLoss", F.soft_margin_loss, inputs=2, prefix=""))
MultiLabelSoftMarginLoss = api(
    layer_of("MultiLabelSoftMarginLoss", F.multi_label_soft_margin_loss, inputs=2, prefix="")
)
PoissonNLLLoss = api(layer_of("PoissonNLLLoss", F.poisson_nll_loss, inputs=2, prefix=""))
GaussianNLLLoss = api(layer_of("GaussianNLLLoss", F.gaussian_nll_loss, inputs=3, prefix=""))


@api
class CTCLoss(_Loss):
    """Connectionist temporal classification; see `functional.ctc_loss` for `blank` and `zero_infinity`."""

    def __init__(self, blank: int = 0, reduction: Reduction = "mean", zero_infinity: bool = False) -> None:
        super().__init__(reduction)
        self.blank, self.zero_infinity = blank, zero_infinity

    def forward(
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        settings = self.blank, self.reduction, norm_by_times, self.zero_infinity
        return F.ctc_loss(log_probs, labels, input_lengths, label_lengths, *settings)
