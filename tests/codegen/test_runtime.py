"""The entry point, its memory, and the thread pool, driven by small hand-built programs."""

import gc
import os
import subprocess
import sys
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from jitgraph.codegen.llvm import link
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import F32, I64
from jitgraph.codegen.loans import loan_source
from jitgraph.codegen.runtime import runtime, runtime_text
from jitgraph.codegen.runtime.entry import Parameter, entry_point
from jitgraph.codegen.runtime.prefetch import cache_lines
from jitgraph.codegen.runtime.system import system_of
from jitgraph.codegen.target import current_target, target_for

FLOAT, INT = np.dtype("float32"), np.dtype("int64")
VECTOR, NUMBER = Parameter(FLOAT, [None]), Parameter(INT, [])


def build(body, *parameters):
    e = Emitter(current_target())
    with entry_point(e, parameters) as call:
        body(e, call)
    return call.link().function


def doubling(tasks=1, donate=False):
    def body(e, call):
        size, source, buffer = call.size(0, 0), call.data(0), call.buffer()
        out = call.donated(0, buffer) if donate else buffer.reserve(call.nbytes(FLOAT, [size]))
        call.release_gil(10**9)
        with e.kernel("double", tasks) as task:
            for i, mask in e.vectors(*task.share(size, 8), 8):
                e.store(e.load(F32.vector(8), source, i, mask) * 2.0, out, i, mask)
        call.result(out, FLOAT, [size], buffer, argument=0)

    return build(body, VECTOR)


def live_bytes():
    gc.collect()
    return runtime().heap_usage().live_bytes


def run_script(source, **environment):
    """Run in a new process that can use this file's helpers, and return what it prints."""
    prelude = f"import runpy; globals().update(runpy.run_path({__file__!r}))\n"
    command = [sys.executable, "-W", "error", "-c", prelude + textwrap.dedent(source)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | environment)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("tasks", [1, 2, 5])
def test_every_size_and_stride(tasks):
    double = doubling(tasks)
    for size in range(70):
        x = np.arange(2 * size, dtype=FLOAT)
        for view in (x[:size], x[::-2], np.broadcast_to(np.float32(3), size)):
            (y,) = double(view)
            np.testing.assert_array_equal(y, view * 2)
            assert y.ctypes.data % 64 == 0


def test_bad_arguments_are_named():
    function = build(lambda e, call: None, Parameter(FLOAT, [2, None]), NUMBER)
    good = np.zeros((2, 5), FLOAT)
    assert function(good, np.int64(1)) == () == function(good, np.array(1, np.longlong))
    for arguments, error, message in [
        ((good,), TypeError, "takes 2 arrays, got 1"),
        ((good, 1), TypeError, "argument 1 must be an array"),
        ((good.astype("float64"), np.int64(1)), TypeError, r"argument 0 must be float32\[2, None\], got float64"),
        ((good.astype(">f4"), np.int64(1)), TypeError, "argument 0"),
        ((good.T, np.int64(1)), ValueError, r"got float32\[5, 2\]"),
        ((good[0], np.int64(1)), ValueError, "argument 0"),
    ]:
        with pytest.raises(error, match=message):
            function(*arguments)


def test_results_survive_later_calls_and_their_program():
    double, x = doubling(), np.ones(1000, FLOAT)
    results = [double(x * scale)[0][10:] for scale in range(5)]
    del double
    doubling()(x)
    assert [set(result) for result in results] == [{2 * scale} for scale in range(5)]


def test_memory_and_references_stay_flat():
    double, x = doubling(), np.ones(2000, FLOAT)
    address, before = double(x)[0].ctypes.data, (live_bytes(), sys.getrefcount(x), sys.getrefcount(FLOAT))
    blocks = sys.getallocatedblocks()
    for _ in range(20_000):
        double(x[::2]), double(x)
    assert (live_bytes(), sys.getrefcount(x), sys.getrefcount(FLOAT)) == before
    assert sys.getallocatedblocks() - blocks < 100
    assert double(x)[0].ctypes.data == address


