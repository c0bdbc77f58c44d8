"""From a program of primitives to a Python callable."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.loans import Loan, array_of
from jitgraph.codegen.profile import KernelProfile, Probes, listeners
from jitgraph.codegen.program import ProgramWriter
from jitgraph.codegen.runtime import entry
from jitgraph.codegen.runtime.native import NativeFunction
from jitgraph.codegen.schedule import schedule
from jitgraph.codegen.system.process import compiling
from jitgraph.codegen.target import Target, current_target
from jitgraph.ir.caching import cached_property
from jitgraph.ir.collector import without_collections
from jitgraph.ir.graph import Region
from jitgraph.ir.types import Array
from jitgraph.passes.tile import tile


def compile_program(
    program: Region, donate: Mapping[int, int] | None = None, *, fuse: bool | None = None
) -> Executable:
    """Compile a program of primitives to one native call.

    `donate` maps results to the parameters whose memory they may take over. That happens only for an argument that is
    lent (see `loans`), and only once nothing can fail any more.
    Without `fuse`, which defaults to true unless JITGRAPH_FUSE=0, each op is a kernel of its own.
    """
    return Executable(program, dict(donate or {}), _fuses() if fuse is None else fuse)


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
    probes: Probes | None = None,
) -> entry.Invocation:
    shapes = [[size if isinstance(size, int) else None for size in param.shape] for param in program.params]
    parameters = [entry.Parameter(param.dtype, shape) for param, shape in zip(program.params, shapes)]
    with compiling, without_collections(), entry.entry_point(Emitter(target), parameters) as call:
        tiled = tile(program, target.machine) if fuse else program
        ProgramWriter(call, schedule(tiled, target.machine, donate, fuse), donate, probes).write()
    return call


class Executable:
    """Takes arrays with any strides, or loans of them, and gives a tuple of arrays.

    `function` is the same as a builtin.
    """

    def __init__(self, program: Region, donate: Mapping[int, int], fuse: bool) -> None:
        self._program = program
        self._fuse = fuse
        self._target = current_target()
        self._profiling = threading.RLock()
        self._native = self._instrumented[0] if listeners else _write(program, self._target, donate, fuse).link()
        self.function = self._report if listeners else self._native.function

    def __call__(self, *arrays: Array | Loan) -> tuple[Array, ...]:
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

    def _report(self, *arrays: Array | Loan) -> tuple[Array, ...]:
        results, rows = self.profile(*map(array_of, arrays))
        for listener in listeners:
            listener(self._program, rows)
        return results

    def profile(self, *arrays: Array) -> tuple[tuple[Array, ...], list[KernelProfile]]:
        """Run once with a clock round every step, donating nothing. The first use compiles the program again."""
        with self._profiling:
            native, probes = self._instrumented
            probes.collect()
            return native.function(*arrays), probes.collect()
