"""Branches on tensors, and paths that disagree."""

from dataclasses import dataclass

import numpy as np
from jit.cases import array, case, fixed, probe, tensor

import jitgraph as paddle

nn = paddle.nn
F = paddle.nn.functional

POS = array(2, 3, seed=1, low=0.2, high=1.0)
NEG = array(2, 3, seed=2, low=-1.0, high=-0.2)
MIX = array(2, 3, seed=3)
SEQ = array(5, 3, seed=4)


def ints(values):
    return np.array(values, "int64")


def floats(values):
    return np.array(values, "float32")


# Branches


@case
def if_else(jit):
    def f(x):
        if x.mean() > 0:
            y = x * x
        else:
            y = paddle.exp(x) - 1
        return y + x

    return probe(jit(f), [POS], [NEG], [MIX])


@case
def elif_chain(jit):
    def f(x, step):
        if step < 10:
            y = x * 0.1
        elif step < 100:
            y = paddle.tanh(x)
        elif step == 100:
            y = x
        else:
            y = x * x
        return y * 2

    return probe(jit(f), *[[MIX, ints(step)] for step in (3, 50, 100, 700)])


@case
def nested_if(jit):
    def f(x, y):
        if x.sum() > 0:
            z = x * y
            if y.sum() > 0:
                z = z + paddle.sin(x)
        else:
            if y.sum() > 0:
                z = y * y
            else:
                z = x - y
            z = z * 3
        return z

    return probe(jit(f), [POS, POS], [POS, NEG], [NEG, POS], [NEG, NEG])


@case
def if_without_else(jit):
    def clip_by_norm(x):
        norm = paddle.sqrt((x * x).sum())
        if norm > 1:
            x = x / norm
        return x * 2, norm

    return probe(jit(clip_by_norm), [POS * 3], [POS * 0.1])


@case
def early_returns(jit):
    def f(x, y):
        if x.max() < 0:
            return y * 2, x.sum()
        z = x * y
        if z.min() > 0:
            if z.sum() > 10:
                return paddle.log(z), z.mean()
            z = z * z
        return z + 1, y.sum()

    return probe(jit(f), [NEG, POS], [POS * 20, POS], [POS, POS], [POS, NEG])


@case
def ternary(jit):
    def huber(x):
        error = x.abs().mean()
        loss = 0.5 * error * error if error < 1 else error - 0.5
        return loss * (2.0 if x.sum() > 0 else 0.5)

    return probe(jit(huber), [POS], [NEG], [POS * 5], [NEG * 5])


@case
def and_or_not(jit):
    def f(x, y):
        if (x.sum() > 0 and y.sum() > 0) or not x.abs().max() < 2:
            return x * y
        return x - y

    return probe(jit(f), [POS, POS], [POS, NEG], [NEG, POS], [NEG * 9, POS])


@case
def short_circuit_protects_an_index(jit):
    def leading_positive_sum(x, n):
        i = paddle.zeros([], "int64")
        total = paddle.zeros([])
        while i < n and paddle.gather(x, i) > 0:
            total = total + x[i] * x[i]
            i = i + 1
        return total, i

    return probe(jit(leading_positive_sum), [floats([1, 2, -1, 3]), ints(4)], [floats([1, 2, 3, 4]), ints(4)])


@case
def chained_comparison(jit):
    def f(x):
        if 0 < x.mean() <= 1:
            return x * x
        return -x

    return probe(jit(f), [POS], [NEG], [POS * 5])


@case
def python_and_tensor_conditions(jit):
    def pool(x, mask):
        if mask is not None and mask.any():
            weight = mask.astype("float32")
            return (x * weight).sum() / weight.sum()
        return x.mean()

    return probe(jit(pool), [MIX, None], [MIX, MIX > 0], [MIX, MIX > 5])


@case
def temporary_in_one_branch(jit):
    def f(x):
        if x.sum() > 0:
            gram = paddle.matmul(x, x, transpose_y=True)
            label = "mixed"  # noqa: F841
            x = paddle.matmul(gram, x)
        return paddle.tanh(x)

    return probe(jit(f), [POS], [NEG])


@case
def branches_choose_layers(jit):
    class Router(nn.Layer):
        def __init__(self):
            super().__init__()
            self.left = nn.Linear(3, 2)
            self.right = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))

        def forward(self, x):
            if x.mean() > 0:
                y = self.left(x)
            else:
                y = self.right(x)
            return F.softmax(y)

    net = fixed(Router())
    return probe(jit(net), [POS], [NEG], [POS], params=net.parameters())


@case
def branches_differ_in_length(jit):
    def f(x):
        if x.sum() > 0:
            y = paddle.concat([x, x * x])
        else:
            y = x[:1]
        return y / y.shape[0]

    return probe(jit(f), [POS], [NEG])


