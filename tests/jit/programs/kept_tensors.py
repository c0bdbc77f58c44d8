"""A tensor that Python outside the program holds too is one object, so the caller's writes to it are seen there."""

import functools
import queue

import numpy as np
from jit.cases import case, fixed, tensor

import jitgraph as paddle


def samples():
    return [tensor([sign, 2 * sign]) for sign in (1.0, -1.0, 1.0, 1.0, -1.0)]


def drained(waiting):
    return [waiting.get() for _ in range(waiting.qsize())]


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


@case
def a_branch_chooses_whether_the_result_is_queued(jit):
    q = queue.SimpleQueue()

    def f(x):
        a, b = x * 2, x * 3
        q.put(a if x.sum() > 0 else b)
        return a

    step = jit(f)
    return [step(x).add_(x) for x in samples()], drained(q)


@case
def a_branch_chooses_whether_the_argument_is_queued(jit):
    q = queue.SimpleQueue()

    def f(x):
        q.put(x if x.sum() > 0 else x * 2)
        return x + 1

    step = jit(f)
    xs = samples()
    return [(step(x), q.get() is x) for x in xs]


@case
def a_view_of_the_result_is_queued(jit):
    q = queue.SimpleQueue()

    def f(x):
        a = x * 2
        q.put(a[:1])
        return a

    step = jit(f)
    return [step(x).add_(x) for x in samples()], drained(q)


@case
def the_base_of_a_queued_view_is_written(jit):
    q = queue.SimpleQueue()

    def f(x):
        a = x * 2
        q.put(a.detach())
        a.add_(x)
        return a * 1

    step = jit(f)
    return [step(x) for x in samples()], drained(q)


@case
def a_loop_queues_the_rows_that_it_fills(jit):
    q = queue.SimpleQueue()

    def f(x):
        rows = paddle.zeros([3, 2])
        for t in range((x.sum() > 0).astype("int64") * 2 + 1):
            rows[t] = x * t + 1
            q.put(rows[t])
        rows[0] = 9.0
        return x + 1

    step = jit(f)
    return [step(x) for x in samples()], drained(q)


@case
def a_step_queues_its_detached_weights(jit):
    q = queue.SimpleQueue()
    net = fixed(paddle.nn.Linear(2, 2))
    opt = paddle.optimizer.SGD(0.1, parameters=net.parameters())

    def f(x):
        loss = net(x).square().sum()
        loss.backward()
        q.put(net.weight.detach())
        if loss > 0.1:
            q.put(loss.detach())
        opt.step()
        opt.clear_grad()
        return loss

    step = jit(f)
    return [step(x) for x in samples()], drained(q)


@case(refused=True)
def a_view_comes_back_after_its_base_was_written(jit):
    q = queue.SimpleQueue()

    def f(x):
        a = x * 2
        q.put(a.detach())
        a.add_(x)
        return q.get() + 1

    step = jit(f)
    return [step(x) for x in samples()]


@case
def one_tensor_is_queued_twice(jit):
    q = queue.SimpleQueue()

    def f(x):
        a = x * 2
        q.put(a)
        q.put(a)
        return x + 1

    step = jit(f)
    return [(step(x), q.get() is q.get()) for x in samples()]


@case
def a_queued_tensor_gets_an_attribute_and_becomes_a_leaf(jit):
    q = queue.SimpleQueue()

    def f(x):
        a = x * 2
        q.put(a)
        a.stop_gradient = False
        a.tag = 3
        return paddle.grad((a * a).sum(), a)[0]

    step = jit(f)
    return [step(x) for x in samples()], [(t.stop_gradient, getattr(t, "tag", None)) for t in drained(q)]


@case
def a_result_is_queued_by_a_call_that_starts_again(jit):
    q = queue.SimpleQueue()

    def f(x):
        q.put(y := x * 2)
        return y, x * float(np.median(x.numpy())) + paddle.to_tensor(np.sort(x.numpy()))

    step = jit(f)
    return [step(x)[0] is q.get() for x in samples()]


@case
def an_equal_key_has_left_a_number_of_another_type(jit):
    @functools.lru_cache
    def twice(a, b):
        return a * b

    twice(3.0, 2)
    step = jit(lambda x: (twice(int(x.sum()), 2), twice(int(x.sum()), 2) + 1, x * twice(int(x.sum()), 2)))
    return [step(x) for x in samples()]
