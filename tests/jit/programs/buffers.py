"""Unusual shapes and strides, and results that must not share memory."""

import numpy as np
from jit.cases import array, case, fixed, tensor

import jitgraph as paddle

# Unusual shapes and layouts


@case
def empty_batch_between_full_ones(jit):
    def f(x, w):
        h = paddle.tanh(x @ w)
        return h, h.sum(axis=0), x.T @ h, paddle.concat([x, w.T]).sum()

    g, w = jit(f), tensor(array(3, 2, seed=1))
    return [g(tensor(array(rows, 3)), w) for rows in (2, 0, 2)]


@case
def zero_dimensional_is_not_one_element(jit):
    def f(s):
        return s * s, s.sum(), s.unsqueeze(0), paddle.stack([s, s])

    g, results = jit(f), []
    for data in (np.float32(1.5), np.array([1.5], "float32")):
        s = tensor(data, grad=True)
        outs = g(s)
        outs[0].sum().backward()
        results.append([outs, s.grad])
    return results


@case
def same_shape_different_strides(jit):
    def f(x, w):
        return x.reshape([-1])[1:6] * 2, x.sum(axis=0), x @ w

    g, w, big = jit(f), tensor(array(4, 2, seed=1)), tensor(array(8, 8))
    square = tensor(array(4, 4, seed=2))
    from_numpy = tensor(array(4, 4, seed=3)[::-1].T)
    layouts = square, square.T, big[1::2, ::2], big[3:7, 1:5], square[::-1, ::-1], square[0].expand([4, 4]), from_numpy
    return [g(x, w) for x in layouts]


# Buffers and aliasing


@case
def results_outlive_later_calls(jit):
    def f(x):
        return paddle.sin(x) + 1, x.sum()

    g = jit(f)
    return [g(tensor(array(5, seed=i))) for i in range(4)]


@case
def several_forwards_before_backward(jit):
    net = fixed(paddle.nn.Sequential(paddle.nn.Linear(3, 4), paddle.nn.Tanh(), paddle.nn.Linear(4, 1)))

    def f(x):
        return net(x).square().mean()

    g = jit(f)
    first, second, third = [g(tensor(array(5, 3, seed=i))) for i in range(3)]
    (3 * third + first).backward()
    second.backward()
    return [p.grad for p in net.parameters()]


@case
def neutral_arithmetic_returns_new_tensors(jit):
    def f(x):
        return x * 1.0, x + 0.0, x.clone(), paddle.exp(x), paddle.exp(x), paddle.ones([3])

    g, x = jit(f), tensor(array(3))
    outs = g(x)
    for i, out in enumerate(outs):
        out[0] = 10.0 + i
    return x, outs, g(x)


@case
def in_place_update_reaches_the_caller(jit):
    def f(total, x):
        before = total * 2
        total.add_(x)
        return before + total

    g, total = jit(f), tensor(array(4))
    return [g(total, tensor(array(4, seed=i))) for i in (1, 2)], total


@case
def view_sees_a_write_to_its_base(jit):
    def f(x):
        grid = x * 2
        flat, row = grid.reshape([-1]), grid[1]
        grid[1, 2] = 50.0
        return flat + 1, row.sum()

    return jit(f)(tensor(array(2, 3)))


@case(expect=lambda: [np.float32(np.r_[0, 0:18]), np.float32(np.r_[18:-1:-1])])
def overlapping_assignment_reads_old_values(jit):
    def f(x):
        shifted, mirrored = x.clone(), x.clone()
        shifted[1:] = shifted[:-1]
        mirrored[:] = mirrored[::-1]
        return shifted, mirrored

    return jit(f)(tensor(np.arange(19, dtype="float32")))
