"""Run a Python script, in which `import paddle` means jitgraph.

Everything after the script's name goes to the script, and its exit status is the command's.
"""

from __future__ import annotations

import argparse

from jitgraph.cli._scripts import run_script

EXAMPLES = "jitgraph run train.py --epochs 3"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", help="a Python file")
    parser.add_argument("args", nargs=argparse.REMAINDER, help="the script's arguments").required = False


def run(args: argparse.Namespace) -> int:
    return run_script(args.script, args.args)
