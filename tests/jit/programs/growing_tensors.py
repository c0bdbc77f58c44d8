"""Tensors that a loop only appends to, which are joined once after it."""

from jit.cases import array, case, probe, tensor

import jitgraph as paddle

CALLS = [(array(rows, 3), array(2, 3, seed=1), paddle.to_tensor(n)) for rows in (1, 0) for n in (2, 0)]


def grow(history, x, n, join):
    for _ in range(n):
        x = x.sin()
        history = join([history, x])
    return history, x


@case
def empty_start_gets_a_gradient(jit):
    f = jit(lambda start, x, n: grow(start, x, n, paddle.concat)[0])
    return probe(f, *CALLS, (array(0, 3), tensor(array(2, 3)), paddle.to_tensor(2)))


@case
def empty_start_gets_a_gradient_inside(jit):
    @jit
    def f(start, x, n):
        grow(start, x, n, paddle.concat)[0].square().sum().backward()

    start, x = tensor(array(0, 3), grad=True), tensor(array(2, 3), grad=True)
    f(start, x, paddle.to_tensor(2))
    return start.grad, x.grad


def recorded(parts):
    with paddle.no_grad():
        return paddle.concat(parts)


@case
def history_is_joined_under_no_grad(jit):
    return probe(jit(lambda start, x, n: paddle.concat(grow(start, x, n, recorded))), *CALLS)


@case
def history_of_a_rolled_loop_is_joined_under_no_grad(jit):
    history, x = jit(lambda x: grow(paddle.zeros([0, 3]), x, 600, recorded))(tensor(array(2, 3), grad=True))
    return history, history.stop_gradient, x.stop_gradient


@case
def each_trip_hooks_the_history(jit):
    def damped(parts):
        history = paddle.concat(parts)
        history.register_hook(lambda grad: grad * 0.5)
        return history

    return probe(jit(lambda start, x, n: grow(start, x, n, damped)[0].square()), *CALLS)
