"""Gradients and identities that depend on the path taken, or that cross the call."""

import collections
import types

import numpy as np
from jit.cases import array, case, fixed, tensor
from jit.steps import compiles

import jitgraph as paddle

nn = paddle.nn
F = paddle.nn.functional

X = array(2, 3, seed=1)
Y = array(2, 3, seed=2)
POSITIVE = np.abs(X) + 0.5


# Items of a list that a loop filled


@case
def unused_items_of_a_long_python_loop_leave_no_nan(jit):
    def f(x):
        start, distances = x, []
        for _ in range(300):
            distances.append((x - start).square().sum().sqrt())
            x = x + 0.001 * x.sin()
        return sum(distances[1:]) / 300

    x = tensor(POSITIVE, grad=True, dtype="float64")
    jit(f)(x).backward()
    return x.grad


@case
def unused_items_leave_their_parameters_alone(jit):
    first, later = tensor(X, grad=True), tensor(Y, grad=True)

    def f(n):
        outputs = []
        for i in range(n):
            outputs.append(first * 2 if i == 0 else later * 2)
        return outputs[-1].sum()

    jit(f)(tensor(2)).backward()
    return first.grad, later.grad


@case
def gradient_of_an_early_state_includes_later_steps(jit):
    def f(h, n):
        states = []
        for _ in range(n):
            h = paddle.tanh(h * 2)
            states.append(h)
        return states, h.sum()

    states, loss = jit(f)(tensor(X, grad=True), tensor(3))
    states[0].retain_grads()
    (loss + states[0].sum()).backward()
    return states[0].grad


@case(expect=lambda: 6 * np.tanh(X))
def curvature_for_a_result_after_another_backward(jit):
    def f(x):
        h = x.tanh()
        return h, (h**3).sum(), x.exp().sum()

    h, energy, unrelated = jit(f)(tensor(X, grad=True))
    unrelated.backward()
    (slope,) = paddle.grad(energy, h, create_graph=True)
    return paddle.grad(slope.sum(), h)[0]


# What needs a gradient depends on the path taken


@case
def stop_gradient_follows_the_branch_taken(jit):
    weight = tensor(Y, grad=True)

    def f(x):
        y = x * weight if x.sum() > 0 else x * 2
        return y, y + 1 if y.stop_gradient else y - 1

    compiled = jit(f)
    return [(y.stop_gradient, z) for y, z in (compiled(tensor(POSITIVE)), compiled(tensor(-POSITIVE)))]


@case
def state_reset_in_a_branch_is_cut_from_the_old_graph(jit):
    cell = fixed(nn.Linear(3, 3))

    def f(x, h, done):
        h = paddle.tanh(cell(x) + h)
        loss = h.sum()
        if done:
            h = paddle.zeros_like(h)
        return loss, h

    compiled, h = jit(f), paddle.zeros([2, 3])
    for _ in range(3):
        loss, h = compiled(tensor(X), h, tensor(True))
        loss.backward()
    return cell.weight.grad


# Identity through branches and loops


@case
def chosen_tensor_is_the_tensor_itself(jit):
    def f(a, b):
        return a if a.sum() > b.sum() else b

    a, b = tensor(POSITIVE), tensor(-POSITIVE)
    chosen = jit(f)(a, b)
    chosen.zero_()
    return chosen is a, a, b


@case
def attribute_that_a_branch_skips_stays_a_leaf(jit):
    holder = types.SimpleNamespace(weight=tensor(X, grad=True))

    def f(loss):
        if loss > 10:
            holder.weight = holder.weight * 0.5
        return loss + 1

    jit(f)(tensor(1.0))
    (holder.weight * 3).sum().backward()
    return holder.weight.grad


@case
def row_chosen_by_a_step_count_is_a_view(jit):
    buffer = paddle.zeros([6, 2])

    def slot(step):
        return buffer[step]

    compiled = jit(slot)
    for step in range(6):
        compiled(step).fill_(step + 1.0)
    return buffer


