"""Show or clear the on-disk cache of compiled code.

The cache is in JITGRAPH_CACHE_DIR, or else in the user's cache directory.
"""

from __future__ import annotations

import argparse

from jitgraph.cli._errors import UsageError
from jitgraph.codegen import cache

EXAMPLES = """
jitgraph cache info
jitgraph cache clear
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["info", "clear"], help="show where it is and its size, or empty it")


def run(args: argparse.Namespace) -> int:
    if args.action == "info":
        info = cache.info()
        print(f"directory  {info.directory}")
        print(f"entries    {info.entries}")
        print(f"size       {_size(info.size_bytes)} of {_size(info.limit_bytes)}")
        return 0
    try:
        info = cache.clear()
    except OSError as error:
        raise UsageError(f"cannot clear {cache.directory()}: {error.strerror}") from None
    entries = "1 entry" if info.entries == 1 else f"{info.entries} entries"
    print(f"removed {entries} ({_size(info.size_bytes)}) from {info.directory}")
    return 0


def _size(count: int) -> str:
    return f"{count / 2**20:.1f} MiB" if count >= 2**20 else f"{count / 2**10:.1f} KiB"
