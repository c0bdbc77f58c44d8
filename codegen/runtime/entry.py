"""Writing a program's `main`: its arguments, memory, faults, callbacks and results.

    with entry_point(e, [Parameter(float32, (None,))]) as call:
        size, out = call.size(0, 0), call.buffer()
        data = out.reserve(call.nbytes(float32, [size]))
        ...
        call.result(data, float32, [size], out)
    (y,) = call.link().function(x)

Whatever can fail must be emitted in `main` itself, not in a kernel. A failure frees every buffer.
"""

from __future__ import annotations

import ctypes
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from jitgraph.codegen.llvm.emitter import Emitter, Task
from jitgraph.codegen.llvm.registers import I1, I8, I64, PTR, Index, Reg
from jitgraph.codegen.runtime.blocks import GUARD_BYTES, header
from jitgraph.codegen.runtime.calls import ARRAY, DESCRIPTOR, FRAME, buffer_at
from jitgraph.codegen.runtime.native import NativeFunction, Parameter
from jitgraph.codegen.runtime.records import Record, atomic_get
from jitgraph.codegen.schedule.limits import MAX_BYTES
from jitgraph.codegen.system.process import compiling

__all__ = ["Slot", "Invocation", "Parameter", "entry_point"]

# Releasing the GIL is cheap, but getting it back from a busy thread takes that thread's whole time slice.
_RELEASE_GIL_NANOSECONDS = 20_000
_GUARD_PATTERN = 0xA5
_POISON = 0xFF  # NaN as a float


@contextmanager
def entry_point(e: Emitter, parameters: Sequence[Parameter]) -> Iterator[Invocation]:
    with e.function("main", [PTR], I1, exported=True, has_workspace=True) as (frame,):
        call = Invocation(e, frame, parameters)
        yield call
        call.finish()


