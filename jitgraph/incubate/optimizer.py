"""Where older Paddle code finds `optimizer.LBFGS`."""

from jitgraph.optimizer import LBFGS

__all__ = ["LBFGS"]
