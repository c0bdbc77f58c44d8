"""NumPy and SciPy calls that write to an argument, draw, warn or run the user's code."""

import types
import warnings

import numpy as np
import scipy.integrate
import scipy.ndimage
from jit.cases import case
from jit.steps import run, signed

import jitgraph as paddle

with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):
    from numpy import matlib


@case
def filter_writes_to_an_outside_buffer(jit):
    out = np.zeros(3)

    def f(x):
        scipy.ndimage.uniform_filter1d(np.array([1.0, 4.0, 9.0]), 3, output=out)
        return x * 2

    g, seen = jit(f), []
    for i in range(3):
        out[:] = 0
        g(signed()[i])
        seen.append(out.copy())
    return seen


@case
def cells_and_offsets_go_to_two_buffers(jit):
    cell, offset = np.zeros(3), np.zeros(3)

    def f(x):
        if x.sum() > 0:
            np.divmod(np.array([1.5, 4.0, 9.5]), 2.0, out=(cell, offset))
        return x * 2

    g, seen = jit(f), []
    for i in range(1, 4):
        cell[:] = 0
        g(signed()[i])
        seen.append(cell.copy())
    return seen


@case
def copyto_by_keywords(jit):
    buf = np.zeros(3)

    def f(x):
        np.copyto(src=np.arange(3.0), dst=buf)
        return x * 2

    g, seen = jit(f), []
    for i in range(3):
        buf[:] = 0
        g(signed()[i])
        seen.append(buf.copy())
    return seen


@case
def generator_fills_a_buffer(jit):
    rng, buf = np.random.default_rng(0), np.zeros(3)

    def f(x):
        before = paddle.to_tensor(buf, "float32")
        rng.standard_normal(3, np.float64, buf)
        return x + before - paddle.to_tensor(buf, "float32") * 2

    return run(jit(f), 4), buf


@case
def nan_to_num_in_a_branch(jit):
    a = np.array([np.nan, 1, 2])

    def f(x):
        if x.sum() > 0:
            np.nan_to_num(a, False)
        return x * 2

    g = jit(f)
    g(signed()[1])
    return a


@case
def matlib_noise(jit):
    np.random.seed(0)
    with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):
        return run(jit(lambda x: x + paddle.to_tensor(np.asarray(matlib.randn(1, 3))[0], "float32")), 3)


@case
def piecewise_reads_a_changing_closure(jit):
    s = types.SimpleNamespace(a=1.0)
    t = np.linspace(-1, 1, 3)
    g = jit(lambda x: x * paddle.to_tensor(np.piecewise(t, [t < 0], [lambda u: s.a * u, 1.0]), "float32"))
    out = []
    for _ in range(4):
        out.append(g(signed()[0]))
        s.a += 1
    return out


@case(refused=True)
def integrand_counts_through_a_local_pack(jit):
    stats = {"nfe": 0}

    def rhs(t):
        ctx = {"stats": stats}
        ctx["stats"]["nfe"] += 1
        return t

    def f(x):
        v = scipy.integrate.quad(rhs, 0, float(x[0]))[0]
        return x * v + stats["nfe"]

    return run(jit(f), 3), stats


@case
def warning_of_a_constant_was_shown_before(jit):
    def f(x):
        return x + float(np.nan_to_num(np.mean(np.zeros(0))))

    g = jit(f)
    with warnings.catch_warnings(record=True, action="default"):
        f(signed()[0])
        g(signed()[0])
    with warnings.catch_warnings(record=True, action="always") as caught:
        g(signed()[0])
    return sorted(str(warning.message) for warning in caught if warning.category is RuntimeWarning)
