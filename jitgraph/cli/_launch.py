"""Run a script on several ranks on this machine, dividing the CPUs among them.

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
    parser.add_argument("--nproc", type=int, metavar="N", help="the number of ranks (default: one per CPU)")
    _run.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    import tempfile

    from jitgraph.codegen.system.process import usable_cpu_count
    from jitgraph.distributed import _launcher

    count = usable_cpu_count() if args.nproc is None else args.nproc
    if count < 1:
        raise UsageError(f"--nproc must be at least 1, but is {count}")
    if count == 1:
        return _run.run(args)
    if not os.path.isfile(args.script):
        raise UsageError(f"cannot read {args.script}: there is no such file")
    options = [f"--to-static={name}" for name in args.to_static]
    # Open MPI and MPICH both split their command line at a lone colon.
    words = [f"={word}" for word in (*options, args.script, *args.args)]
    with tempfile.TemporaryDirectory(prefix="jitgraph-launch-") as folder:
        try:
            ranks = _launcher.start(count, folder, ["-P", "-c", _ENTRY], words)
        except ImportError as error:
            raise UsageError(str(error)) from None
        before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            status = ranks.wait()
        finally:
            signal.signal(signal.SIGTERM, before)
            ranks.terminate()
            ranks.wait()
        if failure := _launcher.failure(folder, status):
            print(f"jitgraph: the job failed: {failure}", file=sys.stderr)
            return status or 1
    return 0


def run_rank() -> None:
    """The main program of a rank."""
    from jitgraph.cli._main import main
    from jitgraph.distributed._launcher import join_job
    from jitgraph.distributed._supervisor import report_failure

    folder, *words = sys.argv[1:]
    link = join_job(folder)
    if status := main(["run", *(word[1:] for word in words)]):
        report_failure(folder, f"rank {link.world.rank} ended with status {status}")
        link.abort(status)
