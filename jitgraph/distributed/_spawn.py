"""spawn: a function run by several new ranks."""

from __future__ import annotations

import atexit
import numbers
import os
import pickle
import queue
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from jitgraph._ranks.world import get_rank, get_world_size, init_parallel_env, meet
from jitgraph.codegen.system.process import usable_cpu_count
from jitgraph.compat._alias import install_as_paddle, is_installed
from jitgraph.distributed import _launcher
from jitgraph.distributed._supervisor import report_failure

_is_rank = False
_ENTRY = "import sys; from jitgraph.distributed._spawn import run_rank; run_rank(sys.argv[1])"


class Job:
    """What `spawn` returns. After `join`, `return_queues[rank].get()` is what the function returned there."""

    def __init__(self, count: int) -> None:
        self.return_queues: list[queue.Queue[Any]] = [queue.Queue() for _ in range(count)]

    def join(self, timeout: float | None = None) -> bool:
        """Wait up to `timeout` seconds, and say whether the ranks have ended. Raises if one of them failed."""
        return True


class _LocalJob(Job):
    def __init__(self, func: Callable[..., Any], args: Sequence[Any], count: int, daemon: bool) -> None:
        import multiprocessing.spawn  # these two are slow to import
        import tempfile

        super().__init__(count)
        setup = multiprocessing.spawn.get_preparation_data("rank")
        del setup["authkey"]
        content = pickle.dumps((setup, is_installed())) + pickle.dumps((func, tuple(args)))
        self._folder, self._owner = tempfile.TemporaryDirectory(prefix="jitgraph-spawn-"), os.getpid()
        Path(self._folder.name, "job").write_bytes(content)
        self._process = _launcher.start(count, self._folder.name, ["-c", _ENTRY])
        self._is_daemon, self._failure = daemon, ""
        atexit.register(self._on_exit)

    def _on_exit(self) -> None:
        if os.getpid() == self._owner:
            if self._is_daemon:
                self._process.terminate()
            self._process.wait()
            self._folder.cleanup()

    def join(self, timeout: float | None = None) -> bool:
        import subprocess

        if os.path.isdir(self._folder.name):
            try:
                status = self._process.wait(timeout)
            except subprocess.TimeoutExpired:
                return False
            except BaseException:
                self._process.terminate()
                raise
            atexit.unregister(self._on_exit)
            with self._folder as name:
                self._collect(name, status)
        if self._failure:
            raise RuntimeError(self._failure)
        return True

    def _collect(self, folder: str, status: int) -> None:
        self._failure = _launcher.failure(folder, status)
        for rank, results in enumerate(() if self._failure else self.return_queues):
            results.put(pickle.loads(Path(folder, f"{rank}.result").read_bytes()))


def run_rank(folder: str) -> None:
    """The main program of a spawned rank."""
    import multiprocessing.spawn

    global _is_rank
    link, rank = _launcher.join_job(folder), get_rank()
    try:
        with open(Path(folder, "job"), "rb") as file:
            setup, is_aliased = pickle.load(file)
            if is_aliased:
                install_as_paddle()
            _is_rank = True
            multiprocessing.spawn.prepare(setup)  # imports the caller's main module, where the function may be
            func, args = pickle.load(file)
        try:
            result = func(*args)
        except SystemExit as stop:
            if stop.code:
                raise
            result = None
        Path(folder, f"{rank}.result").write_bytes(pickle.dumps(result))
    except BaseException:
        report_failure(folder, f"rank {rank} failed:\n{traceback.format_exc()}")
        link.abort(1)


def spawn(
    func: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Any,
) -> Job:
    """Run `func(*args)` on `nprocs` new ranks, by default one per CPU. An error on one is raised here.

    As with `multiprocessing`, `func` and `args` must be picklable, and the script needs an `if __name__ == "__main__"`
    guard. Without `join`, call the result's `join`; with `daemon`, the ranks end when this process does. Under a
    launcher the ranks exist already, and each calls `func` itself.
    """
    for name, value in options.items():
        if value not in {"start_method": ("spawn",), "backend": ("auto", "gloo", "mpi")}.get(name, ()):
            raise ValueError(f"spawn does not support {name}={value!r}: it starts new CPU processes with MPI")
    if not isinstance(nprocs, numbers.Integral) or not (nprocs == -1 or nprocs >= 1):
        raise ValueError(f"nprocs must be a positive integer or -1, but got {nprocs!r}")
    if _is_rank:
        raise RuntimeError('a spawned rank called spawn again; put the call under `if __name__ == "__main__":`')
    if (size := get_world_size()) == 1:
        job: Job = _LocalJob(func, args, usable_cpu_count() if nprocs == -1 else int(nprocs), daemon)
    elif nprocs in (-1, size):
        init_parallel_env()
        job = Job(size)
        for results, result in zip(job.return_queues, _gather_results(func(*args))):
            results.put(result)
    else:
        raise ValueError(f"spawn was asked for {nprocs} ranks, but the launcher has started {size}")
    if join:
        job.join()
    return job


def _gather_results(result: Any) -> list[Any]:
    from mpi4py.util import pkl5  # for results of 2 GiB and more

    results: list[Any] = pkl5.Intracomm(meet("the end of spawn").world).allgather(result)
    return results
