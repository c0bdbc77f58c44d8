# Written by scripts/generate_api.py from the `@api` declarations.
import builtins
from jitgraph._arguments import FloatTensor, RealTensor, Reduction
from jitgraph._core.tensor import Tensor
from jitgraph.nn._layer import Layer as _Layer

from jitgraph.nn._layers.losses import BCELoss as BCELoss
from jitgraph.nn._layers.losses import BCEWithLogitsLoss as BCEWithLogitsLoss
from jitgraph.nn._layers.losses import CTCLoss as CTCLoss
from jitgraph.nn._layers.losses import CrossEntropyLoss as CrossEntropyLoss
class HingeEmbeddingLoss(_Layer):
    """`functional.hinge_embedding_loss` as a layer: The distance `input` where `label` is 1, and `max(0, margin - input)` where it is -1."""
    def __init__(self, margin: builtins.float = 1.0, reduction: Reduction = 'mean', name: builtins.str | None = None) -> None: ...
    def forward(self, input: FloatTensor, label: RealTensor) -> Tensor: ...
from jitgraph.nn._layers.losses import KLDivLoss as KLDivLoss
from jitgraph.nn._layers.losses import L1Loss as L1Loss
from jitgraph.nn._layers.losses import MSELoss as MSELoss
from jitgraph.nn._layers.losses import MarginRankingLoss as MarginRankingLoss
from jitgraph.nn._layers.losses import NLLLoss as NLLLoss
from jitgraph.nn._layers.losses import SmoothL1Loss as SmoothL1Loss
__all__ = ['BCELoss', 'BCEWithLogitsLoss', 'CTCLoss', 'CrossEntropyLoss', 'HingeEmbeddingLoss', 'KLDivLoss', 'L1Loss', 'MSELoss', 'MarginRankingLoss', 'NLLLoss', 'SmoothL1Loss']
