"""Native convolution and pooling against NumPy, inside guard zones."""

import random

import numpy as np
import pytest
from native import check_program, sample, traced

from jitgraph.codegen.executable import llvm_text
from jitgraph.codegen.llvm import link
from jitgraph.codegen.schedule import fusion_groups
from jitgraph.codegen.target import target_for
from jitgraph.ir import dims, ops
from jitgraph.ir.ops.conv import Conv
from jitgraph.ir.ops.pool import MaxPool, MaxPoolGather, MaxPoolScatter


@pytest.fixture(autouse=True)
def guarded(monkeypatch):
    monkeypatch.setenv("JITGRAPH_GUARD", "1")


def all_three(op):
    def function(x, w):
        y = op(x, w)
        return [y, op.to_image(y, w, x), op.to_weight(x, y, w)]

    return function


def all_pools(op):
    def function(x, other):
        peaks = op(x)
        picked = MaxPoolGather(**op.attributes)(x, peaks, other)
        return [peaks, picked, MaxPoolScatter(**op.attributes)(x, peaks, picked)]

    return function


def uniform_conv(rank, stride=1, padding=0, dilation=1, groups=1):
    return Conv((stride,) * rank, ((padding, padding),) * rank, (dilation,) * rank, groups)


def random_window(rng):
    rank = rng.choice([1, 2, 2, 3])
    kernel = [rng.randint(1, 4) for _ in range(rank)]
    strides = tuple(rng.choice([1, 1, 2, 2, 3, 5]) for _ in range(rank))
    dilations = tuple(rng.choice([1, 1, 2, 3]) for _ in range(rank))
    padding = tuple((rng.choice([0, 0, 1, 3]), rng.choice([0, 0, 1, 2])) for _ in range(rank))
    sizes = [(k - 1) * d + 1 + rng.randint(0, [900, 45, 9][rank - 1]) for k, d in zip(kernel, dilations)]
    return (strides, padding, dilations), kernel, sizes


def use_some_target(rng, monkeypatch):
    cpu = rng.choice([cpu for cpu in ("host", "host", "haswell", "x86-64") if target_for(cpu, 1).runs_here])
    monkeypatch.setenv("JITGRAPH_CPU", cpu)
    monkeypatch.setenv("JITGRAPH_NUM_THREADS", rng.choice("123"))


@pytest.mark.parametrize("seed", range(24))
def test_random_convolution(seed, monkeypatch):
    rng = random.Random(seed)
    use_some_target(rng, monkeypatch)
    window, kernel, sizes = random_window(rng)
    groups, inputs, outputs = rng.choice([1, 1, 2, 5]), rng.choice([1, 2, 7, 19]), rng.choice([1, 3, 13, 20])
    dtype = rng.choice(["float32", "float32", "float64"])
    x = sample((rng.choice([1, 2, 3, 9]), groups * inputs, *sizes), dtype)
    w = sample((groups * outputs, inputs, *kernel), dtype, 1)
    shape = [
        dims.fresh() if axis != 1 and seed % 3 == 0 and rng.random() < 0.7 else n for axis, n in enumerate(x.shape)
    ]
    check_program(traced(all_three(Conv(*window, groups)), [x, w], [shape, w.shape]), [x, w])


@pytest.mark.parametrize(
    ("image", "weight", "options"),
    [
        pytest.param((1, 301, 14, 14), (17, 301, 3, 3), {"padding": 1}, id="channel blocks"),
        pytest.param((1, 3, 70, 67), (16, 3, 7, 7), {"padding": 3, "stride": 2}, id="bands"),
        pytest.param((2, 24, 15, 15), (24, 1, 3, 3), {"padding": 1, "groups": 24}, id="depthwise"),
        pytest.param((3, 37, 7, 7), (50, 37, 1, 1), {}, id="pointwise"),
        pytest.param((2, 3, 40, 60), (8, 3, 20, 20), {"stride": 20}, id="patches"),
        pytest.param((5, 4, 5, 5), (6, 4, 5, 5), {}, id="one window"),
        pytest.param((0, 2, 5, 5), (3, 2, 2, 2), {}, id="no images"),
        pytest.param((2, 0, 5, 5), (3, 0, 2, 2), {}, id="no channels"),
    ],
)
def test_kinds_of_convolution(image, weight, options):
    arrays = [sample(image), sample(weight, seed=1)]
    check_program(traced(all_three(uniform_conv(2, **options)), arrays), arrays)


