"""The process that we run in: its interpreter, its CPUs, its user, and what becomes of our state when it forks."""

from __future__ import annotations

import contextlib
import functools
import os
import struct
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path

# How `multiprocessing` should start a process. macOS can fork, but its system libraries may then crash the child.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"

_CGROUP = Path("/sys/fs/cgroup")


def around_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, on systems that fork. Of two `before` hooks, the one registered later runs first."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def lock_across_fork() -> threading.RLock:
    """A re-entrant lock that a fork waits for, so that no child inherits another thread's half-done work.

    A fork takes the newest lock first. So a thread may take an older lock while it holds a newer, but not the reverse.
    """
    lock = threading.RLock()
    around_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lambda: lock._at_fork_reinit())  # type: ignore[attr-defined]
    return lock


# Held for every use of LLVM, and for the imports that load it: a child would wait for ever for a half-imported module.
compiling = lock_across_fork()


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
