"""A call that stops and starts again, after its callbacks have had their effects."""

import collections
import contextlib
import dataclasses
import functools
import io
import itertools
import math
import os
import queue
import random

import numpy as np
import scipy.optimize
from jit.cases import case, tensor
from jit.steps import rescued, run, signed

import jitgraph as paddle
from jitgraph import nn


@case(refused=True)
def environ_setdefault_then_get(jit):
    def f(x):
        os.environ.setdefault("JG_TEST_SCALE", "3")
        return x * int(os.environ.get("JG_TEST_SCALE", "1"))

    try:
        return run(jit(f))
    finally:
        os.environ.pop("JG_TEST_SCALE", None)


@case(full_graph=False)
def fault_after_an_operator_that_prints(jit):
    out = io.StringIO()

    class Log:
        def __lshift__(self, v):
            out.write(v)

    log = Log()

    def f(x):
        log << "a"
        try:
            return math.sqrt(x.sum().item())
        except ValueError:
            return 0.0

    return run(jit(f)), out.getvalue()


@case(full_graph=False)
def fault_after_a_mapped_effect(jit):
    out = io.StringIO()

    def f(x):
        list(map(out.write, "ab"))
        max([1, 2], key=lambda v: out.write("k"))
        try:
            return math.sqrt(x.sum().item())
        except ValueError:
            return 0.0

    return run(jit(f)), out.getvalue()


@case(full_graph=False)
def fault_after_next_and_unpacking(jit):
    it = itertools.count()
    pairs = zip(itertools.count(), itertools.count(5))

    def f(x):
        a, b = next(pairs)
        c, d = itertools.islice(it, 2)
        try:
            return math.sqrt(x.sum().item()) + a + b + c + d
        except ValueError:
            return float(a + b + c + d)

    return run(jit(f))


@case(full_graph=False)
def fault_after_a_callback_changed_its_own_state(jit):
    calls = []

    def g(v):
        calls.append(1)
        return v - 0.5

    def f(x):
        r = scipy.optimize.brentq(g, 0, 1)
        s = np.apply_along_axis(g, 0, x.numpy())
        try:
            return math.sqrt(x.sum().item()) + r + float(s[0])
        except ValueError:
            return 0.0

    return run(jit(f)), len(calls)


@case
def pure_callback_with_an_effect_then_a_new_type(jit):
    calls = []

    def g(v):
        calls.append(1)
        return v * 2

    return run(jit(lambda x: x + paddle.to_tensor(np.apply_along_axis(g, 0, x.numpy())))), len(calls)


@case(full_graph=False)
def rerun_after_a_sampler_of_the_user(jit):
    rng = np.random.default_rng(0)

    class S:
        def __iter__(self):
            return self

        def __next__(self):
            return int(rng.integers(99))

        def __getitem__(self, i):
            return int(rng.integers(99))

        def __call__(self):
            return int(rng.integers(99))

        @property
        def p(self):
            return int(rng.integers(99))

    s = S()
    return run(jit(rescued(lambda x: [next(s), s[0], s(), s.p, list(zip(range(2), s))])))


@case(full_graph=False)
def rerun_after_a_layer_that_draws(jit):
    rng = np.random.default_rng(0)

    class Noisy(nn.Layer):
        @property
        def k(self):
            return float(rng.normal())

        def forward(self, x):
            return x + float(rng.normal()) + self.k

    net = nn.Sequential(Noisy(), Noisy())
    return run(jit(rescued(lambda x: net(x))))


@case(refused=True)
def rerun_after_a_tensor_from_a_queue_is_changed(jit):
    q = queue.Queue()
    ts = [tensor([1.0]) for _ in range(5)]
    [q.put(t) for t in ts]

    def g(x):
        t = q.get()
        t += 1
        t.scale_(2.0)
        return 0

    return run(jit(rescued(g))), ts


@case(full_graph=False)
def rerun_after_a_cached_property_and_partial(jit):
    rng = random.Random(0)

    class A:
        @functools.cached_property
        def k(self):
            return rng.random()

        def __getattr__(self, name):
            return rng.random()

        def __bool__(self):
            return rng.random() < 0.5

        def __format__(self, spec):
            return str(rng.random())

    draw = functools.partial(rng.uniform, 0, 1)
    return run(jit(rescued(lambda x: (A().k, A().other, draw(), 1 if A() else 0, f"{A()}"))))


