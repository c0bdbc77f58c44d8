"""Where a program lets Ctrl-C and other signal handlers run.

A handler may raise, so none runs once donated memory has been written: that would leave half an optimizer step. Where
much work would then go unpolled, the early writes get new memory instead. The step from which donating is allowed and
polling is not, the cutoff, is chosen when all the steps have been written and their times are estimated.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import nullcontext

from jitgraph.codegen.llvm.registers import I64, Index, Reg
from jitgraph.codegen.runtime import entry

INTERVAL_NANOSECONDS = 1_000_000  # of estimated work, between two polls
_MOST_UNPOLLED_NANOSECONDS = 100_000_000  # after the cutoff, not counting the steps that write donated memory


class Polls:
    """Positions are those of the program's outermost steps."""

    def __init__(self, call: entry.Invocation, first_writes: Collection[int]) -> None:
        self._call = call
        self._first_writes = sorted(first_writes)
        self._cutoff = call.emitter.call(I64, "cutoff") if first_writes else 0
        self._nanoseconds: list[int] = []  # of each finished step

    def may_donate(self, first_write: int) -> Reg | bool:
        return self._cutoff <= first_write

    def finish_step(self, nanoseconds: int) -> None:
        self._nanoseconds.append(nanoseconds)

    def emit(self, task: Index, is_between_steps: bool) -> None:
        """Poll inside the outermost step that is being written, or just before it."""
        position = len(self._nanoseconds) - is_between_steps
        may_be_late = self._first_writes and position >= self._first_writes[0]
        with self._call.emitter.when(position < self._cutoff) if may_be_late else nullcontext():
            self._call.poll(task)

    def finish(self) -> None:
        if self._first_writes:
            position, unpolled = len(self._nanoseconds), 0
            while position and (unpolled := unpolled + self._nanoseconds[position - 1]) <= _MOST_UNPOLLED_NANOSECONDS:
                position -= 1
            cutoff = next((write for write in self._first_writes if write >= position), len(self._nanoseconds))
            self._call.emitter.define_late("cutoff", cutoff)
