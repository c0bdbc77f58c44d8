"""Paddle's fused layers. Compiled code fuses every layer, so these are the plain ones with other arguments."""

from jitgraph.nn._layers.linear import FusedLinear

__all__ = ["FusedLinear"]
