"""An op with an effect runs once, however its program is differentiated: every derivative reads what it gave."""

from dataclasses import dataclass, field

import numpy as np
import pytest

import jitgraph as jg
from jitgraph._core.gradients import forward_derivatives
from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.reverse import gradients, watch
from jitgraph.ir.graph import Value
from jitgraph.ir.op import MultiOp
from jitgraph.ir.ops.cond import cond
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.ops.maybe import dense
from jitgraph.ir.replay import trace
from jitgraph.ir.types import FLOAT64, TensorType
from jitgraph.jit._dispatch.program import CompiledProgram


@dataclass(frozen=True, eq=False)
class Draw(MultiOp):
    """Gives other numbers on each call, and if `ragged` another count of them."""

    ragged: bool = False
    calls: list = field(default_factory=list)
    differentiable, has_effect, is_host = False, True, True
    attributes = {}

    def result_types(self, types):
        return [TensorType(FLOAT64, (dims.fresh() if self.ragged else 2,))]

    def evaluate_all(self, arrays):
        self.calls.append(None)
        return [np.cos(len(self.calls) + np.arange(1 + len(self.calls) % 3 if self.ragged else 2))]

    def scaled(self, x):
        return ops.sin(x * ops.reduce_sum(self.apply(x)[0]) + x)


def plain(draw, x):
    return draw.scaled(draw.scaled(x))


def branch(draw, x):
    return cond(ops.reduce_sum(x) > 0, lambda: [draw.scaled(x)], lambda: [draw.scaled(x * x)])[0]


def counted(draw, x):
    return loop(lambda _, state, rows: [branch(draw, state[0])], [x], length=9)[1]


def until(draw, x):
    def body(index, state, rows):
        return [(index < 3) | (ops.reduce_sum(draw.apply(x)[0]) > 0), draw.scaled(state[1]) * x]

    return loop(body, [ops.reduce_sum(x) > 0, x])[2]


def independent(draw, x):
    return loop(lambda _, state, rows: [state[0] + branch(draw, x)], [x], length=20)[1]


def hooked(draw, x):
    y = ops.identity(draw.scaled(x))
    y.hooks = (lambda grad: grad * 2,)
    return draw.scaled(y)


def reverse(order):
    def derivative(y, x):
        for _ in range(order):
            y = dense(gradients([(y, ops.ones_like(y))], [x])[0])
        return y

    return derivative


def first_order(y, x):
    with jg.no_grad():
        return reverse(1)(y, x)


def forward(y, x):
    return forward_derivatives([y], [x], None)[1][0]


@pytest.mark.parametrize("budget", ["1000000000", "0"])
@pytest.mark.parametrize("derivative", [first_order, reverse(2), forward])
@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("function", [plain, branch, counted, until, independent, hooked])
def test_it_runs_once(function, ragged, derivative, budget, monkeypatch):
    monkeypatch.setenv("JITGRAPH_HISTORY_BYTES", budget)
    draws, x = [Draw(ragged) for _ in range(3)], watch(Value(np.array([0.3, 0.8])))
    want = derivative(function(draws[0], x), x)

    def whole(x):
        x = watch(x)
        return [derivative(function(draws[1], x), x)]

    (inside,) = CompiledProgram(trace(whole, [x.type]))([x])
    (y,) = CompiledProgram(trace(lambda x: [function(draws[2], watch(x))], [x.type]))([x])
    for got in inside, derivative(y, x):
        np.testing.assert_allclose(got.array, want.array, rtol=1e-9)
    assert len({len(draw.calls) for draw in draws}) == 1


def test_a_call_that_is_opened_up_for_a_gradient_between_its_results():
    draw, x = Draw(), watch(Value(np.array([0.3, 0.8])))

    def pair(x):
        middle = draw.scaled(x)
        return [middle, counted(draw, middle)]

    middle, y = CompiledProgram(trace(pair, [x.type]))([x])
    got, calls = reverse(2)(y, middle), len(draw.calls)
    draw.calls.clear()
    middle, y = pair(x)
    np.testing.assert_allclose(got.array, reverse(2)(y, middle).array, rtol=1e-9)
    assert calls == len(draw.calls)