class Invocation:
    """One invocation of the program, as its `main` sees it."""

    def __init__(self, e: Emitter, frame: Reg, parameters: Sequence[Parameter]) -> None:
        self.emitter = e
        self.frame = frame
        # With JITGRAPH_GUARD=1 buffers start full of NaN, and a write just outside one is reported.
        self.guarded = os.environ.get("JITGRAPH_GUARD", "") not in ("", "0")
        self.on_out_of_memory: Callable[[int], None] | None = None  # raises, given the bytes, for what is reserved next
        self._parameters = tuple(parameters)
        self._main = e.scope
        self._table: list[object] = []
        self._table_positions: dict[int, int] = {}
        self._buffers: list[Slot] = []
        self._results = 0
        self._polls = 0
        self._arguments = FRAME(frame).arguments.get()
        self._addresses = DESCRIPTOR(FRAME(frame).descriptor.get()).table.get()

    def link(self) -> NativeFunction:
        """Compile the finished program."""
        counts = {"results": self._results, "buffers": len(self._buffers), "workspace": self._main.workspace_bytes}
        with compiling:
            return NativeFunction(self.emitter, self._parameters, self._table, counts)

    def finish(self) -> None:
        if not self._results:
            self._check_guards()
        self.emitter.leave(self.emitter.constant(I1, False))

    def _position(self, item: object) -> int:
        position = self._table_positions.setdefault(id(item), len(self._table))
        if position == len(self._table):
            self._table.append(item)
        return position

    # Arguments and memory

    def _argument(self, index: int) -> Record:
        return ARRAY(self.emitter.load(PTR, self._arguments, index))

    def data(self, index: int) -> Reg:
        """The elements of an argument, dense and in row-major order."""
        return self._argument(index).data.get()

    def size(self, index: int, axis: int) -> Index:
        known = self._parameters[index].shape[axis]
        return self.emitter.load(I64, self._argument(index).shape.get(), axis) if known is None else known

    def constant(self, array: NDArray[Any]) -> Reg:
        """The elements of an array that never changes. They stay out of the code, which can then be cached."""
        return self.emitter.load(PTR, self._addresses, self._position(np.require(array, requirements=["C", "A"])))

    def buffer(self) -> Slot:
        self._buffers.append(Slot(self, len(self._buffers)))
        return self._buffers[-1]

    def nbytes(self, dtype: np.dtype[Any], shape: Sequence[Index]) -> Index:
        """The size of an array. One that would overflow comes out as a size that cannot be allocated."""
        e, too_large = self.emitter, 2 * MAX_BYTES
        total: Index = min(dtype.itemsize * math.prod(size for size in shape if isinstance(size, int)), too_large)
        for size in shape:
            if isinstance(size, Reg):
                call = "call i64 @llvm.umul.fix.sat.i64({}, {}, i32 0)"
                total = e.intrinsic("umin", e.instruction(I64, call, e.coerce(total), size), too_large)
        return total

    def donated(self, index: int, buffer: Slot, allowed: Reg | bool = True) -> Reg:
        """Room for an array like argument `index`: its own memory if its loan allows that, else `buffer`'s."""
        e, parameter = self.emitter, self._parameters[index]
        data = e.variable(self.data(index))
        with e.when(~(e.call(I1, "jitgraph_unshared", self.frame, index) & allowed)):
            shape = [self.size(index, axis) for axis in range(len(parameter.shape))]
            data.set(buffer.reserve(self.nbytes(parameter.dtype, shape)))
        return data.get()

    def result(
        self,
        data: Reg,
        dtype: np.dtype[Any],
        shape: Sequence[Index],
        buffer: Slot | None = None,
        argument: int | None = None,
    ) -> None:
        """Return the next result: a view if `data` lies in `buffer` or in `argument`, else a copy."""
        if not self._results:
            self._check_guards()
        if argument is not None and self._parameters[argument].dtype.itemsize != dtype.itemsize:
            argument = None
        owners = -1 if buffer is None else buffer.index, -1 if argument is None else argument
        spec = [self._position(dtype), dtype.itemsize, *owners, len(shape), *shape]
        is_known = all(isinstance(word, int) for word in spec)
        words = self.emitter.table(I64, spec) if is_known else self._words(spec)
        self.unwind_if(self.emitter.call(I1, "jitgraph_result", self.frame, self._results, data, words))
        self._results += 1

    # Python

    def unwind_if(self, failed: Reg) -> None:
        """Leave with the Python exception that has been set."""
        e = self.emitter
        assert e.scope is self._main, "a kernel cannot fail"
        with e.when(failed):
            e.leave(e.constant(I1, True))

    def _words(self, values: Sequence[Index], spare: int = 0) -> Reg:
        e = self.emitter
        words = e.temporary(8 * (len(values) + spare + 1), 8)
        for position, value in enumerate(values):
            word = e.coerce(value)
            if word.type.bits < 64 and not word.type.is_float:
                word = e.cast("zext" if word.type is I1 else "sext", word, I64)
            e.store(word, e.offset(words, position, I64))
        return words

    def _call_python(self, callback: Callable[[int], None], words: Reg) -> None:
        self.unwind_if(self.emitter.call(I1, "jitgraph_callback", self.frame, self._position(callback), words))

    def fail_if(self, condition: Reg | bool, make_error: Callable[..., BaseException], *numbers: Index) -> None:
        """Raise `make_error(*numbers)`. Integer and float registers arrive as Python numbers."""
        e = self.emitter
        formats = [f"f{n.type.itemsize}" if isinstance(n, Reg) and n.type.is_float else "i8" for n in numbers]

        def fail(address: int) -> NoReturn:
            raise make_error(*[_view(address + 8 * i, np.dtype(name), ()).item() for i, name in enumerate(formats)])

        with e.when(condition):
            self._call_python(fail, self._words(numbers))

    def host(
        self,
        function: Callable[..., Sequence[NDArray[Any]]],
        inputs: Sequence[tuple[Reg, np.dtype[Any], Sequence[Index]]],
        outputs: Sequence[tuple[Slot, np.dtype[Any], int]],
    ) -> list[list[Reg]]:
        """Call `function` on copies of the inputs, and put its results in the buffers. Returns their shapes."""
        e = self.emitter
        given = [word for data, _, shape in inputs for word in (data, *shape)]
        words = self._words(given, spare=sum(1 + rank for _, _, rank in outputs))
        input_types = [(dtype, len(shape)) for _, dtype, shape in inputs]
        self._call_python(_HostCall(function, input_types, [(dtype, rank) for _, dtype, rank in outputs]), words)
        shapes, position = [], len(given)
        for buffer, dtype, rank in outputs:
            shapes.append([e.load(I64, words, position + 1 + axis) for axis in range(rank)])
            size = self.nbytes(dtype, shapes[-1])
            e.copy_bytes(buffer.reserve(size), e.load(PTR, words, position), size)
            position += 1 + rank
        if outputs:
            self._call_python(_HostCall.forget_results, words)
        return shapes

    def release_gil(self, nanoseconds: Index) -> None:
        """Let other Python threads run from here on, if the work ahead is long enough for that to pay."""
        if isinstance(nanoseconds, Reg) or nanoseconds >= _RELEASE_GIL_NANOSECONDS:
            with self.emitter.when(nanoseconds >= _RELEASE_GIL_NANOSECONDS):
                self.emitter.call_void("jitgraph_release_gil", self.frame)

    def poll(self, task: Index = 0) -> None:
        """Let Ctrl-C and other signal handlers run, in `main` or in a `kernel`. It usually costs a few nanoseconds."""
        self._polls += 1
        self._stop_if(self.emitter.call(I1, "jitgraph_poll", self.frame, task))

    @contextmanager
    def kernel(self, name: str, tasks: Index = 1, chunks: int = 1) -> Iterator[Task]:
        """Like the emitter's, but its body may `poll`."""
        before = self._polls
        with self.emitter.kernel(name, tasks, chunks) as task:
            yield task
        if self._polls > before:
            self._stop_if(atomic_get(self.emitter, FRAME(self.frame).interrupted, "monotonic").differs(0))

    def _stop_if(self, interrupted: Reg) -> None:
        e = self.emitter
        with e.when(interrupted):
            e.leave(e.constant(I1, True) if e.scope is self._main else None)

    def clock(self) -> Reg:
        """Monotonic nanoseconds."""
        return self.emitter.call(I64, "jitgraph_clock")

    def _check_guards(self) -> None:
        if self.guarded:
            with self.emitter.loop(0, len(self._buffers)) as index:
                self.check_guard(index)

    def check_guard(self, buffer_index: Index) -> None:
        e = self.emitter
        if not e.has_function("guard_is_broken"):
            with e.function("guard_is_broken", [PTR], I1) as (data,):
                with e.when(data.equals(0)):
                    e.leave(e.constant(I1, False))
                zone = I8.vector(GUARD_BYTES)
                before, after = e.load(zone, data, -GUARD_BYTES), e.load(zone, data, header(e, data).guarded_size.get())
                e.leave(e.any_lane(before.differs(_GUARD_PATTERN) | after.differs(_GUARD_PATTERN)))
        data = buffer_at(e, FRAME(self.frame), buffer_index).data.get()
        self.fail_if(e.call(I1, "guard_is_broken", data), _out_of_bounds, buffer_index)


