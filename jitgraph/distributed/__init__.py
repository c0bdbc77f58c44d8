"""Data-parallel training over MPI. With no launcher there is one rank, and MPI need not be installed."""

from jitgraph._ranks.collectives import ReduceOp, all_gather, all_reduce, barrier, broadcast
from jitgraph._ranks.world import ParallelEnv, get_rank, get_world_size, init_parallel_env, is_initialized
from jitgraph.distributed import fleet
from jitgraph.distributed._parallel import DataParallel
from jitgraph.distributed._spawn import spawn

__all__ = [
    "DataParallel",
    "ParallelEnv",
    "ReduceOp",
    "all_gather",
    "all_reduce",
    "barrier",
    "broadcast",
    "fleet",
    "get_rank",
    "get_world_size",
    "init_parallel_env",
    "is_initialized",
    "spawn",
]
