"""Each program gives the same results compiled as it does eagerly."""

import functools
import importlib
import warnings
from pathlib import Path

import pytest
from jit.cases import assert_same

import jitgraph

MODULES = [f"jit.programs.{path.stem}" for path in sorted((Path(__file__).parent / "programs").glob("*.py"))]
CASES = [
    pytest.param(run, id=f"{module.rpartition('.')[2]}.{name}")
    for module in MODULES
    for name, run in vars(importlib.import_module(module)).items()
    if hasattr(run, "options") and run.__module__ == module
]


def compiled(run, full_graph):
    with warnings.catch_warnings(action="ignore", category=jitgraph.jit.FallbackWarning):
        return run(functools.partial(jitgraph.to_static, full_graph=full_graph))


@pytest.mark.parametrize("run", CASES)
def test_program(run):
    options = run.options
    want = options["expect"]() if options["expect"] else run(lambda function, **_: function)
    before = jitgraph.jit.stats()
    try:
        got = compiled(run, options["full_graph"])
    except jitgraph.jit.CompileError as error:
        if not options["may_refuse"]:
            raise
        assert run.__code__.co_filename in str(error)
        got = compiled(run, False)
    else:
        after = jitgraph.jit.stats()
        assert not options["full_graph"] or (
            after.native_calls > before.native_calls and after.fallbacks == before.fallbacks
        )
    assert_same(got, want, options["rtol"], options["atol"])
