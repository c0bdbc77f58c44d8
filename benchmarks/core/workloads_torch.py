"""The workloads in PyTorch. Each takes the NumPy weights and returns `step(*inputs)`."""

import torch
import torch.nn.functional as F

from common.for_torch import COMPILE, adam, gradient, jit, jit_with, leaves, mlp, sgd, tensor
from data import HEADS, ODE_END, ODE_TOLERANCE, VISCOSITY


def call_overhead(weights):
    return jit(lambda x, y: torch.tanh(x * y + x))


def elementwise(weights):
    return jit(lambda x, bias, gate: F.gelu(x + bias, approximate="tanh").mul_(gate))


def norm_softmax(weights):
    def step(params, x, dy):
        x, weight, bias = leaves([x, *params])
        y = F.layer_norm(x, weight.shape, weight, bias).softmax(-1)
        return y.detach(), *torch.autograd.grad(y, (x, weight, bias), dy)

    return jit_with(step, [tensor(w) for w in weights])


def mlp_train(weights):
    return adam(lambda params, x, labels: F.cross_entropy(mlp(params, x, torch.relu), labels), weights)


def pinn_burgers(weights):
    def loss(params, points, target):
        (points,) = leaves([points])
        u = mlp(params, points, torch.tanh)
        u_x, u_t = gradient(u, points).split(1, 1)
        u_xx = gradient(u_x, points)[:, :1]
        return (u_t + u * u_x - VISCOSITY * u_xx).square().mean() + F.mse_loss(u, target)

    return adam(loss, weights)


def pinn_biharmonic(weights):
    def laplacian(u, points):
        u_x, u_y = gradient(u, points).split(1, 1)
        return gradient(u_x, points)[:, :1] + gradient(u_y, points)[:, 1:]

    def loss(params, points, target, source):
        (points,) = leaves([points])
        u = mlp(params, points, torch.tanh)
        return F.mse_loss(laplacian(laplacian(u, points), points), source) + F.mse_loss(u, target)

    return adam(loss, weights)


def hvp(weights):
    def step(params, x, target, *vector):
        params = leaves(params)
        grads = torch.autograd.grad(F.mse_loss(mlp(params, x, torch.tanh), target), params, create_graph=True)
        return torch.autograd.grad(grads, params, vector)

    return jit_with(step, [tensor(w) for w in weights])


def gru_train(weights):
    def loss(params, xs, labels):
        w_ih, b_ih, w_hh, b_hh = params[:4]
        h = xs.new_zeros(xs.shape[1], w_hh.shape[1])
        for x in xs:
            h = torch.gru_cell(x, h, w_ih, w_hh, b_ih, b_hh)
        return F.cross_entropy(mlp(params[4:], h, None), labels)

    return sgd(loss, [w.T.copy() for w in weights[:4]] + weights[4:])


def adaptive_ode(weights):
    params = [tensor(w) for w in weights]

    def f(y):
        return mlp(params, y, torch.tanh)

    def attempt(t, h, y, k1):
        h = torch.minimum(h, ODE_END - t)
        k2 = f(y + 0.5 * h * k1)
        k3 = f(y + 0.75 * h * k2)
        trial = y + h * (2 / 9 * k1 + 1 / 3 * k2 + 4 / 9 * k3)
        k4 = f(trial)
        error = h * (-5 / 72 * k1 + 1 / 12 * k2 + 1 / 9 * k3 - 1 / 8 * k4).abs().max() / ODE_TOLERANCE
        if COMPILE:
            t, y, k1 = (torch.where(error <= 1, new, old) for new, old in ((t + h, t), (trial, y), (k4, k1)))
        elif error <= 1:
            t, y, k1 = t + h, trial, k4
        return t, h * (0.9 * error ** (-1 / 3)).clamp(0.2, 5.0), y, k1

    def step(y):
        state = torch.zeros(()), torch.ones(()), y, f(y)
        if COMPILE:
            return torch.while_loop(lambda t, *_: t < ODE_END, attempt, state)[2]
        while state[0] < ODE_END:
            state = attempt(*state)
        return state[2]

    return torch.inference_mode()(jit(step))


def transformer_train(weights):
    def loss(params, x, target):
        batch, length, d = x.shape
        x = x.view(-1, d)
        q, k, v = (mlp(params[i : i + 2], x, None).view(batch, length, HEADS, -1).transpose(1, 2) for i in (0, 2, 4))
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(-1, d)
        x = F.layer_norm(x + mlp(params[6:8], mixed, None), (d,), *params[12:14])
        x = F.layer_norm(x + mlp(params[8:12], x, torch.relu), (d,), *params[14:])
        return F.mse_loss(x, target.view(-1, d))

    return adam(loss, weights)


def cnn_train(weights):
    def stage(x, w, b, padding):
        x = F.conv2d(x, w.to(memory_format=torch.channels_last), b, padding=padding)
        return F.max_pool2d(x, 2).relu()

    def loss(params, x, labels):
        x = stage(stage(x, *params[:2], 2), *params[2:4], 0)
        return F.cross_entropy(mlp(params[4:], x.flatten(1), torch.relu), labels)

    return adam(loss, weights)


def matmul(weights):
    return jit(lambda a, b: a @ b)


def dynamic_batch(weights):
    params = [tensor(w) for w in weights]

    def forward(x):
        return mlp(params, x, torch.relu_)

    net = torch.compile(forward, fullgraph=True, dynamic=True, options={"cpp_wrapper": True}) if COMPILE else forward
    return torch.no_grad()(lambda *batches: [net(x) for x in batches])
