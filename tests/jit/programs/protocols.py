"""Corners of Python's object model: copying, identity, special methods, classes and builtins."""

import argparse
import builtins
import collections
import copy
import dataclasses
import enum
import functools
import io
import os
import re
import types
import weakref

import numpy as np
from jit.cases import array, case, fixed, tensor
from jit.steps import changing, counting, descend, run, trainee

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


@case
def frozensets_and_ranges_that_are_equal(jit):
    g = jit(lambda x, s, r: (x + 1, [type(k).__name__ for k in s], r.stop))
    return [g(tensor([1.0]), frozenset([k]), r) for k, r in ((1, range(0, 3, 2)), (1.0, range(0, 4, 2)))]


@case
def enum_with_methods_and_flags(jit):
    k = [1]

    class M(enum.Flag):
        A = 1
        B = 2

        @property
        def gain(self):
            return self.value * k[0]

    s = [M.A]
    g = jit(lambda x: x * s[0].gain + (M.B in s[0] | M.A) + len(list(M)) + M["A"].value)
    return changing(g, lambda: k.__setitem__(0, 2), lambda: s.__setitem__(0, M.B))


@case
def class_namespace_is_listed(jit):
    class C:
        a = 1.0

    g = jit(lambda x: x * C.__dict__["a"] + sum(v for k, v in vars(C).items() if k[0] != "_") + len(C.__subclasses__()))
    keep = []
    return changing(
        g, lambda: setattr(C, "a", 2.0), lambda: setattr(C, "b", 3.0), lambda: keep.append(type("D", (C,), {}))
    )


@case
def dir_and_annotations(jit):
    class C:
        a: int = 1

    c = C()
    g = jit(lambda x: x * len(C.__annotations__) + len(C.__name__) + len(type(c).__doc__ or ""))
    return changing(
        g,
        lambda: C.__annotations__.update(b=int),
        lambda: setattr(C, "__name__", "Long"),
        lambda: setattr(C, "__doc__", "doc"),
    )


@case(refused=True)
def instance_of_an_inner_class_is_returned(jit):
    def f(x, i):
        y = x * 2

        class C:
            def m(self):
                return y + i

        return C()

    return [c.m() for c in counting(jit(f), 3)]


@case
def print_options_change_between_calls(jit):
    g = jit(lambda x: (x + 1, str(np.array([1 / 3])), np.array2string(np.array([2 / 3]))))
    out = run(g, 1)
    with np.printoptions(precision=2):
        return out, run(g, 1)


@case
def gradient_is_read_and_replaced(jit):
    net, opt = trainee()
    kept = []

    def f(x):
        net(x).sum().backward()
        kept.append(net.bias.grad)
        net.weight.grad = net.weight.grad * 0.5
        opt.step()
        opt.clear_grad(set_to_zero=bool(len(kept) % 2))

    run(jit(f))
    return kept, net.parameters()


@case
def argparse_options(jit):
    o = argparse.Namespace(k=2, name="a_b")
    return run(jit(lambda x: x * o.k + ("k" in o) + len(vars(o)) + len(o.name.split("_"))), 2)


@case
def partialmethod_plain(jit):
    class A:
        def m(self, k, x):
            return x * k

        n = functools.partialmethod(m, 2)

    a = A()
    return run(jit(lambda x: a.n(x)), 2)


@case
def function_is_bound_by_hand(jit):
    class A:
        k = 2

    def m(self, x):
        return x * self.k

    a = A()
    return run(jit(lambda x: m.__get__(a)(x) + types.MethodType(m, a)(x)), 2)


@case(refused=True)
def decorators_inside(jit):
    def twice(g):
        @functools.wraps(g)
        def w(*a, **k):
            return g(g(*a, **k))

        return w

    def f(x):
        @twice
        @paddle.no_grad()
        def h(v):
            return v * 2

        @functools.lru_cache(None)
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)

        return h(x) * fib(5) + len(h.__name__)

    return run(jit(f), 2)


@case
def copies_of_ordinary_things(jit):
    @dataclasses.dataclass
    class C:
        a: list

    c, t, n = C([1]), collections.namedtuple("T", "a")([2]), collections.Counter(a=1)
    return run(
        jit(
            lambda x: (
                x * copy.deepcopy(c).a[0]
                + copy.deepcopy(t).a[0]
                + copy.copy(n)["a"]
                + copy.deepcopy(x.shape)[0]
                + len(copy.deepcopy({1}))
                + copy.copy(x)
            )
        ),
        2,
    )


@case
def registry_with_a_metaclass(jit):
    class M(type):
        made = {}

        def __call__(cls, *a):
            return super().__call__(*a)

        def __len__(cls):
            return 2

    class A(metaclass=M):
        def __init__(self, v):
            self.v = v

    return run(jit(lambda x: A(x).v * len(A)), 2)


@case
def device_and_mode_queries(jit):
    return run(
        jit(
            lambda x: (
                x * (paddle.get_device() == "cpu")
                + paddle.distributed.get_world_size()
                + paddle.is_grad_enabled()
                + paddle.finfo(x.dtype).eps
                + len(str(x.dtype))
                + x.place.is_cpu_place()
                + int(os.getenv("JG_NONE", "1"))
            )
        ),
        2,
    )


@case
def returned_tuple_is_the_argument(jit):
    g = jit(lambda x, t: (x + 1, t))
    t = (1, [2])
    return [(g(tensor([1.0]), t)[1] is t, g(tensor([1.0]), t)[1][1] is t[1]) for _ in range(2)]


@case
def layer_is_printed_and_pickled(jit):
    net, opt = trainee()
    out = io.StringIO()

    def f(x):
        descend(net, opt, x)
        print(net, net.bias, [net.bias], file=out, sep="|")

    run(jit(f), 2)
    return re.sub(r"\d{4,}", "", out.getvalue())


@case
def dict_comp_order(jit):
    log = []

    def k(i):
        log.append(("k", i))
        return i % 2

    def v(i):
        log.append(("v", i))
        return i

    return run(jit(lambda x: {k(i): v(i) * x for i in range(3)}), 2), log


@case
def dict_comp_duplicate_key(jit):
    return run(jit(lambda x: list({k: v for k, v in zip("aba", x.tolist()) if v > 0.4}.items())), 9)


@case
def set_comp_filter(jit):
    return run(jit(lambda x: {i for i in range(3) if x[i] > 0.4}), 7)


@case
def set_of_chosen_strings(jit):
    return run(jit(lambda x: set(["a" if x[0] > 0 else "b", "a"])))


@case
def range_to_numpy_with_step(jit):
    return run(jit(lambda x: np.array(range(9, x.argmax().item(), -2))), 7)
