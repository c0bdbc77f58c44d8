"""Work that a pass moves out of a loop or a sum gives what it gave where it was."""

import itertools

import numpy as np
import pytest

import jitgraph as jg
from jitgraph.ir.replay import interpret
from jitgraph.ir.text.parser import parse
from jitgraph.passes.sums import sum_trips_first
from jitgraph.passes.terms import MergeTerms
from jitgraph.static import InputSpec

TRIPS = InputSpec([], "int64")


def compiled(function, *specs):
    return jg.to_static(function, input_spec=specs, full_graph=True)


@pytest.mark.parametrize("read", [lambda x: x.reshape([2, 2]), lambda x: x[3]], ids=["reshape", "index"])
def test_a_loop_of_no_trips_needs_no_size(read):
    def function(x, n):
        total = jg.zeros([])
        for _ in range(n):
            total = total * 0.5 + read(x).exp().mean()
        return total

    fast = compiled(function, InputSpec([None]), TRIPS)
    assert fast(jg.zeros([3]), jg.to_tensor(0)).item() == 0
    assert fast(jg.zeros([4]), jg.to_tensor(2)).item() == 1.5


@pytest.mark.parametrize("term", [jg.abs, lambda row: row.T @ row], ids=["elements", "products"])
def test_a_float16_total_rounds_on_each_trip(term):
    def function(x, n):
        total = jg.full([2, 2], 2048, "float16")
        for i in range(n):
            total = total + term(x[i])
        return total

    x = jg.full([16, 2, 2], 0.5, "float16")
    fast = compiled(function, InputSpec([16, 2, 2], "float16"), TRIPS)
    assert fast(x, jg.to_tensor(16)).tolist() == function(x, 16).tolist() == [[2048, 2048]] * 2


def test_a_float16_histogram_is_complete_before_it_is_added():
    def function(counts, bins):
        return counts + jg.index_add(jg.zeros_like(counts), bins, 0, jg.ones([64], "float16"))

    args = jg.full([2], 2048, "float16"), jg.zeros([64], "int64")
    assert jg.to_static(function, full_graph=True)(*args).tolist() == function(*args).tolist() == [2112, 2048]


@pytest.mark.parametrize(("size", "scale"), [(1, np.inf), (1e37, 1e-10), (1, 2)], ids=["infinity", "overflow", "plain"])
def test_a_product_taken_out_of_a_loop_keeps_nan_and_its_range(size, scale):
    def function(x, w):
        total = jg.zeros([8, 32])
        for i in range(len(x)):
            total = total + x[i] @ w
        return total

    x, w = jg.full([2000, 8, 32], size, "float32"), jg.full([32, 32], scale, "float32")
    x[0] *= -1
    np.testing.assert_allclose(jg.to_static(function, full_graph=True)(x, w).numpy(), function(x, w).numpy(), 1e-3)


def test_a_sum_over_an_empty_outer_product_is_zero():
    fast = compiled(lambda a, b: (a[:, None] * b[None, :]).sum(), InputSpec([None]), InputSpec([None]))
    assert fast(jg.to_tensor([np.inf, np.nan]), jg.zeros([0])).item() == 0
    assert fast(jg.to_tensor([1.0, 2.0]), jg.ones([2])).item() == 6


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a[:, None] * b).square().sum(),
        lambda a, b: (a.reshape([4, -1, 1]) * b.reshape([4, 1, -1])).reshape([4, -1]).square().sum(1),
        lambda a, b: (a.reshape([8, -1, 1]) * b.reshape([8, 1, -1]) * a[:8, None, None]).sum(0),
    ],
    ids=["all", "norms", "weighted"],
)
def test_float64_factors_may_be_beyond_the_range_of_their_squares(function):
    fast = jg.to_static(function, full_graph=True)
    for sizes in (1e200, 1e-200), (1e-170, 1e100), (1e160, 1e-100), (3, 1e-3), (np.inf, 0), (0, 2):
        a, b = (jg.full([256], size, "float64") for size in sizes)
        np.testing.assert_allclose(fast(a, b).numpy(), function(a, b).numpy(), rtol=1e-12)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a[:, None] * b).sum(),
        lambda a, b: (a[:, None] * b).sum(1),
        lambda a, b: (a.reshape([4, -1, 1]) * b.reshape([4, 1, -1])).square().sum([1, 2]),
        lambda a, b: (a.reshape([4, -1, 1, 1]) * b.reshape([4, 1, 8, -1])).sum([0, 3]),
    ],
    ids=["all", "rows", "norms", "matrices"],
)
def test_a_factor_taken_out_of_a_sum_keeps_nan_and_infinity(function):
    fast = jg.to_static(function, full_graph=True)
    for first, second in itertools.product([1, 0, -1, np.inf, -np.inf, np.nan], repeat=2):
        a, b = np.full([2, 256], 2, "float32")
        a[3], b[5] = first, second
        a, b = jg.to_tensor(a), jg.to_tensor(b)
        np.testing.assert_array_equal(fast(a, b).numpy(), function(a, b).numpy())


