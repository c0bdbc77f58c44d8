"""What happens around a program's `main`: checking arguments, the GIL, callbacks, and making the results.

`jitgraph_enter` is the C function of every compiled program. It reads the program's descriptor, so a program pays
no compile time for it. A function here that returns true has failed, and has set a Python exception.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import I1, I32, I64, PTR, Index, Reg
from jitgraph.codegen.runtime.blocks import header
from jitgraph.codegen.runtime.records import Layout, Record, atomic_get, atomic_set, c_int, increase, null
from jitgraph.codegen.runtime.system import system_of

# The public C struct of an ndarray, whose layout NumPy's ABI fixes.
ARRAY = Layout(references=I64, type=PTR, data=PTR, rank=I32, shape=PTR, strides=PTR, base=PTR, dtype=PTR, flags=I32)
_C_CONTIGUOUS, _OWNS_DATA, _ALIGNED, _WRITEABLE = 0x1, 0x4, 0x100, 0x400
NUMPY_FUNCTIONS = {"PyArray_NewFromDescr": 94, "PyArray_EquivTypes": 182, "PyArray_SetBaseObject": 282}

# `signature` holds, for each parameter, its dtype, its rank and its sizes (-1 for any).
DESCRIPTOR = Layout(
    main=PTR,
    parameters=I64,
    results=I64,
    buffers=I64,
    workspace=I64,  # in bytes
    signature=PTR,
    table=PTR,  # the addresses of the program's constants, dtypes and callbacks
    ndarray=PTR,
    loan=PTR,  # the type of one
    data_name=PTR,  # the attribute of a loan's holder
    conform=PTR,  # a tuple of Python functions, each of which makes a dense array of one argument or raises
    wrong_count=PTR,
    out_of_memory=PTR,
)
FRAME = Layout(
    descriptor=PTR,
    arguments=PTR,
    lent=PTR,  # a word for each argument: whether it came in a loan whose holder nothing else refers to
    buffers=PTR,
    results=PTR,
    thread_state=PTR,
    next_poll=I64,
    interrupted=I64,  # a signal handler has raised, and every task should stop
)
BUFFER = Layout(data=PTR, owner=PTR)

_POLL_NANOSECONDS = 30_000_000
_STACK_FRAME_BYTES = 2048


def emit_calls(e: Emitter) -> None:
    _emit_gil(e)
    _emit_clock(e)
    _emit_poll(e)
    _emit_callbacks(e)
    _emit_reserve(e)
    _emit_unshared(e)
    _emit_result(e)
    _emit_arguments(e)
    _emit_enter(e)


def buffer_at(e: Emitter, frame: Record, index: Index) -> Record:
    return BUFFER(e.offset(frame.buffers.get(), index * BUFFER.size))


def _return_if(e: Emitter, condition: Reg, value: bool) -> None:
    with e.when(condition):
        e.leave(e.constant(I1, value))


@contextmanager
def _holding_gil(e: Emitter, frame: Reg) -> Iterator[None]:
    was_released = FRAME(frame).thread_state.get().differs(0)
    e.call_void("take_gil", frame)
    yield
    with e.when(was_released):
        e.call_void("jitgraph_release_gil", frame)


def _emit_gil(e: Emitter) -> None:
    with e.function("jitgraph_release_gil", [PTR], exported=True) as (frame,):
        saved = FRAME(frame).thread_state
        with e.when(saved.get().equals(0)):
            saved.set(e.call(PTR, "PyEval_SaveThread"))
            with e.when(FRAME(frame).next_poll.get().equals(0)):
                FRAME(frame).next_poll.set(system_of(e).coarse_nanoseconds() + _POLL_NANOSECONDS)
    with e.function("take_gil", [PTR]) as (frame,):
        saved = FRAME(frame).thread_state
        with e.when(saved.get().differs(0)):
            e.call_void("PyEval_RestoreThread", saved.get())
            saved.set(0)


def _emit_clock(e: Emitter) -> None:
    with e.function("jitgraph_clock", [], I64, exported=True):
        e.leave(system_of(e).nanoseconds())


def _emit_poll(e: Emitter) -> None:
    """Taking the GIL can cost milliseconds beside a busy thread, so signal handlers run only now and then.

    They run in task 0, which is on the calling thread. The other tasks only learn that one has raised.
    """
    with e.function("jitgraph_poll", [PTR, I64], I1, exported=True) as (frame, task):
        interrupted = FRAME(frame).interrupted
        with e.when(task.differs(0)):
            e.leave(atomic_get(e, interrupted, "monotonic").differs(0))
        next_poll, now = FRAME(frame).next_poll, system_of(e).coarse_nanoseconds()
        due = next_poll.get()
        _return_if(e, now < due, False)
        next_poll.set(now + _POLL_NANOSECONDS)
        _return_if(e, due.equals(0), False)
        e.call_void("take_gil", frame)
        with e.when(e.call(I32, "PyErr_CheckSignals").differs(0)):
            atomic_set(e, interrupted, 1, "monotonic")
            e.leave(e.constant(I1, True))
        e.call_void("jitgraph_release_gil", frame)
        e.leave(e.constant(I1, False))


def _emit_callbacks(e: Emitter) -> None:
    with e.function("call_with_integer", [PTR, I64], PTR) as (callback, integer):
        argument = e.call(PTR, "PyLong_FromLongLong", integer)
        with e.when(argument.equals(0)):
            e.leave(argument)
        result = e.call(PTR, "PyObject_CallOneArg", callback, argument)
        e.call_void("Py_DecRef", argument)
        e.leave(result)

    with e.function("jitgraph_callback", [PTR, I64, PTR], I1, exported=True) as (frame, index, words):
        callback = e.load(PTR, DESCRIPTOR(FRAME(frame).descriptor.get()).table.get(), index)
        with _holding_gil(e, frame):
            result = e.call(PTR, "call_with_integer", callback, e.cast("ptrtoint", words, I64))
            e.call_void("Py_DecRef", result)  # unlike the macro, it accepts null
        e.leave(result.equals(0))


def _emit_reserve(e: Emitter) -> None:
    """Make a buffer hold at least `size` bytes. Returns its data, or null."""
    with e.function("jitgraph_reserve", [PTR, I64, I64, I64], PTR, exported=True) as (frame, index, size, keep):
        buffer = buffer_at(e, FRAME(frame), index)
        old, capacity = buffer.data.get(), e.variable(0)
        with e.when(old.differs(0)):
            capacity.set(header(e, old).capacity.get())
            with e.when(e.compare("ule", size, capacity.get())):
                e.leave(old)
        # Doubling keeps the copying of a buffer that grows in a loop linear.
        grown = e.intrinsic("umax", size, 2 * keep * capacity.get())
        new = e.call(PTR, "allocate", grown)
        with e.when(new.equals(0)):
            e.call_void("take_gil", frame)
            e.call(PTR, "call_with_integer", DESCRIPTOR(FRAME(frame).descriptor.get()).out_of_memory.get(), size)
            e.leave(new)
        with e.when(old.differs(0)):
            e.copy_bytes(new, old, keep * capacity.get())
            e.call_void("release", old)
        buffer.data.set(new)
        e.leave(new)


def _emit_unshared(e: Emitter) -> None:
    """Whether an argument was lent, and its memory can be reached only through the loan's holder."""
    with e.function("jitgraph_unshared", [PTR, I64], I1, exported=True) as (frame, index):
        _return_if(e, e.load(I64, FRAME(frame).lent.get(), index).equals(0), False)
        array = ARRAY(e.load(PTR, FRAME(frame).arguments.get(), index))
        flags, base = array.flags.get(), array.base.get()
        owners = 2  # the holder, and this call since `borrow`
        _return_if(e, (array.references.get() > owners) | (flags & _WRITEABLE).equals(0), False)
        # Moving a misaligned array once makes every later call faster.
        _return_if(e, (e.cast("ptrtoint", array.data.get(), I64) & 63).differs(0), False)
        with e.when(base.equals(0)):
            e.leave((flags & _OWNS_DATA).differs(0))
        _return_if(e, e.call(I32, "PyCapsule_IsValid", base, _capsule_name(e)).equals(0), False)
        e.leave(ARRAY(base).references.get().equals(1))


