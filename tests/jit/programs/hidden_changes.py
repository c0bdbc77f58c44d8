"""Changes that are easy to overlook: those of lent code, and those of operators in a call that starts again."""

import collections
import copy
import random
import types

import numpy as np
import scipy.sparse
from jit.cases import case
from jit.steps import rescued, run
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import jitgraph as paddle


def root(g, x):
    return brentq(lambda v: g(v) or v - 0.5, 0, 2 + abs(x.sum().item()))


@case(refused=True)
def history_wraps_append(jit):
    class History:
        def __init__(self):
            self.items = []

        def append(self, v):
            self.items.append(v)

    h = History()

    def f(x):
        root(lambda v: h.append(v), x)
        return x * len(h.items)

    return run(jit(f), 3)


@case(refused=True)
def meter_wraps_update(jit):
    class Meter:
        def __init__(self):
            self.last = {"v": 0.0}

        def update(self, **k):
            self.last.update(k)

    m = Meter()

    def f(x):
        root(lambda v: m.update(v=v), x)
        return x * m.last["v"]

    return run(jit(f), 3)


@case(refused=True)
def rhs_with_positional_out(jit):
    work = np.zeros(3)

    def rhs(t, y):
        np.multiply(y, -1.0, work)
        return work.copy()

    def f(x):
        solve_ivp(rhs, (0, 1), x.numpy().astype(float))
        return x + paddle.to_tensor(work, "float32")

    return run(jit(f), 3)


@case(refused=True)
def rhs_writes_through_ravel(jit):
    work = np.zeros((3, 1))

    def rhs(t, y):
        np.ravel(work)[:] = y
        return -y

    def f(x):
        solve_ivp(rhs, (0, 1), x.numpy().astype(float))
        return x + paddle.to_tensor(work, "float32").flatten()

    return run(jit(f), 3)


@case(refused=True)
def objective_fills_a_defaultdict(jit):
    ids = collections.defaultdict(int)

    def f(x):
        root(lambda v: ids[round(v, 3)], x)
        return x * len(ids)

    return run(jit(f), 3)


@case
def objective_reads_a_key_that_a_defaultdict_has(jit):
    settings = collections.defaultdict(float, k=2.0)

    def f(x):
        root(lambda v: 0 * settings["k"], x)
        return x * settings["k"]

    return run(jit(f), 3)


@case(refused=True)
def objective_reads_a_key_that_a_defaultdict_has_lost(jit):
    settings = collections.defaultdict(float, k=2.0)

    @jit
    def f(x):
        root(lambda v: 0 * settings["k"], x)
        return x * len(settings)

    first = run(f, 2)
    settings["j"] = settings.pop("k")
    return first, run(f, 2)


@case(refused=True)
def draw_is_first_used_under_vmap(jit):
    rng = random.Random(0)

    def f(x):
        k = rng.random()
        return paddle.vmap(lambda v: v * k)(x) * rng.random()

    return run(jit(rescued(f)), 4)


@case(refused=True)
def attribute_behind_a_copy(jit):
    s = types.SimpleNamespace(inner=types.SimpleNamespace(x=0.0))

    def g(v):
        c = copy.copy(s)
        c.inner.x = v

    def f(x):
        root(g, x)
        return x * s.inner.x

    return run(jit(f), 3)


@case(refused=True)
def method_behind_a_copy(jit):
    s = {"k": []}

    def g(v):
        c = dict(s)
        c.get("k").append(v)

    def f(x):
        root(g, x)
        return x * len(s["k"])

    return run(jit(f), 3)


@case(refused=True)
def item_of_a_copy_is_extended(jit):
    s = {"k": []}

    def g(v):
        c = s.copy()
        c["k"] += [v]

    def f(x):
        root(g, x)
        return x * len(s["k"])

    return run(jit(f), 3)


@case(refused=True)
def old_list_in_a_new_dict(jit):
    log = []

    def g(v):
        c = {}
        c["k"] = log
        c["k"] += [1]

    def f(x):
        root(g, x)
        return x * len(log)

    return run(jit(f), 3)


@case(full_graph=False)
def sparse_scaled_then_fault(jit):
    s = types.SimpleNamespace(A=scipy.sparse.eye(3, format="csr"))

    def f(x):
        A = s.A
        A *= 0.5
        print("x")
        return x

    return run(jit(rescued(f)), 4), s.A.toarray()


@case(full_graph=False)
def sparse_attribute_scaled_then_fault(jit):
    s = types.SimpleNamespace(A=scipy.sparse.eye(3, format="csr"), h=np.zeros((2, 3)))

    def f(x):
        before = s.A @ x.numpy()
        s.A *= 0.5
        s.h[1:, :2] += 1
        return paddle.to_tensor(before)

    return run(jit(rescued(f)), 4), s.A.toarray(), s.h


@case
def rhs_fills_its_own_arrays(jit):
    k = np.array([1.0, 2.0, 3.0])
    rates = {"k": k}

    def rhs(t, y):
        d = y.copy()
        m = np.zeros((3, 3))
        rows = [[0.0] * 3 for _ in range(3)]
        d[0] += rates["k"][0]
        m[0] = y
        m[1][2] += t
        rows[0][1] = 2.0
        np.multiply(d, k, d)
        return m.sum(0) - d + rows[0]

    return run(jit(lambda x: paddle.to_tensor(solve_ivp(rhs, (0, 0.1), x.numpy()).y[:, -1] * k)), 3)
