"""Run a script, then give its time by kernel, by layer, by source line and by callback.

Forward and backward passes are summed apart.
Arguments that this command does not know, and all after `--`, go to the script.
"""

from __future__ import annotations

import argparse
import collections
import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from jitgraph.cli._errors import UsageError
from jitgraph.cli._files import require_writable, write_text
from jitgraph.cli._scripts import run_script
from jitgraph.cli._timings import ProgramTimes
from jitgraph.ir.graph import Region

if TYPE_CHECKING:
    from jitgraph.codegen.profile import KernelProfile

EXAMPLES = """
jitgraph profile train.py
jitgraph profile train.py --trace trace.json -- --epochs 1
"""
_MOST_TRACE_EVENTS = 200_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", help="a Python file, and its arguments")
    parser.add_argument("--trace", metavar="FILE", help="also write a JSON trace, which Perfetto opens")
    parser.add_argument("--top", type=int, default=20, metavar="N", help="rows in each table (20; 0 for all)")
    parser.set_defaults(script_args=[])


def run(args: argparse.Namespace) -> int:
    from jitgraph.codegen import profile

    if args.top < 0:
        raise UsageError(f"--top must be 0 or more, but got {args.top}")
    require_writable(args.trace)
    trace = args.trace and os.path.abspath(args.trace)  # the script may change directory
    recorder = _Recorder(_MOST_TRACE_EVENTS if trace else 0)
    profile.listeners.append(recorder.add)
    status = run_script(args.script, args.script_args)
    for program in sorted(recorder.programs.values(), key=lambda program: -program.seconds):
        print("", *program.report(args.top), sep="\n")
    if not recorder.programs:
        print(f"\n{args.script} ran no compiled code; `jitgraph explain` lists any fallbacks.")
    if trace:
        write_text(trace, json.dumps({"traceEvents": recorder.events, "displayTimeUnit": "ns"}))
        part = f" (the first {len(recorder.events):,} events)" if len(recorder.events) >= _MOST_TRACE_EVENTS else ""
        print(f"\nWrote {args.trace}{part}; open it in Perfetto.")
    return status


class _Recorder:
    def __init__(self, most_events: int) -> None:
        self.programs: dict[Region, ProgramTimes] = {}
        self.events: list[dict[str, Any]] = []
        self._most_events, self._lock, self._start = most_events, threading.Lock(), time.perf_counter()

    def add(self, region: Region, rows: Sequence[KernelProfile]) -> None:
        now = time.perf_counter() - self._start
        with self._lock:
            if region not in self.programs:
                self.programs[region] = ProgramTimes(f"program {len(self.programs) + 1}{_functions(region)}")
            program = self.programs[region]
            program.calls += 1
            for row in rows:
                total = program.kernel(row)
                total.runs, total.seconds = total.runs + row.runs, total.seconds + row.seconds
                total.flops, total.bytes = total.flops + row.flops, total.bytes + row.bytes
            if len(self.events) < self._most_events:
                self.events += _call_events(program, rows, now)


def _call_events(program: ProgramTimes, rows: Sequence[KernelProfile], end: float) -> Iterator[dict[str, Any]]:
    """One call and its kernels, laid end to end; all the runs of a kernel in a loop make one slice."""

    def event(name: str, start: int, length: int, **details: object) -> dict[str, Any]:
        where = {"pid": os.getpid(), "tid": threading.get_native_id()}
        return {"name": name, "ph": "X", "ts": start / 1000, "dur": length / 1000, **where, "args": details}

    lengths = [round(row.seconds * 1e9) for row in rows]
    start = round(end * 1e9) - sum(lengths)
    yield event(program.name, start, sum(lengths), call=program.calls)
    for row, length in zip(rows, lengths):
        source = program.kernel(row).source
        yield event(
            f"{row.kind} {source}", start, length, source=source, runs=row.runs, flops=row.flops, bytes=row.bytes
        )
        start += length


def _functions(region: Region) -> str:
    """The user's functions that made most of a program, in brackets."""
    names = [node.location.function for node in region.walk() if node.location and node.location.function]
    common = collections.Counter(name.removesuffix(".<block>").rpartition("<locals>.")[2] for name in names)
    return f" ({', '.join(name for name, _ in common.most_common(3))})" if common else ""
