"""Run a script, then list each compile, recompile and fallback with its reason.

A recompile names the guard that failed. A fallback names the line that needs Python.
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import os

from jitgraph.cli import _run
from jitgraph.cli._scripts import run_script

EXAMPLES = "jitgraph explain train.py --epochs 1"

add_arguments = _run.add_arguments


def run(args: argparse.Namespace) -> int:
    from jitgraph.jit._events import Event, listeners

    events: list[Event] = []
    here = os.path.join(os.getcwd(), "")
    listeners.append(lambda event: events.append(dataclasses.replace(event, region=None, source=None)))
    status = run_script(args.script, args.args, args.to_static)
    counts = collections.Counter(event.kind for event in events)
    totals = [f"{counts[kind]} {kind}{'s' * (counts[kind] != 1)}" for kind in ("compile", "recompile", "fallback")]
    print(f"\n{args.script}: {', '.join(totals)}")
    for number, event in enumerate(events, 1):
        print(f"{number:3}. {dataclasses.replace(event, file=event.file.removeprefix(here))}")
    if not events:
        print("It failed before anything was compiled." if status else "It called no function under to_static.")
    return status
