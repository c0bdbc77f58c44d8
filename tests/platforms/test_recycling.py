"""The allocator of eager ops."""

import contextvars
import subprocess
import sys

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

from jitgraph.codegen.runtime import recycling

SIZES = [0, 1, 8191, 8192, 100_000, 32 << 20, (32 << 20) + 1]


@pytest.fixture
def run():
    context = contextvars.Context()
    context.run(recycling.use_in_this_context)
    return context.run


def test_freed_memory_is_reused_and_zeros_are_zeros(run):
    address = run(np.full, 100_000, 7, np.uint8).ctypes.data
    zeros = run(np.zeros, 99_000, np.uint8)
    assert (zeros.ctypes.data, zeros.any(), get_handler_name(zeros)) == (address, False, "jitgraph")
    assert get_handler_name(np.zeros(99_000)) == "default_allocator"


@pytest.mark.parametrize("size", SIZES)
def test_resizing_keeps_the_contents(run, size):
    for other in SIZES[:-2]:
        array = run(np.full, size, 7, np.uint8)
        array.resize(other, refcheck=False)
        assert (array[:size] == 7).all() and not array[size:].any()


@pytest.mark.parametrize("make", [np.empty, np.zeros])
def test_no_room_is_a_memory_error(run, make):
    for size in (2**60, 2**63 - 1):
        with pytest.raises(MemoryError):
            run(make, size, np.uint8)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep NumPy's allocator")
def test_an_eager_loop_stops_faulting_pages_in():
    script = """if True:
        import resource, sys, jitgraph as jg
        x = jg.ones([256, 256])
        def faults(steps):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for _ in range(steps):
                [x * 2 for _ in range(20)]
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        faults(1)
        assert "llvmlite" not in sys.modules
        faults(20)
        assert faults(20) < 500
    """
    subprocess.run([sys.executable, "-c", script], check=True)
