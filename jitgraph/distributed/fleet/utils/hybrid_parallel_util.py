"""Averaging gradients over the ranks by hand."""

from jitgraph.distributed._parallel import fused_allreduce_gradients

__all__ = ["fused_allreduce_gradients"]
