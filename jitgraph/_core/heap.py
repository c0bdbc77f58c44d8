"""Keeping freed arrays for reuse.

glibc hands freed memory back to the system at once, so each step of an eager training loop would fault all its pages
in again, which can cost more than the arithmetic.
"""

from __future__ import annotations

import ctypes
import os
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


def retain_freed_memory() -> None:
    """Let the heap serve blocks of up to 32 MB and keep 256 MB free, unless the environment has settings of its own."""
    if sys.platform != "linux" or any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ):
        return
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt is not None and mallopt(_MMAP_THRESHOLD, 32 << 20):
        mallopt(_TRIM_THRESHOLD, 256 << 20)
