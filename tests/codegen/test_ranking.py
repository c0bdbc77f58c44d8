"""Native short sorts and top-k give NumPy's stable order."""

import numpy as np
import pytest
from native import assert_same, sample, traced

from jitgraph.codegen import compile_program
from jitgraph.codegen.executable import llvm_text
from jitgraph.codegen.llvm import link
from jitgraph.codegen.target import target_for
from jitgraph.ir import dims, ops
from jitgraph.ir.ops.sorting import ArgSort
from jitgraph.ir.replay import interpret
from jitgraph.passes.pipeline import optimize


def awkward(shape, dtype):
    """Many ties, and the values at which keys could go wrong."""
    values, rng = np.round(sample(shape) * 9).astype(dtype), np.random.default_rng(0)
    special = (
        [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, np.finfo(dtype).smallest_subnormal]
        if values.dtype.kind == "f"
        else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    )
    return np.where(rng.random(shape) < 0.1, rng.choice(np.array(special, dtype), shape), values)


def first(axis, start, count):
    return lambda x: [ops.slice_axis(ArgSort(axis, down)(x), axis, start, count) for down in (False, True)]


def stays_on_host(function, x, shape=None):
    program = traced(function, [x], shape and [shape])
    optimized, wanted = optimize(program), interpret(program, x)
    assert_same(interpret(optimized, x), wanted, exact=True)
    assert_same(compile_program(optimized)(x), wanted, exact=True)
    return any(node.op.is_host for node in optimized.walk())


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize(
    ("shape", "axis", "start", "count"),
    [((70, 301), 1, 0, 40), ((2, 65, 3), 1, 2, 1), ((1000,), 0, 0, 64), ((5, 7), 0, 0, 5), ((0, 99), 1, 0, 1)],
)
def test_the_start_of_a_sort_is_native(shape, axis, start, count, dtype, monkeypatch):
    monkeypatch.setenv("JITGRAPH_GUARD", "1")
    assert not stays_on_host(first(axis, start, count), awkward(shape, dtype))


def test_the_rows_may_be_counted_at_run_time_but_must_be_known_to_be_long_enough():
    x = awkward((9, 80), "float32")
    assert not stays_on_host(first(1, 0, 3), x, (dims.fresh(), 80))
    assert stays_on_host(first(1, 0, 3), x, (9, dims.fresh()))
    assert stays_on_host(first(1, 0, 70), x)


def test_compiles_for_aarch64():
    target, program = target_for("aarch64", 2), optimize(traced(first(1, 0, 3), [sample((9, 80), "float64")]))
    assert "first_sorted" in link.assembly(llvm_text(program, target), target)