def _capsule_name(e: Emitter) -> Reg:
    return e.table(I64, [int.from_bytes(b"jitgraph", sys.byteorder), 0])


def _lies_within(e: Emitter, pointer: Reg, start: Reg, size: Reg) -> Reg:
    return e.compare("ult", e.cast("ptrtoint", pointer, I64) - e.cast("ptrtoint", start, I64), size)


def _element_count(e: Emitter, shape: Reg, rank: Reg) -> Reg:
    count = e.variable(1)
    with e.loop(0, rank) as axis:
        count.set(count.get() * e.load(I64, shape, axis))
    return count.get()


def _emit_result(e: Emitter) -> None:
    with e.function("destroy_capsule", [PTR]) as (capsule,):
        e.call_void("release", e.call(PTR, "PyCapsule_GetPointer", capsule, _capsule_name(e)))

    # `spec` holds the dtype's place in the table, the item size, the buffer, the argument, the rank and the sizes.
    with e.function("make_array", [PTR, PTR, PTR], PTR) as (frame_pointer, data, spec):
        frame = FRAME(frame_pointer)
        descriptor = DESCRIPTOR(frame.descriptor.get())
        dtype_index, itemsize, buffer_index, argument_index, rank = (e.load(I64, spec, field) for field in range(5))
        dtype, shape = e.load(PTR, descriptor.table.get(), dtype_index), e.offset(spec, 5, I64)
        base = e.variable(null(e))
        with e.when(buffer_index >= 0):
            buffer = buffer_at(e, frame, buffer_index)
            block = buffer.data.get()
            with e.when(block.differs(0)), e.when(_lies_within(e, data, block, header(e, block).capacity.get())):
                with e.when(buffer.owner.get().equals(0)):
                    owner = e.call(PTR, "PyCapsule_New", block, _capsule_name(e), e.address_of("destroy_capsule"))
                    with e.when(owner.equals(0)):
                        e.leave(owner)
                    buffer.owner.set(owner)
                base.set(buffer.owner.get())
        flags = e.variable(c_int(e, _WRITEABLE))
        with e.when(argument_index >= 0):
            argument = ARRAY(e.load(PTR, frame.arguments.get(), argument_index))
            start, its_rank = argument.data.get(), e.cast("sext", argument.rank.get(), I64)
            with e.when(data.equals(start) & rank.equals(its_rank) & dtype.equals(argument.dtype.get())):
                with e.when(e.call(I32, "memcmp", shape, argument.shape.get(), 8 * rank).equals(0)):
                    e.call_void("Py_IncRef", argument.pointer)
                    e.leave(argument.pointer)
            with e.when(_lies_within(e, data, start, itemsize * _element_count(e, argument.shape.get(), its_rank))):
                base.set(argument.pointer)
                flags.set(argument.flags.get() & _WRITEABLE)
        is_view = base.get().differs(0)
        e.call_void("Py_IncRef", dtype)
        memory = e.select(is_view, data, null(e)), e.select(is_view, flags.get(), 0)
        layout = e.cast("trunc", rank, I32), shape, null(e)
        array = e.call(PTR, "PyArray_NewFromDescr", descriptor.ndarray.get(), dtype, *layout, *memory, null(e))
        with e.when(array.differs(0)):
            view, copy = e.branch(is_view)
            with view:
                e.call_void("Py_IncRef", base.get())
                e.call(I32, "PyArray_SetBaseObject", array, base.get())
            with copy:
                e.copy_bytes(ARRAY(array).data.get(), data, itemsize * _element_count(e, shape, rank))
        e.leave(array)

    with e.function("jitgraph_result", [PTR, I64, PTR, PTR], I1, exported=True) as (frame_pointer, index, data, spec):
        frame = FRAME(frame_pointer)
        with e.when(index.equals(0)):
            e.call_void("take_gil", frame_pointer)
            frame.results.set(e.call(PTR, "PyTuple_New", DESCRIPTOR(frame.descriptor.get()).results.get()))
            _return_if(e, frame.results.get().equals(0), True)
        array = e.call(PTR, "make_array", frame_pointer, data, spec)
        _return_if(e, array.equals(0), True)
        e.leave(e.call(I32, "PyTuple_SetItem", frame.results.get(), index, array).differs(0))


