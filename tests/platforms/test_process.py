"""Forks, signals, small stacks and other interpreters, as a compiled function meets them."""

import os
import subprocess
import sys
import textwrap

import pytest

import jitgraph as jg
from jitgraph._core.tensor import value_of


@pytest.fixture
def run(tmp_path):
    def in_a_new_process(source):
        (script := tmp_path / "script.py").write_text(textwrap.dedent(source))
        done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return in_a_new_process


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_fork_while_another_thread_compiles_leaves_a_working_child(run):
    script = """
        import faulthandler, os, threading, time
        import jitgraph as jg

        class Counter:
            depth = 0

        def model(x, counter):
            counter.depth += 1
            for _ in range(20):
                x = x.tanh() * 2
            counter.depth -= 1
            return x.sum()

        def keep_compiling():
            size = 0
            while not stop.is_set():
                jg.to_static(model)(jg.to_tensor([1.0] * (size := size + 1), stop_gradient=False), counter).backward()

        counter, stop = Counter(), threading.Event()
        (thread := threading.Thread(target=keep_compiling)).start()
        statuses = set()
        for turn in range(8):  # the first ones meet the compiler's imports
            time.sleep(0.02 * turn)
            if not (child := os.fork()):
                faulthandler.dump_traceback_later(60, exit=True)
                x = jg.to_tensor([3.0], stop_gradient=False)
                jg.to_static(lambda x: x * x, full_graph=True)(x).backward()
                os._exit(int(x.grad.item() != 6 or counter.depth != 0))
            statuses.add(os.waitpid(child, 0)[1])
        stop.set()
        thread.join()
        print(statuses)
    """
    assert run(script) == "{0}\n"


@pytest.mark.skipif(sys.platform == "win32", reason="it has no timers that count CPU time")
def test_ctrl_c_between_kernels_leaves_no_half_step(run):
    script = """
        import signal
        import jitgraph as jg

        first, last = (jg.ones([64]) for _ in range(2))

        @jg.to_static(full_graph=True)
        def step(h):
            first.add_(1)
            for _ in range(2):
                h = ((h @ h).tanh() @ h).tanh() @ h.T
            last.add_(1 + 0 * h[0, 0])

        step(h := jg.zeros([1500, 1500]))
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_PROF, 0.02)
            step(h)
        except KeyboardInterrupt:
            print(first[0].item(), last[0].item())
    """
    assert run(script) == "2.0 2.0\n"


def test_kernels_run_on_a_small_stack(run):
    script = """
        import threading
        import jitgraph as jg
        from jitgraph.nn import functional as F

        @jg.to_static(full_graph=True)
        def kernels(a, b, image, filters):
            rows = F.softmax(F.layer_norm(b.reshape([2, -1]), b.size // 2))
            return (a @ b.T).sum(), (b.T @ a.T).sum(), rows.sum(), F.conv2d(image, filters, padding=1).sum()

        args = [jg.ones(shape) for shape in ([64, 1024], [1024, 1024], [1, 256, 12, 12], [256, 256, 3, 3])]
        results = [kernels(*args)]
        threading.stack_size(128 << 10)
        (thread := threading.Thread(target=lambda: results.append(kernels(*args)))).start()
        thread.join()
        print([x.item() for x in results[0]] == [x.item() for x in results[1]])
    """
    assert run(script) == "True\n"


def test_a_free_threaded_build_warns_once_and_runs_eagerly(run):
    script = """
        import sys, warnings
        import sys, warnings

        sys.version = sys.version.replace(" (", " free-threading build (", 1)
        import jitgraph as jg

        net, x = jg.nn.Linear(2, 2), jg.ones([1, 2])
        with warnings.catch_warnings(record=True, action="always") as caught:
            jg.jit.save(net, "net", [x])
            for function in (jg.to_static(net.forward), jg.to_static(net.forward, full_graph=True), jg.jit.load("net")):
                assert jg.allclose(y := function(x), net(x))
                y.sum().backward()
        print([str(warning.message) for warning in caught])
    """
    warning = "jitgraph cannot compile, and runs everything eagerly: this is a free-threaded build of Python"
    assert run(script) == f"{[warning]}\n"


HOLDERS = {
    "a tape": lambda w, x: (lambda y: lambda: jg.grad(y, x)[0])((w * x).sum()),
    "a clone": lambda w, x: (lambda copy: lambda: copy)(w.clone()),
    "a slice's clone": lambda w, x: (lambda copy: lambda: copy)(w.detach()[:].clone()),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_step_overwrites_a_weight_only_if_nothing_else_holds_it(holder):
    w = jg.create_parameter([64], "float32", default_initializer=jg.nn.initializer.Constant(1.0))
    sgd = jg.optimizer.SGD(0.1, parameters=[w])

    @jg.to_static(full_graph=True)
    def step():
        (w * w).sum().backward()
        sgd.step()
        sgd.clear_grad()

    def address_after_a_step():
        step()
        return value_of(w).array.ctypes.data

    assert len(set([address_after_a_step() for _ in range(6)][3:])) == 1
    before, read = w.tolist(), HOLDERS[holder](w, jg.to_tensor([1.0] * 64, stop_gradient=False))
    step()
    assert read().tolist() == before != w.tolist()
