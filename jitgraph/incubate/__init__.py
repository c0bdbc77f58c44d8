"""What Paddle keeps under `incubate`."""

from jitgraph.incubate import autograd

__all__ = ["autograd"]
