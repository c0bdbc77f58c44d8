"""An allocator for the arrays that eager ops make, which keeps the memory of freed ones for the next.

glibc hands freed memory back to the system at once, so each step of an eager loop would fault all its pages in again,
which can cost more than the arithmetic. NumPy keeps its choice of allocator in a context variable, so no other array
is affected.
"""

from __future__ import annotations

import ctypes
import functools

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.link import THOROUGH, Library
from jitgraph.codegen.llvm.registers import I64, PTR, Reg
from jitgraph.codegen.runtime import numpy_api
from jitgraph.codegen.runtime.blocks import emit_blocks
from jitgraph.codegen.runtime.records import Layout, null
from jitgraph.codegen.system import process
from jitgraph.codegen.target import target_for

# In bytes. Arrays of other sizes are left to NumPy's own allocator.
_SMALLEST, _LARGEST = 8 << 10, 32 << 20
_MOST_IDLE = 256 << 20

# Each array's size is in the word before it, since NumPy does not promise to pass the right one to `free`.
_PREFIX_BYTES = 16

# NumPy's PyDataMem_Handler is a name, a version and this.
_ALLOCATOR = Layout(context=PTR, malloc=PTR, calloc=PTR, realloc=PTR, free=PTR)
_VERSION_AT, _ALLOCATOR_AT = 127, 128
_SET_HANDLER, _DEFAULT_HANDLER = 304, 306  # in NumPy's C API
_FUNCTIONS = ("malloc", "calloc", "realloc", "free")


def use_in_this_context() -> None:
    with process.compiling:
        ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(numpy_api(_SET_HANDLER))(_handler())


@functools.cache
def _handler() -> object:
    """The capsule that NumPy takes. All that it points to lies in the library, since arrays may outlive this module."""
    e = Emitter(target_for("host", 1))
    _emit_allocator(e)
    exports = [f"jitgraph_{name}" for name in (*_FUNCTIONS, "handler", "capsule_name", "mend_heap")]
    library = Library({e.text(): THOROUGH}, e.target, exports, {})
    library.keep_forever()
    process.around_fork(after_in_child=ctypes.PYFUNCTYPE(None)(library.address("jitgraph_mend_heap")))

    pointer, (handler, name) = ctypes.c_void_p, map(library.address, ("jitgraph_handler", "jitgraph_capsule_name"))
    ctypes.memmove(name, b"mem_handler", len("mem_handler"))
    get_pointer = ctypes.PYFUNCTYPE(pointer, pointer, pointer)(("PyCapsule_GetPointer", ctypes.pythonapi))
    default = get_pointer(pointer.from_address(numpy_api(_DEFAULT_HANDLER)), name) + _ALLOCATOR_AT
    words = (ctypes.c_int64 * 5)(default, *(library.address(f"jitgraph_{function}") for function in _FUNCTIONS))
    content = b"jitgraph".ljust(_VERSION_AT, b"\0") + b"\1" + bytes(words)
    ctypes.memmove(handler, content, len(content))
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, pointer, pointer)(("PyCapsule_New", ctypes.pythonapi))
    return new_capsule(handler, name, None)


def _emit_allocator(e: Emitter) -> None:
    """Each function's first argument, its context, is NumPy's own allocator."""
    e.state("jitgraph_handler", _ALLOCATOR_AT + _ALLOCATOR.size)
    e.state("jitgraph_capsule_name", 16)
    emit_blocks(e)

    def is_ours(size: Reg) -> Reg:
        return (size >= _SMALLEST) & (size <= _LARGEST)

    def give(block: Reg, prefix: int, size: Reg) -> None:
        with e.when(block.equals(0)):
            e.leave(null(e))
        e.store(size, data := e.offset(block, prefix), -1)
        e.leave(data)

    with e.function("jitgraph_malloc", [PTR, I64], PTR, exported=True) as (context, size):
        with e.when(is_ours(size)):
            give(e.call(PTR, "allocate", size), 0, size)  # a block has spare bytes before it
        default = _ALLOCATOR(context)
        give(e.call(PTR, default.malloc.get(), default.context.get(), size + _PREFIX_BYTES), _PREFIX_BYTES, size)

    with e.function("jitgraph_calloc", [PTR, I64, I64], PTR, exported=True) as (context, count, itemsize):
        with e.when(is_ours(size := count * itemsize)):
            with e.when((data := e.call(PTR, "jitgraph_malloc", context, size)).differs(0)):
                e.fill_bytes(data, 0, size)
            e.leave(data)
        default = _ALLOCATOR(context)
        give(e.call(PTR, default.calloc.get(), default.context.get(), size + _PREFIX_BYTES, 1), _PREFIX_BYTES, size)

    with e.function("jitgraph_free", [PTR, PTR, I64], exported=True) as (context, data, _), e.when(data.differs(0)):
        default, size = _ALLOCATOR(context), e.load(I64, data, -1)
        ours, theirs = e.branch(is_ours(size))
        with ours:
            e.call_void("release_up_to", data, _MOST_IDLE)
        with theirs:
            e.call_void(default.free.get(), default.context.get(), e.offset(data, -_PREFIX_BYTES), size + _PREFIX_BYTES)

    with e.function("jitgraph_realloc", [PTR, PTR, I64], PTR, exported=True) as (context, old, size):
        new = e.call(PTR, "jitgraph_malloc", context, size)
        with e.when(new.differs(0) & old.differs(0)):
            e.copy_bytes(new, old, e.minimum(size, e.load(I64, old, -1)))
            e.call_void("jitgraph_free", context, old, 0)
        e.leave(new)
