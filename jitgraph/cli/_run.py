"""Run a Python script, in which `import paddle` means jitgraph.

Everything after the script's name goes to the script, and its exit status is the command's.
"""

from __future__ import annotations

import argparse

from jitgraph.cli._scripts import run_script

EXAMPLES = "jitgraph run train.py --epochs 3\njitgraph run --to-static mylib:Model.train_step train.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--to-static",
        action="append",
        default=[],
        metavar="MODULE:NAME",
        help="compile this function or method of a library, or of the script as __main__; may be repeated",
    )
    parser.add_argument("script", help="a Python file")
    parser.add_argument("args", nargs=argparse.REMAINDER, help="the script's arguments").required = False


def run(args: argparse.Namespace) -> int:
    return run_script(args.script, args.args, args.to_static)
