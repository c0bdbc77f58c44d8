"""Gradients of gradients, custom gradients, and training steps inside a compiled function."""

import math

import numpy as np
from jit.cases import array, case, fixed, probe, tensor

import jitgraph as paddle

nn = paddle.nn
F = paddle.nn.functional

POS = array(2, 3, seed=1, low=0.2, high=1.0)
NEG = array(2, 3, seed=2, low=-1.0, high=-0.2)
MIX = array(2, 3, seed=3)


def grad(y, x):
    return paddle.grad(y.sum(), x, create_graph=True)[0]


def mlp(*sizes, seed=0):
    layers = [layer for pair in zip(sizes, sizes[1:]) for layer in (nn.Linear(*pair), nn.Tanh())]
    return fixed(nn.Sequential(*layers[:-1]), seed)


# paddle.grad inside


@case
def second_derivative(jit):
    def f(x):
        first = grad(paddle.sin(x) * paddle.exp(x), x)
        return first, paddle.grad(first.sum(), x)[0]

    compiled = jit(f)
    return [compiled(tensor(x, grad=True)) for x in (MIX, POS)]


@case
def third_derivative(jit):
    def f(x):
        return grad(grad(grad(paddle.tanh(x) * x, x), x), x).detach()

    compiled = jit(f)
    return [compiled(tensor(x, grad=True)) for x in (MIX, POS)]


def sine_times_exp_fourth_and_fifth():
    return [-4 * np.exp(MIX) * np.sin(MIX), -4 * np.exp(MIX) * (np.sin(MIX) + np.cos(MIX))]


@case(expect=sine_times_exp_fourth_and_fifth)
def fourth_derivative_then_backward(jit):
    def f(x):
        y = paddle.sin(x) * paddle.exp(x)
        for _ in range(4):
            y = grad(y, x)
        return y

    x = tensor(MIX, grad=True)
    y = jit(f)(x)
    y.sum().backward()
    return y, x.grad


@case
def pinn_residual(jit):
    net = mlp(2, 4, 4, 1)

    def burgers(x, t):
        u = net(paddle.concat([x, t], axis=1))
        u_x = grad(u, x)
        residual = grad(u, t) + u * u_x - 0.1 * grad(u_x, x)
        return (residual * residual).mean()

    calls = [[array(n, 1, seed=n), array(n, 1, seed=n + 1)] for n in (3, 5)]
    return probe(jit(burgers), *calls, params=net.parameters())


@case
def gradient_penalty(jit):
    critic = mlp(3, 4, 1)

    def loss(real, fake):
        between = (0.3 * real + 0.7 * fake).detach()
        between.stop_gradient = False
        slope = grad(critic(between), between)
        penalty = ((slope * slope).sum(axis=1).sqrt() - 1) ** 2
        return critic(fake).mean() - critic(real).mean() + 10 * penalty.mean()

    return probe(jit(loss), [POS, NEG], [MIX, POS], params=critic.parameters())


@case
def maml_inner_steps(jit):
    def error(w, b, x):
        miss = paddle.tanh(paddle.matmul(x, w) + b) - x[:, :2]
        return (miss * miss).mean()

    def adapted_loss(w, b, support, query):
        for _ in range(2):
            dw, db = paddle.grad(error(w, b, support), [w, b], create_graph=True)
            w, b = w - 0.4 * dw, b - 0.4 * db
        return error(w, b, query)

    return probe(jit(adapted_loss), [array(3, 2), array(2), POS, MIX], [array(3, 2), array(2), MIX, NEG])


@case
def grad_outputs_and_unused_inputs(jit):
    def f(x, unused, v):
        dx, missing = paddle.grad(paddle.tanh(x) * x, [x, unused], [v], create_graph=True, allow_unused=True)
        return dx * 2 if missing is None else dx

    return probe(jit(f), [MIX, POS, NEG])


@case
def grad_with_respect_to_an_intermediate(jit):
    def f(x):
        h = x * x
        y = paddle.tanh(h) * x
        return grad(y, h) * grad(y, x)

    return probe(jit(f), [MIX], [POS])


