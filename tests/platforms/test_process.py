"""Forks, signals, small stacks and other interpreters, as a compiled function meets them."""

import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(tmp_path):
    def in_a_new_process(source):
        (script := tmp_path / "script.py").write_text(textwrap.dedent(source))
        done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return in_a_new_process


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
