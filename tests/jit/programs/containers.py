"""Dicts, deques, lists and generators whose content or order only a run can settle."""

import collections
import dataclasses

import numpy as np
from jit.cases import array, case, fixed, probe, tensor
from jit.steps import run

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


@case
def axis_chosen_by_a_branch(jit):
    def f(x):
        axis = 0 if x.sum() > 0 else -1
        return nn.functional.softmax(x, axis=axis) + x.sum(axis).max()

    return two(jit, f)


@case
def layers_zipped_with_a_tensor_range(jit):
    layers = fixed(nn.LayerList([nn.Linear(3, 3) for _ in range(3)]))

    def f(x, n):
        for layer, i in zip(layers, range(n)):
            x = layer(x) + i
        return x

    return with_lengths(jit, f)


@case
def collected_numbers_become_a_tensor(jit):
    def f(x, n):
        picked = [i for i in range(n) if i != 1]
        return x[picked], paddle.to_tensor(picked), paddle.to_tensor([i / 3 for i in picked])

    return with_lengths(jit, f)


@case
def attribute_added_to_a_class(jit):
    @dataclasses.dataclass
    class Options:
        power: int = 1

    mine, default = Options(), Options()

    def f(x):
        return x * getattr(mine, "gain", 1.0) + (mine == default)

    compiled = jit(f)
    results = [compiled(tensor(MIX))]
    Options.gain = 3.0
    results.append(compiled(tensor(MIX)))
    mine.power = 2
    return results, compiled(tensor(MIX))


@case
def generator_steered_by_tensors(jit):
    def halvings(x, floor=0.3):
        while x.abs().max() > floor:
            x = x * 0.5
            yield x
        yield -x

    def both(x):
        yield from halvings(x)
        yield from halvings(x * 4, 1.0)

    def f(x):
        total, count = x, 0
        for term in both(x):
            scaled = term * count
            if term.sum() > 0:
                count += 1
            total = total * 0.5 + scaled
        return total, paddle.stack(list(halvings(x))), sum(halvings(x))

    return probe(jit(f), [POS], [NEG * 5], [MIX * 0.1])


@case
def endless_generator_left_on_a_tensor(jit):
    def terms(x):
        term, k = x, 1
        while True:
            yield term
            k += 1
            term = term * x / k

    def series(x):
        total = 1.0
        for term in terms(x):
            if term.abs().max() < 0.01:
                break
            total = total + term
        return total * term

    def f(x):
        return series(x) if x.sum() > 0 else series(x * 2)

    return two(jit, f)


@case
def generator_sees_what_its_consumer_changes(jit):
    def f(x, n):
        scale = [1.0]

        def rows():
            for i in range(n):
                if x[i].sum() * scale[0] > -0.2:
                    yield x[i] * scale[0]

        for row in rows():
            scale[0] = -scale[0]
            if row.max() > 0.95:
                return row
        else:
            scale[0] *= 3
        return sum(map(lambda i: x[i], range(n))) * scale[0]

    return with_lengths(jit, f)


@case
def counter_in_a_list_under_a_branch(jit):
    n = [0]

    def f(x):
        if x.sum() > 0:
            n[0] += 1
        return x * 2

    return run(jit(f), 7), n


@case
def state_list_item_under_a_branch(jit):
    s = [paddle.zeros([3]), paddle.ones([3])]

    def f(x):
        if x.sum() > 0:
            s[0] = s[0] + x
        else:
            s.append(x)
        return s[0] * 1

    return run(jit(f), 4), s


@case
def history_cleared_under_a_branch(jit):
    h = []

    def f(x):
        h.append(x.sum().item())
        if x[0] > 0.6:
            h.clear()

    return run(jit(f), 9), h


@case
def history_popped_under_a_branch(jit):
    h = [1.0, 2.0, 3.0, 4.0]

    def f(x):
        if x[0] > 0:
            return h.pop()
        return 0.0

    return run(jit(f), 5), h
