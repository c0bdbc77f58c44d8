"""A tensor that Python outside the program holds too is one object, so the caller's writes to it are seen there."""

import functools
import queue

from jit.cases import case, tensor

import jitgraph as paddle


def samples():
    return [tensor([sign, 2 * sign]) for sign in (1.0, -1.0, 1.0, 1.0, -1.0)]


def zeros_by_bucket():
    @functools.cache
    def total(bucket):
        return paddle.zeros([2])

    return total


def added_up(step):
    return [step(x).add_(x[0]).clone() for x in samples()]


@case
def the_caller_changes_a_cached_tensor(jit):
    total = zeros_by_bucket()
    return added_up(jit(lambda x: total(int(x.sum() > 0))))


@case
def the_caller_changes_a_view_of_a_cached_tensor(jit):
    total = zeros_by_bucket()
    return added_up(jit(lambda x: total(int(x.sum() > 0))[:1]))


@case
def the_caller_changes_a_cached_tensor_that_a_branch_chose(jit):
    total = zeros_by_bucket()
    return added_up(jit(lambda x: total(int(x[0])) if x.sum() > 0 else x * 2))


@case
def the_caller_changes_cached_tensors_that_a_loop_listed(jit):
    total = zeros_by_bucket()
    step = jit(lambda x: [total(int(x[0]) + t) for t in range(x.abs().sum().astype("int64"))])
    return added_up(lambda x: step(x)[1])


@case
def other_code_changes_a_cached_tensor(jit):
    total = zeros_by_bucket()
    step, found = jit(lambda x: total(int(x.sum() > 0)) + x), []
    for x in samples():
        found.append(step(x))
        total(1).add_(x)
    return found


@case
def the_cache_counts_every_call(jit):
    @functools.lru_cache
    def squared(n):
        return n * n

    step = jit(lambda x: x * squared(int(x.sum())))
    return [step(x) for x in samples()], tuple(squared.cache_info())


@case(refused=True)
def a_cached_tensor_that_a_branch_chose_is_changed(jit):
    total = zeros_by_bucket()

    def f(x):
        chosen = total(int(x[0])) if x.sum() > 0 else x * 2
        return chosen.add_(x) * 1

    step = jit(f)
    return [step(x) for x in samples()]


@case
def the_caller_changes_a_result_that_a_queue_holds(jit):
    waiting = queue.SimpleQueue()

    def f(x):
        waiting.put(y := x * 2)
        waiting.put(y)
        return y

    return added_up(jit(f)), [waiting.get() for _ in range(waiting.qsize())]


@case
def the_caller_changes_the_last_of_those_that_a_loop_queued(jit):
    waiting = queue.SimpleQueue()

    def f(x):
        y = x * 1
        while y.abs().sum() < 20:
            waiting.put(y := y * 2)
        return y

    return added_up(jit(f)), [waiting.get() for _ in range(waiting.qsize())]
