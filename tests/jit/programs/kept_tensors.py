"""A tensor that Python outside the program holds too is one object, so the caller's writes to it are seen there."""

import functools
import queue

import numpy as np
from jit.cases import case, fixed, tensor
from jit.programs.after_the_call import attempt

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


@case
def kept_in_a_tuple_by_a_call_that_starts_again(jit):
    q = queue.SimpleQueue()

    def f(x):
        q.put((1, y := x * 2))
        return y, paddle.to_tensor(np.sort(x.numpy()))

    step = jit(f)
    return [step(x)[0] is q.get()[1] for x in samples()]


@case
def kept_in_a_dict_by_a_call_that_starts_again(jit):
    q = queue.SimpleQueue()

    def f(x):
        q.put({"y": (y := x * 2)})
        return y, paddle.to_tensor(np.sort(x.numpy()))

    step = jit(f)
    return added_up(lambda x: step(x)[0]), drained(q)


@case
def a_branch_tags_a_tensor_before_it_is_queued(jit):
    q = queue.SimpleQueue()

    def f(x):
        if x.sum() > 0:
            y = x * 2
            y.tag = 3
            q.put(y)
        return x + 1

    step = jit(f)
    return [step(x) for x in samples()], [getattr(t, "tag", None) for t in drained(q)]


@case
def a_named_tensor_is_queued(jit):
    q = queue.SimpleQueue()

    def f(x):
        if x.sum() > 0:
            y = x * 2
            y.name = "state"
            q.put(y)
        return x + 1

    step = jit(f)
    return [step(x) for x in samples()], [t.name for t in drained(q)]


@case
def two_views_of_a_dropped_tensor_are_queued(jit):
    q = queue.SimpleQueue()

    def f(x):
        y = x * 2
        q.put((y.detach(), y[:1]))
        return x + 1

    step = jit(f)
    return [step(x) for x in samples()], [(whole.add_(whole), part) for whole, part in drained(q)]


@case
def one_view_is_queued_and_another_returned(jit):
    q = queue.SimpleQueue()

    def f(x):
        y = x * 2
        q.put(y.detach())
        return y.reshape([1, 2])[0]

    return added_up(jit(f)), drained(q)


@case
def a_loop_queues_its_detached_states_and_nothing_is_written(jit):
    q, w = queue.SimpleQueue(), tensor([2.0, 3.0], grad=True)

    def f(x):
        y = x * 1
        while y.abs().sum() < 20:
            y = y * w
            q.put(y.detach())
        return y

    step = jit(f)
    return [attempt(step(x).backward) for x in samples()], w.grad, drained(q)


@case
def a_view_of_a_chosen_tensor_is_queued(jit):
    q = queue.SimpleQueue()

    def f(x):
        a, b = x * 2, x * 3
        q.put((a if x.sum() > 0 else b).detach())
        return a

    return added_up(jit(f)), drained(q)


@case
def a_loop_queues_views_of_one_tensor(jit):
    q = queue.SimpleQueue()

    def f(x):
        a = x * 2
        for t in range((x.sum() > 0).astype("int64") + 1):
            q.put(a[t:])
        return x + 1

    step = jit(f)
    return [step(x) for x in samples()], [part.add_(part) for part in drained(q)]


@case
def a_branch_queues_two_rows(jit):
    q = queue.SimpleQueue()

    def f(x):
        if x.sum() > 0:
            y = x * 2
            q.put((y[0], y[1]))
        return x + 1

    step = jit(f)
    return [step(x) for x in samples()], [(a + b, a.item()) for a, b in drained(q)]


@case(full_graph=False)
def kept_by_a_call_that_ends_eagerly(jit):
    q = queue.SimpleQueue()

    def f(x):
        q.put(y := x * 2)
        try:
            z = x[(x.sum() > 0).astype("int64") * 5] * 1
        except IndexError:
            z = x[0] * 0
        return y, z

    step = jit(f)
    return added_up(lambda x: step(x)[0]), drained(q)


