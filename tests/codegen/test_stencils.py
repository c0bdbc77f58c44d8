"""Pads, rolls and their slices fold into the kernels that read them, and read nothing outside their operand."""

import random

import pytest
from native import assert_same, sample, traced

from jitgraph.codegen import compile_program
from jitgraph.codegen.schedule import fusion_groups
from jitgraph.ir import dims, ops
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.replay import interpret
from jitgraph.passes.pipeline import optimize


@pytest.fixture(autouse=True)
def guarded(monkeypatch):
    monkeypatch.setenv("JITGRAPH_GUARD", "1")


def compare(function, *arrays, shapes=None, exact=True):
    program = traced(function, arrays, shapes)
    optimized, wanted = optimize(program), interpret(program, *arrays)
    assert_same(interpret(optimized, *arrays), wanted, exact)
    assert_same(compile_program(optimized)(*arrays), wanted, exact)
    return optimized


def shifted(x, starts, shape):
    return ops.Slice(tuple(starts), tuple(shape), (1,) * x.rank)(x)


def roll(x, axis, by):
    size = x.shape[axis]
    return ops.concat([ops.slice_axis(x, axis, size - by, by), ops.slice_axis(x, axis, 0, size - by)], axis)


def laplacian(u):
    lead = [0] * (u.rank - 2)
    p = ops.pad(ops.pad(u, [*lead, 1, 0], [*lead, 1, 0]), [*lead, 0, 1], [*lead, 0, 1])
    up, down, left, right = (shifted(p, [*lead, *at], u.shape) for at in [(0, 1), (2, 1), (1, 0), (1, 2)])
    return up + down + left + right - u * 4


def periodic(u):
    return roll(u, 0, 1) + roll(u, 1, 3) * roll(u, 1, u.shape[1] - 1)


def adjoint(g):
    a, b, c = (ops.pad(g, at, [2 - n for n in at]) for at in [(0, 1), (1, 0), (2, 1)])
    return shifted(a + b + c, (1, 1), g.shape)


@pytest.mark.parametrize("stencil", [laplacian, periodic, adjoint])
@pytest.mark.parametrize("shape", [(40, 64), (21, 131)])
def test_a_stencil_is_one_kernel(stencil, shape):
    optimized = compare(lambda u: [stencil(u)], sample(shape))
    assert [group.kind for group in fusion_groups(optimized)] == ["elementwise"]


def test_a_stencil_in_a_loop_does_not_overwrite_its_neighbours():
    def wave(u):
        return loop(lambda i, state, rows: [state[1], laplacian(state[1]) - state[0], state[1]], [u, u], length=4)[1:]

    compare(wave, sample((33, 48)))


def test_a_batch_of_unknown_size():
    optimized = compare(lambda u: [laplacian(u)], sample((3, 20, 20)), shapes=[(dims.fresh(), 20, 20)])
    assert "paste" in [node.op.name for node in optimized.nodes]


def test_a_slice_along_an_axis_of_unknown_size():
    def differences(u):
        p, shape = ops.pad(u, [0, 1], [0, 1]), (u.shape[0] - 1, 20)
        return [shifted(p, (1, 0), shape) - shifted(p, (0, 2), shape)]

    compare(differences, sample((300, 20)), shapes=[(dims.fresh(), 20)])


@pytest.mark.parametrize("seed", range(30))
def test_random_pads_and_windows(seed):
    rng = random.Random(seed)
    shape = [rng.choice([1, 3, 9]), rng.choice([1, 17, 32]), rng.choice([1, 19, 64])]
    dtype = rng.choice(["float16", "float32", "float64", "int32", "int64", "uint8"])
    view = rng.choice([lambda x: x, lambda x: ops.flip(x, 2), ops.transpose, lambda x: roll(x, 0, 1)])
    margins = [[rng.choice([0, 1, 20]) for _ in shape] for _ in range(2)]
    fractions = [[rng.random() for _ in shape] for _ in range(3)]

    def function(x):
        p = ops.pad(view(x), *margins)
        size = [max(1, n - 4) for n in p.shape]
        a, b, c = (shifted(p, [round(f * (n - m)) for f, n, m in zip(at, p.shape, size)], size) for at in fractions)
        return [a + b * c, ops.reduce_max(a, 1)]

    compare(function, sample(shape, dtype), exact=dtype[0] != "f")
