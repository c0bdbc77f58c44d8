"""One table of functionals, against NumPy formulas, finite differences, and compiled code with dynamic sizes."""

from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy import ndimage, special

import jitgraph as jg
from jitgraph.nn import functional as F


class Row(NamedTuple):
    function: Any
    reference: Any
    shapes: list


LABELS, WEIGHTS = np.array([2, 0, 1, 2]), np.array([0.5, 2.0, 3.0])
IDS = np.array([[0, 2], [3, 2]])
T = jg.to_tensor


def standard(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def picked(x):
    return x[np.arange(4), LABELS]


def log_p(x):
    return special.log_softmax(x, -1)


def logistic(x, y, positive=1):
    return -(positive * y * special.log_expit(x) + (1 - y) * special.log_expit(-x))


def attention(q, k, v, bias, scale):
    k, v = (np.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    return np.einsum("bhqk,bkhd->bqhd", special.softmax(np.einsum("bqhd,bkhd->bhqk", q, k) * scale + bias, -1), v)


def zoom(x, factors, order, corners=False):
    return ndimage.zoom(x, factors, order=order, grid_mode=not corners, mode="nearest")


def cubic_doubling(x):
    taps = np.array([-0.03515625, 0.26171875, 0.87890625, -0.10546875])  # Keys' kernel with a = -0.75
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0)] * 3 + [(2, 2)], "edge"), 4, -1)
    return np.stack([windows[..., :-1, :] @ taps, windows[..., 1:, :] @ taps[::-1]], -1).reshape(*x.shape[:3], -1)


def unary(function, reference):
    return Row(function, reference, [(3, 4)])


def padding(mode, numpy_mode, **options):
    widths = [(0, 0), (0, 0), (0, 2), (2, 1)]
    return Row(
        lambda x: F.pad(x, [2, 1, 0, 2], mode, 1.5), lambda x: np.pad(x, widths, numpy_mode, **options), [(1, 2, 3, 4)]
    )


