"""Nested gradients in forward mode give what the eager reverse sweep gives, and are chosen only where they apply."""

import math

import numpy as np
import pytest

import jitgraph as jg
from jitgraph import nn
from jitgraph.ir import ops
from jitgraph.ir.autodiff.reverse import watch
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.cond import cond
from jitgraph.ir.ops.gradient import Question
from jitgraph.ir.replay import interpret, trace
from jitgraph.ir.text.parser import parse
from jitgraph.jit._dispatch.inspect import trace_program
from jitgraph.passes.equal_sizes import with_equal_sizes
from jitgraph.passes.pipeline import optimize, stages
from jitgraph.passes.sweeps import choose_sweeps
from jitgraph.passes.tangents import Tangents
from jitgraph.static import InputSpec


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


def dependent_directions(net, x):
    s = jg.exp(x)
    u = net(s)[:, :1]
    return grad(u, s)[:, :1] + grad(grad(u, x)[:, :1], s)[:, 1:] + grad(grad(u, s)[:, 1:], x)[:, :1]


def by_a_gradient(net, x):
    du = grad(net(x), x)
    return grad(grad(du[:, :1] ** 3 * du[:, 1:], du)[:, :1], x)[:, :1]


def through_a_branch_and_a_loop(net, x):
    h = x * 0.5 if x.sum() > 0 else x.sin()
    for _ in range(jg.to_tensor(2)):
        h = net(h)
    return laplacian(h[:, :1], x)


def sets_of_points(net, x):
    points = x.reshape([10, 7, 2]) * 1
    return grad(grad(net(points)[..., 0], points)[..., 1], points)[..., 1]


def one_point(net, x):
    point = x[0] * 1
    return grad(grad(grad(net(point).prod(), point)[0], point)[1], point)[0]


def rolled_laplacian(net, x):
    du, total = grad(net(x), x), 0
    for i in range(jg.to_tensor(2)):
        total = total + grad(du[:, i], x)[:, i]
    return total


def goes_forward(function, *args):
    region = trace_program(function, *args).region
    return choose_sweeps(region) is not region


@pytest.mark.parametrize(
    ("residual", "activation", "forward"),
    [
        (biharmonic, nn.Tanh, True),
        (vorticity_transport, nn.Silu, True),
        (infinite_slope, nn.Tanh, True),
        (sets_of_points, nn.Tanh, True),
        (one_point, nn.GELU, True),
        (weighted, nn.Softplus, None),
        (mixes_rows, nn.Tanh, None),
        (dependent_directions, nn.Tanh, None),
        (by_a_gradient, nn.Tanh, None),
        (through_a_branch_and_a_loop, nn.Tanh, None),
        (rolled_laplacian, nn.Tanh, None),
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
    assert forward in (None, goes_forward(step, x))
    np.testing.assert_allclose(loss.numpy(), want_loss.numpy(), rtol=1e-4)
    assert [g is None for g in got] == [g is None for g in want]
    for a, b in ((a, b) for a, b in zip(got, want) if a is not None):
        np.testing.assert_allclose(a.numpy(), b.numpy(), atol=1e-4 * np.abs(b.numpy()).max())


def test_the_version_for_equal_batch_sizes_goes_forward_too():
    net = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))

    def loss(x, target):
        x.stop_gradient = False
        return (biharmonic(net, x) - target).square().mean()

    def products(region):
        return sum(node.op.name == "matmul" for node in optimize(region).walk())

    region = trace_program(loss, InputSpec([None, 2]), InputSpec([None, 1])).region
    assert products(with_equal_sizes(region)[0]) <= products(region)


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


def products(model, inputs):
    """The multiplications in the matrix products of a fourth-order training step."""
    net = nn.Sequential(nn.Linear(inputs, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))

    def step(x):
        u = model(net, x)
        for _ in range(2):
            du = grad(u, x)
            u = grad(du[:, :1], x)[:, :1] + grad(du[:, 1:2], x)[:, 1:2]
        u.square().mean().backward()
        return net[0].weight.grad

    x = jg.rand([64, inputs])
    x.stop_gradient = False
    program = next(result for name, result in stages(trace_program(step, x).region) if name == "dce")
    return sum(node.cost for node in program.nodes if node.op.name == "matmul" and node.cost >= 2 * 64 * 32 * 32) // 2


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        (lambda net, x: net(x), 2),
        (lambda net, x: net(x), 20),
        (lambda net, x: net(jg.log(x + 3)), 2),
        (lambda net, x: net(x) / (1 + x[:, :1] ** 2) * x[:, :1] ** 5, 2),
        (lambda net, x: net(nn.functional.softmax(x)) ** 2, 3),
        (lambda net, x: jg.vmap(net)(x), 2),
    ],
)
def test_a_biharmonic_step_costs_fifteen_passes_and_their_gradient(model, inputs):
    assert products(model, inputs) <= 3 * 15 * 64 * 32 * 32


def test_a_branch_shares_its_products_with_its_gradient():
    net = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh())

    def step(x):
        u = net(x) if x.sum() > 0 else x @ net[0].weight
        aside = u.max() + x.min()
        return aside, *jg.grad(u.square().mean(), [net[0].weight, net[0].bias], allow_unused=True)

    x, compiled = jg.rand([5, 2]), jg.to_static(step, full_graph=True)
    for point in x, -x:
        for got, want in zip(compiled(point), step(point), strict=True):
            assert got is None if want is None else jg.allclose(got, want, atol=1e-6)
    (branch,) = (node for node in optimize(trace_program(step, x).region).nodes if node.op.regions)
    assert sum(node.op.name == "matmul" for node in branch.op.then.nodes) == 4


