"""A linked program as a Python builtin."""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from jitgraph.codegen import cache
from jitgraph.codegen.llvm import link
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.runtime import runtime
from jitgraph.codegen.runtime.calls import DESCRIPTOR
from jitgraph.codegen.schedule.limits import MAX_BYTES

# `main` mostly calls kernels. Optimising a long one gains nothing, and takes more than linear time.
_LONG_MAIN = 500

_METH_FASTCALL = 0x80
_NAME = ctypes.create_string_buffer(b"compiled_program")
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


@dataclass(frozen=True)
class Parameter:
    """What an argument must be. A size of None accepts any."""

    dtype: np.dtype[Any]
    shape: Sequence[int | None]

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def accepts(self, shape: Sequence[int]) -> bool:
        return len(shape) == len(self.shape) and all(size in (None, got) for size, got in zip(self.shape, shape))


class NativeFunction:
    """`function(*arrays)` returns a tuple of arrays. It keeps its own code and constants alive."""

    def __init__(
        self,
        e: Emitter,
        parameters: Sequence[Parameter],
        table: Sequence[object],
        counts: dict[str, int],
    ) -> None:
        self.llvm_ir = e.text()
        self._target = e.target
        shared = runtime()
        if e.line_count("main") > _LONG_MAIN:
            modules = dict(zip(e.text_apart("main"), (link.QUICK, link.THOROUGH)))
        else:
            modules = {self.llvm_ir: link.THOROUGH}
        library = link.Library(modules, e.target, ["main"], shared.symbols)
        cache.counters.hits += library.from_cache
        weakref.finalize(library, shared.trim).atexit = False

        signature = []
        for parameter in parameters:
            sizes = [-1 if size is None else size for size in parameter.shape]
            signature += [id(parameter.dtype), len(sizes), *sizes]
        addresses = [item.ctypes.data if isinstance(item, np.ndarray) else id(item) for item in table]
        arrays = {"signature": np.array(signature, np.int64), "table": np.array(addresses, np.int64)}
        objects = {
            "ndarray": np.ndarray,
            "loan": tuple,
            "data_name": sys.intern("data"),
            "conform": tuple(partial(_conform, index, parameter) for index, parameter in enumerate(parameters)),
            "wrong_count": partial(_wrong_count, len(parameters)),
            "out_of_memory": out_of_memory,
        }
        fields = {"main": library.address("main"), "parameters": len(parameters), **counts}
        fields |= {name: array.ctypes.data for name, array in arrays.items()}
        fields |= {name: id(item) for name, item in objects.items()}
        descriptor = np.array([fields[name] for name in DESCRIPTOR.fields], np.int64)
        holder = (descriptor, library, arrays, objects, tuple(table))
        self.function: Callable[..., tuple[NDArray[Any], ...]] = _new_builtin(_method_definition(), holder, None)

    def assembly(self) -> str:
        return link.assembly(self.llvm_ir, self._target)


def _method_definition() -> int:
    """One PyMethodDef serves every program. It is never freed: builtins read it even as they are destroyed."""
    if not _definitions:
        definition = (ctypes.c_int64 * 4)(ctypes.addressof(_NAME), runtime().address("enter"), _METH_FASTCALL, 0)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((definition, _NAME)))
        _definitions.append(ctypes.addressof(definition))
    return _definitions[0]


_definitions: list[int] = []


def _conform(index: int, parameter: Parameter, given: object) -> NDArray[Any]:
    """A new, dense array object for an argument that the native check turned down."""
    if not isinstance(given, np.ndarray | np.generic):
        raise TypeError(f"argument {index} must be an array of type {parameter}, got {type(given).__name__}")
    array = np.array(given, order="C")
    if array.dtype != parameter.dtype or not parameter.accepts(array.shape):
        error = ValueError if array.dtype == parameter.dtype else TypeError
        raise error(f"argument {index} must be {parameter}, got {Parameter(array.dtype, array.shape)}")
    return array


def _wrong_count(expected: int, given: int) -> NoReturn:
    raise TypeError(f"the compiled program takes {expected} arrays, got {given}")


def out_of_memory(size: int) -> NoReturn:
    amount = f"{size / 2**30:,.1f} GiB" if 0 <= size <= MAX_BYTES else f"more than {MAX_BYTES >> 40} TiB"
    raise MemoryError(f"cannot allocate {amount} for a tensor of the compiled program")
