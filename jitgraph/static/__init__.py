"""Describing a compiled function's arguments, and Paddle's control flow as functions."""

from jitgraph._core.build_strategy import BuildStrategy
from jitgraph.jit._specs import InputSpec
from jitgraph.static import amp, nn

__all__ = ["BuildStrategy", "InputSpec", "amp", "nn"]
