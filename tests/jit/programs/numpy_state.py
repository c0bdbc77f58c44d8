"""NumPy and SciPy calls that read or set more than their arguments."""

import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import numpy.ma.mrecords
import scipy.fft
import scipy.linalg.interpolative
import scipy.special
from jit.cases import array, case
from jit.steps import signed

import jitgraph as paddle


@case
def buffer_size_is_set_and_read(jit):
    def f(x):
        if x.sum() > 0:
            np.setbufsize(4096)
        return x * np.getbufsize()

    g, seen = jit(f), []
    for index in (1, 0, 1, 0):
        with np.errstate():  # it restores the size
            seen.append((g(signed()[index]), np.getbufsize()))
    return seen


@case
def print_style_is_set(jit):
    def f(x):
        np.polynomial.set_default_printstyle("ascii")
        return x * 2

    g, seen = jit(f), []
    for _ in range(3):
        g(paddle.ones([1]))
        seen.append(str(np.polynomial.Polynomial([1, 2, 3])))
        np.polynomial.set_default_printstyle("unicode")
    return seen


@case
def workers_change_between_calls(jit):
    g, seen = jit(lambda x: x * scipy.fft.get_workers()), []
    for count in (1, 2, 3):
        with scipy.fft.set_workers(count):
            seen.append(g(paddle.ones([1])))
    return seen


@case(refused=True)
def special_functions_are_told_to_raise(jit):
    def f(x):
        try:
            with scipy.special.errstate(singular="raise"):
                return x * float(scipy.special.gammaln(0.0))
        except scipy.special.SpecialFunctionError:
            return -x

    g = jit(f)
    return [g(paddle.ones([1])) for _ in range(2)]


@case
def estimate_draws_random_numbers(jit):
    a = array(6, 6, dtype="float64")
    g = jit(lambda x: x * float(scipy.linalg.interpolative.estimate_spectral_norm(a, 1)))
    return len({g(paddle.ones([1], "float64")).item() for _ in range(4)})


@case
def date_is_now(jit):
    g = jit(lambda x: x + int(np.datetime64("now").astype("int64")))
    first = g(paddle.zeros([1], "int64"))
    time.sleep(1.05)
    return g(paddle.zeros([1], "int64")) > first


@case
def help_is_printed_on_every_call(jit):
    def f(x):
        np.info(np.zeros(1).sum)
        return x * 2

    g = jit(f)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for _ in range(3):
            g(paddle.ones([1]))
    return printed.getvalue()


@case
def file_changes_between_calls(jit):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.txt")
        name = str(path)
        g, seen = jit(lambda x: x * len(np.ma.mrecords.fromtextfile(name, delimiter=","))), []
        for rows in (2, 3, 4):
            path.write_text("a,b\n" + "1,2\n" * rows)
            seen.append(g(paddle.ones([1])))
    return seen


@case(refused=True)
def iterator_is_advanced_by_a_method(jit):
    def f(x):
        items = np.nditer(np.arange(1.0, 4.0))
        if x.sum() > 0:
            items.iternext()
        return x * float(items[0])

    g = jit(f)
    return [g(signed()[index]) for index in (1, 0, 1, 0)]


@case(full_graph=False)
def ufunc_is_made_of_a_function_with_state(jit):
    seen = []
    note = np.frompyfunc(lambda item: seen.append(item) or len(seen), 1, 1)
    g = jit(lambda x: x * note(2))
    return [g(paddle.ones([1])) for _ in range(3)], seen


@case
def the_caller_tells_special_functions_to_raise(jit):
    g, seen = jit(lambda x: x * float(scipy.special.gammaln(0.0))), []
    for mode in ("ignore", "raise", "ignore"):
        try:
            with scipy.special.errstate(singular=mode):
                seen.append(g(paddle.ones([1])))
        except scipy.special.SpecialFunctionError:
            seen.append("raised")
    return seen