def _emit_arguments(e: Emitter) -> None:
    with e.function("conforms", [PTR, PTR, PTR], I1) as (pointer, ndarray, spec):
        array = ARRAY(pointer)
        _return_if(e, array.type.get().differs(ndarray), False)
        dtype, rank, dense = e.load(PTR, spec), e.load(I64, spec, 1), _C_CONTIGUOUS | _ALIGNED
        _return_if(e, e.cast("sext", array.rank.get(), I64).differs(rank), False)
        _return_if(e, (array.flags.get() & dense).differs(dense), False)
        with e.when(array.dtype.get().differs(dtype)):
            _return_if(e, ~e.call(I1, "PyArray_EquivTypes", array.dtype.get(), dtype), False)
        with e.loop(0, rank) as axis:
            size = e.load(I64, spec, axis + 2)
            _return_if(e, (size >= 0) & size.differs(e.load(I64, array.shape.get(), axis)), False)
        e.leave(e.constant(I1, True))

    # These two give a new reference, or null.
    with e.function("borrow", [PTR, I64, PTR], PTR) as (frame_pointer, index, loan):
        frame = FRAME(frame_pointer)
        holder, known = (e.call(PTR, "PyTuple_GetItem", loan, position) for position in (0, 1))
        with e.when(known.equals(0)):
            e.leave(known)
        is_alone = ARRAY(holder).references.get() <= e.call(I64, "PyLong_AsLongLong", known) + 1  # and the loan's
        e.store(e.cast("zext", is_alone, I64), frame.lent.get(), index)
        e.leave(e.call(PTR, "PyObject_GetAttr", holder, DESCRIPTOR(frame.descriptor.get()).data_name.get()))

    with e.function("convert", [PTR, I64, PTR, PTR], PTR) as (frame_pointer, index, given, spec):
        descriptor = DESCRIPTOR(FRAME(frame_pointer).descriptor.get())
        argument = e.variable(given)
        is_loan, is_other = e.branch(ARRAY(given).type.get().equals(descriptor.loan.get()))
        with is_loan:
            argument.set(lent := e.call(PTR, "borrow", frame_pointer, index, given))
            with e.when(lent.equals(0)):
                e.leave(lent)
            with e.when(e.call(I1, "conforms", lent, descriptor.ndarray.get(), spec)):
                e.leave(lent)
        with is_other:
            e.call_void("Py_IncRef", given)
        conform = e.call(PTR, "PyTuple_GetItem", descriptor.conform.get(), index)
        copy = e.call(PTR, "PyObject_CallOneArg", conform, argument.get())
        e.call_void("Py_DecRef", argument.get())
        e.leave(copy)


