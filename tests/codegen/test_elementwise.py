"""Every elementwise op and cast, in every dtype, on the values where implementations differ."""

import itertools

import numpy as np
import pytest
from native import check, sample, traced

from jitgraph.codegen import compile_program
from jitgraph.codegen.llvm.maths import FUNCTIONS
from jitgraph.ir import ops
from jitgraph.ir.types import REAL_DTYPES
from jitgraph.passes.pipeline import optimize

ELEMENTWISE = [
    op
    for op in vars(ops.elementwise).values()
    if isinstance(op, ops.Elementwise) and op not in (ops.where, ops.overlay)
]


def edge_values(dtype):
    if dtype.kind == "f":
        return np.array([0.0, -0.0, 1, -1, 0.5, -2.5, 3, 7.25, -100, 1e-4, np.inf, -np.inf, np.nan], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    return np.array([0, 1, -1, 2, -2, 3, 7, -7, 100, np.iinfo(dtype).min, np.iinfo(dtype).max]).astype(dtype)


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
def test_exact_ops_match_to_the_bit(dtype):
    x, y = np.array(list(itertools.product(edge_values(dtype), repeat=2)), dtype).T
    chosen = [op for op in ELEMENTWISE if dtype.kind in op.kinds and (op.name not in FUNCTIONS or dtype.kind != "f")]
    check(lambda x, y: [op(*(x, y)[: len(op.partials)]) for op in chosen] + [ops.where(x < y, x, y)], x, y, exact=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_transcendental_ops(dtype):
    x, y = np.array(list(itertools.product(edge_values(np.dtype(dtype)), repeat=2)), dtype).T
    chosen = [op for op in ELEMENTWISE if op.name in FUNCTIONS]
    check(lambda x, y: [op(*(x, y)[: len(op.partials)]) for op in chosen], x, y)


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
def test_casts(dtype):
    x = edge_values(dtype)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):  # the first is a float16 tie only after rounding to float32
            x = np.append(x, np.array([1 + 2**-11 + 2**-40, 300.7, -3e9, 1e19, -1e19, 1e300, 65519.9]).astype(dtype))
    check(lambda x: [ops.cast(x, target) for target in REAL_DTYPES], x, exact=True)


def test_every_length_round_the_vector_width():
    arrays = [sample((size,), seed=size) for size in (0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 65, 127, 129)]
    check(lambda *xs: [y for x in xs for y in (x * 2 + 1, ops.flip(x, 0) - x, x < 0)], *arrays, exact=True)


def test_products_are_rounded_before_they_are_added():
    def shifted(x, scale):
        return [x * scale - ops.reduce_max(x * scale, 1, keepdim=True)]

    check(shifted, sample((3, 19)) * np.float32(1e12), np.array(3.7, "float32"), exact=True)


def test_iota_and_constants_take_part():
    table = sample((5, 19))

    def program(x):
        rows, columns = (ops.positions(x.shape, axis) for axis in range(2))
        return [
            ops.mask(rows <= columns, x + ops.constant(table)),
            ops.Iota(300, np.dtype("int8"))(),
            ops.constant(table),
        ]

    check(program, sample((5, 19), seed=1), exact=True)


def test_a_long_chain_is_split_into_kernels():
    def chain(x):
        for _ in range(1000):
            x = x * 0.999 + 0.001
        return [x]

    check(chain, sample((19,)), exact=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_half_integer_powers_keep_the_range_and_the_special_values(dtype):
    info = np.finfo(dtype)
    spread = np.exp2(np.linspace(np.log2(info.smallest_subnormal), info.maxexp - 1, 20_000))
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -2, -info.max, -info.smallest_subnormal, *spread], dtype)
    exponents = [-3.5, -2.5, -1.5, -0.5, 1.5, 2.5]
    program = optimize(traced(lambda x: [ops.power(x, exponent) for exponent in exponents], [x]))
    assert "pow" not in [node.op.name for node in program.nodes]
    for got, exponent in zip(compile_program(program)(x), exponents):
        with np.errstate(all="ignore"):
            wanted = np.power(x.astype(np.longdouble), exponent).astype(dtype)
            is_close = (got == wanted) | (abs(got - wanted) <= 5 * np.spacing(wanted))
        assert (is_close | (np.isnan(got) & np.isnan(wanted))).all()
        assert not np.signbit(got[~np.isnan(got)]).any()