@case
def dict_keeps_the_order_of_the_branch_taken(jit):
    def f(x):
        parts = {}
        if x.sum() > 0:
            parts["left"] = x
            parts["right"] = x * 2
        else:
            parts["right"] = x * 3
            parts["left"] = x * 4
        return paddle.concat(list(parts.values()))

    compiled = jit(f)
    return compiled(tensor(POSITIVE)), compiled(tensor(-POSITIVE))


# Graphs and identities that cross the call


@case(refused=True)
def residual_of_a_field_computed_outside(jit):
    def residual(u, x):
        return paddle.grad(u, x, create_graph=True)[0] + u

    x = tensor(X, grad=True)
    return jit(residual)(x.tanh(), x)


@case(refused=True)
def hook_registered_on_an_argument(jit):
    def head(features):
        features.register_hook(lambda grad: grad * -0.5)
        return features.square().sum()

    x = tensor(X, grad=True)
    jit(head)(x * 2).backward()
    return x.grad


@case(refused=True)
def id_of_a_result_finds_its_entry(jit):
    labels = {}

    def f(x):
        y = x.sin()
        labels[id(y)] = "sine"
        return y

    y = jit(f)(tensor(X))
    return labels.get(id(y))


# Derivatives, sizes and containers that are known only at run time


@case
def mixed_derivative_in_dependent_coordinates(jit):
    net = fixed(nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1)))

    def slope(y, x):
        return paddle.grad(y, x, create_graph=True)[0]

    def f(x):
        s = paddle.exp(x)
        u = net(s)
        u_s, u_x = slope(u, s), slope(u, x)
        return u_s, slope(u_x, s)

    return jit(f)(tensor([[0.1], [0.5]], grad=True))


@case
def negative_padding_trims_once_the_length_is_dynamic(jit):
    def f(x):
        return F.pad(x, [0, 10 - x.shape[-1]], data_format="NCL")

    compiled = jit(f)
    return [compiled(tensor(array(1, 2, length))) for length in (12, 7, 8, 9, 11, 15)]


@case
def shape_tensor_may_hold_minus_one(jit):
    def f(x, shape):
        return x.reshape(shape) * 2

    return jit(f)(tensor(array(4, 6)), tensor([-1, 3]))


@case
def list_item_deleted_at_a_tensor_index(jit):
    def f(i):
        items = [i + 1, i + 2, i + 3]
        del items[int(i)]
        return items

    return jit(f)(tensor(1))


@case
def exit_that_raises_cancels_a_return(jit):
    class Strict:
        def __enter__(self):
            return self

        def __exit__(self, *error):
            raise KeyError("unclosed")

    def f(x):
        try:
            with Strict():
                return x * 1
        except KeyError:
            pass
        return x * 2

    return jit(f)(tensor(X))


@case(refused=True)
def gradient_retained_in_a_branch(jit):
    def f(x):
        if x.sum() > 0:
            h = x * 2
            h.retain_grads()
        else:
            h = x * 3
            h.retain_grads()
        return h

    h = jit(f)(tensor(POSITIVE, grad=True))
    (h * 3).sum().backward()
    return h.grad


@case
def derivatives_remembered_under_a_pair_of_tensors(jit):
    memo = {}

    def f(batch):
        x = batch["x"]
        y = x * x
        if (y, x) not in memo:
            memo[y, x] = paddle.grad(y, x, create_graph=True)[0]
        slope = memo[y, x]
        memo.clear()
        return slope

    compiled = jit(f)
    return [compiled({"x": tensor(array(3, seed=seed), grad=True)}) for seed in range(8)], compiles(compiled) <= 3


@case
def window_of_recent_losses_compiles_a_few_times(jit):
    window = collections.deque(maxlen=20)

    def f(x):
        window.append(float(x.sum()))
        return x * 2

    compiled = jit(f)
    for seed in range(30):
        compiled(tensor(array(3, seed=seed)))
    return list(window), compiles(compiled) <= 4
