"""Threads, clocks and aligned memory for generated code, in the calls of the target's operating system."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import I32, I64, PTR, Index, Reg

# A mutex and a condition variable lie side by side in a monitor. The largest of either, on any system, has 64 bytes.
MONITOR_BYTES = 256
_CONDITION_AT = 128


def system_of(e: Emitter) -> System:
    return {"linux": Linux, "macos": MacOS, "windows": Windows}.get(e.target.system, Posix)(e)


class System(ABC):
    def __init__(self, e: Emitter) -> None:
        self.e = e
        self._null = e.constant(PTR, 0)

    def _int(self, value: int) -> Reg:
        return self.e.constant(I32, value)

    # Threads

    @abstractmethod
    def start_thread(self, function: Reg, argument: Reg) -> Reg:
        """The handle of a thread that runs `function(argument)`, or null."""

    @abstractmethod
    def join_thread(self, thread: Reg) -> None: ...

    @abstractmethod
    def yield_cpu(self) -> None: ...

    def current_cpu(self) -> Reg:
        """An i32, which is negative if the system does not tell."""
        return self._int(-1)

    def leave_cpu(self, cpu: Reg) -> None:
        """Move this thread to another CPU that it may use, without binding it there. Only Linux needs that."""
        return

    @abstractmethod
    def init_monitor(self, monitor: Reg) -> None: ...

    @abstractmethod
    def lock(self, monitor: Reg) -> None: ...

    @abstractmethod
    def unlock(self, monitor: Reg) -> None: ...

    @abstractmethod
    def wait(self, monitor: Reg) -> None:
        """Unlock, sleep until `notify` or for no reason, and lock again."""

    @abstractmethod
    def notify(self, monitor: Reg) -> None: ...

    # Clocks

    @abstractmethod
    def nanoseconds(self) -> Reg:
        """A monotonic clock."""

    def coarse_nanoseconds(self) -> Reg:
        """The monotonic clock that is cheapest to read. It may tick as rarely as every 16 ms."""
        return self.nanoseconds()

    # Memory

    @abstractmethod
    def allocate(self, size: Reg, alignment: Index) -> Reg:
        """Null if there is no room."""

    @abstractmethod
    def free(self, block: Reg) -> None: ...

    def advise_huge_pages(self, block: Reg, size: Reg) -> None:
        """Only Linux takes such advice."""
        return


class Posix(System):
    def start_thread(self, function: Reg, argument: Reg) -> Reg:
        e = self.e
        thread = e.variable(self._null)
        status = e.call(I32, "pthread_create", thread.address, self._null, function, argument)
        return e.select(status.equals(0), thread.get(), self._null)

    def join_thread(self, thread: Reg) -> None:
        self.e.call(I32, "pthread_join", thread, self._null)

    def yield_cpu(self) -> None:
        self.e.call(I32, "sched_yield")

    def init_monitor(self, monitor: Reg) -> None:
        self.e.call(I32, "pthread_mutex_init", monitor, self._null)
        self.e.call(I32, "pthread_cond_init", self.e.offset(monitor, _CONDITION_AT), self._null)

    def lock(self, monitor: Reg) -> None:
        self.e.call(I32, "pthread_mutex_lock", monitor)

    def unlock(self, monitor: Reg) -> None:
        self.e.call(I32, "pthread_mutex_unlock", monitor)

    def wait(self, monitor: Reg) -> None:
        self.e.call(I32, "pthread_cond_wait", self.e.offset(monitor, _CONDITION_AT), monitor)

    def notify(self, monitor: Reg) -> None:
        self.e.call(I32, "pthread_cond_signal", self.e.offset(monitor, _CONDITION_AT))

    def nanoseconds(self) -> Reg:
        return self._read_clock(time.CLOCK_MONOTONIC)

    def _read_clock(self, clock: int) -> Reg:
        e = self.e
        timespec = e.temporary(16, 8)
        e.call(I32, "clock_gettime", self._int(clock), timespec)
        return e.load(I64, timespec) * 1_000_000_000 + e.load(I64, timespec, 1)

    def allocate(self, size: Reg, alignment: Index) -> Reg:
        e = self.e
        block = e.variable(self._null)
        return e.select(
            e.call(I32, "posix_memalign", block.address, alignment, size).equals(0), block.get(), self._null
        )

    def free(self, block: Reg) -> None:
        self.e.call_void("free", block)


class Linux(Posix):
    _CLOCK_MONOTONIC, _CLOCK_MONOTONIC_COARSE = 1, 6
    _MADV_HUGEPAGE = 14
    _CPU_SET_BYTES = 128

    def current_cpu(self) -> Reg:
        return self.e.call(I32, "sched_getcpu")

    def leave_cpu(self, cpu: Reg) -> None:
        e, size, this_thread = self.e, self._CPU_SET_BYTES, self._int(0)
        allowed, number = e.temporary(size, 8), e.cast("sext", cpu, I64)
        with e.when(e.call(I32, "sched_getaffinity", this_thread, size, allowed).equals(0) & (number < 8 * size)):
            word = e.load(I64, allowed, number >> 6)
            for wanted in (word & ~(e.coerce(1) << (number & 63)), word):  # an empty set is refused
                e.store(wanted, allowed, number >> 6)
                e.call(I32, "sched_setaffinity", this_thread, size, allowed)

    def nanoseconds(self) -> Reg:
        return self._read_clock(self._CLOCK_MONOTONIC)

    def coarse_nanoseconds(self) -> Reg:
        return self._read_clock(self._CLOCK_MONOTONIC_COARSE)

    def advise_huge_pages(self, block: Reg, size: Reg) -> None:
        self.e.call(I32, "madvise", block, size, self._int(self._MADV_HUGEPAGE))


class MacOS(Posix):
    _CLOCK_UPTIME_RAW = 8  # its CLOCK_MONOTONIC counts whole microseconds

    def nanoseconds(self) -> Reg:
        return self._read_clock(self._CLOCK_UPTIME_RAW)


class Windows(System):
    _INFINITE = -1

    def start_thread(self, function: Reg, argument: Reg) -> Reg:
        return self.e.call(PTR, "CreateThread", self._null, 0, function, argument, self._int(0), self._null)

    def join_thread(self, thread: Reg) -> None:
        self.e.call(I32, "WaitForSingleObject", thread, self._int(self._INFINITE))
        self.e.call(I32, "CloseHandle", thread)

    def yield_cpu(self) -> None:
        self.e.call(I32, "SwitchToThread")

    def current_cpu(self) -> Reg:
        return self.e.call(I32, "GetCurrentProcessorNumber")

    def init_monitor(self, monitor: Reg) -> None:
        self.e.call_void("InitializeSRWLock", monitor)
        self.e.call_void("InitializeConditionVariable", self.e.offset(monitor, _CONDITION_AT))

    def lock(self, monitor: Reg) -> None:
        self.e.call_void("AcquireSRWLockExclusive", monitor)

    def unlock(self, monitor: Reg) -> None:
        self.e.call_void("ReleaseSRWLockExclusive", monitor)

    def wait(self, monitor: Reg) -> None:
        condition = self.e.offset(monitor, _CONDITION_AT)
        self.e.call(I32, "SleepConditionVariableSRW", condition, monitor, self._int(self._INFINITE), self._int(0))

    def notify(self, monitor: Reg) -> None:
        self.e.call_void("WakeConditionVariable", self.e.offset(monitor, _CONDITION_AT))

    def nanoseconds(self) -> Reg:
        e = self.e
        ticks, per_second = e.variable(0), e.variable(1)
        e.call(I32, "QueryPerformanceCounter", ticks.address)
        e.call(I32, "QueryPerformanceFrequency", per_second.address)
        count, rate = ticks.get(), per_second.get()
        return count // rate * 1_000_000_000 + count % rate * 1_000_000_000 // rate

    def coarse_nanoseconds(self) -> Reg:
        return self.e.call(I64, "GetTickCount64") * 1_000_000

    def allocate(self, size: Reg, alignment: Index) -> Reg:
        return self.e.call(PTR, "_aligned_malloc", size, alignment)

    def free(self, block: Reg) -> None:
        self.e.call_void("_aligned_free", block)
