"""Copying, extending and probing containers and objects, some of whose entries only some paths set."""

import collections
import types

import scipy.optimize
from jit.cases import case
from jit.steps import run

import jitgraph as paddle


def terms(x):
    d = {"pde": x * 2}
    if x.sum() > 0:
        d["bc"] = x * 3
    return d


def kind_of_error(g):

    def call(*a):
        try:
            return g(*a)
        except (KeyError, AttributeError, IndexError, ValueError) as e:
            return type(e).__name__

    return call


@case
def optional_key_is_copied(jit):
    return run(jit(lambda x: terms(x).copy()))


@case
def optional_key_updates_defaults(jit):

    def f(x):
        d, e = ({"bc": x, "ic": x}, {})
        d.update(terms(x))
        e.update(terms(x), last=x)
        return (d, e)

    return run(jit(f))


@case
def optional_key_updates_outside_state(jit):
    log = {}

    def f(x):
        log.update(terms(-x))
        return log.get("bc", x)

    return (run(jit(f)), log)


@case
def optional_attribute_is_probed(jit):

    def f(x):
        s = types.SimpleNamespace()
        if x.sum() > 0:
            s.h = x * 2
        return (getattr(s, "h", x), s.h + 1 if hasattr(s, "h") else x)

    return run(jit(f))


@case
def optional_attribute_of_a_layer_is_probed(jit):
    layer = paddle.nn.Identity()

    def f(x):
        if x.sum() < 0:
            layer.gain = 3.0
        return (x * getattr(layer, "gain", 2.0), hasattr(layer, "gain"))

    return run(jit(f))


@case(full_graph=False)
def optional_key_moved_to_end(jit):

    def f(x):
        d = collections.OrderedDict(a=x)
        if x.sum() > 0:
            d["b"] = x * 2
        d.move_to_end("b")
        return d["a"]

    return run(kind_of_error(jit(f)))


@case(full_graph=False)
def optional_attribute_is_deleted(jit):

    def f(x):
        s = types.SimpleNamespace()
        if x.sum() > 0:
            s.h = x
        del s.h
        return x * 2

    return run(kind_of_error(jit(f)))


@case
def defaultdict_copy_keeps_switched_factory(jit):
    d = collections.defaultdict(float)
    g = jit(lambda x: x * d.copy()["w"])
    out = run(g, 2)
    d.default_factory = lambda: 2.0
    return out + run(g, 2)


@case
def extend_with_own_generator(jit):

    def f(x):
        ys = [x]
        ys.extend(ys[-1] * 2 for _ in range(3))
        return ys

    return run(jit(f))


@case
def update_with_own_generator(jit):

    def f(x):
        d = {0: x}
        d.update((k, d[k - 1] * 2) if k - 1 in d else (k, x) for k in range(1, 4))
        return d

    return run(jit(f))


@case
def deque_extended_by_own_generator(jit):

    def f(x):
        q = collections.deque([x], maxlen=3)
        q.extend(q[-1] * 2 for _ in range(3))
        return list(q)

    return run(jit(f))


@case(refused=True)
def objective_writes_through_copy(jit):
    cfg = {"stats": {"calls": 0}}

    def f(x):

        def objective(t):
            mine = cfg.copy()
            mine["stats"]["calls"] += 1
            return (t - 1) ** 2 + float(x.sum())

        before = cfg["stats"]["calls"]
        scipy.optimize.minimize_scalar(objective)
        return x * (cfg["stats"]["calls"] - before)

    return run(jit(f), 3)


@case(refused=True)
def objective_writes_through_slice(jit):
    rows = [[0.0]]

    def f(x):

        def obj(t):
            r = rows[:] + []
            r[0][0] += 1
            return (t - 1) ** 2

        before = rows[0][0]
        scipy.optimize.minimize_scalar(lambda t: obj(t) + float(x.sum()))
        return x * (rows[0][0] - before)

    return run(jit(f), 3)


@case(refused=True)
def objective_writes_through_comprehension(jit):
    rows = [[0.0]]

    def f(x):

        def obj(t):
            r = [a for a in rows]
            r[0][0] += 1
            return (t - 1) ** 2 + float(x.sum())

        before = rows[0][0]
        scipy.optimize.minimize_scalar(obj)
        return x * (rows[0][0] - before)

    return run(jit(f), 3)
