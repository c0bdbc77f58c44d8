"""Paths that write and then raise, in functions that write nothing on the others."""

import collections
import types

from jit.cases import case
from jit.steps import run, trainee

import jitgraph as paddle


def outcomes(step):
    def caught(x):
        try:
            return step(x)
        except (ValueError, AssertionError) as error:
            return str(error)

    return run(caught, 4)


@case
def fault_is_counted(jit):
    stats = {"bad": 0}

    def step(x):
        if x.sum() < 0:
            stats["bad"] += 1
            raise ValueError("diverged")
        return x * 2

    return outcomes(jit(step)), stats


@case
def bad_batch_is_kept(jit):
    held = types.SimpleNamespace(batch=None, faults=paddle.zeros([1]))

    def step(x):
        if x.min() < 0:
            held.batch = x
            held.faults.add_(paddle.ones([1]))
            raise ValueError("negative")
        return x.log()

    return outcomes(jit(step)), held.batch, held.faults


@case
def random_numbers_are_drawn(jit):
    def step(x):
        if x.sum() < 0:
            paddle.randn([3])
            raise AssertionError
        return x

    paddle.seed(0)
    return outcomes(jit(step)), paddle.randn([2])


@case
def gradient_is_taken(jit):
    net, _ = trainee()

    def step(x):
        loss = net(x).sum()
        if x.sum() < 0:
            loss.backward()
            raise ValueError("look at the gradient")
        return loss.detach()

    return outcomes(jit(step)), net.weight.grad


@case
def search_counts_its_misses(jit):
    stats = types.SimpleNamespace(misses=0)

    def first_positive(x):
        for i in range(3):
            if x[i] > 0:
                break
        else:
            stats.misses += 1
            raise ValueError("none")
        return x[i]

    return outcomes(jit(first_positive)), stats.misses


@case
def stored_error_is_raised_itself(jit):
    full = ValueError("full")

    @jit
    def step(x):
        if x.sum() < 0:
            raise full
        return x

    def is_it(x):
        try:
            return step(x)
        except ValueError as error:
            return error is full

    return run(is_it, 2)


@case(refused=True)
def the_first_trip_would_raise_in_a_loop_that_does_not_run(jit):
    table, seen = {"a": 1.0}, collections.deque(maxlen=3)

    def f(x, n):
        for _ in range(n):
            seen.append(1.0)
            x = x * table["a"]
        return x

    step = jit(f)
    first = step(paddle.ones([2]), paddle.to_tensor(2))
    table.clear()
    return first, step(paddle.ones([2]), paddle.to_tensor(0))
