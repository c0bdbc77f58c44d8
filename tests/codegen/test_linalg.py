"""Native linear algebra against NumPy's LAPACK, for each way that its kernels can be laid out."""

import numpy as np
import pytest
from native import assert_same, sample, traced

from jitgraph.codegen import compile_program
from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.reverse import pullback
from jitgraph.ir.graph import Value
from jitgraph.ir.ops import lapack
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.replay import interpret
from jitgraph.passes.pipeline import optimize

# One small matrix, a vector of them and a part of one, rows of vectors, and blocks with and without a remainder.
SHAPES = [((), 1), ((), 5), ((2, 11), 3), ((9,), 8), ((2,), 27), ((), 96), ((2,), 103)]


@pytest.fixture(autouse=True)
def guarded(monkeypatch):
    monkeypatch.setenv("JITGRAPH_GUARD", "1")
    monkeypatch.setenv("JITGRAPH_NUM_THREADS", "3")


def everything(a, definite, b):
    lower = lapack.Cholesky()(definite)
    return [
        lapack.Solve()(a, b),
        lapack.Solve()(ops.transpose(a), b),
        *lapack.SlogDet().apply(a),
        lower,
        lapack.TriangularSolve(upper=False)(definite, b),
        lapack.TriangularSolve(upper=True)(ops.transpose(lower), b),
    ]


def operands(batch, size, columns, dtype):
    q = np.linalg.qr(sample((*batch, size, size), "float64"))[0] * np.linspace(0.5, 2, size)
    definite = np.tril(q @ q.swapaxes(-1, -2)) + np.triu(np.full((size, size), np.nan), 1)
    return [x.astype(dtype) for x in (q, definite, sample((*batch, size, columns), "float64", 1))]


def compare(function, *calls, shapes=None):
    program = traced(function, calls[0], shapes)
    optimized = optimize(program)
    assert not any(node.op.is_host for node in optimized.nodes)
    executable = compile_program(optimized)
    for arrays in calls:
        assert_same(executable(*arrays), interpret(program, *arrays))
        assert_same(interpret(optimized, *arrays), interpret(program, *arrays))
    return optimized


@pytest.mark.parametrize("batch, size", SHAPES)
@pytest.mark.parametrize("columns, dtype", [(1, "float32"), (7, "float64"), (150, "float32")])
def test_results_equal_lapack(batch, size, columns, dtype):
    optimized = compare(everything, operands(batch, size, columns, dtype))
    assert [node.op.name for node in optimized.walk()].count("factor_lu") == 1


def test_sizes_that_are_known_only_at_run_time():
    count, size, columns = dims.fresh(), dims.fresh(), dims.fresh()
    calls = [operands((b,), n, m, "float64") for b, n, m in [(2, 70, 3), (1, 1, 40), (0, 4, 2), (3, 9, 0), (2, 0, 2)]]
    compare(everything, *calls, shapes=[(count, size, size)] * 2 + [(count, size, columns)])
    calls = [operands((b,), 4, 2, "float32") for b in (1, 0, 37)]
    compare(everything, *calls, shapes=[(count, 4, 4)] * 2 + [(count, 4, 2)])


def test_float32_is_factorised_in_float64_as_in_eager_mode():
    hilbert = (1 / (1 + np.add.outer(range(6), range(6)))).astype("float32")
    compare(lambda a: [lapack.inverse(a), lapack.Cholesky()(a), lapack.Det()(a)], [hilbert])


@pytest.mark.parametrize("batch, size", [((), 4), ((10,), 4), ((), 70)])
def test_determinants_of_singular_matrices_are_those_of_eager_mode(batch, size):
    regular = operands(batch, size, 1, "float64")[0]
    calls = [regular.copy() for _ in range(4)]
    calls[1][..., 1, :] = calls[1][..., 0, :]
    calls[2][..., 2] = 0
    calls[3][..., 2, 1] = np.nan
    compare(lambda a: [lapack.Det()(a), lapack.Cofactors()(a), *lapack.SlogDet().apply(a)], *[[a] for a in calls])


@pytest.mark.parametrize("batch, size", [((), 3), ((10,), 3), ((), 70)])
@pytest.mark.parametrize(
    "function, message",
    [
        (lapack.inverse, "singular"),
        (lambda a: lapack.TriangularSolve(upper=False)(a, a), "singular"),
        (lapack.Cholesky(), "not positive definite"),
    ],
)
def test_one_bad_matrix_raises_even_if_the_result_is_unused(batch, size, function, message):
    good = np.broadcast_to(np.eye(size, dtype="float32"), (*batch, size, size)).copy()
    bad = good.copy()
    bad.flat[-1] = 0
    executable = compile_program(optimize(traced(lambda a: [function(a), a + a][1:], [good])))
    with pytest.raises(ValueError, match=message):
        executable(bad)
    assert_same(executable(good), [2 * good])


def test_a_matrix_that_only_looks_singular_is_solved():
    a = np.diag([1e-20, 1, 1e20])
    compare(lambda a: [lapack.inverse(a), lapack.Cholesky()(a)], [a])


def test_a_loop_factorises_an_invariant_matrix_once():
    def steps(a, x):
        return loop(lambda index, carries, rows: [lapack.Solve()(a, carries[0])], [x], length=3)[1:]

    a, _, x = operands((), 6, 1, "float64")
    assert "factor_lu" in [node.op.name for node in compare(steps, [a, x]).nodes]


def test_the_gradient_of_a_large_cholesky_factor():
    """It leaves out the products of zeros, which a small one does not."""
    a, _, weights = operands((), 260, 260, "float64")
    a = a @ a.T
    (grad,) = pullback(lambda xs: [lapack.Cholesky()(xs[0])], [Value(a)], [True], lambda results: [Value(weights)])
    step = 1e-6 * (weights + weights.T)
    change = np.linalg.cholesky(a + step) - np.linalg.cholesky(a - step)
    assert (grad.array * step).sum() == pytest.approx((change * weights).sum() / 2, 1e-6)


@pytest.mark.parametrize("spoiler", [np.nan, np.inf])
@pytest.mark.parametrize("op", [lapack.Solve(), lapack.TriangularSolve(upper=True)])
def test_a_number_that_is_not_finite_spoils_the_same_elements(op, spoiler):
    a, b = np.triu(sample((5, 5), "float64")) + 4 * np.eye(5), np.eye(5)
    a[1, 3] = spoiler
    program = traced(lambda a, b: op.apply(a, b), [a, b])
    assert_same(compile_program(optimize(program))(a, b), interpret(program, a, b))