def test_many_sizes_do_not_pile_up_idle_memory():
    script = """
        reserve = build(lambda e, call: call.buffer().reserve(e.load(I64, call.data(0))), NUMBER)
        for size in np.geomspace(1 << 20, 64 << 20, 200).astype(INT):
            reserve(size)
        print(runtime().heap_usage().idle_bytes >> 20)
    """
    assert int(run_script(script)) <= 3 * 64 + 32


def test_results_can_be_arguments_constants_and_shared_views():
    def body(e, call):
        data, buffer = call.data(0), call.buffer()
        block = buffer.reserve(16)
        e.copy_bytes(block, data, 16)
        call.result(data, FLOAT, [4], argument=0)
        call.result(e.offset(data, 2, F32), FLOAT, [1, 2], argument=0)
        call.result(call.constant(np.arange(6, dtype=FLOAT)[::2]), FLOAT, [3])
        call.result(block, FLOAT, [2, 2], buffer)
        call.result(e.offset(block, 3, F32), FLOAT, [], buffer)

    x = np.arange(4, dtype=FLOAT)
    same, *others = build(body, VECTOR)(x)
    assert same is x
    assert [result.tolist() for result in others] == [[[2, 3]], [0, 2, 4], [[0, 1], [2, 3]], 3]


def test_donation_writes_in_place_only_when_nothing_else_can_see():
    double = doubling(donate=True)
    tensor = SimpleNamespace(value=SimpleNamespace(data=doubling()(np.ones(100, FLOAT))[0]))

    def step():
        """Whether it worked in place."""
        address, first = tensor.value.data.ctypes.data, float(tensor.value.data[0])
        tensor.value = SimpleNamespace(data=double(eval(loan_source("tensor.value", 1), {"tensor": tensor}))[0])
        assert tensor.value.data[0] == 2 * first
        return tensor.value.data.ctypes.data == address

    assert step()
    for make_alias in (lambda x: x, lambda x: x.data, lambda x: x.data[5:], lambda x: memoryview(x.data)):
        alias = make_alias(tensor.value)
        assert not step()
        del alias
        assert step()
    whole = tensor.value.data
    tensor.value.data = whole[:16]
    assert not step()
    tensor.value.data = tensor.value.data[::2]
    assert not step()


def test_a_variable_that_holds_a_loan_counts_once_however_the_interpreter_loads_it():
    scope = {"double": doubling(donate=True)}
    exec(f"def step(tensor):\n value = tensor.value\n return double({loan_source('value', 1)})[0]", scope)
    for is_held_elsewhere in (False, True):
        tensor = SimpleNamespace(value=SimpleNamespace(data=doubling()(np.ones(100, FLOAT))[0]))
        tape = [tensor.value] * is_held_elsewhere
        assert np.shares_memory(scope["step"](tensor), tensor.value.data) == (not tape)


def test_an_array_that_is_not_lent_is_never_written():
    double, source = doubling(donate=True), doubling()
    arrays = [source(np.ones(100, FLOAT))[0]]
    assert double(*arrays)[0][0] == 2 * arrays[0][0] == double(arrays[0])[0][0]


def test_a_fault_raises_with_its_numbers_and_frees_everything():
    def body(e, call):
        call.buffer().reserve(1 << 16)
        call.release_gil(10**9)
        first = e.load(F32, call.data(0))
        call.fail_if(first < 0.0, lambda *numbers: IndexError(*numbers), first, call.size(0, 0), -7)

    function, before = build(body, VECTOR), live_bytes()
    with pytest.raises(IndexError) as caught:
        function(np.full(3, -1.5, FLOAT))
    assert caught.value.args == (-1.5, 3, -7)
    assert function(np.ones(3, FLOAT)) == ()
    assert live_bytes() == before


@pytest.mark.parametrize("size", [1 << 22, 1 << 32, 1 << 62, -1])
def test_a_failed_allocation_is_a_memory_error(size):
    def body(e, call):
        call.buffer().reserve(1 << 16)
        call.release_gil(10**9)
        side = e.load(I64, call.data(0))
        call.buffer().reserve(call.nbytes(FLOAT, [side, 16, side]))

    function, before = build(body, NUMBER), live_bytes()
    with pytest.raises(MemoryError, match="cannot allocate"):
        function(np.int64(size))
    assert function(np.int64(3)) == ()
    assert live_bytes() == before