def _emit_enter(e: Emitter) -> None:
    with e.function("jitgraph_enter", [PTR, PTR, I64], PTR, exported=True) as (holder, given, count):
        descriptor = DESCRIPTOR(ARRAY(e.call(PTR, "PyTuple_GetItem", holder, 0)).data.get())
        with e.when(count.differs(descriptor.parameters.get())):
            e.leave(e.call(PTR, "call_with_integer", descriptor.wrong_count.get(), count))
        buffer_count, workspace = descriptor.buffers.get(), descriptor.workspace.get()
        size = FRAME.size + BUFFER.size * buffer_count + 16 * count
        memory, is_large = e.variable(e.temporary(_STACK_FRAME_BYTES)), workspace + size > _STACK_FRAME_BYTES
        with e.when(is_large):
            memory.set(e.call(PTR, "allocate", workspace + size))
            with e.when(memory.get().equals(0)):
                e.leave(e.call(PTR, "call_with_integer", descriptor.out_of_memory.get(), workspace + size))
        frame = FRAME(e.offset(memory.get(), workspace))
        e.fill_bytes(frame.pointer, 0, size)
        arguments = e.offset(frame.pointer, FRAME.size)
        frame.descriptor.set(descriptor.pointer)
        frame.arguments.set(arguments)
        frame.lent.set(e.offset(arguments, count, PTR))
        frame.buffers.set(e.offset(arguments, 2 * count, PTR))

        failed, ready, spec = e.variable(True, I1), e.variable(0), e.variable(descriptor.signature.get())
        with e.forever() as leave_if:
            index = ready.get()
            with e.when(index.equals(count)):
                failed.set(e.call(I1, descriptor.main.get(), frame.pointer, memory.get()))
            leave_if(index.equals(count))
            argument = e.variable(e.load(PTR, given, index))
            with e.when(~e.call(I1, "conforms", argument.get(), descriptor.ndarray.get(), spec.get())):
                argument.set(e.call(PTR, "convert", frame.pointer, index, argument.get(), spec.get()))
            leave_if(argument.get().equals(0))
            e.store(argument.get(), arguments, index)
            spec.set(e.offset(spec.get(), e.load(I64, spec.get(), 1) + 2, I64))
            increase(ready, 1)

        e.call_void("take_gil", frame.pointer)
        with e.loop(0, ready.get()) as position:
            used = e.load(PTR, arguments, position)
            with e.when(used.differs(e.load(PTR, given, position))):
                e.call_void("Py_DecRef", used)
        with e.loop(0, buffer_count) as position:
            buffer = buffer_at(e, frame, buffer_count - 1 - position)  # in reverse, so the next call gets the same
            returned, private = e.branch(buffer.owner.get().differs(0))
            with returned:
                e.call_void("Py_DecRef", buffer.owner.get())
            with private, e.when(buffer.data.get().differs(0)):
                e.call_void("release", buffer.data.get())
        results = frame.results.get()
        with e.when(is_large):
            e.call_void("release", memory.get())
        with e.when(failed.get()):
            e.call_void("Py_DecRef", results)
            e.leave(null(e))
        with e.when(results.equals(0)):
            e.leave(e.call(PTR, "PyTuple_New", 0))
        e.leave(results)
