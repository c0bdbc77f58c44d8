"""Compare native code with the NumPy interpreter, on programs written with IR ops."""

from types import SimpleNamespace

import comparing
import numpy as np

from jitgraph.codegen import compile_program
from jitgraph.ir.replay import interpret, trace
from jitgraph.ir.types import TensorType

TOLERANCES = {2: 2e-3, 4: 2e-5, 8: 1e-12}


def sample(shape, dtype="float32", seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return np.asarray(rng.normal(size=shape), dtype)
    return np.asarray(rng.integers(0, 2, shape) if dtype == "bool" else rng.integers(-9, 10, shape)).astype(dtype)


def lend(array):
    """A loan of an array that the caller keeps no reference to. `loan[0].data` is the array."""
    return SimpleNamespace(data=array), 0


def traced(function, arrays, shapes=None):
    """`shapes` overrides those of the arrays, to make sizes symbolic."""
    shapes = shapes or [array.shape for array in arrays]
    return trace(function, [TensorType(array.dtype, tuple(shape)) for array, shape in zip(arrays, shapes)])


def assert_same(got, wanted, exact=False):
    """A program's results, each as close as its dtype allows."""
    for index, (a, b) in enumerate(zip(got, wanted, strict=True)):
        tolerance = 0 if exact or a.dtype.kind != "f" else TOLERANCES[a.itemsize]
        comparing.assert_same(a, b, tolerance, tolerance, least_scale=1e-3, at=f"result {index}")
        if not tolerance:
            np.testing.assert_array_equal(np.signbit(a[a == 0]), np.signbit(b[b == 0]), f"zeros of result {index}")


def check_program(program, *calls, exact=False, **options):
    """Each of `calls` is a list of arguments, which must come back unchanged."""
    executable = compile_program(program, **options)
    for arrays in calls:
        before = [array.copy() for array in arrays]
        assert_same(executable(*arrays), interpret(program, *arrays), exact)
        assert_same(arrays, before, exact=True)
    return executable


def check(function, *arrays, **options):
    return check_program(traced(function, arrays), arrays, **options)
