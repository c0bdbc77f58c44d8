"""A Python loop whose trips are independent runs them together, and gives what it gave one at a time."""

import numpy as np
import pytest

import jitgraph as jg
from jitgraph import nn
from jitgraph.ir import dims
from jitgraph.ir.ops.loop import Loop
from jitgraph.jit._dispatch.inspect import trace_program
from jitgraph.passes.pipeline import stages

TRIPS = 40


def draw(*shape, seed=0):
    return jg.to_tensor(np.random.default_rng(seed).normal(size=shape), stop_gradient=False)


FIRST, SECOND = draw(6, 24, seed=1), draw(24, 24, seed=2)


def net(x):
    return jg.tanh(jg.tanh(x @ FIRST) @ SECOND)


def clipped_gradients(x, n):
    totals = [jg.zeros_like(FIRST), jg.zeros_like(SECOND)]
    for i in range(n):
        grads = jg.grad(net(x[i : i + 1]).sum(), [FIRST, SECOND])
        factor = jg.clip(1 / jg.sqrt(sum(g.square().sum() for g in grads)), max=1.0)
        totals = [total + factor * g for total, g in zip(totals, grads)]
    return totals


def hessian_diagonal(x, n):
    point = x[:, 0] * 1
    (slope,) = jg.grad(net(point[:, None] * x).prod(1).sum() + point.norm(), point, create_graph=True)
    return [jg.stack([jg.grad(slope[i], point, retain_graph=True)[0][i] for i in range(n)])]


def writes(x, n):
    out, bins = jg.zeros([TRIPS, 24], "float64"), jg.zeros([3, 24], "float64")
    for i in range(n):
        out[i // 2] = net(x[i]).detach()
        bins[i % 3] += net(x[i]).detach()
    return [out, bins]


def extremes(x, n):
    best, last, count = x[0, 0] * 0, x[0], 0
    for i in range(n):
        y = net(x[i]).sum()
        best, last, count = jg.maximum(best, y), x[i] * y * count, count + 2
    return [best, last]


def differentiated(x, n):
    total = 0.0
    for i in range(n):
        y = net(x[i]).sum()
        total = total + (y.sqrt() if y > 0 else y * x[i, 0])
    return jg.grad(total, [x, FIRST, SECOND])


def sampled(x, n):
    total = x[0] * 0
    for _ in range(n):
        total = total + jg.randn([6], "float64").sin()
    return [total, jg.rand([1])]


def branching(x, n):
    return [jg.stack([net(x[i]) if x[i, 0] > 0 else net(x[i].cos()) * 2 for i in range(n)])]


def rarely_costly(x, n):
    return [jg.stack([net(x[i])[:6] if x[i, 0] > 2 else x[i] * 2 for i in range(n)])]


def chained(x, n):
    h = x[0]
    for i in range(n):
        h = net(h + x[i])[:6]
    return [h]


def after(stage, function, *args):
    return next(program for name, program in stages(trace_program(function, *args).region) if name == stage)


def over_single_trips(program):
    return [node for node in program.walk() if isinstance(node.op, Loop) and node.op.role != "segments"]


@pytest.mark.parametrize(
    "function",
    [clipped_gradients, hessian_diagonal, writes, extremes, differentiated, sampled, branching, rarely_costly, chained],
)
def test_it_gives_what_eager_mode_does(function):
    x, compiled = draw(TRIPS, 6), jg.to_static(function, full_graph=True)
    for n in TRIPS, jg.to_tensor(TRIPS), jg.to_tensor(3):
        found = []
        for run in compiled, function:
            jg.seed(0)
            found.append(run(x, n))
        for got, want in zip(*found, strict=True):
            np.testing.assert_allclose(got.numpy(), want.numpy(), 1e-8, 1e-10)
    if function is not differentiated:
        stays = function in (chained, rarely_costly)
        assert bool(over_single_trips(after("batch", function, x, jg.to_tensor(TRIPS)))) == stays


def stacked_gradients(x, n):
    grads = [jg.grad(net(row).square().sum(), [FIRST, SECOND]) for row in x[:n]]
    return [jg.stack(column) for column in zip(*grads)]


def over_a_list(x, n):
    return jg.grad(sum(net(row * (i + 2)).sum() for i, row in enumerate(list(x)[n:0:-1])), [x, FIRST, SECOND])


@pytest.mark.parametrize("function", [clipped_gradients, stacked_gradients, over_a_list, writes, extremes, chained])
def test_unrolled_trips_share_their_products(function):
    def products(n):
        return sum(node.op.name == "matmul" for node in after("contract", lambda x: function(x, n), x).walk())

    x = draw(TRIPS, 6)
    for got, want in zip(jg.to_static(function, full_graph=True)(x, 5), function(x, 5), strict=True):
        np.testing.assert_allclose(got.numpy(), want.numpy(), 1e-8, 1e-10)
    assert (products(7) == products(5)) == (function is not chained)


def test_no_trips_change_nothing():
    assert not jg.to_static(writes, full_graph=True)(draw(TRIPS, 6), jg.to_tensor(0))[0].any()


def test_per_sample_gradients_are_never_formed(monkeypatch):
    monkeypatch.setitem(globals(), "FIRST", draw(8, 24))  # a thinner gradient is left to a fused kernel
    program = after("contract", lambda x: clipped_gradients(x, TRIPS), draw(TRIPS, 8))
    for_extremes = {inner for node in program.walk() if node.op.name == "cond" for inner in node.op.then.nodes}
    usual = [x for node in program.walk() if node not in for_extremes for x in node.outputs]
    assert max(dims.estimate(x.type.size) for x in usual) <= TRIPS * 24


def test_the_norm_of_an_outer_product_keeps_its_range():
    def norms(a, b):
        return (a[:, :, None] * b[:, None, :]).reshape([4, -1]).square().sum(1)

    a, b = jg.full([4, 64], 1e25), jg.full([4, 64], 1e-25)
    np.testing.assert_allclose(jg.to_static(norms, full_graph=True)(a, b).numpy(), norms(a, b).numpy(), 1e-4)


@pytest.mark.parametrize(("bad_index", "bad_value", "error"), [(9, 4, ValueError), (4, 9, IndexError)])
def test_the_earliest_trip_raises(bad_index, bad_value, error):
    def total(x, index, sign, n):
        found = x[0] * 0
        for i in range(n):
            row = x[index[i]]
            assert_positive(sign[i])
            found = found + row.sin()
        return found

    def assert_positive(value):
        if value < 0:
            raise ValueError("negative")

    index, sign = jg.arange(TRIPS), jg.ones([TRIPS])
    index[bad_index], sign[bad_value] = 1000, -1
    with pytest.raises(error):
        jg.to_static(total, full_graph=True)(draw(TRIPS, 6), index, sign, jg.to_tensor(TRIPS))


def test_a_laplacian_takes_one_second_order_sweep():
    model = nn.Sequential(nn.Linear(20, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh())

    def laplacian(x):
        (slope,) = jg.grad(model(x).sum(), x, create_graph=True)
        total = jg.zeros([len(x)])
        for i in range(20):
            total = total + jg.grad(slope[:, i], x, retain_graph=True)[0][:, i]
        return total

    x = jg.randn([50, 20])
    x.stop_gradient = False
    want = laplacian(x).numpy()
    np.testing.assert_allclose(jg.to_static(laplacian, full_graph=True)(x).numpy(), want, atol=1e-4 * abs(want).max())
    loop, _for_infinities = over_single_trips(after("tails", laplacian, x))
    assert sum(node.op.name == "matmul" for node in loop.op.body.nodes) == 3
