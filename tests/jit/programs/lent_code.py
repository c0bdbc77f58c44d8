"""The user's own code, run by a callback."""

import contextlib
import heapq
import io
import logging
import types

import numpy as np
import scipy.optimize
from jit.cases import array, case, tensor
from jit.steps import run

import jitgraph as paddle
from jitgraph import nn


@case(refused=True)
def objective_counts_through_its_argument(jit):
    stats = {"n": 0}

    def objective(v, s):
        s["n"] += 1
        return (v - 1) ** 2

    def f(x):
        scipy.optimize.minimize_scalar(lambda v: objective(v, stats))
        return x * stats["n"]

    return run(jit(f))


@case(refused=True)
def objective_counts_through_a_method(jit):
    class Count:
        n = 0

        def bump(self):
            self.n += 1

    count = Count()

    def f(x):
        scipy.optimize.brentq(lambda v: count.bump() or v - 0.5, 0, 1)
        return x * count.n

    return run(jit(f))


@case
def objective_counts_through_args(jit):
    seen = []

    def g(v, log):
        log.append(v)
        return v - 0.5

    def f(x):
        scipy.optimize.brentq(g, 0, 1, args=(seen,))
        return x * len(seen)

    return run(jit(f))


@case(refused=True)
def callable_object_in_a_callback_reads_a_changed_cell(jit):
    step = 0

    class Shift:
        def __call__(self, v):
            return v - step

    shift = Shift()

    def f(x):
        nonlocal step
        step += 1
        return x * scipy.optimize.brentq(shift, -1, 100)

    return run(jit(f))


@case(refused=True)
def log_filter_reads_the_step(jit):
    state, out, log = types.SimpleNamespace(step=0), io.StringIO(), logging.Logger("a")

    class Stamp(logging.Filter):
        def filter(self, record):
            record.msg = f"{state.step} {record.msg}"
            return True

    log.addHandler(logging.StreamHandler(out))
    log.addFilter(Stamp())

    def f(x):
        state.step += 1
        log.warning("hi")
        return x + 1

    return run(jit(f)), out.getvalue()


@case(refused=True)
def log_handler_shares_a_list(jit):
    lines, log = [], logging.Logger("a")

    class Keep(logging.Handler):
        def emit(self, record):
            lines.append(record.getMessage())

    log.addHandler(Keep())

    def f(x):
        lines.append("before")
        log.warning("hi")
        lines.append("after")
        return x + 1

    return run(jit(f)), lines


@case(refused=True)
def stdout_is_an_object_of_the_user(jit):
    class Tee:
        def __init__(self):
            self.parts = []

        def write(self, text):
            self.parts.append(text)

    tee = Tee()

    def f(x):
        tee.write("a")
        print("b")
        return x + 1

    with contextlib.redirect_stdout(tee):
        return run(jit(f)), tee.parts


@case(refused=True)
def objective_sees_a_later_value_of_a_variable(jit):
    def f(x):
        k = 1.0
        g = np.vectorize(lambda v: v * k)
        a = g(x.numpy())
        k = 2.0
        return a, g(x.numpy())

    return run(jit(f), 2)


@case(refused=True)
def objective_draws_tensors(jit):
    paddle.seed(0)

    def f(x):
        a = paddle.rand([1])
        b = np.apply_along_axis(lambda r: r + paddle.rand([1]).item(), 0, x.numpy())
        return a, b, paddle.rand([1])

    return run(jit(f), 2)


@case(refused=True)
def objective_changes_a_class_attribute(jit):
    class Stats:
        n = 0

    def g(v):
        Stats.n += 1
        return v - 0.5

    def f(x):
        scipy.optimize.brentq(g, 0, 2 + x[0].item())
        return x * Stats.n

    return run(jit(f))


@case(refused=True)
def objective_reads_a_class_attribute(jit):
    class Cfg:
        k = 0

    def f(x):
        Cfg.k += 1
        return x * scipy.optimize.brentq(lambda v: v - Cfg.k, -1, 99)

    return run(jit(f))


@case(refused=True)
def objective_reads_an_inherited_class_attribute(jit):
    class Cfg:
        k = 0

    cfg = Cfg()

    def f(x):
        Cfg.k += 1
        return x * scipy.optimize.brentq(lambda v: v - cfg.k, -1, 99)

    return run(jit(f))


@case(refused=True)
def objective_is_swapped_between_calls(jit):
    n = [0]

    def plain(v):
        return v - 0.5

    def counted(v):
        n[0] += 1
        return v - 0.5

    h = types.SimpleNamespace(g=plain)
    g = jit(lambda x: x * scipy.optimize.brentq(lambda v: h.g(v), 0, 2 + x[0].item()) * n[0])
    out = run(g, 2)
    h.g = counted
    return out, run(g, 2)