@case(refused=True)
def one_argument_computed_from_another(jit):
    """The path from x to y lies outside the compiled function."""

    def f(x, y):
        return grad(y * y, x)

    compiled, x = jit(f), tensor(MIX, grad=True)
    return compiled(x, paddle.tanh(x))


@case
def grad_through_if(jit):
    def f(x):
        if x.sum() > 0:
            y = paddle.tanh(x) * x
        else:
            y = paddle.exp(x * x)
        return grad(grad(y, x), x)

    return probe(jit(f), [POS], [NEG])


@case
def grad_through_while(jit):
    def f(x):
        y = x
        while y.abs().max() > 0.4:
            y = paddle.tanh(y * x) * 0.8
        return grad(y * y, x)

    return probe(jit(f), [POS], [MIX * 1.6], [MIX * 0.1])


@case
def grad_inside_a_loop(jit):
    potential = mlp(3, 4, 1)

    def leapfrog(q, p, steps):
        for _ in range(steps):
            p = p - 0.3 * grad(potential(q), q)
            q = q + 0.3 * p
        return q, p

    calls = [[POS, MIX, np.array(steps, "int64")] for steps in (1, 3)]
    return probe(jit(leapfrog), *calls, params=potential.parameters())


# Higher order, taken from outside


@case
def double_backward_from_outside(jit):
    net = jit(mlp(3, 4, 1))

    def curvature(x):
        slope = grad(net(x), x)
        return grad(slope * slope, x)

    return probe(curvature, [MIX], [POS], params=net.parameters())


@case
def double_backward_from_outside_through_control_flow(jit):
    def f(x, n):
        for _ in range(n):
            x = paddle.tanh(x) * x if x.sum() > 1 else paddle.exp(x)
        return x

    compiled = jit(f)

    def slope(x, n):
        return grad(compiled(x, n), x)

    return probe(slope, [POS, np.array(1, "int64")], [NEG, np.array(3, "int64")])


@case
def backward_twice_with_retain_graph(jit):
    def f(x):
        h = paddle.tanh(x)
        return (h * x).sum(), paddle.exp(h).sum()

    x = tensor(MIX, grad=True)
    first, second = jit(f)(x)
    first.backward(retain_graph=True)
    partial = x.grad.numpy().copy()
    second.backward()
    return partial, x.grad


# Second order through composite operators, against float64 finite differences where eager has no rule


def curvature_of(jit, op, data):
    """For energy = sum(tanh(op(x))): its gradient g, and the gradient of sum(g * g)."""

    def f(x):
        return grad(paddle.tanh(op(x)), x)

    x = tensor(data, grad=True)
    g = jit(f)(x)
    (g * g).sum().backward()
    return g, x.grad


def finite_curvature(op, data):
    def slope(f, x, h=1e-4):
        steps = h * np.eye(x.size).reshape(-1, *x.shape)
        return np.array([(f(x + step) - f(x - step)) / (2 * h) for step in steps]).reshape(x.shape)

    def g(x):
        return slope(lambda x: np.tanh(op(x)).sum(), x)

    x = data.astype("float64")
    return lambda: [g(x).astype("float32"), slope(lambda x: (g(x) ** 2).sum(), x).astype("float32")]


@case(expect=finite_curvature(lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True) * 4 * x, MIX))
def through_softmax(jit):
    def op(x):
        return F.softmax(x) * 4 * x

    return curvature_of(jit, op, MIX)


def numpy_layer_norm(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * POS[0] + NEG[0]


@case(expect=finite_curvature(numpy_layer_norm, MIX), rtol=1e-3)
def through_layer_norm(jit):
    weight, bias = tensor(POS[0]), tensor(NEG[0])

    def op(x):
        return F.layer_norm(x, [3], weight, bias)

    return curvature_of(jit, op, MIX)


@case(expect=finite_curvature(lambda x: 0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))), MIX))
def through_gelu(jit):
    return curvature_of(jit, F.gelu, MIX)


@case(expect=finite_curvature(lambda x: np.einsum("bi,oij,bj->bo", x, array(2, 3, 3), x * x), MIX))
def through_bilinear(jit):
    weight = tensor(array(2, 3, 3))

    def op(x):
        return F.bilinear(x, x * x, weight)

    return curvature_of(jit, op, MIX)


