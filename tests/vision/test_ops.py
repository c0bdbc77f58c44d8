"""The detection operations, against loops that follow their definitions."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

import jitgraph as jg
from jitgraph.nn import functional as F
from jitgraph.vision import ops

T, close = jg.to_tensor, np.testing.assert_allclose
RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(2, 4, 5, 6))


@pytest.fixture(params=["eager", "compiled"])
def jit(request):
    return (lambda function: function) if request.param == "eager" else jg.to_static(full_graph=True)


def test_whole_offsets_move_the_taps_of_a_convolution(jit):
    layer = ops.DeformConv2D(4, 2, [2, 3], [1, 2], groups=2, deformable_groups=2).astype("float64")
    offset, mask = np.zeros((2, 2, 6, 2, 4, 2)), np.ones((2, 2, 6, 4, 2))
    offset[:, 1, :, 0], mask[:, 0] = 1, 0.5  # the second group reads one row lower
    moved = np.concatenate([IMAGES[:, :2] / 2, np.pad(IMAGES[:, 2:, 1:], [(0, 0), (0, 0), (0, 1), (0, 0)])], 1)
    got = jit(layer)(T(IMAGES), T(offset.reshape(2, 24, 4, 2)), T(mask.reshape(2, 12, 4, 2)))
    close(got.numpy(), F.conv2d(T(moved), layer.weight, layer.bias, [1, 2], groups=2).numpy())


def test_the_gradient_of_the_offsets():
    weight, (start, direction) = T(RNG.normal(size=(3, 4, 3, 3))), RNG.normal(size=(2, 2, 18, 5, 6))

    def loss(offset):
        return ops.deform_conv2d(T(IMAGES), offset, weight, padding=1).square().sum()

    offset, step = T(start, stop_gradient=False), 1e-7 * direction
    slope = (jg.grad(loss(offset), offset)[0].numpy() * direction).sum()
    close(slope, (loss(T(start + step)) - loss(T(start - step))).item() / 2e-7, 1e-5)


@pytest.mark.parametrize("ratio", [-1, 2])
def test_roi_align(jit, ratio):
    boxes = np.array([[1, 2, 9, 7], [0, 0, 3, 3], [2.5, 1, 12, 10]])
    wanted = np.zeros((3, 4, 2, 3))
    for box, channel, row, column in itertools.product(*map(range, wanted.shape)):
        x1, y1, x2, y2 = boxes[box] / 2 - 0.5
        axes = []
        for start, step, at in (y1, (y2 - y1) / 2, row), (x1, (x2 - x1) / 3, column):
            count = ratio if ratio > 0 else np.ceil(step)
            axes.append(start + (at + (np.arange(count) + 0.5) / count) * step)
        plane = IMAGES[min(box, 1), channel]
        wanted[box, channel, row, column] = ndimage.map_coordinates(
            plane, np.meshgrid(*axes), order=1, mode="nearest"
        ).mean()
    align = jit(lambda x, boxes, counts: ops.roi_align(x, boxes, counts, (2, 3), 0.5, ratio))
    close(align(T(IMAGES), T(boxes), T([1, 2])).numpy(), wanted, atol=1e-12)
    with pytest.raises(ValueError, match="add up to the 3 boxes"):
        align(T(IMAGES), T(boxes), T([1, 1]))


def test_a_suppressed_box_suppresses_no_other(jit):
    boxes, scores = T([[0.0, 0, 4, 1], [1, 0, 5, 1], [2, 0, 6, 1], [0, 0, 4, 1]]), T([0.9, 0.8, 0.7, 1.0])

    def cases(boxes, scores, kinds):
        return ops.nms(boxes, 0.5), ops.nms(boxes, 0.5, scores), ops.nms(boxes, 0.5, scores, kinds, [0, 1], 3)

    assert [kept.tolist() for kept in jit(cases)(boxes, scores, T([0, 1, 1, 2]))] == [[0, 2], [3, 2], [0, 1]]
