"""Derivatives through traced branches and loops, against the eager tape and finite differences."""

import numpy as np
import pytest

from jitgraph.ir import ops
from jitgraph.ir.autodiff.reverse import gradients, watch
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.cond import cond
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.ops.maybe import dense
from jitgraph.ir.replay import interpret, trace
from jitgraph.ir.verifier import verify
from jitgraph.passes.pipeline import optimize


def branch(x):
    return cond(ops.reduce_sum(x) > 0, lambda: [ops.sin(x) * x], lambda: [ops.concat([x, ops.exp(x)], 0)])[0]


def until_small(x):
    def body(index, carries, rows):
        y = ops.tanh(carries[1] * x) * 0.8
        return [ops.reduce_max(ops.abs(y)) > 0.1, y]

    return loop(body, [ops.reduce_sum(x) > 0, x])[2] * x


def growing(x):
    def body(index, carries, rows):
        (cache,) = carries
        return [ops.concat([cache, ops.sin(ops.reduce_sum(cache * cache, 0, True)) * rows[0]], 0), ops.cos(cache)]

    _, cache, history = loop(body, [x], [x], x.shape[0], reverse=True)
    return cache * ops.reduce_sum(history)


def nested(x):
    weight = ops.reshape(x, (3, 1)) * x

    def body(index, carries, rows):
        h, c = carries
        return [ops.tanh(ops.matmul(until_small(ops.tanh(h)), weight)) + c, c * ops.reduce_mean(branch(h))]

    return loop(body, [x, ops.ones_like(x)], length=2)[1]


def derivative(function, order):
    def run(x):
        x = watch(x)
        y = function(x)
        for _ in range(order):
            (grad,) = gradients([(y, ops.ones_like(y))], [x])
            y = ops.zeros_like(x) if grad is None else dense(grad)
        return [y]

    return run


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("function", [branch, until_small, growing, nested])
def test_traced_derivatives(function, order):
    program = trace(derivative(function, order), [Value(np.zeros(3)).type])
    optimized = optimize(program)
    verify(optimized)
    for x in np.array([0.9, 0.5, -0.3]), np.array([-0.7, 0.2, -0.4]):
        (got,) = interpret(program, x)
        np.testing.assert_allclose(interpret(optimized, x)[0], got, rtol=1e-10)

        def lower(x):
            return derivative(function, order - 1)(Value(x))[0].array.sum()

        slopes = [(lower(x + step) - lower(x - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
        np.testing.assert_allclose(got, slopes, rtol=1e-5, atol=1e-6)
        np.testing.assert_allclose(got, derivative(function, order)(Value(x))[0].array, rtol=1e-10)
