"""Describing the arguments of a compiled function."""

from jitgraph.jit._specs import InputSpec

__all__ = ["InputSpec"]
