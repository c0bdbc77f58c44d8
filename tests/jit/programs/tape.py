"""One node for a compiled call, branch or loop must behave as the many nodes of eager code."""

import numpy as np
from jit.cases import array, case, fixed, probe, tensor

import jitgraph as paddle

nn = paddle.nn
POS = array(2, 3, seed=1, low=0.2, high=1.0)
NEG = array(2, 3, seed=2, low=-1.0, high=-0.2)
MIX = array(2, 3, seed=3)


def ints(values):
    return np.array(values, "int64")


def two(jit, f):
    return probe(jit(f), [POS], [NEG])


def leaf(data):
    return tensor(data, grad=True)


def grad(y, x):
    return paddle.grad(y.sum(), x, create_graph=True)[0]


def linear(seed=0):
    return fixed(nn.Linear(3, 1), seed)


def attempt(function):
    try:
        return function()
    except (RuntimeError, SystemError) as error:
        return type(error).__name__


@case
def each_trip_has_its_own_hook(jit):

    def f(x, n):
        for _ in range(n):
            x = paddle.sin(x) * 2
            s = x.detach()
            x.register_hook(lambda g, s=s: g * s)
        return x

    return probe(jit(f), [MIX, ints(3)], [POS, ints(1)])


@case(refused=True)
def hook_holds_the_counter(jit):

    def f(x, n):
        for i in range(n):
            x = paddle.sin(x) * 2
            x.register_hook(lambda g, k=i: g * (k + 1))
        return x

    return probe(jit(f), [MIX, ints(3)], [POS, ints(1)])


@case
def hook_uses_changing_float(jit):

    def f(x, k):
        y = x * x
        y.register_hook(lambda g: g * k)
        return y * 3

    return probe(jit(f), *[[POS, k] for k in (1.0, 2.0, 3.0, 4.0)])


@case
def caller_hooks_a_result_that_feeds_another(jit):

    def f(x):
        h = paddle.tanh(x)
        return (h, (h * x).sum())

    x = leaf(MIX)
    h, loss = jit(f)(x)
    h.register_hook(lambda g: g * 0 + 7)
    loss.backward()
    return x.grad


@case
def second_gradient_of_one_result_by_another(jit):

    def f(x, n):
        h = paddle.tanh(x)
        y = h
        for _ in range(n):
            y = paddle.sin(y) * h
        return (y, h)

    c = jit(f)

    def o(x, n):
        y, h = c(x, n)
        return grad(grad(y, h), h)

    return probe(o, [MIX, ints(2)])


@case
def grad_by_result_made_in_branch(jit):

    def f(x):
        if x.sum() > 0:
            h = x * x
            y = paddle.sin(h)
        else:
            h = x * 3
            y = h * h
        return (y, h)

    c = jit(f)
    r = []
    for a in (POS, NEG):
        y, h = c(leaf(a))
        r.append(paddle.grad(y.sum(), h, allow_unused=True))
    return r


@case
def grad_by_value_made_in_branch_inside(jit):

    def f(x):
        if x.sum() > 0:
            h = x * x
            y = paddle.sin(h)
        else:
            h = x * 3
            y = h * h
        return grad(y, h)

    return probe(jit(f), [POS], [NEG])


@case
def gradient_is_none_on_one_path(jit):

    def f(x, w):
        y = x * w if x.sum() > 0 else x * x
        gx, gw = paddle.grad(y.sum(), [x, w], allow_unused=True)
        return gx + (1 if gw is None else gw)

    c = jit(f)
    return [c(leaf(a), leaf(MIX)) for a in (POS, NEG)]


@case
def second_backward_raises(jit):

    def f(x):
        return paddle.exp(x * x).sum()

    y = jit(f)(leaf(MIX))
    y.backward()
    return attempt(y.backward)


@case
def separate_results_separate_backwards(jit):

    def f(x, w):
        return (paddle.exp(x).sum(), paddle.sin(w).sum())

    x, w = (leaf(MIX), leaf(POS))
    a, b = jit(f)(x, w)
    a.backward()
    n = w.grad
    b.backward()
    return (n, x.grad, w.grad)


@case
def mutate_input_after_call(jit):

    def f(x, b):
        return (x * x + b).sum()

    x, b = (leaf(MIX), tensor(POS))
    y = jit(f)(x, b)
    b.add_(b)
    y.backward()
    return x.grad


@case
def mutate_needed_input_after_call(jit):

    def f(x, b):
        return (x * b).sum()

    x, b = (leaf(MIX), tensor(POS))
    y = jit(f)(x, b)
    b.add_(b)
    return (attempt(y.backward), x.grad)


@case
def returned_view_of_a_changing_batch(jit):

    def f(x):
        return (x[0], x.reshape([-1]))

    c = jit(f)
    r = []
    for n in (1, 2, 3, 4, 5):
        x = tensor(array(n, 3))
        a, b = c(x)
        x[0, 0] = 9.0
        r += [a.clone(), b.clone()]
    return r


@case
def grad_none_by_path_manual_update(jit):
    a, b = (linear(), linear(4))

    def f(x):
        (a(x) if x.sum() > 0 else b(x)).sum().backward()
        with paddle.no_grad():
            for p in a.parameters() + b.parameters():
                if p.grad is not None:
                    p.set_value(p * 0.9 - 0.1 * p.grad)
                    p.clear_gradient(False)
        return x.sum()

    c = jit(f)
    return ([c(tensor(v)) for v in (POS, POS, NEG)], a.parameters(), b.parameters())


@case
def two_losses_from_branch_inside(jit):

    def f(x, w):
        if x.sum() > 0:
            a, b = ((x * x).sum(), paddle.exp(w).sum())
        else:
            a, b = (paddle.sin(x).sum(), (w * w).sum())
        a.backward()
        b.backward()
        return x.grad + w.grad

    c = jit(f)
    return [c(leaf(v), leaf(MIX)) for v in (POS, NEG)]


@case(refused=True)
def hook_with_an_effect_runs_on_one_path(jit):
    seen = []

    def h(g):
        seen.append(g.sum())

    def f(x, w):
        a = w * w
        a.register_hook(h)
        y = a * x if x.sum() > 0 else x * x
        y.sum().backward()
        return y

    c = jit(f)
    return ([c(leaf(v), leaf(MIX)) for v in (POS, NEG)], seen)


@case(refused=True)
def second_grad_by_branch_value(jit):

    def f(x):
        if x.sum() > 0:
            h = x * x
            y = paddle.sin(h)
        else:
            h = x * 3
            y = h * h * h
        return grad(grad(y, h) * h, h)

    return two(jit, f)
