"""The process that we run in: its interpreter, its CPUs, its user, and what becomes of our state when it forks."""

from __future__ import annotations

import _imp
import contextlib
import functools
import importlib
import os
import struct
import sys
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path

# How `multiprocessing` should start a process. macOS can fork, but its system libraries may then crash the child.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"

_IMPORT_SECONDS = 30
_CGROUP = Path("/sys/fs/cgroup")


def around_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, on systems that fork. Of two `before` hooks, the one registered later runs first."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def _hold_back_imports() -> None:
    """Let other threads finish importing our modules, and start no more: a child would wait for ever for the rest."""
    under_way = importlib._bootstrap._module_locks  # type: ignore[attr-defined]
    deadline = time.monotonic() + _IMPORT_SECONDS
    _imp.acquire_lock()
    while any(name.startswith("jitgraph.") for name in list(under_way)) and time.monotonic() < deadline:
        _imp.release_lock()
        try:
            time.sleep(0.001)
        finally:
            _imp.acquire_lock()


around_fork(before=_hold_back_imports, after_in_parent=_imp.release_lock, after_in_child=_imp.release_lock)


def lock_across_fork() -> threading.RLock:
    """A re-entrant lock that a fork waits for, so that no child inherits another thread's half-done work.

    A fork takes the newest lock first. So a thread may take an older lock while it holds a newer, but not the reverse.
    """
    lock = threading.RLock()
    around_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lambda: lock._at_fork_reinit())  # type: ignore[attr-defined]
    return lock


# Both are made here, since a fork that is already waiting would miss a lock that a later import makes.
# Held for every use of LLVM, and for the imports that load it.
compiling = lock_across_fork()
# Traces change Python objects and then undo it, so they take turns.
tracing = lock_across_fork()


@functools.cache
def why_no_native_code() -> str | None:
    """Generated code reads Python objects as a standard build lays them out, and counts on the GIL."""
    if sys.implementation.name != "cpython":
        return f"this is {sys.implementation.name}, not CPython"
    if "free-threading" in sys.version:
        return "this is a free-threaded build of Python"
    if struct.calcsize("P") != 8 or object.__basicsize__ != 16:
        return "this is not a standard 64-bit build of CPython"
    return None


@functools.cache
def can_run_native_code() -> bool:
    """If not, the first call warns."""
    if reason := why_no_native_code():
        warnings.warn(f"jitgraph cannot compile, and runs everything eagerly: {reason}", RuntimeWarning, stacklevel=3)
    return reason is None


def allowed_cpus() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def usable_cpu_count() -> int:
    """A container may see many more CPUs than it gets time for, and spinning threads would use that time up."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in (_CGROUP / name).read_text().split())
            if quota > 0 and period > 0:
                return min(max(1, quota // period), len(allowed_cpus()))
    return len(allowed_cpus())


def user_cache_directory() -> Path:
    default = {"darwin": "~/Library/Caches", "win32": os.environ.get("LOCALAPPDATA") or "~/AppData/Local"}
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or default.get(sys.platform, "~/.cache")))


def is_own_file(status: os.stat_result) -> bool:
    """Windows reports no owner. There a user's profile is private, and so is a folder made with mode 0o700."""
    return sys.platform == "win32" or status.st_uid == os.geteuid()
