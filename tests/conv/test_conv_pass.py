"""Each rewrite of the convolution pass fires where it should, and keeps the results."""

import numpy as np
import pytest
from native import assert_same, check_program, sample, traced

from jitgraph.ir import dims, ops
from jitgraph.ir.ops.conv import Conv
from jitgraph.ir.ops.pool import MaxPool, MaxPoolScatter
from jitgraph.ir.replay import interpret
from jitgraph.ir.verifier import verify
from jitgraph.passes.pipeline import optimize


def rewritten(function, arrays, shapes=None):
    program = traced(function, arrays, shapes)
    result = optimize(program)
    verify(result)
    assert_same(interpret(result, *arrays), interpret(program, *arrays))
    check_program(result, arrays)
    return result


def convolutions(image, weight, padding, groups=1, batch=None):
    """The convolutions that are left of one and its two gradients, with the ranks of their operands."""
    op = Conv((1, 1), padding, (1, 1), groups)
    arrays = [sample(image), sample(weight, seed=1), sample(op.result_shape(image, weight), seed=2)]
    shapes = None if batch is None else [(batch, *image[1:]), weight, (batch, *arrays[2].shape[1:])]
    program = rewritten(lambda x, w, y: [op(x, w), op.to_image(y, w, x), op.to_weight(x, y, w)], arrays, shapes)
    return [(node.op.name, node.inputs[0].rank) for node in program.nodes if node.op.name.startswith("conv")]


def test_one_window_is_a_matrix_product():
    assert convolutions((3, 4, 2, 3), (5, 4, 2, 3), ((0, 0), (0, 0))) == []


def test_transposed_depthwise_runs_forward():
    left = convolutions((2, 3, 8, 8), (3, 1, 3, 2), ((2, 0), (0, 1)), groups=3)
    assert [name for name, _ in left] == ["conv", "conv", "conv_weight_grad"]


def test_padding_wider_than_the_filter_stays_transposed():
    assert ("conv_transpose", 4) in convolutions((2, 3, 8, 8), (3, 1, 3, 2), ((3, 0), (0, 1)), groups=3)


@pytest.mark.parametrize("batch", [None, dims.fresh()])
def test_small_images_are_interleaved(batch):
    left = convolutions((9, 6, 2, 3), (64, 3, 3, 3), ((1, 1), (1, 1)), groups=2, batch=batch)
    assert [rank for _, rank in left] == [5, 5, 5]


@pytest.mark.parametrize("padding", [((1, 1), (1, 1)), ((0, 0), (3, 0))])
def test_the_gradient_of_many_filters_on_small_images_is_a_product(padding):
    assert [name for name, _ in convolutions((3, 2, 3, 2), (200, 2, 3, 2), padding)] == ["conv", "conv_transpose"]


def test_strided_and_dilated_windows_are_copied_as_they_are_read():
    op, x, w = Conv((2, 3), ((2, 1), (0, 2)), (2, 1), 1), sample((2, 3, 7, 8)), sample((192, 3, 2, 3))
    arrays = [x, w, sample(op.result_shape(x.shape, w.shape), seed=1)]
    assert "matmul" in [node.op.name for node in rewritten(lambda x, w, y: [op.to_weight(x, y, w)], arrays).nodes]


def test_large_images_are_not_interleaved():
    assert [rank for _, rank in convolutions((2, 3, 9, 10), (64, 3, 3, 3), ((1, 1), (1, 1)))] == [4, 4, 4]


@pytest.mark.parametrize(("stride", "padding"), [(2, 0), (1, 0), (2, 2)])
def test_relu_and_bias_gradients_are_taken_at_the_winners(stride, padding):
    pool = MaxPool((stride,) * 2, ((padding, padding),) * 2, (1, 1), (2, 2))

    def gradients(x, grad):
        before_relu = ops.mask(x > 0, MaxPoolScatter(**pool.attributes)(x, pool(x), grad))
        return [before_relu, ops.reduce_sum(before_relu, (0, 2, 3))]

    x = sample((2, 3, 6, 7))
    x[0, 0, 2, 2] = np.nan
    program = rewritten(gradients, [x, sample(pool.evaluate(x).shape, seed=1)])
    assert program.results[0].node.op.name == "max_pool_scatter"
    (total,) = (node for node in program.nodes if node.op.name == "reduce")
    assert (total.inputs[0] is program.results[0]) == (padding > 0)  # a window of padding has no winner
