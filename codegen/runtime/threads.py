"""The thread pool. Task i of a kernel goes to worker i's mailbox, and the caller runs task 0.

The caller takes back any task that has not started by the time it is free, so a worker that is asleep, descheduled
or could not be created delays nothing. Results depend on how work is split into tasks, never on who runs them.

Ordering, for CPUs that reorder memory accesses: a mailbox's other fields, and all that a kernel reads and writes,
belong to whoever last changed its `state`. Handing over is a release store, and taking over an acquire. The pool's own
fields go with `busy` in the same way. Only the two CPU numbers are read out of turn, and they are hints. The counters
from which tasks claim chunks need no ordering of their own: they are cleared before the handover, and guard no data.
"""

from __future__ import annotations

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.instructions import Variable
from jitgraph.codegen.llvm.registers import I32, I64, PTR, Index, Reg
from jitgraph.codegen.runtime.records import Layout, Record, atomic_get, atomic_set, increase, null, try_change
from jitgraph.codegen.runtime.system import MONITOR_BYTES, system_of
from jitgraph.codegen.target import MAX_THREADS

_IDLE, _POSTED, _RUNNING, _QUIT = range(4)

_POOL = Layout(busy=I64, workers=I64)
# What a worker needs to start comes in as few cache lines as possible: the captures follow these fields.
_MAILBOX = Layout(state=I64, kernel=PTR, tasks=I64, caller_cpu=I32, worker_cpu=I32)
_CAPTURE_BYTES = 512 - _MAILBOX.size
_SLEEPER = Layout(asleep=I64, thread=PTR, index=I64)
_SLEEPER_AT, _MONITOR_AT = 512, 640
_WORKER_BYTES = _MONITOR_AT + MONITOR_BYTES
_STATE_BYTES = MAX_THREADS * _WORKER_BYTES

# A worker stays awake for a millisecond or two, which bridges the Python between the steps of a training loop.
# Yielding may give the core away for milliseconds, so it waits for a delay that no ordinary kernel causes.
_PAUSES_PER_LOOK = 1 << 8
_PAUSES_PER_YIELD = 1 << 14
_PAUSES_BEFORE_SLEEP = 3 * _PAUSES_PER_YIELD
_NANOSECONDS_PER_MOVE = 20_000_000  # if the system keeps putting a worker back, the other CPUs are busy


def emit_thread_pool(e: Emitter) -> None:
    state = e.state("jitgraph_pool", _STATE_BYTES)  # the pool's own fields take the place of worker 0
    _emit_worker(e)
    _emit_post(e)
    _emit_start(e, state)
    _emit_parallel(e, state)
    _emit_stop(e, state)


def _sleeper(e: Emitter, worker: Reg) -> Record:
    return _SLEEPER(e.offset(worker, _SLEEPER_AT))


def _worker(e: Emitter, state: Reg, index: Index) -> Reg:
    return e.offset(state, index * _WORKER_BYTES)


def _note_cpu(e: Emitter, field: Variable) -> None:
    atomic_set(e, field, system_of(e).current_cpu(), "monotonic")


def _relax(e: Emitter, pauses: Reg, partner_cpu: Variable) -> None:
    """Wait a moment. Give up the core soon if the awaited thread needs this very one, and otherwise rarely."""
    # ARM's `yield` takes no time on most cores. An instruction barrier takes about as long as x86's `pause`.
    e.statement("call void @llvm.x86.sse2.pause()" if e.target.is_x86 else "call void @llvm.aarch64.isb(i32 15)")
    with e.when((pauses & _PAUSES_PER_LOOK - 1).equals(0)):
        cpu = system_of(e).current_cpu()
        is_shared = (cpu >= 0) & cpu.equals(atomic_get(e, partner_cpu, "monotonic"))
        with e.when(is_shared | (pauses & _PAUSES_PER_YIELD - 1).equals(0)):
            system_of(e).yield_cpu()


def _keep_apart(e: Emitter, caller_cpu: Variable, next_move: Variable) -> None:
    """Linux may wake a worker on the caller's CPU, and leave both there for seconds while other CPUs are idle."""
    system = system_of(e)
    cpu = system.current_cpu()
    with e.when((cpu >= 0) & cpu.equals(atomic_get(e, caller_cpu, "monotonic"))):
        with e.when((now := system.coarse_nanoseconds()) >= next_move.get()):
            next_move.set(now + _NANOSECONDS_PER_MOVE)
            system.leave_cpu(cpu)


