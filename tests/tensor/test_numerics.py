"""Eager mode meets the NumPy answers that compiled code is held to: special values, long sums, far-apart logits."""

import pytest
from comparing import assert_same
from jit.programs import numerics

CASES = {name: run for name, run in vars(numerics).items() if getattr(run, "options", {}).get("expect")}


@pytest.mark.parametrize("name", CASES)
def test_against_numpy(name):
    run, options = CASES[name], CASES[name].options
    assert_same(run(lambda function: function), options["expect"](), options["rtol"], options["atol"])
