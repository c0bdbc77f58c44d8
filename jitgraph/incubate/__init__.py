"""What Paddle keeps under `incubate`."""

from jitgraph.incubate import autograd, optimizer

__all__ = ["autograd", "optimizer"]
