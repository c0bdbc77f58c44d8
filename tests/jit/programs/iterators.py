"""Loops that change what they loop over, or leave an iterator part of the way."""

import collections
import itertools

from jit.cases import array, case, tensor
from jit.steps import run

import jitgraph as paddle


def trips(fn, counts=(3, 1, 5, 2)):
    return [fn(tensor(array(3, seed=i, low=0.1) * (-1) ** i), tensor(n)) for i, n in enumerate(counts)]


@case
def reversed_stack_is_popped(jit):
    def f(x):
        s, t = [x, x * 2, x * 3, x * 4], 0
        for y in reversed(s):
            t = t + y
            if len(s) > 1:
                s.pop()
                s.pop() if len(s) > 1 else None
        return t

    return run(jit(f), 2)


@case
def zip_sees_list_updated_ahead(jit):
    def f(x, n):
        c, t = [1.0, 1.0, 1.0, 1.0, 1.0, 1.0], x
        for _, k in zip(range(n), c):
            c[5] = 2.0
            c[1] = 3.0
            t = t * k
        return t

    return trips(jit(f))


@case
def deque_is_smoothed_while_iterated(jit):
    def f(x):
        d, t = collections.deque([x, x * 2, x * 3]), 0
        for i, y in enumerate(d):
            t = t + y
            if i < 2:
                d[i + 1] = d[i + 1] + y
        return t

    return run(jit(f), 2)


@case
def count_with_float_step(jit):
    def f(x, n):
        for t in itertools.count(0.0, 0.1):
            x = x + 1
            if t >= n.item():
                break
        return x, t

    return trips(jit(f), (1, 2))


@case
def count_next_then_for(jit):
    def f(x):
        c = itertools.count(0.0, 0.25)
        next(c)
        for t in c:  # noqa: B007
            x = x * 0.5
            if x.abs().max() < 0.001:
                break
        return x * t

    return run(jit(f), 2)


@case
def filter_is_checked_by_type(jit):
    def total(parts):
        return sum(parts) if isinstance(parts, (map, filter, list)) else 0

    return run(jit(lambda x: total(map(paddle.tanh, [x, x]))), 2)


@case(refused=True)
def worklist_grows_after_a_tensor_loop(jit):
    def f(x, n):
        s = []
        for i in range(n):
            s.append(x * (i + 1))
        t = x
        for y in s:
            t = t + y
            if len(s) < 4:
                s.append(y * 0.5)
        return t

    return trips(jit(f))


@case(refused=True)
def enumerated_worklist_grows(jit):
    def f(x, n):
        s = [x * (i + 1) for i in range(n)]
        t = x
        for _, y in enumerate(s):
            t = t + y
            if len(s) < 4:
                s.append(y * 0.5)
        return t

    return trips(jit(f))


@case(refused=True)
def any_leaves_the_iterator(jit):
    def f(x):
        it = iter([x[0], x[1], x[2]])
        return any(v > 0.5 for v in it), len(list(it))

    return run(jit(f), 4)


@case(refused=True)
def enumerate_with_break_leaves_the_iterator(jit):
    def f(x):
        it = iter([1.0, 2.0, 3.0, 4.0])
        for _, k in enumerate(it):
            if x.abs().sum() * k > 3:
                break
        return list(it)

    return run(jit(f), 3)