@pytest.mark.parametrize("guard", ["0", "1"])
def test_a_growing_buffer_keeps_its_contents(guard, monkeypatch):
    def body(e, call):
        buffer, spare = call.buffer(), call.buffer()
        with e.loop(0, 5000) as i:
            e.store(i, buffer.reserve(8 * (i + 1), keep=True), i)
        buffer.swap(spare)
        call.result(spare.data(), INT, [5000], spare)

    monkeypatch.setenv("JITGRAPH_GUARD", guard)
    np.testing.assert_array_equal(build(body)()[0], np.arange(5000))


@pytest.mark.parametrize("index", [-1, 10, 25])
def test_guard_zones_catch_a_stray_write(index, monkeypatch):
    def body(e, call):
        buffer = call.buffer()
        data = buffer.reserve(40)
        e.store(e.constant(F32, 1), data, e.load(I64, call.data(0)))
        call.result(data, FLOAT, [10], buffer)

    monkeypatch.setenv("JITGRAPH_GUARD", "1")
    function = build(body, NUMBER)
    np.testing.assert_array_equal(function(np.int64(9))[0], [np.nan] * 9 + [1])
    with pytest.raises(RuntimeError, match="wrote outside"):
        function(np.int64(index))


def test_host_callbacks_may_size_their_results_reenter_and_raise():
    def positives(x):
        if np.isnan(x).any():
            raise ArithmeticError("from the host")
        return [np.append(x[x > 0], function(x[1:])[0]) if len(x) else x]

    def body(e, call):
        buffer = call.buffer()
        call.release_gil(10**9)
        (shape,) = call.host(positives, [(call.data(0), FLOAT, [call.size(0, 0)])], [(buffer, FLOAT, 1)])
        call.result(buffer.data(), FLOAT, shape, buffer)

    function = build(body, VECTOR)
    assert function(np.array([1, -2, 3], FLOAT))[0].tolist() == [1, 3, 3, 3]
    with pytest.raises(ArithmeticError, match="from the host"):
        function(np.array([np.nan], FLOAT))


def test_a_kernel_may_capture_more_than_a_mailbox_holds():
    def body(e, call):
        buffer = call.buffer()
        out, values = buffer.reserve(24), [call.size(0, 0) + index for index in range(100)]
        with e.kernel("total", 3) as task:
            e.store(sum(values) + task.index, out, task.index)
        call.result(out, INT, [3], buffer)

    function = build(body, VECTOR)
    for size in range(200):
        assert function(np.zeros(size, FLOAT))[0].tolist() == [100 * size + 4950 + task for task in range(3)]


def test_a_long_main_is_linked_with_its_kernels():
    def body(e, call):
        for number in range(100):
            buffer = call.buffer()
            out, value = buffer.reserve(16), e.coerce(number) + call.size(0, 0)
            with e.kernel("fill", 1 + number % 2) as task, e.loop(*task.share(2)) as index:
                e.store(value, out, index)
            call.result(out, INT, [2], buffer)

    assert [y.tolist() for y in build(body, VECTOR)(np.ones(3, FLOAT))] == [[n + 3] * 2 for n in range(100)]


def test_concurrent_callers_get_their_own_results():
    double = doubling(3)

    def is_right(value):
        x = np.full(5000 + value, value, FLOAT)
        return all((double(x)[0] == 2 * value).all() for _ in range(300))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(8)))


def test_dropping_a_function_frees_its_code(monkeypatch):
    libraries = weakref.WeakSet()
    runtime()
    monkeypatch.setattr(link.Library, "address", lambda self, name: libraries.add(self) or self._tracker[name])
    function = doubling()
    assert len(libraries) == 1
    del function
    gc.collect()
    assert not libraries


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_fork_sleep_and_exit_are_clean():
    script = """
        import threading, time
        double, x = doubling(2), np.ones(100_000, FLOAT)
        kept = double(x)
        time.sleep(0.1)
        assert (double(x)[0] == 2).all()

        def fork_and_check():
            if not (child := os.fork()):
                os._exit(int(double(x)[0].sum() != 200_000))
            assert os.waitpid(child, 0)[1] == 0 and (double(x)[0] == 2).all()

        def keep_calling():
            while True:
                double(x)

        fork_and_check()  # Python 3.12 would warn if the workers were still there
        import warnings; warnings.simplefilter("ignore", DeprecationWarning)
        threading.Thread(target=keep_calling, daemon=True).start()
        for _ in range(20):
            fork_and_check()
        print("done")
    """
    assert run_script(script, OPENBLAS_NUM_THREADS="1") == "done\n"