class Slot:
    """A 64-byte-aligned allocation that belongs to one call. It starts empty."""

    def __init__(self, call: Invocation, index: int) -> None:
        self._call = call
        self.index = index

    def _record(self) -> Record:
        return buffer_at(self._call.emitter, FRAME(self._call.frame), self.index)

    def data(self) -> Reg:
        return self._record().data.get()

    def reserve(self, size: Index, keep: bool = False) -> Reg:
        """The data, with room for `size` bytes. If it has to move, only `keep` preserves the contents."""
        if self._call.guarded:
            return self._reserve_guarded(size, keep)
        return self._reserve(size, keep)

    def _reserve(self, size: Index, keep: bool) -> Reg:
        call = self._call
        data = call.emitter.call(PTR, "jitgraph_reserve", call.frame, self.index, size, int(keep))
        if call.on_out_of_memory is None:
            call.unwind_if(data.equals(0))
        else:
            with call.emitter.when(data.equals(0)):
                call.emitter.call_void("PyErr_Clear")
                call._call_python(call.on_out_of_memory, call.emitter.cast("inttoptr", call.emitter.coerce(size), PTR))
        return data

    def _reserve_guarded(self, size: Index, keep: bool) -> Reg:
        e = self._call.emitter
        self._call.check_guard(self.index)
        old, valid = self.data(), e.variable(0)
        with e.when(old.differs(0)):
            valid.set(header(e, old).guarded_size.get())
        size = e.maximum(size, valid.get())
        data = self._reserve(size + GUARD_BYTES, True)
        e.fill_bytes(e.offset(data, valid.get()), _POISON, size - valid.get())
        for zone in (-GUARD_BYTES, size):
            e.fill_bytes(e.offset(data, zone), _GUARD_PATTERN, GUARD_BYTES)
        header(e, data).guarded_size.set(size)
        return data

    def swap(self, other: Slot) -> None:
        mine, theirs = self._record().data, other._record().data
        held = mine.get()
        mine.set(theirs.get())
        theirs.set(held)


class _HostCall:
    """Reads (address, *shape) of each input from a list of words, and appends the same for each result."""

    _results: dict[int, list[NDArray[Any]]] = {}  # alive until native code has copied them

    def __init__(
        self,
        function: Callable[..., Sequence[NDArray[Any]]],
        inputs: list[tuple[np.dtype[Any], int]],
        outputs: list[tuple[np.dtype[Any], int]],
    ) -> None:
        self._function = function
        self._inputs = inputs
        self._outputs = outputs
        self._word_list = ctypes.c_int64 * sum(1 + rank for _, rank in inputs + outputs)

    def __call__(self, address: int) -> None:
        words, position, arrays = self._word_list.from_address(address), 0, []
        for dtype, rank in self._inputs:
            data, *shape = words[position : position + 1 + rank]
            arrays.append(_view(data, dtype, shape).copy())  # the function may keep what it is given
            position += 1 + rank
        returned = self._function(*arrays)
        if not self._outputs:
            return
        results = [
            np.asarray(array, dtype, order="C") for array, (dtype, _) in zip(returned, self._outputs, strict=True)
        ]
        for array, (_, rank) in zip(results, self._outputs):
            words[position : position + 1 + rank] = [array.ctypes.data, *array.shape]
            position += 1 + rank
        self._results[address] = results

    @staticmethod
    def forget_results(address: int) -> None:
        del _HostCall._results[address]


def _view(address: int, dtype: np.dtype[Any], shape: Sequence[int]) -> NDArray[Any]:
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, memoryview(_ANY_MEMORY.from_address(address)))


_ANY_MEMORY = ctypes.c_char * MAX_BYTES  # ctypes never frees an array type, so one serves every size


def _out_of_bounds(buffer_index: int) -> RuntimeError:
    return RuntimeError(f"generated code wrote outside buffer {buffer_index}: this is a bug in jitgraph")
