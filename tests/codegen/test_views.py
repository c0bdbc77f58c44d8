"""Ops that move elements: strides, gathers and scatters, parts written in place, and products on views."""

import numpy as np
import pytest
from native import check, check_program, sample, traced

from jitgraph.codegen import compile_program
from jitgraph.ir import dims, ops
from jitgraph.ir.types import ShapeError


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64"])
def test_slices_and_their_adjoints_with_every_step(dtype):
    def windows(x):
        for step in (2, 3, 5, -1, -2, -7):
            kept = range(77)[1::step] if step > 0 else range(77)[::step]
            window = (0, kept.start), (3, len(kept)), (1, step)
            part = ops.Slice(*window)(x)
            yield from (part, ops.Embed(*window, x.shape)(part), ops.Update(*window)(x, ops.flip(part, 0)))

    check(lambda x: list(windows(x)), sample((3, 77), dtype), exact=True)


def test_reshapes_that_no_strides_describe():
    def scramble(x, y):
        left = ops.reshape(ops.transpose(x), [24])
        right = ops.reshape(ops.transpose(y), [24])
        return [left + right, ops.slice_axis(left, 0, 3, 10), ops.reshape(ops.transpose(x * 2), [4, 6]) + x]

    check(scramble, sample((4, 6)), sample((6, 4), seed=1), exact=True)


@pytest.mark.parametrize("shape", [(37, 50), (3, 300, 161)], ids=str)
def test_transposes_that_must_move_elements(shape):
    check(
        lambda x, y: [ops.transpose(x), ops.transpose(y * 2) + ops.reshape(x, ops.transpose(x).shape)],
        sample(shape),
        sample(shape, seed=1),
        exact=True,
    )


def test_arguments_may_have_any_strides():
    big = sample((8, 8))
    layouts = big[:4, :4], big[1::2, ::2].T, big[::-2, ::-2], np.broadcast_to(big[0, :4], (4, 4))
    program = traced(lambda x: [x, ops.reshape(x, [16]) * 2, ops.MatMul()(x, x)], layouts[:1])
    check_program(program, *[[x] for x in layouts])


def test_indices_are_clamped():
    index = np.array([[0, 4, -1, 2**40], [-(2**63), 3, 3, 1]])

    def lookups(x, index, one):
        picks = [(axis, i, ops.Gather(axis)(x, i)) for axis in range(2) for i in (index, one)]
        writes = [ops.Scatter(axis, add)(x, i, picked + 1) for axis, i, picked in picks for add in (False, True)]
        return [picked for *_, picked in picks] + writes

    check(lookups, sample((5, 19)), index, np.array(99))


def test_gather_from_an_axis_that_may_be_empty():
    calls = [[sample((rows, 19)), np.arange(20), np.array(1)] for rows in (3, 0)]

    def lookups(x, index, one):
        return [ops.Gather(0)(x, index), ops.Gather(0)(x, one), ops.Gather(1)(ops.transpose(x), index)]

    check_program(traced(lookups, calls[0], [(dims.fresh(), 19), (20,), ()]), *calls, exact=True)


def attention(x, w):
    def heads(t):
        return ops.permute(ops.reshape(t, (2, 9, 3, 8)), (0, 2, 1, 3))

    q, k = heads(ops.matmul(x, w) + 1), heads(x)
    mixed = ops.matmul(ops.tanh(ops.matmul(q, ops.transpose(k)) * 0.1), k)
    return [ops.matmul(ops.reshape(ops.permute(mixed, (0, 2, 1, 3)), x.shape), w)]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_products_of_transposed_heads(dtype):
    check(attention, sample((2, 9, 24), dtype), sample((24, 24), dtype, 1) / 8)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
def test_products_with_epilogues(dtype):
    def layers(x, w, bias, scale):
        h = ops.maximum(ops.matmul(x, w) + bias, ops.like(x, 0))
        both = ops.matmul(h, w) + ops.matmul(x, ops.transpose(w))
        ones = ops.matmul(ops.full((2, 19), 1, x.dtype), w)
        return [ops.mask(h > 0, both * scale), w - ops.matmul(ops.transpose(x), h), ones]

    check(layers, *[sample(shape, dtype, seed) for seed, shape in enumerate([(33, 19), (19, 19), (19,), ()])])


def test_sizes_that_do_not_fit_raise_instead_of_reading_outside():
    n, m = dims.fresh(), dims.fresh()

    def misfit(x, y, z):
        return [ops.reshape(x, [m]) + y, ops.Slice((2,), (3,), (1,))(x) * 2, z]

    executable = compile_program(traced(misfit, [sample(1)] * 3, [(n,), (m,), (n,)]))
    for sizes, message in (
        ((6, 7, 6), "different numbers"),
        ((4, 4, 4), "outside"),
        ((6, 6, 5), "argument 2 has size 5"),
    ):
        with pytest.raises(ShapeError, match=message):
            executable(*map(sample, sizes))
    assert executable(*map(sample, (5, 5, 5)))[1].shape == (3,)