@pytest.mark.parametrize("seed", range(12))
def test_random_depthwise_convolution(seed, monkeypatch):
    rng = random.Random(seed)
    use_some_target(rng, monkeypatch)
    window, kernel, sizes = random_window(rng)
    arrays = [sample((2, 3, *sizes), rng.choice(["float32", "float64"]))]
    arrays.append(sample((3, 1, *kernel), arrays[0].dtype, 1))
    shape = [dims.fresh() if axis != 1 and seed % 4 == 0 else size for axis, size in enumerate(arrays[0].shape)]
    check_program(traced(all_three(Conv(*window, 3)), arrays, [shape, arrays[1].shape]), arrays)


@pytest.mark.parametrize("seed", range(10))
def test_depthwise_transpose_with_a_stride(seed, monkeypatch):
    rng = random.Random(seed)
    use_some_target(rng, monkeypatch)
    rank = 1 if seed == 0 else 2
    padding = tuple((rng.randint(0, 3), rng.randint(0, 2)) for _ in range(rank))
    op = Conv(rng.choice([(2, 2), (1, 2), (2, 1)])[:rank], padding, tuple(rng.choices([1, 1, 2], k=rank)), 3)
    w = sample((3, 1, *(rng.randint(1, 5) for _ in range(rank))), seed=1)
    x = sample((2, 3, *(span + rng.choice([0, 3, 30, 61]) for span in op.spans(w.shape[2:]))))
    w[0].flat[0] = np.inf  # it must reach only the positions that this tap reads
    y = sample(op.result_shape(x.shape, w.shape), seed=2)
    shape = [*x.shape[:2], *(dims.fresh() if seed % 3 == 1 else size for size in x.shape[2:])]
    shapes = [shape, w.shape, op.result_shape(shape, w.shape)]
    check_program(traced(lambda x, w, y: [op.to_image(y, w, x) + x], [x, w, y], shapes), [x, w, y])


def test_every_size_may_be_known_only_at_run_time():
    n, c, h, w, o, kh, kw = (dims.fresh() for _ in range(7))
    shapes = [((3, 4, 9, 40), (5, 4, 3, 2)), ((1, 70, 30, 30), (14, 70, 5, 3)), ((0, 2, 4, 4), (2, 2, 1, 1))]
    calls = [[sample(image), sample(weight, seed=1)] for image, weight in [*shapes, ((2, 1, 1, 1), (1, 1, 6, 6))]]
    program = traced(all_three(uniform_conv(2, stride=2, padding=1)), calls[0], [(n, c, h, w), (o, c, kh, kw)])
    check_program(program, *calls)


def test_half_precision():
    arrays = [sample((2, 3, 6, 7), "float16"), sample((4, 3, 2, 2), "float16", 1)]
    check_program(traced(all_three(uniform_conv(2)), arrays), arrays)
    arrays[1] = sample(arrays[0].shape, "float16", 1)
    check_program(traced(all_pools(MaxPool((2, 2), ((0, 0), (0, 0)), (1, 1), (2, 2))), arrays), arrays)


def test_infinities_stay_in_their_windows():
    x, w = sample((2, 2, 9, 11)), sample((3, 2, 3, 3), seed=1)
    x[0, 0, 0, 10], x[1, 1, 8, 0] = np.inf, np.nan
    check_program(traced(all_three(uniform_conv(2)), [x, w]), [x, w])


