"""Real ranks, on this machine."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from small_model import batch, flat, network, step

import jitgraph as jg
from jitgraph import distributed as dist
from jitgraph.codegen.system.process import usable_cpu_count

HERE = Path(__file__).parent
LAUNCHERS = {
    "python": [sys.executable],
    "launch": [sys.executable, "-m", "jitgraph", "launch", "--nproc", "2"],
    "mpiexec": [os.path.join(sysconfig.get_path("scripts"), "mpiexec"), "-n", "2", sys.executable],
}


def run(launcher, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "JITGRAPH_NUM_THREADS"}
    environment["PYTHONPATH"] = os.pathsep.join([str(HERE.parent), *sys.path])
    command = [*LAUNCHERS[launcher], HERE / "ranks.py", *arguments]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
        try:
            output = job.communicate(timeout=120)[0]
        finally:
            job.terminate()  # unlike a kill, this is passed on to the ranks
    return job.returncode, output


def test_two_ranks_train_like_one_process():
    status, output = run("launch", "agree", ":", "-n")
    assert status == 0, output
    threads = max(1, usable_cpu_count() // 2)
    assert sorted(output.splitlines()) == [f"rank {rank} of {threads} threads agrees on [':', '-n']" for rank in (0, 1)]


@pytest.mark.parametrize(
    ("launcher", "how", "text"),
    [
        ("launch", "early", "the second rank's own error"),
        ("launch", "exit", "rank 1 ended with status 3"),
        ("launch", "kill", "rank 1 was killed by signal 9"),
        ("launch", "vanish", "rank 1 left with status 0"),
        ("launch", "vanish while busy", "rank 1 left with status 0"),
        ("mpiexec", "busy", "the second rank's own error"),
        ("mpiexec", "early", "the second rank's own error"),
        ("mpiexec", "exit", "rank 1 is at the end of its program"),
    ],
)
def test_a_failing_rank_ends_the_job(launcher, how, text):
    status, output = run(launcher, "fail", how)
    assert status != 0 and text in output, output


@pytest.mark.parametrize("launcher", ["python", "mpiexec"])
def test_spawn(launcher):
    status, output = run(launcher, "spawn")
    assert status == 0 and "[(0, 21), (1, 21)]" in output, output


def test_spawn_raises_the_error_of_the_rank():
    status, output = run("python", "spawn_failure", "busy")
    assert status == 1 and "RuntimeError: rank 1 failed" in output and "the second rank's own error" in output, output


def test_spawn_names_a_rank_that_vanishes():
    status, output = run("python", "spawn_failure", "vanish")
    assert status == 1 and "RuntimeError: rank 1 left with status 0" in output, output


def test_one_rank_needs_no_mpi(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert (dist.init_parallel_env().nranks, dist.get_rank(), dist.get_world_size()) == (1, 0, 1)
    x, parts = jg.ones([2]), []
    dist.all_reduce(x, sync_op=False).wait()
    dist.broadcast(x, 0)
    dist.all_gather(parts, x)
    dist.barrier()
    assert [part.tolist() for part in parts] == [[1, 1]]
    nets = [network(), jg.DataParallel(network())]
    for net in nets:
        step(net, jg.optimizer.SGD(0.1, net.parameters()), batch())
    np.testing.assert_array_equal(*map(flat, nets))
    with pytest.raises(ValueError, match="src must be a rank"):
        dist.broadcast(x, 1)
    with pytest.raises(ValueError, match="gpus"):
        dist.spawn(print, gpus="0")
