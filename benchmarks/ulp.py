"""Measure the error of the inline maths functions, in units in the last place (ULP).

    python benchmarks/ulp.py [--samples N]

float32 is compared with float64, and float64 with the x87 long double (erf, which NumPy lacks, with libm's erfl).
"""

import argparse
import ctypes
import ctypes.util

import numpy as np

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.maths import FUNCTIONS
from jitgraph.codegen.llvm.registers import storage_type
from jitgraph.codegen.runtime.entry import Parameter, entry_point
from jitgraph.codegen.target import current_target


def precise_erf(x):
    if x.dtype == np.float64:
        from scipy.special import erf

        return erf(x)

    class LongDouble(ctypes.c_longdouble):
        """ctypes would round its own type to a Python float, but leaves a subclass alone."""

    erfl = ctypes.CDLL(ctypes.util.find_library("m")).erfl
    erfl.argtypes, erfl.restype = [ctypes.c_longdouble], LongDouble
    return np.frombuffer(b"".join(bytes(erfl(value)) for value in x.astype(np.float64).tolist()), np.longdouble)


REFERENCES = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": precise_erf,
    "sin": np.sin,
    "cos": np.cos,
    "pow": np.power,
}


def compile_function(name, dtype, arity=1, lanes=None):
    e = Emitter(current_target())
    vector = storage_type(dtype).vector(lanes or e.machine.lanes(dtype.itemsize))
    with entry_point(e, [Parameter(dtype, [None])] * arity) as call:
        size, buffer = call.size(0, 0), call.buffer()
        out, inputs = buffer.reserve(call.nbytes(dtype, [size])), [call.data(index) for index in range(arity)]
        for i, mask in e.vectors(0, size, vector.lanes):
            e.store(FUNCTIONS[name](e, *[e.load(vector, data, i, mask) for data in inputs]), out, i, mask)
        call.result(out, dtype, [size], buffer)
    return call.link().function


def arguments(name, dtype, count, seed=0):
    """Random bit patterns, which cover the whole range, and denser samples where the functions change most."""
    rng, part = np.random.default_rng(seed), count // 8
    limit = np.log(np.finfo(dtype).max) * 1.2
    signs = rng.choice([-1, 1], part)
    samples = [
        np.frombuffer(rng.bytes(2 * part * dtype.itemsize), dtype),
        rng.uniform(-limit, limit, part),
        rng.uniform(-8, 8, part),
        rng.uniform(-2, 2, part),
        signs * np.exp(rng.uniform(-20, 25, part)),
        1 + signs * np.exp(rng.uniform(-20, 0, part)),
        np.round(np.exp(rng.uniform(0, 22, part))) * (np.pi / 2),
    ]
    x = np.concatenate([sample.astype(dtype) for sample in samples])
    if name != "pow":
        return [x]
    with np.errstate(all="ignore"):  # exponents for which the result is in range, half of them integers
        y = rng.uniform(-limit, limit, len(x)) / np.log(np.abs(x))
        return [x, np.where(rng.random(len(x)) < 0.5, y, np.round(y)).astype(dtype)]


def worst_error(name, function, inputs):
    """Infinite if a NaN, an infinity or the sign of a zero is wrong."""
    dtype = inputs[0].dtype
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](*[x.astype(np.float64 if dtype == np.float32 else np.longdouble) for x in inputs])
        (got,), rounded = function(*inputs), exact.astype(dtype)
        spacing = np.spacing(np.minimum(np.abs(rounded), np.finfo(dtype).max / 2 * 1.5))
        error = np.where(np.isfinite(rounded), np.abs(got - exact) / spacing, np.where(got == rounded, 0, np.inf))
    error[np.isnan(error) | (np.signbit(got) != np.signbit(rounded))] = np.inf
    error[np.isnan(got) & np.isnan(rounded)] = 0
    return float(error.max())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", type=int, default=4_000_000, help="arguments for each function and type")
    options = parser.parse_args()
    print("| Function | float32 | float64 |\n| --- | --- | --- |")
    for name in REFERENCES:
        errors = []
        for dtype in map(np.dtype, ("float32", "float64")):
            inputs = arguments(name, dtype, options.samples)
            errors.append(worst_error(name, compile_function(name, dtype, len(inputs)), inputs))
        print(f"| `{name}` | {errors[0]:.2f} | {errors[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