@case(full_graph=False)
def default_of_a_hosted_dict_is_own(jit):
    d = {}

    def f(x):
        mine = []
        got = d.get(x.argmax().item() + 5, mine)
        got.append(1)
        d[x.argmin().item()] = 1
        return mine

    return run(jit(f))


@case(full_graph=False)
def rerun_inside_a_with_and_a_decorator(jit):
    out = io.StringIO()

    @contextlib.contextmanager
    def span():
        out.write("(")
        yield
        out.write(")")

    @span()
    def g(x):
        with span(), contextlib.redirect_stdout(out):
            print("a")

    return run(jit(rescued(g))), out.getvalue()


@case(full_graph=False)
def rerun_after_comparisons_and_updates_that_log(jit):
    out = io.StringIO()

    class M:
        def __iadd__(self, v):
            out.write("+")
            return self

        def __gt__(self, v):
            out.write(">")
            return True

        def __contains__(self, v):
            out.write("i")
            return True

        def __neg__(self):
            out.write("-")
            return self

        def __radd__(self, v):
            out.write("r")
            return self

    def g(x):
        m = M()
        m += 1
        m = 1 + -m
        return m > 1, 1 in m

    return run(jit(rescued(g))), out.getvalue()


@case(full_graph=False)
def rerun_after_a_setter_and_a_factory(jit):
    rng = random.Random(0)

    class A:
        @property
        def v(self):
            return self._v

        @v.setter
        def v(self, k):
            self._v = k + rng.random()

    @dataclasses.dataclass
    class D:
        k: float = dataclasses.field(default_factory=lambda: rng.random())

    def g(x):
        a = A()
        a.v = 1
        return a.v, D().k

    return run(jit(rescued(g)))


@case(full_graph=False)
def array_in_a_queue_then_changed_then_fault(jit):
    q = queue.Queue()

    def body(x):
        a = x.numpy()
        q.put(a)
        a += 1
        return a

    return run(jit(rescued(body))), list(q.queue)


@case(full_graph=False)
def factory_effect_then_fault(jit):
    r = random.Random(0)
    d = collections.defaultdict(r.random)
    n = [0]

    def body(x):
        n[0] += 1
        return d[n[0]]

    return run(jit(rescued(body))), dict(d)


@case(full_graph=False)
def solver_then_fault(jit):
    n = [0]
    out = io.StringIO()

    def obj(t):
        n[0] += 1
        out.write("a")
        return t - 0.3

    return run(jit(rescued(lambda x: scipy.optimize.brentq(obj, 0, 1)))), n, out.getvalue()


@case(full_graph=False)
def printing_row_function_then_fault(jit):
    out = io.StringIO()

    def row(v):
        out.write("a")
        return v.sum()

    return run(jit(rescued(lambda x: float(np.apply_along_axis(row, 1, np.ones((2, 2)))[0])))), out.getvalue()


def _errors_of(step, table):
    """What `step` raises while `table` lacks its key, and then what it gives."""
    errors = []
    for x in signed():
        try:
            step(x)
        except (KeyError, ValueError) as error:
            errors.append(type(error).__name__)
    table["missing"] = 2.0
    return errors, step(signed()[1])


@case
def print_before_an_error_on_every_path(jit):
    out, table = io.StringIO(), {}

    def f(x):
        print("here", file=out)
        return x * table["missing"]

    return _errors_of(jit(f), table), out.getvalue()


@case
def another_error_on_each_path(jit):
    table = {}

    def f(x):
        if x.sum() > 0:
            raise ValueError("too large")
        return x * table["missing"]

    return _errors_of(jit(f), table)


@case(full_graph=False)
def layers_and_functions_stay_themselves(jit):
    out, layer = io.StringIO(), nn.Tanh()

    def twice(v):
        return v * 2

    def f(x):
        steps = [twice]
        steps.append(layer)
        kinds = isinstance(layer, nn.Tanh), type(layer).__name__, steps[1] is layer, steps.index(twice)
        out.write(f"{kinds}")
        return x * sum(map(bool, kinds))

    return run(jit(rescued(f)), 4), out.getvalue()


@case(full_graph=False)
def an_exit_stack_is_entered_again(jit):
    out = io.StringIO()

    @contextlib.contextmanager
    def section(name):
        out.write(name)
        yield
        out.write("/")

    def f(x):
        with contextlib.ExitStack() as stack:
            stack.enter_context(section("a"))
            stack.callback(out.write, "c")
            return x * 2

    return run(jit(rescued(f)), 4), out.getvalue()
