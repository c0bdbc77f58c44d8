"""Corners of Python's object model: copying, identity, special methods, classes and builtins."""

import builtins
import collections
import copy
import dataclasses
import enum
import functools
import weakref

import numpy as np
from jit.cases import array, case, fixed, tensor
from jit.steps import counting, descend, run

import jitgraph as paddle
from jitgraph import nn


@case
def union_keeps_the_class_of_a_dict(jit):
    def f(x):
        a = collections.OrderedDict(a=x) | {"b": x + 1}
        b = {"c": 1} | collections.defaultdict(int)
        return type(a).__name__, type(b).__name__, x + 1

    return run(jit(f))


@case
def a_name_in_builtins_changes(jit):
    g = jit(lambda x: x * JG_SCALE)  # noqa: F821
    out = []
    for builtins.JG_SCALE in (1, 2, 3):
        out += run(g, 1)
    del builtins.JG_SCALE
    return out


@case(refused=True)
def subclass_hook_registers(jit):
    names = []

    class Base:
        def __init_subclass__(cls):
            names.append(cls.__name__)

    def f(x):
        class Child(Base):
            pass

        return x * len(names)

    return run(jit(f)), names


@case(refused=True)
def finaliser_counts(jit):
    closed = []

    class Scope:
        def __del__(self):
            closed.append(1)

    def f(x):
        Scope()
        return x + 1

    return run(jit(f)), len(closed)


@case(refused=True)
def copy_obeys_getstate(jit):
    class Cache:
        def __init__(self):
            self.a, self.memo = 1, 2

        def __getstate__(self):
            return {"a": self.a, "memo": 0}

    cache = Cache()
    return run(jit(lambda x: x + copy.copy(cache).memo))


@case
def enum_member_with_state(jit):
    class Mode(enum.Enum):
        A = 1

    Mode.A.scale = 1
    g, out = jit(lambda x: x * Mode.A.scale), []
    for Mode.A.scale in (1, 2, 3):
        out += run(g, 1)
    return out


@case
def enum_member_is_written(jit):
    class Mode(enum.Enum):
        A = 1

        def __init__(self, v):
            self.uses = 0

    def f(x):
        Mode.A.uses += 1
        return x + 1

    return run(jit(f)), Mode.A.uses


@case
def identity_of_tuples(jit):
    default = (1, 2)
    g = jit(lambda x, t: x + 1 if t is default else x - 1)
    return [g(tensor(array(3)), t) for t in (default, tuple([1, 2]), default)]


@case
def namedtuple_subclass_with_attributes(jit):
    class P(collections.namedtuple("P", "a")):
        pass

    p = P(1)
    g, out = jit(lambda x: x * p.gain), []
    for p.gain in (1, 2, 3):
        out += run(g, 1)
    return out


@case
def key_hash_reads_a_nested_field(jit):
    @dataclasses.dataclass(frozen=True)
    class K:
        a: int

    table = {K(0): 1.0, K(1): 2.0, K(2): 5.0}
    return counting(jit(lambda x, i: x * table[K(i % 3)]), 7)


@case
def ordered_dataclass(jit):
    @dataclasses.dataclass(order=True)
    class V:
        a: int

    v = V(0)

    def f(x):
        v.a += 1
        return x + 1 if v < V(3) else x - 1

    return run(jit(f))


@case
def reversed_list_changes_meanwhile(jit):
    def f(x):
        xs = [1, 2, 3]
        for i in reversed(xs):
            xs[0] = 10
            x = x * i
        return x

    return run(jit(f), 2)


@case(refused=True)
def weak_proxy_is_written(jit):
    class T:
        step = 0

    t = T()
    proxy = weakref.proxy(t)

    def f(x):
        proxy.step += 1
        return x * t.step

    return run(jit(f)), t.step


@case(refused=True)
def cached_function_with_an_effect_on_one_path(jit):
    made = []

    @functools.cache
    def table(n):
        made.append(n)
        return n * 2.0

    def f(x):
        if x.sum() > 100:
            return x * table(1)
        return x * table(2)

    return run(jit(f)), made


@case(full_graph=False)
def errstate_raises(jit):
    def f(x):
        try:
            with np.errstate(all="raise"):
                return float(np.log(x.sum().item()))
        except FloatingPointError:
            return -1.0

    return run(jit(f))


@case(refused=True)
def class_defined_inside_is_returned(jit):
    def f(x):
        class Box:
            items = []

        Box.items.append(x + 1)
        return Box

    return [box.items for box in run(jit(f), 3)]


@case
def generator_expression_order(jit):
    log = []

    class Acc:
        def __radd__(self, o):
            log.append("add")
            return 0

    def item():
        log.append("item")
        return Acc()

    def f(x):
        return x + sum(item() for _ in range(2))

    return run(jit(f), 2), log


@case
def stored_exception_keeps_its_cause(jit):
    def f(x):
        try:
            try:
                {}["a"]
            except KeyError as e:
                raise ValueError("v") from e
        except ValueError as e:
            return x + 1, e

    return [(y, str(e), type(e.__cause__).__name__) for y, e in run(jit(f), 2)]


@case
def class_changes_bases_and_methods(jit):
    class A:
        def k(self):
            return 1

    class B:
        def k(self):
            return 2

    class C(A):
        pass

    c = C()
    g = jit(lambda x: x * c.k())
    out = run(g, 1)
    C.__bases__ = (B,)
    return out, run(g, 1)


@case
def user_number_protocols(jit):
    class Q:
        def __init__(self, v):
            self.v = v

        def __round__(self, n=None):
            return self.v

        def __divmod__(self, o):
            return self.v, o

        def __index__(self):
            return self.v

    q = Q(1)
    g = jit(lambda x: x * round(q) + divmod(q, 2)[0] + [1, 2, 3][q] + len(range(q)))
    out = run(g, 1)
    q.v = 2
    return out, run(g, 1)


@case
def index_protocol_alone(jit):
    class Q:
        v = 1

        def __index__(self):
            return self.v

    q = Q()
    g = jit(lambda x: x * [1, 2, 3][q] + len(range(q)))
    out = run(g, 1)
    q.v = 2
    return out, run(g, 1)


@case
def optimizer_state_before_the_first_step(jit):
    net = fixed(nn.Linear(3, 2))
    opt = paddle.optimizer.Momentum(0.1, parameters=net.parameters())

    def f(x):
        n = len(opt.state_dict())
        return descend(net, opt, x), n, len(opt.state_dict())

    return run(jit(f), 3)
