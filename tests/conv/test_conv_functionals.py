"""The public functions and layers: values against loops over windows, derivatives against finite differences."""

import itertools
import math

import numpy as np
import pytest
from native import sample

import jitgraph as jg
import jitgraph.nn.functional as F
from jitgraph import nn
from jitgraph.static import InputSpec


def tensors(*shapes):
    return [jg.to_tensor(sample(shape, "float64", seed)) for seed, shape in enumerate(shapes)]


def close(got, wanted, tolerance=1e-10):
    assert tuple(got.shape) == tuple(wanted.shape)
    np.testing.assert_allclose(np.asarray(got), np.asarray(wanted), tolerance, tolerance)


def reference_conv(x, w, strides, padding, dilations, groups):
    x = np.pad(x, [(0, 0), (0, 0), *padding])
    spans = [(k - 1) * d + 1 for k, d in zip(w.shape[2:], dilations)]
    out = np.zeros((len(x), len(w), *[(n - span) // s + 1 for n, span, s in zip(x.shape[2:], spans, strides)]))
    for image, channel, *at in np.ndindex(out.shape):
        first = channel // (len(w) // groups) * w.shape[1]
        window = [slice(i * s, i * s + span, d) for i, s, span, d in zip(at, strides, spans, dilations)]
        out[image, channel, *at] = (x[image, first : first + w.shape[1], *window] * w[channel]).sum()
    return out


def pooled(x, spans, reduce):
    """`spans` has the (start, stop) of each window along each axis."""
    out = np.zeros((*x.shape[:2], *map(len, spans)))
    for image, channel, *at in np.ndindex(out.shape):
        window = [slice(max(axis[i][0], 0), axis[i][1]) for axis, i in zip(spans, at)]
        out[image, channel, *at] = reduce(x[image, channel, *window])
    return out


CONVOLUTIONS = [  # image, weight, arguments, and the padding that they mean
    ((2, 4, 11), (6, 2, 3), {"stride": 2, "padding": [2, 1], "dilation": 2, "groups": 2}, [(2, 1)]),
    ((9, 3, 6, 7), (4, 3, 3, 2), {"stride": [1, 2], "padding": [1, 2]}, [(1, 1), (2, 2)]),
    ((1, 3, 6, 7), (6, 1, 2, 3), {"padding": [0, 1, 2, 3], "groups": 3}, [(0, 1), (2, 3)]),
    ((2, 2, 6, 7), (3, 2, 3, 4), {"padding": "same", "stride": 2}, [(0, 1), (1, 2)]),
    ((2, 2, 6, 7), (3, 2, 3, 2), {"padding": "SAME", "dilation": 2}, [(2, 2), (1, 1)]),
    ((2, 2, 4, 5, 4), (2, 2, 2, 3, 2), {"padding": "valid", "stride": (2, 1, 1)}, [(0, 0)] * 3),
]


@pytest.mark.parametrize(("image", "weight", "options", "padding"), CONVOLUTIONS)
def test_convolution_and_its_transpose(image, weight, options, padding):
    rank = len(padding)
    x, w, bias = tensors(image, weight, weight[:1])
    strides, dilations = (np.broadcast_to(options.get(name, 1), rank) for name in ("stride", "dilation"))
    wanted = reference_conv(x.numpy(), w.numpy(), strides, padding, dilations, options.get("groups", 1))
    convolve, transposed = getattr(F, f"conv{rank}d"), getattr(F, f"conv{rank}d_transpose")
    close(convolve(x, w, bias, **options), wanted + bias.numpy().reshape(-1, *[1] * rank))

    last = {"data_format": ["NLC", "NHWC", "NDHWC"][rank - 1]}
    close(convolve(jg.moveaxis(x, 1, -1), w, **options, **last), np.moveaxis(wanted, 1, -1))

    (y,) = tensors(wanted.shape)
    amounts = {"padding": [amount for pair in padding for amount in pair]}
    back = transposed(y, w, output_size=list(image[2:]), **options | amounts)
    assert math.isclose(float((back * x).sum()), (wanted * y.numpy()).sum())


def test_output_padding_extends_the_end():
    x, w = tensors((1, 2, 3, 3), (2, 1, 3, 3))
    longer = F.conv2d_transpose(x, w, stride=2, padding=1, output_padding=[1, 0])
    close(longer, F.conv2d_transpose(x, w, stride=2).numpy()[..., 1:, 1:-1])


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_pooling(ceil_mode):
    (x,) = tensors((9, 2, 6, 8))
    spans = [[(start, start + 3) for start in range(-1, size - 1 + ceil_mode, 2)] for size in (6, 8)]
    options = {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": ceil_mode}
    peaks, positions = F.max_pool2d(x, return_mask=True, **options)
    close(peaks, pooled(x.numpy(), spans, np.max))
    assert positions.dtype == jg.int32
    flat = np.take_along_axis(x.numpy().reshape(9, 2, -1), positions.numpy().reshape(9, 2, -1), 2)
    close(flat.reshape(peaks.shape), peaks)

    sums = pooled(x.numpy(), spans, np.sum)
    counts = np.outer(*[[min(stop, size + 1) - start for start, stop in axis] for axis, size in zip(spans, (6, 8))])
    close(F.avg_pool2d(x, **options), pooled(x.numpy(), spans, np.mean))
    close(F.avg_pool2d(x, exclusive=False, **options), sums / counts)
    close(nn.AvgPool2D(divisor_override=5, **options)(x), sums / 5)


@pytest.mark.parametrize(
    ("sizes", "counts"), [((7,), (3,)), ((6, 5), (2, 7)), ((5, 4), (1, 1)), ((4, 5, 3), (3, 5, 2))]
)
def test_adaptive_pooling(sizes, counts):
    (x,) = tensors((2, 3, *sizes))
    spans = [[(i * size // n, -(-(i + 1) * size // n)) for i in range(n)] for size, n in zip(sizes, counts)]
    close(getattr(nn, f"AdaptiveAvgPool{len(sizes)}D")(counts)(x), pooled(x.numpy(), spans, np.mean))
    peaks, positions = getattr(nn, f"AdaptiveMaxPool{len(sizes)}D")(counts, return_mask=True)(x)
    close(peaks, pooled(x.numpy(), spans, np.max))
    flat = np.take_along_axis(x.numpy().reshape(2, 3, -1), positions.numpy().reshape(2, 3, -1), 2)
    close(flat.reshape(peaks.shape), peaks)


def test_the_first_of_equal_maxima_gets_the_gradient_and_nan_wins():
    x = jg.to_tensor([[[2.0, 2.0, 1.0, math.nan, -math.inf, -math.inf]]], stop_gradient=False)
    peaks = F.max_pool1d(x, 2)
    close(peaks, np.array([[[2.0, math.nan, -math.inf]]]))
    close(jg.grad(peaks, x, jg.to_tensor([[[math.inf, 2.0, 3.0]]]))[0], np.array([[[math.inf, 0, 0, 2, 3, 0]]]))


FUNCTIONS = {
    "conv": lambda x, w: F.conv2d(x, w[:, :1], stride=2, padding=[1, 0, 2, 1], dilation=[1, 2], groups=2),
    "transpose": lambda x, w: F.conv2d_transpose(x, w, stride=[2, 3], padding=1, output_padding=1, groups=2),
    "max": lambda x, w: F.max_pool2d(F.conv2d(x, w, padding="same", stride=2), 2, 1, 1, ceil_mode=True),
    "avg": lambda x, w: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True) * w.sum(),
    "adaptive": lambda x, w: F.adaptive_avg_pool2d(x, [3, 2]) * F.adaptive_max_pool2d(x, [3, 2]) * w.sum(),
}


def derivative(function, order, x, w):
    """Along fixed directions, by `order` reverse passes."""
    x, w = x.detach(), w.detach()
    x.stop_gradient = w.stop_gradient = False
    total = (jg.sin(function(x, w) * 0.3)).sum()
    for _ in range(order):
        dx, dw = jg.grad(total, [x, w], create_graph=True)
        total = (dx * direction(x)).sum() + (dw * direction(w)).sum()
    return total


def direction(x):
    return jg.cos(jg.cumsum(jg.ones_like(x).flatten())).reshape(x.shape)


@pytest.mark.parametrize(("name", "order"), list(itertools.product(FUNCTIONS, [1, 2, 3])))
def test_derivatives_match_finite_differences(name, order):
    x, w = tensors((2, 2, 5, 7), (2, 2, 2, 3))
    step = 1e-6
    after, before = (
        derivative(FUNCTIONS[name], order - 1, x + h * direction(x), w + h * direction(w)) for h in (step, -step)
    )
    close(derivative(FUNCTIONS[name], order, x, w), (after - before) / (2 * step), 1e-6)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_compile_serves_every_image_size(name):
    specs = [InputSpec([None, 2, None, None], "float64"), InputSpec([2, 2, 2, 3], "float64")]
    compiled = jg.to_static(lambda x, w: derivative(FUNCTIONS[name], 2, x, w), specs, full_graph=True)
    before = jg.jit.stats().compiles
    for shape in (2, 2, 5, 7), (1, 2, 12, 38):
        x, w = tensors(shape, (2, 2, 2, 3))
        close(compiled(x, w), derivative(FUNCTIONS[name], 2, x, w))
    assert jg.jit.stats().compiles == before + 1


@pytest.mark.parametrize(("mode", "numpy_mode"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")])
def test_padding_modes(mode, numpy_mode):
    layer = nn.Conv2D(2, 3, 3, padding=[1, 2], padding_mode=mode, dtype="float64", bias_attr=False)
    (x,) = tensors((1, 2, 4, 5))
    padded = np.pad(x.numpy(), [(0, 0), (0, 0), (1, 1), (2, 2)], numpy_mode)
    close(layer(x), reference_conv(padded, layer.weight.numpy(), (1, 1), [(0, 0)] * 2, (1, 1), 1))


def test_layers_have_paddles_parameters():
    conv, transposed = nn.Conv1D(4, 6, 3, groups=2), nn.Conv2DTranspose(4, 6, (3, 2), 2, 0, 1, 1, 2)
    assert {name: p.shape for name, p in conv.state_dict().items()} == {"weight": [6, 2, 3], "bias": [6]}
    assert transposed.weight.shape == [4, 3, 3, 2]
    assert transposed(jg.ones([1, 4, 2, 2])).shape == [1, 6, 6, 5]
    assert transposed(jg.ones([1, 4, 2, 2]), output_size=[5, 4]).shape == [1, 6, 5, 4]
    assert repr(conv) == "Conv1D(4, 6, kernel_size=[3], groups=2, data_format=NCL)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, w: F.conv2d(x[0], w), "rank 4"),
        (lambda x, w: F.conv2d(x[:, :1], w), "has 1 channels, but the weight is for 2"),
        (lambda x, w: F.conv2d(x, w, groups=2), "groups=2 must divide"),
        (lambda x, w: F.conv2d(x, w, dilation=4), "window of 9 does not fit an axis of 5"),
        (lambda x, w: F.conv2d(x, w, stride=0), "stride must be at least 1"),
        (lambda x, w: F.conv2d(x, w, padding=[1, 2, 3]), "padding must be"),
        (lambda x, w: F.conv2d(x, w, padding=[[1, 0], [0, 0], [0, 0], [0, 0]]), "cannot be padded"),
        (lambda x, w: F.conv2d(x, w, w), "expected the shape"),
        (lambda x, w: F.conv2d(x, w, data_format="NCL"), "data_format"),
        (lambda x, w: F.conv2d_transpose(x, w[:2], output_padding=1), "less than the stride"),
        (lambda x, w: F.conv2d_transpose(x, w[:2], stride=2, output_size=13), "at most 12"),
        (lambda x, w: F.max_pool2d(x, 6), "does not fit"),
        (lambda x, w: F.adaptive_avg_pool2d(x, 0), "must be positive"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(*tensors((1, 2, 5, 5), (3, 2, 3, 3)))


def test_a_small_image_fails_at_run_time():
    net = jg.to_static(nn.Conv2D(1, 1, 3), [InputSpec([1, 1, None, None])], full_graph=True)
    with pytest.raises(ValueError, match="window of 3 does not fit an axis of 1"):
        net(jg.ones([1, 1, 1, 1]))
    assert net(jg.ones([1, 1, 4, 3])).shape == [1, 1, 2, 1]