@case(full_graph=False)
def kept_in_a_tuple_by_a_call_that_ends_eagerly(jit):
    q = queue.SimpleQueue()

    def f(x):
        a = x * 2
        q.put((a, a[:1]))
        try:
            z = x[(x.sum() > 0).astype("int64") * 5] * 1
        except IndexError:
            z = x[0] * 0
        return a, z

    step = jit(f)
    return added_up(lambda x: step(x)[0]), drained(q)


@case(full_graph=False)
def a_kept_view_of_a_call_that_ends_eagerly(jit):
    q = queue.SimpleQueue()

    def f(x):
        a = x * 2
        q.put(a.detach())
        try:
            a.add_(x[(x.sum() > 0).astype("int64") * 5])
        except IndexError:
            a.add_(x)
        return a * 1

    step = jit(f)
    return [step(x) for x in samples()], drained(q)


@case(full_graph=False)
def kept_by_a_call_that_raises(jit):
    q, state = queue.SimpleQueue(), {}

    def f(x):
        q.put(y := x * 2)
        state["last"] = y
        if x.sum() < 0:
            raise ValueError("negative")
        return x + 1

    step = jit(f)
    return [(attempt(step, x), state["last"].add_(x) * 1, q.get()) for x in samples()]


@case(full_graph=False)
def a_view_is_kept_and_the_call_raises_after_a_write(jit):
    q = queue.SimpleQueue()

    def f(x):
        a = x * 2
        q.put(a.detach())
        a.add_(x)
        if x.sum() < 0:
            raise ValueError("negative")
        return x + 1

    step = jit(f)
    return [(attempt(step, x), q.get()) for x in samples()]


@case(refused=True)
def a_branch_tags_the_tensor_that_it_queued(jit):
    q = queue.SimpleQueue()

    def f(x):
        if x.sum() > 0:
            q.put(y := x * 2)
            y.tag = 3
        return x + 1

    step = jit(f)
    return [step(x) for x in samples()], [getattr(t, "tag", None) for t in drained(q)]


@case(refused=True)
def a_loop_names_the_tensors_that_it_queued(jit):
    q = queue.SimpleQueue()

    def f(x):
        while x.abs().sum() < 20:
            q.put(y := x * 3)
            y.name = "state"
            x = x * 2
        return x

    step = jit(f)
    return [step(x) for x in samples()], [t.name == "state" for t in drained(q)]


@case(refused=True)
def a_tag_is_deleted_from_a_queued_tensor(jit):
    q = queue.SimpleQueue()

    def f(x):
        y = x * 2
        y.tag = 3
        q.put(y)
        del y.tag
        return x + 1

    step = jit(f)
    return [step(x) for x in samples()], [getattr(t, "tag", None) for t in drained(q)]


@case(refused=True)
def a_branch_queues_a_tensor_and_its_view(jit):
    q = queue.SimpleQueue()

    def f(x):
        if x.sum() > 0:
            y = x * 2
            q.put((y, y[:1]))
        return x + 1

    step = jit(f)
    return [step(x) for x in samples()], [(whole.add_(whole), part) for whole, part in drained(q)]


@case(refused=True)
def a_queued_view_of_a_branch_is_written_after_it(jit):
    q = queue.SimpleQueue()

    def f(x):
        y = x * 3
        if x.sum() > 0:
            y = x * 2
            q.put(y.detach())
        return y.add_(x) * 1

    step = jit(f)
    return [step(x) for x in samples()], drained(q)


@case(refused=True)
def a_loop_lists_what_it_queues_a_view_of(jit):
    q = queue.SimpleQueue()

    def f(x):
        ys = []
        while x.abs().sum() < 20:
            ys.append(x := x * 2)
            q.put(x.detach())
        return ys

    step = jit(f)
    return added_up(lambda x: step(x)[0]), drained(q)
