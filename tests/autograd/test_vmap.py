"""`vmap` gives what a loop over the samples gives, eagerly and compiled."""

import collections

import numpy as np
import pytest

import jitgraph as jg
from jitgraph import nn
from jitgraph.ir.ops.loop import Loop
from jitgraph.jit._dispatch.inspect import trace_program
from jitgraph.passes.dce import prune


@pytest.fixture(params=["eager", "compiled"])
def jit(request):
    return (lambda f: f) if request.param == "eager" else jg.to_static(full_graph=True)


def draw(*shape, seed=0):
    return jg.to_tensor(np.random.default_rng(seed).normal(size=shape), stop_gradient=False)


def looped(function):
    return lambda *batches: jg.stack([function(*[x[i] for x in batches]) for i in range(len(batches[0]))])


def assert_same(got, want):
    assert got.shape == want.shape and got.dtype == want.dtype
    np.testing.assert_allclose(got.numpy(), want.numpy(), 1e-9, 1e-12)


WEIGHT = draw(3, 3, seed=1)


def dense(x):
    return jg.tanh(x @ WEIGHT).softmax() * x.sum()


def branch(x):
    if x[0] > 0:
        return x[0].sqrt() * (x @ WEIGHT)  # NaN for the samples that stay out
    if x[1] > 0:
        return x[1].log() * x
    return -x


def until_small(x):
    while x.abs().sum() > 0.3:
        x = jg.tanh(x @ WEIGHT) * 0.3
    return x


def own_count(x):
    for i in range((x[0].abs() * 3).astype("int64")):
        x = x + jg.sin(x * i)
    return x


def shared_count(x):
    states = []
    for i in range(jg.to_tensor(3)):
        x = jg.tanh(x @ WEIGHT) if x[i] > 0 else x * 2
        states.append(x)
    return jg.stack(states)


def own_index(x):
    at, y = x.argmax(), x * 1
    y[at] = WEIGHT[at, x.argmin()] * x[at - 1]
    return y * WEIGHT[at]


def checked_in_its_branch(x):
    at = (x[0] * 100).astype("int64")
    return x[at] if at >= 0 and at < 3 else x.sum()


def own_size(x):
    return (x[x > 0] ** 2).sum()


def gradient_inside(x):
    (slope,) = jg.grad(dense(x)[0], WEIGHT, create_graph=True)
    return slope


def gradient_through_its_loop(x):
    return jg.grad(until_small(x).sum(), x, create_graph=True)[0]


def laplacian(x):
    (slope,) = jg.grad(dense(x)[1], x, create_graph=True)
    return sum(jg.grad(slope[i], x, create_graph=True)[0][i] for i in range(3))


def forward_inside(x):
    return jg.incubate.autograd.jvp(branch, x)[1]


def nested(x):
    return jg.vmap(lambda row: branch(row * x))(WEIGHT)


