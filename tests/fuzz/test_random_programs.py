"""A short seeded sample of what `make fuzz` runs."""

import pytest
from fuzz.control_programs import control_programs
from fuzz.differential import ENGINES, compare
from fuzz.model_programs import model_programs
from fuzz.state_programs import state_programs
from fuzz.tensor_programs import tensor_programs
from fuzz.transform_programs import transform_programs
from hypothesis import HealthCheck, given, settings


@pytest.mark.parametrize(
    ("programs", "count", "whole"),
    [(tensor_programs, 50, 0.95), (control_programs, 40, 0.85), (model_programs, 8, 1), (state_programs, 20, 0.6)],
)
def test_engines_agree(programs, count, whole):
    assert_agree(programs, count, whole, ENGINES)


def test_transforms_agree_with_plain_code():
    assert_agree(transform_programs, 10, 0.75, ["native"])


def assert_agree(programs, count, whole, engines):
    """A refused program is compared too, as it falls back. At least the share `whole` must not be refused."""
    verdicts = []

    @settings(
        max_examples=count, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(programs())
    def run(program):
        verdicts.append(compare(program, engines))

    run()
    assert sum(verdict.startswith("agreed") for verdict in verdicts) >= 0.95 * len(verdicts), verdicts
    assert verdicts.count("agreed") >= whole * len(verdicts), verdicts
