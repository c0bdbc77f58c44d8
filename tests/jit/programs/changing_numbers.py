"""Numbers and sizes that have become inputs of a program keep their type, and are checked, as constants are."""

import math

import numpy as np
from jit.cases import array, case, fixed, tensor

import jitgraph as paddle
from jitgraph.static import InputSpec


def swept(g, values, data=(0.0, -2.0, 0.5, 3.0), dtype=None):
    return [g(tensor(data, dtype=dtype), value) for value in values]


def checked(g):
    def call(*args):
        try:
            return g(*args)
        except ValueError as error:
            return "must not be negative" in str(error)

    return call


@case
def list_of_numpy_numbers_takes_the_default_dtype(jit):
    def f(x, angle):
        return paddle.to_tensor([np.cos(angle), np.sin(angle)]) * x[:2], paddle.to_tensor([x[0], np.cos(angle)])

    return swept(jit(f), [0.1, 0.2, 0.3])


@case
def tensors_are_made_of_each_kind_of_number(jit):
    def f(x, a):
        return -x, paddle.to_tensor([a, 1]), paddle.to_tensor([[a], [a]]), paddle.assign(a)

    return swept(jit(f), [0.1, 0.2, np.float64(0.3), np.float32(0.5), 1, 2, np.int32(4)])


@case
def distribution_of_a_numpy_scale(jit):
    return swept(jit(lambda x, s: paddle.distribution.Normal(x, s).log_prob(x * 2)), [0.5, 0.7, np.float64(0.2)])


@case
def bound_is_beyond_a_narrow_dtype(jit):
    return swept(jit(lambda x, k: x.clip(-k, k)), [1, 2, 3, 300, np.int64(300)], [1, 100, 200], "uint8")


@case
def integers_are_filled_with_infinity(jit):
    g = jit(lambda x, a: (x.masked_fill(x > 0, a), paddle.full_like(x, a)))
    return swept(g, [0.5, -1.5, math.inf, -math.inf], [0, 3])


@case
def size_meets_a_numpy_integer(jit):
    def f(x):
        flat = x.reshape([np.prod(x.shape)])
        return -flat, np.prod(x.shape), len(x) * np.int64(2), paddle.to_tensor(1 / (len(x) + np.int64(1)))

    compiled = jit(f), jit(f, input_spec=[InputSpec([None, 3])])
    return [g(tensor(array(size, 3))) for g in compiled for size in (2, 3, 4, 5)]


@case
def item_of_a_numpy_number_is_pythons(jit):
    return swept(jit(lambda x, a: (-x, a.item(), a.item() / 3)), np.array([1, 2.5, 4], "float32"))


@case
def numpy_flag_under_an_open_spec(jit):
    g = jit(lambda x, a: (-x, a > 1, ~(a > 1), (a > 1) + (a > 2)), input_spec=[InputSpec([None])])
    return swept(g, np.array([0.5, 1.5, 2.5, 0.1]))


@case
def axis_comes_before_the_index(jit):
    return swept(jit(lambda x, axis: paddle.gather(x, axis, tensor([[0]]))), [1, -1, -2, 0], array(3, 4))


@case
def rate_turns_negative(jit):
    net = fixed(paddle.nn.Linear(4, 2))
    optimizer = paddle.optimizer.SGD(0.1, parameters=net.parameters())

    def step(x, rate):
        optimizer.set_lr(rate)
        net(x).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()

    return swept(checked(jit(step)), [0.02, 0.01, -0.05, math.nan, 0.01]), net.weight


@case
def setting_of_an_inner_optimizer_turns_negative(jit):
    def fit(x, rho):
        w = x.detach().clone()
        w.stop_gradient = False
        optimizer = paddle.optimizer.RMSProp(0.1, rho, parameters=[w])
        w.square().sum().backward()
        optimizer.step()
        return w.detach()

    return swept(checked(jit(fit)), [0.1, 0.2, -0.1])