def test_an_infinite_slope_in_another_column_leaves_a_first_derivative_finite():
    net = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))

    def derivatives(x):
        first = grad(net(x.sqrt()), x)[:, :1]
        return first, grad(grad(first, x)[:, :1], x)[:, :1]

    x = jg.to_tensor([[1.0, 0.0], [2.0, 3.0]], stop_gradient=False)
    assert goes_forward(derivatives, x)
    for got, want in zip(jg.to_static(derivatives, full_graph=True)(x), derivatives(x)):
        np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-3)


STEEP = {
    "sum": lambda net, x: net(x) + x.sqrt().sum(1, keepdim=True),
    "slice_before": lambda net, x: net(x) + x[:, 1:].sqrt(),
    "slice_after": lambda net, x: net(x) + (2 * x).sqrt()[:, 1:],
    "product": lambda net, x: net(x) - (x**0.5).exp() @ jg.ones([2, 1]),
    "particles": lambda net, x: net(x) + (x.reshape([-1, 2, 1]).sqrt() @ jg.ones([1, 3])).tanh().sum([1, 2])[:, None],
    "absolute": lambda net, x: (net(x) + x.sqrt().sum(1, keepdim=True)).abs(),
    "saturated": lambda net, x: nn.functional.hardswish(9 + net(x) + x.sqrt().sum(1, keepdim=True)),
    "quotient": lambda net, x: net(x) + x.sqrt().sum(1, keepdim=True) / (1 + x[:, 1:]),
    "inside": lambda net, x: (net(x) + x[:, 1:].sqrt()).tanh(),
    "factor": lambda net, x: net(x) * x.sqrt().sum(1, keepdim=True),
    "feature": lambda net, x: net(jg.concat([x[:, :1], x[:, 1:].log()], 1)),
    "power": lambda net, x: net(x) * x[:, :1] + x[:, 1:] ** 1.5,
    "masked": lambda net, x: jg.where(x[:, 1:] > 0, (net(x).square() * x[:, 1:]).sqrt(), net(x)),
    "clipped": lambda net, x: net(x) + (net(x).square() * x[:, 1:]).log().clip(-9, 9),
    "left_out": lambda net, x: (net(x).square() * x).sqrt()[:, :1],
}


@pytest.mark.parametrize("model", STEEP)
def test_an_infinite_slope_in_another_column_spoils_what_it_does_in_eager_mode(model):
    jg.seed(0)
    net = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))

    def derivatives(x):
        second = grad(grad(STEEP[model](net, x), x)[:, :1], x)[:, :1]
        if model == "sum":
            return second, grad(second, x)[:, :1], *jg.grad(second.square().sum(), net[0].weight, retain_graph=True)
        return (second,)

    x = jg.to_tensor([[1.0, 0.0], [2.0, 3.0]], stop_gradient=False)
    is_spoilt = model in ("inside", "factor", "feature", "masked", "clipped", "left_out")
    compiled = jg.to_static(derivatives, full_graph=True)
    assert goes_forward(derivatives, x)
    for point in x + 1, x:
        for got, want in zip(compiled(point), derivatives(point), strict=True):
            np.testing.assert_allclose(got.numpy(), want.numpy(), 1e-3, 1e-6, equal_nan=is_spoilt)


def test_a_slope_that_may_be_infinite_goes_forward_until_it_is():
    net = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))
    optimizer, programs = jg.optimizer.SGD(0.1, net.parameters()), []

    @jg.to_static(full_graph=True)
    def step(x):
        grad(grad(STEEP["sum"](net, x), x)[:, :1], x)[:, :1].square().sum().backward()
        optimizer.step()
        optimizer.clear_grad(False)

    for low in 1.0, 0.5, 0.0, 0.0, 1.0:
        step(jg.to_tensor([[1.0, low], [2.0, 3.0]], stop_gradient=False))
        programs.append(len(step.explain().splitlines()))
    assert programs == [1, 1, 2, 2, 2]
    assert net[0].weight.isfinite().all()


def test_a_parameter_that_only_the_value_depends_on_keeps_no_gradient():
    net = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
    x = jg.rand([9, 2])
    x.stop_gradient = False
    jg.to_static(lambda x: biharmonic(net, x).sum().backward(), full_graph=True)(x)
    assert net[2].bias.grad is None and net[2].weight.grad is not None


def test_the_columns_op_of_saved_programs_still_runs():
    program = parse("program(%x: float32[2, 1]):\n  %y = columns(%x, %x)\n  return %y")
    assert interpret(program, np.float32([[1], [2]]))[0].tolist() == [[1, 1], [2, 2]]


def test_a_result_of_a_branch_that_feeds_another_counts_once():
    def slope(x):
        def then():
            rows = ops.sin(x)
            return [rows, ops.reduce_sum(rows * rows)]

        _, y = cond(ops.reduce_sum(x) > 0, then, lambda: [x, ops.reduce_sum(x)])
        question, column = Question(x, [(y, ops.ones_like(y))]), ops.Slice((0, 1), (3, 1), (1, 1))
        return [Tangents(math.inf).window(question, column, [0])]

    x = np.linspace(0.1, 1, 6).reshape(3, 2)
    (got,) = interpret(trace(lambda x: slope(watch(x)), [Value(x).type]), x)
    np.testing.assert_allclose(got, (np.cos(x) * 2 * np.sin(x))[:, 1:])


def test_an_empty_batch():
    net = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))

    def derivatives(x):
        u = net(x.reshape([0, 1, 2]))[:, 0]
        return laplacian(u, x), jg.autograd.jacobian(jg.concat([u, x, x], 1), x, 0)[:]

    x = jg.zeros([0, 2])
    x.stop_gradient = False
    assert [y.shape for y in jg.to_static(derivatives, full_graph=True)(x)] == [[0, 1], [0, 5, 2]]
