"""The `Machine` of each class of CPU.

Its figures are typical of the class. Measuring them, or reading the real size of a cache, would make the order of
sums depend on more than the target.
"""

from __future__ import annotations

from dataclasses import replace

from jitgraph.passes.machine import Machine

_AMD = ("znver", "bdver", "btver", "amdfam")


def machine_for(cpu: str, is_x86: bool, vector_bytes: int, threads: int) -> Machine:
    machine = Machine(threads, vector_bytes)
    if not is_x86:  # the larger ARM cores start four multiply-adds a cycle, so they need twice as many sums under way
        return replace(machine, fma_latency=8)
    if vector_bytes < 64:
        machine = replace(machine, vector_registers=16, l2_bytes=512 << 10)
    return replace(machine, has_slow_subnormals=not cpu.startswith(_AMD))
