"""NumPy's own number types, its modes for floating-point errors, and warnings."""

import warnings

import numpy as np
from jit.cases import array, case, tensor

import jitgraph as paddle
from jitgraph.jit._rewrite import source


def trips(g):
    return [g(tensor(array(3, seed=i, low=0.1) * (-1) ** i), paddle.to_tensor(n)) for i, n in enumerate((3, 1, 4, 2))]


@case
def table_of_uint32_wraps(jit):
    seeds, places = (np.array([2**32 - 1, 2**31, 5, 7], "uint32"), np.array([2, 0, 1, 1], "uint16"))

    def f(x, n):
        for i in range(n):
            x = x + float(seeds[i] * seeds[i]) + x[int(places[i])]
        return x

    with np.errstate(over="ignore"):
        return trips(jit(f))


@case(full_graph=False)
def errstate_is_switched_between_calls(jit):
    g = jit(lambda x: x + float(np.nan_to_num(np.log(0.0), neginf=0)))

    def attempt(mode):
        with np.errstate(divide=mode), warnings.catch_warnings(action="ignore"):
            try:
                return g(paddle.ones([1]))
            except FloatingPointError:
                return "raised"

    return [attempt(mode) for mode in ("warn", "raise", "ignore", "raise", "warn")]


@case
def warning_filter_switched(jit):
    g = jit(lambda x: x + float(np.nan_to_num(np.log(0.0), neginf=0)))
    with np.errstate(all="ignore"):
        g(paddle.to_tensor([1.0]))
    with warnings.catch_warnings(record=True) as w:
        warnings.simplefilter("always")
        g(paddle.to_tensor([1.0]))
    return [m.category.__name__ for m in w]


@case
def other_warnings_stay_once(jit):

    def f(x):
        return x * 2

    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        for _ in range(2):
            warnings.warn("once", stacklevel=1)
            source._parse.cache_clear()
            jit(f)(paddle.ones([1]))
    return len(shown)


@case
def the_first_call_warns_once(jit):
    step, counts = jit(lambda x: paddle.to_tensor(np.log(x.numpy())) * 2), []
    for _ in range(2):
        with warnings.catch_warnings(record=True, action="always") as given:
            step(tensor([0.0, 1.0]))
        counts.append(sum(warning.category is RuntimeWarning for warning in given))
    return counts
