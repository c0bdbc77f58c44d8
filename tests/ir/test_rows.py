"""A loop that reads or writes one row a trip pays for that row, whatever surrounds the access."""

import numpy as np
import pytest

import jitgraph as jg
from jitgraph.codegen.schedule.aliasing import BufferAliasing
from jitgraph.codegen.schedule.blocks import schedule
from jitgraph.codegen.schedule.steps import Kernel, Move
from jitgraph.ir import dims
from jitgraph.jit._dispatch.inspect import trace_program
from jitgraph.passes.machine import Machine
from jitgraph.passes.pipeline import optimize

ROWS = 1000


def read(x, n):
    h = x[0] * 0
    for i in range(n):
        h = jg.tanh(h + x[i])
    return h


def read_if(x, n):
    h = x[0] * 0
    for i in range(n):
        if x[i].sum() > 0:
            h = jg.tanh(h + x[i])
        elif h.sum() > 0:
            h = h * 0.5 - x[i] * 0.1
    return h


def read_inner(x, n):
    h = x[0, 0] * 0
    for i in range(n):
        for j in range(n // n * 4):
            if x[i, j] > 0:
                h = jg.tanh(h + x[i, j])
    return h


def write(x, n):
    out = x * 1
    for i in range(1, n):
        out[i] = jg.tanh(out[i - 1] * 0.5 + x[i])
    return out


def write_if(x, n):
    out = jg.zeros_like(x)
    for i in range(1, n):
        if x[i].sum() > 0:
            out[i] = jg.tanh(out[i - 1] * 0.5 + x[i])
    return out


def write_else(x, n):
    out = x * 1
    for i in range(1, n):
        if x[i].sum() > 0:
            out[i] = jg.tanh(out[i - 1] * 0.5 + x[i])
        else:
            if x[i, 0] > 0:
                out[i - 1] += x[i] * out[i]
    return out


def write_inner(x, n):
    out = x * 1
    for i in range(1, n):
        for j in range(n // n * 3):
            out[i, j] = jg.tanh(out[i - 1, j] * 0.5 + out[i, j + 1])
    return out


def write_while(x, n):
    out = x * 1
    i = jg.to_tensor(1)
    while i < n:
        out[i] = jg.tanh(out[i - 1] * 0.5 + x[i])
        i = i + 1
    return out


def tensor_index(x, n):
    order = jg.arange(x.shape[0]).flip(0)
    out = jg.zeros_like(x)
    h = x[0]
    for i in range(n):
        h = jg.tanh(h * 0.5 + x[order[i]])
        out[order[i]] = h
    return out


def gather(x, n):
    order = jg.arange(x.shape[0]).flip(0)
    h = x[:1]
    for i in range(n):
        if h.sum() > -100:
            h = jg.tanh(h * 0.5 + jg.gather(x, order[i : i + 1]))
    return h


def column(x, n):
    out = x.T * 1
    for i in range(1, n):
        out[:, i] = jg.tanh(out[:, i - 1] * 0.5 + out[:, i])
    return out


def through_views(x, n):
    h = x[0]
    for i in range(n):
        h = jg.tanh(h * 0.5 + x.T[:, i] + x.flatten()[i])
    return h


def by_two_indices(x, n):
    out, columns = x * 1, jg.to_tensor([0, 1, 1])
    for i in range(2, n):
        out[i - columns, columns] = jg.tanh(out[i - 1 - columns, columns] * x[i, :3])
    return out


def listed(x, n):
    s = [x[0]]
    for i in range(n):
        s.append(jg.tanh(s[-1] * 0.5 + x[i]))
    return jg.stack(s)


def listed_if(x, n):
    s = [x[0], x[1]]
    for i in range(n):
        if x[i].sum() > 0:
            s.append(jg.tanh(s[-1] * 0.5 + s[-2] * 0.1 + x[i]))
    return jg.stack(s)


def listed_while(x, n):
    s = [x[0]]
    while len(s) < n:
        s.append(jg.tanh(s[-1] * 0.5 + x[len(s)]))
    return jg.stack(s)


def list_twice(x, n):
    s = []
    for i in range(n):
        s.append(jg.tanh(x[i]))
    h = x[0]
    for i in range(n):
        h = jg.tanh(h * 0.5 + s[n - 1 - i])
    return h


def with_break(x, n):
    out = x * 1
    for i in range(1, n):
        if out[i - 1, 0] > 100:
            break
        if x[i, 1] > 1:
            continue
        out[i] = jg.tanh(out[i - 1] * 0.5 + x[i])
    return out


FIXED = [
    read,
    read_if,
    read_inner,
    write,
    write_if,
    write_else,
    write_inner,
    write_while,
    tensor_index,
    gather,
    column,
    through_views,
    by_two_indices,
    list_twice,
    with_break,
]
GROWING = [listed, listed_if, listed_while]


def derivative(function, order):
    def run(x, n):
        if order == "forward":
            return jg.incubate.autograd.jvp(lambda x: function(x, n), x)[1].detach()
        y = function(x, n)
        for _ in range(order):
            (y,) = jg.grad(y.square().sum(), x, create_graph=True)
        return y.detach()

    return run


def repeated_steps(block, inside=False):
    for step in block.steps:
        if inside:
            yield step
        for inner in step.blocks:
            yield from repeated_steps(inner, True)


def elements_touched(step, storage):
    if isinstance(step, Kernel):
        return dims.product(step.sizes)
    is_copy = isinstance(step, Move) and storage[step.inputs[0].buffer] is not storage[step.outputs[0].buffer]
    return step.inputs[0].type.size if is_copy else 0


@pytest.mark.parametrize("order", [0, 1, 2, "forward"])
@pytest.mark.parametrize("function", FIXED + GROWING)
def test_a_trip_touches_only_its_rows(function, order):
    jg.seed(0)
    x, n, run = jg.randn([ROWS, 16], "float64"), jg.to_tensor(20), derivative(function, order)
    x.stop_gradient = False
    np.testing.assert_allclose(jg.to_static(run, full_graph=True)(x, n).numpy(), run(x, n).numpy(), 1e-9, 1e-12)
    if function is listed_while:  # its buffer doubles, in a loop around the trips
        return
    steps = schedule(optimize(trace_program(run, x, n).region), Machine())
    storage = BufferAliasing(steps, {})
    assert max(dims.estimate(elements_touched(step, storage)) for step in repeated_steps(steps.block)) < ROWS // 4
