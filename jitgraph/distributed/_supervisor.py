"""What `mpiexec` starts for each rank: `_supervisor.py FOLDER ARGUMENT...` runs Python, and tells how it ended.

A launcher stops every rank once one has gone, and MPICH's then reports success if that one's status was 0. So only a
rank's own parent can say which it was. This file runs as a script, and imports nothing of jitgraph.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from pathlib import Path

FAILURE = "failure"
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK")
_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")  # by launchers, to a rank's whole group


def report_failure(folder: str, message: str) -> None:
    """Only the first is kept: later ones may be its consequences."""
    with contextlib.suppress(OSError), open(Path(folder, FAILURE), "xb") as file:
        file.write(message.encode(errors="replace"))


def report_end(folder: str) -> None:
    """This rank has reached the end of its program."""
    _end_mark(folder).touch()


def _rank() -> str:
    return next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), "0")


def _end_mark(folder: str) -> Path:
    return Path(folder, f"{_rank()}.end")


def supervise(folder: str, arguments: list[str]) -> int:
    import subprocess

    received: set[int] = set()
    for name in _PASSED_ON:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: received.add(number))
    status = subprocess.call([sys.executable, *arguments], close_fds=False)  # the launcher's socket must stay open
    if status < 0:
        if -status not in received:
            report_failure(folder, f"rank {_rank()} was killed by signal {-status} ({signal.strsignal(-status)})")
        return 128 - status
    if status or not _end_mark(folder).exists():
        report_failure(folder, f"rank {_rank()} left with status {status} before the end of its program")
        return status or 1
    return 0


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1], sys.argv[2:]))
