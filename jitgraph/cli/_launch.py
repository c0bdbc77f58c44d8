"""Run a script on several ranks on this machine, dividing the cores among them.

As under `jitgraph run`, `import paddle` means jitgraph. If one rank fails, all end, with that rank's error and status.
"""

from __future__ import annotations

import argparse
import os
import signal
import sys

from jitgraph.cli import _run
from jitgraph.cli._errors import UsageError

EXAMPLES = "jitgraph launch --nproc 2 train.py --epochs 3"
_ENTRY = "from jitgraph.cli._launch import run_rank; run_rank()"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nproc", type=int, metavar="N", help="the number of ranks (default: one per core)")
    _run.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from jitgraph.distributed._launcher import start
    from jitgraph.distributed._world import cores

    count = len(cores()) if args.nproc is None else args.nproc
    if count < 1:
        raise UsageError(f"--nproc must be at least 1, but is {count}")
    if count == 1:
        return _run.run(args)
    if not os.path.isfile(args.script):
        raise UsageError(f"cannot read {args.script}: there is no such file")
    try:
        # Open MPI and MPICH both split their command line at a lone colon.
        ranks = start(count, ["-P", "-c", _ENTRY, *(f"={word}" for word in (args.script, *args.args))])
    except ImportError as error:
        raise UsageError(str(error)) from None
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return ranks.wait()
    finally:
        signal.signal(signal.SIGTERM, before)
        ranks.terminate()
        ranks.wait()


def run_rank() -> None:
    """The main program of a rank. It connects first, so that even a failing import ends the job."""
    from jitgraph.cli._main import main
    from jitgraph.distributed._world import connection

    link = connection()
    if status := main(["run", *(word[1:] for word in sys.argv[1:])]):
        print(f"jitgraph: rank {link.world.rank} ended with status {status}; stopping the others", file=sys.stderr)
        link.abort(status)
