"""Nested gradients in forward mode give what the eager reverse sweep gives, and are chosen only where they apply."""

import numpy as np
import pytest

import jitgraph as jg
from jitgraph import nn
from jitgraph.ir.ops.columns import Columns
from jitgraph.jit._dispatch.inspect import trace_program
from jitgraph.passes.dce import prune


def grad(y, x):
    return jg.grad(y, x, create_graph=True)[0]


def laplacian(u, x):
    du = grad(u, x)
    return sum(grad(du[:, i], x)[:, i : i + 1] for i in range(x.shape[1]))


def biharmonic(net, x):
    return laplacian(laplacian(net(x)[:, :1], x), x)


def vorticity_transport(net, x):
    out = net(x) * jg.sin(x[:, :1])
    vorticity = grad(out[:, 1].sum(), x)[:, :1] - grad(out[:, 0].mean(), x)[:, 1:]
    return (grad(vorticity, x) * out).sum(axis=1) + laplacian(vorticity, x)[:, 0]


def weighted(net, x):
    (du,) = jg.grad(net(x), x, jg.cos(x), create_graph=True)
    return grad(du * du, x)


def mixes_rows(net, x):
    return laplacian(net(x - x.mean(axis=0)), x)


def infinite_slope(net, x):
    return laplacian(net(jg.sqrt(x + 2)), x)


def first_order(net, x):
    return grad(net(x), x)


def forward_columns(program):
    return any(isinstance(node.op, Columns) for node in prune(program).nodes)


@pytest.mark.parametrize(
    ("residual", "activation", "forward"),
    [
        (biharmonic, nn.Tanh, True),
        (vorticity_transport, nn.Silu, True),
        (weighted, nn.Softplus, True),
        (mixes_rows, nn.Tanh, False),
        (infinite_slope, nn.Tanh, False),
        (first_order, nn.Tanh, False),
    ],
)
def test_matches_reverse_mode(residual, activation, forward):
    jg.seed(0)
    net = nn.Sequential(nn.Linear(2, 5), activation(), nn.Linear(5, 5), activation(), nn.Linear(5, 2))

    def step(x):
        loss = (residual(net, x) ** 2).mean()
        return loss, jg.grad(loss, net.parameters(), allow_unused=True)

    x = jg.uniform([70, 2])
    x.stop_gradient = False
    compiled = jg.to_static(step, full_graph=True)
    (want_loss, want), (loss, got) = step(x), compiled(x)
    assert forward_columns(trace_program(step, x).region) == forward
    np.testing.assert_allclose(loss.numpy(), want_loss.numpy(), rtol=1e-4)
    assert [g is None for g in got] == [g is None for g in want]
    for a, b in ((a, b) for a, b in zip(got, want) if a is not None):
        np.testing.assert_allclose(a.numpy(), b.numpy(), atol=1e-4 * np.abs(b.numpy()).max())


def test_separate_coordinates_and_an_outside_backward():
    jg.seed(0)
    net = nn.Sequential(nn.Linear(2, 6), nn.Tanh(), nn.Linear(6, 1))

    def residual(x, t):
        u = net(jg.concat([x, t], axis=1))
        u_x, u_t = jg.grad(u, [x, t], create_graph=True)
        return u_t + u * grad(u_x, t) - grad(grad(u_x, x), x)

    results = []
    for function in residual, jg.to_static(residual, full_graph=True):
        x, t = (jg.to_tensor(np.linspace(a, 1, 9, dtype="float32")[:, None], stop_gradient=False) for a in (-1, 0))
        function(x, t).square().sum().backward()
        results.append([x.grad.numpy(), t.grad.numpy(), net[0].weight.grad.numpy()])
        net.clear_gradients()
    for got, want in zip(*results):
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-5)