@pytest.mark.parametrize("seed", range(18))
def test_random_pooling(seed, monkeypatch):
    rng = random.Random(seed)
    use_some_target(rng, monkeypatch)
    window, kernel, sizes = random_window(rng)
    if seed % 4 == 1:  # windows that tile the image
        window = (tuple(kernel), ((0, 0),) * len(kernel), (1,) * len(kernel))
        sizes = [-(-size // k) * k for size, k in zip(sizes, kernel)]
    x = sample((2, 3, *sizes), rng.choice(["float32", "float64"]), 1)
    other = sample(x.shape, x.dtype, 2)
    x = np.round(x) + 0.0  # many ties
    x[other > 2], x[other < -1] = np.nan, -np.inf
    shape = [dims.fresh() if seed % 3 == 0 else size for size in x.shape]
    check_program(traced(all_pools(MaxPool(*window, tuple(kernel))), [x, other], [shape] * 2), [x, other])


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (5, 3), (11, 2)])
def test_overlapping_windows_share_loads_and_keep_the_first_of_equals(kernel, stride):
    x, other = np.round(sample((1, 2, 13, 75))) + 0.0, sample((1, 2, 13, 75), seed=1)
    op = MaxPool((stride, stride), ((1, 1), (1, 1)), (1, 1), (kernel, kernel))
    check_program(traced(all_pools(op), [x, other]), [x, other])


def test_compiles_for_aarch64():
    arrays = [sample((2, 3, 9, 9)), sample((4, 3, 3, 3))]
    target = target_for("aarch64", 2)
    assert "fmla" in link.assembly(llvm_text(traced(all_three(uniform_conv(2, 2, 1)), arrays), target), target)


@pytest.mark.parametrize(
    ("channels", "dtype", "dynamic"),
    [(4, "float32", False), (300, "float32", False), (4, "float64", True), (4, "float16", False), (0, "float32", True)],
)
def test_elementwise_work_runs_inside_the_convolution(channels, dtype, dynamic):
    op = uniform_conv(2, padding=1, groups=2)

    def block(x, w, bias, shortcut):
        y = ops.maximum(op(x, w) + bias + shortcut, ops.like(x, 0))
        return [y, op.to_image(y, w, x) * x]

    shapes = [(2, channels, 15, 15), (6, channels // 2, 3, 3), (6, 1, 1), (2, 6, 15, 15)]
    arrays = [sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    if dynamic:
        n, size = dims.fresh(), dims.fresh()
        shapes[0], shapes[3] = (n, channels, size, 15), (n, 6, size, 15)
    program = traced(block, arrays, shapes)
    check_program(program, arrays)
    assert len(fusion_groups(program)) <= 3


@pytest.mark.parametrize(("side", "kernel", "inputs", "groups"), [(7, 1, 100, 1), (6, 3, 11, 2), (7, 3, 600, 1)])
def test_a_few_windows_beyond_the_last_whole_vector(side, kernel, inputs, groups):
    op = uniform_conv(2, padding=kernel // 2, groups=groups)
    arrays = sample((1, inputs * groups, side, side)), sample((14, inputs, kernel, kernel), seed=1)
    check_program(traced(lambda x, w: [ops.abs(op(x, w))], arrays), arrays)


@pytest.mark.parametrize(
    ("image", "weight", "threads"),
    [
        pytest.param((1, 100, 7, 7), (301, 100, 1, 1), 2, id="leftover windows"),
        pytest.param((3, 9, 23, 21), (37, 9, 3, 3), 3, id="chunks that end within a band"),
        pytest.param((1, 301, 14, 14), (29, 301, 3, 3), 2, id="channel blocks"),
        pytest.param((2, 150, 19, 19), (150, 1, 3, 3), 2, id="depthwise"),
    ],
)
@pytest.mark.parametrize("activation", [ops.abs, ops.tanh], ids=["in registers", "in a pass"])
def test_threads_claim_channels_and_each_is_finished_once(image, weight, threads, activation, monkeypatch):
    monkeypatch.setenv("JITGRAPH_NUM_THREADS", str(threads))
    op = uniform_conv(2, padding=weight[2] // 2, groups=image[1] // weight[1])
    shapes = [image, weight, (weight[0], 1, 1), op.result_shape(image, weight)]
    arrays = [sample(shape, seed=seed) / 4 for seed, shape in enumerate(shapes)]
    check_program(traced(lambda x, w, scale, other: [activation(op(x, w) * scale + other)], arrays), arrays)


@pytest.mark.parametrize("threads", "23")
def test_each_chunk_of_images_has_its_own_gradient(threads, monkeypatch):
    monkeypatch.setenv("JITGRAPH_NUM_THREADS", threads)
    arrays = [sample((29, 3, 24, 24)), sample((7, 3, 3, 3), seed=1)]
    check_program(traced(all_three(uniform_conv(2, padding=1)), arrays), arrays)