@case(refused=True)
def method_of_an_own_object_is_the_objective(jit):
    class G:
        n = 0

        def at(self, v):
            self.n += 1
            return v - 0.5

    def f(x):
        g = G()
        scipy.optimize.brentq(g.at, 0, 1)
        return x * g.n

    return run(jit(f), 2)


@case(refused=True)
def objective_writes_with_numpy(jit):
    acc = np.zeros(1)

    def g(v):
        np.add(acc, 1, out=acc)
        return v - 0.5

    def f(x):
        scipy.optimize.brentq(g, 0, 2 + x[0].item())
        return x * float(acc[0])

    return run(jit(f), 3)


@case(refused=True)
def objective_pushes_on_a_heap(jit):
    heap = []

    def g(v):
        heapq.heappush(heap, v)
        return v - 0.5

    def f(x):
        scipy.optimize.brentq(g, 0, 2 + x[0].item())
        return x * len(heap)

    return run(jit(f), 3)


@case(refused=True)
def objective_writes_through_a_call(jit):
    logs = {"a": []}

    def g(v):
        mine = logs.get("a")
        mine.append(v)
        return v - 0.5

    def f(x):
        scipy.optimize.brentq(g, 0, 1)
        return x * len(logs["a"])

    return run(jit(f), 3)


@case(refused=True)
def objective_switches_a_layer(jit):
    net = nn.Dropout(1.0)

    def g(v):
        net.eval()
        return v - 0.5

    def f(x):
        scipy.optimize.brentq(g, 0, 2 + x[0].item())
        return net(x)

    return run(jit(f), 2)


@case(refused=True)
def objective_runs_batch_norm(jit):
    bn, data = nn.BatchNorm1D(3), tensor(array(4, 3))

    def f(x):
        scipy.optimize.brentq(lambda v: bn(data).sum().item() * 0 + v - 0.5, 0, 1)
        return x + bn._mean

    return run(jit(f), 2)


@case
def solver_counts_calls(jit):
    n = [0]

    def obj(t):
        n[0] += 1
        return t * t - 2

    def f(x):
        return x * scipy.optimize.brentq(obj, 0, 2) + n[0]

    return run(jit(f))


@case(refused=True)
def solver_counts_locally(jit):
    def f(x):
        n = 0
        c = x.abs().sum().item()

        def obj(t):
            nonlocal n
            n += 1
            return t * t - c

        return x * scipy.optimize.brentq(obj, 0, 4), n

    return run(jit(f))


@case
def solver_reads_changing(jit):
    s = types.SimpleNamespace(c=2.0)
    h = []

    def obj(t):
        h.append(t)
        return t * t - s.c

    g = jit(lambda x: x * scipy.optimize.brentq(obj, 0, 4))
    r = []
    for _ in range(5):
        s.c += 0.5
        r += run(g, 1)
    return r, h


@case
def solver_in_a_branch(jit):
    n = [0]

    def obj(t):
        n[0] += 1
        return t * t - 2

    return run(jit(lambda x: x * scipy.optimize.brentq(obj, 0, 2) if x.sum() > 0 else x)), n


@case
def solver_mutates_its_argument_array(jit):
    n = [0]
    x0 = np.array([3.0])

    def obj(v):
        n[0] += 1
        return v * v - 2

    g = jit(lambda x: x * scipy.optimize.fsolve(obj, x0)[0])
    r = run(g, 2)
    x0[0] = -3
    return r, run(g, 2), n


@case
def numpy_runs_code_on_an_outside_array(jit):
    a = array(2, 3)
    n = [0]

    def row(v):
        n[0] += 1
        return v.sum()

    g = jit(lambda x: x * float(np.apply_along_axis(row, 1, a)[0]))
    r = run(g, 2)
    a[0] += 1
    r += run(g, 2)
    a[0] += 1
    return r, run(g, 2), n


@case(full_graph=False)
def a_solvers_function_writes_through_a_copy_of_a_dict_of_arrays(jit):
    state = {"seen": np.zeros(2)}

    def residual(t, held):
        shallow = held.copy()
        shallow["seen"] += 1
        return t - 0.5

    def step(x):
        scipy.optimize.brentq(residual, 0.0, 1.0 + x.abs().sum().item(), args=(state,))
        return x + tensor(state["seen"], dtype="float32")

    step = jit(step)
    return [step(tensor([1.0, 2.0])) for _ in range(3)], state


@case(refused=True)
def a_kept_function_reads_an_object_that_has_changed_since(jit):
    state = types.SimpleNamespace(gain=0)

    def f(x):
        scaled = np.vectorize(lambda v: v * state.gain)
        state.gain += 1
        return scaled(x.numpy())

    return run(jit(f), 3)
