"""Put steps in their final order, which lets as many as possible work in place."""

from __future__ import annotations

import heapq
from collections.abc import Mapping, Sequence

from jitgraph.codegen.schedule.buffers import Buffer
from jitgraph.codegen.schedule.dataflow import Access, Statement, Step, View, Writer
from jitgraph.codegen.schedule.steps import Kernel, Move, Product


def without_dead(steps: Sequence[Step], results: Sequence[View]) -> list[Step]:
    """Drop the statements, copies and products that nothing needs."""
    needed: set[Writer] = set()

    def need(reads: Sequence[View | Access]) -> None:
        needed.update(item for read in reads for writer in read.writers for item in (writer, writer.step))

    need(results)
    live: list[Step] = []
    for step in reversed(steps):
        if isinstance(step, Kernel):
            kept: list[Statement] = []
            for statement in reversed(step.statements):
                if statement in needed:
                    statement.readers = [pair for pair in statement.readers if pair[0] in needed]
                    need(statement.reads)
                    kept.append(statement)
            step.statements = kept[::-1]
            if kept:
                live.append(step)
        elif step in needed or not isinstance(step, Move | Product):
            need(step.reads)
            live.append(step)
    return live[::-1]


def may_fail(step: Step) -> bool:
    """With run-time sizes it may allocate its result or scratch memory, and that can fail."""
    sizes = step.sizes if isinstance(step, Kernel) else [size for view in step.inputs for size in view.shape]
    is_static = all(isinstance(size, int) for size in sizes) and all(view.buffer.is_static for view in step.writes)
    return step.may_fail or not is_static


def order(steps: Sequence[Step], replaced: Mapping[Buffer, Buffer], after_faults: bool) -> list[Step]:
    """Keep the given order, except that a step which could overwrite a buffer waits for its other readers.

    `replaced` maps buffers to those whose memory they would like. With `after_faults` their writers also wait for
    every step that can fail.
    """
    position = {step: index for index, step in enumerate(steps)}
    readers: dict[Buffer | None, dict[Step, None]] = {None: {step: None for step in steps if may_fail(step)}}
    for step in steps:
        for read in step.reads:
            readers.setdefault(read.buffer, {})[step] = None

    blockers = {step: len(step.predecessors()) for step in steps}
    successors: dict[Step, list[Step]] = {step: [] for step in steps}
    victims: dict[Step, list[Buffer | None]] = {}
    for step in steps:
        for predecessor in step.predecessors():
            successors[predecessor].append(step)
        victims[step] = [replaced[view.buffer] for view in step.writes if view.buffer in replaced]
        if victims[step] and after_faults:
            victims[step].append(None)
        if isinstance(step, Move):
            victims[step].append(step.inputs[0].buffer)

    ready = [position[step] for step in steps if not blockers[step]]
    held: list[int] = []
    waiting: dict[Buffer | None, list[int]] = {}
    done: dict[Step, None] = {}
    while len(done) < len(steps):
        is_forced = not ready
        step = steps[heapq.heappop(held if is_forced else ready)]
        if step in done:
            continue
        busy = [victim for victim in victims[step] if len(readers.get(victim, ())) > (step in readers.get(victim, ()))]
        if busy and not is_forced:
            heapq.heappush(held, position[step])
            waiting.setdefault(busy[0], []).append(position[step])
            continue
        done[step] = None
        for buffer in (None, *(read.buffer for read in step.reads)):
            if readers[buffer].pop(step, False) is None and len(readers[buffer]) <= 1:
                for index in waiting.pop(buffer, ()):
                    heapq.heappush(ready, index)
        for successor in successors[step]:
            blockers[successor] -= 1
            if not blockers[successor]:
                heapq.heappush(ready, position[successor])
    return list(done)