TABLE = {
    "relu": unary(F.relu, lambda x: np.maximum(x, 0)),
    "relu6": unary(lambda x: F.relu6(x * 5), lambda x: np.clip(x * 5, 0, 6)),
    "leaky_relu": unary(lambda x: F.leaky_relu(x, 0.2), lambda x: np.maximum(x, 0.2 * x)),
    "thresholded_relu": unary(lambda x: F.thresholded_relu(x, 0.5, 3), lambda x: np.where(x > 0.5, x, 3)),
    "prelu": Row(F.prelu, lambda x, w: np.where(x > 0, x, x * w[:, None]), [(2, 3, 2), (3,)]),
    "elu": unary(lambda x: F.elu(x, 0.5), lambda x: np.where(x > 0, x, 0.5 * np.expm1(x))),
    "celu": unary(lambda x: F.celu(x, 2), lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2))),
    "selu": unary(lambda x: F.selu(x, 2, 3), lambda x: 2 * np.where(x > 0, x, 3 * np.expm1(x))),
    "gelu": unary(F.gelu, lambda x: x * special.ndtr(x)),
    "gelu_tanh": unary(
        lambda x: F.gelu(x, True), lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    ),
    "sigmoid_tanh": unary(lambda x: F.sigmoid(x) + F.tanh(x), lambda x: special.expit(x) + np.tanh(x)),
    "silu": unary(F.swish, lambda x: x * special.expit(x)),
    "mish": unary(F.mish, lambda x: x * np.tanh(np.logaddexp(x, 0))),
    "softplus": unary(lambda x: F.softplus(x, 2, 3), lambda x: np.where(x > 1.5, x, np.logaddexp(2 * x, 0) / 2)),
    "log_sigmoid": unary(F.log_sigmoid, special.log_expit),
    "softsign": unary(F.softsign, lambda x: x / (1 + abs(x))),
    "hardtanh": unary(lambda x: F.hardtanh(x, -0.5, 1), lambda x: np.clip(x, -0.5, 1)),
    "hardsigmoid": unary(lambda x: F.hardsigmoid(x, 0.5, 0.4), lambda x: np.clip(x / 2 + 0.4, 0, 1)),
    "hardswish": unary(lambda x: F.hardswish(x * 2), lambda x: x * 2 * np.clip(x * 2 + 3, 0, 6) / 6),
    "shrinks": unary(
        lambda x: F.hardshrink(x) + F.softshrink(x, 1) + F.tanhshrink(x),
        lambda x: x * (abs(x) > 0.5) + (x - np.clip(x, -1, 1)) + x - np.tanh(x),
    ),
    "glu": unary(F.glu, lambda x: x[:, :2] * special.expit(x[:, 2:])),
    "softmax": unary(lambda x: F.softmax(x, dim=0), lambda x: special.softmax(x, 0)),
    "log_softmax": unary(F.log_softmax, log_p),
    "linear": Row(F.linear, lambda x, w, b: x @ w + b, [(2, 2, 3), (3, 4), (4,)]),
    "bilinear": Row(
        F.bilinear, lambda x, y, w, b: np.einsum("bi,kij,bj->bk", x, w, y) + b, [(2, 3), (2, 4), (5, 3, 4), (1, 5)]
    ),
    "embedding": Row(lambda w: F.embedding(T(IDS), w, -1), lambda w: w[IDS] * (IDS != 3)[..., None], [(4, 3)]),
    "normalize": unary(lambda x: F.normalize(x, 3), lambda x: x / np.linalg.norm(x, 3, 1, True)),
    "cosine_similarity": Row(
        F.cosine_similarity,
        lambda x, y: (x * y).sum(1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y),
        [(3, 4), (1, 4)],
    ),
    "pairwise_distance": Row(F.pairwise_distance, lambda x, y: np.linalg.norm(x - y + 1e-6, axis=1), [(3, 4)] * 2),
    "layer_norm": Row(
        lambda x, w, b: F.layer_norm(x, [2, 3], w, b),
        lambda x, w, b: standard(x, (1, 2)) * w.reshape(2, 3) + b,
        [(2, 2, 3), (6,), (2, 3)],
    ),
    "layer_norm_of_long_rows": Row(
        lambda x: F.softmax(F.layer_norm(x, 40)), lambda x: np.exp(log_p(standard(x, 1))), [(2, 40)]
    ),
    "rms_norm": Row(
        lambda x, w: F.rms_norm(x, 4, w, 0.1),
        lambda x, w: x / np.sqrt((x * x).mean(1, keepdims=True) + 0.1) * w,
        [(3, 4), (4,)],
    ),
    "batch_norm": Row(
        lambda x, w, b: F.batch_norm(
            x, jg.zeros([3], "float64"), jg.ones([3], "float64"), w, b, True, data_format="NLC"
        ),
        lambda x, w, b: standard(x, (0, 1)) * w + b,
        [(2, 3, 3), (3,), (3,)],
    ),
    "batch_norm_running": Row(
        lambda x, w: F.batch_norm(x, T(-WEIGHTS), T(WEIGHTS), w, epsilon=0.1),
        lambda x, w: (x + WEIGHTS) / np.sqrt(WEIGHTS + 0.1) * w,
        [(2, 3), (3,)],
    ),
    "instance_norm": Row(F.instance_norm, lambda x: standard(x, (2, 3)), [(2, 2, 2, 3)]),
    "group_norm": Row(
        lambda x, w: F.group_norm(x, 2, weight=w),
        lambda x, w: standard(x.reshape(2, 2, 6), 2).reshape(x.shape) * w[:, None],
        [(2, 4, 3), (4,)],
    ),
    "mse_l1": Row(
        lambda x, y: F.mse_loss(x, y) + F.l1_loss(x, y, "sum"),
        lambda x, y: ((x - y) ** 2).mean() + abs(x - y).sum(),
        [(3, 4), (4,)],
    ),
    "smooth_l1": Row(
        lambda x, y: F.smooth_l1_loss(x, y, "none", 0.7), lambda x, y: special.huber(0.7, x - y), [(3, 4)] * 2
    ),
    "margin_ranking": Row(
        lambda x, y: F.margin_ranking_loss(x, y, -jg.ones_like(x), 0.3),
        lambda x, y: np.maximum(0.3 + x - y, 0).mean(),
        [(5,)] * 2,
    ),
    "kl_div": Row(
        lambda x, y: F.kl_div(x, y.exp(), "batchmean"), lambda x, y: (np.exp(y) * (y - x)).sum() / 3, [(3, 4)] * 2
    ),
    "binary_cross_entropy": Row(
        lambda x, y: F.binary_cross_entropy(F.sigmoid(x), y, T(WEIGHTS)),
        lambda x, y: (logistic(x, y) * WEIGHTS).mean(),
        [(2, 3)] * 2,
    ),
    "with_logits": Row(
        lambda x, y: F.binary_cross_entropy_with_logits(x, y, None, "none", T(WEIGHTS)),
        lambda x, y: logistic(x, y, WEIGHTS),
        [(2, 3)] * 2,
    ),
    "focal": unary(
        lambda x: F.sigmoid_focal_loss(x, jg.ones_like(x)),
        lambda x: (0.25 * special.expit(-x) ** 2 * logistic(x, 1)).sum(),
    ),
    "nll_loss": Row(
        lambda x: F.nll_loss(x, T(LABELS), T(WEIGHTS)),
        lambda x: -np.average(picked(x), weights=WEIGHTS[LABELS]),
        [(4, 3)],
    ),
    "cross_entropy": Row(
        lambda x: F.cross_entropy(x.T, T(LABELS), axis=0, reduction="none"), lambda x: -picked(log_p(x)), [(4, 3)]
    ),
    "cross_entropy_ignoring": Row(
        lambda x: F.cross_entropy(x, T(LABELS), ignore_index=2), lambda x: -picked(log_p(x))[1:3].mean(), [(4, 3)]
    ),
    "cross_entropy_of_probabilities": Row(
        lambda x: F.cross_entropy(x.exp(), T(LABELS), T(WEIGHTS), use_softmax=False),
        lambda x: -np.average(picked(x), weights=WEIGHTS[LABELS]),
        [(4, 3)],
    ),
    "cross_entropy_smoothed": Row(
        lambda x: F.cross_entropy(x, T(LABELS), ignore_index=2, label_smoothing=0.3),
        lambda x: -(0.7 * picked(log_p(x)) + 0.3 * log_p(x).mean(1))[1:3].mean(),
        [(4, 3)],
    ),
    "cross_entropy_soft": Row(
        lambda x, y: F.softmax_with_cross_entropy(x, F.label_smooth(y), True),
        lambda x, y: -((0.9 * y + 0.1 / 3) * log_p(x)).sum(1, keepdims=True),
        [(4, 3)] * 2,
    ),
    "attention": Row(
        lambda q, k, v, bias: F.scaled_dot_product_attention(q, k, v, bias),
        lambda q, k, v, bias: attention(q, k, v, bias, 0.5),
        [(2, 3, 2, 4), (2, 2, 2, 4), (2, 2, 2, 4), (3, 2)],
    ),
    "causal_grouped_attention": Row(
        lambda q, k: F.scaled_dot_product_attention(q, k, k, is_causal=True, scale=0.3),
        lambda q, k: attention(q, k, k, np.triu(np.full((3, 3), -np.inf), 1), 0.3),
        [(1, 3, 4, 2), (1, 3, 2, 2)],
    ),
    "pad_constant": padding("constant", "constant", constant_values=1.5),
    "pad_reflect": padding("reflect", "reflect"),
    "pad_replicate": padding("replicate", "edge"),
    "pad_circular": padding("circular", "wrap"),
    "pad_every_axis": unary(lambda x: F.pad(x, [1, 0, -1, 2]), lambda x: np.pad(x[:, 1:], [(1, 0), (0, 2)])),
    "pixel_shuffle": Row(
        lambda x: F.pixel_shuffle(x, 2),
        lambda x: x.reshape(2, 2, 2, 3).transpose(2, 0, 3, 1).reshape(1, 1, 4, 6),
        [(1, 4, 2, 3)],
    ),
    "shuffles": Row(
        lambda x: F.channel_shuffle(F.pixel_unshuffle(F.pixel_shuffle(x, 2, "NHWC"), 2, "NHWC"), 2, "NHWC"),
        lambda x: x[..., [0, 2, 1, 3]],
        [(1, 2, 3, 4)],
    ),
    "nearest": Row(
        lambda x: F.interpolate(x, scale_factor=[2, 1.5]),
        lambda x: x.repeat(2, 2)[..., [0, 0, 1, 2, 2, 3]],
        [(1, 2, 2, 4)],
    ),
    "linear_resize": Row(
        lambda x: F.upsample(x, [7], mode="linear", align_corners=True, data_format="NWC"),
        lambda x: zoom(x, (1, 7 / 4, 1), 1, corners=True),
        [(1, 4, 2)],
    ),
    "bilinear_resize": Row(
        lambda x: F.interpolate(x, [6, 2], mode="bilinear"), lambda x: zoom(x, (1, 1, 2, 0.4), 1), [(1, 2, 3, 5)]
    ),
    "bicubic": Row(lambda x: F.interpolate(x, scale_factor=[1, 2], mode="bicubic"), cubic_doubling, [(1, 1, 2, 5)]),
    "area": Row(
        lambda x: F.interpolate(x, [2], mode="area"),
        lambda x: np.stack([x[..., :3].mean(2), x[..., 2:].mean(2)], 2),
        [(1, 2, 5)],
    ),
    "antialias": Row(
        lambda x: F.interpolate(x, [1, 2], mode="bilinear", antialias=True),
        lambda x: x @ np.array([[3, 0], [3, 1], [1, 3], [0, 3]]) / 7,
        [(1, 2, 1, 4)],
    ),
}
rows = pytest.mark.parametrize("row", TABLE.values(), ids=TABLE)


