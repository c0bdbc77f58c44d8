"""Effects that Python reaches with no call in the source: truth tests, descriptors, getters, caches and files."""

import array
import dataclasses
import functools
import io
import operator
import pathlib
import random
import shutil
import tempfile

import numpy as np
from jit.cases import case, tensor
from jit.steps import rescued, run

import jitgraph as paddle


def again(jit, body):
    return run(jit(rescued(body)), 4)


@case(full_graph=False)
def typed_array_or_default(jit):
    a = array.array("d", [1, 2])

    def body(x):
        k = (a and a.pop()) or 0.5
        return x * k

    return again(jit, body), list(a)


@case(full_graph=False)
def assert_pool_then_pop(jit):
    a = bytearray([1, 2, 3, 4])

    def body(x):
        assert a, "empty"
        return x * a.pop()

    return again(jit, body), list(a)


@case(full_graph=False)
def noise_scaled_in_place(jit):
    rng = np.random.default_rng(0)

    def body(x):
        n = rng.normal(size=3)
        n *= 2
        n[0] += 1
        n.shape = (3, 1)
        return x + paddle.to_tensor(n[:, 0], "float32")

    return again(jit, body), rng.random()


@case(full_graph=False)
def setattr_through_property(jit):
    out = io.StringIO()

    class C:
        @property
        def lr(s):
            out.write("r")
            return 0.5

        @lr.setter
        def lr(s, v):
            out.write("w")

    c = C()

    def body(x):
        c.lr = 2
        return x * c.lr

    return again(jit, body), out.getvalue()


@case(full_graph=False)
def descriptor_samples(jit):
    rng = random.Random(0)

    class Uniform:
        def __get__(s, o, t=None):
            return rng.random()

    class Aug:
        scale = Uniform()

    a = Aug()
    return again(jit, lambda x: x * a.scale), rng.random()


@case(full_graph=False)
def dataclass_replace_draws(jit):
    rng = random.Random(0)

    @dataclasses.dataclass
    class C:
        k: int

        def __post_init__(s):
            s.seed = rng.random()

    c = C(1)
    return again(jit, lambda x: x * dataclasses.replace(c, k=2).seed), rng.random()


@case(full_graph=False)
def dict_missing_draws(jit):
    rng = random.Random(0)

    class D(dict):
        def __missing__(s, k):
            return rng.random()

    d = D()
    return again(jit, lambda x: x * d["a"]), rng.random()


@case(full_graph=False)
def dataset_len_getitem(jit):
    rng = random.Random(0)

    class D:
        def __len__(s):
            return 2

        def __getitem__(s, i):
            if i >= 2:
                raise IndexError
            return rng.random()

    d = D()
    return again(jit, lambda x: x * sum(a * i for i, a in enumerate(d))), rng.random()


@case(full_graph=False)
def methodcaller_callbacks(jit):
    out = io.StringIO()

    class C:
        def end(s, mark, *, times):
            out.write(mark * times)

    cs = [C(), C()]
    fire = operator.methodcaller("end", "e", times=2)

    def body(x):
        for c in cs:
            fire(c)
        return x

    return again(jit, body), out.getvalue()


@case(full_graph=False)
def map_partial_augment(jit):
    rng = random.Random(0)

    def aug(v, s):
        return v + rng.random() * s

    return again(jit, lambda x: list(map(functools.partial(aug, s=2), [x, x * 2]))), rng.random()


@case(full_graph=False)
def map_callable_object(jit):
    rng = random.Random(0)

    class A:
        def __call__(s, v):
            return v + rng.random()

    a = A()
    return again(jit, lambda x: list(map(a, [x, x * 2]))), rng.random()


@case(full_graph=False)
def own_iterator_next_default(jit):
    rng = random.Random(0)

    class S:
        def __iter__(s):
            return s

        def __next__(s):
            return rng.random()

    s = S()
    return again(jit, lambda x: x * next(s, 0.0)), rng.random()


@case(refused=True)
def cached_loader(jit):
    out = io.StringIO()

    @functools.lru_cache
    def load(k):
        out.write(f"load{k}")
        return k * 2.0

    def body(x):
        return x * load(int(x.argmax()))

    return again(jit, body), out.getvalue()


@case(refused=True)
def cached_noise_by_label(jit):
    rng = random.Random(0)

    @functools.cache
    def noise(k):
        return rng.random()

    return run(jit(lambda x: x * noise(int(x.argmax()))), 6)


@case(refused=True)
def cached_counter(jit):
    n = []

    @functools.cache
    def w(k):
        n.append(1)
        return k * 2.0

    return run(jit(lambda x: x * w(int(x.argmax()))), 6), n


@case
def cached_pure_table(jit):
    @functools.cache
    def w(k):
        t = np.hanning(k + 3)
        t /= 2
        return t

    return run(jit(lambda x: x * paddle.to_tensor(w(int(x.argmax())).sum(), "float32")), 6)


@case
def regex_table_file(jit):
    d = tempfile.mkdtemp()
    p = d + "/a.txt"
    g = jit(lambda x: x * float(np.fromregex(p, r"(\d+)", [("a", float)])["a"][0]))
    r = []
    for i in range(3):
        pathlib.Path(p).write_text(str(i + 1))
        r.append(g(tensor([1.0, 2.0])))
    shutil.rmtree(d)
    return r


@case
def memmap_table(jit):
    d = tempfile.mkdtemp()
    p = d + "/a.npy"
    g = jit(lambda x: x * float(np.lib.format.open_memmap(p, mode="r")[0]))
    r = []
    for i in range(3):
        np.save(p, np.full(2, i + 1.0))
        r.append(g(tensor([1.0, 2.0])))
    shutil.rmtree(d)
    return r


@case
def masked_statistics(jit):
    m = np.ma.array([1.0, 2, 3, 4], mask=[0, 0, 0, 0])
    g = jit(lambda x: x * float(m.mean()))
    r = []
    for i in range(3):
        r.append(g(tensor([1.0, 2.0])))
        m[i] = np.ma.masked
    return r
