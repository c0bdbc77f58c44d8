"""The ranks of the job: who they are, how they meet, and how the job ends when one of them fails."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import time
import zlib
from contextlib import suppress
from types import TracebackType
from typing import NoReturn

import numpy as np

from jitgraph._core.state import load, store
from jitgraph.codegen.system.process import allowed_cpus, usable_cpu_count

INSTALL_HINT = "several ranks need an extra: pip install 'jitgraph[mpi]'"

# The variables that hold the size, the rank and the rank on this machine, under Open MPI, MPICH and srun.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID"),
)
_EXIT = "the end of its program"


class ParallelEnv:
    """This process's place in the job: `rank` of `world_size` (also `nranks`), and `local_rank` on its machine."""

    def __init__(self) -> None:
        self.world_size, self.rank, self.local_rank = _place()
        self.nranks, self.device_id, self.dev_id = self.world_size, 0, 0


def _place() -> tuple[int, int, int]:
    """From the launcher's variables, so that asking does not start MPI."""
    for size, rank, local in _LAUNCHERS:
        if size in os.environ and rank in os.environ:
            on_machine = os.environ.get(local) or os.environ.get("SLURM_LOCALID") or os.environ[rank]
            return int(os.environ[size]), int(os.environ[rank]), int(on_machine)
    if "PMIX_RANK" in os.environ:  # this launcher tells only MPI the size
        world = connection().world
        return world.size, world.rank, world.rank
    return 1, 0, 0


def require_world(group: ParallelEnv | None) -> None:
    if group is not None and not isinstance(group, ParallelEnv):
        raise ValueError(f"the only group is the whole job: pass None, not {group!r}")


def get_rank(group: ParallelEnv | None = None) -> int:
    """This process's number, from 0.

    `group` must be None, for the whole job.
    """
    require_world(group)
    return _place()[1]


def get_world_size(group: ParallelEnv | None = None) -> int:
    """The number of processes in the job.

    `group` must be None, for the whole job.
    """
    require_world(group)
    return _place()[0]


class Connection:
    """MPI, started. From here on, an uncaught error ends every rank."""

    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:  # the latter: mpi4py found no MPI library
            raise ImportError(f"{INSTALL_HINT} ({error})") from None
        # A communicator of our own, so that the program may use mpi4py beside us.
        self.mpi, self.world, self.process = MPI, MPI.COMM_WORLD.Dup(), os.getpid()
        self._is_over = False
        end_job_on_error()
        atexit.register(self._on_exit)
        machine = self.world.Split_type(MPI.COMM_TYPE_SHARED)
        sharing = sum(bool(theirs & allowed_cpus()) for theirs in machine.allgather(allowed_cpus()))
        machine.Free()
        os.environ.setdefault("JITGRAPH_NUM_THREADS", str(max(1, usable_cpu_count() // sharing)))

    def agree(self, operation: str) -> None:
        """Raise unless every rank has come to the same operation. Where they differ, MPI would hang or mix up data."""
        if os.getpid() != self.process:
            raise RuntimeError("a forked process, such as a DataLoader worker, cannot talk to the other ranks")
        if self._is_over:
            raise RuntimeError("a rank has ended, so the job cannot go on")
        code = zlib.crc32(operation.encode())
        extremes = np.array([code, -code])
        self.world.Allreduce(self.mpi.IN_PLACE, extremes, self.mpi.MAX)
        if extremes[0] == -extremes[1]:
            return
        operations = self.world.allgather(operation)
        self._is_over = _EXIT in operations
        if operation != _EXIT:
            other = next(rank for rank, theirs in enumerate(operations) if theirs != operation)
            raise RuntimeError(
                f"rank {self.world.rank} is at {operation}, but rank {other} is at {operations[other]}; "
                "every rank must make the same collective calls in the same order"
            )

    def abort(self, status: int) -> NoReturn:
        """End every rank now."""
        try:
            _pass_on_output()
            self.world.Abort(status)
        finally:
            os._exit(status)

    def _on_exit(self) -> None:
        # A rank that leaves early meets the others at their next collective, which then raises instead of waiting.
        if os.getpid() == self.process and not self._is_over and not self.mpi.Is_finalized():
            self.agree(_EXIT)


class _Status:
    is_initialized = False  # by the user: a collective joins the job in mid-program, which no trace would see
    has_joined = False


_connection: Connection | None = None
_status = _Status()


def end_job_on_error() -> None:
    """Make an uncaught error end every rank: the others may be waiting for this one."""
    report, process = sys.excepthook, os.getpid()
    if getattr(report, "__module__", None) == __name__:
        return

    def on_error(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        report(kind, error, trace)
        if os.getpid() != process:
            return
        if _connection is not None:
            _connection.abort(1)
        _pass_on_output()
        # Before MPI has started, MPICH's launcher takes notice of a signal, but not of an exit status.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    sys.excepthook = on_error


def _pass_on_output() -> None:
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    time.sleep(0.2)  # the launcher drops what it has not yet forwarded


def connection() -> Connection:
    global _connection
    if _connection is None:
        _connection = Connection()
    return _connection


def init_parallel_env(nccl_config: None = None) -> ParallelEnv:
    """Connect to the other ranks, if there are any. Every rank calls it, before anything that may fail.

    `nccl_config` is for GPUs, and must be None.
    """
    if nccl_config is not None:
        raise ValueError("nccl_config is for GPUs, and jitgraph runs only on the CPU")
    env = _join()
    store(_status, "is_initialized", True)
    return env


def _join() -> ParallelEnv:
    env = ParallelEnv()
    if env.world_size > 1 and connection().world.size != env.world_size:
        raise RuntimeError(
            f"the launcher started {env.world_size} ranks, but MPI sees {connection().world.size}: "
            "mpi4py is using an MPI library that does not belong to this launcher"
        )
    _status.has_joined = True
    return env


def is_initialized() -> bool:
    """Whether `init_parallel_env` has been called."""
    return bool(load(_status, "is_initialized"))


def meet(operation: str) -> Connection:
    """The connection, once every rank has come to `operation`."""
    if not _status.has_joined:
        _join()
    connection().agree(operation)
    return connection()
