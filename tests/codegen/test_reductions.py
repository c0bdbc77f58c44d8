"""Reductions and scans: every choice of axes, awkward lengths, special values and accuracy."""

import itertools

import numpy as np
import pytest
from native import assert_same, check, check_program, sample, traced

from jitgraph.codegen import compile_program
from jitgraph.ir import dims, ops
from jitgraph.ir.types import REAL_DTYPES

KINDS = "sum", "prod", "max", "min"


def subsets(rank):
    return [axes for count in range(1, rank + 1) for axes in itertools.combinations(range(rank), count)]


@pytest.mark.parametrize(
    "shape", [(3, 5, 19), (40, 1, 33), (70, 61, 50), (2, 3, 30_011), (20_003, 3, 2), (4, 0, 3)], ids=str
)
def test_every_choice_of_axes(shape):
    check(lambda x: [ops.Reduce(kind, axes)(x + 1) for kind in ("sum", "max") for axes in subsets(3)], sample(shape))


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
def test_every_dtype(dtype):
    kinds = KINDS[2:] if dtype.kind == "b" else KINDS
    x = sample((5, 37), dtype) * dtype.type(0.1) + 1 if dtype.kind == "f" else sample((5, 37), dtype)
    check(lambda x: [ops.Reduce(kind, axes)(x) for kind in kinds for axes in ((0,), (1,))], x)


def test_lanes_past_the_end_take_no_part():
    arrays = [np.linspace(1.01, 1.2, size, dtype="float32") for size in (1, 3, 8, 15, 17, 33, 67)]
    check(lambda *xs: [ops.Reduce(k, (0,))(y) for x in xs for k, y in zip(KINDS, (ops.log(x), x, -x, x))], *arrays)


def test_nan_reaches_max_and_min_from_any_position():
    x = sample((41, 41))
    np.fill_diagonal(x[:40], np.nan)
    check(lambda x: [ops.Reduce(kind, axes)(x) for kind in ("max", "min") for axes in subsets(2)], x, exact=True)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("shape", [(1_000_003, 2), (2, 1_000_003), (50_000, 40)], ids=str)
def test_long_float32_sums_stay_accurate(shape, dynamic):
    x = np.full(shape, 0.1, "float32")
    declared = [dims.fresh() for _ in shape] if dynamic else shape
    program = traced(lambda x: [ops.reduce_sum(x, axes) for axes in subsets(2)], [x], [declared])
    for got, axes in zip(compile_program(program)(x), subsets(2)):
        np.testing.assert_allclose(got, x.sum(axes, "float64"), rtol=3e-6)


def normalize(x, weight, dy, axis):
    """A layer norm and a softmax, then a gradient of the same form, with sums across the rows."""
    centred = x - ops.reduce_mean(x, axis, True)
    unit = centred / ops.sqrt(ops.reduce_mean(centred * centred, axis, True) + 1e-5)
    scores = ops.exp(unit * weight - ops.reduce_max(unit * weight, axis, True))
    y = scores / ops.reduce_sum(scores, axis, True)
    grad = y * (dy - ops.reduce_sum(y * dy, axis, True))
    others = [other for other in range(x.rank) if other not in axis]
    row_loss = ops.log(ops.reduce_sum(scores, axis))
    return [y, grad * weight, ops.reduce_sum(grad * unit, others), ops.reduce_sum(row_loss), row_loss]


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((7, 10), (1,)),
        ((300, 97), (1,)),
        ((10, 700), (0,)),
        ((9, 12, 70), (0, 2)),
        ((4, 40_000), (1,)),
        ((6, 5, 33), (1,)),
    ],
    ids=str,
)
def test_rows_with_their_producers_and_consumers(shape, axis):
    weight = sample([size if k in axis else 1 for k, size in enumerate(shape)], seed=1)
    check(lambda *xs: normalize(*xs, axis), sample(shape), weight, sample(shape, seed=2))


def test_rows_of_unknown_length():
    rows, width = dims.fresh(), dims.fresh()
    calls = [
        [sample((n, d)), sample((d,), seed=1), sample((n, d), seed=2)] for n, d in ((3, 19), (0, 4), (500, 70), (1, 2))
    ]
    check_program(traced(lambda *xs: normalize(*xs, (1,)), calls[0], [(rows, width), (width,), (rows, width)]), *calls)


def test_threads_give_the_same_bits_every_time():
    arrays = sample((999, 130)), sample((130,), seed=1), sample((999, 130), seed=2)
    executable = check(lambda *xs: normalize(*xs, (1,)), *arrays)
    first = executable(*arrays)
    for _ in range(20):
        assert_same(executable(*arrays), first, exact=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
def test_scans(dtype):
    def scans(a, b):
        return [y for axis in range(3) for y in (ops.CumSum(axis, axis == 1)(a), ops.Recurrence(axis, axis != 1)(a, b))]

    check(scans, sample((3, 4, 19), dtype), sample((3, 4, 19), dtype, 1), exact=True)


@pytest.mark.parametrize("kind", ["sum", "max"])
@pytest.mark.parametrize("count, space", [(45, 3), (64, 2)])
def test_pairwise_kernels_over_a_short_axis(kind, count, space):
    def forces(x):
        offsets = ops.reshape(x, (count, 1, space)) - x
        squared = ops.Reduce(kind, (2,))(offsets * offsets)
        pulls = offsets / (squared + 1) + ops.cast(ops.positions(offsets.shape, 2), x.dtype)
        return [squared, *(ops.Reduce(kind, axes)(pulls) for axes in [(0,), (1,), (1, 2), (0, 1, 2)])]

    check(forces, sample((count, space)))


@pytest.mark.parametrize("rows", [4, 24, 7])
def test_a_contraction_shares_its_loads_among_rows(rows):
    def contract(x, w):
        terms = ops.reshape(x, (rows, 1, 20, 50)) * ops.row(w, 1, 3)
        return [ops.reduce_sum(terms, 2), ops.reduce_max(terms, 2)]

    check(contract, sample((rows, 20, 50)), sample((20, 20, 50, 2)))