@case
def nan_in_untaken_branch(jit):
    def f(x):
        if x.min() > 0:
            y = paddle.log(x) + paddle.sqrt(x)
        else:
            y = x * 2
        return y * y

    return probe(jit(f), [POS], [NEG], [POS * 0])


@case
def python_scalars_set_in_branches(jit):
    def f(x):
        if x.sum() > 0:
            scale, repeats, flip = 0.5, 3, False
        else:
            scale, repeats, flip = 2.0, 1, True
        for _ in range(repeats):
            x = paddle.sin(x) * scale
        return -x if flip else x

    return probe(jit(f), [POS], [NEG])


@case
def dict_through_branches(jit):
    def f(x):
        losses = {"main": (x * x).mean(), "extra": paddle.zeros([])}
        if x.min() < 0:
            losses["extra"] = F.relu(-x).sum()
        else:
            losses["main"] = losses["main"] * 2
        return losses["main"], sum(losses.values())

    return probe(jit(f), [POS], [MIX])


@dataclass
class Body:
    position: object
    velocity: object


@case
def dataclass_through_branches(jit):
    def bounce(x, v):
        body = Body(x + 0.1 * v, v)
        if body.position.min() < 0:
            body = Body(body.position.abs(), -0.8 * body.velocity)
        else:
            body.velocity = body.velocity - 0.1
        return body.position, body.velocity

    return probe(jit(bounce), [POS, MIX], [NEG, MIX])


@case
def attribute_assigned_in_branches(jit):
    class Net(nn.Layer):
        def __init__(self):
            super().__init__()
            self.gain = None

        def forward(self, x):
            if x.sum() > 0:
                self.gain = x.max()
            else:
                self.gain = x.mean() * 2
            return x * self.gain

    return probe(jit(Net()), [POS], [NEG], [POS * 2])


@case
def buffer_updated_in_a_branch(jit):
    class PeakScaler(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("peak", paddle.full([], 0.1))

        def forward(self, x):
            top = x.abs().max().detach()
            if top > self.peak:
                paddle.assign(top, self.peak)
            return x / self.peak

    net = jit(PeakScaler())
    return [[net(tensor(x)), net.peak.clone()] for x in (POS, POS * 0.5, NEG * 4, MIX)]


@case
def boolean_mask_then_branch(jit):
    def f(x):
        kept = x[x > 0]
        if kept.shape[0] > 0:
            return (kept * kept).mean()
        return x.sum() * 0.1

    return probe(jit(f), [MIX], [POS], [NEG])


@case
def assert_on_a_tensor(jit):
    def f(x):
        assert x.min() > 0, "needs positive input"
        return paddle.log(x)

    compiled = jit(f)
    before = probe(compiled, [POS])
    try:
        compiled(tensor(NEG, grad=True))
        raised = False
    except (AssertionError, ValueError):
        raised = True
    return before, raised, probe(compiled, [POS * 2])


# Paths that disagree in rank, dtype or type, and updates hidden from the loop: right, or refused.


@case
def branches_differ_in_rank(jit):
    def f(x):
        y = x.sum(axis=0) if x.sum() > 0 else x
        return y * y.ndim

    return probe(jit(f), [POS], [NEG])


@case
def branches_differ_in_dtype(jit):
    def f(x):
        if x.sum() > 0:
            y = (x * 10).astype("int64")
        else:
            y = x * 10
        return y

    compiled = jit(f)
    return compiled(tensor(POS)), compiled(tensor(NEG))


@case
def one_branch_returns_none(jit):
    def f(x):
        if x.sum() > 0:
            return x * 2

    compiled = jit(f)
    return compiled(tensor(POS)), compiled(tensor(NEG))


@case
def variable_from_one_branch_used_later(jit):
    def f(x):
        if x.sum() > 0:
            y = x * 2
        return y + 1

    compiled = jit(f)
    first = compiled(tensor(POS))
    try:
        return first, compiled(tensor(NEG))
    except (NameError, ValueError):
        return first, "raised"


@case
def state_starts_as_none(jit):
    def f(x, n):
        h = None
        for t in range(n):
            h = x[t] if h is None else paddle.tanh(h + x[t])
        return h

    return probe(jit(f), [SEQ, ints(1)], [SEQ, ints(4)])


@case
def method_mutates_its_object_in_a_loop(jit):
    class Average:
        def __init__(self):
            self.total, self.count = paddle.zeros([3]), 0

        def add(self, value):
            self.total = self.total + value
            self.count += 1

    def f(x, n):
        average = Average()
        for t in range(n):
            average.add(x[t])
        return average.total / average.count

    return probe(jit(f), [SEQ, ints(2)], [SEQ, ints(5)])
