"""Programs written the way model authors write them, with no regard for what the compiler finds easy."""

import inspect
import warnings

import pytest
from authors import layers, sequence_models, training_steps
from comparing import assert_same

import jitgraph as jg

PROGRAMS = [
    function
    for module in (layers, sequence_models, training_steps)
    for function in vars(module).values()
    if inspect.isfunction(function) and list(inspect.signature(function).parameters) == ["jit"]
]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_compiled_equals_eager(program):
    jg.seed(0)
    want = program(lambda function, **options: function)
    jg.seed(0)
    before = jg.jit.stats()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_same(
            program(lambda function, **options: jg.to_static(function, full_graph=True, **options)), want, rtol=1e-3
        )
    after = jg.jit.stats()
    assert after.native_calls > before.native_calls and after.fallbacks == before.fallbacks
