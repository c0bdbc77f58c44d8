"""JITGRAPH_VERIFY=1 finds a wrong result, state or gradient, raises no false alarm, and repeats no effect."""

import io
import random

import numpy as np
import pytest
from comparing import assert_same
from jit.cases import array, fixed, tensor

import jitgraph
from jitgraph import nn, to_static
from jitgraph.jit import CompileError
from jitgraph.jit._host.callbacks import call_back
from jitgraph.jit._host.record import overwrite
from jitgraph.jit._trace.effects import Effect, with_effect
from jitgraph.jit._trace.registry import MODELS, Model

X = array(4, 3)


@pytest.fixture(autouse=True)
def verifying(monkeypatch):
    monkeypatch.setenv("JITGRAPH_VERIFY", "1")


@pytest.fixture
def mismodelled(monkeypatch):
    def plant(function, wrong):
        monkeypatch.setitem(MODELS, id(function), Model(wrong, False))

    return plant


def helper(x):
    return x * 2


def note(log):
    log.append(1)


def test_a_wrong_result_raises_with_the_users_line(mismodelled):
    def f(x):
        return {"y": helper(x)}

    mismodelled(helper, lambda x: x * 2.01)
    with pytest.raises(CompileError, match=r"differ in the result\['y'\]\[0, 0\]") as caught:
        to_static(f)(tensor(X))
    assert f"{__file__}:{f.__code__.co_firstlineno}" in str(caught.value)


def masked(x):
    return np.ma.masked_array(x.numpy(), [True, False])


@with_effect(Effect.PURE)
def masked_otherwise(x):
    return np.ma.masked_array(x.numpy(), [False, True])


def test_a_wrong_mask_raises(mismodelled):
    mismodelled(masked, lambda x: call_back(masked_otherwise, [x]))
    with pytest.raises(CompileError, match=r"the result\.mask\[0\]"):
        to_static(lambda x: masked(x))(tensor([1.0, 1.0]))


@pytest.mark.parametrize("is_hard", [False, True])
def test_a_masked_array_is_put_back(is_hard):
    values = np.ma.masked_array([1.0, 2.0], [False, True], hard_mask=is_hard)
    before = values.copy()
    values.data[1], values[0] = 7.0, np.ma.masked
    overwrite(values, before)
    assert (values.data.tolist(), values.mask.tolist(), values.hardmask) == ([1, 2], [False, True], is_hard)


def test_a_missed_write_raises(mismodelled):
    log = []
    mismodelled(note, lambda log: None)
    with pytest.raises(CompileError, match=r"log.*\[0\]"):
        to_static(lambda x: (note(log), x * 2)[1])(tensor(X))


def test_a_wrong_gradient_raises(mismodelled):
    mismodelled(helper, lambda x: x + x.detach())
    with pytest.raises(CompileError, match="the gradient for x"):
        to_static(lambda x: helper(x))(tensor(X, grad=True))


def test_only_the_first_calls_are_checked(mismodelled):
    mismodelled(helper, lambda x: x.abs() * 2)
    early, late = to_static(lambda x: helper(x)), to_static(lambda x: helper(x))
    for f, calls in ((early, 2), (late, 3)):
        for _ in range(calls):
            f(tensor(1.0))
    assert float(late(tensor(-1.0))) == 2
    with pytest.raises(CompileError, match="2.0 compiled, -2.0 eagerly"):
        early(tensor(-1.0))


def train(jit):
    jitgraph.seed(0)
    rng, out, history = random.Random(0), io.StringIO(), []
    net = fixed(nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1D(8), nn.Dropout(0.2), nn.Tanh(), nn.Linear(8, 1)))
    optimizer = jitgraph.optimizer.Adam(0.01, parameters=net.parameters())
    tally = np.zeros(1)

    def step(x):
        loss = net(x * rng.uniform(1, 2)).square().mean()
        loss.backward()
        optimizer.step()  # the first bias has a gradient of rounding noise, which Adam amplifies
        optimizer.clear_grad()
        history.append(loss.item())
        tally[0] += 1
        print("step", file=out)
        return loss

    step = jit(step)
    return [step(tensor(X)) for _ in range(5)], history, out.getvalue(), tally, rng.random()


def test_a_healthy_step_passes_and_has_its_effects_once():
    assert_same(train(to_static(full_graph=True)), train(lambda function: function), rtol=1e-3)


def test_a_call_that_misses_a_program_under_verification_gets_its_own():
    double = to_static(helper, full_graph=True)
    assert [double(jitgraph.ones([2], dtype)).tolist() for dtype in ("float32", "int64")] == [[2, 2]] * 2


def test_a_skipped_step_raises_no_false_alarm():
    net = fixed(nn.Linear(3, 2))
    optimizer = jitgraph.optimizer.AdamW(0.01, parameters=net.parameters())

    @to_static(full_graph=True)
    def step(x):
        if x.sum() > 100:
            net(x).mean().backward()
            optimizer.step()

    step(tensor(X))
    assert not optimizer.state_dict()
