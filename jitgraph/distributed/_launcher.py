"""Starting ranks on this machine, with `mpiexec`."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jitgraph.distributed._world import INSTALL_HINT, cores

if TYPE_CHECKING:
    import subprocess

_THREAD_VARIABLES = ("JITGRAPH_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def start(count: int, arguments: Sequence[str]) -> subprocess.Popen[bytes]:
    """Run `count` Pythons with `arguments`, dividing the cores among them."""
    import subprocess  # these two are slow to import
    import sysconfig

    # The environment's own comes first: it belongs to the MPI library that was installed with it.
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if mpiexec is None or importlib.util.find_spec("mpi4py") is None:
        raise ImportError(INSTALL_HINT)
    threads = dict.fromkeys(_THREAD_VARIABLES, str(max(1, len(cores()) // count)))
    environment = {**threads, "PYTHONUNBUFFERED": "1", **os.environ}  # a killed rank never flushes
    return subprocess.Popen([mpiexec, "-n", str(count), sys.executable, *arguments], env=environment)
