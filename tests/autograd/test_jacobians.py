"""Jacobians go by rows or by columns, and forward mode nests with reverse mode."""

import numpy as np
import pytest

import jitgraph as jg
from jitgraph.incubate.autograd import jvp
from jitgraph.jit._dispatch.inspect import trace_program
from jitgraph.passes.pipeline import optimize


@pytest.fixture(params=["eager", "compiled"])
def jit(request):
    return (lambda f: f) if request.param == "eager" else jg.to_static(full_graph=True)


def draw(*shape, seed=0):
    return jg.to_tensor(np.random.default_rng(seed).normal(size=shape), stop_gradient=False)


def by_rows(y, x):
    return jg.stack([jg.grad(y[..., i], x, create_graph=True)[0] for i in range(y.shape[-1])], -2)


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize(("inputs", "outputs"), [(2, 9), (9, 2), (6, 20), (20, 6)])
def test_any_part_and_its_gradient(inputs, outputs, batch, jit):
    x, weight, whole = draw(*batch, inputs), draw(inputs, outputs, seed=1), (slice(None),) * len(batch)
    keys = [(slice(None),), (slice(None), 1), (1,), (slice(None, None, -2), slice(1, None)), (-1, -1), (slice(0),)]

    def parts(jacobian):
        def run(x):
            found = jacobian(jg.tanh(x @ weight) * x.sum(-1, keepdim=True), x)
            picked = [found[(*whole, *key)] for key in keys]
            return [*picked, jg.grad(picked[0].square().sum(), weight)[0]]

        return run

    got = jit(parts(lambda y, x: jg.autograd.jacobian(y, x, 0 if batch else None)))(x)
    for a, b in zip(got, parts(by_rows)(x), strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-9, 1e-12)


def test_samples_that_mix_keep_the_meaning_of_the_reverse_sweep(jit):
    def outputs(x):
        return jg.tanh(x.cumsum(0) @ draw(2, 9))

    x = draw(3, 2)
    weight = draw(2, 9)
    got = jit(lambda x: jg.autograd.jacobian(jg.tanh(x.cumsum(0) @ weight), x, 0)[:])(x)
    np.testing.assert_allclose(got.numpy(), by_rows(outputs(x), x).numpy(), 1e-9)


def test_a_tall_jacobian_costs_a_sweep_for_each_column():
    first, second = draw(2, 64), draw(64, 500)

    def tall(x):
        return jg.autograd.jacobian(jg.tanh(x @ first) @ second, x)[:].detach()

    assert sum(node.cost for node in optimize(trace_program(tall, draw(2)).region).nodes) < 4 * 2 * 64 * 500


def wandering(x):
    while x.abs().sum() < 9:
        x = x * 1.5 + x.sin() if x[0] > 1 else x.exp()
    return x * x[0]


@pytest.mark.parametrize("modes", ["f", "ff", "fr", "rf", "frf", "rff"])
def test_forward_and_reverse_mode_nest_through_control_flow(modes, jit):
    def derivative(modes, x):
        if not modes:
            return wandering(x).sum()
        if modes[0] == "f":
            return jvp(lambda x: derivative(modes[1:], x), x)[1]
        return jg.grad(derivative(modes[1:], x), x, create_graph=True)[0].sum()

    x = jg.to_tensor([0.2, -0.4], "float64", stop_gradient=False)
    np.testing.assert_allclose(jit(derivative)(modes, x).item(), derivative("r" * len(modes), x).item(), 1e-9)


def test_forward_mode_through_a_compiled_call():
    x = jg.to_tensor([0.2, -0.4], "float64", stop_gradient=False)
    found = [jg.grad(jvp(f, x, x * x)[1].sum(), x)[0].numpy() for f in (wandering, jg.to_static(wandering))]
    np.testing.assert_allclose(*found, 1e-9)
