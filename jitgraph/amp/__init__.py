"""Paddle's mixed precision. It is for accelerators, so here, as in Paddle on a CPU, it changes no value."""

from jitgraph.amp._precision import GradScaler, auto_cast, decorate

__all__ = ["GradScaler", "auto_cast", "decorate"]
