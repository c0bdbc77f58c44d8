"""Paddle's `fleet` names for data-parallel training."""

from jitgraph.distributed.fleet import utils

__all__ = ["utils"]
