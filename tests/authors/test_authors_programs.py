"""Programs written the way model authors write them, with no regard for what the compiler finds easy."""

import inspect
import warnings

import numpy as np
import pytest
from authors import layers, sequence_models, training_steps

import jitgraph as jg

PROGRAMS = [
    function
    for module in (layers, sequence_models, training_steps)
    for function in vars(module).values()
    if inspect.isfunction(function) and list(inspect.signature(function).parameters) == ["jit"]
]


def assert_same(got, want, at="result"):
    assert type(got) is type(want), at
    if isinstance(want, jg.Tensor | np.ndarray | float):
        got, want = np.asarray(got), np.asarray(want)
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-5, strict=True, err_msg=at)
    elif isinstance(want, dict):
        assert_same(list(got.items()), list(want.items()), at)
    elif isinstance(want, list | tuple):
        for index, pair in enumerate(zip(got, want, strict=True)):
            assert_same(*pair, f"{at}[{index}]")
    else:
        assert got == want, at


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_compiled_equals_eager(program):
    jg.seed(0)
    want = program(lambda function, **options: function)
    jg.seed(0)
    before = jg.jit.stats()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_same(program(lambda function, **options: jg.to_static(function, full_graph=True, **options)), want)
    after = jg.jit.stats()
    assert after.native_calls > before.native_calls and after.fallbacks == before.fallbacks
