"""Optimizers. Their `step` and `clear_grad` work eagerly and inside a compiled function."""

from jitgraph.optimizer import lr
from jitgraph.optimizer._adam import Adam, AdamW
from jitgraph.optimizer._base import Optimizer
from jitgraph.optimizer._descent import SGD, Momentum, RMSProp
from jitgraph.optimizer._lbfgs import LBFGS

__all__ = ["LBFGS", "SGD", "Adam", "AdamW", "Momentum", "Optimizer", "RMSProp", "lr"]
