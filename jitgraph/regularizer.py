"""Weight decay, for an optimizer's `weight_decay` or a parameter's `ParamAttr(regularizer=...)`."""

from jitgraph.optimizer._decay import L1Decay, L2Decay

__all__ = ["L1Decay", "L2Decay"]
