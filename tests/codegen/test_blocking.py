"""A matrix of all pairs is made a block at a time, forward and backward."""

import numpy as np
import pytest
from native import assert_same

import jitgraph as jg
import jitgraph.nn.functional as F
from jitgraph.codegen import profile
from jitgraph.ir import dims
from jitgraph.ir.ops import products
from jitgraph.passes import blocking
from jitgraph.static import InputSpec

LENGTH = 50


@pytest.fixture
def programs(monkeypatch):
    """The programs that ran, with limits so low that short sequences are cut up."""
    for name in "_SHORTEST", "_LEAST_GROWTH", "_PAIRWISE_BYTES":
        monkeypatch.setattr(products, name, {"_SHORTEST": 30}.get(name, 2))
    monkeypatch.setattr(blocking, "_FEWEST_ROWS", 7)
    monkeypatch.setattr(blocking, "_CACHE_SHARE", 2**12)
    monkeypatch.setenv("JITGRAPH_NUM_THREADS", "2")
    monkeypatch.setenv("JITGRAPH_GUARD", "1")
    ran = []
    profile.listeners.append(lambda program, rows: ran.append(program))
    yield ran
    profile.listeners.pop()


def stores_pairs(program):
    stored = [out for node in program.nodes if not node.op.is_view for out in node.outputs]
    return any(sum(size == LENGTH or bool(dims.symbols([size])) for size in x.shape) > 1 for x in stored)


def causal(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def dropped(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, dropout_p=0.3)


def two_layers(q, k, v):
    h = causal(q, k, v).tanh()
    return causal(h, h, h)


def by_hand(q, k, v):
    q, k, v = (x[0, :, 0] for x in (q, k, v))
    return jg.exp(-(q @ k.T).square() / 20) @ v + jg.logsumexp(q @ k.T, 1, keepdim=True)


def symmetric(q, k, v):
    scores = q[0, :, 0] @ k[0, :, 0].T
    return (scores + scores.T).tanh() @ v[0, :, 0]


def operands(length=LENGTH):
    arrays = np.random.default_rng(0).normal(size=(3, 2, length, 3, 4))
    return [jg.to_tensor(array, stop_gradient=False) for array in arrays]


def with_gradients(attend):
    def step(q, k, v):
        out = attend(q, k, v)
        return [out, *jg.grad((out * out.mean()).square().sum(), [q, k, v])]

    return step


def compare(compiled, eager, *calls):
    for tensors in calls:
        results = []
        for function in compiled, eager:
            jg.seed(1)
            results.append([x.numpy() for x in function(*tensors)])
        assert_same(*results)


@pytest.mark.parametrize("attend", [causal, dropped, two_layers, by_hand])
def test_no_matrix_of_pairs_is_stored(attend, programs):
    step = with_gradients(attend)
    compare(jg.jit.to_static(step, full_graph=True), step, operands())
    assert programs and not any(map(stores_pairs, programs))


def test_a_backward_pass_outside_the_compiled_function(programs):
    compare(with_gradients(jg.jit.to_static(causal, full_graph=True)), with_gradients(causal), operands())
    assert len(programs) == 2 and not any(map(stores_pairs, programs))


def test_a_length_that_is_known_only_at_run_time(programs):
    def attend(x):
        out = causal(x, x * 2, x + 1)
        return [out, *jg.grad(out.square().sum(), x)]

    compiled = jg.jit.to_static(attend, [InputSpec([2, None, 3, 4], "float64")], full_graph=True)
    compare(compiled, attend, *[operands(length)[:1] for length in (LENGTH, 1, 14, 3)])
    assert programs and not any(map(stores_pairs, programs))


def test_a_matrix_that_is_read_across_its_rows_stays_whole(programs):
    step = with_gradients(symmetric)
    compare(jg.jit.to_static(step, full_graph=True), step, operands())
    assert any(map(stores_pairs, programs))
