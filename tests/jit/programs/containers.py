"""Dicts, deques and lists whose content or order only a run can settle."""

import collections

import numpy as np
from jit.cases import array, case, probe, tensor

import jitgraph as paddle

nn = paddle.nn
POS = array(2, 3, seed=1, low=0.2, high=1.0)
NEG = array(2, 3, seed=2, low=-1.0, high=-0.2)
MIX = array(2, 3, seed=3)
SEQ = array(5, 3, seed=4)


def ints(values):
    return np.array(values, "int64")


def two(jit, f):
    return probe(jit(f), [POS], [NEG])


def with_lengths(jit, f):
    return probe(jit(f), [SEQ, ints(2)], [-SEQ, ints(5)])


@case
def sorted_by_tensor_key(jit):

    def f(x):
        a = sorted([x[0], x[1], x[0] * x[1]], key=lambda t: t.sum())
        return a[0] + 2 * a[2]

    return two(jit, f)


@case
def list_slice_tensor_bound(jit):

    def f(x, n):
        r = [x[i] * i for i in range(5)]
        return sum(r[:n])

    return with_lengths(jit, f)


@case
def deque_window_in_loop(jit):

    def f(x, n):
        d = collections.deque([x[0], x[0]], maxlen=2)
        for i in range(n):
            d.append(d[0] * x[i] + d[-1])
        return d[-1]

    return with_lengths(jit, f)


@case
def dict_key_added_in_branch(jit):

    def f(x):
        d = {"a": x.sum()}
        if x.sum() > 0:
            d["b"] = x.max()
        return sum(d.values()) + d.get("b", 1.0) + len(d)

    return two(jit, f)


@case
def python_int_ops(jit):

    def f(x, n):
        k = 0
        for i in range(n):
            k = ((k * 7 + (1 << i)) ^ 3 | (i >> 1) & ~i) % 11
        return x * k * 2.0 ** (-k) * (-1) ** k

    return with_lengths(jit, f)


@case
def deque_on_self(jit):

    class N(nn.Layer):
        def __init__(self):
            super().__init__()
            self.q = collections.deque(maxlen=2)

        def forward(self, x):
            self.q.append(x.detach())
            return paddle.stack(list(self.q)).mean(0) + len(self.q) + (self.q[0] if self.q else 0)

    n = jit(N())
    return ([n(tensor(a)) for a in (POS, NEG, MIX, POS, MIX)], list(n.q))


@case
def optional_keys_loop(jit):

    def f(x):
        d = {"a": x.sum()}
        if x.sum() > 0:
            d["b"] = x.max()
        if x[0, 0] > 0.3:
            d["cc"] = x.min()
        t = 0.0
        for k, v in d.items():
            t = t + v * len(k)
        for k in d:
            t = t * d[k]
        return t

    return probe(jit(f), [POS], [NEG], [POS * 0.3])