def _emit_worker(e: Emitter) -> None:
    with e.function("work", [PTR], PTR) as (worker,):
        mailbox, sleeper = _MAILBOX(worker), _sleeper(e, worker)
        system, monitor = system_of(e), e.offset(worker, _MONITOR_AT)
        index, pauses, next_move = sleeper.index.get(), e.variable(0), e.variable(0)
        with e.forever() as leave_if:
            with e.when((pauses.get() & _PAUSES_PER_LOOK - 1).equals(0)):
                _keep_apart(e, mailbox.caller_cpu, next_move)
            state = atomic_get(e, mailbox.state)
            leave_if(state.equals(_QUIT))
            posted, idle = e.branch(state.equals(_POSTED))
            with posted:
                pauses.set(0)
                with e.when(try_change(e, mailbox.state, _POSTED, _RUNNING)):
                    _note_cpu(e, mailbox.worker_cpu)
                    e.call_void(mailbox.kernel.get(), e.offset(worker, _MAILBOX.size), index, mailbox.tasks.get())
                    atomic_set(e, mailbox.state, _IDLE)
            with idle:
                increase(pauses, 1)
                _relax(e, pauses.get(), mailbox.caller_cpu)
            with e.when(pauses.get() > _PAUSES_BEFORE_SLEEP):
                pauses.set(0)
                system.lock(monitor)
                # Announce, then look; the caller posts, then looks. One of the two sees the other.
                atomic_set(e, sleeper.asleep, 1, "seq_cst")
                with e.when(atomic_get(e, mailbox.state, "seq_cst").equals(_IDLE)):
                    system.wait(monitor)
                atomic_set(e, sleeper.asleep, 0)
                system.unlock(monitor)
        e.leave(null(e))


def _emit_post(e: Emitter) -> None:
    with e.function("post", [PTR, I64]) as (worker, message):
        atomic_set(e, _MAILBOX(worker).state, message, "seq_cst")
        asleep = _sleeper(e, worker).asleep
        with e.when(atomic_get(e, asleep, "seq_cst").differs(0)):
            system, monitor = system_of(e), e.offset(worker, _MONITOR_AT)
            system.lock(monitor)
            atomic_set(e, asleep, 0)  # one signal is enough, however many kernels pass before it arrives
            system.unlock(monitor)
            system.notify(monitor)


def _emit_start(e: Emitter, state: Reg) -> None:
    with e.function("start_workers", [I64]) as (tasks,):
        pool = _POOL(state)
        with e.loop(pool.workers.get() + 1, tasks) as index:
            worker = _worker(e, state, index)
            sleeper = _sleeper(e, worker)
            e.fill_bytes(worker, 0, _WORKER_BYTES)
            sleeper.index.set(index)
            _note_cpu(e, _MAILBOX(worker).caller_cpu)
            system_of(e).init_monitor(e.offset(worker, _MONITOR_AT))
            sleeper.thread.set(system_of(e).start_thread(e.address_of("work"), worker))
            pool.workers.set(index)


def _emit_parallel(e: Emitter, state: Reg) -> None:
    with e.function("jitgraph_parallel", [PTR, PTR, I64, I64], exported=True) as (kernel, captures, size, tasks):
        pool = _POOL(state)
        with e.when((tasks > 1) & (tasks <= MAX_THREADS)), e.when(try_change(e, pool.busy, 0, 1)):
            with e.when(pool.workers.get() + 1 < tasks):
                e.call_void("start_workers", tasks)
            with e.loop(1, tasks) as index:
                worker = _worker(e, state, index)
                mailbox, payload = _MAILBOX(worker), e.offset(worker, _MAILBOX.size)
                fits, too_large = e.branch(size <= _CAPTURE_BYTES)
                with fits:
                    e.copy_bytes(payload, captures, size)
                    mailbox.kernel.set(kernel)
                with too_large:
                    e.store(kernel, payload)
                    e.store(captures, payload, 1)
                    mailbox.kernel.set(e.address_of("forward"))
                mailbox.tasks.set(tasks)
                _note_cpu(e, mailbox.caller_cpu)
                e.call_void("post", worker, _POSTED)
            e.call_void(kernel, captures, 0, tasks)
            with e.loop(1, tasks) as index:
                mailbox = _MAILBOX(_worker(e, state, index))
                progress, pauses = mailbox.state, e.variable(0)
                with e.forever() as leave_if:
                    now = atomic_get(e, progress)
                    leave_if(now.equals(_IDLE))
                    with e.when(now.equals(_POSTED)), e.when(try_change(e, progress, _POSTED, _IDLE)):
                        e.call_void(kernel, captures, index, tasks)
                    increase(pauses, 1)
                    _relax(e, pauses.get(), mailbox.worker_cpu)
            atomic_set(e, pool.busy, 0)
            e.leave()
        with e.loop(0, tasks) as index:  # one task, or another caller has the pool
            e.call_void(kernel, captures, index, tasks)

    with e.function("forward", [PTR, I64, I64]) as (payload, index, tasks):
        e.call_void(e.load(PTR, payload), e.load(PTR, payload, 1), index, tasks)


def _emit_stop(e: Emitter, state: Reg) -> None:
    """Workers end before a fork, unless they are in use, and start again when next needed."""
    with e.function("jitgraph_stop_workers", [], exported=True):
        pool = _POOL(state)
        with e.when(try_change(e, pool.busy, 0, 1)):
            with e.loop(1, pool.workers.get() + 1) as index:
                worker = _worker(e, state, index)
                thread = _sleeper(e, worker).thread.get()
                with e.when(thread.differs(0)):
                    e.call_void("post", worker, _QUIT)
                    system_of(e).join_thread(thread)
            pool.workers.set(0)
            atomic_set(e, pool.busy, 0)

    with e.function("jitgraph_forget_workers", [], exported=True):
        e.fill_bytes(state, 0, _POOL.size)
