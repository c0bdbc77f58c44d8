"""Object code kept on disk between processes. Any trouble with the directory only costs a recompilation.

An entry is `_MAGIC`, the SHA-256 of its key and code together, then the code.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from jitgraph.codegen.system import process

LIMIT_BYTES = 256 << 20

_MAGIC = b"jitgraph object 1\n"
_OUR_FILES = re.compile(r"[0-9a-f]{64}\.(object|[0-9a-f]{16}\.partial)")
_BYTES_BETWEEN_SWEEPS = 1 << 20


@dataclass
class Counters:
    hits: int = 0  # programs that this process loaded instead of compiling


@dataclass(frozen=True)
class CacheInfo:
    directory: Path
    entries: int
    size_bytes: int
    limit_bytes: int


counters = Counters()


def directory() -> Path:
    """JITGRAPH_CACHE_DIR, or else a folder in the user's cache directory."""
    if chosen := os.environ.get("JITGRAPH_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    return process.user_cache_directory() / "jitgraph"


def info() -> CacheInfo:
    sizes = [status.st_size for _, status in _entries()]
    return CacheInfo(directory(), len(sizes), sum(sizes), LIMIT_BYTES)


def clear() -> CacheInfo:
    """Delete every entry, and nothing else in the directory. Returns what was there; raises OSError if it cannot."""
    before = info()
    for path, _ in _entries():
        path.unlink(missing_ok=True)
    return before


def key_for(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def load(key: str) -> bytes | None:
    path = directory() / f"{key}.object"
    try:
        with path.open("rb") as file:
            # The entry will be run, so in a shared directory trust only our own.
            if not process.is_own_file(os.fstat(file.fileno())):
                return None
            content = file.read()
    except OSError:
        return None
    code = content[len(_header(key, b"")) :]
    if not content.startswith(_header(key, code)):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # eviction goes by last use
    return code


def store(key: str, code: bytes) -> None:
    folder = directory()
    partial = folder / f"{key}.{os.urandom(8).hex()}.partial"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(_header(key, code) + code)
        partial.replace(folder / f"{key}.object")
        # Listing the directory is slow. The key is as good as random, so this spaces sweeps without shared state.
        if int(key, 16) % _BYTES_BETWEEN_SWEEPS < len(code):
            _evict()
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()


def _header(key: str, code: bytes) -> bytes:
    return _MAGIC + hashlib.sha256(key.encode() + code).digest()


def _entries() -> list[tuple[Path, os.stat_result]]:
    found = []
    with contextlib.suppress(OSError):
        for path in directory().iterdir():
            if _OUR_FILES.fullmatch(path.name):
                with contextlib.suppress(OSError):  # another process may have just evicted it
                    found.append((path, path.stat()))
    return found


def _evict() -> None:
    room = LIMIT_BYTES * 7 // 8  # leaves a margin for what arrives before the next sweep
    for path, status in sorted(_entries(), key=lambda entry: -entry[1].st_mtime):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)
