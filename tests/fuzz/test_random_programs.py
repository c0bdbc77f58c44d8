"""A short seeded sample of what `make fuzz` runs."""

import pytest
from fuzz.control_programs import control_programs
from fuzz.differential import compare
from fuzz.model_programs import model_programs
from fuzz.tensor_programs import tensor_programs
from hypothesis import HealthCheck, given, settings


@pytest.mark.parametrize(("programs", "count"), [(tensor_programs, 50), (control_programs, 40), (model_programs, 8)])
def test_engines_agree(programs, count):
    verdicts = []

    @settings(
        max_examples=count, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(programs())
    def run(program):
        verdicts.append(compare(program))

    run()
    assert verdicts.count("agreed") > 0.7 * len(verdicts)
