"""What Paddle keeps under `incubate`."""

from jitgraph.incubate import autograd, nn, optimizer

__all__ = ["autograd", "nn", "optimizer"]