def test_norms_of_open_sizes_keep_nan():
    spec = InputSpec([None, None])
    fast = compiled(lambda a, b: (a[:, :, None] * b[:, None, :]).square().sum([1, 2]), spec, spec)
    a, b = jg.to_tensor([[np.inf, 1], [np.inf, 1], [1, 2]]), jg.to_tensor([[0.0, 1], [-1, 1], [0, 3]])
    np.testing.assert_array_equal(fast(a, b).numpy(), [np.nan, np.inf, 45])
    assert fast(a, b[:, :0]).tolist() == [0, 0, 0]


def test_terms_that_overflow_do_not_cancel():
    fast = jg.to_static(lambda a, b: (a[:, None] * b).sum(), full_graph=True)
    assert fast(jg.full([128], 1e30), jg.to_tensor([1e30, -1e30] * 64)).isnan()


@pytest.mark.parametrize(
    ("dtype", "first", "second"),
    [("float32", "inf", "1.0"), ("float32", "1e+30", "1e-30"), ("float16", "900.0", "0.001")],
)
@pytest.mark.parametrize("swapped", [False, True])
def test_merged_terms_keep_extreme_coefficients(dtype, first, second, swapped):
    first, second = (second, first) if swapped else (first, second)
    program = parse(f"""
    program(%a: {dtype}[2, 2], %b: {dtype}[2, 2], %w: {dtype}[2, 2]):
      %p = matmul(%a, %w)
      %q = matmul(%b, %w)
      %r = mul(%p, {first})
      %s = mul(%q, {second})
      %total = add(%r, %s)
      return %total
    """)
    products = [node.outputs[0] for node in program.nodes if node.op.name == "matmul"]
    merged, ones = MergeTerms(program, products).rebuild(program), [np.ones((2, 2), dtype)] * 3
    np.testing.assert_allclose(interpret(merged, *ones)[0], interpret(program, *ones)[0], 1e-3)


def test_a_product_of_invariants_stays_behind_its_check():
    program = parse("""
    program(%t: float32[1, 64], %xs: float32[8, 1, 64], %w: float32[n, 64]):
      %e, %total = loop(%t, %xs, %w, carries=1, scanned=1, length=8)
        body(%i: int64[], %sum: float32[1, 64], %x: float32[1, 64], %w: float32[n, 64]):
          %rows = dim(size=n)
          %fits = less_equal(64, %rows)
          check(%fits, error=IndexError, message="too few rows")
          %top = slice(%w, starts=[0, 0], sizes=[64, 64], steps=[1, 1])
          %square = matmul(%top, %top)
          %term = matmul(%x, %square)
          %next = add(%sum, %term)
          return %next
      return %total
    """)
    with pytest.raises(IndexError, match="too few rows"):
        interpret(sum_trips_first(program), *(np.ones(shape, "float32") for shape in ((1, 64), (8, 1, 64), (3, 64))))