class Doubled(jg.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        return x.sin()

    @staticmethod
    def backward(ctx, grad):
        assert grad.shape == [3]
        return grad * 2


def py_layer(x):
    return Doubled.apply(x) * x


def recomputed(x):
    return jg.recompute(dense, x)


FUNCTIONS = [dense, branch, until_small, own_count, shared_count, own_index, checked_in_its_branch, own_size]
FUNCTIONS += [gradient_inside, gradient_through_its_loop, laplacian, forward_inside, nested, py_layer, recomputed]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_values_and_gradients_match_a_loop(function, jit):
    xs = draw(7, 3)

    def with_gradients(mapped):
        def run(xs):
            y = mapped(function)(xs)
            return [y, *jg.grad(y.sin().sum(), [xs, WEIGHT], allow_unused=True)]

        return run

    for got, want in zip(jit(with_gradients(jg.vmap))(xs), with_gradients(looped)(xs), strict=True):
        assert (got is None) == (want is None)
        if got is not None:
            assert_same(got, want)


@pytest.mark.parametrize("function", [dense, branch, until_small, own_count, own_index, gradient_inside, nested])
def test_no_loop_over_the_samples_is_left(function):
    program = prune(trace_program(lambda xs: jg.vmap(function)(xs), draw(7, 3)).region)
    assert not [node for node in program.walk() if isinstance(node.op, Loop) and node.op.role == "map"]


def test_eager_python_runs_once_unless_it_asks_for_numbers():
    calls = []
    jg.vmap(lambda x: calls.append(None) or jg.vmap(lambda row: gradient_inside(row * x))(WEIGHT))(draw(7, 3))
    assert len(calls) == 1


def test_it_can_be_compiled_itself_and_map_a_compiled_function():
    xs = draw(5, 3)
    assert_same(jg.to_static(jg.vmap(branch), full_graph=True)(xs), looped(branch)(xs))
    assert_same(jg.vmap(jg.to_static(dense))(xs), looped(dense)(xs))


@pytest.mark.parametrize("count", [0, 1, 6])
def test_any_number_of_samples(count):
    spec = [jg.static.InputSpec([None, 3], "float64")]
    xs = draw(6, 3)
    assert_same(
        jg.to_static(lambda xs: jg.vmap(branch)(xs), spec, full_graph=True)(xs[:count]), looped(branch)(xs)[:count]
    )
    assert_same(jg.vmap(dense)(xs[:count]), looped(dense)(xs)[:count])


Pair = collections.namedtuple("Pair", "first second")


def test_axes_and_containers(jit):
    a, b, c = draw(4, 2), draw(3, 4, seed=1), draw(2, seed=2)

    def function(parts, scale, *, shift):
        return {"outer": parts["a"][:, None] * parts["rest"][0] * scale, "pair": Pair(parts["rest"][1] + shift, None)}

    def run(a, b, c):
        mapped = jg.vmap(function, ({"a": 0, "rest": [-1, None]}, None), {"outer": 1, "pair": -1})
        return mapped({"a": a, "rest": [b, c]}, 2.0, shift=1)

    got = jit(run)(a, b, c)
    assert_same(got["outer"], jg.einsum("ni,jn->inj", a, b) * 2)
    assert_same(got["pair"].first, (c + 1)[:, None].expand([2, 4]))
    assert got["pair"].second is None


def test_an_ensemble_of_layers(jit):
    images, kernels = draw(2, 1, 5, 5), draw(3, 2, 1, 3, 3)

    def member(kernel):
        return nn.functional.max_pool2d(nn.functional.conv2d(images, kernel), 2)

    assert_same(jit(lambda kernels: jg.vmap(member)(kernels))(kernels), looped(member)(kernels))


def noisy(x):
    return nn.functional.dropout(x) + jg.randn([3], "float64")


def noisy_in_a_branch(x):
    return noisy(x) if x[0] > 0 else x


@pytest.mark.parametrize("function", [noisy, noisy_in_a_branch, lambda x: jg.vmap(noisy)(WEIGHT * x)])
def test_each_sample_draws_what_it_would_in_a_loop(function, jit):
    found = []
    for run in jit(lambda xs: jg.vmap(function)(xs)), looped(function):
        jg.seed(3)
        found.append((run(draw(5, 3)), jg.rand([2])))
    for got, want in zip(*found):
        assert_same(got, want)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: jg.vmap(jg.add)(x, x[:2]), ValueError, r"args\[0\] has 4 samples, but args\[1\] has 2"),
        (lambda x: jg.vmap(jg.add, (0,))(x, x), ValueError, "in_axes has"),
        (lambda x: jg.vmap(jg.sin, 2)(x), ValueError, "no axis 2"),
        (lambda x: jg.vmap(jg.sin, None)(x), ValueError, "no argument has an axis"),
        (lambda x: jg.vmap(jg.sin, 0, None)(x), ValueError, "out_axes must give"),
        (lambda x: jg.vmap(jg.add)(x, 1.0), TypeError, "None in in_axes"),
        (lambda x: jg.vmap(lambda x: "text")(x), TypeError, "cannot be stacked"),
        (lambda x: jg.vmap(lambda x: x[x > 0])(x), ValueError, "vmap"),
        (lambda x: jg.vmap(lambda x: x[(x[0] * 0 + 5).astype("int64")])(x), IndexError, "5"),
    ],
)
def test_bad_calls(call, error, message, jit):
    with pytest.raises(error, match=message):
        jit(call)(draw(4, 3))


@pytest.mark.parametrize("kind", ["tensor", "view", "statistics", "gradient"])
def test_a_write_to_shared_state_is_refused_and_changes_nothing(kind, jit):
    total, norm, weight = jg.zeros([3], "float64"), nn.BatchNorm1D(1), draw(3)

    def function(x):
        if kind == "tensor":
            total.add_(x.detach())
        elif kind == "view":
            total[:1] = 1
        elif kind == "statistics":
            norm(x.astype("float32")[:, None])
        else:
            (x.detach() * weight).sum().backward()
        return x

    with pytest.raises(Exception, match="under `vmap` (writes|changes)"):
        jit(lambda xs: jg.vmap(function)(xs))(draw(4, 3))
    assert not total.any() and not norm._mean.any() and weight.grad is None
