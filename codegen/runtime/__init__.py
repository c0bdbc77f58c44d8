"""The native code that all programs share. It is generated and linked once in each process."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.link import QUICK, Library
from jitgraph.codegen.runtime.blocks import HEAP, emit_blocks
from jitgraph.codegen.runtime.calls import ARRAY, NUMPY_FUNCTIONS, emit_calls
from jitgraph.codegen.runtime.prefetch import cache_lines, emit_prefetch
from jitgraph.codegen.runtime.records import word_at
from jitgraph.codegen.runtime.threads import emit_thread_pool
from jitgraph.codegen.system import process
from jitgraph.codegen.target import Target, target_for

_FOR_PROGRAMS = ("parallel", "release_gil", "clock", "poll", "callback", "reserve", "unshared", "result")
_FOR_PYTHON = ("enter", "trim", "heap", "mend_heap", "stop_workers", "forget_workers", "prefetch")


@dataclass(frozen=True)
class HeapUsage:
    live_bytes: int  # held by running calls and by results
    idle_bytes: int  # kept for reuse


class Runtime:
    def __init__(self) -> None:
        _check_array_layout()
        target = target_for("host", 1)
        exports = [f"jitgraph_{name}" for name in _FOR_PROGRAMS + _FOR_PYTHON]
        imports = {name: numpy_api(index) for name, index in NUMPY_FUNCTIONS.items()}
        # Unoptimised, this compiles six times as fast, and a call is not measurably slower.
        self._library = Library({runtime_text(target): QUICK}, target, exports, imports)
        self._library.keep_forever()
        self.symbols = {f"jitgraph_{name}": self.address(name) for name in _FOR_PROGRAMS}
        procedure = ctypes.PYFUNCTYPE(None)
        self.trim = procedure(self.address("trim"))  # gives idle memory back to the system
        process.around_fork(before=procedure(self.address("stop_workers")))
        for name in ("forget_workers", "mend_heap"):
            process.around_fork(after_in_child=procedure(self.address(name)))

    def address(self, name: str) -> int:
        return self._library.address(f"jitgraph_{name}")

    def prefetcher(self, objects: Iterable[object]) -> Callable[[], None]:
        """A call that prefetches the memory in which `objects` now lie. It does not keep them alive."""
        lines = cache_lines(objects)
        prefetch = ctypes.PYFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64)(self.address("prefetch"))
        return functools.partial(prefetch, lines.tobytes(), len(lines))

    def heap_usage(self) -> HeapUsage:
        live, idle = (word_at(self.address("heap") + HEAP.fields[name][0]) for name in ("live", "idle"))
        return HeapUsage(live, idle)


def runtime() -> Runtime:
    with process.compiling:
        return _linked()


@functools.cache
def _linked() -> Runtime:
    return Runtime()


def runtime_text(target: Target) -> str:
    e = Emitter(target)
    emit_thread_pool(e)
    emit_blocks(e)
    emit_calls(e)
    emit_prefetch(e)
    return e.text()


def numpy_api(index: int) -> int:
    """An address from the table of NumPy's C API."""
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    table = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return word_at(table + 8 * index)


def _check_array_layout() -> None:
    probe = np.empty(3)[1:]
    expected = {"type": id(np.ndarray), "data": probe.ctypes.data, "base": id(probe.base), "dtype": id(probe.dtype)}
    if any(word_at(id(probe) + ARRAY.fields[name][0]) != value for name, value in expected.items()):
        raise RuntimeError(f"NumPy {np.__version__} lays out its arrays in a way that jitgraph does not know")
