"""The machine that code is generated for: its vector unit and how many threads share the work."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass

from jitgraph.codegen.system import process
from jitgraph.codegen.tuning import machine_for
from jitgraph.ir.caching import cached_property
from jitgraph.passes.machine import Machine

MAX_THREADS = 256

_AARCH64 = "aarch64-unknown-linux-gnu"
_X86_64 = "x86_64-unknown-linux-gnu"

# What each CPU that JITGRAPH_CPU can name adds to the baseline of its architecture.
_AVX2 = ("avx", "avx2", "fma", "f16c", "bmi", "bmi2")
_NAMED_CPUS = {
    "x86-64": (_X86_64, ()),
    "nehalem": (_X86_64, ("sse4.2",)),
    "haswell": (_X86_64, _AVX2),
    "znver2": (_X86_64, _AVX2),
    "skylake-avx512": (_X86_64, (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")),
    "aarch64": (_AARCH64, ("neon",)),
    "neoverse-n1": (_AARCH64, ("neon",)),
    "apple-m1": ("arm64-apple-macosx11.0", ("neon",)),
}


@dataclass(frozen=True)
class Target:
    """Everything about a machine that changes the generated code."""

    triple: str
    cpu: str
    features: str
    threads: int

    def has(self, feature: str) -> bool:
        return feature in _enabled(self.features)

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def system(self) -> str:
        """`linux`, `macos`, `windows`, or the triple's word for another one."""
        name = self.triple.split("-")[2]
        return "macos" if name.startswith(("darwin", "macos")) else name

    @cached_property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512vl") else 32 if self.has("avx2") else 16

    @cached_property
    def machine(self) -> Machine:
        return machine_for(self.cpu, self.is_x86, self.vector_bytes, self.threads)

    @property
    def has_fma(self) -> bool:
        return self.has("fma") or not self.is_x86

    @property
    def has_masked_moves(self) -> bool:
        """Whether one instruction loads or stores some lanes of a vector, and leaves the others' memory alone."""
        return self.has("avx2")

    @property
    def has_lane_fma(self) -> bool:
        """Whether a multiply-add can take one factor from a lane of a vector, as NEON's can."""
        return not self.is_x86

    @property
    def has_half_conversions(self) -> bool:
        return self.has("f16c") or not self.is_x86

    @property
    def runs_here(self) -> bool:
        triple, _, features = _host()
        return self.triple == triple and _enabled(self.features) <= _enabled(features)


def current_target() -> Target:
    """The target that JITGRAPH_CPU and JITGRAPH_NUM_THREADS select now."""
    return target_for(os.environ.get("JITGRAPH_CPU") or "host", thread_count())


@functools.cache
def target_for(cpu: str, threads: int) -> Target:
    """The host, or a named CPU. Code for another architecture can be compiled and read, but not run."""
    host_triple, host_cpu, host_features = _host()
    if cpu == "host":
        return Target(host_triple, host_cpu, host_features, threads)
    if cpu not in _NAMED_CPUS:
        raise ValueError(f"JITGRAPH_CPU must be one of host, {', '.join(_NAMED_CPUS)}; got {cpu!r}")
    triple, features = _NAMED_CPUS[cpu]
    if triple.startswith("x86_64") == host_triple.startswith("x86_64"):
        triple = host_triple
    return Target(triple, "generic" if cpu == "aarch64" else cpu, ",".join(f"+{name}" for name in features), threads)


def thread_count() -> int:
    """JITGRAPH_NUM_THREADS, or else the number of CPUs that this process may use."""
    setting = os.environ.get("JITGRAPH_NUM_THREADS", "").strip()
    if not setting:
        return min(process.usable_cpu_count(), MAX_THREADS)
    if not setting.isdecimal() or not 1 <= int(setting) <= MAX_THREADS:
        raise ValueError(f"JITGRAPH_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}; got {setting!r}")
    return int(setting)


@functools.cache
def _enabled(features: str) -> frozenset[str]:
    return frozenset(name[1:] for name in features.split(",") if name.startswith("+"))


@functools.cache
def _host() -> tuple[str, str, str]:
    with process.compiling:
        import llvmlite.binding as llvm

        triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
        try:
            features = dict(llvm.get_host_cpu_features())
        except RuntimeError:  # LLVM cannot list them on every system; the CPU's name then implies them
            features = {}
    if triple.startswith(("aarch64", "arm64")):
        # Our vectors are NEON's. A CPU's name may imply SVE where the kernel or the hypervisor has turned it off.
        features = {name: has for name, has in features.items() if "sve" not in name and "sme" not in name}
        features |= {"neon": True, "sve": False, "sme": False}
    return triple, cpu, ",".join(f"{'+' if has else '-'}{name}" for name, has in sorted(features.items()))
