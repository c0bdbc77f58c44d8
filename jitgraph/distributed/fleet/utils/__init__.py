"""Tools for large models."""

from jitgraph.autograd import recompute
from jitgraph.distributed.fleet.utils import hybrid_parallel_util

__all__ = ["hybrid_parallel_util", "recompute"]
