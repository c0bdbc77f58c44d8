"""What cost models know of the CPU. `codegen/tuning.py` fills it in for each target."""

from __future__ import annotations

from dataclasses import dataclass

_MOST_CHUNKS = 16


@dataclass(frozen=True)
class Machine:
    """The defaults are those of a server with AVX-512. Costs need only rank the choices."""

    threads: int = 1
    vector_bytes: int = 64
    vector_registers: int = 32

    line_bytes: int = 64
    page_bytes: int = 4096  # also the distance at which addresses fall in the same set of L1
    l1_bytes: int = 32 << 10
    l2_bytes: int = 1 << 20

    cycles_per_nanosecond: int = 3
    fmas_per_cycle: int = 2
    loads_per_cycle: int = 2
    fma_latency: int = 4
    instructions_per_cycle: float = 2.5  # on whole vectors, in a fused kernel
    l2_bytes_per_cycle: int = 48
    remote_bytes_per_cycle: int = 24  # of what another core wrote last
    fork_cycles: int = 1500  # to hand work to a spinning thread, and to hear that it is done
    has_slow_subnormals: bool = False  # each multiply that meets one takes over a hundred cycles

    def lanes(self, itemsize: int) -> int:
        """How many elements of this size fill a vector register."""
        return self.vector_bytes // itemsize

    @property
    def flops_per_nanosecond(self) -> int:
        """Of one core in a good float32 product."""
        return self.lanes(4) * self.fmas_per_cycle * self.cycles_per_nanosecond

    @property
    def bytes_per_nanosecond(self) -> int:
        return self.l2_bytes_per_cycle * self.cycles_per_nanosecond

    @property
    def task_nanoseconds(self) -> int:
        """The least work that repays a fork, and moving its operands between caches."""
        return 3 * self.fork_cycles // self.cycles_per_nanosecond

    def chunks_per_task(self, nanoseconds: int, units: int) -> int:
        """For a task with this much work in so many pieces. Each chunk must repay a miss on another core's counter."""
        return max(1, min(_MOST_CHUNKS, units, nanoseconds // (2 * self.task_nanoseconds)))

    def is_split_by_columns(self, rows: int, columns: int) -> bool:
        """Threads share the rows of an array, unless it is this wide. All kernels agree, so data stays in one cache."""
        return columns >= 8 * rows
