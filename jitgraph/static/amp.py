"""Mixed precision for a part of a program. As in Paddle on a CPU, it changes no value."""

from jitgraph.amp._precision import fp16_guard

__all__ = ["fp16_guard"]
