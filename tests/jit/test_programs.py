"""Each program gives the same results compiled as it does eagerly."""

import functools
import importlib
import re
import warnings
from pathlib import Path

import pytest
from comparing import assert_same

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
    before, is_whole = jitgraph.jit.stats(), options["full_graph"] and not options["refused"]
    if options["refused"]:
        with pytest.raises(jitgraph.jit.CompileError, match=re.escape(run.__code__.co_filename)):
            compiled(run, True)
    got, after = compiled(run, is_whole), jitgraph.jit.stats()
    assert not is_whole or (after.native_calls > before.native_calls and after.fallbacks == before.fallbacks)
    assert_same(got, want, options["rtol"], options["atol"])
