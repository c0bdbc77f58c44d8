"""A compiled training step in a process of its own: faults, fork, Ctrl-C, long runs and the disk cache."""

import os
import subprocess
import sys
import textwrap

PRELUDE = """\
import os, signal, sys, threading
import pytest
import jitgraph as jg

def trainer(loss_of, width=4):
    jg.seed(0)
    net = jg.nn.Linear(width, width)
    adam = jg.optimizer.Adam(0.01, parameters=net.parameters())

    @jg.to_static(full_graph=True)
    def step(x, *args):
        loss = loss_of(net(x), *args)
        loss.backward()
        adam.step()
        adam.clear_grad()
        return loss

    return net, step

"""


def run(tmp_path, source, **variables):
    script = tmp_path / "train.py"
    script.write_text(PRELUDE + textwrap.dedent(source))
    command = [sys.executable, "-W", "ignore::DeprecationWarning", script]  # Python warns of a fork beside threads
    environment = {**os.environ, "JITGRAPH_NUM_THREADS": "2", **variables}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout


def test_a_fault_names_its_line_and_leaves_the_weights(tmp_path):
    source = """
        import pathlib, traceback

        def loss_of(y, row, divisor, count):
            picked = y[row].sum()
            scale = (row + 8) // divisor
            assert row != 1, "not that row"
            return picked * scale.astype("float32") + jg.rand([count]).sort()[0]

        net, step = trainer(loss_of)
        x, good = jg.ones([3, 4]), [jg.to_tensor(n) for n in (0, 2, 5)]
        lines = pathlib.Path(__file__).read_text().splitlines()
        step(x, *good)
        for numbers, error, line in [
            ((3, 2, 5), IndexError, "y[row]"),
            ((0, 0, 5), ZeroDivisionError, "// divisor"),
            ((1, 2, 5), AssertionError, "assert row"),
            ((0, 2, 2**55), MemoryError, "jg.rand"),
        ]:
            before = net.weight.tolist()
            with pytest.raises(error) as caught:
                step(x, *map(jg.to_tensor, numbers))
            number = next(n for n, text in enumerate(lines, 1) if line in text)
            assert f"train.py:{number}" in "".join(traceback.format_exception(caught.value)), error
            assert net.weight.tolist() == before
            step(x, *good)
            assert net.weight.tolist() != before
    """
    run(tmp_path, source)


def test_a_forked_child_and_its_parent_go_on_with_the_same_bits(tmp_path):
    source = """
        net, step = trainer(lambda y: y.tanh().square().mean(), width=256)
        x, (reading, writing) = jg.randn([256, 256]), os.pipe()
        step(x)
        child = os.fork()
        losses = repr([step(x).item() for _ in range(3)]).encode()
        if child == 0:
            os.write(writing, losses)
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0 and os.read(reading, 1000) == losses
    """
    run(tmp_path, source)


def test_ctrl_c_stops_an_endless_step(tmp_path):
    source = """
        def loss_of(y, tolerance):
            z = y.detach()
            while z.abs().max() > tolerance:
                z = z.sin() * 0.5
            return (y + z).sum()

        net, step = trainer(loss_of)
        x = jg.ones([3, 4])
        step(x, jg.to_tensor(0.01))
        before = net.weight.tolist()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            step(x, jg.to_tensor(-1.0))
        assert net.weight.tolist() == before
        step(x, jg.to_tensor(0.01))
        assert net.weight.tolist() != before
    """
    run(tmp_path, source)


def test_memory_is_flat_over_100_000_steps(tmp_path):
    source = """
        from jitgraph.codegen.runtime import runtime

        net, step = trainer(lambda y: y.square().mean())
        x, held = jg.ones([3, 4]), []
        for calls in (100, 100_000):
            for _ in range(calls):
                step(x)
            held.append((sys.getallocatedblocks(), runtime().heap_usage().live_bytes))
        assert held[1][0] < held[0][0] + 1000 and held[1][1] == held[0][1]
    """
    run(tmp_path, source)


def test_a_second_process_loads_the_code_and_gets_the_same_bits(tmp_path):
    source = """
        net, step = trainer(lambda y: y.tanh().square().mean(), width=256)
        losses = [step(jg.randn([256, 256])).item() for _ in range(3)]
        print(jg.jit.stats().compiles, jg.jit.stats().disk_hits, losses)
    """
    first, second = (run(tmp_path, source, JITGRAPH_CACHE_DIR=str(tmp_path / "cache")) for _ in range(2))
    assert first.startswith("1 0 [") and second == first.replace("1 0 [", "1 1 [")
