"""The registry of ops that generate their own kernels.

@lowering(Conv)
def _convolve(call: LibraryCall, op: Conv) -> None:
    (x, weight), (out,) = call.inputs, call.outputs
    with call.e.kernel("conv", call.e.tasks_for(...)) as task:
        ...
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import Index, Reg
from jitgraph.ir.dims import Dim
from jitgraph.ir.op import Op
from jitgraph.ir.types import CompileError, DType

# Of this package; importing one registers lowerings.
_MODULES = ("conv", "linalg", "pairs", "ranking", "scans", "scatter")


class DenseArray(NamedTuple):
    """A dense, row-major array. It may be empty, and is aligned only to one element."""

    data: Reg
    dtype: DType
    shape: Sequence[Index]


class Extra(NamedTuple):
    """An operand of an epilogue, in the output's dtype: dense like the output, or varying along axis 1 at most."""

    data: Reg
    strides: Sequence[Index]  # in elements, for each axis of the output; 0 along an axis of size 1


@dataclass
class LibraryCall:
    """Outputs hold garbage to begin with, and share no memory with the inputs."""

    e: Emitter
    inputs: Sequence[DenseArray]
    outputs: Sequence[DenseArray]
    dim: Callable[[Dim], Index]
    scratch: Callable[[Index], Reg]  # this many bytes, aligned to 64, until the op ends; not from inside a kernel
    # For the ops in `codegen.schedule.epilogues.WITH_EPILOGUE`: store epilogue(e, value, *elements of the extras).
    epilogue: Callable[..., Reg] | None = None
    extras: Sequence[Extra] = ()
    flops: Index = 0  # a lowering sets this, for profiles and to tell whether releasing the GIL pays


Lowering = Callable[[LibraryCall, Any], None]
L = TypeVar("L", bound=Lowering)
_lowerings: dict[type[Op], Lowering] = {}


def lowering(op_class: type[Op]) -> Callable[[L], L]:
    def register(function: L) -> L:
        _lowerings[op_class] = function
        return function

    return register


def lowering_for(op: Op) -> Lowering:
    for module in _MODULES:
        importlib.import_module(f"{__package__}.{module}")
    for base in type(op).__mro__:
        if base in _lowerings:
            return _lowerings[base]
    raise CompileError(f"{op.name} has no native lowering: only primitives can be compiled")
