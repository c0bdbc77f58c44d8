"""Timing each kernel of a program."""

from __future__ import annotations

import collections
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jitgraph.codegen.llvm.emitter import Task
from jitgraph.codegen.llvm.registers import I64, Index, Reg
from jitgraph.codegen.llvm.sizes import Sizes
from jitgraph.codegen.runtime import entry
from jitgraph.codegen.schedule.dataflow import Access, Step, View
from jitgraph.codegen.schedule.steps import Kernel
from jitgraph.ir import dims
from jitgraph.ir.graph import Location, Region
from jitgraph.ir.ops.host import HostCall


@dataclass(frozen=True)
class KernelProfile:
    """Totals for one step over one call of the program; a step inside a loop runs many times."""

    name: str
    kind: str  # as in `codegen.schedule.Group`, or "callback LABEL"
    locations: tuple[Location, ...]
    shares: tuple[float, ...]  # of the time, for each location, by the estimated cost of its ops
    runs: int
    start: float  # of its first run, in seconds after the first step's
    seconds: float
    flops: int
    bytes: int  # read and written, counting each element once


# Programs compiled while there are listeners report every call to them.
listeners: list[Callable[[Region, list[KernelProfile]], None]] = []


class Probes:
    """Counters that an instrumented program adds to."""

    def __init__(self) -> None:
        self._steps: list[tuple[str, str, tuple[Location, ...], tuple[float, ...]]] = []
        self._counters: list[np.ndarray[tuple[int], np.dtype[np.int64]]] = []

    def record(
        self, call: entry.Invocation, step: Step, name: str, start: Reg, flops: Index, sizes: Sizes, task: Task
    ) -> None:
        """Of the tasks that share the tiles of a batch, the first stands for all."""
        e, elapsed = call.emitter, call.clock() - start
        shares = _shares(step)
        labels = (f"callback {node.op.label}" for node in step.nodes if isinstance(node.op, HostCall))
        self._steps.append((name, next(labels, step.kind), tuple(shares), tuple(shares.values())))
        self._counters.append(np.zeros(5, np.int64))
        counters = call.constant(self._counters[-1])
        touched = {(v.buffer, v.offset): _bytes(step, v) for v in (*step.reads, *step.writes) if v.buffer.is_stored}
        amounts = [task.count, elapsed, flops * task.count, sizes[sum(touched.values())] * task.count]
        with e.when(e.coerce(task.index).equals(0)):
            with e.when(e.load(I64, counters, 1).equals(0)):
                e.store(start, counters)
            for position, amount in enumerate(amounts, 1):
                e.store(e.load(I64, counters, position) + amount, counters, position)

    def collect(self) -> list[KernelProfile]:
        """What has run since the last time."""
        rows = [(step, counters.tolist()) for step, counters in zip(self._steps, self._counters) if counters[1]]
        origin = min((counts[0] for _, counts in rows), default=0)
        for counters in self._counters:
            counters.fill(0)
        return [
            KernelProfile(*step, runs, (start - origin) / 1e9, nanoseconds / 1e9, flops, moved)
            for step, (start, runs, nanoseconds, flops, moved) in rows
        ]


def _shares(step: Step) -> dict[Location, float]:
    costs = collections.Counter[Location]()
    for node in step.nodes:
        if node.location and node.location.file:
            costs[node.location] += max(node.cost, 1)
    return {location: cost / costs.total() for location, cost in costs.items()}


def _bytes(step: Step, view: View | Access) -> dims.Dim:
    if isinstance(view, View):
        loops = [factor for axis in view.axes for factor in axis]
        return view.buffer.dtype.itemsize * dims.product(size for size, stride in loops if stride != 0)
    assert isinstance(step, Kernel)
    pairs = zip(step.sizes, view.strides)
    return view.buffer.dtype.itemsize * dims.product(size for size, stride in pairs if stride != 0 or view.indexed)