def test_ctrl_c_stops_an_endless_loop():
    script = """
        import signal, threading
        def body(e, call):
            call.buffer().reserve(4096)
            with e.forever():
                call.poll()
        spin = build(body)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        try:
            spin()
        except KeyboardInterrupt:
            print(live_bytes())
    """
    assert run_script(script) == "0\n"


def test_the_runtime_compiles_for_aarch64():
    target = target_for("aarch64", 2)
    assert "isb" in link.assembly(runtime_text(target), target)


@pytest.mark.parametrize(
    ("name", "value"), [("JITGRAPH_CPU", "z80"), *[("JITGRAPH_NUM_THREADS", bad) for bad in ("0", "-1", "two", "999")]]
)
def test_bad_settings_are_named(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name} must be .*{value}"):
        current_target()


@pytest.mark.parametrize(("limit", "threads"), [("150000 100000", 1), ("max 100000", 8)])
def test_a_container_quota_limits_the_threads(limit, threads, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(limit)
    monkeypatch.setattr("jitgraph.codegen.system.process._CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    monkeypatch.delenv("JITGRAPH_NUM_THREADS", raising=False)
    assert current_target().threads == threads


def test_code_for_another_architecture_is_not_run(monkeypatch):
    monkeypatch.setenv("JITGRAPH_CPU", "aarch64" if target_for("host", 1).is_x86 else "haswell")
    with pytest.raises(RuntimeError, match="cannot run code"):
        doubling()


@pytest.mark.parametrize(("tasks", "chunks"), [(2, 8), (5, 3)])
def test_each_chunk_runs_once_and_a_stalled_task_loses_its_chunks(tasks, chunks):
    """Whoever gets the last task's first chunk waits until all other chunks are done."""
    e, count = Emitter(target_for("host", tasks)), tasks * chunks
    with entry_point(e, []) as call:
        out = call.buffer()
        runs = out.reserve(8 * (count + 1))
        e.fill_bytes(runs, 0, 8 * (count + 1))
        done = e.offset(runs, count, I64)
        with e.kernel("claim", tasks, chunks) as task:
            e.store(e.load(I64, runs, task.index) + 1, runs, task.index)
            e.instruction(I64, "atomicrmw add {}, i64 1 seq_cst", done)
            with e.when(task.index.equals(count - chunks)), e.forever() as leave_if:
                leave_if(e.instruction(I64, "load atomic i64, {} seq_cst, align 8", done) >= count)
        call.result(runs, np.dtype("int64"), [count], out)
    function = call.link().function
    for _ in range(5):
        assert function()[0].tolist() == [1] * count


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has its threads moved")
def test_a_thread_that_leaves_its_cpu_may_still_use_the_same_ones():
    def body(e, call):
        system, moved = system_of(e), e.temporary(8)
        system.leave_cpu(before := system.current_cpu())
        e.store(e.cast("zext", system.current_cpu().differs(before), I64), moved)
        call.result(moved, np.dtype("int64"), [])

    leave, allowed = build(body), os.sched_getaffinity(0)
    assert any(leave()[0] for _ in range(20)) == (len(allowed) > 1)
    assert os.sched_getaffinity(0) == allowed


def test_a_prefetch_covers_its_objects_and_outlives_them():
    class Holder:
        pass

    objects = [Holder(), dict.fromkeys(range(100_000)), np.empty(3), np.empty(()), {}, None]
    lines = cache_lines(objects).tolist()
    assert {id(item) // 64 * 64 for item in objects} <= set(lines) and len(lines) == len(set(lines)) < 50
    prefetch, held = runtime().prefetcher(objects), weakref.ref(objects[0])
    objects.clear()
    prefetch()
    assert held() is None