def samples(shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.uniform(-2, 2, shape) for shape in shapes]


def leaves(arrays):
    return [T(array, stop_gradient=False) for array in arrays]


def derivatives(function, inputs, direction, orders):
    """The output, then a scalar function of it and its derivatives along `direction`."""
    out = function(*inputs)
    found = [(out + 0.3).sin().sum()]
    for _ in range(orders):
        grads = jg.grad(found[-1], inputs, create_graph=True)
        found.append(sum([(grad * step).sum() for grad, step in zip(grads, direction)]))
    return [out, *found]


@rows
def test_value(row):
    arrays = samples(row.shapes)
    out = row.function(*map(T, arrays))
    assert out.dtype == jg.float64
    np.testing.assert_allclose(out.numpy(), row.reference(*arrays), rtol=1e-9, atol=1e-12, strict=True)


@rows
def test_three_orders_against_finite_differences(row):
    arrays, direction = samples(row.shapes), samples(row.shapes, seed=1)

    def at(distance):
        inputs = leaves([x + distance * step for x, step in zip(arrays, direction)])
        return np.array([float(d) for d in derivatives(row.function, inputs, list(map(T, direction)), 3)[1:]])

    np.testing.assert_allclose(at(0)[1:], ((at(1e-6) - at(-1e-6)) / 2e-6)[:-1], rtol=1e-5, atol=1e-6)


@rows
def test_compiled_with_dynamic_sizes(row):
    direction = list(map(T, samples(row.shapes, seed=1)))

    def run(inputs):
        return [found.detach() for found in derivatives(row.function, inputs, direction, 1)]

    specs = [jg.static.InputSpec([None] * len(shape), "float64") for shape in row.shapes]
    compiled = jg.to_static(run, input_spec=[specs], full_graph=True)
    inputs = leaves(samples(row.shapes))
    for got, wanted in zip(compiled(inputs), run(inputs), strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=1e-9, atol=1e-11, strict=True)
