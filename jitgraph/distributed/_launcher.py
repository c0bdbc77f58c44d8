"""Starting ranks on this machine, with `mpiexec`. They and their launcher exchange files in a private folder."""

from __future__ import annotations

import atexit
import importlib.util
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jitgraph._ranks.world import INSTALL_HINT, Connection, connection
from jitgraph.codegen.system.process import usable_cpu_count
from jitgraph.distributed import _supervisor

if TYPE_CHECKING:
    import subprocess

_THREAD_VARIABLES = ("JITGRAPH_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# By default Open MPI refuses more ranks than physical cores, and binds a rank to one core, which its threads would then
# share. These are the names of versions 5 and 4.
_OPEN_MPI = {
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
}


def start(count: int, folder: str, entry: Sequence[str], arguments: Sequence[str] = ()) -> subprocess.Popen[bytes]:
    """Run `python *entry folder *arguments` on `count` ranks that divide the CPUs. Each begins with `join_job`."""
    import subprocess  # these two are slow to import
    import sysconfig

    # The environment's own comes first: it belongs to the MPI library that was installed with it.
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if mpiexec is None or importlib.util.find_spec("mpi4py") is None:
        raise ImportError(INSTALL_HINT)
    threads = dict.fromkeys(_THREAD_VARIABLES, str(max(1, usable_cpu_count() // count)))
    environment = {**threads, **_OPEN_MPI, "PYTHONUNBUFFERED": "1", **os.environ}  # a killed rank never flushes
    supervisor = [sys.executable, "-I", _supervisor.__file__, folder]
    return subprocess.Popen([mpiexec, "-n", str(count), *supervisor, *entry, folder, *arguments], env=environment)


def join_job(folder: str) -> Connection:
    """In a rank. It connects before it runs any of the user's code, so that even a failing import ends the job."""
    process = os.getpid()

    @atexit.register
    def report_end() -> None:
        if os.getpid() == process:
            _supervisor.report_end(folder)

    return connection()


def failure(folder: str, status: int) -> str:
    """Why a job whose `mpiexec` ended with `status` failed; empty if it did not."""
    report = Path(folder, _supervisor.FAILURE)
    if report.exists():
        return report.read_text("utf-8", "replace") or "a rank failed"
    return f"mpiexec ended with status {status}" if status else ""
