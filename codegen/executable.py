"""From a program of primitives to a Python callable."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from functools import cached_property

from jitgraph.codegen import entry
from jitgraph.codegen.emitter import Emitter
from jitgraph.codegen.native import NativeFunction
from jitgraph.codegen.profile import KernelProfile, Probes, listeners
from jitgraph.codegen.program import ProgramWriter
from jitgraph.codegen.target import Target, current_target
from jitgraph.ir.collector import without_collections
from jitgraph.ir.graph import Region
from jitgraph.ir.types import Array
from jitgraph.passes.fuse import schedule
from jitgraph.passes.fuse.tiling import Machine


def compile_program(
    program: Region, donate: Mapping[int, int] | None = None, *, fuse: bool | None = None, references: int = 2
) -> Executable:
    """Compile a program of primitives to one native call.

    `donate` maps results to the parameters whose memory they may take over. That happens only for an array with at
    most `references` references during the call, and only once nothing can fail any more.
    Without `fuse`, which defaults to true unless JITGRAPH_FUSE=0, each op is a kernel of its own.
    """
    return Executable(program, dict(donate or {}), _fuses() if fuse is None else fuse, references)


def llvm_text(program: Region, target: Target | None = None) -> str:
    """The LLVM IR for any target, even one that cannot run here."""
    return _write(program, target or current_target(), {}, _fuses()).emitter.text()


def _fuses() -> bool:
    return os.environ.get("JITGRAPH_FUSE") != "0"


def _write(
    program: Region,
    target: Target,
    donate: Mapping[int, int],
    fuse: bool,
    references: int = 2,
    probes: Probes | None = None,
) -> entry.Call:
    shapes = [[size if isinstance(size, int) else None for size in param.shape] for param in program.params]
    parameters = [entry.Parameter(param.dtype, shape) for param, shape in zip(program.params, shapes)]
    machine = Machine(target.threads, target.lanes(4), target.l2_bytes)
    with without_collections(), entry.entry_point(Emitter(target), parameters) as call:
        ProgramWriter(call, schedule(program, donate, fuse, machine), donate, references, probes).write()
    return call


class Executable:
    """Takes arrays with any strides, and gives a tuple of arrays.

    `function` is the same as a builtin. Call that to donate, since every Python wrapper adds references.
    """

    def __init__(self, program: Region, donate: Mapping[int, int], fuse: bool, references: int) -> None:
        self._program = program
        self._fuse = fuse
        self._target = current_target()
        self._profiling = threading.Lock()
        self._native = (
            self._instrumented[0] if listeners else _write(program, self._target, donate, fuse, references).link()
        )
        self.function = self._report if listeners else self._native.function

    def __call__(self, *arrays: Array) -> tuple[Array, ...]:
        return self.function(*arrays)

    @property
    def llvm_ir(self) -> str:
        return self._native.llvm_ir

    def assembly(self) -> str:
        return self._native.assembly()

    @cached_property
    def _instrumented(self) -> tuple[NativeFunction, Probes]:
        probes = Probes()
        return _write(self._program, self._target, {}, self._fuse, probes=probes).link(), probes

    def _report(self, *arrays: Array) -> tuple[Array, ...]:
        results, rows = self.profile(*arrays)
        for listener in listeners:
            listener(self._program, rows)
        return results

    def profile(self, *arrays: Array) -> tuple[tuple[Array, ...], list[KernelProfile]]:
        """Run once with a clock round every step, donating nothing. The first use compiles the program again."""
        with self._profiling:
            native, probes = self._instrumented
            probes.collect()
            return native.function(*arrays), probes.collect()
