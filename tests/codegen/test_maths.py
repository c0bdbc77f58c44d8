"""The inline maths functions keep the error bounds that docs/numerics.md states, and libm's special values."""

import itertools
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from jitgraph.codegen.llvm import link
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.maths import COSTS, FUNCTIONS
from jitgraph.codegen.llvm.registers import F32, F64, PTR
from jitgraph.codegen.target import target_for

ROOT = Path(__file__).parents[2]
ULP = runpy.run_path(str(ROOT / "benchmarks" / "ulp.py"))
INLINE = list(ULP["REFERENCES"])
DTYPES = [np.dtype("float32"), np.dtype("float64")]


def documented_bound(name, dtype):
    row = re.search(rf"\| `{name}` \| ([\d.]+) \| ([\d.]+) \|", (ROOT / "docs" / "numerics.md").read_text("utf-8"))
    return float(row[1 + DTYPES.index(dtype)])


def special_values(dtype):
    info = np.finfo(dtype)
    edges = np.log([info.max, info.tiny, info.smallest_subnormal])
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 1e10, info.max, np.inf, np.nan, *np.abs(edges)]
    return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)


def use_cpu(monkeypatch, cpu):
    if not target_for(cpu, 1).runs_here:
        pytest.skip(f"this machine cannot run code for {cpu}")
    monkeypatch.setenv("JITGRAPH_CPU", cpu)


@pytest.mark.parametrize("cpu", ["host", "haswell", "x86-64"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", INLINE)
def test_error_is_within_the_documented_bound(name, dtype, cpu, monkeypatch):
    if dtype == np.float64 and np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("no wider type to compare with")
    use_cpu(monkeypatch, cpu)
    inputs = ULP["arguments"](name, dtype, 20_000)
    specials = np.array(list(itertools.product(special_values(dtype), repeat=len(inputs)))).T
    function = ULP["compile_function"](name, dtype, len(inputs))
    assert ULP["worst_error"](name, function, list(map(np.append, inputs, specials))) <= documented_bound(name, dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", INLINE)
def test_scalars_and_vectors_give_the_same_bits(name, dtype):
    inputs = ULP["arguments"](name, dtype, 4000)
    scalar, vector = (ULP["compile_function"](name, dtype, len(inputs), lanes)(*inputs)[0] for lanes in (1, 32))
    np.testing.assert_array_equal(scalar, vector)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_exact_cases_are_exact(dtype):
    base, exponent = np.array(list(itertools.product(range(-12, 13), range(7))), dtype).T
    np.testing.assert_array_equal(ULP["compile_function"]("pow", dtype, 2)(base, exponent)[0], base**exponent)
    powers = np.arange(-140, 128).astype(dtype)
    np.testing.assert_array_equal(ULP["compile_function"]("log2", dtype)(np.exp2(powers))[0], powers)
    for name, x, y in [
        ("exp", 0, 1),
        ("cos", 0, 1),
        ("log", 1, 0),
        ("tanh", 30, 1),
        ("erf", 7, 1),
        ("sigmoid", 0, 0.5),
    ]:
        assert ULP["compile_function"](name, dtype)(np.array([x], dtype))[0] == y


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - set(INLINE)))
def test_functions_from_libm(name, dtype):
    reference = getattr(np, name)
    inputs = list(np.random.default_rng(0).uniform(-3, 3, (reference.nin, 37)).astype(dtype))
    with np.errstate(invalid="ignore"):
        expected = reference(*inputs)
    got = ULP["compile_function"](name, dtype, len(inputs))(*inputs)[0]
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)


def test_every_function_compiles_for_aarch64():
    e = Emitter(target_for("aarch64", 1))
    for vector in (F32.vector(4), F64.vector(2)):
        with e.function(f"all_{vector.suffix}", [PTR], exported=True) as (data,):
            for name, function in FUNCTIONS.items():
                operands = [e.load(vector, data)] * (2 if name in ("pow", "atan2", "fmod") else 1)
                e.store(function(e, *operands), data)
    assert "fmla" in link.assembly(e.text(), e.target)
    assert COSTS.keys() == FUNCTIONS.keys()