@case
def through_var(jit):
    def op(x):
        return x.var(axis=1)

    return curvature_of(jit, op, MIX)


@case
def through_gather(jit):
    source, target = tensor(np.array([0, 1, 1, 3], "int64")), tensor(np.array([1, 2, 3, 0], "int64"))

    def op(x):
        return paddle.gather(x, source) * paddle.gather(x, target)

    return curvature_of(jit, op, array(4, 3))


@case
def through_conv(jit):
    conv = fixed(nn.Conv2D(2, 2, 3, stride=2, padding=1))
    return curvature_of(jit, conv, array(1, 2, 4, 3)), conv.weight.grad, conv.bias.grad


@case
def through_gru_cell(jit):
    cell = fixed(nn.GRUCell(3, 3))

    def op(x):
        return cell(x, cell(x)[1])[0]

    return curvature_of(jit, op, MIX), cell.weight_hh.grad


# Custom gradients


class ClippedIdentity(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return paddle.sign(x)

    @staticmethod
    def backward(ctx, dy):
        (x,) = ctx.saved_tensor()
        return dy * (x.abs() < 0.5).astype("float32")


@case
def py_layer(jit):
    def f(x):
        return ClippedIdentity.apply(x * 0.9) * x

    return probe(jit(f), [MIX], [POS])


@case
def py_layer_inside_a_branch(jit):
    def f(x):
        if x.sum() > 0:
            x = ClippedIdentity.apply(x) * 0.5
        return x * x

    return probe(jit(f), [POS], [NEG])


# Whole training steps


def train(jit, net, optimizer, batches, after_step=None):
    def step(x):
        loss = F.mse_loss(net(x), paddle.sin(x[:, :1]))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    compiled, losses = jit(step), []
    for x in batches:
        losses.append(compiled(tensor(x)))
        if after_step:
            after_step()
    return losses, net.parameters()


@case
def sgd_step(jit):
    net = mlp(3, 4, 1)
    return train(jit, net, paddle.optimizer.SGD(0.1, parameters=net.parameters()), [POS, NEG, MIX, POS])


@case
def adam_step_with_clipping_and_a_schedule(jit):
    net = mlp(3, 4, 1)
    schedule = paddle.optimizer.lr.StepDecay(0.05, step_size=2, gamma=0.5)
    optimizer = paddle.optimizer.Adam(schedule, parameters=net.parameters(), grad_clip=nn.ClipGradByGlobalNorm(0.5))
    return train(jit, net, optimizer, [POS, NEG, MIX, POS, array(5, 3)], schedule.step)


@case
def pinn_training_step(jit):
    net = mlp(1, 4, 1)
    optimizer = paddle.optimizer.Adam(0.01, parameters=net.parameters())

    def step(x):
        u = net(x)
        residual = grad(grad(u, x), x) + u - 1
        loss = (residual * residual).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    compiled = jit(step)
    return [compiled(tensor(array(4, 1, seed=seed), grad=True)) for seed in range(3)], net.parameters()


@case
def backward_inside_and_step_outside(jit):
    net = mlp(3, 4, 1)
    optimizer = paddle.optimizer.SGD(0.1, parameters=net.parameters())

    def accumulate(x):
        loss = (net(x) ** 2).mean()
        loss.backward()
        return loss

    compiled, losses = jit(accumulate), []
    for _ in range(2):
        losses += [compiled(tensor(POS)), compiled(tensor(MIX))]
        optimizer.step()
        optimizer.clear_grad()
    return losses, net.parameters()


@case
def untaken_branch_leaves_its_parameters_alone(jit):
    """A gradient of None skips the update, whereas one of zeros would apply weight decay."""
    left, right = mlp(3, 1), mlp(3, 1, seed=5)
    optimizer = paddle.optimizer.AdamW(0.1, parameters=left.parameters() + right.parameters(), weight_decay=0.5)

    def f(x):
        return left(x) if x.sum() > 0 else right(x)

    jit(f)(tensor(POS)).sum().backward()
    optimizer.step()
    return left.parameters(), right.parameters()
