"""Long loops and `recompute` trade time for memory, and change no derivative."""

import tracemalloc

import numpy as np
import pytest

import jitgraph as jg
from jitgraph import nn
from jitgraph.distributed import fleet
from jitgraph.ir import dims
from jitgraph.jit._dispatch.inspect import trace_program
from jitgraph.passes import autodiff
from jitgraph.passes.pipeline import optimize


def leaf(*shape):
    return jg.to_tensor(np.random.default_rng(0).normal(size=shape), stop_gradient=False)


def advance(u):
    return u + 0.01 * jg.sin(jg.roll(u, 1, 0) - u)


def fixed(u, n):
    for _ in range(400):
        u = advance(u)
    return u


def counted(u, n):
    for _ in range(n):
        u = advance(u)
    return u


def until(u, n):
    while n > 0:
        u, n = advance(u), n - 1
    return u


def recording(u, n):
    samples = []
    for i in range(n):
        u = advance(u) if i % 3 else u * 0.99
        samples.append(u[0])
    return u * jg.stack(samples).sum()


def snapshots(u, n):
    kept, means = [u], []
    for i in range(n):
        u = advance(u)
        means.append(u.mean())
        if i % 9 == 0:
            kept.append(u + kept[-1] * 0.1)
    return jg.stack(kept).mean(0) * jg.stack(means).sum()


def snapshots_until(u, n):
    kept = [u]
    while n > 0:
        u, n = advance(u), n - 1
        if n % 2 == 0:
            kept.append(u)
    return jg.stack(kept).mean(0)


def derivative(function, order):
    def run(u, n):
        y = function(u, n)
        for _ in range(order):
            (y,) = jg.grad(y.sin().sum(), u, create_graph=True)
        return y.detach()

    return run


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("function", [fixed, counted, until, recording])
def test_segments_give_the_same_derivatives(function, order, monkeypatch):
    monkeypatch.setenv("JITGRAPH_HISTORY_BYTES", "2000")
    u, run = leaf(32), derivative(function, order)
    compiled = jg.to_static(run, full_graph=True)
    for n in map(jg.to_tensor, [1] if function is fixed else [1, 4, 37]):
        np.testing.assert_allclose(compiled(u, n).numpy(), run(u, n).numpy(), 1e-8, 1e-10)


@pytest.mark.parametrize("order", [1, 2])
def test_a_long_loop_keeps_about_the_root_of_its_states(order, monkeypatch):
    monkeypatch.setenv("JITGRAPH_HISTORY_BYTES", "2000")
    program = optimize(trace_program(derivative(fixed, order), leaf(32), jg.to_tensor(0)).region)
    assert max(dims.estimate(x.type.size) for node in program.walk() for x in node.outputs) == 20 * 32


@pytest.mark.parametrize(("function", "order"), [(snapshots, 1), (snapshots_until, 0)])
def test_a_list_that_few_trips_append_to_grows_by_segments(function, order, monkeypatch):
    monkeypatch.setenv("JITGRAPH_HISTORY_BYTES", "4000")
    u, run = leaf(32), derivative(function, order)
    compiled = jg.to_static(run, full_graph=True)
    for n in map(jg.to_tensor, [1, 4, 37]):
        np.testing.assert_allclose(compiled(u, n).numpy(), run(u, n).numpy(), 1e-8, 1e-10)


def test_a_list_that_few_trips_append_to_has_no_room_for_all(monkeypatch):
    monkeypatch.setenv("JITGRAPH_HISTORY_BYTES", "4000")

    def rarely(u):
        kept = []
        for i in range(10**11):
            u = advance(u)
            if i % 9 == 0:
                kept.append(u)
        return jg.stack(kept)

    program = optimize(trace_program(rarely, leaf(32)).region)
    assert max(x.type.size for node in program.walk() for x in node.outputs if x.type.is_static) < 4000


def test_a_bad_budget_is_named(monkeypatch):
    monkeypatch.setenv("JITGRAPH_HISTORY_BYTES", "1 GB")
    with pytest.raises(ValueError, match="JITGRAPH_HISTORY_BYTES"):
        jg.to_static(derivative(counted, 1), full_graph=True)(leaf(4), jg.to_tensor(2))


@pytest.mark.parametrize("compiled", ["not", "whole", "forward"])
def test_recompute_keeps_derivatives_draws_and_state(compiled):
    found = []
    for wrapper in (lambda f, *args, **kwargs: f(*args)), fleet.utils.recompute:
        jg.seed(0)
        block = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1D(4), nn.Dropout(), nn.Tanh())

        def both(x, block=block):
            h = block(x)
            return h, {"square": h * h, "count": 2}

        def forward(x, wrapper=wrapper, both=both):
            h, more = wrapper(both, wrapper(lambda x: wrapper(both, x)[0].exp(), x), preserve_rng_state=True)
            return (h + more["square"] * more["count"]).sum()

        run = jg.to_static(forward, full_graph=True) if compiled == "forward" else forward

        def step(x, forward=run):
            (slope,) = jg.grad(forward(x), x, create_graph=True)
            slope.square().sum().backward()
            return slope

        x = jg.randn([6, 4])
        x.stop_gradient = False
        slope = (jg.to_static(step, full_graph=True) if compiled == "whole" else step)(x)
        found.append([slope, x.grad, block[0].weight.grad, block[1]._mean, jg.rand([2])])
    for got, want in zip(*found):
        np.testing.assert_allclose(got.numpy(), want.numpy(), 1e-3, 1e-4)


def deep(x, weight, wrapper):
    def block(x):
        for _ in range(8):
            x = jg.tanh(x @ weight)
        return x

    for _ in range(8):
        x = wrapper(block, x)
    return jg.grad(x.sum(), weight)[0]


def test_recompute_saves_memory_eagerly():
    x, weight, peaks = leaf(200, 8), leaf(8, 8), []
    for wrapper in (lambda f, x: f(x)), jg.recompute:
        tracemalloc.start()
        deep(x, weight, wrapper)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] / 3


def test_recompute_runs_each_block_again_when_compiled():
    x, weight = leaf(200, 8), leaf(8, 8)
    program = optimize(trace_program(lambda x: deep(x, weight, jg.recompute), x).region)
    assert sum(node.op.name == "tanh" for node in program.nodes) == 7 * 8 + 8 * 8


def test_a_tensor_that_leaves_by_the_side_keeps_its_data():
    kept, x = [], leaf(3)
    y = jg.recompute(lambda x: kept.append(x.exp()) or kept[0].sin(), x)
    np.testing.assert_allclose(jg.grad(y, kept[0])[0].numpy(), np.cos(np.exp(x.numpy())))
    np.testing.assert_allclose(kept[0].numpy(), np.exp(x.numpy()))


def test_a_pooled_image_that_is_computed_again_keeps_its_winners():
    """A second run may round differently, and would then not find a stored maximum."""
    image = leaf(1, 1, 4, 4)
    program = trace_program(lambda x: nn.functional.max_pool2d(x * x.mean(), 2), image).region
    assert not autodiff.residuals(program)
